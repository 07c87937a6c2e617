//! A snapshot as one reader may see it.

mod fork;

use std::{
    borrow::Cow,
    cell::{Cell, RefCell},
    collections::BTreeSet,
    ops::ControlFlow,
    rc::Rc,
};

use bytes::Bytes;
use deedbook_proto::{
    Word,
    checkpoint::SignedCheckpoint,
    v1::{Details, Role, details::Body},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::fork::Absences;
use crate::{
    engine::{
        details_cache::DetailsCache,
        run_choice::RunChoice,
        snapshot::{Part, Snapshot, Stretch},
    },
    error::QueryError,
    model::{
        governance::{Governance, Grade, Key, PolicySet},
        index::{Manner, Tags, Term},
        origin::Origin,
        policy::Policy,
        record::Record,
        scan::{Scan, Visit},
        scope::Scope,
    },
};

/// What became of a record's content: it is `present`, was `erased`, is `masked` (erased, with a
/// copy that lacks only some words), is `withheld` from a bundle, or is `missing`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "a doc comment on a plain value changes the published schema")]
pub enum ContentState {
    Present,
    Erased,
    Withheld,
    /// Gone or altered with no erasure record: damage.
    Missing,
    Masked,
}

impl Word for ContentState {
    const WORDS: &'static [(Self, &'static str)] = &[
        (Self::Present, "present"),
        (Self::Erased, "erased"),
        (Self::Withheld, "withheld"),
        (Self::Missing, "missing"),
        (Self::Masked, "masked"),
    ];
}

/// A snapshot, limited to a reader's scope and a size.
///
/// Every answer reads through one, so those limits hold for all of them.
pub struct View<'a> {
    snapshot: &'a dyn Snapshot,
    governance: Cow<'a, Governance>,
    size: u64,
    scope: &'a Scope,
    /// Set if the scope or the question leaves out the runs of some people or machines.
    runs: Option<RunChoice>,
    missing: Rc<RefCell<BTreeSet<u64>>>,
    has_met_absent: Cell<bool>,
    erasures_met: RefCell<BTreeSet<u64>>,
    /// Whether its own governance, and not the snapshot's, says what is erased.
    is_supposing: bool,
    recent: RefCell<DetailsCache>,
}

impl<'a> View<'a> {
    /// Shows the records of the agents in `scope`.
    pub fn new(snapshot: &'a dyn Snapshot, scope: &'a Scope) -> Self {
        let governance = Cow::Borrowed(snapshot.governance());
        let size = snapshot.size();
        Self {
            snapshot,
            governance,
            size,
            scope,
            runs: RunChoice::new(scope.person(), Origin::default()),
            missing: Rc::default(),
            has_met_absent: false.into(),
            erasures_met: RefCell::default(),
            is_supposing: false,
            recent: RefCell::default(),
        }
    }

    /// Hides later records. What governance has since said of the earlier ones still holds.
    pub(crate) fn at(self, size: u64) -> Self {
        Self { size, ..self }
    }

    /// Hides the runs that lack anything which `wanted` states.
    pub(crate) fn of_origin(self, wanted: Origin) -> Self {
        Self { runs: RunChoice::new(self.scope.person(), wanted), ..self }
    }

    /// How many runs [`View::of_origin`] has hidden only as their origin is erased or withheld.
    pub(crate) fn runs_of_unknown_origin(&self) -> u64 {
        self.runs.as_ref().map_or(0, RunChoice::unknown)
    }

