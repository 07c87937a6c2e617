//! The folder of small JSON files that OpenCode kept before its database.
//!
//! `message/<session>/` holds a session's messages, and stands for its transcript. The parts of each
//! are in `part/<message>/`, or earlier in `part/<session>/<message>/`.

use std::{
    collections::VecDeque,
    io,
    path::{Path, PathBuf},
};

use deedbook_proto::error::Result;
use deedbook_sdk::{files, input};
use serde_json::{Value, json};

use super::NAME;
use crate::import::{
    item::{ITEM_BYTES_MAX, Item},
    json::text,
    reader::{Store, file_name, file_stem},
};

/// The folders that hold sessions' headers, the newer first.
const HEADERS: [&str; 2] = ["session", "info"];

/// One session with no messages, and then its messages, one by one.
pub(in crate::import) struct Folder {
    storage: PathBuf,
    session: String,
    messages: std::vec::IntoIter<PathBuf>,
    /// Items that have been read and not handed over.
    ready: VecDeque<Item>,
}

fn is_storage(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).is_dir();
    has("message") && has("part") && HEADERS.into_iter().any(has)
}

/// The storage folder, if `folder` holds the messages of one of its sessions.
pub(in crate::import) fn storage_of(folder: &Path) -> Option<&Path> {
    let messages = folder.parent().filter(|parent| parent.ends_with("message"))?;
    messages
        .parent()
        .filter(|storage| folder.is_dir() && !folder.is_symlink() && is_storage(storage))
}

/// Whether the folder's files are read with a session's messages, and mean nothing alone.
pub(in crate::import) fn is_read_with_messages(folder: &Path) -> bool {
    let is_named = |name: &&str| folder.ends_with(name);
    HEADERS.iter().chain(&["part"]).any(is_named)
        && !folder.is_symlink()
        && folder.is_dir()
        && !is_storage(folder)
        && folder.parent().is_some_and(is_storage)
}

/// In the order of their names, which is that of their times. There are none if the folder is absent.
fn json_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names = files::list(folder)?;
    names.retain(|name| name.ends_with(".json"));
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

fn part_files(storage: &Path, session: &str, message: &str) -> io::Result<Vec<PathBuf>> {
    let mut parts = json_files(&storage.join("part").join(message))?;
    parts.extend(json_files(&storage.join("part").join(session).join(message))?);
    Ok(parts)
}

/// The last file of a session, which changes as the session goes on.
pub(in crate::import) fn latest_file(folder: &Path) -> Option<PathBuf> {
    let storage = storage_of(folder)?;
    let message = json_files(folder).ok()?.pop()?;
    let mut parts = part_files(storage, &file_name(folder), &file_stem(&message)).ok()?;
    Some(parts.pop().unwrap_or(message))
}

impl Folder {
    pub fn open(storage: &Path, folder: &Path) -> io::Result<Self> {
        let mut opened = Self {
            storage: storage.to_owned(),
            session: file_name(folder),
            messages: json_files(folder)?.into_iter(),
            ready: VecDeque::new(),
        };
        let projects = files::list(&storage.join(HEADERS[0]))?;
        let places = projects.iter().map(|project| storage.join(HEADERS[0]).join(project));
        let name = format!("{}.json", opened.session);
        let mut headers = places.chain([storage.join(HEADERS[1])]).map(|place| place.join(&name));
        let header = headers.find(|file| file.is_file()).and_then(|file| opened.read(&file));
        let info = header.unwrap_or_else(|| json!({"id": opened.session, "time": {}}));
        let session = json!({"info": info, "messages": []});
        opened.ready.push_front(Item::new(name, Ok(session), 0));
        Ok(opened)
    }

    /// A damaged file is handed over by itself, so that it costs no other.
    fn read(&mut self, file: &Path) -> Option<Value> {
        let item = match input::read_text(file, ITEM_BYTES_MAX) {
            Ok(text) => Item::parse(file_name(file), &text),
            Err(error) => Item::new(file_name(file), Err(error), 0),
        };
        if item.value.is_err() {
            self.ready.push_back(item);
            return None;
        }
        item.value.ok()
    }

    fn read_message(&mut self, file: &Path) -> io::Result<()> {
        let info = self.read(file).unwrap_or_else(|| json!({"role": "assistant"}));
        // An id from the file is used only if it names a folder, and no path.
        let stated =
            Some(text(&info, "id")).filter(|id| !id.is_empty() && !id.contains(['/', '.']));
        let id = stated.map_or_else(|| file_stem(file), String::from);
        let files = part_files(&self.storage, &self.session, &id)?;
        let bytes = files.iter().filter_map(|file| file.metadata().ok()).map(|it| it.len()).sum();
        let parts: Value = files.iter().filter_map(|file| self.read(file)).collect();
        let message = json!({"info": info, "parts": parts});
        self.ready.push_back(Item::new(file_name(file), Ok(message), bytes));
        Ok(())
    }
}

impl Store for Folder {
    fn format(&self) -> &'static str {
        NAME
    }

    fn next_item(&mut self) -> Result<Option<Item>> {
        if self.ready.is_empty()
            && let Some(file) = self.messages.next()
        {
            self.read_message(&file)?;
        }
        Ok(self.ready.pop_front())
    }
}
