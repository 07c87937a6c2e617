//! The two files of the segment that is being written, and their recovery after a crash.

use std::{io, sync::Arc};

use xxhash_rust::xxh3::Xxh3;

use crate::{
    disk::{Disk, DiskFile},
    log::{
        Extent, Reach,
        frame::{FrameBuilder, Seal},
        journal::Journal,
        names::{ASIDE, ASIDE_SUFFIX, SEGMENTS, log_name, raw_name},
    },
};

/// A commit is small if it takes at most this part of the journal.
const SMALL_COMMIT_SHARE: usize = 16;
/// The journal is made only after this many small commits in a row, which a one-shot writer never has.
const SMALL_COMMITS_BEFORE_JOURNAL: u32 = 8;

pub(crate) struct Tail {
    pub end: Extent,
    disk: Arc<dyn Disk>,
    first: u64,
    log: Arc<dyn DiskFile>,
    content: Arc<dyn DiskFile>,
    journal: Option<Journal>,
    journal_bytes: usize,
    small_commits: u32,
    /// The end of the log that is neither synced nor in the journal: a checkpoint frame.
    undurable: Vec<u8>,
}

impl Tail {
    /// Opens a segment's files for appending at `end`. The log comes last, as it is the log that
    /// makes a segment exist.
    pub fn open(
        disk: &Arc<dyn Disk>,
        first: u64,
        end: Extent,
        journal_bytes: usize,
    ) -> io::Result<Self> {
        let content = disk.open_to_write(&raw_name(first))?;
        if end.log == 0 {
            disk.sync_folder(SEGMENTS)?;
        }
        let log = disk.open_to_write(&log_name(first))?;
        if end.log == 0 {
            disk.sync_folder(SEGMENTS)?;
        }
        let disk = disk.clone();
        let undurable = Vec::new();
        Ok(Self {
            end,
            disk,
            first,
            log,
            content,
            journal: None,
            journal_bytes,
            small_commits: 0,
            undurable,
        })
    }

    /// Makes this segment durable, and then starts the next.
    pub fn next(&mut self, first: u64) -> io::Result<Self> {
        if self.journal.is_some() {
            self.retire_journal()?;
        } else {
            self.sync()?;
        }
        Self::open(&self.disk, first, Extent::default(), self.journal_bytes)
    }

    /// Sets a torn write aside, and makes all that stays durable.
    pub fn recover(
        disk: &Arc<dyn Disk>,
        first: u64,
        reach: Reach,
        size: u64,
        journal_bytes: usize,
    ) -> io::Result<Self> {
        let Reach { end, synced, torn_bytes } = reach;
        let mut tail = Self::open(disk, first, end, journal_bytes)?;
        if torn_bytes > 0 {
            tail.set_aside(size)?;
        }
        // Content that was cut short is filled with zeros, and stays damage until it is repaired.
        if tail.log.size()? > end.log || tail.content.size()? != end.content {
            tail.log.truncate(end.log)?;
            tail.content.truncate(end.content)?;
        }
        // After a failed sync the cache can hold bytes that the disk lacks, and that no later sync
        // would write. Writing them again is the only way to be sure.
        tail.content.write_at(synced.content, &tail.content.read(synced.content..end.content)?)?;
        tail.log.write_at(synced.log, &tail.log.read(synced.log..end.log)?)?;
        // Always: an earlier recovery may have cut the files and failed to sync that, and a new frame
        // written over the old torn one could then come back as a mix of the two.
        tail.sync()?;
        Ok(tail)
    }

    /// Copies a torn write to `aside/`. The file is named after its bytes, so a second crash here
    /// makes no second copy.
    fn set_aside(&self, size: u64) -> io::Result<()> {
        let log = self.log.read(self.end.log..u64::MAX)?;
        let content = self.content.read(self.end.content..u64::MAX)?;
        let mut hasher = Xxh3::new();
        hasher.update(&log);
        hasher.update(&content);
        let name = format!("{ASIDE}/{size:020}-{:016x}{ASIDE_SUFFIX}", hasher.digest());
        self.disk.put(&name, &[log, content].concat())
    }

    /// Writes a commit, and returns once it is durable. The frame names its content's checksum, so
    /// recovery can tell if only one of them arrived.
    pub fn append(&mut self, frame: &[u8], content: &[u8]) -> io::Result<()> {
        let start = self.end;
        let bytes = frame.len() + content.len();
        let is_small = bytes <= self.journal_bytes / SMALL_COMMIT_SHARE;
        self.small_commits = if is_small { self.small_commits.saturating_add(1) } else { 0 };
        self.end.log += frame.len() as u64;
        self.end.content += content.len() as u64;
        self.content.write_at(start.content, content)?;
        self.log.write_at(start.log, frame)?;
        let journal = self
            .journal
            .as_mut()
            .filter(|journal| is_small && journal.has_room(self.undurable.len() + bytes));
        if let Some(journal) = journal {
            let at = Extent { log: start.log - self.undurable.len() as u64, ..start };
            self.undurable.extend_from_slice(frame);
            return journal.append(at, &std::mem::take(&mut self.undurable), content);
        }
        self.content.start_sync(start.content..self.end.content);
        self.log.start_sync(start.log..self.end.log);
        self.sync()?;
        if self.journal.is_none() && self.small_commits == SMALL_COMMITS_BEFORE_JOURNAL {
            self.journal = Some(Journal::create(&*self.disk, self.first, self.journal_bytes)?);
        }
        Ok(())
    }

    /// Writes a checkpoint frame without syncing: if it is lost, recovery signs the same tree
    /// again.
    pub fn append_checkpoint(&mut self, seal: &Seal) -> io::Result<()> {
        let mut bytes = Vec::new();
        let frame = FrameBuilder::checkpoint(&mut bytes, self.end.log, seal).finish();
        self.log.write_at(self.end.log, frame)?;
        self.end.log += frame.len() as u64;
        self.undurable.extend_from_slice(frame);
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        self.content.sync()?;
        self.log.sync()?;
        self.undurable.clear();
        if let Some(journal) = &mut self.journal {
            journal.restart();
        }
        Ok(())
    }

    /// Leaves the segment's own files as the only copy.
    pub fn retire_journal(&mut self) -> io::Result<()> {
        if self.journal.take().is_some() {
            self.small_commits = 0;
            self.sync()?;
            Journal::remove(&*self.disk)?;
        }
        Ok(())
    }
}
