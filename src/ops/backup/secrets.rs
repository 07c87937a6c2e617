//! A ledger's secret files, on their way into a backup and out of it.

use std::{collections::BTreeMap, path::Path};

use deedbook_proto::key_file::KeyFile;
use deedbook_store::{PEPPER_FILE, secrets::ADMIN_KEY};

use super::passphrase::Passphrase;
use crate::{Error, Result, open::Folder};

/// The file of a backup that holds them.
pub(super) const ENCRYPTED_FILE: &str = "SECRETS";
/// The folder of a ledger that holds its keys.
pub(super) const KEYS: &str = "keys";

/// The bytes of each key file and of the pepper, by their names in a ledger's folder.
#[derive(Default)]
pub(crate) struct Secrets(BTreeMap<String, Vec<u8>>);

/// A backup is not trusted to name any other file.
fn is_secrets_name(name: &str) -> bool {
    match name.split_once('/') {
        Some((KEYS, file)) => !file.contains('/') && !file.starts_with('.'),
        _ => name == PEPPER_FILE,
    }
}

impl Secrets {
    /// Reads those that a folder holds in the clear, as a ledger and the first release's backups do.
    pub(super) fn in_the_clear(folder: &Folder) -> Result<Self> {
        let disk = folder.disk();
        let keys = disk.list(KEYS)?.into_iter().map(|file| format!("{KEYS}/{file}"));
        let mut secrets = Self::default();
        for name in keys.chain([PEPPER_FILE.to_owned()]).filter(|name| is_secrets_name(name)) {
            if let Some(bytes) = disk.read(&name)? {
                secrets.0.insert(name, bytes);
            }
        }
        Ok(secrets)
    }

    /// Reads those of a backup. The passphrase is looked for only if they are encrypted.
    pub(crate) fn of_backup(backup: &Folder, passphrase_file: Option<&Path>) -> Result<Self> {
        let Some(encrypted) = backup.disk().read(ENCRYPTED_FILE)? else {
            return Self::in_the_clear(backup);
        };
        let json = Passphrase::for_old_backup(passphrase_file)?.decrypt(&encrypted)?;
        let files: BTreeMap<String, Vec<u8>> = serde_json::from_slice(&json)
            .map_err(|_| Error::invalid("it is malformed").at(ENCRYPTED_FILE))?;
        Ok(Self(files.into_iter().filter(|(name, _)| is_secrets_name(name)).collect()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The admin key that was made with the ledger, if it is among them.
    pub(super) fn admin_key(&self) -> Result<Option<KeyFile>> {
        let Some(bytes) = self.0.get(ADMIN_KEY) else { return Ok(None) };
        let key = KeyFile::parse(&String::from_utf8_lossy(bytes));
        key.map(Some).map_err(|error| error.at(ADMIN_KEY))
    }

    /// Adds those that a folder holds already. Fails if one would take the place of another secret.
    pub(super) fn join(&mut self, folder: &Folder) -> Result<()> {
        for (name, bytes) in Self::in_the_clear(folder)?.0 {
            if self.0.get(&name).is_some_and(|own| *own != bytes) {
                let path = folder.path().join(name);
                let fault = format!("{} is not the backup's, and would be lost", path.display());
                return Err(Error::invalid(fault).then("move it away, or name a new folder"));
            }
            self.0.insert(name, bytes);
        }
        Ok(())
    }

    pub(super) fn encrypt(&self, passphrase: &Passphrase) -> Result<Vec<u8>> {
        passphrase.encrypt(serde_json::to_vec(&self.0).map_err(Error::invalid_from)?)
    }

    /// Stores them in the clear, as a working ledger has them.
    pub(super) fn put(&self, ledger: &Folder) -> Result<()> {
        for (name, bytes) in &self.0 {
            ledger.disk().put(name, bytes)?;
        }
        Ok(())
    }

    /// Stores the pepper alone, and says whether it is among them.
    pub(crate) fn put_pepper(&self, ledger: &Folder) -> Result<bool> {
        let Some(pepper) = self.0.get(PEPPER_FILE) else { return Ok(false) };
        ledger.disk().put(PEPPER_FILE, pepper)?;
        Ok(true)
    }
}
