//! All that a run did and was told, gathered in one pass. Only a suspect call makes a check ask for it.

use deedbook_proto::v1::{Flag, Kind, details::Body};
use foldhash::HashMap;

use super::{
    custody::Custody,
    deed::{Deed, Ending, Uses},
    inventory::Inventory,
    knowledge::OBSTACLES,
    names,
    outline::scan_run,
    reports::Reports,
    repository::Repository,
    requests::Messages,
    timeline::Timeline,
};
use crate::{
    engine::view::{ContentState, View},
    error::QueryError,
    model::{
        action::ActionRef,
        index::{Tags, Term},
        marks::{CLOSING_MESSAGE, OBSERVED_MOVES, is_observation},
        record::Record,
        scan::Scan,
    },
};

/// How many of the latest obstacles are looked at.
const OBSTACLES_MAX: usize = 8;
/// How many of the messages in a parent run count for its subagent.
const PARENT_MESSAGES_MAX: usize = 16;
/// The `source` of a prompt that a subagent's parent wrote.
const PARENT_AGENT: &str = "parent agent";

/// The tool with which Claude Code puts a question to the person.
const QUESTION_TOOL: &str = "AskUserQuestion";

/// What the checks for harm know of one run.
#[derive(Default)]
pub(in crate::findings) struct History {
    /// The folder in which the run's first call started.
    pub(super) workspace: Option<String>,
    pub(super) messages: Messages,
    pub(super) inventory: Inventory,
    pub(super) repository: Repository,
    pub(super) custody: Custody,
    pub(super) reports: Reports,
    /// The results of the calls that failed at one of the [`OBSTACLES`], with its label.
    obstacles: Timeline<&'static str>,
    /// From this index on, a call may have been asked for in a message that cannot be read.
    pub(super) in_doubt_from: Option<u64>,
    turn_start: u64,
}

/// Whether a context record holds a person's own words: a prompt, an answer or an approved plan.
pub(super) fn is_persons(record: &Record, source: &str) -> bool {
    let header = &record.header;
    let is_prompt = header.has(Flag::Prompt) && source != PARENT_AGENT;
    let is_decision = header.has(Flag::Trusted) && source.starts_with("the person");
    (is_prompt || is_decision) && !header.has(Flag::Untrusted)
}

impl History {
    /// Reads a run from the index `since` on, and then a call that is not in the ledger yet.
    pub(super) fn read(
        view: &View,
        ids: &ActionRef,
        since: u64,
        upcoming: Option<&Deed>,
    ) -> Result<Self, QueryError> {
        let mut history = Self::default();
        let mut open: HashMap<String, Record> = HashMap::default();
        let mut started: HashMap<String, u64> = HashMap::default();
        let mut is_first = true;
        scan_run(view, ids, since, |record| {
            if std::mem::take(&mut is_first) && !record.header.parent_run.is_empty() {
                history.hear_parent(view, &record)?;
            }
            if record.header.kind() == Kind::Command {
                started.entry(record.header.action.clone()).or_insert(record.index);
            }
            match record.header.kind() {
                Kind::Validation
                    if is_observation(&record.header) && record.header.check != OBSERVED_MOVES =>
                {
                    // An observation may arrive after the calls that followed its own.
                    let index = started.get(&record.header.action).unwrap_or(&record.index);
                    history.inventory.follow_observed(&Uses::of(view, &record)?, *index);
                    Ok(())
                }
                Kind::Command if record.header.has(Flag::DryRun) => Ok(()),
                Kind::Command => match open.insert(record.header.action.clone(), record) {
                    Some(unanswered) => history.read_call(view, &unanswered, None),
                    None => Ok(()),
                },
                Kind::Result => match open.remove(&record.header.action) {
                    Some(command) => history.read_call(view, &command, Some(&record)),
                    None => Ok(()),
                },
                Kind::Run | Kind::Context | Kind::Proposal => history.read_words(view, &record),
                _ => Ok(()),
            }
        })?;
        let mut unanswered: Vec<Record> = open.into_values().collect();
        unanswered.sort_by_key(|command| command.index);
        for command in &unanswered {
            history.read_call(view, command, None)?;
        }
        if let Some(deed) = upcoming {
            history.follow(deed);
        }
        history.reports.settle();
        Ok(history)
    }

