//! Levels of autonomy, and what a level belongs to.

use deedbook_proto::{
    Word,
    v1::{self, Header},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How far an agent may act alone, from `observe`, where it only watches, to `autonomous`, where it
/// needs no approval.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "a doc comment on a plain value changes the published schema")]
pub enum Level {
    Observe = 1,
    /// It proposes, and runs nothing.
    Advise,
    /// It acts with approval.
    Approve,
    Autonomous,
}

impl Word for Level {
    const WORDS: &'static [(Self, &'static str)] = &[
        (Self::Observe, "observe"),
        (Self::Advise, "advise"),
        (Self::Approve, "approve"),
        (Self::Autonomous, "autonomous"),
    ];
}

impl Level {
    /// From the number of a [`v1::Level`].
    pub(crate) fn numbered(number: i32) -> Option<Self> {
        Self::WORDS.iter().map(|(level, _)| *level).find(|level| *level as i32 == number)
    }

    /// The next level up, if there is one.
    pub fn above(self) -> Option<Self> {
        Self::numbered(self as i32 + 1)
    }

    /// The next level down, if there is one.
    pub fn below(self) -> Option<Self> {
        Self::numbered(self as i32 - 1)
    }
}

impl From<Level> for v1::Level {
    fn from(level: Level) -> Self {
        Self::try_from(level as i32).unwrap_or_default()
    }
}

/// One agent's work of one class in one environment.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Remit {
    /// The agent's id.
    pub agent: String,
    /// The class of action, such as `shell` or `deploy`.
    pub class: String,
    /// Where it acted, such as `prod`.
    pub environment: String,
}

impl Remit {
    /// Makes a record be about this remit.
    pub fn label(&self, header: &mut Header) {
        let Self { agent, class, environment } = self.clone();
        header.agent = agent;
        header.class = class;
        header.environment = environment;
    }

    /// Whether a record's class and environment are this one's, as far as it states them.
    pub(crate) fn fits(&self, header: &Header) -> bool {
        let fits = |stated: &str, own: &str| stated.is_empty() || stated == own;
        fits(&header.class, &self.class) && fits(&header.environment, &self.environment)
    }

    pub(crate) fn of(header: &Header) -> Self {
        Self {
            agent: header.agent.clone(),
            class: header.class.clone(),
            environment: header.environment.clone(),
        }
    }
}
