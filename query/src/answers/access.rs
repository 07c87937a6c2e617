//! `keys` and `tokens`.

use deedbook_proto::Word;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        page::{Answer, Page, Question},
        parameters::Parameters,
        query::Query,
    },
    error::QueryError,
    model::governance::Key,
    text::non_empty,
    time,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KeyRow {
    pub name: String,
    /// The key's id, in hex.
    pub id: String,
    pub public_key: String,
    pub role: String,
    pub principal: String,
    /// None means all.
    pub agents: Vec<String>,
    pub run: Option<String>,
    pub expires: Option<Timestamp>,
    pub grace_seconds: u32,
    pub may_issue: Vec<String>,
    pub local: bool,
    /// `active`, `expired`, `revoked` or `compromised`.
    pub state: String,
    pub enrolled_at: u64,
    pub enrolled_by: Option<String>,
    pub revoked_at: Option<u64>,
    pub compromised_from: Option<u64>,
}

fn state(revoked: bool, expires: i64, now: i64) -> &'static str {
    match revoked {
        true => "revoked",
        false if (1..=now).contains(&expires) => "expired",
        false => "active",
    }
}

impl Question for KeyRow {
    const NAME: &'static str = "keys";
    const SUMMARY: &'static str = "The keys";
    const PARAMETERS: Parameters = Parameters::PAGING;
    const IS_AGGREGATE: bool = true;

    fn compute(page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        page.require_all_agents()?;
        let governance = page.view.governance();
        let mut keys: Vec<&Key> =
            governance.keys().filter(|key| key.enrolled_at() < page.view.size()).collect();
        keys.sort_by_key(|key| (key.enrolled_at(), key.name()));
        let (keys, next) = page.slice(keys);
        let row = |key: &Key| {
            let enrolment = key.enrolment();
            let state = match key.compromised_from() {
                Some(_) => "compromised",
                None => state(key.revoked_at().is_some(), enrolment.expires, page.reader.now),
            };
            Self {
                name: enrolment.name.clone(),
                id: key.id().to_string(),
                public_key: hex::encode(&enrolment.public_key),
                role: key.role().word().to_owned(),
                principal: enrolment.principal.clone(),
                agents: enrolment.agents.clone(),
                run: non_empty(&enrolment.run),
                expires: time::stated(enrolment.expires),
                grace_seconds: enrolment.grace_seconds,
                may_issue: enrolment.may_issue().map(|role| role.word().to_owned()).collect(),
                local: enrolment.local,
                state: state.to_owned(),
                enrolled_at: key.enrolled_at(),
                enrolled_by: key
                    .enrolled_by()
                    .and_then(|id| governance.key(id))
                    .map(|by| by.name().to_owned()),
                revoked_at: key.revoked_at(),
                compromised_from: key.compromised_from(),
            }
        };
        let rows = keys.into_iter().map(row).collect();
        Ok(page.finish(rows, next))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TokenRow {
    pub name: String,
    /// The token's hash, in hex.
    pub digest: String,
    /// None means all.
    pub agents: Vec<String>,
    pub expires: Option<Timestamp>,
    /// `active`, `expired` or `revoked`.
    pub state: String,
    pub issued_at: u64,
    /// It sends telemetry, and reads nothing.
    pub write: bool,
}

impl Question for TokenRow {
    const NAME: &'static str = "tokens";
    const SUMMARY: &'static str = "The tokens";
    const PARAMETERS: Parameters = Parameters::PAGING;
    const IS_AGGREGATE: bool = true;

    fn compute(page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        page.require_all_agents()?;
        let issued =
            page.view.governance().tokens().filter(|token| token.issued_at < page.view.size());
        let mut rows: Vec<Self> = issued
            .map(|token| Self {
                name: token.grant.name.clone(),
                digest: hex::encode(&token.grant.digest),
                agents: token.grant.agents.clone(),
                expires: time::stated(token.grant.expires),
                state: state(token.revoked, token.grant.expires, page.reader.now).to_owned(),
                issued_at: token.issued_at,
                write: token.grant.write,
            })
            .collect();
        rows.sort_by_key(|row| row.issued_at);
        Ok(page.finish_all(rows))
    }
}
