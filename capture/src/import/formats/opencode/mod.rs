//! OpenCode's sessions: an export, the events of `opencode run --format json`, and what `database`
//! and `folder` read. All of them hold the same parts.

pub(in crate::import) mod database;
pub(in crate::import) mod folder;
pub(super) mod tools;

use std::path::Path;

use deedbook_proto::error::{Error, Result};
use serde_json::Value;

use super::otlp;
use crate::import::{
    event::Place,
    json::{self, blocks, first, text},
    log::Log,
    reader::{Format, Reader},
    usage::Usage,
};

pub(in crate::import) const NAME: &str = "opencode";
/// What OpenCode puts in the user's role before a command that the person ran.
const PERSONS_COMMAND: &str = "The following tool was executed by the user";

#[derive(Default)]
pub(in crate::import) struct Sessions {
    at: Place,
    /// The calls of the next response are the person's own.
    is_persons_turn: bool,
    /// The session is told of by the events that `opencode run` prints.
    is_stream: bool,
}

fn is_session(item: &Value) -> bool {
    item["info"]["id"].is_string()
        && item["info"].get("time").is_some()
        && item["messages"].is_array()
}

fn is_event(item: &Value) -> bool {
    item["sessionID"].is_string() && item["part"]["type"].is_string()
}

pub(super) fn detect(item: &Value, _: &Path) -> Option<Format> {
    (is_session(item) || is_event(item)).then(|| Format::new(NAME, Sessions::default()))
}

/// Microseconds, from OpenCode's milliseconds.
fn time(milliseconds: &Value) -> Option<i64> {
    milliseconds.as_i64()?.checked_mul(1000)
}

/// What a message or one of its steps used.
fn usage(spender: &Value) -> Usage {
    let used = &spender["tokens"];
    let cached = Usage::summed(&used["cache"], &["read", "write"], &[]);
    let fresh = Usage::summed(used, &["input"], &["output", "reasoning"]);
    fresh.plus(cached).costing(&spender["cost"])
}

impl Reader for Sessions {
    fn read(&mut self, item: &Value, log: &mut Log) -> Result<bool> {
        if is_session(item) {
            self.session(&item["info"], log);
            let mut outcome = Ok(true);
            for message in json::elements(&item["messages"])? {
                outcome = self.message(&message, log).and(outcome);
            }
            outcome
        } else if is_event(item) {
            self.event(item, log)
        } else if item["info"]["role"].is_string() {
            self.message(item, log).map(|()| true)
        } else {
            Ok(false)
        }
    }
}

impl Sessions {
    fn begin(&mut self, session: &str) {
        *self = Self { at: Place::new(NAME, NAME, session), ..Self::default() };
    }

    fn session(&mut self, info: &Value, log: &mut Log) {
        self.begin(text(info, "id"));
        text(info, "parentID").clone_into(&mut self.at.parent_run);
        text(info, "directory").clone_into(&mut self.at.cwd);
        self.at.time = time(&info["time"]["created"]).unwrap_or(0);
        log.announce(&self.at, &[("version", text(info, "version"))]);
    }

    fn event(&mut self, event: &Value, log: &mut Log) -> Result<bool> {
        if event["sessionID"] != self.at.run {
            self.begin(text(event, "sessionID"));
            self.is_stream = true;
        }
        let part = &event["part"];
        self.at.time = time(&event["timestamp"]).unwrap_or(0);
        match text(part, "type") {
            "step-start" => log.respond(&self.at),
            "step-finish" => {
                log.spend(&self.at, text(part, "id"), usage(part));
                if part["reason"] == "stop" {
                    log.end_turn(&self.at);
                }
            }
            _ => return self.part(part, log),
        }
        Ok(true)
    }

    fn message(&mut self, message: &Value, log: &mut Log) -> Result<()> {
        let info = &message["info"];
        let parts = blocks(&message["parts"]);
        self.at.time = time(&info["time"]["created"]).unwrap_or(self.at.time);
        if info["role"] == "user" {
            self.user(&message["parts"], log);
            return Ok(());
        }
        let model = info["modelID"].as_str().unwrap_or(first(&info["model"], &["modelID", "id"]));
        model.clone_into(&mut self.at.model);
        if let Some(cwd) = info["path"]["cwd"].as_str() {
            cwd.clone_into(&mut self.at.cwd);
        }
        log.spend(&self.at, text(info, "id"), usage(info));
        log.respond(&self.at);
        if info["summary"] == true {
            log.compaction(&self.at, &texts_of(parts.iter()));
            return Ok(());
        }
        let mut outcome = Ok(());
        for part in parts {
            if part["type"] == "step-start" {
                log.respond(&self.at);
            }
            outcome = self.part(part, log).and(outcome);
        }
        self.is_persons_turn = false;
        outcome
    }

    fn user(&mut self, parts: &Value, log: &mut Log) {
        log.prompt(&self.at, &typed(parts));
        let parts = blocks(parts);
        let added = texts_of(parts.iter().filter(|part| part["synthetic"] == true));
        self.is_persons_turn = added == PERSONS_COMMAND;
        if !self.is_persons_turn && !added.is_empty() {
            log.machine_prompt(&self.at, "OpenCode", &added);
        }
        for file in parts.iter().filter(|part| part["type"] == "file") {
            log.retrieved(&self.at, text(file, "filename"), "");
        }
    }

    /// Reads a part of a response, and says whether it mattered.
    fn part(&mut self, part: &Value, log: &mut Log) -> Result<bool> {
        match text(part, "type") {
            "reasoning" => log.think(&self.at, text(part, "text")),
            "text" => {
                log.think(&self.at, text(part, "text"));
                log.say(&self.at, text(part, "text"));
            }
            "tool" => self.tool(part, log)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn tool(&mut self, part: &Value, log: &mut Log) -> Result<()> {
        let state = &part["state"];
        let id = first(part, &["callID", "id"]);
        if id.is_empty() {
            return Err(Error::invalid("a tool call has no `callID`"));
        }
        // The model is still writing the call's input.
        if matches!(text(state, "status"), "pending" | "streaming") {
            return Ok(());
        }
        let mut call = tools::call(id, first(part, &["tool", "name"]), &state["input"]);
        call.is_persons = self.is_persons_turn;
        // A stream knows no folder, so like telemetry it gives way to any other account.
        if self.is_stream && !call.may_recur() {
            call.name_as_telemetry(NAME, &Place { format: otlp::NAME, ..self.at.clone() });
        }
        let started = time(&state["time"]["start"]).or(time(&part["time"]["created"]));
        let ended = time(&state["time"]["end"]).or(time(&part["time"]["completed"]));
        let at = Place { time: started.unwrap_or(self.at.time), ..self.at.clone() };
        match tools::ending(call.class, state) {
            Some(ending) => log.finished_call(&at, &call, ended.unwrap_or(at.time), ending),
            None => _ = log.call(&at, &call),
        }
        Ok(())
    }
}

/// What the person typed, of the parts of a message in the user's role.
pub(super) fn typed(parts: &Value) -> String {
    texts_of(blocks(parts).iter().filter(|part| part["synthetic"] != true))
}

fn texts_of<'a>(parts: impl Iterator<Item = &'a Value>) -> String {
    let said: Vec<&str> =
        parts.filter(|part| part["type"] == "text").map(|part| text(part, "text")).collect();
    said.join("\n")
}
