//! Whether a command may run now, and what allowing it uses up.

mod answer;
mod plan;

use deedbook_proto::{
    Word, hash,
    stream::Draft,
    v1::{
        self, Authorization, CommandDetails, Details, Header, Kind, Purpose, Role, Step, Verb,
        details::Body,
    },
};

use super::{machines::Machine, standing::level_now, watch::Watch};
use crate::{
    engine::{action::Action, citations::Plan, view::View},
    error::QueryError,
    findings::{Caps, Case, Checker, Decision, Files, Need, Slot, Terms},
    model::{
        action::ActionRef,
        enforcement::{Answered, CALL_LABEL, Objection},
        governance::{Grade, Key},
        guard,
        index::IndexEntry,
        level::{Level, Remit},
        policy::{Cost, Rule},
        record::Record,
        step,
    },
    text::shorten,
};

/// An executor's question: may this command run?
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The key that asks, and that will sign the command.
    pub caller: &'a Key,
    /// The header of the command record that it means to write.
    pub header: &'a Header,
    /// That record's details.
    pub details: &'a Details,
    /// Whether it means to run the command, or only asks.
    pub purpose: Purpose,
    /// For a preview, the checks that are supposed to pass.
    pub checks: &'a [String],
    /// The files and hidden values that the command depends on.
    pub inputs: &'a [v1::Input],
    /// The stream in which a permit is to be stored. It is the same for every retry of one
    /// request, so that a retry does not compete with itself.
    pub stream: &'a [u8],
}

/// The answer to a [`Request`].
#[non_exhaustive]
pub struct Clearance {
    /// What to tell the caller.
    pub answer: Authorization,
    /// The permit or the refusal that the ledger must store before it answers.
    pub record: Option<Draft>,
}

/// Judges the command record that an executor means to write.
///
/// `watch` says how far demotions have been recorded. One that is due since then is applied.
pub fn authorize(
    view: &View,
    request: Request,
    watch: &Watch,
    now: i64,
) -> Result<Clearance, QueryError> {
    let command = match &request.details.body {
        Some(Body::Command(command)) if request.header.kind() == Kind::Command => command,
        _ => return Err(QueryError::BadQuery("the intent is not a command".into())),
    };
    let checker = Checker::new(view, now);
    let action = Action::load(view, ActionRef::of(request.header))?;
    let mut case = Case::open(&checker, &action)?;
    case.remit = Remit::of(request.header);
    let no_step = Step::default();
    let mut hearing = Hearing {
        case: &case,
        request,
        command,
        step: command.step.as_ref().unwrap_or(&no_step),
        plan: case.plans.last(),
        objections: Vec::new(),
        level: None,
        slot: None,
        grants: Vec::new(),
        is_capped: false,
        guard_reason: String::new(),
        files: Files::new(),
        permit_of_call: permit_of_call(&case, request)?,
    };
    if request.purpose == Purpose::Denials {
        hearing.check_denials()?;
    } else {
        hearing.check_all(watch)?;
    }
    hearing.conclude()
}

/// Names the tool call that a hook asks about. A host runs a call once, however often it tells its
/// hooks of it.
fn call_of(request: Request) -> Option<String> {
    let call = request.details.labels.get(CALL_LABEL);
    call.filter(|_| request.caller.role() == Role::Importer).cloned()
}

/// Finds the permit that this very tool call was given, unless the call has ended.
fn permit_of_call<'a>(case: &Case<'a>, request: Request) -> Result<Option<&'a Record>, QueryError> {
    let has_ended = case.action.of_kind(Kind::Result).next().is_some();
    let Some(call) = call_of(request).filter(|_| !has_ended) else { return Ok(None) };
    for record in case.action.of_kind(Kind::Validation) {
        if matches!(case.view.answered(record), Some(Answered::Permit { .. }))
            && case.view.details(record)?.0.labels.get(CALL_LABEL) == Some(&call)
        {
            return Ok(Some(record));
        }
    }
    Ok(None)
}

/// One request, and what has been found so far.
struct Hearing<'a> {
    case: &'a Case<'a>,
    request: Request<'a>,
    command: &'a CommandDetails,
    step: &'a Step,
    /// The action's latest plan.
    plan: Option<&'a Plan<'a>>,
    objections: Vec<(Objection, String)>,
    level: Option<Level>,
    /// Where the command falls in that plan.
    slot: Option<Slot<'a>>,
    /// The grants that the command would spend.
    grants: Vec<&'a Decision<'a>>,
    is_capped: bool,
    /// What the guards say of the command, if anything.
    guard_reason: String,
    /// The files that an approver has to see, as they are not in the plan.
    files: Files,
    permit_of_call: Option<&'a Record>,
}

