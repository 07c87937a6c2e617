//! Filling a new folder with a verified copy of a ledger, or leaving it as it was.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
};

use deedbook_query::Snapshot;
use deedbook_sdk::files;
use deedbook_store as store;

use super::secrets::ENCRYPTED_FILE;
use crate::{
    Error, Reason, Result,
    open::Folder,
    ops::Progress,
    verify::{self, Anchors, Verdict},
};

/// The file that tells a backup's finder what a restore needs.
pub(super) const NOTE_FILE: &str = "RESTORE.txt";
const OWN_FILES: [&str; 2] = [ENCRYPTED_FILE, NOTE_FILE];

/// A folder that is being filled. Unless it is finished, dropping it removes all that was added.
pub(super) struct NewCopy<'a> {
    folder: &'a Folder,
    /// The folders that were made for it, innermost first.
    made: Vec<PathBuf>,
    is_finished: bool,
    /// Keeps a second copy out, which would take this one for a leftover.
    _lock: File,
}

/// Fails unless the folder can take a copy.
pub(super) fn require_room(folder: &Folder) -> Result<()> {
    let place = folder.path().display();
    if folder.is_shared() {
        return Err(Error::invalid(format!("{place} is a node of a cluster"))
            .then("name a new folder, and then `deedbook migrate` that"));
    }
    let has_ledger = folder.has_ledger()?;
    let disk = folder.disk();
    let has_namesake = OWN_FILES.iter().any(|name| folder.path().join(name).exists());
    if store::has_unfinished_copy(&*disk)? || (store::has_room_for_copy(&*disk)? && !has_namesake) {
        return Ok(());
    }
    let what = if has_ledger { "a ledger" } else { "parts of a ledger" };
    Err(Error::invalid(format!("{place} holds {what} already")).then("name a new folder"))
}

/// Removes the files that only a backup has.
pub(super) fn remove_backups_own_files(folder: &Folder) -> Result<()> {
    for name in OWN_FILES {
        files::remove(&folder.path().join(name))?;
    }
    Ok(())
}

fn clear(folder: &Folder) -> Result<()> {
    remove_backups_own_files(folder)?;
    Ok(store::remove_copy(&*folder.disk())?)
}

impl<'a> NewCopy<'a> {
    /// Takes the folder, and clears what an earlier try left there when it was killed.
    pub fn start(folder: &'a Folder) -> Result<Self> {
        let path = folder.path();
        let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
        let made = path.ancestors().take_while(is_missing).map(Path::to_owned).collect();
        require_room(folder)?;
        folder.make_private()?;
        let lock = File::open(path).map_err(files::naming(path))?;
        // Some network file systems lock no folder, which must not stop a backup.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::unavailable(format!("another copy is filling {}", path.display())));
        }
        // Another copy may have finished before the lock was taken.
        require_room(folder)?;
        if store::has_unfinished_copy(&*folder.disk())? {
            clear(folder)?;
        }
        Ok(Self { folder, made, is_finished: false, _lock: lock })
    }

    /// Copies the records, and verifies the copy.
    pub fn fill(&self, from: &Folder, progress: Progress) -> Result<Verdict> {
        let before = from.history()?;
        let was_erasing = before.has_unfinished_erasure()?;
        let source = from.disk();
        let copy = self.folder.disk();
        store::copy_ledger(&source, &*copy)?;
        let verdict = verify::verify(copy, &Anchors::default(), progress)?;
        if verdict.ok {
            return Ok(verdict);
        }
        let has_met_erasure = was_erasing
            || from.history()?.governance().last_erasure() != before.governance().last_erasure();
        if has_met_erasure && verify::verify(source, &Anchors::default(), progress)?.ok {
            let message = "an erasure changed the ledger while it was being copied";
            return Err(Error::unavailable(message).because(Reason::ErasureUnfinished));
        }
        Ok(verdict)
    }

    /// Keeps the copy.
    pub fn finish(mut self) -> Result<()> {
        store::finish_copy(&*self.folder.disk())?;
        self.is_finished = true;
        Ok(())
    }
}

impl Drop for NewCopy<'_> {
    fn drop(&mut self) {
        // The first error matters more, and the next try clears what this one cannot.
        if self.is_finished || clear(self.folder).is_err() {
            return;
        }
        let inner = store::COPIED_FOLDERS.map(|name| self.folder.path().join(name));
        for folder in inner.iter().chain(&self.made) {
            // It stays if it holds anything else.
            let _ = fs::remove_dir(folder);
        }
    }
}
