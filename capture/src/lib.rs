//! Turns what agents do into Deedbook records: transcripts, hooks, OTLP, MCP calls and commands.

pub mod child;
pub mod deliver;
pub mod enforce;
pub mod excerpt;
pub mod hosts;
pub mod import;
pub mod install;
pub mod mcp;
pub mod proxy;
pub mod record;
pub mod recorder;
pub mod step;
mod terminal;
pub mod watch;
