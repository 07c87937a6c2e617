//! What is derived from one segment so that scans need not read it. All of it can be rebuilt.

pub(crate) mod bloom;
pub(crate) mod growing;
pub(crate) mod layout;
pub(crate) mod sealed;
pub(crate) mod table;
