//! Cursor's agent transcripts, which hold no ids, times, folder or results.

use std::path::Path;

use deedbook_proto::{
    error::{Error, Result},
    v1::Verb,
};
use serde_json::Value;

use super::tools::{file_call, mcp_name};
use crate::import::{
    call::Call,
    event::Place,
    json::{blocks, first, tagged, text, words},
    log::Log,
    name::{Piece::Words, fingerprint},
    reader::{Format, Reader, file_name, file_stem},
};

const NAME: &str = "cursor";
/// Stands for reasoning that Cursor left out.
const WITHHELD: &str = "[REDACTED]";
const UUID_BYTES: usize = 36;
const OPENING_LINES_MAX: usize = 16;

struct Transcript {
    /// Its run is empty until the transcript has a name.
    at: Place,
    /// The lines that wait for that name.
    opening: Vec<Value>,
    calls: u64,
}

pub(super) fn detect(item: &Value, path: &Path) -> Option<Format> {
    let message = &item["message"];
    let is_own = matches!(text(item, "role"), "user" | "assistant")
        && message["content"][0]["type"].is_string()
        && message.get("role").is_none()
        && ["type", "id", "timestamp"].iter().all(|field| item.get(field).is_none());
    if !is_own {
        return None;
    }
    let stem = file_stem(path);
    let is_uuid = stem.len() == UUID_BYTES && stem.matches('-').count() == 4;
    let subagents = path.parent().filter(|folder| folder.ends_with("subagents"));
    let at = Place {
        parent_run: subagents.and_then(Path::parent).map(file_name).unwrap_or_default(),
        ..Place::new(NAME, NAME, if is_uuid { &stem } else { "" })
    };
    let transcript = Transcript { at, opening: Vec::new(), calls: 0 };
    Some(Format::new(NAME, transcript))
}

fn call(id: &str, block: &Value) -> Call {
    let tool = text(block, "name");
    let input = &block["input"];
    let mut call = match tool {
        "Delete" => file_call(id, tool, Verb::Delete, input),
        "StrReplace" | "MultiStrReplace" | "EditNotebook" => {
            Call::of_class(id, tool, "edit", input)
        }
        "ReadFile" => Call::of_class(id, tool, "read", input),
        "SemanticSearch" | "rg" => Call::of_class(id, tool, "search", input),
        "Subagent" => Call::of_class(id, tool, "subagent", input),
        "CallMcpTool" => {
            let tool = mcp_name(text(input, "server"), text(input, "toolName"));
            Call::new(id, &tool, &input["arguments"])
        }
        _ => Call::new(id, tool, input),
    };
    if call.note.is_empty() {
        first(input, &["search_term", "explanation"]).clone_into(&mut call.note);
    }
    call
}

impl Reader for Transcript {
    fn read(&mut self, line: &Value, log: &mut Log) -> Result<bool> {
        if !matches!(text(line, "role"), "user" | "assistant") {
            return Ok(false);
        }
        if line["message"].get("content").is_none() {
            return Err(Error::invalid("this line lacks its `message`"));
        }
        if !self.at.run.is_empty() {
            self.message(line, log);
            return Ok(true);
        }
        // A file that has lost its name is known by its opening. Many sessions share a prompt, so
        // that goes up to the first response.
        self.opening.push(line.clone());
        if line["role"] == "assistant" || self.opening.len() == OPENING_LINES_MAX {
            let opening = Value::from(std::mem::take(&mut self.opening));
            self.at.run = fingerprint(&[Words(&opening.to_string())]);
            for line in blocks(&opening) {
                self.message(line, log);
            }
        }
        Ok(true)
    }
}

impl Transcript {
    fn message(&mut self, line: &Value, log: &mut Log) {
        let content = &line["message"]["content"];
        let said = words(content);
        if line["role"] == "user" {
            return log.prompt(&self.at, tagged(&said, "user_query").unwrap_or(&said));
        }
        let said = said.replace(WITHHELD, "");
        text(line, "model").clone_into(&mut self.at.model);
        log.respond(&self.at);
        for block in blocks(content) {
            log.think(&self.at, text(block, "thinking"));
        }
        log.think(&self.at, &said);
        log.say(&self.at, &said);
        let is_call = |block: &&Value| matches!(text(block, "type"), "tool_use" | "tool_call");
        for block in blocks(content).iter().filter(is_call) {
            self.calls += 1;
            log.call(&self.at, &call(&format!("call-{}", self.calls), block));
        }
    }
}
