//! Bundles: every header up to a checkpoint and the selected content, in one file that is checked
//! and questioned with no ledger. `docs/format.md` gives the bytes.

mod catalogue;
mod check;
mod layout;
mod questions;
mod write;

pub(crate) use check::check;
pub(crate) use layout::trailer;
pub(crate) use questions::Bundle;
pub(crate) use write::write;

/// The next step for an export that fails its checks.
pub(crate) const GET_IT_AGAIN: &str = "get it again as binary; if that copy fails too, keep it unchanged, and ask the ledger's owner for a new export";
