//! The seam between the store and what holds its bytes.

pub(crate) mod local;

use std::{io, ops::Range, path::Path, sync::Arc};

use bytes::Bytes;

/// Files by name, such as `segments/x.log`. A new name, a rename or a removal is durable only
/// after [`Disk::sync_folder`], and written bytes only after [`DiskFile::sync`].
pub trait Disk: Send + Sync {
    /// Opens a file for reading.
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;

    /// Opens for writing, and creates the file and its folder if they are missing.
    fn open_to_write(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;

    /// A file's size in bytes.
    fn size_of(&self, name: &str) -> io::Result<u64> {
        self.open(name)?.size()
    }

    /// The names of a folder's files, without the folder. A missing folder is empty.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;

    /// Gives a file another name, in place of any file of that name.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    /// Removes a file. Those who have it open can still read it.
    fn remove(&self, name: &str) -> io::Result<()>;

    /// Makes the names in a folder durable.
    fn sync_folder(&self, folder: &str) -> io::Result<()>;

    /// The folder of this machine that holds the files, if one does.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// A count that rises whenever content is replaced, if other writers share this disk.
    fn rewrites(&self) -> Option<u64> {
        None
    }
}

fn read_only<T>() -> io::Result<T> {
    Err(io::ErrorKind::Unsupported.into())
}

/// An open file. One that is only read needs only the first two methods.
pub trait DiskFile: Send + Sync {
    /// Its size in bytes.
    fn size(&self) -> io::Result<u64>;

    /// Fills `buffer` unless the file ends first, and returns how much was read.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;

    /// Returns the whole of a file that never changes, if possible without holding it in memory.
    fn map(&self) -> io::Result<Bytes> {
        read_only()
    }

    /// Writes all the bytes, and extends the file if need be.
    fn write_at(&self, _offset: u64, _bytes: &[u8]) -> io::Result<()> {
        read_only()
    }

    /// Hints that [`DiskFile::sync`] follows, so that two files can be written out at once.
    fn start_sync(&self, _written: Range<u64>) {}

    /// Makes its bytes durable. After an error, any of them may be lost.
    fn sync(&self) -> io::Result<()> {
        read_only()
    }

    /// Cuts it to this size.
    fn truncate(&self, _size: u64) -> io::Result<()> {
        read_only()
    }
}

impl dyn DiskFile {
    /// Reads a range, or less if the file ends first.
    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_into(range, &mut bytes).map(|()| bytes)
    }

    /// As `read`, into a buffer that is used again.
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
    /// Reads a whole file, if there is one.
    pub fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = found(self.open(name))? else { return Ok(None) };
        file.read(0..u64::MAX).map(Some)
    }

    /// Stores a file durably. After a crash the file is whole or as it was before.
    pub fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.put_with(name, |file| file.write_at(0, bytes))
    }

    /// As `put`, for a file that `write` fills piece by piece.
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
pub(crate) fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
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
