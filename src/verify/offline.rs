//! Checking a proof with no ledger at hand.

use deedbook_proto::{
    KeyId, Word,
    checkpoint::{SignedCheckpoint, VerifiedCheckpoint},
    proof::{ConsistencyProof, RECORD_PROOF_FIRST_LINE, RecordProof},
    trust::Trust,
};
use deedbook_query::{ActionRef, time};
use deedbook_store::fault::{Fault, Rule};

use super::Verdict;
use crate::{Error, Reason, Result};

/// Checks what `deedbook prove` printed. A proof of consistency needs the `old` checkpoint too.
pub fn verify_proof(text: &str, trust: &Trust, old: Option<&SignedCheckpoint>) -> Result<Verdict> {
    let malformed = |error| Error::invalid(format!("this is not a proof: {error}"));
    let first: String = text.lines().next().unwrap_or_default().chars().take(40).collect();
    if first.starts_with("c2sp.org/tlog-proof@") && first != RECORD_PROOF_FIRST_LINE {
        return Err(Error::other_format("proof", &first, RECORD_PROOF_FIRST_LINE));
    }
    let outcome = if first == RECORD_PROOF_FIRST_LINE {
        check_record(&text.parse().map_err(malformed)?, trust, old)
    } else {
        let proof = text.parse().map_err(malformed)?;
        let old = old.ok_or_else(|| {
            Error::invalid("this proof joins two checkpoints").because(Reason::NeedsOlderCheckpoint)
        })?;
        check_consistency(&proof, trust, old)
    };
    Ok(outcome.unwrap_or_else(|fault| Verdict::new(0, Some(fault))))
}

fn trusted(checkpoint: &SignedCheckpoint, trust: &Trust) -> Result<VerifiedCheckpoint, Fault> {
    let untrusted =
        |what: String| Fault::new(0, Rule::Trust, format!("the proof's checkpoint: {what}"));
    let verified =
        checkpoint.verify_any(trust.logs()).map_err(|error| untrusted(error.to_string()))?;
    if !trust.is_quorum(|witness| witness.key.has_cosigned(checkpoint)) {
        return Err(untrusted("too few of the trust file's witnesses cosigned it".into()));
    }
    Ok(verified)
}

fn passed(records: u64, anchored_records: u64, note: String) -> Verdict {
    let anchored = anchored_records > 0;
    Verdict { anchored, anchored_records, notes: vec![note], ..Verdict::new(records, None) }
}

fn check_record(
    proof: &RecordProof,
    trust: &Trust,
    held: Option<&SignedCheckpoint>,
) -> Result<Verdict, Fault> {
    let checkpoint = trusted(&proof.checkpoint, trust)?;
    if held.is_some_and(|held| *held.claim() != *checkpoint) {
        return Err(Fault::new(
            proof.index,
            Rule::Anchor,
            "the proof is not for the supplied checkpoint",
        ));
    }
    let (leaf, header) =
        proof.check(&checkpoint).map_err(|what| Fault::new(proof.index, Rule::Chain, what))?;
    let about = if header.is_governance() {
        String::new()
    } else {
        format!(" about {}", ActionRef::of(&header))
    };
    let key = KeyId::from_slice(&header.key).map(|key| key.to_string()).unwrap_or_default();
    let index = leaf.index;
    let kind = header.kind().word();
    let stored = time::timestamp(leaf.time);
    let note = format!(
        "record {index} of {} is a {kind} record{about}, signed by key {key} and stored at {stored}",
        checkpoint.size
    );
    Ok(passed(1, u64::from(held.is_some() || trust.demands_quorum()), note))
}

fn check_consistency(
    proof: &ConsistencyProof,
    trust: &Trust,
    old: &SignedCheckpoint,
) -> Result<Verdict, Fault> {
    let new = trusted(&proof.checkpoint, trust)?;
    let old = old.verify_any(trust.logs());
    let old = old
        .map_err(|error| Fault::new(0, Rule::Trust, format!("the supplied checkpoint: {error}")))?;
    if !proof.follows(&old) {
        return Err(Fault::new(0, Rule::Anchor, "the proof does not join the two checkpoints"));
    }
    let note = format!(
        "the checkpoint of {} records extends the one of {}; no record was read",
        new.size, old.size
    );
    Ok(passed(0, old.size, note))
}
