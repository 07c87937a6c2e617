//! `pending` and `plan`: what waits for a decision, and exactly what would be decided.

use std::{collections::BTreeMap, ops::ControlFlow};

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
        citations::Plan,
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
    },
    error::QueryError,
    findings::{Case, Checker},
    gate::{Wait, Waiting},
    model::{action::ActionRef, step},
    text::shorten,
    time,
};

/// An action that waits for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PendingRow {
    /// The action. Its summary is the step that would run next.
    #[serde(flatten)]
    pub action: ActionRow,
    /// The index that `approve --plan` takes: that of the latest proposal, or of a later request
    /// for a retry or for changed files.
    pub plan: u64,
    /// When the wait began, by the ledger's clock.
    pub waiting_since: Timestamp,
    /// How many people have granted it so far.
    pub approvals: u64,
    /// How many must.
    pub approvals_needed: u64,
    /// The names of the checks that stand failed.
    pub failed_checks: Vec<String>,
    /// What it waits for. None only in the answer of an earlier release.
    #[serde(default)]
    pub waits_for: Option<Wait>,
    /// The digests that the executor found, by file, where the plan states others or none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
}

impl PendingRow {
    fn of(case: &Case, waiting: &Waiting) -> Result<Option<Self>, QueryError> {
        let Some(waited) = waiting.of(case)? else { return Ok(None) };
        let mut action = ActionRow::of(case.view, case.action)?;
        let next = waited.plan.readable_steps().get(waited.place);
        action.summary = next.map(|next| shorten(step::whole(next)));
        Ok(Some(Self {
            action,
            plan: waited.request,
            waiting_since: time::timestamp(waited.since.ledger_time),
            approvals: waited.approvals as u64,
            approvals_needed: waited.approvals_needed as u64,
            failed_checks: case.failed_checks(None).map(|it| it.header.check.clone()).collect(),
            waits_for: Some(waited.wait),
            files: waited.files,
        }))
    }
}

impl Question for PendingRow {
    const NAME: &'static str = "pending";
    const SUMMARY: &'static str = "The plans that wait for a decision";
    const PARAMETERS: Parameters = Parameters::CONTENT_FILTERS;
    const IS_LONG: bool = true;

    fn compute(page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        let checker = Checker::new(&page.view, page.now);
        let waiting = Waiting::default();
        let mut rows = page.rows();
        page.filter.walk_in_time(&page.view, page.first_moment(), |moment, action| {
            if action.of_kind(Kind::Proposal).next().is_none() {
                return Ok(ControlFlow::Continue(()));
            }
            let case = Case::open(&checker, &action)?;
            Ok(rows.offer_at(moment, PendingRow::of(&case, &waiting)?))
        })?;
        Ok(page.finish_rows(rows))
    }
}

/// An action's latest proposal as it was signed, so that an approver need not trust the server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SealedPlan {
    /// The index of the proposal.
    pub index: u64,
    /// The indexes of every proposal of this same plan, that one included.
    #[serde(default)]
    pub proposals: Vec<u64>,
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
    /// Reads the plan from its bytes. None if the details are not the ones that the header commits to.
    pub fn open(&self) -> Option<ShownPlan> {
        let encoded = hex::decode(&self.header).ok()?;
        let salted = hex::decode(&self.details).ok()?;
        let header = Header::decode(&encoded[..]).ok()?;
        let details = if header.commitments.is_empty() {
            Details::default()
        } else {
            Details::from_salted(&salted).ok().filter(|_| header.commits_to(0, &salted))?
        };
        let is_plan = header.kind() == Kind::Proposal && header.is_understood();
        is_plan.then(|| ShownPlan { hash: hash::header(&encoded), header, details })
    }
}

impl ShownPlan {
    /// The hash that a decision on this plan cites.
    pub fn hash(&self) -> Hash {
        self.hash
    }

    /// The proposal's header.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The action that it belongs to.
    pub fn reference(&self) -> ActionRef {
        ActionRef::of(&self.header)
    }

    /// What it proposes.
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
        let same = Plan::all_of(&page.view, &action)?.pop();
        // One that this release does not understand is shown, so that the approver refuses it.
        let latest = action.of_kind(Kind::Proposal).next_back();
        let unknown = latest.filter(|it| !it.header.is_understood());
        let plan = unknown.or(same.as_ref().map(|plan| plan.record));
        let plan = plan.ok_or_else(|| refuse("has no proposal to decide on"))?;
        let salted = if plan.header.commitments.is_empty() {
            Default::default()
        } else {
            page.view
                .salted(plan, 0)?
                .map_err(|_| refuse("has a plan that can no longer be read"))?
        };
        let same = same.filter(|it| it.record == plan);
        let row = Self {
            index: plan.index,
            proposals: same.map_or_else(|| vec![plan.index], |same| same.indexes().collect()),
            header: hex::encode(&plan.encoded),
            details: hex::encode(salted),
        };
        Ok(page.finish(vec![row], None))
    }
}
