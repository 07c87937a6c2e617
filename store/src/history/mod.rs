//! The ledger at one size, as queries, proofs and the writer read it.

pub(crate) mod batches;
pub(crate) mod log_view;
pub(crate) mod open;
mod packing;
mod proofs;
mod sealed_log;

use std::{
    io,
    ops::{ControlFlow, Range},
    sync::Arc,
};

use bytes::Bytes;
use deedbook_proto::{
    Hash,
    batch::Envelope,
    checkpoint::{Checkpoint, SignedCheckpoint},
    error::ErrorKind,
    hash,
    v1::Header,
};
use deedbook_query::{
    Part, QueryError, Record, Scan, Snapshot, Stretch, Visit,
    governance::Governance,
    index::{Manner, Term},
};
use itertools::Itertools;
use prost::Message;
use smallvec::SmallVec;

use crate::{
    fault::{Fault, Rule},
    index::{
        layout::ancestor_term,
        table::{Row, STRETCH_NUMBERS, Span, stream_term, stream_term_of, stretch_terms},
    },
    log::{
        frame::{Seal, StoredRecord},
        names::log_name,
    },
    segment::{Segment, files::Files, replay::is_zeros},
};

/// A gap between two wanted slots up to this size is cheaper to read than to skip.
const GAP_BYTES_MAX: u32 = 3 << 10;
const WINDOW_BYTES_MAX: u32 = 64 << 10;
/// How many rows a scan takes from the index at once.
const ROWS_AT_ONCE: usize = 128;

/// The records of a ledger, without what governance makes of them.
#[derive(Clone)]
pub struct Records {
    /// Never empty. The last is the tail.
    pub(crate) segments: Arc<[Arc<Segment>]>,
    pub(crate) size: u64,
}

/// A snapshot that is cheap to clone. Records that arrive later never show in it.
#[derive(Clone)]
pub struct History {
    pub records: Records,
    pub(crate) governance: Governance,
    pub(crate) seal: Option<Seal>,
    /// Whether the ledger has gone on elsewhere.
    pub(crate) was_moved: bool,
}

fn unreadable(error: io::Error) -> QueryError {
    match error.kind() {
        io::ErrorKind::NotConnected => QueryError::Unreachable(error.to_string()),
        _ => QueryError::Unreadable(error.to_string()),
    }
}

impl Records {
    /// Each segment with the indexes that it should hold.
    pub(crate) fn ranges(&self) -> impl DoubleEndedIterator<Item = (&Segment, Range<u64>)> {
        self.segments.iter().enumerate().map(|(number, segment)| {
            let end = self.segments.get(number + 1).map_or(self.size, |next| next.first);
            (&**segment, segment.first..end)
        })
    }

    /// The segment of a record, and its ordinal there.
    pub(crate) fn locate(&self, index: u64) -> (&Segment, usize) {
        let after = self.segments.partition_point(|segment| segment.first <= index);
        let segment = &self.segments[after.saturating_sub(1)];
        (segment, index.wrapping_sub(segment.first) as usize)
    }

    fn slot(&self, index: u64) -> io::Result<Option<(Row, StoredRecord)>> {
        let (segment, ordinal) = self.locate(index);
        let row = segment.with_table(|table| table.row(ordinal))?;
        let Some(row) = row.filter(|row| row.slot_length > 0) else { return Ok(None) };
        let bytes = segment.files.log(segment.first)?.read(slot_range(&row))?;
        Ok(open_slot(segment, index, &row, bytes.into()).map(|record| (row, record)))
    }

    /// Where each of a record's parts lies in its segment's content.
    pub(crate) fn places(&self, index: u64) -> io::Result<Vec<Range<u64>>> {
        Ok(self.slot(index)?.iter().flat_map(|(row, record)| places(row, record)).collect())
    }

    pub(crate) fn header(&self, index: u64) -> io::Result<Option<Header>> {
        Ok(self.slot(index)?.and_then(|(_, record)| Header::decode(record.header).ok()))
    }

    pub fn header_hash(&self, index: u64) -> io::Result<Hash> {
        match self.slot(index)? {
            Some((_, record)) => Ok(hash::header(&record.header)),
            None => Err(io::Error::other(format!("record {index} is damaged"))),
        }
    }

    /// The stored spans of a batch's stream that hold any of `numbers`, each with its first index.
    pub(crate) fn spans(
        &self,
        envelope: &Envelope,
        numbers: &Range<u64>,
    ) -> io::Result<Vec<(Span, u64)>> {
        self.spans_of(stream_term(envelope), numbers)
    }

