//! Encrypting the ledger's keys, so that whoever can read either engine still cannot sign.

use std::io;

use deedbook_proto::error::{Error, Result};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use super::config::CLUSTER_SECRET;

const SECRET_BYTES_MIN: usize = 32;

pub(super) struct Vault(LessSafeKey);

impl Vault {
    pub fn new(secret: &str) -> Result<Self> {
        if secret.len() < SECRET_BYTES_MIN {
            let fault = format!("{CLUSTER_SECRET} is shorter than {SECRET_BYTES_MIN} characters");
            return Err(Error::invalid(fault).then("make one with `openssl rand -hex 32`"));
        }
        let key = blake3::derive_key("deedbook cluster vault 1", secret.as_bytes());
        let key = UnboundKey::new(&CHACHA20_POLY1305, &key).map_err(Error::invalid_from)?;
        Ok(Self(LessSafeKey::new(key)))
    }

    /// The result opens only under the same name.
    pub fn close(&self, name: &str, mut bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        let nonce: [u8; NONCE_LEN] = rand::random();
        let once = Nonce::assume_unique_for_key(nonce);
        self.0
            .seal_in_place_append_tag(once, Aad::from(name), &mut bytes)
            .map_err(|_| io::Error::other(format!("{name} is too large to encrypt")))?;
        Ok([&nonce[..], &bytes].concat())
    }

    pub fn open(&self, name: &str, mut bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        let plain = bytes.split_first_chunk_mut::<NONCE_LEN>().and_then(|(nonce, rest)| {
            self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(name), rest).ok()
        });
        plain.map(|plain| plain.to_vec()).ok_or_else(|| {
            io::Error::other(format!("{name} does not open with this node's {CLUSTER_SECRET}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_opens_only_under_its_name_and_its_secret() {
        let vault = Vault::new(&"a".repeat(32)).unwrap();
        let closed = vault.close("keys/admin.key", b"seed".to_vec()).unwrap();
        assert_eq!(vault.open("keys/admin.key", closed.clone()).unwrap(), b"seed");
        assert!(vault.open("keys/other.key", closed.clone()).is_err());
        assert!(Vault::new(&"b".repeat(32)).unwrap().open("keys/admin.key", closed).is_err());
        assert!(vault.open("keys/admin.key", vec![0; 3]).is_err());
    }

    #[test]
    fn a_short_secret_is_refused() {
        assert!(Vault::new(&"a".repeat(31)).is_err());
    }
}
