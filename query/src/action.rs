//! Joining the records of one action, and what follows from their headers alone.

use std::{fmt, ops::ControlFlow};

use deedbook_proto::{
    Hash, Word,
    v1::{Flag, Header, Kind, Outcome},
};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    QueryError, Record, Remit, Scan, View,
    governance::Grade,
    index::{Effect, Manner, Term},
};

/// Names an action. It is written `agent/run/action`, with `/` and `%` in the ids escaped.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ActionRef {
    pub agent: String,
    pub run: String,
    pub action: String,
}

impl ActionRef {
    pub fn of(header: &Header) -> Self {
        Self { agent: header.agent.clone(), run: header.run.clone(), action: header.action.clone() }
    }

    fn names(&self, header: &Header) -> bool {
        self.action == header.action && self.run == header.run && self.agent == header.agent
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut ids =
            text.split('/').map(|id| Some(percent_decode_str(id).decode_utf8().ok()?.into_owned()));
        let parsed = Self { agent: ids.next()??, run: ids.next()??, action: ids.next()?? };
        ids.next().is_none().then_some(parsed)
    }

    /// Appends the written form of the action that `header` belongs to.
    pub(crate) fn write(header: &Header, text: &mut String) {
        write_ids([&header.agent, &header.run, &header.action], text);
    }
}

fn write_ids(ids: [&str; 3], text: &mut String) {
    for (position, id) in ids.into_iter().enumerate() {
        if position > 0 {
            text.push('/');
        }
        match id.bytes().any(|byte| byte == b'%' || byte == b'/') {
            true => text.push_str(&id.replace('%', "%25").replace('/', "%2F")),
            false => text.push_str(id),
        }
    }
}

impl fmt::Display for ActionRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        write_ids([&self.agent, &self.run, &self.action], &mut text);
        f.write_str(&text)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    Succeeded,
    Failed,
    Denied,
    /// No result says how it ended.
    Unknown,
}

impl Word for Status {
    const WORDS: &'static [(Self, &'static str)] = &[
        (Self::Succeeded, "succeeded"),
        (Self::Failed, "failed"),
        (Self::Denied, "denied"),
        (Self::Unknown, "unknown"),
    ];
}

/// What the signers of one grade said of an action's outcome.
#[derive(Clone, Copy, Debug, Default)]
struct Account {
    commands: u32,
    successes: u32,
    /// Results that end a command, in any way.
    endings: u32,
    cost: u64,
    failed: bool,
    denied: bool,
    /// A result that says neither, such as "still running".
    open: bool,
}

/// An action's status, folded from its headers. Their order does not matter.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    accounts: [Account; 3],
    granted: bool,
    refused: bool,
    ran_for_real: bool,
}

impl Tally {
    pub fn add(&mut self, header: &Header, grade: Grade) {
        let account = &mut self.accounts[grade as usize];
        let outcome = header.meaningful_outcome();
        if header.kind() == Kind::Result {
            let is_ending = !matches!(outcome, Outcome::Running | Outcome::Unspecified);
            account.endings = account.endings.saturating_add(is_ending.into());
            account.cost = account.cost.saturating_add(header.cost.unwrap_or(0));
        }
        match (header.kind(), outcome) {
            (Kind::Command, _) => {
                account.commands = account.commands.saturating_add(1);
                self.ran_for_real |= !header.has(Flag::DryRun);
            }
            (Kind::Result, Outcome::Succeeded) => {
                account.successes = account.successes.saturating_add(1)
            }
            (Kind::Result, Outcome::Failed) => account.failed = true,
            (Kind::Result, Outcome::Denied) => account.denied = true,
            (Kind::Result, _) => account.open = true,
            (Kind::Approval, Outcome::Denied) => self.refused = true,
            (Kind::Approval, Outcome::Granted | Outcome::Waived) => self.granted = true,
            _ => {}
        }
    }

    pub fn ran(&self) -> bool {
        self.accounts.iter().any(|account| account.commands > 0)
    }

    /// The best grade at which a result was given.
    pub fn deciding_grade(&self) -> Option<Grade> {
        [Grade::Attested, Grade::Claimed, Grade::Imported].into_iter().find(|grade| {
            let account = &self.accounts[*grade as usize];
            account.successes > 0 || account.failed || account.denied || account.open
        })
    }

