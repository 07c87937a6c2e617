//! What one record or one action means: governance, policy, outcomes and index entries.

pub(crate) mod action;
pub(crate) mod apply_patch;
pub(crate) mod code;
pub mod edit;
pub(crate) mod effect;
pub(crate) mod enforcement;
pub(crate) mod excerpt;
pub mod governance;
pub(crate) mod guard;
pub mod index;
pub(crate) mod level;
pub(crate) mod likeness;
pub mod marks;
pub(crate) mod order;
pub mod origin;
pub(crate) mod parts;
pub mod patch;
pub(crate) mod policy;
pub(crate) mod record;
pub(crate) mod scan;
pub(crate) mod scope;
pub(crate) mod step;
pub(crate) mod tally;
pub(crate) mod touches;
pub(crate) mod vantage;
