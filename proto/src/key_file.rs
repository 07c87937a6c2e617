//! The text of a key file, which producers and ledgers both keep.

use ed25519_dalek::SigningKey;
use serde::{Deserialize, Serialize};

use crate::{
    KeyId, LedgerId,
    error::{Error, Reason, Result},
    v1::{Enrolment, Role},
};

/// A secret, with the ledger and the name that it was made for.
#[derive(Clone)]
pub struct KeyFile {
    /// The only ledger that the key signs for.
    pub ledger: LedgerId,
    /// The name under which it is enrolled.
    pub name: String,
    /// The Ed25519 secret.
    pub secret: SigningKey,
}

#[derive(Serialize, Deserialize)]
struct Fields {
    ledger: String,
    name: String,
    seed: String,
}

/// Reads a secret from the 64 hex digits of its seed.
pub fn secret_from_hex(seed: &str) -> Option<SigningKey> {
    let seed = hex::decode(seed).ok()?.try_into().ok()?;
    Some(SigningKey::from_bytes(&seed))
}

impl KeyFile {
    /// Makes a key from 32 random bytes.
    pub fn from_seed(ledger: LedgerId, name: &str, seed: [u8; 32]) -> Self {
        Self { ledger, name: name.to_owned(), secret: SigningKey::from_bytes(&seed) }
    }

    /// Reads a key file's text. The error has no source, as a parser's could quote the secret.
    pub fn parse(text: &str) -> Result<Self> {
        let parse = || {
            let fields: Fields = serde_json::from_str(text).ok()?;
            Some(Self {
                ledger: LedgerId::from_slice(&hex::decode(fields.ledger).ok()?)?,
                name: fields.name,
                secret: secret_from_hex(&fields.seed)?,
            })
        };
        parse().ok_or_else(|| {
            Error::invalid("this is not a Deedbook key file").because(Reason::NotAKeyFile)
        })
    }

    /// The file's text, secret included.
    pub fn to_text(&self) -> String {
        let fields = Fields {
            ledger: self.ledger.to_string(),
            name: self.name.clone(),
            seed: hex::encode(self.secret.to_bytes()),
        };
        format!("{}\n", serde_json::json!(fields))
    }

    /// The id by which records name the key.
    pub fn id(&self) -> KeyId {
        KeyId::of(self.secret.verifying_key().as_bytes())
    }

    /// An enrolment for all agents, with no expiry, and with the key's name as its principal.
    pub fn enrolment(&self, role: Role) -> Enrolment {
        Enrolment {
            public_key: self.secret.verifying_key().as_bytes().to_vec().into(),
            name: self.name.clone(),
            role: role.into(),
            principal: self.name.clone(),
            ..Enrolment::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_read_back_from_its_text() {
        let key = KeyFile::from_seed(LedgerId([1; 32]), "ci", [2; 32]);
        let read = KeyFile::parse(&key.to_text()).unwrap();
        assert_eq!((read.ledger, read.id(), read.name), (key.ledger, key.id(), key.name));
    }

    #[test]
    fn the_error_for_a_damaged_file_does_not_quote_the_secret() {
        let text = KeyFile::from_seed(LedgerId([1; 32]), "ci", [0xab; 32]).to_text();
        let error = KeyFile::parse(&text.replace("\"seed\":", "")).err().unwrap();
        assert_eq!(error.reason(), Some(Reason::NotAKeyFile));
        assert!(!format!("{error:?}").contains("abab"));
    }
}
