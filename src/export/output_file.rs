//! A file that appears whole or not at all.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use deedbook_sdk::files::{naming, sync_name};
use tempfile::{Builder, TempPath};

use crate::{Error, Result};

const PREFIX: &str = ".deedbook-export-";

pub(crate) struct OutputFile {
    file: File,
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

impl OutputFile {
    /// Only its owner can read it. What is at `path` stays until [`Self::publish`].
    pub fn create(path: &Path) -> Result<Self> {
        let unusable = |error| Error::of_named_path(path, error);
        let is_special = path.metadata().is_ok_and(|found| !found.is_file());
        if is_special || path.as_os_str() == "-" || path.to_string_lossy().ends_with('/') {
            return Err(Error::invalid("an export is written whole, so it needs an ordinary file")
                .at(path.display()));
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
        Ok(Self { file, temporary, folder, path })
    }

    /// Where the file will be, with no link in the path.
    pub fn path(&self) -> &Path {
        &self.path
    }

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
        temporary.persist(&self.path).map_err(|failed| naming(&self.path)(failed.error))?;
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
