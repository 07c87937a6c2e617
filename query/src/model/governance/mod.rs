//! Who may write and read what: a pure fold over the governance records.
//!
//! Admission, recovery and verification all run this fold, so they cannot disagree.

mod controls;
mod denial;
mod erasures;
mod key;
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
pub(crate) use erasures::{hold_covers, is_erasable, is_younger};
pub use key::Key;
use rpds::{HashTrieMapSync, HashTrieSetSync};
pub use rules::check_content;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Token {
    pub grant: v1::Token,
    pub issued_at: u64,
    pub revoked: bool,
}

/// The log key and origin from one record on.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LogEpoch {
    /// Checkpoints larger than this are the epoch's, up to the next epoch.
    pub from_index: u64,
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
    /// For each principal that holds an agent key, its agents. The empty id stands for all.
    agents_of: HashTrieMapSync<String, HashTrieSetSync<String>>,
    tokens: HashTrieMapSync<Hash, Token>,
    erasures: erasures::Erasures,
    controls: Controls,
}

fn covers(agents: Option<&HashTrieSetSync<String>>, agent: &str) -> bool {
    agents.is_some_and(|agents| agents.contains("") || agents.contains(agent))
}

impl Governance {
    pub fn ledger(&self) -> LedgerId {
        self.ledger
    }

    /// The key that signs checkpoints now. Its name is the origin.
    pub fn log_key(&self) -> &NoteKey {
        &self.log.key
    }

    /// Oldest first.
    pub fn log_epochs(&self) -> impl DoubleEndedIterator<Item = &LogEpoch> {
        self.earlier_logs.iter().chain([&self.log])
    }

    /// The key that signs the checkpoint of this size.
    pub fn log_key_at(&self, size: u64) -> &NoteKey {
        &self.log_epochs().rfind(|epoch| epoch.from_index < size).unwrap_or(&self.log).key
    }

    pub fn key(&self, id: KeyId) -> Option<&Key> {
        self.keys.get(&id).map(Arc::as_ref)
    }

    /// The latest key enrolled under this name, even if it is revoked.
    fn key_named(&self, name: &str) -> Option<&Key> {
        self.key(*self.names.get(name)?)
    }

    /// In no particular order.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.values().map(Arc::as_ref)
    }

    /// In no particular order.
    pub fn tokens(&self) -> impl Iterator<Item = &Token> {
        self.tokens.values()
    }

    /// The agents that the bearer of `token` may read about at `now`. None means all.
    pub fn reader_scope(&self, token: &str, now: i64) -> Result<&[String], Denial> {
        match self.live_token(token, now)? {
            grant if grant.write => Err(Denial::Forbidden("a write token cannot read".into())),
            grant => Ok(&grant.agents),
        }
    }

    /// The agents that the bearer of `token` may send telemetry about at `now`. None means all.
    pub fn writer_scope(&self, token: &str, now: i64) -> Result<&[String], Denial> {
        match self.live_token(token, now)? {
            grant if grant.write => Ok(&grant.agents),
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
            principal == agent || covers(self.agents_of.get(principal), agent)
        };
        matches!(key.role(), Role::Agent | Role::Unspecified)
            || key.enrolment().local
            || is_agents(key)
            || (key.issued_by.and_then(|issuer| self.key(issuer))).is_some_and(is_agents)
    }

    pub fn has_policy(&self) -> bool {
        self.controls.policy(u64::MAX).is_some()
    }

    pub(crate) fn controls(&self) -> &Controls {
        &self.controls
    }
}
