//! Where each host keeps its files, and which of its events are recorded.

use std::{env, path::PathBuf};

use deedbook_proto::error::{Error, Reason, Result};
use serde_json::Value;

use crate::import::hooks::Host;

pub(super) fn events(host: Host) -> &'static [&'static str] {
    match host {
        Host::ClaudeCode => &[
            "UserPromptSubmit",
            "PreToolUse",
            "PostToolUse",
            "PostToolUseFailure",
            "PermissionDenied",
            "Stop",
            "SessionEnd",
        ],
        Host::Codex => &["UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"],
        Host::Hermes => {
            &["pre_llm_call", "pre_tool_call", "post_tool_call", "post_approval_response"]
        }
    }
}

/// The one event that can stop a tool call.
pub(crate) fn event_before_call(host: Host) -> &'static str {
    if host == Host::Hermes { "pre_tool_call" } else { "PreToolUse" }
}

/// The folder of a host's files for this user.
pub fn home(host: Host) -> Result<PathBuf> {
    let (variable, usual) = match host {
        Host::ClaudeCode => ("CLAUDE_CONFIG_DIR", ".claude"),
        Host::Codex => ("CODEX_HOME", ".codex"),
        Host::Hermes => ("HERMES_HOME", ".hermes"),
    };
    let named = env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    named
        .or_else(|| Some(dirs::home_dir()?.join(usual)))
        .ok_or_else(|| Error::invalid("there is no home folder").because(Reason::NoAgentSettings))
}

/// The file that holds a host's hooks for this user.
pub fn settings(host: Host) -> Result<PathBuf> {
    Ok(home(host)?.join(match host {
        Host::ClaudeCode => "settings.json",
        Host::Codex => "hooks.json",
        Host::Hermes => "config.yaml",
    }))
}

/// Where the reasoning behind a hook's event is.
pub(crate) fn transcript(host: Host, payload: &Value) -> Option<PathBuf> {
    let named = || payload["transcript_path"].as_str().map(PathBuf::from);
    match (host, payload["agent_id"].as_str()) {
        (Host::Hermes, _) => Some(home(host).ok()?.join("state.db")),
        // A subagent's events name its parent's transcript.
        (Host::ClaudeCode, Some(subagent)) => {
            let own = named()?.with_extension("").join(format!("subagents/agent-{subagent}.jsonl"));
            Some(own).filter(|own| own.is_file()).or_else(named)
        }
        _ => named(),
    }
}
