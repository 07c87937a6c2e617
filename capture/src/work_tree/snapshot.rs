//! A work tree at one moment, as its latest commit and the paths that differ from that.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    thread,
};

use deedbook_proto::v1::Verb;
use deedbook_query::{findings::is_secret_file, patch::Patch};
use deedbook_sdk::{clock, redact};
use serde::{Deserialize, Serialize};

use super::{
    age::{is_older, was_in_place},
    git::{Blob, BlobFinder, BlobReader, Git},
    survey,
};
use crate::import::Memory;

/// The text of a larger file is not kept.
const TEXT_BYTES_MAX: usize = 64 << 10;
/// Nor is any more text than this in one look, or that of more files.
const TEXTS_BYTES_MAX: usize = 256 << 10;
const TEXTS_MAX: usize = 100;

/// The inode, the length and the time of the last change.
type Stamp = [i64; 4];
/// Stands for a file as the commit has it. No file has this stamp.
const COMMITTED: Stamp = [-1; 4];
/// Stands for any folder.
const FOLDER: Stamp = [0; 4];

/// One path. With no stamp, nothing is there.
#[derive(Default, Serialize, Deserialize)]
struct Entry {
    stamp: Option<Stamp>,
    /// After redaction.
    text: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Snapshot {
    top: PathBuf,
    taken: i64,
    head: Option<String>,
    entries: BTreeMap<String, Entry>,
}

/// One way in which the work tree has changed.
pub(super) struct Difference {
    pub path: PathBuf,
    pub verb: Verb,
    /// A commit holds the file as it was.
    pub was_committed: bool,
    pub patch: Option<Patch>,
}

/// How much more text may be read.
struct Budget {
    bytes: usize,
    files: usize,
}

impl Budget {
    fn new() -> Self {
        Self { bytes: TEXTS_BYTES_MAX, files: TEXTS_MAX }
    }

    /// Redaction cannot know every value in a file of secrets, so such a file never fits.
    fn take(&mut self, path: &Path, bytes: usize) -> bool {
        let fits = bytes <= TEXT_BYTES_MAX.min(self.bytes)
            && self.files > 0
            && !is_secret_file(&path.to_string_lossy());
        if fits {
            self.bytes -= bytes;
            self.files -= 1;
        }
        fits
    }

    fn read(&mut self, path: &Path) -> Option<String> {
        let file = path.symlink_metadata().ok().filter(|file| file.is_file())?;
        if self.take(path, file.len() as usize) { as_text(&fs::read(path).ok()?) } else { None }
    }
}

fn as_text(bytes: &[u8]) -> Option<String> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))?;
    Some(redact::text(text).into_owned())
}

/// A folder that git does not look into counts only as being there.
fn stamp_of(path: &Path) -> Option<Stamp> {
    let file = path.symlink_metadata().ok()?;
    let stamp = [file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()];
    Some(if file.is_dir() { FOLDER } else { stamp })
}

impl Snapshot {
    pub fn take(git: &Git, memory: &mut Memory) -> Option<Self> {
        let taken = clock::now();
        let status = survey::status(git, memory)?;
        let mut budget = Budget::new();
        let mut entries = BTreeMap::new();
        for name in status.changed.into_iter().chain(status.untracked) {
            let path = git.top.join(&name);
            entries.insert(name, Entry { stamp: stamp_of(&path), text: budget.read(&path) });
        }
        // What git ignores often holds secrets, so none of its text is kept.
        for name in status.ignored {
            let stamp = stamp_of(&git.top.join(&name));
            entries.insert(name, Entry { stamp, text: None });
        }
        Some(Self { top: git.top.clone(), taken, head: status.head, entries })
    }

    /// Lists what has changed since. Returns `None` if git cannot say.
    pub fn differences(mut self, memory: &mut Memory) -> Option<Vec<Difference>> {
        let git = Git { top: self.top.clone() };
        let (now, readers) = thread::scope(|scope| {
            let readers = scope.spawn(|| git.readers());
            survey::status(&git, memory).zip(readers.join().ok()?)
        })?;
        let mut others: BTreeSet<String> =
            now.changed.into_iter().chain(now.untracked).chain(now.ignored.clone()).collect();
        if let Some((old, new)) = self.head.as_ref().zip(now.head.as_ref()).filter(|(a, b)| a != b)
        {
            others.extend(git.changed_between(old, new)?);
        }
        let was_listed = |name: &str| {
            let folders = name.match_indices('/').map(|(slash, _)| &name[..=slash]);
            folders.chain([name]).any(|it| self.entries.contains_key(it))
        };
        // What git says of a path also changes with the index and with what is ignored.
        others.retain(|name| !was_listed(name) && !was_in_place(&self.top, name, self.taken));
        let committed = self.committed(readers, others)?;
        self.entries.extend(committed);

        let ignored = BTreeSet::from_iter(now.ignored);
        let mut budget = Budget::new();
        let mut differences = Vec::new();
        for (name, before) in self.entries {
            let path = self.top.join(name.trim_end_matches('/'));
            let verb = match (before.stamp, stamp_of(&path)) {
                (old, new) if old == new => continue,
                (None, _) => Verb::Create,
                (_, None | Some(FOLDER)) => Verb::Delete,
                _ => Verb::Update,
            };
            let text = if ignored.contains(&name) { None } else { budget.read(&path) };
            let patch = patch_of(&path, verb, before.text.as_deref(), text.as_deref());
            // It only may have been moved here, and holds what it did.
            if verb == Verb::Update
                && text.is_some()
                && text == before.text
                && is_older(&path, self.taken)
            {
                continue;
            }
            let was_committed = before.stamp == Some(COMMITTED);
            differences.push(Difference { path, verb, was_committed, patch });
        }
        Some(differences)
    }

    /// Describes paths that were as the commit has them, if it has them.
    fn committed(
        &self,
        (finder, reader): (BlobFinder, BlobReader),
        names: BTreeSet<String>,
    ) -> Option<BTreeMap<String, Entry>> {
        let asked: Vec<&str> = names.iter().map(String::as_str).collect();
        let blobs = match &self.head {
            Some(head) => finder.blobs(head, &asked)?,
            None => Vec::new(),
        };
        let mut entries: BTreeMap<_, _> =
            names.iter().map(|it| (it.clone(), Entry::default())).collect();
        let mut budget = Budget::new();
        let mut small: Vec<(&str, &Blob)> = Vec::new();
        for (name, blob) in asked.iter().zip(&blobs) {
            let Some(blob) = blob else { continue };
            entries.get_mut(*name)?.stamp = Some(COMMITTED);
            if budget.take(&self.top.join(name), blob.bytes) {
                small.push((name, blob));
            }
        }
        let contents = reader.contents(&small.iter().map(|(_, blob)| *blob).collect::<Vec<_>>())?;
        for ((name, _), bytes) in small.iter().zip(contents) {
            entries.get_mut(*name)?.text = as_text(&bytes);
        }
        Some(entries)
    }
}

fn patch_of(path: &Path, verb: Verb, before: Option<&str>, after: Option<&str>) -> Option<Patch> {
    let is_known = match verb {
        Verb::Create => after.is_some(),
        Verb::Delete => before.is_some(),
        _ => before.is_some() && after.is_some(),
    };
    let name = path.to_str().filter(|name| is_known && !name.contains('\n'))?;
    let mut patch = Patch::between(name, before, after);
    // An empty file has no hunk to apply, and a commit may have other line ends than the work tree.
    patch.is_exact = !patch.hunks.is_empty()
        && before.zip(after).is_none_or(|(old, new)| old.contains('\r') == new.contains('\r'));
    Some(patch)
}
