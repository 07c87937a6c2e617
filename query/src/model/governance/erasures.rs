//! What has been erased, and what may not be: erasures, holds and retention.

use std::{
    ops::{ControlFlow, Range},
    sync::Arc,
};

use deedbook_proto::v1::{self, Header, Kind, governance::Body};
use rpds::{HashTrieMapSync, HashTrieSetSync, RedBlackTreeMapSync, VectorSync};

use super::{
    Denial, Governance,
    denial::{forbidden, invalid},
    key::require_id,
};
use crate::{
    error::QueryError,
    model::{
        index::{IndexEntry, Term},
        record::Record,
        scan::{Scan, Visit},
    },
    time::DAY,
};

/// Six months.
const USUAL_MINIMUM_DAYS: u32 = 183;

/// Runs a scan, as [`Snapshot::scan`](crate::engine::snapshot::Snapshot::scan) does.
pub type Scanner<'a> = &'a dyn Fn(&Scan, &mut dyn FnMut(Record) -> Visit) -> Result<(), QueryError>;

/// Takes a record that an erasure names, and its part numbers. None means all.
pub type Named<'a> = &'a mut dyn FnMut(&Record, &[u32]) -> Result<(), QueryError>;

/// A governance record's body, with its index and ledger time.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Decided<T> {
    /// The record's index.
    pub index: u64,
    /// When the ledger stored it.
    pub time: i64,
    /// What it decided.
    pub body: T,
}

/// One erasure of a whole run.
#[derive(Clone, Copy, Debug)]
struct RunErasure {
    /// The erasure record's index.
    index: u64,
    /// As in [`v1::ErasedRun`]. Where that has none, the erasure's ledger time.
    until: i64,
    /// Whether it has no `until` of its own, and so covers all that arrives before the cutoff.
    is_open_ended: bool,
}

impl RunErasure {
    /// Whether a record that arrived after the erasure was made before it.
    fn postdates(self, header: &Header) -> bool {
        // An importer sees the ledger only when it imports, however old the event.
        let has_seen_erasure = header.source.is_empty() && header.seen > self.index;
        (1..=self.until).contains(&header.time) && !has_seen_erasure
    }
}

/// Each map gives the index of the first erasure that covers its key.
#[derive(Clone, Debug, Default)]
pub(super) struct Erasures {
    all: VectorSync<Arc<Decided<v1::Erasure>>>,
    /// Whole records: for the start of each range, its end and its erasure. No two overlap.
    records: RedBlackTreeMapSync<u64, (u64, u64)>,
    /// By record index and part number.
    parts: HashTrieMapSync<(u64, u32), u64>,
    /// Those parts that have a masked copy.
    masked: HashTrieSetSync<(u64, u32)>,
    /// By run, and then by agent: every erasure, oldest first.
    runs: HashTrieMapSync<String, HashTrieMapSync<String, Vec<RunErasure>>>,
    run_terms: HashTrieSetSync<Term>,
    has_open_ended: bool,
    /// The index of the first [`v1::ErasureCutoff`].
    cutoff: Option<u64>,
    /// The findings that erasures kept, by the index of the record that each is about.
    kept: HashTrieMapSync<u64, VectorSync<v1::KeptFinding>>,
    /// Likewise those that only the loss of content raises, each with its erasure's index.
    unfounded: HashTrieMapSync<u64, VectorSync<(u64, v1::KeptFinding)>>,
    holds: RedBlackTreeMapSync<String, Decided<v1::Hold>>,
    /// Each hold that was released, with the indexes at which it was in force.
    released: VectorSync<(Range<u64>, v1::Hold)>,
    retention: Option<Decided<v1::Retention>>,
}

fn indexes(erased: &v1::ErasedParts) -> Range<u64> {
    erased.index..erased.index.saturating_add(erased.following).saturating_add(1)
}

/// Admission makes sure that an erasure's content, if it has any, holds a reason.
fn states_reason(header: &Header) -> bool {
    !header.commitments.is_empty()
}

/// Whether an erasure that names the whole record reaches it. Governance is permanent, so a range
/// can pass over it.
pub(crate) fn is_erasable_whole(header: &Header) -> bool {
    !header.is_governance()
}

/// Whether an erasure that gives part numbers reaches the record. That also holds of an export's
/// manifest, as its filter may name content.
pub(crate) fn is_erasable_by_part(header: &Header) -> bool {
    is_erasable_whole(header) || header.kind() == Kind::Export
}

pub(crate) fn hold_covers(hold: &v1::Hold, agent: &str, run: &str) -> bool {
    (hold.agent.is_empty() || hold.agent == agent) && (hold.run.is_empty() || hold.run == run)
}

