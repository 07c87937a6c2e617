//! A short way to durability for small commits: one overwrite of one file, and one sync.
//!
//! Appending to the log and the content takes two syncs that also update metadata, which is about
//! three times as slow. So a run of small commits writes both without syncing, and syncs a copy
//! here. The copy is read only to fill in what a power cut took from them.

use std::{io, sync::Arc};

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64_with_seed as checksum;

use crate::{
    disk::{Disk, DiskFile, found},
    log::{
        Extent,
        names::{SEGMENTS, log_name, raw_name},
    },
};

const NAME: &str = "segments/journal";
const HEAD_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 8;
pub(crate) const JOURNAL_BYTES_MAX: usize = 1 << 20;

pub(crate) struct Journal {
    file: Arc<dyn DiskFile>,
    /// The segment, which seeds each checksum.
    first: u64,
    size: usize,
    used: usize,
}

impl Journal {
    pub fn create(disk: &dyn Disk, first: u64, size: usize) -> io::Result<Self> {
        let file = disk.open_to_write(NAME)?;
        // Page by page: a file cached in large pages would write a whole one at each sync.
        (0..size as u64).step_by(4096).try_for_each(|at| file.write_at(at, &[0; 4096]))?;
        file.sync()?;
        disk.sync_folder(SEGMENTS)?;
        Ok(Self { file, first, size, used: 0 })
    }

    /// Removes the journal's file. Call this only when the log and the content are synced.
    pub fn remove(disk: &dyn Disk) -> io::Result<()> {
        found(disk.remove(NAME))?;
        disk.sync_folder(SEGMENTS)
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        self.used + HEAD_BYTES + bytes + CHECKSUM_BYTES <= self.size
    }

    /// Lets the next entry overwrite the first. Call this only when the log and the content are
    /// synced.
    pub fn restart(&mut self) {
        self.used = 0;
    }

    /// Adds an entry and syncs it. `at` must be where the last entry ended, unless this is the
    /// first since a restart.
    pub fn append(&mut self, at: Extent, log: &[u8], content: &[u8]) -> io::Result<()> {
        let mut entry = Vec::with_capacity(HEAD_BYTES + log.len() + content.len() + CHECKSUM_BYTES);
        for number in [at.log, at.content, log.len() as u64, content.len() as u64] {
            entry.put_u32(number as u32);
        }
        entry.put_slice(log);
        entry.put_slice(content);
        entry.put_u64(checksum(&entry, self.first));
        let start = self.used as u64;
        self.used += entry.len();
        self.file.write_at(start, &entry)?;
        self.file.sync()
    }
}

/// What the journal holds of one file.
#[derive(Default)]
pub(crate) struct Patch {
    start: u64,
    bytes: Vec<u8>,
}

/// What it holds of segment `first`'s log and content. `None` if there is no journal.
pub(crate) fn read(disk: &(dyn Disk + 'static), first: u64) -> io::Result<Option<[Patch; 2]>> {
    let Some(file) = found(disk.open(NAME))? else { return Ok(None) };
    let bytes = file.read(0..JOURNAL_BYTES_MAX as u64)?;
    let mut patches = <[Patch; 2]>::default();
    let mut rest = &bytes[..];
    while let Some((starts, parts)) = take_entry(&mut rest, first) {
        if patches[0].bytes.is_empty() {
            patches[0].start = starts[0];
            patches[1].start = starts[1];
        }
        // What does not follow on is left over from before a restart.
        if starts != [patches[0].end(), patches[1].end()] {
            break;
        }
        for (patch, part) in patches.iter_mut().zip(parts) {
            patch.bytes.put_slice(part);
        }
    }
    Ok(Some(patches))
}

fn take_entry<'a>(rest: &mut &'a [u8], first: u64) -> Option<([u64; 2], [&'a [u8]; 2])> {
    let mut head = rest.get(..HEAD_BYTES)?;
    let starts = [head.get_u32().into(), head.get_u32().into()];
    let log_bytes = head.get_u32() as usize;
    let content_bytes = head.get_u32() as usize;
    let checked = rest.split_off(..HEAD_BYTES + log_bytes + content_bytes)?;
    if rest.try_get_u64().ok()? != checksum(checked, first) {
        return None;
    }
    Some((starts, checked[HEAD_BYTES..].split_at(log_bytes).into()))
}

impl Patch {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn over(self, file: Arc<dyn DiskFile>) -> Arc<dyn DiskFile> {
        if self.is_empty() { file } else { Arc::new(Patched { file, patch: self }) }
    }
}

/// A file whose lost bytes read as the journal has them. An altered byte stays altered.
struct Patched {
    file: Arc<dyn DiskFile>,
    patch: Patch,
}

impl DiskFile for Patched {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.size()?.max(self.patch.end()))
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read_at(offset, buffer)?;
        buffer[read..].fill(0);
        let from = offset.max(self.patch.start);
        let to = self.patch.end().min(offset + buffer.len() as u64);
        for at in from..to {
            if let byte @ 0 = &mut buffer[(at - offset) as usize] {
                *byte = self.patch.bytes[(at - self.patch.start) as usize];
            }
        }
        Ok(read.max(to.saturating_sub(offset) as usize))
    }
}

/// Writes all that the journal holds into the segment's files, syncs them, and removes it. After a
/// failed sync the cache can hold bytes that the disk lacks, so bytes that look right are written too.
pub(crate) fn redo(disk: &(dyn Disk + 'static), first: u64) -> io::Result<()> {
    let Some(patches) = read(disk, first)? else { return Ok(()) };
    for (patch, name) in patches.into_iter().zip([log_name(first), raw_name(first)]) {
        if !patch.is_empty() {
            let file = disk.open_to_write(&name)?;
            let range = patch.start..patch.end();
            file.write_at(range.start, &patch.over(file.clone()).read(range)?)?;
            file.sync()?;
        }
    }
    Journal::remove(disk)
}
