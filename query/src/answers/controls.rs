//! `policy`, its history, and `freezes`: what is in force, and what was.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
        view::View,
    },
    error::QueryError,
    time,
    touch::pattern::IdPattern,
};

/// A policy that was set.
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

/// One of all the policies that were ever set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PolicyHistoryRow {
    /// The policy.
    #[serde(flatten)]
    pub policy: PolicyRow,
    /// The index of the record that replaced it, unless it is still in force.
    pub replaced_by: Option<u64>,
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

impl PolicyRow {
    /// Reads the policy record at `index`, which the ledger stored at `time`.
    pub(crate) fn read(view: &View, index: u64, time: i64) -> Result<Self, QueryError> {
        let (signer, reason) = view.decided_by(index)?;
        let toml = view.policy_text(index)?;
        Ok(Self { index, time: time::timestamp(time), signer, reason, toml })
    }
}

impl Question for PolicyRow {
    const NAME: &'static str = "policy";
    const SUMMARY: &'static str = "The policy in force, now or once a record was stored";
    const PARAMETERS: Parameters = Parameters::PAGING.with(&[Parameter::Index]);

    fn compute(page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        page.require_all_agents()?;
        let view = &page.view;
        let size = match query.index {
            None => view.size(),
            Some(index) if index < view.size() => index + 1,
            Some(index) => {
                let cause = format!("index: {index} is past the last record, {}", view.size() - 1);
                return Err(QueryError::BadQuery(cause));
            }
        };
        let mut rows = Vec::new();
        if let Some(set) = view.governance().controls().policy(size) {
            rows.push(Self::read(view, set.index, set.time)?);
        }
        Ok(page.finish(rows, None))
    }
}

impl Question for PolicyHistoryRow {
    const NAME: &'static str = "policy/history";
    const SUMMARY: &'static str = "Every policy that was set, oldest first";
    const PARAMETERS: Parameters = Parameters::PAGING;

    fn compute(page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        page.require_all_agents()?;
        let view = &page.view;
        let mut rows = Vec::new();
        let mut replaced_by = None;
        while let Some(set) =
            view.governance().controls().policy(replaced_by.unwrap_or(view.size()))
        {
            rows.push(Self { policy: PolicyRow::read(view, set.index, set.time)?, replaced_by });
            replaced_by = Some(set.index);
        }
        rows.reverse();
        Ok(page.finish_all(rows))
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
            let is_in_scope = (view.scope().agents())
                .is_none_or(|agents| agents.iter().any(|id| set.agent.matches(id)));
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
