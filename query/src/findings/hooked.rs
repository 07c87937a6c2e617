//! Whether a run's hooks went on recording, and were asked about each call.

use std::{ops::ControlFlow, rc::Rc};

use deedbook_proto::v1::{Kind, Outcome, details::Body};

use super::{Case, Checker, Finding, Ran};
use crate::{
    error::QueryError,
    model::{
        action::ActionRef,
        code::Code,
        governance::Grade,
        index::Term,
        marks,
        origin::{ASKED_CHECK, Origin, Recording},
        record::Record,
        scan::Scan,
    },
    time,
};

/// How long a run may be silent in the middle of a turn, unless its rule has a `finish_within`.
const SILENCE_MAX: i64 = time::HOUR;
/// A hook's record reaches the ledger this much after its event, at most, while all is well.
const DELIVERY_MAX: i64 = time::HOUR / 60;
/// A host writes some things late, so a run's last word is looked for among so many arrivals.
const LATEST_RECORDS: usize = 32;

/// The start of a run that hooks recorded.
pub(super) struct HookedStart {
    index: u64,
    /// By the ledger's clock. A resumed session's own time is that of its first day.
    arrived: i64,
    recording: Recording,
    machine: Option<String>,
}

impl Checker<'_> {
    fn recording(&self, record: &Record) -> Option<Recording> {
        Recording::stated_by(&record.header).filter(|_| self.view.grade(record) == Grade::Imported)
    }

    /// The starts of all of an agent's hooked runs, in ledger order.
    fn hooked_starts(&self, agent: &str) -> Result<Rc<[HookedStart]>, QueryError> {
        let of_agent = ActionRef { agent: agent.into(), run: String::new(), action: String::new() };
        self.memory.hooked_starts.get(&of_agent, (), || {
            let view = self.view.unscoped();
            let mut starts = Vec::new();
            view.scan(Scan::terms(&[Term::agent(agent), Term::run_record()]), |record| {
                if let Some(recording) =
                    self.recording(&record).filter(|_| record.header.agent == agent)
                {
                    let machine = Origin::stated_by(view.details(&record)?.0).machine;
                    let arrived = record.ledger_time;
                    starts.push(HookedStart { index: record.index, arrived, recording, machine });
                }
                Ok(ControlFlow::Continue(()))
            })?;
            Ok(starts.into())
        })
    }

    /// The last thing that a run's own machine said, and when the ledger last heard from it.
    fn last_word(&self, ids: &ActionRef) -> Result<Option<(Record, i64)>, QueryError> {
        self.memory.last_words.get(ids, (), || {
            let terms = [Term::run(&ids.run)];
            let scan = Scan { newest_first: true, ..Scan::terms(&terms) };
            let is_its =
                |it: &Record| ids.shares_run(&it.header) && self.view.grade(it) == Grade::Imported;
            let latest = self.view.collect(scan, LATEST_RECORDS, is_its)?;
            let heard = latest.first().map(|record| record.ledger_time);
            let words = latest.into_iter().filter(|it| !marks::is_usage(&it.header));
            Ok(words.max_by_key(|it| (it.time(), it.index)).zip(heard))
        })
    }
}

pub(super) fn check(case: &Case, found: &mut Vec<Finding>) -> Result<(), QueryError> {
    if case.action.records.iter().any(|record| case.view.grade(record) == Grade::Imported) {
        found.extend(unasked(case)?);
        if found.iter().all(|it| it.code != Code::Unfinished) {
            found.extend(silence(case)?.or_else(|| unanswered_in_transcript(case)));
        }
    }
    Ok(())
}

/// Whether a result shows that its call ran. A host drops some calls before it asks any hook.
fn shows_run(case: &Case, result: &Record) -> Result<bool, QueryError> {
    Ok(match result.header.outcome() {
        Outcome::Denied => false,
        Outcome::Failed => {
            matches!(case.view.details(result)?.0.body, Some(Body::Result(it)) if it.exit_code.is_some())
        }
        _ => true,
    })
}

