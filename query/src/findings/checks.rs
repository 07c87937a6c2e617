//! Which checks stood failed or passed when a command ran.

use deedbook_proto::v1::{Kind, Outcome};

use super::{Case, Finding};
use crate::model::{code::Code, governance::Grade, order::precedes, record::Record};

pub(super) fn check(case: &Case, found: &mut Vec<Finding>) {
    for command in case.commands.iter().map(|ran| ran.record) {
        found.extend(case.failed_checks(Some(command)).map(|failed| {
            Finding::new(Code::CheckFailed, command)
                .citing([failed.index])
                .saying(format!("the check `{}`", failed.header.check))
                .uncertain_if(precedes(command, failed))
        }));
    }
}

fn is_for_plan(Record { header, .. }: &Record, plan: &[u8]) -> bool {
    header.proposal.is_empty() || plan.is_empty() || header.proposal == plan
}

impl<'a> Case<'a> {
    /// The failures that no later pass replaces. A command between the two ran on the failure.
    /// Without a command, the latest plan is about to run.
    pub fn failed_checks<'b>(
        &'b self,
        command: Option<&'b Record>,
    ) -> impl Iterator<Item = &'a Record> {
        let plan = match command {
            Some(command) => &command.header.proposal[..],
            None => self.plans.last().map_or(&[][..], |plan| &plan.hash),
        };
        self.with_outcome(Kind::Validation, Outcome::Fail).filter(move |failed| {
            !self.with_outcome(Kind::Validation, Outcome::Pass).any(|passed| {
                passed.header.check == failed.header.check
                    && (is_for_plan(passed, plan) || !is_for_plan(failed, plan))
                    && self.outweighs(passed, failed)
                    && precedes(failed, passed)
                    && !command.is_some_and(|ran| precedes(failed, ran) && precedes(ran, passed))
            })
        })
    }

    /// Whether a check was made, for this plan or for none in particular. Another party's record of
    /// a pass may come late, but the agent cannot add its own once it has run.
    pub fn has_checked(&self, name: &str, plan: &[u8], command: Option<&Record>) -> bool {
        let with = |outcome| {
            self.with_outcome(Kind::Validation, outcome)
                .filter(|it| it.header.check == name && is_for_plan(it, plan))
        };
        let counts = |pass: &Record| {
            let is_afterthought = self.view.grade(pass) != Grade::Attested
                && command.is_some_and(|ran| precedes(ran, pass));
            self.is_creditable(pass)
                && !is_afterthought
                && with(Outcome::Skipped).all(|skip| self.outweighs(pass, skip))
        };
        with(Outcome::Pass).any(counts)
            || self
                .failed_checks(command)
                .any(|it| it.header.check == name && is_for_plan(it, plan))
    }
}