    /// The ledger as it was at `size` records, with the governance of that time.
    pub(crate) fn as_of(&self, size: u64) -> Result<View<'a>, QueryError> {
        let size = size.min(self.size);
        let terms = [Term::governance()];
        let mut folded: Option<Governance> = None;
        self.snapshot.scan(&Scan { indexes: 0..size, ..Scan::terms(&terms) }, &mut |record| {
            if record.header.is_governance() {
                let Record { index, header, ledger_time, .. } = &record;
                let next = match &folded {
                    None => Governance::genesis(header),
                    Some(before) => before.after(*index, header, *ledger_time),
                };
                let unreadable =
                    |denial| QueryError::Unreadable(format!("record {index}: {denial}"));
                folded = Some(next.map_err(unreadable)?);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let governance =
            folded.ok_or_else(|| QueryError::BadQuery("a ledger is never empty".into()))?;
        let governance = Cow::Owned(governance);
        let missing = self.missing.clone();
        Ok(View { governance, missing, size, ..View::new(self.snapshot, self.scope) })
    }

    /// Widens the view to all agents, for a check whose verdict must be the same for every reader.
    /// Of what it finds, only indexes may be shown.
    pub(crate) fn unscoped(&self) -> View<'_> {
        let governance = Cow::Borrowed(&*self.governance);
        let missing = self.missing.clone();
        let size = self.size;
        let is_supposing = self.is_supposing;
        View { governance, missing, size, is_supposing, ..View::new(self.snapshot, &Scope::All) }
    }

    /// The whole snapshot, whatever this view's size and scope.
    pub(crate) fn latest(&self) -> View<'_> {
        View::new(self.snapshot, &Scope::All)
    }

    /// The ledger as it would read after an erasure.
    pub(crate) fn supposing(&self, erasure: &deedbook_proto::v1::Erasure) -> View<'_> {
        let governance = Cow::Owned(self.governance.supposing(self.size, erasure));
        View { governance, is_supposing: true, ..self.unscoped() }
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn governance(&self) -> &Governance {
        &self.governance
    }

    pub(crate) fn checkpoint(&self) -> Option<SignedCheckpoint> {
        self.snapshot.checkpoint()
    }

    pub(crate) fn grade(&self, record: &Record) -> Grade {
        self.governance.grade(&record.header)
    }

    /// Whether an importer made a record from a hook's event, a transcript or a span.
    pub(crate) fn is_reported(&self, record: &Record) -> bool {
        !record.header.source.is_empty() && self.grade(record) == Grade::Imported
    }

    pub(crate) fn signer(&self, record: &Record) -> Option<&Key> {
        self.governance.key(record.key()?)
    }

    pub(crate) fn principal(&self, record: &Record) -> &str {
        self.signer(record).map_or("unknown", |key| &key.enrolment().principal)
    }

    /// The agents that the reader may see.
    pub(crate) fn scope(&self) -> &Scope {
        self.scope
    }

    pub(crate) fn may_see_agent(&self, agent: &str) -> bool {
        self.scope.covers(agent)
    }

    /// Whether the view shows a record. One whose run cannot be read is hidden.
    pub(crate) fn may_see(&self, record: &Record) -> bool {
        self.shows(record).unwrap_or(false)
    }

    fn shows(&self, Record { header, .. }: &Record) -> Result<bool, QueryError> {
        match &self.runs {
            _ if !self.may_see_agent(&header.agent) => Ok(false),
            None => Ok(true),
            Some(runs) => runs.has(header, || self.unscoped().origin(&header.agent, &header.run)),
        }
    }

    /// Any record, whatever the reader's scope.
    pub fn record(&self, index: u64) -> Result<Option<Record>, QueryError> {
        let indexes = index..self.size.min(index.saturating_add(1));
        let mut found = None;
        self.snapshot.scan(&Scan { indexes, ..Scan::terms(&[]) }, &mut |record| {
            found = Some(record);
            Ok(ControlFlow::Break(()))
        })?;
        Ok(found)
    }

    pub(crate) fn stretches(&self, mut visit: impl FnMut(Stretch)) -> Result<(), QueryError> {
        self.snapshot.stretches(&mut |stretch| {
            if let count @ 1.. = stretch.count.min(self.size.saturating_sub(stretch.index)) {
                visit(Stretch { count, ..stretch });
            }
        })
    }

