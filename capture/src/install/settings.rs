//! One host's settings file.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use deedbook_proto::error::{Error, Result};
use deedbook_sdk::files::{self, create_folder_for, found, naming, sync_name};

use super::{
    layout::{Entry, Layout, Line, Owner},
    syntax::read_text,
};

/// The file that holds a host's hooks. It need not exist.
pub struct Settings {
    path: PathBuf,
    owner: Owner<'static>,
    layout: &'static dyn Layout,
}

impl Settings {
    pub(crate) fn new(path: PathBuf, host: &'static str, layout: &'static dyn Layout) -> Self {
        Self { path, owner: Owner { host }, layout }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Lists Deedbook's entries.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let entries = self.layout.entries(&read_text(&self.path)?, self.owner);
        entries.map_err(|error| error.at(self.path.display()))
    }

    /// Makes `lines` Deedbook's only entries, and says whether the file changed.
    pub fn set(&self, lines: &[Line]) -> Result<bool> {
        // A settings file is often a link into a repository of dotfiles.
        let target = found(fs::canonicalize(&self.path)).map_err(naming(&self.path))?;
        let path = target.as_deref().unwrap_or(&self.path);
        let new = self.layout.with_lines(&read_text(path)?, self.owner, lines);
        let new = new.map_err(|error| error.at(path.display()).then("nothing was changed"))?;
        let Some(mut new) = new else { return Ok(false) };
        if files::read(path)?.is_some_and(|bytes| bytes.windows(2).any(|pair| pair == b"\r\n")) {
            new = new.replace('\n', "\r\n");
        }
        let is_needless = new.is_empty() && !self.path.is_symlink();
        let written = if is_needless { files::remove(path) } else { replace(path, &new) };
        written.map_err(|error| Error::of_named_path(path, error))?;
        Ok(true)
    }
}

/// The host sees the old file or the new, and never part of one.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    create_folder_for(&path)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    if let Some(old) = found(path.metadata())? {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    sync_name(&path)
}
