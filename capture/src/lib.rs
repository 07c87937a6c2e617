//! Turns what agents do into Deedbook records: transcripts, hooks, OTLP, MCP calls and commands.

#![warn(missing_docs)]

mod actor;
mod blocked;
mod child;
pub mod courier;
pub mod deliver;
pub mod exec;
pub mod follow;
pub mod hook;
pub mod hosts;
pub mod import;
pub mod install;
pub mod machine_name;
mod mcp;
pub mod observe;
mod origin;
pub mod proxy;
pub mod record;
mod terminal;
mod watch;
mod work_tree;

pub use actor::Actor;
pub use origin::Origin;
