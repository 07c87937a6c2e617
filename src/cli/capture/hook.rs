//! The command that a host runs at each event, and putting it in the host's settings.

use std::{
    env,
    ffi::OsString,
    io::{self, IsTerminal},
    path::{self, Path, PathBuf},
};

use clap::{Args, Subcommand, ValueEnum};
use deedbook_capture::{
    hosts,
    import::{
        BLOCKED, Event,
        hooks::{self, Host},
        parse_json,
    },
    install,
};
use deedbook_sdk::{clock, input};
use serde_json::{Value, json};

use super::{
    Enforcing, deliver,
    guard::{self, Guard},
    open_target,
};
use crate::{
    Error, Result,
    cli::{Context, Exit, output},
};

/// Hosts show it as a warning, and go on. Only 2 blocks.
const FAILED: Exit = Exit::Status(1);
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
    pub(super) key: Option<PathBuf>,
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
    if has("hermes") && has("--enforce") && !has("install") {
        let message = format!("{BLOCKED}: the hook's command line is wrong");
        let _ = output::json(&[json!({"action": "block", "message": message})]);
    }
    FAILED
}

/// Checked here, or the ledger would refuse each event long after its hook had ended.
fn environment(name: &str) -> Result<String> {
    deedbook_proto::check_id("environment", name)
        .map_err(Error::invalid_from)
        .map(|()| name.to_owned())
}

fn read_payload() -> Result<Value> {
    if io::stdin().is_terminal() {
        return Err(Error::invalid("a hook reads its host's event from standard input")
            .then("set it up with `deedbook hook install`"));
    }
    input::read_text(Path::new("-"), PAYLOAD_BYTES_MAX)
        .and_then(|text| parse_json(&text))
        .map_err(|error| error.at("the hook's input"))
}

impl Settings {
    pub(super) fn events(&self, host: Host, payload: &Value) -> Result<Vec<Event>> {
        let transcript = hosts::transcript(host, payload);
        let mut events = hooks::events(host, payload, clock::now(), transcript.as_deref())?;
        for Event(draft) in &mut events {
            draft.header.environment = self.environment.clone().unwrap_or_default();
        }
        Ok(events)
    }

    /// Prints nothing: a host would take that for a decision, or show it to the model.
    fn record(&self, context: &Context, host: Host) -> Result<Exit> {
        let (payload, before_call) = (read_payload(), hosts::event_before_call(host));
        let payload = match (payload, self.enforcing.patience()) {
            (Ok(payload), Some(wait)) if payload["hook_event_name"] == before_call => {
                return Ok(Guard { context, settings: self, host, wait }.decide(&payload));
            }
            (Ok(payload), Some(_)) if !payload["hook_event_name"].is_string() => {
                return Ok(guard::block(Error::invalid("the hook's input names no event")));
            }
            (Err(error), Some(_)) => return Ok(guard::block(error)),
            (payload, _) => payload?,
        };
        let events = self.events(host, &payload)?;
        let target = open_target(context)?;
        if events.is_empty() {
            return Ok(Exit::Yes);
        }
        target.spool_events(self.key.as_deref(), events)?;
        self.check(context).map_err(|error| error.at("the event waits in the spool"))?;
        deliver::start_courier(context, &target)?;
        target.obstacle().map_or(Ok(Exit::Yes), |cause| {
            Err(Error::invalid(cause)
                .at("events wait in the spool")
                .then("when that is mended, run `deedbook deliver`"))
        })
    }

    /// The courier has no one to complain to.
    fn check(&self, context: &Context) -> Result<()> {
        match &self.key {
            Some(path) => deedbook_sdk::keys::Identity::load(path).map(drop),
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
        self.settings.check(context)?;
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
            let guard = self.settings.enforcing.patience().map(|wait| {
                (format!("--enforce --wait {}s", wait.as_secs()), guard::host_timeout(wait))
            });
            let command = &self.command(context, name)?;
            let changed = install::merge(&install::Hook { host, name, command, guard }, &path)?;
            let done = if changed { "Added the hook to" } else { "The hook is already in" };
            let object = json!({"host": name, "path": path.to_string_lossy(), "changed": changed});
            output::either(context.json, object, format!("{done} {}.", path.display()))?;
            match host {
                Host::Codex if changed => output::note("next: trust it with /hooks in Codex"),
                Host::Hermes if changed => output::note("next: Hermes asks once before it runs it"),
                _ => {}
            }
        }
        Ok(Exit::Yes)
    }

    /// With whole paths, as the host has its own `PATH`, variables and working folder.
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
