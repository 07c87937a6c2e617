//! Which governance a bundle for one agent or run shows, so that it says nothing of any other.
//!
//! What is shown must still pass the governance fold by itself. So with a key come its issuer, its
//! revocation and its successor, and every admin key is there.

use std::ops::ControlFlow;

use bytes::Bytes;
use deedbook_proto::{
    KeyId,
    hash::{self, SALT_BYTES},
    v1::{self, Details, Enrolment, Header, Role, details, governance::Body},
};
use foldhash::{HashMap, HashSet};
use prost::Message;

use super::subjects::{Subjects, key_of, matches};
use crate::{
    engine::{criteria::Criteria, filter::Filter, view::View},
    error::QueryError,
    model::record::Record,
};

/// Stands for the other agents or the other run that a key may write about.
const OTHERS: &str = "(others)";

/// A governance record without what it says of other agents and runs.
#[non_exhaustive]
pub struct Restated {
    /// Takes the place of the signed header.
    pub header: Header,
    /// For a policy, the salted part that takes the place of its details.
    pub details: Option<Bytes>,
}

/// What an excerpt shows besides the records of its agent and run.
pub(super) struct Excerpt {
    /// Each stream's key and id, end to end.
    streams: HashSet<Vec<u8>>,
    governance: HashSet<u64>,
    restated: HashMap<u64, Restated>,
}

/// The agents and runs that a filter names, with their records.
struct Named {
    subjects: Subjects,
    agents: HashSet<String>,
}

fn stream_of(header: &Header) -> Vec<u8> {
    [&header.key[..], &header.stream].concat()
}

