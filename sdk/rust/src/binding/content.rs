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

use super::{
    names::Named,
    words::{TOP, UNKNOWN},
};
use crate::redact;

/// A larger file or folder is not read, so only its age can show a change.
const FILE_BYTES_MAX: u64 = 1 << 30;
const FOLDER_BYTES_MAX: u64 = 64 << 20;
const FOLDER_FILES_MAX: usize = 20_000;
/// How far below the top of the work tree a folder that a command prints is looked for.
const SEARCH_DEPTH: usize = 4;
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

/// Looks at a name, starting from `folder`. Returns `None` if there is nothing there to bind.
pub(super) fn inspect(folder: &Path, named: &Named) -> Option<Found> {
    let home = env::var_os("HOME").map(PathBuf::from);
    let in_home = home.as_deref().zip(named.path.strip_prefix("~/"));
    let (folder, name) = in_home.unwrap_or((folder, named.path.as_str()));
    if let Some((start, rest)) = name.rsplit_once(TOP) {
        let start = folder.join(start).canonicalize().ok()?;
        return inspect_at(work_tree(&start)?, rest.trim_start_matches('/'), named);
    }
    match name.split_once('/') {
        Some((UNKNOWN, rest)) => inspect_anywhere(folder, rest, named),
        _ => inspect_at(folder, name, named),
    }
}

fn work_tree(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// Looks for `rest` in each folder that a command which runs in `start` is likely to print: those
/// of its work tree, and those above.
fn inspect_anywhere(start: &Path, rest: &str, named: &Named) -> Option<Found> {
    let start = start.canonicalize().ok()?;
    if !rest.contains(|c| !matches!(c, '.' | '/' | '*')) {
        // That is all of an unknown folder, which outside a work tree could be anything.
        return inspect_at(work_tree(&start)?, ".", named);
    }
    let top = work_tree(&start).unwrap_or(&start);
    let mut folders = BTreeSet::new();
    for (root, depth) in [(top, SEARCH_DEPTH), (&start, 1)] {
        let below = WalkDir::new(root).max_depth(depth).into_iter();
        let below = below.filter_entry(|it| it.file_type().is_dir() && it.file_name() != ".git");
        folders.extend(below.flatten().map(DirEntry::into_path));
    }
    // A folder above may hold the work tree, and much else.
    let above = start.ancestors().filter(|it| it.starts_with(top) || it.join(rest).is_file());
    folders.extend(above.map(Path::to_owned));

    let mut hasher = Some(Sha256::new());
    let mut changed = None;
    for folder in folders {
        let Some(found) = inspect_at(&folder, rest, named) else { continue };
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

fn inspect_at(folder: &Path, name: &str, named: &Named) -> Option<Found> {
    let path = folder.join(name);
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
    } else if named.may_be_folder {
        folder_digest(&path, &Matcher::default(), &mut changed).map(Content::Secret)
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
    let mut changed = 0;
    let content =
        folder_digest(&folder.join(base), &Matcher::new(rest)?, &mut changed).map(Content::Secret);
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

fn may_be_secret(path: &Path, label: &str, bytes: &[u8]) -> bool {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let names = format!("{label} {file_name}").to_ascii_lowercase();
    // A script such as `rotate-keys` is no secret for its name, and a proposer may state its digest.
    let is_named_so = !bytes.starts_with(b"#!") && SECRET_NAMES.iter().any(|it| names.contains(it));
    is_named_so || matches!(redact::text(&String::from_utf8_lossy(bytes)), Cow::Owned(_))
}

/// Hashes the name and the content of each file within, and raises `changed` to their latest change.
fn folder_digest(folder: &Path, matcher: &Matcher, changed: &mut i64) -> io::Result<String> {
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    let mut bytes = 0;
    // What cannot be listed, a command of the same user cannot read either.
    let entries = entries
        .filter_entry(|entry| entry.file_name() != ".git" && matcher.may_lead_on(entry))
        .flatten();
    for entry in entries.filter(|entry| matcher.matches(entry, folder)) {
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

/// Selects files by their path within a folder. By default it takes all.
#[derive(Default)]
struct Matcher {
    /// What the path's first parts must match.
    parts: Vec<Pattern>,
    /// After `**`, which in some shells reaches any depth, what a later part must match.
    below: Option<Pattern>,
}

impl Matcher {
    fn new(pattern: &str) -> Option<Self> {
        let all: Vec<&str> = pattern.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let (first, rest) = all.split_at(all.iter().take_while(|it| !it.contains("**")).count());
        let parts = first.iter().map(|part| Pattern::new(part).ok()).collect::<Option<_>>()?;
        let below = rest.last().filter(|last| !last.contains("**"));
        Some(Self { parts, below: below.and_then(|last| Pattern::new(last).ok()) })
    }

    fn may_lead_on(&self, entry: &DirEntry) -> bool {
        let Some(part) = entry.depth().checked_sub(1).and_then(|depth| self.parts.get(depth))
        else {
            return true;
        };
        let name = entry.file_name().to_string_lossy();
        part.matches(&name) && (!name.starts_with('.') || part.as_str().starts_with('.'))
    }

    fn matches(&self, entry: &DirEntry, folder: &Path) -> bool {
        let within = entry.path().strip_prefix(folder).unwrap_or(entry.path());
        let mut later = within.iter().skip(self.parts.len());
        match &self.below {
            Some(below) => later.any(|name| below.matches(&name.to_string_lossy())),
            None => entry.depth() >= self.parts.len(),
        }
    }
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