impl<'a> Hearing<'a> {
    fn object(&mut self, objection: Objection, message: impl Into<String>) {
        self.objections.push((objection, message.into()));
    }

    fn check_all(&mut self, watch: &Watch) -> Result<(), QueryError> {
        let case = self.case;
        self.check_losses();
        self.check_freezes();
        self.check_denials()?;
        let terms = match &self.request.header.model_epoch[..] {
            "" => case.terms(&case.remit, case.view.size())?,
            epoch => case.checker.terms(&case.remit, case.view.size())?.for_model(epoch),
        };
        self.slot = self.find_slot();
        let ruling = case.guard_ruling(&terms, self.request.header, self.request.details)?;
        let decision = ruling.as_ref().map(|ruling| ruling.decision);
        self.guard_reason = ruling.map(|ruling| ruling.reason).unwrap_or_default();
        match (decision, terms.rule) {
            (Some(guard::Decision::Deny), _) => {
                self.object(Objection::GuardDenies, self.guard_reason.clone());
            }
            (Some(guard::Decision::Allow), rule) => self.check_without_rule(rule, Need::NONE)?,
            (Some(guard::Decision::Ask), None) => {
                self.check_without_rule(None, Need::NONE.with_guard())?;
            }
            (_, Some(rule)) => self.check_by_rule(&terms, rule, watch, decision)?,
            (None, None) => self.object(Objection::NoRule, "no rule of the policy matches"),
        }
        Ok(())
    }

    /// Checks what holds although a guard has decided: the caps, and the plan.
    fn check_without_rule(&mut self, rule: Option<&Rule>, need: Need) -> Result<(), QueryError> {
        self.check_budget(rule)?;
        self.check_plan(Level::Autonomous, need)
    }

    fn check_by_rule(
        &mut self,
        terms: &Terms,
        rule: &Rule,
        watch: &Watch,
        of_guard: Option<guard::Decision>,
    ) -> Result<(), QueryError> {
        let case = self.case;
        let (of_remit, _) = level_now(case.checker, &case.remit, watch)?;
        let mut level = of_remit.min(terms.level.unwrap_or(Level::Observe));
        let mut held_back_by = Vec::new();
        let caller = self.request.caller;
        if caller.role() == Role::Importer {
            let principal = &caller.enrolment().principal;
            let machine = Machine::of(case.checker, principal, &case.action.reference)?;
            (level, held_back_by) = machine.limit(case.checker, &case.remit, level)?;
        }
        self.level = Some(level);
        if level < Level::Approve {
            let why = match terms.level {
                None => ", as its rule states no `start_level`",
                Some(_) if level < of_remit => {
                    ", as its run does not name the model that earned more"
                }
                Some(_) => "",
            };
            let message = format!("its level is {}{why}, so it runs nothing", level.word());
            self.object(Objection::AboveLevel, message);
        }
        self.check_checks(rule);
        for shortfall in case.shortfalls(self.command, self.request.caller.role(), rule)? {
            self.object(shortfall.objection, shortfall.detail);
        }
        self.check_budget(Some(rule))?;
        let need = case.need(rule, level, &self.request.header.context)?;
        self.check_plan(level, if of_guard.is_some() { need.with_guard() } else { need })?;
        let unapproved = self.objections.iter_mut().find(|(it, _)| *it == Objection::Unapproved);
        if let Some((_, message)) = unapproved.filter(|_| !held_back_by.is_empty()) {
            let records: Vec<String> =
                held_back_by.iter().map(|index| format!("#{index}")).collect();
            *message += &format!(", as this machine is held back by {}", records.join(" "));
        }
        Ok(())
    }

    fn check_losses(&mut self) {
        if let Some(loss) = self.case.view.governance().unreconciled() {
            let message = format!(
                "the ledger lost history at record {}, and no admin has run `deedbook reconcile`",
                loss.index
            );
            self.object(Objection::Unreconciled, message);
        }
    }

    fn check_freezes(&mut self) {
        let case = self.case;
        for freeze in case.view.governance().controls().freezes(case.view.size(), case.checker.now)
        {
            if freeze.covers(&case.remit) && !(freeze.class.is_any() && self.is_read_only()) {
                let message = format!("the freeze of record {} is in force", freeze.index);
                self.object(Objection::Frozen, message);
            }
        }
    }

    fn is_read_only(&self) -> bool {
        let Request { header, details, .. } = self.request;
        let touches = IndexEntry::of(header, || hash::ZERO, Some(details)).touches;
        !touches.is_empty() && touches.iter().all(|touch| touch.manner.verb() == Verb::Read)
    }

