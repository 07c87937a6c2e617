//! Which proposals state one plan, and what a command should cite.

use std::collections::BTreeSet;

use deedbook_proto::{
    Hash,
    v1::{Details, Flag, Header, Kind, ProposalDetails, Step, details::Body},
};
use foldhash::HashMap;
use prost::Message;

use crate::{
    engine::{
        action::Action,
        view::{ContentState, View},
    },
    error::QueryError,
    model::{action::ActionRef, record::Record},
};

/// What a command should cite.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Citations {
    /// The action's latest proposal.
    pub proposal: Option<Hash>,
    /// The decisions on that plan, denials included, whichever proposal of it they cite.
    pub approvals: Vec<Hash>,
}

/// What an action proposes to do. Proposing the same again makes no new plan.
pub(crate) struct Plan<'a> {
    /// The latest proposal that states it.
    pub record: &'a Record,
    pub hash: Hash,
    /// Every proposal that states it, in ledger order.
    pub proposals: Vec<(&'a Record, Hash)>,
    /// None if the content is not present.
    pub steps: Option<Vec<Step>>,
}

impl<'a> Plan<'a> {
    /// Reads an action's plans. The one that was proposed last comes last.
    pub fn all_of(view: &View, action: &'a Action) -> Result<Vec<Self>, QueryError> {
        let proposals = || action.of_kind(Kind::Proposal).filter(|it| it.header.is_understood());
        let has_several = proposals().nth(1).is_some();
        let mut plans: Vec<Self> = Vec::new();
        let mut positions = HashMap::default();
        for record in proposals() {
            let hash = record.hash();
            let (details, state) = view.details(record)?;
            let is_present = state == ContentState::Present;
            let mut position = plans.len();
            if has_several && is_present {
                position =
                    *positions.entry(substance(&record.header, &details)).or_insert(position);
            }
            if let Some(plan) = plans.get_mut(position) {
                plan.record = record;
                plan.hash = hash;
                plan.proposals.push((record, hash));
                continue;
            }
            let steps = match details.body {
                Some(Body::Proposal(proposal)) => Some(proposal.steps),
                _ => is_present.then(Vec::new),
            };
            plans.push(Self { record, hash, proposals: vec![(record, hash)], steps });
        }
        // A host may write a call's reasoning after its hook has stored the plan.
        if plans.iter().any(|plan| !plan.readable_steps().is_empty()) {
            let is_reasoning = |plan: &Self| plan.steps.as_ref().is_some_and(Vec::is_empty);
            plans.retain(|plan| !(is_reasoning(plan) && view.is_reported(plan.record)));
        }
        plans.sort_by_key(|plan| plan.record.index);
        Ok(plans)
    }

    /// Whether `cited` is the hash of one of its proposals.
    pub fn is_cited_by(&self, cited: &[u8]) -> bool {
        self.proposals.iter().any(|(_, hash)| hash == cited)
    }

    /// The indexes of its proposals.
    pub fn indexes(&self) -> impl Iterator<Item = u64> {
        self.proposals.iter().map(|(record, _)| record.index)
    }

    /// Its steps, or none if they cannot be read.
    pub fn readable_steps(&self) -> &[Step] {
        self.steps.as_deref().unwrap_or_default()
    }
}

/// Encodes all of a proposal that says what would be done, and leaves out why and when.
fn substance(header: &Header, details: &Details) -> (Vec<u8>, Vec<u8>) {
    let labels = Header {
        class: header.class.clone(),
        environment: header.environment.clone(),
        flags: header.flags & !(Flag::Last as u64),
        cost: header.cost,
        ..Header::default()
    };
    let steps = match &details.body {
        Some(Body::Proposal(proposal)) => proposal.steps.clone(),
        _ => Vec::new(),
    };
    let content = Details {
        // A plan of words alone has nothing else to tell it from another.
        body: if steps.is_empty() {
            details.body.clone()
        } else {
            Some(Body::Proposal(ProposalDetails { steps, ..ProposalDetails::default() }))
        },
        resources: details.resources.clone(),
        cwd: details.cwd.clone(),
        cuts: details.cuts.clone(),
        ..Details::default()
    };
    (labels.encode_to_vec(), content.encode_to_vec())
}

impl View<'_> {
    /// Finds what the next command of an action should cite.
    pub fn citations(&self, action: ActionRef) -> Result<Citations, QueryError> {
        let action = Action::load(self, action)?;
        let plan = Plan::all_of(self, &action)?.pop();
        let is_about_plan = |approval: &&Record| match &plan {
            Some(plan) => plan.is_cited_by(&approval.header.proposal),
            None => approval.header.proposal.is_empty(),
        };
        let approvals = action.of_kind(Kind::Approval).filter(is_about_plan);
        Ok(Citations {
            approvals: approvals.map(Record::hash).collect(),
            proposal: plan.as_ref().map(|plan| plan.hash),
        })
    }

    /// Lists the name and the text of every digest that an action's plans state.
    pub fn planned_digests(&self, action: ActionRef) -> Result<Vec<(String, String)>, QueryError> {
        let action = Action::load(self, action)?;
        let plans = Plan::all_of(self, &action)?;
        let steps = plans.iter().flat_map(Plan::readable_steps);
        Ok(steps.flat_map(|step| step.digests.clone()).collect())
    }

    /// Lists every digest that an action's plans, commands and refusals state.
    pub fn stated_digests(&self, action: ActionRef) -> Result<BTreeSet<String>, QueryError> {
        let mut digests = BTreeSet::new();
        for record in &Action::load(self, action)?.records {
            let (details, _) = self.details(record)?;
            let steps = match details.body {
                Some(Body::Proposal(proposal)) => proposal.steps,
                Some(Body::Command(command)) => Vec::from_iter(command.step),
                _ => Vec::new(),
            };
            digests.extend(steps.into_iter().flat_map(|step| step.digests.into_values()));
            if self.answered(record).is_some() {
                digests.extend(details.labels.into_values());
            }
        }
        Ok(digests)
    }
}
