//! Recomputing leaves, which a bundle does not write because its batches give all their fields.

use deedbook_proto::{Hash, leaf::Leaf};

use super::layout::Head;

/// The hash by which the next leaf names the last. It is zero before the first.
#[derive(Default)]
pub(super) struct Chain(Hash);

impl Chain {
    /// Makes the leaf of a record in the batch `head`, and returns its hash in the tree.
    pub fn add(&mut self, index: u64, head: &Head, header_hash: Hash) -> Hash {
        let leaf = Leaf {
            index,
            time: head.ledger_time,
            standing: head.standing,
            header: header_hash,
            envelope: head.envelope_hash(),
            previous: self.0,
        };
        let leaf = leaf.encode();
        self.0 = leaf.chain();
        leaf.tree_hash()
    }

    pub fn last(&self) -> &Hash {
        &self.0
    }

    /// Goes on after a gap, whose last leaf has this chain hash.
    pub fn resume_at(&mut self, last: Hash) {
        self.0 = last;
    }
}
