//! Which grants count for a command: independent, not lapsed, and not spent.

use bytes::Bytes;
use foldhash::HashSet;

use super::{
    Case,
    case::Decision,
    commands::Ran,
    progress::{Attempt, Slot},
};
use crate::{
    engine::citations::Plan,
    error::QueryError,
    model::{
        enforcement::Objection,
        governance::Grade,
        level::{Level, Remit},
        order::{clock_offset, responds_to},
        policy::Rule,
        record::Record,
    },
    time,
};

/// The approvals that a command needs before it runs.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub count: usize,
    /// A waiver will not do, as the run has read untrusted input.
    pub is_of_person: bool,
    /// No rule asks for it, but a guard does.
    pub is_only_for_guard: bool,
}

impl Need {
    pub const NONE: Self = Self { count: 0, is_of_person: false, is_only_for_guard: false };

    /// Adds what a guard that asks needs: one person's grant.
    pub fn with_guard(self) -> Self {
        Self { count: self.count.max(1), is_of_person: true, is_only_for_guard: self.count == 0 }
    }

    /// What `grants` leave wanting, if anything.
    pub fn unmet_by(self, grants: &[&Decision]) -> Option<Objection> {
        let has_person = grants.iter().any(|grant| grant.is_by_person());
        if self.is_only_for_guard {
            (!has_person).then_some(Objection::GuardAsks)
        } else if approvers(grants.iter().copied()) < self.count {
            Some(Objection::Unapproved)
        } else if self.is_of_person && !has_person {
            Some(Objection::UntrustedContext)
        } else {
            None
        }
    }
}

/// Whether a grant is meant for another run of steps that have already been attempted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Renewal {
    /// It is from before the attempt, or is a further approver's late click.
    No,
    /// It may be meant so. That allows nothing, and proves no misuse.
    Doubtful,
    Yes,
}

/// Why a grant no longer held when a command ran.
pub(super) struct Lapse {
    pub detail: String,
    /// The revocation, or the end of the run.
    pub record: Option<u64>,
    pub is_certain: bool,
}

/// Counts the different principals among some grants.
pub(crate) fn approvers<'a>(grants: impl IntoIterator<Item = &'a Decision<'a>>) -> usize {
    grants.into_iter().map(|grant| grant.principal).collect::<HashSet<_>>().len()
}

