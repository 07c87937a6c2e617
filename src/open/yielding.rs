//! Holds a folder's ledger open for a long task, and lets go of it whenever another writer waits.

use std::{
    fs::File,
    io,
    path::PathBuf,
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant},
};

use deedbook_sdk::{LedgerFolder, Sink, files, net::Address};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::folder::Folder;
use crate::Result;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A hook opens the ledger a few times in a row, and should not have to wait anew for each.
const QUIET_PERIOD: Duration = Duration::from_millis(30);
/// After this long, the task no longer lets others go first.
const YIELD_TIMEOUT: Duration = Duration::from_secs(1);

struct Yielding {
    folder: Folder,
    /// The open ledger. A call that is under way has a clone, and so still holds the lock.
    held: Arc<Mutex<Option<Sink>>>,
}

/// Every writer that waits for the folder holds a shared lock on this file.
fn waiters_path(folder: &Folder) -> PathBuf {
    folder.path().join("run/waiters.lock")
}

/// Asks a task that holds the ledger to let go of it, until the file is closed.
pub(super) fn announce_waiting(folder: &Folder) -> io::Result<File> {
    let file = File::options().create(true).append(true).open(waiters_path(folder))?;
    file.lock_shared()?;
    Ok(file)
}

fn has_waiters(folder: &Folder) -> bool {
    matches!(files::try_lock(&waiters_path(folder)), Ok(None))
}

/// A sink for a long task. It keeps no other writer waiting for longer than one call takes.
pub(crate) async fn yielding_sink(folder: &Folder) -> Result<Sink> {
    folder.require_ledger()?;
    if Address::of_socket(&folder.socket_path()).is_listening().await {
        return Sink::in_folder(folder).await;
    }
    let yielding = Arc::new(Yielding { folder: folder.clone(), held: Arc::default() });
    let watched = Arc::downgrade(&yielding.held);
    let folder = folder.clone();
    // A thread, as the task may be blocked on its input.
    thread::spawn(move || watch(&folder, &watched));
    Ok(Sink::per_call(yielding))
}

fn watch(folder: &Folder, watched: &Weak<Mutex<Option<Sink>>>) {
    loop {
        thread::sleep(POLL_INTERVAL);
        let Some(held) = watched.upgrade() else { return };
        let mut held = held.lock();
        if held.is_some() && has_waiters(folder) {
            *held = None;
        }
    }
}

impl Yielding {
    async fn sink(&self, timeout: Duration) -> Result<Sink> {
        if let Some(sink) = self.held.lock().clone() {
            return Ok(sink);
        }
        let started = Instant::now();
        let mut quiet_since = None::<Instant>;
        while started.elapsed() < YIELD_TIMEOUT {
            if has_waiters(&self.folder) {
                quiet_since = Some(Instant::now());
            } else if quiet_since.is_none_or(|since| since.elapsed() >= QUIET_PERIOD) {
                break;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        let sink = self.folder.connect(timeout).await?;
        *self.held.lock() = Some(sink.clone());
        Ok(sink)
    }
}

impl Drop for Yielding {
    /// Closes the ledger here, as the process may end before the watching thread does.
    fn drop(&mut self) {
        *self.held.lock() = None;
    }
}

impl LedgerFolder for Yielding {
    fn connect(&self, timeout: Duration) -> BoxFuture<'_, Result<Sink>> {
        Box::pin(self.sink(timeout))
    }
}
