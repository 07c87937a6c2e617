//! The one seam through which several processes share a ledger that lies outside their folders.

use std::{any::Any, io, sync::Arc};

use deedbook_proto::error::Result;
use futures_util::future::BoxFuture;

use crate::{
    disk::Disk,
    history::History,
    writer::{Writer, WriterOptions},
};

/// Holds a lock until it is dropped.
pub trait Guard {}

impl<T> Guard for T {}

/// Names one state of the shared files. Versions can be compared only for equality.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(pub i64);

/// Keeps a ledger's files, and lets one of the processes that share them write at a time.
///
/// Locks are taken in this order: [`Coordinator::lock_locally`], the ledger's sequencer,
/// [`Coordinator::lock_for_writing`]. A thread may take either of these two locks again.
///
/// `writer` is this process's writer, or why it has none. A coordinator may replace it.
pub trait Coordinator: Any + Send + Sync {
    /// The ledger's files, as of the last [`Coordinator::refresh`] or later.
    fn disk(&self) -> Arc<dyn Disk>;

    /// Learns of the files that other processes have written.
    fn refresh(&self) -> io::Result<()>;

    /// The present version of the files, at the cost of one small request.
    fn latest_version(&self) -> BoxFuture<'_, io::Result<Option<Version>>>;

    /// Keeps this process's other threads from refreshing or writing.
    fn lock_locally(&self) -> Box<dyn Guard + '_>;

    /// Keeps every other process and thread from writing.
    fn lock_for_writing(&self) -> io::Result<Box<dyn Guard + '_>>;

    /// Opens this process's writer. The inner error leaves the ledger open for reading.
    fn open_writer(&self, options: &WriterOptions) -> Result<Result<Writer>>;

    /// Adds to the writer's history all that any process has acknowledged, and returns the version
    /// that it then has.
    fn catch_up(&self, writer: &mut Result<Writer>) -> Result<Option<Version>>;

    /// Catches up, and runs `work` once while no other process writes. When this returns, every
    /// process sees what it wrote.
    fn write(
        &self,
        writer: &mut Result<Writer>,
        work: &mut dyn FnMut(&mut Writer),
    ) -> Result<Option<Version>>;

    /// Does what must follow this process's last commit. `published` outlasts a failed writer.
    fn close_writer(&self, writer: &mut Result<Writer>, published: &History);
}