    /// The record with the highest number in the stream of `record`, whatever the reader's scope.
    pub(crate) fn last_of_stream(&self, record: &Record) -> Result<Option<Record>, QueryError> {
        let mut last = None;
        self.snapshot.stretches_from(record, &mut |stretch| {
            if let count @ 1.. = stretch.count.min(self.size.saturating_sub(stretch.index)) {
                last = last.max(Some((stretch.first.saturating_add(count), stretch.index + count)));
            }
        })?;
        let Some((_, end)) = last else { return Ok(None) };
        Ok(self.record(end - 1)?.filter(|last| last.shares_stream(record)))
    }

    /// As [`Snapshot::ledger_times`], up to this view's size.
    pub(crate) fn ledger_times(&self, mut visit: impl FnMut(u64, i64)) -> Result<(), QueryError> {
        self.snapshot.ledger_times(&mut |index, time| {
            if index < self.size {
                visit(index, time);
            }
        })
    }

    pub(crate) fn may_be_broken(&self, records: &[Record]) -> Result<bool, QueryError> {
        // What the snapshot has since filled in was still a gap in an earlier view.
        Ok(self.size < self.snapshot.size() || self.snapshot.may_be_broken(records)?)
    }

    pub(crate) fn policy_text(&self, index: u64) -> Result<String, QueryError> {
        let details = self.record(index)?.map(|record| self.details(&record)).transpose()?;
        match details.and_then(|(details, _)| details.body) {
            Some(Body::Policy(policy)) => Ok(policy.toml),
            _ => {
                Err(QueryError::Unreadable(format!("the policy of record {index} cannot be read")))
            }
        }
    }