    fn check_denials(&mut self) -> Result<(), QueryError> {
        let cited = self.plan.map_or(&[][..], |plan| &plan.hash);
        let denials = self.case.denials_of_step(Some(self.step), cited)?;
        if let Some(denial) = denials.iter().min_by_key(|denial| denial.is_of_other_setting) {
            let view = self.case.view;
            let words = match view.record(denial.index)? {
                Some(record) => shorten(view.details(&record)?.0.note),
                None => String::new(),
            };
            let saying = if words.is_empty() { words } else { format!(", saying \"{words}\"") };
            let message = format!(
                "`{}` denied its plan{saying}, in record {}, and only they can lift that",
                denial.principal, denial.index
            );
            let objection =
                if denial.is_of_other_setting { Objection::LikeDenied } else { Objection::Denied };
            self.object(objection, message);
        }
        Ok(())
    }

    fn check_checks(&mut self, rule: &Rule) {
        let case = self.case;
        let to_come =
            if self.request.purpose == Purpose::Preview { self.request.checks } else { &[] };
        for failed in case.failed_checks(None).filter(|it| !to_come.contains(&it.header.check)) {
            let message = format!("the check `{}` failed", failed.header.check);
            self.object(Objection::CheckFailed, message);
        }
        let will_attest = self.caller_grade() == Grade::Attested;
        for name in &rule.require_checks {
            let will_pass = will_attest && to_come.contains(name);
            if !will_pass && !case.has_checked(name, None) {
                let message =
                    format!("the check `{name}` has not passed, or only on the agent's word");
                self.object(Objection::CheckMissing, message);
            }
        }
    }

    fn caller_grade(&self) -> Grade {
        let signed = Header {
            key: self.request.caller.id().to_bytes(),
            agent: self.request.header.agent.clone(),
            ..Header::default()
        };
        self.case.view.governance().grade(&signed)
    }

    /// The permit that an earlier sending of this very request was given.
    fn own_permit(&self) -> Option<&'a Record> {
        let case = self.case;
        let mut validations = case.action.of_kind(Kind::Validation);
        validations
            .find(|it| it.header.stream == self.request.stream && case.view.answered(it).is_some())
    }

    fn find_slot(&self) -> Option<Slot<'a>> {
        let plan = self.plan?;
        let own_permit = self.own_permit().map(|permit| permit.index);
        let mut attempts = self.case.attempts();
        attempts.retain(|it| it.command.is_some() || Some(it.start.index) != own_permit);
        attempts.retain(|it| Some(it.start) != self.permit_of_call);
        let progress = self.case.progress_for(plan, self.caller_grade(), attempts);
        progress.slot(&step::places(self.step, plan.readable_steps()))
    }

    fn estimate(&self) -> Cost {
        Cost(self.plan.and_then(|plan| plan.record.header.cost).unwrap_or(0))
    }

    fn check_budget(&mut self, rule: Option<&Rule>) -> Result<(), QueryError> {
        let case = self.case;
        let estimate = self.estimate();
        if let Some(cap) = rule.and_then(|rule| rule.max_cost_usd).filter(|cap| estimate > *cap) {
            let message = format!("its plan estimates {estimate}, against a cap of {cap}");
            self.object(Objection::OverBudget, message);
        }
        let caps = Caps::of(&case.run, rule);
        if caps.is_unlimited() {
            return Ok(());
        }
        self.is_capped = true;
        let ids = &case.action.reference;
        let mut others = case.outlays(Some(self.request.stream))?;
        let mut own = others.remove(&ids.action).unwrap_or_default();
        match self.plan.zip(self.slot) {
            _ if self.permit_of_call.is_some() => {}
            Some((plan, slot)) => own.allow(&plan.hash, Some(slot.place)),
            None => own.allow(&[], None),
        }
        let so_far = own.committed_cost();
        // The estimate is for the whole plan, so a later step adds nothing to it.
        let own_cost = if self.slot.is_some_and(|slot| slot.place > 0 && !slot.is_repeat) {
            so_far.max(estimate.0)
        } else {
            so_far.saturating_add(estimate.0)
        };
        let costs = others.values().map(|other| other.committed_cost());
        let of_model = case.model_cost(caps)?;
        let total = Cost(costs.chain([of_model.cost.0]).fold(own_cost, u64::saturating_add));
        if let Some(cap) = caps.cost.filter(|cap| total > *cap) {
            let remark = of_model.remark();
            let message =
                format!("the run's cost would reach {total}, against a cap of {cap}{remark}");
            self.object(Objection::OverBudget, message);
        }
        let actions =
            others.values().map(|other| other.actions()).sum::<u64>() + own.actions().max(1);
        if let Some(cap) = caps.actions.filter(|cap| actions > *cap) {
            let message = format!("the run has used its cap of {cap} action(s)");
            self.object(Objection::OverBudget, message);
        }
        Ok(())
    }
}
