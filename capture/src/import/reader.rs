//! What each format implements.

use std::path::Path;

use deedbook_proto::error::Result;
use serde_json::Value;

use super::{item::Item, log::Log};

/// Turns one file's items into events. An item is a line, a document or an element of an array.
pub(super) trait Reader {
    /// Tells `log` what the item says, and returns whether it said anything of an action. An error
    /// marks the item as damaged, and reading goes on.
    fn read(&mut self, item: &Value, log: &mut Log) -> Result<bool>;

    /// Tells `log` what has been held back, as there are no more items for now.
    fn pause(&mut self, _log: &mut Log) {}
}

/// A database or a folder of small files, read as the items that a file of its format would hold.
pub(super) trait Store {
    /// What `import` calls its format.
    fn format(&self) -> &'static str;

    /// An error means that the rest cannot be read.
    fn next_item(&mut self) -> Result<Option<Item>>;
}

/// The format that a file turned out to have.
pub(super) struct Format {
    /// What `import` calls it.
    pub name: &'static str,
    pub reader: Box<dyn Reader>,
}

impl Format {
    pub fn new(name: &'static str, reader: impl Reader + 'static) -> Self {
        Self { name, reader: Box::new(reader) }
    }
}

/// The last part of a path.
pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A file's name without any of its extensions.
pub(super) fn file_stem(path: &Path) -> String {
    file_name(path).split('.').next().unwrap_or_default().to_owned()
}
