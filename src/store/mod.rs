//! Segment files, which are the truth, and the indexes derived from them. See `docs/storage.md`.

mod admit;
mod audit;
mod backup;
mod batches;
mod bloom;
mod content;
mod create;
mod disk;
mod encode;
mod files;
mod frame;
mod growing;
mod history;
mod index_file;
mod journal;
mod local_disk;
mod open;
mod packing;
mod proofs;
mod purge;
mod replay;
mod sealed;
#[cfg(feature = "cluster")]
mod sealed_log;
pub(crate) mod secrets;
mod segment;
mod sequence;
mod table;
mod tail;
mod tip;
mod verify;
mod writer;

pub use admit::Admitted;
pub(crate) use backup::{copy_folder, copy_ledger, remove_copy};
pub(crate) use batches::{BatchEntry, SignedBatch};
pub use create::create;
pub(crate) use disk::found;
pub use disk::{Disk, DiskFile};
pub use history::History;
pub use local_disk::LocalDisk;
pub(crate) use local_disk::{create_private_folder, naming, sync_folder};
pub(crate) use open::check_format;
pub use open::exists;
#[cfg(feature = "cluster")]
pub(crate) use purge::MARKER as ERASED_MARKER;
pub use sequence::Stored;
pub(crate) use verify::{Checked, verify};
#[cfg(feature = "cluster")]
pub(crate) use writer::follow::Followed;
pub use writer::{Writer, WriterOptions};
