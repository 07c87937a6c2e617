//! How a writer that waits for a folder tells the task that holds it.

use std::{
    fs::{File, TryLockError},
    io,
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
};

use super::folder::Folder;

/// Every writer that waits for the folder holds a shared lock on this file.
fn waiters_path(folder: &Folder) -> PathBuf {
    folder.path().join("run/waiters.lock")
}

/// Asks a task that holds the ledger to let go of it, until the file is closed.
pub(super) fn announce_waiting(folder: &Folder) -> io::Result<File> {
    let file = File::options().create(true).append(true).mode(0o600).open(waiters_path(folder))?;
    file.lock_shared()?;
    Ok(file)
}

/// Whether any writer waits. It is asked often, and so writes nothing.
pub(super) fn has_waiters(folder: &Folder) -> bool {
    let file = File::options().append(true).open(waiters_path(folder));
    file.is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}
