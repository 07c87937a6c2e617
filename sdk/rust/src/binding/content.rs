//! What a named file or folder holds, and when it last changed.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    env,
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Component, Path, PathBuf},
};

use glob::Pattern;
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use super::{names::Named, words::UNKNOWN};
use crate::redact::Redactor;

/// A larger file or folder is not read, so only its age can show a change.
const FILE_BYTES_MAX: u64 = 1 << 30;
const FOLDER_BYTES_MAX: u64 = 64 << 20;
const FOLDER_FILES_MAX: usize = 20_000;
/// How far below the top of the work tree a folder that a command prints is looked for.
const SEARCH_DEPTH: usize = 4;
/// A larger file is not searched for secrets, as nobody could guess all of it.
const GUESSABLE_BYTES_MAX: u64 = 64 << 10;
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

/// Looks at a name, starting from `folder`. Returns `None` if there is nothing there to bind.
pub(super) fn inspect(folder: &Path, named: &Named) -> Option<Found> {
    let home = env::var_os("HOME").map(PathBuf::from);
    let in_home = home.as_deref().zip(named.path.strip_prefix("~/"));
    let (folder, name) = in_home.unwrap_or((folder, named.path.as_str()));
    match name.split_once(&format!("{UNKNOWN}/")) {
        Some((start, rest)) => inspect_anywhere(&folder.join(start), rest, named),
        None => inspect_at(folder, name, named),
    }
}

/// Looks for `rest` in each folder that a command which runs in `start` is likely to print: those
/// of its work tree, and those above. The digest does not say where, so that it is the same from any.
fn inspect_anywhere(start: &Path, rest: &str, named: &Named) -> Option<Found> {
    let start = start.canonicalize().ok()?;
    let work_tree = start.ancestors().find(|folder| folder.join(".git").exists());
    if !rest.contains(|c| !matches!(c, '.' | '/' | '*')) {
        // That is all of an unknown folder. Only a work tree's top is a likely guess.
        let is_whole_unknown = named.path.starts_with(UNKNOWN);
        return inspect_at(work_tree.filter(|_| is_whole_unknown)?, rest, named);
    }
    let top = work_tree.unwrap_or(&start);
    let below = WalkDir::new(top).max_depth(SEARCH_DEPTH).into_iter();
    let below = below.filter_entry(|it| it.file_type().is_dir() && it.file_name() != ".git");
    let within = start.ancestors().take_while(|folder| folder.starts_with(top));
    let folders = below.flatten().map(DirEntry::into_path).chain(within.map(Path::to_owned));
    let mut matches: Vec<Found> = folders.filter_map(|it| inspect_at(&it, rest, named)).collect();
    // A folder up there may hold the work tree, and much else.
    let above = top.ancestors().skip(1).filter(|folder| folder.join(rest).is_file());
    matches.extend(above.filter_map(|folder| inspect_at(folder, rest, named)));
    together(matches)
}

/// Takes several files for one input. Copies of one file count once.
fn together(mut matches: Vec<Found>) -> Option<Found> {
    let changed = matches.iter().map(|found| found.changed).max()?;
    let mut digests = BTreeSet::new();
    for found in &matches {
        match &found.content {
            Content::Plain(digest) | Content::Secret(digest) => digests.insert(digest.as_str()),
            Content::Unread => return Some(Found { content: Content::Unread, changed }),
        };
    }
    if digests.len() == 1 {
        let secret = matches.iter().position(|it| matches!(it.content, Content::Secret(_)));
        return Some(Found { changed, ..matches.swap_remove(secret.unwrap_or(0)) });
    }
    let joined: String = digests.into_iter().collect();
    Some(Found { content: Content::Secret(as_text(Sha256::new_with_prefix(joined))), changed })
}

fn inspect_at(folder: &Path, name: &str, named: &Named) -> Option<Found> {
    let path = folder.join(name);
    let Ok(metadata) = path.metadata() else {
        return if named.is_pattern { inspect_matches(folder, name) } else { None };
    };
    let mut changed = 1;
    let content = if metadata.is_file() && metadata.len() <= FILE_BYTES_MAX {
        of_file(&path, &named.label)
    } else if !metadata.is_dir() {
        Ok(Content::Unread)
    } else if named.may_be_folder {
        folder_digest(&path, &[], &mut changed).map(Content::Secret)
    } else {
        return None;
    };
    // Read after the content, so that a change in between shows.
    changed = changed.max(last_change(folder, Path::new(name)));
    Some(Found { content: content.unwrap_or(Content::Unread), changed })
}

