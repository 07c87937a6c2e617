//! Deedbook: an append-only, signed ledger of what AI agents did and why.

pub mod client;
pub mod clock;
mod error;
pub mod fault;
pub mod folder;
mod input;
pub mod keys;
pub mod ledger;
mod metrics;
pub mod net;
pub mod server;
pub mod store;
pub mod verify;
pub mod witness;

pub use clock::Clock;
pub use deedbook_proto as proto;
pub use deedbook_query as query;
pub use error::{Error, ErrorKind, Result};
