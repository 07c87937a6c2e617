//! What Deedbook's records mean: who may write them, how they join into actions, and the answers
//! that reviewers ask for. Nothing here writes, prints or knows the storage.
//!
//! A client fills in a [`Query`], picks a row type that is a [`Question`], and gets an [`Answer`]
//! from a ledger through the `deedbook` crate. The rows are in [`answers`], [`findings`], [`gate`]
//! and [`erasure`], and are the same as the JSON of the command and of the HTTP API. A [`Pager`]
//! follows an answer's pages, and its [`Completeness`] says what the rows may be missing.
//!
//! A store implements [`Snapshot`], indexes what [`index`] tells it to, and folds [`governance`].
//!
//! # What is promised
//!
//! A client that uses the items of the second paragraph keeps compiling in later releases. Rows may
//! gain fields and enums may gain values where they are `#[non_exhaustive]`. [`Question`] is not for
//! other crates to implement. The other items serve Deedbook's own crates, and may change with them.

#![warn(missing_docs)]

// Each layer imports only from those before it: `error`, `text` and `time`; `touch`; `model`;
// `engine`; `findings`; `gate`; `answers`; `erasure`, `export` and `reconciliation`; `precedents`.
pub mod answers;
mod engine;
pub mod erasure;
mod error;
mod error_kinds;
pub mod export;
pub mod findings;
pub mod gate;
mod model;
pub mod precedents;
pub mod reconciliation;
#[cfg(test)]
mod testing;
pub mod text;
pub mod time;
mod touch;

pub use self::{
    engine::{
        citations::Citations,
        completeness::{Cause, Completeness, Gap},
        page::{Answer, Question, Reader},
        pager::Pager,
        parameters::{Parameter, Parameters},
        query::Query,
        snapshot::{Part, Snapshot, Stretch},
        view::{ContentState, View},
    },
    error::QueryError,
    model::{
        action::{ActionRef, Status},
        edit,
        effect::Effect,
        governance::{self, Grade},
        index::{self, Basis},
        level::{Level, Remit},
        marks, origin, patch,
        policy::{POLICY_BYTES_MAX, Policy, PolicyError},
        record::Record,
        scan::{Scan, Visit},
        scope::{Agents, Scope, personal_token},
        touches::is_opaque,
    },
    touch::{resource, shell},
};
