//! What is wrong with stored history, and where.

use std::fmt;

use deedbook_proto::error::Error;
use serde::{Deserialize, Serialize};

/// The rule that was broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "FaultRule")]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Rule {
    /// Stored bytes match their checksums.
    Checksum,
    /// Records follow one another with none missing.
    Order,
    /// Each leaf names the one before.
    Chain,
    /// Each checkpoint matches the tree, and the log key of its time signed it.
    Checkpoint,
    /// Each header is well formed, and in its place in its batch.
    Header,
    /// Each content part matches its commitment, or was erased on record.
    Content,
    /// Each batch's key signed it.
    Signature,
    /// The key was enrolled, valid, and within its role and scope.
    Key,
    /// Each governance record was allowed by those before it.
    Governance,
    /// No record is stored twice.
    Duplicate,
    /// Derived indexes equal what the records give.
    Index,
    /// The ledger contains the checkpoint that the verifier holds.
    Anchor,
    /// The ledger, its log key and its cosignatures are those that the verifier trusts.
    Trust,
}

/// A broken rule, and its place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Fault {
    /// The first record that the fault may concern.
    pub index: u64,
    /// The rule that was broken.
    pub rule: Rule,
    /// What was found, in words.
    pub detail: String,
    /// It is about a file as a whole, so `index` points at nothing.
    #[serde(skip)]
    is_of_whole: bool,
}

impl Fault {
    /// A fault at a record.
    pub fn new(index: u64, rule: Rule, detail: impl fmt::Display) -> Self {
        Self { index, rule, detail: detail.to_string(), is_of_whole: false }
    }

    /// A fault of a file as a whole.
    pub fn of_whole(rule: Rule, detail: impl fmt::Display) -> Self {
        Self { is_of_whole: true, ..Self::new(0, rule, detail) }
    }

    /// Words the fault to follow a verb such as "fails". It names a record only if that one is to
    /// blame.
    pub fn after(&self, verb: &str) -> String {
        if self.is_of_whole || matches!(self.rule, Rule::Anchor | Rule::Trust) {
            format!("{verb}: {}", self.detail)
        } else {
            format!("{verb} at {self}")
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rule = format!("{:?}", self.rule).to_lowercase();
        write!(f, "record {} ({rule}): {}", self.index, self.detail)
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::damaged(&fault).with_source(fault)
    }
}
