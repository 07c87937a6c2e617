//! A bundle as a snapshot, so that every question can be asked of it.

use std::{
    io,
    ops::Range,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use deedbook_proto::{
    checkpoint::{Checkpoint, SignedCheckpoint},
    hash,
    v1::{Details, Kind},
};
use deedbook_query::{
    Answer, Part, Query, QueryError, Question, Reader, Record, Scan, Scope, Snapshot, Stretch,
    Visit,
    export::{PeriodRule, Withheld},
    gate::{GateRow, ReplayRow, StatusRow},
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
    check::{Checked, check_visiting},
    layout::Head,
    replay::Met,
};
use crate::{Error, ErrorKind, Result, manifest::SignedManifest};

/// A checked bundle, with an index of its records in memory.
pub(crate) struct Bundle {
    checked: Checked,
    index: Index,
    /// Whether the question in hand has asked for withheld content of a record about an agent.
    has_met_withheld: AtomicBool,
    /// Whether it has asked for a withheld reason.
    has_met_withheld_reason: AtomicBool,
}

#[derive(Default)]
struct Index {
    /// Each record's tag and time, unless it is hidden.
    rows: Vec<Option<(Tag, i64)>>,
    postings: HashMap<Term, SmallVec<[u64; 2]>>,
    touches: HashMap<u64, Vec<Touch>>,
    stretches: Vec<Stretch>,
}

fn stream_of(head: &Head) -> u64 {
    let whole = hash::header(&[head.envelope.key.0, head.envelope.stream.0].concat());
    u64::from_le_bytes(std::array::from_fn(|at| whole[at]))
}

fn unreadable(error: io::Error) -> QueryError {
    QueryError::Unreadable(error.to_string())
}

impl Index {
    fn add(&mut self, Met { index, head, position, shown }: Met) {
        let stream = stream_of(head);
        let number = head.envelope.first + position as u64;
        match self.stretches.last_mut() {
            Some(last)
                if last.stream == stream
                    && last.first + last.count == number
                    && last.index + last.count == index =>
            {
                last.count += 1;
            }
            _ => self.stretches.push(Stretch { stream, first: number, index, count: 1 }),
        }
        if let Some((record, parts)) = shown {
            self.add_shown(record, parts);
        }
    }

    fn add_shown(&mut self, record: &Record, parts: &[Vec<u8>]) {
        let index = record.index;
        let salted = parts.first().filter(|salted| !salted.is_empty());
        let details = salted.and_then(|salted| Details::from_salted(salted).ok());
        let entry = IndexEntry::of(&record.header, || record.hash(), details.as_ref());
        self.rows.resize(index as usize, None);
        self.rows.push(Some((entry.tag, record.time())));
        for term in entry.terms {
            let posted = self.postings.entry(term).or_default();
            if posted.last() != Some(&index) {
                posted.push(index);
            }
        }
        if !entry.touches.is_empty() {
            self.touches.insert(index, entry.touches);
        }
    }

    fn posted(&self, term: &Term) -> &[u64] {
        self.postings.get(term).map_or(&[], |posted| posted)
    }

    /// The records in `indexes` that have the scan's rarest term.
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
        let Some(Some((tag, time))) = self.rows.get(index as usize).copied() else { return false };
        scan.tags.contains(tag)
            && scan.time.contains(&time)
            && scan.terms.iter().all(|term| self.posted(term).binary_search(&index).is_ok())
            && (scan.within.is_none() || self.touches.contains_key(&index))
    }
}

impl Bundle {
    /// Opens a bundle. It checks all of it first, so that no answer comes from a bundle that contradicts itself.
    pub fn open(path: &Path, progress: &dyn Fn(u64, u64)) -> Result<Self> {
        let mut index = Index::default();
        let checked = check_visiting(path, progress, &mut |met| index.add(met))?;
        let checked = checked.map_err(|fault| {
            Error::damaged(fault.after("the bundle fails")).at(path.display()).then(GET_IT_AGAIN)
        })?;
        index.stretches.sort_unstable();
        Ok(Self {
            checked,
            index,
            has_met_withheld: AtomicBool::default(),
            has_met_withheld_reason: AtomicBool::default(),
        })
    }

