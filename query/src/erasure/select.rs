//! Finding what a selector names.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow::{Break, Continue},
};

use bytes::Bytes;
use deedbook_proto::{
    hash::SALT_BYTES,
    v1::{self, Details, Kind, details::Body},
};

use super::{
    examine::Remedy, mask, needle::Needle, plan::Selector, remnant::Obstacle, selection::Selection,
};
use crate::{
    answers::erasures::RunId,
    engine::{
        action::Action,
        age::{Silences, has_content_left, older_size},
        echoes::Echoes,
        filter::Filter,
    },
    error::QueryError,
    model::{
        action::ActionRef, governance::is_erasable_by_part, index::Term, record::Record, scan::Scan,
    },
    text::counted,
};

/// Retention goes in rounds of this many records, which bounds its memory.
const EXPIRED_AT_ONCE: u64 = 250_000;

/// Any ledger may be silent over a long weekend, so content that this delays is no remnant.
const USUAL_DELAY_DAYS: u32 = 4;

/// Where an erasure may take the digests of what it erases.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// In the runs that lose content. Another run may have used the same file, and its digest is
    /// then that run's own evidence, so it is only listed.
    OwnRuns,
    /// Wherever they are, as the text goes everywhere too.
    Ledger,
}

fn bad<T>(message: String) -> Result<T, QueryError> {
    Err(QueryError::BadQuery(message))
}

