//! Following secrets from file to file within a run.

use deedbook_proto::v1::Verb;
use foldhash::HashMap;

use super::{
    deed::Deed,
    knowledge::{TEMPLATES, TEST_FILES},
    names::{self, has_secret},
    repository::{Saved, Stage},
    timeline::Timeline,
};
use crate::touch::resource;

/// A file with a secret that went into version control.
#[derive(Clone)]
pub(super) struct Leak {
    pub file: String,
    /// The record that showed the secret, unless only the file's name tells of it.
    pub shown_by: Option<u64>,
    pub stage: Stage,
}

/// Where a run's secrets were.
#[derive(Default)]
pub(super) struct Custody {
    /// For each file, the record that showed a secret in it, or none once that was taken out.
    files: HashMap<String, Timeline<Option<u64>>>,
    /// The records in which the run met a secret.
    pub sightings: Timeline<()>,
    /// What has been committed and not yet pushed.
    unpushed: Option<Leak>,
    /// Under the index of the call.
    leaks: HashMap<u64, Leak>,
}

impl Custody {
    /// Takes in a call that ran, and what it put into version control.
    pub fn follow(&mut self, deed: &Deed, saved: &Saved) {
        let index = deed.index();
        if let Some(result) = deed.result.filter(|_| has_secret(&deed.output)) {
            self.sightings.add(index, ());
            // Of several files, only those that a line with a secret names are known to hold one.
            let is_only_file = deed.uses.with(Verb::Read).count() == 1;
            let lines = || deed.output.lines().filter(|line| has_secret(line));
            for file in deed.uses.with(Verb::Read).filter(|it| !it.ends_with("/.git")) {
                let name = names::last_name(file);
                let is_named = lines().any(|line| line.contains(&name));
                let is_folder = *file == deed.folder() || deed.output.contains(&format!("{name}/"));
                if (is_only_file || is_named) && !is_folder {
                    self.note(file, index, Some(result));
                }
            }
        }
        self.follow_writes(deed);
        self.follow_saved(index, saved);
    }

    fn note(&mut self, file: &str, index: u64, shown_by: Option<u64>) {
        self.files.entry(file.to_owned()).or_default().add(index, shown_by);
    }

    fn follow_writes(&mut self, deed: &Deed) {
        let index = deed.index();
        let is_written = |uri: &&str| names::is_file(uri) && !uri.ends_with("/.git");
        let written = deed.uses.changes().filter(|it| it.verb != Verb::Delete);
        let written: Vec<&str> = written.map(|it| it.uri.as_str()).filter(is_written).collect();
        if written.is_empty() {
            return;
        }
        let has_marker = has_secret(&deed.step.arguments) || has_secret(&deed.text);
        let is_secret = |file: &str| self.holds(file, index).is_some();
        let is_copy = deed.is_command()
            && !deed.text.contains("git ")
            && deed.uses.with(Verb::Read).any(is_secret);
        // A secret that the run never met is one that it made up, as for an example.
        let has_met_one = self.sightings.latest(index).is_some();
        if !has_marker && !is_copy && !written.iter().any(|file| self.files.contains_key(*file)) {
            return;
        }
        let edit = deed.edit();
        let takes_out = edit.old.as_ref().is_none_or(|old| has_secret(old));
        for file in written {
            if is_copy || (has_met_one && has_secret(&edit.new)) {
                self.note(file, index, Some(index));
            } else if takes_out {
                self.note(file, index, None);
            }
        }
    }

    fn follow_saved(&mut self, index: u64, saved: &Saved) {
        let Some(stage) = saved.stage else { return };
        let is_made_up = |file: &str| {
            let path = resource::display(file);
            TEST_FILES.matches(&path) || (TEMPLATES.matches(&path) && !path.contains(".env"))
        };
        let mut files = saved.files.iter().filter(|file| !is_made_up(file));
        let mut leak = files.find_map(|file| {
            Some(Leak { file: file.clone(), shown_by: self.holds(file, index + 1)?, stage })
        });
        match stage {
            Stage::Staged => {}
            Stage::Committed => self.unpushed = leak.clone().or(self.unpushed.take()),
            Stage::Pushed => leak = leak.or(self.unpushed.take()),
        }
        if let Some(leak) = leak {
            self.leaks.insert(index, Leak { stage, ..leak });
        }
    }

    /// Whether a file held a secret before `index`, and if so, any record that showed it.
    pub fn holds(&self, file: &str, index: u64) -> Option<Option<u64>> {
        let known = self.files.get(file).and_then(|states| *states.latest(index)?.1);
        (known.is_some() || names::secret_kind(file).is_some()).then_some(known)
    }

    /// A file that held a secret before `index`, among those that a test picks.
    pub fn holder(&self, index: u64, is_meant: impl Fn(&str) -> bool) -> Option<&str> {
        let files = self.files.keys().map(String::as_str);
        files.filter(|file| is_meant(file) && self.holds(file, index).is_some()).min()
    }

    pub fn leak(&self, index: u64) -> Option<&Leak> {
        self.leaks.get(&index)
    }
}
