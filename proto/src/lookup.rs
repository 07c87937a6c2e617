//! Signed questions, by which a producer reads the little it needs without a token.

use bytes::Bytes;
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use prost::Message;

use crate::{
    KeyId,
    v1::{Lookup, LookupRequest},
};

/// How many actions, and how many sources, one lookup may name.
pub const LOOKUP_ITEMS_MAX: usize = 4096;

const SIGNATURE_DOMAIN: &[u8] = b"deedbook v1 lookup\0";

impl LookupRequest {
    pub fn sign(lookup: &Lookup, key: &SigningKey) -> Self {
        let lookup = lookup.encode_to_vec();
        let signature = key.sign(&[SIGNATURE_DOMAIN, &lookup].concat());
        Self {
            key: KeyId::of(key.verifying_key().as_bytes()).to_bytes(),
            lookup: lookup.into(),
            signature: Bytes::copy_from_slice(&signature.to_bytes()),
        }
    }

    pub fn is_signed_by(&self, key: &VerifyingKey) -> bool {
        Signature::from_slice(&self.signature).is_ok_and(|signature| {
            key.verify_strict(&[SIGNATURE_DOMAIN, &self.lookup].concat(), &signature).is_ok()
        })
    }
}
