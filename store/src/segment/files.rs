//! A bounded cache of a ledger's open files.

use std::{io, num::NonZeroUsize, ops::Range, sync::Arc};

use lru::LruCache;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};

use crate::{
    disk::{Disk, DiskFile, found},
    fault::Fault,
    index::layout::{SUMMARY_BYTES, Summary},
    log::{
        content::{Content, Unpacker},
        journal,
        names::{index_name, log_name, packed_name, raw_name},
    },
};

/// How many logs, indexes and content files stay open, each, if the process may open enough.
const OPEN_MAX: u64 = 200;
/// The descriptors that are left for all but these three sorts of file, at the least.
const SPARE_DESCRIPTORS: u64 = 32;

/// How many files of one sort may stay open. All three take under half of the process's limit, as
/// a process may have the ledger open twice.
fn open_max() -> NonZeroUsize {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let share = limit.saturating_sub(SPARE_DESCRIPTORS) / 6;
    NonZeroUsize::new(share.min(OPEN_MAX) as usize).unwrap_or(NonZeroUsize::MIN)
}

pub(crate) struct OpenIndex {
    pub file: Arc<dyn DiskFile>,
    /// `None` if the start of the file is damaged.
    pub summary: Option<Summary>,
}

/// What a process may do to a ledger's files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Reader,
    /// It holds the folder, and so also stores the indexes that it rebuilds.
    Writer,
}

pub(crate) struct Files {
    pub disk: Arc<dyn Disk>,
    pub access: Access,
    /// The erasure whose marker was last found to match the files.
    pub matched_erasure: Mutex<Option<u64>>,
    /// The first content part that a question found altered.
    pub altered_content: Mutex<Option<Fault>>,
    /// The disk's count of rewrites, and the last erasure that the ledger had at that count.
    looked: Mutex<Option<(Option<u64>, Option<u64>)>>,
    patched: Option<(u64, Arc<dyn DiskFile>, Arc<Content>)>,
    logs: Mutex<LruCache<u64, Arc<dyn DiskFile>>>,
    indexes: Mutex<LruCache<u64, Arc<OpenIndex>>>,
    contents: Mutex<LruCache<u64, Arc<Content>>>,
    /// Idle ones. The last used comes out first, often still holding the block that is wanted.
    unpackers: Mutex<Vec<Unpacker>>,
}

impl Files {
    pub fn new(disk: Arc<dyn Disk>, access: Access) -> Self {
        let open_max = open_max();
        Self {
            disk,
            access,
            matched_erasure: Mutex::default(),
            altered_content: Mutex::default(),
            looked: Mutex::default(),
            patched: None,
            logs: Mutex::new(LruCache::new(open_max)),
            indexes: Mutex::new(LruCache::new(open_max)),
            contents: Mutex::new(LruCache::new(open_max)),
            unpackers: Mutex::default(),
        }
    }

    /// Makes the tail whole after a power cut: on disk for a writer, and in memory for a reader.
    pub fn apply_journal(&mut self, tail: u64) -> io::Result<()> {
        if self.access == Access::Writer {
            return journal::redo(&*self.disk, tail);
        }
        if let Some([log, content]) = journal::read(&*self.disk, tail)?
            && let Some(raw) = found(self.disk.open(&raw_name(tail)))?
        {
            let log = log.over(self.disk.open(&log_name(tail))?);
            self.patched = Some((tail, log, Arc::new(Content::Raw(content.over(raw)))));
        }
        Ok(())
    }

    pub fn log(&self, first: u64) -> io::Result<Arc<dyn DiskFile>> {
        if let Some((_, log, _)) = self.patched.as_ref().filter(|patched| patched.0 == first) {
            return Ok(log.clone());
        }
        self.logs.lock().try_get_or_insert(first, || self.disk.open(&log_name(first))).cloned()
    }

    /// Opens an index for reading its summary and its filter, without loading it.
    pub fn index(&self, first: u64) -> io::Result<Arc<OpenIndex>> {
        if let Some(open) = self.indexes.lock().get(&first) {
            return Ok(open.clone());
        }
        // Outside the lock, as the read may cross a network.
        let file = self.disk.open(&index_name(first))?;
        let summary = Summary::parse(&file.read(0..SUMMARY_BYTES as u64)?);
        let open = Arc::new(OpenIndex { file, summary });
        self.indexes.lock().put(first, open.clone());
        Ok(open)
    }

    /// The last erasure, if another process may have made it. To `look` is slow, so it is done
    /// once, and again only after a rewrite.
    pub fn erasure_by_others<E>(
        &self,
        look: impl FnOnce() -> Result<Option<u64>, E>,
    ) -> Result<Option<u64>, E> {
        let mut looked = self.looked.lock();
        let rewrites = self.disk.rewrites();
        match *looked {
            _ if self.access == Access::Writer && rewrites.is_none() => Ok(None),
            Some((then, erasure)) if then == rewrites => Ok(erasure),
            _ => Ok(looked.insert((rewrites, look()?)).1),
        }
    }

    pub fn content(&self, first: u64) -> io::Result<Arc<Content>> {
        if let Some((.., content)) = self.patched.as_ref().filter(|patched| patched.0 == first) {
            return Ok(content.clone());
        }
        // Raw first: it is removed only after the packed file is in place.
        let open = || match found(self.disk.open(&raw_name(first)))? {
            Some(raw) => Ok(Content::Raw(raw)),
            None => found(self.disk.open(&packed_name(first)))?
                .map_or(Ok(Content::Lost), Content::packed),
        };
        self.contents.lock().try_get_or_insert(first, || open().map(Arc::new)).cloned()
    }

    /// Whether a raw file hides a packed one that holds more, as one does that is put back from a
    /// backup of the time when the segment was the tail.
    pub fn is_raw_shorter_than_packed(&self, first: u64) -> io::Result<bool> {
        let Some(raw_bytes) = found(self.disk.size_of(&raw_name(first)))? else { return Ok(false) };
        let Some(packed) = found(self.disk.open(&packed_name(first)))? else { return Ok(false) };
        Ok(raw_bytes < Content::packed(packed)?.size()?)
    }

    pub fn read_content(&self, first: u64, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut unpacker = self.unpackers.lock().pop().unwrap_or_default();
        let bytes = self.content(first)?.read(range, &mut unpacker).map(<[u8]>::to_vec);
        self.unpackers.lock().push(unpacker);
        bytes
    }

    /// Closes a segment's content file. A removed file keeps its space until it is closed.
    pub fn close_content(&self, first: u64) {
        self.contents.lock().pop(&first);
    }

    pub fn close_index(&self, first: u64) {
        self.indexes.lock().pop(&first);
    }
}
