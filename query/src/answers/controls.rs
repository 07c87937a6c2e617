//! `policy` and `freezes`: what is in force.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
    },
    error::QueryError,
    model::scope::Scope,
    time,
    touch::pattern::IdPattern,
};

/// The policy in force.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PolicyRow {
    /// The record's index.
    pub index: u64,
    /// When the ledger stored it.
    pub time: Timestamp,
    /// The name of the key that signed it.
    pub signer: String,
    /// The reason that its signer gave.
    pub reason: Option<String>,
    /// The policy's text.
    pub toml: String,
}

/// A freeze in force. An empty pattern matches everything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FreezeRow {
    /// The record's index.
    pub index: u64,
    /// When the ledger stored it.
    pub time: Timestamp,
    /// The name of the key that signed it.
    pub signer: String,
    /// The reason that its signer gave.
    pub reason: Option<String>,
    /// A glob over the agents that it stops.
    pub agent: String,
    /// A glob over the classes that it stops.
    pub class: String,
    /// A glob over the environments that it stops.
    pub environment: String,
    /// When it runs out, if it is not lifted first.
    pub until: Option<Timestamp>,
}

impl Question for PolicyRow {
    const NAME: &'static str = "policy";
    const SUMMARY: &'static str = "The policy in force";
    const PARAMETERS: Parameters = Parameters::PAGING;

    fn compute(page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        page.require_all_agents()?;
        let view = &page.view;
        let mut rows = Vec::new();
        if let Some(set) = view.governance().controls().policy(view.size()) {
            let (signer, reason) = view.decided_by(set.index)?;
            let toml = view.policy_text(set.index)?;
            rows.push(Self {
                index: set.index,
                time: time::timestamp(set.time),
                signer,
                reason,
                toml,
            });
        }
        Ok(page.finish(rows, None))
    }
}

/// Whether one of a freeze's patterns matches what was asked for, if anything was.
fn may_cover(pattern: &IdPattern, asked: &Option<String>) -> bool {
    asked.as_ref().is_none_or(|id| pattern.matches(id))
}

impl Question for FreezeRow {
    const NAME: &'static str = "freezes";
    const SUMMARY: &'static str = "The freezes in force";
    const PARAMETERS: Parameters =
        Parameters::PAGING.with(&[Parameter::Agent, Parameter::Class, Parameter::Environment]);

    fn compute(page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        let view = &page.view;
        let mut rows = Vec::new();
        for set in view.governance().controls().freezes(view.size(), page.now).into_iter().rev() {
            let is_in_scope = match view.scope() {
                Scope::All => true,
                Scope::Agents(agents) => agents.ids().iter().any(|id| set.agent.matches(id)),
            };
            let is_asked_for = may_cover(&set.agent, &query.agent)
                && may_cover(&set.class, &query.class)
                && may_cover(&set.environment, &query.environment);
            if is_in_scope && is_asked_for {
                let (signer, reason) = view.decided_by(set.index)?;
                let body = set.body.clone();
                rows.push(Self {
                    index: set.index,
                    time: time::timestamp(set.time),
                    signer,
                    reason,
                    agent: body.agent,
                    class: body.class,
                    environment: body.environment,
                    until: time::stated(body.until),
                });
            }
        }
        Ok(page.finish_all(rows))
    }
}
