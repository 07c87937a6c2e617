//! Gemini CLI's sessions: one JSON document, or JSON Lines that repeat a message when it changes.

use std::path::Path;

use deedbook_proto::error::{Error, Result};
use serde_json::Value;

use super::gemini_tools as tools;
use crate::import::{
    call::Call,
    event::Place,
    json::{self, blocks, tagged, text, time, words},
    log::Log,
    reader::{Format, Reader, file_name, file_stem},
    usage::Usage,
};

pub(in crate::import) const NAME: &str = "gemini-cli";
/// What a message that no person typed is said to come from.
pub(super) const SENDER: &str = "Gemini CLI";
/// What Gemini CLI itself adds to a conversation in the user's role.
const NOT_TYPED: [&str; 2] = ["System: ", "I ran the following shell command:"];
/// What follows this in a prompt is the text of the files that the person named with `@`.
const REFERENCED_FILES: &str = "--- Content from referenced files ---";
const ROOT_BYTES_MAX: u64 = 4 << 10;

pub(in crate::import) struct Session {
    at: Place,
    /// The name of the file's folder, which for a subagent is its parent's id.
    folder: String,
    is_run_known: bool,
}

fn is_header(item: &Value) -> bool {
    item["sessionId"].is_string() && item["projectHash"].is_string()
}

pub(super) fn detect(item: &Value, path: &Path) -> Option<Format> {
    let is_response = item["type"] == "gemini" && item["id"].is_string();
    (is_header(item) || is_response).then(|| {
        Format::new(NAME, Session { is_run_known: false, ..Session::new(path, &file_stem(path)) })
    })
}

/// Whether a session's file is one JSON document, which Gemini CLI writes anew at each change.
pub(in crate::import) fn is_document(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json")
}

/// A session's file names no folder, but a file beside its `chats` may.
fn project_root(path: &Path) -> Option<String> {
    let chats = path.ancestors().take(3).find(|folder| folder.ends_with("chats"))?;
    let marker = Some(chats.with_file_name(".project_root")).filter(|file| file.is_file())?;
    let root = deedbook_sdk::input::read_text(&marker, ROOT_BYTES_MAX).ok()?;
    Some(root.trim().to_owned())
}

/// The first folder of the workspace that a session's opening describes.
fn workspace(opening: &str) -> Option<&str> {
    let (_, list) = tagged(opening, "session_context")?.split_once("Workspace Directories:")?;
    list.lines().nth(1)?.trim().strip_prefix("- ")
}

/// A prompt without what a hook put before it and what Gemini CLI put after it.
pub(super) fn typed(prompt: &str) -> &str {
    let prompt = prompt.split_once(REFERENCED_FILES).map_or(prompt, |(own, _)| own).trim();
    let after_hook =
        prompt.strip_prefix("<hook_context>").and_then(|it| it.split_once("</hook_context>"));
    let prompt = after_hook.map_or(prompt, |(_, own)| own);
    prompt.split_once("<hook_context>").map_or(prompt, |(own, _)| own).trim()
}

/// Whether a message in the user's role is the person's own.
pub(super) fn is_typed(words: &str) -> bool {
    !NOT_TYPED.iter().any(|start| words.trim_start().starts_with(start))
}

impl Reader for Session {
    fn read(&mut self, item: &Value, log: &mut Log) -> Result<bool> {
        if is_header(item) {
            self.header(item, log);
        }
        if item["type"].is_string() {
            return self.message(item, log);
        }
        // What was rewound or replaced still happened, so a patch can only add.
        let mut matters = is_header(item);
        for message in json::elements(&item.get("$set").unwrap_or(item)["messages"])? {
            matters |= self.message(&message, log)?;
        }
        Ok(matters)
    }
}

impl Session {
    /// `run` serves until a header names one.
    pub fn new(path: &Path, run: &str) -> Self {
        let cwd = project_root(path).unwrap_or_default();
        Self {
            at: Place { cwd, ..Place::new(NAME, NAME, run) },
            folder: path.parent().map(file_name).unwrap_or_default(),
            is_run_known: true,
        }
    }

