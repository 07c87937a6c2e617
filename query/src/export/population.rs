//! An export's population: one pass over the headers that chooses its actions and counts the rest.

use std::{
    collections::{BTreeMap, BinaryHeap},
    ops::{ControlFlow, Range},
};

use foldhash::{HashMap, HashSet};
use sha2::{Digest as _, Sha256};

use super::{
    census::{Census, Group, Labels},
    selection::{Digest, PeriodRule, Selection, action_digest, digest},
};
use crate::{
    engine::{
        action::LeadRank, criteria::Criteria, filter::Filter, page::Reader,
        unreconciled::WHY_WITHHELD, view::View,
    },
    error::QueryError,
    model::{action::ActionRef, level::Remit, record::Record, scan::Scan},
};

/// How much an export may say of the agents and runs that its filter does not name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Others {
    /// Their classes and environments are counted, and a bundle holds their headers.
    Shown,
    /// Only the number of their actions is given, and a bundle is an excerpt.
    Hidden,
}

/// A draw of some actions, which anyone can repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    /// How many actions to draw.
    pub size: usize,
    /// Decides which. The auditor picks it, after the export was made.
    pub seed: String,
}

/// The actions that an export holds, among the first records of a ledger.
pub struct Population<'a> {
    pub(super) reader: Reader<'a>,
    size: u64,
    pub(super) selection: Selection,
    /// The index of each chosen action's first record, in order.
    firsts: Vec<u64>,
    /// From the first record of a chosen action to the last.
    pub(super) span: Range<u64>,
    /// A filter for questions, which know only producers' times, that finds every chosen action.
    pub(super) widened: Criteria,
    census: Census,
}

/// What the pass has learnt of one action.
struct Seen {
    first_index: u64,
    last_index: u64,
    is_in_period: bool,
    /// Whether it is of the agent and run that the filter names.
    is_named: bool,
    lead: Lead,
}

/// The record that gives an action its class, environment and time.
struct Lead {
    rank: LeadRank,
    index: u64,
    time: i64,
    /// Its number in `Pass::remits`.
    remit: usize,
}

#[derive(Default)]
struct Pass {
    actions: HashMap<Digest, Seen>,
    /// Each with its number, so that an action need not hold three strings.
    remits: HashMap<Remit, usize>,
}

impl Pass {
    fn meet(&mut self, view: &View, record: &Record, action: Digest, selection: &Selection) {
        let rank = LeadRank::of(&record.header, view.grade(record), record.index as usize);
        let remits = &mut self.remits;
        let mut lead = |rank| {
            let next = remits.len();
            let remit = *remits.entry(Remit::of(&record.header)).or_insert(next);
            Lead { rank, index: record.index, time: record.time(), remit }
        };
        let is_in_period = selection.is_in_period(record);
        let Some(seen) = self.actions.get_mut(&action) else {
            let seen = Seen {
                first_index: record.index,
                last_index: record.index,
                is_in_period,
                is_named: selection.criteria().names(&record.header),
                lead: lead(rank),
            };
            self.actions.insert(action, seen);
            return;
        };
        seen.last_index = seen.last_index.max(record.index);
        seen.is_in_period |= is_in_period;
        if rank > seen.lead.rank {
            seen.lead = lead(rank);
        }
    }

    /// The remits, by number.
    fn remits(&self) -> Vec<&Remit> {
        let by_number: BTreeMap<_, _> =
            self.remits.iter().map(|(it, number)| (number, it)).collect();
        by_number.into_values().collect()
    }

    fn census(
        &self,
        view: &View,
        selection: &Selection,
        others: Others,
    ) -> Result<Census, QueryError> {
        let remits = self.remits();
        let mut has_rule = HashMap::default();
        let mut by_remit: HashMap<Option<usize>, Group> = HashMap::default();
        for (action, seen) in &self.actions {
            let is_shown = seen.is_named || others == Others::Shown;
            let group = by_remit.entry(is_shown.then_some(seen.lead.remit)).or_default();
            if selection.has_action(*action) {
                group.selected += 1;
            } else {
                group.left_out += 1;
                group.left_out_in_period += u64::from(seen.is_in_period);
            }
            if !is_shown || !seen.is_in_period {
                continue;
            }
            let Some(set) = view.governance().controls().policy(seen.lead.index) else {
                group.no_rule += 1;
                continue;
            };
            let policy = view.policy(set)?;
            let is_covered = has_rule
                .entry((set.index, seen.lead.remit))
                .or_insert_with(|| policy.rule(remits[seen.lead.remit]).is_some());
            group.no_rule += u64::from(!*is_covered);
        }
        let mut by_labels: BTreeMap<Labels, Group> = BTreeMap::new();
        for (number, group) in by_remit {
            let remit = number.map(|number| remits[number]);
            let labels = remit.map(|remit| (remit.class.clone(), remit.environment.clone()));
            by_labels.entry(labels).or_default().add(&group);
        }
        Ok(Census::new(by_labels))
    }
}

