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
    time,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PolicyRow {
    pub index: u64,
    pub time: Timestamp,
    pub signer: String,
    pub reason: Option<String>,
    pub toml: String,
}

/// The three patterns are empty where they match everything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FreezeRow {
    pub index: u64,
    pub time: Timestamp,
    pub signer: String,
    pub reason: Option<String>,
    pub agent: String,
    pub class: String,
    pub environment: String,
    pub until: Option<Timestamp>,
}

impl Question for PolicyRow {
    const NAME: &'static str = "policy";
    const SUMMARY: &'static str = "The policy in force";
    const PARAMETERS: Parameters = Parameters::PAGING;

    fn compute(page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        page.require_all_agents()?;
        let (view, mut rows) = (&page.view, Vec::new());
        if let Some(set) = view.governance().controls().policy(view.size()) {
            let ((signer, reason), toml) =
                (view.decided_by(set.index)?, view.policy_text(set.index)?);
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

impl Question for FreezeRow {
    const NAME: &'static str = "freezes";
    const SUMMARY: &'static str = "The freezes in force";
    const PARAMETERS: Parameters =
        Parameters::PAGING.with(&[Parameter::Agent, Parameter::Class, Parameter::Environment]);

    fn compute(page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        let (view, mut rows) = (&page.view, Vec::new());
        for set in view.governance().controls().freezes(view.size(), page.now).into_iter().rev() {
            if view.scope().is_empty() || view.scope().iter().any(|own| set.agent.matches(own)) {
                let ((signer, reason), body) = (view.decided_by(set.index)?, set.body.clone());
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
