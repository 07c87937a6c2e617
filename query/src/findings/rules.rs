//! A command against the policy, the freezes and the level that were in force when it ran.

use deedbook_proto::{
    Word,
    v1::{Kind, Outcome, Verb},
};

use super::{
    Case, Finding, Terms, budget::Caps, commands::Ran, grants::approvers, guards,
    outcome::health_missing,
};
use crate::{
    error::QueryError,
    model::{
        code::Code,
        governance::Grade,
        guard::Decision,
        level::{Level, Remit},
        order::made_at,
        policy::{Cost, Rule},
        record::Record,
    },
};

pub(super) fn check(
    case: &Case,
    harm: &[Finding],
    found: &mut Vec<Finding>,
) -> Result<(), QueryError> {
    let mut is_unchecked = false;
    for ran in &case.commands {
        let remit = ran.remit(&case.remit);
        let mut by_size = Vec::new();
        for size in sizes(case, ran, &remit) {
            let terms = case.terms(&remit, size)?;
            is_unchecked |= terms.rule.is_some() && ran.grade == Grade::Imported;
            let mut findings = by_rule(case, ran, &terms, harm)?;
            findings.extend(frozen(case, ran, &remit, size)?);
            by_size.push(findings);
        }
        let is_in_all = |code| by_size.iter().all(|some| some.iter().any(|it| it.code == code));
        let all = by_size.iter().flatten();
        found.extend(all.map(|it| it.clone().uncertain_if(!is_in_all(it.code))));
    }
    case.checker.imported.set(case.checker.imported.get() + u64::from(is_unchecked));
    Ok(())
}

/// One ledger size for each state of governance in which the command may have run.
fn sizes(case: &Case, ran: &Ran, remit: &Remit) -> Vec<u64> {
    let record = ran.record;
    let controls = case.view.governance().controls();
    if controls.is_empty() {
        return vec![record.index];
    }
    let changes = || controls.changes(remit).filter(|(index, _)| *index < record.index);
    let by_clock = || {
        let later = changes().filter(|(_, time)| *time > record.time());
        later.map(|(index, _)| index).min().unwrap_or(record.index)
    };
    // An import arrives long after the fact, so only its time places it.
    let earliest = match record.seen() {
        _ if ran.grade == Grade::Imported => return vec![by_clock()],
        0 => by_clock(),
        seen => seen,
    };
    let between = changes().filter(|(index, _)| *index >= earliest).map(|(index, _)| index + 1);
    [earliest].into_iter().chain(between).collect()
}

fn by_rule(
    case: &Case,
    ran: &Ran,
    terms: &Terms,
    harm: &[Finding],
) -> Result<Vec<Finding>, QueryError> {
    let mut found = Vec::from_iter(over_budget(case, ran, terms.rule)?);
    if let Some(ruling) = case.guard_ruling_on(terms, ran, harm)? {
        if ruling.decision == Decision::Allow {
            return Ok(found);
        }
        found.extend(guards::breach(case, ran, &ruling)?.map(|it| it.citing(terms.policy_index)));
    }
    let Some(rule) = terms.rule else { return Ok(found) };
    if let Some(level) = terms.level.filter(|level| *level < Level::Approve) {
        let finding = Finding::new(Code::AboveLevel, ran.record)
            .citing(terms.level_set.map(|set| set.index))
            .saying(format!("its level was {}", level.word()));
        found.push(finding);
    }
    // A transcript does not show these, so their absence there means nothing.
    if ran.grade != Grade::Imported {
        found.extend(unapproved(case, ran, rule.approvals_needed(terms.level))?);
        found.extend(checks_missing(case, ran, rule));
        found.extend(health_missing(case, ran, rule));
        found.extend(untrusted_context(case, ran, rule)?);
        found.extend(surroundings(case, ran, rule)?);
    }
    Ok(found.into_iter().map(|finding| finding.citing(terms.policy_index)).collect())
}

fn frozen(case: &Case, ran: &Ran, remit: &Remit, size: u64) -> Result<Option<Finding>, QueryError> {
    let earliest = ran.record.time().min(ran.record.ledger_time);
    let mut freezes = case.view.governance().controls().freezes(size, earliest);
    freezes.retain(|freeze| freeze.covers(remit));
    // A command that an export withholds may have been a read.
    if !freezes.is_empty()
        && (is_read_only(case, ran.record)? || case.view.is_withheld(ran.record)?)
    {
        freezes.retain(|freeze| !freeze.class.is_any());
    }
    let has_run_out = |until: i64, time: i64| (1..=time).contains(&until);
    if let Some(permit) = ran.permit {
        freezes.retain(|freeze| !has_run_out(freeze.body.until, permit.ledger_time));
    }
    if freezes.is_empty() {
        return Ok(None);
    }
    let may_be_slow_clock =
        freezes.iter().all(|it| has_run_out(it.body.until, made_at(ran.record)));
    let finding = Finding::new(Code::Frozen, ran.record)
        .citing(freezes.iter().map(|freeze| freeze.index))
        .uncertain_if(may_be_slow_clock);
    Ok(Some(finding))
}

