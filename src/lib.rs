//! Deedbook: an append-only, signed ledger of what AI agents did and why.
//!
//! Record through a [`client::Producer`], ask through a [`client::Source`], check an export with
//! [`verify`], or run a [`server::Server`] in your own process. A program that only records can
//! depend on the smaller crate `deedbook-sdk` instead.

#![warn(missing_docs)]

mod bundle;
pub mod cli;
mod console;
pub mod export;
mod json;
mod manifest;
pub mod net;
mod open;
pub mod ops;
mod runtime;
pub mod server;
mod spreadsheet;
mod ssh;
pub mod verify;
mod witness;

/// Writing to a ledger and reading from it, here or on a server.
///
/// An executor takes each [`Action`](client::Action) of a [`Run`](client::Run) from its proposal to
/// its probe; the crate `deedbook-sdk` shows how. Any other program records through a
/// [`Producer`](client::Producer), whose spool outlasts an outage.
///
/// ```no_run
/// use deedbook::{
///     client::{Producer, Session, Sink},
///     keys::Identity,
///     net::{Address, ClientTls},
///     record::parse_line,
/// };
///
/// # async fn record() -> deedbook::Result<()> {
/// let sink = Sink::at(&Address::parse("http://127.0.0.1:7457", &ClientTls::default())?);
/// let session = Session::new(sink, Identity::load("agent.key".as_ref())?);
/// let mut producer = Producer::new(session, "spool".as_ref());
/// producer.push(parse_line(r#"{"kind":"run","agent":"deployer","run":"r1","goal":"ship"}"#)?)?;
/// let delivery = producer.flush().await?;
/// if let Some(cause) = delivery.held_up_by {
///     eprintln!("{} batches wait in the spool: {cause}", delivery.waiting);
/// }
/// # Ok(())
/// # }
/// ```
pub mod client {
    pub use deedbook_sdk::{
        Action, Deadline, Delivery, Invocation, Producer, Proposal, Recorder, Refusal, Report, Run,
        Running, Session, Sink, Trust, Wait,
    };

    pub use crate::open::Source;
}

/// A ledger's folder on this machine.
pub mod folder {
    pub use crate::open::Folder;
}

pub use deedbook_capture::record;
pub use deedbook_proto::{
    self as proto,
    error::{Error, ErrorKind, Reason, Result},
};
pub use deedbook_query as query;
pub use deedbook_sdk::keys;
pub use deedbook_store::fault;
