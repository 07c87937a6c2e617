//! Checkpoints, trust files and proofs: what an auditor takes away, and verification against them.

use deedbook_proto::{
    checkpoint::SignedCheckpoint,
    proof::{ConsistencyProof, RecordProof},
    trust::Trust,
};
use deedbook_sdk::net::ClientTls;
use futures_util::future::join_all;
use itertools::Itertools;
use serde::Serialize;

use super::{Progress, operator::Operator};
use crate::{
    Error, Reason, Result,
    open::{Location, Source},
    runtime::block_on,
    verify::{Anchors, ProofRequest, Verdict, best_checkpoint},
    witness,
};

/// A signed checkpoint, to be kept somewhere else.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The name of the log.
    pub origin: String,
    /// How many records it covers.
    pub size: u64,
    /// The root of their tree, in hexadecimal.
    pub root: String,
    /// The signed note.
    pub note: String,
}

/// A trust file with a ledger's log keys.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct TrustFile {
    /// The log keys, oldest first.
    pub logs: Vec<String>,
    /// The file's text.
    pub text: String,
}

/// What to prove.
#[derive(Clone, Debug)]
pub enum Claim {
    /// The ledger holds the record with this index.
    Holds(u64),
    /// The ledger extends this older checkpoint.
    Extends(Box<SignedCheckpoint>),
}

/// A proof that can be checked with no ledger.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Proof {
    /// The proof's text.
    pub proof: String,
}

impl From<SignedCheckpoint> for Checkpoint {
    fn from(signed: SignedCheckpoint) -> Self {
        let claim = signed.claim();
        Self {
            origin: claim.origin.clone(),
            size: claim.size,
            root: hex::encode(claim.root),
            note: signed.to_string(),
        }
    }
}

/// The latest checkpoint.
pub fn latest_checkpoint(source: &Source) -> Result<Checkpoint> {
    Ok(best_checkpoint(&source.log()?, u64::MAX)?.into())
}

/// The latest checkpoint that witnesses have cosigned, with their signatures.
pub fn witnessed_checkpoint(source: &Source) -> Result<Option<Checkpoint>> {
    let best = best_checkpoint(&source.log()?, 0)?;
    let is_cosigned = best.note().signatures().len() > 1;
    Ok(is_cosigned.then(|| best.into()))
}

/// The refusal to trust a bundle by its own keys.
pub(crate) fn needs_outside_keys() -> Error {
    Error::invalid("the keys inside a bundle prove nothing, as a forger would put in their own")
        .because(Reason::NeedsOutsideKeys)
}

/// A trust file with the ledger's log keys.
pub fn trust_file(source: &Source) -> Result<TrustFile> {
    let log = source.log()?;
    Ok(TrustFile { text: log.trust_file(), logs: log.log_keys })
}

/// Proves a claim against a checkpoint, by default the latest witnessed one or else the latest.
///
/// Returns `None` if the ledger does not extend a checkpoint that was given.
pub fn prove(
    source: &Source,
    claim: &Claim,
    against: Option<&SignedCheckpoint>,
) -> Result<Option<Proof>> {
    let to = against.map(|checkpoint| checkpoint.claim().size);
    let proof = source.prove(match claim {
        Claim::Holds(index) => ProofRequest { index: Some(*index), from: None, to },
        Claim::Extends(old) => ProofRequest { index: None, from: Some(old.claim().size), to },
    })?;
    // The request named only sizes, and another history may have the same ones.
    let own = match claim {
        Claim::Holds(_) => {
            proof.parse::<RecordProof>().map_err(Error::unavailable_from)?.checkpoint
        }
        Claim::Extends(old) => {
            let parsed: ConsistencyProof = proof.parse().map_err(Error::unavailable_from)?;
            if !parsed.follows(old.claim()) {
                return Ok(None);
            }
            parsed.checkpoint
        }
    };
    let is_as_asked = against.is_none_or(|checkpoint| checkpoint.claim() == own.claim());
    Ok(is_as_asked.then_some(Proof { proof }))
}

/// Verifies a ledger, and holds it to a kept checkpoint and to the witnesses of a trust file.
///
/// Witnesses that have a URL are asked, over `tls`.
pub fn verify_ledger(
    operator: &Operator,
    checkpoint: Option<SignedCheckpoint>,
    trust: Option<Trust>,
    tls: &ClientTls,
    progress: Progress,
) -> Result<Verdict> {
    // Witnesses first: a live ledger is then at least as large as what they say.
    let from_witnesses = match &trust {
        Some(trust) => ask_witnesses(trust, tls)?,
        None => Vec::new(),
    };
    if let Location::Server(_) = operator.location() {
        operator.catch_up();
    }
    operator.location().verify(&Anchors { checkpoint, trust, from_witnesses }, progress)
}

/// The last checkpoint that each witness cosigned for each origin, from those that answer.
fn ask_witnesses(trust: &Trust, tls: &ClientTls) -> Result<Vec<SignedCheckpoint>> {
    let mut requests = Vec::new();
    for origin in trust.logs().iter().map(|log| log.name()).unique() {
        for url in trust.witnesses().filter_map(|witness| witness.monitoring_url.as_deref()) {
            requests.push(witness::ask_last(url, origin, tls));
        }
    }
    block_on(async { Ok(join_all(requests).await.into_iter().flatten().collect()) })
}