fn held(hold: &v1::Hold, what: impl std::fmt::Display) -> Denial {
    Denial::Forbidden(format!("the hold `{}` covers {what}", hold.name))
}

fn push<T: Clone>(map: &mut HashTrieMapSync<u64, VectorSync<T>>, key: u64, item: T) {
    let earlier = map.get(&key).cloned().unwrap_or_default();
    map.insert_mut(key, earlier.push_back(item));
}

impl Erasures {
    fn range_of(&self, index: u64) -> Option<(u64, u64)> {
        let before = self.records.range(..=index).next_back();
        before.map(|(_, found)| *found).filter(|(end, _)| index < *end)
    }

    fn add_range(&mut self, mut range: Range<u64>, erasure: u64) {
        while !range.is_empty() {
            range.start = match self.range_of(range.start) {
                Some((end, _)) => end,
                None => {
                    let next = self.records.range(range.clone()).next().map(|(start, _)| *start);
                    let end = next.unwrap_or(range.end);
                    self.records.insert_mut(range.start, (end, erasure));
                    end
                }
            };
        }
    }

    /// The holds that were in force when the record at `index` arrived.
    fn holds_at(&self, index: u64) -> impl Iterator<Item = &v1::Hold> {
        let standing = self.holds.values().filter(move |hold| hold.index < index);
        let released = self.released.iter().filter(move |(period, _)| period.contains(&index));
        standing.map(|hold| &hold.body).chain(released.map(|(_, hold)| hold))
    }

    /// Whether the erasure of a run reaches a record of it that arrived afterwards, at `index`.
    fn reaches_late(&self, erasure: RunErasure, index: u64, header: &Header) -> bool {
        let mut holds =
            self.holds_at(index).filter(|hold| hold_covers(hold, &header.agent, &header.run));
        if header.copy_of().is_some() {
            // Its original had outlasted the erasure.
            false
        } else if erasure.is_open_ended && self.cutoff.is_none_or(|cutoff| index < cutoff) {
            true
        } else {
            erasure.postdates(header) && holds.next().is_none()
        }
    }

    /// The first erasure of the record's run that covers the record.
    fn by_run(&self, index: u64, header: &Header) -> Option<u64> {
        let all = self.runs.get(&header.run)?.get(&header.agent)?;
        let (earlier, later) = all.split_at(all.partition_point(|it| it.index < index));
        let on_arrival = earlier.last().filter(|it| self.reaches_late(**it, index, header));
        on_arrival.or(later.first()).map(|erasure| erasure.index)
    }

    /// Without a check, so that an erasure can also be tried out.
    fn add(&mut self, index: u64, time: i64, erasure: &v1::Erasure) {
        for erased in &erasure.parts {
            if erased.parts.is_empty() {
                self.add_range(indexes(erased), index);
            }
            for part in &erased.parts {
                if !self.parts.contains_key(&(erased.index, *part)) {
                    self.parts.insert_mut((erased.index, *part), index);
                }
            }
        }
        for mask in &erasure.masks {
            self.masked.insert_mut((mask.index, mask.part));
        }
        for v1::ErasedRun { agent, run, until } in &erasure.runs {
            let agents = self.runs.get(run).cloned().unwrap_or_default();
            let mut of_run = agents.get(agent).cloned().unwrap_or_default();
            let is_open_ended = *until == 0;
            let until = if is_open_ended { time } else { *until };
            of_run.push(RunErasure { index, until, is_open_ended });
            self.has_open_ended |= is_open_ended;
            self.runs.insert_mut(run.clone(), agents.insert(agent.clone(), of_run));
            self.run_terms.insert_mut(Term::run(run));
        }
        for kept in &erasure.findings {
            push(&mut self.kept, kept.about, kept.clone());
        }
        for unfounded in &erasure.unfounded {
            push(&mut self.unfounded, unfounded.about, (index, unfounded.clone()));
        }
        self.all.push_back_mut(Arc::new(Decided { index, time, body: erasure.clone() }));
    }

