//! Copies of erased content in this machine's spool: what the ledger refused, or has yet to get.

use std::path::Path;

use bytes::Bytes;
use deedbook_capture::deliver::{EVENTS, Spooled};
use deedbook_proto::{
    hash::SALT_BYTES,
    v1::{Batch, Details, Header},
};
use deedbook_query::erasure::{ErasurePlan, Needle, RunId, Selector};
use deedbook_sdk::{clock, files::found, spool::Spool};
use deedbook_store::{Disk, LocalDisk};
use foldhash::HashSet;
use prost::Message;

use crate::Result;

const FOLDERS: [&str; 2] = ["", "refused"];
/// An unfinished file that is this old was left by a crash.
const ABANDONED_AFTER_MICROS: i64 = 60_000_000;

/// The files that held erased content. Names are relative to the spool.
#[derive(Default)]
pub(super) struct Swept {
    /// Files that were deleted, or rewritten without the content.
    pub cleared: Vec<String>,
    /// Those that a hold covers, and signed batches that wait to be sent: these cannot be edited.
    pub left: Vec<String>,
}

struct Item {
    header: Header,
    details: Details,
    attachments: Vec<Bytes>,
}

struct Sweep<'a> {
    plan: &'a ErasurePlan,
    needle: Option<Needle>,
    /// The person's runs that the ledger may not know.
    runs: HashSet<(String, String)>,
}

/// The records or events in a file, or `None` if it is cut short or damaged.
fn items(name: &str, bytes: &Bytes) -> Option<Vec<Item>> {
    if name.ends_with(EVENTS) {
        let events = Spooled::decode(bytes.clone()).ok()?.events.into_iter();
        return events
            .map(|it| {
                let attachments = it.attachments.into_iter().map(Bytes::from).collect();
                Some(Item { header: it.header, details: it.details, attachments })
            })
            .collect();
    }
    let batch = Batch::decode(bytes.clone()).ok().filter(|_| name.ends_with(Spool::BATCH))?;
    let item = |record: deedbook_proto::v1::Record| {
        let details =
            record.parts.first().map(|part| Details::from_salted(part)).transpose().ok()?;
        let unsalted = |part: &Bytes| part.slice(SALT_BYTES.min(part.len())..);
        Some(Item {
            header: Header::decode(record.header).ok()?,
            details: details.unwrap_or_default(),
            attachments: record.parts.iter().skip(1).map(unsalted).collect(),
        })
    };
    batch.records.into_iter().map(item).collect()
}

fn is_abandoned(name: &str) -> bool {
    let written = name.split('-').next().and_then(|time| time.parse::<i64>().ok());
    name.ends_with(".tmp")
        && written.is_some_and(|time| clock::now().saturating_sub(time) > ABANDONED_AFTER_MICROS)
}

/// What became of a file.
enum Outcome {
    /// It holds nothing that is erased.
    Unaffected,
    Cleared,
    Left,
}

impl Sweep<'_> {
    /// Whether the erasure selects some of the item's content.
    fn takes(&self, Item { header, details, attachments }: &Item) -> bool {
        let holds_text = |needle: &Needle| {
            needle.is_in(&details.encode_to_vec())
                || needle.is_implied_by(header, details)
                || attachments.iter().any(|attachment| needle.is_in(attachment))
        };
        (*details != Details::default() || !attachments.is_empty())
            && (self.plan.erases_run(&RunId::of(header))
                || self.runs.contains(&(header.agent.clone(), header.run.clone()))
                || self.needle.as_ref().is_some_and(holds_text))
    }

    fn is_held(&self, item: &Item) -> bool {
        self.plan.is_held(&RunId::of(&item.header))
    }

    /// Takes the erased content out of one file, where that can be done.
    fn clear(&self, disk: &(dyn Disk + 'static), name: &str, bytes: Bytes) -> Result<Outcome> {
        let is_refused = name.contains('/');
        let Some(items) = items(name, &bytes) else {
            if !is_abandoned(name) && !is_refused {
                return Ok(Outcome::Unaffected);
            }
            // It can never be stored, and what it holds cannot be told.
            found(disk.remove(name))?;
            return Ok(Outcome::Cleared);
        };
        if !items.iter().any(|item| self.takes(item)) {
            return Ok(Outcome::Unaffected);
        }
        if name.ends_with(EVENTS) {
            // Events are not signed yet, so their actions can still be recorded.
            let mut file = Spooled::decode(bytes).unwrap_or_default();
            let mut outcome = Outcome::Cleared;
            for (event, item) in file.events.iter_mut().zip(&items) {
                if !self.takes(item) {
                    continue;
                }
                if self.is_held(item) {
                    outcome = Outcome::Left;
                } else {
                    event.details = Details::default();
                    event.attachments.clear();
                }
            }
            disk.put(name, &file.encode_to_vec())?;
            return Ok(outcome);
        }
        if !is_refused || items.iter().any(|item| self.is_held(item)) {
            return Ok(Outcome::Left);
        }
        found(disk.remove(name))?;
        Ok(Outcome::Cleared)
    }
}

/// The spool's files of records and events, finished or not.
fn list(disk: &(dyn Disk + 'static)) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for folder in FOLDERS {
        for name in disk.list(folder)? {
            if [EVENTS, Spool::BATCH, ".tmp"].iter().any(|suffix| name.ends_with(suffix)) {
                names.push(Path::new(folder).join(name).display().to_string());
            }
        }
    }
    Ok(names)
}

/// Takes what an erasure selects out of the spool at `path`.
pub(super) fn sweep(path: &Path, selector: &Selector, plan: &ErasurePlan) -> Result<Swept> {
    let disk = LocalDisk::at(path);
    let names = list(&*disk)?;
    let needle = match selector {
        Selector::Text(text) => Some(Needle::new(text)?),
        _ => None,
    };
    let mut sweep = Sweep { plan, needle, runs: HashSet::default() };
    if let Selector::Person(_) = selector {
        for name in &names {
            let items = disk.read(name)?.and_then(|bytes| items(name, &bytes.into()));
            let theirs =
                items.into_iter().flatten().filter(|item| selector.is_of_person(&item.details));
            sweep.runs.extend(theirs.map(|item| (item.header.agent, item.header.run)));
        }
    }
    let mut swept = Swept::default();
    for name in names {
        let Some(bytes) = disk.read(&name)? else { continue };
        match sweep.clear(&*disk, &name, bytes.into())? {
            Outcome::Cleared => swept.cleared.push(name),
            Outcome::Left => swept.left.push(name),
            Outcome::Unaffected => {}
        }
    }
    if !swept.cleared.is_empty() {
        for folder in FOLDERS {
            found(disk.sync_folder(folder))?;
        }
    }
    Ok(swept)
}
