//! Findings, and the other questions of an incident review.

mod aftermath;
mod asking;
mod commands;
pub mod findings;
mod order;
mod questions;
mod scenarios;

#[path = "../../examples/scenarios/plays.rs"]
mod plays;
#[path = "../../examples/scenarios/stage.rs"]
mod stage;
