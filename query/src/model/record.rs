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
    /// Its place in the ledger, from 0.
    pub index: u64,
    /// When the ledger stored it, in microseconds since 1970.
    pub ledger_time: i64,
    /// Whether its key was current or had expired when it arrived.
    pub standing: Standing,
    /// The header as it was signed.
    pub encoded: Bytes,
    /// The same header, decoded.
    pub header: Header,
}

impl Record {
    /// The header's hash, by which other records cite it.
    pub fn hash(&self) -> Hash {
        hash::header(&self.encoded)
    }

    /// The producer's time, or the ledger's where it gave none.
    pub fn time(&self) -> i64 {
        if self.header.time == 0 { self.ledger_time } else { self.header.time }
    }

    /// The id of the key that signed it.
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
