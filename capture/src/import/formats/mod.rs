//! The agents' formats, one a file. `docs/importing.md` gives their mappings.
//!
//! To add one:
//!
//! 1. Write a [`Reader`](super::reader::Reader) that tells the `Log` of prompts, reasoning, calls
//!    and results. `obot.rs` is a short example.
//! 2. Give it a `detect` function, and add that to [`DETECTORS`].
//! 3. Add a made-up file to `tests/import/formats.rs`, and a row to each table of the manual.

mod atif;
pub(super) mod claude_code;
mod claude_stream;
pub(super) mod codex;
mod codex_stream;
mod codex_tools;
mod copilot;
mod cursor;
pub(super) mod gemini;
pub(super) mod gemini_tools;
pub(super) mod hermes;
pub(super) mod hermes_database;
pub(super) mod hook_payloads;
pub(super) mod lookalikes;
mod obot;
mod openclaw_database;
pub(super) mod opencode;
mod openhands;
pub mod otlp;
mod pi;
mod swe_agent;
mod tools;

use std::path::Path;

use deedbook_proto::error::Result;
use serde_json::Value;

use super::{
    reader::{Format, Store},
    sqlite::Sqlite,
};

/// Returns its format, if the item is of a form that only that format has. The path is the file's.
type Detector = fn(&Value, &Path) -> Option<Format>;

/// The first that knows an item wins, so the least distinctive come last.
const DETECTORS: &[Detector] = &[
    claude_code::detect,
    codex::detect,
    hook_payloads::detect,
    claude_stream::detect,
    codex_stream::detect,
    gemini::detect,
    copilot::detect,
    opencode::detect,
    pi::detect,
    otlp::detect,
    atif::detect,
    swe_agent::detect,
    openhands::detect,
    obot::detect,
    cursor::detect,
    hermes::detect,
];

/// Tells a file's format from one of its items.
pub(super) fn detect(item: &Value, path: &Path) -> Option<Format> {
    DETECTORS.iter().find_map(|detect| detect(item, path))
}

/// Tells whose a database is by its tables. Returns `None` if it is another program's.
pub(super) fn store_of(sqlite: Sqlite) -> Result<Option<Box<dyn Store>>> {
    if sqlite.has_columns(&hermes_database::COLUMNS)? {
        return Ok(Some(Box::new(hermes_database::Database::new(sqlite))));
    }
    if sqlite.has_columns(&openclaw_database::COLUMNS)? {
        return Ok(Some(Box::new(openclaw_database::Database::new(sqlite)?)));
    }
    for columns in &opencode::database::DESIGNS {
        if sqlite.has_columns(columns)? {
            return Ok(Some(Box::new(opencode::database::Database::new(sqlite)?)));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_item_tells_its_format() {
        let name = |item| detect(&item, Path::new("t.jsonl")).map(|format| format.name);
        assert_eq!(name(json!({"type": "last-prompt"})), Some("claude-code"));
        assert_eq!(name(json!({"type": "session_meta", "payload": {}})), Some("codex"));
        assert_eq!(name(json!({"hook_event_name": "pre_tool_call"})), Some("hermes-hooks"));
        assert_eq!(name(json!({"resourceSpans": []})), Some("otlp"));
        assert_eq!(name(json!({"role": "user", "content": "any chat"})), None);
    }
}
