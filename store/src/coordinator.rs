//! The one seam through which several processes share a ledger that lies outside their folders.

use std::{any::Any, io, sync::Arc};

use deedbook_proto::error::Result;
use futures_util::future::BoxFuture;

use crate::{
    disk::Disk,
    ledger::Ledger,
    writer::{Writer, WriterOptions},
};

/// Holds a lock until it is dropped.
pub trait Guard {}

impl<T> Guard for T {}

/// Keeps a ledger's files, and lets one of the processes that share them write at a time.
///
/// Locks are taken in this order: [`Coordinator::lock_locally`], the ledger's sequencer,
/// [`Coordinator::lock_for_writing`]. A thread may take either of these two locks again.
pub trait Coordinator: Any + Send + Sync {
    /// The ledger's files, as of the last [`Coordinator::refresh`] or later.
    fn disk(&self) -> Arc<dyn Disk>;

    /// Learns of the files that other processes have written.
    fn refresh(&self) -> io::Result<()>;

    /// Creates the ledger unless there is one, and says whether it did.
    fn create_ledger(&self, time: i64) -> Result<bool>;

    /// Removes erased content from the files, for a process that has no ledger open. Says whether
    /// it finished.
    fn finish_erasures(&self) -> Result<bool>;

    /// Keeps this process's other threads from refreshing or writing.
    fn lock_locally(&self) -> Box<dyn Guard + '_>;

    /// Keeps every other process and thread from writing.
    fn lock_for_writing(&self) -> io::Result<Box<dyn Guard + '_>>;

    /// Runs `work` once, while no other process imports.
    fn with_import_lock(&self, work: &mut dyn FnMut()) -> io::Result<()>;

    /// Opens this process's writer. The inner error leaves the ledger open for reading.
    fn open_writer(&self, options: &WriterOptions) -> Result<Result<Writer>>;

    /// Adds to the writer's history all that any process has acknowledged.
    fn catch_up(&self, writer: &mut Result<Writer>) -> Result<()>;

    /// Catches up, and runs `work` once while no other process writes. When this returns, every
    /// process sees what it wrote.
    fn write(&self, writer: &mut Result<Writer>, work: &mut dyn FnMut(&mut Writer)) -> Result<()>;

    /// The id of the last commit that this process's writer has caught up with.
    fn commit_seen(&self) -> Option<i64>;

    /// The id of the last commit of any process, at the cost of one small request.
    fn latest_commit(&self) -> BoxFuture<'_, io::Result<Option<i64>>>;

    /// Starts the background work of a server, which goes on until the result is dropped.
    fn start_upkeep(&self, ledger: &Arc<Ledger>) -> io::Result<Box<dyn Send + Sync>>;

    /// Does what must follow this process's last commit.
    fn before_closing(&self, ledger: &Ledger);
}
