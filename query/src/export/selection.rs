//! Whose content a bundle carries. Its writer and its verifier share this one rule.

use std::ops::ControlFlow;

use deedbook_proto::{
    hash,
    v1::{Header, Kind},
};
use foldhash::HashSet;

use crate::{
    engine::{criteria::Criteria, filter::Filter, snapshot::Snapshot, view::View},
    error::QueryError,
    model::{record::Record, scope::Scope},
};

/// Decides which records a bundle carries the content of.
pub struct Selection {
    filter: Filter,
    is_by_content: bool,
    /// Each half of a split filter, with the actions that have a record that passes it.
    halves: Option<[(Filter, HashSet<u128>); 2]>,
    /// Digests stand in for the ids, which may be 768 bytes long.
    actions: HashSet<u128>,
    runs: HashSet<u128>,
}

fn digest(header: &Header, action: &str) -> u128 {
    let whole = hash::source(&[&header.agent, &header.run, action]);
    u128::from_le_bytes(std::array::from_fn(|at| whole[at]))
}

impl Selection {
    /// Holds nothing until it has [met](Self::meet) the records.
    pub fn new(criteria: &Criteria) -> Result<Self, QueryError> {
        let filter = Filter::new(&criteria.query(), 0)?;
        let halves =
            [filter.at_any_time(), filter.of_any_label()].map(|it| (it, HashSet::default()));
        Ok(Self {
            halves: (filter.is_split() && !criteria.asks_of_content()).then_some(halves),
            filter,
            is_by_content: criteria.asks_of_content(),
            actions: HashSet::default(),
            runs: HashSet::default(),
        })
    }

    /// Knows enough of the first `size` records to answer for each as it is met, in order.
    pub fn ahead_of(
        snapshot: &dyn Snapshot,
        size: u64,
        criteria: &Criteria,
    ) -> Result<Self, QueryError> {
        let mut selection = Self::new(criteria)?;
        let view = View::new(snapshot, &Scope::All).at(size);
        let filter = selection.filter.clone();
        if selection.is_by_content {
            filter.walk(&view, 0, |_, action| {
                if let Some(record) = action.records.first() {
                    selection.add(&record.header);
                }
                Ok(ControlFlow::Continue(()))
            })?;
        } else if !filter.names_only_agent_and_run() {
            let halves = selection.halves.as_ref();
            for filter in
                halves.map_or(vec![filter], |all| all.iter().map(|it| it.0.clone()).collect())
            {
                view.scan(filter.scan(&filter.terms()), |record| {
                    selection.meet(&record, false);
                    Ok(ControlFlow::Continue(()))
                })?;
            }
        }
        Ok(selection)
    }

    /// Headers cannot rerun a filter on content, so there an action counts if it `is_shown`.
    pub fn meet(&mut self, record: &Record, is_shown: bool) {
        let header = &record.header;
        let is_chosen = match &mut self.halves {
            _ if self.is_by_content => is_shown,
            Some(halves) if !header.is_governance() => {
                let action = digest(header, &header.action);
                for (_, passed) in halves.iter_mut().filter(|it| it.0.passes_record(record)) {
                    passed.insert(action);
                }
                halves.iter().all(|(_, passed)| passed.contains(&action))
            }
            _ => self.filter.passes_record(record),
        };
        if is_chosen {
            self.add(header);
        }
    }

    fn add(&mut self, header: &Header) {
        let is_of_action = !header.is_governance() && !header.action.is_empty();
        if is_of_action && self.actions.insert(digest(header, &header.action)) {
            self.runs.insert(digest(header, ""));
        }
    }

    /// Whether the bundle carries this record's content.
    pub fn holds(&self, record: &Record) -> bool {
        let header = &record.header;
        if header.is_governance() {
            // Another export's filter is no business of this one's reader.
            return header.kind() != Kind::Export;
        }
        let chosen = if header.action.is_empty() { &self.runs } else { &self.actions };
        (!self.is_by_content && self.filter.passes_record(record))
            || chosen.contains(&digest(header, &header.action))
    }

    /// How many actions have been chosen.
    pub fn actions(&self) -> u64 {
        self.actions.len() as u64
    }
}
