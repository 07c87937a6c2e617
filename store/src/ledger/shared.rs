//! What the sequencer publishes, and the ledger's other threads read.

use std::{num::NonZeroUsize, sync::Arc};

use deedbook_proto::{Hash, error::Error};
use lru::LruCache;
use parking_lot::{Mutex, RwLock};

use crate::{
    coordinator::{Coordinator, Version},
    history::History,
    metrics::Metrics,
};

const KNOWN_ROOTS_MAX: NonZeroUsize = NonZeroUsize::new(4096).expect("not zero");

pub(super) struct Shared {
    pub coordinator: Option<Arc<dyn Coordinator>>,
    /// The ledger with every record that has been acknowledged.
    pub history: RwLock<Arc<History>>,
    /// The version of the coordinator's files that `history` has caught up with.
    pub version: Mutex<Option<Version>>,
    /// Why batches are not being stored, if they are not.
    pub obstacle: Mutex<Option<Error>>,
    /// Recent roots by size, so that the checkpoint that a producer sends back costs no reads.
    pub known_roots: Mutex<LruCache<u64, Hash>>,
    pub metrics: Metrics,
    /// Held to pack a segment, to finish an erasure, or to reopen the writer: each stores files
    /// from what it has read of a sealed segment.
    pub rewriting: Mutex<()>,
}

impl Shared {
    pub fn new(history: History, coordinator: Option<Arc<dyn Coordinator>>) -> Self {
        Self {
            coordinator,
            history: RwLock::new(Arc::new(history)),
            version: Mutex::default(),
            obstacle: Mutex::default(),
            known_roots: Mutex::new(LruCache::new(KNOWN_ROOTS_MAX)),
            metrics: Metrics::default(),
            rewriting: Mutex::default(),
        }
    }

    /// Publishes whether batches are being stored, and logs a change.
    pub fn set_obstacle(&self, obstacle: Option<Error>) {
        self.metrics.ready.set(obstacle.is_none().into());
        let mut published = self.obstacle.lock();
        match (&*published, &obstacle) {
            (None, Some(error)) => tracing::error!(%error, "batches are not being stored"),
            (Some(_), None) => tracing::info!("batches are being stored again"),
            _ => {}
        }
        *published = obstacle;
    }

    /// Counts a batch that was not stored.
    pub fn count_refusal(&self, error: &Error) {
        let cause = format!("{:?}", error.kind()).to_lowercase();
        self.metrics.refused.get_or_create(&[("cause", cause)]).inc();
    }
}
