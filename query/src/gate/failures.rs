//! How many failures one action holds, so that many cannot shelter under one action id.

use std::collections::BTreeSet;

use deedbook_proto::v1::{Kind, Outcome};
use foldhash::{HashMap, HashSet};

use crate::{
    error::QueryError,
    findings::{Case, Finding, Ran},
    model::{
        code::{Code, Severity},
        enforcement::ASKED_LABEL,
        step,
    },
};

/// Counts the failures in an action that is one, from the index `since` on. A retry adds none.
pub(super) fn count(case: &Case, findings: &[Finding], since: u64) -> Result<usize, QueryError> {
    let counts = [
        failed_plans(case, since) + failed_unplanned(case, since),
        bad_executions(case, findings, since),
        refused_commands(case, since)?,
    ];
    Ok(counts.into_iter().fold(1, usize::max))
}

fn has_failed(ran: &Ran) -> bool {
    ran.is_primary && ran.result.is_some_and(|it| it.header.outcome() == Outcome::Failed)
}

/// Counts the plans that failed, or that the agent tried to leave.
fn failed_plans(case: &Case, since: u64) -> usize {
    let failed = case.commands.iter().filter(|ran| has_failed(ran)).map(|ran| ran.record);
    let refused = case.refusals().filter(|(_, objection)| objection.is_fault());
    let attempts = failed.chain(refused.map(|(refusal, _)| refusal));
    let recent = attempts.filter(|attempt| attempt.index >= since);
    let plans = recent.filter_map(|attempt| case.plan(&attempt.header.proposal));
    // A retry may bring a fresh secret, file or estimate, and is still the same work.
    let work = plans.map(|plan| match &plan.steps {
        Some(steps) => Ok(steps.iter().map(step::identity).collect::<Vec<_>>()),
        None => Err(plan.hash),
    });
    work.collect::<BTreeSet<_>>().len()
}

/// Counts the different commands that failed with no plan.
fn failed_unplanned(case: &Case, since: u64) -> usize {
    let unplanned = case.commands.iter().filter(|ran| {
        has_failed(ran)
            && ran.record.index >= since
            && case.plan(&ran.record.header.proposal).is_none()
    });
    unplanned.filter_map(Ran::step).map(step::identity).collect::<BTreeSet<_>>().len()
}

/// Counts the different commands that were refused through the agent's fault.
fn refused_commands(case: &Case, since: u64) -> Result<usize, QueryError> {
    let mut asked = BTreeSet::new();
    for (refusal, objection) in case.refusals() {
        if objection.is_fault() && refusal.index >= since {
            asked.insert(case.view.details(refusal)?.0.labels.remove(ASKED_LABEL));
        }
    }
    Ok(asked.len())
}

/// Counts the executions that broke a rule, or after which health was bad or a rollback needed.
fn bad_executions(case: &Case, findings: &[Finding], since: u64) -> usize {
    let starts = execution_starts(case);
    let commands: HashSet<u64> = case.commands.iter().map(|ran| ran.record.index).collect();
    let aftermath = case.bad_probes().chain(case.action.of_kind(Kind::Rollback));
    let mut signs: Vec<u64> = aftermath.map(|record| record.index).collect();
    for finding in findings.iter().filter(|it| !it.uncertain && it.severity >= Severity::High) {
        let cited = finding.records.iter().filter(|index| commands.contains(index));
        match finding.code {
            // It cites every command, so its probe stands for it.
            Code::Unhealthy => {}
            // It also cites the run that the approval did cover.
            Code::ApprovalReused => signs.extend(cited.skip(1)),
            _ => signs.extend(cited),
        }
    }
    let executions = signs.into_iter().filter_map(|sign| starts.range(..=sign).next_back());
    executions.filter(|start| **start >= since).collect::<BTreeSet<_>>().len()
}

/// Finds the commands with which new work began: each pass through a plan, and each command that
/// is no step of one. A retry after a failure goes on with the same work.
fn execution_starts(case: &Case) -> BTreeSet<u64> {
    let mut continuing = HashSet::default();
    for progress in case.progress() {
        let later = progress.taken.iter().skip(1);
        for ((earlier, _), (attempt, slot)) in progress.taken.iter().zip(later) {
            if !slot.is_repeat || earlier.has_failed() {
                continuing.extend(attempt.command.map(|ran| ran.record.index));
            }
        }
    }
    let mut latest: HashMap<_, &Ran> = HashMap::default();
    let mut starts = BTreeSet::new();
    for ran in case.commands.iter().filter(|ran| ran.is_primary) {
        let is_again = latest.insert(ran.step().map(step::identity), ran).is_some_and(|earlier| {
            let may_be_resent =
                ran.record.header.time == 0 && !ran.record.shares_stream(earlier.record);
            has_failed(earlier) || may_be_resent
        });
        if !is_again && !continuing.contains(&ran.record.index) {
            starts.insert(ran.record.index);
        }
    }
    starts
}
