//! The keys that a ledger keeps in its own folder, and the mark that stops it from signing.

use deedbook_proto::{
    KeyId, VerifyingKey,
    error::{Error, ErrorKind, Result},
    key_file::KeyFile,
    note::NoteKey,
};

use crate::disk::{Disk, found};

pub const ADMIN_KEY: &str = "keys/admin.key";
pub const HALT_FILE: &str = "HALTED";

/// How the reasons for a migration's two halts begin. A ticket follows.
pub const MOVED: &str = "it was moved elsewhere, with ticket ";
pub const ARRIVING: &str = "a migration into it is unfinished, with ticket ";

fn log_key_name(id: KeyId) -> String {
    format!("keys/log-{id}.key")
}

pub fn read_key(disk: &(dyn Disk + 'static), name: &str) -> Result<Option<KeyFile>> {
    let parse = |bytes: Vec<u8>| KeyFile::parse(&String::from_utf8_lossy(&bytes));
    disk.read(name)?.map(parse).transpose().map_err(|error| error.at(name))
}

pub fn put_log_key(disk: &(dyn Disk + 'static), key: &KeyFile) -> Result<()> {
    Ok(disk.put(&log_key_name(key.id()), key.to_text().as_bytes())?)
}

pub fn remove_log_key(disk: &dyn Disk, key: &VerifyingKey) -> Result<()> {
    found(disk.remove(&log_key_name(KeyId::of(key.as_bytes()))))?;
    Ok(())
}

/// `None` if the secret is lost or damaged.
pub fn log_secret(disk: &(dyn Disk + 'static), key: &NoteKey) -> Result<Option<KeyFile>> {
    let id = KeyId::of(key.public_key().as_bytes());
    match read_key(disk, &log_key_name(id)) {
        Err(error) if error.kind() == ErrorKind::Invalid => Ok(None),
        other => Ok(other?.filter(|secret| secret.id() == id)),
    }
}

/// The mark names its origin, so the succession that starts a new origin voids it.
pub fn put_halt(disk: &(dyn Disk + 'static), origin: &str, reason: &str) -> Result<()> {
    Ok(disk.put(HALT_FILE, format!("{origin}\n{reason}\n").as_bytes())?)
}

pub fn remove_halt(disk: &dyn Disk) -> Result<()> {
    found(disk.remove(HALT_FILE))?;
    Ok(())
}

pub fn halt_reason(disk: &(dyn Disk + 'static), origin: &str) -> Result<Option<String>> {
    let text = String::from_utf8_lossy(&disk.read(HALT_FILE)?.unwrap_or_default()).into_owned();
    Ok(text.strip_prefix(&format!("{origin}\n")).map(|reason| reason.trim().to_owned()))
}

pub fn history_lost(reason: &str) -> Error {
    let next_step = if reason.starts_with(MOVED) {
        "use the ledger where it was moved to; if `deedbook migrate` did not finish, run it again"
    } else if reason.starts_with(ARRIVING) {
        "run the same `deedbook migrate` again"
    } else {
        "put the missing records back and delete HALTED, or run `deedbook succession history-lost`"
    };
    Error::new(ErrorKind::Halted, format!("the ledger has stopped signing: {reason}"))
        .then(next_step)
}

pub fn key_lost() -> Error {
    Error::new(ErrorKind::Halted, "the ledger cannot sign: its log key is missing from keys/")
        .then("put the key back, or run `deedbook succession key-lost`")
}
