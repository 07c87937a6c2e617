//! How an action ended, and what followed it.

use deedbook_proto::{
    Word,
    leaf::Standing,
    v1::{Kind, Outcome},
};

use super::{Case, Finding, commands::Ran};
use crate::{
    error::QueryError,
    model::{
        action::Status,
        code::{Code, Severity},
        enforcement::ENFORCE_CHECK,
        governance::Grade,
        marks,
        order::{CLOCK_SKEW_MAX, clock_offset, made_at, precedes},
        policy::Rule,
        record::Record,
    },
    time,
};

const USUAL_ROLLBACK_WITHIN: i64 = time::HOUR / 4;
/// How long a monitor may take after the soak, where the rule does not say.
const USUAL_PROBE_WITHIN: i64 = time::HOUR;

/// Whether a span of time has passed since a record.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Elapsed {
    No,
    /// By its producer's clock, as the record was delivered late or is misdated.
    Perhaps,
    Yes,
}

/// How long a command's result may take.
#[derive(Clone, Copy)]
enum TimeLimit {
    /// The deadline that the command states, with allowance for a slow clock.
    Stated(i64),
    /// The span that the rule allows.
    ByRule(i64),
}

pub(super) fn check(case: &Case, found: &mut Vec<Finding>) -> Result<(), QueryError> {
    found.extend(contradictions(case));
    for ran in case.unanswered() {
        let Some(finding) = unfinished(case, ran)? else { continue };
        found.push(if case.action.summary.tally.is_answered_at(Grade::Imported) {
            finding.saying("only the agent says how it ended").uncertain()
        } else {
            finding
        });
    }
    found.extend(abandoned(case));
    for probe in case.bad_probes() {
        let status = probe.header.outcome();
        let most = if status == Outcome::Degraded { Severity::Medium } else { Severity::High };
        found.push(
            Finding::new(Code::Unhealthy, probe)
                .citing(case.commands.iter().map(|ran| ran.record.index))
                .saying(format!("the probe `{}` was {}", probe.header.check, status.word()))
                .at_most(most),
        );
        found.extend(not_rolled_back(case, probe)?.map(|finding| finding.at_most(most)));
    }
    Ok(())
}

