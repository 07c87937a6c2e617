//! The command that a host runs at each event, and putting it in the host's settings.

use std::{
    env,
    ffi::OsString,
    io::{self, IsTerminal},
    panic::{AssertUnwindSafe, catch_unwind},
    path::{self, Path, PathBuf},
    thread,
    time::Duration,
};

use clap::{Args, Subcommand, ValueEnum};
use deedbook_capture::{
    deliver::{Target, spool_events},
    hook::{self, LEDGER_TIMEOUT},
    hosts,
    import::{BLOCKED, Event, hooks::Host, parse_json},
    install::{self, Enforcement},
};
use deedbook_sdk::{input, keys::Identity, redact::Redactor};
use serde::Serialize;
use serde_json::Value;
use signal_hook::low_level;

use super::{
    deliver,
    flags::{Enforcing, open_spool, open_target},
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
/// How long its host is told to allow it beyond its wait.
const HOST_TIMEOUT: Duration = LEDGER_TIMEOUT.saturating_mul(2);
const ENFORCE_FLAG: &str = "--enforce";
const PAYLOAD_BYTES_MAX: u64 = 256 << 20;

/// Record an agent's tool calls as its host makes them
#[derive(Subcommand)]
#[command(after_help = "Example:\n  deedbook hook install claude-code")]
pub(in crate::cli) enum Hook {
    /// Add the hook to a host's settings, and leave the rest of them alone
    #[command(
        after_help = "Example:\n  deedbook hook install claude-code --settings .claude/settings.json"
    )]
    Install(Install),
    /// Record one event of Claude Code, from standard input
    #[command(after_help = "Example:\n  deedbook hook claude-code < event.json")]
    ClaudeCode(Settings),
    /// Record one event of Codex, from standard input
    #[command(after_help = "Example:\n  deedbook hook codex < event.json")]
    Codex(Settings),
    /// Record one event of Hermes, from standard input
    #[command(after_help = "Example:\n  deedbook hook hermes < event.json")]
    Hermes(Settings),
}

#[derive(Args)]
pub(in crate::cli) struct Settings {
    /// An importer's key [default: one that the local ledger makes for itself]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Where the agent acts, such as dev
    #[arg(long, value_parser = environment)]
    environment: Option<String>,
    #[command(flatten)]
    enforcing: Enforcing,
}

#[derive(Args)]
pub(in crate::cli) struct Install {
    /// [default: each host that has a settings folder]
    host: Option<HostName>,
    /// The file to change [default: the host's settings for this user]
    #[arg(long = "settings", value_name = "FILE", requires = "host")]
    file: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, ValueEnum)]
enum HostName {
    ClaudeCode,
    Codex,
    Hermes,
}

#[derive(Serialize)]
struct Installed {
    host: &'static str,
    path: String,
    changed: bool,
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
            Self::ClaudeCode(settings) => settings.record(context, Host::ClaudeCode),
            Self::Codex(settings) => settings.record(context, Host::Codex),
            Self::Hermes(settings) => settings.record(context, Host::Hermes),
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

/// Checked here, or the ledger would refuse each event long after its hook had ended.
fn environment(name: &str) -> Result<String> {
    deedbook_proto::check_id("environment", name)
        .map_err(Error::invalid_from)
        .map(|()| name.to_owned())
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
        let reserve = context.location().ok().and_then(|location| location.reserve());
        match reserve.filter(|reserve| spool_events(reserve, key, events).is_ok()) {
            Some(reserve) => error.at(format!("the event waits in {}", reserve.display())),
            None => error,
        }
    })
}

fn block(error: Error) -> Exit {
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
        Ok(Ok(())) => Exit::Yes,
        Ok(Err(error)) => block(error),
        Err(_) => block(Error::unavailable("the hook failed")),
    }
}

