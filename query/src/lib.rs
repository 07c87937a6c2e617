//! What Deedbook's records mean: who may write them, how they join into actions, and the answers
//! that reviewers ask for. Nothing here writes, prints or knows the storage.
//!
//! A client fills in a [`Query`], picks a row type that is a [`Question`], and gets an [`Answer`]
//! from a ledger through the `deedbook` crate. The rows are in [`answers`], [`findings`], [`gate`]
//! and [`erasure`], and are the same as the JSON of the command and of the HTTP API.
//!
//! # What is promised
//!
//! A program that uses what these pages show keeps compiling in later releases. Rows may gain
//! fields and enums may gain values where they are `#[non_exhaustive]`. [`Question`] is not for
//! other crates to implement.
//!
//! Items that are hidden from these pages serve the `deedbook` crate, and may change in any release.

mod action;
pub mod answers;
pub mod erasure;
mod error;
#[doc(hidden)]
pub mod export;
mod filter;
pub mod findings;
pub mod gate;
#[doc(hidden)]
pub mod governance;
mod incident;
#[doc(hidden)]
pub mod index;
mod level;
mod order;
mod page;
mod pattern;
mod policy;
#[doc(hidden)]
pub mod resource;
#[doc(hidden)]
pub mod shell;
mod snapshot;
mod step;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod time;
mod view;

pub use action::{ActionRef, Status};
pub use error::QueryError;
pub use level::{Level, Remit};
pub use page::{Answer, Query, Question};
pub use view::ContentState;

#[doc(hidden)]
pub use self::{
    action::Citations,
    page::Reader,
    policy::{POLICY_BYTES_MAX, Policy, PolicyError},
    snapshot::{Part, Record, Scan, Snapshot, Stretch, Visit},
    view::View,
};
#[doc(inline)]
pub use self::{governance::Grade, index::Basis};
