//! Which remits an action or an incident bears on, and where it stands in the ledger's order.

use std::collections::BTreeSet;

use deedbook_proto::v1::{Flag, Kind};

use crate::{
    engine::{
        action::Action,
        filter::Filter,
        incident::{Opening, openings},
        view::View,
    },
    error::QueryError,
    model::{
        action::ActionRef, enforcement::Answered, governance::Grade, level::Remit, record::Record,
        scan::Scan,
    },
};

/// Whether a record is the ledger's refusal of an attempt that counts against the agent.
fn is_faulty_attempt(view: &View, record: &Record) -> bool {
    matches!(view.answered(record), Some(Answered::Refusal(objection)) if objection.is_fault())
}

/// The record that gives an action its place in the ledger's order.
///
/// That is its last real command by the best-graded party that ran it, or a later attempt that was
/// refused as a fault. So an agent cannot hide new work behind an old action id, nor place an
/// action by a command of its own. An action in which nothing ran stands at its first record.
pub(super) fn position_of<'a>(view: &View, action: &'a Action) -> Option<&'a Record> {
    let is_real = |command: &&Record| !command.header.has(Flag::DryRun);
    let commands = action.of_kind(Kind::Command).filter(is_real);
    // Of equals, `max_by_key` takes the last: the last command, or else the first result.
    let doings = action.of_kind(Kind::Result).rev().chain(commands);
    let ran = doings.max_by_key(|record| view.grade(record));
    let refused = action.records.iter().rfind(|record| is_faulty_attempt(view, record));
    let latest = ran.into_iter().chain(refused).max_by_key(|record| record.index);
    latest.or(action.records.first())
}

/// The remits in which an action's failure counts: its own, and any in which another party than
/// the agent ran it or had it refused. If only the agent labels it, an approver's labels count too.
pub(super) fn remits_of(view: &View, action: &Action) -> BTreeSet<Remit> {
    let own = action.remit();
    let is_attested = |record: &Record| view.grade(record) == Grade::Attested;
    let is_self_labelled = !action.lead().is_some_and(is_attested);
    let labels_it = |record: &&Record| match record.header.kind() {
        Kind::Command => is_attested(record) && !own.fits(&record.header),
        Kind::Approval => is_self_labelled && is_attested(record),
        _ => is_faulty_attempt(view, record),
    };
    let others = action.records.iter().filter(labels_it).map(|record| Remit::of(&record.header));
    let mut remits: BTreeSet<Remit> = others.collect();
    remits.insert(own);
    remits
}

/// Lists the incidents that bear on a remit.
pub(super) fn incidents(view: &View, remit: &Remit) -> Result<Vec<Opening>, QueryError> {
    let mut bearing = Vec::new();
    for opening in openings(view, Some(&remit.agent))? {
        if subject_position(view, remit, &opening.record)?.is_some() {
            bearing.push(opening);
        }
    }
    Ok(bearing)
}

/// Where the action or run of an incident stands, if the incident bears on this remit.
pub(super) fn subject_position(
    view: &View,
    remit: &Remit,
    incident: &Record,
) -> Result<Option<u64>, QueryError> {
    let fits_labels = remit.fits(&incident.header);
    if incident.header.action.is_empty() {
        return if fits_labels { work_of_run(view, remit, incident) } else { Ok(None) };
    }
    let action = Action::load(view, ActionRef::of(&incident.header))?;
    let is_unknown = action.records.iter().all(|it| it.header.kind() == Kind::Incident);
    let bears = remits_of(view, &action).contains(remit) || (is_unknown && fits_labels);
    Ok(position_of(view, &action).filter(|_| bears).map(|record| record.index))
}

/// A run's last work in a remit. An incident about a run with no work at all bears on every remit.
fn work_of_run(view: &View, remit: &Remit, incident: &Record) -> Result<Option<u64>, QueryError> {
    let last = |mut filter: Filter| -> Result<_, QueryError> {
        filter.agent = Some(remit.agent.clone());
        filter.run = Some(incident.header.run.clone());
        let terms = filter.terms();
        let is_work = |it: &Record| {
            matches!(it.header.kind(), Kind::Proposal | Kind::Command | Kind::Result)
                && filter.passes_record(it)
        };
        Ok(view.collect(Scan { newest_first: true, ..Scan::terms(&terms) }, 1, is_work)?.pop())
    };
    Ok(match last(Filter::of_remit(remit))? {
        Some(work) => Some(work.index),
        None => last(Filter::all())?.is_none().then_some(incident.index),
    })
}