    pub fn log(&self) -> LogView {
        self.checked.log()
    }

    /// Whether the bundle begins with the tree that `checkpoint` describes.
    pub fn contains(&self, checkpoint: &Checkpoint) -> bool {
        self.checked.contains(checkpoint)
    }

    pub fn manifest(&self) -> &SignedManifest {
        &self.checked.manifest
    }

    /// The rule by which its period selected its actions.
    pub fn period_rule(&self) -> PeriodRule {
        self.checked.version.period_rule()
    }

    /// Reads as of the export: a later clock would find results overdue that came after it.
    pub fn reader(&self) -> Reader<'_> {
        Reader { snapshot: self, scope: &Scope::All, now: self.manifest().claim().time }
    }

    /// Answers a question, and says if what the bundle withholds bears on it.
    pub fn ask<Q: Question>(&self, query: &Query) -> Result<Answer<Q>> {
        let claim = self.manifest().claim();
        self.has_met_withheld.store(false, Relaxed);
        self.has_met_withheld_reason.store(false, Relaxed);
        let reader = self.reader();
        let mut answer =
            Q::answer(reader, query).map_err(|error| self.qualify(error.into(), query))?;
        if self.has_met_withheld_reason.load(Relaxed) {
            Withheld::qualify_for_reason(&mut answer);
        }
        let withheld = &self.checked.withheld;
        let hides_other_runs = withheld.is_excerpt && withheld.filter.run.is_some();
        let lacks_evidence = match Q::NAME {
            GateRow::NAME => self.has_met_withheld.load(Relaxed) || withheld.hides_part_of(query),
            StatusRow::NAME => self.has_met_withheld.load(Relaxed) || hides_other_runs,
            ReplayRow::NAME => hides_other_runs,
            _ => false,
        };
        if lacks_evidence {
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

    /// Turns "not found" into "cannot tell", where an excerpt may hide what was asked for.
    fn qualify(&self, error: Error, query: &Query) -> Error {
        let withheld = &self.checked.withheld;
        if error.kind() != ErrorKind::NotFound || !withheld.hides_part_of(query) {
            return error;
        }
        Error::unavailable(format!("cannot tell: {error}, but {}", withheld.note()))
            .then("ask for a wider export")
    }

    fn record(&self, index: u64) -> Result<Option<Record>, QueryError> {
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
        Some(&self.checked.withheld)
            .filter(|withheld| withheld.is_excerpt || !withheld.indexes.is_empty())
    }

    fn scan(&self, scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit) -> Result<(), QueryError> {
        let indexes = scan.indexes.start..scan.indexes.end.min(self.size());
        let mut found = self.index.candidates(scan, indexes);
        while let Some(index) = if scan.newest_first { found.next_back() } else { found.next() } {
            let is_due =
                self.index.passes(scan, index) && !scan.is_known.is_some_and(|knows| knows(index));
            if is_due
                && let Some(record) = self.record(index)?
                && visit(record)?.is_break()
            {
                break;
            }
        }
        Ok(())
    }

    fn part(&self, index: u64, number: usize) -> Result<Part, QueryError> {
        let Checked { catalogue, file, .. } = &self.checked;
        if let Some(salted) = catalogue.part(file, index, number).map_err(unreadable)? {
            return Ok(Part::Salted(salted));
        }
        let Some(record) = self.record(index)?.filter(|record| self.checked.withholds(record))
        else {
            return Ok(Part::Absent);
        };
        if !record.header.is_governance() {
            self.has_met_withheld.store(true, Relaxed);
        } else if record.header.kind() != Kind::Export && number < record.header.commitments.len() {
            self.has_met_withheld_reason.store(true, Relaxed);
        }
        Ok(Part::Withheld)
    }

    fn touches(&self, index: u64, visit: &mut dyn FnMut(&str, Manner)) -> Result<(), QueryError> {
        for touch in self.index.touches.get(&index).into_iter().flatten() {
            visit(&touch.resource, touch.manner);
        }
        Ok(())
    }
}
