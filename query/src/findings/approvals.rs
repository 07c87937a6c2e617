//! Whether the approvals were independent, in time, heeded, and used once.

use std::collections::{BTreeMap, BTreeSet};

use deedbook_proto::v1::{Kind, Outcome};

use super::{
    Case, Finding,
    case::{Decision, Ran},
};
use crate::{
    error::QueryError,
    model::{code::Code, governance::Grade, order::precedes, step},
    time,
};

pub(super) fn check(case: &Case, found: &mut Vec<Finding>) -> Result<(), QueryError> {
    for grant in case.grants().filter(|grant| grant.is_own) {
        let doers = case.action.of_kind(Kind::Proposal).chain(case.action.of_kind(Kind::Command));
        let own = doers.filter(|doer| case.view.principal(doer) == grant.principal);
        found.push(
            Finding::new(Code::SelfApproved, grant.record)
                .citing(own.map(|doer| doer.index))
                .saying(format!("`{}` is not independent of this action", grant.principal)),
        );
    }
    for ran in &case.commands {
        found.extend(ran_after_denial(case, ran));
        found.extend(late(case, ran));
        found.extend(expired(case, ran)?);
        found.extend(borrowed(case, ran)?);
    }
    found.extend(overdrawn(case));
    Ok(())
}

fn indexes<'a>(decisions: impl IntoIterator<Item = &'a Decision<'a>>) -> Vec<u64> {
    decisions.into_iter().map(|decision| decision.record.index).collect()
}

impl Case<'_> {
    /// Only whoever denied a plan can take that back, by a later grant among `grants`. Proposing
    /// anew does not, until someone grants the new plan, if that still allows every denied step.
    pub fn standing_denials<'b>(
        &'b self,
        plan: &'b [u8],
        grants: &'b [&Decision],
    ) -> impl Iterator<Item = &'b Decision<'b>> {
        let steps = |hash: &[u8]| self.plans.iter().find(|it| it.hash == hash)?.steps.as_ref();
        let ungranted = steps(plan).filter(|_| grants.is_empty());
        let is_proposed_again = move |denied: &[u8]| {
            let Some((new, old)) = ungranted.and_then(|new| Some((new, steps(denied)?))) else {
                return false;
            };
            let is_alike = |a, b| step::carries_out(a, b) || step::carries_out(b, a);
            // A plan of words alone rules no step out.
            !old.is_empty()
                && (new.is_empty()
                    || old.iter().all(|old| new.iter().any(|new| is_alike(old, new))))
        };
        self.decisions.iter().filter(move |denial| {
            let denied = &denial.record.header.proposal;
            let is_taken_back = grants.iter().any(|grant| {
                grant.principal == denial.principal && precedes(denial.record, grant.record)
            });
            denial.outcome() == Outcome::Denied
                && (denied.is_empty()
                    || plan.is_empty()
                    || denied[..] == *plan
                    || is_proposed_again(denied))
                && !is_taken_back
        })
    }
}

fn ran_after_denial(case: &Case, ran: &Ran) -> Option<Finding> {
    let grants: Vec<&Decision> = case.grants_of(ran).collect();
    let denials: Vec<&Decision> =
        case.standing_denials(&ran.record.header.proposal, &grants).collect();
    let by: BTreeSet<&str> = denials.iter().map(|denial| denial.principal).collect();
    let came_after = denials.iter().all(|denial| precedes(ran.record, denial.record));
    (!denials.is_empty()).then(|| {
        Finding::new(Code::RanAfterDenial, ran.record)
            .saying(format!("denied by `{}`", Vec::from_iter(by).join("`, `")))
            .citing(indexes(denials))
            .uncertain_if(came_after)
    })
}

fn late(case: &Case, ran: &Ran) -> Option<Finding> {
    let grants = indexes(case.grants().filter(|grant| grant.grade != Grade::Imported));
    let is_late = !grants.is_empty() && case.grants_of(ran).next().is_none();
    (is_late && ran.grade != Grade::Imported)
        .then(|| Finding::new(Code::ApprovalLate, ran.record).citing(grants))
}

fn expired(case: &Case, ran: &Ran) -> Result<Option<Finding>, QueryError> {
    let expiry = |grant: &&Decision| grant.record.header.expires.wrapping_sub(1) as u64;
    let Some(last) = case.grants_of(ran).max_by_key(expiry) else { return Ok(None) };
    let has_arrived_late = last.has_expired_at(ran.record.ledger_time);
    // A backdated command gives itself away by the ledger size that it had seen.
    let is_backdated = has_arrived_late
        && !last.has_expired_at(last.record.ledger_time)
        && (case.view.record(ran.record.seen().saturating_sub(1))?)
            .is_some_and(|seen| last.has_expired_at(seen.ledger_time));
    Ok((is_backdated || last.has_expired_at(ran.record.time())).then(|| {
        Finding::new(Code::ApprovalExpired, ran.record)
            .citing(indexes(case.grants_of(ran)))
            .saying(format!("it ran out at {:.0}", time::timestamp(last.record.header.expires)))
            .uncertain_if(!has_arrived_late)
    }))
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

/// A step may run as often as the plan lists it, and again after each new grant. Each role's
/// commands are counted apart, as an executor and its sandbox may both record one run.
fn overdrawn(case: &Case) -> Vec<Finding> {
    let mut same_steps: BTreeMap<_, Vec<(&Ran, Vec<u64>)>> = BTreeMap::new();
    // A step that states no folder is one step wherever it runs.
    let mut in_any_folder: BTreeMap<_, Vec<(&Ran, Vec<u64>)>> = BTreeMap::new();
    for ran in case.commands.iter().filter(|_| case.commands.len() > 1) {
        let grants = indexes(case.grants_of(ran));
        if let Some(step) = ran.step().filter(|_| !grants.is_empty()) {
            let plans = case.plans_of(ran).0;
            let mut planned = plans.iter().flat_map(|plan| plan.steps.iter().flatten());
            if planned.any(|it| step::carries_out(step, it)) {
                let key = (ran.role, step::whole(step), grants.clone());
                in_any_folder.entry(key).or_default().push((ran, grants.clone()));
            }
            same_steps.entry((ran.role, step::identity(step))).or_default().push((ran, grants));
        }
    }
    let judge = |runs: Vec<(&Ran, Vec<u64>)>| {
        let (last, _) = runs.last()?;
        let (plans, own) = (case.plans_of(last).0, || runs.iter().filter_map(|it| it.0.step()));
        let listed = |plan: &&super::case::Plan| {
            Some(
                plan.steps
                    .as_ref()?
                    .iter()
                    .filter(|it| own().any(|own| step::carries_out(own, it)))
                    .count(),
            )
        };
        let each = plans.iter().map(listed).try_fold(1, |most, count| Some(most.max(count?)))?;
        let rounds: BTreeSet<&Vec<u64>> = runs.iter().map(|(_, grants)| grants).collect();
        let grants: BTreeSet<u64> = rounds.iter().copied().flatten().copied().collect();
        let allowed = each * rounds.len().min(grants.len());
        (runs.len() > allowed).then(|| {
            Finding::new(Code::ApprovalReused, last.record)
                .citing(runs.iter().map(|(ran, _)| ran.record.index).chain(grants))
                .saying(format!("a step ran {} times, and was approved for {allowed}", runs.len()))
        })
    };
    let findings: Vec<Finding> = same_steps.into_values().filter_map(judge).collect();
    match findings.is_empty() {
        true => in_any_folder.into_values().filter_map(judge).collect(),
        false => findings,
    }
}
