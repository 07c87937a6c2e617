#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod action;
mod binding;
pub mod clock;
pub mod excerpt;
pub mod files;
pub mod git;
pub mod input;
mod invocation;
pub mod keys;
pub mod lock_wait;
pub mod net;
pub mod origin;
mod producer;
mod recorder;
pub mod redact;
mod refusal;
mod report;
mod run;
mod session;
mod sink;
pub mod spool;

/// Making records by hand, for a producer that an [`Action`] does not fit.
pub mod drafts {
    pub use crate::{
        binding::Binding,
        recorder::{draft, proposal_of, step_of},
    };
}

pub use action::{Action, Proposal, Running};
pub use deedbook_proto::{
    self as proto,
    error::{Error, ErrorKind, Reason, Result},
};
pub use invocation::{Deadline, Invocation};
pub use producer::Producer;
pub use recorder::Recorder;
pub use refusal::{Refusal, Wait};
pub use report::Report;
pub use run::{Run, Trust};
pub use session::Session;
pub use sink::{InProcessLedger, LedgerFolder, Sink};
pub use spool::Delivery;
