//! Who may write and read what: a pure fold over the governance records.
//!
//! Admission, recovery and verification all run this fold, so they cannot disagree.

mod controls;
mod denial;
mod erasures;
mod key;
mod losses;
mod rules;

use std::sync::Arc;

pub(crate) use controls::{Controls, LevelSet, PolicySet};
use deedbook_proto::{
    Hash, KeyId, LedgerId, Word, hash,
    note::NoteKey,
    v1::{self, Header, Role},
};
pub use denial::Denial;
pub use erasures::{Decided, Named, Scanner};
pub(crate) use erasures::{hold_covers, is_erasable_by_part, is_erasable_whole};
pub use key::Key;
pub use losses::Loss;
use rpds::{HashTrieMapSync, HashTrieSetSync};
pub use rules::check_content;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::scope::Scope;

/// How far a fact can be trusted, from least to most.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    /// Unsigned at its source.
    Imported,
    /// The agent's own word.
    Claimed,
    /// Signed by a principal other than the agent's.
    Attested,
}

impl Word for Grade {
    const WORDS: &'static [(Self, &'static str)] =
        &[(Self::Imported, "imported"), (Self::Claimed, "claimed"), (Self::Attested, "attested")];
}

/// A token that was issued.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Token {
    /// What it was issued with.
    pub grant: v1::Token,
    /// The index of the record that issued it.
    pub issued_at: u64,
    /// Whether it has been revoked since.
    pub revoked: bool,
}

/// The log key and origin from one record on.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LogEpoch {
    /// Checkpoints larger than this are the epoch's, up to the next epoch.
    pub from_index: u64,
    /// The key that signs them. Its name is the origin.
    pub key: NoteKey,
}

/// The state after some prefix of the ledger. The maps are persistent, so a clone is cheap.
#[derive(Clone, Debug)]
pub struct Governance {
    ledger: LedgerId,
    log: LogEpoch,
    earlier_logs: Vec<LogEpoch>,
    keys: HashTrieMapSync<KeyId, Arc<Key>>,
    /// The latest key of each name.
    names: HashTrieMapSync<String, KeyId>,
    /// For each principal that holds an agent key for named agents, those agents.
    agents_of: HashTrieMapSync<String, HashTrieSetSync<String>>,
    /// The principals that hold an agent key for all agents.
    principals_of_all_agents: HashTrieSetSync<String>,
    tokens: HashTrieMapSync<Hash, Token>,
    erasures: erasures::Erasures,
    controls: Controls,
    losses: losses::Losses,
}

impl Governance {
    /// The ledger's id.
    pub fn ledger(&self) -> LedgerId {
        self.ledger
    }

    /// The key that signs checkpoints now. Its name is the origin.
    pub fn log_key(&self) -> &NoteKey {
        &self.log.key
    }

    /// Every log key that the ledger has had, oldest first.
    pub fn log_epochs(&self) -> impl DoubleEndedIterator<Item = &LogEpoch> {
        self.earlier_logs.iter().chain([&self.log])
    }

    /// The key that signs the checkpoint of this size.
    pub fn log_key_at(&self, size: u64) -> &NoteKey {
        &self.log_epochs().rfind(|epoch| epoch.from_index < size).unwrap_or(&self.log).key
    }

    /// The key with this id, even if it is revoked.
    pub fn key(&self, id: KeyId) -> Option<&Key> {
        self.keys.get(&id).map(Arc::as_ref)
    }

    /// The latest key enrolled under this name, even if it is revoked.
    fn key_named(&self, name: &str) -> Option<&Key> {
        self.key(*self.names.get(name)?)
    }

    /// Every key that was ever enrolled, in no particular order.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.values().map(Arc::as_ref)
    }

    /// Every token that was ever issued, in no particular order.
    pub fn tokens(&self) -> impl Iterator<Item = &Token> {
        self.tokens.values()
    }

    /// The agents that the bearer of `token` may read about at `now`.
    pub fn reader_scope(&self, token: &str, now: i64) -> Result<Scope, Denial> {
        match self.live_token(token, now)? {
            grant if grant.write => Err(Denial::Forbidden("a write token cannot read".into())),
            grant if grant.one_person => Scope::from_list(&grant.agents)
                .of_person_in(token)
                .ok_or(Denial::BadToken("for one person, and names none")),
            grant => Ok(Scope::from_list(&grant.agents)),
        }
    }

    /// The agents that the bearer of `token` may send telemetry about at `now`.
    pub fn writer_scope(&self, token: &str, now: i64) -> Result<Scope, Denial> {
        match self.live_token(token, now)? {
            grant if grant.write => Ok(Scope::from_list(&grant.agents)),
            _ => Err(Denial::Forbidden("a read token cannot write".into())),
        }
    }

    fn live_token(&self, token: &str, now: i64) -> Result<&v1::Token, Denial> {
        // Looking up the hash leaks nothing through timing that would help to guess a token.
        match self.tokens.get(&hash::token(token)) {
            None => Err(Denial::BadToken("not known to this ledger")),
            Some(token) if token.revoked => Err(Denial::BadToken("revoked")),
            Some(token) if (1..=now).contains(&token.grant.expires) => {
                Err(Denial::BadToken("expired"))
            }
            Some(token) => Ok(&token.grant),
        }
    }

    /// How far a record's signer can be trusted about the record's agent.
    pub fn grade(&self, header: &Header) -> Grade {
        let Some(key) = KeyId::from_slice(&header.key).and_then(|id| self.key(id)) else {
            return Grade::Claimed;
        };
        match key.role() {
            Role::Importer => Grade::Imported,
            _ if self.speaks_for(key, &header.agent) => Grade::Claimed,
            _ => Grade::Attested,
        }
    }

    /// Whether a key is the agent's own, or is held or was issued by whoever holds the agent's.
    fn speaks_for(&self, key: &Key, agent: &str) -> bool {
        let is_agents = |key: &Key| {
            let principal = &key.enrolment().principal;
            principal == agent
                || self.principals_of_all_agents.contains(principal)
                || self.agents_of.get(principal).is_some_and(|agents| agents.contains(agent))
        };
        matches!(key.role(), Role::Agent | Role::Unspecified)
            || key.enrolment().local
            || is_agents(key)
            || (key.issued_by.and_then(|issuer| self.key(issuer))).is_some_and(is_agents)
    }

    /// Whether a policy was ever set.
    pub fn has_policy(&self) -> bool {
        self.controls.policy(u64::MAX).is_some()
    }

    pub(crate) fn controls(&self) -> &Controls {
        &self.controls
    }
}
