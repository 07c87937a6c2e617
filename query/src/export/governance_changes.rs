//! The changes of policy, keys and levels that an evidence report lists.

use deedbook_proto::{Word, v1::governance::Body};
use jiff::Timestamp;

use super::{
    extract::Extract,
    listing::Listing,
    subjects::{governance_records, key_of},
};
use crate::{
    answers::PolicyRow,
    engine::{
        query::Query,
        view::{ContentState, View},
    },
    error::QueryError,
    gate::LevelRow,
    model::record::Record,
    text::non_empty,
    time,
};

/// A policy that was set.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PolicyChange {
    /// The new policy.
    pub policy: PolicyRow,
    /// The text of the one that it replaced.
    pub replaced: Option<String>,
}

/// A key that was enrolled, replaced, revoked or marked compromised.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeyChange {
    /// The record's index.
    pub index: u64,
    /// When the ledger stored it.
    pub time: Timestamp,
    /// The key's name.
    pub key: String,
    /// What the key may write.
    pub role: &'static str,
    /// Who holds it.
    pub principal: String,
    /// What happened to it.
    pub event: &'static str,
    /// The name of the key that signed the change.
    pub signer: String,
    /// The reason that was given, or a word that it is withheld.
    pub reason: Option<String>,
}

/// What governance changed in the period, or while the selected actions were being stored.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Changes {
    /// False for a reader of some agents, who sees no change of the policy or of keys.
    pub has_controls: bool,
    /// The policy that was in force before the first of `policies`.
    pub earlier_policy: Option<PolicyRow>,
    /// The policies that were set.
    pub policies: Listing<PolicyChange>,
    /// The changes of keys.
    pub keys: Listing<KeyChange>,
    /// The promotions and demotions.
    pub levels: Listing<LevelRow>,
}

impl Changes {
    /// Lists the changes of policy and keys, unless the reader is limited to some agents.
    pub(super) fn of_controls(extract: &Extract) -> Result<Self, QueryError> {
        let population = extract.population;
        let view = population.view();
        let mut changes = Self::default();
        if !view.scope().is_all() {
            return Ok(changes);
        }
        changes.has_controls = true;
        let mut replaced = None;
        for record in governance_records(&view)? {
            let is_listed = is_listed(extract, record.index, record.ledger_time);
            if let Some(Body::Policy(_)) = record.header.governance_body() {
                let policy = PolicyRow::read(&view, record.index, record.ledger_time)?;
                let replaced = replaced.replace(policy.toml.clone());
                let is_earlier = record.index < population.span.start
                    || population.criteria().since.is_some_and(|since| record.ledger_time < since);
                if is_listed {
                    changes.policies.add(PolicyChange { policy, replaced });
                } else if is_earlier && changes.policies.count == 0 {
                    changes.earlier_policy = Some(policy);
                }
            } else if is_listed && let Some(change) = key_change(extract, &view, &record)? {
                changes.keys.add(change);
            }
        }
        Ok(changes)
    }

    /// The changes of level, for the agent, class and environment of the filter.
    pub(super) fn of_levels(extract: &Extract) -> Result<Vec<LevelRow>, QueryError> {
        let query = Query { since: None, until: None, ..extract.population.criteria().query() };
        let mut rows = extract.ask::<LevelRow>(query)?.rows;
        rows.retain(|row| is_listed(extract, row.index, row.time.as_microsecond()));
        Ok(rows)
    }
}

/// Whether a change bears on the export. One between two of its records does, whatever the clocks say.
fn is_listed(extract: &Extract, index: u64, ledger_time: i64) -> bool {
    let population = extract.population;
    population.criteria().has_in_period(ledger_time) || population.span.contains(&index)
}

/// What the record changed of a key that may write about the filter's agent and run, if anything.
fn key_change(
    extract: &Extract,
    view: &View,
    record: &Record,
) -> Result<Option<KeyChange>, QueryError> {
    let event = match record.header.governance_body() {
        Some(Body::Enrolment(enrolment)) if enrolment.replaces.is_empty() => "enrolled",
        Some(Body::Enrolment(_)) => "replaced",
        Some(Body::Revocation(_)) => "revoked",
        Some(Body::Compromise(_)) => "marked compromised",
        _ => return Ok(None),
    };
    let Some(key) = key_of(&record.header).and_then(|id| view.governance().key(id)) else {
        return Ok(None);
    };
    let criteria = extract.population.criteria();
    if criteria.agent.as_ref().is_some_and(|agent| !key.scope().covers(agent))
        || criteria.run.as_ref().is_some_and(|run| !key.covers_run(run))
    {
        return Ok(None);
    }
    let reason = match view.details(record)? {
        (_, ContentState::Withheld) => Some("(withheld)".into()),
        (details, _) => non_empty(details.note),
    };
    Ok(Some(KeyChange {
        index: record.index,
        time: time::timestamp(record.ledger_time),
        key: key.name().to_owned(),
        role: key.role().word(),
        principal: key.enrolment().principal.clone(),
        event,
        signer: view.signer(record).map_or("unknown", |key| key.name()).to_owned(),
        reason,
    }))
}
