//! Recomputing a bundle: signatures, governance, the tree, and the filter. All of it is by the
//! bundle's own keys, so it means something only once the manifest's signer is trusted.

use std::{fs::File, io, path::Path};

use deedbook_proto::{Hash, checkpoint::Checkpoint, hash, leaf::Leaf, tree};
use deedbook_query::{
    ActionRef, QueryError, Record, Scan, Visit,
    export::{Selection, Withheld},
    governance::{Denial, Governance},
};
use deedbook_store::{
    LogView,
    fault::{Fault, Rule},
};
use foldhash::HashSet;

use super::{
    catalogue::Catalogue,
    layout::{Cursor, Head},
};
use crate::{
    Error, Result,
    manifest::{Format, SignedManifest},
};

/// A bundle whose parts all agree.
pub(crate) struct Checked {
    pub manifest: SignedManifest,
    pub governance: Governance,
    pub withheld: Withheld,
    pub(super) file: File,
    pub(super) catalogue: Catalogue,
    pub(super) selection: Selection,
    leaf_hashes: Vec<Hash>,
}

enum Stop {
    Fault(Fault),
    Error(Error),
}

fn fault(index: u64, rule: Rule, what: impl std::fmt::Display) -> Stop {
    Stop::Fault(Fault::new(index, rule, what))
}

fn of_whole(rule: Rule, what: impl std::fmt::Display) -> Stop {
    Stop::Fault(Fault::of_whole(rule, what))
}

/// Bytes that do not parse are the bundle's fault, and a failed read is not.
fn reading(index: u64) -> impl Fn(io::Error) -> Stop {
    move |error| match error.kind() {
        io::ErrorKind::InvalidData => fault(index, Rule::Checksum, error),
        _ => Stop::Error(error.into()),
    }
}

/// `visit` hears each record with its parts. A part that is left out is empty.
pub(crate) fn check(
    path: &Path,
    progress: &dyn Fn(u64, u64),
    visit: &mut dyn FnMut(&Record, &[Vec<u8>]),
) -> Result<Result<Checked, Fault>> {
    match check_all(Cursor::open(path)?, progress, visit) {
        Ok(checked) => Ok(Ok(checked)),
        Err(Stop::Fault(fault)) => Ok(Err(fault)),
        Err(Stop::Error(error)) => Err(error.at(path.display())),
    }
}

struct Replay<'a> {
    cursor: Cursor,
    governance: Option<Governance>,
    catalogue: Catalogue,
    selection: Selection,
    leaf_hashes: Vec<Hash>,
    previous: Hash,
    /// The first half of each header's hash.
    known: HashSet<[u8; 16]>,
    visit: &'a mut dyn FnMut(&Record, &[Vec<u8>]),
}

fn check_all(
    mut cursor: Cursor,
    progress: &dyn Fn(u64, u64),
    visit: &mut dyn FnMut(&Record, &[Vec<u8>]),
) -> Result<Checked, Stop> {
    let manifest = cursor.take_manifest().map_err(|error| match error.kind() {
        io::ErrorKind::InvalidData => of_whole(Rule::Checksum, error),
        _ => Stop::Error(error.into()),
    })?;
    let size = manifest.checkpoint().claim().size;
    let selection =
        Selection::new(&manifest.claim().filter).map_err(|it| of_whole(Rule::Content, it))?;
    let mut replay = Replay {
        cursor,
        governance: None,
        catalogue: Catalogue::new(),
        selection,
        leaf_hashes: Vec::new(),
        previous: hash::ZERO,
        known: HashSet::default(),
        visit,
    };
    while replay.cursor.offset < replay.cursor.end {
        replay.batch()?;
        progress(replay.catalogue.size(), size);
    }
    let Replay { cursor, governance, catalogue, selection, leaf_hashes, .. } = replay;
    let held = catalogue.size();
    let Some(governance) = governance.filter(|_| held == size) else {
        let what = format!("the checkpoint covers {size} records, and the bundle has {held}");
        return Err(fault(held.min(size), Rule::Order, what));
    };
    let (bytes, (file, sha256)) = (cursor.offset, cursor.finish());
    let withheld = Withheld { filter: manifest.claim().filter.clone(), indexes: Vec::new() };
    let mut checked =
        Checked { manifest, governance, withheld, file, catalogue, selection, leaf_hashes };
    checked.check_checkpoint()?;
    checked.withheld.indexes = checked.check_selection()?;
    let claim = checked.manifest.claim();
    if (claim.format, claim.bytes, &claim.sha256) != (Format::Bundle, bytes, &sha256) {
        return Err(of_whole(Rule::Checksum, "the manifest is that of another file"));
    }
    Ok(checked)
}

