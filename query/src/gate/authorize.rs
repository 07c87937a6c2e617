//! Whether a command may run now, and which approvals that uses up.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use deedbook_proto::{
    Word, hash,
    stream::Draft,
    v1::{
        self, Authorization, Citations, CommandDetails, Details, Header, Kind, Objection, Outcome,
        Role, Ruling, Step, Verb, details::Body,
    },
};

use super::demotion;
use crate::{
    engine::{action::Action, view::View},
    error::QueryError,
    findings::{Caps, Case, Checker, Decision, Plan, approvers},
    model::{
        action::ActionRef,
        code::Code,
        governance::Key,
        index::IndexEntry,
        level::{Level, Remit},
        policy::{Cost, Rule},
        record::Record,
        step,
    },
};

#[non_exhaustive]
pub struct Clearance {
    pub answer: Authorization,
    /// The record that spends the approvals. The ledger must store it before it answers.
    pub spending: Option<Draft>,
}

struct Request<'a> {
    case: &'a Case<'a>,
    caller: &'a Key,
    header: &'a Header,
    details: &'a Details,
    command: &'a CommandDetails,
    /// The stream of the record by which this very request spends.
    stream: &'a [u8],
    denials: Vec<Objection>,
    waits: Vec<Objection>,
}

fn objection(code: &str, message: impl Into<String>) -> Objection {
    Objection { code: code.into(), message: message.into() }
}

/// The check of a spending record is this, and then the step's number in its plan.
const SPENDING_CHECK: &str = "authorized-step-";

/// Only the fields' names, as the asker's key need not be one that may read the plan.
fn what_differs(plan: Option<&Plan>, step: &Step) -> String {
    let steps = plan.into_iter().flat_map(|plan| plan.steps.iter().flatten());
    let Some(nearest) = step::nearest(steps, step) else { return String::new() };
    let fields = step::differences(nearest, step).into_iter().map(|it| it.field);
    let kinds =
        fields.map(|field| if field.starts_with("digest") { "digests".into() } else { field });
    let mut kinds: Vec<String> = kinds.collect();
    kinds.dedup();
    format!("; it differs in its {}", kinds.join(" and its "))
}

fn cites(record: &Record, grant: &Decision) -> bool {
    record.header.approvals.iter().any(|cited| cited[..] == grant.hash)
}

impl<'a> Request<'a> {
    fn deny(&mut self, code: Code, message: impl Into<String>) {
        self.denials.push(objection(code.word(), message));
    }

    fn is_read_only(&self) -> bool {
        let touches = IndexEntry::of(self.header, || hash::ZERO, Some(self.details)).touches;
        !touches.is_empty() && touches.iter().all(|touch| touch.manner.verb() == Verb::Read)
    }

    fn check_freezes(&mut self) {
        let (case, controls) = (self.case, self.case.view.governance().controls());
        for freeze in controls.freezes(case.view.size(), case.checker.now) {
            if freeze.covers(&case.remit) && !(freeze.class.is_any() && self.is_read_only()) {
                self.deny(
                    Code::Frozen,
                    format!("the freeze of record {} is in force", freeze.index),
                );
            }
        }
    }

    fn check_rule(&mut self, rule: &Rule, plan: Option<&Plan>) -> Result<(), QueryError> {
        let (case, ids) = (self.case, &self.case.action.reference);
        for failed in case.failed_checks(None) {
            self.deny(Code::CheckFailed, format!("the check `{}` failed", failed.header.check));
        }
        let plan_hash = plan.map_or(&[][..], |plan| &plan.hash);
        for name in
            rule.require_checks.iter().filter(|name| !case.has_checked(name, plan_hash, None))
        {
            self.deny(Code::CheckMissing, format!("the check `{name}` has not passed"));
        }
        for lapse in case.lapses(self.command, self.caller.role(), rule)? {
            self.deny(lapse.code, lapse.detail);
        }
        let estimate = Cost(plan.and_then(|plan| plan.record.header.cost).unwrap_or(0));
        if let Some(cap) = rule.max_cost_usd.filter(|cap| estimate > *cap) {
            self.deny(
                Code::OverBudget,
                format!("its plan estimates {estimate}, against a cap of {cap}"),
            );
        }
        let caps = Caps::of(&*case.checker.run(ids)?, Some(rule));
        if caps.cost.is_some() || caps.actions.is_some() {
            let spending = case.checker.spending(ids)?;
            let spent = spending.iter().fold(0, |sum: u64, (_, cost)| sum.saturating_add(cost.0));
            let with_this = Cost(spent.saturating_add(estimate.0));
            if let Some(cap) = caps.cost.filter(|cap| with_this > *cap) {
                self.deny(
                    Code::OverBudget,
                    format!("the run's cost would reach {with_this}, against a cap of {cap}"),
                );
            }
            let count = spending.len() as u64 + u64::from(case.commands.is_empty());
            if let Some(cap) = caps.actions.filter(|cap| count > *cap) {
                self.deny(Code::OverBudget, format!("the run has used its cap of {cap} action(s)"));
            }
        }
        Ok(())
    }

