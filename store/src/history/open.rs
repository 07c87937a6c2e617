//! Opening a ledger: a summary for each sealed segment, and a replay of the tail.

use std::{io, sync::Arc};

use deedbook_proto::error::{Error, ErrorKind, Result};
use deedbook_query::{Record, governance::Governance};

use crate::{
    carryover::Carryover,
    disk::{Disk, found},
    fault::{Fault, Rule},
    halt::{Halt, is_where_copied_from},
    history::{History, Status, records::Records},
    index::layout::Summary,
    log::{
        content::Content,
        frame::Seal,
        names::{FORMAT_FILE, FORMAT_LINE, INDEXES, SEGMENTS, log_name, numbered},
        tip::Tip,
    },
    segment::{
        Segment,
        files::{Access, Files},
        replay::{Bounds, Replayed, Unaudited, replay},
    },
};

/// Whether a ledger was ever created here.
pub fn exists(disk: &(dyn Disk + 'static)) -> io::Result<bool> {
    Ok(found(disk.size_of(FORMAT_FILE))?.is_some() || !numbered(disk, SEGMENTS, ".log")?.is_empty())
}

/// Which states of governance to keep on opening.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timeline {
    /// The state after the last governance record.
    Last,
    /// The state after each.
    All,
}

pub(crate) struct Opened {
    pub history: History,
    /// The tail's replay, without its table and flaws, which the history has.
    pub tail: Replayed,
    /// Governance after each of its records if that was asked for, else after the last.
    pub timeline: Vec<(u64, Governance)>,
}

impl History {
    /// Opens a ledger for reading. It takes no lock and writes nothing, so it is safe beside a
    /// writer and on a read-only copy.
    pub fn open(disk: Arc<dyn Disk>) -> Result<Self> {
        match open(disk, Access::Reader, Timeline::Last)? {
            Ok(opened) => Ok(opened.history),
            Err(fault) => Err(fault.into()),
        }
    }
}

/// Opens a ledger. The inner error is damage that leaves nothing to read: record 0 is lost.
pub(crate) fn open(
    disk: Arc<dyn Disk>,
    access: Access,
    kept: Timeline,
) -> Result<Result<Opened, Fault>> {
    let mut files = Files::new(disk, access);
    let firsts = segment_list(&files)?;
    let Some((&last, _)) = firsts.split_last().filter(|_| firsts[0] == 0) else {
        return Ok(Err(Fault::new(0, Rule::Order, format!("{} is missing", log_name(0)))));
    };
    files.apply_journal(last)?;
    let files = &Arc::new(files);
    let mut segments = Vec::new();
    let mut tip = Some(Tip::empty());
    let mut seal = None;
    for pair in firsts.windows(2) {
        let segment;
        (segment, tip, seal) = open_sealed(files, pair[0], pair[1], tip)?;
        segments.push(segment);
        if tip.is_none()
            && let Some(carryover) = Carryover::read(&*files.disk).filter(|it| it.end == pair[1])
        {
            tip = carryover.tip();
            seal = carryover.seal();
        }
    }
    let mut tail = replay_tail(files, last, &tip)?;
    let size = last + tail.table.rows.len() as u64;
    let segment = Segment::growing(files, last, tip, std::mem::take(&mut tail.table));
    *segment.flaws.lock() = std::mem::take(&mut tail.flaws);
    if let Some(fault) = missing_segment(files, last, size)? {
        segment.report(fault);
    }
    segments.push(segment);

    let records = Records { segments: segments.into(), size };
    let timeline = fold_governance(&records, kept)?;
    let Some((_, governance)) = timeline.last().cloned() else {
        let fault = records.segments[0].flaws.lock().fault.clone();
        return Ok(Err(fault.unwrap_or(Fault::new(0, Rule::Order, "the ledger has no records"))));
    };
    let halt = Halt::read(&*files.disk, governance.log_key().name())?;
    let status = match halt {
        Some(Halt::MovedAway { .. }) => Status::Moved,
        Some(Halt::Backup) if is_where_copied_from(&*files.disk)? => Status::BackupInPlace,
        Some(Halt::Backup) => Status::Backup,
        Some(Halt::HistoryLost { .. }) => Status::HistoryLost,
        _ => Status::Original,
    };
    let history = History { records, governance, seal: tail.seal.clone().or(seal), status };
    Ok(Ok(Opened { history, tail, timeline }))
}

/// Notices that the segments after the last are gone. Only a sealed segment is packed, so another
/// must follow. It may have come since the listing.
fn missing_segment(files: &Files, last: u64, size: u64) -> io::Result<Option<Fault>> {
    let is_missing = matches!(*files.content(last)?, Content::Packed(_))
        && numbered(&*files.disk, SEGMENTS, ".log")?.last() == Some(&last);
    Ok(is_missing.then(|| Fault::new(size, Rule::Order, format!("{} is missing", log_name(size)))))
}

