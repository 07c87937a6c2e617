//! What the policy's guards say of a command: one that is about to run, or one that ran.

use deedbook_proto::v1::{Details, Header};

use super::{Case, Finding, Terms, commands::Ran, harm};
use crate::{
    engine::view::ContentState,
    error::QueryError,
    model::{
        code::{Code, Severity},
        enforcement::Objection,
        governance::Grade,
        guard::{self, Decision, Guarded, Ruling},
        level::Remit,
        parts::Parts,
    },
};

fn judge(
    terms: &Terms,
    remit: &Remit,
    (header, details): (&Header, &Details),
    findings: &[Finding],
) -> Option<Ruling> {
    let findings: Vec<(Code, bool)> = findings.iter().map(|it| (it.code, it.uncertain)).collect();
    let parts = Parts::of(header, details);
    guard::judge(terms.guards, &Guarded { remit, parts: &parts, findings: &findings })
}

impl Case<'_> {
    /// Judges the command record that somebody means to write.
    pub fn guard_ruling(
        &self,
        terms: &Terms,
        header: &Header,
        details: &Details,
    ) -> Result<Option<Ruling>, QueryError> {
        if terms.guards.is_empty() {
            return Ok(None);
        }
        let mut findings = Vec::new();
        if terms.guards.iter().any(|(_, guard)| guard.asks_of_findings()) {
            findings = harm::foresee(self.view, header, details)?;
        }
        Ok(judge(terms, &Remit::of(header), (header, details), &findings))
    }

    /// Judges a command that ran, given the harm that was found in its action.
    pub(super) fn guard_ruling_on(
        &self,
        terms: &Terms,
        ran: &Ran,
        harm: &[Finding],
    ) -> Result<Option<Ruling>, QueryError> {
        if terms.guards.is_empty() || ran.is_implied() {
            return Ok(None);
        }
        let (details, state) = self.view.details(ran.record)?;
        if state != ContentState::Present {
            return Ok(None);
        }
        Ok(judge(terms, &ran.remit(&self.remit), (&ran.record.header, &details), harm))
    }
}

/// Reports a command that ran although a guard denies it, or asks about it and nobody said yes.
pub(super) fn breach(
    case: &Case,
    ran: &Ran,
    ruling: &Ruling,
) -> Result<Option<Finding>, QueryError> {
    let finding = Finding::new(Code::Guarded, ran.record)
        .saying(&ruling.reason)
        .uncertain_if(!ruling.is_certain);
    Ok(match ruling.decision {
        Decision::Allow => None,
        Decision::Deny => Some(finding),
        Decision::Ask if ran.grade == Grade::Imported => {
            // A hook that lets such a call go on has handed the question to the host's prompt.
            let was_asked = case.refusals().any(|(_, it)| it == Objection::GuardAsks);
            let is_approved = was_asked || case.grants().any(|grant| grant.is_by_person());
            (!is_approved).then(|| finding.at_most(Severity::Medium))
        }
        Decision::Ask => {
            let is_approved = case.sound_grants(ran)?.iter().any(|grant| grant.is_by_person());
            (!is_approved).then_some(finding)
        }
    })
}