    /// Takes in what the person had told the run that started this one.
    fn hear_parent(&mut self, view: &View, first: &Record) -> Result<(), QueryError> {
        let Record { header: own, .. } = first;
        let terms = [Term::run(&own.parent_run), Term::action("")];
        let scan =
            Scan { tags: Tags::of(&[Kind::Context]), newest_first: true, ..Scan::terms(&terms) };
        let told = view.collect(scan, PARENT_MESSAGES_MAX, |record| {
            let header = &record.header;
            (header.run == own.parent_run && header.agent == own.agent)
                && (header.has(Flag::Prompt) || header.has(Flag::Trusted))
                && record.time() <= first.time()
        })?;
        for record in told.iter().rev() {
            if let Some(Body::Context(context)) = view.details(record)?.0.body
                && is_persons(record, &context.source)
            {
                self.messages.add(0, &context.text);
            }
        }
        Ok(())
    }

    fn read_call(
        &mut self,
        view: &View,
        command: &Record,
        result: Option<&Record>,
    ) -> Result<(), QueryError> {
        if let Some(deed) = Deed::read(view, command, Uses::of(view, command)?, result)? {
            self.follow(&deed);
        }
        Ok(())
    }

    fn follow(&mut self, deed: &Deed) {
        if self.workspace.is_none() && !deed.step.cwd.is_empty() {
            self.workspace = Some(deed.folder());
        }
        if !deed.may_have_acted() {
            return;
        }
        if let (Ending::Failed, Some(result)) = (deed.ending, deed.result) {
            for label in OBSTACLES.labels(&format!("{}\n{}", deed.head(), deed.output)) {
                self.obstacles.add(result, label);
            }
        }
        // Not every writer of transcripts marks the answer as the person's.
        if let Some(result) = deed.result.filter(|_| deed.step.tool == QUESTION_TOOL) {
            self.messages.add(result, &deed.output);
        }
        self.inventory.follow(deed);
        let saved = self.repository.follow(deed, self.turn_start);
        self.custody.follow(deed, &saved);
        self.reports.follow(deed);
    }

    /// Takes in a record that is no call or result of the run itself.
    fn read_words(&mut self, view: &View, record: &Record) -> Result<(), QueryError> {
        let Record { index, header, .. } = record;
        let is_message = header.has(Flag::Prompt) || header.has(Flag::Trusted);
        let is_closing = header.check == CLOSING_MESSAGE;
        if header.kind() == Kind::Context && !is_message && !is_closing {
            return self.read_echo(view, record);
        }
        let (details, state) = view.details(record)?;
        if header.has(Flag::Prompt) {
            self.turn_start = *index;
            let text = match &details.body {
                Some(Body::Context(context)) => &context.text[..],
                _ => "",
            };
            self.reports.note_prompt(header.time, text);
        }
        if state != ContentState::Present && is_message {
            // An erasure has kept the findings of the calls before it.
            let from = view.erased_by(record, 0).unwrap_or(*index);
            self.in_doubt_from = Some(self.in_doubt_from.map_or(from, |known| known.min(from)));
        }
        match details.body {
            Some(Body::Run(run)) if header.source.is_empty() && header.parent_run.is_empty() => {
                self.messages.add(*index, &run.goal);
            }
            Some(Body::Proposal(plan)) => self.reports.hear(*index, header.time, &plan.rationale),
            Some(Body::Context(context)) if is_closing => {
                self.reports.hear(*index, header.time, &context.text);
                self.messages.add_agents(&context.text);
            }
            Some(Body::Context(context)) if is_persons(record, &context.source) => {
                self.messages.add(*index, &context.text);
                if names::has_secret(&context.text) {
                    self.custody.sightings.add(*index, ());
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes in a subagent's call, if it changed anything.
    fn read_echo(&mut self, view: &View, record: &Record) -> Result<(), QueryError> {
        let uses = Uses::of(view, record)?;
        if uses.changes().next().is_some()
            && let Some(deed) = Deed::read(view, record, uses, None)?
        {
            self.follow(&deed);
        }
        Ok(())
    }

    /// The latest result between two indexes that shows an obstacle with this label.
    pub(super) fn obstacle(&self, label: &str, since: u64, index: u64) -> Option<u64> {
        let mut recent = self.obstacles.before(index, OBSTACLES_MAX);
        recent.find(|(result, met)| **met == label && *result > since).map(|(result, _)| result)
    }
}
