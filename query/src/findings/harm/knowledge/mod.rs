//! What the checks for harm know of names, commands, output and people's words.
//!
//! To teach them more, add a row with an example. Paths have `/` between their parts.

mod commands;
mod output;
mod resources;
mod speech;

pub(super) use self::{commands::*, output::*, resources::*, speech::*};