impl Replay<'_> {
    fn batch(&mut self) -> Result<(), Stop> {
        let first = self.catalogue.size();
        let head = self.cursor.head().map_err(reading(first))?;
        let (envelope, before) = (&head.envelope, self.governance.clone());
        let (envelope_hash, mut hashes) = (envelope.hash(), Vec::new());
        for position in 0..envelope.count.into() {
            hashes.push(self.record(&head, position, envelope_hash)?);
        }
        // Record 0 is judged by the state that it creates.
        let governance = before.as_ref().or(self.governance.as_ref());
        let key = governance.and_then(|it| Some((it.ledger(), it.key(envelope.key)?)));
        let (ledger, key) =
            key.ok_or_else(|| fault(first, Rule::Key, Denial::UnknownKey(envelope.key)))?;
        if envelope.verify(ledger, &envelope.last_link(&hashes), key.public_key()).is_err() {
            let (name, count) = (key.name(), envelope.count);
            let what = format!("`{name}` did not sign the batch of {count} that starts here");
            return Err(fault(first, Rule::Signature, what));
        }
        match key.standing(head.ledger_time) {
            Ok(standing) if standing == head.standing => Ok(()),
            Ok(_) => Err(fault(first, Rule::Key, "its standing does not match the key's expiry")),
            Err(denial) => Err(fault(first, Rule::Key, denial)),
        }
    }

    /// Returns the header's hash.
    fn record(&mut self, head: &Head, position: usize, envelope: Hash) -> Result<Hash, Stop> {
        let index = self.catalogue.size();
        let half = |hash: &Hash| std::array::from_fn(|at| hash[at]);
        let encoded = bytes::Bytes::from(self.cursor.piece().map_err(reading(index))?);
        if encoded.is_empty() {
            let hash = self.cursor.array().map_err(reading(index))?;
            let what = format!("record {position} of its batch was left out of the ledger");
            let is_stored = self.known.contains(&half(&hash));
            return if is_stored { Ok(hash) } else { Err(fault(index, Rule::Order, what)) };
        }
        let offset = self.cursor.offset - encoded.len() as u64;
        let header = (head.envelope.open_header(position, encoded.clone()))
            .map_err(|error| fault(index, Rule::Header, error))?;
        let Head { ledger_time, standing, .. } = *head;
        let record = Record { index, ledger_time, standing, encoded, header };
        let hash = record.hash();
        if !self.known.insert(half(&hash)) {
            return Err(fault(index, Rule::Duplicate, "it repeats an earlier record"));
        }
        self.govern(&record)?;
        let mut parts = Vec::new();
        for number in 0..record.header.commitments.len() {
            let part = self.cursor.piece().map_err(reading(index))?;
            if !part.is_empty() && !record.header.commits_to(number, &part) {
                let what = format!("content part {number} does not match its commitment");
                return Err(fault(index, Rule::Content, what));
            }
            parts.push(part);
        }
        let (time, previous) = (ledger_time, self.previous);
        let leaf = Leaf { index, time, standing, header: hash, envelope, previous }.encode();
        self.previous = leaf.chain();
        self.leaf_hashes.push(leaf.tree_hash());
        self.selection.meet(&record, parts.iter().any(|part| !part.is_empty()));
        self.catalogue.push(&record, offset, &parts);
        (self.visit)(&record, &parts);
        Ok(hash)
    }

    /// The records so far, with no index to narrow them.
    fn scan(&self, scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit) -> Result<(), QueryError> {
        for index in scan.indexes.start..scan.indexes.end.min(self.catalogue.size()) {
            let record = self.catalogue.record(self.cursor.file(), index);
            if visit(record.map_err(|error| QueryError::Unreadable(error.to_string()))?)?.is_break()
            {
                break;
            }
        }
        Ok(())
    }

    fn govern(&mut self, record: &Record) -> Result<(), Stop> {
        let Record { index, header, ledger_time, .. } = record;
        let next = match &self.governance {
            None => Governance::genesis(header),
            Some(before) if header.is_governance() => {
                let scanner =
                    |scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit| self.scan(scan, visit);
                let allowed = before.check_erasure(header, *ledger_time, (*index, &scanner));
                let allowed = allowed.map_err(|error| Stop::Error(error.into()))?;
                allowed.and_then(|()| before.after(*index, header, *ledger_time))
            }
            Some(governance) => {
                // An unknown key fails its whole batch.
                let key = record.key().and_then(|id| governance.key(id));
                let verdict = key.map_or(Ok(()), |key| key.may_write(header));
                return verdict.map_err(|denial| fault(*index, Rule::Key, denial));
            }
        };
        self.governance = Some(next.map_err(|denial| fault(*index, Rule::Governance, denial))?);
        Ok(())
    }
}

