//! A witness's key, in either algorithm of C2SP `tlog-cosignature`.

use std::str::FromStr;

use ml_dsa::{EncodedVerifyingKey, MlDsa44, Signature, VerifyingKey};
use sha2::{Digest, Sha256};

use crate::{
    KeyId,
    checkpoint::{Checkpoint, SignedCheckpoint},
    note::{KeyUse, NoteError, NoteKey, VerifierKey},
};

const ML_DSA_44: u8 = 0x06;
const SUBTREE_LABEL: &[u8] = b"subtree/v1\n\0";

/// The public key that a witness cosigns checkpoints with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WitnessKey(Algorithm);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Algorithm {
    Ed25519(Box<NoteKey>),
    MlDsa44(VerifierKey),
}

impl WitnessKey {
    /// Identifies the public key, whatever its name.
    pub fn id(&self) -> KeyId {
        match &self.0 {
            Algorithm::Ed25519(key) => KeyId::of(key.public_key().as_bytes()),
            Algorithm::MlDsa44(key) => KeyId::of(&Sha256::digest(&key.public_key).into()),
        }
    }

    /// Whether the checkpoint has a line of this key, and every such line is right.
    pub fn has_cosigned(&self, checkpoint: &SignedCheckpoint) -> bool {
        match &self.0 {
            Algorithm::Ed25519(key) => checkpoint.note().verify(key).is_ok(),
            Algorithm::MlDsa44(key) => {
                let lines = checkpoint.note().signatures().iter();
                let mut signatures =
                    lines.filter_map(|line| line.signature_of(&key.name, &key.id)).peekable();
                signatures.peek().is_some()
                    && signatures.all(|it| is_ml_dsa_cosignature(key, checkpoint.claim(), it))
            }
        }
    }
}

fn is_ml_dsa_cosignature(key: &VerifierKey, claim: &Checkpoint, cosignature: &[u8]) -> bool {
    let Some((seconds, signature)) = cosignature.split_first_chunk() else { return false };
    let Some(message) = subtree_message(&key.name, *seconds, claim) else { return false };
    let Ok(signature) = Signature::<MlDsa44>::try_from(signature) else { return false };
    let Ok(encoded) = EncodedVerifyingKey::<MlDsa44>::try_from(&key.public_key[..]) else {
        return false;
    };
    i64::from_be_bytes(*seconds) >= 0
        && VerifyingKey::<MlDsa44>::decode(&encoded).verify_with_context(&message, &[], &signature)
}

/// What an ML-DSA-44 witness signs: the subtree that starts at leaf 0. A name or an origin of
/// over 255 bytes has no such message.
fn subtree_message(name: &str, seconds: [u8; 8], claim: &Checkpoint) -> Option<Vec<u8>> {
    let mut message = SUBTREE_LABEL.to_vec();
    message.push(u8::try_from(name.len()).ok()?);
    message.extend(name.as_bytes());
    message.extend(seconds);
    message.push(u8::try_from(claim.origin.len()).ok()?);
    message.extend(claim.origin.as_bytes());
    message.extend(0_u64.to_be_bytes());
    message.extend(claim.size.to_be_bytes());
    message.extend(claim.root);
    Some(message)
}

impl FromStr for WitnessKey {
    type Err = NoteError;

    fn from_str(text: &str) -> Result<Self, NoteError> {
        let key: VerifierKey = text.parse()?;
        match key.algorithm {
            ML_DSA_44 => {
                EncodedVerifyingKey::<MlDsa44>::try_from(&key.public_key[..])
                    .map_err(|_| NoteError::Malformed("the public key is not valid"))?;
                Ok(Self(Algorithm::MlDsa44(key)))
            }
            algorithm if algorithm == KeyUse::Witness as u8 => {
                Ok(Self(Algorithm::Ed25519(Box::new(text.parse()?))))
            }
            _ => Err(NoteError::Malformed(
                "this is not a witness key, of type 0x04 (Ed25519) or 0x06 (ML-DSA-44)",
            )),
        }
    }
}
