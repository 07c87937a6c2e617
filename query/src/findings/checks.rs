//! Which checks stood failed or passed when a command ran.

use deedbook_proto::v1::{Kind, Outcome};

use super::{Case, Finding};
use crate::model::{code::Code, governance::Grade, order::precedes, record::Record};

pub(super) fn check(case: &Case, found: &mut Vec<Finding>) {
    for ran in &case.commands {
        for failed in case.failed_checks(Some(ran.record)) {
            let came_later = precedes(ran.record, failed)
                || ran.permit.is_some_and(|permit| permit.index < failed.index);
            let finding = Finding::new(Code::CheckFailed, ran.record)
                .citing([failed.index])
                .saying(format!("the check `{}`", failed.header.check))
                .uncertain_if(came_later);
            found.push(finding);
        }
    }
}

impl<'a> Case<'a> {
    /// The failures that no later pass replaces. A command between the two ran on the failure.
    /// Without a command, the latest plan is about to run.
    pub fn failed_checks<'b>(
        &'b self,
        command: Option<&'b Record>,
    ) -> impl Iterator<Item = &'a Record> {
        self.with_outcome(Kind::Validation, Outcome::Fail).filter(move |failed| {
            !self.with_outcome(Kind::Validation, Outcome::Pass).any(|passed| {
                passed.header.check == failed.header.check
                    && (self.is_check_of(passed, command) || !self.is_check_of(failed, command))
                    && self.outweighs(passed, failed)
                    && precedes(failed, passed)
                    && !command.is_some_and(|ran| precedes(failed, ran) && precedes(ran, passed))
            })
        })
    }

    /// Whether a check was made for a command, or without one for the latest plan.
    ///
    /// Only an attested pass counts, as the agent's word grants nothing. A failure counts as
    /// made, since it has a finding of its own.
    pub fn has_checked(&self, name: &str, command: Option<&Record>) -> bool {
        let is_meant =
            |check: &Record| check.header.check == name && self.is_check_of(check, command);
        let is_attested =
            |pass: &Record| self.is_creditable(pass) && self.view.grade(pass) == Grade::Attested;
        let mut passes = self.with_outcome(Kind::Validation, Outcome::Pass);
        passes.any(|pass| is_meant(pass) && is_attested(pass))
            || self.failed_checks(command).any(is_meant)
    }

    /// Whether a check is of the command's plan, or of none in particular.
    fn is_check_of(&self, check: &Record, command: Option<&Record>) -> bool {
        let plan = match command {
            Some(command) => &command.header.proposal[..],
            None => self.plans.last().map_or(&[][..], |plan| &plan.hash),
        };
        self.may_be_same_plan(&check.header.proposal, plan)
    }
}
