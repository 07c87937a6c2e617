//! Proofs as text: a C2SP proof file for one record, and a witness request for two checkpoints.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use ed25519_dalek::VerifyingKey;
use prost::Message;

use crate::{
    Hash, KeyId, LedgerId,
    batch::Envelope,
    checkpoint::{Checkpoint, SignedCheckpoint, VerifiedCheckpoint},
    hash,
    leaf::{EncodedLeaf, Leaf},
    note::{NoteError, NoteError::Malformed, parse_hash, parse_number},
    tree,
    v1::{Header, RecordEvidence},
};

/// How the text of a [`RecordProof`] begins.
pub const RECORD_PROOF_FIRST_LINE: &str = "c2sp.org/tlog-proof@v1";
const HASHES_MAX: usize = 63;

/// That a checkpoint holds one record, and which key signed that record.
#[derive(Clone, Debug, PartialEq)]
pub struct RecordProof {
    /// The record's leaf, its header, and its batch's signature.
    pub evidence: RecordEvidence,
    /// The record's place in the ledger.
    pub index: u64,
    /// The RFC 6962 inclusion proof.
    pub hashes: Vec<Hash>,
    /// The tree that holds the record.
    pub checkpoint: SignedCheckpoint,
}

/// That a checkpoint extends the tree of `old_size`. This is also the body of a witness request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsistencyProof {
    /// The size of the older tree.
    pub old_size: u64,
    /// The RFC 6962 consistency proof.
    pub hashes: Vec<Hash>,
    /// The newer tree.
    pub checkpoint: SignedCheckpoint,
}

impl RecordProof {
    /// Checks the proof, and returns what it proves. `checkpoint` is this proof's own, once the
    /// caller has found it signed by a trusted key.
    pub fn check(&self, checkpoint: &VerifiedCheckpoint) -> Result<(Leaf, Header), &'static str> {
        let evidence = &self.evidence;
        let encoded = EncodedLeaf(evidence.leaf[..].try_into().map_err(|_| "it has no leaf")?);
        let size = checkpoint.size;
        let root = &checkpoint.root;
        if !tree::check_inclusion(&encoded.tree_hash(), self.index, size, root, &self.hashes) {
            return Err("the checkpoint does not hold this leaf at this index");
        }
        let header_hash = hash::header(&evidence.header);
        let leaf =
            encoded.decode().filter(|leaf| (leaf.index, leaf.header) == (self.index, header_hash));
        let leaf = leaf.ok_or("the header is not the one that the leaf names")?;
        let header = evidence
            .signed_header(&leaf)
            .ok_or("the batch's signature does not cover the header")?;
        Ok((leaf, header))
    }
}

impl RecordEvidence {
    fn signed_header(&self, leaf: &Leaf) -> Option<Header> {
        let hashes = self.header_hashes.iter().map(|hash| Hash::try_from(&hash[..]).ok());
        let hashes = hashes.collect::<Option<Vec<_>>>()?;
        let envelope = Envelope::counting(self.envelope.as_ref()?, hashes.len()).ok()?;
        let key = VerifyingKey::try_from(&self.public_key[..]).ok()?;
        if envelope.hash() != leaf.envelope || KeyId::of(key.as_bytes()) != envelope.key {
            return None;
        }
        let ledger = LedgerId::from_slice(&self.ledger)?;
        envelope.verify(ledger, &envelope.last_link(&hashes), &key).ok()?;
        let position = hashes.iter().position(|hash| *hash == leaf.header)?;
        envelope.open_header(position, self.header.clone()).ok()
    }
}

impl ConsistencyProof {
    /// Whether the checkpoint extends `old`. Says nothing of signatures: check those of both
    /// checkpoints too.
    #[must_use]
    pub fn follows(&self, old: &Checkpoint) -> bool {
        self.old_size == old.size && self.checkpoint.claim().extends(old, &self.hashes)
    }
}

/// Takes a first line of the form `<name> <value>`.
fn take_field<'a>(text: &mut &'a str, name: &str) -> Option<&'a str> {
    let (value, rest) = text.strip_prefix(name)?.strip_prefix(' ')?.split_once('\n')?;
    *text = rest;
    Some(value)
}

fn parse_hashes_and_checkpoint(mut text: &str) -> Result<(Vec<Hash>, SignedCheckpoint), NoteError> {
    let mut hashes = Vec::new();
    loop {
        let line;
        (line, text) = text.split_once('\n').ok_or(Malformed("the proof has no checkpoint"))?;
        match line {
            "" => return Ok((hashes, text.parse()?)),
            _ if hashes.len() == HASHES_MAX => {
                return Err(Malformed("a proof has at most 63 hashes"));
            }
            _ => hashes.push(parse_hash(line)?),
        }
    }
}

fn write_rest(
    f: &mut fmt::Formatter,
    hashes: &[Hash],
    checkpoint: &SignedCheckpoint,
) -> fmt::Result {
    hashes.iter().try_for_each(|hash| writeln!(f, "{}", BASE64.encode(hash)))?;
    write!(f, "\n{checkpoint}")
}

impl FromStr for RecordProof {
    type Err = NoteError;

    fn from_str(text: &str) -> Result<Self, NoteError> {
        let rest =
            text.strip_prefix(RECORD_PROOF_FIRST_LINE).and_then(|rest| rest.strip_prefix('\n'));
        let mut text = rest.ok_or(Malformed("it does not start with `c2sp.org/tlog-proof@v1`"))?;
        let extra = take_field(&mut text, "extra").and_then(|extra| BASE64.decode(extra).ok());
        let evidence = extra.and_then(|extra| RecordEvidence::decode(&extra[..]).ok());
        let evidence = evidence.ok_or(Malformed("its `extra` line does not hold a record"))?;
        let index = take_field(&mut text, "index").ok_or(Malformed("it has no `index` line"))?;
        let (hashes, checkpoint) = parse_hashes_and_checkpoint(text)?;
        Ok(Self { evidence, index: parse_number(index)?, hashes, checkpoint })
    }
}

impl fmt::Display for RecordProof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extra = BASE64.encode(self.evidence.encode_to_vec());
        writeln!(f, "{RECORD_PROOF_FIRST_LINE}\nextra {extra}\nindex {}", self.index)?;
        write_rest(f, &self.hashes, &self.checkpoint)
    }
}

impl FromStr for ConsistencyProof {
    type Err = NoteError;

    fn from_str(mut text: &str) -> Result<Self, NoteError> {
        let old = take_field(&mut text, "old").ok_or(Malformed("it does not start with `old`"))?;
        let (hashes, checkpoint) = parse_hashes_and_checkpoint(text)?;
        Ok(Self { old_size: parse_number(old)?, hashes, checkpoint })
    }
}

impl fmt::Display for ConsistencyProof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "old {}", self.old_size)?;
        write_rest(f, &self.hashes, &self.checkpoint)
    }
}
