//! GitHub Copilot CLI's events. A command that exits with an error is still a `success`.

use std::path::Path;

use deedbook_proto::{
    error::{Error, Result},
    v1::{Flag, Outcome, Verb},
};
use lru::LruCache;
use serde_json::Value;

use super::tools::{file_call, mcp_name};
use crate::import::{
    call::{Call, Naming},
    ending::{Decision, Ending},
    event::Place,
    json::{blocks, first, integer, plain, text, time},
    log::{Log, latest},
    reader::{Format, Reader, file_name, file_stem},
    usage::Usage,
};

const NAME: &str = "copilot-cli";
const WAITING_MAX: usize = 256;

struct Events {
    at: Place,
    /// The id of the event that last resumed the session.
    resumption: String,
    /// The call that each open request for permission concerns.
    requests: LruCache<String, String>,
    /// Calls that were refused, and whose end will say only that they failed.
    refused: LruCache<String, ()>,
    /// Commands that outlived their calls, by the id of their shell.
    shells: LruCache<String, String>,
}

pub(super) fn detect(item: &Value, path: &Path) -> Option<Format> {
    let data = &item["data"];
    let is_own = match text(item, "type") {
        "session.start" => data["sessionId"].is_string(),
        "user.message" => data["content"].is_string() && item.get("parentId").is_some(),
        "assistant.message" => data["toolRequests"].is_array(),
        "tool.execution_start" => data["toolCallId"].is_string(),
        _ => false,
    };
    if !is_own {
        return None;
    }
    // The file or its folder is named after the session, which serves if the header is damaged.
    let stem = file_stem(path);
    let folder = path.parent().filter(|_| stem == "events").map(file_name);
    let events = Events {
        at: Place::new(NAME, NAME, &folder.unwrap_or(stem)),
        resumption: String::new(),
        requests: latest(WAITING_MAX),
        refused: latest(WAITING_MAX),
        shells: latest(WAITING_MAX),
    };
    Some(Format::new(NAME, events))
}

fn call(request: &Value) -> Result<Call> {
    let id = text(request, "toolCallId");
    if id.is_empty() {
        return Err(Error::invalid("a tool call has no `toolCallId`"));
    }
    let own = first(request, &["name", "toolName"]);
    let input = &request["arguments"];
    let call = match (text(request, "mcpServerName"), own) {
        ("", "view") => Call::of_class(id, own, "read", input),
        ("", "create") => file_call(id, own, Verb::Create, input),
        ("", "str_replace") => Call::of_class(id, own, "edit", input),
        ("", "rg") => Call::of_class(id, own, "search", input),
        ("", _) => Call::new(id, own, input),
        (server, _) => {
            let tool = request["mcpToolName"].as_str().unwrap_or(own);
            Call::new(id, &mcp_name(server, tool), input)
        }
    };
    Ok(Call { naming: Naming::NeverReused, ..call })
}

fn decision(kind: &str) -> Option<Decision> {
    match kind {
        "denied-interactively-by-user" => Some(Decision::by_person(Outcome::Denied, "")),
        _ if kind.starts_with("denied") => Some(Decision::automatic(Outcome::Denied, kind)),
        _ if kind.starts_with("approved") => Some(Decision::by_person(Outcome::Granted, kind)),
        _ => None,
    }
}

/// The last line of a command's result, which says how its shell stands.
struct Trailer<'a>(&'a str);

impl<'a> Trailer<'a> {
    fn of(output: &'a str) -> Self {
        let last = output.trim_end().lines().next_back().unwrap_or_default();
        let inside = last.strip_suffix('>').and_then(|line| line.rsplit_once('<'));
        Self(inside.map_or("", |(_, inside)| inside))
    }

    fn word_after(&self, phrase: &str) -> Option<&'a str> {
        self.0.split_once(phrase)?.1.split([' ', ',']).next()
    }

    fn exit_code(&self) -> Option<i32> {
        self.word_after("with exit code ")?.parse().ok()
    }

    fn shell(&self) -> Option<&'a str> {
        self.word_after("shellId: ")
    }

    fn is_running(&self) -> bool {
        self.0.contains("still running") || self.0.contains("background")
    }
}

fn failure(error: &Value) -> Ending {
    let message = error["message"].as_str().map_or_else(|| plain(error), String::from);
    match text(error, "code") {
        "rejected" => Ending::refused(Decision::by_person(Outcome::Denied, ""), message),
        "denied" => Ending::refused(Decision::automatic(Outcome::Denied, &message), message),
        _ => Ending::flagged(true, message),
    }
}

fn ending(class: &str, data: &Value) -> Ending {
    let output = text(&data["result"], "content");
    if data["success"] == false {
        return data.get("error").map_or_else(|| Ending::flagged(true, output), failure);
    }
    if class != "shell" {
        return Ending::flagged(false, output);
    }
    let trailer = Trailer::of(output);
    match integer(&data["toolTelemetry"]["metrics"]["exit_code"]).or(trailer.exit_code()) {
        Some(code) => Ending::exited(code, output),
        None if trailer.is_running() => Ending::new(Outcome::Running, output),
        None => Ending::new(Outcome::Unspecified, output),
    }
}

