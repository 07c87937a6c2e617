//! An operator's work on a ledger: typed requests in, typed results out, and nothing printed.
//!
//! Each module is one job. Most take an [`Operator`], which knows where the ledger is. Unless they
//! are `async`, the functions block, so call them outside an asynchronous runtime. A result
//! serializes to the JSON that its command prints.

pub mod approvals;
pub mod backup;
pub mod erasure;
pub mod export;
pub mod freezes;
pub mod holds;
pub mod import;
pub mod incidents;
pub mod init;
pub mod keys;
pub mod levels;
#[cfg(feature = "cluster")]
pub mod migration;
mod operator;
pub mod policy;
pub mod proofs;
pub mod reconcile;
pub mod repair;
pub mod retention;
pub mod succession;
pub mod tokens;

pub use operator::{Author, Operator, govern};

pub use crate::open::{Location, OpenOptions, RemoteLedger};

/// Hears how many records are done, and of how many.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);
