//! A cluster as the store sees it.

use std::{any::Any, io, sync::Arc};

use deedbook_proto::error::{Error, Result};
use deedbook_store::{
    Coordinator, Disk, Guard, History, Version, Writer, WriterOptions, folder::Folder,
};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::{Cluster, node::Node};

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

    /// Runs `work`, and returns the version that the node's writer then has.
    fn with_node(&self, work: impl FnOnce(&mut Node) -> Result<()>) -> Result<Option<Version>> {
        let mut node = self.node.lock();
        let node = node.as_mut().ok_or_else(not_open)?;
        work(node)?;
        Ok(node.stamp().map(Version))
    }
}

impl Coordinator for Member {
    fn disk(&self) -> Arc<dyn Disk> {
        self.cluster.clone()
    }

    fn refresh(&self) -> io::Result<()> {
        self.cluster.pull()
    }

    fn lock_locally(&self) -> Box<dyn Guard + '_> {
        Box::new(self.cluster.gate())
    }

    fn lock_for_writing(&self) -> io::Result<Box<dyn Guard + '_>> {
        Ok(Box::new(self.cluster.turn()?))
    }

    fn open_writer(&self, options: &WriterOptions) -> Result<Result<Writer>> {
        let (node, writer) = Node::join(&self.cluster, options)?;
        *self.node.lock() = Some(node);
        Ok(writer)
    }

    fn catch_up(&self, writer: &mut Result<Writer>) -> Result<Option<Version>> {
        self.with_node(|node| node.catch_up(writer))
    }

    fn write(
        &self,
        writer: &mut Result<Writer>,
        work: &mut dyn FnMut(&mut Writer),
    ) -> Result<Option<Version>> {
        self.with_node(|node| node.write(writer, work))
    }

    fn latest_version(&self) -> BoxFuture<'_, io::Result<Option<Version>>> {
        Box::pin(async { Ok(self.cluster.latest_stamp().await?.map(Version)) })
    }

    fn close_writer(&self, writer: &mut Result<Writer>, published: &History) {
        if let Err(error) = self.with_node(|node| node.mark_on_closing(writer, published)) {
            tracing::warn!(%error, "could not put the last checkpoint in the object store");
        }
    }
}
