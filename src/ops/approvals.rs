//! Approving and denying a plan. What is signed is the hash of the very bytes that were shown.

use std::collections::BTreeMap;

use deedbook_proto::{
    Word,
    stream::Draft,
    v1::{Details, Header, Kind, Outcome},
};
use deedbook_query::{
    Completeness, Query, Question,
    answers::{PendingRow, SealedPlan, ShownPlan, Story},
    gate::{SHOWN_LABEL, Wait},
};
use deedbook_sdk::{clock, keys::Identity};
use serde::Serialize;

use super::operator::Operator;
use crate::{Error, Result, open::Source};

/// An action's latest plan, with all that a person should see before deciding on it.
#[non_exhaustive]
pub struct Review {
    /// The plan, read from its signed bytes.
    pub plan: ShownPlan,
    /// The index of its latest proposal.
    pub index: u64,
    /// The index that names what is to be decided: that one, or a later request's for a retry or
    /// for changed files.
    pub request: u64,
    /// The digests that the executor found, by file, where the plan states others or none.
    pub files: BTreeMap<String, String>,
    /// What else is on record about the action.
    pub story: Story,
    /// What the action waits for. It is looked up only if an executor has been at it.
    pub waits_for: Option<Wait>,
    /// What may be missing from the story.
    pub completeness: Completeness,
    /// The indexes of all proposals of this same plan.
    proposals: Vec<u64>,
    ledger_size: u64,
}

/// What a person says of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// It may run once.
    Grant {
        /// When the grant lapses, in microseconds since 1970, or 0 for never.
        expires: i64,
    },
    /// None of its steps may run, for the rest of its run.
    Deny,
}

/// What is noted beside a decision. Both can be erased.
#[derive(Clone, Debug, Default)]
pub struct Remarks {
    /// Why it was made.
    pub reason: String,
    /// The name of the person who made it.
    pub person: String,
}

/// A decision that was stored.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Decided {
    /// The index of its record.
    pub index: u64,
    /// The action, written `agent/run/action`.
    #[serde(rename = "ref")]
    pub reference: String,
    /// `granted` or `denied`.
    pub decision: &'static str,
    /// The index of the proposal that it cites.
    pub plan: u64,
}

impl Review {
    /// Reads the latest plan of the action that `query` names.
    pub fn fetch(source: &Source, query: &Query) -> Result<Self> {
        let sealed = only_row(source.ask::<SealedPlan>(query)?.rows)?;
        let plan = sealed.open();
        let plan = plan.ok_or_else(|| Error::damaged("the plan does not match its commitment"))?;
        let answer = source.ask::<Story>(query)?;
        let story = only_row(answer.rows)?;
        let is_untried = story.commands.is_empty() && story.validations.is_empty();
        let pending = if is_untried { None } else { pending_row(source, &story)? };
        // What came after the story was read may be about another plan.
        let pending = pending.filter(|row| row.plan < answer.ledger_size);
        Ok(Self {
            plan,
            index: sealed.index,
            story,
            request: pending.as_ref().map_or(sealed.index, |row| row.plan),
            waits_for: pending.as_ref().and_then(|row| row.waits_for),
            files: pending.map(|row| row.files).unwrap_or_default(),
            completeness: answer.completeness,
            proposals: sealed.proposals,
            ledger_size: answer.ledger_size,
        })
    }

    /// Fails unless the record with the index `shown` still states all that is to be decided.
    pub fn require_shown(&self, shown: u64) -> Result<()> {
        if shown == self.request {
            return Ok(());
        }
        if self.request > self.index {
            let what =
                if self.waits_for == Some(Wait::Retry) { "again" } else { "with other files" };
            return Err(Error::invalid(format!(
                "record {} asks to run the plan {what}, which record {shown} did not show",
                self.request
            )));
        }
        // The same plan, sent again after it ran, asks for a second run that nobody was shown.
        let has_run_since = self.story.commands.iter().any(|command| command.index > shown);
        if self.proposals.contains(&shown) && !has_run_since {
            return Ok(());
        }
        Err(Error::invalid(format!("the latest plan is record {}, and not {shown}", self.index)))
    }
}

fn only_row<Row: Question>(mut rows: Vec<Row>) -> Result<Row> {
    rows.pop().ok_or_else(|| Error::unavailable("the answer has no row"))
}

fn pending_row(source: &Source, story: &Story) -> Result<Option<PendingRow>> {
    let mut of_run = Query::default();
    of_run.agent = Some(story.action.agent.clone());
    of_run.run = Some(story.action.run.clone());
    let pending = source.pages::<PendingRow>(&of_run).collect()?.rows;
    Ok(pending.into_iter().find(|row| row.action.reference == story.action.reference))
}

/// Signs and stores a decision on exactly the plan that was reviewed.
pub fn decide(
    operator: &Operator,
    key: Identity,
    review: &Review,
    decision: Decision,
    remarks: Remarks,
) -> Result<Decided> {
    let (outcome, expires) = match decision {
        Decision::Grant { expires } => (Outcome::Granted, expires),
        Decision::Deny => (Outcome::Denied, 0),
    };
    let Header { agent, run, action, class, environment, .. } = review.plan.header().clone();
    let header = Header {
        kind: Kind::Approval.into(),
        agent,
        run,
        action,
        class,
        environment,
        outcome: outcome.into(),
        proposal: review.plan.hash().to_vec().into(),
        time: clock::now(),
        expires,
        seen: review.ledger_size,
        ..Header::default()
    };
    let mut details =
        Details { note: remarks.reason, person: remarks.person, ..Details::default() };
    if !review.files.is_empty() {
        details.labels.insert(SHOWN_LABEL.to_owned(), review.request.to_string());
    }
    let index = operator.store(key, [Draft { header, details, ..Draft::default() }])?;
    Ok(Decided {
        index,
        reference: review.plan.reference().to_string(),
        decision: outcome.word(),
        plan: review.index,
    })
}
