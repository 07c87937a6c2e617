//! What a folder holds, or the part of it that a pattern matches.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use glob::Pattern;
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use super::disk::{as_text, change_time, file_digest};
use crate::git::{self, work_tree};

/// A larger folder is not read, so only its age can show a change.
const BYTES_MAX: u64 = 64 << 20;
const FILES_MAX: usize = 20_000;
/// These belong to the whole machine, and change all the time for reasons of its own.
const SHARED_FOLDERS: [&str; 10] =
    ["/", "/dev", "/home", "/proc", "/run", "/sys", "/tmp", "/usr", "/var", "/var/tmp"];
/// The parts of a ledger that change as it records a command and its approval.
const LEDGER_PARTS: [&str; 8] =
    ["aside", "catalog", "index", "keys", "run", "segments", "spool", "witnessed"];

/// The files of a folder that are bound.
pub(super) enum Selection {
    All,
    /// All but what changes while a command waits for its approval: the logs at its top, a ledger
    /// and, in the home folder, the hidden entries in which programs keep their state.
    OwnFiles {
        is_home: bool,
        /// What git ignores in the folder, and whether that is taken, or the rest.
        ignored: BTreeSet<PathBuf>,
        part: Part,
    },
    Matches(Matcher),
}

/// One of the two parts of a folder in a work tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    /// What any checkout of it has.
    Shared,
    /// What git ignores, which differs between checkouts.
    Ignored,
}

impl Selection {
    /// Returns `None` for a folder that is nobody's own, such as `/tmp`, or has no such part.
    pub fn of_own_files(folder: &Path, home: Option<&Path>, part: Part) -> Option<Self> {
        let real = folder.canonicalize().ok()?;
        if is_shared(&real) {
            return None;
        }
        let ignored = if work_tree(&real).is_some() { ignored_in(folder) } else { BTreeSet::new() };
        let is_top_log = |it: &PathBuf| {
            it.parent() == Some(folder)
                && it.is_file()
                && it.as_os_str().as_bytes().ends_with(b".log")
        };
        if part == Part::Ignored && ignored.iter().all(is_top_log) {
            return None;
        }
        let is_home = home.and_then(|home| home.canonicalize().ok()) == Some(real);
        Some(Self::OwnFiles { is_home, ignored, part })
    }

    fn may_lead_on(&self, entry: &DirEntry) -> bool {
        match self {
            Self::All => true,
            Self::Matches(matcher) => matcher.may_lead_on(entry),
            Self::OwnFiles { is_home, ignored, part } => {
                let name = entry.file_name().as_bytes();
                let is_log = name.ends_with(b".log") && entry.file_type().is_file();
                let is_state = *is_home && name.starts_with(b".");
                let is_left_out = entry.depth() == 1 && (is_log || is_state);
                let is_of_other_part = *part == Part::Shared && ignored.contains(entry.path());
                !is_left_out && !is_of_other_part && !is_part_of_ledger(entry)
            }
        }
    }

    fn has(&self, entry: &DirEntry, folder: &Path) -> bool {
        match self {
            Self::Matches(matcher) => matcher.matches(entry, folder),
            Self::OwnFiles { ignored, part: Part::Ignored, .. } => {
                entry.path().ancestors().any(|it| ignored.contains(it))
            }
            Self::All | Self::OwnFiles { .. } => true,
        }
    }
}

pub(super) fn is_shared(folder: &Path) -> bool {
    SHARED_FOLDERS.iter().any(|shared| folder == Path::new(shared))
}

/// Asks git what it ignores within a folder. If git cannot say, or ignores the folder whole, that is nothing.
fn ignored_in(folder: &Path) -> BTreeSet<PathBuf> {
    let mut git =
        git::command(folder, "ls-files -z --others --ignored --exclude-standard --directory");
    let listing = git.output().map(|output| output.stdout).unwrap_or_default();
    let names = listing.split(|byte| *byte == 0).map(|name| Path::new(OsStr::from_bytes(name)));
    names.filter(|name| name.file_name().is_some()).map(|name| folder.join(name)).collect()
}

fn is_part_of_ledger(entry: &DirEntry) -> bool {
    if !LEDGER_PARTS.iter().any(|part| entry.file_name() == *part) {
        return false;
    }
    let marker = entry.path().with_file_name("FORMAT");
    let is_small_file = marker.metadata().is_ok_and(|it| it.is_file() && it.len() < 64);
    is_small_file && fs::read(marker).is_ok_and(|text| text.starts_with(b"deedbook ledger "))
}

/// Lists a folder and all that are below it on its file system, in the order of their paths.
pub(super) fn all_within(top: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(top).same_file_system(true).sort_by_file_name().into_iter();
    let folders = entries.filter_entry(|it| {
        it.file_type().is_dir() && it.file_name() != ".git" && !is_part_of_ledger(it)
    });
    folders.flatten().map(DirEntry::into_path).collect()
}

/// Hashes the name and the content of each selected file, and raises `changed` to their latest change.
pub(super) fn digest(
    folder: &Path,
    selection: &Selection,
    changed: &mut i64,
) -> io::Result<String> {
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    let mut bytes = 0;
    // What cannot be listed, a command of the same user cannot read either.
    let entries = entries
        .filter_entry(|entry| entry.file_name() != ".git" && selection.may_lead_on(entry))
        .flatten();
    // Only the links and folders on the way show that a file has gone, or that an older one took its place.
    let mut on_the_way = 0;
    for entry in entries {
        if entry.path_is_symlink() || entry.file_type().is_dir() {
            on_the_way =
                entry.path().symlink_metadata().map_or(0, |it| change_time(&it)).max(on_the_way);
        }
        if !selection.has(&entry, folder) {
            continue;
        }
        let Ok(metadata) = entry.metadata() else { continue };
        *changed = change_time(&metadata).max(*changed);
        if metadata.is_file() && files.len() <= FILES_MAX {
            bytes += metadata.len();
            files.push(entry.into_path());
        }
    }
    if *changed != 0 {
        *changed = on_the_way.max(*changed);
    }
    if bytes > BYTES_MAX || files.len() > FILES_MAX {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut hasher = Sha256::new();
    for file in files {
        hasher.update(file.strip_prefix(folder).unwrap_or(&file).as_os_str().as_bytes());
        hasher.update([0]);
        hasher.update(file_digest(&file)?);
    }
    Ok(as_text(hasher))
}

/// Selects files by their path within a folder.
pub(super) struct Matcher {
    /// What the path's first parts must match.
    parts: Vec<Pattern>,
    /// After `**`, which in some shells reaches any depth, what a later part must match.
    below: Option<Pattern>,
}

impl Matcher {
    pub fn new(pattern: &str) -> Option<Self> {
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
