//! The places where what an erasure selects stays.

use deedbook_proto::{
    hash,
    v1::{Header, Kind},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::index::KEYED_ENDING;

/// How many places are listed for each cause.
const LISTED_MAX: usize = 1000;

/// Why something stays.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Obstacle {
    /// It is in an id, which is in a record's permanent header.
    Id,
    /// It is in a reason or a policy, which is permanent.
    Governance,
    /// A hold covers it.
    Hold,
    /// The header has a digest of the erased words that release 0.1 did not key.
    Digest,
    /// The content could not be read, or decoded within the limits, and may hold it.
    Unsearched,
    /// A torn write may hold it.
    TornWrite,
    /// A file of the spool holds it, and cannot lose it without losing something else.
    Spool,
    /// Another run states a digest of the erased content, which confirms a guess at it.
    OtherRun,
    /// It has a name that is likely the person's, and may be another's.
    Likely,
    /// It is past the maximum retention only if the clock did not jump while the ledger was silent.
    Clock,
    /// It is another run's record of what may be a call of the erased run.
    Echo,
}

/// A place where what an erasure selects stays, or may.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Remnant {
    /// Why it stays.
    pub cause: Obstacle,
    /// The record's index. For a torn write, that of its recovery record.
    pub record: Option<u64>,
    /// The file, unless the place is a record.
    pub file: Option<String>,
}

impl Remnant {
    /// A place in a record.
    pub fn in_record(cause: Obstacle, index: u64) -> Self {
        Self { cause, record: Some(index), file: None }
    }

    /// A place in a file.
    pub fn in_file(cause: Obstacle, file: String) -> Self {
        Self { cause, record: None, file: Some(file) }
    }

    /// Adds it to a sorted list, unless that has it or has enough places with its cause.
    pub fn add_to(self, listed: &mut Vec<Self>) {
        let first = listed.partition_point(|other| other.cause < self.cause);
        let end = listed.partition_point(|other| other.cause <= self.cause);
        if let Err(position) = listed.binary_search(&self)
            && end - first < LISTED_MAX
        {
            listed.insert(position, self);
        }
    }
}

/// Whether an importer's header may hold an unkeyed digest of the record's words.
///
/// Release 0.1 named context by its words, and so it did a call unless that had a random id.
pub(crate) fn names_its_words(header: &Header) -> bool {
    if header.source.is_empty() || header.source.ends_with(KEYED_ENDING) {
        return false;
    }
    // The first piece is the format, after which the agent is named unless its user chose a name.
    let by_id = || hash::source(&[&header.agent, &header.agent, "call", &header.action]);
    match header.kind() {
        Kind::Context => true,
        Kind::Command => header.source[..] != by_id(),
        _ => false,
    }
}
