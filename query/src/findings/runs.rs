//! What the checks need to know of an action's run, found once and remembered.

use std::{cell::RefCell, hash::Hash, ops::ControlFlow, rc::Rc};

use deedbook_proto::v1::{Kind, Outcome, details::Body};
use foldhash::HashMap;

use super::Checker;
use crate::{
    error::QueryError,
    model::{
        action::ActionRef,
        index::{Tags, Term},
        order::precedes,
        policy::{Cost, Rule},
        record::Record,
        scan::Scan,
        tally::Tally,
    },
};

const REMEMBERED_MAX: usize = 4096;
/// A session that is resumed again and again has a start and an end each time.
const RUN_RECORDS_MAX: usize = 1024;
const UNTRUSTED_CITED: usize = 8;

/// Answers by agent, run and one more key, in bounded memory.
struct ByRun<K, V>(RefCell<HashMap<(String, String, K), V>>);

impl<K, V> Default for ByRun<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Eq + Hash, V: Clone> ByRun<K, V> {
    fn get(
        &self,
        ids: &ActionRef,
        key: K,
        find: impl FnOnce() -> Result<V, QueryError>,
    ) -> Result<V, QueryError> {
        let key = (ids.agent.clone(), ids.run.clone(), key);
        if let Some(known) = self.0.borrow().get(&key) {
            return Ok(known.clone());
        }
        let (value, mut known) = (find()?, self.0.borrow_mut());
        if known.len() >= REMEMBERED_MAX {
            known.clear();
        }
        known.insert(key, value.clone());
        Ok(value)
    }
}

#[derive(Default)]
pub(super) struct Memory {
    runs: ByRun<(), Rc<RunState>>,
    untrusted: ByRun<(), Rc<[Record]>>,
    crossings: ByRun<Caps, Option<(u64, String)>>,
    other_uses: ByRun<String, Option<u64>>,
}

pub(crate) struct RunState {
    pub records: Vec<Record>,
    /// The record that ended it, unless it was started again since.
    pub ended_by: Option<u64>,
    pub capped_by: Vec<u64>,
}

/// The lowest that a run's records and its rule state.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Caps {
    pub cost: Option<Cost>,
    pub actions: Option<u64>,
}

impl Caps {
    pub fn of(run: &RunState, rule: Option<&Rule>) -> Self {
        let headers = || run.records.iter().map(|record| &record.header);
        let costs = headers().filter_map(|header| header.cost_cap.map(Cost));
        let actions = headers().filter_map(|header| header.action_cap);
        Self {
            cost: costs.chain(rule.and_then(|rule| rule.max_run_cost_usd)).min(),
            actions: actions.chain(rule.and_then(|rule| rule.max_run_actions)).min(),
        }
    }
}

fn is_of_run(record: &Record, ids: &ActionRef) -> bool {
    record.header.run == ids.run && record.header.agent == ids.agent
}

impl Checker<'_> {
    pub fn run(&self, ids: &ActionRef) -> Result<Rc<RunState>, QueryError> {
        self.memory.runs.get(ids, (), || {
            let terms = [Term::run(&ids.run), Term::run_record()];
            let records = self.view.collect(Scan::terms(&terms), RUN_RECORDS_MAX, |record| {
                record.header.kind() == Kind::Run && is_of_run(record, ids)
            })?;
            let with = |outcome| records.iter().filter(move |it| it.header.outcome() == outcome);
            let is_final =
                |end: &&Record| !with(Outcome::Started).any(|start| precedes(end, start));
            let has_cap = |it: &&Record| it.header.cost_cap.or(it.header.action_cap).is_some();
            Ok(Rc::new(RunState {
                ended_by: with(Outcome::Ended).find(is_final).map(|end| end.index),
                capped_by: records.iter().filter(has_cap).map(|record| record.index).collect(),
                records,
            }))
        })
    }

    /// By the best-graded record that says so, with its index.
    pub(super) fn loop_location(
        &self,
        ids: &ActionRef,
    ) -> Result<Option<(u64, String)>, QueryError> {
        let mut best = None;
        for record in &self.run(ids)?.records {
            if let Some(Body::Run(run)) = self.view.details(record)?.0.body
                && !run.loop_location.is_empty()
            {
                best = best.max(Some((self.view.grade(record), run.loop_location, record.index)));
            }
        }
        Ok(best.map(|(_, place, index)| (index, place)))
    }

    /// The first untrusted things that the run read.
    pub(super) fn untrusted(&self, ids: &ActionRef) -> Result<Rc<[Record]>, QueryError> {
        self.memory.untrusted.get(ids, (), || {
            let terms = [Term::untrusted(), Term::run(&ids.run)];
            let wanted = |record: &Record| record.is_untrusted_input() && is_of_run(record, ids);
            Ok(self.view.collect(Scan::terms(&terms), UNTRUSTED_CITED, wanted)?.into())
        })
    }

    /// Each action of a run that ran: the index of its first command, and what it cost.
    pub fn spending(&self, ids: &ActionRef) -> Result<Vec<(u64, Cost)>, QueryError> {
        let (terms, mut actions) = ([Term::run(&ids.run)], HashMap::default());
        let scan = Scan { tags: Tags::of(&[Kind::Command, Kind::Result]), ..Scan::terms(&terms) };
        self.view.scan(scan, |record| {
            if is_of_run(&record, ids) {
                let (first, tally): &mut (Option<u64>, Tally) =
                    actions.entry(Term::action(&record.header.action)).or_default();
                *first = first.or((record.header.kind() == Kind::Command).then_some(record.index));
                tally.add(&record.header, self.view.grade(&record));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let ran = actions.into_values().filter(|(_, tally)| tally.has_really_run());
        let mut spending: Vec<_> =
            ran.filter_map(|(first, tally)| Some((first?, Cost(tally.cost())))).collect();
        spending.sort_unstable();
        Ok(spending)
    }

    /// The first command of the action that took a run past a cap, and how.
    pub(super) fn crossing(
        &self,
        ids: &ActionRef,
        caps: Caps,
    ) -> Result<Option<(u64, String)>, QueryError> {
        if caps.cost.is_none() && caps.actions.is_none() {
            return Ok(None);
        }
        self.memory.crossings.get(ids, caps, || {
            let mut spent = Cost(0);
            Ok((1..).zip(self.spending(ids)?).find_map(|(count, (index, cost))| {
                spent.0 = spent.0.saturating_add(cost.0);
                let by_cost = (caps.cost.filter(|cap| spent > *cap))
                    .map(|cap| format!("the run's cost reached {spent}, against a cap of {cap}"));
                let by_count = (caps.actions.filter(|cap| count > *cap))
                    .map(|cap| format!("the run went past its cap of {cap} action(s)"));
                Some((index, by_cost.or(by_count)?))
            }))
        })
    }

    /// A command of any other run that names the credential.
    pub(super) fn other_use(
        &self,
        ids: &ActionRef,
        credential: &str,
    ) -> Result<Option<u64>, QueryError> {
        self.memory.other_uses.get(ids, credential.to_owned(), || {
            let (everything, mut other) = (self.view.unscoped(), None);
            everything.scan(Scan::terms(&[Term::credential(credential)]), |record| {
                if !is_of_run(&record, ids)
                    && let Some(Body::Command(command)) = everything.details(&record)?.0.body
                    && command.credential == credential
                {
                    other = Some(record.index);
                    return Ok(ControlFlow::Break(()));
                }
                Ok(ControlFlow::Continue(()))
            })?;
            Ok(other)
        })
    }
}
