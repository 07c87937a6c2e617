//! The secret that keys the tag of a redacted id, so that no reader can test a guess at the id.

use std::{fs, io::Write, os::unix::fs::OpenOptionsExt, path::Path};

const SALT_DIGITS: usize = 32;

/// Reads the salt in `file`, which is made on first use. With no file that works, the salt lasts
/// only as long as its redactor.
pub(super) fn read_or_make(file: Option<&Path>) -> String {
    let fresh = hex::encode(rand::random::<[u8; SALT_DIGITS / 2]>());
    let Some(file) = file else { return fresh };
    if !file.exists() {
        // Another process may win the race, and its salt is as good.
        let _ = make(file, &fresh);
    }
    let stored = fs::read_to_string(file).unwrap_or_default();
    if stored.trim().len() >= SALT_DIGITS { stored.trim().to_owned() } else { fresh }
}

/// A link makes the file appear whole, and never replaces one.
fn make(file: &Path, salt: &str) -> std::io::Result<()> {
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    let temporary = file.with_extension(rand::random::<u64>().to_string());
    let mut options = fs::OpenOptions::new();
    options
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&temporary)?
        .write_all(salt.as_bytes())?;
    let linked = fs::hard_link(&temporary, file);
    fs::remove_file(&temporary).and(linked)
}
