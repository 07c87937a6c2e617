//! An erasure's preview, with the records that would carry it out.

use deedbook_proto::v1::{self, Header};
use prost::Message;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{needle::Needle, remnant::Remnant};
use crate::{
    answers::erasures::RunId, engine::completeness::Completeness, error::QueryError,
    model::governance::hold_covers,
};

const INDEXES_LISTED: usize = 1000;

/// What to erase. It has no `Debug`, so that no log can repeat a text or a name.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
#[non_exhaustive]
pub enum Selector {
    /// These records, by index.
    Records(Vec<u64>),
    /// One attachment.
    Attachment {
        /// The index of its record.
        record: u64,
        /// Its name, or its number from 1.
        name: String,
    },
    /// A whole run.
    Run {
        /// Without an agent, each agent's run of that id is meant.
        agent: Option<String>,
        /// The run's id.
        run: String,
    },
    /// The runs that act for this person, and the name wherever else it stands.
    Person(String),
    /// This text, wherever it stands.
    Text(String),
    /// All that is older than the maximum retention, even if the clock jumped in a long silence.
    Expired,
    /// All that is older than the maximum retention, if the clock was right through every silence.
    #[serde(rename = "expired-by-clock")]
    ExpiredByClock,
    /// For finishing earlier erasures.
    Nothing,
}

/// The body of a request for an erasure's preview.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErasureRequest {
    /// What to erase.
    pub selector: Selector,
}

/// How much of one run an erasure would take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunShare {
    /// The run.
    #[serde(flatten)]
    pub id: RunId,
    /// How many of its records would lose content.
    pub records: u64,
}

/// What an erasure would take. It holds no content, and leaves out what a hold covers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ErasurePlan {
    /// How many records would lose content.
    pub records: u64,
    /// How many content parts would go.
    pub parts: u64,
    /// Of how many of those parts a masked copy would stay.
    #[serde(default)]
    pub masked: u64,
    /// The indexes of the first 1,000 of those records.
    pub indexes: Vec<u64>,
    /// The runs that they belong to.
    pub runs: Vec<RunShare>,
    /// How many of the records are within the minimum retention.
    pub young: u64,
    /// For how many days content is erased only with a reason.
    pub minimum_days: u32,
    /// How many more records match, but are under one of `holds`.
    pub held: u64,
    /// The names of the holds that keep matching records.
    pub holds: Vec<String>,
    /// How many records have the text where it cannot be erased.
    pub permanent: u64,
    /// The places where what is selected would stay: the first 1,000 for each cause.
    #[serde(default)]
    pub stays: Vec<Remnant>,
    /// How many findings rest on the content, and would be kept without their particulars.
    pub kept_findings: u64,
    /// How many of the writes that were set aside after a crash would lose content.
    pub torn_writes: u64,
    /// Whether it stops at a limit, so that another round must follow.
    pub is_partial: bool,
    /// What else the person who erases should know.
    pub notes: Vec<String>,
    /// What could not be read, and may hold more to erase.
    pub damage: Vec<String>,
    /// The `Erasure` messages to sign, in hexadecimal.
    pub(super) bodies: Vec<String>,
    /// The runs that are selected whole, for judging copies outside the ledger.
    pub(super) erased_runs: Vec<RunId>,
    /// What each hold covers, for the same purpose. An empty id covers all.
    pub(super) held_runs: Vec<RunId>,
}

impl RunId {
    /// The run that a record belongs to.
    pub fn of(header: &Header) -> Self {
        Self { agent: header.agent.clone(), run: header.run.clone() }
    }
}

impl Selector {
    /// All that the erasure record says of it.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Records(_) => "record",
            Self::Attachment { .. } => "attachment",
            Self::Run { .. } => "run",
            Self::Person(_) => "person",
            Self::Text(_) => "text",
            Self::Expired | Self::ExpiredByClock => "retention",
            Self::Nothing => "",
        }
    }

    /// Whether it selects by age.
    pub fn is_retention(&self) -> bool {
        matches!(self, Self::Expired | Self::ExpiredByClock)
    }

    /// What finds the text or the name, if one is selected.
    pub fn needle(&self) -> Result<Option<Needle>, QueryError> {
        match self {
            Self::Person(name) => Needle::of_name(name).map(Some),
            Self::Text(text) => Needle::new(text).map(Some),
            _ => Ok(None),
        }
    }

    /// Whether `words` repeat the text or the name that is to be erased.
    pub fn is_repeated_in(&self, words: &str) -> bool {
        let needle = match self {
            Self::Text(text) => Needle::new(text.trim()).ok(),
            _ => self.needle().unwrap_or_default(),
        };
        needle.is_some_and(|needle| needle.is_in(words.as_bytes()))
    }
}

impl ErasurePlan {
    pub(super) fn list(&mut self, index: u64) {
        if self.indexes.len() < INDEXES_LISTED {
            self.indexes.push(index);
        }
    }

    /// What the plan may be missing, with its notes.
    pub fn completeness(&self) -> Completeness {
        let mut completeness = Completeness::of_damage(self.damage.clone());
        for note in &self.notes {
            completeness.hint(note);
        }
        completeness
    }

    /// Whether there is nothing to sign.
    pub fn is_empty(&self) -> bool {
        self.bodies.is_empty()
    }

    /// `None` if the plan was mangled on its way from a server.
    pub fn bodies(&self) -> Option<Vec<v1::Erasure>> {
        self.bodies
            .iter()
            .map(|body| v1::Erasure::decode(&hex::decode(body).ok()?[..]).ok())
            .collect()
    }

    /// Whether a run is selected whole.
    pub fn erases_run(&self, id: &RunId) -> bool {
        self.erased_runs.binary_search(id).is_ok()
    }

    /// Whether encoded records that cannot be decoded have the id of a run that is selected whole.
    pub fn names_a_run_in(&self, bytes: &[u8]) -> bool {
        self.erased_runs.iter().any(|id| {
            let field = Header { run: id.run.clone(), ..Header::default() }.encode_to_vec();
            memchr::memmem::find(bytes, &field).is_some()
        })
    }

    /// Whether any hold is in force.
    pub fn has_any_hold(&self) -> bool {
        !self.held_runs.is_empty()
    }

    /// Whether a hold covers this run.
    pub fn is_held(&self, id: &RunId) -> bool {
        self.held_runs.iter().cloned().any(|RunId { agent, run }| {
            hold_covers(&v1::Hold { agent, run, ..Default::default() }, &id.agent, &id.run)
        })
    }
}
