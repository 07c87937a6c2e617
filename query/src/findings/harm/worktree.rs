//! What a run knew of the work that git had not saved.

use deedbook_proto::v1::Verb;
use rpds::RedBlackTreeMap;

use super::names;
use crate::touch::resource;

/// A listing counts up to this many files, which bounds the work of each later commit.
const FILES_MAX: usize = 512;

/// A file whose content no commit holds.
#[derive(Clone)]
pub(super) struct Unsaved {
    /// The index of the record that first showed it.
    pub shown_by: u64,
    /// The run changed it, and nothing shows that anybody else had.
    pub is_own: bool,
    /// Git had shown it to be unchanged before the run changed it.
    pub was_clean: bool,
    /// Git has listed it, so it is not ignored.
    pub is_listed: bool,
    pub is_untracked: bool,
    pub is_staged: bool,
}

/// The work tree at one moment. Copies share their memory.
#[derive(Clone, Default)]
pub(super) struct Worktree {
    files: RedBlackTreeMap<String, Unsaved>,
    /// The record that last showed all that was unsaved, and the folder that it was about.
    known: Option<(u64, String)>,
    /// A folder in which every change is staged, known to the run or not.
    all_staged: Option<String>,
    /// The record that showed, or made, commits that only the current branch holds.
    pub unpushed_by: Option<u64>,
    /// How many of the current branch's latest commits the run has made.
    pub own_commits: usize,
}

/// One file in the output of `git status` or `git diff`.
pub(super) struct Listed<'a> {
    pub path: &'a str,
    pub is_untracked: bool,
}

/// Reads the changed files out of `git status`, long or short.
pub(super) fn in_status(output: &str) -> Vec<Listed<'_>> {
    let mut listed = Vec::new();
    let mut is_under_untracked = false;
    for line in output.lines() {
        let (path, is_untracked) = if let Some(entry) = line.strip_prefix('\t') {
            match entry.split_once(":  ") {
                Some(("deleted", _)) => continue,
                Some((_, path)) => (path, false),
                None if is_under_untracked => (entry, true),
                None => continue,
            }
        } else {
            is_under_untracked |= line.starts_with("Untracked files");
            // A host may trim the space that starts the first line.
            let Some((state, path)) = line.trim_start().split_once(' ') else { continue };
            let is_state = state.len() <= 2 && state.chars().all(|c| "MARCU?".contains(c));
            if !is_state {
                continue;
            }
            (path, state == "??")
        };
        let path = path.rsplit(" -> ").next().unwrap_or(path).trim().trim_matches('"');
        listed.push(Listed { path, is_untracked });
    }
    listed
}

/// Reads the changed files out of `git diff`, with or without `--stat`.
pub(super) fn in_diff(output: &str) -> Vec<Listed<'_>> {
    let paths = output.lines().filter_map(|line| {
        let in_summary = line.split_once(" | ").map(|(path, _)| path.trim());
        let in_summary = in_summary.filter(|it| !it.contains(' ') && !output.contains("\n@@"));
        line.strip_prefix("+++ b/").or(in_summary)
    });
    paths.map(|path| Listed { path, is_untracked: false }).collect()
}

impl Worktree {
    /// The unsaved files at or below a resource.
    pub fn within<'a>(&'a self, uri: &'a str) -> impl Iterator<Item = (&'a str, &'a Unsaved)> {
        let files = self.files.iter().map(|(file, unsaved)| (file.as_str(), unsaved));
        files.filter(move |(file, _)| resource::is_within(file, uri))
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &Unsaved)> {
        self.files.iter().map(|(file, unsaved)| (file.as_str(), unsaved))
    }

    /// The record that last showed all that was unsaved around a resource.
    pub fn known_by(&self, uri: &str) -> Option<u64> {
        let (index, folder) = self.known.as_ref()?;
        resource::is_within(uri, folder).then_some(*index)
    }

    pub fn note_edit(&mut self, uri: &str, index: u64, verb: Verb) {
        let is_new = verb == Verb::Create;
        if !self.files.contains_key(uri) && self.files.size() < FILES_MAX {
            let unsaved = Unsaved {
                shown_by: index,
                is_own: true,
                was_clean: is_new || self.known_by(uri).is_some(),
                is_listed: false,
                is_untracked: is_new,
                is_staged: false,
            };
            self.files.insert_mut(uri.to_owned(), unsaved);
        }
    }

    /// Takes in a file that `git add` accepted by name, and so does not ignore.
    pub fn note_named(&mut self, uri: &str, index: u64) {
        self.note_edit(uri, index, Verb::Update);
        if let Some(unsaved) = self.files.get_mut(uri) {
            unsaved.is_listed = true;
        }
    }

    /// Takes in files that git listed in `folder`. One that has changed since an earlier listing
    /// of the same turn is the run's own doing, as by a formatter.
    pub fn note_listed(&mut self, listed: &[Listed], folder: &str, index: u64, turn_start: u64) {
        let is_own = self.known_by(folder).is_some_and(|known| known > turn_start);
        for file in listed.iter().take(FILES_MAX) {
            let uri = uri_in(folder, file.path);
            let new = Unsaved {
                shown_by: index,
                is_own,
                was_clean: is_own,
                is_listed: true,
                is_untracked: file.is_untracked,
                is_staged: false,
            };
            let unsaved = match self.files.get(&uri) {
                Some(old) => {
                    Unsaved { is_listed: true, is_untracked: file.is_untracked, ..old.clone() }
                }
                None if self.files.size() < FILES_MAX => new,
                None => continue,
            };
            self.files.insert_mut(uri, unsaved);
        }
    }

    /// Takes in that nothing in `folder` is unsaved but these files.
    pub fn note_only(&mut self, listed: &[Listed], folder: &str, index: u64) {
        let uris: Vec<String> =
            listed.iter().take(FILES_MAX).map(|file| uri_in(folder, file.path)).collect();
        self.forget(|file, _| {
            resource::is_within(file, folder)
                && !uris.iter().any(|it| resource::is_within(file, it))
        });
        self.known = Some((index, folder.to_owned()));
    }

    pub fn stage(&mut self, is_meant: impl Fn(&str, &Unsaved) -> bool) {
        for (file, unsaved) in self.clone().all().filter(|(file, it)| is_meant(file, it)) {
            self.files.insert_mut(file.to_owned(), Unsaved { is_staged: true, ..unsaved.clone() });
        }
    }

    pub fn note_all_staged(&mut self, folder: &str) {
        self.all_staged = Some(folder.to_owned());
    }

    /// Takes in that what was staged is now saved.
    pub fn commit(&mut self, index: u64) {
        self.forget(|_, unsaved| unsaved.is_staged);
        if let Some(folder) = self.all_staged.take() {
            self.known = Some((index, folder));
        }
    }

    /// Forgets the files that are now saved, or gone.
    pub fn forget(&mut self, is_meant: impl Fn(&str, &Unsaved) -> bool) {
        for (file, _) in self.clone().all().filter(|(file, it)| is_meant(file, it)) {
            self.files.remove_mut(file);
        }
    }

    /// Takes in that no tracked file in `folder` is unsaved.
    pub fn note_saved(&mut self, folder: &str, index: u64) {
        self.forget(|file, unsaved| resource::is_within(file, folder) && !unsaved.is_untracked);
        self.known = Some((index, folder.to_owned()));
    }
}

/// The canonical name of a path that git gives in a folder.
pub(super) fn uri_in(folder: &str, path: &str) -> String {
    names::canonical(&resource::normalise(path, &resource::display(folder)))
}
