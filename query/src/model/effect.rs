//! Whether an action really did what it names to a resource.

use deedbook_proto::Word;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What came of an action's use of a resource.
///
/// The values are ordered, so the effect of several uses together is the greatest of theirs.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    /// Only a plan names it, however the action ended.
    Planned,
    /// It was stopped before it ran, or was a dry run.
    Tried,
    /// No result says how it ended.
    Unknown,
    /// It may have taken effect: the command failed or was killed and may have done part of its
    /// work, or its script can succeed without this part.
    Maybe,
    /// It took effect.
    Touched,
}

impl Word for Effect {
    const WORDS: &'static [(Self, &'static str)] = &[
        (Self::Planned, "planned"),
        (Self::Tried, "tried"),
        (Self::Unknown, "unknown"),
        (Self::Maybe, "maybe"),
        (Self::Touched, "touched"),
    ];
}

impl Effect {
    /// Whether the records leave it possible that it took effect.
    pub fn is_possible(self) -> bool {
        self >= Self::Unknown
    }
}
