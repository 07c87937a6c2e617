//! A hook's flags, and its command line in a host's settings.

use std::{
    env,
    ffi::OsString,
    path::{self, Path, PathBuf},
    time::Duration,
};

use clap::{
    Args, Parser,
    builder::{PossibleValuesParser, TypedValueParser},
};
use deedbook_capture::{
    Origin,
    hook::{Hook, LEDGER_TIMEOUT},
    hosts::{self, Profile},
    import::hooks::Host,
    install::{Enforcement, Entry, Line, Settings},
};
use deedbook_query::origin::Recording;
use deedbook_sdk::keys::Identity;

use crate::{
    Error, Result,
    cli::{Context, capture::flags::Enforcing},
};

pub(super) const ENFORCE_FLAG: &str = "--enforce";
/// Hosts run a call whose hook fails, unless it fails with this status.
const OR_BLOCK: &str = " || exit 2";
/// How long a host is told to allow an enforcing hook beyond its wait.
const HOST_TIMEOUT: Duration = LEDGER_TIMEOUT.saturating_mul(2);

#[derive(Args, Default)]
pub(in crate::cli) struct HookFlags {
    /// An importer's key [default: one that the local ledger makes for itself]
    #[arg(long, value_name = "FILE")]
    pub(super) key: Option<PathBuf>,
    /// Where the agent acts, such as dev
    #[arg(long, value_parser = environment)]
    environment: Option<String>,
    /// The person that the agent acts for [default: DEEDBOOK_PERSON, Git's user.email, or the login name]
    #[arg(long, value_name = "NAME")]
    person: Option<String>,
    /// This machine [default: DEEDBOOK_MACHINE, or the host name]
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    #[command(flatten)]
    pub(super) enforcing: Enforcing,
    /// Another event's hook enforces, so a call that does not ask is a finding
    #[arg(long, hide = true)]
    expect_enforcement: bool,
    /// Follow this transcript in the background, with its lock as standard input
    #[arg(long, hide = true)]
    pub(super) follow: Option<String>,
}

// The hosts that a command is about.
#[derive(Args)]
pub(in crate::cli) struct Hosts {
    /// [default: each host that has a settings folder]
    #[arg(value_parser = host())]
    host: Option<&'static Profile>,
    /// The file that holds its hooks [default: the host's settings for this user]
    #[arg(long = "settings", value_name = "FILE", requires = "host")]
    file: Option<PathBuf>,
}

// What follows `deedbook hook HOST` in a host's settings.
#[derive(Parser, Default)]
pub(super) struct Installed {
    #[command(flatten)]
    pub context: Context,
    #[command(flatten)]
    pub flags: HookFlags,
}

fn host() -> impl TypedValueParser<Value = &'static Profile> {
    PossibleValuesParser::new(hosts::ALL.iter().map(|profile| profile.name)).try_map(|name| {
        hosts::ALL.iter().copied().find(|profile| profile.name == name).ok_or("unknown host")
    })
}

/// Checked here, or the ledger would refuse each event long after its hook had ended.
fn environment(name: &str) -> Result<String> {
    deedbook_proto::check_id("environment", name).map_err(Error::invalid_from)?;
    Ok(name.to_owned())
}

impl Hosts {
    /// The named host, or else those that are on this machine, each with its settings.
    pub(super) fn chosen(&self) -> Result<Vec<(&'static Profile, Settings)>> {
        let is_present = |profile: &&Profile| profile.home().is_ok_and(|home| home.is_dir());
        let profiles = match self.host {
            Some(profile) => vec![profile],
            None => hosts::ALL.iter().copied().filter(is_present).collect(),
        };
        let with_settings =
            |profile: &'static Profile| Ok((profile, profile.settings(self.file.as_deref())?));
        profiles.into_iter().map(with_settings).collect()
    }
}

/// The entry that says most of an install: the one before a call, which alone enforces.
pub(super) fn chief_entry<'a>(profile: &Profile, entries: &'a [Entry]) -> Option<&'a Entry> {
    entries.iter().find(|entry| entry.event == profile.event_before_call).or(entries.first())
}

