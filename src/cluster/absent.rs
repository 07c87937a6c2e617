//! The module `cluster` in a build without that feature. Its types have no values, so the code
//! that serves a cluster needs no conditions, and is optimised away.

use std::{io, path::Path, sync::Arc};

use crate::{
    Error, Result,
    ledger::Ledger,
    store::{Disk, Writer, WriterOptions},
};

pub enum Cluster {}
pub(crate) enum Node {}
pub(crate) enum Keeper {}

impl Cluster {
    pub(crate) fn of_node(folder: &Path) -> Result<Arc<Self>> {
        let place = folder.display();
        Err(Error::invalid(format!(
            "{place} is a node of a cluster, and this build has no clusters"
        ))
        .then("build Deedbook with `--features cluster`"))
    }

    pub(crate) fn disk(&self) -> Arc<dyn Disk> {
        match *self {}
    }

    pub(crate) fn pull(&self) -> io::Result<()> {
        match *self {}
    }

    pub(crate) fn create(&self, _time: i64) -> Result<bool> {
        match *self {}
    }

    pub(crate) fn finish_erasures(&self) -> Result<bool> {
        match *self {}
    }

    pub(crate) fn gate(&self) -> &Self {
        self
    }

    pub(crate) fn turn(&self) -> io::Result<&Self> {
        Ok(self)
    }

    pub(crate) async fn latest_stamp(&self) -> io::Result<Option<i64>> {
        match *self {}
    }

    pub(crate) fn importing<T>(&self, _work: impl FnOnce() -> T) -> io::Result<T> {
        match *self {}
    }

    pub(crate) fn mark_on_closing(&self, _: &Ledger) {}
}

impl Node {
    pub fn join(cluster: &Arc<Cluster>, _: &WriterOptions) -> Result<(Self, Result<Writer>)> {
        match **cluster {}
    }

    pub fn stamp(&self) -> Option<i64> {
        match *self {}
    }

    pub fn write<T>(
        &mut self,
        _: &mut Result<Writer>,
        _work: impl FnOnce(&mut Writer) -> T,
    ) -> Result<T> {
        match *self {}
    }

    pub fn catch_up(&mut self, _: &mut Result<Writer>) -> Result<()> {
        match *self {}
    }
}

impl Keeper {
    pub fn start(cluster: &Arc<Cluster>, _: &Arc<Ledger>) -> io::Result<Self> {
        match **cluster {}
    }
}
