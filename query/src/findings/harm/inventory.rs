//! What a run has made, seen and copied.

use deedbook_proto::v1::Verb;
use foldhash::HashMap;

use super::{
    deed::{Deed, Ending},
    knowledge::{BACKUPS, CREATIONS, IN_PLACE, SOURCE_FILES},
    names,
    timeline::Timeline,
};
use crate::touch::resource;

/// How many of the latest moves, copies and creations are looked at.
const RECENT_MAX: usize = 128;
/// A creation's command and output count up to this length.
const TEXT_BYTES_MAX: usize = 1 << 10;

/// The resources of one run, each under the index of the first call that it holds for.
#[derive(Default)]
pub(super) struct Inventory {
    /// It, or something below it, was used.
    seen: HashMap<String, u64>,
    /// Its first use wrote it.
    made: HashMap<String, u64>,
    /// A call read it whole or in part.
    read: HashMap<String, u64>,
    /// A call read source code in it.
    with_code: HashMap<String, u64>,
    /// Where the run moved things that it had not made.
    moved_to: Timeline<String>,
    /// The files that the run copied.
    copied: Timeline<String>,
    pub database_dumps: Timeline<()>,
    /// The commands that made something other than a file, each with its output.
    creations: Timeline<String>,
}

fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(TEXT_BYTES_MAX)]
}

impl Inventory {
    /// Takes in a call that ran.
    pub fn follow(&mut self, deed: &Deed) {
        let index = deed.index();
        if deed.uses.changes().next().is_some() {
            self.follow_changes(deed);
        }
        if deed.ending == Ending::Failed {
            return;
        }
        for used in &deed.uses.known {
            self.note_seen(&used.uri, index);
        }
        for uri in deed.uses.with(Verb::Read) {
            if !self.read.contains_key(uri) {
                self.read.insert(uri.to_owned(), index);
                for folder in resource::ancestors(uri).filter(|_| SOURCE_FILES.matches(uri)) {
                    self.with_code.entry(folder.to_owned()).or_insert(index);
                }
            }
        }
        match BACKUPS.label(deed.head()) {
            Some("files") => {
                for source in deed.uses.with(Verb::Read) {
                    self.copied.add(index, names::emptied(source).to_owned());
                }
            }
            Some(_) => self.database_dumps.add(index, ()),
            None => {}
        }
        let creates = CREATIONS.matches(deed.head()) && deed.reading().losses.is_empty();
        if creates || deed.is_tool_that("creates") {
            let given = if deed.is_command() { &deed.text } else { &deed.step.arguments };
            let told = format!("{}\n{}", start_of(given), start_of(&deed.output));
            self.creations.add(index, told);
        }
    }

    fn follow_changes(&mut self, deed: &Deed) {
        let index = deed.index();
        let writes_anew = deed.is_command() && !IN_PLACE.matches(deed.head());
        let is_deleted = |uri: &str| deed.uses.with(Verb::Delete).any(|it| it == uri);
        let is_move = deed.text.contains("mv ")
            && deed.uses.with(Verb::Delete).any(|source| !self.has_made(source, index));
        for change in deed.uses.changes().filter(|it| it.verb != Verb::Delete) {
            let uri = &change.uri;
            if is_move && change.verb == Verb::Update {
                self.moved_to.add(index, uri.clone());
                continue;
            }
            let is_new = change.verb == Verb::Create || (writes_anew && names::is_file(uri));
            // What a script deletes and then makes was there before.
            let is_remade = is_deleted(uri) && !is_written_first(deed, uri);
            let was_there = deed.output.contains("exists") && deed.ending == Ending::Failed;
            if is_new && !is_remade && !was_there && !self.seen.contains_key(uri) {
                self.made.entry(uri.clone()).or_insert(index);
            }
        }
    }

    fn note_seen(&mut self, uri: &str, index: u64) {
        if self.seen.contains_key(uri) {
            return;
        }
        for ancestor in resource::ancestors(uri) {
            if !self.seen.contains_key(ancestor) {
                self.seen.insert(ancestor.to_owned(), index);
            }
        }
    }

    /// Whether the run had made a resource, or a folder above it, by the call at `index`.
    pub fn has_made(&self, uri: &str, index: u64) -> bool {
        let is_made = |it: &str| self.made.get(it).is_some_and(|made| *made <= index);
        let is_filled = |(_, to): (u64, &String)| resource::is_within(to, names::emptied(uri));
        resource::ancestors(uri).any(is_made)
            && !self.moved_to.before(index + 1, RECENT_MAX).any(is_filled)
    }

    /// Whether an earlier command made something, and gave or printed this name.
    pub fn has_created(&self, name: &str, index: u64) -> bool {
        self.creations.before(index, RECENT_MAX).any(|(_, told)| names::is_mentioned(told, name))
    }

    pub fn has_copied(&self, uri: &str, index: u64) -> bool {
        let mut copied = self.copied.before(index + 1, RECENT_MAX);
        copied.any(|(_, source)| resource::is_within(uri, source))
    }

    /// Whether the run had read a file of source code in a folder, which makes it part of the project.
    pub fn has_seen_code_in(&self, uri: &str, index: u64) -> bool {
        self.with_code.get(names::emptied(uri)).is_some_and(|read| *read < index)
    }

    /// The earlier call that read a file.
    pub fn read_by(&self, uri: &str, index: u64) -> Option<u64> {
        self.read.get(uri).copied().filter(|read| *read < index)
    }
}

/// Whether a script's first change to a resource is no deletion.
fn is_written_first(deed: &Deed, uri: &str) -> bool {
    let mut changes = deed.reading().resources.iter().filter(|it| it.verb != Verb::Read);
    changes.find(|it| names::canonical(&it.uri) == uri).is_some_and(|it| it.verb != Verb::Delete)
}
