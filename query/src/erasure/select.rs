//! Finding what a selector names.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow::{Break, Continue},
};

use deedbook_proto::{
    hash::SALT_BYTES,
    v1::{self, Details, Header, Kind, details::Body},
};

use super::{ErasurePlan, Needle, Selector, plan::acts_for};
use crate::{
    answers::erasures::RunId,
    engine::view::View,
    error::QueryError,
    model::{
        action::ActionRef,
        governance::{is_erasable_by_part, is_erasable_whole, is_younger},
        index::Term,
        record::Record,
        scan::Scan,
    },
    text::counted,
};

/// Retention goes in rounds of this many records, which bounds its memory.
const EXPIRED_AT_ONCE: u64 = 250_000;
const INDEXES_NAMED: usize = 5;

/// What an erasure would take, and whose findings that could change.
pub(super) struct Selection<'a> {
    view: &'a View<'a>,
    now: i64,
    /// Whether the last range may grow over the records since its end, which have nothing to lose.
    may_bridge: bool,
    pub plan: ErasurePlan,
    pub erasure: v1::Erasure,
    pub records_by_run: BTreeMap<RunId, u64>,
    pub holds: BTreeSet<String>,
    pub actions: BTreeSet<ActionRef>,
    /// Runs that would no longer say where their loop lives.
    pub runs: BTreeSet<RunId>,
    pub credentials: BTreeSet<String>,
}

fn bad<T>(message: String) -> Result<T, QueryError> {
    Err(QueryError::BadQuery(message))
}

impl<'a> Selection<'a> {
    pub fn of(view: &'a View<'a>, selector: &Selector, now: i64) -> Result<Self, QueryError> {
        let mut selection = Self {
            view,
            now,
            may_bridge: false,
            plan: ErasurePlan::default(),
            erasure: v1::Erasure::default(),
            records_by_run: BTreeMap::new(),
            holds: BTreeSet::new(),
            actions: BTreeSet::new(),
            runs: BTreeSet::new(),
            credentials: BTreeSet::new(),
        };
        match selector {
            Selector::Records(indexes) => {
                for index in indexes.iter().collect::<BTreeSet<_>>() {
                    selection.take(&selection.named(*index)?, None)?;
                }
            }
            Selector::Attachment { record, name } => selection.attachment(*record, name)?,
            Selector::Run { agent, run } => selection.run(agent.as_deref(), run)?,
            Selector::Person(name) => selection.person(name)?,
            Selector::Text(text) => selection.text(&Needle::new(text)?)?,
            Selector::Expired => selection.expired()?,
            Selector::Nothing => {}
        }
        Ok(selection)
    }

    /// Counts a record's `parts`, or all of them, and says whether the erasure must name it.
    fn count(&mut self, record: &Record, parts: Option<&[u32]>) -> Result<bool, QueryError> {
        let header = &record.header;
        let governance = self.view.governance();
        let is_left = |part: &usize| !governance.is_erased(record.index, header, *part);
        let is_meant = |part: &usize| parts.is_none_or(|parts| parts.contains(&(*part as u32)));
        let taken: Vec<usize> =
            (0..header.commitments.len()).filter(is_meant).filter(is_left).collect();
        if let Some(hold) = governance.hold_on(&header.agent, &header.run) {
            self.plan.held += u64::from(!taken.is_empty());
            if !taken.is_empty() {
                self.holds.insert(hold.name.clone());
            }
            return Ok(false);
        }
        if taken.is_empty() {
            return Ok(false);
        }
        self.plan.records += 1;
        self.plan.parts += taken.len() as u64;
        let minimum = governance.retention().minimum_days;
        self.plan.young += u64::from(is_younger(record, minimum, self.now));
        self.plan.list(record.index);
        if header.is_governance() {
            let index = record.index;
            self.plan.notes.push(format!("the manifest of the export in record {index} goes too"));
            return Ok(true);
        }
        *self.records_by_run.entry(RunId::of(header)).or_default() += 1;
        if taken[0] == 0 {
            self.note_dependants(record)?;
        }
        Ok(true)
    }

