//! Recomputing a whole ledger from its stored bytes.
//!
//! Segments are checked in parallel, each from the state that the indexes before it claim. Those
//! indexes are compared in turn, so the fault in the earliest segment is always a true one.

mod auditor;

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use deedbook_proto::{Hash, error::Result};
use foldhash::HashMap;
use itertools::Itertools;
use parking_lot::Mutex;

use crate::{
    audit::auditor::Auditor,
    disk::Disk,
    fault::{Fault, Rule},
    history::{
        History,
        open::{Opened, Timeline, open},
        records::Records,
    },
    index::{
        layout::{self, Summary},
        sealed::Sealed,
        table::Span,
    },
    log::names::index_name,
    segment::{
        files::{Access, Files},
        replay::{Bounds, Replayed, replay},
    },
};

const ATTEMPTS_MAX: u32 = 4;

/// What [`verify`] found.
pub struct Checked {
    /// The ledger that was checked, unless even record 0 cannot be read.
    pub history: Option<History>,
    /// The earliest fault, if there is any.
    pub fault: Option<Fault>,
    /// The size of an unfinished write after the last record.
    pub torn_bytes: u64,
}

/// Recomputes a ledger from its bytes. `progress` hears how many records are done, and of how many.
pub fn verify(
    disk: Arc<dyn Disk>,
    threads: usize,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<Checked> {
    let mut attempts = 0;
    loop {
        let opened = match open(disk.clone(), Access::Reader, Timeline::All)? {
            Ok(opened) => opened,
            Err(fault) => return Ok(Checked { history: None, fault: Some(fault), torn_bytes: 0 }),
        };
        let last = opened.history.governance.last_erasure();
        let was_erasing = opened.history.has_unfinished_erasure()?;
        let checked = check(opened, threads, progress)?;
        // An erasure that rewrites files meanwhile looks like damage, but only real damage stays.
        let is_suspect = |fault: &Fault| matches!(fault.rule, Rule::Content | Rule::Index);
        let has_erased =
            || History::open(disk.clone()).is_ok_and(|now| now.governance.last_erasure() != last);
        attempts += 1;
        if attempts == ATTEMPTS_MAX
            || !checked.fault.as_ref().is_some_and(is_suspect)
            || !(was_erasing || has_erased())
        {
            return Ok(checked);
        }
    }
}

fn check(opened: Opened, threads: usize, progress: &(dyn Fn(u64, u64) + Sync)) -> Result<Checked> {
    let records = &opened.history.records;
    let next = AtomicUsize::new(0);
    let done = AtomicU64::new(0);
    let failures = Mutex::new(Vec::new());
    let progress = |more| progress(done.fetch_add(more, Relaxed) + more, records.size);
    let work = || {
        while failures.lock().is_empty() {
            let number = next.fetch_add(1, Relaxed);
            if number >= records.segments.len() {
                break;
            }
            if let Some(failure) = check_segment(&opened, number, &progress).transpose() {
                failures.lock().push((number, failure));
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads.min(records.segments.len()) {
            drop(scope.spawn(work));
        }
        work();
    });
    let earliest = failures.into_inner().into_iter().min_by_key(|(number, _)| *number);
    let fault = match earliest {
        Some((_, failure)) => Some(failure?),
        None => stored_twice(records)?.or_else(|| opened.history.faults().into_iter().next()),
    };
    // An index that differs may be only the sign of this, and deleting it would not help.
    let fault = match fault {
        Some(fault) if fault.rule != Rule::Index => Some(fault),
        fault => opened.history.find_returned_content()?.or(fault),
    };
    Ok(Checked { history: Some(opened.history), fault, torn_bytes: opened.tail.reach.torn_bytes })
}

fn check_segment(
    opened: &Opened,
    number: usize,
    progress: &(dyn Fn(u64) + Sync),
) -> io::Result<Option<Fault>> {
    let records = &opened.history.records;
    let segment = &records.segments[number];
    let next = records.segments.get(number + 1);
    let mut bounds =
        Bounds::whole(segment.first, next.map(|next| next.first), segment.start.clone());
    if next.is_none() {
        // A live ledger has grown since it was opened.
        bounds.log_bytes = opened.tail.reach.end.log;
    }
    let changes = opened.timeline.partition_point(|(index, _)| *index < segment.first);
    let governance = opened.timeline[changes.saturating_sub(1)].1.clone();
    let replayed = replay(&segment.files, bounds, &mut Auditor { records, governance, progress })?;
    let lost = opened.history.unexplained(&replayed.flaws.missing);
    match replayed.flaws.fault.clone().into_iter().chain(lost).min_by_key(|fault| fault.index) {
        None if next.is_some() => compare_index(&segment.files, segment.first, &replayed),
        fault => Ok(fault),
    }
}

/// Compares a stored index with what the records give. A missing index, or one of another release,
/// is no fault: no answer comes from it.
fn compare_index(files: &Files, first: u64, replayed: &Replayed) -> io::Result<Option<Fault>> {
    let name = index_name(first);
    let (Some(stored), Some(ending)) = (files.disk.read(&name)?, replayed.ending()) else {
        return Ok(None);
    };
    let rebuilt = layout::build(first, &replayed.table, &ending);
    if stored == rebuilt || Summary::parse(&stored).is_some_and(|summary| !summary.is_current()) {
        return Ok(None);
    }
    let differences: Vec<usize> =
        stored.iter().zip(&rebuilt).positions(|(a, b)| a != b).take(64).collect();
    let rebuilt = Sealed::open(rebuilt.into());
    let ordinal = differences.iter().find_map(|offset| rebuilt.as_ref()?.ordinal_at(*offset));
    let what = format!("{name} differs from what the records give; delete it and it is rebuilt");
    Ok(Some(Fault::new(first + ordinal.unwrap_or(0) as u64, Rule::Index, what)))
}

/// Finds a record that is stored twice. Only records that share a stream and a number can be equal,
/// so only those are compared.
fn stored_twice(records: &Records) -> io::Result<Option<Fault>> {
    let mut overlapping: HashMap<Hash, u64> = HashMap::default();
    let mut reach = None;
    let mut unread = None::<(Span, u64)>;
    for (span, index) in records.sorted_spans()? {
        if reach <= Some((span.stream, span.first)) {
            overlapping = HashMap::default();
            unread = Some((span, index));
        } else {
            for (span, first) in unread.take().into_iter().chain([(span, index)]) {
                for index in first..first + u64::from(span.count) {
                    if let Some(other) = overlapping.insert(records.header_hash(index)?, index) {
                        let what = format!("it repeats record {}", other.min(index));
                        return Ok(Some(Fault::new(other.max(index), Rule::Duplicate, what)));
                    }
                }
            }
        }
        reach = reach.max(Some((span.stream, span.end())));
    }
    Ok(None)
}