    /// The best-graded account decides. In it, one failure or one command without a result is
    /// enough to withhold success.
    pub fn status(&self) -> Status {
        match self.deciding_grade().map(|grade| &self.accounts[grade as usize]) {
            Some(account) if account.failed => Status::Failed,
            Some(account) if account.denied => Status::Denied,
            Some(account) if account.successes >= account.commands.max(1) => Status::Succeeded,
            None if self.refused && !self.granted && !self.ran() => Status::Denied,
            _ => Status::Unknown,
        }
    }

    /// No party can call an action a dry run against a better-graded result.
    pub fn was_dry_run(&self) -> bool {
        let from = self.deciding_grade().map_or(0, |grade| grade as usize);
        !self.ran_for_real && self.accounts[from..].iter().any(|account| account.commands > 0)
    }

    /// Whether every command was stopped, on the word of a party graded at least `grade`.
    fn was_stopped(&self, grade: Grade) -> bool {
        self.deciding_grade().filter(|deciding| *deciding >= grade).is_some_and(|deciding| {
            let Account { commands, successes, endings, failed, denied, open, .. } =
                self.accounts[deciding as usize];
            denied && !failed && !open && successes == 0 && endings >= commands
        })
    }

    /// Whether one of this action's commands was neither a dry run nor stopped.
    pub fn really_ran(&self, command: &Header, grade: Grade) -> bool {
        let is_dry_run = command.has(Flag::DryRun) && (self.ran_for_real || self.was_dry_run());
        !is_dry_run && !self.was_stopped(grade)
    }

    pub fn has_really_run(&self) -> bool {
        self.ran() && !self.was_dry_run() && !self.was_stopped(self.best_command_grade())
    }

    fn best_command_grade(&self) -> Grade {
        let has_command = |grade: &Grade| self.accounts[*grade as usize].commands > 0;
        [Grade::Attested, Grade::Claimed].into_iter().find(has_command).unwrap_or(Grade::Imported)
    }

    /// Whether a party graded at least `grade` gave as many endings as the best-graded one gave
    /// commands.
    pub fn is_answered_at(&self, grade: Grade) -> bool {
        let commands = self.accounts[self.best_command_grade() as usize].commands;
        self.accounts[grade as usize..].iter().any(|account| account.endings >= commands)
    }

    /// The agent's word does not settle a command that another party saw start.
    pub fn is_answered(&self) -> bool {
        match self.best_command_grade() {
            Grade::Attested => self.is_answered_at(Grade::Attested),
            _ => self.is_answered_at(Grade::Imported),
        }
    }

    /// The most that any grade's results add up to.
    pub fn cost(&self) -> u64 {
        self.accounts.iter().map(|account| account.cost).max().unwrap_or(0)
    }

    /// Whether one of this action's touches took effect. A dry run's never do.
    pub fn carried_out(&self, touch: Manner) -> bool {
        match touch.effect() {
            Effect::AsAction | Effect::Perhaps => {
                self.status() == Status::Succeeded && !self.was_dry_run()
            }
            Effect::Done => true,
            Effect::Tried => false,
        }
    }

    /// Whether it ran, and nothing says if one of its touches took effect.
    pub fn leaves_open(&self, touch: Manner) -> bool {
        matches!(touch.effect(), Effect::AsAction | Effect::Perhaps)
            && self.status() == Status::Unknown
            && self.has_really_run()
    }

    /// Whether a script failed, but perhaps only after this touch of it took effect.
    pub fn may_have_done_before_failing(&self, touch: Manner) -> bool {
        touch.may_outlast_failure()
            && match touch.effect() {
                Effect::AsAction | Effect::Perhaps => {
                    self.status() == Status::Failed && self.has_really_run()
                }
                // A nested call, which has an outcome of its own.
                Effect::Tried => true,
                Effect::Done => false,
            }
    }

    /// As [`Self::carried_out`], with the weaker of two grades: of the record that names the touch, and of the
    /// result that settles it.
    pub fn weigh(&self, touch: Manner, named_by: Grade) -> (bool, Grade) {
        let settled_by = self
            .deciding_grade()
            .filter(|_| matches!(touch.effect(), Effect::AsAction | Effect::Perhaps));
        (self.carried_out(touch), settled_by.map_or(named_by, |grade| grade.min(named_by)))
    }
}

/// An action's status, and the record that its class, environment and time are taken from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    pub tally: Tally,
    class: String,
    environment: String,
    time: i64,
}

impl Summary {
    pub fn class(&self) -> &str {
        &self.class
    }

    pub fn environment(&self) -> &str {
        &self.environment
    }

    pub fn time(&self) -> i64 {
        self.time
    }
}

/// What a command should cite.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Citations {
    /// The action's latest proposal.
    pub proposal: Option<Hash>,
    /// The approvals of that proposal, denials included.
    pub approvals: Vec<Hash>,
}

