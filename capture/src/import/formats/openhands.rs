//! OpenHands events, of the application (V0) and of the SDK (V1).

use std::path::Path;

use deedbook_proto::{
    error::Result,
    v1::{Outcome, Verb},
};
use serde_json::Value;

use crate::import::{
    call::Call,
    ending::{Decision, Ending},
    event::Place,
    json::{blocks, elements, first, integer, plain, text, time, words},
    log::Log,
    name::{
        Piece::{Id, Words},
        fingerprint,
    },
    reader::{Format, Reader, file_name},
    usage::Usage,
};

const NAME: &str = "openhands";
const NO_CALLS: [&str; 7] =
    ["system", "message", "recall", "change_agent_state", "null", "condensation_request", "start"];
const V1_KINDS: [&str; 8] = [
    "ActionEvent",
    "ObservationEvent",
    "MessageEvent",
    "SystemPromptEvent",
    "AgentErrorEvent",
    "UserRejectObservation",
    "Condensation",
    "ConversationStateUpdateEvent",
];

struct Events {
    at: Place,
    /// The latest call, for a refusal that does not say which it answers.
    latest: String,
}

fn is_v0_event(item: &Value) -> bool {
    item["id"].is_i64()
        && item["source"].is_string()
        && (item["action"].is_string() || item["observation"].is_string())
}

pub(super) fn detect(item: &Value, path: &Path) -> Option<Format> {
    if !recognises(item) {
        return None;
    }
    // Events lie in a folder that is named after the conversation, or in its `events`.
    let folder = path.canonicalize().ok().filter(|path| path.is_dir()).unwrap_or_default();
    let run = folder.ancestors().map(file_name).find(|name| name != "events").unwrap_or_default();
    Some(Format::new(NAME, Events::new(&run)))
}

fn recognises(item: &Value) -> bool {
    is_v0_event(item)
        || item["instance_id"].is_string()
            && item.get("history").is_some()
            && item.get("instruction").is_some()
        || is_v0_event(&item["history"][0])
        || V1_KINDS.contains(&text(item, "kind")) && item["source"].is_string()
}

/// Reads the running totals of one model.
fn usage(metrics: &Value) -> Usage {
    let tokens = &metrics["accumulated_token_usage"];
    Usage::summed(tokens, &["prompt_tokens"], &["completion_tokens"])
        .costing(&metrics["accumulated_cost"])
}

fn refused_by_person(note: &str) -> Ending {
    Ending::refused(Decision::by_person(Outcome::Denied, note), note)
}

/// An exit code of -1 stands for a command that is still running.
fn command_ending(code: Option<i32>, output: String) -> Ending {
    match code {
        Some(-1) => Ending::new(Outcome::Running, output),
        Some(code) => Ending::exited(code, output),
        None => Ending::new(Outcome::Unspecified, output),
    }
}

impl Reader for Events {
    fn read(&mut self, item: &Value, log: &mut Log) -> Result<bool> {
        if item.get("history").is_none() {
            if self.at.run.is_empty() {
                self.at.run = fingerprint(&[Id(&plain(&item["id"])), Id(text(item, "timestamp"))]);
            }
            return Ok(self.event(item, log));
        }
        let history = blocks(&item["history"]);
        let opening = history.first().map(Value::to_string).unwrap_or_default();
        *self = Self::new(&format!(
            "{}-{}",
            plain(&item["instance_id"]),
            fingerprint(&[Words(&opening)])
        ));
        self.at.model = text(&item["metadata"]["llm_config"], "model").to_owned();
        // The oldest histories hold pairs of an action and its observation.
        for entry in elements(&item["history"])? {
            for event in entry.as_array().map_or(std::slice::from_ref(&*entry), Vec::as_slice) {
                self.event(event, log);
            }
        }
        log.spent_in_all(&self.at, usage(&item["metrics"]));
        Ok(!history.is_empty())
    }
}

impl Events {
    /// With no `run`, the first event names it.
    fn new(run: &str) -> Self {
        Self { at: Place::new(NAME, NAME, run), latest: String::new() }
    }

    fn event(&mut self, event: &Value, log: &mut Log) -> bool {
        let before = log.events.len();
        self.at.time = time(&event["timestamp"]);
        match (event["kind"].as_str(), event["action"].as_str()) {
            (Some(kind), _) => self.v1_event(kind, event, log),
            (_, Some(action)) => self.v0_action(action, event, log),
            _ => self.v0_observation(event, log),
        }
        log.events.len() > before
    }

    fn call(&mut self, mut call: Call, thoughts: &[&str], log: &mut Log) {
        // Input for a command that is running is no command.
        if call.class == "shell"
            && (call.arguments["is_input"] == true || call.arguments["is_input"] == "true")
        {
            call.arguments["command"] = std::mem::take(&mut call.script).into();
            call.class = "tool";
        }
        log.respond(&self.at);
        for thought in thoughts {
            log.think(&self.at, thought);
        }
        log.call(&self.at, &call);
        self.latest = call.id;
    }

    fn enter(&mut self, metadata: &Value) {
        if let Some(cwd) = metadata["working_dir"].as_str().filter(|cwd| !cwd.is_empty()) {
            cwd.clone_into(&mut self.at.cwd);
        }
    }

