//! The one seam between meaning and storage.

use std::ops::{ControlFlow, Range};

use bytes::Bytes;
use deedbook_proto::{Hash, KeyId, hash, leaf::Standing, v1::Header};

use crate::{
    QueryError,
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
#[derive(Clone, Debug)]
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
        }
    }
}

/// What a scan's visitor answers.
pub type Visit = Result<ControlFlow<()>, QueryError>;

/// A ledger at one size. Records that arrive later never show.
pub trait Snapshot {
    fn size(&self) -> u64;

    fn governance(&self) -> &Governance;

    /// One sentence for each place that cannot be read, and is left out of every scan.
    fn damage(&self) -> Vec<String>;

    /// Visits records in index order. The visitor may call this snapshot again.
    fn scan(&self, scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit) -> Result<(), QueryError>;

    fn part(&self, index: u64, number: usize) -> Result<Part, QueryError>;

    /// Visits the touches that were indexed for a record.
    fn touches(&self, index: u64, visit: &mut dyn FnMut(&str, Manner)) -> Result<(), QueryError>;
}
