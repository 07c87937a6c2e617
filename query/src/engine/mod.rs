//! Reading a ledger: the seam to storage, a reader's view of it, filters and pages.

pub(crate) mod action;
pub(crate) mod citations;
pub(crate) mod completeness;
pub(crate) mod criteria;
pub(crate) mod erased;
pub(crate) mod filter;
pub(crate) mod incident;
pub(crate) mod page;
pub(crate) mod pager;
pub(crate) mod parameters;
pub(crate) mod query;
pub(crate) mod snapshot;
mod status;
pub(crate) mod unrecorded;
pub(crate) mod view;
pub(crate) mod withheld;
