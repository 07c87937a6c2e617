//! Trying a hook's whole path: its command line, its spool, its key and its ledger.
//!
//! The line is run as its host would run it, and is sent an event that no host has.

use std::{
    io::{Read, Write},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use deedbook_capture::{
    hook::{Hook, LEDGER_TIMEOUT},
    hosts::Profile,
};
use serde_json::{Value, json};

use crate::{
    Error, ErrorKind, Result,
    cli::{Context, Exit, capture::flags::open_target, context::block_on, output},
};

const EVENT: &str = "DeedbookTrial";
/// What a hook prints once every step has worked.
const PASSED: &str = "deedbook: a call would be recorded";
/// What it prints, before its error, if all was well until its server could not be reached.
const UNREACHABLE: &str = "deedbook: a call would wait in the spool";
const TIMEOUT: Duration = LEDGER_TIMEOUT.saturating_mul(2);

pub(super) fn is_request(payload: &Value) -> bool {
    payload["hook_event_name"] == EVENT
}

/// The hook's part of a trial.
pub(super) fn answer(context: &Context, hook: &Hook) -> Result<Exit> {
    let target = open_target(context)?;
    let trial = target.try_path(hook.key.as_deref(), hook.profile().agent, LEDGER_TIMEOUT);
    let outcome = block_on(trial);
    let is_outage = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unavailable);
    if is_outage && !target.is_local() {
        output::line(UNREACHABLE)?;
    }
    outcome?;
    output::line(PASSED)?;
    Ok(Exit::Yes)
}

fn command(profile: &Profile, line: &str) -> Command {
    let words = match shlex::split(line) {
        Some(words) if !profile.has_shell && !words.is_empty() => words,
        _ => vec!["/bin/sh".into(), "-c".into(), line.into()],
    };
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Reads a pipe to its end on a thread of its own.
fn collect(pipe: Option<impl Read + Send + 'static>) -> mpsc::Receiver<String> {
    let (sender, text) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        if let Some(mut pipe) = pipe {
            let _ = pipe.read_to_end(&mut bytes);
        }
        let _ = sender.send(String::from_utf8_lossy(&bytes).into_owned());
    });
    text
}

/// Runs a hook's command line, and fails with the hook's own words unless a call would be recorded.
/// An error of the kind `Unavailable` means that its server cannot be reached.
pub(super) fn run(profile: &Profile, line: &str) -> Result<()> {
    let spawned = command(profile, line).spawn();
    let mut child =
        spawned.map_err(|error| Error::invalid_from(error).at("the hook cannot be run"))?;
    if let Some(mut input) = child.stdin.take() {
        // A hook that has failed already reads nothing, and says why.
        let _ = input.write_all(json!({"hook_event_name": EVENT}).to_string().as_bytes());
    }
    let complaints = collect(child.stderr.take());
    let Ok(printed) = collect(child.stdout.take()).recv_timeout(TIMEOUT) else {
        child.kill()?;
        child.wait()?;
        return Err(Error::invalid("the hook gave no answer in time"));
    };
    if child.wait()?.success() && printed.contains(PASSED) {
        return Ok(());
    }
    let complaints = complaints.recv_timeout(TIMEOUT).unwrap_or_default();
    let after = |label| complaints.lines().find_map(|line| line.strip_prefix(label));
    let cause = after("error: ").or(complaints.lines().next()).unwrap_or("the hook did not answer");
    let kind =
        if printed.contains(UNREACHABLE) { ErrorKind::Unavailable } else { ErrorKind::Invalid };
    let error = Error::new(kind, cause.to_owned());
    Err(match after("next: ") {
        Some(next_step) => error.then(next_step.to_owned()),
        None => error,
    })
}