    /// The ledger's own records of earlier answers.
    fn spendings(&self) -> impl Iterator<Item = &'a Record> {
        let case = self.case;
        case.action
            .of_kind(Kind::Validation)
            .filter(|it| case.view.signer(it).is_some_and(|key| key.role() == Role::Ledger))
    }

    /// The places in the plan that a grant has been used for. A command that was recorded without
    /// asking uses one up as well, and one that is erased may be the command that is `asked` for.
    fn spent(&self, grant: &Decision, plan: &[Step], asked: &[usize]) -> BTreeSet<usize> {
        let place = |it: &Record| {
            it.header.check.strip_prefix(SPENDING_CHECK)?.parse::<usize>().ok()?.checked_sub(1)
        };
        let uses =
            self.spendings().filter(|it| it.header.stream != self.stream && cites(it, grant));
        let allowed: BTreeMap<usize, u64> =
            uses.filter_map(|it| Some((place(it)?, it.index))).collect();
        // An executor and its sandbox may both record one run.
        let mut by_role: BTreeMap<_, BTreeSet<usize>> = BTreeMap::new();
        for ran in self.case.commands.iter().filter(|ran| cites(ran.record, grant)) {
            let run = by_role.entry(ran.role).or_default();
            let mut places =
                ran.step().map_or_else(|| asked.to_vec(), |own| step::places(own, plan));
            places.retain(|place| !run.contains(place));
            let was_allowed =
                |place: &&usize| allowed.get(place).is_some_and(|at| *at < ran.record.index);
            let is_free = |place: &&usize| !allowed.contains_key(place);
            run.extend(places.iter().find(was_allowed).or_else(|| places.iter().find(is_free)));
        }
        by_role.into_values().flatten().chain(allowed.into_keys()).collect()
    }

    /// Returns the grants to cite, with the check id under which they are spent.
    fn check_approvals(
        &mut self,
        rule: &Rule,
        level: Option<Level>,
        plan: Option<&'a Plan>,
    ) -> Result<Option<(String, Vec<&'a Decision<'a>>)>, QueryError> {
        let (case, none) = (self.case, Step::default());
        let (need, step) = (
            case.approvals_needed(rule, level, &self.header.context)?,
            self.command.step.as_ref().unwrap_or(&none),
        );
        let is_for_here = |grant: &&Decision| {
            grant.principal != self.caller.enrolment().principal && grant.is_for(&case.remit)
        };
        let mut grants: Vec<&Decision> =
            plan.iter().flat_map(|it| case.usable_grants(it)).filter(is_for_here).collect();
        if let Some(denial) =
            case.standing_denials(plan.map_or(&[][..], |it| &it.hash), &grants).next()
        {
            self.denials
                .push(objection("denied", format!("`{}` denied its plan", denial.principal)));
        }
        let steps = plan.and_then(|plan| plan.steps.as_deref()).unwrap_or_default();
        let places = step::places(step, steps);
        let spent: Vec<_> = grants.iter().map(|grant| self.spent(grant, steps, &places)).collect();
        let uses = |place: &&usize| spent.iter().filter(|spent| spent.contains(place)).count();
        let Some(place) = places.iter().min_by_key(uses) else {
            if plan.is_some_and(|plan| case.grants().any(|grant| grant.is_about(plan))) {
                let what = "the command is not a step of the plan that was approved";
                self.deny(Code::PlanMismatch, format!("{what}{}", what_differs(plan, step)));
            } else if level == Some(Level::Autonomous)
                && plan.is_some_and(|it| it.steps.iter().flatten().next().is_some())
            {
                let what = "the command is not a step of its plan";
                self.deny(Code::PlanMismatch, format!("{what}{}", what_differs(plan, step)));
            } else if need.count > 0 {
                self.waits.push(objection(
                    "no-plan",
                    "no proposal lists this command, so nobody can approve it",
                ));
            }
            return Ok(None);
        };
        let offered = grants.len();
        let unspent = grants.into_iter().zip(&spent).filter(|(_, spent)| !spent.contains(place));
        grants = unspent.map(|(grant, _)| grant).collect();
        let given = approvers(grants.iter().copied());
        if given < need.count {
            self.waits.push(match grants.len() < offered {
                true => objection("approval-spent", "its approval has been used"),
                false => objection(
                    "unapproved",
                    format!("it has {given} of the {} independent approval(s) needed", need.count),
                ),
            });
        } else if need.is_of_person && !grants.iter().any(|grant| grant.is_by_person()) {
            self.waits.push(objection(
                Code::UntrustedContext.word(),
                "it read untrusted input, so a person must approve",
            ));
        }
        Ok((!grants.is_empty()).then(|| (format!("{SPENDING_CHECK}{}", place + 1), grants)))
    }
}