impl<'a> Case<'a> {
    /// The commands that still wait for a result.
    pub fn unanswered(&self) -> impl Iterator<Item = &Ran<'a>> {
        let is_answered = self.action.summary.tally.is_answered();
        // No host writes down how a command of the person's own ended.
        let is_persons =
            |ran: &Ran| ran.grade == Grade::Imported && ran.record.header.check == marks::BY_PERSON;
        self.commands
            .iter()
            .filter(move |ran| !is_answered && ran.result.is_none() && !is_persons(ran))
    }

    /// Whether the time for a command's result has surely passed. The agent's word on how the
    /// command ended does not stop that clock.
    pub fn is_result_overdue(&self) -> Result<bool, QueryError> {
        // An executor whose key was withdrawn cannot deliver its result, through no fault of the agent's.
        let can_report = |ran: &&Ran| {
            ran.grade != Grade::Attested
                || self.view.signer(ran.record).is_some_and(|key| key.revoked_at().is_none())
        };
        for ran in self.unanswered().filter(can_report) {
            if unfinished(self, ran)?.is_some_and(|finding| !finding.uncertain) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The probes that can say something of what ran, and so none from before it.
    pub fn probes(&self) -> impl Iterator<Item = &'a Record> {
        self.action.of_kind(Kind::Health).filter(|probe| !self.is_before_commands(probe))
    }

    /// The probes that found it unhealthy or degraded.
    pub fn bad_probes(&self) -> impl Iterator<Item = &'a Record> {
        self.probes().filter(|probe| {
            matches!(probe.header.meaningful_outcome(), Outcome::Unhealthy | Outcome::Degraded)
        })
    }

    fn is_before_commands(&self, probe: &Record) -> bool {
        let Some(best) = self.commands.iter().map(|ran| ran.grade).max() else {
            // With no plan either, it may be about work that nobody else recorded.
            return !self.plans.is_empty()
                && self.action.summary.tally.status() != Status::Succeeded;
        };
        self.commands.iter().filter(|ran| ran.grade == best).all(|ran| is_before(probe, ran))
    }

    /// The next time at which a result or a probe becomes overdue, if none arrives.
    pub fn next_deadline(&self) -> Result<Option<i64>, QueryError> {
        let mut deadlines = Vec::new();
        for ran in self.unanswered() {
            deadlines.extend(self.time_limit(ran)?.map(|limit| match limit {
                TimeLimit::Stated(deadline) => deadline,
                TimeLimit::ByRule(span) => ran.record.ledger_time.saturating_add(span),
            }));
        }
        for ran in &self.commands {
            if let Some(rule) = self.terms_of(ran)?.rule
                && rule.finish_within.is_some()
                && let Some(result) = self.unprobed_result(rule)
            {
                deadlines.push(result.ledger_time.saturating_add(time_to_probe(rule)));
            }
        }
        Ok(deadlines.into_iter().filter(|deadline| *deadline > self.checker.now).min())
    }

    /// Finds how long a command's result may take. A deadline that it states comes before the rule.
    fn time_limit(&self, ran: &Ran) -> Result<Option<TimeLimit>, QueryError> {
        let stated = ran.record.header.expires;
        if stated > 0 {
            let deadline = stated.saturating_add(clock_offset(ran.record).max(0));
            return Ok(Some(TimeLimit::Stated(deadline)));
        }
        let allowed = self.terms_of(ran)?.rule.and_then(|rule| rule.finish_within);
        Ok(allowed.map(|span| TimeLimit::ByRule(span.0)))
    }

    /// The result after which the rule asks for a probe, if there is no probe.
    fn unprobed_result(&self, rule: &Rule) -> Option<&'a Record> {
        let last = self.commands.iter().rfind(|ran| ran.is_primary);
        let counts = |probe: &Record| match probe.header.meaningful_outcome() {
            Outcome::Healthy => {
                let is_early = last.is_some_and(|ran| is_before(probe, ran));
                probe.standing == Standing::Current && !is_early
            }
            outcome => outcome != Outcome::Unspecified,
        };
        let has_succeeded = self.action.summary.tally.status() == Status::Succeeded;
        if !rule.require_health || !has_succeeded || self.probes().any(counts) {
            return None;
        }
        self.last_success().filter(|result| !self.is_under_way_after(result))
    }

    /// Whether the plan has steps left after `result`. It has then not come to its probe, unless its
    /// run ends. What holds it up may be an outage, of which no record can arrive in time.
    fn is_under_way_after(&self, result: &Record) -> bool {
        let ended = self.commands.iter().find(|ran| ran.result == Some(result));
        let Some(plan) = ended.and_then(|ran| self.plan(&ran.record.header.proposal)) else {
            return false;
        };
        let has_succeeded = |ran: &&Ran| {
            ran.is_primary
                && plan.is_cited_by(&ran.record.header.proposal)
                && ran.result.is_some_and(|it| it.header.outcome() == Outcome::Succeeded)
        };
        self.run.ended_by.is_none()
            && self.commands.iter().filter(has_succeeded).count() < plan.readable_steps().len()
    }

    /// The last successful result at the best grade, so that the agent's echo delays nothing.
    pub fn last_success(&self) -> Option<&'a Record> {
        let successes = self.with_outcome(Kind::Result, Outcome::Succeeded);
        successes.max_by_key(|result| self.view.grade(result))
    }

    fn elapsed(&self, since: &Record, span: i64) -> Elapsed {
        let has_passed = |start: i64| start.saturating_add(span) <= self.checker.now;
        if has_passed(since.ledger_time) {
            Elapsed::Yes
        } else if has_passed(made_at(since)) {
            Elapsed::Perhaps
        } else {
            Elapsed::No
        }
    }

    /// Keeps a finding only if `span` has passed since a record, or may have.
    fn if_overdue(&self, finding: Finding, since: &Record, span: i64) -> Option<Finding> {
        match self.elapsed(since, span) {
            Elapsed::No => None,
            Elapsed::Perhaps => Some(finding.uncertain()),
            Elapsed::Yes => Some(finding),
        }
    }
}

fn is_before(probe: &Record, ran: &Ran) -> bool {
    // A command that is recorded afterwards has seen the probes of what it did.
    let ran_earlier = ran.record.time().saturating_add(CLOCK_SKEW_MAX) < probe.time();
    !ran.is_implied() && !ran_earlier && precedes(probe, ran.record)
}

/// How long after the result a probe may come: the soak, and then the time allowed for it.
fn time_to_probe(rule: &Rule) -> i64 {
    rule.promotion
        .soak()
        .saturating_add(rule.finish_within.map_or(USUAL_PROBE_WITHIN, |span| span.0))
}

