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

// A module imports only from those before it here:
// `error`, `text` and `time`; `touch`; `model`; `engine`; `findings`; `gate`; `answers`;
// `erasure` and `export`.
pub mod answers;
mod engine;
pub mod erasure;
mod error;
mod error_kinds;
#[doc(hidden)]
pub mod export;
pub mod findings;
pub mod gate;
mod model;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod time;
mod touch;

#[doc(hidden)]
pub use self::{
    engine::{
        citations::Citations,
        page::Reader,
        snapshot::{Part, Snapshot, Stretch},
        view::View,
    },
    model::{
        governance, index,
        policy::{POLICY_BYTES_MAX, Policy, PolicyError},
        record::Record,
        scan::{Scan, Visit},
    },
    touch::{resource, shell},
};
pub use self::{
    engine::{
        page::{Answer, Question},
        parameters::{Parameter, Parameters},
        query::Query,
        view::ContentState,
    },
    error::QueryError,
    model::{
        action::{ActionRef, Status},
        governance::Grade,
        index::Basis,
        level::{Level, Remit},
    },
};
