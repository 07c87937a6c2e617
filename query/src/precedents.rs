//! The records that an imported event may repeat although its digest is new.
//!
//! `docs/importing.md` says what an importer does about each.

use std::ops::ControlFlow::{Break, Continue};

use bytes::Bytes;
use deedbook_proto::v1::{ActionId, ErasedInput, FormerRecord, Header, Kind, Precedents};
use foldhash::HashSet;

use crate::{
    engine::{replay::REDACTION_MARKER, view::View},
    erasure::names_its_words,
    error::QueryError,
    model::{
        index::{KEYED_ENDING, SKIPPED_INPUT, Term},
        record::Record,
        scan::Scan,
    },
    time::HOUR,
};

/// How many hex digits end an id that an importer made of words.
const FINGERPRINT_DIGITS: usize = 16;

/// Finds the precedents for an import into these runs.
pub fn of_runs(view: &View, runs: &[ActionId]) -> Result<Precedents, QueryError> {
    let mut found = Precedents::default();
    let mut unknown_runs = Vec::new();
    for ids in runs {
        let terms = [Term::run(&ids.run), Term::agent(&ids.agent)];
        let first = view.collect(Scan::terms(&terms), 1, |record| is_of(ids, record))?.pop();
        match first {
            None => unknown_runs.push(ids),
            Some(first) if is_former(&first) => found.former_records.extend(redacted(view, ids)?),
            Some(_) => {}
        }
        found.erased_inputs.extend(erased_lines(view, ids)?);
    }
    let stems: HashSet<_> =
        unknown_runs.iter().filter_map(|ids| Some((&ids.agent[..], stem(&ids.run)?))).collect();
    let agents: HashSet<&str> = stems.iter().map(|(agent, _)| *agent).collect();
    for agent in agents {
        found.former_records.extend(redacted_starts(view, agent, &stems)?);
    }
    Ok(found)
}

fn is_of(ids: &ActionId, record: &Record) -> bool {
    record.header.agent == ids.agent && record.header.run == ids.run
}

/// Whether release 0.1 imported the record.
fn is_former(record: &Record) -> bool {
    let source = &record.header.source;
    !source.is_empty() && !source.ends_with(KEYED_ENDING)
}

/// What stands before the fingerprint in an id, if it may end in one.
fn stem(id: &str) -> Option<&str> {
    let (stem, digits) = id.split_at_checked(id.len().checked_sub(FINGERPRINT_DIGITS)?)?;
    digits.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(stem)
}

/// The lines of a run's files that were skipped, and then erased in whole or in part.
fn erased_lines(view: &View, ids: &ActionId) -> Result<Vec<ErasedInput>, QueryError> {
    if !view.governance().has_erasures() {
        return Ok(Vec::new());
    }
    let terms = [Term::skipped(), Term::run(&ids.run)];
    let is_erased_line = |record: &Record| {
        record.header.check == SKIPPED_INPUT && is_of(ids, record) && view.is_erased(record, 0)
    };
    let lines = view.collect(Scan::terms(&terms), usize::MAX, is_erased_line)?;
    let input = |line: &Record| {
        let is_agents_clock_ahead = line.header.time > line.ledger_time;
        ErasedInput {
            record: Bytes::copy_from_slice(&line.hash()),
            until: if is_agents_clock_ahead { line.header.time + HOUR } else { line.ledger_time },
        }
    };
    Ok(lines.iter().map(input).collect())
}

/// Whether a record's details are gone, or have a marker. Any kind may be a user's pattern's.
fn may_be_redacted(view: &View, record: &Record) -> Result<bool, QueryError> {
    if record.header.commitments.is_empty() {
        return Ok(false);
    }
    let Ok(details) = view.salted(record, 0)? else { return Ok(true) };
    Ok(memchr::memmem::find(&details, REDACTION_MARKER.as_bytes()).is_some())
}

/// The records of a run that release 0.1 may have named by redacted words, with the others of
/// their actions, whose names follow from those.
fn redacted(view: &View, ids: &ActionId) -> Result<Vec<FormerRecord>, QueryError> {
    let records = former_records(view, &ids.agent, &ids.run)?;
    let mut indexes = HashSet::default();
    let mut actions = HashSet::default();
    let rests_on_words =
        |it: &&Record| names_its_words(&it.header) || stem(&it.header.action).is_some();
    for record in records.iter().filter(rests_on_words) {
        if may_be_redacted(view, record)? {
            indexes.insert(record.index);
            if record.header.kind() == Kind::Command {
                actions.insert(&record.header.action);
            }
        }
    }
    let is_affected =
        |it: &&Record| indexes.contains(&it.index) || actions.contains(&it.header.action);
    Ok(records.iter().filter(is_affected).map(outline).collect())
}

/// The starts of an agent's runs whose ids release 0.1 may have made of redacted words. `stems` has
/// the agents and the [stems](stem) that are wanted.
fn redacted_starts(
    view: &View,
    agent: &str,
    stems: &HashSet<(&str, &str)>,
) -> Result<Vec<FormerRecord>, QueryError> {
    let mut starts = Vec::new();
    view.scan(Scan::terms(&[Term::run_record(), Term::agent(agent)]), |start| {
        let header = &start.header;
        if header.source.ends_with(KEYED_ENDING) {
            // The ledger has been upgraded, so release 0.1 stored nothing after this.
            return Ok(Break(()));
        }
        if !stem(&header.run).is_some_and(|stem| stems.contains(&(&header.agent[..], stem))) {
            return Ok(Continue(()));
        }
        for record in former_records(view, &header.agent, &header.run)? {
            if may_be_redacted(view, &record)? {
                starts.push(outline(&start));
                break;
            }
        }
        Ok(Continue(()))
    })?;
    Ok(starts)
}

fn former_records(view: &View, agent: &str, run: &str) -> Result<Vec<Record>, QueryError> {
    let is_wanted = |it: &Record| it.header.agent == agent && it.header.run == run && is_former(it);
    view.collect(Scan::terms(&[Term::run(run), Term::agent(agent)]), usize::MAX, is_wanted)
}

fn outline(record: &Record) -> FormerRecord {
    let Header { agent, run, action, kind, class, check, flags, outcome, time, .. } =
        record.header.clone();
    let header = Header {
        agent,
        run,
        action,
        kind,
        class,
        check,
        flags,
        outcome,
        time,
        ..Header::default()
    };
    FormerRecord { hash: Bytes::copy_from_slice(&record.hash()), header: Some(header) }
}
