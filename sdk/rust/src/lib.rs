//! Records what an agent, an executor, an approver or a monitor did, in a Deedbook ledger.
//!
//! This crate only produces records, so it builds without the store or the queries. A [`Session`]
//! redacts and signs records with a [`keys::Identity`], and sends them to a [`Sink`]. A
//! [`Producer`] adds a spool on disk, so that neither an outage nor a crash loses a record.

mod authorize;
pub mod clock;
pub mod files;
pub mod input;
pub mod keys;
pub mod net;
mod producer;
pub mod redact;
mod session;
mod sink;
pub mod spool;

pub use deedbook_proto::{
    self as proto,
    error::{Error, ErrorKind, Reason, Result},
};
pub use producer::Producer;
pub use session::Session;
pub use sink::{InProcessLedger, LedgerFolder, Sink};
pub use spool::Delivery;