    fn spans_of(&self, stream: Term, numbers: &Range<u64>) -> io::Result<Vec<(Span, u64)>> {
        let terms: SmallVec<[Term; 3]> = match numbers.end - numbers.start <= 2 * STRETCH_NUMBERS {
            true => stretch_terms(stream, numbers).collect(),
            false => [stream].into_iter().collect(),
        };
        let mut found = Vec::new();
        for segment in self.segments.iter() {
            if terms.iter().any(|term| segment.may_hold(&[*term], &(i64::MIN..i64::MAX))) {
                let spans = segment.with_table(|table| table.spans(stream, numbers))?;
                found.extend(
                    spans.iter().map(|span| (*span, segment.first + u64::from(span.ordinal))),
                );
            }
        }
        Ok(found)
    }

    /// Every span with its first index, by stream and then by number.
    pub(crate) fn sorted_spans(&self) -> io::Result<impl Iterator<Item = (Span, u64)>> {
        let of_segments = self.segments.iter().map(|segment| {
            let first = segment.first;
            Ok(segment.sorted_spans()?.map(move |span| (span, first + u64::from(span.ordinal))))
        });
        Ok(of_segments.collect::<io::Result<Vec<_>>>()?.into_iter().kmerge())
    }

    /// For each of a batch's records, the index at which it is already stored.
    pub fn stored_at(&self, envelope: &Envelope, hashes: &[Hash]) -> io::Result<Vec<Option<u64>>> {
        let mut indexes = vec![None; hashes.len()];
        for (span, first_index) in self.spans(envelope, &(envelope.first..envelope.end()))? {
            for number in span.first.max(envelope.first)..span.end().min(envelope.end()) {
                let position = (number - envelope.first) as usize;
                let index = first_index + (number - span.first);
                if indexes[position].is_none() && self.header_hash(index)? == hashes[position] {
                    indexes[position] = Some(index);
                }
            }
        }
        Ok(indexes)
    }

