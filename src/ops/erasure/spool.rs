//! Copies of erased content in this machine's spool: what the ledger refused, or has yet to get.

use std::path::Path;

use bytes::Bytes;
use deedbook_capture::deliver::{EVENTS, Spooled, SpooledEvent};
use deedbook_proto::{
    hash::SALT_BYTES,
    v1::{Batch, Details, Header},
};
use deedbook_query::erasure::{ErasurePlan, Needle, Obstacle, Remedy, RunId, Selector, mask};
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
    /// Those that still hold some, or may.
    pub left: Vec<(String, Obstacle)>,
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
#[derive(Default)]
struct Outcome {
    is_cleared: bool,
    /// Why it still holds selected content.
    left: Option<Obstacle>,
}

impl Outcome {
    const CLEARED: Self = Self { is_cleared: true, left: None };

    fn left(cause: Obstacle) -> Self {
        Self { is_cleared: false, left: Some(cause) }
    }
}

fn is_needed(remedy: &Remedy) -> bool {
    matches!(remedy, Remedy::Mask(_) | Remedy::EraseWhole)
}

/// Applies one remedy to an event's details, and one to each of its attachments.
fn apply(event: &mut SpooledEvent, remedies: &[Remedy]) {
    match remedies.first() {
        Some(Remedy::Mask(spans)) => event.details = mask::details(&event.details, spans),
        Some(Remedy::EraseWhole) => event.details = Details::default(),
        _ => {}
    }
    for (attachment, remedy) in event.attachments.iter_mut().zip(remedies.iter().skip(1)) {
        match remedy {
            Remedy::Mask(spans) => {
                *attachment = mask::attachment(attachment, spans).unwrap_or_default();
            }
            Remedy::EraseWhole => attachment.clear(),
            Remedy::Keep | Remedy::Unsearched => {}
        }
    }
}

impl Sweep<'_> {
    /// What must become of an item's details, and of each of its attachments.
    fn remedies(&self, Item { header, details, attachments }: &Item) -> Vec<Remedy> {
        let is_of_run = self.plan.erases_run(&RunId::of(header))
            || self.runs.contains(&(header.agent.clone(), header.run.clone()));
        if is_of_run {
            let sizes =
                [details.encoded_len()].into_iter().chain(attachments.iter().map(Bytes::len));
            return sizes
                .map(|size| if size > 0 { Remedy::EraseWhole } else { Remedy::Keep })
                .collect();
        }
        let Some(needle) = &self.needle else { return Vec::new() };
        let of_attachments = attachments.iter().map(|bytes| needle.in_attachment(bytes));
        [needle.in_details(header, details)].into_iter().chain(of_attachments).collect()
    }

    fn is_held(&self, item: &Item) -> bool {
        self.plan.is_held(&RunId::of(&item.header))
    }

    /// Events are not signed yet, so they can lose content and still be delivered.
    fn clear_events(&self, file: &mut Spooled, items: &[Item]) -> Outcome {
        let mut outcome = Outcome::default();
        for (event, item) in file.events.iter_mut().zip(items) {
            let remedies = self.remedies(item);
            if remedies.contains(&Remedy::Unsearched) {
                outcome.left.get_or_insert(Obstacle::Unsearched);
            }
            if !remedies.iter().any(is_needed) {
                continue;
            }
            if self.is_held(item) {
                outcome.left = Some(Obstacle::Hold);
            } else {
                apply(event, &remedies);
                outcome.is_cleared = true;
            }
        }
        outcome
    }

    /// A signed batch cannot be edited. A refused one can go, if each of its records is selected.
    fn judge_batch(&self, items: &[Item], is_refused: bool) -> Outcome {
        let remedies: Vec<Vec<Remedy>> = items.iter().map(|item| self.remedies(item)).collect();
        let selected = items.iter().zip(&remedies).filter(|(_, it)| it.iter().any(is_needed));
        let selected: Vec<&Item> = selected.map(|(item, _)| item).collect();
        if selected.is_empty() {
            let is_partial = remedies.iter().flatten().any(|it| *it == Remedy::Unsearched);
            return if is_partial {
                Outcome::left(Obstacle::Unsearched)
            } else {
                Outcome::default()
            };
        }
        if selected.iter().any(|item| self.is_held(item)) {
            Outcome::left(Obstacle::Hold)
        } else if is_refused && selected.len() == items.len() {
            Outcome::CLEARED
        } else {
            Outcome::left(Obstacle::Spool)
        }
    }

    /// Puts zeros where a file that cannot be read holds the text.
    fn clear_unreadable(&self, bytes: &mut [u8], is_in_use: bool) -> Outcome {
        let found = self.needle.as_ref().map(|it| it.find_in_raw(bytes)).unwrap_or_default();
        let mut outcome = Outcome::default();
        if found.is_partial || self.plan.names_a_run_in(bytes) {
            outcome.left = Some(Obstacle::Spool);
        }
        if found.spans.is_empty() {
            return outcome;
        }
        // Whose records it holds cannot be told, so any hold keeps all of it.
        if self.plan.has_any_hold() {
            return Outcome::left(Obstacle::Hold);
        }
        if is_in_use {
            return Outcome::left(Obstacle::Spool);
        }
        for span in found.spans {
            bytes[span].fill(0);
        }
        Outcome { is_cleared: true, ..outcome }
    }

    /// Takes the selected content out of one file, where that loses nothing else.
    fn clear(&self, disk: &(dyn Disk + 'static), name: &str, bytes: Bytes) -> Result<Outcome> {
        let mut outcome;
        match items(name, &bytes) {
            None => {
                let is_in_use = name.ends_with(".tmp") && !is_abandoned(name);
                let mut bytes = bytes.to_vec();
                outcome = self.clear_unreadable(&mut bytes, is_in_use);
                if outcome.is_cleared {
                    disk.put(name, &bytes)?;
                    // The salt and the commitment beside the zeros would confirm a guess.
                    let kept_bytes = bytes.iter().filter(|byte| **byte != 0).count();
                    if name.contains(Spool::BATCH) && kept_bytes > SALT_BYTES {
                        outcome.left = Some(Obstacle::Spool);
                    }
                }
            }
            Some(items) if name.ends_with(EVENTS) => {
                let mut file = Spooled::decode(bytes).unwrap_or_default();
                outcome = self.clear_events(&mut file, &items);
                if outcome.is_cleared {
                    disk.put(name, &file.encode_to_vec())?;
                }
            }
            Some(items) => {
                outcome = self.judge_batch(&items, name.contains('/'));
                if outcome.is_cleared {
                    found(disk.remove(name))?;
                }
            }
        }
        Ok(outcome)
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
    let mut sweep = Sweep { plan, needle: selector.needle()?, runs: HashSet::default() };
    if let (Selector::Person(_), Some(person)) = (selector, &sweep.needle) {
        for name in &names {
            let items = disk.read(name)?.and_then(|bytes| items(name, &bytes.into()));
            let theirs =
                items.into_iter().flatten().filter(|item| person.is_person_of(&item.details));
            sweep.runs.extend(theirs.map(|item| (item.header.agent, item.header.run)));
        }
    }
    let mut swept = Swept::default();
    for name in names {
        let Some(bytes) = disk.read(&name)? else { continue };
        let outcome = sweep.clear(&*disk, &name, bytes.into())?;
        swept.left.extend(outcome.left.map(|cause| (name.clone(), cause)));
        if outcome.is_cleared {
            swept.cleared.push(name);
        }
    }
    if !swept.cleared.is_empty() {
        for folder in FOLDERS {
            found(disk.sync_folder(folder))?;
        }
    }
    Ok(swept)
}
