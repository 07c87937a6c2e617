//! Agents that cannot be imported, and whose files resemble those of one that can.
//!
//! Read as the other's, such a file would give actions of the wrong agent, or none and no warning.

use std::path::Path;

use serde_json::Value;

use crate::import::json::{blocks, text};

/// Folders of agents whose lines cannot be told from Claude Code's or Gemini CLI's.
const HOMES: [(&str, &str); 5] = [
    (".qwen", "Qwen Code"),
    (".iflow", "iFlow"),
    (".factory", "Droid"),
    (".qoder", "Qoder"),
    (".codebuddy", "CodeBuddy"),
];
/// What those folders keep transcripts in.
const HISTORIES: [&str; 3] = ["projects", "sessions", "tmp"];

/// Names the agent that wrote an item, if it is one of these.
pub(in crate::import) fn writer_of(item: &Value) -> Option<&'static str> {
    if is_qwen(item) {
        Some("Qwen Code")
    } else if is_iflow(item) {
        Some("iFlow")
    } else if is_droid(item) {
        Some("Droid")
    } else if item["type"] == "system" && text(item, "session_id").starts_with("T-") {
        Some("Amp")
    } else {
        None
    }
}

/// Names the agent whose history a file is in, if it is one of these.
pub(in crate::import) fn owner_of(path: &Path) -> Option<&'static str> {
    let mut histories =
        path.ancestors().filter(|it| HISTORIES.iter().any(|name| it.ends_with(name)));
    histories.find_map(|history| {
        let home = history.parent()?;
        HOMES.iter().find(|(name, _)| home.ends_with(name)).map(|(_, agent)| *agent)
    })
}

fn is_qwen(item: &Value) -> bool {
    let is_line = item["sessionId"].is_string()
        && (item["message"]["parts"].is_array() || item.get("systemPayload").is_some());
    // Its first releases wrote Gemini CLI's document, with their own name for a response.
    let is_document = blocks(&item["messages"]).iter().any(|message| message["type"] == "qwen");
    is_line || is_document || item.get("qwen_code_version").is_some()
}

fn is_iflow(item: &Value) -> bool {
    let uuid = text(item, "sessionId").strip_prefix("session-");
    let has_its_id = uuid.is_some_and(|uuid| uuid.len() == 36);
    let has_its_result = |block: &Value| block["content"].get("responseParts").is_some();
    item.get("parentUuid").is_some()
        && (has_its_id || blocks(&item["message"]["content"]).iter().any(has_its_result))
}

fn is_droid(item: &Value) -> bool {
    let has_tool = |name: &str| blocks(&item["tools"]).iter().any(|tool| tool == name);
    let is_streamed = item["session_id"].is_string() || item["sessionId"].is_string();
    match text(item, "type") {
        "session_start" => item["id"].is_string() && item.get("title").is_some(),
        "system" => has_tool("Execute") && !has_tool("Bash"),
        "message" => is_streamed && item["text"].is_string(),
        "tool_call" => is_streamed && item["toolName"].is_string(),
        "completion" => item.get("finalText").is_some(),
        _ => false,
    }
}
