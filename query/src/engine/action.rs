//! Finding and joining the records of one action.

use std::{cmp::Reverse, ops::ControlFlow};

use deedbook_proto::v1::{Header, Kind};

use crate::{
    engine::view::View,
    error::QueryError,
    model::{
        action::ActionRef, governance::Grade, index::Term, level::Remit, marks, record::Record,
        scan::Scan, tally::Tally,
    },
};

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

/// How well a record stands for its action. Whoever ran it knows best what it was, and the ledger's
/// order only breaks ties.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LeadRank {
    is_labelled: bool,
    doer_grade: Option<Grade>,
    /// A command ranks above a result, and that above a proposal.
    kind: Option<usize>,
    is_as_run: bool,
    position: Reverse<usize>,
}

impl LeadRank {
    /// The rank of a record that is at `position` in the ledger's order.
    pub fn of(header: &Header, grade: Grade, position: usize) -> Self {
        let is_doer = matches!(header.kind(), Kind::Command | Kind::Result);
        let kinds = [Kind::Proposal, Kind::Result, Kind::Command];
        Self {
            is_labelled: !header.class.is_empty() || !header.environment.is_empty(),
            doer_grade: is_doer.then_some(grade),
            kind: kinds.iter().position(|kind| *kind == header.kind()),
            is_as_run: grade == Grade::Imported && marks::is_as_run(header),
            position: Reverse(position),
        }
    }
}

/// How an action stands to others that tell of its call from another vantage.
#[derive(Clone, Debug, Default)]
pub(crate) struct Links {
    /// The action whose call this one records again.
    pub echo_of: Option<ActionRef>,
    /// The same, where the records do not show that it is one call.
    pub may_echo: Option<ActionRef>,
    /// The actions that record this one's call again.
    pub echoes: Vec<ActionRef>,
}

/// The records of one action.
pub(crate) struct Action {
    pub reference: ActionRef,
    /// In ledger order.
    pub records: Vec<Record>,
    pub summary: Summary,
    /// Empty unless an answer has looked for them.
    pub links: Links,
    lead: Option<usize>,
}

impl Action {
    /// Reads all of an action's records that the view shows.
    pub fn load(view: &View, reference: ActionRef) -> Result<Self, QueryError> {
        // The run first: its place in each segment's filter is likely to be in the cache.
        let terms = [Term::run(&reference.run), Term::action(&reference.action)];
        let records = view
            .collect(Scan::terms(&terms), usize::MAX, |record| reference.names(&record.header))?;
        Ok(Self::join(view, reference, records))
    }

    /// Sums up records that were already read.
    pub fn join(view: &View, reference: ActionRef, records: Vec<Record>) -> Self {
        let mut summary = Summary::default();
        let mut best = None;
        for (position, record) in records.iter().enumerate() {
            let header = &record.header;
            let grade = view.grade(record);
            summary.tally.add(header, grade);
            best = best.max(Some(LeadRank::of(header, grade, position)));
        }
        let lead = best.map(|rank| rank.position.0);
        if let Some(record) = lead.map(|position| &records[position]) {
            summary.class.clone_from(&record.header.class);
            summary.environment.clone_from(&record.header.environment);
            summary.time = record.time();
        }
        Self { reference, records, summary, links: Links::default(), lead }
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
        Self::only_of(view, text, &found)
    }

    /// Loads the action that `text` names, if `found` holds just one that is no copy.
    pub fn only_of(view: &View, text: &str, found: &[ActionRef]) -> Result<Self, QueryError> {
        match found {
            [] => Err(QueryError::UnknownAction(text.to_owned())),
            [only] => Self::load(view, only.clone()),
            several => {
                let all = several.iter().map(|reference| Self::load(view, reference.clone()));
                let mut originals = all.collect::<Result<Vec<_>, _>>()?;
                originals.retain(|action| !action.summary.tally.is_copy());
                originals.pop().filter(|_| originals.is_empty()).ok_or_else(|| {
                    QueryError::Ambiguous {
                        id: text.to_owned(),
                        candidates: several.iter().map(ActionRef::to_string).collect(),
                    }
                })
            }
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

    /// Whether all that tells of its work came from a hook, a transcript or a span.
    pub fn is_reported(&self, view: &View) -> bool {
        let is_work = |it: &&Record| {
            matches!(it.header.kind(), Kind::Proposal | Kind::Command | Kind::Result)
        };
        let mut work = self.records.iter().filter(is_work).peekable();
        work.peek().is_some() && work.all(|record| view.is_reported(record))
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
