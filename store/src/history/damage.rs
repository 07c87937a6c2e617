//! What damage a history has met, and whether the ledger may take new records in spite of it.

use std::{io, ops::ControlFlow};

use deedbook_proto::{
    error::Result,
    v1::{Kind, Outcome},
};
use deedbook_query::{
    Scan,
    index::{Tags, Term},
};

use super::History;
use crate::{
    disk::found,
    fault::{Fault, Rule},
    index::{
        sealed::Sealed,
        table::{SEGMENT_RECORDS_MAX, Table},
    },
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
            if fault.rule == Rule::Governance || !is_sealed || !self.has_all_governance(segment)? {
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

    /// For each term, whether a record that has it is stored but damaged, as far as has been met.
    pub(crate) fn find_damaged(&self, terms: &[Term]) -> io::Result<Vec<bool>> {
        let mut are_damaged = vec![false; terms.len()];
        if terms.is_empty() {
            return Ok(are_damaged);
        }
        for stored in self.indexes_of_damaged()? {
            for (term, is_damaged) in terms.iter().zip(&mut are_damaged) {
                *is_damaged |= self.has_unreadable(&stored, &Scan::terms(&[*term]))?;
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

/// The fault of a content part that does not match its commitment.
pub(super) fn altered_part(index: u64, part: usize) -> Fault {
    let what = format!("content part {part} is missing or altered, with no erasure record");
    Fault::new(index, Rule::Content, what)
}