    pub(crate) fn scan(
        &self,
        scan: &Scan,
        visit: &mut dyn FnMut(Record) -> Visit,
    ) -> Result<(), QueryError> {
        let below = scan.within.and_then(ancestor_term);
        let terms: SmallVec<[Term; 6]> = scan.terms.iter().copied().chain(below).collect();
        let mut ranges = self.ranges();
        while let Some((segment, held)) =
            if scan.newest_first { ranges.next_back() } else { ranges.next() }
        {
            let wanted = held.start.max(scan.indexes.start)..held.end.min(scan.indexes.end);
            if wanted.is_empty() || !segment.may_hold(&terms, &scan.time) {
                continue;
            }
            let ordinals = (wanted.start - held.start) as usize..(wanted.end - held.start) as usize;
            let mut ordinals =
                segment.with_table(|table| table.select(scan, ordinals)).map_err(unreadable)?;
            if scan.newest_first {
                ordinals.reverse();
            }
            for some in ordinals.chunks(ROWS_AT_ONCE) {
                if visit_records(segment, some, scan, visit)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

fn places(row: &Row, record: &StoredRecord) -> impl Iterator<Item = Range<u64>> {
    let mut place = 0..u64::from(row.content_offset);
    record.part_lengths.iter().map(move |length| {
        place = place.end..place.end + u64::from(*length);
        place.clone()
    })
}

fn slot_range(row: &Row) -> Range<u64> {
    row.slot_offset.into()..u64::from(row.slot_offset) + u64::from(row.slot_length)
}

fn open_slot(segment: &Segment, index: u64, row: &Row, mut bytes: Bytes) -> Option<StoredRecord> {
    let record = StoredRecord::take(&mut bytes, row.slot_offset.into(), index);
    if record.is_none() {
        let (offset, file) = (row.slot_offset, log_name(segment.first));
        let place = format!("the log is damaged, at byte {offset} of {file}");
        segment.report(Fault::new(index, Rule::Checksum, place));
    }
    record
}

/// The stretch of log to read for the first of `rows`, and for those close behind it.
fn window(rows: &[(u64, Row, i64)]) -> Range<u64> {
    let mut window = slot_range(&rows[0].1);
    for next in rows[1..].iter().map(|(_, row, _)| slot_range(row)) {
        let is_near =
            next.start.checked_sub(window.end).is_some_and(|gap| gap <= GAP_BYTES_MAX.into());
        if !is_near || next.end - window.start > WINDOW_BYTES_MAX.into() {
            break;
        }
        window.end = next.end;
    }
    window
}

fn visit_records(
    segment: &Segment,
    ordinals: &[u16],
    scan: &Scan,
    visit: &mut dyn FnMut(Record) -> Visit,
) -> Visit {
    let rows = segment.with_table(|table| {
        let row = |ordinal: &u16| {
            let (index, ordinal) = (segment.first + u64::from(*ordinal), usize::from(*ordinal));
            Some((index, table.row(ordinal)?, table.commit_of(ordinal)?.time))
        };
        ordinals.iter().filter_map(row).collect::<Vec<_>>()
    });
    let rows = rows.map_err(unreadable)?;
    let log = segment.files.log(segment.first).map_err(unreadable)?;
    let (mut held, mut bytes) = (0..0, Bytes::new());
    for (position, (index, row, ledger_time)) in rows.iter().enumerate() {
        if scan.is_known.is_some_and(|is_known| is_known(*index)) {
            continue;
        }
        let slot = slot_range(row);
        if slot.start < held.start || slot.end > held.end {
            held = window(&rows[position..]);
            bytes = log.read(held.clone()).map_err(unreadable)?.into();
        }
        let from = bytes.len().min((slot.start - held.start) as usize);
        let Some(stored) = open_slot(segment, *index, row, bytes.slice(from..)) else { continue };
        let header = Header::decode(stored.header.clone())
            .map_err(|error| QueryError::Unreadable(format!("record {index}: {error}")))?;
        let record = Record {
            index: *index,
            ledger_time: *ledger_time,
            standing: row.standing,
            encoded: stored.header,
            header,
        };
        if visit(record)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

impl History {
    /// The latest checkpoint. It covers every acknowledged record, except after a power cut that
    /// no writer has yet recovered from.
    pub fn checkpoint(&self) -> Option<SignedCheckpoint> {
        self.seal.as_ref().map(|seal| signed_checkpoint(&self.governance, seal))
    }

    pub(crate) fn files(&self) -> &Arc<Files> {
        &self.records.segments[0].files
    }

    /// The index of the first record that is not sealed.
    pub fn tail_start(&self) -> u64 {
        self.records.locate(u64::MAX).0.first
    }

    /// The first index and the last checkpoint of each sealed segment.
    pub fn sealed_segments(&self) -> Vec<(u64, SignedCheckpoint)> {
        let entry = |segment: &Arc<Segment>| {
            Some((segment.first, signed_checkpoint(&self.governance, &segment.last_seal()?)))
        };
        self.records.segments.iter().filter_map(entry).collect()
    }

    /// What a later erasure took is no damage, and an answer without it would be wrong. Another
    /// process's erasure is looked for only if the segment `seems_changed`.
    fn require_current(&self, segment: &Segment, seems_changed: bool) -> Result<(), QueryError> {
        let files = &segment.files;
        let look = || match History::open(files.disk.clone()) {
            Ok(now) => Ok(now.governance.last_erasure()),
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                Err(QueryError::Unreachable(error.to_string()))
            }
            Err(_) => Ok(None),
        };
        let is_outdated = segment.is_outdated_at(self.size())
            || (seems_changed && files.erasure_by_others(look)? >= Some(self.size()));
        if is_outdated { Err(QueryError::Outdated) } else { Ok(()) }
    }

    /// The first of these parts that is gone with no erasure record.
    pub(crate) fn unexplained(&self, missing: &[(u64, Vec<usize>)]) -> Option<Fault> {
        missing.iter().find_map(|(index, parts)| {
            let header = match self.records.header(*index) {
                Ok(header) => header.unwrap_or_default(),
                Err(error) => {
                    let what = format!("cannot tell whether its content was erased: {error}");
                    return Some(Fault::new(*index, Rule::Content, what));
                }
            };
            let part =
                parts.iter().find(|part| !self.governance.is_erased(*index, &header, **part))?;
            let what = format!("content part {part} is missing or altered, with no erasure record");
            Some(Fault::new(*index, Rule::Content, what))
        })
    }

    /// For an answer that would be wrong if it had missed a record.
    pub fn require_undamaged(&self) -> deedbook_proto::error::Result<()> {
        self.faults()
            .first()
            .map_or(Ok(()), |fault| Err(deedbook_proto::error::Error::damaged(fault)))
    }

    /// New records rest on every log and on the tail's content, but not on sealed content.
    pub(crate) fn fault_under_new_records(&self) -> Option<Fault> {
        let in_a_log = self.records.segments.iter().find_map(|it| it.flaws.lock().fault.clone());
        let missing = self.records.locate(u64::MAX).0.flaws.lock().missing.clone();
        in_a_log.or_else(|| self.unexplained(&missing))
    }

    /// The damage met so far, at most one fault of each sort for each segment.
    pub fn faults(&self) -> Vec<Fault> {
        let of_segment = |segment: &Arc<Segment>| {
            let flaws = segment.flaws.lock().clone();
            flaws.fault.into_iter().chain(self.unexplained(&flaws.missing))
        };
        self.records.segments.iter().flat_map(of_segment).collect()
    }
}

pub fn signed_checkpoint(governance: &Governance, seal: &Seal) -> SignedCheckpoint {
    let key = governance.log_key_at(seal.size);
    Checkpoint { origin: key.name().to_owned(), size: seal.size, root: seal.root }
        .with_signature(key, &seal.signature)
}

impl Snapshot for History {
    fn size(&self) -> u64 {
        self.records.size
    }

    fn governance(&self) -> &Governance {
        &self.governance
    }

    fn checkpoint(&self) -> Option<SignedCheckpoint> {
        History::checkpoint(self)
    }

    fn stretches(&self, visit: &mut dyn FnMut(Stretch)) -> Result<(), QueryError> {
        for (span, index) in self.records.sorted_spans().map_err(unreadable)? {
            // The tail may have grown since this snapshot was taken.
            let count = u64::from(span.count).min(self.size().saturating_sub(index));
            if count > 0 {
                visit(Stretch { stream: span.stream.0, first: span.first, index, count });
            }
        }
        Ok(())
    }

    fn may_be_broken(&self, records: &[Record]) -> Result<bool, QueryError> {
        let numbered = |Record { header, .. }: &Record| {
            let numbers = [header.number.saturating_sub(1), header.number];
            numbers.map(|number| (stream_term_of(&header.key, &header.stream), number))
        };
        let wanted = records.iter().flat_map(numbered).sorted_unstable().dedup().collect_vec();
        let stretch = |(stream, number): &(Term, u64)| (*stream, number / STRETCH_NUMBERS);
        for near in wanted.chunk_by(|a, b| stretch(a) == stretch(b)) {
            let ((stream, least), (_, most)) = (near[0], near[near.len() - 1]);
            let spans = self.records.spans_of(stream, &(least..most.saturating_add(1)));
            let spans = spans.map_err(unreadable)?;
            let copies = |number: u64| {
                let holds = |(span, index): &&(Span, u64)| {
                    (span.first..span.end()).contains(&number)
                        && index + (number - span.first) < self.size()
                };
                spans.iter().filter(holds).count()
            };
            if near.iter().any(|(_, number)| copies(*number) != 1) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn damage(&self) -> Vec<String> {
        let moved = "this ledger was moved elsewhere, and what was recorded since is not here";
        let moved = self.was_moved.then(|| moved.to_owned());
        self.faults().iter().map(Fault::to_string).chain(moved).collect()
    }

    fn scan(&self, scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit) -> Result<(), QueryError> {
        self.records.scan(scan, visit)
    }

    fn part(&self, index: u64, number: usize) -> Result<Part, QueryError> {
        let slot = self.records.slot(index).map_err(unreadable)?;
        let Some((row, record)) = slot else { return Ok(Part::Absent) };
        let Some(place) = places(&row, &record).nth(number) else { return Ok(Part::Absent) };
        if self.governance.has_erasures() {
            let header = Header::decode(record.header).unwrap_or_default();
            if self.governance.is_erased(index, &header, number) {
                return Ok(Part::Absent);
            }
        }
        let (segment, _) = self.records.locate(index);
        let bytes = segment.files.read_content(segment.first, place).map_err(unreadable)?;
        if is_zeros(&bytes) {
            self.require_current(segment, true)?;
        }
        Ok(Part::Salted(bytes.into()))
    }

    fn touches(&self, index: u64, visit: &mut dyn FnMut(&str, Manner)) -> Result<(), QueryError> {
        let (segment, ordinal) = self.records.locate(index);
        segment.with_table(|table| table.touches(ordinal, visit)).map_err(unreadable)?;
        self.require_current(segment, segment.has_changed())
    }

    fn purged_size(&self) -> Result<Option<u64>, QueryError> {
        self.finished_size().map(Some).map_err(unreadable)
    }
}
