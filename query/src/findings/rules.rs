//! A command against the policy, the freezes and the level that were in force when it ran.

use bytes::Bytes;
use deedbook_proto::{
    Word,
    leaf::Standing,
    v1::{CommandDetails, Kind, Outcome, Role, Verb},
};

use super::{
    Case, Checker, Finding,
    case::{Ran, approvers},
    runs::Caps,
};
use crate::{
    error::QueryError,
    model::{
        action::Status,
        code::Code,
        governance::{Grade, LevelSet},
        level::{Level, Remit},
        order::precedes,
        policy::{Cost, Rule},
        record::Record,
    },
};

/// What governs a remit at one size of the ledger.
#[derive(Default)]
pub(crate) struct Terms<'a> {
    pub rule: Option<&'a Rule>,
    pub policy_index: Option<u64>,
    /// None if neither the rule nor a record gives one.
    pub level: Option<Level>,
    pub level_set: Option<&'a LevelSet>,
}

impl<'a> Checker<'a> {
    pub fn terms(&self, remit: &Remit, size: u64) -> Result<Terms<'a>, QueryError> {
        let controls = self.view.governance().controls();
        let (policy, policy_index) =
            match (self.trial_policy.filter(|(_, from)| size >= *from), controls.policy(size)) {
                (Some((trial, _)), _) => (trial, None),
                (None, Some(set)) => (self.view.policy(set)?, Some(set.index)),
                (None, None) => return Ok(Terms::default()),
            };
        let (rule, level_set) = (policy.rule(remit), controls.level(remit, size));
        let level = level_set.map(|set| set.to).or(rule.and_then(|rule| rule.start_level));
        let level = level.map(|level| rule.map_or(level, |rule| level.min(rule.ceiling())));
        Ok(Terms { rule, policy_index, level, level_set })
    }
}

pub(super) fn check(case: &Case, found: &mut Vec<Finding>) -> Result<(), QueryError> {
    let mut is_unchecked = false;
    for ran in &case.commands {
        let mut by_size = Vec::new();
        for size in sizes(case, ran) {
            let terms = case.checker.terms(&case.remit, size)?;
            is_unchecked |= terms.rule.is_some() && ran.grade == Grade::Imported;
            by_size.push(judge(case, ran, &terms, size)?);
        }
        let is_in_all = |code| by_size.iter().all(|some| some.iter().any(|it| it.code == code));
        let all = by_size.iter().flatten();
        found.extend(all.map(|it| it.clone().uncertain_if(!is_in_all(it.code))));
    }
    case.checker.imported.set(case.checker.imported.get() + u64::from(is_unchecked));
    Ok(())
}

