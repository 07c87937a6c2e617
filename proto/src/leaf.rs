//! The leaf: what the ledger itself says about a record.

use crate::{Hash, hash, tree};

/// The length of an encoded leaf.
pub const LEAF_BYTES: usize = 114;
const LEAF_VERSION: u8 = 1;

/// How the signing key stood when the record arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// In force.
    Current = 1,
    /// Expired, but within its grace period.
    Late = 2,
}

impl Standing {
    /// Reads a standing as a leaf stores it.
    pub fn from_byte(byte: u8) -> Option<Self> {
        [Self::Current, Self::Late].into_iter().find(|standing| *standing as u8 == byte)
    }
}

/// One record's entry in the Merkle tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leaf {
    /// The record's place in the ledger.
    pub index: u64,
    /// The raw reading of the ledger's clock, in microseconds. It may step back.
    pub time: i64,
    /// How its key stood when it arrived.
    pub standing: Standing,
    /// The hash of its header.
    pub header: Hash,
    /// The hash of its batch's envelope.
    pub envelope: Hash,
    /// The chain value of the leaf before.
    pub previous: Hash,
}

impl Leaf {
    /// The bytes that are hashed into the tree and the chain.
    pub fn encode(&self) -> EncodedLeaf {
        let mut bytes = [0; LEAF_BYTES];
        bytes[0] = LEAF_VERSION;
        bytes[1..9].copy_from_slice(&self.index.to_be_bytes());
        bytes[9..17].copy_from_slice(&self.time.to_be_bytes());
        bytes[17] = self.standing as u8;
        bytes[18..50].copy_from_slice(&self.header);
        bytes[50..82].copy_from_slice(&self.envelope);
        bytes[82..].copy_from_slice(&self.previous);
        EncodedLeaf(bytes)
    }
}

/// A log entry, in the sense of the tile and proof formats.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncodedLeaf(pub [u8; LEAF_BYTES]);

impl EncodedLeaf {
    /// Reads the fields, unless the version or the standing is unknown.
    pub fn decode(&self) -> Option<Leaf> {
        let bytes = &self.0;
        if bytes[0] != LEAF_VERSION {
            return None;
        }
        Some(Leaf {
            index: u64::from_be_bytes(bytes[1..9].try_into().ok()?),
            time: i64::from_be_bytes(bytes[9..17].try_into().ok()?),
            standing: Standing::from_byte(bytes[17])?,
            header: bytes[18..50].try_into().ok()?,
            envelope: bytes[50..82].try_into().ok()?,
            previous: bytes[82..].try_into().ok()?,
        })
    }

    /// The next leaf's `previous`.
    pub fn chain(&self) -> Hash {
        hash::chain(&self.0)
    }

    /// Its hash at the foot of the Merkle tree.
    pub fn tree_hash(&self) -> Hash {
        tree::leaf_hash(&self.0)
    }
}
