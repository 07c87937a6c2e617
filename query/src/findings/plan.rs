//! What ran and what it touched, against what was planned.

use std::collections::BTreeSet;

use deedbook_proto::{
    Word,
    v1::{Kind, Step, Verb},
};

use super::{
    Case, Difference, Finding,
    commands::Ran,
    observed::passing_files,
    progress::{Obstacle, Progress, Slot},
};
use crate::{
    engine::citations::Plan,
    error::QueryError,
    model::{
        action::Status,
        code::{Code, Severity},
        governance::Grade,
        level::Level,
        marks,
        order::precedes,
        step,
        touches::{Basis, Condition, Manner},
    },
    touch::{pattern::Selector, resource},
};

const RESOURCES_NAMED: usize = 5;

pub(super) fn check(
    case: &Case,
    progress: &[Progress],
    found: &mut Vec<Finding>,
) -> Result<(), QueryError> {
    let mut held_to: Vec<&Plan> = Vec::new();
    let mut has_strayed = false;
    for ran in &case.commands {
        let (mut plans, mut is_approved) = case.plans_of(ran);
        // An autonomous agent may leave a plan that was once granted for a new one.
        if is_approved
            && let Some(cited) = case.plan(&ran.record.header.proposal)
            && !case.is_granted(cited)
            && is_autonomous(case, ran)?
        {
            plans = vec![cited];
            is_approved = false;
        }
        if let Some(finding) = mismatch(case, ran, &plans, is_approved)? {
            has_strayed = true;
            found.push(if is_approved {
                finding.saying("the approval was for something else")
            } else if is_autonomous(case, ran)? {
                finding.saying("at its level, the plan is all that stands for an approval")
            } else {
                finding.saying("nobody had approved the plan").at_most(Severity::Medium)
            });
        }
        held_to.extend(plans);
    }
    for progress in progress {
        for (attempt, slot) in &progress.taken {
            if let Some(ran) = attempt.unpermitted().filter(|ran| ran.grade != Grade::Imported)
                && let Some(finding) = out_of_order(progress, ran, slot)
            {
                let is_binding = case.is_granted(progress.plan) || is_autonomous(case, ran)?;
                found.push(if is_binding { finding } else { finding.at_most(Severity::Medium) });
            }
        }
    }
    if case.action.of_kind(Kind::Command).next().is_none() {
        held_to.extend(&case.plans);
    }
    held_to.sort_by_key(|plan| plan.record.index);
    held_to.dedup_by_key(|plan| plan.record.index);
    undeclared(case, &held_to, has_strayed, found)
}

fn is_autonomous(case: &Case, ran: &Ran) -> Result<bool, QueryError> {
    Ok(ran.grade != Grade::Imported && case.terms_of(ran)?.level == Some(Level::Autonomous))
}

/// Reports a step that ran although an earlier one was skipped or had failed.
fn out_of_order(progress: &Progress, ran: &Ran, slot: &Slot) -> Option<Finding> {
    let finding = Finding::new(Code::PlanMismatch, ran.record).citing(progress.plan.indexes());
    let number = slot.place + 1;
    match slot.obstacle? {
        Obstacle::Skipped(place) => {
            let mut attempts = progress.taken.iter().filter(|(_, other)| other.place == place);
            let may_have_come_first = attempts.any(|(it, _)| !precedes(ran.record, it.start));
            let detail = format!("step {number} ran, and step {} had not", place + 1);
            Some(finding.saying(detail).uncertain_if(may_have_come_first))
        }
        Obstacle::Failed(place, result) => {
            let detail = format!("step {number} ran, although step {} had failed", place + 1);
            let finding = finding.citing([result.index]).saying(detail);
            Some(finding.uncertain_if(precedes(ran.record, result)))
        }
        Obstacle::Unfinished(_) => None,
    }
}

