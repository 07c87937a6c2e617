//! Stands in for `sharing` in a build without the feature `cluster`, where no other node exists.

use std::sync::Arc;

use deedbook_proto::v1::Batch;

use super::Ledger;
use crate::Result;

impl Ledger {
    /// Makes [`Ledger::history`] hold all that any node has acknowledged.
    pub fn catch_up(&self) -> Result<()> {
        Ok(())
    }

    pub(crate) async fn freshen(self: &Arc<Self>) -> Result<()> {
        Ok(())
    }

    pub(super) fn catch_up_for(&self, _: &Batch, _: &str) -> Result<()> {
        Ok(())
    }

    pub(crate) fn alone<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work()
    }

    pub(crate) fn importing<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work()
    }

    pub(crate) fn is_shared(&self) -> bool {
        false
    }
}