/// Judges the command record that `caller` means to write. `stream` is the same for every retry of
/// one request, and `watched` is the index up to which demotions have been recorded.
pub fn authorize(
    view: &View,
    caller: &Key,
    (header, details): (&Header, &Details),
    stream: &[u8],
    (watched, now): (u64, i64),
) -> Result<Clearance, QueryError> {
    let Some(Body::Command(command)) =
        details.body.as_ref().filter(|_| header.kind() == Kind::Command)
    else {
        return Err(QueryError::BadQuery("the intent is not a command".into()));
    };
    let (checker, action) = (Checker::new(view, now), Action::load(view, ActionRef::of(header))?);
    let mut case = Case::open(&checker, &action)?;
    case.remit = Remit::of(header);
    let (terms, plan) = (checker.terms(&case.remit, view.size())?, case.plans.last());
    let level = demotion::due(&checker, &case.remit, watched)?.map(|due| due.to).or(terms.level);
    let (denials, waits) = Default::default();
    let mut request =
        Request { case: &case, caller, header, details, command, stream, denials, waits };
    request.check_freezes();
    let mut spent = None;
    match terms.rule {
        None => request.denials.push(objection("no-rule", "no rule of the policy matches")),
        Some(rule) => {
            if let Some(level) = level.filter(|level| *level < Level::Approve) {
                request.deny(
                    Code::AboveLevel,
                    format!("its level is {}, at which it runs nothing", level.word()),
                );
            }
            request.check_rule(rule, plan)?;
            spent = request.check_approvals(rule, level, plan)?;
        }
    }
    let ruling = match (request.denials.is_empty(), request.waits.is_empty()) {
        (false, _) => Ruling::Deny,
        (true, false) => Ruling::NeedsApproval,
        (true, true) => Ruling::Allow,
    };
    let (check, grants) = spent.filter(|_| ruling == Ruling::Allow).unwrap_or_default();
    let citations = Citations {
        proposal: plan.map(|plan| Bytes::copy_from_slice(&plan.hash)).unwrap_or_default(),
        approvals: grants.iter().map(|grant| Bytes::copy_from_slice(&grant.hash)).collect(),
    };
    let is_new = !grants.is_empty() && request.spendings().all(|it| it.header.stream != stream);
    // Otherwise a request sent again could be given newer grants, and not spend them.
    if request.spendings().any(|it| {
        it.header.stream == stream
            && !grants.is_empty()
            && it.header.approvals != citations.approvals
    }) {
        return Err(QueryError::BadQuery(
            "this request was answered before; use a new nonce".into(),
        ));
    }
    let spending = is_new.then(|| {
        let (Citations { proposal, approvals }, ActionRef { run, action, .. }) =
            (citations.clone(), ActionRef::of(header));
        let mut record = Header {
            kind: Kind::Validation.into(),
            run,
            action,
            check,
            proposal,
            approvals,
            seen: view.size(),
            ..Header::default()
        };
        case.remit.label(&mut record);
        record.set_outcome(Outcome::Pass);
        Draft { header: record, ..Draft::default() }
    });
    let answer = Authorization {
        ruling: ruling.into(),
        objections: [request.denials, request.waits].concat(),
        citations: Some(citations),
        level: level.map_or(v1::Level::Unspecified, Into::into).into(),
        ledger_size: view.size(),
    };
    Ok(Clearance { answer, spending })
}
