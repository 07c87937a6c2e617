//! What a named file or folder holds, and when it last changed.

use std::{
    borrow::Cow,
    cell::OnceCell,
    env,
    fs::{self, Metadata},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Component, Path, PathBuf},
};

use sha2::{Digest, Sha256};

use super::{
    disk::{as_text, change_time, file_digest},
    folders::{self, Matcher, Part, Selection},
    names::Named,
    words::{TOP, UNKNOWN},
};
use crate::{git::work_tree, redact};

/// A larger file is not read, so only its age can show a change.
const FILE_BYTES_MAX: u64 = 1 << 30;
/// A larger file is not searched for secrets, as no record could show the rest of it.
const GUESSABLE_BYTES_MAX: u64 = 8 << 20;
const SECRET_NAMES: [&str; 6] = ["pass", "secret", "token", "key", "cred", ".env"];

pub(super) struct Found {
    pub content: Content,
    /// When it last changed, in microseconds since 1970.
    pub changed: i64,
}

pub(super) enum Content {
    /// A digest that anyone may see.
    Plain(String),
    /// A digest that could confirm a guess at a secret.
    Secret(String),
    /// It is too large, is a pipe or a device, or may not be read by this user.
    Unread,
}

/// Looks at names that start from one folder.
pub(super) struct Inspector<'a> {
    folder: &'a Path,
    home: Option<PathBuf>,
    /// The folders in which a name with an unknown start is looked for, once one has needed them.
    searched: OnceCell<Vec<PathBuf>>,
}

impl<'a> Inspector<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self { folder, home: env::var_os("HOME").map(PathBuf::from), searched: OnceCell::new() }
    }

    /// Returns `None` if there is nothing to bind at this name.
    pub fn inspect(&self, named: &Named, part: Part) -> Option<Found> {
        let from_home = if named.path == "~" { Some(".") } else { named.path.strip_prefix("~/") };
        let in_home = self.home.as_deref().zip(from_home);
        let (folder, name) = in_home.unwrap_or((self.folder, named.path.as_str()));
        if let Some((start, rest)) = name.rsplit_once(TOP) {
            let start = folder.join(start).canonicalize().ok()?;
            return self.inspect_at(work_tree(&start)?, rest.trim_start_matches('/'), named, part);
        }
        match name.split_once('/') {
            Some((UNKNOWN, rest)) => self.inspect_anywhere(rest, named, part),
            _ => self.inspect_at(folder, name, named, part),
        }
    }

    /// Looks for `rest` in each folder that a command is likely to print: those of its work tree,
    /// or else those below its own, and those above.
    fn inspect_anywhere(&self, rest: &str, named: &Named, part: Part) -> Option<Found> {
        let start = self.folder.canonicalize().ok()?;
        let top = work_tree(&start).unwrap_or(&start);
        if !rest.contains(|c| !matches!(c, '.' | '/' | '*')) {
            // That is all of an unknown folder.
            return self.inspect_at(top, ".", named, part);
        }
        // A folder above may hold the work tree, and much else.
        let above = top.ancestors().skip(1).filter(|folder| folder.join(rest).is_file());
        let below = self.searched.get_or_init(|| folders::all_within(top));

        let mut hasher = Some(Sha256::new());
        let mut changed = None;
        for folder in above.chain(below.iter().map(PathBuf::as_path)) {
            let Some(found) = self.inspect_at(folder, rest, named, part) else { continue };
            changed = changed.max(Some(found.changed));
            let place = folder.strip_prefix(top).unwrap_or(Path::new("..")).as_os_str().as_bytes();
            hasher = match found.content {
                Content::Plain(digest) | Content::Secret(digest) => {
                    hasher.map(|it| it.chain_update(place).chain_update([0]).chain_update(digest))
                }
                Content::Unread => None,
            };
        }
        let content = hasher.map_or(Content::Unread, |hasher| Content::Secret(as_text(hasher)));
        Some(Found { content, changed: changed? })
    }

    fn inspect_at(&self, folder: &Path, name: &str, named: &Named, part: Part) -> Option<Found> {
        let path = folder.join(name);
        if part == Part::Ignored && (named.is_input || !path.is_dir()) {
            return None;
        }
        let Ok(metadata) = path.metadata() else {
            return if named.is_pattern { inspect_matches(folder, name) } else { None };
        };
        let mut changed = 1;
        let content = if metadata.is_file() && metadata.len() <= FILE_BYTES_MAX {
            of_file(&path, &named.label).map(|content| match content {
                Content::Plain(digest) if named.is_value => Content::Secret(digest),
                other => other,
            })
        } else if !metadata.is_dir() {
            Ok(Content::Unread)
        } else if named.is_input {
            folders::digest(&path, &Selection::All, &mut changed).map(Content::Secret)
        } else if named.may_be_folder {
            let selection = Selection::of_own_files(&path, self.home.as_deref(), part)?;
            folders::digest(&path, &selection, &mut changed).map(Content::Secret)
        } else {
            return None;
        };
        // Read after the content, so that a change in between shows.
        changed = changed.max(last_change(folder, Path::new(name)));
        Some(Found { content: content.unwrap_or(Content::Unread), changed })
    }
}

