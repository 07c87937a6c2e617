//! Hermes Agent's messages: rows, whole sessions and training trajectories.

use std::{collections::VecDeque, path::Path};

use deedbook_proto::{
    error::{Error, Result},
    v1::{Outcome, Step},
};
use deedbook_query::shell;
use serde_json::Value;

use crate::import::{
    call::Call,
    ending::{Decision, Ending},
    event::Place,
    json::{self, blocks, first, tagged, text, time, unquoted, words},
    log::Log,
    name::{Piece::Words, fingerprint},
    reader::{Format, Reader, file_stem},
    usage::Usage,
};

pub(in crate::import) const NAME: &str = "hermes";
const SUMMARIES: [&str; 2] = ["[CONTEXT COMPACTION", "[CONTEXT SUMMARY"];

pub(in crate::import) struct Messages {
    at: Place,
    /// The file's name, which is the session's id if the file opens with `session_meta`.
    stem: String,
    /// Calls of the latest response that have no result yet. Not all results say which they answer.
    open: VecDeque<Call>,
    /// Where the terminal is, once a command has moved it. Empty if that is not known.
    folder: Option<String>,
    /// The session's own row, whose totals and end are recorded after its messages.
    session: Value,
}

/// Where a call leaves the terminal, which keeps its folder between calls and lends it to the file
/// tools. `None` if it stays, and empty if it is not known.
pub(super) fn folder_after(call: &Call, ending: &Ending, folder: &str) -> Option<String> {
    let mut words = call.script.split(|c: char| !c.is_alphanumeric() && c != '_');
    let moves = words.any(|word| matches!(word, "cd" | "pushd" | "popd"));
    if call.tool != "terminal"
        || !moves
        || matches!(ending.outcome, Outcome::Denied | Outcome::Running)
    {
        return None;
    }
    // Of a command that failed, or that ran in a folder of its own, the text does not tell.
    let is_plain = ending.outcome == Outcome::Succeeded && call.cwd.is_empty();
    let step = Step { script: call.script.clone(), ..Step::default() };
    Some(shell::folder_after(&step, folder).filter(|_| is_plain).unwrap_or_default())
}

pub(super) fn detect(item: &Value, path: &Path) -> Option<Format> {
    recognises(item).then(|| Format::new(NAME, Messages::new(&file_stem(path))))
}

fn recognises(item: &Value) -> bool {
    let has = |field| item.get(field).is_some();
    let is_row = item["role"].is_string()
        && (has("_ts") || has("tool_name") || has("session_id") && has("timestamp"));
    let is_session = item["messages"].is_array()
        && (item["session"]["id"].is_string() || has("session_start") || has("started_at"));
    is_row
        || is_session
        || item["role"] == "session_meta"
        || item["conversations"][0]["from"].is_string()
}

/// Content with images is JSON behind a mark.
fn content(message: &Value) -> String {
    match text(message, "content").strip_prefix("\0json:").and_then(|parts| json::parse(parts).ok())
    {
        Some(parts) => words(&parts),
        None => words(&message["content"]),
    }
}

pub(super) fn ending(result: &Value) -> Ending {
    let fields = unquoted(result);
    let mut ending = Ending::of_fields(result);
    let error = text(&fields, "error");
    let approval = text(&fields, "approval");
    if !error.is_empty() && !ending.output.contains(error) {
        ending.output = format!("{}\n{error}", ending.output).trim().to_owned();
    }
    if fields["status"] == "blocked" || error.starts_with("BLOCKED") {
        let decision = match error.to_lowercase().contains("user denied") {
            true => Decision::by_person(Outcome::Denied, error),
            false => Decision::automatic(Outcome::Denied, error),
        };
        return Ending::refused(decision, ending.output);
    }
    // The sentence quotes the reason for the flag, so only its end says who decided.
    if approval.ends_with("approved by the user.") {
        ending.decision = Some(Decision::by_person(Outcome::Granted, approval));
    } else if approval.contains("auto-approved") {
        ending.decision = Some(Decision::automatic(Outcome::Granted, approval));
    }
    if matches!(text(&fields, "status"), "approval_required" | "pending_approval") {
        ending.outcome = Outcome::Unspecified;
        ending.exit_code = None;
    } else if fields.get("pid").is_some() && fields["output"] == "Background process started" {
        ending.outcome = Outcome::Running;
        ending.exit_code = None;
    } else if ending.outcome == Outcome::Unspecified && fields.is_object() {
        // Hermes' tools report a failure in a field.
        ending.outcome = Outcome::Succeeded;
    }
    ending
}