/// Looks at what a pattern matches, as at a folder that holds only that.
fn inspect_matches(folder: &Path, pattern: &str) -> Option<Found> {
    let wildcard = pattern.find(['*', '?', '['])?;
    let (base, rest) = pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |at| at + 1));
    let mut parts = Vec::new();
    for part in rest.split('/').filter(|part| !part.is_empty()) {
        // In some shells it reaches any depth, so all that lies below is bound.
        if part.contains("**") {
            parts.push(Pattern::new("*").ok()?);
            break;
        }
        parts.push(Pattern::new(part).ok()?);
    }
    let mut changed = 0;
    let content = folder_digest(&folder.join(base), &parts, &mut changed).map(Content::Secret);
    if changed == 0 {
        return None;
    }
    // Only its folder shows that a match has gone.
    changed = changed.max(last_change(folder, Path::new(base)));
    Some(Found { content: content.unwrap_or(Content::Unread), changed })
}

/// The time of a change to the inode, which unlike that of its content no user can set.
fn change_time(metadata: &Metadata) -> i64 {
    metadata.ctime().saturating_mul(1_000_000).saturating_add(metadata.ctime_nsec() / 1000)
}

/// When the file last changed, or a link or a folder that its name leads through.
fn last_change(folder: &Path, name: &Path) -> i64 {
    let mut latest = folder.join(name).metadata().map_or(i64::MAX, |file| change_time(&file));
    let mut reached = PathBuf::from(folder);
    for component in name.components() {
        reached.push(component);
        let Ok(metadata) = reached.symlink_metadata() else { continue };
        // A folder such as /tmp changes all the time, for reasons of its own.
        let is_subfolder = name.is_relative() && matches!(component, Component::Normal(_));
        if is_subfolder || metadata.is_symlink() {
            latest = latest.max(change_time(&metadata));
        }
    }
    latest
}

fn too_large() -> io::Error {
    io::ErrorKind::FileTooLarge.into()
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

/// Uses the built-in rules alone, so that every machine decides alike.
fn may_be_secret(path: &Path, label: &str, bytes: &[u8]) -> bool {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let names = format!("{label} {file_name}").to_ascii_lowercase();
    // A script such as `rotate-keys` is no secret for its name, and a proposer may state its digest.
    let is_named_so = !bytes.starts_with(b"#!") && SECRET_NAMES.iter().any(|it| names.contains(it));
    is_named_so
        || matches!(Redactor::default().text(&String::from_utf8_lossy(bytes)), Cow::Owned(_))
}

/// Hashes the name and the content of each file within, and raises `changed` to their latest change.
/// The first parts of a file's path within the folder must match `pattern`.
fn folder_digest(folder: &Path, pattern: &[Pattern], changed: &mut i64) -> io::Result<String> {
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    let mut bytes = 0;
    // What cannot be listed, a command of the same user cannot read either.
    let entries = entries
        .filter_entry(|entry| entry.file_name() != ".git" && may_match(entry, pattern))
        .flatten();
    for entry in entries.filter(|entry| entry.depth() >= pattern.len()) {
        let Ok(metadata) = entry.metadata() else { continue };
        *changed = change_time(&metadata).max(*changed);
        if metadata.is_file() && files.len() <= FOLDER_FILES_MAX {
            bytes += metadata.len();
            files.push(entry.into_path());
        }
    }
    if bytes > FOLDER_BYTES_MAX || files.len() > FOLDER_FILES_MAX {
        return Err(too_large());
    }
    let mut hasher = Sha256::new();
    for file in files {
        hasher.update(file.strip_prefix(folder).unwrap_or(&file).as_os_str().as_bytes());
        hasher.update([0]);
        hasher.update(file_digest(&file)?);
    }
    Ok(as_text(hasher))
}

fn may_match(entry: &DirEntry, pattern: &[Pattern]) -> bool {
    let Some(part) = entry.depth().checked_sub(1).and_then(|depth| pattern.get(depth)) else {
        return true;
    };
    let name = entry.file_name().to_string_lossy();
    part.matches(&name) && (!name.starts_with('.') || part.as_str().starts_with('.'))
}

fn as_text(hasher: Sha256) -> String {
    format!("sha256:{}", hex::encode(hasher.finalize()))
}

/// Hashes a file as `sha256sum` does, so that a proposer can state the same.
fn file_digest(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(as_text(hasher)),
            read => hasher.update(&buffer[..read]),
        }
    }
}