impl Settings {
    /// Records one event. It prints nothing: a host would take that for a decision, or show it to
    /// the model.
    fn record(&self, context: &Context, host: Host) -> Result<Exit> {
        let environment = self.environment.clone().unwrap_or_default();
        let hook = hook::Hook { host, key: self.key.clone(), environment };
        let payload = read_payload(context, &hook);
        if let Some(wait) = self.enforcing.approval_timeout() {
            match &payload {
                Ok(payload) if hook.is_before_call(payload) => {
                    return Ok(enforce(context, &hook, payload, wait));
                }
                Ok(payload) if payload["hook_event_name"].is_string() => {}
                Ok(_) => return Ok(block(Error::invalid("the hook's input names no event"))),
                Err(error) => return Ok(block(error.clone())),
            }
        }
        let events = hook.events(&payload?)?;
        if events.is_empty() {
            return open_target(context).map(|_| Exit::Yes);
        }
        let target = keep(context, &hook, events)?;
        Redactor::of_process().map_err(|error| error.at("only the event's ids are kept"))?;
        self.check_key(context).map_err(|error| error.at("the event waits in the spool"))?;
        deliver::start_courier(context, &target)?;
        match target.obstacle() {
            None => Ok(Exit::Yes),
            Some(cause) => Err(Error::invalid(cause)
                .at("events wait in the spool")
                .then("when that is mended, run `deedbook deliver`")),
        }
    }

    /// Checks that there is a key to sign with, as the courier has no one to complain to.
    fn check_key(&self, context: &Context) -> Result<()> {
        match &self.key {
            Some(path) => Identity::load(path).map(drop),
            None if context.server()?.is_some() => {
                Err(Error::invalid("writing to a server needs a key")
                    .then("name an importer's key with --key FILE"))
            }
            None => Ok(()),
        }
    }
}

impl HostName {
    fn parts(self) -> (Host, &'static str) {
        match self {
            Self::ClaudeCode => (Host::ClaudeCode, "claude-code"),
            Self::Codex => (Host::Codex, "codex"),
            Self::Hermes => (Host::Hermes, "hermes"),
        }
    }
}

impl Install {
    fn run(self, context: &Context) -> Result<Exit> {
        self.settings.check_key(context)?;
        let is_present =
            |name: &HostName| hosts::home(name.parts().0).is_ok_and(|home| home.is_dir());
        let names: Vec<HostName> = match self.host {
            Some(host) => vec![host],
            None => HostName::value_variants().iter().copied().filter(is_present).collect(),
        };
        if names.is_empty() {
            return Err(Error::invalid("no host has a settings folder here")
                .then("name one: claude-code, codex or hermes"));
        }
        for (host, name) in names.into_iter().map(HostName::parts) {
            let path = self.file.clone().map_or_else(|| hosts::settings(host), Ok)?;
            let enforcement = self.settings.enforcing.approval_timeout().map(|wait| Enforcement {
                flags: format!("{ENFORCE_FLAG} --wait {}s", wait.as_secs()),
                timeout: wait.saturating_add(HOST_TIMEOUT),
            });
            let command = &self.command(context, name)?;
            let hook =
                install::Hook { host, name, command, enforcing_flag: ENFORCE_FLAG, enforcement };
            let changed = install::merge(&hook, &path)?;
            let done = if changed { "Added the hook to" } else { "The hook is already in" };
            let installed = Installed { host: name, path: path.display().to_string(), changed };
            context.print(&installed, format!("{done} {}.", installed.path))?;
            match host {
                Host::Codex if changed => output::note("next: trust it with /hooks in Codex"),
                Host::Hermes if changed => output::note("next: Hermes asks once before it runs it"),
                _ => {}
            }
        }
        Ok(Exit::Yes)
    }

    /// The hook's command line. It has whole paths, as the host has its own `PATH`,
    /// variables and working folder.
    fn command(&self, context: &Context, host: &str) -> Result<String> {
        let mut words: Vec<OsString> = vec![env::current_exe()?.into(), "hook".into(), host.into()];
        words.extend(context.ledger_flags()?);
        if let Some(key) = &self.settings.key {
            words.extend(["--key".into(), path::absolute(key)?.into()]);
        }
        words.extend(
            self.settings.environment.iter().map(|it| format!("--environment={it}").into()),
        );
        let words: Option<Vec<&str>> = words.iter().map(|word| word.to_str()).collect();
        let line = words.and_then(|words| shlex::try_join(words).ok());
        line.ok_or_else(|| {
            Error::invalid("a path that is not UTF-8 cannot go in a host's settings")
        })
    }
}
