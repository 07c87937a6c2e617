//! What one hook leaves for the next, as each is a process of its own.

use std::{
    fs::{self, DirBuilder},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use deedbook_proto::hash;
use deedbook_sdk::files::found;
use lru::LruCache;

use super::log::latest;

/// A note that has not been written for this long is of a session that is over.
const NOTE_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const NOTES_IN_PROCESS_MAX: usize = 8192;

/// Short notes by key. They are not synced, and a lost one costs detail but never an action.
pub struct Memory(Notes);

enum Notes {
    Files(PathBuf),
    InProcess(LruCache<String, String>),
}

fn file_name(key: &[&str]) -> String {
    hex::encode(&hash::source(key)[..16])
}

impl Default for Memory {
    /// A memory that ends with this process.
    fn default() -> Self {
        Self(Notes::InProcess(latest(NOTES_IN_PROCESS_MAX)))
    }
}

impl Memory {
    /// The memory that the hooks and proxies of one ledger share, beside the events in its reserve.
    pub fn beside(reserve: Option<&Path>) -> Self {
        reserve.map_or_else(Self::default, |folder| Self(Notes::Files(folder.join("memory"))))
    }

    pub(crate) fn read(&self, key: &[&str]) -> Option<String> {
        match &self.0 {
            Notes::Files(folder) => fs::read_to_string(folder.join(file_name(key))).ok(),
            Notes::InProcess(notes) => notes.peek(&file_name(key)).cloned(),
        }
    }

    pub(crate) fn write(&mut self, key: &[&str], note: &str) {
        match &mut self.0 {
            Notes::Files(folder) => {
                // Hooks run at the same time, and none may read half a note.
                let unfinished = folder.join(format!("{}.tmp", std::process::id()));
                let _ = (DirBuilder::new().recursive(true).mode(0o700).create(&folder))
                    .and_then(|()| fs::write(&unfinished, note))
                    .and_then(|()| fs::rename(&unfinished, folder.join(file_name(key))));
            }
            Notes::InProcess(notes) => drop(notes.put(file_name(key), note.to_owned())),
        }
    }

    /// Reads a note and removes it. Of two hooks that try at once, one gets it.
    pub(crate) fn take(&mut self, key: &[&str]) -> Option<String> {
        let note = self.read(key)?;
        match &mut self.0 {
            Notes::Files(folder) => fs::remove_file(folder.join(file_name(key))).ok()?,
            Notes::InProcess(notes) => drop(notes.pop(&file_name(key))),
        }
        Some(note)
    }

    /// The path of a lock that all who share this memory can take. `None` if nobody shares it.
    pub(crate) fn lock_path(&self, key: &[&str]) -> Option<PathBuf> {
        let Notes::Files(folder) = &self.0 else { return None };
        Some(folder.join(file_name(key)).with_extension("lock"))
    }

    /// Removes every note, as an erasure must. Locks stay, since a hook may hold one.
    pub fn forget_all(&self) -> std::io::Result<()> {
        let Notes::Files(folder) = &self.0 else { return Ok(()) };
        for entry in found(fs::read_dir(folder))?.into_iter().flatten() {
            let path = entry?.path();
            if path.extension().is_none_or(|extension| extension != "lock") {
                found(fs::remove_file(path))?;
            }
        }
        Ok(())
    }

    /// Removes the notes of sessions that are long over.
    pub(crate) fn forget_old(&self) {
        let Notes::Files(folder) = &self.0 else { return };
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let written = entry.metadata().and_then(|metadata| metadata.modified());
            if written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > NOTE_LIFETIME)) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
