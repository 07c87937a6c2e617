//! A stored record, as every reader meets it.

use bytes::Bytes;
use deedbook_proto::{
    Hash, KeyId, hash,
    leaf::Standing,
    v1::{Flag, Header, Kind},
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
