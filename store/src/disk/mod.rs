//! The seam between the store and what holds its bytes.

pub(crate) mod local;

use std::{io, ops::Range, sync::Arc};

use bytes::Bytes;

/// Files by name, such as `segments/x.log`. A new name, a rename or a removal is durable only
/// after [`Disk::sync_folder`], and written bytes only after [`DiskFile::sync`].
pub trait Disk: Send + Sync {
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;

    /// Opens for writing, and creates the file and its folder if they are missing.
    fn open_to_write(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;

    fn size_of(&self, name: &str) -> io::Result<u64> {
        self.open(name)?.size()
    }

    /// The names of a folder's files, without the folder. A missing folder is empty.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;

    fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    fn remove(&self, name: &str) -> io::Result<()>;

    fn sync_folder(&self, folder: &str) -> io::Result<()>;

    /// A count that rises whenever content is replaced, if other writers share this disk.
    fn rewrites(&self) -> Option<u64> {
        None
    }
}

fn read_only<T>() -> io::Result<T> {
    Err(io::ErrorKind::Unsupported.into())
}

/// A mere view of other files needs only the first two methods.
pub trait DiskFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;

    /// Fills `buffer` unless the file ends first, and returns how much was read.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;

    /// The whole of a file that never changes, if possible without holding it in memory.
    fn map(&self) -> io::Result<Bytes> {
        read_only()
    }

    fn write_at(&self, _offset: u64, _bytes: &[u8]) -> io::Result<()> {
        read_only()
    }

    /// A hint that [`DiskFile::sync`] follows, so that two files can be written out at once.
    fn start_sync(&self, _written: Range<u64>) {}

    fn sync(&self) -> io::Result<()> {
        read_only()
    }

    fn truncate(&self, _size: u64) -> io::Result<()> {
        read_only()
    }
}

impl dyn DiskFile {
    /// Shorter than asked for if the file ends first.
    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_into(range, &mut bytes).map(|()| bytes)
    }

    pub fn read_into(&self, range: Range<u64>, bytes: &mut Vec<u8>) -> io::Result<()> {
        // A damaged length must not become a huge allocation.
        const UNCHECKED_MAX: u64 = 1 << 20;
        let mut length = range.end.saturating_sub(range.start);
        if length > UNCHECKED_MAX {
            length = length.min(self.size()?.saturating_sub(range.start));
        }
        bytes.resize(length as usize, 0);
        let read = self.read_at(range.start, bytes)?;
        bytes.truncate(read);
        Ok(())
    }
}

impl dyn Disk {
    /// `None` if there is no such file.
    pub fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        found(self.open(name))?.map(|file| file.read(0..u64::MAX)).transpose()
    }

    /// After a crash the file is whole or as it was before.
    pub fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.put_with(name, |file| file.write_at(0, bytes))
    }

    pub fn put_with(
        &self,
        name: &str,
        write: impl FnOnce(&dyn DiskFile) -> io::Result<()>,
    ) -> io::Result<()> {
        let unfinished = format!("{name}.tmp");
        let file = self.open_to_write(&unfinished)?;
        let written = file.truncate(0).and_then(|()| write(&*file)).and_then(|()| file.sync());
        if let Err(error) = written {
            // On a full disk, the space matters more than a second error.
            let _ = self.remove(&unfinished);
            return Err(error);
        }
        self.rename(&unfinished, name)?;
        self.sync_folder(name.rsplit_once('/').map_or("", |(folder, _)| folder))
    }
}

/// Turns "no such file" into `None`.
pub fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Large writes bypass the page cache if their address and their offset agree up to this.
pub(crate) const PAGE_BYTES: usize = 4096;

/// Empties `buffer` and pads it, so that up to `bytes` more lie in memory as they will at `offset`
/// in a file. Returns the length of the padding.
pub(crate) fn align_like(buffer: &mut Vec<u8>, offset: u64, bytes: usize) -> usize {
    buffer.clear();
    if buffer.capacity() < PAGE_BYTES + bytes {
        // Growing in place would copy, and so touch, bytes that are not needed.
        *buffer = Vec::with_capacity((PAGE_BYTES + bytes).next_power_of_two());
    }
    let padding = (offset as usize).wrapping_sub(buffer.as_ptr().addr()) % PAGE_BYTES;
    buffer.resize(padding, 0);
    padding
}
