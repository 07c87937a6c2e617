//! Whether a command is the next step of its plan, and whether grants cover it as it is now.

use deedbook_proto::v1::Step;

use super::Hearing;
use crate::{
    engine::citations::Plan,
    error::QueryError,
    findings::{Need, Obstacle, approvers},
    gate::inputs::{Inputs, UNREAD_ENDING},
    model::{enforcement::Objection, level::Level, step},
};

impl<'a> Hearing<'a> {
    /// Checks that the command is the plan's next step, and that enough people have granted it.
    pub(super) fn check_plan(&mut self, level: Level, need: Need) -> Result<(), QueryError> {
        let case = self.case;
        // At `autonomous`, the plan is all that stands for an approval.
        let is_bound = self.plan.is_some_and(|plan| match &plan.steps {
            Some(steps) => {
                case.is_granted(plan) || (level == Level::Autonomous && !steps.is_empty())
            }
            None => false,
        });
        if need.count > 0 && case.run.ended_by.is_some() {
            self.object(Objection::RunEnded, "its run has ended, and no approval outlasts that");
        }
        let Some((plan, slot)) = self.plan.zip(self.slot) else {
            let planned = self.plan.map_or(&[][..], Plan::readable_steps);
            if is_bound && planned.iter().any(|it| self.inputs().has_outdated(it)) {
                let message = "its plan's digests are out of date, so propose it again";
                self.object(Objection::PlanOutdated, message);
            } else if (is_bound || need.count > 0)
                && planned.iter().any(|it| step::differs_only_in_redaction(self.step, it))
            {
                let message = "its proposer and its executor redact different parts of it, \
                               so propose it again from the executor's environment";
                self.object(Objection::PlanOutdated, message);
            } else if (is_bound || need.count > 0)
                && planned.iter().any(|it| step::differs_only_in_hidden_values(self.step, it))
            {
                let message = "a value that redaction hides is not the one in its plan, \
                               so propose it again under this action id";
                self.object(Objection::SecretChanged, message);
            } else if is_bound {
                let message = format!("the command is not a step of its plan{}", self.difference());
                self.object(Objection::PlanMismatch, message);
            } else if need.count > 0 {
                let message = "no proposal lists this command, so nobody can approve it";
                self.object(Objection::NoPlan, message);
            }
            return Ok(());
        };
        if let Some(obstacle) = slot.obstacle.filter(|_| is_bound) {
            let (objection, place, state) = match obstacle {
                Obstacle::Skipped(place) => (Objection::PlanMismatch, place, "has not run"),
                Obstacle::Failed(place, _) => (Objection::PlanMismatch, place, "failed"),
                Obstacle::Unfinished(place) => {
                    (Objection::StepUnfinished, place, "has no result yet")
                }
            };
            let message = format!(
                "it is step {} of its plan, and step {} {state}",
                slot.place + 1,
                place + 1
            );
            self.object(objection, message);
        }
        self.grants = case.usable_grants(plan, &slot, &case.remit);
        self.grants.retain(|grant| grant.principal != self.request.caller.enrolment().principal);
        if need.count > 0
            && let Some(planned) = plan.readable_steps().get(slot.place)
        {
            self.check_inputs(plan, planned, &need)?;
        }
        match need.unmet_by(&self.grants) {
            None => {}
            Some(_) if slot.is_repeat && slot.spent_by.is_some() => {
                self.object(Objection::ApprovalSpent, "its approval has been used");
            }
            Some(Objection::GuardAsks) => {
                self.object(Objection::GuardAsks, self.guard_reason.clone())
            }
            Some(Objection::UntrustedContext) => {
                let message = "it read untrusted input, so a person must approve";
                self.object(Objection::UntrustedContext, message);
            }
            Some(objection) => {
                let given = approvers(self.grants.iter().copied());
                let needed = need.count;
                let mut message =
                    format!("it has {given} of the {needed} independent approval(s) needed");
                let planned = plan.readable_steps().get(slot.place);
                let changed = planned.map(|it| step::changed_files(self.step, it));
                if let Some((name, _)) = changed.unwrap_or_default().first_key_value() {
                    message.push_str(&format!(", and `{name}` is not as its plan states"));
                }
                if need.is_of_person && self.guard_reason.is_empty() {
                    message.push_str(", and it read untrusted input");
                }
                self.object(objection, message);
            }
        }
        Ok(())
    }

    fn inputs(&self) -> Inputs<'a> {
        Inputs {
            case: self.case,
            step: self.step,
            stated: self.request.inputs,
            asked_at: self.request.header.time,
            grade: self.caller_grade(),
        }
    }

    /// Checks that enough grants cover each input as it is now.
    fn check_inputs(&mut self, plan: &Plan, planned: &Step, need: &Need) -> Result<(), QueryError> {
        let inputs = self.inputs();
        if let Some(name) = inputs.unbound_value(planned) {
            let message = format!("its plan has no digest of `{name}`, so propose it again");
            self.object(Objection::PlanOutdated, message);
        }
        self.files = inputs.unplanned_files(plan, planned);
        let mut covering = Vec::new();
        let mut uncovered = None;
        for grant in &self.grants {
            match self.case.unaccepted_file(plan, grant, self.step, &self.files)? {
                Some(name) => uncovered = Some(name),
                None => covering.push(*grant),
            }
        }
        if need.unmet_by(&covering).is_none() {
            self.grants = covering;
        } else if let Some(name) = uncovered {
            let message = match name.strip_suffix(UNREAD_ENDING) {
                Some(name) => format!(
                    "`{name}` has changed, and cannot be read whole, so the executor has to wait \
                     for the approval with it as it is"
                ),
                None => format!("`{name}` is not as it was approved"),
            };
            self.object(Objection::InputChanged, message);
        }
        Ok(())
    }

    /// Names only the fields that differ, as the caller's key need not be one that may read the plan.
    fn difference(&self) -> String {
        let steps = self.plan.into_iter().flat_map(Plan::readable_steps);
        let Some(nearest) = step::nearest(steps, self.step) else { return String::new() };
        let differences = step::differences(nearest, self.step);
        let mut fields: Vec<&str> = (differences.iter())
            .map(|it| if it.field.starts_with("digest") { "digests" } else { &it.field })
            .collect();
        fields.dedup();
        format!("; it differs in its {}", fields.join(" and its "))
    }
}
