//! The secret that keys the digests of imported events.
//!
//! An event may be named by its words, and no erasure reaches a header. Keyed, its digest lets no
//! reader test a guess at them. The secret signs nothing, and never changes.

use deedbook_proto::{
    Hash,
    error::{Error, Result},
    key_file::KeyFile,
};
use deedbook_query::{Scope, View, index::KEYED_ENDING};

use crate::{disk::Disk, history::History};

/// The file that holds the secret, in hex.
pub const PEPPER_FILE: &str = "PEPPER";

pub(crate) struct Pepper([u8; 32]);

impl Pepper {
    pub fn read(disk: &(dyn Disk + 'static)) -> Result<Option<Self>> {
        let Some(text) = disk.read(PEPPER_FILE)? else { return Ok(None) };
        let secret = blake3::Hash::from_hex(text.trim_ascii()).map_err(|_| lost())?;
        Ok(Some(Self(secret.into())))
    }

    pub fn create(disk: &(dyn Disk + 'static)) -> Result<Self> {
        Self::store(disk, rand::random())
    }

    /// Gives a ledger of the first release its secret, unless it has or has lost one.
    ///
    /// That follows from the log key, so a ledger that is restored from an earlier backup gets the
    /// same, and still knows the events that its lost history had erased.
    pub fn adopt(history: &History, log_key: &KeyFile) -> Result<()> {
        let disk = &*history.files().disk;
        if disk.read(PEPPER_FILE)?.is_none() && !has_lost_pepper(history)? {
            Self::store(disk, blake3::derive_key("deedbook pepper 1", log_key.secret.as_bytes()))?;
        }
        Ok(())
    }

    fn store(disk: &(dyn Disk + 'static), secret: [u8; 32]) -> Result<Self> {
        disk.put(PEPPER_FILE, blake3::Hash::from(secret).to_hex().as_bytes())?;
        Ok(Self(secret))
    }

    /// The digest that stands for `source` in a header.
    pub fn key(&self, source: &[u8]) -> Hash {
        let mut keyed: Hash = blake3::keyed_hash(&self.0, source).into();
        keyed[32 - KEYED_ENDING.len()..].copy_from_slice(KEYED_ENDING);
        keyed
    }
}

/// Whether the secret is damaged, or is missing although the ledger holds digests that it keyed.
pub fn has_lost_pepper(history: &History) -> Result<bool> {
    match Pepper::read(&*history.files().disk) {
        Ok(Some(_)) => Ok(false),
        Ok(None) => Ok(View::new(history, &Scope::All).has_source_ending(KEYED_ENDING)?),
        Err(_) => Ok(true),
    }
}

/// Going on would store every event again, those that were erased too.
pub(crate) fn lost() -> Error {
    Error::unavailable(format!("the ledger's file {PEPPER_FILE} is missing or damaged")).then(
        "put it back with `deedbook repair --from BACKUP`; or write 64 random hex digits to it, and import no old transcript again",
    )
}
