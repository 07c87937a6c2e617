//! The two files of the segment that is being written, and their recovery after a crash.

use std::{io, sync::Arc};

use xxhash_rust::xxh3::Xxh3;

use super::{
    Disk, DiskFile,
    files::{SEGMENTS, log_name, raw_name},
    frame::{FrameBuilder, Seal},
    replay::{Extent, Replayed},
};

pub(super) const ASIDE: &str = "aside";
pub(super) const ASIDE_SUFFIX: &str = ".torn";

pub(super) struct Tail {
    pub end: Extent,
    log: Arc<dyn DiskFile>,
    content: Arc<dyn DiskFile>,
}

impl Tail {
    /// The log comes last, as it is the log that makes a segment exist.
    pub fn create(disk: &dyn Disk, first: u64) -> io::Result<Self> {
        let content = disk.open_to_write(&raw_name(first))?;
        content.truncate(0)?;
        let log = disk.open_to_write(&log_name(first))?;
        disk.sync_folder(SEGMENTS)?;
        Ok(Self { end: Extent::default(), log, content })
    }

    /// Sets a torn write aside, and makes all that stays durable.
    pub fn recover(
        disk: &(dyn Disk + 'static),
        first: u64,
        replayed: &Replayed,
        size: u64,
    ) -> io::Result<Self> {
        let (end, proven) = (replayed.end, replayed.proven);
        let content = disk.open_to_write(&raw_name(first))?;
        let tail = Self { end, content, log: disk.open_to_write(&log_name(first))? };
        if end.log == 0 {
            disk.sync_folder(SEGMENTS)?;
        }
        if replayed.torn_bytes > 0 {
            tail.set_aside(disk, size)?;
        }
        let is_cut = tail.log.size()? > end.log || tail.content.size()? > end.content;
        if is_cut {
            tail.log.truncate(end.log)?;
            tail.content.truncate(end.content)?;
        }
        // After a failed sync the cache can hold bytes that the disk lacks, and that no later sync
        // would write. Writing them again is the only way to be sure.
        tail.content.write_at(proven.content, &tail.content.read(proven.content..end.content)?)?;
        tail.log.write_at(proven.log, &tail.log.read(proven.log..end.log)?)?;
        if is_cut || replayed.seal.as_ref().map_or(first, |seal| seal.size) < size {
            tail.sync()?;
        }
        Ok(tail)
    }

    /// The file is named after its bytes, so a second crash here makes no second copy.
    fn set_aside(&self, disk: &(dyn Disk + 'static), size: u64) -> io::Result<()> {
        let log = self.log.read(self.end.log..u64::MAX)?;
        let content = self.content.read(self.end.content..u64::MAX)?;
        let mut hasher = Xxh3::new();
        hasher.update(&log);
        hasher.update(&content);
        let name = format!("{ASIDE}/{size:020}-{:016x}{ASIDE_SUFFIX}", hasher.digest());
        disk.put(&name, &[log, content].concat())
    }

    /// Both files are written out at once. The frame names its content's checksum, so recovery
    /// can tell if only one of them arrived.
    pub fn append(&mut self, frame: &[u8], content: &[u8]) -> io::Result<()> {
        let start = self.end;
        self.end.log += frame.len() as u64;
        self.end.content += content.len() as u64;
        if !content.is_empty() {
            self.content.write_at(start.content, content)?;
            self.content.start_sync(start.content..self.end.content);
        }
        self.log.write_at(start.log, frame)?;
        if !content.is_empty() {
            self.log.start_sync(start.log..self.end.log);
            self.content.sync()?;
        }
        self.log.sync()
    }

    /// Not synced: if it is lost, recovery signs the same tree again.
    pub fn append_checkpoint(&mut self, seal: &Seal) -> io::Result<()> {
        let mut bytes = Vec::new();
        let frame = FrameBuilder::checkpoint(&mut bytes, self.end.log, seal).finish();
        self.log.write_at(self.end.log, frame)?;
        self.end.log += frame.len() as u64;
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.content.sync()?;
        self.log.sync()
    }
}
