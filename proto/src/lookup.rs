//! Signed questions, by which a producer reads the little it needs without a token.

use bytes::Bytes;
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use prost::Message;

use crate::{
    KeyId,
    v1::{AuthorizeRequest, Intent, Lookup, LookupRequest},
};

/// How many actions, and how many sources, one lookup may name.
pub const LOOKUP_ITEMS_MAX: usize = 4096;

const LOOKUP_DOMAIN: &[u8] = b"deedbook v1 lookup\0";
const AUTHORIZE_DOMAIN: &[u8] = b"deedbook v1 authorize\0";

/// The key's id, the encoded message, and the signature.
fn sign(domain: &[u8], message: &impl Message, key: &SigningKey) -> (Bytes, Bytes, Bytes) {
    let encoded = message.encode_to_vec();
    let signature = key.sign(&[domain, &encoded].concat());
    let id = KeyId::of(key.verifying_key().as_bytes());
    (id.to_bytes(), encoded.into(), Bytes::copy_from_slice(&signature.to_bytes()))
}

fn is_signed(domain: &[u8], encoded: &[u8], signature: &[u8], key: &VerifyingKey) -> bool {
    Signature::from_slice(signature)
        .is_ok_and(|signature| key.verify_strict(&[domain, encoded].concat(), &signature).is_ok())
}

impl LookupRequest {
    /// Encodes and signs a lookup.
    pub fn sign(lookup: &Lookup, key: &SigningKey) -> Self {
        let (key, lookup, signature) = sign(LOOKUP_DOMAIN, lookup, key);
        Self { key, lookup, signature }
    }

    /// Whether `key` signed this request.
    pub fn is_signed_by(&self, key: &VerifyingKey) -> bool {
        is_signed(LOOKUP_DOMAIN, &self.lookup, &self.signature, key)
    }
}

impl AuthorizeRequest {
    /// Encodes and signs an intent.
    pub fn sign(intent: &Intent, key: &SigningKey) -> Self {
        let (key, intent, signature) = sign(AUTHORIZE_DOMAIN, intent, key);
        Self { key, intent, signature }
    }

    /// Whether `key` signed this request.
    pub fn is_signed_by(&self, key: &VerifyingKey) -> bool {
        is_signed(AUTHORIZE_DOMAIN, &self.intent, &self.signature, key)
    }
}
