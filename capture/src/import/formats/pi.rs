//! The sessions of pi, and of OpenClaw, which is built on it.

use std::path::Path;

use deedbook_proto::{
    error::{Error, Result},
    v1::{Flag, Outcome},
};
use serde_json::{Value, json};

use crate::import::{
    call::{Call, Naming},
    ending::{Decision, Ending},
    event::Place,
    json::{blocks, integer, text, time, words},
    log::Log,
    reader::{Format, Reader, file_stem},
    usage::Usage,
};

pub(super) const NAME: &str = "pi";
/// The folders that OpenClaw has kept its files in, under each of its names.
const OPENCLAW_HOMES: [&str; 3] = [".openclaw", ".clawdbot", ".moltbot"];

struct Session {
    at: Place,
    /// The session that this one was forked from, and when.
    fork: Option<(String, i64)>,
    has_header: bool,
}

pub(super) fn detect(item: &Value, path: &Path) -> Option<Format> {
    let message = &item["message"];
    let is_own = match text(item, "type") {
        "session" => ["id", "timestamp", "cwd"].iter().all(|field| item[field].is_string()),
        "model_change" => item["modelId"].is_string() && item["provider"].is_string(),
        "message" => {
            message["role"] == "toolResult"
                || blocks(&message["content"]).iter().any(|block| block["type"] == "toolCall")
        }
        _ => false,
    };
    is_own.then(|| {
        let at = Place::new(NAME, agent_of(path), &session_in_name(path));
        Format::new(NAME, Session { at, fork: None, has_header: false })
    })
}

/// The two write the same header, so only the path tells them apart.
fn agent_of(path: &Path) -> &'static str {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let is_home = |name: &str| OPENCLAW_HOMES.iter().any(|home| name.starts_with(home));
    let is_in_home = whole.iter().filter_map(|name| name.to_str()).any(is_home);
    if is_in_home || file_stem(path).starts_with("openclaw") { "openclaw" } else { NAME }
}

/// A file is named `<time>_<session>.jsonl`, or `<session>.jsonl`.
fn session_in_name(path: &Path) -> String {
    file_stem(path).rsplit('_').next().unwrap_or_default().to_owned()
}

fn ending(class: &str, result: &Value) -> Ending {
    let output = words(&result["content"]);
    let details = &result["details"];
    let is_error = result["isError"] == true;
    let stated = output.rsplit_once("Command exited with code ").filter(|_| is_error);
    let stated = stated.and_then(|(_, code)| code.trim().trim_end_matches(')').parse().ok());
    let exit_code = integer(&details["exitCode"]).or(stated).filter(|_| class == "shell");
    match (text(details, "status"), exit_code) {
        _ if is_error && output.starts_with("Tool execution was blocked") => {
            Ending::refused(Decision::automatic(Outcome::Denied, &output), output)
        }
        ("approval-pending", _) => Ending::new(Outcome::Unspecified, output),
        ("running", _) if class == "shell" => Ending::new(Outcome::Running, output),
        (_, Some(code)) if code != 0 || !is_error => Ending::exited(code, output),
        (status, _) => Ending::flagged(is_error || matches!(status, "error" | "failed"), output),
    }
}

impl Reader for Session {
    fn read(&mut self, entry: &Value, log: &mut Log) -> Result<bool> {
        self.at.time = time(&entry["timestamp"]);
        let at = self.place();
        match text(entry, "type") {
            "session" => self.header(entry, log)?,
            "model_change" => text(entry, "modelId").clone_into(&mut self.at.model),
            "compaction" | "branch_summary" => log.compaction(&at, text(entry, "summary")),
            "custom_message" => {
                let said = words(&entry["content"]);
                log.instruct(&at, Flag::Unspecified, text(entry, "customType"), &said);
            }
            "message" => return self.message(&entry["message"], at, log),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Session {
    /// An entry that a fork copied belongs to the run it came from.
    fn place(&self) -> Place {
        match &self.fork {
            Some((origin, forked_at)) if self.at.time < *forked_at => {
                Place { run: origin.clone(), ..self.at.clone() }
            }
            _ => self.at.clone(),
        }
    }

    fn header(&mut self, header: &Value, log: &mut Log) -> Result<()> {
        let id = text(header, "id");
        if id.is_empty() {
            return Err(Error::invalid("the session's header has no `id`"));
        }
        self.at = Place {
            time: self.at.time,
            cwd: text(header, "cwd").to_owned(),
            model: text(header, "modelId").to_owned(),
            ..Place::new(NAME, &self.at.agent, id)
        };
        let origin = session_in_name(Path::new(text(header, "parentSession")));
        self.has_header = true;
        log.announce(&self.at, &[("forked_from", &origin)]);
        self.fork = (!origin.is_empty()).then_some((origin, self.at.time));
        Ok(())
    }

    /// Says whether the message mattered. Every branch of the tree is read, as each one happened.
    fn message(&mut self, message: &Value, at: Place, log: &mut Log) -> Result<bool> {
        match text(message, "role") {
            "user" => {
                let said = words(&message["content"]);
                match text(&message["provenance"], "kind") {
                    "" | "external_user" => log.prompt(&at, &said),
                    source => log.machine_prompt(&at, source, &said),
                }
            }
            "assistant" => self.response(message, at, log)?,
            "toolResult" => {
                let id = text(message, "toolCallId");
                log.result(&at, id, ending(log.class_of(id), message));
            }
            "bashExecution" => {
                let input = json!({"command": message["command"]});
                let call = Call::new(&format!("typed-{}", at.time), "bash", &input);
                let output = text(message, "output");
                let ending = match integer(&message["exitCode"]) {
                    Some(code) => Ending::exited(code, output),
                    None => Ending::new(Outcome::Unspecified, output),
                };
                log.finished_call(&at, &Call { is_persons: true, ..call }, at.time, ending);
            }
            "" => return Err(Error::invalid("this message has no `role`")),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn response(&mut self, message: &Value, mut at: Place, log: &mut Log) -> Result<()> {
        if let Some(model) = message["model"].as_str() {
            model.clone_into(&mut at.model);
        }
        log.respond(&at);
        let used = &message["usage"];
        let usage = Usage::summed(used, &["input", "cacheRead", "cacheWrite"], &["output"]);
        log.spend(&at, "", usage.costing(&used["cost"]["total"]));
        log.say(&at, &words(&message["content"]));
        let mut outcome = Ok(());
        for block in blocks(&message["content"]) {
            match text(block, "type") {
                kind @ ("thinking" | "text") => log.think(&at, text(block, kind)),
                "toolCall" if text(block, "id").is_empty() => {
                    outcome = Err(Error::invalid("a tool call has no `id`"))
                }
                "toolCall" => {
                    let mut call = call(block, &at);
                    if call.may_recur() {
                        call.name_in_file(&at, self.has_header);
                    }
                    log.call(&at, &call);
                }
                _ => {}
            }
        }
        outcome
    }
}

fn call(block: &Value, at: &Place) -> Call {
    let tool = text(block, "name");
    let id = text(block, "id");
    let input = &block["arguments"];
    let mut call = match tool {
        "exec" | "run_terminal" => Call::of_class(id, tool, "shell", input),
        "find" => Call::of_class(id, tool, "search", input),
        "sessions_spawn" => Call::of_class(id, tool, "subagent", input),
        _ => Call::new(id, tool, input),
    };
    // A copy of OpenClaw's file in another folder passes for pi's, and holds the same calls.
    if !call.may_recur() {
        call.naming = Naming::Given(call.source(&Place::new(NAME, NAME, &at.run)));
    }
    call
}
