//! Deedbook: an append-only, signed ledger of what AI agents did and why.
//!
//! Record through a [`client::Producer`], ask through a [`client::Source`], check an export with
//! [`verify`], or run a [`server::Server`] in your own process. What these pages show keeps working
//! in every later release. Hidden items serve the command and the tests, and may change.

#[doc(hidden)]
pub mod admin;
mod bundle;
mod capture;
#[doc(hidden)]
pub mod cli;
pub mod client;
#[doc(hidden)]
pub mod clock;
#[cfg_attr(not(feature = "cluster"), path = "cluster/absent.rs")]
#[doc(hidden)]
pub mod cluster;
mod console;
#[doc(hidden)]
pub mod erase;
mod error;
pub mod export;
pub mod fault;
pub mod folder;
#[doc(hidden)]
pub mod import;
mod input;
pub mod keys;
#[doc(hidden)]
pub mod ledger;
mod metrics;
pub mod net;
pub mod record;
#[doc(hidden)]
pub mod redact;
pub mod server;
mod ssh;
#[doc(hidden)]
pub mod store;
pub mod verify;
mod witness;

pub use deedbook_proto as proto;
pub use deedbook_query as query;
pub use error::{Error, ErrorKind, Result};
