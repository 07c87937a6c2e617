//! One ledger shared by several nodes. See `docs/cluster.md`.
//!
//! A [`Cluster`] is a [`Disk`] whose files lie in PostgreSQL and an object
//! store, so the writer, its recovery and the formats are those of a folder. Nodes take turns at
//! writing, and each replays what the others wrote before it adds anything.

#![warn(missing_docs)]

mod blocking;
mod chunks;
mod config;
mod database;
mod disk;
mod file;
mod hosts;
mod keeper;
mod mark;
mod member;
mod migrate;
mod node;
mod objects;
mod platform;
mod transport;
mod turns;
mod vault;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Weak, atomic::AtomicU64},
};

use database::Database;
use deedbook_proto::error::Result;
use objects::Objects;
use parking_lot::Mutex;
use vault::Vault;

pub use config::Config;
pub use keeper::Keeper;
pub use member::{Member, cluster_of};
pub use platform::{Platform, SendRequest};

pub use migrate::{Migrated, migrate};

pub use turns::Turn;

/// One node's connection to the database and the object store that hold the ledger.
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
    /// The cluster of the node in `folder`. It connects on first use.
    pub fn new(folder: &Path, config: &Config, platform: &dyn Platform) -> Result<Arc<Self>> {
        let database = Database::new(config, platform)?;
        let objects = Objects::new(config, platform)?;
        let vault = Vault::new(&platform::required_credential(platform, config::CLUSTER_SECRET)?)?;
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

    fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("a cluster is only ever made inside an Arc")
    }
}