/// The actions that have what the filter asks of content, at any time and under any labels.
fn with_content(view: &View, criteria: &Criteria) -> Result<HashSet<Digest>, QueryError> {
    let mut actions = HashSet::default();
    let filter = Filter::new(&criteria.query(), 0)?.at_any_time().of_any_label();
    filter.walk(view, 0, |_, action| {
        let ActionRef { agent, run, action } = &action.reference;
        actions.insert(digest(agent, run, action));
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(actions)
}

impl<'a> Population<'a> {
    /// Applies a filter to the first `size` records. It reads every header, to count the rest.
    pub fn select(
        reader: Reader<'a>,
        size: u64,
        criteria: &Criteria,
        rule: PeriodRule,
        others: Others,
    ) -> Result<Self, QueryError> {
        if reader.snapshot.unreconciled_size().is_some() {
            return Err(QueryError::Unreachable(WHY_WITHHELD.into()));
        }
        let view = View::new(reader.snapshot, reader.scope).at(size);
        let candidates =
            if criteria.asks_of_content() { Some(with_content(&view, criteria)?) } else { None };
        let mut selection = Selection::new(criteria.clone(), rule, reader.now);
        let mut widened = criteria.clone();
        let mut pass = Pass::default();
        let mut meet = |selection: &mut Selection, record: &Record| {
            if record.header.is_governance() || record.header.copy_of().is_some() {
                return;
            }
            if criteria.names(&record.header) && selection.is_in_period(record) {
                widened.widen_period(record.time());
            }
            if !record.header.action.is_empty() {
                let action = action_digest(&record.header);
                if candidates.as_ref().is_none_or(|actions| actions.contains(&action)) {
                    selection.meet(record);
                }
                pass.meet(&view, record, action, selection);
            }
        };
        view.scan_all(Scan::terms(&[]), |record| {
            selection.follow_clock(&record);
            meet(&mut selection, &record);
            Ok(ControlFlow::Continue(()))
        })?;
        for indexes in selection.take_met_too_early() {
            view.scan_all(Scan { indexes, ..Scan::terms(&[]) }, |record| {
                meet(&mut selection, &record);
                Ok(ControlFlow::Continue(()))
            })?;
        }

        let remits = pass.remits();
        let mut firsts = Vec::new();
        let mut end = 0;
        for (_, seen) in pass.actions.iter().filter(|(action, _)| selection.has_action(**action)) {
            firsts.push(seen.first_index);
            end = end.max(seen.last_index + 1);
            widened.widen_period(seen.lead.time);
            widened.widen_labels(remits[seen.lead.remit]);
        }
        firsts.sort_unstable();
        let span = firsts.first().map_or(0..0, |first| *first..end);
        let census = pass.census(&view, &selection, others)?;
        if let Some(damage) = view.damage().into_iter().next() {
            return Err(QueryError::Unreadable(damage));
        }
        Ok(Self { reader, size, selection, firsts, span, widened, census })
    }

    /// The filter.
    pub fn criteria(&self) -> &Criteria {
        self.selection.criteria()
    }

    /// How many actions it has.
    pub fn count(&self) -> u64 {
        self.selection.actions()
    }

    /// What the filter selected and left out. A sample does not change that.
    pub fn census(&self) -> &Census {
        &self.census
    }

    pub(super) fn view(&self) -> View<'a> {
        View::new(self.reader.snapshot, self.reader.scope).at(self.size)
    }

    /// Visits the first record of each action, in ledger order.
    pub(super) fn first_records(
        &self,
        view: &View,
        mut visit: impl FnMut(Record) -> Result<ControlFlow<()>, QueryError>,
    ) -> Result<(), QueryError> {
        let is_other = |index| self.firsts.binary_search(&index).is_err();
        let mut scan = Scan::terms(&[]);
        scan.indexes = self.span.clone();
        scan.is_known = Some(&is_other);
        view.scan(scan, |record| {
            if is_other(record.index) { Ok(ControlFlow::Continue(())) } else { visit(record) }
        })
    }

    /// Keeps the actions for which the SHA-256 of the seed, a line feed and the ref is lowest.
    pub fn draw(&mut self, sample: &Sample) -> Result<(), QueryError> {
        let view = self.view();
        let mut lowest = BinaryHeap::new();
        self.first_records(&view, |record| {
            let ticket = format!("{}\n{}", sample.seed, ActionRef::of(&record.header));
            lowest.push((<[u8; 32]>::from(Sha256::digest(ticket)), record.index));
            if lowest.len() > sample.size {
                lowest.pop();
            }
            Ok(ControlFlow::Continue(()))
        })?;
        self.firsts = lowest.into_iter().map(|(_, index)| index).collect();
        self.firsts.sort_unstable();
        let mut drawn = self.selection.emptied();
        self.first_records(&view, |record| {
            drawn.choose(&record.header);
            Ok(ControlFlow::Continue(()))
        })?;
        self.selection = drawn;
        Ok(())
    }

    /// Whether a bundle withholds any content of these actions.
    pub fn has_withheld_content(&self) -> Result<bool, QueryError> {
        let Some(withheld) = self.reader.snapshot.withheld() else { return Ok(false) };
        let is_carried = |index| !withheld.has(index);
        let mut scan = Scan::terms(&[]);
        scan.is_known = Some(&is_carried);
        let is_meant = |record: &Record| withheld.has(record.index) && self.selection.holds(record);
        Ok(!self.view().collect(scan, 1, is_meant)?.is_empty())
    }
}
