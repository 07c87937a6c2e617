//! Signed batches that wait on disk for their receipts, one file each, oldest first by name.

use std::{io, path::Path, sync::Arc};

use bytes::Bytes;
use deedbook_proto::v1::Batch;
use prost::Message;

use crate::{
    clock,
    store::{Disk, LocalDisk, found},
};

const SUFFIX: &str = ".batch";
const REFUSED: &str = "refused";

/// Several processes may share one: a batch that is sent twice is stored once.
pub(super) struct Spool {
    disk: Arc<dyn Disk>,
    /// Names never go back, even if the clock does.
    last_time: i64,
}

impl Spool {
    pub fn new(folder: &Path) -> Self {
        Self { disk: LocalDisk::at(folder), last_time: 0 }
    }

    pub fn add(&mut self, batch: &Batch) -> io::Result<()> {
        self.last_time = clock::now().max(self.last_time + 1);
        let name = format!("{:020}-{}{SUFFIX}", self.last_time, hex::encode(&batch.stream));
        self.disk.put(&name, &batch.encode_to_vec())
    }

    pub fn waiting(&self) -> io::Result<Vec<String>> {
        let mut names = self.disk.list("")?;
        names.retain(|name| name.ends_with(SUFFIX));
        names.sort_unstable();
        Ok(names)
    }

    /// `None` if another process has sent it since.
    pub fn read(&self, name: &str) -> io::Result<Option<Result<Batch, prost::DecodeError>>> {
        Ok(self.disk.read(name)?.map(|bytes| Batch::decode(Bytes::from(bytes))))
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        found(self.disk.remove(name)).map(drop)
    }

    /// Returns the file's new name. Moving it back sends it again.
    pub fn set_aside(&self, name: &str) -> io::Result<String> {
        let aside = format!("{REFUSED}/{name}");
        found(self.disk.rename(name, &aside))?;
        Ok(aside)
    }
}