impl Selection<'_> {
    /// Adds all that `selector` names. `needle` finds its text or its name, if it has one.
    pub fn select(
        &mut self,
        selector: &Selector,
        needle: Option<&Needle>,
    ) -> Result<(), QueryError> {
        match selector {
            Selector::Records(indexes) => {
                for index in indexes.iter().collect::<BTreeSet<_>>() {
                    self.record(*index)?;
                }
            }
            Selector::Attachment { record, name } => self.attachment(*record, name)?,
            Selector::Run { agent, run } => self.run(agent.as_deref(), run)?,
            Selector::Expired => self.expired(Silences::Doubted)?,
            Selector::ExpiredByClock => self.expired(Silences::Trusted)?,
            Selector::Person(name) => self.runs_of_person(&Needle::of_name(name)?)?,
            Selector::Text(_) | Selector::Nothing => {}
        }
        self.stated_digests(Reach::OwnRuns)?;
        if let Some(needle) = needle {
            self.text(needle)?;
            self.stated_digests(Reach::Ledger)?;
        }
        self.settle_torn_writes();
        if selector.is_retention() {
            // To keep what is held is part of what retention is asked to do.
            self.plan.stays.retain(|remnant| remnant.cause != Obstacle::Hold);
        }
        Ok(())
    }

    fn named(&self, index: u64) -> Result<Record, QueryError> {
        match self.view.record(index)? {
            Some(record) if is_erasable_by_part(&record.header) => Ok(record),
            Some(_) => bad(format!("record {index} is governance, which is never erased")),
            None => bad(format!("there is no record {index}")),
        }
    }

    /// Reads a part, or lists it as unsearched. One segment that cannot be read must not keep the
    /// content in all others from being erased.
    fn read_for_digests(
        &mut self,
        record: &Record,
        part: usize,
    ) -> Result<Option<Bytes>, QueryError> {
        match self.view.salted(record, part) {
            Err(QueryError::Unreadable(_) | QueryError::Unreachable(_)) => {
                self.stays(Obstacle::Unsearched, record);
                Ok(None)
            }
            read => Ok(read?.ok()),
        }
    }

    /// Notes the digests of all texts in some parts of a record.
    fn note_all_digests(&mut self, record: &Record, parts: &[usize]) -> Result<(), QueryError> {
        for part in parts {
            if let Some(salted) = self.read_for_digests(record, *part)? {
                self.note_digests(*part, &salted, |_| true);
            }
        }
        Ok(())
    }

    /// Takes some parts of a record that was named by its index, with their masked copies.
    fn take_named(&mut self, record: &Record, parts: &[usize]) -> Result<(), QueryError> {
        self.note_all_digests(record, parts)?;
        self.take(record, Some(parts))?;
        for part in parts {
            for copy in self.view.copies(record, *part)? {
                self.take(&copy, None)?;
            }
        }
        Ok(())
    }

    /// Takes a record's content, or for a recovery record its torn write.
    fn record(&mut self, index: u64) -> Result<(), QueryError> {
        if self.view.record(index)?.is_some_and(|record| record.header.kind() == Kind::Recovery) {
            for write in &mut self.torn_writes {
                if write.recovery.as_ref().is_some_and(|record| record.index == index) {
                    write.take_whole();
                }
            }
            return Ok(());
        }
        let record = self.named(index)?;
        self.take_named(&record, &Vec::from_iter(0..record.header.commitments.len()))
    }

    fn attachment(&mut self, index: u64, name: &str) -> Result<(), QueryError> {
        let record = self.named(index)?;
        let described = self.view.shown_details(&record)?.0.attachments;
        let count = record.header.commitments.len().saturating_sub(1);
        let by_name = (1..=count).zip(described).filter(|(_, it)| it.name == name);
        let mut parts: Vec<usize> = by_name.map(|(part, _)| part).collect();
        if parts.is_empty() {
            parts.extend(name.parse::<usize>().ok().filter(|part| (1..=count).contains(part)));
        }
        if parts.is_empty() {
            let has = counted(count as u64, "attachment");
            return bad(format!("record {index} has {has}, and none of that name or number"));
        }
        self.take_named(&record, &parts)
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
        let governance = view.governance();
        let before = self.plan.records;
        view.scan_with_copies(Scan::terms(&[Term::run(&id.run)]), |record| {
            if record.header.run == id.run && record.header.agent == id.agent {
                let taken = self.count(&record, None)?;
                self.note_all_digests(&record, &taken)?;
            }
            Ok(Continue(()))
        })?;
        self.plan.erased_runs.push(id.clone());
        for write in &mut self.torn_writes {
            write.suspect();
        }
        let RunId { agent, run } = id.clone();
        if self.plan.records > before || !governance.has_erased_run(&agent, &run) {
            match governance.hold_on(&agent, &run) {
                Some(hold) => drop(self.holds.insert(hold.name.clone())),
                None => {
                    self.erasure.runs.push(v1::ErasedRun { agent, run, until: self.now.max(1) })
                }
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
        self.take_echoes(&runs)?;
        runs.iter().try_for_each(|id| self.take_run(id))
    }

    /// Takes the echoes that other runs hold of these runs' calls, as answers show the two as one.
    fn take_echoes(&mut self, runs: &BTreeSet<RunId>) -> Result<(), QueryError> {
        let is_in_runs = |action: &ActionRef| {
            runs.contains(&RunId { agent: action.agent.clone(), run: action.run.clone() })
        };
        let mut records = Vec::new();
        let echoes = Echoes::new(self.view);
        for (echo, original) in echoes.among(&Filter::all())? {
            if is_in_runs(&original) && !is_in_runs(&echo) {
                records.extend(Action::load(self.view, echo)?.records);
            }
        }
        for (echo, original) in echoes.into_possible() {
            if is_in_runs(&original) && !is_in_runs(&echo) {
                self.name_possible_echo(echo, &original)?;
            }
        }
        records.sort_by_key(|record| record.index);
        for record in records.iter().filter(|record| is_erasable_by_part(&record.header)) {
            self.take_named(record, &Vec::from_iter(0..record.header.commitments.len()))?;
        }
        Ok(())
    }

    /// Lists the content that is left of a call that may be an echo. It is not taken, because it
    /// may as well be another party's own.
    fn name_possible_echo(
        &mut self,
        echo: ActionRef,
        original: &ActionRef,
    ) -> Result<(), QueryError> {
        let note = format!(
            "`{echo}` may be the same call as `{original}`, and keeps its content; \
             erase it by its own run"
        );
        let mut records = Action::load(self.view, echo)?.records;
        records.retain(|record| {
            is_erasable_by_part(&record.header)
                && (0..record.header.commitments.len()).any(|part| self.is_left(record, part))
        });
        for record in &records {
            self.stays(Obstacle::Echo, record);
        }
        if !records.is_empty() {
            self.plan.notes.push(note);
        }
        Ok(())
    }

    /// Takes the runs that act for a person, and those that they started.
    fn runs_of_person(&mut self, name: &Needle) -> Result<(), QueryError> {
        let mut for_others = BTreeSet::new();
        let mut runs = self.runs_with(&[Term::run_record()], |record| {
            let details = self.view.shown_details(record)?.0;
            let is_theirs = name.is_person_of(&details);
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
        self.take_echoes(&runs)?;
        runs.iter().try_for_each(|id| self.take_run(id))
    }

    /// Takes the text out of a record's parts, and returns whether it is in a permanent one.
    fn text_in_parts(&mut self, record: &Record, needle: &Needle) -> Result<bool, QueryError> {
        let header = &record.header;
        let mut is_permanent = false;
        for part in 0..header.commitments.len() {
            if !self.is_left(record, part) {
                continue;
            }
            let Ok(salted) = self.view.salted(record, part)? else { continue };
            let bytes = salted.get(SALT_BYTES..).unwrap_or_default();
            let remedy = match part {
                0 => needle.in_encoded_details(header, bytes),
                _ => needle.in_attachment(bytes),
            };
            if remedy != Remedy::EraseWhole && needle.leaves_likely_person(part, bytes) {
                self.stays(Obstacle::Likely, record);
            }
            match &remedy {
                Remedy::Keep => continue,
                Remedy::Unsearched => {
                    self.stays(Obstacle::Unsearched, record);
                    continue;
                }
                _ if !is_erasable_by_part(header) => is_permanent = true,
                Remedy::Mask(spans) => self.mask(record, part, &salted, spans)?,
                Remedy::EraseWhole => self.take(record, Some(&[part]))?,
            }
            self.note_digests(part, &salted, |text| needle.is_in(text));
        }
        Ok(is_permanent)
    }

    fn text(&mut self, needle: &Needle) -> Result<(), QueryError> {
        let view = self.view;
        view.scan_all(Scan::terms(&[]), |record| {
            let is_in_governance = self.text_in_parts(&record, needle)?;
            // A masked copy only repeats the ids of its original.
            let is_in_id = record.header.copy_of().is_none() && needle.is_in_header(&record.header);
            if is_in_governance {
                self.stays(Obstacle::Governance, &record);
            }
            if is_in_id {
                self.stays(Obstacle::Id, &record);
            }
            self.plan.permanent += u64::from(is_in_governance || is_in_id);
            Ok(Continue(()))
        })?;
        for write in &mut self.torn_writes {
            write.take_text(needle);
        }
        Ok(())
    }

    /// Masks the details that state a digest of what has been taken. Such a mask has no
    /// spans, as a masked copy never keeps a digest.
    fn stated_digests(&mut self, reach: Reach) -> Result<(), QueryError> {
        let digests = std::mem::take(&mut self.digests);
        if digests.is_empty() {
            return Ok(());
        }
        let view = self.view;
        view.scan(Scan::terms(&[]), |record| {
            if !record.header.commitments.is_empty()
                && self.is_left(&record, 0)
                && let Some(salted) = self.read_for_digests(&record, 0)?
                && let Ok(details) = Details::from_salted(&salted)
            {
                // An attachment may hold a part of a cut text, whose digest is of all of it.
                let is_of_attachment = self.takes_attachment_of(&record)
                    && details.cuts.iter().any(|cut| !cut.digest.is_empty());
                let stated = mask::stated_digests(&details);
                if !is_of_attachment && !stated.iter().any(|digest| digests.contains(digest)) {
                    return Ok(Continue(()));
                }
                let is_own = self.records_by_run.contains_key(&RunId::of(&record.header));
                if is_own || reach == Reach::Ledger {
                    self.mask(&record, 0, &salted, &[])?;
                } else {
                    self.stays(Obstacle::OtherRun, &record);
                }
            }
            Ok(Continue(()))
        })
    }

    /// Tells of the content from `start` on that is `days` old only if the clock made no jump.
    fn note_doubted(&mut self, days: u32, start: u64) -> Result<(), QueryError> {
        let view = self.view;
        let now = self.now;
        let older = |days, silences| older_size(view, days, now, silences);
        let in_doubt = start..older(days, Silences::Trusted)?;
        let due_soon = older(days.saturating_add(USUAL_DELAY_DAYS), Silences::Trusted)?
            ..older(days.saturating_sub(USUAL_DELAY_DAYS), Silences::Doubted)?;
        let mut delayed = 0;
        view.scan(Scan { indexes: in_doubt, ..Scan::terms(&[]) }, |record| {
            let header = &record.header;
            let is_held = view.governance().hold_on(&header.agent, &header.run).is_some();
            if is_held || !has_content_left(view, &record)? {
                return Ok(Continue(()));
            }
            if due_soon.contains(&record.index) {
                delayed += 1;
            } else {
                self.stays(Obstacle::Clock, &record);
            }
            Ok(Continue(()))
        })?;
        if delayed > 0 {
            self.plan.notes.push(format!(
                "a later run will erase {}, past the maximum by less than a jump of the clock could explain",
                counted(delayed, "more record")
            ));
        }
        Ok(())
    }

    fn expired(&mut self, silences: Silences) -> Result<(), QueryError> {
        let view = self.view;
        let governance = self.view.governance();
        if governance.unreconciled().is_some() {
            let why = "the history that this ledger has lost may have had a hold or a longer \
                       retention; run `deedbook reconcile` first";
            return Err(QueryError::Unreachable(why.into()));
        }
        let Some(days) = governance.retention().maximum_days else {
            return bad("no maximum is set; `deedbook retention set` sets one".into());
        };
        // A masked copy is as old as its original.
        let mut copies = BTreeMap::new();
        let expired = 0..older_size(view, days, self.now, silences)?;
        self.note_doubted(days, expired.end)?;
        view.scan_with_copies(Scan { indexes: expired.clone(), ..Scan::terms(&[]) }, |record| {
            let header = &record.header;
            let before = self.plan.records;
            self.take(&record, None)?;
            for part in 0..header.commitments.len() {
                copies.extend(view.copies(&record, part)?.into_iter().map(|it| (it.index, it)));
            }
            // Every reader folds every range, so years of records must come to only a few.
            self.may_bridge = (self.may_bridge || self.plan.records > before)
                && governance.hold_on(&header.agent, &header.run).is_none();
            self.plan.is_partial = self.plan.records >= EXPIRED_AT_ONCE;
            Ok(if self.plan.is_partial { Break(()) } else { Continue(()) })
        })?;
        self.may_bridge = false;
        for write in &mut self.torn_writes {
            if write.recovery.as_ref().is_some_and(|record| expired.contains(&record.index)) {
                write.take_whole();
            }
        }
        copies.values().try_for_each(|copy| self.take(copy, None))
    }
}
