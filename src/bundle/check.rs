//! Checking that a bundle agrees with itself: its batches, its checkpoint and its filter. All of it
//! is by the bundle's own keys, so it means something only once the manifest's signer is trusted.

use std::{fmt::Display, fs::File, io, path::Path};

use deedbook_proto::{Hash, checkpoint::Checkpoint, tree, v1::Kind};
use deedbook_query::{
    ActionRef, Record,
    export::{Criteria, Selection, Withheld},
    governance::Governance,
};
use deedbook_store::{
    LogView,
    fault::{Fault, Rule},
};

use super::{
    catalogue::Catalogue,
    layout::{Cursor, Version},
    replay::{Met, Replay, Stop, fault, reading},
};
use crate::{
    Result,
    manifest::{Format, SignedManifest},
};

/// A bundle whose parts all agree.
pub(crate) struct Checked {
    pub manifest: SignedManifest,
    pub governance: Governance,
    pub withheld: Withheld,
    /// How many governance records an excerpt restates.
    pub restated: u64,
    pub(super) version: Version,
    pub(super) file: File,
    pub(super) catalogue: Catalogue,
    selection: Selection,
    leaf_hashes: Vec<Hash>,
}

/// Whether a bundle must carry a record's content, as far as that is not erased.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Required,
    Optional,
    Forbidden,
}

fn of_whole(rule: Rule, what: impl Display) -> Stop {
    Stop::Fault(Fault::of_whole(rule, what))
}

/// Checks the bundle at `path`. An error means that it could not be read.
pub(crate) fn check(path: &Path, progress: &dyn Fn(u64, u64)) -> Result<Result<Checked, Fault>> {
    check_visiting(path, progress, &mut |_| ())
}

/// As [`check`], and `visit` hears each record.
pub(super) fn check_visiting(
    path: &Path,
    progress: &dyn Fn(u64, u64),
    visit: &mut dyn FnMut(Met),
) -> Result<Result<Checked, Fault>> {
    match check_all(Cursor::open(path)?, progress, visit) {
        Ok(checked) => Ok(Ok(checked)),
        Err(Stop::Fault(fault)) => Ok(Err(fault)),
        Err(Stop::Error(error)) => Err(error.at(path.display())),
    }
}

fn check_all(
    mut cursor: Cursor,
    progress: &dyn Fn(u64, u64),
    visit: &mut dyn FnMut(Met),
) -> Result<Checked, Stop> {
    let manifest = cursor.take_manifest().map_err(|error| match error.kind() {
        io::ErrorKind::InvalidData => of_whole(Rule::Checksum, error),
        _ => Stop::Error(error.into()),
    })?;
    let version = cursor.version;
    let size = manifest.checkpoint().claim().size;
    let filter = manifest.claim().filter.clone();
    let is_excerpt = version != Version::First && manifest.claim().excerpt;
    if is_excerpt && !filter.names_any() {
        return Err(of_whole(Rule::Content, "it is an excerpt, and names no agent or run"));
    }
    let mut selection =
        Selection::new(filter.clone(), version.period_rule(), manifest.claim().time);
    let mut select_and_visit = |met: Met| {
        if let Some((record, _)) = met.shown {
            selection.follow_clock(record);
        }
        match met.shown {
            Some((record, _)) if !filter.asks_of_content() => selection.meet(record),
            Some((record, parts)) if parts.iter().any(|part| !part.is_empty()) => {
                selection.choose(&record.header);
            }
            _ => {}
        }
        visit(met);
    };
    let mut replay = Replay::new(cursor, is_excerpt, &mut select_and_visit);
    while replay.cursor.offset < replay.cursor.end {
        replay.step()?;
        progress(replay.catalogue.size(), size);
    }
    let Replay { cursor, governance, catalogue, leaf_hashes, restated, .. } = replay;
    let held = catalogue.size();
    let Some(governance) = governance.filter(|_| held == size) else {
        let what = format!("the checkpoint covers {size} records, and the bundle has {held}");
        return Err(fault(held.min(size), Rule::Order, what));
    };
    let bytes = cursor.offset;
    let (file, sha256) = cursor.finish();
    if !filter.asks_of_content() {
        for index in selection.take_met_too_early().into_iter().flatten() {
            let record = catalogue.record(&file, index).map_err(|it| Stop::Error(it.into()))?;
            if let Some(record) = record {
                selection.meet(&record);
            }
        }
    }
    let mut checked = Checked {
        manifest,
        governance,
        withheld: Withheld { filter, indexes: Vec::new(), is_excerpt },
        restated,
        version,
        file,
        catalogue,
        selection,
        leaf_hashes,
    };
    checked.check_checkpoint()?;
    checked.withheld.indexes = checked.check_selection()?;
    let claim = checked.manifest.claim();
    if claim.format != Format::Bundle || claim.bytes != bytes || claim.sha256 != sha256 {
        return Err(of_whole(Rule::Checksum, "the manifest is that of another file"));
    }
    Ok(checked)
}

