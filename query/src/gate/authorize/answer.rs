//! The answer to an executor, and the permit or the refusal that the ledger stores first.

use bytes::Bytes;
use deedbook_proto::{
    Word,
    stream::Draft,
    v1::{self, Authorization, Citations, Details, Header, Kind, Outcome, Purpose, Ruling},
};

use super::{Clearance, Hearing, call_of};
use crate::{
    error::QueryError,
    model::{
        enforcement::{
            ASKED_LABEL, ASKER_GRADE_LABEL, Answered, CALL_LABEL, FILE_LABEL_PREFIX, Objection,
        },
        governance::Grade,
        level::Remit,
        record::Record,
        step,
    },
    text::shorten,
};

impl Hearing<'_> {
    /// Rules by the gravest objection.
    pub(super) fn conclude(self) -> Result<Clearance, QueryError> {
        let gravest = self.objections.iter().map(|(objection, _)| *objection).min();
        let mut citations = Citations::default();
        if let Some(plan) = self.plan.filter(|_| self.request.purpose != Purpose::Denials) {
            citations.proposal = Bytes::copy_from_slice(&plan.hash);
        }
        let (ruling, record) = match gravest {
            Some(objection) if objection.is_wait() => {
                (Ruling::NeedsApproval, self.refusal(objection)?)
            }
            Some(objection) => (Ruling::Deny, self.refusal(objection)?),
            None if self.request.purpose == Purpose::Run => {
                let hashes = self.grants.iter().map(|grant| Bytes::copy_from_slice(&grant.hash));
                citations.approvals = hashes.collect();
                (Ruling::Allow, self.permit(&citations.approvals)?)
            }
            None => (Ruling::Allow, None),
        };
        let objections = (self.objections.into_iter())
            .map(|(objection, message)| v1::Objection { code: objection.word().into(), message });
        let answer = Authorization {
            ruling: ruling.into(),
            objections: objections.collect(),
            citations: Some(citations),
            level: self.level.map_or(v1::Level::Unspecified, Into::into).into(),
            ledger_size: self.case.view.size(),
        };
        Ok(Clearance { answer, record })
    }

    /// Makes the record that spends the grants, reserves the caps and takes the step's turn.
    /// An action with no grant, no cap and a single step needs none.
    fn permit(&self, approvals: &[Bytes]) -> Result<Option<Draft>, QueryError> {
        if self.permit_of_call.is_some() {
            return Ok(None);
        }
        if let Some(stored) = self.own_permit() {
            // Otherwise a request sent again could be given newer grants, and not spend them.
            let is_used = self.case.commands.iter().any(|ran| ran.permit == Some(stored));
            if is_used || stored.header.approvals != approvals {
                let message = "this request was answered before; use a new nonce";
                return Err(QueryError::BadQuery(message.into()));
            }
            return Ok(None);
        }
        let has_turns = self.plan.is_some_and(|plan| plan.readable_steps().len() > 1);
        if self.case.grants().next().is_none() && !self.is_capped && !has_turns {
            return Ok(None);
        }
        let mut header = self.header(Answered::Permit { place: self.slot.map(|slot| slot.place) });
        header.set_outcome(Outcome::Pass);
        header.approvals = approvals.to_vec();
        if self.is_capped {
            header.cost = self.plan.and_then(|plan| plan.record.header.cost);
        }
        let mut details = self.details();
        if let Some(call) = call_of(self.request) {
            details.labels.insert(CALL_LABEL.to_owned(), call);
        }
        Ok(Some(Draft { header, details, ..Draft::default() }))
    }

    /// Makes the record of a refusal, unless the same is on record and nothing has happened since.
    /// An executor that waits asks again and again.
    fn refusal(&self, objection: Objection) -> Result<Option<Draft>, QueryError> {
        let case = self.case;
        let mut header = self.header(Answered::Refusal(objection));
        header.set_outcome(Outcome::Skipped);
        header.context.clone_from(&self.request.header.context);
        let is_refusal =
            |it: &&Record| matches!(case.view.answered(it), Some(Answered::Refusal(_)));
        let asked = shorten(step::whole(self.step));
        let mut is_repeat = false;
        for earlier in case.action.records.iter().rev().take_while(is_refusal) {
            if earlier.header.check == header.check && Remit::of(&earlier.header) == case.remit {
                // Each command that is tried outside the plan is a failure of its own.
                is_repeat |= !objection.is_fault()
                    || self.slot.is_some()
                    || case.view.details(earlier)?.0.labels.get(ASKED_LABEL) == Some(&asked);
            }
        }
        if is_repeat && !(objection.is_wait() && self.has_new_files()?) {
            return Ok(None);
        }
        let reasons: Vec<String> = (self.objections.iter())
            .map(|(objection, message)| format!("{message} ({})", objection.word()))
            .collect();
        let mut details = Details { note: shorten(reasons.join("; ")), ..self.details() };
        details.labels.insert(ASKED_LABEL.to_owned(), asked);
        for (name, digest) in &self.files {
            details.labels.insert(format!("{FILE_LABEL_PREFIX}{name}"), digest.clone());
        }
        Ok(Some(Draft { header, details, ..Draft::default() }))
    }

    /// Whether the files are other than those that were last reported for this plan.
    fn has_new_files(&self) -> Result<bool, QueryError> {
        let Some(plan) = self.plan else { return Ok(false) };
        let reported = self.case.reported_files(plan, u64::MAX)?;
        Ok(reported.map(|(_, files)| files).unwrap_or_default() != self.files)
    }

    /// Makes the details of a permit or a refusal, which say if it went to an executor.
    fn details(&self) -> Details {
        let mut details = Details::default();
        if self.caller_grade() == Grade::Attested {
            details.labels.insert(ASKER_GRADE_LABEL.to_owned(), Grade::Attested.word().to_owned());
        }
        details
    }

    fn header(&self, answered: Answered) -> Header {
        let ids = &self.case.action.reference;
        let mut header = Header {
            kind: Kind::Validation.into(),
            run: ids.run.clone(),
            action: ids.action.clone(),
            check: answered.check(),
            proposal: self.plan.map(|plan| Bytes::copy_from_slice(&plan.hash)).unwrap_or_default(),
            seen: self.case.view.size(),
            ..Header::default()
        };
        self.case.remit.label(&mut header);
        header
    }
}
