//! `hook status`: whether each host's next call would be recorded.

use deedbook_capture::{
    deliver::{Holdup, Target},
    hosts::Profile,
    install::{Entry, Settings},
};
use itertools::Itertools;
use serde::Serialize;

use super::{
    flags::{Hosts, Installed, chief_entry},
    trial,
};
use crate::{
    Error, Result,
    cli::{Context, Exit, output},
    open::Location,
};

#[derive(Default, Serialize)]
struct Status {
    host: &'static str,
    path: String,
    installed: bool,
    /// Whether a call would be recorded.
    recording: bool,
    enforcing: bool,
    /// The server's URL, or the ledger's folder.
    ledger: Option<String>,
    /// How many files wait in the spool.
    waiting: usize,
    /// What keeps a call from being recorded.
    problems: Vec<String>,
    /// What keeps earlier records from the ledger.
    warnings: Vec<String>,
    #[serde(skip)]
    duty: String,
}

fn ledger_name(installed: &Installed) -> Result<String> {
    Ok(match installed.context.location()? {
        Location::Server(server) => server.url,
        location => std::path::absolute(location.folder()?.path())?.display().to_string(),
    })
}

/// Says what an install does, in words that follow "it".
pub(super) fn duty(installed: &Installed) -> Result<String> {
    let ledger = ledger_name(installed)?;
    Ok(match installed.flags.enforcing.approval_timeout() {
        Some(_) => format!("records to {ledger}, and enforces its policy"),
        None => format!("records to {ledger}"),
    })
}

pub(super) fn describe(holdup: &Holdup, target: &Target) -> String {
    let spool = target.spool_path();
    match holdup {
        Holdup::Outage(cause) | Holdup::Obstacle(cause) => {
            format!("{cause}; events wait in the spool, {}", spool.display())
        }
        Holdup::Refused(count) => {
            format!("it refused {count} file(s), which are in {}", spool.join("refused").display())
        }
    }
}

fn with_next_step(error: &Error) -> String {
    match error.next_step() {
        Some(next_step) => format!("{error}; {next_step}"),
        None => error.to_string(),
    }
}

/// Says what the entries leave unrecorded.
fn gaps(profile: &Profile, entries: &[Entry]) -> Vec<String> {
    let mut gaps = Vec::new();
    let is_lacking = |event: &&&str| entries.iter().all(|entry| entry.event != **event);
    let lacking = profile.events.iter().filter(is_lacking).join(", ");
    if !lacking.is_empty() {
        gaps.push(format!("it does not run at {lacking}; run `deedbook hook install`"));
    }
    for entry in entries {
        if let Some(matcher) = entry.matcher.as_deref().filter(|it| !["", "*", ".*"].contains(it)) {
            gaps.push(format!(
                "at {} it runs only for `{matcher}`; remove that matcher",
                entry.event
            ));
        }
    }
    gaps
}

impl Status {
    fn of(profile: &Profile, settings: &Settings) -> Self {
        let path = settings.path().display().to_string();
        let mut status = Self { host: profile.name, path, ..Self::default() };
        if let Err(error) = status.examine(profile, settings) {
            status.problems.push(with_next_step(&error));
        }
        status.recording = status.installed && status.problems.is_empty();
        status
    }

    fn examine(&mut self, profile: &Profile, settings: &Settings) -> Result<()> {
        let entries = settings.entries()?;
        let Some(chief) = chief_entry(profile, &entries) else {
            let is_in_use =
                profile.home()?.read_dir().is_ok_and(|mut files| files.next().is_some());
            if is_in_use {
                self.problems
                    .push(format!("it has no hook; run `deedbook hook install {}`", profile.name));
            }
            return Ok(());
        };
        self.installed = true;
        self.problems.extend(gaps(profile, &entries));
        self.problems.extend(profile.objections(settings.path(), &entries)?);
        let installed = Installed::parse_entry(chief)?;
        self.enforcing = installed.flags.enforcing.approval_timeout().is_some();
        self.ledger = Some(ledger_name(&installed)?);
        self.duty = duty(&installed)?;
        let mut lines = entries.iter().map(|entry| &entry.command).unique();
        let tried = lines.try_for_each(|line| trial::run(profile, line));
        let target = installed.context.target()?;
        self.waiting = target.waiting()?;
        tried?;
        self.warnings.extend(target.holdup().map(|holdup| describe(&holdup, &target)));
        Ok(())
    }

    fn lines(&self) -> Vec<String> {
        let Self { host, path, duty, .. } = self;
        let mut lines = vec![if self.recording {
            format!("{host}: {duty}, by {path}")
        } else if !self.installed {
            format!("{host}: not installed in {path}")
        } else {
            format!("{host}: NOT RECORDING, by {path}")
        }];
        lines.extend(self.problems.iter().chain(&self.warnings).map(|text| format!("    {text}")));
        if self.waiting > 0 {
            lines.push(format!("    {} file(s) wait in the spool", self.waiting));
        }
        lines
    }
}

/// The answer is yes if a hook is installed, and each host that is in use has one that works.
pub(super) fn report(context: &Context, hosts: &Hosts) -> Result<Exit> {
    let chosen = hosts.chosen()?;
    let rows: Vec<Status> =
        chosen.iter().map(|(profile, settings)| Status::of(profile, settings)).collect();
    if context.json {
        output::json(&rows)?;
    } else {
        output::lines(rows.iter().flat_map(Status::lines))?;
    }
    if rows.iter().all(|row| !row.installed) {
        output::note("next: no hook is installed; run `deedbook hook install`");
        return Ok(Exit::No);
    }
    Ok(if rows.iter().all(|row| row.problems.is_empty()) { Exit::Yes } else { Exit::No })
}
