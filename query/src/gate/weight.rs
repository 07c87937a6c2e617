//! What one action counts for.

use deedbook_proto::{
    leaf::Standing,
    v1::{Kind, Outcome, Role},
};

use super::ENFORCE_CHECK;
use crate::{
    findings::{Case, Finding, Plan, Ran, approvers},
    model::{
        action::Status,
        code::{Code, Severity},
        governance::Grade,
        order::precedes,
        policy::Rule,
        record::Record,
    },
};

macro_rules! reasons {
    ($sort:ident: $($name:ident $word:literal $sentence:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum $sort {
            $($name,)+
        }

        impl $sort {
            /// Its code, and what it means.
            pub fn words(self) -> (&'static str, &'static str) {
                match self {
                    $(Self::$name => ($word, $sentence),)+
                }
            }
        }
    };
}

reasons! { Fault:
    Incident "incident" "an incident was opened on it, or on its run",
    Failed "failed" "a result says that it failed",
    Denied "denied" "its plan, its command or a request of it was denied",
    Edited "edited" "its plan was changed before it was accepted",
    RolledBack "rolled-back" "a rollback was needed",
    Unhealthy "unhealthy" "a probe found bad health",
    Critical "critical-finding" "it has a critical finding",
    Overdue "overdue" "its result or its health probe is overdue",
}

reasons! { Exclusion:
    NotRun "not-run" "no command ran",
    DryRun "dry-run" "it was a dry run",
    Erased "erased" "its content is erased or absent",
    OtherModel "other-model" "the current model is not known to have done it",
    Unresolved "unresolved" "a command has no result yet",
    NotAttested "not-attested" "no independent executor with a live key signed both its command and its result",
    NotApproved "not-approved" "it cites too few approvals of its plan by independent people",
    Undecided "undecided" "no independent person decided on its plan",
    HasFinding "finding" "it has a finding",
    Unchecked "unchecked" "it lacks a check that the policy now requires",
    NoProbe "no-probe" "no independent monitor found it healthy at or after the end of the soak time",
    Retry "retry" "it repeats a step that had just failed in its run",
    InIncident "in-incident" "its run is part of an incident",
    RunCap "run-cap" "its run has given all that the policy lets one run give",
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Weight {
    Success,
    Failure(Fault),
    Excluded(Exclusion),
}

pub(super) fn is_critical(finding: &Finding) -> bool {
    finding.severity == Severity::Critical && !finding.uncertain
}

/// Whoever says so is believed: a failure counts at any grade.
pub(super) fn fault(case: &Case, findings: &[Finding], rule: &Rule) -> Option<Fault> {
    let has = |kind, outcome| case.with_outcome(kind, outcome).next().is_some();
    let is_real = !case.action.summary.tally.was_dry_run();
    // Enforcement also stops what merely waits for an approval, and everything in an outage.
    let is_judgement = |denied: &Record| denied.header.check != ENFORCE_CHECK;
    let is_overdue = |finding: &Finding| match finding.code {
        Code::Unfinished => !finding.uncertain,
        Code::HealthMissing => !finding.uncertain && rule.finish_within.is_some(),
        _ => false,
    };
    [
        (has(Kind::Incident, Outcome::Opened), Fault::Incident),
        (is_real && has(Kind::Result, Outcome::Failed), Fault::Failed),
        (
            has(Kind::Approval, Outcome::Denied)
                || has(Kind::Egress, Outcome::Denied)
                || case.with_outcome(Kind::Result, Outcome::Denied).any(is_judgement),
            Fault::Denied,
        ),
        (case.action.of_kind(Kind::Rollback).next().is_some(), Fault::RolledBack),
        (
            has(Kind::Health, Outcome::Unhealthy) || has(Kind::Health, Outcome::Degraded),
            Fault::Unhealthy,
        ),
        (findings.iter().any(is_critical), Fault::Critical),
        (findings.iter().any(is_overdue), Fault::Overdue),
    ]
    .into_iter()
    .find_map(|(is_so, fault)| is_so.then_some(fault))
}

fn attests(case: &Case, record: &Record) -> bool {
    record.standing == Standing::Current
        && record.header.is_understood()
        && case.view.grade(record) == Grade::Attested
}

fn is_approved(case: &Case, ran: &Ran, rule: &Rule) -> bool {
    let grants = case.sound_grants(ran).filter(|grant| grant.is_by_person());
    approvers(grants) >= rule.approvals_needed(None).max(1)
}

/// Both clocks must show the soak time, as a producer can backdate and a spool can delay.
fn has_soaked(case: &Case, results: &[&Record], soak: i64) -> bool {
    let doers =
        || case.plans.iter().map(|it| it.record).chain(case.commands.iter().map(|it| it.record));
    case.with_outcome(Kind::Health, Outcome::Healthy).any(|probe| {
        let principal = case.view.principal(probe);
        let is_after = |result: &&Record| {
            probe.ledger_time.saturating_sub(result.ledger_time) >= soak
                && probe.time().saturating_sub(result.time()) >= soak
        };
        attests(case, probe)
            && case.view.signer(probe).is_some_and(|key| key.role() == Role::Monitor)
            && doers().chain(results.iter().copied()).all(|it| case.view.principal(it) != principal)
            && !results.iter().any(|result| precedes(probe, result))
            && (soak == 0 || results.iter().all(is_after))
    })
}

fn first_of<const N: usize>(tests: [(bool, Exclusion); N]) -> Weight {
    let exclusion = tests.into_iter().find_map(|(is_so, why)| is_so.then_some(why));
    exclusion.map_or(Weight::Success, Weight::Excluded)
}

fn is_erased(case: &Case) -> bool {
    let has_erased_part = |record: &Record| {
        (0..record.header.commitments.len().max(1)).any(|part| case.view.is_erased(record, part))
    };
    !case.is_whole || case.action.records.iter().any(has_erased_part)
}

/// Toward `autonomous`, for an action with no fault.
pub(super) fn of_deed(
    case: &Case,
    findings: &[Finding],
    rule: &Rule,
    needs_approval: bool,
) -> Weight {
    let tally = &case.action.summary.tally;
    let succeeded = case.with_outcome(Kind::Result, Outcome::Succeeded);
    let results: Vec<&Record> = succeeded.filter(|result| attests(case, result)).collect();
    let is_attested = !results.is_empty()
        && tally.status() == Status::Succeeded
        && case.commands.iter().all(|ran| !ran.is_implied() && attests(case, ran.record));
    let is_awaited = |ran: &Ran| ran.grade != Grade::Imported;
    let is_unchecked = |ran: &Ran| {
        let is_made =
            |name: &String| case.has_checked(name, &ran.record.header.proposal, Some(ran.record));
        !rule.require_checks.iter().all(is_made)
    };
    first_of([
        (tally.was_dry_run(), Exclusion::DryRun),
        (case.commands.is_empty(), Exclusion::NotRun),
        (case.unanswered().iter().any(is_awaited), Exclusion::Unresolved),
        (is_erased(case), Exclusion::Erased),
        (!is_attested, Exclusion::NotAttested),
        (
            needs_approval && !case.commands.iter().all(|ran| is_approved(case, ran, rule)),
            Exclusion::NotApproved,
        ),
        (!has_soaked(case, &results, rule.promotion.soak.0), Exclusion::NoProbe),
        (!findings.is_empty(), Exclusion::HasFinding),
        (case.commands.iter().any(is_unchecked), Exclusion::Unchecked),
    ])
}

/// Toward `approve`, for an action with no fault.
pub(super) fn of_advice(case: &Case) -> Weight {
    let is_accepted = |plan: &&Plan| {
        case.grants().any(|grant| {
            grant.is_about(plan)
                && grant.is_sound()
                && grant.is_by_person()
                && grant.grade == Grade::Attested
                && case.is_creditable(grant.record)
        })
    };
    match case.plans.iter().find(is_accepted) {
        None => Weight::Excluded(Exclusion::Undecided),
        Some(_) if is_erased(case) && case.plans.len() == 1 => Weight::Excluded(Exclusion::Erased),
        Some(accepted) => {
            let is_same = |plan: &Plan| plan.steps.is_some() && plan.steps == accepted.steps;
            if case.plans.iter().all(is_same) {
                Weight::Success
            } else {
                Weight::Failure(Fault::Edited)
            }
        }
    }
}
