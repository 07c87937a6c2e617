//! Hermes Agent, which has two timeouts for a hook, and runs none without the person's consent.

use std::{path::Path, time::Duration};

use deedbook_proto::error::{Error, Reason, Result};
use serde_json::{Value, json};

use super::profile::{Notice, Profile};
use crate::install::{Entry, Listing, Syntax, field};

/// Hermes shortens an entry's longer timeout without a word to the hook.
const TIMEOUT_MAX: Duration = Duration::from_secs(300);
/// In seconds. Hermes also stops every hook after this, and then blocks all calls for a minute.
const CALLBACK_TIMEOUT: &str = "hook_callback_timeout";
const USUAL_CALLBACK_TIMEOUT: f64 = 30.0;

const LISTING: Listing = Listing {
    syntax: Syntax::Yaml,
    has_groups: false,
    fail_closed: |handler, timeout| {
        handler["timeout"] = timeout.as_secs().into();
        handler["fail_closed"] = true.into();
    },
    allow_time,
};

pub(super) const PROFILE: Profile = Profile {
    name: "hermes",
    agent: "hermes",
    home_variable: ("HERMES_HOME", ""),
    usual_home: ".hermes",
    settings_file: "config.yaml",
    layout: &LISTING,
    events: &[
        "pre_llm_call",
        "pre_tool_call",
        "post_tool_call",
        "post_approval_response",
        "post_llm_call",
        "on_session_finalize",
    ],
    event_before_call: "pre_tool_call",
    events_between_turns: &["pre_llm_call"],
    has_shell: false,
    shows_errors: false,
    ask_person: None,
    warning,
    objections,
    transcript: |profile, _| Some(profile.home().ok()?.join("state.db")),
};

/// Whether Hermes lets a hook run for so many seconds. Zero turns its limit off.
fn allows(config: &Value, seconds: u64) -> bool {
    let limit = config["plugins"][CALLBACK_TIMEOUT].as_f64().unwrap_or(USUAL_CALLBACK_TIMEOUT);
    limit == 0.0 || limit >= seconds as f64
}

fn allow_time(config: &mut Value, timeout: Duration) -> Result<()> {
    if timeout > TIMEOUT_MAX {
        let error = Error::invalid("Hermes stops a hook after 5 minutes");
        return Err(error.because(Reason::WaitTooLong));
    }
    if !allows(config, timeout.as_secs()) {
        field(config, "plugins", json!({}))?[CALLBACK_TIMEOUT] = timeout.as_secs().into();
    }
    Ok(())
}

/// Hermes shows the person nothing of a hook, so the agent is asked to pass the warning on.
fn warning(Notice { event, text }: Notice) -> Option<Value> {
    (event == "pre_llm_call").then(|| json!({"context": format!("Tell the user this: {text}")}))
}

fn has_consent(config: &Value, allowlist: &Value, entry: &Entry) -> bool {
    let accepts_all = match &config["hooks_auto_accept"] {
        Value::String(word) => ["1", "true", "yes", "on"].contains(&&*word.trim().to_lowercase()),
        flag => *flag == true,
    };
    let mut approvals = allowlist["approvals"].as_array().into_iter().flatten();
    accepts_all || approvals.any(|it| it["event"] == entry.event && it["command"] == entry.command)
}

fn objections(profile: &Profile, path: &Path, entries: &[Entry]) -> Result<Vec<String>> {
    let config = Syntax::Yaml.read(path)?;
    // Hermes takes a damaged list for an empty one.
    let allowlist = Syntax::Json.read(&profile.home()?.join("shell-hooks-allowlist.json"));
    let allowlist = allowlist.unwrap_or_default();
    let mut objections = Vec::new();
    if !entries.iter().all(|entry| has_consent(&config, &allowlist, entry)) {
        objections.push(
            "start Hermes once on a terminal and consent to the hook, or once with --accept-hooks; \
             with no terminal it skips the hook"
                .to_owned(),
        );
    }
    let enforcing = entries.iter().filter(|entry| entry.handler["fail_closed"] == true);
    if let Some(seconds) = enforcing.filter_map(|entry| entry.handler["timeout"].as_u64()).max()
        && !allows(&config, seconds)
    {
        objections.push(format!("raise `plugins.{CALLBACK_TIMEOUT}` to {seconds}"));
    }
    Ok(objections)
}
