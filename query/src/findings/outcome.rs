//! How an action ended, and what followed it.

use deedbook_proto::{
    Word,
    v1::{Kind, Outcome},
};

use super::{Case, Finding, case::Ran};
use crate::{
    error::QueryError,
    model::{
        code::{Code, Severity},
        governance::Grade,
        order::precedes,
        policy::Rule,
        record::Record,
    },
    time,
};

const USUAL_ROLLBACK_WITHIN: i64 = time::HOUR / 4;

pub(super) fn check(case: &Case, found: &mut Vec<Finding>) -> Result<(), QueryError> {
    found.extend(contradictions(case));
    for ran in case.unanswered() {
        let is_claimed = case.action.summary.tally.is_answered_at(Grade::Imported);
        found.extend(unfinished(case, ran)?.map(|finding| match is_claimed {
            true => finding.saying("only the agent says how it ended").uncertain_if(true),
            false => finding,
        }));
    }
    let bad = [Outcome::Unhealthy, Outcome::Degraded];
    for probe in bad.into_iter().flat_map(|outcome| case.with_outcome(Kind::Health, outcome)) {
        let (name, status) = (&probe.header.check, probe.header.outcome());
        let most = if status == Outcome::Degraded { Severity::Medium } else { Severity::High };
        let commands = case.commands.iter().map(|ran| ran.record.index);
        found.push(
            Finding::new(Code::Unhealthy, probe)
                .citing(commands)
                .saying(format!("the probe `{name}` was {}", status.word()))
                .at_most(most),
        );
        found.extend(not_rolled_back(case, probe)?.map(|finding| finding.at_most(most)));
    }
    Ok(())
}

impl Case<'_> {
    /// The commands of an action that has fewer results than commands. Results cite no command,
    /// so any of them may be the one that waits.
    pub fn unanswered(&self) -> &[Ran<'_>] {
        let is_answered = self.action.summary.tally.is_answered();
        if is_answered { &[] } else { &self.commands }
    }

    /// None if `span` has not passed since the record. Otherwise, whether the producer's clock and
    /// the ledger's disagree on that.
    pub(super) fn overdue(&self, since: &Record, span: i64) -> Option<bool> {
        let [own, ledgers] =
            [since.time(), since.ledger_time].map(|at| at.saturating_add(span) <= self.checker.now);
        (own || ledgers).then_some(own != ledgers)
    }

    fn rule_at(&self, record: &Record) -> Result<Option<&Rule>, QueryError> {
        Ok(self.checker.terms(&self.remit, record.index)?.rule)
    }
}

fn contradictions(case: &Case) -> Vec<Finding> {
    let endings = [Outcome::Succeeded, Outcome::Failed, Outcome::Denied];
    let results = endings.into_iter().flat_map(|outcome| case.with_outcome(Kind::Result, outcome));
    let (attested, own): (Vec<&Record>, Vec<_>) =
        results.partition(|result| case.view.grade(result) == Grade::Attested);
    let Some(first) = attested.first() else { return Vec::new() };
    let is_borne_out =
        |own: &Record| attested.iter().any(|it| it.header.outcome == own.header.outcome);
    let finding = |own: &Record| {
        let [said, truth] = [own, first].map(|result| result.header.outcome().word());
        Finding::new(Code::Contradicted, own)
            .citing(attested.iter().map(|result| result.index))
            .saying(format!("the agent says {said}, and the attested result says {truth}"))
    };
    own.into_iter().filter(|own| !is_borne_out(own)).map(finding).collect()
}

fn unfinished(case: &Case, ran: &Ran) -> Result<Option<Finding>, QueryError> {
    let (finding, deadline) =
        (Finding::new(Code::Unfinished, ran.record), ran.record.header.expires);
    let is_in_background = case.with_outcome(Kind::Result, Outcome::Running).next().is_some();
    if (1..=case.checker.now).contains(&deadline) {
        return Ok(Some(finding.saying("its deadline has passed")));
    }
    if is_in_background && ran.grade == Grade::Imported {
        return Ok(None);
    }
    if let Some(end) = case.checker.run(&case.action.reference)?.ended_by {
        return Ok(Some(finding.citing([end]).saying("its run has ended")));
    }
    let allowed = case.rule_at(ran.record)?.and_then(|rule| rule.finish_within);
    let overdue =
        allowed.filter(|_| deadline == 0).and_then(|span| case.overdue(ran.record, span.0));
    Ok(overdue.map(|is_in_doubt| {
        finding.saying("the time that the policy allows has passed").uncertain_if(is_in_doubt)
    }))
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
    let allowed = case.rule_at(probe)?.and_then(|rule| rule.rollback_within.or(rule.finish_within));
    let overdue = case.overdue(probe, allowed.map_or(USUAL_ROLLBACK_WITHIN, |span| span.0));
    Ok(overdue.map(|is_in_doubt| finding.saying("none was recorded").uncertain_if(is_in_doubt)))
}
