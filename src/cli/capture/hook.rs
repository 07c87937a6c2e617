//! The command that a host runs at each event.

mod flags;
mod install;
mod status;
mod trial;

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    thread,
    time::Duration,
};

use clap::Subcommand;
use deedbook_capture::{
    deliver::{Holdup, Target, spool_events},
    follow::Followed,
    hook::{self, LEDGER_TIMEOUT},
    hosts::Notice,
    import::{BLOCKED, Event, Tools, hooks::Host, parse_json},
};
use deedbook_sdk::{Refusal, input, redact::Redactor};
use serde::Serialize;
use serde_json::Value;
use signal_hook::low_level;

use self::flags::{ENFORCE_FLAG, HookFlags};
use super::{
    deliver,
    flags::{open_spool, open_target},
    follow,
};
use crate::{
    Error, Result,
    cli::{Context, Exit, output},
};

/// Hosts show it as a warning, and go on. Only 2 blocks.
const FAILED: Exit = Exit::Status(1);
const BLOCK: u8 = 2;
/// How long an enforcing hook may take beyond its wait, before it blocks the call unrecorded.
const HANG_TIMEOUT: Duration = LEDGER_TIMEOUT.saturating_add(Duration::from_secs(5));
const PAYLOAD_BYTES_MAX: u64 = 256 << 20;

/// Record an agent's tool calls as its host makes them
#[derive(Subcommand)]
#[command(after_help = "Example:\n  deedbook hook install claude-code")]
pub(in crate::cli) enum Hook {
    /// Try the hook, and add it to a host's settings. What an earlier install said stays, unless you say otherwise
    #[command(
        after_help = "Example:\n  deedbook hook install claude-code --settings .claude/settings.json"
    )]
    Install(install::Install),
    /// Try each installed hook, and exit 1 unless a call would be recorded
    #[command(after_help = "Example:\n  deedbook hook status")]
    Status(flags::Hosts),
    /// Take the hook out of a host's settings, and leave the rest of them alone
    #[command(after_help = "Example:\n  deedbook hook uninstall codex")]
    Uninstall(flags::Hosts),
    /// Record one event of Claude Code, from standard input
    #[command(after_help = "Example:\n  deedbook hook claude-code < event.json")]
    ClaudeCode(HookFlags),
    /// Record one event of Codex, from standard input
    #[command(after_help = "Example:\n  deedbook hook codex < event.json")]
    Codex(HookFlags),
    /// Record one event of Gemini CLI, from standard input
    #[command(after_help = "Example:\n  deedbook hook gemini < event.json")]
    Gemini(HookFlags),
    /// Record one event of OpenCode's plugin, from standard input
    #[command(after_help = "Example:\n  deedbook hook opencode < event.json")]
    Opencode(HookFlags),
    /// Record one event of Hermes, from standard input
    #[command(after_help = "Example:\n  deedbook hook hermes < event.json")]
    Hermes(HookFlags),
}

/// What Hermes reads on a hook's standard output.
#[derive(Serialize)]
struct HermesDecision {
    action: &'static str,
    message: String,
}

impl Hook {
    pub fn run(self, context: &Context) -> Exit {
        let outcome = match self {
            Self::Install(install) => install.run(context),
            Self::Status(hosts) => status::report(context, &hosts),
            Self::Uninstall(hosts) => install::uninstall(context, &hosts),
            Self::ClaudeCode(flags) => record(context, &flags, Host::ClaudeCode),
            Self::Codex(flags) => record(context, &flags, Host::Codex),
            Self::Gemini(flags) => record(context, &flags, Host::Gemini),
            Self::Opencode(flags) => record(context, &flags, Host::OpenCode),
            Self::Hermes(flags) => record(context, &flags, Host::Hermes),
        };
        outcome.unwrap_or_else(|error| {
            output::report(&error);
            FAILED
        })
    }
}

/// `words` follow `hook` in a command line that does not parse. Hermes has no shell that could turn
/// this failure into a block, so an enforcing hook asks for one on standard output.
pub(super) fn refuse_usage(words: impl Iterator<Item = OsString>) -> Exit {
    let words: Vec<_> = words.map(|word| word.to_string_lossy().into_owned()).collect();
    let has = |wanted: &str| words.iter().any(|word| word.split('=').next() == Some(wanted));
    if has("hermes") && has(ENFORCE_FLAG) && !has("install") {
        let message = format!("{BLOCKED}: the hook's command line is wrong");
        let _ = output::json(&[HermesDecision { action: "block", message }]);
    }
    FAILED
}

/// Reads the host's event. If that is no JSON, the ids in it are still kept.
fn read_payload(context: &Context, hook: &hook::Hook) -> Result<Value> {
    if io::stdin().is_terminal() {
        return Err(Error::invalid("a hook reads its host's event from standard input")
            .then("set it up with `deedbook hook install`"));
    }
    let in_input = |error: Error| error.at("the hook's input");
    let text = input::read_text(Path::new("-"), PAYLOAD_BYTES_MAX).map_err(in_input)?;
    parse_json(&text).map_err(|error| {
        let ids = hook.ids_of_unreadable(&text);
        if !ids.is_empty()
            && let Ok(target) = keep(context, hook, ids)
        {
            deliver::finish_in_background(context, &target);
        }
        in_input(error)
    })
}

