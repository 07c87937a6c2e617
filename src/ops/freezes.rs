//! Freezing work, and lifting a freeze.

use deedbook_proto::v1::{Freeze, governance::Body};
use jiff::Timestamp;
use serde::Serialize;

use super::operator::{Author, Operator};
use crate::Result;

/// The work that a freeze covers. Each field is a glob, and `None` means all.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// The agents.
    pub agent: Option<String>,
    /// The classes of action.
    pub class: Option<String>,
    /// The environments.
    pub environment: Option<String>,
}

/// A freeze that was set or lifted.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct FreezeChanged {
    /// The record of the change.
    pub index: u64,
    /// Whether the work is frozen now.
    pub frozen: bool,
}

impl Coverage {
    /// The record that lifts the freeze on this work.
    fn lifted(self) -> Freeze {
        Freeze {
            agent: self.agent.unwrap_or_default(),
            class: self.class.unwrap_or_default(),
            environment: self.environment.unwrap_or_default(),
            ..Freeze::default()
        }
    }
}

/// Freezes work until a time, or else until the freeze is lifted.
pub fn freeze(
    operator: &Operator,
    author: Author,
    coverage: Coverage,
    until: Option<Timestamp>,
) -> Result<FreezeChanged> {
    let until = until.map_or(0, |time| time.as_microsecond());
    let freeze = Freeze { frozen: true, until, ..coverage.lifted() };
    let index = operator.govern(author, Body::Freeze(freeze))?;
    Ok(FreezeChanged { index, frozen: true })
}

/// Lifts the freeze that covers exactly this work.
pub fn lift(operator: &Operator, author: Author, coverage: Coverage) -> Result<FreezeChanged> {
    let index = operator.govern(author, Body::Freeze(coverage.lifted()))?;
    Ok(FreezeChanged { index, frozen: false })
}