    pub(crate) fn policy<'b>(&self, set: &'b PolicySet) -> Result<&'b Policy, QueryError> {
        if let Some(parsed) = set.parsed.get() {
            return Ok(parsed);
        }
        let parsed = Policy::parse(&self.policy_text(set.index)?).map_err(|error| {
            QueryError::Unreadable(format!("the policy of record {}, {error}", set.index))
        })?;
        Ok(set.parsed.get_or_init(|| parsed))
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

    /// Visits the records about agents that the reader may see. It leaves governance out, and where
    /// a masked copy matches it visits the original.
    pub(crate) fn scan(
        &self,
        scan: Scan,
        mut visit: impl FnMut(Record) -> Visit,
    ) -> Result<(), QueryError> {
        if !self.snapshot.governance().has_masks() {
            return self.scan_with_copies(scan, visit);
        }
        let newest_first = scan.newest_first;
        let mut originals = self.originals_found_by(&scan)?;
        // Visits the originals that come before `next`, or with none all that are left.
        let mut catch_up = |next: Option<Record>| -> Visit {
            loop {
                let due = if newest_first { originals.last() } else { originals.first() };
                let Some(due) = due.copied() else { break };
                if next
                    .as_ref()
                    .is_some_and(|it| it.index != due && (it.index < due) != newest_first)
                {
                    break;
                }
                originals.remove(&due);
                if next.as_ref().is_none_or(|next| next.index != due)
                    && let Some(original) = self.record(due)?
                    && visit(original)?.is_break()
                {
                    originals.clear();
                    return Ok(ControlFlow::Break(()));
                }
            }
            let flow = next.map_or(Ok(ControlFlow::Continue(())), &mut visit)?;
            if flow.is_break() {
                originals.clear();
            }
            Ok(flow)
        };
        self.scan_with_copies(scan, |record| match record.header.copy_of() {
            Some(_) => Ok(ControlFlow::Continue(())),
            None => catch_up(Some(record)),
        })?;
        catch_up(None).map(drop)
    }

    /// The records that a scan must visit for what their masked copies hold. A store indexes that
    /// under the copy, which may be later than this view's size.
    fn originals_found_by(&self, scan: &Scan) -> Result<BTreeSet<u64>, QueryError> {
        let mut originals = BTreeSet::new();
        if scan.terms.is_empty() && scan.within.is_none() && scan.tags == Tags::ALL {
            return Ok(originals);
        }
        let terms = [&[Term::masked_copy()][..], scan.terms].concat();
        let indexes = scan.indexes.start..u64::MAX;
        let of_copies = Scan { terms: &terms, indexes, is_known: None, ..scan.clone() };
        self.snapshot.scan(&of_copies, &mut |record| {
            if let Some(copy) = record.header.copy_of()
                && copy.part == 0
                && scan.indexes.contains(&copy.index)
                && self.may_see(&record)
                && !scan.is_known.is_some_and(|is_known| is_known(copy.index))
            {
                originals.insert(copy.index);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(originals)
    }

    /// The masked copies of a part, oldest first. Each but the first is a copy of the one before.
    pub(crate) fn copies(&self, record: &Record, part: usize) -> Result<Vec<Record>, QueryError> {
        let mut copies = Vec::new();
        if self.snapshot.governance().is_masked(record.index, part) {
            let terms = [Term::copy_of(record.index)];
            let later = Scan { indexes: record.index..u64::MAX, ..Scan::terms(&terms) };
            self.snapshot.scan(&later, &mut |found| {
                let original = found.header.copy_of().map(|it| (it.index, it.part as usize));
                if original == Some((record.index, part)) {
                    copies.push(found);
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(copies)
    }

    /// As [`View::scan`], with each masked copy as the record of its own that it is.
    pub(crate) fn scan_with_copies(
        &self,
        mut scan: Scan,
        mut visit: impl FnMut(Record) -> Visit,
    ) -> Result<(), QueryError> {
        if scan.tags == Tags::ALL {
            scan.tags = Tags::ABOUT_AGENTS;
        }
        self.scan_all(scan, |record| {
            if record.header.is_governance() {
                Ok(ControlFlow::Continue(()))
            } else {
                visit(record)
            }
        })
    }

    /// As [`View::scan_with_copies`], with the governance records.
    pub(crate) fn scan_all(
        &self,
        mut scan: Scan,
        mut visit: impl FnMut(Record) -> Visit,
    ) -> Result<(), QueryError> {
        scan.indexes.end = scan.indexes.end.min(self.size);
        self.snapshot.scan(&scan, &mut |record| {
            if self.shows(&record)? { visit(record) } else { Ok(ControlFlow::Continue(())) }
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

    /// A context record, an approval or an imported command, by the hash that cites it.
    pub(crate) fn cited(&self, hash: &[u8]) -> Result<Option<Record>, QueryError> {
        Ok(self
            .collect(Scan::terms(&[Term::header_hash(hash)]), 1, |record| record.hash() == hash)?
            .pop())
    }

    /// The record that an importer made from this source event.
    pub fn imported(&self, source: &[u8]) -> Result<Option<Record>, QueryError> {
        // Any key can write a source digest, and must not be able to keep an event out with it.
        let is_import = |record: &Record| {
            let key = self.signer(record);
            record.header.source == source && key.is_some_and(|key| key.role() == Role::Importer)
        };
        Ok(self.collect(Scan::terms(&[Term::source(source)]), 1, is_import)?.pop())
    }

    /// Whether there is any record of this run.
    pub fn has_run(&self, agent: &str, run: &str) -> Result<bool, QueryError> {
        let is_of_run = |record: &Record| record.header.agent == agent && record.header.run == run;
        let terms = [Term::run(run), Term::agent(agent)];
        Ok(!self.collect(Scan::terms(&terms), 1, is_of_run)?.is_empty())
    }

    /// Whether the start of any run has a source digest that ends in `ending`.
    pub fn has_source_ending(&self, ending: &[u8]) -> Result<bool, QueryError> {
        let has_ending = |record: &Record| record.header.source.ends_with(ending);
        Ok(!self.collect(Scan::terms(&[Term::run_record()]), 1, has_ending)?.is_empty())
    }

    /// The index of the erasure that covers a content part. That holds in a view of the past too.
    pub(crate) fn erased_by(&self, record: &Record, part: usize) -> Option<u64> {
        let governance =
            if self.is_supposing { &self.governance } else { self.snapshot.governance() };
        let erasure = governance.erased_by(record.index, &record.header, part)?;
        self.has_met_absent.set(true);
        self.erasures_met.borrow_mut().insert(erasure);
        Some(erasure)
    }

    pub(crate) fn is_erased(&self, record: &Record, part: usize) -> bool {
        self.erased_by(record, part).is_some()
    }

    /// The erasures of the content that was asked for through this view.
    pub(crate) fn erasures_met(&self) -> BTreeSet<u64> {
        self.erasures_met.borrow().clone()
    }

    /// A part with its salt, checked against its commitment, or else what became of it.
    pub(crate) fn salted(
        &self,
        record: &Record,
        part: usize,
    ) -> Result<Result<Bytes, ContentState>, QueryError> {
        if self.is_erased(record, part) {
            return Ok(Err(ContentState::Erased));
        }
        Ok(match self.snapshot.part(record.index, part)? {
            Part::Withheld => {
                self.has_met_absent.set(true);
                Err(ContentState::Withheld)
            }
            Part::Salted(salted) if record.header.commits_to(part, &salted) => Ok(salted),
            Part::Salted(_) => {
                self.snapshot.note_altered(record.index, part);
                Err(self.found_missing(record))
            }
            Part::Absent => Err(self.found_missing(record)),
        })
    }

    /// Whether any content that was asked for through this view was erased or withheld.
    pub(crate) fn has_met_absent_content(&self) -> bool {
        self.has_met_absent.get()
    }

    pub(crate) fn is_withheld(&self, record: &Record) -> Result<bool, QueryError> {
        Ok(self.snapshot.part(record.index, 0)? == Part::Withheld)
    }

    fn found_missing(&self, record: &Record) -> ContentState {
        self.missing.borrow_mut().insert(record.index);
        ContentState::Missing
    }

    /// Reads a record's details. Empty ones stand in for those that are not present. A masked copy
    /// is not the producer's word, so nothing is judged by it: see [`View::shown_details`].
    pub(crate) fn details(&self, record: &Record) -> Result<(Details, ContentState), QueryError> {
        if record.header.commitments.is_empty() {
            return Ok((Details::default(), ContentState::Present));
        }
        let mut recent = self.recent.borrow_mut();
        let salted = match recent.get(record.index) {
            Some(salted) => salted,
            None => match self.salted(record, 0)? {
                Ok(salted) => {
                    recent.add(record.index, salted.clone());
                    salted
                }
                Err(state) => return Ok((Details::default(), state)),
            },
        };
        Ok(match Details::from_salted(&salted) {
            Ok(details) => (details, ContentState::Present),
            Err(_) => (Details::default(), self.found_missing(record)),
        })
    }

    /// Visits a record's touches, and returns whether it holds a command that could not be read in
    /// full.
    pub(crate) fn touches_and_opacity(
        &self,
        record: &Record,
        mut visit: impl FnMut(&str, Manner),
    ) -> Result<bool, QueryError> {
        let mut is_opaque = false;
        if !self.is_erased(record, 0) {
            self.snapshot.touches(record.index, &mut |uri, manner| match uri {
                "" => is_opaque = true,
                _ => visit(uri, manner),
            })?;
        }
        Ok(is_opaque)
    }

    pub(crate) fn touches(
        &self,
        record: &Record,
        visit: impl FnMut(&str, Manner),
    ) -> Result<(), QueryError> {
        self.touches_and_opacity(record, visit).map(drop)
    }

    pub(crate) fn is_opaque(&self, record: &Record) -> Result<bool, QueryError> {
        self.touches_and_opacity(record, |_, _| ())
    }
}
