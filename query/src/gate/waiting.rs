//! Whether an action waits for a person, by the very tests that `Authorize` applies.

use std::cell::RefCell;

use deedbook_proto::v1::{CommandDetails, Details, Header, Kind, Outcome, details::Body};
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{machines::Machine, standing::level_now, watch::Watch};
use crate::{
    engine::citations::Plan,
    error::QueryError,
    findings::{Case, Files, Need, Progress, Slot, Terms, approvers},
    model::{
        enforcement::Objection,
        governance::Grade,
        guard::Decision,
        level::{Level, Remit},
        order::responds_to,
        record::Record,
    },
};

/// What a person is waited for: the `approval` of a plan, that of a `retry` or of a `later-step`,
/// or the lifting of their own `denial`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "documented variants would change the published schema")]
pub enum Wait {
    Approval,
    Retry,
    LaterStep,
    Denial,
}

/// An action's wait for a person.
pub(crate) struct Waited<'a> {
    pub wait: Wait,
    pub plan: &'a Plan<'a>,
    /// The place of the step that would run next.
    pub place: usize,
    /// The record with which the wait began.
    pub since: &'a Record,
    /// The record that states all that a grant would now allow: the latest proposal, or a later
    /// request for a retry or for other files.
    pub request: u64,
    /// The files that an executor found, where the plan states others or none.
    pub files: Files,
    pub approvals: usize,
    pub approvals_needed: usize,
}

/// Finds the actions that wait, and remembers the level of each remit that it has met.
#[derive(Default)]
pub(crate) struct Waiting {
    levels: RefCell<HashMap<Remit, Level>>,
}

impl Waiting {
    /// Says what an action's latest plan waits for, if a person could let it go on.
    pub fn of<'a>(&self, case: &'a Case<'a>) -> Result<Option<Waited<'a>>, QueryError> {
        let Some(plan) = case.plans.last().filter(|_| case.run.ended_by.is_none()) else {
            return Ok(None);
        };
        // The executor's labels, where it has asked, are the ones that will be judged.
        let refusal = case.refusals().next_back();
        let refusal = refusal.filter(|(record, _)| plan.is_cited_by(&record.header.proposal));
        if refusal.is_some_and(|(_, objection)| objection.needs_new_plan()) {
            return Ok(None);
        }
        let remit = refusal.map_or_else(|| case.remit.clone(), |(it, _)| Remit::of(&it.header));
        let progress = case.progress_for(plan, Grade::Attested, case.attempts());
        let Some((mut wait, slot, since)) = wanted(case, &progress, refusal) else {
            return Ok(None);
        };
        let denials = case.denials_of_step(plan.readable_steps().get(slot.place), &plan.hash)?;
        let is_decided = case.decisions.iter().any(|decision| {
            denials.iter().any(|denial| denial.index == decision.record.index)
                && case.may_be_same_plan(&decision.record.header.proposal, &plan.hash)
                && !responds_to(decision.record, plan.record)
        });
        if is_decided {
            return Ok(None);
        }
        let terms = case.terms(&remit, case.view.size())?;
        let was_asked = case.refusals().any(|(_, objection)| objection == Objection::GuardAsks);
        let need = match guards_decision(case, &terms, &remit, plan, slot.place)? {
            Some(Decision::Deny) => return Ok(None),
            Some(Decision::Allow) if !was_asked => Need::NONE,
            None if !was_asked => self.need(case, &terms, &remit)?,
            _ => self.need(case, &terms, &remit)?.with_guard(),
        };
        let mut request = plan.record.index;
        let mut files = Files::new();
        if let Some((report, reported)) = case.reported_files(plan, u64::MAX)? {
            request = request.max(report.index);
            files = reported;
        }
        let mut grants = Vec::new();
        for grant in case.usable_grants(plan, &slot, &remit) {
            if files.is_empty() || case.accepted_files(plan, grant)? == files {
                grants.push(grant);
            }
        }
        if wait == Wait::Retry {
            request = request.max(since.index);
        }
        if !denials.is_empty() {
            wait = Wait::Denial;
        } else if need.unmet_by(&grants).is_none() {
            return Ok(None);
        }
        Ok(Some(Waited {
            request,
            files,
            wait,
            plan,
            place: slot.place,
            since,
            approvals: approvers(grants),
            approvals_needed: need.count,
        }))
    }

