//! Bundles: the headers up to a checkpoint and the selected content, in one file that is checked
//! and questioned with no ledger. An excerpt is a bundle that has only hashes of the records of
//! other agents and runs. `docs/format.md` gives the bytes.

mod catalogue;
mod chain;
mod check;
mod layout;
mod questions;
mod replay;
mod write;

pub(crate) use check::check;
pub(crate) use layout::{Version, trailer};
pub(crate) use questions::Bundle;
pub(crate) use write::write;

/// The next step for an export that fails its checks.
pub(crate) const GET_IT_AGAIN: &str = "get it again as binary; if that copy fails too, keep it unchanged, and ask the ledger's owner for a new export";
