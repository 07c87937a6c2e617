//! The one place that picks a folder, a cluster, a server or a bundle.
//!
//! A [`Folder`] is a ledger's own, or a node's of a cluster. Records go to its sink, or to a
//! server's. Answers come from a [`Source`].

#[cfg(feature = "cluster")]
mod cluster;
mod folder;
mod own_keys;
mod sink;
mod source;

pub use folder::Folder;
pub(crate) use folder::{CLUSTER_FILE, ServerLock};
pub(crate) use own_keys::own_key;
pub(crate) use sink::sink_of;
pub use source::Source;
