//! A bundle as a snapshot, so that every question can be asked of it.

use std::{cell::Cell, io, ops::Range, path::Path};

use deedbook_proto::{
    checkpoint::SignedCheckpoint,
    hash,
    v1::{Details, Header},
};
use deedbook_query::{
    Answer, Part, Query, QueryError, Question, Reader, Record, Scan, Scope, Snapshot, Stretch,
    Visit,
    export::Withheld,
    gate::{GateRow, StatusRow},
    governance::Governance,
    index::{IndexEntry, Manner, Tag, Term, Touch},
    text::counted,
    time,
};
use deedbook_store::LogView;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    GET_IT_AGAIN,
    check::{Checked, check},
};
use crate::{Error, Result};

pub(crate) struct Bundle {
    checked: Checked,
    index: Index,
    has_met_withheld: Cell<bool>,
}

#[derive(Default)]
struct Index {
    /// By record: its tag and its time.
    rows: Vec<(Tag, i64)>,
    postings: HashMap<Term, SmallVec<[u64; 2]>>,
    touches: HashMap<u64, Vec<Touch>>,
    stretches: Vec<Stretch>,
}

fn stream_of(header: &Header) -> u64 {
    let whole = hash::header(&[&header.key[..], &header.stream].concat());
    u64::from_le_bytes(std::array::from_fn(|at| whole[at]))
}

fn unreadable(error: io::Error) -> QueryError {
    QueryError::Unreadable(error.to_string())
}

impl Index {
    fn add(&mut self, record: &Record, parts: &[Vec<u8>]) {
        let (index, header) = (record.index, &record.header);
        let salted = parts.first().filter(|salted| !salted.is_empty());
        let details = salted.and_then(|salted| Details::from_salted(salted).ok());
        let entry = IndexEntry::of(header, || record.hash(), details.as_ref());
        self.rows.push((entry.tag, record.time()));
        for term in entry.terms {
            let posted = self.postings.entry(term).or_default();
            if posted.last() != Some(&index) {
                posted.push(index);
            }
        }
        if !entry.touches.is_empty() {
            self.touches.insert(index, entry.touches);
        }
        let (stream, first) = (stream_of(header), header.number);
        match self.stretches.last_mut() {
            Some(last) if (last.stream, last.first + last.count) == (stream, first) => {
                last.count += 1;
            }
            _ => self.stretches.push(Stretch { stream, first, index, count: 1 }),
        }
    }

    fn posted(&self, term: &Term) -> &[u64] {
        self.postings.get(term).map_or(&[], |posted| posted)
    }

    /// Those in `indexes` that have the scan's rarest term.
    fn candidates(
        &self,
        scan: &Scan,
        indexes: Range<u64>,
    ) -> Box<dyn DoubleEndedIterator<Item = u64> + '_> {
        match scan.terms.iter().map(|term| self.posted(term)).min_by_key(|posted| posted.len()) {
            None => Box::new(indexes),
            Some(posted) => {
                let below = &posted[..posted.partition_point(|index| *index < indexes.end)];
                let start = below.partition_point(|index| *index < indexes.start);
                Box::new(below[start..].iter().copied())
            }
        }
    }

    fn passes(&self, scan: &Scan, index: u64) -> bool {
        let (tag, time) = self.rows[index as usize];
        scan.tags.contains(tag)
            && scan.time.contains(&time)
            && scan.terms.iter().all(|term| self.posted(term).binary_search(&index).is_ok())
            && (scan.within.is_none() || self.touches.contains_key(&index))
    }
}

impl Bundle {
    /// Checks all of it first, so that no answer comes from a bundle that contradicts itself.
    pub fn open(path: &Path, progress: &dyn Fn(u64, u64)) -> Result<Self> {
        let mut index = Index::default();
        let checked = check(path, progress, &mut |record, parts| index.add(record, parts))?;
        let checked = checked.map_err(|fault| {
            Error::damaged(fault.after("the bundle fails")).at(path.display()).then(GET_IT_AGAIN)
        })?;
        index.stretches.sort_unstable();
        Ok(Self { checked, index, has_met_withheld: false.into() })
    }

    pub fn log(&self) -> LogView {
        self.checked.log()
    }

    /// Answers as of the export: a later clock would find results overdue that came after it.
    pub fn ask<Q: Question>(&self, query: &Query) -> Result<Answer<Q>> {
        let claim = self.checked.manifest.claim();
        self.has_met_withheld.set(false);
        let reader = Reader { snapshot: self, scope: &Scope::All, now: claim.time };
        let mut answer = Q::answer(reader, query)?;
        if self.has_met_withheld.get() && [GateRow::NAME, StatusRow::NAME].contains(&Q::NAME) {
            return Err(Error::unavailable(format!(
                "the evidence for this gate is partly withheld: the bundle has content only for {}",
                claim.filter
            ))
            .then("ask with that filter, or export all of the agent's actions"));
        }
        answer.completeness.hint(format!(
"this is the bundle's ledger of {} as of {:.0}; only `verify --bundle --trust` shows whose it is",
            counted(self.size(), "record"),
            time::timestamp(claim.time),
        ));
        if let Some(withheld) = self.withheld() {
            withheld.qualify(reader, query, &mut answer)?;
        }
        Ok(answer)
    }

    fn record(&self, index: u64) -> Result<Record, QueryError> {
        self.checked.catalogue.record(&self.checked.file, index).map_err(unreadable)
    }
}

impl Snapshot for Bundle {
    fn size(&self) -> u64 {
        self.checked.size()
    }

    fn governance(&self) -> &Governance {
        &self.checked.governance
    }

    fn checkpoint(&self) -> Option<SignedCheckpoint> {
        Some(self.checked.manifest.checkpoint().clone())
    }

    fn stretches(&self, visit: &mut dyn FnMut(Stretch)) -> Result<(), QueryError> {
        self.index.stretches.iter().copied().for_each(visit);
        Ok(())
    }

    fn damage(&self) -> Vec<String> {
        Vec::new()
    }

    fn withheld(&self) -> Option<&Withheld> {
        Some(&self.checked.withheld).filter(|withheld| !withheld.indexes.is_empty())
    }

    fn scan(&self, scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit) -> Result<(), QueryError> {
        let indexes = scan.indexes.start..scan.indexes.end.min(self.size());
        let mut found = self.index.candidates(scan, indexes);
        while let Some(index) = if scan.newest_first { found.next_back() } else { found.next() } {
            let is_due =
                self.index.passes(scan, index) && !scan.is_known.is_some_and(|knows| knows(index));
            if is_due && visit(self.record(index)?)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn part(&self, index: u64, number: usize) -> Result<Part, QueryError> {
        let Checked { catalogue, file, selection, .. } = &self.checked;
        Ok(match catalogue.part(file, index, number).map_err(unreadable)? {
            Some(salted) => Part::Salted(salted),
            None if index >= self.size() || selection.holds(&self.record(index)?) => Part::Absent,
            None => {
                self.has_met_withheld.set(true);
                Part::Withheld
            }
        })
    }

    fn touches(&self, index: u64, visit: &mut dyn FnMut(&str, Manner)) -> Result<(), QueryError> {
        for touch in self.index.touches.get(&index).into_iter().flatten() {
            visit(&touch.resource, touch.manner);
        }
        Ok(())
    }
}
