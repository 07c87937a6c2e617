//! The key that a producer signs with, and its file.

use std::{fmt, fs::OpenOptions, io::Write, os::unix::fs::OpenOptionsExt, path::Path};

use deedbook_proto::{
    KeyId, LedgerId, Limits, SigningKey, StreamId,
    error::{Error, Result},
    key_file::KeyFile,
    stream::Stream,
    v1::{Enrolment, Role},
};

use crate::{files, input};

/// The most that is read of a file that should hold a key.
pub const KEY_FILE_BYTES_MAX: u64 = 16 << 10;

/// A signing key for one ledger.
#[derive(Clone)]
#[non_exhaustive]
pub struct Identity {
    /// The only ledger that the key signs for.
    pub ledger: LedgerId,
    /// The name under which it is enrolled.
    pub name: String,
    /// The Ed25519 secret.
    pub secret: SigningKey,
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity")
            .field("ledger", &self.ledger)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

impl From<KeyFile> for Identity {
    fn from(KeyFile { ledger, name, secret }: KeyFile) -> Self {
        Self { ledger, name, secret }
    }
}

impl Identity {
    /// Makes a new key, which an admin has yet to enrol.
    pub fn generate(ledger: LedgerId, name: &str) -> Self {
        KeyFile::from_seed(ledger, name, rand::random()).into()
    }

    /// Reads a key file.
    pub fn load(path: &Path) -> Result<Self> {
        let text = input::read_text(path, KEY_FILE_BYTES_MAX)?;
        let file = KeyFile::parse(&text).map_err(|error| error.at(path.display()))?;
        Ok(file.into())
    }

    /// Writes a new key file that only its owner can read. An existing file is never replaced.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(0o600);
        let mut file = options.open(path).map_err(|error| Error::of_named_path(path, error))?;
        file.write_all(self.to_file().to_text().as_bytes())
            .and_then(|()| file.sync_all())
            .map_err(|error| Error::from(error).at(path.display()))?;
        Ok(files::sync_name(path)?)
    }

    /// The id by which records name the key.
    pub fn id(&self) -> KeyId {
        self.to_file().id()
    }

    /// An enrolment for all agents, with no expiry, and with the key's name as its principal.
    pub fn enrolment(&self, role: Role) -> Enrolment {
        self.to_file().enrolment(role)
    }

    pub(crate) fn new_stream(&self, limits: Limits) -> Stream {
        Stream::new(self.ledger, self.secret.clone(), StreamId(rand::random()), limits)
    }

    fn to_file(&self) -> KeyFile {
        KeyFile { ledger: self.ledger, name: self.name.clone(), secret: self.secret.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saving_never_replaces_a_key() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("ci.key");
        let first = Identity::generate(LedgerId([1; 32]), "ci");
        first.save(&path).unwrap();
        assert!(Identity::generate(first.ledger, "ci").save(&path).is_err());
        assert_eq!(Identity::load(&path).unwrap().id(), first.id());
    }
}