    fn header(&mut self, header: &Value, log: &mut Log) {
        let id = text(header, "sessionId");
        id.clone_into(&mut self.at.run);
        self.is_run_known = true;
        self.at.time = time(&header["startTime"]);
        if header["kind"] == "subagent" && self.folder != "chats" {
            self.at.parent_run.clone_from(&self.folder);
        }
        if let (Some(folder), "") = (header["directories"][0].as_str(), &self.at.cwd[..]) {
            folder.clone_into(&mut self.at.cwd);
        }
        log.announce(&self.at, &[]);
    }

    /// Whether this part of a message or a call has not been read before.
    fn is_new(&self, part: &str, id: &str, log: &mut Log) -> bool {
        id.is_empty() || log.count(self.at.digest(&[part, id])) == 0
    }

    fn message(&mut self, message: &Value, log: &mut Log) -> Result<bool> {
        self.at.time = time(&message["timestamp"]);
        match text(message, "type") {
            "user" => Ok(self.user(message, log)),
            "gemini" => self.response(message, log).map(|()| true),
            _ if message["toolCalls"].is_array() => {
                Err(Error::invalid("this message has tool calls, and is not Gemini's"))
            }
            _ => Ok(false),
        }
    }

    /// Says whether the message mattered. One that holds results only repeats what the calls hold.
    fn user(&mut self, message: &Value, log: &mut Log) -> bool {
        let content = &message["content"];
        let said = words(content);
        let has_results = blocks(content).iter().any(|part| part.get("functionResponse").is_some());
        if has_results || !self.is_new("message", text(message, "id"), log) {
            return false;
        }
        if said.trim_start().starts_with("<session_context>") {
            if let (Some(folder), "") = (workspace(&said), &self.at.cwd[..]) {
                folder.clone_into(&mut self.at.cwd);
                log.announce(&self.at, &[]);
            }
        } else if let Some(summary) = tagged(&said, "state_snapshot") {
            log.compaction(&self.at, summary);
        } else if is_typed(&said) {
            log.prompt(&self.at, typed(&said));
        } else {
            log.machine_prompt(&self.at, SENDER, &said);
        }
        true
    }

    fn response(&mut self, message: &Value, log: &mut Log) -> Result<()> {
        let id = text(message, "id");
        let said = words(&message["content"]);
        if let Some(model) = message["model"].as_str() {
            model.clone_into(&mut self.at.model);
        }
        let usage = Usage::summed(&message["tokens"], &["input", "tool"], &["output", "thoughts"]);
        log.spend(&self.at, id, usage);
        let calls = blocks(&message["toolCalls"]);
        if !self.is_new("message", id, log) && calls.is_empty() {
            return Ok(());
        }
        log.respond(&self.at);
        for thought in blocks(&message["thoughts"]) {
            let parts = [text(thought, "subject"), text(thought, "description")];
            log.think(&self.at, &parts.join("\n"));
        }
        log.think(&self.at, &said);
        if calls.is_empty() {
            log.say(&self.at, &said);
        }
        let mut named = Vec::new();
        for record in calls.iter().filter(|call| !text(call, "id").is_empty()) {
            let mut call =
                tools::call(&self.at, text(record, "id"), text(record, "name"), &record["args"]);
            // Of calls that are alike, a hook without ids has stored one.
            let name = tools::name_in_response(&self.at, id, &call);
            if !named.contains(&name) {
                named.push(name);
                call.twins.push(name);
            }
            call.name_in_file(&self.at, self.is_run_known);
            self.call(&call, record, log);
        }
        if calls.iter().any(|call| text(call, "id").is_empty()) {
            return Err(Error::invalid("a tool call has no `id`"));
        }
        Ok(())
    }

    fn call(&mut self, call: &Call, record: &Value, log: &mut Log) {
        let id = &call.id;
        log.call(&self.at, call);
        if let Some(ending) = tools::recorded_ending(call.class, record)
            && self.is_new("ending", id, log)
        {
            let ended = time(&record["timestamp"]).max(self.at.time);
            log.result(&Place { time: ended, ..self.at.clone() }, id, ending);
        }
    }
}