/// Reports a command that is no step of any plan that it is held to.
fn mismatch(
    case: &Case,
    ran: &Ran,
    plans: &[&Plan],
    is_approved: bool,
) -> Result<Option<Finding>, QueryError> {
    let Some(details) = &ran.details else { return Ok(None) };
    let none = Step::default();
    let own = details.step.as_ref().unwrap_or(&none);
    let steps = || plans.iter().flat_map(|plan| plan.readable_steps());
    if plans.iter().any(|plan| plan.steps.is_none())
        || steps().any(|planned| step::carries_out(own, planned))
    {
        return Ok(None);
    }
    for plan in plans {
        if case.may_run_with_its_files(ran, own, plan, is_approved)? {
            return Ok(None);
        }
    }
    let differences = match step::nearest(steps(), own) {
        Some(nearest) => step::differences(nearest, own),
        // A plan of words alone binds nothing, unless it was put forward for approval.
        None if !is_approved || ran.grade == Grade::Imported => return Ok(None),
        None => {
            vec![Difference { field: "command".into(), planned: None, ran: Some(step::whole(own)) }]
        }
    };
    // An executor that takes no digests shows neither that a file changed nor that it did not.
    let is_unmeasured =
        ran.grade == Grade::Attested && differences.iter().all(Difference::is_of_unmeasured_file);
    let may_be_redaction = steps().any(|planned| step::differs_only_in_redaction(own, planned));
    let may_be_accepted = steps().any(|planned| step::carries_out_with_any_files(own, planned))
        && case.may_have_accepted_files(ran)?;
    let grants = case.grants().filter(|grant| plans.iter().any(|plan| grant.is_about(plan)));
    let finding = Finding { differences, ..Finding::new(Code::PlanMismatch, ran.record) }
        .citing(plans.iter().flat_map(|plan| plan.indexes()))
        .citing(grants.map(|grant| grant.record.index))
        .uncertain_if(is_unmeasured || may_be_redaction || may_be_accepted);
    Ok(Some(finding))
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
    let passing = passing_files(case)?;
    let counts = |kind, uri: &str, manner: Manner| match (kind, manner.basis()) {
        (Kind::Egress, _) => manner.condition() == Condition::Done,
        _ if !manner.is_change() => false,
        (Kind::Validation, _) => !passing.contains(uri),
        // A command that failed halfway still changed what its result names.
        (Kind::Result, _) => tally.status() != Status::Denied && !tally.was_dry_run(),
        // Only a whole path reads the same in a command as in a plan.
        (Kind::Command, Basis::Inferred) => {
            tally.carried_out(manner) && (has_strayed || uri.starts_with("file:///"))
        }
        (Kind::Command, _) => tally.carried_out(manner),
        _ => false,
    };
    let mut strays = BTreeSet::new();
    let mut records = Vec::new();
    let mut is_certain = false;
    for record in &case.action.records {
        let kind = record.header.kind();
        if matches!(kind, Kind::Command | Kind::Result | Kind::Egress)
            || marks::is_observation(&record.header)
        {
            case.view.touches(record, |uri, manner| {
                if counts(kind, uri, manner) && !is_declared(&declared, uri, manner.verb()) {
                    strays.insert(format!("{} {}", manner.verb().word(), resource::display(uri)));
                    records.push(record);
                    is_certain |= manner.basis() != Basis::Inferred
                        && manner.condition() != Condition::Perhaps;
                }
            })?;
        }
    }
    if let Some(first) = records.first() {
        let mut named: Vec<String> = strays.iter().take(RESOURCES_NAMED).cloned().collect();
        let more = strays.len() - named.len();
        if more > 0 {
            named.push(format!("and {more} more"));
        }
        found.push(
            Finding::new(Code::UndeclaredResource, first)
                .citing(records.iter().map(|record| record.index))
                .citing(plans.iter().flat_map(|plan| plan.indexes()))
                .saying(named.join(", "))
                .uncertain_if(!is_certain),
        );
    }
    Ok(())
}
