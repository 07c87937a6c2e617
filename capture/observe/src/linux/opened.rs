//! Files that are open for writing, and may or may not be written.
//!
//! Stopping each `write` would be slow. So a file is looked at again when its holders have ended.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use crate::event::Pid;

/// A file's times may move only once in a tick of the kernel's clock.
const TICK_MAX: Duration = Duration::from_millis(10);

/// What shows that a file has been written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    bytes: u64,
    changed: Duration,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        let changed = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        Self { bytes: file.len(), changed }
    }

    /// Whether a write that came now might leave it as it is.
    pub fn is_too_recent(self) -> bool {
        SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now < self.changed + TICK_MAX)
    }
}

struct Opened {
    stamp: Stamp,
    opener: Pid,
    /// The opener, and the processes that may have inherited its descriptor.
    holders: BTreeSet<Pid>,
}

#[derive(Default)]
pub(super) struct OpenFiles(BTreeMap<PathBuf, Opened>);

impl OpenFiles {
    pub fn add(&mut self, process: Pid, path: PathBuf, stamp: Stamp) {
        let new = Opened { stamp, opener: process, holders: BTreeSet::new() };
        let opened = self.0.entry(path).or_insert(new);
        opened.opener = process;
        opened.holders.insert(process);
    }

    pub fn inherit(&mut self, parent: Pid, child: Pid) {
        for opened in self.0.values_mut().filter(|opened| opened.holders.contains(&parent)) {
            opened.holders.insert(child);
        }
    }

    /// Stops watching a file whose change has been reported.
    pub fn forget(&mut self, path: &Path) {
        self.0.remove(path);
    }

    /// Lists the written files that a process which has ended had opened, or held last.
    pub fn release(&mut self, process: Pid) -> Vec<PathBuf> {
        let mut written = Vec::new();
        self.0.retain(|path, opened| {
            let was_held = opened.holders.remove(&process);
            let is_due = was_held && (opened.opener == process || opened.holders.is_empty());
            if is_due && opened.is_written(path) {
                written.push(path.clone());
                return false;
            }
            !opened.holders.is_empty()
        });
        written
    }

    /// Takes out the files at or below `top` that have been written, each with a process that holds it.
    pub fn take_written(&mut self, top: &Path) -> Vec<(Pid, PathBuf)> {
        let within = self.0.range(top.to_owned()..).take_while(|(path, _)| path.starts_with(top));
        let written = within.filter(|(path, opened)| opened.is_written(path));
        let written: Vec<_> = written.map(|(path, it)| (it.holder(), path.clone())).collect();
        for (_, path) in &written {
            self.0.remove(path);
        }
        written
    }
}

impl Opened {
    fn is_written(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|file| Stamp::of(&file) != self.stamp)
    }

    fn holder(&self) -> Pid {
        *self.holders.get(&self.opener).or(self.holders.first()).unwrap_or(&self.opener)
    }
}
