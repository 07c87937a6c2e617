//! Which model did an action, and which one the agent runs now.

use deedbook_proto::v1::Kind;

use crate::{
    engine::{action::Action, filter::Filter, view::View},
    error::QueryError,
    findings::Checker,
    model::{
        governance::Grade,
        index::{Tags, Term},
        level::Remit,
        record::Record,
        scan::Scan,
    },
};

/// How many of the latest runs and commands are asked for a model.
const RECORDS_SEARCHED: usize = 16;

/// A model epoch, and the record that states it.
#[derive(Clone, Debug, Default)]
pub(super) struct Stated {
    pub epoch: String,
    pub index: u64,
}

fn stated(record: &Record) -> Option<Stated> {
    let epoch = &record.header.model_epoch;
    (!epoch.is_empty()).then(|| Stated { epoch: epoch.clone(), index: record.index })
}

/// As its best-graded record says, or else as its run last said before it.
pub(super) fn of_action(checker: &Checker, action: &Action) -> Result<Option<Stated>, QueryError> {
    let stating = |record: &&Record| !record.header.model_epoch.is_empty();
    let is_doing =
        |it: &&Record| matches!(it.header.kind(), Kind::Proposal | Kind::Command | Kind::Result);
    let own = action.records.iter().filter(stating).filter(is_doing);
    if let Some(best) = own.max_by_key(|record| checker.view.grade(record)) {
        return Ok(stated(best));
    }
    let (run, start) =
        (checker.run(&action.reference)?, action.records.first().map_or(0, |it| it.index));
    let mut said = run.records.iter().filter(stating);
    Ok(said.clone().rfind(|it| it.index < start).or(said.next()).and_then(stated))
}

fn latest(
    view: &View,
    terms: &[Term],
    kinds: &[Kind],
    wanted: impl Fn(&Record) -> bool,
) -> Result<Vec<Record>, QueryError> {
    let scan = Scan { tags: Tags::of(kinds), newest_first: true, ..Scan::terms(terms) };
    view.collect(scan, RECORDS_SEARCHED, |it| kinds.contains(&it.header.kind()) && wanted(it))
}

/// The latest word of the agent's own runs and of the remit's work. A subagent's run counts only
/// through its work here, and an import only if it is no older.
pub(super) fn current(checker: &Checker, remit: &Remit) -> Result<Stated, QueryError> {
    let (view, filter) = (checker.view, Filter::of_remit(remit));
    let terms = [Term::agent(&remit.agent), Term::run_record()];
    let runs = latest(view, &terms, &[Kind::Run], |it| it.header.agent == remit.agent)?;
    let own_runs = runs.iter().filter(|run| run.header.parent_run.is_empty());
    let mut words: Vec<(&Record, Stated)> =
        own_runs.filter_map(|run| Some((run, stated(run)?))).collect();
    let work = latest(view, &filter.terms(), &[Kind::Proposal, Kind::Command], |it| {
        filter.passes_record(it)
    })?;
    for record in &work {
        let alone = Action::join(
            view,
            crate::model::action::ActionRef::of(&record.header),
            vec![record.clone()],
        );
        words.extend(of_action(checker, &alone)?.map(|said| (record, said)));
    }
    words.sort_by_key(|(record, _)| record.index);
    let latest = words.into_iter().reduce(|held, next| {
        let is_stale = view.grade(next.0) == Grade::Imported && next.0.time() < held.0.time();
        if is_stale { held } else { next }
    });
    Ok(latest.map(|(_, said)| said).unwrap_or_default())
}