    fn v0_action(&mut self, action: &str, event: &Value, log: &mut Log) {
        let given = &event["args"];
        let metadata = &event["tool_call_metadata"];
        if action == "message" && event["source"] == "user" {
            return log.prompt(&self.at, text(given, "content"));
        } else if action == "condensation" {
            return log.compaction(&self.at, text(given, "summary"));
        } else if NO_CALLS.contains(&action)
            || matches!(text(event, "source"), "user" | "environment")
        {
            return;
        }
        let mut arguments = given.as_object().cloned().unwrap_or_default();
        arguments
            .retain(|name, value| !value.is_null() && (name != "thought" || action == "think"));
        let known_as = match action {
            "run" => "bash",
            "browse" | "browse_interactive" => "browser",
            "call_tool_mcp" => "mcp_",
            other => other,
        };
        let mut call = Call::new(&format!("event-{}", event["id"]), known_as, &arguments.into());
        call.tool = metadata["function_name"].as_str().unwrap_or(action).to_owned();
        call.labels.push(("call_id", text(metadata, "tool_call_id").to_owned()));
        if text(given, "translated_ipython_code").contains("'command': 'create'") {
            call.resources.iter_mut().for_each(|(_, verb)| *verb = Verb::Create);
        }
        if let Some(model) = metadata["model_response"]["model"].as_str() {
            model.clone_into(&mut self.at.model);
        }
        let response = &metadata["model_response"];
        let usage = Usage::summed(&response["usage"], &["prompt_tokens"], &["completion_tokens"]);
        log.spend(&self.at, text(response, "id"), usage);
        self.call(call, &[text(given, "thought")], log);
    }

    fn v0_observation(&mut self, event: &Value, log: &mut Log) {
        let extras = &event["extras"];
        let output = text(event, "content");
        let named = event["cause"].as_i64().map(|cause| format!("event-{cause}"));
        let ending = match text(event, "observation") {
            "recall" => {
                for knowledge in blocks(&extras["microagent_knowledge"]) {
                    let from = format!("microagent {}", text(knowledge, "name"));
                    log.retrieved(&self.at, &from, text(knowledge, "content"));
                }
                return;
            }
            "user_rejected" => {
                return log.result(
                    &self.at,
                    named.as_ref().unwrap_or(&self.latest),
                    refused_by_person(output),
                );
            }
            "null" | "agent_state_changed" => return,
            "run" => {
                self.enter(&extras["metadata"]);
                let code =
                    integer(&extras["metadata"]["exit_code"]).or(integer(&extras["exit_code"]));
                command_ending(code, output.to_owned())
            }
            "error" => Ending::flagged(true, output),
            "read" | "edit" | "write" | "think" => {
                Ending::flagged(output.starts_with("ERROR:"), output)
            }
            "browse" => Ending::flagged(extras["error"] == true, output),
            "mcp" => Ending::of_fields(&event["content"]),
            _ => Ending::new(Outcome::Unspecified, output),
        };
        // The person's own commands have observations too, and are not the agent's actions.
        let is_agents =
            |id: &String| log.header_of(id).is_some_and(|call| call.run == self.at.header().run);
        if let Some(id) =
            named.filter(|id| is_agents(id) || event["tool_call_metadata"].is_object())
        {
            log.result(&self.at, &id, ending);
        }
    }

    fn v1_event(&mut self, kind: &str, event: &Value, log: &mut Log) {
        let id = first(event, &["tool_call_id", "action_id", "id"]);
        match kind {
            "MessageEvent" if event["source"] == "user" => {
                log.prompt(&self.at, &words(&event["llm_message"]["content"]))
            }
            "Condensation" => log.compaction(&self.at, text(event, "summary")),
            "ConversationStateUpdateEvent" => {
                if let Some(model) =
                    event["value"]["usage_to_metrics"]["default"]["model_name"].as_str()
                {
                    model.clone_into(&mut self.at.model);
                }
                let models = event["value"]["usage_to_metrics"].as_object().into_iter().flatten();
                let total = models.map(|(_, it)| usage(it)).fold(Usage::default(), Usage::plus);
                log.spent_in_all(&self.at, total);
            }
            "ActionEvent" => {
                let input = if event["action"].is_object() {
                    &event["action"]
                } else {
                    &event["tool_call"]["arguments"]
                };
                let mut call = Call::new(id, text(event, "tool_name"), input);
                call.note = event["summary"].as_str().map_or(call.note, String::from);
                call.labels.push(("security_risk", text(event, "security_risk").to_owned()));
                let reasoning = text(event, "reasoning_content");
                let thought = words(&event["thought"]);
                let aloud = thought.split_once("</think>").filter(|_| !reasoning.is_empty());
                self.call(call, &[reasoning, aloud.map_or(&thought, |(_, aloud)| aloud)], log);
            }
            "ObservationEvent" => {
                let seen = &event["observation"];
                let output = words(seen.get("content").unwrap_or(&seen["output"]));
                self.enter(&seen["metadata"]);
                let mut ending = command_ending(integer(&seen["exit_code"]), output);
                match (seen["is_error"].as_bool(), ending.outcome) {
                    (Some(true), _) => ending.outcome = Outcome::Failed,
                    (Some(false), Outcome::Unspecified) if log.class_of(id) != "shell" => {
                        ending.outcome = Outcome::Succeeded
                    }
                    _ => {}
                }
                log.result(&self.at, id, ending);
            }
            "AgentErrorEvent" => {
                log.result(&self.at, id, Ending::flagged(true, text(event, "error")))
            }
            "UserRejectObservation" => {
                let reason = text(event, "rejection_reason");
                let ending = match text(event, "rejection_source") {
                    "hook" => Ending::refused(Decision::automatic(Outcome::Denied, reason), reason),
                    _ => refused_by_person(reason),
                };
                log.result(&self.at, id, ending);
            }
            _ => {}
        }
    }
}
