//! An operator's work on a ledger: typed requests in, typed results out, and nothing printed.

pub mod admin;
pub mod erasure;
