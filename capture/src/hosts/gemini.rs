//! Gemini CLI.

use std::path::Path;

use deedbook_proto::error::Result;

use super::profile::{Profile, named_transcript, system_message};
use crate::install::{Entry, Listing, Syntax};

const LISTING: Listing = Listing {
    syntax: Syntax::Json,
    has_groups: true,
    fail_closed: |handler, timeout| {
        handler["timeout"] = timeout.as_secs().saturating_mul(1000).into();
    },
    allow_time: |_, _| Ok(()),
};

pub(super) const PROFILE: Profile = Profile {
    name: "gemini",
    agent: "gemini-cli",
    home_variable: ("GEMINI_CLI_HOME", ".gemini"),
    usual_home: ".gemini",
    settings_file: "settings.json",
    layout: &LISTING,
    events: &[
        "SessionStart",
        "BeforeAgent",
        "BeforeTool",
        "Notification",
        "AfterTool",
        "AfterAgent",
        "SessionEnd",
    ],
    event_before_call: "BeforeTool",
    events_between_turns: &["SessionStart", "BeforeAgent", "AfterAgent"],
    has_shell: true,
    shows_errors: true,
    ask_person: None,
    warning: system_message,
    objections,
    transcript: named_transcript,
};

fn objections(_: &Profile, path: &Path, entries: &[Entry]) -> Result<Vec<String>> {
    let switches = &Syntax::Json.read(path)?["hooksConfig"];
    let mut disabled = switches["disabled"].as_array().into_iter().flatten();
    let mut objections = Vec::new();
    if switches["enabled"] == false {
        objections.push(format!("remove `hooksConfig.enabled` from {}", path.display()));
    }
    if disabled.any(|command| entries.iter().any(|entry| *command == entry.command)) {
        objections
            .push(format!("take the hook out of `hooksConfig.disabled` in {}", path.display()));
    }
    Ok(objections)
}