    pub fn erase(
        &mut self,
        index: u64,
        time: i64,
        header: &Header,
        erasure: &v1::Erasure,
    ) -> Result<(), Denial> {
        let selector = &erasure.selector;
        if !selector.is_empty() {
            require_id("selector", selector)?;
        }
        for erased in &erasure.parts {
            if indexes(erased).end > index {
                return invalid("an erasure can name only records from before itself");
            }
            if erased.following > 0 && !erased.parts.is_empty() {
                return invalid("a range of records is erased whole, not by part");
            }
        }
        for mask in &erasure.masks {
            let names =
                |it: &v1::ErasedParts| it.index == mask.index && it.parts.contains(&mask.part);
            if !erasure.parts.iter().any(names) {
                return invalid("an erasure can mask only the parts that it names by number");
            }
        }
        // Whose records a torn write holds cannot be told.
        if let (Some(hold), [_, ..]) = (self.holds.values().next(), &erasure.torn_writes[..]) {
            return Err(held(&hold.body, "what a torn write may hold"));
        }
        for v1::ErasedRun { agent, run, .. } in &erasure.runs {
            require_id("agent", agent).and(require_id("run", run))?;
            if let Some(hold) = self.holds.values().find(|it| hold_covers(&it.body, agent, run)) {
                return Err(held(&hold.body, format_args!("the run `{run}`")));
            }
            if !states_reason(header) {
                let why =
                    "erasing a run needs a reason, as it also covers what is still on its way";
                return forbidden(why);
            }
        }
        self.add(index, time, erasure);
        Ok(())
    }

    pub fn cut_off(&mut self, index: u64) {
        self.cutoff.get_or_insert(index);
    }

    pub fn hold(&mut self, index: u64, time: i64, hold: &v1::Hold) -> Result<(), Denial> {
        require_id("name", &hold.name)?;
        for (field, id) in [("agent", &hold.agent), ("run", &hold.run)] {
            if !id.is_empty() {
                require_id(field, id)?;
            }
        }
        let name = &hold.name;
        match (hold.held, self.holds.get(name).cloned()) {
            (true, Some(_)) => {
                return invalid(format!("a hold named `{name}` is in force already"));
            }
            (false, None) => return invalid(format!("no hold named `{name}` is in force")),
            (true, None) => {
                self.holds.insert_mut(name.clone(), Decided { index, time, body: hold.clone() })
            }
            (false, Some(placed)) => {
                self.released.push_back_mut((placed.index..index, placed.body));
                self.holds.remove_mut(name);
            }
        }
        Ok(())
    }

    pub fn retain(&mut self, index: u64, time: i64, body: v1::Retention) -> Result<(), Denial> {
        if body.maximum_days.is_some_and(|maximum| maximum < body.minimum_days) {
            let minimum = body.minimum_days;
            return invalid(format!("the maximum is below the minimum of {minimum} days"));
        }
        self.retention = Some(Decided { index, time, body });
        Ok(())
    }
}

impl Decided<v1::Erasure> {
    /// Visits the earlier records that it names.
    pub fn visit(&self, scanner: Scanner, visit: Named) -> Result<(), QueryError> {
        let mut scan = |scan: Scan, parts: &[u32], is_named: &dyn Fn(&Header) -> bool| {
            scanner(&scan, &mut |record| {
                let is_erasable =
                    if parts.is_empty() { is_erasable_whole } else { is_erasable_by_part };
                if is_erasable(&record.header) && is_named(&record.header) {
                    visit(&record, parts)?;
                }
                Ok(ControlFlow::Continue(()))
            })
        };
        for erased in &self.body.parts {
            scan(Scan { indexes: indexes(erased), ..Scan::terms(&[]) }, &erased.parts, &|_| true)?;
        }
        for v1::ErasedRun { agent, run, .. } in &self.body.runs {
            let terms = [Term::run(run)];
            let is_named = |header: &Header| header.run == *run && header.agent == *agent;
            scan(Scan { indexes: 0..self.index, ..Scan::terms(&terms) }, &[], &is_named)?;
        }
        Ok(())
    }
}

impl Governance {
    /// Every erasure, oldest first.
    pub fn erasures(&self) -> impl DoubleEndedIterator<Item = &Decided<v1::Erasure>> {
        self.erasures.all.iter().map(Arc::as_ref)
    }

    /// The index of the latest erasure.
    pub fn last_erasure(&self) -> Option<u64> {
        self.erasures.all.last().map(|last| last.index)
    }

    /// Whether anything was ever erased.
    pub fn has_erasures(&self) -> bool {
        self.last_erasure().is_some()
    }

    /// The index of the erasure that covers this content part.
    pub fn erased_by(&self, index: u64, header: &Header, part: usize) -> Option<u64> {
        if !self.has_erasures() || !is_erasable_by_part(header) {
            return None;
        }
        let erasures = &self.erasures;
        let by_part = u32::try_from(part).ok().and_then(|part| erasures.parts.get(&(index, part)));
        if !is_erasable_whole(header) {
            return by_part.copied();
        }
        let by_record = erasures.range_of(index).map(|(_, erasure)| erasure);
        by_record.into_iter().chain(by_part.copied()).chain(erasures.by_run(index, header)).min()
    }

    /// Whether an erasure covers this content part.
    pub fn is_erased(&self, index: u64, header: &Header, part: usize) -> bool {
        self.erased_by(index, header, part).is_some()
    }