/// The path by which this program is to be run. A link is kept, as an upgrade moves what is behind it.
fn program() -> Result<PathBuf> {
    let own = env::current_exe()?.canonicalize()?;
    let called = PathBuf::from(env::args_os().next().unwrap_or_default());
    let name = called.file_name().unwrap_or_default();
    let mut candidates = Vec::new();
    if called.components().count() > 1 {
        candidates.push(path::absolute(&called)?);
    }
    let folders = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&folders).filter(|folder| folder.is_absolute());
    candidates.extend(folders.map(|folder| folder.join(name)));
    let is_link = |path: &Path| path != own && path.canonicalize().is_ok_and(|real| real == own);
    let link = candidates.into_iter().find(|path| is_link(path));
    Ok(link.unwrap_or(own))
}

impl HookFlags {
    pub(super) fn hook(&self, host: Host) -> Hook {
        let is_enforced = self.expect_enforcement || self.enforcing.approval_timeout().is_some();
        Hook {
            host,
            key: self.key.clone(),
            reserve: None,
            environment: self.environment.clone().unwrap_or_default(),
            origin: Origin {
                person: self.person.clone(),
                machine: self.machine.clone(),
                ..Origin::default()
            },
            recording: if is_enforced { Recording::Enforcing } else { Recording::Watching },
        }
    }

    /// Checks that there is a key to sign with, as the courier has no one to complain to.
    pub(super) fn check_key(&self, context: &Context) -> Result<()> {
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

impl Installed {
    /// Reads the flags of an entry's command line.
    pub fn parse_entry(entry: &Entry) -> Result<Self> {
        let line = entry.command.strip_suffix(OR_BLOCK).unwrap_or(&entry.command);
        // The third word, the host's name, stands where a parser expects the program's.
        let words = shlex::split(line).unwrap_or_default().into_iter().skip(2);
        Self::try_parse_from(words).map_err(|_| {
            Error::invalid(format!("the flags of `{}` cannot be read", entry.command))
                .then("run `deedbook hook uninstall`, and install it afresh")
        })
    }

    /// This install, with what the given flags say in place of what it said.
    pub fn overridden_by(&self, context: &Context, given: &HookFlags) -> Result<Self> {
        let context = context.or(&self.context);
        // A key is of one ledger, though a server may move.
        let keeps_key = context.server()?.is_some()
            || context.ledger_flags()? == self.context.ledger_flags()?;
        let earlier = &self.flags;
        let flags = HookFlags {
            follow: None,
            key: given.key.clone().or(earlier.key.clone().filter(|_| keeps_key)),
            environment: given.environment.clone().or(earlier.environment.clone()),
            person: given.person.clone().or(earlier.person.clone()),
            machine: given.machine.clone().or(earlier.machine.clone()),
            enforcing: given.enforcing.or(&earlier.enforcing),
            expect_enforcement: false,
        };
        Ok(Self { context, flags })
    }

    /// The command line that all events share. It has whole paths, as the host has its own `PATH`,
    /// variables and working folder.
    fn command(&self, profile: &Profile) -> Result<String> {
        let flags = &self.flags;
        let mut words: Vec<OsString> = vec![program()?.into(), "hook".into(), profile.name.into()];
        words.extend(self.context.ledger_flags()?);
        if let Some(key) = &flags.key {
            words.extend(["--key".into(), path::absolute(key)?.into()]);
        }
        for (name, value) in [
            ("environment", &flags.environment),
            ("person", &flags.person),
            ("machine", &flags.machine),
        ] {
            if let Some(value) = value.as_ref().filter(|value| !value.is_empty()) {
                words.push(format!("--{name}={value}").into());
            }
        }
        let words: Option<Vec<&str>> = words.iter().map(|word| word.to_str()).collect();
        let line = words.and_then(|words| shlex::try_join(words).ok());
        line.ok_or_else(|| {
            Error::invalid("a path that is not UTF-8 cannot go in a host's settings")
        })
    }

    /// What the host is to run at each of its events.
    pub fn lines(&self, profile: &Profile) -> Result<Vec<Line>> {
        let shared = self.command(profile)?;
        let or_block = if profile.has_shell { OR_BLOCK } else { "" };
        let line = |event: &'static str| match self.flags.enforcing.approval_timeout() {
            Some(wait) if event == profile.event_before_call => Line {
                event,
                command: format!("{shared} {ENFORCE_FLAG} --wait {}s{or_block}", wait.as_secs()),
                enforcement: Some(Enforcement { timeout: wait.saturating_add(HOST_TIMEOUT) }),
            },
            Some(_) => {
                Line { event, command: format!("{shared} --expect-enforcement"), enforcement: None }
            }
            None => Line { event, command: shared.clone(), enforcement: None },
        };
        Ok(profile.events.iter().copied().map(line).collect())
    }
}
