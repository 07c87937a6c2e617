//! What a ledger does in addition when it is one node of a cluster.
//!
//! Locks are taken in this order: the cluster's gate, the sequencer, the turn.

use std::sync::Arc;

use deedbook_proto::{KeyId, checkpoint::SignedCheckpoint, v1::Batch};
use deedbook_query::Snapshot;

use super::{Ledger, closed};
use crate::{Error, Result};

impl Ledger {
    /// Makes [`Ledger::history`] hold all that any node has acknowledged. It may block.
    pub fn catch_up(&self) -> Result<()> {
        let Some(cluster) = &self.shared.cluster else { return Ok(()) };
        let _gate = cluster.gate();
        self.sequencer.lock().as_mut().ok_or_else(closed)?.catch_up()
    }

    /// The same, at the cost of one small query if nothing is new.
    pub(crate) async fn freshen(self: &Arc<Self>) -> Result<()> {
        let Some(cluster) = &self.shared.cluster else { return Ok(()) };
        let (latest, ledger) = (cluster.latest_stamp().await.ok().flatten(), self.clone());
        let is_level =
            move |ledger: &Self| latest.is_some() && *ledger.shared.stamp.lock() == latest;
        if is_level(self) {
            return Ok(());
        }
        let catch_up = move || {
            let _gate = ledger.shared.cluster.as_ref().map(|cluster| cluster.gate());
            if is_level(&ledger) { Ok(()) } else { ledger.catch_up() }
        };
        // This comes before any token is checked, so it names no engine and no address.
        let outcome = tokio::task::spawn_blocking(catch_up).await.map_err(Error::unavailable)?;
        outcome.map_err(|_| {
            Error::unavailable("this node cannot tell what the ledger holds now")
                .then("ask another node, or see this one's log")
        })
    }

    /// Catches up if a request names a key or a checkpoint that another node may have added.
    pub(super) fn catch_up_for(&self, batch: &Batch, known: &str) -> Result<()> {
        if self.shared.cluster.is_none() {
            return Ok(());
        }
        let history = self.history();
        let key = KeyId::from_slice(&batch.key);
        let is_ahead = |known: SignedCheckpoint| known.claim().size > history.size();
        let is_behind = key.is_some_and(|key| history.governance().key(key).is_none())
            || known.parse().is_ok_and(is_ahead);
        if is_behind { self.catch_up() } else { Ok(()) }
    }

    /// Runs `work` while no other node can add to the history. It must not wait for a receipt.
    pub(crate) fn alone<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(cluster) = &self.shared.cluster else { return work() };
        let _turn = cluster.turn()?;
        self.sequencer.lock().as_mut().ok_or_else(closed)?.commit_nothing()?;
        work()
    }

    /// Runs `work` while no other node imports, as two would each find the same event new.
    pub(crate) fn importing<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        match &self.shared.cluster {
            Some(cluster) => cluster.importing(work)?,
            None => work(),
        }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.shared.cluster.is_some()
    }
}
