//! A [`Disk`] that is a folder of this machine, private to its owner.

use std::{
    error::Error,
    fmt,
    fs::{self, DirBuilder, File, OpenOptions},
    io,
    ops::Range,
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use bytes::Bytes;

use crate::disk::{Disk, DiskFile, PAGE_BYTES, found};

/// The files below one folder of this machine.
pub struct LocalDisk {
    root: PathBuf,
}

struct LocalFile {
    file: File,
    path: PathBuf,
    /// A second descriptor that bypasses the page cache, if the file system has that.
    direct: OnceLock<Option<File>>,
}

/// Below this, the page cache is the quicker way.
const DIRECT_BYTES_MIN: usize = 128 << 10;

/// Adds the path to an error, as the operating system's errors do not name their file.
pub(crate) fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |source| io::Error::new(source.kind(), FileError { path: path.to_owned(), source })
}

#[derive(Debug)]
struct FileError {
    path: PathBuf,
    source: io::Error,
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.source)
    }
}

impl Error for FileError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.source)
    }
}

/// Whether the process or the machine ran out of descriptors or memory, which says nothing of the
/// file.
pub(crate) fn is_exhaustion(error: &io::Error) -> bool {
    let named = error.get_ref().and_then(|inner| inner.downcast_ref::<FileError>());
    let code = named.map_or(error, |named| &named.source).raw_os_error();
    matches!(code, Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
}

/// Creates a folder, and those above it, so that it survives a crash.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    let parent = path.parent().unwrap_or(Path::new(""));
    create_private_folder(parent)?;
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(naming(path))?;
    sync_folder(parent)
}

pub(crate) fn sync_folder(path: &Path) -> io::Result<()> {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    File::open(path).and_then(|folder| folder.sync_all()).map_err(naming(path))
}

impl LocalDisk {
    /// The disk whose root is this folder, which need not exist yet.
    pub fn at(root: impl Into<PathBuf>) -> Arc<dyn Disk> {
        Arc::new(Self { root: root.into() })
    }
}

impl Disk for LocalDisk {
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let path = self.root.join(name);
        let file = File::open(&path).map_err(naming(&path))?;
        Ok(Arc::new(LocalFile { file, path, direct: OnceLock::new() }))
    }

    fn open_to_write(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let path = self.root.join(name);
        create_private_folder(path.parent().unwrap_or(&self.root))?;
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(0o600);
        let file = options.open(&path).map_err(naming(&path))?;
        Ok(Arc::new(LocalFile { file, path, direct: OnceLock::new() }))
    }

    fn size_of(&self, name: &str) -> io::Result<u64> {
        let path = self.root.join(name);
        Ok(fs::metadata(&path).map_err(naming(&path))?.len())
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let path = self.root.join(folder);
        let entries = found(fs::read_dir(&path)).map_err(naming(&path))?.into_iter().flatten();
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let to = self.root.join(to);
        create_private_folder(to.parent().unwrap_or(&self.root))?;
        fs::rename(self.root.join(from), &to).map_err(naming(&to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.root.join(name);
        fs::remove_file(&path).map_err(naming(&path))
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        sync_folder(&self.root.join(folder))
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.root)
    }
}

impl LocalFile {
    fn direct(&self) -> Option<&File> {
        #[cfg(target_os = "linux")]
        let open =
            || OpenOptions::new().write(true).custom_flags(libc::O_DIRECT).open(&self.path).ok();
        #[cfg(not(target_os = "linux"))]
        let open = || None;
        self.direct.get_or_init(open).as_ref()
    }

    /// Writes whole pages past the page cache, and the rest through it, so that no page is written
    /// both ways. Filling the cache with bulk content costs more than writing it, and pushes out
    /// the indexes.
    fn write_past_cache(&self, direct: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (head, rest) = bytes.split_at((offset as usize).wrapping_neg() % PAGE_BYTES);
        let (pages, tail) = rest.split_at(rest.len() / PAGE_BYTES * PAGE_BYTES);
        let at = offset + head.len() as u64;
        self.file.write_all_at(head, offset)?;
        match direct.write_all_at(pages, at) {
            // The device wants a coarser alignment.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                self.file.write_all_at(pages, at)?
            }
            other => other?,
        }
        self.file.write_all_at(tail, at + pages.len() as u64)
    }
}

impl DiskFile for LocalFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata().map_err(naming(&self.path))?.len())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.file.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(read) => filled += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(naming(&self.path)(error)),
            }
        }
        Ok(filled)
    }

    #[allow(unsafe_code)]
    fn map(&self) -> io::Result<Bytes> {
        // SAFETY: only index files are mapped. They are replaced by rename, never written in place.
        let map = unsafe { memmap2::Mmap::map(&self.file) }.map_err(naming(&self.path))?;
        Ok(Bytes::from_owner(map))
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let is_aligned = bytes.as_ptr().addr() % PAGE_BYTES == offset as usize % PAGE_BYTES;
        let direct =
            if is_aligned && bytes.len() >= DIRECT_BYTES_MIN { self.direct() } else { None };
        let written = match direct {
            Some(direct) => self.write_past_cache(direct, offset, bytes),
            None => self.file.write_all_at(bytes, offset),
        };
        written.map_err(naming(&self.path))
    }

    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    fn start_sync(&self, written: Range<u64>) {
        use std::os::fd::AsRawFd;
        let offset = written.start as _;
        let length = (written.end - written.start) as _;
        // SAFETY: the descriptor is open, and no memory is passed. Without a wait flag the call
        // consumes no write error, so `sync` still reports it.
        unsafe {
            libc::sync_file_range(
                self.file.as_raw_fd(),
                offset,
                length,
                libc::SYNC_FILE_RANGE_WRITE,
            )
        };
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data().map_err(naming(&self.path))
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.file.set_len(size).map_err(naming(&self.path))
    }
}