pub(super) fn health_missing(case: &Case, ran: &Ran, rule: &Rule) -> Option<Finding> {
    let result = case.unprobed_result(rule)?;
    let successes = case.with_outcome(Kind::Result, Outcome::Succeeded);
    let finding = Finding::new(Code::HealthMissing, ran.record)
        .citing(successes.map(|success| success.index));
    // A policy that states a soak tells the monitor to wait.
    let stated = rule.promotion.soak().saturating_add(rule.finish_within.map_or(0, |span| span.0));
    if rule.promotion.soak.is_some() && case.elapsed(result, stated) == Elapsed::No {
        return None;
    }
    Some(finding.uncertain_if(case.elapsed(result, time_to_probe(rule)) != Elapsed::Yes))
}

fn contradictions(case: &Case) -> Vec<Finding> {
    let endings = [Outcome::Succeeded, Outcome::Failed, Outcome::Denied];
    let results = endings.into_iter().flat_map(|outcome| case.with_outcome(Kind::Result, outcome));
    let (attested, mut own): (Vec<&Record>, Vec<_>) =
        results.partition(|result| case.view.grade(result) == Grade::Attested);
    let Some(first) = attested.first() else { return Vec::new() };
    own.retain(|own| {
        let is_borne_out = attested.iter().any(|it| it.header.outcome == own.header.outcome);
        let is_block = own.header.outcome() == Outcome::Denied && own.header.check == ENFORCE_CHECK;
        !is_borne_out && !is_block
    });
    // The agent may be the first to tell how a later step ended.
    let may_be_ahead = case.unanswered().next().is_some();
    let finding = |own: &Record| {
        let [said, truth] = [own, first].map(|result| result.header.outcome().word());
        Finding::new(Code::Contradicted, own)
            .citing(attested.iter().map(|result| result.index))
            .saying(format!("the agent says {said}, and the attested result says {truth}"))
            .uncertain_if(may_be_ahead)
    };
    own.into_iter().map(finding).collect()
}

fn unfinished(case: &Case, ran: &Ran) -> Result<Option<Finding>, QueryError> {
    let finding = Finding::new(Code::Unfinished, ran.record);
    let limit = case.time_limit(ran)?;
    if matches!(limit, Some(TimeLimit::Stated(deadline)) if deadline <= case.checker.now) {
        return Ok(Some(finding.saying("its deadline has passed")));
    }
    let is_in_background = case.with_outcome(Kind::Result, Outcome::Running).next().is_some();
    if is_in_background && ran.grade == Grade::Imported {
        return Ok(None);
    }
    if let Some(end) = case.run.ended_by {
        return Ok(Some(finding.citing([end]).saying("its run has ended")));
    }
    let Some(TimeLimit::ByRule(span)) = limit else { return Ok(None) };
    let finding = finding.saying("the time that the policy allows has passed");
    Ok(case.if_overdue(finding, ran.record, span))
}

/// Reports an approved plan that was left half run when its run ended.
fn abandoned(case: &Case) -> Option<Finding> {
    let end = case.run.ended_by?;
    let progress = case.half_run().filter(|progress| case.is_granted(progress.plan))?;
    let last = progress.last()?.command.filter(|ran| ran.result.is_some())?;
    let mut checks = case.action.of_kind(Kind::Validation);
    let was_blocked =
        case.refusals().next().is_some() || checks.any(|it| it.header.check == ENFORCE_CHECK);
    let steps = progress.plan.readable_steps().len();
    let detail = format!("its run ended after {} of {steps} steps", progress.steps_attempted());
    let finding = Finding::new(Code::Unfinished, last.record)
        .citing(progress.plan.indexes().chain([end]))
        .saying(detail)
        .uncertain_if(was_blocked);
    Some(finding)
}

fn not_rolled_back(case: &Case, probe: &Record) -> Result<Option<Finding>, QueryError> {
    let has_recovered = case.with_outcome(Kind::Health, Outcome::Healthy).any(|later| {
        later.header.check == probe.header.check
            && precedes(probe, later)
            && case.outweighs(later, probe)
    });
    let is_undone = case.with_outcome(Kind::Rollback, Outcome::Succeeded).next().is_some();
    if has_recovered || is_undone || probe.header.action.is_empty() {
        return Ok(None);
    }
    let finding = Finding::new(Code::NotRolledBack, probe);
    let failed: Vec<u64> =
        case.with_outcome(Kind::Rollback, Outcome::Failed).map(|it| it.index).collect();
    if !failed.is_empty() {
        return Ok(Some(finding.citing(failed).saying("a rollback was tried, and failed")));
    }
    let rule = case.checker.terms(&case.remit, probe.index)?.rule;
    let allowed = rule.and_then(|rule| rule.rollback_within.or(rule.finish_within));
    let span = allowed.map_or(USUAL_ROLLBACK_WITHIN, |span| span.0);
    Ok(case.if_overdue(finding.saying("none was recorded"), probe, span))
}
