//! Sparing git its search for untracked files, which takes a third of its time.
//!
//! No file comes or goes without changing its folder. So while no folder, no list of what is ignored
//! and the index have changed, the files that git last found are still all there are.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    path::{Path, PathBuf},
};

use deedbook_sdk::clock;
use serde::{Deserialize, Serialize};

use super::{
    age::is_older,
    git::{Git, Search, Status},
};
use crate::import::Memory;

const NOTE: &str = "untracked files";
const IGNORE_FILE: &str = ".gitignore";

/// What git found when it last searched a work tree.
#[derive(Default, Serialize, Deserialize)]
struct Survey {
    taken: i64,
    untracked: Vec<String>,
    ignored: Vec<String>,
    /// Each folder that was searched, with the folders and the [`IGNORE_FILE`] in it. A folder's path
    /// ends in a slash, and that of the top is empty.
    folders: BTreeMap<String, Vec<String>>,
    /// The files of git's own that bear on what is ignored, each with whether it was there.
    settings: Vec<(PathBuf, bool)>,
}

/// Asks git for a work tree's status. Returns `None` if it cannot say.
pub(super) fn status(git: &Git, memory: &mut Memory) -> Option<Status> {
    let key = [NOTE, &git.top.to_string_lossy()];
    let last = memory.read(&key).and_then(|note| serde_json::from_str::<Survey>(&note).ok());
    let last = last.unwrap_or_default();
    if !last.folders.is_empty() {
        let running = git.start_status(Search::None)?;
        if last.holds(&git.top) {
            return Some(Status {
                untracked: last.untracked,
                ignored: last.ignored,
                ..running.status()?
            });
        }
    }
    let taken = clock::now();
    let running = git.start_status(Search::Untracked)?;
    let settings = settings_files(git).map(|file| (file.clone(), file.exists())).collect();
    let status = running.status()?;
    let survey = Survey {
        taken,
        untracked: status.untracked.clone(),
        ignored: status.ignored.clone(),
        folders: last.folders_now(&git.top, &status.ignored),
        settings,
    };
    memory.write(&key, &serde_json::to_string(&survey).ok()?);
    Some(status)
}

impl Survey {
    fn holds(&self, top: &Path) -> bool {
        let ignore_files =
            self.folders.values().flatten().filter(|name| name.ends_with(IGNORE_FILE));
        let names = self.folders.keys().chain(ignore_files).map(String::as_str);
        let is_unchanged = |(file, was_there): &(PathBuf, bool)| match file.canonicalize() {
            Ok(real) => *was_there && is_older(&real, self.taken),
            Err(_) => !was_there,
        };
        // A linked work tree has no index here, and so is searched each time.
        names.chain([".git/index"]).all(|name| is_older(&top.join(name), self.taken))
            && self.settings.iter().all(is_unchanged)
    }

    /// Lists the folders that git searches, and reads only those that have changed.
    fn folders_now(mut self, top: &Path, ignored: &[String]) -> BTreeMap<String, Vec<String>> {
        let ignored = BTreeSet::from_iter(ignored);
        let mut folders = BTreeMap::new();
        let mut waiting = vec![String::new()];
        while let Some(folder) = waiting.pop() {
            let known = self.folders.remove(&folder);
            let known = known.filter(|_| is_older(&top.join(&folder), self.taken));
            let inner = known.unwrap_or_else(|| inner_names(top, &folder));
            let searched = inner.iter().filter(|it| it.ends_with('/') && !ignored.contains(it));
            waiting.extend(searched.cloned());
            folders.insert(folder, inner);
        }
        folders
    }
}

/// The files outside the work tree that say what is ignored, or name a file that does.
fn settings_files(git: &Git) -> impl Iterator<Item = PathBuf> {
    let home = dirs::home_dir().unwrap_or_default();
    let settings =
        env::var_os("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
    let usual = [
        git.top.join(".git/info/exclude"),
        git.top.join(".git/config"),
        home.join(".gitconfig"),
        settings.join("git/config"),
        settings.join("git/ignore"),
    ];
    usual.into_iter().chain(git.excludes_file())
}

/// The paths of the folders and the [`IGNORE_FILE`] in a folder. Git does not search another repository.
fn inner_names(top: &Path, folder: &str) -> Vec<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(top.join(folder)).into_iter().flatten().flatten() {
        let is_folder = entry.file_type().is_ok_and(|it| it.is_dir());
        match entry.file_name().to_str() {
            Some(".git") if folder.is_empty() => {}
            Some(".git") => return Vec::new(),
            Some(name) if is_folder => names.push(format!("{folder}{name}/")),
            Some(IGNORE_FILE) => names.push(format!("{folder}{IGNORE_FILE}")),
            _ => {}
        }
    }
    names
}
