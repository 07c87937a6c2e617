//! What damage a history has met, and whether the ledger may take new records in spite of it.

use std::{
    io,
    ops::{ControlFlow, Range},
};

use bytes::Bytes;
use deedbook_proto::{
    Hash,
    error::Result,
    v1::{ActionId, Kind, Outcome},
};
use deedbook_query::{
    Scan, Scope, View,
    index::{Tags, Term},
};
use foldhash::HashSet;

use super::History;
use crate::{
    disk::found,
    fault::{Fault, Rule},
    index::{
        sealed::Sealed,
        table::{SEGMENT_RECORDS_MAX, Table},
    },
    log::names::log_name,
    segment::Segment,
};

impl History {
    /// The damage met so far, at most one fault of each sort for each segment.
    pub fn faults(&self) -> Vec<Fault> {
        let mut faults = Vec::new();
        for segment in self.records.segments.iter() {
            let flaws = segment.flaws.lock().clone();
            faults.extend(flaws.fault);
            faults.extend(self.unexplained(&flaws.missing));
        }
        faults
    }

    /// The first damage that this process has met, counting content that a question found altered.
    pub fn first_damage(&self) -> Option<Fault> {
        self.faults().into_iter().next().or_else(|| self.files().altered_content.lock().clone())
    }

    /// Fails if damage has been met, for an answer that would be wrong if it had missed a record.
    pub fn require_undamaged(&self) -> Result<()> {
        match self.faults().into_iter().next() {
            Some(fault) => Err(fault.into()),
            None => Ok(()),
        }
    }

    /// The first of these parts that is gone with no erasure record.
    pub(crate) fn unexplained(&self, missing: &[(u64, Vec<usize>)]) -> Option<Fault> {
        missing.iter().find_map(|(index, parts)| {
            let header = match self.records.header(*index) {
                Ok(header) => header.unwrap_or_default(),
                Err(error) => {
                    let what = format!("cannot tell whether its content was erased: {error}");
                    return Some(Fault::new(*index, Rule::Content, what));
                }
            };
            let part =
                parts.iter().find(|part| !self.governance.is_erased(*index, &header, **part))?;
            Some(altered_part(*index, *part))
        })
    }

    /// The first content in the tail that is gone with no erasure record.
    pub(crate) fn altered_in_tail(&self) -> Option<Fault> {
        let missing = self.records.tail().flaws.lock().missing.clone();
        self.unexplained(&missing)
    }

    /// The first fault that may have taken a governance record. Without that record the ledger
    /// would take a revoked key for valid, or erased content for kept.
    pub(crate) fn fault_in_governance(&self) -> io::Result<Option<Fault>> {
        for segment in self.records.segments.iter() {
            let Some(fault) = segment.flaws.lock().fault.clone() else { continue };
            let is_sealed = segment.first < self.tail_start();
            if fault.rule == Rule::Governance || !is_sealed {
                return Ok(Some(fault));
            }
            let is_carried_over =
                || self.records.carryover().is_some_and(|it| segment.first < it.end);
            if !self.has_all_governance(segment)? && !is_carried_over() {
                return Ok(Some(fault));
            }
        }
        Ok(None)
    }

    /// Whether the index that was stored before a segment's damage has a copy of its governance
    /// records, or lists none that is unreadable now.
    fn has_all_governance(&self, segment: &Segment) -> io::Result<bool> {
        let Some(index) = found(segment.files.index(segment.first))? else { return Ok(false) };
        let next = self.records.segments.iter().find(|next| next.first > segment.first);
        match &index.summary {
            Some(summary) if Some(summary.end) != next.map(|next| next.first) => return Ok(false),
            Some(summary) if !summary.has_governance => return Ok(true),
            _ => {}
        }
        let Some(stored) = Sealed::open_under_any_rules(index.file.map()?) else {
            return Ok(false);
        };
        Ok(stored.governance_records().is_some()
            || !self.has_unreadable(&stored, &Scan::terms(&[Term::governance()]))?)
    }

