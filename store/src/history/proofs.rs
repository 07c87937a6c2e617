//! Leaves and Merkle proofs. Leaves are not stored, but recomputed from their commit frames.

use std::{cell::RefCell, ops::Range};

use bytes::Bytes;
use deedbook_proto::{
    Hash,
    checkpoint::{Checkpoint, SignedCheckpoint},
    error::{Error, ErrorKind, Result},
    leaf::{EncodedLeaf, Leaf},
    tree::{self, Subtrees},
    v1::RecordEvidence,
};
use foldhash::HashMap;

use crate::{
    fault::{Fault, Rule},
    history::{History, signed_checkpoint},
    log::{
        frame::{self, CHECKPOINT_FRAME_BYTES, Commit, Frame, HEAD_BYTES, Seal, Slot},
        names::log_name,
        tip::TILE_LEAVES,
    },
};

/// Remembers the few tiles that one proof needs the leaves of.
struct Prover<'a> {
    history: &'a History,
    tiles: RefCell<HashMap<u64, Vec<Hash>>>,
}

impl Subtrees for Prover<'_> {
    type Error = Error;

    fn full_subtree(&self, leaves: Range<u64>) -> Result<Hash> {
        match self.subtree_from_tiles(leaves.clone()) {
            Err(error) if error.kind() == ErrorKind::Damaged => self.subtree_around_damage(leaves),
            outcome => outcome,
        }
    }
}

impl Prover<'_> {
    /// Reads no more leaves than it must. A proof between sizes after a damaged segment needs
    /// none of that segment's, as the frontier at its end stands for them.
    fn subtree_around_damage(&self, leaves: Range<u64>) -> Result<Hash> {
        if let Some(root) = self.subtree_in_a_frontier(&leaves) {
            return Ok(root);
        }
        let (last_segment, _) = self.history.records.locate(leaves.end - 1);
        if last_segment.first <= leaves.start && leaves.end - leaves.start <= TILE_LEAVES {
            let hashes: Vec<_> =
                self.history.leaves(leaves)?.iter().map(EncodedLeaf::tree_hash).collect();
            return Ok(tree::root_of(&hashes));
        }
        let middle = leaves.start.midpoint(leaves.end);
        let left = self.full_subtree(leaves.start..middle)?;
        let right = self.full_subtree(middle..leaves.end)?;
        Ok(tree::node_hash(&left, &right))
    }

    /// The subtree's root, if the frontier at the start of the next segment has it.
    fn subtree_in_a_frontier(&self, leaves: &Range<u64>) -> Option<Hash> {
        let segments = &self.history.records.segments;
        let next = segments.iter().find(|segment| segment.first >= leaves.end)?;
        let frontier = &next.start.as_ref()?.frontier;
        let mut start = 0;
        for root in frontier.roots() {
            let end = start + (1 << (frontier.size() - start).ilog2());
            if (start..end) == *leaves {
                return Some(*root);
            }
            start = end;
        }
        None
    }

    fn subtree_from_tiles(&self, leaves: Range<u64>) -> Result<Hash> {
        let tile = leaves.start / TILE_LEAVES;
        if leaves.end - leaves.start >= TILE_LEAVES {
            let roots = (tile..leaves.end / TILE_LEAVES).map(|tile| self.history.tile_root(tile));
            return Ok(tree::root_of(&roots.collect::<Result<Vec<_>>>()?));
        }
        let start = tile * TILE_LEAVES;
        if !self.tiles.borrow().contains_key(&tile) {
            let all =
                self.history.leaves(start..self.history.records.size.min(start + TILE_LEAVES))?;
            self.tiles.borrow_mut().insert(tile, all.iter().map(EncodedLeaf::tree_hash).collect());
        }
        let within = (leaves.start - start) as usize..(leaves.end - start) as usize;
        Ok(tree::root_of(&self.tiles.borrow()[&tile][within]))
    }
}

