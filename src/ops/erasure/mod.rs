//! Carrying out an erasure: its records, then this machine's spool, then the ledger's files.

mod finish;
mod spool;

use std::path::PathBuf;

use deedbook_capture::import::Memory;
use deedbook_proto::{stream::Draft, v1::governance::Body};
use deedbook_query::{
    erasure::{ErasurePlan, Remnant, RunShare, Selector},
    text::counted,
};
use deedbook_sdk::{input, keys::Identity};
use serde::Serialize;

pub use self::finish::recover;
use super::operator::Operator;
use crate::{Error, ErrorKind, Reason, Result, runtime::block_on};

/// Each of a large erasure's records repeats the reason, and all must fit one batch.
const REASON_BYTES_MAX: usize = 2048;
/// How often an erasure looks again for what it should have taken.
const CHECKS_MAX: u32 = 3;

/// What to erase, and why.
#[derive(Clone)]
pub struct Request {
    /// Which content is meant.
    pub selector: Selector,
    /// Stays in the ledger for good.
    pub reason: String,
    /// What to do if a hold covers some of the content.
    pub on_hold: OnHold,
}

/// What an erasure does about content that a hold covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnHold {
    /// It erases nothing at all.
    Refuse,
    /// It leaves that content, and erases the rest.
    Skip,
}

/// What an erasure takes, or took.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// How many records lose content.
    pub records: u64,
    /// How many parts they lose.
    pub parts: u64,
    /// Of how many of those parts a masked copy stays.
    pub masked: u64,
    /// The first 1,000 of those records.
    pub indexes: Vec<u64>,
    /// Their runs.
    pub runs: Vec<RunShare>,
    /// How many are within the minimum retention.
    pub young: u64,
    /// How many more records match, but are under a hold.
    pub held: u64,
    /// Those holds.
    pub holds: Vec<String>,
    /// How many records have the text where it cannot be erased.
    pub permanent: u64,
    /// The places where what was selected stays, or may: the first 1,000 for each cause.
    pub stays: Vec<Remnant>,
    /// How many findings are kept without their particulars.
    pub kept_findings: u64,
    /// Whether an erasure is now on record.
    pub erased: bool,
}

/// An erasure that has run to its end.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Erased {
    /// What it took.
    #[serde(flatten)]
    pub summary: Summary,
    /// Its first record, unless the ledger held nothing to erase.
    pub index: Option<u64>,
    /// How many files of the spool were cleared.
    pub spool_files: usize,
    /// Those files.
    #[serde(skip)]
    pub cleared: Vec<PathBuf>,
}

impl Summary {
    fn of(plan: &ErasurePlan) -> Self {
        Self {
            records: plan.records,
            parts: plan.parts,
            masked: plan.masked,
            indexes: plan.indexes.clone(),
            runs: plan.runs.clone(),
            young: plan.young,
            held: plan.held,
            holds: plan.holds.clone(),
            permanent: plan.permanent,
            stays: plan.stays.clone(),
            kept_findings: plan.kept_findings,
            erased: false,
        }
    }

    /// Adds what a later round takes.
    fn add(&mut self, plan: &ErasurePlan) {
        self.records += plan.records;
        self.parts += plan.parts;
        self.masked += plan.masked;
        self.kept_findings += plan.kept_findings;
        for remnant in &plan.stays {
            remnant.clone().add_to(&mut self.stays);
        }
    }
}

/// An erasure on its way. Show its plan, then [`store`](Self::store) it, then
/// [`finish`](Self::finish) it.
pub struct Erasure<'a> {
    operator: &'a Operator<'a>,
    request: Request,
    /// That of the first round.
    plan: ErasurePlan,
    /// Over all rounds.
    summary: Summary,
    first_index: Option<u64>,
}

impl<'a> Erasure<'a> {
    /// Works out what the request would erase, and changes nothing.
    pub fn prepare(operator: &'a Operator<'a>, request: Request) -> Result<Self> {
        check_reason(&request)?;
        let plan = operator.source()?.plan_erasure(&request.selector)?;
        Ok(Self { operator, request, summary: Summary::of(&plan), plan, first_index: None })
    }

    /// What it would erase.
    pub fn plan(&self) -> &ErasurePlan {
        &self.plan
    }

