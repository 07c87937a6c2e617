//! Adding a hook to a host's settings, finding it there and taking it out, and leaving the rest of
//! them as they are.

mod layout;
mod listing;
mod settings;
mod syntax;
mod yaml;

pub use layout::{Enforcement, Entry, Layout, Line, Owner};
pub(crate) use listing::{Listing, field};
pub use settings::Settings;
pub(crate) use syntax::{Syntax, read_toml};
