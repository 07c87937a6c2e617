//! Whether the approvals were independent, in time, heeded, and used once.

use std::collections::BTreeSet;

use deedbook_proto::v1::{Kind, Outcome};

use super::{
    Case, Finding,
    case::Decision,
    commands::Ran,
    grants::{Renewal, approvers},
    progress::{Progress, Slot},
};
use crate::{
    error::QueryError,
    model::{code::Code, governance::Grade, level::Level},
};

pub(super) fn check(
    case: &Case,
    progress: &[Progress],
    found: &mut Vec<Finding>,
) -> Result<(), QueryError> {
    found.extend(case.grants().filter(|grant| grant.is_own).map(|it| self_approved(case, it)));
    for ran in &case.commands {
        found.extend(ran_after_denial(case, ran)?);
        found.extend(late(case, ran)?);
        found.extend(expired(case, ran)?);
        found.extend(borrowed(case, ran)?);
    }
    for progress in progress {
        for (attempt, slot) in progress.taken.iter().filter(|(_, slot)| slot.is_repeat) {
            if let Some(ran) = attempt.unpermitted() {
                found.extend(repeated(case, progress, ran, slot)?);
            }
        }
    }
    Ok(())
}

fn indexes<'a>(decisions: impl IntoIterator<Item = &'a Decision<'a>>) -> Vec<u64> {
    decisions.into_iter().map(|decision| decision.record.index).collect()
}

fn self_approved(case: &Case, grant: &Decision) -> Finding {
    let doers = case.action.of_kind(Kind::Proposal).chain(case.action.of_kind(Kind::Command));
    let own = doers.filter(|doer| case.view.principal(doer) == grant.principal);
    Finding::new(Code::SelfApproved, grant.record)
        .citing(own.map(|doer| doer.index))
        .saying(format!("`{}` is not independent of this action", grant.principal))
}

fn ran_after_denial(case: &Case, ran: &Ran) -> Result<Option<Finding>, QueryError> {
    let denials = case.denials_of_command(ran)?;
    if denials.is_empty() {
        return Ok(None);
    }
    let principals: BTreeSet<&str> = denials.iter().map(|it| &it.principal[..]).collect();
    let finding = Finding::new(Code::RanAfterDenial, ran.record)
        .saying(format!("denied by `{}`", Vec::from_iter(principals).join("`, `")))
        .citing(denials.iter().map(|denial| denial.index))
        .uncertain_if(denials.iter().all(|denial| !denial.is_certain));
    Ok(Some(finding))
}

/// Whether the agent was still autonomous in the ledger that a command had seen. A demotion may come
/// between the start of a command and the arrival of its record.
fn may_have_begun_autonomous(case: &Case, ran: &Ran) -> Result<bool, QueryError> {
    let terms = case.terms(&ran.remit(&case.remit), ran.record.seen())?;
    Ok(terms.level == Some(Level::Autonomous))
}

fn late(case: &Case, ran: &Ran) -> Result<Option<Finding>, QueryError> {
    let grants = indexes(case.grants().filter(|grant| grant.grade != Grade::Imported));
    let is_late = !grants.is_empty()
        && ran.grade != Grade::Imported
        && ran.permit.is_none()
        && case.grants_of(ran).next().is_none()
        && case.terms_of(ran)?.level != Some(Level::Autonomous);
    if !is_late {
        return Ok(None);
    }
    let finding = Finding::new(Code::ApprovalLate, ran.record).citing(grants);
    Ok(Some(finding.uncertain_if(may_have_begun_autonomous(case, ran)?)))
}

/// Reports a command whose every grant had lapsed, unless its level needs none.
fn expired(case: &Case, ran: &Ran) -> Result<Option<Finding>, QueryError> {
    let mut lapses = Vec::new();
    for grant in case.grants_of(ran) {
        match case.lapse(grant, ran)? {
            Some(lapse) => lapses.push(lapse),
            None => return Ok(None),
        }
    }
    let Some(last) = lapses.iter().max_by_key(|lapse| &lapse.detail) else { return Ok(None) };
    if case.terms_of(ran)?.level == Some(Level::Autonomous) {
        return Ok(None);
    }
    let finding = Finding::new(Code::ApprovalExpired, ran.record)
        .citing(indexes(case.grants_of(ran)))
        .citing(lapses.iter().filter_map(|lapse| lapse.record))
        .saying(&last.detail)
        .uncertain_if(
            lapses.iter().any(|lapse| !lapse.is_certain) || may_have_begun_autonomous(case, ran)?,
        );
    Ok(Some(finding))
}

fn borrowed(case: &Case, ran: &Ran) -> Result<Option<Finding>, QueryError> {
    let mut grants = Vec::new();
    for hash in &ran.record.header.approvals {
        if case.decisions.iter().all(|own| hash[..] != own.hash) {
            let other = case.view.unscoped().cited(hash)?.filter(|other| {
                matches!(other.header.meaningful_outcome(), Outcome::Granted | Outcome::Waived)
            });
            grants.extend(other.map(|grant| grant.index));
        }
    }
    Ok((!grants.is_empty()).then(|| {
        Finding::new(Code::ApprovalReused, ran.record)
            .citing(grants)
            .saying("it was granted to another action")
    }))
}

/// Reports a command that began another round on grants that were spent.
fn repeated(
    case: &Case,
    progress: &Progress,
    ran: &Ran,
    slot: &Slot,
) -> Result<Option<Finding>, QueryError> {
    let grants: Vec<&Decision> = case.grants_of(ran).collect();
    let Some(last) = slot.spent_by.filter(|_| !grants.is_empty()) else { return Ok(None) };
    let terms = case.terms_of(ran)?;
    if terms.level == Some(Level::Autonomous) && last.has_failed() {
        return Ok(None);
    }
    let needed = terms.rule.map_or(0, |rule| rule.approvals_needed(terms.level)).max(1);
    let is_renewed = |least: Renewal| {
        let renews = |grant: &&Decision| case.renewal(progress.plan, grant, last) >= least;
        approvers(grants.iter().copied().filter(renews)) >= needed
    };
    if is_renewed(Renewal::Yes) {
        return Ok(None);
    }
    let may_be_resent = may_be_resent(case, ran);
    let mut detail = format!("step {} ran again, with no grant for a second run", slot.place + 1);
    if may_be_resent {
        detail.push_str(", or its record was sent twice: it states no time to tell which");
    }
    let finding = Finding::new(Code::ApprovalReused, ran.record)
        .citing([last.command.map_or(last.start, |earlier| earlier.record).index])
        .citing(indexes(grants.iter().copied()))
        .saying(detail)
        .uncertain_if(is_renewed(Renewal::Doubtful) || may_be_resent);
    Ok(Some(finding))
}

/// Whether a command repeats an earlier record word for word, from a new stream of the same key.
/// With no time on either, that may be one input sent twice as well as a second run.
fn may_be_resent(case: &Case, ran: &Ran) -> bool {
    let own = &ran.record.header;
    let is_original = |earlier: &Ran| {
        let theirs = &earlier.record.header;
        earlier.record.index < ran.record.index
            && theirs.time == 0
            && theirs.key == own.key
            && theirs.stream != own.stream
            && earlier.details == ran.details
    };
    own.time == 0 && case.commands.iter().any(is_original)
}
