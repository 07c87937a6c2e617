//! The end of the hash chain and the tree: all that is needed to add a leaf.

use deedbook_proto::{
    Hash, hash,
    leaf::{Leaf, Standing},
    tree::Frontier,
};

use super::frame::Seal;

/// A tile is a full subtree of this height. Indexes keep tile roots, and leaves are recomputed.
pub(crate) const TILE_HEIGHT: u32 = 8;
pub(crate) const TILE_LEAVES: u64 = 1 << TILE_HEIGHT;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tip {
    pub frontier: Frontier,
    pub chain: Hash,
}

impl Tip {
    pub fn empty() -> Self {
        Self { frontier: Frontier::default(), chain: hash::ZERO }
    }

    /// Reads a tip from its stored form. `roots` are those of the frontier, end to end.
    pub fn from_parts(size: u64, roots: &[u8], chain: &[u8]) -> Option<Self> {
        let frontier = Frontier::from_parts(size, roots.as_chunks().0.to_vec())?;
        Some(Self { frontier, chain: chain.try_into().ok()? })
    }

    /// The checkpoint at this tip, given its stored signature.
    pub fn seal(&self, signature: &[u8]) -> Option<Seal> {
        let signature = signature.try_into().ok()?;
        Some(Seal { size: self.size(), root: self.frontier.root(), signature })
    }

    pub fn size(&self) -> u64 {
        self.frontier.size()
    }

    /// Adds a leaf. If that fills a tile, its root is added to `tiles`.
    pub fn push(
        &mut self,
        time: i64,
        standing: Standing,
        header: Hash,
        envelope: Hash,
        tiles: &mut Vec<Hash>,
    ) {
        let index = self.size();
        let previous = self.chain;
        let leaf = Leaf { index, time, standing, header, envelope, previous }.encode();
        self.chain = leaf.chain();
        self.frontier.push(leaf.tree_hash(), |height, root| {
            if height == TILE_HEIGHT {
                tiles.push(*root);
            }
        });
    }
}
