//! Deedbook: an append-only, signed ledger of what AI agents did and why.

pub mod admin;
mod bundle;
mod capture;
pub mod cli;
pub mod client;
pub mod clock;
#[cfg_attr(not(feature = "cluster"), path = "cluster/absent.rs")]
pub mod cluster;
mod console;
pub mod erase;
mod error;
pub mod export;
pub mod fault;
pub mod folder;
pub mod import;
mod input;
pub mod keys;
pub mod ledger;
mod metrics;
pub mod net;
pub mod record;
pub mod redact;
pub mod server;
mod ssh;
pub mod store;
pub mod verify;
pub mod witness;

pub use clock::Clock;
pub use deedbook_proto as proto;
pub use deedbook_query as query;
pub use error::{Error, ErrorKind, Result};