/// Looks at what a pattern matches, as at a folder that holds only that.
fn inspect_matches(folder: &Path, pattern: &str) -> Option<Found> {
    let wildcard = pattern.find(['*', '?', '['])?;
    let (base, rest) = pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |at| at + 1));
    let mut changed = 0;
    let selection = Selection::Matches(Matcher::new(rest)?);
    let content =
        folders::digest(&folder.join(base), &selection, &mut changed).map(Content::Secret);
    if changed == 0 {
        return None;
    }
    // Only its folder shows that a match has gone.
    changed = changed.max(last_change(folder, Path::new(base)));
    Some(Found { content: content.unwrap_or(Content::Unread), changed })
}

/// When the file last changed, or a link or a folder that its name leads through.
fn last_change(folder: &Path, name: &Path) -> i64 {
    let mut latest = folder.join(name).metadata().map_or(i64::MAX, |file| change_time(&file));
    let mut reached = PathBuf::from(folder);
    for component in name.components() {
        reached.push(component);
        let Ok(metadata) = reached.symlink_metadata() else { continue };
        if metadata.is_symlink() {
            latest = latest.max(change_time(&metadata));
        } else if matches!(component, Component::Normal(_)) && !folder.starts_with(&reached) {
            latest = latest.max(latest_move(&reached, &metadata));
        }
    }
    latest
}

/// The latest time at which a folder may have been moved into place. That changes both it and the
/// folder above, while a new file in either changes only one.
fn latest_move(path: &Path, metadata: &Metadata) -> i64 {
    let Some(parent) = path.parent().and_then(|it| it.canonicalize().ok()) else { return 0 };
    let is_of_entries =
        (metadata.ctime(), metadata.ctime_nsec()) == (metadata.mtime(), metadata.mtime_nsec());
    // A folder such as /tmp changes all the time, and so tells nothing.
    if is_of_entries && folders::is_shared(&parent) {
        return 0;
    }
    change_time(metadata).min(parent.metadata().map_or(i64::MAX, |it| change_time(&it)))
}

/// Reads a file. `label` is the flag or the field whose value it is, if any.
pub(super) fn of_file(path: &Path, label: &str) -> io::Result<Content> {
    let metadata = path.metadata()?;
    // Reading a pipe would take its bytes from the command.
    if !metadata.is_file() {
        return Err(io::Error::new(io::ErrorKind::IsADirectory, "it is not a plain file"));
    }
    if metadata.len() > GUESSABLE_BYTES_MAX {
        return file_digest(path).map(Content::Plain);
    }
    let bytes = fs::read(path)?;
    let digest = as_text(Sha256::new_with_prefix(&bytes));
    let is_secret = may_be_secret(path, label, &bytes);
    Ok(if is_secret { Content::Secret(digest) } else { Content::Plain(digest) })
}

fn may_be_secret(path: &Path, label: &str, bytes: &[u8]) -> bool {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let names = format!("{label} {file_name}").to_ascii_lowercase();
    // A script such as `rotate-keys` is no secret for its name, and a proposer may state its digest.
    let is_named_so = !bytes.starts_with(b"#!") && SECRET_NAMES.iter().any(|it| names.contains(it));
    is_named_so || matches!(redact::text(&String::from_utf8_lossy(bytes)), Cow::Owned(_))
}
