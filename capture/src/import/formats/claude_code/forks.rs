//! Tells which session a line of a fork was copied from.
//!
//! A fork starts with its parent's lines under its own session's id. Only the model's responses
//! still name the parent, so a prompt has to wait for its response.

use serde_json::Value;

use crate::import::json::{blocks, text};

const HELD_LINES_MAX: usize = 64;

#[derive(Default)]
pub(super) struct Fork {
    /// The session that the latest response was copied from, if it is a copy.
    parent: Option<String>,
    has_copies: bool,
    /// A response has come that is no copy, so no later line is one.
    is_past_copies: bool,
    /// A prompt, and the lines that have followed it.
    held: Vec<Value>,
}

impl Fork {
    /// Takes note of a line, and says whether it has to wait.
    pub fn holds(&mut self, line: &Value) -> bool {
        if self.is_past_copies {
            return false;
        }
        let kind = text(line, "type");
        if kind == "assistant" {
            let asked_in = line["requestSessionId"].as_str().filter(|id| *id != line["sessionId"]);
            // Claude Code's own words in the model's name were asked for in no session.
            if line["message"]["model"] != "<synthetic>" {
                self.parent = asked_in.map(String::from);
                self.has_copies |= asked_in.is_some();
                self.is_past_copies = asked_in.is_none();
            }
            return false;
        }
        let is_sound = kind != "user" || line["message"].is_object();
        let has_result =
            blocks(&line["message"]["content"]).iter().any(|it| it["type"] == "tool_result");
        let waits = (kind == "user" && !has_result || !self.held.is_empty())
            && is_sound
            && self.held.len() < HELD_LINES_MAX;
        if waits {
            self.held.push(line.clone());
        }
        waits
    }

    /// Takes the lines that wait for the fork's own, as no response has come for them.
    pub fn pause(&mut self) {
        if !self.held.is_empty() {
            self.parent = None;
        }
    }

    pub fn release(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.held)
    }

    pub fn has_copies(&self) -> bool {
        self.has_copies
    }

    /// The session in which the latest line was first written. Some releases name it on each copy.
    pub fn session_of(&self, line: &Value) -> String {
        let named = line["forkedFrom"]["sessionId"].as_str();
        named.or(self.parent.as_deref()).unwrap_or(text(line, "sessionId")).to_owned()
    }
}