impl View<'_> {
    pub fn citations(&self, action: ActionRef) -> Result<Citations, QueryError> {
        let action = Action::load(self, action)?;
        let proposal = action.of_kind(Kind::Proposal).next_back().map(Record::hash);
        let cited = proposal.as_ref().map_or(&[][..], |hash| hash);
        let approvals =
            action.of_kind(Kind::Approval).filter(|approval| approval.header.proposal == cited);
        Ok(Citations { proposal, approvals: approvals.map(Record::hash).collect() })
    }
}

pub(crate) struct Action {
    pub reference: ActionRef,
    /// In ledger order.
    pub records: Vec<Record>,
    pub summary: Summary,
    lead: Option<usize>,
}

impl Action {
    pub fn load(view: &View, reference: ActionRef) -> Result<Self, QueryError> {
        // The run first: its place in each segment's filter is likely to be in the cache.
        let terms = [Term::run(&reference.run), Term::action(&reference.action)];
        let records = view
            .collect(Scan::terms(&terms), usize::MAX, |record| reference.names(&record.header))?;
        Ok(Self::join(view, reference, records))
    }

    pub fn join(view: &View, reference: ActionRef, records: Vec<Record>) -> Self {
        let mut summary = Summary::default();
        let mut best = None;
        for (position, record) in records.iter().enumerate() {
            let (header, grade) = (&record.header, view.grade(record));
            summary.tally.add(header, grade);
            // Whoever ran it knows best what it was; the ledger's order only breaks ties.
            let is_labelled = !header.class.is_empty() || !header.environment.is_empty();
            let nearness = [Kind::Proposal, Kind::Result, Kind::Command]
                .iter()
                .position(|kind| *kind == header.kind());
            let is_doer = matches!(header.kind(), Kind::Command | Kind::Result);
            best = best.max(Some((
                is_labelled,
                is_doer.then_some(grade),
                nearness,
                std::cmp::Reverse(position),
            )));
        }
        let lead = best.map(|(.., position)| position.0);
        if let Some(record) = lead.map(|position| &records[position]) {
            summary.class.clone_from(&record.header.class);
            summary.environment.clone_from(&record.header.environment);
            summary.time = record.time();
        }
        Self { reference, records, summary, lead }
    }

    /// Finds the one action that a written reference, a bare action id or `run/action` names.
    pub fn resolve(
        view: &View,
        text: &str,
        in_filter: impl Fn(&Record) -> bool,
    ) -> Result<Self, QueryError> {
        if let Some(reference) = ActionRef::parse(text) {
            let action = Self::load(view, reference)?;
            if action.records.first().is_some_and(&in_filter) {
                return Ok(action);
            }
        }
        let mut found = Self::with_id(view, text, &in_filter)?;
        if found.is_empty()
            && let Some(ActionRef { run, action, .. }) = ActionRef::parse(&format!("/{text}"))
        {
            found = Self::with_id(view, &action, |it| it.header.run == run && in_filter(it))?;
        }
        match &found[..] {
            [] => Err(QueryError::UnknownAction(text.to_owned())),
            [only] => Self::load(view, only.clone()),
            several => Err(QueryError::Ambiguous {
                id: text.to_owned(),
                candidates: several.iter().map(ActionRef::to_string).collect(),
            }),
        }
    }

    /// The first few actions with this id.
    fn with_id(
        view: &View,
        id: &str,
        in_filter: impl Fn(&Record) -> bool,
    ) -> Result<Vec<ActionRef>, QueryError> {
        const CANDIDATES_MAX: usize = 5;
        let mut found: Vec<ActionRef> = Vec::new();
        view.scan(Scan::terms(&[Term::action(id)]), |record| {
            let is_new = !found.iter().any(|known| known.names(&record.header));
            if !id.is_empty() && record.header.action == id && is_new && in_filter(&record) {
                found.push(ActionRef::of(&record.header));
            }
            Ok(if found.len() < CANDIDATES_MAX {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })?;
        Ok(found)
    }

    pub fn remit(&self) -> Remit {
        Remit {
            agent: self.reference.agent.clone(),
            class: self.summary.class.clone(),
            environment: self.summary.environment.clone(),
        }
    }

    pub fn of_kind(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Record> {
        self.records.iter().filter(move |record| record.header.kind() == kind)
    }

    /// The record that stands for the action: its best-graded command, if it has one.
    pub fn lead(&self) -> Option<&Record> {
        self.records.get(self.lead?)
    }
}
