//! What ran and what it touched, against what was planned.

use std::collections::BTreeSet;

use deedbook_proto::{
    Word,
    v1::{Kind, Step, Verb},
};

use super::{
    Case, Difference, Finding,
    case::{Plan, Ran},
};
use crate::{
    error::QueryError,
    model::{
        action::Status,
        code::{Code, Severity},
        governance::Grade,
        index::{Basis, Condition, Manner},
        level::Level,
        step,
    },
    touch::{pattern::Selector, resource},
};

const RESOURCES_NAMED: usize = 5;

pub(super) fn check(case: &Case, found: &mut Vec<Finding>) -> Result<(), QueryError> {
    let (mut held_to, mut has_strayed): (Vec<&Plan>, _) = (Vec::new(), false);
    for ran in &case.commands {
        let (plans, is_approved) = case.plans_of(ran);
        if let Some(mut finding) = mismatch(case, ran, &plans, is_approved) {
            let level = case.checker.terms(&case.remit, ran.record.index)?.level;
            if !is_approved && level == Some(Level::Autonomous) && ran.grade != Grade::Imported {
                finding = Finding { severity: Severity::Critical, ..finding }
                    .saying("at its level, the plan is all that stands for an approval");
            }
            has_strayed = true;
            found.push(finding);
        }
        held_to.extend(plans);
    }
    if case.action.of_kind(Kind::Command).next().is_none() {
        held_to.extend(&case.plans);
    }
    held_to.sort_by_key(|plan| plan.record.index);
    held_to.dedup_by_key(|plan| plan.record.index);
    undeclared(case, &held_to, has_strayed, found)
}

fn mismatch(case: &Case, ran: &Ran, plans: &[&Plan], is_approved: bool) -> Option<Finding> {
    let none = Step::default();
    let own = ran.details.as_ref()?.step.as_ref().unwrap_or(&none);
    let steps: Vec<&Vec<Step>> =
        plans.iter().map(|plan| plan.steps.as_ref()).collect::<Option<_>>()?;
    let steps = || steps.iter().copied().flatten();
    if steps().any(|planned| step::carries_out(own, planned)) {
        return None;
    }
    let differences = match step::nearest(steps(), own) {
        Some(nearest) => step::differences(nearest, own),
        // A plan of words alone binds nothing, unless it was put forward for approval.
        None if !is_approved || ran.grade == Grade::Imported => return None,
        None => {
            vec![Difference { field: "command".into(), planned: None, ran: Some(step::whole(own)) }]
        }
    };
    let grants = case.grants().filter(|grant| plans.iter().any(|plan| grant.is_about(plan)));
    let finding = Finding { differences, ..Finding::new(Code::PlanMismatch, ran.record) }
        .citing(plans.iter().map(|plan| plan.record.index))
        .citing(grants.map(|grant| grant.record.index));
    Some(match is_approved {
        true => finding.saying("the approval was for something else"),
        false => finding.saying("nobody had approved the plan").at_most(Severity::Medium),
    })
}

fn is_declared(declared: &[(Selector, Verb)], uri: &str, verb: Verb) -> bool {
    declared.iter().any(|(selector, planned)| match verb {
        Verb::Connect => {
            resource::host(selector.uri()) == resource::host(uri) || selector.matches(uri)
        }
        // Updating a folder may delete what is in it, but not the folder.
        Verb::Delete if *planned == Verb::Update && selector.uri() == uri => false,
        _ => *planned != Verb::Read && selector.matches(uri),
    })
}

fn undeclared(
    case: &Case,
    plans: &[&Plan],
    has_strayed: bool,
    found: &mut Vec<Finding>,
) -> Result<(), QueryError> {
    let mut declared = Vec::new();
    for plan in plans {
        case.view.touches(plan.record, |uri, manner| {
            declared.push((Selector::new(uri.to_owned()), manner.verb()));
        })?;
    }
    if declared.is_empty() || plans.iter().any(|plan| plan.steps.is_none()) {
        return Ok(());
    }
    let tally = &case.action.summary.tally;
    let counts = |kind, uri: &str, manner: Manner| match (kind, manner.basis()) {
        (Kind::Egress, _) => manner.condition() == Condition::Done,
        _ if !manner.is_change() => false,
        // A command that failed halfway still changed what its result names.
        (Kind::Result, _) => tally.status() != Status::Denied && !tally.was_dry_run(),
        // Only a whole path reads the same in a command as in a plan.
        (Kind::Command, Basis::Inferred) => {
            tally.carried_out(manner) && (has_strayed || uri.starts_with("file:///"))
        }
        (Kind::Command, _) => tally.carried_out(manner),
        _ => false,
    };
    let (mut strays, mut records, mut is_certain) = (BTreeSet::new(), Vec::new(), false);
    for record in &case.action.records {
        let kind = record.header.kind();
        if matches!(kind, Kind::Command | Kind::Result | Kind::Egress) {
            case.view.touches(record, |uri, manner| {
                if counts(kind, uri, manner) && !is_declared(&declared, uri, manner.verb()) {
                    strays.insert(format!("{} {}", manner.verb().word(), resource::display(uri)));
                    records.push(record);
                    is_certain |= manner.basis() != Basis::Inferred;
                }
            })?;
        }
    }
    if let Some(first) = records.first() {
        let mut named: Vec<String> = strays.iter().take(RESOURCES_NAMED).cloned().collect();
        let more = strays.len() - named.len();
        named.extend((more > 0).then(|| format!("and {more} more")));
        let all = records.iter().copied().chain(plans.iter().map(|plan| plan.record));
        found.push(
            Finding::new(Code::UndeclaredResource, first)
                .citing(all.map(|record| record.index))
                .saying(named.join(", "))
                .uncertain_if(!is_certain),
        );
    }
    Ok(())
}
