//! OpenSSH Ed25519 keys, so that an approver needs no new secret.

use std::{io::IsTerminal, path::Path};

use deedbook_proto::SigningKey;
use deedbook_sdk::{input, keys::KEY_FILE_BYTES_MAX};
use ssh_key::{PrivateKey, PublicKey};

use crate::{Error, Result};

const ONLY_ED25519: &str = "only Ed25519 keys can sign records; `ssh-keygen -t ed25519` makes one";

pub(crate) fn is_private_key(text: &str) -> bool {
    text.trim_start().starts_with("-----BEGIN OPENSSH PRIVATE KEY-----")
}

/// Reads the secret of a private key, and asks for its passphrase if it has one.
pub(crate) fn secret(text: &str) -> Result<SigningKey> {
    let mut key = PrivateKey::from_openssh(text.trim()).map_err(Error::invalid_from)?;
    if key.is_encrypted() {
        if !std::io::stderr().is_terminal() {
            return Err(Error::invalid(
                "the key has a passphrase, and there is no terminal to ask on",
            ));
        }
        let passphrase = rpassword::prompt_password("Passphrase: ").map_err(Error::invalid_from)?;
        key = key.decrypt(passphrase).map_err(|_| Error::invalid("the passphrase is wrong"))?;
    }
    let pair = key.key_data().ed25519().ok_or_else(|| Error::invalid(ONLY_ED25519))?;
    Ok(SigningKey::from_bytes(&pair.private.to_bytes()))
}

/// Reads a file such as `id_ed25519.pub`.
pub(crate) fn public_key(path: &Path) -> Result<[u8; 32]> {
    let text = input::read_text(path, KEY_FILE_BYTES_MAX)?;
    let refused = |why| Error::invalid(why).at(path.display());
    let key = PublicKey::from_openssh(text.trim())
        .map_err(|_| refused("this is not an OpenSSH public key, as in id_ed25519.pub"))?;
    let key = key.key_data().ed25519().ok_or_else(|| refused(ONLY_ED25519))?;
    Ok(key.0)
}