/// The texts inside each `<tag>`.
fn all_tagged<'a>(text: &'a str, tag: &str) -> Vec<&'a str> {
    let start = format!("<{tag}>");
    let end = format!("</{tag}>");
    text.split(&start).skip(1).map(|rest| rest.split(&end).next().unwrap_or(rest)).collect()
}

impl Reader for Messages {
    fn read(&mut self, item: &Value, log: &mut Log) -> Result<bool> {
        if item["conversations"].is_array() {
            self.trajectory(item, log);
            return Ok(true);
        }
        if item["messages"].is_array() {
            self.session(item.get("session").unwrap_or(item), log);
            for message in json::elements(&item["messages"])? {
                self.message(&message, log);
            }
            return Ok(true);
        }
        if !item["role"].is_string() {
            return Err(Error::invalid("this message has no `role`"));
        }
        let session = text(item, "session_id");
        if self.at.run.is_empty() || !session.is_empty() && session != self.at.run {
            let run = match session {
                "" if item["role"] == "session_meta" && self.stem != "-" => self.stem.clone(),
                "" => fingerprint(&[Words(&item.to_string())]),
                session => session.to_owned(),
            };
            self.end_session(log);
            self.at = Place::new(NAME, NAME, &run);
        }
        for (known, fields) in
            [(&mut self.at.model, ["_model", "model"]), (&mut self.at.cwd, ["_cwd", "cwd"])]
        {
            if !first(item, &fields).is_empty() {
                first(item, &fields).clone_into(known);
            }
        }
        Ok(self.message(item, log))
    }

    fn pause(&mut self, log: &mut Log) {
        self.store_totals(log);
    }
}

impl Messages {
    pub fn new(stem: &str) -> Self {
        Self {
            at: Place::default(),
            stem: stem.to_owned(),
            open: VecDeque::new(),
            folder: None,
            session: Value::Null,
        }
    }

    /// Records the tokens, the cost and the end that the session's row states.
    fn store_totals(&self, log: &mut Log) {
        let session = &self.session;
        let cost = [&session["actual_cost_usd"], &session["estimated_cost_usd"]];
        let usage =
            Usage::of(session, &["input_tokens", "cache_read_tokens", "cache_write_tokens"]);
        let usage =
            usage.costing(cost.into_iter().find(|it| it.is_number()).unwrap_or(&Value::Null));
        if usage != Usage::default() {
            log.spent_in_all(&self.at, usage);
            log.end_turn(&self.at);
        }
        if !session["ended_at"].is_null() {
            log.end_run(&Place { time: time(&session["ended_at"]), ..self.at.clone() });
        }
    }

    fn end_session(&mut self, log: &mut Log) {
        self.store_totals(log);
        self.session = Value::Null;
        self.folder = None;
        self.open.clear();
    }

    fn session(&mut self, session: &Value, log: &mut Log) {
        if first(session, &["id", "session_id"]) != self.at.run {
            self.end_session(log);
        }
        let fields = session.as_object().into_iter().flatten().filter(|(_, it)| !it.is_array());
        self.session = fields.map(|(name, value)| (name.clone(), value.clone())).collect();
        self.at = Place {
            parent_run: text(session, "parent_session_id").to_owned(),
            model: text(session, "model").to_owned(),
            cwd: text(session, "cwd").to_owned(),
            time: time(session.get("started_at").unwrap_or(&session["session_start"])),
            ..Place::new(NAME, NAME, first(session, &["id", "session_id"]))
        };
        self.open.clear();
        log.announce(&self.at, &[("source", first(session, &["source", "platform"]))]);
    }