impl History {
    fn prover_for(&self, size: u64) -> Result<Prover<'_>> {
        match self.records.size {
            held if held < size => {
                Err(Error::invalid(format!("the ledger has only {held} records")))
            }
            _ => Ok(Prover { history: self, tiles: RefCell::default() }),
        }
    }

    /// The commit that holds a record, and the checkpoint that follows it.
    pub(crate) fn commit_of(&self, index: u64) -> Result<(Commit, Option<Seal>)> {
        let (segment, ordinal) = self.records.locate(index);
        if let Some(row) = segment.with_table(|table| table.commit_of(ordinal))? {
            let log = segment.files.log(segment.first)?;
            let at = u64::from(row.offset);
            let length = frame::frame_length(&log.read(at..at + HEAD_BYTES as u64)?, at);
            let both = length.unwrap_or(0) + CHECKPOINT_FRAME_BYTES;
            let bytes = Bytes::from(log.read(at..at + both as u64)?);
            if let Ok((Frame::Commit(commit), length)) = frame::parse(&bytes, at) {
                return Ok(match frame::parse(&bytes.slice(length..), at + length as u64) {
                    Ok((Frame::Checkpoint(seal), _)) => (commit, Some(seal)),
                    _ => (commit, None),
                });
            }
        }
        let log = log_name(segment.first);
        segment.report(Fault::new(
            index,
            Rule::Checksum,
            format!("its commit is damaged in {log}"),
        ));
        Err(Error::damaged(format!("record {index} is damaged in {log}")))
    }

    /// Recomputes the leaves of these records.
    pub fn leaves(&self, indexes: Range<u64>) -> Result<Vec<EncodedLeaf>> {
        self.prover_for(indexes.end)?;
        let mut leaves = Vec::new();
        let mut wanted = indexes;
        while !wanted.is_empty() {
            let start = wanted.start;
            let Commit { head, batches } = self.commit_of(wanted.start)?.0;
            let mut index = head.first;
            let time = head.time;
            let mut previous = head.previous;
            for batch in &batches {
                let standing = batch.standing;
                let envelope = batch.envelope.hash();
                let slots = batch.slots.iter().zip(batch.header_hashes());
                let new = slots.filter(|(slot, _)| matches!(slot, Slot::New(_)));
                for (_, header) in new.take(wanted.end.saturating_sub(index) as usize) {
                    let leaf = Leaf { index, time, standing, header, envelope, previous }.encode();
                    previous = leaf.chain();
                    if index == wanted.start {
                        leaves.push(leaf);
                        wanted.start += 1;
                    }
                    index += 1;
                }
            }
            if wanted.start == start {
                return Err(Error::damaged(format!("record {start} is lost")));
            }
        }
        Ok(leaves)
    }

    fn tile_root(&self, tile: u64) -> Result<Hash> {
        let last = (tile + 1) * TILE_LEAVES - 1;
        let (segment, _) = self.records.locate(last);
        let nth = (tile - segment.first / TILE_LEAVES) as usize;
        let root = segment.with_table(|table| table.tile(nth))?;
        root.ok_or_else(|| Error::damaged(format!("the tree is damaged at record {last}")))
    }

    /// The roots of consecutive full subtrees of `width` leaves each, a power of two.
    pub fn subtree_roots(&self, width: u64, subtrees: Range<u64>) -> Result<Vec<Hash>> {
        let prover = self.prover_for(subtrees.end.saturating_mul(width))?;
        subtrees.map(|nth| prover.full_subtree(nth * width..(nth + 1) * width)).collect()
    }

    /// The checkpoint that was signed at this size. There is one after each commit.
    pub fn checkpoint_at(&self, size: u64) -> Result<SignedCheckpoint> {
        self.prover_for(size)?;
        let seal = self.commit_of(size.saturating_sub(1))?.1.filter(|seal| seal.size == size);
        let seal =
            seal.ok_or_else(|| Error::invalid(format!("no checkpoint of size {size} was signed")))?;
        Ok(signed_checkpoint(&self.governance, &seal))
    }

    /// The root that the tree had at `size`.
    pub fn root_at(&self, size: u64) -> Result<Hash> {
        tree::root_at(&self.prover_for(size)?, size)
    }

    /// Whether the ledger begins with the tree that `checkpoint` describes, whoever signed that.
    pub fn contains(&self, checkpoint: &Checkpoint) -> Result<bool> {
        Ok(checkpoint.size <= self.records.size
            && self.root_at(checkpoint.size)? == checkpoint.root)
    }

    /// Proves that the tree of `size` holds record `index`.
    pub fn prove_inclusion(&self, index: u64, size: u64) -> Result<Vec<Hash>> {
        if index >= size {
            return Err(Error::invalid(format!("a tree of {size} records has no record {index}")));
        }
        tree::prove_inclusion(&self.prover_for(size)?, index, size)
    }

    /// All that an offline check of one record needs, beside its inclusion proof.
    pub fn evidence(&self, index: u64) -> Result<RecordEvidence> {
        let leaf = self.leaves(index..index.saturating_add(1))?;
        let Commit { head, batches } = self.commit_of(index)?.0;
        let mut records =
            batches.iter().flat_map(|batch| batch.new_records().map(move |record| (batch, record)));
        let mut evidence = || {
            let (batch, record) = records.nth(index.checked_sub(head.first)? as usize)?;
            Some(RecordEvidence {
                leaf: leaf.first()?.0.to_vec().into(),
                header: record.header.clone(),
                ledger: self.governance.ledger().to_bytes(),
                public_key: self.governance.key(batch.envelope.key)?.enrolment().public_key.clone(),
                envelope: Some(batch.envelope.to_batch(Vec::new())),
                header_hashes: batch
                    .header_hashes()
                    .iter()
                    .map(|hash| hash.to_vec().into())
                    .collect(),
            })
        };
        evidence().ok_or_else(|| Error::damaged(format!("record {index} is lost")))
    }

    /// Proves that the tree of size `new` extends that of size `old`.
    pub fn prove_consistency(&self, old: u64, new: u64) -> Result<Vec<Hash>> {
        match old {
            _ if old > new => Err(Error::invalid(format!("size {old} is larger than size {new}"))),
            0 => Ok(Vec::new()),
            _ => tree::prove_consistency(&self.prover_for(new)?, old, new),
        }
    }
}
