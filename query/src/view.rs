//! A snapshot as one reader may see it.

use std::{cell::RefCell, collections::BTreeSet, ops::ControlFlow};

use deedbook_proto::{
    Hash,
    v1::{Details, Role},
};
use serde::{Deserialize, Serialize};

use crate::{
    Part, QueryError, Record, Scan, Snapshot, Visit,
    governance::{Governance, Grade},
    index::{Manner, Tags, Term},
};

/// What became of a record's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ContentState {
    Present,
    Erased,
    Withheld,
    /// Gone or altered with no erasure record: damage.
    Missing,
}

/// Every answer reads through a view, so a reader's scope and a cursor's size hold for all of them.
pub struct View<'a> {
    snapshot: &'a dyn Snapshot,
    size: u64,
    agents: &'a [String],
    missing: RefCell<BTreeSet<u64>>,
}

impl<'a> View<'a> {
    /// Shows the records of `agents`, or of all agents if it is empty.
    pub fn new(snapshot: &'a dyn Snapshot, agents: &'a [String]) -> Self {
        Self { snapshot, size: snapshot.size(), agents, missing: RefCell::default() }
    }

    pub(crate) fn at(self, size: u64) -> Self {
        Self { size, ..self }
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn governance(&self) -> &'a Governance {
        self.snapshot.governance()
    }

    pub(crate) fn grade(&self, record: &Record) -> Grade {
        self.governance().grade(&record.header)
    }

    /// The snapshot's damage, and the content found missing through this view.
    pub(crate) fn damage(&self) -> Vec<String> {
        let mut damage = self.snapshot.damage();
        let missing = self.missing.borrow();
        if let Some(first) = missing.first() {
            damage.push(format!(
                "the content of {} record(s) is missing or altered, first at index {first}",
                missing.len()
            ));
        }
        damage
    }

    pub(crate) fn scan(
        &self,
        mut scan: Scan,
        mut visit: impl FnMut(Record) -> Visit,
    ) -> Result<(), QueryError> {
        scan.indexes.end = scan.indexes.end.min(self.size);
        if scan.tags == Tags::ALL {
            scan.tags = Tags::ABOUT_AGENTS;
        }
        self.snapshot.scan(&scan, &mut |record| {
            let in_scope = self.agents.is_empty() || self.agents.contains(&record.header.agent);
            match in_scope && !record.header.is_governance() {
                true => visit(record),
                false => Ok(ControlFlow::Continue(())),
            }
        })
    }

    /// The first `most` records of a scan that are `wanted`.
    pub(crate) fn collect(
        &self,
        scan: Scan,
        most: usize,
        wanted: impl Fn(&Record) -> bool,
    ) -> Result<Vec<Record>, QueryError> {
        let mut records = Vec::new();
        self.scan(scan, |record| {
            if wanted(&record) {
                records.push(record);
            }
            Ok(if records.len() < most {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })?;
        Ok(records)
    }

    /// A context record or an imported command, by the hash that cites it.
    pub(crate) fn cited(&self, hash: &[u8]) -> Result<Option<Record>, QueryError> {
        Ok(self
            .collect(Scan::terms(&[Term::header_hash(hash)]), 1, |record| record.hash() == hash)?
            .pop())
    }

    /// The header hash of the record that an importer made from this source event.
    pub fn imported(&self, source: &[u8]) -> Result<Option<Hash>, QueryError> {
        // Any key can write a source digest, and must not be able to keep an event out with it.
        let is_import = |record: &Record| {
            let key = record.key().and_then(|key| self.governance().key(key));
            record.header.source == source && key.is_some_and(|key| key.role() == Role::Importer)
        };
        Ok(self
            .collect(Scan::terms(&[Term::source(source)]), 1, is_import)?
            .first()
            .map(Record::hash))
    }

    /// Empty details stand in for those that are not present.
    pub(crate) fn details(&self, record: &Record) -> Result<(Details, ContentState), QueryError> {
        let absent = |state| Ok((Details::default(), state));
        if record.header.commitments.is_empty() {
            return absent(ContentState::Present);
        }
        if self.governance().is_erased(record.index, &record.header, 0) {
            return absent(ContentState::Erased);
        }
        let details = match self.snapshot.part(record.index, 0)? {
            Part::Withheld => return absent(ContentState::Withheld),
            Part::Salted(salted) if record.header.commits_to(0, &salted) => {
                Details::from_salted(&salted).ok()
            }
            Part::Salted(_) | Part::Absent => None,
        };
        details.map(|details| Ok((details, ContentState::Present))).unwrap_or_else(|| {
            self.missing.borrow_mut().insert(record.index);
            absent(ContentState::Missing)
        })
    }

    pub(crate) fn touches(
        &self,
        record: &Record,
        mut visit: impl FnMut(&str, Manner),
    ) -> Result<(), QueryError> {
        if self.governance().is_erased(record.index, &record.header, 0) {
            return Ok(());
        }
        self.snapshot.touches(record.index, &mut visit)
    }
}
