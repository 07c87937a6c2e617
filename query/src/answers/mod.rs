//! The questions that a ledger answers. Each row type implements [`Question`](crate::Question).

mod access;
mod actions;
mod fact;
mod overview;
mod story;
mod touched;

pub use access::{KeyRow, TokenRow};
pub use actions::{ActionRow, WhoRow};
pub use fact::*;
pub use overview::{AgentRow, RunRow};
pub use story::Story;
pub use touched::TouchedRow;

fn non_empty(text: impl Into<String>) -> Option<String> {
    Some(text.into()).filter(|text| !text.is_empty())
}