    fn note_dependants(&mut self, record: &Record) -> Result<(), QueryError> {
        let header = &record.header;
        if !header.action.is_empty() {
            self.actions.insert(ActionRef::of(header));
        }
        if matches!(header.kind(), Kind::Run | Kind::Command) {
            match self.view.details(record)?.0.body {
                Some(Body::Run(run)) if !run.loop_location.is_empty() => {
                    self.runs.insert(RunId::of(header));
                }
                Some(Body::Command(command)) if !command.credential.is_empty() => {
                    self.credentials.insert(command.credential);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn take(&mut self, record: &Record, parts: Option<Vec<u32>>) -> Result<(), QueryError> {
        if self.count(record, parts.as_deref())? {
            let count = record.header.commitments.len();
            let parts = if is_erasable_whole(&record.header) {
                parts.filter(|it| it.len() < count)
            } else {
                parts.or_else(|| Some((0..count as u32).collect()))
            };
            self.name(record.index, parts);
        }
        Ok(())
    }

    /// Indexes come in order, so that neighbours join into ranges.
    fn name(&mut self, index: u64, parts: Option<Vec<u32>>) {
        let named = &mut self.erasure.parts;
        let parts = parts.unwrap_or_default();
        match named.last_mut().filter(|last| last.parts.is_empty() && parts.is_empty()) {
            Some(last) if self.may_bridge || last.index + last.following + 1 == index => {
                last.following = index - last.index
            }
            _ => named.push(v1::ErasedParts { index, parts, following: 0 }),
        }
    }

    fn named(&self, index: u64) -> Result<Record, QueryError> {
        match self.view.record(index)? {
            Some(record) if is_erasable_by_part(&record.header) => Ok(record),
            Some(_) => bad(format!("record {index} is governance, which is never erased")),
            None => bad(format!("there is no record {index}")),
        }
    }

    fn attachment(&mut self, index: u64, name: &str) -> Result<(), QueryError> {
        let record = self.named(index)?;
        let described = self.view.details(&record)?.0.attachments;
        let count = record.header.commitments.len().saturating_sub(1) as u32;
        let by_name = (1..=count).zip(described).filter(|(_, it)| it.name == name);
        let mut parts: Vec<u32> = by_name.map(|(part, _)| part).collect();
        if parts.is_empty() {
            parts.extend(name.parse::<u32>().ok().filter(|part| (1..=count).contains(part)));
        }
        if parts.is_empty() {
            let has = counted(count.into(), "attachment");
            return bad(format!("record {index} has {has}, and none of that name or number"));
        }
        self.take(&record, Some(parts))
    }

    /// The runs of the records that have all of `terms` and are `wanted`.
    fn runs_with(
        &self,
        terms: &[Term],
        mut wanted: impl FnMut(&Record) -> Result<bool, QueryError>,
    ) -> Result<BTreeSet<RunId>, QueryError> {
        let mut runs = BTreeSet::new();
        self.view.scan(Scan::terms(terms), |record| {
            if wanted(&record)? {
                runs.insert(RunId::of(&record.header));
            }
            Ok(Continue(()))
        })?;
        Ok(runs)
    }

    fn runs_called(&self, run: &str) -> Result<BTreeSet<RunId>, QueryError> {
        self.runs_with(&[Term::run(run)], |record| Ok(record.header.run == run))
    }

    fn children(&self, run: &str) -> Result<BTreeSet<RunId>, QueryError> {
        self.runs_with(&[Term::parent_run(run)], |record| Ok(record.header.parent_run == run))
    }

    fn take_run(&mut self, id: &RunId) -> Result<(), QueryError> {
        let view = self.view;
        view.scan(Scan::terms(&[Term::run(&id.run)]), |record| {
            if record.header.run == id.run && record.header.agent == id.agent {
                self.count(&record, None)?;
            }
            Ok(Continue(()))
        })?;
        let RunId { agent, run } = id.clone();
        let later = Header { agent, run, ..Header::default() };
        if !view.governance().is_erased(view.size(), &later, 0) {
            let Header { agent, run, .. } = later;
            match view.governance().hold_on(&agent, &run) {
                Some(hold) => drop(self.holds.insert(hold.name.clone())),
                None => self.erasure.runs.push(v1::ErasedRun { agent, run }),
            }
        }
        Ok(())
    }

    fn run(&mut self, agent: Option<&str>, run: &str) -> Result<(), QueryError> {
        let mut runs = self.runs_called(run)?;
        runs.retain(|id| agent.is_none_or(|agent| agent == id.agent));
        if runs.is_empty() {
            return bad(format!("no run is known as `{run}`; `deedbook runs` lists them"));
        }
        if let Some(first) = self.children(run)?.difference(&runs).next() {
            let child = &first.run;
            self.plan.notes.push(format!(
                "the runs that it started, such as `{child}`, keep their content; erase each by its own id"
            ));
        }
        runs.iter().try_for_each(|id| self.take_run(id))
    }

    /// The runs that act for a person, and those that they started.
    fn person(&mut self, name: &str) -> Result<(), QueryError> {
        if name.trim().is_empty() {
            return bad("the person's name is empty".into());
        }
        let mut for_others = BTreeSet::new();
        let mut runs = self.runs_with(&[Term::run_record()], |record| {
            let details = self.view.details(record)?.0;
            let is_theirs = acts_for(&details, name);
            if matches!(&details.body, Some(Body::Run(run)) if !run.on_behalf_of.is_empty())
                && !is_theirs
            {
                for_others.insert(RunId::of(&record.header));
            }
            Ok(is_theirs)
        })?;
        let mut parents: Vec<RunId> = runs.iter().cloned().collect();
        while let Some(parent) = parents.pop() {
            for child in self.children(&parent.run)? {
                // A child does not name its parent's agent, and another's run may have the same id.
                let is_its =
                    child.agent == parent.agent || self.runs_called(&parent.run)?.is_subset(&runs);
                if is_its && !for_others.contains(&child) && runs.insert(child.clone()) {
                    parents.push(child);
                }
            }
        }
        self.plan.notes.push(
            "other runs may name this person too, as an approver or in a text; erase those by text"
                .into(),
        );
        runs.iter().try_for_each(|id| self.take_run(id))
    }

    fn holds_text(
        &self,
        record: &Record,
        part: usize,
        needle: &Needle,
    ) -> Result<bool, QueryError> {
        let Ok(salted) = self.view.salted(record, part)? else { return Ok(false) };
        let is_implied = |details| needle.is_implied_by(&record.header, &details);
        Ok(needle.is_in(salted.get(SALT_BYTES..).unwrap_or_default())
            || (part == 0 && Details::from_salted(&salted).is_ok_and(is_implied)))
    }

    fn text(&mut self, needle: &Needle) -> Result<(), QueryError> {
        let view = self.view;
        let mut permanent = Vec::new();
        view.scan_all(Scan::terms(&[]), |record| {
            let header = &record.header;
            let mut parts = Vec::new();
            for part in 0..header.commitments.len() {
                if self.holds_text(&record, part, needle)? {
                    parts.push(part as u32);
                }
            }
            if is_in_header(&record, needle) || (!is_erasable_by_part(header) && !parts.is_empty())
            {
                self.plan.permanent += 1;
                if permanent.len() < INDEXES_NAMED {
                    permanent.push(record.index);
                }
            }
            if is_erasable_by_part(header) && !parts.is_empty() {
                self.take(&record, Some(parts))?;
            }
            Ok(Continue(()))
        })?;
        if !permanent.is_empty() {
            let count = counted(self.plan.permanent, "record");
            self.plan.notes.push(format!(
                "the text STAYS in {count}, first {permanent:?}: ids and governance are never erased"
            ));
        }
        Ok(())
    }

    fn expired(&mut self) -> Result<(), QueryError> {
        let view = self.view;
        let governance = self.view.governance();
        let Some(days) = governance.retention().maximum_days else {
            return bad("no maximum is set; `deedbook retention set` sets one".into());
        };
        view.scan(Scan::terms(&[]), |record| {
            let header = &record.header;
            let before = self.plan.records;
            let is_expired = !is_younger(&record, days, self.now);
            if is_expired {
                self.take(&record, None)?;
            }
            // Every reader folds every range, so years of records must come to only a few.
            self.may_bridge = (self.may_bridge || self.plan.records > before)
                && is_expired
                && governance.hold_on(&header.agent, &header.run).is_none();
            self.plan.is_partial = self.plan.records >= EXPIRED_AT_ONCE;
            Ok(if self.plan.is_partial { Break(()) } else { Continue(()) })
        })
    }
}

/// Only the strings count: a short text may turn up by chance among a header's hashes.
fn is_in_header(record: &Record, needle: &Needle) -> bool {
    let Header { agent, run, action, class, environment, model_epoch, check, incident, .. } =
        &record.header;
    let ids = [agent, run, action, class, environment, model_epoch, check, incident];
    needle.is_in(&record.encoded)
        && (record.header.is_governance()
            || ids.iter().chain([&&record.header.parent_run]).any(|id| needle.is_in(id.as_bytes())))
}