impl Checked {
    pub fn size(&self) -> u64 {
        self.catalogue.size()
    }

    /// Whether the bundle begins with the tree that `checkpoint` describes, whoever signed that.
    pub fn contains(&self, checkpoint: &Checkpoint) -> bool {
        let leaves =
            usize::try_from(checkpoint.size).ok().and_then(|it| self.leaf_hashes.get(..it));
        leaves.is_some_and(|leaves| tree::root_of(leaves) == checkpoint.root)
    }

    fn check_checkpoint(&self) -> Result<(), Stop> {
        if !self.contains(self.manifest.checkpoint().claim()) {
            return Err(of_whole(
                Rule::Checkpoint,
                "the records do not give the checkpoint's root",
            ));
        }
        match self.manifest.is_signed_by(self.governance.log_key()) {
            true => Ok(()),
            false => Err(of_whole(
                Rule::Checkpoint,
                "the log key that the records name did not sign the checkpoint and the manifest",
            )),
        }
    }

    /// A part is carried exactly if it is selected and not erased. Returns the records whose
    /// content only the filter keeps out.
    fn check_selection(&self) -> Result<Vec<u64>, Stop> {
        let mut withheld = Vec::new();
        for index in 0..self.size() {
            let record = self.catalogue.record(&self.file, index).map_err(reading(index))?;
            let is_selected = self.selection.holds(&record);
            let is_kept = |number| !self.governance.is_erased(index, &record.header, number);
            let has_content = (0..record.header.commitments.len()).any(is_kept);
            if has_content && !is_selected && !record.header.is_governance() {
                withheld.push(index);
            }
            for (number, length) in self.catalogue.part_lengths(index).iter().enumerate() {
                let is_due = is_selected && is_kept(number);
                let what = match (is_due, *length > 0) {
                    (true, false) => {
                        "is left out, though the filter selects it and it was not erased"
                    }
                    (false, true) => {
                        "is there, though it was erased or the filter does not select it"
                    }
                    _ => continue,
                };
                let about = match record.header.is_governance() {
                    true => "the ledger's governance".to_owned(),
                    false => ActionRef::of(&record.header).to_string(),
                };
                let what = format!("content part {number}, about {about}, {what}");
                return Err(fault(index, Rule::Content, what));
            }
        }
        match (self.manifest.claim().rows, self.selection.actions()) {
            (stated, found) if stated == found => Ok(withheld),
            (stated, found) => {
                let what = format!("the manifest counts {stated} actions, and there are {found}");
                Err(of_whole(Rule::Content, what))
            }
        }
    }
}

impl Checked {
    /// The log keys and checkpoints that the bundle states.
    pub fn log(&self) -> LogView {
        let witnessed = self.manifest.claim().witnessed.clone();
        LogView::new(&self.governance, Some(self.manifest.checkpoint()), witnessed)
    }
}
