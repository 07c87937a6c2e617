//! Judging each action that an erasure could affect, with the content and without it.

use std::{collections::BTreeSet, ops::ControlFlow};

use deedbook_proto::v1::{KeptFinding, Kind};

use super::selection::{Masked, Selection};
use crate::{
    engine::{action::Action, view::View},
    error::QueryError,
    findings::{Checker, Finding},
    model::{
        action::ActionRef,
        index::{Tags, Term},
        scan::Scan,
    },
};

/// Adds to the erasure the findings that it would lose, and those that it would bring about.
pub(super) fn preserve(view: &View, selection: &mut Selection, now: i64) -> Result<(), QueryError> {
    let mut actions = std::mem::take(&mut selection.actions);
    let checker = Checker::new(view, now);
    // A finding can rest on any record of its run, and on the prompts of its run's parent.
    let mut runs: BTreeSet<String> = BTreeSet::new();
    for run in selection.records_by_run.keys().map(|id| &id.run) {
        runs.insert(run.clone());
        view.scan(Scan::terms(&[Term::parent_run(run)]), |child| {
            runs.insert(child.header.run);
            Ok(ControlFlow::Continue(()))
        })?;
    }
    let by_run = runs.iter().map(|run| Term::run(run));
    for term in by_run.chain(selection.credentials.iter().map(|name| Term::credential(name))) {
        view.scan(Scan { tags: Tags::of(&[Kind::Command]), ..Scan::terms(&[term]) }, |command| {
            actions.insert(ActionRef::of(&command.header));
            Ok(ControlFlow::Continue(()))
        })?;
    }
    // Nothing is judged by a masked copy, so its original counts as gone.
    let mut whole = selection.erasure.clone();
    whole.parts.extend(selection.masked.iter().map(Masked::named));
    let erased = view.supposing(&whole);
    let checkers = [checker, Checker::new(&erased, now)];
    for reference in actions {
        let action = Action::load(view, reference)?;
        let judge = |checker: &Checker| -> Result<Vec<KeptFinding>, QueryError> {
            Ok(checker.check(&action)?.iter().map(Finding::to_kept).collect())
        };
        let before = judge(&checkers[0])?;
        let mut after = judge(&checkers[1])?;
        for finding in before {
            match after.iter().position(|same| *same == finding) {
                Some(position) => drop(after.remove(position)),
                None => selection.erasure.findings.push(finding),
            }
        }
        selection.erasure.unfounded.extend(after);
    }
    Ok(())
}
