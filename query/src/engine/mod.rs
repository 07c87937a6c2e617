//! Reading a ledger: the seam to storage, a reader's view of it, filters and pages.

pub(crate) mod action;
pub(crate) mod age;
pub(crate) mod chronology;
pub(crate) mod citations;
mod commit;
pub(crate) mod completeness;
pub(crate) mod criteria;
pub(crate) mod erased;
pub(crate) mod filter;
pub(crate) mod hidden;
pub(crate) mod incident;
pub(crate) mod masked;
mod origins;
pub(crate) mod page;
pub(crate) mod pager;
pub(crate) mod parameters;
mod prefix;
pub(crate) mod query;
pub(crate) mod run_choice;
pub(crate) mod snapshot;
mod status;
pub(crate) mod unreconciled;
pub(crate) mod unrecorded;
pub(crate) mod view;
pub(crate) mod withheld;
