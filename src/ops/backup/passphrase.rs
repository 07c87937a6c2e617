//! The passphrase of a backup's secrets, and encrypting with it.

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use deedbook_sdk::{files, input};
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    pbkdf2,
};

use crate::{Error, Reason, Result};

const FILE_BYTES_MAX: u64 = 4096;
const CHARACTERS_MIN: usize = 12;
const RANDOM_BYTES: usize = 32;

const FIRST_LINE: &[u8] = b"deedbook secrets 1\n";
const SALT_BYTES: usize = 16;
/// The rounds of PBKDF2 for a passphrase that a person chose. A random key needs only one.
const ROUNDS: u32 = 600_000;
/// So that a damaged count cannot keep a restore busy for hours.
const ROUNDS_MAX: u32 = 10_000_000;

/// A passphrase, and the file that holds it.
pub struct Passphrase {
    text: String,
    file: PathBuf,
}

/// The user's own passphrase lies apart from every ledger, so that it outlasts the loss of one.
fn usual_file() -> Option<PathBuf> {
    Some(dirs::config_dir()?.join("deedbook/backup.passphrase"))
}

impl Passphrase {
    /// Reads the passphrase for a new backup from a file. With no file, it is the user's own, which
    /// is made at random on first use.
    pub fn for_new_backup(file: Option<&Path>) -> Result<Self> {
        let passphrase = match file {
            Some(file) => Self::read(file)?,
            None => Self::usual_or_new().map_err(|it| it.because(Reason::NoPlaceForPassphrase))?,
        };
        if passphrase.text.chars().count() < CHARACTERS_MIN {
            let fault = format!("the passphrase is shorter than {CHARACTERS_MIN} characters");
            return Err(Error::invalid(fault).at(passphrase.file.display()));
        }
        Ok(passphrase)
    }

    /// Reads the passphrase in a file, or with no file the user's own.
    pub(super) fn for_old_backup(file: Option<&Path>) -> Result<Self> {
        let usual = usual_file().filter(|usual| usual.exists());
        Self::read(file.or(usual.as_deref()).ok_or_else(|| {
            Error::invalid("the backup's keys are encrypted, and this user has no passphrase")
                .because(Reason::NeedsPassphrase)
        })?)
    }

    /// The file that it was read from.
    pub fn file(&self) -> &Path {
        &self.file
    }

    fn read(file: &Path) -> Result<Self> {
        let text = input::read_text(file, FILE_BYTES_MAX)?.trim().to_owned();
        Ok(Self { text, file: file.to_owned() })
    }

    fn usual_or_new() -> Result<Self> {
        let file = usual_file().ok_or_else(|| Error::invalid("there is no home folder"))?;
        if !file.exists() {
            let _only_maker = files::lock(&file.with_extension("lock"))?;
            if !file.exists() {
                let text = hex::encode(rand::random::<[u8; RANDOM_BYTES]>());
                files::replace(&file, format!("{text}\n").as_bytes())?;
            }
        }
        Self::read(&file)
    }

    fn cipher(&self, rounds: u32, salt: &[u8]) -> Option<LessSafeKey> {
        let rounds = NonZeroU32::new(rounds).filter(|rounds| rounds.get() <= ROUNDS_MAX)?;
        let mut key = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, rounds, salt, self.text.as_bytes(), &mut key);
        UnboundKey::new(&CHACHA20_POLY1305, &key).ok().map(LessSafeKey::new)
    }

    /// Encrypts bytes. `docs/storage.md` gives the layout.
    pub(super) fn encrypt(&self, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let is_random_key = hex::decode(&self.text).is_ok_and(|key| key.len() >= RANDOM_BYTES);
        let rounds = if is_random_key { 1 } else { ROUNDS };
        let salt: [u8; SALT_BYTES] = rand::random();
        let failed = || Error::unavailable("the secrets could not be encrypted");
        let cipher = self.cipher(rounds, &salt).ok_or_else(failed)?;
        cipher.seal_in_place_append_tag(nonce(), Aad::empty(), &mut bytes).map_err(|_| failed())?;
        Ok([FIRST_LINE, &rounds.to_be_bytes(), &salt, &bytes].concat())
    }

    /// Decrypts what [`Self::encrypt`] gave.
    pub(super) fn decrypt(&self, encrypted: &[u8]) -> Result<Vec<u8>> {
        let open = || {
            let (rounds, rest) = encrypted.strip_prefix(FIRST_LINE)?.split_first_chunk()?;
            let (salt, rest) = rest.split_at_checked(SALT_BYTES)?;
            let cipher = self.cipher(u32::from_be_bytes(*rounds), salt)?;
            let mut bytes = rest.to_vec();
            Some(cipher.open_in_place(nonce(), Aad::empty(), &mut bytes).ok()?.to_vec())
        };
        open().ok_or_else(|| {
            let file = self.file.display();
            Error::invalid(format!(
                "the passphrase in {file} does not open the backup's keys, or they are damaged"
            ))
            .because(Reason::NeedsPassphrase)
        })
    }
}

/// Each encryption has a salt of its own, and so a key that is used once.
fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; NONCE_LEN])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random() -> Passphrase {
        Passphrase { text: hex::encode(rand::random::<[u8; 32]>()), file: "file".into() }
    }

    #[test]
    fn bytes_open_only_whole_and_with_their_passphrase() {
        let passphrase = random();
        let encrypted = passphrase.encrypt(b"a secret".to_vec()).unwrap();
        assert_eq!(passphrase.decrypt(&encrypted).unwrap(), b"a secret");
        assert!(random().decrypt(&encrypted).is_err());
        for length in 0..encrypted.len() {
            assert!(passphrase.decrypt(&encrypted[..length]).is_err());
        }
    }
}