fn is_read_only(case: &Case, command: &Record) -> Result<bool, QueryError> {
    let mut reads = false;
    let mut does_more = case.view.is_opaque(command)?;
    for record in case.action.of_kind(Kind::Result).chain([command]) {
        case.view.touches(record, |_, manner| match manner.verb() {
            Verb::Read => reads = true,
            _ => does_more = true,
        })?;
    }
    Ok(reads && !does_more)
}

fn over_budget(case: &Case, ran: &Ran, rule: Option<&Rule>) -> Result<Option<Finding>, QueryError> {
    let finding = |detail: String| {
        let costly = case.action.of_kind(Kind::Result).filter(|it| it.header.cost.is_some());
        Finding::new(Code::OverBudget, ran.record).citing(costly.map(|it| it.index)).saying(detail)
    };
    let cost = Cost(case.action.summary.tally.cost());
    if let Some(cap) = rule.and_then(|rule| rule.max_cost_usd).filter(|cap| cost > *cap) {
        return Ok(Some(finding(format!("it cost {cost}, against a cap of {cap} for one action"))));
    }
    let crossing = case.crossing(Caps::of(&case.run, rule))?;
    let first = case.action.of_kind(Kind::Command).next().map_or(0, |first| first.index);
    let crossed = crossing.filter(|(from, _)| first >= *from);
    Ok(crossed.map(|(_, detail)| finding(detail).citing(case.run.capped_by.iter().copied())))
}

fn unapproved(case: &Case, ran: &Ran, needed: usize) -> Result<Option<Finding>, QueryError> {
    if needed == 0 {
        return Ok(None);
    }
    let sound = case.sound_grants(ran)?;
    let given = approvers(sound.iter().copied());
    if given >= needed {
        return Ok(None);
    }
    let finding = Finding::new(Code::Unapproved, ran.record);
    let live = case.live_grants(ran)?;
    if approvers(live.iter().copied()) < needed {
        let detail = format!("it cites {given} of the {needed} independent approval(s) needed");
        return Ok(Some(finding.saying(detail)));
    }
    // The proposal that a grant cites may still be on its way.
    let awaiting_plan = live.iter().copied().filter(|grant| {
        let cited = &grant.record.header.proposal;
        !cited.is_empty() && case.plan(cited).is_none()
    });
    let finding = finding
        .citing(live.iter().map(|grant| grant.record.index))
        .saying(
            "an approval that it cites is for no plan of it, or for another class or environment",
        )
        .uncertain_if(approvers(awaiting_plan.chain(sound)) >= needed);
    Ok(Some(finding))
}

fn checks_missing(case: &Case, ran: &Ran, rule: &Rule) -> Vec<Finding> {
    let finding = |name: &String| {
        let skips = case.with_outcome(Kind::Validation, Outcome::Skipped);
        let skips: Vec<u64> =
            skips.filter(|it| it.header.check == *name).map(|it| it.index).collect();
        let how =
            if skips.is_empty() { "has no attested pass for this plan" } else { "was skipped" };
        Finding::new(Code::CheckMissing, ran.record)
            .citing(skips)
            .saying(format!("the check `{name}` {how}"))
    };
    let missing = rule.require_checks.iter().filter(|it| !case.has_checked(it, Some(ran.record)));
    missing.map(finding).collect()
}

fn untrusted_context(case: &Case, ran: &Ran, rule: &Rule) -> Result<Option<Finding>, QueryError> {
    if !rule.require_trusted_context || case.sound_grants(ran)?.iter().any(|it| it.is_by_person()) {
        return Ok(None);
    }
    let taint = case.taint(Some(ran.record), &[])?;
    Ok((!taint.is_empty()).then(|| Finding::new(Code::UntrustedContext, ran.record).citing(taint)))
}

fn surroundings(case: &Case, ran: &Ran, rule: &Rule) -> Result<Vec<Finding>, QueryError> {
    let Some(details) = &ran.details else { return Ok(Vec::new()) };
    let findings = case.shortfalls(details, ran.role, rule)?.into_iter().map(|shortfall| {
        Finding::new(shortfall.code, ran.record)
            .saying(shortfall.detail)
            .citing(shortfall.record)
            .uncertain_if(shortfall.is_uncertain)
    });
    Ok(findings.collect())
}
