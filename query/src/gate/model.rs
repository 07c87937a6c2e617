//! Which model the agent runs now.

use deedbook_proto::v1::Kind;

use crate::{
    engine::{action::Action, filter::Filter, view::View},
    error::QueryError,
    findings::{Checker, Model},
    model::{
        action::ActionRef,
        governance::Grade,
        index::{Tags, Term},
        level::Remit,
        record::Record,
        scan::Scan,
    },
};

/// How many of the latest runs and commands are asked for a model.
const RECORDS_SEARCHED: usize = 16;

fn latest(
    view: &View,
    terms: &[Term],
    kinds: &[Kind],
    wanted: impl Fn(&Record) -> bool,
) -> Result<Vec<Record>, QueryError> {
    let scan = Scan { tags: Tags::of(kinds), newest_first: true, ..Scan::terms(terms) };
    view.collect(scan, RECORDS_SEARCHED, |it| kinds.contains(&it.header.kind()) && wanted(it))
}

/// Finds the model that the agent's own runs, or the remit's work, named last.
///
/// A subagent's run counts only through its work here, and an import only if it is no older.
pub(super) fn current(checker: &Checker, remit: &Remit) -> Result<Model, QueryError> {
    let view = checker.view;
    let terms = [Term::agent(&remit.agent), Term::run_record()];
    let runs = latest(view, &terms, &[Kind::Run], |it| it.header.agent == remit.agent)?;
    let own_runs = runs.iter().filter(|run| run.header.parent_run.is_empty());
    let mut statements: Vec<(&Record, Model)> =
        own_runs.filter_map(|run| Some((run, Model::stated_by(run)?))).collect();
    let filter = Filter::of_remit(remit);
    let kinds = [Kind::Proposal, Kind::Command];
    let work = latest(view, &filter.terms(), &kinds, |it| filter.passes_record(it))?;
    for record in &work {
        let alone = Action::join(view, ActionRef::of(&record.header), vec![record.clone()]);
        if let Some(model) = checker.model_of(&alone)? {
            statements.push((record, model));
        }
    }
    statements.sort_by_key(|(record, _)| record.index);
    let last = statements.into_iter().reduce(|held, next| {
        let is_stale = view.grade(next.0) == Grade::Imported && next.0.time() < held.0.time();
        if is_stale { held } else { next }
    });
    Ok(last.map(|(_, model)| model).unwrap_or_default())
}
