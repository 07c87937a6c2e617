//! What a named file or folder holds, and when it last changed.

use std::{
    borrow::Cow,
    env,
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Component, Path, PathBuf},
};

use glob::Pattern;
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use super::names::Named;
use crate::redact::Redactor;

/// A larger file or folder is not read, so only its age can show a change.
const FILE_BYTES_MAX: u64 = 1 << 30;
const FOLDER_BYTES_MAX: u64 = 64 << 20;
/// No more of a folder's entries are looked at, even for their age.
const FOLDER_ENTRIES_MAX: usize = 20_000;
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
    let path = folder.join(name);
    let Ok(metadata) = path.metadata() else {
        return if named.is_pattern { inspect_matches(folder, name) } else { None };
    };
    let mut changed = 1;
    let content = if metadata.is_file() {
        file_content(&path, &metadata, named)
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

fn file_content(path: &Path, metadata: &Metadata, named: &Named) -> io::Result<Content> {
    if metadata.len() > FILE_BYTES_MAX {
        return Err(too_large());
    }
    if metadata.len() > GUESSABLE_BYTES_MAX {
        return file_digest(path).map(Content::Plain);
    }
    let bytes = fs::read(path)?;
    let digest = as_text(Sha256::new_with_prefix(&bytes));
    Ok(if may_be_secret(named, &bytes) { Content::Secret(digest) } else { Content::Plain(digest) })
}

/// Uses the built-in rules alone, so that every machine decides alike.
fn may_be_secret(named: &Named, bytes: &[u8]) -> bool {
    // A proposer may state a script's digest by hand.
    if bytes.starts_with(b"#!") {
        return false;
    }
    let file_name = named.path.rsplit('/').next().unwrap_or_default();
    let names = format!("{} {file_name}", named.label).to_ascii_lowercase();
    SECRET_NAMES.iter().any(|part| names.contains(part))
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
    for (count, entry) in entries.enumerate() {
        if count == FOLDER_ENTRIES_MAX {
            return Err(too_large());
        }
        if entry.depth() < pattern.len() {
            continue;
        }
        let Ok(metadata) = entry.metadata() else { continue };
        *changed = change_time(&metadata).max(*changed);
        if metadata.is_file() {
            bytes += metadata.len();
            files.push(entry.into_path());
        }
    }
    if bytes > FOLDER_BYTES_MAX {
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
pub(crate) fn file_digest(path: &Path) -> io::Result<String> {
    // Reading a pipe would take its bytes from the command.
    if !path.metadata()?.is_file() {
        return Err(io::Error::new(io::ErrorKind::IsADirectory, "it is not a plain file"));
    }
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
