//! Claude Code.

use std::path::{Path, PathBuf};

use deedbook_proto::error::Result;
use serde_json::{Value, json};

use super::profile::{Profile, named_transcript, system_message};
use crate::install::{Entry, Listing, Syntax};

const LISTING: Listing = Listing {
    syntax: Syntax::Json,
    has_groups: true,
    fail_closed: |handler, timeout| {
        handler["timeout"] = timeout.as_secs().into();
        handler["onFailure"] = "block".into();
    },
    allow_time: |_, _| Ok(()),
};

pub(super) const PROFILE: Profile = Profile {
    name: "claude-code",
    agent: "claude-code",
    home_variable: ("CLAUDE_CONFIG_DIR", ""),
    usual_home: ".claude",
    settings_file: "settings.json",
    layout: &LISTING,
    events: &[
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PermissionRequest",
        "PostToolUse",
        "PostToolUseFailure",
        "PermissionDenied",
        "SubagentStop",
        "Stop",
        "SessionEnd",
    ],
    event_before_call: "PreToolUse",
    events_between_turns: &["SessionStart", "UserPromptSubmit", "Stop"],
    has_shell: true,
    shows_errors: true,
    ask_person: Some(ask_person),
    warning: system_message,
    objections,
    transcript,
};

fn ask_person(call: &Value, reason: &str) -> Option<Value> {
    // In these modes nobody is expected to be at a prompt.
    let is_unattended =
        matches!(call["permission_mode"].as_str(), Some("bypassPermissions" | "dontAsk"));
    let decision = json!({
        "hookEventName": "PreToolUse",
        "permissionDecision": "ask",
        "permissionDecisionReason": reason,
    });
    (!is_unattended).then(|| json!({"hookSpecificOutput": decision}))
}

fn objections(profile: &Profile, path: &Path, _: &[Entry]) -> Result<Vec<String>> {
    let users = profile.home()?.join(profile.settings_file);
    let [local, shared] = ["settings.local.json", profile.settings_file]
        .map(|name| Path::new(profile.usual_home).join(name));
    // The settings of the project in the working folder come before the user's.
    for path in [&local, &shared, path, &users] {
        match Syntax::Json.read(path)?["disableAllHooks"].as_bool() {
            Some(true) => {
                return Ok(vec![format!("remove `disableAllHooks` from {}", path.display())]);
            }
            Some(false) => break,
            None => {}
        }
    }
    Ok(Vec::new())
}

/// A subagent's events name its parent's transcript.
fn transcript(profile: &Profile, payload: &Value) -> Option<PathBuf> {
    let named = named_transcript(profile, payload)?;
    let Some(subagent) = payload["agent_id"].as_str() else { return Some(named) };
    let own = named.with_extension("").join(format!("subagents/agent-{subagent}.jsonl"));
    Some(if own.is_file() { own } else { named })
}
