//! `pending` and `plan`: what waits for a decision, and exactly what would be decided.

use std::ops::ControlFlow;

use deedbook_proto::{
    Hash, hash,
    v1::{Details, Header, Kind},
};
use jiff::Timestamp;
use prost::Message;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ActionRow, Proposal, fact::Statement};
use crate::{
    engine::{
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
    },
    error::QueryError,
    findings::{Case, Checker, approvers},
    model::{action::ActionRef, governance::Grade, level::Level, step},
    text::shorten,
    time,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PendingRow {
    #[serde(flatten)]
    pub action: ActionRow,
    /// The index of the latest proposal, and when the ledger got it.
    pub plan: u64,
    pub waiting_since: Timestamp,
    pub approvals: u64,
    pub approvals_needed: u64,
    pub failed_checks: Vec<String>,
}

fn waiting(case: &Case) -> Result<Option<PendingRow>, QueryError> {
    let (checker, view) = (case.checker, case.view);
    let Some(plan) = case.plans.last().filter(|it| view.grade(it.record) != Grade::Imported) else {
        return Ok(None);
    };
    let has_run = case.commands.iter().any(|ran| {
        ran.record.header.proposal[..] == plan.hash || ran.record.header.proposal.is_empty()
    });
    if has_run {
        return Ok(None);
    }
    let terms = checker.terms(&case.remit, view.size())?;
    let needed =
        match terms.rule.filter(|_| terms.level.is_none_or(|level| level >= Level::Approve)) {
            Some(rule) => case.approvals_needed(rule, terms.level, &[])?.count,
            None => 1,
        };
    let grants: Vec<_> = case.usable_grants(plan).collect();
    let given = approvers(grants.iter().copied());
    let is_settled = given >= needed
        || case
            .standing_denials(&plan.hash, &grants)
            .any(|it| it.is_about(plan) || it.record.header.proposal.is_empty())
        || checker.run(&case.action.reference)?.ended_by.is_some();
    if is_settled {
        return Ok(None);
    }
    let mut action = ActionRow::of(view, case.action)?;
    action.summary = plan.steps.iter().flatten().next().map(|it| shorten(step::whole(it)));
    Ok(Some(PendingRow {
        action,
        plan: plan.record.index,
        waiting_since: time::timestamp(plan.record.ledger_time),
        approvals: given as u64,
        approvals_needed: needed as u64,
        failed_checks: case.failed_checks(None).map(|it| it.header.check.clone()).collect(),
    }))
}

impl Question for PendingRow {
    const NAME: &'static str = "pending";
    const SUMMARY: &'static str = "The plans that wait for a decision";
    const PARAMETERS: Parameters = Parameters::FILTERS;
    const IS_LONG: bool = true;

    fn compute(page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        let (checker, mut rows) = (Checker::new(&page.view, page.now), page.rows());
        page.filter.walk(&page.view, page.start, |position, action| {
            if action.of_kind(Kind::Proposal).next().is_none() {
                return Ok(ControlFlow::Continue(()));
            }
            Ok(rows.offer(position, waiting(&Case::open(&checker, &action)?)?))
        })?;
        Ok(page.finish_rows(rows))
    }
}

/// An action's latest proposal as it was signed, so that an approver need not trust the server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SealedPlan {
    pub index: u64,
    /// The header's bytes, in hex.
    pub header: String,
    /// The salted details, in hex.
    pub details: String,
}

/// A proposal that was read from the very bytes that its hash stands for.
pub struct ShownPlan {
    hash: Hash,
    header: Header,
    details: Details,
}

impl SealedPlan {
    /// None if the details are not the ones that the header commits to.
    pub fn open(&self) -> Option<ShownPlan> {
        let (encoded, salted) = (hex::decode(&self.header).ok()?, hex::decode(&self.details).ok()?);
        let header = Header::decode(&encoded[..]).ok()?;
        let details = match header.commitments.is_empty() {
            true => Details::default(),
            false => {
                Details::from_salted(&salted).ok().filter(|_| header.commits_to(0, &salted))?
            }
        };
        let is_plan = header.kind() == Kind::Proposal && header.is_understood();
        is_plan.then(|| ShownPlan { hash: hash::header(&encoded), header, details })
    }
}

impl ShownPlan {
    pub fn hash(&self) -> Hash {
        self.hash
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn reference(&self) -> ActionRef {
        ActionRef::of(&self.header)
    }

    pub fn proposal(&self) -> Proposal {
        Proposal::read(&self.header, &mut self.details.clone())
    }
}

impl Question for SealedPlan {
    const NAME: &'static str = "plan";
    const SUMMARY: &'static str = "An action's latest plan, as it was signed";
    const PARAMETERS: Parameters = Parameters::PAGING
        .requiring(Parameter::Reference)
        .with(&[Parameter::Agent, Parameter::Run]);

    fn compute(page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        let action = page.action(query)?;
        let refuse = |why: &str| QueryError::BadQuery(format!("{} {why}", action.reference));
        let plan = action.of_kind(Kind::Proposal).next_back();
        let plan = plan.ok_or_else(|| refuse("has no proposal to decide on"))?;
        let salted = match plan.header.commitments.is_empty() {
            true => Default::default(),
            false => page
                .view
                .salted(plan, 0)?
                .map_err(|_| refuse("has a plan that can no longer be read"))?,
        };
        let row = Self {
            index: plan.index,
            header: hex::encode(&plan.encoded),
            details: hex::encode(salted),
        };
        Ok(page.finish(vec![row], None))
    }
}