/// One ledger size for each state of governance in which the command may have run.
fn sizes(case: &Case, ran: &Ran) -> Vec<u64> {
    let (record, controls) = (ran.record, case.view.governance().controls());
    if controls.is_empty() {
        return vec![record.index];
    }
    let changes = || controls.changes(&case.remit).filter(|(index, _)| *index < record.index);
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

fn judge(case: &Case, ran: &Ran, terms: &Terms, size: u64) -> Result<Vec<Finding>, QueryError> {
    let mut found = Vec::from_iter(frozen(case, ran, size)?);
    let mut by_rule = Vec::from_iter(over_budget(case, ran, terms.rule)?);
    if let Some(rule) = terms.rule {
        let level_index = terms.level_set.map(|set| set.index);
        if let Some(level) = terms.level.filter(|level| *level < Level::Approve) {
            let finding = Finding::new(Code::AboveLevel, ran.record).citing(level_index);
            by_rule.push(finding.saying(format!("its level was {}", level.word())));
        }
        // A transcript does not show these, so their absence there means nothing.
        if ran.grade != Grade::Imported {
            by_rule.extend(unapproved(case, ran, rule.approvals_needed(terms.level)));
            by_rule.extend(checks_missing(case, ran, rule));
            by_rule.extend(health_missing(case, ran, rule));
            by_rule.extend(untrusted_context(case, ran, rule)?);
            if let Some(details) = &ran.details {
                by_rule.extend(surroundings(case, ran, details, rule)?);
            }
        }
    }
    let policy_index = terms.policy_index.filter(|_| terms.rule.is_some());
    found.extend(by_rule.into_iter().map(|finding| finding.citing(policy_index)));
    Ok(found)
}

fn frozen(case: &Case, ran: &Ran, size: u64) -> Result<Option<Finding>, QueryError> {
    // Nothing runs later than its record arrives, whatever its own clock says.
    let time = ran.record.time().min(ran.record.ledger_time);
    let mut freezes = case.view.governance().controls().freezes(size, time);
    freezes.retain(|freeze| freeze.covers(&case.remit));
    // A command that an export withholds may have been a read.
    if !freezes.is_empty()
        && (is_read_only(case, ran.record)? || case.view.is_withheld(ran.record)?)
    {
        freezes.retain(|freeze| !freeze.class.is_any());
    }
    let indexes = freezes.iter().map(|freeze| freeze.index);
    Ok((!freezes.is_empty()).then(|| Finding::new(Code::Frozen, ran.record).citing(indexes)))
}

fn is_read_only(case: &Case, command: &Record) -> Result<bool, QueryError> {
    let (mut reads, mut does_more) = (false, case.view.is_opaque(command)?);
    for record in case.action.of_kind(Kind::Result).chain([command]) {
        case.view.touches(record, |_, manner| match manner.verb() {
            Verb::Read => reads = true,
            _ => does_more = true,
        })?;
    }
    Ok(reads && !does_more)
}

fn over_budget(case: &Case, ran: &Ran, rule: Option<&Rule>) -> Result<Option<Finding>, QueryError> {
    let (finding, ids) = (|| Finding::new(Code::OverBudget, ran.record), &case.action.reference);
    let costly = || {
        let results = case.action.of_kind(Kind::Result);
        results.filter(|result| result.header.cost.is_some()).map(|result| result.index)
    };
    let cost = Cost(case.action.summary.tally.cost());
    if let Some(cap) = rule.and_then(|rule| rule.max_cost_usd).filter(|cap| cost > *cap) {
        let detail = format!("it cost {cost}, against a cap of {cap} for one action");
        return Ok(Some(finding().citing(costly()).saying(detail)));
    }
    let run = case.checker.run(ids)?;
    let crossed = case.checker.crossing(ids, Caps::of(&run, rule))?;
    let first = case.action.of_kind(Kind::Command).next().map_or(0, |first| first.index);
    Ok(crossed.filter(|(from, _)| first >= *from).map(|(_, detail)| {
        finding().citing(costly()).citing(run.capped_by.iter().copied()).saying(detail)
    }))
}

fn unapproved(case: &Case, ran: &Ran, needed: usize) -> Option<Finding> {
    let given = approvers(case.sound_grants(ran));
    (given < needed).then(|| {
        let finding = Finding::new(Code::Unapproved, ran.record);
        if approvers(case.live_grants(ran)) < needed {
            return finding
                .saying(format!("it cites {given} of the {needed} independent approval(s) needed"));
        }
        finding
            .citing(case.live_grants(ran).map(|grant| grant.record.index))
            .saying("an approval that it cites is for no plan of it, or for another class or environment")
            .uncertain_if(true)
    })
}

fn checks_missing(case: &Case, ran: &Ran, rule: &Rule) -> Vec<Finding> {
    let missing =
        |name: &&String| !case.has_checked(name, &ran.record.header.proposal, Some(ran.record));
    let finding = |name: &String| {
        let skips = case.with_outcome(Kind::Validation, Outcome::Skipped);
        let skips: Vec<u64> =
            skips.filter(|it| it.header.check == *name).map(|it| it.index).collect();
        let how = if skips.is_empty() {
            "has no result for this plan from before it ran"
        } else {
            "was skipped"
        };
        Finding::new(Code::CheckMissing, ran.record)
            .citing(skips)
            .saying(format!("the check `{name}` {how}"))
    };
    rule.require_checks.iter().filter(missing).map(finding).collect()
}

fn health_missing(case: &Case, ran: &Ran, rule: &Rule) -> Option<Finding> {
    let is_probed =
        case.action.of_kind(Kind::Health).any(|probe| match probe.header.meaningful_outcome() {
            Outcome::Healthy => probe.standing == Standing::Current,
            outcome => outcome != Outcome::Unspecified,
        });
    if !rule.require_health || is_probed || case.action.summary.tally.status() != Status::Succeeded
    {
        return None;
    }
    let results = || case.with_outcome(Kind::Result, Outcome::Succeeded);
    let may_yet_come = (rule.finish_within)
        .is_some_and(|span| results().any(|result| case.overdue(result, span.0) != Some(false)));
    let finding = Finding::new(Code::HealthMissing, ran.record);
    Some(finding.citing(results().map(|result| result.index)).uncertain_if(may_yet_come))
}

/// The approvals that an action needs before it runs.
pub(crate) struct Need {
    pub count: usize,
    /// A waiver will not do, as it has read untrusted input.
    pub is_of_person: bool,
}

impl Case<'_> {
    /// `context` is what the command that is yet to be recorded will cite.
    pub fn approvals_needed(
        &self,
        rule: &Rule,
        level: Option<Level>,
        context: &[Bytes],
    ) -> Result<Need, QueryError> {
        let is_of_person = rule.require_trusted_context && !self.taint(None, context)?.is_empty();
        Ok(Need { count: rule.approvals_needed(level).max(is_of_person.into()), is_of_person })
    }

    /// The untrusted input of the action itself, and that which its run took in before `command`.
    fn taint(&self, command: Option<&Record>, context: &[Bytes]) -> Result<Vec<u64>, QueryError> {
        let is_before = |read: &Record, command: &Record| {
            precedes(read, command) || (read.index < command.index && !precedes(command, read))
        };
        let of_run = self.checker.untrusted(&self.action.reference)?;
        let earlier = of_run.iter().filter(|read| command.is_none_or(|it| is_before(read, it)));
        let own = self.action.records.iter().filter(|record| record.is_untrusted_input());
        let mut taint: Vec<u64> = earlier.chain(own).map(|read| read.index).collect();
        for hash in
            self.action.records.iter().flat_map(|record| &record.header.context).chain(context)
        {
            let cited = self.view.unscoped().cited(hash)?;
            taint.extend(cited.filter(Record::is_untrusted_input).map(|read| read.index));
        }
        Ok(taint)
    }
}

