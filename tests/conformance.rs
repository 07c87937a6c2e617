//! The storage conformance suite on a folder, and on its twin in memory.

use std::sync::Arc;

use deedbook_store::{Disk, LocalDisk};
use tempfile::TempDir;

use crate::support::{conformance::conformance, world::Medium};

impl Medium for TempDir {
    fn fresh() -> Self {
        Self::new().unwrap()
    }

    fn shared(&self) -> Arc<dyn Disk> {
        LocalDisk::at(self.path())
    }
}

conformance!(on_a_folder: tempfile::TempDir);
conformance!(in_memory: crate::support::faulty_disk::FaultyDisk);
