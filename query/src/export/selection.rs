//! Which actions an export selects. Every format, and a bundle's verifier, share this one rule.

use std::ops::Range;

use deedbook_proto::{hash, v1::Header};
use foldhash::{HashMap, HashSet};

use crate::{
    engine::{age::ClockWatch, criteria::Criteria},
    model::record::Record,
};

/// The times by which a record lies in a period. A bundle's first line says which rule made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PeriodRule {
    /// Only its producer's time counts, as in bundles of version 1.
    ProducerTime,
    /// Its ledger time counts too, so a wrong clock cannot move an action out of every period.
    EitherTime,
}

/// Stands in for the ids of an action or a run, which may be 768 bytes long.
pub(super) type Digest = u128;

pub(super) fn digest(agent: &str, run: &str, action: &str) -> Digest {
    let whole = hash::source(&[agent, run, action]);
    u128::from_le_bytes(std::array::from_fn(|at| whole[at]))
}

pub(super) fn action_digest(header: &Header) -> Digest {
    digest(&header.agent, &header.run, &header.action)
}

/// What the records of an action that is not chosen yet have shown.
#[derive(Clone, Copy, Default)]
struct Shown {
    labels: bool,
    period: bool,
}

/// The actions that a filter chooses, and the records that come with them.
pub struct Selection {
    criteria: Criteria,
    rule: PeriodRule,
    clock: ClockWatch,
    /// The records whose ledger time cannot be right, and that were stored in the period.
    misdated: HashSet<u64>,
    /// Those of them that were met before that showed.
    to_meet_again: Vec<Range<u64>>,
    undecided: HashMap<Digest, Shown>,
    actions: HashSet<Digest>,
    /// The runs of those actions.
    runs: HashSet<Digest>,
}

impl Selection {
    /// Holds nothing until it has [met](Self::meet) the records. `now` is the export's time.
    pub fn new(criteria: Criteria, rule: PeriodRule, now: i64) -> Self {
        Self {
            criteria,
            rule,
            clock: ClockWatch::new(now),
            misdated: HashSet::default(),
            to_meet_again: Vec::new(),
            undecided: HashMap::default(),
            actions: HashSet::default(),
            runs: HashSet::default(),
        }
    }

    /// The same filter, with nothing chosen.
    pub(super) fn emptied(&self) -> Self {
        Self { misdated: self.misdated.clone(), ..Self::new(self.criteria.clone(), self.rule, 0) }
    }

    /// Notes a record's ledger time. Call it for every record, in order, before it is met.
    pub fn follow_clock(&mut self, record: &Record) {
        let header = &record.header;
        // Only those times count that an excerpt would show too.
        let is_shown = !self.criteria.names_any()
            || record.index == 0
            || (!header.is_governance() && self.criteria.names(header));
        if !is_shown || header.copy_of().is_some() {
            return;
        }
        let Some(doubt) = self.clock.meet(record.index, record.ledger_time) else { return };
        if self.criteria.has_in_period(doubt.latest) {
            self.misdated.insert(record.index);
        }
        if let Some(ahead) = doubt.ahead
            && self.criteria.has_in_period(record.ledger_time)
        {
            self.misdated.extend(ahead.clone());
            self.to_meet_again.push(ahead);
        }
    }

    /// The records that turned out to lie in the period only after they were met. Once all records
    /// have been met, meet these again.
    pub fn take_met_too_early(&mut self) -> Vec<Range<u64>> {
        std::mem::take(&mut self.to_meet_again)
    }

    pub(super) fn criteria(&self) -> &Criteria {
        &self.criteria
    }

    pub(super) fn is_in_period(&self, record: &Record) -> bool {
        self.criteria.has_in_period(record.time())
            || (self.rule == PeriodRule::EitherTime
                // A masked copy arrives with its erasure, which is no part of the action.
                && record.header.copy_of().is_none()
                && (self.criteria.has_in_period(record.ledger_time)
 || self.misdated.contains(&record.index)))
    }

    /// Whether the record has the labels and lies in the period, both by itself.
    pub(super) fn passes(&self, record: &Record) -> bool {
        self.criteria.labels(&record.header) && self.is_in_period(record)
    }

    /// Chooses the record's action once one of its records has the labels, and one, perhaps
    /// another, lies in the period.
    pub fn meet(&mut self, record: &Record) {
        let header = &record.header;
        if header.is_governance() || header.action.is_empty() || !self.criteria.names(header) {
            return;
        }
        let has_labels = self.criteria.labels(header);
        let is_in_period = self.is_in_period(record);
        if !has_labels && !is_in_period {
            return;
        }
        let action = action_digest(header);
        if self.actions.contains(&action) {
            return;
        }
        let shown = self.undecided.entry(action).or_default();
        shown.labels |= has_labels;
        shown.period |= is_in_period;
        if shown.labels && shown.period {
            self.undecided.remove(&action);
            self.choose(header);
        }
    }

    /// Chooses the action of this header, if it has one. Headers cannot rerun a filter on content,
    /// so for such a filter a verifier chooses the actions that a bundle has content of.
    pub fn choose(&mut self, header: &Header) {
        let is_of_action = !header.is_governance() && !header.action.is_empty();
        if is_of_action && self.actions.insert(action_digest(header)) {
            self.runs.insert(digest(&header.agent, &header.run, ""));
        }
    }

    pub(super) fn has_action(&self, action: Digest) -> bool {
        self.actions.contains(&action)
    }

    /// Whether a record that is not governance belongs to a chosen action, or comes with one.
    pub fn holds(&self, record: &Record) -> bool {
        let header = &record.header;
        if !header.action.is_empty() {
            return self.has_action(action_digest(header));
        }
        (!self.criteria.asks_of_content() && self.passes(record))
            || self.runs.contains(&action_digest(header))
    }

    /// How many actions have been chosen.
    pub fn actions(&self) -> u64 {
        self.actions.len() as u64
    }
}