/// Puts events in the spool. If that fails they go to the reserve, and the error says so.
fn keep(context: &Context, hook: &hook::Hook, events: Vec<Event>) -> Result<Target> {
    let key = hook.key.as_deref();
    let spooled = open_spool(context)
        .and_then(|target| target.spool_events(key, events.clone()).map(|()| target));
    spooled.map_err(|error| {
        match hook.reserve.as_ref().filter(|reserve| spool_events(reserve, key, events).is_ok()) {
            Some(reserve) => error.at(format!("the event waits in {}", reserve.display())),
            None => error,
        }
    })
}

/// Tells the agent what it can do about the ledger's no.
fn advice(refusal: &Refusal) -> String {
    let reference = shlex::try_quote(&refusal.reference).unwrap_or_default();
    if refusal.needs_approval {
        format!(
            "have an approver run `deedbook approve {reference}`, then repeat exactly this call"
        )
    } else {
        format!("do not do it another way; tell the user, who can run `deedbook why {reference}`")
    }
}

fn block(mut error: Error) -> Exit {
    if let Some(advice) = Refusal::behind(&error).map(advice) {
        error = error.then(advice);
    }
    output::report(&error.at(BLOCKED));
    Exit::Status(BLOCK)
}

/// Puts a call to the ledger. Whatever goes wrong blocks the call, a panic or a hang included.
fn enforce(context: &Context, hook: &hook::Hook, payload: &Value, wait: Duration) -> Exit {
    // A host runs a call whose hook it had to stop, so the hook stops first.
    thread::spawn(move || {
        thread::sleep(wait.saturating_add(HANG_TIMEOUT));
        block(Error::unavailable("the hook is too slow"));
        low_level::exit(BLOCK.into())
    });
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let target = open_target(context).inspect_err(|cause| {
            // The cause of the block is what the agent should hear, whether this works or not.
            let _ = hook.blocked(payload, cause).and_then(|events| keep(context, hook, events));
        })?;
        let ruling = hook.enforce(&target, payload, wait);
        deliver::finish_in_background(context, &target);
        ruling
    }));
    match outcome {
        Ok(Ok(prompt)) => output::json(prompt.as_slice()).map_or_else(block, |_| Exit::Yes),
        Ok(Err(error)) => block(error),
        Err(_) => block(Error::unavailable("the hook failed")),
    }
}

/// Records one event. It prints nothing but a warning: a host would take other output for a
/// decision, or show it to the model.
fn record(context: &Context, flags: &HookFlags, host: Host) -> Result<Exit> {
    let hook = hook::Hook {
        reserve: context.location().ok().and_then(|location| location.reserve()),
        ..flags.hook(host)
    };
    if let Some(followed) = &flags.follow {
        return follow::run(context, &hook, &Followed::parse(followed)?);
    }
    let payload = read_payload(context, &hook);
    if payload.as_ref().is_ok_and(trial::is_request) {
        return trial::answer(context, &hook);
    }
    if let Some(wait) = flags.enforcing.approval_timeout() {
        match &payload {
            Ok(payload) if hook.is_before_call(payload) => {
                return Ok(enforce(context, &hook, payload, wait));
            }
            Ok(payload) if payload["hook_event_name"].is_string() => {}
            Ok(_) => return Ok(block(Error::invalid("the hook's input names no event"))),
            Err(error) => return Ok(block(error.clone())),
        }
    }
    let payload = payload?;
    let hook::Heard { events, comparison, followed } = hook.hear(&payload)?;
    if let Some(followed) = followed {
        // Without one, the next hook between turns reads the transcript's end.
        let _ = follow::start(&hook, &followed);
    }
    if events.is_empty() {
        let target = open_target(context)?;
        deliver::finish_in_background(context, &target);
        return warn_of_holdup(&hook, &payload, &target);
    }
    let mut kept = keep(context, &hook, events);
    let changes = comparison.finish();
    if !changes.is_empty() {
        kept = kept.and(keep(context, &hook, changes));
    }
    let target = kept?;
    Redactor::of_process().map_err(|error| error.at("only the event's ids are kept"))?;
    flags.check_key(context).map_err(|error| error.at("the event waits in the spool"))?;
    deliver::start_courier(context, &target)?;
    Tools::of_process().map_err(|error| error.at("the call is recorded without its settings"))?;
    warn_of_holdup(&hook, &payload, &target)
}

/// Tells the person if records are not reaching the ledger: between turns, and once a minute within one.
fn warn_of_holdup(hook: &hook::Hook, payload: &Value, target: &Target) -> Result<Exit> {
    let Some(holdup) = target.holdup() else { return Ok(Exit::Yes) };
    let profile = hook.profile();
    let event = payload["hook_event_name"].as_str().unwrap_or_default();
    let text = format!(
        "Deedbook's records are not reaching the ledger: {}. Run `deedbook hook status`.",
        status::describe(&holdup, target)
    );
    let warning = (profile.warning)(Notice { event, text: &text });
    if matches!(holdup, Holdup::Obstacle(_)) && (profile.shows_errors || warning.is_none()) {
        return Err(Error::invalid(text));
    }
    if let Some(warning) = warning
        && (profile.events_between_turns.contains(&event) || target.take_warning())
    {
        output::warning(&text);
        output::json(&[warning])?;
    }
    Ok(Exit::Yes)
}
