//! The files that an agent, or Deedbook itself, changes in the course of running.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::{deliver::Target, hosts};

/// Below the home folder, where programs keep what is theirs.
const IN_HOME: [&str; 6] = [".bun", ".cache", ".config", ".local/share", ".local/state", ".npm"];
/// Within a project, what a host or its `git status` writes.
const IN_PROJECT: [&str; 3] = [".git/index", ".git/index.lock", ".git/opencode"];

pub(super) struct StateFiles {
    hosts: Vec<PathBuf>,
    /// Caches and temporary folders. A project that lies in one is not state for that.
    shared: Vec<PathBuf>,
    home: PathBuf,
    working_folder: PathBuf,
    deedbook: Vec<PathBuf>,
}

fn resolved(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}

impl StateFiles {
    pub fn new(target: &Target) -> Self {
        let home = resolved(dirs::home_dir().unwrap_or_default());
        let mut shared: Vec<PathBuf> = IN_HOME.iter().map(|name| home.join(name)).collect();
        shared
            .extend([dirs::cache_dir(), dirs::data_dir(), dirs::state_dir()].into_iter().flatten());
        shared.push(env::temp_dir());
        let deedbook = [Some(target.home.clone()), dirs::state_dir()].into_iter().flatten();
        Self {
            hosts: hosts::ALL.iter().flat_map(|host| host.home()).map(resolved).collect(),
            shared: shared.into_iter().map(resolved).collect(),
            working_folder: env::current_dir().unwrap_or_default(),
            deedbook: deedbook.map(resolved).collect(),
            home,
        }
    }

    /// Whether an agent may change this path with no tool call.
    pub fn is_agents(&self, path: &Path) -> bool {
        // Claude Code keeps `.claude.json`, and copies of that, beside its folder.
        let is_of_host = |folder: &PathBuf| {
            let beside = folder.with_extension("json");
            path.starts_with(folder)
                || path
                    .as_os_str()
                    .as_encoded_bytes()
                    .starts_with(beside.as_os_str().as_encoded_bytes())
        };
        let is_in_shared = |folder: &PathBuf| {
            let is_project_there = self.working_folder.starts_with(folder);
            // The folders above are made on the first use.
            (path.starts_with(folder)
                && !(is_project_there && path.starts_with(&self.working_folder)))
                || (folder.starts_with(path) && path.starts_with(&self.home))
        };
        self.hosts.iter().any(is_of_host)
            || self.shared.iter().any(is_in_shared)
            || IN_PROJECT.iter().any(|name| path.ends_with(name))
    }

    /// Whether a hook changes this path as it records.
    pub fn is_deedbooks(&self, path: &Path) -> bool {
        self.deedbook.iter().any(|folder| path.starts_with(folder) || folder.starts_with(path))
    }
}
