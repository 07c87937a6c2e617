//! What a ledger does in addition when other processes write to it through a coordinator.

use std::sync::Arc;

use deedbook_proto::{
    KeyId,
    checkpoint::SignedCheckpoint,
    error::{Error, Result},
    v1::Batch,
};
use deedbook_query::Snapshot;

use super::{Ledger, closed};

impl Ledger {
    /// Makes [`Ledger::history`] hold all that any process has acknowledged. It may block.
    pub fn catch_up(&self) -> Result<()> {
        let Some(coordinator) = &self.shared.coordinator else { return Ok(()) };
        let _local = coordinator.lock_locally();
        self.sequencer.lock().as_mut().ok_or_else(closed)?.catch_up()
    }

    /// Catches up without blocking the runtime, at the cost of one small request if nothing is new.
    pub async fn freshen(self: &Arc<Self>) -> Result<()> {
        let Some(coordinator) = self.shared.coordinator.clone() else { return Ok(()) };
        let latest = coordinator.latest_version().await.ok().flatten();
        let is_caught_up =
            move |ledger: &Self| latest.is_some() && *ledger.shared.version.lock() == latest;
        if is_caught_up(self) {
            return Ok(());
        }
        let ledger = self.clone();
        let catch_up = move || {
            let _local = coordinator.lock_locally();
            if is_caught_up(&ledger) { Ok(()) } else { ledger.catch_up() }
        };
        let outcome =
            tokio::task::spawn_blocking(catch_up).await.map_err(Error::unavailable_from)?;
        // This comes before any token is checked, so its message must not describe the storage.
        outcome.map_err(|cause| {
            Error::unavailable("this server cannot tell what the ledger holds now")
                .then("ask another server, or see this one's log")
                .with_source(cause)
        })
    }

    /// Catches up if a request names a key or a checkpoint that another process may have added.
    pub(super) fn catch_up_for(&self, batch: &Batch, known: &str) -> Result<()> {
        if !self.is_shared() {
            return Ok(());
        }
        let history = self.history();
        let is_key_unknown = KeyId::from_slice(&batch.key)
            .is_some_and(|key| history.governance().key(key).is_none());
        let is_ahead = |known: SignedCheckpoint| known.claim().size > history.size();
        if is_key_unknown || known.parse().is_ok_and(is_ahead) {
            self.catch_up()?;
        }
        Ok(())
    }

    /// Runs `work` while no other process can add to the history. It must not wait for a receipt.
    pub fn exclusively<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(coordinator) = &self.shared.coordinator else { return work() };
        let _writing = coordinator.lock_for_writing()?;
        self.sequencer.lock().as_mut().ok_or_else(closed)?.finish_pending_work()?;
        work()
    }

    /// Whether other processes write to this ledger too.
    pub fn is_shared(&self) -> bool {
        self.shared.coordinator.is_some()
    }
}