impl Excerpt {
    /// `filter` finds the records of the named agent and run, at any time and under any labels.
    pub fn plan(
        view: &View,
        criteria: &Criteria,
        filter: &Filter,
        governance: &[Record],
    ) -> Result<Self, QueryError> {
        let mut subjects = Subjects::default();
        let mut streams = HashSet::default();
        view.scan_with_copies(filter.scan(&filter.terms()), |record| {
            if criteria.names(&record.header) {
                subjects.add(&record);
                streams.insert(stream_of(&record.header));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let of_records = subjects.runs.iter().map(|(agent, _)| agent.clone());
        let agents = of_records.chain(criteria.agent.clone()).collect();
        let named = Named { subjects, agents };

        let shown = named.governance(view, governance);
        let mut restated = named.restate_policies(view, governance)?;
        for record in governance.iter().filter(|record| shown.contains(&record.index)) {
            streams.insert(stream_of(&record.header));
            if let Some(header) = named.restate(&record.header) {
                restated.insert(record.index, Restated { header, details: None });
            }
        }
        Ok(Self { streams, governance: shown, restated })
    }

    pub fn has_stream(&self, key: &[u8], stream: &[u8]) -> bool {
        self.streams.contains(&[key, stream].concat())
    }

    pub fn has_governance(&self, index: u64) -> bool {
        self.governance.contains(&index)
    }

    pub fn restated(&self, index: u64) -> Option<&Restated> {
        self.restated.get(&index)
    }
}

impl Named {
    fn is_matched_by(&self, pattern: &str) -> bool {
        self.agents.iter().any(|agent| matches(pattern, agent))
    }

    /// The indexes of the governance records to show.
    fn governance(&self, view: &View, governance: &[Record]) -> HashSet<u64> {
        let mut shown = self.subjects.concerning(governance);
        // These bear on the agent's gates, also for classes that it has no action in.
        for Record { index, header, .. } in governance {
            let is_of_agent = match header.governance_body() {
                Some(Body::Freeze(freeze)) => self.is_matched_by(&freeze.agent),
                Some(Body::Level(_)) => self.agents.contains(&header.agent),
                _ => false,
            };
            if is_of_agent {
                shown.insert(*index);
            }
        }
        let mut keys = self.subjects.keys.clone();
        let governing = view.governance().keys();
        let governing = governing.filter(|key| matches!(key.role(), Role::Admin | Role::Ledger));
        keys.extend(governing.map(|key| key.id()));
        loop {
            let known = keys.len();
            let principals = principals_of(view, &keys);
            for record in governance {
                let replaced = match record.header.governance_body() {
                    Some(Body::Enrolment(enrolment)) => KeyId::from_slice(&enrolment.replaces),
                    _ => None,
                };
                let about = [key_of(&record.header), replaced].into_iter().flatten();
                if about.clone().any(|key| keys.contains(&key))
                    || self.lowers_a_grade(&record.header, &principals)
                {
                    shown.insert(record.index);
                    keys.extend(about);
                }
                if shown.contains(&record.index) {
                    keys.extend(record.key());
                }
            }
            if keys.len() == known {
                return shown;
            }
        }
    }

    /// Whether the record enrols a key of a named agent for one of `principals`. That principal's
    /// other keys then speak for the agent, and attest nothing.
    fn lowers_a_grade(&self, header: &Header, principals: &HashSet<&str>) -> bool {
        let Some(Body::Enrolment(key)) = header.governance_body() else { return false };
        key.role() == Role::Agent
            && principals.contains(key.principal.as_str())
            && (key.agents.is_empty() || key.agents.iter().any(|it| self.agents.contains(it)))
    }

    /// An enrolment or an erasure without other agents and runs. `None` if it names none.
    fn restate(&self, signed: &Header) -> Option<Header> {
        let mut header = signed.clone();
        match header.governance.as_mut()?.body.as_mut()? {
            Body::Enrolment(enrolment) => self.narrow_enrolment(enrolment),
            Body::Erasure(erasure) => self.narrow_erasure(erasure),
            _ => {}
        }
        (header != *signed).then_some(header)
    }

    fn narrow_enrolment(&self, enrolment: &mut Enrolment) {
        let listed = enrolment.agents.len();
        enrolment.agents.retain(|agent| self.agents.contains(agent));
        if enrolment.agents.len() < listed {
            enrolment.agents.push(OTHERS.into());
        }
        let mut runs = self.subjects.runs.iter().map(|(_, run)| run);
        if !enrolment.run.is_empty() && !runs.any(|run| *run == enrolment.run) {
            enrolment.run = OTHERS.into();
        }
    }

    fn narrow_erasure(&self, erasure: &mut v1::Erasure) {
        erasure.runs.retain(|run| self.subjects.has_run(run));
        erasure.parts.retain(|erased| self.subjects.has_any_of(erased));
        erasure.masks.retain(|mask| self.subjects.has_index(mask.index));
        erasure.torn_writes.clear();
        erasure.findings.retain(|kept| self.subjects.has_index(kept.about));
        erasure.unfounded.retain(|kept| self.subjects.has_index(kept.about));
    }

    /// If any policy has a rule for other agents only, every policy without such rules.
    ///
    /// All lose their comments and reasons then, as one that drops a rule may still speak of it.
    fn restate_policies(
        &self,
        view: &View,
        governance: &[Record],
    ) -> Result<HashMap<u64, Restated>, QueryError> {
        let mut restated = HashMap::default();
        let mut has_others = false;
        for Record { index, header, .. } in governance {
            let Some(Body::Policy(_)) = header.governance_body() else { continue };
            let mut policy: toml::Table = view.policy_text(*index)?.parse().map_err(|error| {
                QueryError::Unreadable(format!("the policy of record {index}: {error}"))
            })?;
            for rules in policy.iter_mut().filter_map(|(_, value)| value.as_array_mut()) {
                let listed = rules.len();
                rules.retain(|rule| {
                    let pattern = rule.get("agent").and_then(toml::Value::as_str);
                    pattern.is_none_or(|pattern| self.is_matched_by(pattern))
                });
                has_others |= rules.len() < listed;
            }
            restated.insert(*index, with_policy(header, policy.to_string()));
        }
        if !has_others {
            restated.clear();
        }
        Ok(restated)
    }
}

/// Who holds those of the keys that could attest.
fn principals_of<'a>(view: &'a View, keys: &HashSet<KeyId>) -> HashSet<&'a str> {
    let keys = keys.iter().filter_map(|id| view.governance().key(*id));
    let attesting = keys.filter(|key| key.role() != Role::Agent);
    attesting.map(|key| key.enrolment().principal.as_str()).collect()
}

fn with_policy(header: &Header, toml: String) -> Restated {
    let body = Some(details::Body::Policy(v1::PolicyDetails { toml }));
    // The text is shown, so there is nothing for a salt to hide.
    let salted =
        [vec![0; SALT_BYTES], Details { body, ..Details::default() }.encode_to_vec()].concat();
    let commitments = vec![hash::commitment(&salted).to_vec().into()];
    Restated { header: Header { commitments, ..header.clone() }, details: Some(salted.into()) }
}