    /// Whether this run was ever erased whole.
    pub(crate) fn has_erased_run(&self, agent: &str, run: &str) -> bool {
        self.erasures.runs.get(run).is_some_and(|agents| agents.contains_key(agent))
    }

    /// Whether any erasure left a masked copy.
    pub(crate) fn has_masks(&self) -> bool {
        !self.erasures.masked.is_empty()
    }

    /// Whether the erasure of this content part left a masked copy of it.
    pub(crate) fn is_masked(&self, index: u64, part: usize) -> bool {
        u32::try_from(part).is_ok_and(|part| self.erasures.masked.contains(&(index, part)))
    }

    /// Refuses a masked copy that no erasure asked for.
    pub fn check_copy(&self, header: &Header) -> Result<(), Denial> {
        match header.copy_of() {
            Some(copy) if !self.is_masked(copy.index, copy.part as usize) => {
                invalid(format!("no erasure masks part {} of record {}", copy.part, copy.index))
            }
            _ => Ok(()),
        }
    }

    /// False only if a record that arrives now keeps its content. It needs no header.
    pub fn may_erase_on_arrival(&self, entry: &IndexEntry) -> bool {
        let terms = &self.erasures.run_terms;
        !terms.is_empty() && entry.run().is_some_and(|run| terms.contains(&run))
    }

    /// Whether a run that release 0.1 erased still loses all that arrives, new evidence included.
    pub fn needs_erasure_cutoff(&self) -> bool {
        self.erasures.has_open_ended && self.erasures.cutoff.is_none()
    }

    /// The holds in force, by name.
    pub fn holds(&self) -> impl Iterator<Item = &Decided<v1::Hold>> {
        self.erasures.holds.values()
    }

    pub(crate) fn hold_on(&self, agent: &str, run: &str) -> Option<&v1::Hold> {
        self.holds().map(|hold| &hold.body).find(|hold| hold_covers(hold, agent, run))
    }

    pub(crate) fn retention_set(&self) -> Option<&Decided<v1::Retention>> {
        self.erasures.retention.as_ref()
    }

    /// The retention in force, which is the default until a record sets it.
    pub fn retention(&self) -> v1::Retention {
        let usual = v1::Retention { minimum_days: USUAL_MINIMUM_DAYS, maximum_days: None };
        self.retention_set().map_or(usual, |set| set.body)
    }

    pub(crate) fn kept_findings(&self, about: u64) -> impl Iterator<Item = &v1::KeptFinding> {
        self.erasures.kept.get(&about).into_iter().flatten()
    }

    /// Each with the index of its erasure.
    pub(crate) fn unfounded(&self, about: u64) -> impl Iterator<Item = &(u64, v1::KeptFinding)> {
        self.erasures.unfounded.get(&about).into_iter().flatten()
    }

    /// The state as it would be if `erasure` were stored at `index`.
    pub(crate) fn supposing(&self, index: u64, erasure: &v1::Erasure) -> Self {
        let mut next = self.clone();
        next.erasures.add(index, 0, erasure);
        next
    }

    /// What the fold cannot see: whether a hold or the minimum retention protects a record that an
    /// erasure names by index. `scanner` reads the first `size` records.
    pub fn check_erasure(
        &self,
        header: &Header,
        now: i64,
        (size, scanner): (u64, Scanner),
    ) -> Result<Result<(), Denial>, QueryError> {
        let Some(Body::Erasure(erasure)) = header.governance_body() else { return Ok(Ok(())) };
        if erasure.parts.iter().any(|erased| indexes(erased).end > size) {
            return Ok(invalid("an erasure can name only records from before itself"));
        }
        if states_reason(header) && self.erasures.holds.is_empty() {
            return Ok(Ok(()));
        }
        let days = self.retention().minimum_days;
        let mut refusal = None;
        let body = v1::Erasure { parts: erasure.parts.clone(), ..Default::default() };
        Decided { index: size, time: now, body }.visit(scanner, &mut |record, _| {
            let index = record.index;
            let named = &record.header;
            if let Some(hold) = self.hold_on(&named.agent, &named.run) {
                refusal.get_or_insert_with(|| held(hold, format_args!("record {index}")));
            } else if !states_reason(header) && is_younger(record, days, now) {
                refusal.get_or_insert_with(|| Denial::Forbidden(format!(
                    "record {index} is within the minimum retention of {days} days, so erasing it needs a reason"
                )));
            }
            Ok(())
        })?;
        Ok(refusal.map_or(Ok(()), Err))
    }
}

/// By ledger time, which no producer can backdate.
fn is_younger(record: &Record, days: u32, now: i64) -> bool {
    days > 0 && now.saturating_sub(record.ledger_time) < DAY.saturating_mul(days.into())
}
