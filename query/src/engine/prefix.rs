//! Finding the id that a prefix stands for.

use std::{collections::BTreeSet, ops::ControlFlow};

use deedbook_proto::v1::{Header, Kind};

use crate::{
    engine::view::View,
    error::QueryError,
    model::{
        action::ActionRef,
        index::{Tags, Term},
        record::Record,
        scan::Scan,
    },
};

/// An error names at most so many of the ids that a prefix could stand for.
const CANDIDATES_MAX: usize = 5;
/// Every run or action in which anything was done has a record of one of these kinds.
const NAMING: Tags = Tags::of(&[Kind::Run, Kind::Proposal, Kind::Command, Kind::Result]);

fn begins(id: &str, prefix: &str) -> bool {
    !prefix.is_empty() && id.starts_with(prefix)
}

/// Whether `short` stands for a run. A subagent's id is its parent's, a dot and its own, and each of
/// the two may be cut.
fn abbreviates(short: &str, run: &str) -> bool {
    let both = short.split_once('.').zip(run.split_once('.'));
    begins(run, short)
        || both.is_some_and(|((short_parent, short_own), (parent, own))| {
            begins(parent, short_parent) && begins(own, short_own)
        })
}

/// Finds the run that `given` stands for. `None` if it is a run's whole id, or begins no run's.
pub(crate) fn whole_run(
    view: &View,
    agent: Option<&str>,
    given: &str,
) -> Result<Option<String>, QueryError> {
    let is_exact = |record: &Record| record.header.run == given;
    if given.is_empty() || !view.collect(Scan::terms(&[Term::run(given)]), 1, is_exact)?.is_empty()
    {
        return Ok(None);
    }
    let terms = Vec::from_iter(agent.map(Term::agent));
    let mut runs = BTreeSet::new();
    let mut subagents = BTreeSet::new();
    view.scan(Scan { tags: NAMING, ..Scan::terms(&terms) }, |Record { header, .. }| {
        if agent.is_none_or(|agent| agent == header.agent) && abbreviates(given, &header.run) {
            // Whatever begins a run's id also begins its subagents', and means the run.
            let parent = &header.parent_run;
            if begins(parent, given) && begins(&header.run, parent) {
                subagents.insert(header.run.clone());
            }
            runs.insert(header.run);
        }
        Ok(ControlFlow::Continue(()))
    })?;
    if !runs.is_subset(&subagents) {
        runs.retain(|run| !subagents.contains(run));
    }
    if runs.len() > 1 {
        let some = Vec::from_iter(runs.into_iter().take(CANDIDATES_MAX)).join(", ");
        return Err(QueryError::BadQuery(format!(
            "`{given}` begins several runs, among them {some}"
        )));
    }
    Ok(runs.pop_first())
}

/// Finds the first few actions that `given` may stand for: a prefix of an action's id, alone or
/// after `run/` or `agent/run/`, where the run may be cut too.
pub(crate) fn actions(
    view: &View,
    given: &str,
    terms: &[Term],
    in_filter: impl Fn(&Record) -> bool,
) -> Result<Vec<ActionRef>, QueryError> {
    let written = ActionRef::parse(given).or_else(|| ActionRef::parse(&format!("/{given}")));
    let is_meant = |header: &Header| {
        begins(&header.action, given)
            || written.as_ref().is_some_and(|ids| {
                (ids.agent.is_empty() || ids.agent == header.agent)
                    && abbreviates(&ids.run, &header.run)
                    && begins(&header.action, &ids.action)
            })
    };
    let mut found = BTreeSet::new();
    view.scan(Scan { tags: NAMING, ..Scan::terms(terms) }, |record| {
        let header = &record.header;
        if is_meant(header) && in_filter(&record) {
            found.insert(ActionRef::of(header));
        }
        Ok(ControlFlow::Continue(()))
    })?;
    // An id that is given whole is no prefix of another.
    let is_whole = |it: &ActionRef| written.as_ref().is_some_and(|ids| ids.action == it.action);
    if found.iter().any(is_whole) {
        found.retain(is_whole);
    }
    Ok(found.into_iter().take(CANDIDATES_MAX).collect())
}