    /// Says whether the message mattered.
    fn message(&mut self, message: &Value, log: &mut Log) -> bool {
        self.at.is_time_borrowed = message["timestamp"].is_null();
        if !self.at.is_time_borrowed {
            self.at.time = time(&message["timestamp"]);
        }
        let said = content(message);
        match text(message, "role") {
            "user" | "assistant" if SUMMARIES.iter().any(|start| said.starts_with(start)) => {
                log.compaction(&self.at, &said);
                self.calls(message, log);
            }
            "user" => log.prompt(&self.at, &said),
            "assistant" => {
                log.respond(&self.at);
                log.think(&self.at, first(message, &["reasoning", "reasoning_content"]));
                log.think(&self.at, &said);
                self.calls(message, log);
                if self.open.is_empty() {
                    log.close(&self.at, &said);
                }
            }
            "tool" => {
                let result = match &message["content"] {
                    fields @ Value::Object(_) => ending(fields),
                    _ => ending(&said.into()),
                };
                self.answer(text(message, "tool_call_id"), result, log);
            }
            _ => return false,
        }
        true
    }

    fn calls(&mut self, message: &Value, log: &mut Log) {
        self.open.clear();
        for call in blocks(&unquoted(&message["tool_calls"])) {
            self.call(first(call, &["id", "call_id"]), call.get("function").unwrap_or(call), log);
        }
    }

    fn call(&mut self, id: &str, function: &Value, log: &mut Log) {
        let id = match id {
            "" => format!("call-{}", log.count(self.at.digest(&["unnamed call"])) + 1),
            id => id.to_owned(),
        };
        let call = Call::new(&id, text(function, "name"), &function["arguments"]);
        // An earlier call of the same response runs first, and may move the terminal.
        let mut folder = self.folder.clone().unwrap_or_else(|| self.at.cwd.clone());
        for earlier in &self.open {
            let success = Ending::new(Outcome::Succeeded, "");
            folder = folder_after(earlier, &success, &folder).unwrap_or(folder);
        }
        log.call(&Place { cwd: folder, ..self.at.clone() }, &call);
        self.open.push_back(call);
    }

    /// A result that names no known call answers the first that is open.
    fn answer(&mut self, id: &str, ending: Ending, log: &mut Log) {
        let named = self.open.iter().position(|open| open.id == id);
        let open = named.or(log.header_of(id).is_none().then_some(0));
        let open = open.and_then(|position| self.open.remove(position));
        let folder = self.folder.as_ref().unwrap_or(&self.at.cwd);
        if let Some(moved) = open.as_ref().and_then(|call| folder_after(call, &ending, folder)) {
            self.folder = Some(moved);
        }
        log.result(&self.at, open.as_ref().map_or(id, |call| &call.id), ending);
    }

    fn trajectory(&mut self, trajectory: &Value, log: &mut Log) {
        self.end_session(log);
        self.at = Place::new(NAME, NAME, &fingerprint(&[Words(&trajectory.to_string())]));
        self.at.model = text(trajectory, "model").into();
        self.at.time = time(&trajectory["timestamp"]);
        self.at.is_time_borrowed = true;
        for turn in blocks(&trajectory["conversations"]) {
            let said = text(turn, "value");
            match text(turn, "from") {
                "human" => log.prompt(&self.at, said),
                "gpt" => {
                    // A call that the model only thinks about was not made.
                    let aloud = said.split_once("</think>").map_or(said, |(_, aloud)| aloud);
                    log.respond(&self.at);
                    log.think(&self.at, tagged(said, "think").unwrap_or_default());
                    log.think(&self.at, aloud.split("<tool_call>").next().unwrap_or_default());
                    self.open.clear();
                    for call in all_tagged(aloud, "tool_call") {
                        let unparsed = || serde_json::json!({"arguments": call.trim()});
                        self.call("", &json::parse(call).unwrap_or_else(|_| unparsed()), log);
                    }
                    if self.open.is_empty() {
                        log.close(&self.at, aloud);
                    }
                }
                "tool" => {
                    for response in all_tagged(said, "tool_response") {
                        let result = match json::parse(response) {
                            Ok(mut fields) if fields.get("content").is_some() => {
                                fields["content"].take()
                            }
                            _ => response.trim().into(),
                        };
                        self.answer("", ending(&result), log);
                    }
                }
                _ => {}
            }
        }
    }
}
