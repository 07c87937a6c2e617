//! The storage conformance suite on a cluster.

use std::{cell::RefCell, sync::Arc};

use deedbook_cluster::{Cluster, Turn, cluster_of};
use deedbook_store as store;
use deedbook_store::{Disk, History};

use crate::{
    engines::Site,
    support::{conformance::conformance, world::Medium},
};

/// A node that has the turn, except while a reader is made.
pub struct Writing {
    site: Site,
    cluster: &'static Arc<Cluster>,
    turn: RefCell<Option<Turn<'static>>>,
}

fn fresh_node(site: &Site) -> Arc<Cluster> {
    let cluster = cluster_of(&site.folder()).unwrap().unwrap().clone();
    cluster.pull().unwrap();
    cluster
}

impl Medium for Writing {
    fn fresh() -> Self {
        let site = Site::empty();
        let cluster = &*Box::leak(Box::new(fresh_node(&site)));
        Self { site, cluster, turn: RefCell::new(cluster.turn().ok()) }
    }

    fn shared(&self) -> Arc<dyn Disk> {
        self.cluster.clone()
    }

    /// A new node, once all that is sealed has moved to the object store.
    fn reader(&self) -> Arc<dyn Disk> {
        self.turn.take().unwrap().end().unwrap();
        if store::exists(&*self.shared()).unwrap() {
            let history = History::open(self.shared()).unwrap();
            let offload = || {
                while self.cluster.offload_one(&history)? {}
                Ok(self.cluster.sweep(0.0)?)
            };
            self.cluster.keep(offload).unwrap();
        }
        self.turn.replace(self.cluster.turn().ok());
        fresh_node(&self.site)
    }
}

conformance!(on_a_cluster: super::Writing);
