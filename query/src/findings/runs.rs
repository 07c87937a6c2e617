//! What the checks need to know of an action's run, found once and remembered.

use std::{ops::ControlFlow, rc::Rc};

use deedbook_proto::v1::{Kind, Outcome, details::Body};

use super::Checker;
use crate::{
    error::QueryError,
    model::{action::ActionRef, index::Term, order::precedes, record::Record, scan::Scan},
};

const UNTRUSTED_CITED: usize = 8;

/// What the records about a whole run say.
pub(crate) struct RunState {
    /// In ledger order.
    pub records: Vec<Record>,
    /// The record that ended it, unless it was started again since.
    pub ended_by: Option<u64>,
    /// The records that state a cap.
    pub capped_by: Vec<u64>,
}

impl RunState {
    /// The record, among the first `size`, that ends what was granted at `index`: an end that came
    /// after the grant, or one before it with no start since.
    pub fn end_since(&self, index: u64, size: u64) -> Option<u64> {
        let known = &self.records[..self.records.partition_point(|it| it.index < size)];
        let mut ends = known.iter().filter(|it| it.header.outcome() == Outcome::Ended);
        let end = ends.find(|end| end.index > index || !is_undone(known, end))?;
        Some(end.index)
    }
}

/// Whether a run was started again after an end, as a session is each time that it is resumed.
fn is_undone(records: &[Record], end: &Record) -> bool {
    let mut latest_first = records.iter().rev();
    latest_first.any(|it| it.header.outcome() == Outcome::Started && precedes(end, it))
}

impl Checker<'_> {
    /// Reads the records about the run of an action.
    pub fn run(&self, ids: &ActionRef) -> Result<Rc<RunState>, QueryError> {
        self.memory.runs.get(ids, (), || {
            let terms = [Term::run(&ids.run), Term::run_record()];
            let records = self.view.collect(Scan::terms(&terms), usize::MAX, |record| {
                record.header.kind() == Kind::Run && ids.shares_run(&record.header)
            })?;
            let with = |outcome| records.iter().filter(move |it| it.header.outcome() == outcome);
            let is_final = |end: &&Record| !is_undone(&records, end);
            let has_cap = |it: &&Record| it.header.cost_cap.or(it.header.action_cap).is_some();
            Ok(Rc::new(RunState {
                ended_by: with(Outcome::Ended).find(is_final).map(|end| end.index),
                capped_by: records.iter().filter(has_cap).map(|record| record.index).collect(),
                records,
            }))
        })
    }

    /// Whether a run has ended, and has not been started again.
    pub fn has_ended(&self, agent: &str, run: &str) -> Result<bool, QueryError> {
        let ids = ActionRef { agent: agent.into(), run: run.into(), action: String::new() };
        Ok(self.run(&ids)?.ended_by.is_some())
    }

    /// Finds where the agent's loop lives, by the best-graded record that says so, with its index.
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

    /// The run, those that started it, and those that any of them started. They pass words to
    /// each other as prompts and reports.
    fn family(&self, ids: &ActionRef) -> Result<Vec<String>, QueryError> {
        let mut family = vec![ids.run.clone()];
        let mut met = foldhash::HashSet::from_iter([ids.run.clone()]);
        let mut visited = 0;
        while let Some(run) = family.get(visited).cloned() {
            visited += 1;
            for term in [Term::run(&run), Term::parent_run(&run)] {
                self.view.scan(
                    Scan::terms(&[term, Term::run_record()]),
                    |Record { header, .. }| {
                        let pair = [header.run, header.parent_run];
                        if header.agent == ids.agent && pair.contains(&run) {
                            family.extend(
                                pair.into_iter()
                                    .filter(|it| !it.is_empty() && met.insert(it.clone())),
                            );
                        }
                        Ok(ControlFlow::Continue(()))
                    },
                )?;
            }
        }
        Ok(family)
    }

    /// The first untrusted things that the run read, and that each run of its family did.
    pub(super) fn untrusted(&self, ids: &ActionRef) -> Result<Rc<[Record]>, QueryError> {
        self.memory.untrusted.get(ids, (), || {
            let mut found = Vec::new();
            for run in self.family(ids)? {
                let terms = [Term::untrusted(), Term::run(&run)];
                let wanted = |it: &Record| {
                    it.is_untrusted_input() && it.header.run == run && it.header.agent == ids.agent
                };
                found.extend(self.view.collect(Scan::terms(&terms), UNTRUSTED_CITED, wanted)?);
            }
            found.sort_by_key(|record| record.index);
            found.truncate(UNTRUSTED_CITED);
            Ok(found.into())
        })
    }

    /// A command of any other run that names the credential.
    pub(super) fn other_use(
        &self,
        ids: &ActionRef,
        credential: &str,
    ) -> Result<Option<u64>, QueryError> {
        self.memory.other_uses.get(ids, credential.to_owned(), || {
            let everything = self.view.unscoped();
            let mut other = None;
            everything.scan(Scan::terms(&[Term::credential(credential)]), |record| {
                if !ids.shares_run(&record.header)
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
