//! Reading records by their index, their stream or their terms.

use std::{
    io,
    ops::{ControlFlow, Range},
    sync::Arc,
};

use bytes::Bytes;
use deedbook_proto::{Hash, batch::Envelope, hash, v1::Header};
use deedbook_query::{QueryError, Record, Scan, Visit, index::Term};
use itertools::Itertools;
use prost::Message;
use smallvec::SmallVec;

use crate::{
    disk::local::is_exhaustion,
    fault::{Fault, Rule},
    index::{
        layout::ancestor_term,
        table::{Row, STRETCH_NUMBERS, Span, stream_term, stretch_terms},
    },
    log::{frame::StoredRecord, names::log_name},
    segment::Segment,
};

/// A gap between two wanted slots up to this size is cheaper to read than to skip.
const GAP_BYTES_MAX: u32 = 3 << 10;
const WINDOW_BYTES_MAX: u32 = 64 << 10;
/// How many rows a scan takes from the index at once.
const ROWS_AT_ONCE: usize = 128;

/// The records of a ledger, without what governance makes of them.
#[derive(Clone)]
pub(crate) struct Records {
    /// Never empty. The last is the tail.
    pub(crate) segments: Arc<[Arc<Segment>]>,
    pub(crate) size: u64,
}

/// Tells a failure that may pass from one that suggests damage.
pub(crate) fn unreadable(error: io::Error) -> QueryError {
    if error.kind() == io::ErrorKind::NotConnected || is_exhaustion(&error) {
        QueryError::Unreachable(error.to_string())
    } else {
        QueryError::Unreadable(error.to_string())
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

    /// The segment that is being written.
    pub fn tail(&self) -> &Segment {
        self.locate(u64::MAX).0
    }

    /// The segment of a record, and its ordinal there.
    pub(crate) fn locate(&self, index: u64) -> (&Segment, usize) {
        let after = self.segments.partition_point(|segment| segment.first <= index);
        let segment = &self.segments[after.saturating_sub(1)];
        (segment, index.wrapping_sub(segment.first) as usize)
    }

    pub(crate) fn slot(&self, index: u64) -> io::Result<Option<(Row, StoredRecord)>> {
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

    pub(crate) fn spans_of(
        &self,
        stream: Term,
        numbers: &Range<u64>,
    ) -> io::Result<Vec<(Span, u64)>> {
        let terms: SmallVec<[Term; 3]> = if numbers.end - numbers.start <= 2 * STRETCH_NUMBERS {
            stretch_terms(stream, numbers).collect()
        } else {
            [stream].into_iter().collect()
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

pub(super) fn places(row: &Row, record: &StoredRecord) -> impl Iterator<Item = Range<u64>> {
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
        let offset = row.slot_offset;
        let file = log_name(segment.first);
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
            let index = segment.first + u64::from(*ordinal);
            let ordinal = usize::from(*ordinal);
            Some((index, table.row(ordinal)?, table.commit_of(ordinal)?.time))
        };
        ordinals.iter().filter_map(row).collect::<Vec<_>>()
    });
    let rows = rows.map_err(unreadable)?;
    let log = segment.files.log(segment.first).map_err(unreadable)?;
    let mut held = 0..0;
    let mut bytes = Bytes::new();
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
