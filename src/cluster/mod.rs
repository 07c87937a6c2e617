//! One ledger shared by several nodes. See `docs/cluster.md`.
//!
//! A [`Cluster`] is a [`Disk`] whose files lie in PostgreSQL and an object
//! store, so the writer, its recovery and the formats are those of a folder. Nodes take turns at
//! writing, and each replays what the others wrote before it adds anything.

mod blocking;
mod chunks;
mod config;
mod database;
mod disk;
mod file;
mod hosts;
mod keeper;
mod mark;
mod migrate;
mod node;
mod objects;
mod transport;
mod turns;
mod vault;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Weak, atomic::AtomicU64},
};

use config::Config;
use database::Database;
pub(crate) use keeper::Keeper;
pub use migrate::{Migrated, migrate};
pub(crate) use node::Node;
use objects::Objects;
use parking_lot::Mutex;
pub use turns::Turn;
use vault::Vault;

use crate::{Result, store::Disk};

pub struct Cluster {
    this: Weak<Self>,
    /// The node's own folder, which holds nothing of the ledger.
    folder: PathBuf,
    database: Database,
    objects: Objects,
    vault: Vault,
    /// Files as of the last pull, with this node's changes since.
    names: Mutex<BTreeMap<String, Arc<file::File>>>,
    /// Unfinished files, which no other node sees.
    drafts: Mutex<BTreeMap<String, Arc<file::File>>>,
    images: file::Images,
    turns: turns::Turns,
    /// How many bytes of indexes were put on the node's disk since the ledger was last opened.
    mapped_bytes: AtomicU64,
    mapped_bytes_max: u64,
}

impl Cluster {
    /// Reads the settings and credentials of the node in `folder`, and connects on first use.
    pub(crate) fn of_node(folder: &Path) -> Result<Arc<Self>> {
        let config = Config::load(folder)?;
        let (database, objects) = (Database::new(&config)?, Objects::new(&config)?);
        let vault = Vault::new(&config::credential(config::CLUSTER_SECRET)?)?;
        Ok(Arc::new_cyclic(|this| Self {
            this: this.clone(),
            folder: folder.to_owned(),
            database,
            objects,
            vault,
            names: Mutex::default(),
            drafts: Mutex::default(),
            images: file::Images::new(config.cache_bytes / 2),
            turns: turns::Turns::default(),
            mapped_bytes: AtomicU64::new(0),
            mapped_bytes_max: config.index_bytes,
        }))
    }

    pub(crate) fn disk(&self) -> Arc<dyn Disk> {
        self.shared()
    }

    fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("a cluster is only ever made inside an Arc")
    }
}
