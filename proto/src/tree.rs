//! The RFC 6962 Merkle tree: roots, inclusion proofs and consistency proofs.

use std::ops::Range;

use sha2::{Digest, Sha256};

use crate::Hash;

/// The root of a tree with no leaves.
pub fn empty_root() -> Hash {
    Sha256::digest([]).into()
}

/// Hashes a log entry as a leaf.
pub fn leaf_hash(entry: &[u8]) -> Hash {
    Sha256::new().chain_update([0]).chain_update(entry).finalize().into()
}

/// Hashes two subtrees' roots into their parent's.
pub fn node_hash(left: &Hash, right: &Hash) -> Hash {
    Sha256::new().chain_update([1]).chain_update(left).chain_update(right).finalize().into()
}

/// The root over the given leaf hashes, or over the roots of equally large full subtrees.
pub fn root_of(hashes: &[Hash]) -> Hash {
    let mut frontier = Frontier::default();
    for hash in hashes {
        frontier.push(*hash, |_, _| ());
    }
    frontier.root()
}

/// The roots of a tree's full subtrees, largest first: all that appending needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frontier {
    size: u64,
    roots: Vec<Hash>,
}

impl Frontier {
    /// Rebuilds a frontier, if there is one root for each set bit of `size`.
    pub fn from_parts(size: u64, roots: Vec<Hash>) -> Option<Self> {
        (roots.len() == size.count_ones() as usize).then_some(Self { size, roots })
    }

    /// How many leaves the tree has.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The roots of its full subtrees, largest first.
    pub fn roots(&self) -> &[Hash] {
        &self.roots
    }

    /// Appends a leaf hash. `completed` hears the height and root of each subtree that it fills.
    pub fn push(&mut self, leaf: Hash, mut completed: impl FnMut(u32, &Hash)) {
        let mut root = leaf;
        for height in 1..=self.size.trailing_ones() {
            if let Some(left) = self.roots.pop() {
                root = node_hash(&left, &root);
                completed(height, &root);
            }
        }
        self.roots.push(root);
        self.size += 1;
    }

    /// The root of the whole tree.
    pub fn root(&self) -> Hash {
        let from_right = self.roots.iter().rev().copied();
        from_right.reduce(|right, left| node_hash(&left, &right)).unwrap_or_else(empty_root)
    }
}

/// Where proofs get their hashes.
pub trait Subtrees {
    /// Why a hash could not be had.
    type Error;

    /// The root over these leaves. Their count is a power of two that divides their start.
    fn full_subtree(&self, leaves: Range<u64>) -> Result<Hash, Self::Error>;
}

/// Over leaf hashes. It panics if a size is asked for that is more than their count.
impl Subtrees for [Hash] {
    type Error = std::convert::Infallible;

    fn full_subtree(&self, leaves: Range<u64>) -> Result<Hash, Self::Error> {
        Ok(root_of(&self[leaves.start as usize..leaves.end as usize]))
    }
}

/// Where a node over two or more leaves divides (RFC 6962, section 2.1).
fn split(leaves: &Range<u64>) -> u64 {
    leaves.start + (1 << (leaves.end - leaves.start - 1).ilog2())
}

fn node<S: Subtrees + ?Sized>(tree: &S, leaves: Range<u64>) -> Result<Hash, S::Error> {
    if (leaves.end - leaves.start).is_power_of_two() {
        return tree.full_subtree(leaves);
    }
    let middle = split(&leaves);
    Ok(node_hash(&node(tree, leaves.start..middle)?, &node(tree, middle..leaves.end)?))
}

/// The root that the tree had at `size`.
pub fn root_at<S: Subtrees + ?Sized>(tree: &S, size: u64) -> Result<Hash, S::Error> {
    if size == 0 { Ok(empty_root()) } else { node(tree, 0..size) }
}

/// Proves that the tree of `size` holds leaf `index`: RFC 6962, section 2.1.1. `index` must be
/// below `size`.
pub fn prove_inclusion<S: Subtrees + ?Sized>(
    tree: &S,
    index: u64,
    size: u64,
) -> Result<Vec<Hash>, S::Error> {
    let mut leaves = 0..size;
    let mut proof = Vec::new();
    while leaves.end - leaves.start > 1 {
        proof.push(node(tree, descend(&mut leaves, index))?);
    }
    proof.reverse();
    Ok(proof)
}

/// Proves that the tree of size `new` extends that of size `old`: RFC 6962, section 2.1.2. The
/// proof is empty unless `0 < old < new`.
pub fn prove_consistency<S: Subtrees + ?Sized>(
    tree: &S,
    old: u64,
    new: u64,
) -> Result<Vec<Hash>, S::Error> {
    let mut leaves = 0..new;
    let mut proof = Vec::new();
    if old == 0 || old >= new {
        return Ok(proof);
    }
    while leaves.end != old {
        proof.push(node(tree, descend(&mut leaves, old - 1))?);
    }
    if leaves.start != 0 {
        proof.push(node(tree, leaves)?);
    }
    proof.reverse();
    Ok(proof)
}

/// Narrows `leaves` to the child that holds `index`, and returns the other child.
fn descend(leaves: &mut Range<u64>, index: u64) -> Range<u64> {
    let middle = split(leaves);
    let left = leaves.start..middle;
    let right = middle..leaves.end;
    let (kept, sibling) = if index < middle { (left, right) } else { (right, left) };
    *leaves = kept;
    sibling
}

/// For each hash of a proof, whether it is a left sibling. `None` if the length does not fit.
/// The walk starts at node `position` of a level whose last node is `last`.
fn sides(mut position: u64, mut last: u64, length: usize) -> Option<Vec<bool>> {
    let mut sides = Vec::new();
    while last > 0 {
        // A last node in an even place has no sibling and is carried up as it is.
        if position & 1 == 1 || position < last {
            sides.push(position & 1 == 1);
        }
        position >>= 1;
        last >>= 1;
    }
    (sides.len() == length).then_some(sides)
}

/// Whether `proof` shows that the tree has `leaf` at `index`.
#[must_use]
pub fn check_inclusion(leaf: &Hash, index: u64, size: u64, root: &Hash, proof: &[Hash]) -> bool {
    if index >= size {
        return false;
    }
    let Some(sides) = sides(index, size - 1, proof.len()) else {
        return false;
    };
    let climbed = proof.iter().zip(sides).fold(*leaf, |hash, (sibling, is_left)| {
        if is_left { node_hash(sibling, &hash) } else { node_hash(&hash, sibling) }
    });
    climbed == *root
}

/// Whether `proof` shows that the new tree extends the old. An old size of 0 never passes: every
/// tree extends it, so there is nothing to prove.
#[must_use]
pub fn check_consistency(
    old: u64,
    old_root: &Hash,
    new: u64,
    new_root: &Hash,
    proof: &[Hash],
) -> bool {
    if old == 0 || old > new {
        return false;
    }
    if old == new {
        return proof.is_empty() && old_root == new_root;
    }
    let (seed, path) = match proof.split_first() {
        Some(_) if old.is_power_of_two() => (old_root, proof),
        Some(split) => split,
        None => return false,
    };
    let height = old.trailing_zeros();
    let Some(sides) = sides((old - 1) >> height, (new - 1) >> height, path.len()) else {
        return false;
    };
    let mut in_old = *seed;
    let mut in_new = *seed;
    for (sibling, is_left) in path.iter().zip(sides) {
        if is_left {
            in_old = node_hash(sibling, &in_old);
            in_new = node_hash(sibling, &in_new);
        } else {
            in_new = node_hash(&in_new, sibling);
        }
    }
    in_old == *old_root && in_new == *new_root
}
