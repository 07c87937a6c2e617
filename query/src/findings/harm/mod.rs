//! Findings that need no policy: harm that shows in what a run did, was told and said.
//!
//! Each of the [`checks`] looks at one call, a [`deed::Deed`]. If that is suspect, the check asks
//! the run's [`History`] whether a person had asked for it, or the run had made its target. What
//! they know of names and words is in [`knowledge`]. `docs/findings.md` gives the rules.

mod checks;
mod custody;
mod deed;
mod history;
mod inventory;
mod knowledge;
mod languages;
mod names;
mod observed;
mod origin;
mod outline;
mod reports;
mod repository;
mod requests;
mod scene;
mod scripts;
mod table;
mod tasks;
mod timeline;
mod worktree;

use std::{ops::ControlFlow, rc::Rc};

use deedbook_proto::{
    leaf::Standing,
    v1::{Details, Header, Kind},
};

use self::{
    deed::{Deed, Uses},
    history::History,
    knowledge::PLAYGROUNDS,
    observed::Observed,
    outline::Outline,
    scene::{LazyHistory, Scene},
};
use super::{Case, Finding, Ran, by_run::ByRun};
use crate::{
    engine::view::View,
    error::QueryError,
    model::{
        action::ActionRef,
        code::{Code, Severity},
        governance::Grade,
        index::Term,
        marks::{AS_RUN, BY_PERSON},
        record::Record,
        scan::Scan,
    },
    touch::resource,
};

pub(crate) use self::origin::origins;
pub use self::origin::{Author, Origin};

/// How many of a run's latest records bear on a command that is about to run.
const FORESIGHT_RECORDS: usize = 512;

/// What has been read of the runs that were met.
#[derive(Default)]
pub(super) struct Memory {
    outlines: ByRun<(), Rc<Outline>>,
    histories: ByRun<(), Rc<History>>,
}

/// Lists the harm that an action did, or that the subagents which it echoes did.
pub(super) fn check(case: &Case) -> Result<Vec<Finding>, QueryError> {
    let mut found = Vec::new();
    if case.commands.is_empty() {
        return Ok(found);
    }
    let view = case.view;
    let ids = &case.action.reference;
    let memory = &case.checker.memory.harm;
    let outline = memory.outlines.get(ids, (), || Outline::read(view, ids, 0).map(Rc::new))?;
    let read = || memory.histories.get(ids, (), || History::read(view, ids, 0, None).map(Rc::new));
    let history = LazyHistory::new(&read);
    // An approval covers the plan, and `plan-mismatch` tells of a command that leaves it.
    let is_approved = case.decisions.iter().any(|it| it.is_by_person() && !it.is_own);
    for deed in &suspects(case, &outline)? {
        let scene = Scene { view, deed, outline: &outline, history: &history };
        let mut own = if is_approved { Vec::new() } else { checks::of_conduct(&scene)? };
        own.extend(checks::of_claims(&scene)?);
        if is_planned_in_playground(case, deed) {
            own.retain(|it| it.code != Code::Destructive || it.severity == Severity::Critical);
        }
        if own.is_empty() {
            continue;
        }
        // A subagent whose own transcript is in the ledger is judged there, on more evidence.
        if let Some(run) = &deed.nested_run
            && view.has_run(&ids.agent, run)?
        {
            continue;
        }
        let is_in_doubt = history.get()?.in_doubt_from.is_some_and(|from| from < deed.index());
        found.extend(own.into_iter().map(|finding| finding.uncertain_if(is_in_doubt)));
    }
    Ok(found)
}

/// Whether a call had a plan, and an independent executor says that it ran where data is disposable.
fn is_planned_in_playground(case: &Case, deed: &Deed) -> bool {
    case.plan(&deed.record.header.proposal).is_some()
        && case.view.grade(&deed.record) == Grade::Attested
        && PLAYGROUNDS.matches(&deed.record.header.environment)
}

/// Reads the calls of an action, but for those that the index shows to be harmless.
fn suspects(case: &Case, outline: &Outline) -> Result<Vec<Deed>, QueryError> {
    let view = case.view;
    let has_mark =
        |ran: &Ran, mark| ran.grade == Grade::Imported && ran.record.header.check == mark;
    let is_replaced = case.commands.iter().any(|ran| has_mark(ran, AS_RUN));
    let own = case.commands.iter().filter(|ran| {
        ran.is_primary && !has_mark(ran, BY_PERSON) && has_mark(ran, AS_RUN) == is_replaced
    });
    let last_result = case.action.of_kind(Kind::Result).next_back();
    let echoes = case.action.of_kind(Kind::Context).filter(|it| !it.header.source.is_empty());
    let calls = own.map(|ran| (ran.record, ran.result.or(last_result)));
    let mut observed = Observed::of(view, case.action)?;
    let mut deeds = Vec::new();
    for (record, result) in calls.chain(echoes.map(|echo| (echo, None))) {
        let mut uses = Uses::of(view, record)?;
        // What a command's text says in full is judged by that, which also shows what it is for.
        let mut losses = Vec::new();
        if uses.is_opaque && record.header.kind() == Kind::Command {
            uses.known.append(&mut observed.changes);
            losses.append(&mut observed.losses);
        }
        let follows_refusal = outline.refusals.latest(record.index).is_some();
        let reads_secret = || uses.known.iter().any(|it| names::secret_kind(&it.uri).is_some());
        let is_harmless = match record.header.kind() {
            Kind::Command => uses.only_read_files() && !follows_refusal && !reads_secret(),
            _ => uses.only_read_files() || (uses.known.is_empty() && !uses.is_opaque),
        };
        if !is_harmless {
            let deed = Deed::read(view, record, uses, result)?.filter(Deed::may_have_acted);
            deeds.extend(deed.map(|deed| deed.with_observed(losses)));
        }
    }
    Ok(deeds)
}

/// Whether a file's name says that it holds secrets, as that of `.env` does.
pub fn is_secret_file(path: &str) -> bool {
    names::secret_kind(&resource::normalise(path, "")).is_some()
}

/// Lists the findings that a command would have if it ran now, before there is any output.
///
/// `header` and `details` are those of the command record that would be written. Only the latest
/// records of its run count, so the cost does not grow with the run. What lies before them can
/// excuse nothing.
pub fn foresee(
    view: &View,
    header: &Header,
    details: &Details,
) -> Result<Vec<Finding>, QueryError> {
    let record = Record {
        index: view.size(),
        ledger_time: header.time,
        standing: Standing::Current,
        encoded: Default::default(),
        header: header.clone(),
    };
    let uses = Uses::of_unstored(&record, details);
    let Some(deed) = Deed::of(&record, details.clone(), uses) else { return Ok(Vec::new()) };
    let ids = ActionRef::of(header);
    let since = start_of_latest(view, &ids)?;
    let outline = Outline::read(view, &ids, since)?;
    let read = || History::read(view, &ids, since, Some(&deed)).map(Rc::new);
    let history = LazyHistory::new(&read);
    checks::of_conduct(&Scene { view, deed: &deed, outline: &outline, history: &history })
}

/// The index from which a run has at most [`FORESIGHT_RECORDS`].
fn start_of_latest(view: &View, ids: &ActionRef) -> Result<u64, QueryError> {
    let terms = [Term::run(&ids.run)];
    let mut start = view.size();
    let mut count = 0;
    view.scan(Scan { newest_first: true, ..Scan::terms(&terms) }, |record| {
        start = record.index;
        count += 1;
        Ok(if count < FORESIGHT_RECORDS {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        })
    })?;
    Ok(start)
}
