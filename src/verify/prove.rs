//! Making the proofs that [`super::verify_proof`] checks.

use deedbook_proto::{
    checkpoint::SignedCheckpoint,
    proof::{ConsistencyProof, RecordProof},
};
use deedbook_store::{Disk, History, LogView};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// What to prove: either the record `index`, or consistency with the size `from`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProofRequest {
    /// A record.
    pub index: Option<u64>,
    /// The size of an older checkpoint.
    pub from: Option<u64>,
    /// The size of the checkpoint to prove against, if it must be one that the caller holds.
    pub to: Option<u64>,
}

/// The checkpoint of at least `size` that has the most cosignatures, or else the latest.
pub(crate) fn best_checkpoint(log: &LogView, size: u64) -> Result<SignedCheckpoint> {
    let latest = log.latest().ok_or_else(|| Error::damaged("the ledger holds no checkpoint"))?;
    let mut cosigned = log.cosigned();
    cosigned.retain(|cosigned| {
        let claim = cosigned.claim();
        claim.origin == latest.claim().origin && (size..=latest.claim().size).contains(&claim.size)
    });
    cosigned.sort_by_key(|cosigned| cosigned.claim().size);
    let agreeing = cosigned.chunk_by(|a, b| a.claim() == b.claim()).max_by_key(|group| group.len());
    let Some([first, others @ ..]) = agreeing else { return Ok(latest) };
    let mut merged = first.clone();
    for line in others.iter().flat_map(|other| other.note().signatures()) {
        merged.add(line.clone());
    }
    Ok(merged)
}

impl ProofRequest {
    /// Makes the proof's text.
    pub fn prove(self, history: &History, disk: &(dyn Disk + 'static)) -> Result<String> {
        let log = LogView::of(history, disk)?;
        let target = |least| match self.to {
            Some(size) => history.checkpoint_at(size),
            None => best_checkpoint(&log, least),
        };
        match (self.index, self.from) {
            (Some(index), None) => {
                let checkpoint = target(index.saturating_add(1))?;
                let hashes = history.prove_inclusion(index, checkpoint.claim().size)?;
                Ok(RecordProof { evidence: history.evidence(index)?, index, hashes, checkpoint }
                    .to_string())
            }
            (None, Some(old_size)) => {
                let checkpoint = target(old_size)?;
                let hashes = history.prove_consistency(old_size, checkpoint.claim().size)?;
                Ok(ConsistencyProof { old_size, hashes, checkpoint }.to_string())
            }
            _ => Err(Error::invalid("give either `index` or `from`")),
        }
    }
}
