//! Recording what a command's processes really did, as the kernel saw it.
//!
//! `exec` starts an [`Observer`], which is a process of its own so that it can outlive the command.
//! There, [`serve`] traces the tree, gives each effect to an action, and stores the records.

mod announcement;
mod attribution;
mod effects;
mod matching;
mod observer;
mod records;
mod service;
mod state_files;
mod summary;

pub(crate) use announcement::{announce, is_observed};
pub use deedbook_observe::Reads;
pub(crate) use observer::Observer;
pub use observer::Observing;
pub(crate) use records::resource_lists;
pub use service::serve;
