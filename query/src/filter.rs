//! The filters that every list shares, and the walk over the actions that pass them.

use std::ops::{ControlFlow, Range};

use deedbook_proto::v1::Kind;
use foldhash::HashSet;

use crate::{
    Query, QueryError, Record, Scan, View, Visit,
    action::{Action, ActionRef},
    index::Term,
    resource, time,
};

/// How many actions a walk remembers, only to avoid loading them again.
const REMEMBERED_MAX: usize = 1 << 16;

#[derive(Clone, Debug)]
pub(crate) struct Filter {
    agent: Option<String>,
    run: Option<String>,
    class: Option<String>,
    environment: Option<String>,
    time: Range<i64>,
    pub within: Option<String>,
}

fn passes(wanted: &Option<String>, value: &str) -> bool {
    wanted.as_deref().is_none_or(|wanted| wanted == value)
}

impl Filter {
    pub fn new(query: &Query, now: i64) -> Result<Self, QueryError> {
        let bound = |name: &str, text: &Option<String>, open: i64| match text {
            Some(text) => time::parse_past(text, now)
                .map_err(|error| QueryError::BadQuery(format!("{name}: {error}"))),
            None => Ok(open),
        };
        Ok(Self {
            agent: query.agent.clone(),
            run: query.run.clone(),
            class: query.class.clone(),
            environment: query.environment.clone(),
            time: bound("since", &query.since, i64::MIN)?..bound("until", &query.until, i64::MAX)?,
            within: query.resource.as_deref().map(|name| resource::normalise(name, "")),
        })
    }

    /// If so, all of an action's records pass or none does, and one scan meets them all.
    pub fn names_only_agent_and_run(&self) -> bool {
        self.class.is_none() && self.environment.is_none() && self.time == (i64::MIN..i64::MAX)
    }

    pub fn terms(&self) -> Vec<Term> {
        // An empty class or environment has no term.
        let stated = |value: &Option<String>, term: fn(&str) -> Term| {
            value.as_deref().filter(|value| !value.is_empty()).map(term)
        };
        [
            stated(&self.run, Term::run),
            stated(&self.agent, Term::agent),
            stated(&self.class, Term::class),
            stated(&self.environment, Term::environment),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    pub fn scan<'a>(&self, terms: &'a [Term]) -> Scan<'a> {
        Scan { time: self.time.clone(), ..Scan::terms(terms) }
    }

    pub fn passes_ids(&self, record: &Record) -> bool {
        passes(&self.agent, &record.header.agent) && passes(&self.run, &record.header.run)
    }

    pub fn passes_record(&self, record: &Record) -> bool {
        self.passes_ids(record)
            && self.passes_labels(&record.header.class, &record.header.environment, record.time())
    }

    /// An action is in a time window if it started there, or had an effect there.
    fn passes_action(&self, action: &Action) -> bool {
        let is_effect = |record: &&Record| {
            matches!(
                record.header.kind(),
                Kind::Command | Kind::Result | Kind::Egress | Kind::Rollback
            )
        };
        let summary = &action.summary;
        let mut times = [summary.time()]
            .into_iter()
            .chain(action.records.iter().filter(is_effect).map(Record::time));
        times.any(|time| self.passes_labels(summary.class(), summary.environment(), time))
    }

    fn passes_labels(&self, class: &str, environment: &str, time: i64) -> bool {
        passes(&self.class, class)
            && passes(&self.environment, environment)
            && self.time.contains(&time)
    }

    fn touches_within(
        &self,
        view: &View,
        record: &Record,
        ancestor: &str,
    ) -> Result<bool, QueryError> {
        let mut found = false;
        view.touches(record, |uri, _| found |= resource::is_within(uri, ancestor))?;
        Ok(found)
    }

    /// Whether a walk meets the record's action here. Every action that passes has such a record.
    fn is_candidate(&self, view: &View, record: &Record) -> Result<bool, QueryError> {
        match &self.within {
            Some(ancestor) => {
                Ok(self.passes_ids(record) && self.touches_within(view, record, ancestor)?)
            }
            None => Ok(!record.header.action.is_empty() && self.passes_record(record)),
        }
    }

    /// Visits each action that passes, once, with the index of its first candidate record, from
    /// `start` on. That index needs no other state, so a walk can stop and resume at it.
    pub fn walk(
        &self,
        view: &View,
        start: u64,
        mut visit: impl FnMut(u64, Action) -> Visit,
    ) -> Result<(), QueryError> {
        let terms = match self.within {
            // The record that names a resource need not be the one that sets class or time.
            Some(_) => Self { class: None, environment: None, ..self.clone() }.terms(),
            None => self.terms(),
        };
        let mut scan = match &self.within {
            Some(ancestor) => Scan { within: Some(ancestor), ..Scan::terms(&terms) },
            None => self.scan(&terms),
        };
        scan.indexes.start = start;
        let mut remembered: HashSet<u64> = HashSet::default();
        view.scan(scan, |record| {
            if remembered.remove(&record.index) || !self.is_candidate(view, &record)? {
                return Ok(ControlFlow::Continue(()));
            }
            let reference = ActionRef::of(&record.header);
            let index = record.index;
            // Outside any action, each record stands alone.
            let action = match reference.action.is_empty() {
                true => Action::join(view, reference, vec![record]),
                false => Action::load(view, reference)?,
            };
            if remembered.len() > REMEMBERED_MAX {
                remembered.clear();
            }
            let indexes = action.records.iter().map(|record| record.index);
            remembered.extend(indexes.filter(|other| *other > index));
            for earlier in action.records.iter().take_while(|earlier| earlier.index < index) {
                if self.is_candidate(view, earlier)? {
                    return Ok(ControlFlow::Continue(()));
                }
            }
            match self.passes_action(&action) {
                true => visit(index, action),
                false => Ok(ControlFlow::Continue(())),
            }
        })
    }
}
