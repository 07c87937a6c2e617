//! Finds the rollout that a fork was made from.
//!
//! A fork repeats its parent's history under new times, and does not say where that ends. Only the
//! parent's own file tells which calls are the parent's, and when it made them.

use std::path::{Path, PathBuf};

use deedbook_sdk::input;
use serde_json::Value;
use walkdir::WalkDir;

use crate::import::{
    compression::{decompressed, peek},
    documents::{Documents, Position},
    json::text,
    reader::file_name,
};

const SESSION_FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];
/// How many files beside a fork are opened in search of its parent.
const NEIGHBOURS_MAX: usize = 256;

/// The lines of a rollout that can be read.
pub(super) fn lines_of(path: &Path) -> impl Iterator<Item = Value> {
    let opened = input::open_bytes(path).ok().and_then(|it| peek(it).and_then(decompressed).ok());
    let mut items = opened.map(|(_, bytes)| Documents::new(bytes, Position::default()));
    std::iter::from_fn(move || items.as_mut()?.next_item().ok()?).filter_map(|item| item.value.ok())
}

/// Looks for a session's rollout in Codex's own folders, or else beside the fork's.
pub(super) fn find_rollout(session: &str, fork: &Path) -> Option<PathBuf> {
    let fork = fork.canonicalize().ok().filter(|fork| fork.is_file())?;
    let is_it = |path: &PathBuf| {
        let first = || lines_of(path).next();
        *path != fork && first().is_some_and(|line| text(&line["payload"], "id") == session)
    };
    let is_rollout = |path: &PathBuf| path.is_file() && file_name(path).contains(".jsonl");
    let files =
        |walk: WalkDir| walk.into_iter().flatten().map(|it| it.into_path()).filter(is_rollout);
    let home = fork.ancestors().find(|folder| SESSION_FOLDERS.contains(&&file_name(folder)[..]));
    let folders =
        home.into_iter().flat_map(|it| SESSION_FOLDERS.map(|name| it.with_file_name(name)));
    let named = folders.flat_map(|folder| files(WalkDir::new(folder)));
    let named = named.filter(|path| file_name(path).contains(session));
    let neighbours = files(WalkDir::new(fork.parent()?).max_depth(1)).take(NEIGHBOURS_MAX);
    named.chain(neighbours).find(is_it)
}
