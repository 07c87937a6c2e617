//! A file that appears whole or not at all.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use deedbook_sdk::files::{naming, sync_name};
use tempfile::{Builder, TempPath};

use crate::{Error, Reason, Result};

const PREFIX: &str = ".deedbook-export-";

/// What becomes of a file that has the name of an export.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Existing {
    /// It stays, and the export is refused.
    #[default]
    Kept,
    /// The export takes its place.
    Replaced,
}

/// A file that is being written, and gets its name only once it is whole.
pub(crate) struct OutputFile {
    file: File,
    existing: Existing,
    /// None while the file has no name, so that not even a killed process leaves it behind.
    temporary: Option<TempPath>,
    folder: PathBuf,
    path: PathBuf,
}

#[cfg(target_os = "linux")]
fn unnamed_in(folder: &Path) -> Option<File> {
    use rustix::fs::{Mode, OFlags, open};
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = File::from(open(folder, flags, Mode::RUSR | Mode::WUSR).ok()?);
    descriptor_path(&file).exists().then_some(file)
}

#[cfg(not(target_os = "linux"))]
fn unnamed_in(_: &Path) -> Option<File> {
    None
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

fn exists_already(path: &Path) -> Error {
    Error::invalid("this file exists already").at(path.display()).because(Reason::OutputExists)
}

impl OutputFile {
    /// Starts a file that only its owner can read. What is at `path` stays until [`Self::publish`].
    pub fn create(path: &Path, existing: Existing) -> Result<Self> {
        let unusable = |error| Error::of_named_path(path, error);
        let is_special = path.metadata().is_ok_and(|found| !found.is_file());
        if is_special || path.as_os_str() == "-" || path.to_string_lossy().ends_with('/') {
            return Err(Error::invalid("an export is written whole, so it needs an ordinary file")
                .at(path.display()));
        }
        if existing == Existing::Kept && path.symlink_metadata().is_ok() {
            return Err(exists_already(path));
        }
        let path =
            fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(unusable)?;
        let folder = fs::canonicalize(path.parent().unwrap_or(&path)).map_err(unusable)?;
        let path = folder.join(path.file_name().unwrap_or_default());
        let (file, temporary) = match unnamed_in(&folder) {
            Some(file) => (file, None),
            None => {
                let named = Builder::new().prefix(PREFIX).tempfile_in(&folder).map_err(unusable)?;
                let (file, temporary) = named.into_parts();
                (file, Some(temporary))
            }
        };
        Ok(Self { file, existing, temporary, folder, path })
    }

    /// Where the file will be, with no link in the path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives the file its name.
    pub fn publish(mut self) -> Result<()> {
        use rustix::fs::{AtFlags, CWD, linkat};
        self.flush()?;
        let link = |name: &Path| {
            Ok(linkat(CWD, descriptor_path(&self.file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
        };
        let temporary = match self.temporary.take() {
            Some(temporary) => temporary,
            None => (Builder::new().prefix(PREFIX).make_in(&self.folder, link))
                .map_err(naming(&self.path))?
                .into_temp_path(),
        };
        // Another program may have taken the name since it was checked.
        let named = match self.existing {
            Existing::Kept => temporary.persist_noclobber(&self.path),
            Existing::Replaced => temporary.persist(&self.path),
        };
        named.map_err(|failed| match failed.error.kind() {
            io::ErrorKind::AlreadyExists => exists_already(&self.path),
            _ => naming(&self.path)(failed.error).into(),
        })?;
        Ok(sync_name(&self.path)?)
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(naming(&self.path))
    }

    /// Syncs, so that a full disk shows before the export is recorded.
    fn flush(&mut self) -> io::Result<()> {
        self.file.sync_all().map_err(naming(&self.path))
    }
}
