//! Which denials stand against a step. One holds for its whole run, until its signer lifts it.

use std::rc::Rc;

use deedbook_proto::v1::{Kind, Outcome, Step};

use super::{Case, Checker, commands::Ran};
use crate::{
    engine::{action::Action, citations::Plan},
    error::QueryError,
    model::{
        action::ActionRef,
        governance::Grade,
        index::{Tags, Term},
        likeness,
        order::{precedes, responds_to},
        record::Record,
        scan::Scan,
    },
};

/// A denial, or a grant that may lift one, with the steps of the plan that it cites.
pub(super) struct RunDecision {
    record: Record,
    /// None if the plan cannot be read.
    steps: Option<Vec<Step>>,
}

/// A denial that nobody has lifted.
pub(crate) struct Denial {
    pub index: u64,
    pub principal: String,
    /// False if the command may have started before the denial, or after it was lifted.
    pub is_certain: bool,
    /// What was denied is the same command in another folder, with other variables or redacted
    /// otherwise, which may well be other work.
    pub is_of_other_setting: bool,
}

/// A decision of this action or of another in its run.
#[derive(Clone, Copy)]
struct Stance<'a> {
    record: &'a Record,
    steps: Option<&'a [Step]>,
    is_of_action: bool,
}

impl Stance<'_> {
    fn is_denial(&self) -> bool {
        is_denial(self.record)
    }

    fn covers(&self, step: Option<&Step>) -> bool {
        let mut steps = self.steps.into_iter().flatten();
        step.is_some_and(|step| steps.any(|decided| likeness::includes(step, decided)))
    }

    fn is_of_other_setting(&self, step: Option<&Step>) -> bool {
        let Some(step) = step else { return false };
        let steps = self.steps.into_iter().flatten();
        let mut included = steps.filter(|decided| likeness::includes(step, decided));
        included.all(|decided| {
            likeness::differs_in_setting(step, decided) || !likeness::surely_includes(step, decided)
        })
    }

    /// Whether this grant is of all that `step` has of what was denied.
    fn answers(&self, denial: &Stance, step: Option<&Step>) -> bool {
        let denied = denial.steps.unwrap_or_default();
        let granted = self.steps.unwrap_or_default();
        self.covers(step) && step.is_some_and(|it| likeness::grants_all_shared(it, denied, granted))
    }
}

fn is_denial(record: &Record) -> bool {
    record.header.meaningful_outcome() == Outcome::Denied
}

/// Whether a command shows that it began after a denial. An executor may have lost a race with
/// one, but the agent's word that it had not seen its own plan's denial is no excuse.
fn could_know(ran: &Ran, denial: &Stance) -> bool {
    let hash = denial.record.hash();
    responds_to(denial.record, ran.record)
        || ran.record.header.approvals.iter().any(|cited| cited[..] == hash)
        || (denial.is_of_action && (ran.grade != Grade::Attested || ran.is_implied()))
}

impl Checker<'_> {
    /// Finds a run's denials, and the later grants of those who denied.
    ///
    /// A transcript's are left out: it does not show a person's change of mind.
    fn run_decisions(&self, ids: &ActionRef) -> Result<Rc<[RunDecision]>, QueryError> {
        self.memory.decisions.get(ids, (), || {
            let view = self.view;
            let terms = [Term::run(&ids.run)];
            let scan = Scan { tags: Tags::of(&[Kind::Approval]), ..Scan::terms(&terms) };
            let approvals = view.collect(scan, usize::MAX, |record| {
                record.header.kind() == Kind::Approval
                    && ids.shares_run(&record.header)
                    && view.grade(record) != Grade::Imported
            })?;
            let denials: Vec<&Record> = approvals.iter().filter(|it| is_denial(it)).collect();
            let mut decisions = Vec::new();
            for record in &approvals {
                let may_lift = |denial: &&Record| {
                    view.principal(denial) == view.principal(record) && responds_to(denial, record)
                };
                if is_denial(record) || denials.iter().any(may_lift) {
                    let steps = self.steps_decided(record)?;
                    decisions.push(RunDecision { record: record.clone(), steps });
                }
            }
            Ok(decisions.into())
        })
    }

    fn steps_decided(&self, decision: &Record) -> Result<Option<Vec<Step>>, QueryError> {
        let action = Action::load(self.view, ActionRef::of(&decision.header))?;
        let mut plans = Plan::all_of(self.view, &action)?.into_iter();
        let plan = plans.find(|plan| plan.is_cited_by(&decision.header.proposal));
        Ok(plan.map_or(Some(Vec::new()), |plan| plan.steps))
    }
}

