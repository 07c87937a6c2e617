//! Whom some records are about, and so which governance records concern them.

use std::ops::ControlFlow;

use deedbook_proto::{
    KeyId,
    v1::{self, Header, governance::Body},
};
use foldhash::HashSet;

use crate::{
    engine::view::View,
    error::QueryError,
    model::{governance::hold_covers, index::Term, level::Remit, record::Record, scan::Scan},
    touch::pattern::IdPattern,
};

/// The signers, remits, runs and indexes of some records.
#[derive(Default)]
pub(super) struct Subjects {
    pub keys: HashSet<KeyId>,
    pub remits: HashSet<Remit>,
    /// Each agent and run.
    pub runs: HashSet<(String, String)>,
    /// In order.
    indexes: Vec<u64>,
}

/// Every governance record, in order.
pub(super) fn governance_records(view: &View) -> Result<Vec<Record>, QueryError> {
    let mut records = Vec::new();
    view.scan_all(Scan::terms(&[Term::governance()]), |record| {
        if record.header.is_governance() {
            records.push(record);
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(records)
}

/// Whether a glob of a freeze or a rule matches an id.
pub(super) fn matches(pattern: &str, id: &str) -> bool {
    IdPattern::try_from(pattern.to_owned()).is_ok_and(|pattern| pattern.matches(id))
}

/// The key that a record enrols or revokes.
pub(super) fn key_of(header: &Header) -> Option<KeyId> {
    match header.governance_body()? {
        Body::Enrolment(enrolment) => Some(KeyId::of(enrolment.public_key[..].try_into().ok()?)),
        Body::Revocation(revocation) => KeyId::from_slice(&revocation.key),
        Body::Compromise(compromise) => KeyId::from_slice(&compromise.key),
        _ => None,
    }
}

impl Subjects {
    /// Adds a record that is not governance, and is later than those added so far.
    pub fn add(&mut self, record: &Record) {
        let header = &record.header;
        self.keys.extend(record.key());
        self.remits.insert(Remit::of(header));
        self.runs.insert((header.agent.clone(), header.run.clone()));
        self.indexes.push(record.index);
    }

    pub fn has_index(&self, index: u64) -> bool {
        self.indexes.binary_search(&index).is_ok()
    }

    pub fn has_run(&self, run: &v1::ErasedRun) -> bool {
        self.runs.contains(&(run.agent.clone(), run.run.clone()))
    }

    pub fn has_any_of(&self, erased: &v1::ErasedParts) -> bool {
        let next = self.indexes.get(self.indexes.partition_point(|index| *index < erased.index));
        next.is_some_and(|next| next - erased.index <= erased.following)
    }

    fn is_frozen_by(&self, freeze: &v1::Freeze) -> bool {
        let patterns = [&freeze.agent, &freeze.class, &freeze.environment]
            .map(|text| IdPattern::try_from(text.clone()));
        let [Ok(agent), Ok(class), Ok(environment)] = patterns else { return false };
        self.remits.iter().any(|remit| {
            agent.matches(&remit.agent)
                && class.matches(&remit.class)
                && environment.matches(&remit.environment)
        })
    }

    /// The indexes of those governance records that are about these records or the whole ledger.
    pub fn concerning(&self, governance: &[Record]) -> HashSet<u64> {
        // A release names only its hold.
        let mut holds = HashSet::default();
        let mut indexes = HashSet::default();
        for Record { index, header, .. } in governance {
            let is_concerned = match header.governance_body() {
                Some(Body::Genesis(_) | Body::Succession(_) | Body::Reconciliation(_)) => true,
                Some(Body::Policy(_) | Body::Retention(_) | Body::ErasureCutoff(_)) => true,
                Some(Body::Enrolment(_) | Body::Revocation(_) | Body::Compromise(_)) => {
                    key_of(header).is_some_and(|key| self.keys.contains(&key))
                }
                Some(Body::Freeze(freeze)) => self.is_frozen_by(freeze),
                Some(Body::Level(_)) => self.remits.contains(&Remit::of(header)),
                Some(Body::Erasure(erasure)) => {
                    erasure.runs.iter().any(|run| self.has_run(run))
                        || erasure.parts.iter().any(|erased| self.has_any_of(erased))
                }
                Some(Body::Hold(hold)) if hold.held => {
                    self.runs.iter().any(|(agent, run)| hold_covers(hold, agent, run))
                        && holds.insert(&hold.name)
                }
                Some(Body::Hold(release)) => holds.remove(&release.name),
                _ => false,
            };
            if is_concerned {
                indexes.insert(*index);
            }
        }
        indexes
    }
}
