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

/// An enrolled key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KeyRow {
    /// The name under which it was enrolled.
    pub name: String,
    /// The key's id, in hex.
    pub id: String,
    /// The Ed25519 public key, in hex.
    pub public_key: String,
    /// What it may write.
    pub role: String,
    /// The party that holds it.
    pub principal: String,
    /// The agents that it is limited to. The list is empty if it covers all.
    pub agents: Vec<String>,
    /// The one run that it is limited to, if any.
    pub run: Option<String>,
    /// When it expires, if ever.
    pub expires: Option<Timestamp>,
    /// For how long after its expiry its records are still stored, marked late.
    pub grace_seconds: u32,
    /// For an issuer, the roles that it may enrol.
    pub may_issue: Vec<String>,
    /// Whether it was made on the agent's own machine, and so attests nothing.
    pub local: bool,
    /// `active`, `expired`, `revoked` or `compromised`.
    pub state: String,
    /// The index of the record that enrolled it.
    pub enrolled_at: u64,
    /// The name of the key that enrolled it.
    pub enrolled_by: Option<String>,
    /// The index of the record that revoked it.
    pub revoked_at: Option<u64>,
    /// The first record index at which it counts as compromised.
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

/// A bearer token. The ledger holds only its hash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TokenRow {
    /// The name under which it was issued.
    pub name: String,
    /// The token's hash, in hex.
    pub digest: String,
    /// The agents that it is limited to. The list is empty if it covers all.
    pub agents: Vec<String>,
    /// When it expires, if ever.
    pub expires: Option<Timestamp>,
    /// `active`, `expired` or `revoked`.
    pub state: String,
    /// The index of the record that issued it.
    pub issued_at: u64,
    /// It sends telemetry, and reads nothing.
    pub write: bool,
    /// It reads only one person's runs. Only the token itself says whose.
    #[serde(default)]
    pub one_person: bool,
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
                one_person: token.grant.one_person,
            })
            .collect();
        rows.sort_by_key(|row| row.issued_at);
        Ok(page.finish_all(rows))
    }
}
