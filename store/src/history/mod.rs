//! The ledger at one size, as queries, proofs and the writer read it.

pub(crate) mod batches;
mod damage;
mod governance;
pub(crate) mod log_view;
pub(crate) mod open;
mod packing;
mod proofs;
pub(crate) mod records;
mod sealed_log;

use std::sync::Arc;

use deedbook_proto::{
    checkpoint::{Checkpoint, SignedCheckpoint},
    error::ErrorKind,
    v1::Header,
};
use deedbook_query::{
    Part, QueryError, Record, Scan, Snapshot, Stretch, Visit,
    governance::Governance,
    index::{Manner, Term},
};
use itertools::Itertools;
use prost::Message;
use records::{Records, places, unreadable};

use crate::{
    fault::Fault,
    index::table::{STRETCH_NUMBERS, Span, stream_term_of},
    log::{
        frame::Seal,
        names::{ASIDE, ASIDE_SUFFIX},
    },
    segment::{Segment, files::Files, replay::is_zeros},
};

/// A snapshot that is cheap to clone. Records that arrive later never show in it.
#[derive(Clone)]
pub struct History {
    pub(crate) records: Records,
    pub(crate) governance: Governance,
    pub(crate) seal: Option<Seal>,
    pub(crate) status: Status,
}

/// Whether a folder holds the ledger itself, or one that may have gone on elsewhere.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Original,
    Moved,
    Backup,
    /// A backup that lies where its original was, and so would be taken for that.
    BackupInPlace,
    /// It has lost its later records, and no succession says so yet.
    HistoryLost,
}

impl History {
    /// The latest checkpoint. It covers every acknowledged record, except after a power cut that
    /// no writer has yet recovered from.
    pub fn checkpoint(&self) -> Option<SignedCheckpoint> {
        self.seal.as_ref().map(|seal| signed_checkpoint(&self.governance, seal))
    }

    /// Whether this is a backup that has not been restored.
    pub fn is_backup(&self) -> bool {
        matches!(self.status, Status::Backup | Status::BackupInPlace)
    }

    pub(crate) fn files(&self) -> &Arc<Files> {
        &self.records.segments[0].files
    }

    /// The index of the first record that is not sealed.
    pub fn tail_start(&self) -> u64 {
        self.records.tail().first
    }

    /// The first index and the last checkpoint of each sealed segment.
    pub fn sealed_segments(&self) -> Vec<(u64, SignedCheckpoint)> {
        let entry = |segment: &Arc<Segment>| {
            Some((segment.first, signed_checkpoint(&self.governance, &segment.last_seal()?)))
        };
        self.records.segments.iter().filter_map(entry).collect()
    }

    /// Visits as much of the span at `index` as this snapshot has. The tail may have grown since.
    fn visit_span(&self, span: Span, index: u64, visit: &mut dyn FnMut(Stretch)) {
        let count = u64::from(span.count).min(self.size().saturating_sub(index));
        if count > 0 {
            visit(Stretch { stream: span.stream.0, first: span.first, index, count });
        }
    }

    /// Fails if this process has rewritten the segment for an erasure that this snapshot lacks.
    /// What that took is no damage, and an answer without it would be wrong.
    fn require_current(&self, segment: &Segment) -> Result<(), QueryError> {
        if segment.is_outdated_at(self.size()) { Err(QueryError::Outdated) } else { Ok(()) }
    }

    /// Fails if another process has stored an erasure that this snapshot lacks. This is slow, so it
    /// is asked only when a segment seems changed.
    fn require_no_erasure_by_others(&self) -> Result<(), QueryError> {
        let files = self.files();
        let look = || match History::open(files.disk.clone()) {
            Ok(now) => Ok(now.governance.last_erasure()),
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                Err(QueryError::Unreachable(error.to_string()))
            }
            Err(_) => Ok(None),
        };
        if files.erasure_by_others(look)? >= Some(self.size()) {
            Err(QueryError::Outdated)
        } else {
            Ok(())
        }
    }
}

pub(crate) fn signed_checkpoint(governance: &Governance, seal: &Seal) -> SignedCheckpoint {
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
            self.visit_span(span, index, visit);
        }
        Ok(())
    }

    fn stretches_from(
        &self,
        record: &Record,
        visit: &mut dyn FnMut(Stretch),
    ) -> Result<(), QueryError> {
        let header = &record.header;
        let stream = stream_term_of(&header.key, &header.stream);
        let spans = self.records.spans_of(stream, &(header.number..u64::MAX));
        for (span, index) in spans.map_err(unreadable)? {
            self.visit_span(span, index, visit);
        }
        Ok(())
    }

    fn ledger_times(&self, visit: &mut dyn FnMut(u64, i64)) -> Result<(), QueryError> {
        for (segment, held) in self.records.ranges() {
            let count = (held.end - held.start) as usize;
            for commit in segment.with_table(|table| table.commits(count)).map_err(unreadable)? {
                visit(held.start + u64::from(commit.first_ordinal), commit.time);
            }
        }
        Ok(())
    }

    fn unreconciled_size(&self) -> Option<u64> {
        if matches!(self.status, Status::BackupInPlace | Status::HistoryLost) {
            return Some(self.size());
        }
        self.governance.unreconciled().map(|loss| loss.index)
    }

    fn may_be_broken(&self, records: &[Record]) -> Result<bool, QueryError> {
        let numbered = |Record { header, .. }: &Record| {
            let numbers = [header.number.saturating_sub(1), header.number];
            numbers.map(|number| (stream_term_of(&header.key, &header.stream), number))
        };
        let wanted = records.iter().flat_map(numbered).sorted_unstable().dedup().collect_vec();
        let stretch = |(stream, number): &(Term, u64)| (*stream, number / STRETCH_NUMBERS);
        for near in wanted.chunk_by(|a, b| stretch(a) == stretch(b)) {
            let (stream, least) = near[0];
            let (_, most) = near[near.len() - 1];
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
        let moved = (self.status == Status::Moved).then(|| moved.to_owned());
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
            self.require_current(segment)?;
            self.require_no_erasure_by_others()?;
        }
        Ok(Part::Salted(bytes.into()))
    }

    fn note_altered(&self, index: u64, number: usize) {
        self.files()
            .altered_content
            .lock()
            .get_or_insert_with(|| damage::altered_part(index, number));
    }

    fn touches(&self, index: u64, visit: &mut dyn FnMut(&str, Manner)) -> Result<(), QueryError> {
        let (segment, ordinal) = self.records.locate(index);
        segment.with_table(|table| table.touches(ordinal, visit)).map_err(unreadable)?;
        self.require_current(segment)?;
        if segment.has_changed() {
            self.require_no_erasure_by_others()?;
        }
        Ok(())
    }

    fn torn_writes(&self) -> Result<Vec<(String, Vec<u8>)>, QueryError> {
        let disk = &self.files().disk;
        let mut writes = Vec::new();
        let names = disk.list(ASIDE).map_err(unreadable)?;
        // Also the temporary file of a crash while one was set aside.
        for name in names.into_iter().filter(|name| name.contains(ASIDE_SUFFIX)) {
            if let Some(bytes) = disk.read(&format!("{ASIDE}/{name}")).map_err(unreadable)? {
                writes.push((name, bytes));
            }
        }
        Ok(writes)
    }

    fn purged_size(&self) -> Result<Option<u64>, QueryError> {
        self.finished_size().map(Some).map_err(unreadable)
    }
}