impl Case<'_> {
    /// The denials that stand against running `step` now, under the plan with the hash `cited`.
    pub fn denials_of_step(
        &self,
        step: Option<&Step>,
        cited: &[u8],
    ) -> Result<Vec<Denial>, QueryError> {
        self.standing_denials(step, cited, None)
    }

    /// The denials that a command defied, or may have.
    pub(super) fn denials_of_command(&self, ran: &Ran) -> Result<Vec<Denial>, QueryError> {
        self.standing_denials(ran.step(), &ran.record.header.proposal, Some(ran))
    }

    /// Whether the run holds a denial whose plan can no longer be read.
    pub(super) fn has_unreadable_denial(&self) -> Result<bool, QueryError> {
        let decisions = self.checker.run_decisions(&self.action.reference)?;
        Ok(decisions.iter().any(|it| is_denial(&it.record) && it.steps.is_none()))
    }

    fn standing_denials(
        &self,
        step: Option<&Step>,
        cited: &[u8],
        ran: Option<&Ran>,
    ) -> Result<Vec<Denial>, QueryError> {
        let of_run = self.checker.run_decisions(&self.action.reference)?;
        let stances = self.stances(&of_run);
        let is_on_plan = |stance: &Stance| {
            stance.is_of_action && self.may_be_same_plan(&stance.record.header.proposal, cited)
        };
        let mut standing = Vec::new();
        for denial in stances.iter().filter(|stance| stance.is_denial()) {
            if !is_on_plan(denial) && !denial.covers(step) {
                continue;
            }
            let later_grants = || stances.iter().filter(|grant| self.may_lift(denial, grant, ran));
            // A grant in another action does not revive the very plan that was denied.
            let lifts = |grant: &Stance| {
                is_on_plan(grant)
                    || (grant.answers(denial, step) && (grant.is_of_action || !is_on_plan(denial)))
            };
            if later_grants().any(lifts) {
                continue;
            }
            let mut is_certain = later_grants().all(|grant| grant.steps.is_some());
            if let Some(ran) = ran {
                let came_first = precedes(ran.record, denial.record)
                    || ran.permit.is_some_and(|permit| permit.index < denial.record.index);
                if came_first && !is_on_plan(denial) {
                    continue;
                }
                is_certain &= !came_first && could_know(ran, denial);
            }
            let principal = self.view.principal(denial.record).to_owned();
            let is_of_other_setting = !is_on_plan(denial) && denial.is_of_other_setting(step);
            standing.push(Denial {
                index: denial.record.index,
                principal,
                is_certain: is_certain && !is_of_other_setting,
                is_of_other_setting,
            });
        }
        Ok(standing)
    }

    fn stances<'b>(&'b self, of_run: &'b [RunDecision]) -> Vec<Stance<'b>> {
        let own = self.decisions.iter().map(|decision| {
            let plan = self.plan(&decision.record.header.proposal);
            let steps = plan.map_or(Some(&[][..]), |plan| plan.steps.as_deref());
            Stance { record: decision.record, steps, is_of_action: true }
        });
        let others = (of_run.iter())
            .filter(|it| it.record.header.action != self.action.reference.action)
            .map(|it| Stance {
                record: &it.record,
                steps: it.steps.as_deref(),
                is_of_action: false,
            });
        own.chain(others).collect()
    }

    /// Whether whoever denied made this grant afterwards, and before the command if there is one.
    fn may_lift(&self, denial: &Stance, grant: &Stance, ran: Option<&Ran>) -> bool {
        let outcome = grant.record.header.meaningful_outcome();
        let is_before = |ran: &Ran| {
            responds_to(grant.record, ran.record)
                || ran.permit.is_some_and(|permit| grant.record.index < permit.index)
                || self.grants_of(ran).any(|cited| cited.record.index == grant.record.index)
        };
        matches!(outcome, Outcome::Granted | Outcome::Waived)
            && self.view.principal(grant.record) == self.view.principal(denial.record)
            && self.is_creditable(grant.record)
            && responds_to(denial.record, grant.record)
            && ran.is_none_or(is_before)
    }
}