    /// Whether a record that this index gives for `scan` cannot be read.
    fn has_unreadable(&self, stored: &Sealed, scan: &Scan) -> io::Result<bool> {
        for ordinal in stored.select(scan, 0..SEGMENT_RECORDS_MAX) {
            if self.records.header(stored.summary.first + u64::from(ordinal))?.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The stored index of each segment in whose log damage has been met.
    fn indexes_of_damaged(&self) -> io::Result<Vec<Sealed>> {
        let mut indexes = Vec::new();
        for segment in self.records.segments.iter() {
            let is_damaged = segment.flaws.lock().fault.is_some();
            if is_damaged && let Some(index) = found(segment.files.index(segment.first))? {
                indexes.extend(Sealed::open_under_any_rules(index.file.map()?));
            }
        }
        Ok(indexes)
    }

    /// The indexes of each sealed segment whose log is damaged, and whose index is lost too.
    fn damaged_without_index(&self) -> io::Result<Vec<Range<u64>>> {
        let indexes = self.indexes_of_damaged()?;
        let has_index = |held: &Range<u64>| {
            indexes.iter().any(|index| (index.summary.first..index.summary.end) == *held)
        };
        let damaged = self.records.damaged_sealed().map(|(_, held)| held);
        Ok(damaged.filter(|held| !has_index(held)).collect())
    }

    /// The time up to which a new event of these runs may repeat a record that is lost with its
    /// index. Nothing then tells the two apart.
    pub(crate) fn doubted_until(&self, runs: &[ActionId]) -> Result<Option<i64>> {
        let mut until = None;
        for held in self.damaged_without_index()? {
            if let Some(carryover) = self.records.carryover()
                && runs.iter().any(|ids| carryover.imported_runs.contains(&Term::run(&ids.run).0))
            {
                let next = View::new(self, &Scope::All).record(held.end)?;
                until = until.max(Some(next.map_or(carryover.time, |next| next.ledger_time)));
            }
            // What was erased must not return in any run, such as a fork.
            for erasure in self.governance.erasures().filter(|it| it.index > held.start) {
                let mut covers_loss = !erasure.body.runs.is_empty();
                for erased in &erasure.body.parts {
                    let end = held.end.min(erased.index + erased.following + 1);
                    for index in held.start.max(erased.index)..end {
                        covers_loss = covers_loss || self.records.header(index)?.is_none();
                    }
                }
                if covers_loss {
                    until = until.max(Some(erasure.time));
                }
            }
        }
        Ok(until)
    }

    /// For each source, whether a record that has it is stored but damaged, as far as has been met.
    pub(crate) fn find_damaged(&self, sources: &[Bytes]) -> io::Result<Vec<bool>> {
        let mut are_damaged = vec![false; sources.len()];
        if sources.is_empty() {
            return Ok(are_damaged);
        }
        for held in self.damaged_without_index()? {
            let log = self.files().disk.read(&log_name(held.start))?.unwrap_or_default();
            let legible = legible_sources(&log);
            for (source, is_damaged) in sources.iter().zip(&mut are_damaged) {
                *is_damaged |= legible.contains(&source[..]);
            }
        }
        for stored in self.indexes_of_damaged()? {
            for (source, is_damaged) in sources.iter().zip(&mut are_damaged) {
                *is_damaged |=
                    self.has_unreadable(&stored, &Scan::terms(&[Term::source(source)]))?;
            }
        }
        Ok(are_damaged)
    }

    /// Fails if damage has been met that may hide a denial in this run, or the plan that one denied.
    pub(crate) fn require_denials_undamaged(&self, run: &str) -> Result<()> {
        let Err(damage) = self.require_undamaged() else { return Ok(()) };
        let terms = [Term::run(run)];
        let mut decisions = Scan::terms(&terms);
        decisions.tags = Tags::of(&[Kind::Approval]);
        let mut is_in_doubt = self.fault_in_governance()?.is_some();
        self.records.scan(&decisions, &mut |record| {
            is_in_doubt |= record.header.outcome() == Outcome::Denied;
            Ok(ControlFlow::Continue(()))
        })?;
        for stored in self.indexes_of_damaged()? {
            is_in_doubt |= self.has_unreadable(&stored, &decisions)?;
        }
        if is_in_doubt { Err(damage) } else { Ok(()) }
    }
}

/// The source digests in a log's bytes, whether or not the frames around them can be read.
fn legible_sources(log: &[u8]) -> HashSet<&[u8]> {
    /// The tag and the length of a header's field `source`.
    const FIELD_START: [u8; 3] = [0xca, 0x01, 32];
    let fields = log.windows(FIELD_START.len() + size_of::<Hash>());
    fields.filter_map(|field| field.strip_prefix(&FIELD_START)).collect()
}

/// The fault of a content part that does not match its commitment.
pub(super) fn altered_part(index: u64, part: usize) -> Fault {
    let what = format!("content part {part} is missing or altered, with no erasure record");
    Fault::new(index, Rule::Content, what)
}
