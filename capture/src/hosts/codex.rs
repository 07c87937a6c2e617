//! Codex, which runs a hook only while the person trusts its entry exactly as it is.

use std::path::Path;

use deedbook_proto::error::Result;
use itertools::Itertools;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::profile::{Profile, named_transcript, system_message};
use crate::install::{Entry, Listing, Syntax, read_toml};

/// The timeouts, in seconds, of an entry that states none.
const USUAL_TIMEOUT: u64 = 600;
const SESSION_END_TIMEOUT: u64 = 1;

const LISTING: Listing = Listing {
    syntax: Syntax::Json,
    has_groups: true,
    fail_closed: |handler, timeout| handler["timeout"] = timeout.as_secs().into(),
    allow_time: |_, _| Ok(()),
};

pub(super) const PROFILE: Profile = Profile {
    name: "codex",
    agent: "codex",
    home_variable: ("CODEX_HOME", ""),
    usual_home: ".codex",
    settings_file: "hooks.json",
    layout: &LISTING,
    events: &[
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PermissionRequest",
        "PostToolUse",
        "SubagentStop",
        "Stop",
        "SessionEnd",
    ],
    event_before_call: "PreToolUse",
    events_between_turns: &["SessionStart", "UserPromptSubmit", "Stop"],
    has_shell: true,
    shows_errors: false,
    ask_person: None,
    warning: system_message,
    objections,
    transcript: named_transcript,
};

fn snake_case(event: &str) -> String {
    let mut words = String::new();
    for letter in event.chars() {
        if letter.is_uppercase() && !words.is_empty() {
            words.push('_');
        }
        words.push(letter.to_ascii_lowercase());
    }
    words
}

/// The digest that Codex stores when the person trusts an entry: of its JSON, with sorted keys.
fn digest(entry: &Entry) -> String {
    let usual = if entry.event == "SessionEnd" { SESSION_END_TIMEOUT } else { USUAL_TIMEOUT };
    let mut handler = json!({"async": false, "command": entry.command});
    if let Some(message) = entry.handler["statusMessage"].as_str() {
        handler["statusMessage"] = message.into();
    }
    handler["timeout"] = entry.handler["timeout"].as_u64().unwrap_or(usual).into();
    handler["type"] = "command".into();
    let mut identity = json!({"event_name": snake_case(&entry.event), "hooks": [handler]});
    if let Some(matcher) = &entry.matcher {
        identity["matcher"] = matcher.as_str().into();
    }
    format!("sha256:{}", hex::encode(Sha256::digest(identity.to_string())))
}

/// Whether `config` trusts and enables an entry of the file at `path`.
fn is_trusted(config: &Value, path: &Path, entry: &Entry) -> bool {
    let (group, position) = entry.place;
    let suffix = format!(":{}:{group}:{position}", snake_case(&entry.event));
    // Codex may have reached the file through other links.
    let is_this_file =
        |named: &str| Path::new(named).canonicalize().ok() == path.canonicalize().ok();
    let mut states = config["hooks"]["state"].as_object().into_iter().flatten();
    states.any(|(key, state)| {
        key.strip_suffix(&suffix).is_some_and(is_this_file)
            && state["trusted_hash"] == digest(entry)
            && state["enabled"] != false
    })
}

fn objections(profile: &Profile, path: &Path, entries: &[Entry]) -> Result<Vec<String>> {
    let config_path = profile.home()?.join("config.toml");
    let config = read_toml(&config_path)?;
    let mut objections = Vec::new();
    if config["features"]["hooks"] == false {
        objections.push(format!("remove `features.hooks = false` from {}", config_path.display()));
    }
    let untrusted = entries.iter().filter(|entry| !is_trusted(&config, path, entry));
    let events = untrusted.map(|entry| &entry.event).join(", ");
    if !events.is_empty() {
        objections.push(format!("trust the hook with /hooks in Codex, which skips it at {events}"));
    }
    Ok(objections)
}
