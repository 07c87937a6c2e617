//! The keys that a ledger keeps in its own folder.

use deedbook_proto::{
    KeyId, VerifyingKey,
    error::{Error, ErrorKind, Result},
    key_file::KeyFile,
    note::NoteKey,
};

use crate::disk::{Disk, found};

/// The file of the admin key that was made with the ledger.
pub const ADMIN_KEY: &str = "keys/admin.key";

fn log_key_name(id: KeyId) -> String {
    format!("keys/log-{id}.key")
}

/// Reads a key file, if there is one of this name.
pub fn read_key(disk: &(dyn Disk + 'static), name: &str) -> Result<Option<KeyFile>> {
    let Some(bytes) = disk.read(name)? else { return Ok(None) };
    let key = KeyFile::parse(&String::from_utf8_lossy(&bytes)).map_err(|error| error.at(name))?;
    Ok(Some(key))
}

/// Stores a log key's secret durably.
pub fn put_log_key(disk: &(dyn Disk + 'static), key: &KeyFile) -> Result<()> {
    Ok(disk.put(&log_key_name(key.id()), key.to_text().as_bytes())?)
}

/// Removes a log key's secret, if it is there.
pub fn remove_log_key(disk: &dyn Disk, key: &VerifyingKey) -> Result<()> {
    found(disk.remove(&log_key_name(KeyId::of(key.as_bytes()))))?;
    Ok(())
}

/// Reads a log key's secret, unless it is lost or damaged.
pub fn log_secret(disk: &(dyn Disk + 'static), key: &NoteKey) -> Result<Option<KeyFile>> {
    let id = KeyId::of(key.public_key().as_bytes());
    match read_key(disk, &log_key_name(id)) {
        Err(error) if error.kind() == ErrorKind::Invalid => Ok(None),
        other => Ok(other?.filter(|secret| secret.id() == id)),
    }
}

/// The error of a ledger that lacks the secret of its log key.
pub fn key_lost() -> Error {
    Error::new(ErrorKind::Halted, "the ledger cannot sign: its log key is missing from keys/")
        .then("put the key back, or run `deedbook succession key-lost`")
}
