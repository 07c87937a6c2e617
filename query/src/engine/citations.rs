//! What a command should cite.

use deedbook_proto::{Hash, v1::Kind};

use crate::{
    engine::{action::Action, view::View},
    error::QueryError,
    model::{action::ActionRef, record::Record},
};

/// What a command should cite.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Citations {
    /// The action's latest proposal.
    pub proposal: Option<Hash>,
    /// The approvals of that proposal, denials included.
    pub approvals: Vec<Hash>,
}

impl View<'_> {
    pub fn citations(&self, action: ActionRef) -> Result<Citations, QueryError> {
        let action = Action::load(self, action)?;
        let proposal = action.of_kind(Kind::Proposal).next_back().map(Record::hash);
        let cited = proposal.as_ref().map_or(&[][..], |hash| hash);
        let approvals =
            action.of_kind(Kind::Approval).filter(|approval| approval.header.proposal == cited);
        Ok(Citations { proposal, approvals: approvals.map(Record::hash).collect() })
    }
}
