//! `hook install` and `hook uninstall`.

use clap::Args;
use deedbook_capture::{
    hosts::{self, Profile},
    install::{Line, Settings},
};
use itertools::Itertools;
use serde::Serialize;

use super::{
    flags::{HookFlags, Hosts, Installed, chief_entry},
    status, trial,
};
use crate::{
    Error, ErrorKind, Result,
    cli::{Context, Exit, capture::flags::Enforcing, output},
};

#[derive(Args)]
pub(in crate::cli) struct Install {
    #[command(flatten)]
    hosts: Hosts,
    #[command(flatten)]
    flags: HookFlags,
    /// Stop enforcing, if an earlier install did
    #[arg(long, conflicts_with = "enforce")]
    no_enforce: bool,
    /// Do not try the hook first, as when its server cannot be reached from here
    #[arg(long)]
    force: bool,
}

#[derive(Serialize)]
struct Changed {
    host: &'static str,
    path: String,
    changed: bool,
}

impl Changed {
    fn by(profile: &Profile, settings: &Settings, lines: &[Line]) -> Result<Self> {
        let changed = settings.set(lines)?;
        Ok(Self { host: profile.name, path: settings.path().display().to_string(), changed })
    }
}

/// Whether a line that was written by hand has a variable or a `~` among its flags, whose value only
/// the host knows. `install` itself puts such characters in quotes.
fn is_expanded_by_shell(line: &str) -> bool {
    let flags = line.split_once(" hook ").map_or("", |(_, flags)| flags);
    let mut unquoted = flags.split('\'').step_by(2);
    unquoted.any(|part| part.contains(['$', '`']) || part.contains(" ~"))
}

/// What an earlier install put in these settings.
fn installed_in(profile: &Profile, settings: &Settings) -> Result<Option<Installed>> {
    match chief_entry(profile, &settings.entries()?) {
        Some(entry) if is_expanded_by_shell(&entry.command) => {
            let error =
                Error::invalid(format!("`{}` has words that a shell expands", entry.command));
            Err(error.then("run `deedbook hook uninstall`, and install it afresh"))
        }
        Some(entry) => Installed::parse_entry(entry).map(Some),
        None => Ok(None),
    }
}

/// What the hooks in this user's settings all say, for a host that gets its first.
fn of_other_hosts(new: &Profile) -> Result<Installed> {
    let mut found = Vec::new();
    for profile in hosts::ALL {
        let Ok(settings) = profile.settings(None) else { continue };
        // Another host's broken file is no reason to leave this one unrecorded.
        if settings.entries().is_ok() {
            found.extend(installed_in(profile, &settings)?);
        }
    }
    let commands =
        |it: &Installed| Ok(Vec::from_iter(it.lines(new)?.into_iter().map(|line| line.command)));
    if !found.iter().map(commands).collect::<Result<Vec<_>>>()?.iter().all_equal() {
        let cause =
            format!("the hooks that are installed differ, so none can serve for {}", new.name);
        return Err(Error::invalid(cause).then(format!(
            "name its ledger, as in `deedbook hook install {} --server URL --key FILE`",
            new.name
        )));
    }
    Ok(found.pop().unwrap_or_default())
}

impl Install {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let chosen = self.hosts.chosen()?;
        if chosen.is_empty() {
            let names = hosts::ALL.iter().map(|profile| profile.name).join(", ");
            let error = Error::invalid("no host has a settings folder here");
            return Err(error.then(format!("name one of {names}")));
        }
        // All are tried before any is changed.
        let mut plans = Vec::new();
        let mut outage = None;
        for (profile, settings) in chosen {
            let wanted = self.wanted(context, profile, &settings)?;
            let lines = wanted.lines(profile)?;
            let before_call = lines.iter().find(|line| line.event == profile.event_before_call);
            if let Some(line) = before_call.filter(|_| !self.force) {
                let is_first = settings.entries()?.is_empty();
                match trial::run(profile, &line.command) {
                    Ok(()) => {}
                    // Events that wait in the spool are better than none, but not than a hook that works.
                    Err(error) if is_first && error.kind() == ErrorKind::Unavailable => {
                        outage = Some(error)
                    }
                    Err(error) => {
                        return Err(error.at(format!(
                            "nothing was changed, as the hook of {} fails",
                            profile.name
                        )));
                    }
                }
            }
            plans.push((profile, settings, wanted, lines));
        }
        for (profile, settings, wanted, lines) in plans {
            let earlier = installed_in(profile, &settings)?;
            let row = Changed::by(profile, &settings, &lines)?;
            // No later hook will send what still waits for another ledger.
            if let Some(earlier) = earlier
                && earlier.context.ledger_flags()? != wanted.context.ledger_flags()?
            {
                output::notes("warning", &earlier.context.location()?.catch_up());
            }
            let done = if row.changed { "Added the hook to" } else { "The hook is already in" };
            let duty = match (&outage, wanted.flags.enforcing.approval_timeout()) {
                (None, _) => status::duty(&wanted)?,
                (Some(_), None) => "keeps events in the spool until its server answers".into(),
                (Some(_), Some(_)) => "blocks every call until its server answers".into(),
            };
            context.print(&row, format!("{done} {}. It {duty}.", row.path))?;
            output::notes("next", &profile.objections(settings.path(), &settings.entries()?)?);
        }
        match outage {
            Some(error) => Err(error.at("the hook is installed, and does not work yet").then("run `deedbook hook status` once the server is up, or else `deedbook hook uninstall`")),
            None => Ok(Exit::Yes),
        }
    }

    /// What is to be installed: what the flags say, and otherwise what an earlier install said.
    fn wanted(
        &self,
        context: &Context,
        profile: &Profile,
        settings: &Settings,
    ) -> Result<Installed> {
        let earlier = match installed_in(profile, settings)? {
            Some(earlier) => earlier,
            None if context.names_ledger() => Installed::default(),
            None => of_other_hosts(profile)?,
        };
        let mut wanted = earlier.overridden_by(context, &self.flags)?;
        if self.no_enforce {
            wanted.flags.enforcing = Enforcing::default();
        }
        wanted.flags.check_key(&wanted.context)?;
        Ok(wanted)
    }
}

pub(super) fn uninstall(context: &Context, hosts: &Hosts) -> Result<Exit> {
    let chosen = hosts.chosen()?;
    if chosen.is_empty() {
        output::note("note: no host has a settings folder here");
    }
    for (profile, settings) in chosen {
        let entries = settings.entries()?;
        let row = Changed::by(profile, &settings, &[])?;
        let done = if row.changed { "Removed the hook from" } else { "The hook is not in" };
        context.print(&row, format!("{done} {}.", row.path))?;
        // No later hook will send what still waits.
        if let Some(Ok(earlier)) = chief_entry(profile, &entries).map(Installed::parse_entry) {
            output::notes("warning", &earlier.context.location()?.catch_up());
        }
    }
    Ok(Exit::Yes)
}