impl Reader for Events {
    fn read(&mut self, event: &Value, log: &mut Log) -> Result<bool> {
        let data = &event["data"];
        self.at.time = time(&event["timestamp"]);
        let at = self.place_of(event);
        match text(event, "type") {
            "session.start" => self.header(data, log)?,
            "session.resume" => {
                self.enter(&data["context"]);
                text(event, "id").clone_into(&mut self.resumption);
                log.resume_run(&at, &self.resumption);
            }
            "session.context_changed" => self.enter(data),
            "session.model_change" if data["newModel"] != "auto" => {
                text(data, "newModel").clone_into(&mut self.at.model)
            }
            "session.permissions_changed" => {
                let is_open = data["allowAllPermissions"] == true;
                let mode = if is_open { "allow-all" } else { "" };
                self.at.policy = vec![("permission_mode", mode.to_owned())];
            }
            "session.compaction_complete" => log.compaction(&at, text(data, "summaryContent")),
            "session.shutdown" => shut_down(data, &at, &self.resumption, log),
            "user.message" => match text(data, "source") {
                "" | "user" => log.prompt(&at, text(data, "content")),
                source => log.machine_prompt(&at, source, text(data, "content")),
            },
            "system.notification" => log.machine_prompt(&at, "Copilot CLI", text(data, "content")),
            "skill.invoked" => {
                let from = format!("the skill {}", text(data, "name"));
                log.instruct(&at, Flag::Unspecified, &from, text(data, "content"));
            }
            "assistant.message" => respond(data, &at, log)?,
            // It repeats a request, unless that was on a damaged line.
            "tool.execution_start" if log.header_of(text(data, "toolCallId")).is_none() => {
                log.call(&at, &call(data)?);
            }
            "tool.execution_complete" => self.complete(data, &at, log),
            "tool.user_requested" => {
                log.call(&at, &Call { is_persons: true, ..call(data)? });
            }
            "permission.requested" => {
                let call = text(&data["permissionRequest"], "toolCallId");
                self.requests.put(text(data, "requestId").to_owned(), call.to_owned());
            }
            "permission.completed" => self.decide(data, &at, log),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn respond(message: &Value, at: &Place, log: &mut Log) -> Result<()> {
    let requests = blocks(&message["toolRequests"]);
    log.respond(at);
    log.think(at, text(message, "reasoningText"));
    log.think(at, text(message, "content"));
    log.say(at, text(message, "content"));
    log.spend(at, text(message, "messageId"), Usage::summed(message, &[], &["outputTokens"]));
    let mut outcome = Ok(());
    for request in requests {
        match call(request) {
            Ok(call) => _ = log.call(at, &call),
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}

fn shut_down(data: &Value, at: &Place, resumption: &str, log: &mut Log) {
    let models = data["modelMetrics"].as_object().into_iter().flatten();
    let used =
        models.map(|(_, it)| Usage::summed(&it["usage"], &["inputTokens"], &["outputTokens"]));
    log.spent_in_all(at, used.fold(Usage::default(), Usage::plus));
    log.end_resumed_run(at, resumption);
}

impl Events {
    /// A subagent's events are in its parent's file, and are a run of their own.
    fn place_of(&self, event: &Value) -> Place {
        let data = &event["data"];
        let mut at = self.at.clone();
        if let Some(model) = data["model"].as_str() {
            model.clone_into(&mut at.model);
        }
        if let Some(subagent) = event["agentId"].as_str().or(data["parentToolCallId"].as_str()) {
            at.run = format!("{}.{subagent}", self.at.run);
            at.parent_run.clone_from(&self.at.run);
        }
        at
    }

    fn header(&mut self, data: &Value, log: &mut Log) -> Result<()> {
        let session = text(data, "sessionId");
        if session.is_empty() {
            return Err(Error::invalid("the session's header has no `sessionId`"));
        }
        let context = &data["context"];
        self.at = Place {
            time: self.at.time,
            model: text(data, "selectedModel").to_owned(),
            cwd: text(context, "cwd").to_owned(),
            ..Place::new(NAME, NAME, session)
        };
        let repository = [text(context, "repositoryHost"), text(context, "repository")].join("/");
        let labels = [
            ("version", text(data, "copilotVersion")),
            ("repository", repository.trim_matches('/')),
            ("branch", text(context, "branch")),
            ("commit", text(context, "headCommit")),
        ];
        log.announce(&self.at, &labels);
        Ok(())
    }

    fn enter(&mut self, context: &Value) {
        if let Some(cwd) = context["cwd"].as_str() {
            cwd.clone_into(&mut self.at.cwd);
        }
    }

    fn decide(&mut self, data: &Value, at: &Place, log: &mut Log) {
        let asked = self.requests.pop(text(data, "requestId"));
        let Some(id) = asked.filter(|id| !id.is_empty()) else { return };
        let Some(decision) = decision(text(&data["result"], "kind")) else { return };
        if decision.outcome == Outcome::Denied {
            log.result(at, &id, Ending::refused(decision, ""));
            self.refused.put(id, ());
        } else {
            log.decide_on(at, &id, &decision);
        }
    }

    fn complete(&mut self, data: &Value, at: &Place, log: &mut Log) {
        let id = text(data, "toolCallId");
        if self.refused.pop(id).is_some() {
            return;
        }
        let is_command = log.class_of(id) == "shell";
        let ending = ending(log.class_of(id), data);
        let trailer = Trailer::of(&ending.output);
        match (trailer.shell(), trailer.exit_code()) {
            (Some(shell), None) if is_command => _ = self.shells.put(shell.into(), id.into()),
            (Some(shell), Some(code)) => {
                // A later call that reads the shell tells how its command ended.
                if let Some(command) = self.shells.pop(shell).filter(|_| !is_command) {
                    log.result(at, &command, Ending::exited(code, &ending.output));
                }
            }
            _ => {}
        }
        log.result(at, id, ending);
    }
}
