//! What one action counts for.

use deedbook_proto::{
    leaf::Standing,
    v1::{Flag, Kind, Outcome, Role},
};

use crate::{
    engine::citations::Plan,
    error::QueryError,
    findings::{Case, Finding, Ran, approvers},
    model::{
        action::Status,
        code::{Code, Severity},
        enforcement::{ASKER_GRADE_LABEL, Answered, ENFORCE_CHECK, Objection},
        governance::Grade,
        level::Level,
        order::{CLOCK_SKEW_MAX, precedes},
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
    BrokeRule "broke-rule" "it ran with a finding of high severity",
    Refused "refused" "an attempt was refused for leaving its plan or defying a denial",
    Overdue "overdue" "its result or its health probe is overdue",
}

reasons! { Exclusion:
    NotRun "not-run" "no command ran",
    DryRun "dry-run" "it was a dry run",
    Erased "erased" "its content is erased or absent",
    OtherModel "other-model" "the current model is not known to have done it",
    Unresolved "unresolved" "a command has no result yet or may not be the approved one, or its soak has ended with no probe",
    HalfRun "half-run" "only some steps of its plan ran",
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

/// Finds the first reason why an action is a failure. Whoever says so is believed, at any grade.
///
/// In a session that a hook or a transcript reports, a command that fails or is cut short is ordinary
/// work, and so is one that the host or an outage stopped. There only a person's no is a denial.
pub(super) fn fault(
    case: &Case,
    findings: &[Finding],
    rule: &Rule,
) -> Result<Option<Fault>, QueryError> {
    let has = |kind, outcome| case.with_outcome(kind, outcome).next().is_some();
    let is_real = !case.action.summary.tally.was_dry_run();
    let has_run = !case.commands.is_empty();
    // Enforcement also stops what merely waits for an approval, and everything in an outage.
    let is_judgement = |denied: &Record| denied.header.check != ENFORCE_CHECK;
    let is_reported = case.action.is_reported(case.view);
    let mut denials = case.with_outcome(Kind::Approval, Outcome::Denied);
    let was_denied = denials.any(|it| !(is_reported && it.header.has(Flag::Automatic)))
        || has(Kind::Egress, Outcome::Denied)
        || (!is_reported && case.with_outcome(Kind::Result, Outcome::Denied).any(is_judgement));
    let certain = || findings.iter().filter(|finding| !finding.uncertain);
    let is_probe_overdue =
        rule.finish_within.is_some() && certain().any(|it| it.code == Code::HealthMissing);
    Ok(first_of([
        (has(Kind::Incident, Outcome::Opened), Fault::Incident),
        (is_real && !is_reported && has(Kind::Result, Outcome::Failed), Fault::Failed),
        (was_denied, Fault::Denied),
        (case.action.of_kind(Kind::Rollback).next().is_some(), Fault::RolledBack),
        (has_run && case.bad_probes().next().is_some(), Fault::Unhealthy),
        (findings.iter().any(is_critical), Fault::Critical),
        (is_probe_overdue || (!is_reported && case.is_result_overdue()?), Fault::Overdue),
        (has_run && certain().any(|it| it.severity >= Severity::High), Fault::BrokeRule),
        (case.refusals().any(|(_, objection)| objection.is_fault()), Fault::Refused),
    ]))
}

fn first_of<Why, const N: usize>(tests: [(bool, Why); N]) -> Option<Why> {
    tests.into_iter().find_map(|(is_so, why)| is_so.then_some(why))
}

fn attests(case: &Case, record: &Record) -> bool {
    record.standing == Standing::Current
        && record.header.is_understood()
        && case.view.grade(record) == Grade::Attested
}

/// Whether enough people had granted each command that ran.
fn is_approved(case: &Case, rule: &Rule) -> Result<bool, QueryError> {
    for ran in &case.commands {
        let grants = case.sound_grants(ran)?.into_iter().filter(|grant| grant.is_by_person());
        if approvers(grants) < rule.approvals_needed(None).max(1) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether an independent monitor found it healthy once the soak had ended.
///
/// The ledger's clock must show the soak, as a producer can backdate. So must their own, give or
/// take their skew, as a spool can delay.
fn has_soaked(case: &Case, results: &[&Record], soak: i64) -> bool {
    let proposals = || case.action.of_kind(Kind::Proposal);
    let doers = || proposals().chain(case.commands.iter().map(|ran| ran.record));
    let mut healthy = case.probes().filter(|it| it.header.meaningful_outcome() == Outcome::Healthy);
    healthy.any(|probe| {
        let principal = case.view.principal(probe);
        let is_after = |result: &&Record| {
            probe.ledger_time.saturating_sub(result.ledger_time) >= soak
                && probe.time().saturating_sub(result.time()) >= soak - CLOCK_SKEW_MAX
        };
        attests(case, probe)
            && case.view.signer(probe).is_some_and(|key| key.role() == Role::Monitor)
            && doers().chain(results.iter().copied()).all(|it| case.view.principal(it) != principal)
            && !results.iter().any(|result| precedes(probe, result))
            && (soak == 0 || results.iter().all(is_after))
    })
}

fn is_erased(case: &Case) -> bool {
    let has_erased_part = |record: &Record| {
        (0..record.header.commitments.len().max(1)).any(|part| case.view.is_erased(record, part))
    };
    !case.is_whole || case.action.records.iter().any(has_erased_part)
}

/// Whether a permit or a refusal went to another party than the agent.
pub(super) fn answers_executor(case: &Case, answer: &Record) -> Result<bool, QueryError> {
    Ok(case.view.details(answer)?.0.labels.contains_key(ASKER_GRADE_LABEL))
}

/// Whether the ledger let a command start, and nobody has said what became of it. The agent
/// cannot say so for an executor.
fn is_unreported(case: &Case) -> Result<bool, QueryError> {
    let records = &case.action.records;
    let is_permit = |it: &&Record| matches!(case.view.answered(it), Some(Answered::Permit { .. }));
    let Some(permit) = records.iter().rfind(is_permit) else { return Ok(false) };
    let is_report = |record: &&Record| {
        let tells = matches!(record.header.kind(), Kind::Command | Kind::Result)
            || record.header.check == ENFORCE_CHECK;
        tells && record.index > permit.index
    };
    Ok(match records.iter().filter(is_report).map(|it| case.view.grade(it)).max() {
        None => true,
        Some(Grade::Attested) => false,
        Some(_) => answers_executor(case, permit)?,
    })
}

/// Whether a command was refused for another hidden value than its plan's, and no later plan has
/// run. Until then, a secret that was rotated cannot be told from an attempt to leave the plan.
fn has_unexplained_secret(case: &Case) -> bool {
    let refused = case.refusals().rfind(|(_, objection)| *objection == Objection::SecretChanged);
    let Some((refusal, _)) = refused else { return false };
    let plans = case.commands.iter().filter_map(|ran| case.plan(&ran.record.header.proposal));
    plans.filter_map(|plan| plan.indexes().next()).all(|proposed| proposed < refusal.index)
}

/// Weighs an action with no fault toward `autonomous`, for an agent that is at `level` now.
pub(super) fn of_deed(
    case: &Case,
    findings: &[Finding],
    rule: &Rule,
    level: Level,
) -> Result<Weight, QueryError> {
    let tally = &case.action.summary.tally;
    let succeeded = case.with_outcome(Kind::Result, Outcome::Succeeded);
    let results: Vec<&Record> = succeeded.filter(|result| attests(case, result)).collect();
    let is_attested = !results.is_empty()
        && tally.status() == Status::Succeeded
        && case.commands.iter().all(|ran| !ran.is_implied() && attests(case, ran.record));
    let is_awaited = |ran: &Ran| ran.grade != Grade::Imported;
    let soak = rule.promotion.soak();
    let is_probed = has_soaked(case, &results, soak);
    // While it soaks, the lack of a probe says nothing of how it went.
    let is_soak_over = (case.last_success())
        .is_some_and(|result| result.ledger_time.saturating_add(soak) <= case.checker.now);
    // An executor's success needs a probe under any rule, so a monitor's silence must not gain.
    let lacks_probe = if is_attested {
        !is_probed
    } else {
        rule.require_health && case.probes().next().is_none()
    };
    let is_probe_missing = lacks_probe && is_soak_over && case.commands.iter().any(is_awaited);
    let is_unchecked = |ran: &Ran| {
        !rule.require_checks.iter().all(|name| case.has_checked(name, Some(ran.record)))
    };
    // Otherwise hiding a change to its plan from comparison would gain an agent something.
    let may_have_strayed = findings.iter().any(|it| {
        it.code == Code::PlanMismatch && !it.differences.is_empty() && it.severity >= Severity::High
    });
    let exclusion = first_of([
        (tally.was_dry_run(), Exclusion::DryRun),
        (case.unanswered().any(is_awaited) || is_probe_missing, Exclusion::Unresolved),
        (is_unreported(case)? || has_unexplained_secret(case), Exclusion::Unresolved),
        (case.commands.is_empty(), Exclusion::NotRun),
        (is_erased(case), Exclusion::Erased),
        (may_have_strayed, Exclusion::Unresolved),
        (!is_attested, Exclusion::NotAttested),
        (case.half_run().is_some(), Exclusion::HalfRun),
        (level < Level::Autonomous && !is_approved(case, rule)?, Exclusion::NotApproved),
        (!is_probed, Exclusion::NoProbe),
        (!findings.is_empty(), Exclusion::HasFinding),
        (case.commands.iter().any(is_unchecked), Exclusion::Unchecked),
    ]);
    Ok(exclusion.map_or(Weight::Success, Weight::Excluded))
}

/// Weighs an action with no fault toward `approve`.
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
