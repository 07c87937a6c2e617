//! Carrying out an erasure: its records, then this machine's spool, then the ledger's files.

mod finish;
mod spool;

use std::path::PathBuf;

use deedbook_proto::{stream::Draft, v1::governance::Body};
use deedbook_query::{
    erasure::{ErasurePlan, RunShare, Selector},
    text::counted,
};
use deedbook_sdk::{input, keys::Identity};
use serde::Serialize;

use super::operator::Operator;
use crate::{Error, ErrorKind, Reason, Result};

/// Each of a large erasure's records repeats the reason, and all must fit one batch.
const REASON_BYTES_MAX: usize = 2048;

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
    /// The files of the spool that still hold some of the content.
    #[serde(skip)]
    pub left: Vec<PathBuf>,
}

/// What has been stored, over all rounds.
#[derive(Default)]
struct Totals {
    records: u64,
    parts: u64,
    kept_findings: u64,
    first_index: Option<u64>,
}

/// An erasure on its way. Show its plan, then [`store`](Self::store) it, then
/// [`finish`](Self::finish) it.
pub struct Erasure<'a> {
    operator: &'a Operator<'a>,
    request: Request,
    plan: ErasurePlan,
    totals: Totals,
}

impl<'a> Erasure<'a> {
    /// Works out what the request would erase, and changes nothing.
    pub fn prepare(operator: &'a Operator<'a>, request: Request) -> Result<Self> {
        check_reason(&request)?;
        let plan = operator.source()?.plan_erasure(&request.selector)?;
        Ok(Self { operator, request, plan, totals: Totals::default() })
    }

    /// What it would erase.
    pub fn plan(&self) -> &ErasurePlan {
        &self.plan
    }

    /// The plan in short.
    pub fn summary(&self) -> Summary {
        let plan = &self.plan;
        Summary {
            records: plan.records,
            parts: plan.parts,
            indexes: plan.indexes.clone(),
            runs: plan.runs.clone(),
            young: plan.young,
            held: plan.held,
            holds: plan.holds.clone(),
            permanent: plan.permanent,
            kept_findings: plan.kept_findings,
            erased: false,
        }
    }

    /// Makes the plan again, as records and findings may have come since.
    pub fn replan(&mut self) -> Result<()> {
        self.plan = self.operator.source()?.plan_erasure(&self.request.selector)?;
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

    /// Stores the erasure's records, in as many rounds as it takes. From then on the content is hidden.
    pub fn store(&mut self, admin: &Identity) -> Result<()> {
        while !self.plan.is_empty() {
            self.check()?;
            let drafts = drafts(&self.plan, &self.request.reason)?;
            let index = self.operator.store(admin.clone(), drafts)?;
            self.totals.first_index.get_or_insert(index);
            self.totals.records += self.plan.records;
            self.totals.parts += self.plan.parts;
            self.totals.kept_findings += self.plan.kept_findings;
            if !self.plan.is_partial {
                break;
            }
            self.replan()?;
        }
        Ok(())
    }

    /// Clears the spool, and waits until no erased content is left in the ledger's files.
    pub fn finish(self) -> Result<Erased> {
        let spool = self.operator.location().target()?.spool_path();
        let swept = spool::sweep(&spool, &self.request.selector, &self.plan)?;
        if matches!(self.request.selector, Selector::Nothing) {
            finish::reopen_if_content_returned(self.operator)?;
        }
        finish::wait(self.operator)?;
        let Totals { records, parts, kept_findings, first_index } = self.totals;
        let erased = first_index.is_some();
        Ok(Erased {
            summary: Summary { records, parts, kept_findings, erased, ..self.summary() },
            index: first_index,
            spool_files: swept.cleared.len(),
            cleared: swept.cleared.iter().map(|name| spool.join(name)).collect(),
            left: swept.left.iter().map(|name| spool.join(name)).collect(),
        })
    }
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

/// The records that carry out a plan. Send them in one batch, so that all are stored or none.
pub fn drafts(plan: &ErasurePlan, reason: &str) -> Result<Vec<Draft>> {
    let bodies = plan.bodies().ok_or_else(|| Error::unavailable("the plan is malformed"))?;
    let draft = |body| Draft::governance(Body::Erasure(body), reason.trim());
    Ok(bodies.into_iter().map(draft).collect())
}
