//! Changes that may have reached a resource without naming it: by a folder above, or a wildcard.

use std::{collections::BTreeSet, ops::ControlFlow};

use deedbook_proto::{Word, v1::Verb};

use crate::{
    engine::{action::Action, filter::Filter, view::View},
    error::QueryError,
    model::{
        action::ActionRef,
        index::{Basis, Manner, Term, sweep},
        record::Record,
        scan::Scan,
    },
    touch::{
        pattern::{Overlap, Segments, Selector},
        resource,
    },
};

const NAMED_MAX: usize = 5;

/// The likeliest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    /// It names a folder above, or has a wildcard that fits.
    Fits,
    /// What a glob asks for could have been in the folder that it names.
    Folder,
    /// The same, but the name looks like a file's.
    DottedFolder,
}

pub(super) struct Sweeps<'a> {
    view: &'a View<'a>,
    filter: &'a Filter,
    asked: &'a Selector,
    segments: Segments,
}

fn may_have_happened(action: &Action, manner: Manner) -> bool {
    action.summary.tally.effect(manner).is_possible()
}

/// Whether a change may extend to what is in the folders that it names.
fn descends(record: &Record, named: &str, manner: Manner) -> bool {
    let is_file_edit = manner.basis() == Basis::Observed && record.header.class == "edit";
    match manner.verb() {
        Verb::Delete => !manner.is_shallow() && !is_file_edit,
        _ => named.ends_with("/*"),
    }
}

impl<'a> Sweeps<'a> {
    pub fn new(view: &'a View<'a>, filter: &'a Filter, asked: &'a Selector) -> Self {
        Self { view, filter, asked, segments: Segments::of(asked) }
    }

    fn reach(&self, record: &Record, named: &str, manner: Manner) -> Option<Reach> {
        sweep(named, manner)?;
        if !self.filter.passes_verb(manner) || self.asked.matches(named) {
            return None;
        }
        let changed = Selector::new(named.to_owned());
        if changed.matches(self.asked.root()) {
            return Some(Reach::Fits);
        }
        let is_dotted = || named.rsplit('/').next().is_some_and(|it| it.rfind('.') > Some(0));
        match self.segments.overlap(&Segments::of(&changed))? {
            Overlap::ByName => Some(Reach::Fits),
            Overlap::Inside if !descends(record, named, manner) => None,
            Overlap::Inside if is_dotted() => Some(Reach::DottedFolder),
            Overlap::Inside => Some(Reach::Folder),
        }
    }

    /// Whether this touch of the action may have reached what is asked for.
    pub fn counts(&self, action: &Action, record: &Record, named: &str, manner: Manner) -> bool {
        self.reach(record, named, manner).is_some() && may_have_happened(action, manner)
    }

    /// Visits each touch that would reach, had it happened. It may meet one twice.
    fn scan(
        &self,
        mut visit: impl FnMut(&Record, Reach, &str, Manner) -> crate::model::scan::Visit,
    ) -> Result<(), QueryError> {
        let root = self.asked.root();
        let above: BTreeSet<_> = resource::ancestors(root).filter(|it| *it != root).collect();
        let above = above.into_iter().rev().map(|folder| (Term::swept(folder), None));
        let among_matches = (root != self.asked.uri()).then(|| (Term::sweeping(), Some(root)));
        let mut flow = ControlFlow::Continue(());
        for (term, within) in above.chain(among_matches) {
            let terms = [term];
            let scan = Scan { newest_first: true, within, ..self.filter.scan(&terms) };
            self.view.scan(scan, |record| {
                let mut reaching = Vec::new();
                if self.filter.passes_record(&record) {
                    self.view.shown_touches(&record, |named, manner| {
                        let reach = self.reach(&record, named, manner);
                        reaching.extend(reach.map(|reach| (reach, named.to_owned(), manner)));
                    })?;
                }
                reaching.sort();
                for (reach, named, manner) in reaching {
                    if flow.is_continue() {
                        flow = visit(&record, reach, &named, manner)?;
                    }
                }
                Ok(flow)
            })?;
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// All of the actions, in ledger order.
    pub fn actions(&self) -> Result<Vec<ActionRef>, QueryError> {
        let mut found = BTreeSet::new();
        self.scan(|record, _, _, manner| {
            let action = Action::load(self.view, ActionRef::of(&record.header))?;
            if may_have_happened(&action, manner) {
                found.insert((action.records.first().map(|it| it.index), action.reference));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(found.into_iter().map(|(_, reference)| reference).collect())
    }

    /// Names the likeliest few.
    pub fn notes(&self) -> Result<Vec<String>, QueryError> {
        let mut found: Vec<(Reach, ActionRef, String)> = Vec::new();
        self.scan(|record, reach, named, manner| {
            let reference = ActionRef::of(&record.header);
            let place = found.partition_point(|(other, ..)| *other <= reach);
            if place <= NAMED_MAX
                && found[..place].iter().all(|(_, other, _)| *other != reference)
                && may_have_happened(&Action::load(self.view, reference.clone())?, manner)
            {
                let verb = manner.verb().word();
                let named = resource::display(named);
                let note = format!("{reference} may have reached it too: {verb} {named}");
                found.retain(|(_, other, _)| *other != reference);
                found.insert(place, (reach, reference, note));
                found.truncate(NAMED_MAX + 1);
            }
            Ok(match found.get(NAMED_MAX) {
                Some((Reach::Fits, ..)) => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            })
        })?;
        let mut notes: Vec<String> = found.into_iter().map(|(.., note)| note).collect();
        if let Some(last) = notes.get_mut(NAMED_MAX) {
            *last = "more actions may have reached it; `indirect` lists them all".into();
        }
        Ok(notes)
    }
}
