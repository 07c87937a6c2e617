//! One ledger: segment files, which are the truth, and all that is derived from them.
//!
//! Each module uses only those above it. `docs/storage.md` describes the files.
//!
//! | Module | Job |
//! |---|---|
//! | `disk` | Files by name: the seam to a folder, or to a disk that fails in tests |
//! | `log` | The bytes of a segment's log and content, and writing them durably |
//! | `index` | What is derived from one segment, in memory and in a file |
//! | `segment` | One segment's files and index, and the replay that reads it from its start |
//! | `history` | The ledger at one size: scans, content and proofs |
//! | `erasure` | Taking erased content out of the files |
//! | `audit` | Recomputing a whole ledger from its bytes |
//! | `writer` | Admitting, sequencing, storing and signing batches |
//! | `backup`, `repair` | Copying a ledger, and mending one from a copy |
//! | [`folder`] | A ledger's folder, and the right to write it |
//! | [`upkeep`] | The loop for background jobs |
//! | [`ledger`] | An open ledger: admission, the sequencer, lookups, gates and background jobs |

#![warn(missing_docs)]

mod audit;
mod backup;
mod carryover;
mod clock;
mod coordinator;
mod disk;
mod erasure;
pub mod fault;
pub mod folder;
mod halt;
mod history;
mod index;
pub mod ledger;
mod log;
pub mod metrics;
mod pepper;
mod repair;
pub mod secrets;
mod segment;
#[cfg(test)]
mod tests;
pub mod upkeep;
mod writer;

pub use audit::{Checked, verify};
pub use backup::{
    COPIED_FOLDERS, copy_ledger, finish_copy, has_room_for_copy, has_unfinished_copy, remove_copy,
    unmark_backup,
};
pub use coordinator::{Coordinator, Guard, Version};
pub use disk::{
    Disk, DiskFile,
    local::{LocalDisk, create_private_folder},
};
pub use erasure::{MARKER as ERASED_MARKER, recheck_erasures};
pub use halt::Halt;
pub use history::{
    History,
    batches::{BatchEntry, SignedBatch},
    log_view::{LogView, WITNESSED, latest_checkpoint},
    open::exists,
};
pub use pepper::{PEPPER_FILE, has_lost_pepper};
pub use repair::repair;
pub use writer::{
    Writer, WriterOptions, admit::Admitted, create::create, follow::Followed, sequence::Stored,
};
