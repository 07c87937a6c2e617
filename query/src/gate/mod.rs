//! Earning and losing autonomy. Each decision is a function of the ledger up to some size, the
//! policy and a stated time. `docs/gates.md` gives the rules.

mod authorize;
mod demotion;
mod evidence;
mod failures;
mod history;
mod inputs;
mod machines;
mod model;
mod oversight;
mod promotion;
mod ratio;
mod remits;
mod search;
mod standing;
mod status;
mod subject;
mod verdict;
mod waiting;
mod watch;
mod weight;

pub(crate) use waiting::Waiting;

pub use self::{
    authorize::{Clearance, Request, authorize},
    demotion::Demotion,
    evidence::Group,
    history::{LevelRow, ReplayRow, replay_promotions},
    oversight::{Approver, Oversight},
    promotion::check_level_change,
    ratio::successes_needed,
    search::Look,
    status::StatusRow,
    verdict::{CANNOT_EARN, GateRow, Reason, Verdict},
    waiting::Wait,
    watch::Watch,
};
pub use crate::model::enforcement::{CALL_LABEL, ENFORCE_CHECK, GUARD_ASKS, SHOWN_LABEL};

/// The version of the rules, which every level change names.
///
/// Raise it with any change to what a gate decides. Each level that an earlier version gave is
/// then judged again, on the evidence that it had.
pub const RULES_VERSION: u32 = 2;
