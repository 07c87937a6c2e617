//! Holds a folder's ledger open for a long task, and lets go of it whenever another writer waits.

use std::{
    sync::{Arc, Weak},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use deedbook_sdk::{LedgerFolder, Sink, net::Address};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::{
    folder::Folder,
    sink::{Connection, connect},
    waiters::has_waiters,
};
use crate::Result;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A hook opens the ledger a few times in a row, and should not have to wait anew for each.
const QUIET_PERIOD: Duration = Duration::from_millis(30);
/// After this long, the task no longer lets others go first.
const YIELD_TIMEOUT: Duration = Duration::from_secs(1);

/// The ledger that a task holds open, if it does. A call that is under way has a clone of the
/// connection, and so still holds the lock.
#[derive(Clone, Default)]
pub(crate) struct HeldLedger(Arc<Mutex<Option<Connection>>>);

/// A ledger that another thread is closing. Dropping this waits until it is closed.
#[derive(Default)]
pub struct ClosingLedger(Option<JoinHandle<()>>);

struct Yielding {
    folder: Folder,
    held: HeldLedger,
}

impl HeldLedger {
    /// Starts to close the ledger, and returns once it is quick to read. What is left to do then is
    /// mostly to compress it.
    pub fn start_closing(&self) -> ClosingLedger {
        let held = self.0.lock().take();
        let Some(Connection::InProcess(ledger)) = held else { return ClosingLedger::default() };
        ledger.seal_if_long();
        // If no thread starts, the ledger is dropped here, which closes it too.
        ClosingLedger(thread::Builder::new().spawn(move || ledger.close()).ok())
    }
}

impl Drop for ClosingLedger {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            let _ = thread.join();
        }
    }
}

/// A sink for a long task, which keeps the open ledger in `held`. It keeps no other writer waiting
/// for longer than one call takes.
pub(crate) async fn yielding_sink(folder: &Folder, held: &HeldLedger) -> Result<Sink> {
    folder.require_ledger()?;
    if Address::of_socket(&folder.socket_path()).is_listening().await {
        return Sink::in_folder(folder).await;
    }
    let yielding = Arc::new(Yielding { folder: folder.clone(), held: held.clone() });
    let watched = Arc::downgrade(&held.0);
    let folder = folder.clone();
    // A thread, as the task may be blocked on its input.
    thread::spawn(move || watch(&folder, &watched));
    Ok(Sink::per_call(yielding))
}

fn watch(folder: &Folder, watched: &Weak<Mutex<Option<Connection>>>) {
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
        if let Some(connection) = self.held.0.lock().clone() {
            return Ok(connection.into_sink());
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
        let connection = connect(&self.folder, timeout).await?;
        *self.held.0.lock() = Some(connection.clone());
        Ok(connection.into_sink())
    }
}

impl Drop for Yielding {
    /// Closes the ledger here, as the process may end before the watching thread does.
    fn drop(&mut self) {
        *self.held.0.lock() = None;
    }
}

impl LedgerFolder for Yielding {
    fn connect(&self, timeout: Duration) -> BoxFuture<'_, Result<Sink>> {
        Box::pin(self.sink(timeout))
    }
}
