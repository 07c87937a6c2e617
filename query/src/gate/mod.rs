//! Earning and losing autonomy. Each decision is a function of the ledger up to some size, the
//! policy and a stated time. `docs/gates.md` gives the rules.

mod authorize;
mod demotion;
mod evidence;
mod history;
mod model;
mod oversight;
mod ratio;
mod status;
mod verdict;
mod weight;

pub use evidence::Group;
pub use history::{LevelRow, ReplayRow};
pub use oversight::{Approver, Oversight};
pub use status::StatusRow;
pub use verdict::{GateRow, Reason, Verdict};

use crate::{engine::view::View, error::QueryError};

#[doc(hidden)]
pub use self::{
    authorize::{Clearance, authorize},
    demotion::{Demotion, due_demotions},
    history::check_level_change,
    ratio::successes_needed,
};

/// Every level change names this. Raise it with any change to what a gate decides, and keep the
/// old rules for replay.
#[doc(hidden)]
pub const RULES_VERSION: u32 = 1;

/// The `check` of a record that tells of a command which enforcement did not let run.
#[doc(hidden)]
pub const ENFORCE_CHECK: &str = "enforce";

/// What is decided about one agent must not hang on who asks, so a scope only says whether to answer.
fn require_visible(view: &View, agent: &str) -> Result<(), QueryError> {
    view.may_see_agent(agent).then_some(()).ok_or(QueryError::OutOfScope)
}