    /// The plan in short.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    fn fresh_plan(&self) -> Result<ErasurePlan> {
        self.operator.source()?.plan_erasure(&self.request.selector)
    }

    /// Makes the plan again, as records and findings may have come since.
    pub fn replan(&mut self) -> Result<()> {
        self.plan = self.fresh_plan()?;
        self.summary = Summary::of(&self.plan);
        Ok(())
    }

    /// Refuses a plan that holds or the minimum retention forbid.
    ///
    /// The ledger checks these too. Here they can come before a person is asked to confirm.
    pub fn check(&self) -> Result<()> {
        let plan = &self.plan;
        let refused = |why: String| Error::new(ErrorKind::Forbidden, why).at("nothing was erased");
        if !plan.holds.is_empty() && self.request.on_hold == OnHold::Refuse {
            let why = format!("it is blocked by {}", named_holds(plan));
            return Err(refused(why).because(Reason::ErasureHeld));
        }
        if plan.young > 0 && self.request.reason.trim().is_empty() {
            let young = counted(plan.young, "record");
            let why = format!("the minimum retention of {} days covers {young}", plan.minimum_days);
            return Err(refused(why).because(Reason::ErasureNeedsReason));
        }
        Ok(())
    }

    /// Stores one plan's records, and returns the first one's index.
    fn store_round(&self, plan: &ErasurePlan, admin: &Identity) -> Result<Option<u64>> {
        let drafts = drafts(plan, &self.request.reason)?;
        block_on(async {
            let mut session = self.operator.session(admin.clone()).await?;
            let mut first_index = None;
            // The ledger bounds what one batch masks, so each record that does ends its batch.
            for batch in drafts.split_inclusive(has_masks) {
                let index = self.operator.store_in(&mut session, batch.to_vec()).await?;
                first_index.get_or_insert(index);
            }
            Ok(first_index)
        })
    }

    /// Stores the erasure's records, in as many rounds as it takes. From then on the content is hidden.
    ///
    /// It then looks again, as another erasure may meanwhile have copied what this one selects.
    pub fn store(&mut self, admin: &Identity) -> Result<()> {
        if self.plan.is_empty() {
            return Ok(());
        }
        self.check()?;
        self.first_index = self.store_round(&self.plan, admin)?;
        self.summary.erased = true;
        let mut is_due = match self.request.selector {
            // A run's erasure reaches its copies, and what has come since is not selected.
            Selector::Run { .. } => false,
            Selector::Expired | Selector::ExpiredByClock => self.plan.is_partial,
            _ => true,
        };
        let mut checks = 0;
        while is_due {
            let plan = self.fresh_plan()?;
            // A torn write is listed until its file is rewritten.
            if plan.records == 0 {
                break;
            }
            checks += u32::from(!plan.is_partial);
            if checks > CHECKS_MAX {
                return Err(Error::unavailable("what was erased keeps arriving in new records")
                    .then("stop what records it, or have it redacted, and erase again"));
            }
            self.store_round(&plan, admin)?;
            self.summary.add(&plan);
            is_due = plan.is_partial || !self.request.selector.is_retention();
        }
        Ok(())
    }

    /// Clears the spool, and waits until no erased content is left in the ledger's files.
    pub fn finish(self) -> Result<Erased> {
        let Self { operator, request, plan, mut summary, first_index } = self;
        let target = operator.location().target()?;
        // A note may name a folder or a call, or hold the digest of a prompt, and is no evidence.
        if !request.selector.is_retention() && !matches!(request.selector, Selector::Nothing) {
            Memory::beside(target.reserve.as_deref()).forget_all()?;
        }
        let mut cleared = Vec::new();
        for folder in [target.spool_path()].into_iter().chain(target.reserve) {
            let swept = spool::sweep(&folder, &request.selector, &plan)?;
            cleared.extend(swept.cleared.iter().map(|name| folder.join(name)));
            for (name, cause) in swept.left {
                let file = folder.join(name).display().to_string();
                Remnant::in_file(cause, file).add_to(&mut summary.stays);
            }
        }
        // With nothing left to select, this may be an erasure that is asked for again.
        if plan.is_empty() && !request.selector.is_retention() {
            finish::reopen_if_content_returned(operator)?;
        }
        finish::wait(operator)?;
        Ok(Erased { summary, index: first_index, spool_files: cleared.len(), cleared })
    }
}

fn has_masks(draft: &Draft) -> bool {
    matches!(draft.header.governance_body(), Some(Body::Erasure(it)) if !it.masks.is_empty())
}

/// The holds that cover some of a plan's content, for a sentence.
pub(crate) fn named_holds(plan: &ErasurePlan) -> String {
    format!("the hold `{}`", plan.holds.join("`, the hold `"))
}

/// Refuses a reason that holds what is being erased, as a reason is permanent.
fn check_reason(request: &Request) -> Result<()> {
    if request.reason.len() > REASON_BYTES_MAX {
        return Err(input::too_large("reason", REASON_BYTES_MAX as u64));
    }
    if request.selector.is_repeated_in(&request.reason) {
        let message = "the reason repeats what is to be erased, and is itself never erased";
        return Err(Error::invalid(message).then("give a ticket's number instead"));
    }
    Ok(())
}

/// The records that carry out a plan, in the order in which to store them.
pub fn drafts(plan: &ErasurePlan, reason: &str) -> Result<Vec<Draft>> {
    let bodies = plan.bodies().ok_or_else(|| Error::unavailable("the plan is malformed"))?;
    let draft = |body| Draft::governance(Body::Erasure(body), reason.trim());
    Ok(bodies.into_iter().map(draft).collect())
}
