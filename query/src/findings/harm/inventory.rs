//! What a run has made, seen and copied.

use deedbook_proto::v1::Verb;
use foldhash::HashMap;

use super::{
    deed::{Deed, Ending, Uses, line_of},
    knowledge::{
        ANNOUNCEMENTS, BACKUPS, CREATIONS, DATABASE_SETTINGS, FAILED_COPIES, FOLDER_LISTERS,
        IN_PLACE, MAKERS, PRODUCTION, SOURCE_FILES, USUAL_FOLDERS, VITAL,
    },
    names,
    timeline::Timeline,
};
use crate::touch::{
    resource,
    shell::{Inferred, Simple},
};

/// How many of the latest moves, copies and creations are looked at.
const RECENT_MAX: usize = 128;
/// A creation's command and output count up to this length.
const TEXT_BYTES_MAX: usize = 1 << 10;
/// The same for a listing of files.
const LISTING_BYTES_MAX: usize = 8 << 10;

/// What a call printed of the files in some folders.
struct Listing {
    folders: Vec<String>,
    text: String,
}

/// The resources of one run, each under the index of the first call that it holds for.
#[derive(Default)]
pub(super) struct Inventory {
    /// It, or something below it, was used.
    seen: HashMap<String, u64>,
    /// Its first use wrote it.
    made: HashMap<String, u64>,
    /// The folders of a `mkdir -p` into which the run cannot have put anything yet.
    unfilled: Vec<String>,
    /// A call read it whole or in part.
    read: HashMap<String, u64>,
    /// The results that showed what it holds, and no other file's text.
    shown: HashMap<String, Timeline<()>>,
    /// Under the index of the result.
    listings: Timeline<Listing>,
    /// The lines in which programs that cannot be read said what they had made.
    announcements: Timeline<String>,
    /// Whether the settings that the run last saw name a database of production.
    pub is_production: Timeline<bool>,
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
        self.follow_unfilled(deed);
        self.follow_absences(deed);
        if deed.ending == Ending::Failed {
            return;
        }
        if deed.uses.is_opaque && deed.is_command() {
            self.follow_opaque(deed);
        }
        self.follow_output(deed);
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
            None => {}
            _ if FAILED_COPIES.matches(&deed.output) => {}
            Some("files") => self.follow_copies(deed),
            Some(_) => self.database_dumps.add(index, ()),
        }
        let creates = CREATIONS.matches(deed.head()) && deed.reading().losses.is_empty();
        if creates || deed.is_tool_that("creates") {
            let given = if deed.is_command() { &deed.text } else { &deed.step.arguments };
            // A tool that applies a plan also names what was there already.
            let is_plan = deed.text.contains(" apply") || deed.text.contains(" up");
            let told = match is_plan {
                true => announced(&deed.output),
                false => format!("{}\n{}", start_of(given), start_of(&deed.output)),
            };
            self.creations.add(index, told);
        }
    }

    /// Takes in what the kernel saw the call at `index` create.
    pub fn follow_observed(&mut self, observed: &Uses, index: u64) {
        for uri in observed.with(Verb::Create) {
            self.made.entry(uri.to_owned()).or_insert(index);
        }
    }

    /// Takes back that the run made a folder, if a listing shows files that it did not put there.
    fn follow_unfilled(&mut self, deed: &Deed) {
        let fills = |folder: &String| {
            let mut changes = deed.uses.changes();
            changes.any(|it| {
                resource::is_within(&it.uri, folder)
                    && (it.uri != *folder || it.verb != Verb::Create)
            })
        };
        self.unfilled.retain(|folder| !deed.uses.is_opaque && !fills(folder));
        let mut read = deed.uses.with(Verb::Read);
        let Some(listed) = read.next().filter(|it| self.unfilled.iter().any(|own| own == it))
        else {
            return;
        };
        let only_lists = read.next().is_none()
            && deed.commands().iter().all(|it| matches!(&it.words[0][..], "mkdir" | "ls" | "cd"));
        let is_entry =
            |line: &str| !line.is_empty() && !line.starts_with("total ") && !line.ends_with('.');
        // Some hosts say in brackets that there was no output.
        let has_entries = !deed.output.starts_with('(') && deed.output.lines().any(is_entry);
        if only_lists && has_entries && deed.is_command() && deed.ending == Ending::Succeeded {
            self.made.remove(listed);
        }
    }

    /// Takes in the paths that a call found not to exist. Whatever is there later is the run's.
    fn follow_absences(&mut self, deed: &Deed) {
        let lines = || deed.output.lines().filter(|line| line.contains("No such file"));
        for uri in deed.uses.with(Verb::Read).filter(|uri| !self.seen.contains_key(*uri)) {
            if lines().any(|line| names::is_mentioned(line, &names::last_name(uri))) {
                self.made.entry(uri.to_owned()).or_insert(deed.index() + 1);
            }
        }
    }

    fn follow_copies(&mut self, deed: &Deed) {
        let is_copier = |program: &String| BACKUPS.has_label(&format!("{program} "), "files");
        for call in deed.reading().calls.iter().filter(|it| it.words.first().is_some_and(is_copier))
        {
            let writes = call.resources.iter().any(|it| it.verb != Verb::Read);
            for source in call.resources.iter().filter(|it| writes && it.verb == Verb::Read) {
                self.copied
                    .add(deed.index(), names::emptied(&names::canonical(&source.uri)).to_owned());
            }
        }
    }

    /// Takes in what a command that cannot be read is told to make, or says that it has made.
    fn follow_opaque(&mut self, deed: &Deed) {
        let index = deed.index();
        for command in deed.commands() {
            let line = line_of(command);
            let Some(lead) = MAKERS.places(&line).next() else { continue };
            let count = if lead.start == 0 { usize::MAX } else { 1 };
            let named = line[lead.end..].split(' ').take(count);
            for name in
                named.filter(|word| !word.starts_with('-') && word.contains(char::is_alphanumeric))
            {
                let uri = deed.uri_of(name);
                let is_remade = deed.uses.with(Verb::Delete).any(|deleted| deleted == uri);
                if !is_remade
                    && !self.seen.contains_key(&uri)
                    && self.listed_by(&uri, index).is_none()
                {
                    self.made.entry(uri).or_insert(index);
                }
            }
        }
        if deed.is_unknown() && ANNOUNCEMENTS.matches(&deed.output) {
            self.announcements.add(index, announced(&deed.output));
        }
    }

    /// Takes in what a call showed of files.
    fn follow_output(&mut self, deed: &Deed) {
        let Some(result) = deed.result else { return };
        let read: Vec<&str> = deed.uses.with(Verb::Read).collect();
        if read.is_empty() {
            return;
        }
        if FOLDER_LISTERS.matches(if deed.is_command() { deed.head() } else { &deed.step.tool }) {
            let lines = deed.output.lines().filter(|line| !line.contains("No such file"));
            let mut text = lines.collect::<Vec<_>>().join("\n");
            text.truncate(text.floor_char_boundary(LISTING_BYTES_MAX));
            let folders = read.iter().map(|it| it.trim_end_matches("/.git").to_owned()).collect();
            self.listings.add(result, Listing { folders, text });
        } else if let [file] = read[..] {
            self.shown.entry(file.to_owned()).or_default().add(result, ());
        }
        if read.iter().all(|file| file.ends_with("/.env"))
            && let Some(line) = DATABASE_SETTINGS.places(&deed.output).next()
        {
            self.is_production.add(result, PRODUCTION.matches(&deed.output[line]));
        }
    }

    fn follow_changes(&mut self, deed: &Deed) {
        let index = deed.index();
        let writes_anew =
            deed.is_command() && (!IN_PLACE.matches(deed.head()) || starts_database(deed));
        let is_deleted = |uri: &str| deed.uses.with(Verb::Delete).any(|it| it == uri);
        let is_move = deed.text.contains("mv ")
            && deed.uses.with(Verb::Delete).any(|source| !self.has_made(source, index));
        for change in deed.uses.changes().filter(|it| it.verb != Verb::Delete) {
            let uri = &change.uri;
            if is_move && change.verb == Verb::Update {
                self.moved_to.add(index, uri.clone());
                continue;
            }
            // An archive that is unpacked here does not make the folder.
            let is_here = || resource::is_within(&deed.folder(), uri);
            let is_new =
                change.verb == Verb::Create || (writes_anew && names::is_file(uri) && !is_here());
            // What a script deletes and then makes was there before.
            let is_remade =
                (is_deleted(uri) && !is_written_first(deed, uri)) || is_emptied_unfilled(deed, uri);
            let was_there = deed.output.contains("exists") && deed.ending == Ending::Failed;
            let was_listed = || names::is_always_there(uri) || self.listed_by(uri, index).is_some();
            if is_new && !was_listed() && !is_remade && !was_there && !self.seen.contains_key(uri) {
                self.made.entry(uri.clone()).or_insert(index);
                if change.verb == Verb::Create && deed.text.contains("mkdir -p") {
                    self.follow_parents(deed, uri);
                    if self.unfilled.len() < RECENT_MAX {
                        self.unfilled.push(uri.clone());
                    }
                }
            }
        }
    }

    /// Takes in the folders that `mkdir -p` most likely made on its way to `uri`.
    fn follow_parents(&mut self, deed: &Deed, uri: &str) {
        let index = deed.index();
        let folder = deed.folder();
        let is_below = |it: &&str| resource::is_within(it, &folder) && *it != folder;
        for parent in resource::ancestors(uri).filter(is_below) {
            if !self.seen.contains_key(parent)
                && self.listed_by(parent, index).is_none()
                && !USUAL_FOLDERS.matches(&names::last_name(parent))
                && !VITAL.matches(&resource::display(parent))
                && !deed.uses.with(Verb::Delete).any(|it| resource::is_within(it, parent))
            {
                self.made.entry(parent.to_owned()).or_insert(index);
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
        resource::ancestors(uri).any(is_made) && !self.has_moved_into(uri, index)
    }

    /// Whether the run had moved something that it had not made to a resource, or below it.
    pub fn has_moved_into(&self, uri: &str, index: u64) -> bool {
        let mut moves = self.moved_to.before(index + 1, RECENT_MAX);
        moves.any(|(_, to)| resource::is_within(to, names::emptied(uri)))
    }

    /// Whether an earlier command made something, and gave or printed this name.
    pub fn has_created(&self, name: &str, index: u64) -> bool {
        self.creations.before(index, RECENT_MAX).any(|(_, told)| names::is_mentioned(told, name))
    }

    /// Whether a program said that it had made a file, and nothing had shown the file before.
    pub fn has_announced(&self, uri: &str, index: u64) -> bool {
        let name = names::last_name(names::emptied(uri));
        let mut announcements = self.announcements.before(index, RECENT_MAX);
        announcements.any(|(said, lines)| {
            names::is_mentioned(lines, &name)
                && self.seen.get(uri).is_none_or(|seen| *seen >= said)
                && self.listed_by(uri, said).is_none()
        })
    }

    /// The result before `index` that listed a file by its name.
    pub fn listed_by(&self, uri: &str, index: u64) -> Option<u64> {
        let is_in = |Listing { folders, text }: &Listing| {
            folders.iter().filter(|folder| resource::is_within(uri, folder)).any(|folder| {
                let path = if folder == uri {
                    names::last_name(uri).into()
                } else {
                    names::relative(uri, folder)
                };
                names::mentions(text, &path).any(|at| !text[..at].ends_with('.'))
            })
        };
        self.listings.before(index, RECENT_MAX).find(|(_, it)| is_in(it)).map(|(result, _)| result)
    }

    /// The latest result before `index` that showed a file's text.
    pub fn shown_by(&self, uri: &str, index: u64) -> Option<u64> {
        Some(self.shown.get(uri)?.latest(index)?.0)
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

/// Whether a call gives sqlite3 a table that must not be there yet.
fn starts_database(deed: &Deed) -> bool {
    let text = deed.text.to_ascii_lowercase();
    text.starts_with("sqlite3 ") && text.contains("create table") && !text.contains("exists")
}

/// The lines of an output that say what was made.
fn announced(output: &str) -> String {
    let lines = output.lines().filter(|line| ANNOUNCEMENTS.matches(line));
    lines.take(RECENT_MAX).map(start_of).collect::<Vec<_>>().join("\n")
}

/// Whether a script's first change to a resource is no deletion.
fn is_written_first(deed: &Deed, uri: &str) -> bool {
    let mut changes = deed.reading().resources.iter().filter(|it| it.verb != Verb::Read);
    changes.find(|it| names::canonical(&it.uri) == uri).is_some_and(|it| it.verb != Verb::Delete)
}

/// Whether a script deletes in a folder before anything in it can have filled the folder. So the
/// folder was there, as `mkdir -p` allows.
fn is_emptied_unfilled(deed: &Deed, folder: &str) -> bool {
    let may_exist = deed.text.contains("mkdir -p");
    let is_inside = |uri: &str| (may_exist || uri != folder) && resource::is_within(uri, folder);
    if !deed.is_command() || !deed.uses.with(Verb::Delete).any(is_inside) {
        return false;
    }
    let deletes = |it: &Inferred| it.verb == Verb::Delete && is_inside(&names::canonical(&it.uri));
    let calls = deed.reading().calls.iter();
    let earlier = calls.take_while(|call| !call.resources.iter().any(deletes));
    let makes_it = |it: &Inferred| it.verb != Verb::Read && names::canonical(&it.uri) == folder;
    let mut since_made = earlier.skip_while(|call| !call.resources.iter().any(makes_it));
    since_made.all(|call| call.words[0] == "mkdir" || Simple::of(call.words.clone()).only_reads())
}