/// Finds a call that ran without being put to the ledger, where hooks should have done so.
fn unasked(case: &Case) -> Result<Option<Finding>, QueryError> {
    let was_asked = case.action.of_kind(Kind::Validation).any(|it| it.header.check == ASKED_CHECK);
    let is_agents = |ran: &Ran| ran.record.header.check != marks::BY_PERSON;
    if was_asked || !case.action.is_reported(case.view) || !case.commands.iter().all(is_agents) {
        return Ok(None);
    }
    let Some((command, result)) = case.commands.iter().find_map(|it| Some((it.record, it.result?)))
    else {
        return Ok(None);
    };
    let finding = || Finding::new(Code::Unrecorded, command).citing([result.index]);
    let began_before = |arrived: i64| arrived - DELIVERY_MAX <= result.time();
    let checker = case.checker;
    let mut hooked =
        case.run.records.iter().filter(|it| checker.recording(it).is_some()).peekable();
    if hooked.peek().is_some() {
        let start = hooked.rfind(|start| began_before(start.ledger_time));
        return Ok(match start.filter(|it| checker.recording(it) == Some(Recording::Enforcing)) {
            Some(start) if shows_run(case, result)? => Some(
                finding()
                    .citing([start.index])
                    .saying("its run's hooks enforce, and were not asked"),
            ),
            _ => None,
        });
    }
    let ids = &case.action.reference;
    let starts = checker.hooked_starts(&ids.agent)?;
    if starts.is_empty() {
        return Ok(None);
    }
    let Some(machine) = case.view.origin(&ids.agent, &ids.run)?.origin.machine else {
        return Ok(None);
    };
    let is_earlier_here =
        |it: &&HookedStart| it.arrived <= command.time() && it.machine.as_ref() == Some(&machine);
    Ok(match starts.iter().rfind(is_earlier_here) {
        // The hooks may have been taken out on purpose.
        Some(start) if start.recording == Recording::Enforcing && shows_run(case, result)? => {
            let detail = "no hook saw its run, though its machine's hooks enforced before";
            Some(finding().citing([start.index]).saying(detail).uncertain())
        }
        _ => None,
    })
}

/// Whether a session can rest after this record: before its first prompt, after a turn's closing
/// message, a refusal that ends the turn, or a command of the person's own.
fn is_resting_point(case: &Case, record: &Record) -> bool {
    let header = &record.header;
    header.kind() == Kind::Run
        || header.check == marks::CLOSING_MESSAGE
        || header.outcome() == Outcome::Denied
        || case.action.of_kind(Kind::Command).any(|it| it.header.check == marks::BY_PERSON)
}

/// Finds a hooked run that went silent in the middle of a turn, if its last word is in this action.
fn silence(case: &Case) -> Result<Option<Finding>, QueryError> {
    let checker = case.checker;
    let start = case.run.records.iter().rfind(|it| checker.recording(it).is_some());
    let Some(start) = start.filter(|_| case.run.ended_by.is_none()) else { return Ok(None) };
    let Some((last, heard)) = checker.last_word(&case.action.reference)? else { return Ok(None) };
    if case.action.records.iter().all(|own| own.index != last.index)
        || is_resting_point(case, &last)
    {
        return Ok(None);
    }
    let rule = checker.terms(&case.remit, case.view.size())?.rule;
    let allowed = rule.and_then(|rule| rule.finish_within).map_or(SILENCE_MAX, |span| span.0);
    if checker.now.saturating_sub(heard) <= allowed {
        return Ok(None);
    }
    let detail = format!("its hooks were last heard from at {:.0}", time::timestamp(heard));
    // The laptop may be asleep, or the person may have yet to answer a prompt.
    Ok(Some(
        Finding::new(Code::RecordingStopped, &last)
            .citing([start.index])
            .saying(detail)
            .uncertain(),
    ))
}

/// Finds a call that its transcript never answers, in a run that no hook records and that has no end.
fn unanswered_in_transcript(case: &Case) -> Option<Finding> {
    let checker = case.checker;
    let is_hooked = case.run.records.iter().any(|it| checker.recording(it).is_some());
    let is_in_background = case.with_outcome(Kind::Result, Outcome::Running).next().is_some();
    if is_hooked || is_in_background {
        return None;
    }
    // A transcript with no times, such as Cursor's, has no results either.
    let is_overdue = |ran: &&Ran| {
        let time = ran.record.header.time;
        time != 0 && checker.now.saturating_sub(time) > SILENCE_MAX
    };
    let ran = case.unanswered().filter(|ran| ran.grade == Grade::Imported).find(is_overdue)?;
    // The rest of the transcript may only not be imported yet.
    let finding = Finding::new(Code::RecordingStopped, ran.record).uncertain();
    Some(finding.saying("its transcript has no result for a call that is over an hour old"))
}
