//! Whether the times that producers gave their records can be right.
//!
//! A record may reach the ledger long after its time, from a spool or an import, so lateness alone
//! shows nothing. Only a time before something that must have come first does, or one still to come.

use std::{
    cell::{OnceCell, RefCell},
    collections::hash_map::Entry,
    ops::{ControlFlow, Range},
};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};

use super::{case::Case, finding::Finding};
use crate::{
    engine::age::ClockWatch,
    error::QueryError,
    model::{code::Code, governance::Grade, index::Term, record::Record, scan::Scan},
    time,
};

/// Honest clocks differ by minutes.
const AHEAD_MAX: i64 = time::HOUR;
/// Wider, as lines may be written some hours before the key that sends them is made.
const BEHIND_MAX: i64 = time::DAY;

/// For each agent that was looked at, the keys that entered its past afterwards, each with the time
/// that this past goes back to.
#[derive(Default)]
pub(super) struct Backfills(RefCell<HashMap<String, HashMap<Bytes, i64>>>);

fn is_late(record: &Record) -> bool {
    record.ledger_time.saturating_sub(record.time()) > BEHIND_MAX
}

impl Backfills {
    /// Whether the record lies in an agent's past that was entered afterwards: its key began with
    /// late records from that far back, and another key began late too. One clock may be wrong, but
    /// hardly several.
    fn has(&self, case: &Case, record: &Record) -> Result<bool, QueryError> {
        let agent = &record.header.agent;
        let mut known = self.0.borrow_mut();
        let starts = match known.entry(agent.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(late_beginnings(case, agent)?),
        };
        let start = starts.get(&record.header.key);
        Ok(starts.len() > 1 && start.is_some_and(|start| record.time() >= *start))
    }
}

/// Finds each key's earliest time among the late records of an agent's actions that it sent before
/// any came on time.
fn late_beginnings(case: &Case, agent: &str) -> Result<HashMap<Bytes, i64>, QueryError> {
    let mut caught_up = HashSet::default();
    let mut starts = HashMap::default();
    case.view.scan(Scan::terms(&[Term::agent(agent)]), |record| {
        let header = &record.header;
        let is_of_action = header.agent == agent && !header.action.is_empty();
        if !is_of_action || case.view.grade(&record) == Grade::Imported {
            return Ok(ControlFlow::Continue(()));
        }
        if !is_late(&record) {
            caught_up.insert(record.key());
        } else if !caught_up.contains(&record.key()) {
            let start = starts.entry(header.key.clone()).or_insert(i64::MAX);
            *start = record.time().min(*start);
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(starts)
}

pub(super) fn check(case: &Case, found: &mut Vec<Finding>) -> Result<(), QueryError> {
    if case.action.reference.action.is_empty() {
        return Ok(());
    }
    for record in case.action.records.iter().filter(|record| record.header.time != 0) {
        let Some(Skew { dated, shown_by }) = skew(case, record)? else { continue };
        let key = case.view.signer(record).map_or("unknown", |key| key.name());
        let detail = format!("the key `{key}` dated a record {dated}");
        found.push(Finding::new(Code::ClockSkew, record).citing(shown_by).saying(detail));
    }
    Ok(())
}

/// The stretches of records whose ledger time cannot be right, once they have been looked for.
#[derive(Default)]
pub(super) struct Misdated(OnceCell<Vec<Range<u64>>>);

impl Misdated {
    fn find(case: &Case) -> Result<Vec<Range<u64>>, QueryError> {
        let mut watch = ClockWatch::new(case.checker.now);
        let mut stretches: Vec<Range<u64>> = Vec::new();
        // After a jump is undone, times are below its own and yet right.
        let mut is_back = false;
        case.view.ledger_times(|index, time| {
            let doubt = watch.meet(index, time);
            let is_open = stretches.last().is_some_and(|last| last.end == u64::MAX);
            match doubt.map(|doubt| doubt.ahead) {
                Some(Some(ahead)) => {
                    stretches.retain(|earlier| earlier.start < ahead.start);
                    stretches.push(ahead);
                    is_back = true;
                }
                Some(None) if !is_open && !is_back => stretches.push(index..u64::MAX),
                Some(None) => {}
                None => {
                    is_back = false;
                    if let Some(last) = stretches.last_mut() {
                        last.end = last.end.min(index);
                    }
                }
            }
        })?;
        Ok(stretches)
    }

    /// Reports an action that was stored while the ledger's own clock was wrong. On one machine its
    /// producer shares that clock, so the two agree.
    pub fn check(&self, case: &Case) -> Result<Option<Finding>, QueryError> {
        if self.0.get().is_none() {
            let _ = self.0.set(Self::find(case)?);
        }
        let stretches = self.0.get().map_or(&[][..], Vec::as_slice);
        let is_misdated = |record: &&Record| {
            let ended = stretches.partition_point(|it| it.end <= record.index);
            !record.header.action.is_empty()
                && stretches.get(ended).is_some_and(|it| it.contains(&record.index))
        };
        let detail = "the ledger's own clock was set back or ahead when it stored it";
        let record = case.action.records.iter().find(is_misdated);
        Ok(record.map(|record| Finding::new(Code::ClockSkew, record).saying(detail)))
    }
}

/// Why a record's time cannot be right.
struct Skew {
    /// Ends the sentence "the key dated a record".
    dated: &'static str,
    /// The record that it contradicts.
    shown_by: Option<u64>,
}

fn skew(case: &Case, record: &Record) -> Result<Option<Skew>, QueryError> {
    let time = record.header.time;
    if time.saturating_sub(record.ledger_time) > AHEAD_MAX {
        return Ok(Some(Skew { dated: "over an hour after the ledger stored it", shown_by: None }));
    }
    // A transcript may be of any age. And what came in time cannot be from long before its key.
    if !is_late(record) || case.view.grade(record) == Grade::Imported {
        return Ok(None);
    }
    let is_long_before = |other: i64| other.saturating_sub(time) > BEHIND_MAX;
    if let Some(key) = case.view.signer(record)
        && let Some(enrolment) = case.view.record(key.enrolled_at())?
        && is_long_before(enrolment.ledger_time)
        && !case.checker.backfills.has(case, record)?
    {
        let dated = "over a day before the key was enrolled";
        return Ok(Some(Skew { dated, shown_by: Some(enrolment.index) }));
    }
    let header = &record.header;
    let is_cited = |other: &Record| {
        let hash = other.hash();
        header.proposal[..] == hash || header.approvals.iter().any(|cited| cited[..] == hash)
    };
    // The cited record's own clock may be the wrong one, if it is ahead of the ledger's.
    let is_later = |other: &Record| is_long_before(other.time().min(other.ledger_time));
    let cited = case.action.records.iter().find(|other| is_later(other) && is_cited(other));
    Ok(cited.map(|cited| Skew {
        dated: "over a day before the plan or approval that it cites",
        shown_by: Some(cited.index),
    }))
}
