//! A bounded cache of a ledger's open files.

use std::{io, num::NonZeroUsize, ops::Range, sync::Arc};

use lru::LruCache;
use parking_lot::Mutex;

use crate::{
    disk::{Disk, DiskFile, found},
    index::layout::{SUMMARY_BYTES, Summary},
    log::{
        content::{Content, Unpacker},
        journal,
        names::{index_name, log_name, packed_name, raw_name},
    },
};

/// How many logs, indexes and content files stay open, each. Together they stay under the common
/// limit of 1,024 descriptors.
const OPEN_MAX: NonZeroUsize = NonZeroUsize::new(200).expect("not zero");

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
        Self {
            disk,
            access,
            looked: Mutex::default(),
            patched: None,
            logs: Mutex::new(LruCache::new(OPEN_MAX)),
            indexes: Mutex::new(LruCache::new(OPEN_MAX)),
            contents: Mutex::new(LruCache::new(OPEN_MAX)),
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