impl<'a> Case<'a> {
    /// The action's grants and waivers, sound or not.
    pub fn grants(&self) -> impl Iterator<Item = &Decision<'a>> {
        self.decisions.iter().filter(|decision| decision.allows())
    }

    /// Whether anyone granted a plan, soundly or not.
    pub fn is_granted(&self, plan: &Plan) -> bool {
        self.grants().any(|grant| grant.is_about(plan))
    }

    /// The grants that a command or its permit cites. A transcript has no citations, so there, as
    /// for a result with no command, all of the action's count.
    pub fn grants_of<'b>(&'b self, ran: &'b Ran) -> impl Iterator<Item = &'b Decision<'a>> {
        self.grants().filter(|grant| match grant.grade {
            Grade::Imported => ran.grade == Grade::Imported,
            _ => {
                ran.is_implied()
                    || grant.is_cited_by(ran.record)
                    || ran.permit.is_some_and(|permit| grant.is_cited_by(permit))
            }
        })
    }

    /// The grants that a command relies on, that are independent, and that had not surely lapsed.
    pub fn live_grants<'b>(&'b self, ran: &'b Ran) -> Result<Vec<&'b Decision<'a>>, QueryError> {
        let mut live = Vec::new();
        for grant in self.grants_of(ran).filter(|grant| grant.is_sound()) {
            if !self.lapse(grant, ran)?.is_some_and(|lapse| lapse.is_certain) {
                live.push(grant);
            }
        }
        Ok(live)
    }

    /// The live grants that count: for a plan of this action, in the class and place where it ran.
    pub fn sound_grants<'b>(&'b self, ran: &'b Ran) -> Result<Vec<&'b Decision<'a>>, QueryError> {
        let remit = ran.remit(&self.remit);
        let mut grants = self.live_grants(ran)?;
        grants.retain(|it| it.is_for(&remit) && self.plan(&it.record.header.proposal).is_some());
        Ok(grants)
    }

    /// The grants that a command could cite if it took this slot of the plan now.
    pub fn usable_grants(&self, plan: &Plan, slot: &Slot, remit: &Remit) -> Vec<&Decision<'a>> {
        // Only an executor sees that a file has changed, so its refusal is what voids the grants.
        let voided_by = self.refusals().rfind(|(refusal, objection)| {
            *objection == Objection::InputChanged && plan.is_cited_by(&refusal.header.proposal)
        });
        let is_unspent = |grant: &Decision| {
            slot.spent_by.is_none_or(|last| self.renewal(plan, grant, last) == Renewal::Yes)
                || slot.retry_began.is_some_and(|start| responds_to(start, grant.record))
        };
        let is_usable = |grant: &&Decision| {
            grant.is_about(plan)
                && voided_by.is_none_or(|(refusal, _)| refusal.index < grant.record.index)
                && grant.is_for(remit)
                && grant.is_sound()
                && grant.grade == Grade::Attested
                && self.is_creditable(grant.record)
                && self.expiry(grant).is_none_or(|expiry| self.checker.now <= expiry)
                && self.ended_by(grant, self.view.size()).is_none()
                && is_unspent(grant)
        };
        self.grants().filter(is_usable).collect()
    }

    /// Works out the approvals that the next command needs. `context` is what it will cite.
    pub fn need(&self, rule: &Rule, level: Level, context: &[Bytes]) -> Result<Need, QueryError> {
        let is_of_person = rule.require_trusted_context && !self.taint(None, context)?.is_empty();
        // A denial whose steps are erased may be of this very command.
        let is_in_doubt = is_of_person || self.has_unreadable_denial()?;
        let count = rule.approvals_needed(Some(level)).max(is_in_doubt.into());
        Ok(Need { count, is_of_person, ..Need::NONE })
    }

    /// The requests to run a plan again after an attempt: an executor's that the ledger refused
    /// for a spent approval, or a new proposal of the plan.
    ///
    /// One from before the attempt's result is a duplicate that lost the race, and is left out.
    pub fn retry_requests(&self, plan: &Plan<'a>, after: Attempt) -> Vec<&'a Record> {
        let spent = self.refusals().filter(|(refusal, objection)| {
            *objection == Objection::ApprovalSpent && plan.is_cited_by(&refusal.header.proposal)
        });
        let proposals = || plan.proposals.iter().map(|(record, _)| *record);
        let is_resent = |proposal: &Record| {
            let time = proposal.header.time;
            time != 0 && proposals().any(|it| it.header.time == time && it.index < proposal.index)
        };
        let end = after.result().unwrap_or(after.start);
        let requests =
            spent.map(|(refusal, _)| refusal).chain(proposals().filter(|it| !is_resent(it)));
        requests.filter(|request| responds_to(end, request)).collect()
    }

    /// Judges whether a grant is meant for another run after the attempt `last`.
    pub(super) fn renewal(&self, plan: &Plan<'a>, grant: &Decision, last: Attempt) -> Renewal {
        if grant.is_cited_by(last.start) || !responds_to(last.start, grant.record) {
            return Renewal::No;
        }
        if self.retry_requests(plan, last).iter().any(|it| responds_to(it, grant.record)) {
            return Renewal::Yes;
        }
        let saw_failure =
            last.has_failed() && last.result().is_some_and(|it| responds_to(it, grant.record));
        let granted_before = self
            .grants()
            .any(|other| other.principal == grant.principal && other.is_cited_by(last.start));
        match (saw_failure, granted_before) {
            (true, true) => Renewal::Yes,
            (false, false) => Renewal::No,
            _ => Renewal::Doubtful,
        }
    }

    /// When a grant or its key expires, by the ledger's clock.
    fn expiry(&self, grant: &Decision) -> Option<i64> {
        let stated = Some(grant.record.header.expires).filter(|expires| *expires > 0);
        let own = stated.map(|expires| expires.saturating_add(clock_offset(grant.record)));
        let of_key = self.view.signer(grant.record).map(|key| key.enrolment().expires);
        own.into_iter().chain(of_key.filter(|expires| *expires > 0)).min()
    }

    /// The record, among the first `size`, that revoked a grant's key, ended its run, or declared
    /// the loss of a history in which it may have been spent.
    fn ended_by(&self, grant: &Decision, size: u64) -> Option<(u64, &'static str)> {
        let revoked = self.view.signer(grant.record).and_then(|key| key.revoked_at());
        if let Some(index) = revoked.filter(|index| *index < size) {
            return Some((index, "its key had been revoked"));
        }
        let since = grant.record.index..size;
        if let Some(loss) = self.view.governance().losses().find(|it| since.contains(&it.index)) {
            return Some((loss.index, "the ledger had lost history since"));
        }
        let end = self.run.end_since(grant.record.index, size)?;
        Some((end, "its run had ended"))
    }

    /// Finds why a grant had lapsed when a command ran. A permit shows that it had not.
    pub(super) fn lapse(&self, grant: &Decision, ran: &Ran) -> Result<Option<Lapse>, QueryError> {
        if ran.permit.is_some_and(|permit| grant.is_cited_by(permit)) {
            return Ok(None);
        }
        let command = ran.record;
        if let Some(lapse) = self.expired(grant, command)? {
            return Ok(Some(lapse));
        }
        let ended = self.ended_by(grant, command.seen());
        let Some((index, why)) = ended.filter(|_| ran.grade != Grade::Imported) else {
            return Ok(None);
        };
        // A command that is recorded afterwards may have run in time.
        let end = self.view.record(index)?;
        let is_certain =
            !ran.is_implied() && end.is_some_and(|end| end.ledger_time <= command.time());
        Ok(Some(Lapse { detail: why.to_owned(), record: Some(index), is_certain }))
    }

    fn expired(&self, grant: &Decision, command: &Record) -> Result<Option<Lapse>, QueryError> {
        let Some(expiry) = self.expiry(grant) else { return Ok(None) };
        let lapse = |expiry, is_certain| Lapse {
            detail: format!("it ran out at {:.0}", time::timestamp(expiry)),
            record: None,
            is_certain,
        };
        if command.ledger_time <= expiry {
            // Either the approver's clock is slow, or the grant was delivered late.
            let stated = grant.record.header.expires;
            let is_past = (1..command.time().min(command.ledger_time)).contains(&stated);
            return Ok(is_past.then(|| lapse(stated, false)));
        }
        // A backdated command gives itself away by the ledger size that it had seen.
        let last_seen = self.view.record(command.seen().saturating_sub(1))?;
        let is_backdated = grant.record.ledger_time <= expiry
            && last_seen.is_some_and(|seen| expiry < seen.ledger_time);
        Ok((is_backdated || expiry < command.time()).then(|| lapse(expiry, true)))
    }
}
