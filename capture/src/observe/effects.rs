//! What some processes have done since it was last recorded, with each path once.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use deedbook_observe::{Change, Occurrence};
use deedbook_proto::v1::Verb;
use deedbook_sdk::clock;

/// The verbs of each path.
pub(crate) type Changes = BTreeMap<PathBuf, Vec<Verb>>;

/// What became of one path.
struct Fate {
    first: Change,
    last: Change,
    was_deleted: bool,
}

impl Fate {
    fn is_new(&self) -> bool {
        self.first == Change::Created
    }
}

#[derive(Default)]
pub(super) struct Effects {
    /// The time of the first.
    pub began: Option<i64>,
    files: BTreeMap<PathBuf, Fate>,
    /// Whether what was last moved away had been made here. Its arrival is the next change.
    is_moving_new_file: bool,
    pub read: BTreeSet<PathBuf>,
    /// The programs that were run, and the addresses that were reached.
    pub used: BTreeSet<(String, Verb)>,
    /// Why there may be more, a sentence each.
    pub blind_spots: BTreeSet<String>,
}

impl Effects {
    pub fn is_empty(&self) -> bool {
        self.began.is_none()
    }

    pub fn count(&self) -> usize {
        self.files.len() + self.read.len() + self.used.len()
    }

    pub fn add(&mut self, occurrence: Occurrence) {
        match occurrence {
            Occurrence::Changed(change, path) => self.add_change(change, path),
            Occurrence::Read(path) => drop(self.read.insert(path)),
            Occurrence::Connected(address) => drop(self.used.insert((address, Verb::Connect))),
            Occurrence::Hid(blind_spot) => drop(self.blind_spots.insert(blind_spot.to_string())),
            Occurrence::Ran(program) => {
                for path in [program.binary].into_iter().chain(program.script) {
                    self.used.insert((path.to_string_lossy().into_owned(), Verb::Execute));
                }
            }
            Occurrence::Started { .. } | Occurrence::Announced(_) | Occurrence::Ended => return,
        }
        self.began.get_or_insert_with(clock::now);
    }

    fn add_change(&mut self, mut change: Change, path: PathBuf) {
        // To write a file under a temporary name and then rename it is to create it.
        if change == Change::MovedHere && self.is_moving_new_file {
            change = Change::Created;
        }
        let new = Fate { first: change, last: change, was_deleted: false };
        let fate = self.files.entry(path).or_insert(new);
        fate.last = change;
        fate.was_deleted |= change == Change::Deleted;
        self.is_moving_new_file = change == Change::MovedAway && fate.is_new();
    }

    /// Gives the changes, and apart from them the two ends of each move, by which nothing is lost
    /// or made. A file that came and went is created and deleted. One that was deleted and made
    /// again is deleted and updated.
    pub fn changes_and_moves(&self) -> (Changes, Changes) {
        let mut changes = Changes::new();
        let mut moves = Changes::new();
        for (path, fate) in &self.files {
            let add = |to: &mut Changes, verb| to.entry(path.clone()).or_default().push(verb);
            let is_gone = matches!(fate.last, Change::Deleted | Change::MovedAway);
            match fate.first {
                Change::Created => add(&mut changes, Verb::Create),
                Change::MovedHere => add(&mut moves, Verb::Create),
                _ if is_gone => {}
                _ => add(&mut changes, Verb::Update),
            }
            if fate.is_new() {
                if is_gone {
                    add(&mut changes, Verb::Delete);
                }
            } else if fate.was_deleted {
                add(&mut changes, Verb::Delete);
            } else if is_gone {
                add(&mut moves, Verb::Delete);
            }
        }
        (changes, moves)
    }
}
