//! The one seam between meaning and storage.

use std::ops::ControlFlow;

use bytes::Bytes;
use deedbook_proto::checkpoint::SignedCheckpoint;

use crate::{
    engine::withheld::Withheld,
    error::QueryError,
    model::{
        governance::Governance,
        index::Manner,
        record::Record,
        scan::{Scan, Visit},
    },
};

/// Consecutive numbers of one stream, at consecutive indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stretch {
    /// A hash of the key and the stream's id.
    pub stream: u64,
    /// The first record's number in its stream.
    pub first: u64,
    /// The first record's index.
    pub index: u64,
    /// How many records it has.
    pub count: u64,
}

/// A content part as the store has it, not yet checked against its commitment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// The salt, then the bytes.
    Salted(Bytes),
    /// Left out of an export.
    Withheld,
    /// Erased or lost: governance tells which.
    Absent,
}

/// A ledger at one size. Records that arrive later never show.
pub trait Snapshot: Sync {
    /// How many records it has.
    fn size(&self) -> u64;

    /// The keys, tokens, controls and erasures as of its last record.
    fn governance(&self) -> &Governance;

    /// The latest checkpoint, which covers every acknowledged record.
    fn checkpoint(&self) -> Option<SignedCheckpoint>;

    /// Visits the stretches of every stream, by stream and then by number.
    fn stretches(&self, visit: &mut dyn FnMut(Stretch)) -> Result<(), QueryError>;

    /// Visits the stretches of one record's stream. It may leave out those before that record.
    fn stretches_from(
        &self,
        record: &Record,
        visit: &mut dyn FnMut(Stretch),
    ) -> Result<(), QueryError> {
        let mut stream = None;
        self.stretches(&mut |stretch| {
            if (stretch.index..stretch.index + stretch.count).contains(&record.index) {
                stream = Some(stretch.stream);
            }
            if stream == Some(stretch.stream) {
                visit(stretch);
            }
        })
    }

    /// Visits, in order, the index and ledger time of each record that may have another ledger time
    /// than the one before it.
    fn ledger_times(&self, visit: &mut dyn FnMut(u64, i64)) -> Result<(), QueryError> {
        self.scan(&Scan::terms(&[]), &mut |record| {
            visit(record.index, record.ledger_time);
            Ok(ControlFlow::Continue(()))
        })
    }

    /// The index below which content may have been erased in a history that this ledger has lost.
    /// No answer and no export shows that content.
    fn unreconciled_size(&self) -> Option<u64> {
        None
    }

    /// False only if each record's stream holds its number, and the one before, exactly once.
    fn may_be_broken(&self, _records: &[Record]) -> Result<bool, QueryError> {
        Ok(true)
    }

    /// One sentence for each place that cannot be read, and is left out of every scan.
    fn damage(&self) -> Vec<String>;

    /// The erasures below this index have left the files. None if the snapshot has no such files.
    fn purged_size(&self) -> Result<Option<u64>, QueryError> {
        Ok(None)
    }

    /// The name and the bytes of each write that was set aside after a crash.
    fn torn_writes(&self) -> Result<Vec<(String, Vec<u8>)>, QueryError> {
        Ok(Vec::new())
    }

    /// None unless it is a bundle whose filter left some content out.
    fn withheld(&self) -> Option<&Withheld> {
        None
    }

    /// Visits records in index order. The visitor may call this snapshot again.
    fn scan(&self, scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit) -> Result<(), QueryError>;

    /// Reads a record's content part. Part 0 is its details, and the rest are attachments.
    fn part(&self, index: u64, number: usize) -> Result<Part, QueryError>;

    /// Hears that a part which it gave does not match its commitment.
    fn note_altered(&self, _index: u64, _number: usize) {}

    /// Visits the touches that were indexed for a record.
    fn touches(&self, index: u64, visit: &mut dyn FnMut(&str, Manner)) -> Result<(), QueryError>;
}