/// Refuses a ledger of a format that this release does not know.
pub(crate) fn check_format(disk: &(dyn Disk + 'static)) -> Result<()> {
    let Some(line) = disk.read(FORMAT_FILE)? else { return Ok(()) };
    let line: String = String::from_utf8_lossy(&line).trim().chars().take(40).collect();
    match FORMAT_LINE.trim() {
        known if known == line => Ok(()),
        known => Err(Error::other_format("ledger", &line, known)),
    }
}

/// The first index of each segment, in order.
fn segment_list(files: &Files) -> Result<Vec<u64>> {
    let disk = &*files.disk;
    check_format(disk)?;
    let mut firsts = numbered(disk, SEGMENTS, ".log")?;
    if firsts.is_empty() && !exists(disk)? {
        return Err(Error::new(ErrorKind::NotFound, "there is no ledger"));
    }
    // A sealed segment whose log is gone keeps its place by its index, so the others stay whole.
    for first in numbered(disk, INDEXES, ".index")? {
        if let Err(place) = firsts.binary_search(&first)
            && place < firsts.len()
            && stored_summary(files, first)?.is_some_and(|summary| summary.end <= firsts[place])
        {
            firsts.insert(place, first);
        }
    }
    if firsts.first().is_some_and(|first| *first > 0) && Carryover::read(disk).is_some() {
        firsts.insert(0, 0);
    }
    Ok(firsts)
}

/// The summary in a segment's index file, of whichever release.
fn stored_summary(files: &Files, first: u64) -> io::Result<Option<Summary>> {
    let Some(index) = found(files.index(first))? else { return Ok(None) };
    Ok(index.summary.clone().filter(|summary| summary.first == first))
}

/// Opens a sealed segment, and returns it with the tip and the checkpoint at its end.
pub(crate) fn open_sealed(
    files: &Arc<Files>,
    first: u64,
    end: u64,
    start: Option<Tip>,
) -> io::Result<(Arc<Segment>, Option<Tip>, Option<Seal>)> {
    let summary = stored_summary(files, first)?.filter(|summary| summary.end == end);
    if let Some(summary) = &summary
        && summary.is_current()
        && found(files.disk.size_of(&log_name(first)))? == Some(summary.log_bytes)
        && let (Some(tip), Some(seal)) = (summary.tip(), summary.seal())
    {
        return Ok((Segment::unloaded(files, start, summary.clone()), Some(tip), Some(seal)));
    }
    let bounds = Bounds::whole(first, Some(end), start.clone());
    let replayed = replay(files, bounds, &mut Unaudited)?;
    let (tip, seal) = match (&replayed.tip, summary) {
        // Damage has broken the chain, and the index still knows where it led.
        (None, Some(summary)) => (summary.tip(), summary.seal()),
        _ => (replayed.tip.clone(), replayed.seal.clone()),
    };
    Ok((Segment::rebuilt(files, first, start, replayed), tip, seal))
}

fn replay_tail(files: &Files, first: u64, start: &Option<Tip>) -> io::Result<Replayed> {
    let read = || replay(files, Bounds::whole(first, None, start.clone()), &mut Unaudited);
    let replayed = read()?;
    // A read that overlaps a writer's recovery can see a mix of two states. Damage stays.
    let is_flawed = replayed.flaws.fault.is_some() || !replayed.flaws.missing.is_empty();
    if is_flawed && files.access == Access::Reader { read() } else { Ok(replayed) }
}

/// Governance, as far as its records have been applied.
struct Fold {
    kept: Timeline,
    timeline: Vec<(u64, Governance)>,
    /// The records that broke a rule, and were left out.
    faults: Vec<Fault>,
}

impl Fold {
    fn new(kept: Timeline) -> Self {
        Self { kept, timeline: Vec::new(), faults: Vec::new() }
    }

    fn apply(&mut self, record: &Record) {
        let next = match self.timeline.last() {
            Some((_, before)) => before.after(record.index, &record.header, record.ledger_time),
            None if record.index == 0 => Governance::genesis(&record.header),
            None => return,
        };
        match next {
            Ok(next) => {
                if self.kept == Timeline::Last {
                    self.timeline.clear();
                }
                self.timeline.push((record.index, next));
            }
            Err(denial) => self.faults.push(Fault::new(record.index, Rule::Governance, denial)),
        }
    }
}

/// The state after each governance record, or only after the last.
fn fold_governance(records: &Records, kept: Timeline) -> Result<Vec<(u64, Governance)>> {
    let mut fold = Fold::new(kept);
    records.scan_governance(0..u64::MAX, |record| fold.apply(&record))?;
    // Only that scan shows which segments are damaged.
    if records.damaged_sealed().next().is_some() {
        fold = Fold::new(kept);
        for record in records.governance_despite_damage(0..u64::MAX)? {
            fold.apply(&record);
        }
    }
    for fault in fold.faults {
        records.locate(fault.index).0.report(fault);
    }
    Ok(fold.timeline)
}
