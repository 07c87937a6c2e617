//! A cluster as the store sees it.

use std::{any::Any, io, sync::Arc};

use deedbook_proto::error::{Error, Result};
use deedbook_store::{
    Coordinator, Disk, Guard, Writer, WriterOptions, folder::Folder, ledger::Ledger,
};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::{Cluster, keeper::Keeper, node::Node};

/// This process's place in a cluster.
pub struct Member {
    cluster: Arc<Cluster>,
    /// Set once the process has opened its writer. A folder's lock admits one writer at a time.
    node: Mutex<Option<Node>>,
}

fn not_open() -> Error {
    Error::unavailable("the ledger is not open")
}

/// The cluster that `folder` is a node of, if it is one.
pub fn cluster_of(folder: &Folder) -> Result<Option<&Arc<Cluster>>> {
    let Some(coordinator) = folder.coordinator()? else { return Ok(None) };
    let coordinator: &dyn Any = &**coordinator;
    Ok(coordinator.downcast_ref::<Member>().map(|member| &member.cluster))
}

impl Member {
    /// Joins `cluster`. Nothing connects until it is used.
    pub fn of(cluster: Arc<Cluster>) -> Self {
        Self { cluster, node: Mutex::default() }
    }
}

impl Coordinator for Member {
    fn disk(&self) -> Arc<dyn Disk> {
        self.cluster.clone()
    }

    fn refresh(&self) -> io::Result<()> {
        self.cluster.pull()
    }

    fn create_ledger(&self, time: i64) -> Result<bool> {
        self.cluster.create(time)
    }

    fn finish_erasures(&self) -> Result<bool> {
        self.cluster.finish_erasures()
    }

    fn lock_locally(&self) -> Box<dyn Guard + '_> {
        Box::new(self.cluster.gate())
    }

    fn lock_for_writing(&self) -> io::Result<Box<dyn Guard + '_>> {
        Ok(Box::new(self.cluster.turn()?))
    }

    fn with_import_lock(&self, work: &mut dyn FnMut()) -> io::Result<()> {
        self.cluster.importing(work)
    }

    fn open_writer(&self, options: &WriterOptions) -> Result<Result<Writer>> {
        let (node, writer) = Node::join(&self.cluster, options)?;
        *self.node.lock() = Some(node);
        Ok(writer)
    }

    fn catch_up(&self, writer: &mut Result<Writer>) -> Result<()> {
        self.node.lock().as_mut().ok_or_else(not_open)?.catch_up(writer)
    }

    fn write(&self, writer: &mut Result<Writer>, work: &mut dyn FnMut(&mut Writer)) -> Result<()> {
        self.node.lock().as_mut().ok_or_else(not_open)?.write(writer, work)
    }

    fn commit_seen(&self) -> Option<i64> {
        self.node.lock().as_ref()?.stamp()
    }

    fn latest_commit(&self) -> BoxFuture<'_, io::Result<Option<i64>>> {
        Box::pin(self.cluster.latest_stamp())
    }

    fn start_upkeep(&self, ledger: &Arc<Ledger>) -> io::Result<Box<dyn Send + Sync>> {
        Ok(Box::new(Keeper::start(&self.cluster, ledger)?))
    }

    fn before_closing(&self, ledger: &Ledger) {
        self.cluster.mark_on_closing(ledger);
    }
}