fn untrusted_context(case: &Case, ran: &Ran, rule: &Rule) -> Result<Option<Finding>, QueryError> {
    if !rule.require_trusted_context || case.sound_grants(ran).any(|grant| grant.is_by_person()) {
        return Ok(None);
    }
    let taint = case.taint(Some(ran.record), &[])?;
    Ok((!taint.is_empty()).then(|| Finding::new(Code::UntrustedContext, ran.record).citing(taint)))
}

/// A way in which a command's sandbox, snapshot or credential breaks a rule.
pub(crate) struct Lapse {
    pub code: Code,
    pub detail: String,
    pub records: Vec<u64>,
    pub is_uncertain: bool,
}

impl Case<'_> {
    pub fn lapses(
        &self,
        command: &CommandDetails,
        role: Role,
        rule: &Rule,
    ) -> Result<Vec<Lapse>, QueryError> {
        let (mut lapses, ids, sandbox) = (Vec::new(), &self.action.reference, &command.sandbox);
        let mut add = |code, detail: &str, record: Option<u64>, is_uncertain| {
            let (detail, records) = (detail.to_owned(), record.into_iter().collect());
            lapses.push(Lapse { code, detail, records, is_uncertain });
        };
        let needs_sandbox = rule.require_sandbox || rule.require_separate_sandbox;
        if needs_sandbox && sandbox.is_empty() && role != Role::Sandbox {
            add(Code::Unsandboxed, "the command names no sandbox", None, false);
        } else if rule.require_separate_sandbox {
            match self.checker.loop_location(ids)? {
                Some((index, place)) if place == *sandbox => {
                    let detail = format!("the agent's loop lives in `{sandbox}` too");
                    add(Code::Unsandboxed, &detail, Some(index), false);
                }
                Some(_) => {}
                None => {
                    add(Code::Unsandboxed, "the run does not say where its loop lives", None, true)
                }
            }
        }
        if rule.require_snapshot && command.snapshot.is_empty() {
            add(Code::NoSnapshot, "the command names no snapshot", None, false);
        }
        if rule.require_own_credential
            && !command.credential.is_empty()
            && let Some(other) = self.checker.other_use(ids, &command.credential)?
        {
            let detail = format!("the credential `{}`", command.credential);
            add(Code::CredentialShared, &detail, Some(other), false);
        }
        Ok(lapses)
    }
}

fn surroundings(
    case: &Case,
    ran: &Ran,
    details: &CommandDetails,
    rule: &Rule,
) -> Result<Vec<Finding>, QueryError> {
    let finding = |Lapse { code, detail, records, is_uncertain }| {
        Finding::new(code, ran.record).saying(detail).citing(records).uncertain_if(is_uncertain)
    };
    Ok(case.lapses(details, ran.role, rule)?.into_iter().map(finding).collect())
}
