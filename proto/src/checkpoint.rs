//! C2SP checkpoints: a log's signed statement of its size and root.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use ed25519_dalek::{Signer, SigningKey};

use crate::{
    Hash,
    note::{KeyUse, Note, NoteError, NoteKey, SignatureLine, parse_hash, parse_number},
    tree,
};

/// The state of a log at one size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// The name of the log.
    pub origin: String,
    /// How many records it held.
    pub size: u64,
    /// The Merkle root over their leaves.
    pub root: Hash,
}

impl Checkpoint {
    /// The bytes that get signed.
    pub fn text(&self) -> String {
        format!("{}\n{}\n{}\n", self.origin, self.size, BASE64.encode(self.root))
    }

    /// Signs the checkpoint's text.
    pub fn signature(&self, secret: &SigningKey) -> [u8; 64] {
        secret.sign(self.text().as_bytes()).to_bytes()
    }

    /// Joins the checkpoint with its signature by `key`, which is not checked.
    pub fn with_signature(self, key: &NoteKey, signature: &[u8; 64]) -> SignedCheckpoint {
        SignedCheckpoint { note: Note::new(self.text(), key.line(signature)), claim: self }
    }

    /// Whether `proof` shows that this tree begins with the whole of `old`.
    #[must_use]
    pub fn extends(&self, old: &Self, proof: &[Hash]) -> bool {
        match old.size {
            0 => proof.is_empty() && old.root == tree::empty_root(),
            _ => tree::check_consistency(old.size, &old.root, self.size, &self.root, proof),
        }
    }
}

/// A checkpoint whose signatures have not been checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignedCheckpoint {
    claim: Checkpoint,
    note: Note,
}

/// A checkpoint signed by a key that the caller trusts. It may still be stale.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifiedCheckpoint(Checkpoint);

impl std::ops::Deref for VerifiedCheckpoint {
    type Target = Checkpoint;

    fn deref(&self) -> &Checkpoint {
        &self.0
    }
}

impl SignedCheckpoint {
    /// What it says, which anyone could have written.
    pub fn claim(&self) -> &Checkpoint {
        &self.claim
    }

    /// The signed note that carries it.
    pub fn note(&self) -> &Note {
        &self.note
    }

    /// Adds a witness's line, unchecked.
    pub fn add(&mut self, cosignature: SignatureLine) {
        self.note.add(cosignature);
    }

    /// Drops every signature line that none of `keys` claims.
    pub fn keep_signatures_of(&mut self, keys: &[NoteKey]) {
        self.note.keep_signatures_of(keys);
    }

    /// Checks the signature by `log`, which must be a log key named after the origin.
    pub fn verify(&self, log: &NoteKey) -> Result<VerifiedCheckpoint, NoteError> {
        if log.usage() != KeyUse::Log || log.name() != self.claim.origin {
            return Err(NoteError::Unsigned(log.to_string()));
        }
        self.note.verify(log)?;
        Ok(VerifiedCheckpoint(self.claim.clone()))
    }

    /// Passes if one of `logs` signed it, and none has a wrong signature on it.
    pub fn verify_any<'a>(
        &self,
        logs: impl IntoIterator<Item = &'a NoteKey>,
    ) -> Result<VerifiedCheckpoint, NoteError> {
        let mut verdict = Err(NoteError::Malformed("no log key is trusted"));
        for log in logs {
            match self.verify(log) {
                Err(error @ NoteError::BadSignature(_)) => return Err(error),
                other if verdict.is_err() => verdict = other,
                _ => {}
            }
        }
        verdict
    }
}

impl FromStr for SignedCheckpoint {
    type Err = NoteError;

    fn from_str(text: &str) -> Result<Self, NoteError> {
        let note: Note = text.parse()?;
        let lines: Vec<&str> = note.text().split_terminator('\n').collect();
        let claim = match lines[..] {
            [origin, size, root, ..] if !lines.contains(&"") => Checkpoint {
                origin: origin.to_owned(),
                size: parse_number(size)?,
                root: parse_hash(root)?,
            },
            _ => {
                return Err(NoteError::Malformed(
                    "a checkpoint starts with an origin, a size and a root",
                ));
            }
        };
        Ok(Self { claim, note })
    }
}

impl fmt::Display for SignedCheckpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.note.fmt(f)
    }
}