impl Checked {
    /// How many records its checkpoint covers.
    pub fn size(&self) -> u64 {
        self.catalogue.size()
    }

    /// The log keys and checkpoints that the bundle states.
    pub fn log(&self) -> LogView {
        let witnessed = self.manifest.claim().witnessed.clone();
        LogView::new(&self.governance, Some(self.manifest.checkpoint()), witnessed)
    }

    /// Whether the bundle begins with the tree that `checkpoint` describes, whoever signed that.
    pub fn contains(&self, checkpoint: &Checkpoint) -> bool {
        let leaves =
            usize::try_from(checkpoint.size).ok().and_then(|it| self.leaf_hashes.get(..it));
        leaves.is_some_and(|leaves| tree::root_of(leaves) == checkpoint.root)
    }

    /// Whether a part that the bundle lacks was kept out of it, rather than erased.
    pub(super) fn withholds(&self, record: &Record) -> bool {
        self.content_of(record) != Content::Required
    }

    fn content_of(&self, record: &Record) -> Content {
        let header = &record.header;
        if !header.is_governance() {
            return if self.selection.holds(record) {
                Content::Required
            } else {
                Content::Forbidden
            };
        }
        let is_of_everything = self.withheld.filter == Criteria::default();
        match header.kind() {
            Kind::Export => Content::Forbidden,
            Kind::Policy => Content::Required,
            _ if self.version == Version::First || is_of_everything => Content::Required,
            _ => Content::Optional,
        }
    }

    fn check_checkpoint(&self) -> Result<(), Stop> {
        if !self.contains(self.manifest.checkpoint().claim()) {
            return Err(of_whole(
                Rule::Checkpoint,
                "the records do not give the checkpoint's root",
            ));
        }
        if !self.manifest.is_signed_by(self.governance.log_key()) {
            let what =
                "the log key that the records name did not sign the checkpoint and the manifest";
            return Err(of_whole(Rule::Checkpoint, what));
        }
        Ok(())
    }

    /// Checks that the bundle carries what its filter selects and no more. Returns the records about
    /// agents whose content only the filter keeps out.
    fn check_selection(&self) -> Result<Vec<u64>, Stop> {
        let mut withheld = Vec::new();
        for index in 0..self.size() {
            let record = self.catalogue.record(&self.file, index).map_err(reading(index))?;
            let Some(record) = record else { continue };
            let content = self.content_of(&record);
            self.check_parts(&record, content)?;
            let header = &record.header;
            let is_kept = |number| !self.governance.is_erased(index, header, number);
            let has_content = (0..header.commitments.len()).any(is_kept);
            if has_content && content == Content::Forbidden && !header.is_governance() {
                withheld.push(index);
            }
        }
        let stated = self.manifest.claim().rows;
        let found = self.selection.actions();
        if stated != found {
            let what = format!("the manifest counts {stated} actions, and there are {found}");
            return Err(of_whole(Rule::Content, what));
        }
        Ok(withheld)
    }

    fn check_parts(&self, record: &Record, content: Content) -> Result<(), Stop> {
        let Record { index, header, .. } = record;
        for (number, length) in self.catalogue.part_lengths(*index).iter().enumerate() {
            let is_erased = self.governance.is_erased(*index, header, number);
            let is_there = *length > 0;
            let what = if is_there && (is_erased || content == Content::Forbidden) {
                "is there, though it was erased or the filter does not select it"
            } else if !is_there && !is_erased && content == Content::Required {
                "is left out, though the filter selects it and it was not erased"
            } else {
                continue;
            };
            let about = if header.is_governance() {
                "the ledger's governance".to_owned()
            } else {
                ActionRef::of(header).to_string()
            };
            let what = format!("content part {number}, about {about}, {what}");
            return Err(fault(*index, Rule::Content, what));
        }
        Ok(())
    }
}
