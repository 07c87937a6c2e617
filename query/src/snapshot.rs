//! The one seam between meaning and storage.

use std::ops::{ControlFlow, Range};

use bytes::Bytes;
use deedbook_proto::{
    Hash, KeyId,
    checkpoint::SignedCheckpoint,
    hash,
    leaf::Standing,
    v1::{Flag, Header, Kind},
};

use crate::{
    QueryError,
    export::Withheld,
    governance::Governance,
    index::{Manner, Tags, Term},
};

/// A stored record without its content.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub index: u64,
    pub ledger_time: i64,
    pub standing: Standing,
    /// The header as it was signed.
    pub encoded: Bytes,
    pub header: Header,
}

impl Record {
    pub fn hash(&self) -> Hash {
        hash::header(&self.encoded)
    }

    /// The producer's time, or the ledger's where it gave none.
    pub fn time(&self) -> i64 {
        if self.header.time == 0 { self.ledger_time } else { self.header.time }
    }

    pub fn key(&self) -> Option<KeyId> {
        KeyId::from_slice(&self.header.key)
    }

    /// The ledger size that its producer knew, which cannot be more than it met on arrival.
    pub(crate) fn seen(&self) -> u64 {
        self.header.seen.min(self.index)
    }

    pub(crate) fn shares_stream(&self, other: &Self) -> bool {
        self.header.key == other.header.key && self.header.stream == other.header.stream
    }

    pub(crate) fn is_untrusted_input(&self) -> bool {
        self.header.kind() == Kind::Context && self.header.has(Flag::Untrusted)
    }
}

/// Consecutive numbers of one stream, at consecutive indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stretch {
    /// A hash of the key and the stream's id.
    pub stream: u64,
    /// The first record's number and index.
    pub first: u64,
    pub index: u64,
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

/// Which records a scan must visit. It may visit others among `indexes` too.
#[derive(Clone)]
#[non_exhaustive]
pub struct Scan<'a> {
    /// A record has all of these.
    pub terms: &'a [Term],
    pub tags: Tags,
    /// A record touches this normal URI or something below it.
    pub within: Option<&'a str>,
    /// Bounds on [`Record::time`].
    pub time: Range<i64>,
    pub indexes: Range<u64>,
    pub newest_first: bool,
    /// Says of an index that the visitor has the record already, so that it need not be read.
    pub is_known: Option<&'a dyn Fn(u64) -> bool>,
}

impl<'a> Scan<'a> {
    pub fn terms(terms: &'a [Term]) -> Self {
        Self {
            terms,
            tags: Tags::ALL,
            within: None,
            time: i64::MIN..i64::MAX,
            indexes: 0..u64::MAX,
            newest_first: false,
            is_known: None,
        }
    }
}

/// What a scan's visitor answers.
pub type Visit = Result<ControlFlow<()>, QueryError>;

/// A ledger at one size. Records that arrive later never show.
pub trait Snapshot {
    fn size(&self) -> u64;

    fn governance(&self) -> &Governance;

    /// The latest checkpoint, which covers every acknowledged record.
    fn checkpoint(&self) -> Option<SignedCheckpoint>;

    /// Visits the stretches of every stream, by stream and then by number.
    fn stretches(&self, visit: &mut dyn FnMut(Stretch)) -> Result<(), QueryError>;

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

    /// None unless it is a bundle whose filter left some content out.
    fn withheld(&self) -> Option<&Withheld> {
        None
    }

    /// Visits records in index order. The visitor may call this snapshot again.
    fn scan(&self, scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit) -> Result<(), QueryError>;

    fn part(&self, index: u64, number: usize) -> Result<Part, QueryError>;

    /// Visits the touches that were indexed for a record.
    fn touches(&self, index: u64, visit: &mut dyn FnMut(&str, Manner)) -> Result<(), QueryError>;
}