    /// What `Authorize` would ask for. Where the agent may run nothing, its plan is advice, and one
    /// person's decision is wanted.
    fn need(&self, case: &Case, terms: &Terms, remit: &Remit) -> Result<Need, QueryError> {
        let advice = Need { count: 1, ..Need::NONE };
        let Some((rule, for_model)) = terms.rule.zip(terms.level) else { return Ok(advice) };
        let known = self.levels.borrow().get(remit).copied();
        let of_remit = match known {
            Some(level) => level,
            None => level_now(case.checker, remit, &Watch::default())?.0,
        };
        self.levels.borrow_mut().insert(remit.clone(), of_remit);
        let mut level = of_remit.min(for_model);
        if let Some(lead) = case.action.lead().filter(|_| case.action.is_reported(case.view)) {
            let machine =
                Machine::of(case.checker, case.view.principal(lead), &case.action.reference)?;
            (level, _) = machine.limit(case.checker, remit, level)?;
        }
        if level < Level::Approve { Ok(advice) } else { case.need(rule, level, &[]) }
    }
}

/// What the guards would say if the step at `place` were asked about.
fn guards_decision(
    case: &Case,
    terms: &Terms,
    remit: &Remit,
    plan: &Plan,
    place: usize,
) -> Result<Option<Decision>, QueryError> {
    let step = plan.readable_steps().get(place).filter(|_| !terms.guards.is_empty());
    let Some(step) = step else { return Ok(None) };
    let mut header = Header { kind: Kind::Command.into(), ..plan.record.header.clone() };
    remit.label(&mut header);
    let command = CommandDetails { step: Some(step.clone()), ..CommandDetails::default() };
    let details = Details { body: Some(Body::Command(command)), ..Details::default() };
    Ok(case.guard_ruling(terms, &header, &details)?.map(|ruling| ruling.decision))
}

/// The step that somebody means to run next, with the record that shows so.
fn wanted<'a>(
    case: &'a Case<'a>,
    progress: &Progress<'a>,
    refusal: Option<(&'a Record, Objection)>,
) -> Option<(Wait, Slot<'a>, &'a Record)> {
    let plan = progress.plan;
    // A call that was refused has ended. But one that a hook blocked for want of an approval still
    // waits, as the agent may repeat it on a late grant.
    let is_blocked_by_hook = case.action.is_reported(case.view)
        && refusal.is_some_and(|(_, objection)| objection.is_wait());
    let refusal = refusal.map(|(record, _)| record);
    let request = refusal.into_iter().chain([plan.record]).max_by_key(|it| it.index)?;
    let mut denied = case.with_outcome(Kind::Result, Outcome::Denied);
    if !is_blocked_by_hook && denied.any(|it| it.index > request.index) {
        return None;
    }
    let Some(last) = progress.last() else {
        let has_run = (case.commands.iter())
            .any(|ran| case.may_be_same_plan(&ran.record.header.proposal, &plan.hash));
        // A transcript's proposal may be mere reasoning, and its calls have been decided.
        let is_history = case.view.grade(plan.record) == Grade::Imported
            && (plan.readable_steps().is_empty() || case.action.summary.tally.ran());
        let is_wanted = refusal.is_some() || !(has_run || is_history);
        return is_wanted.then(|| (Wait::Approval, progress.retry(), plan.record));
    };
    if let Some(request) = case.retry_requests(plan, last).into_iter().min_by_key(|it| it.index) {
        return Some((Wait::Retry, progress.retry(), request));
    }
    let end = last.result().unwrap_or(last.start);
    let refusal = refusal.filter(|refusal| refusal.index > end.index);
    match progress.next() {
        Some(_) if case.view.grade(last.start) == Grade::Imported && refusal.is_none() => None,
        Some(slot) => Some((Wait::LaterStep, slot, end)),
        None => Some((Wait::Retry, progress.retry(), refusal?)),
    }
}
