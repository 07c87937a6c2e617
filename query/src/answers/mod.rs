//! The questions that a ledger answers. Each row type implements [`Question`](crate::engine::page::Question).

mod access;
mod actions;
mod activity;
mod blind_spots;
mod catalog;
mod commands;
mod controls;
mod copies;
mod diff;
pub(crate) mod erasures;
mod fact;
mod findings;
mod impact;
mod incidents;
mod machines;
mod markdown;
mod overview;
mod pending;
mod records;
mod report;
mod search;
mod story;
mod suspects;
#[cfg(test)]
mod tests;
mod timeline;
mod touched;
mod who;

pub use access::{KeyRow, TokenRow};
pub use actions::ActionRow;
pub use activity::ActivityRow;
pub use catalog::{QuestionVisitor, for_each_question};
pub use controls::{FreezeRow, PolicyHistoryRow, PolicyRow};
pub use copies::FileCopy;
pub use diff::DiffRow;
pub use fact::{
    Approval, Command, CommandResult, Context, Egress, Fact, Health, Incident, NestedCall,
    Proposal, Resource, Rollback, Run, Step, Unknown, Validation,
};
pub use impact::{Affected, Change, Impact, Undo};
pub use incidents::{IncidentRow, Subject};
pub use machines::MachineRow;
pub use overview::{AgentRow, RunRow};
pub use pending::{PendingRow, SealedPlan, ShownPlan};
pub use records::{Mark, RecordRow};
pub use report::Report;
pub use search::SearchRow;
pub(crate) use search::fields;
pub use story::Story;
pub use timeline::TimelineRow;
pub use touched::TouchedRow;
pub use who::WhoRow;
