//! Moving a ledger into a cluster, and out of one.

use deedbook_proto::LedgerId;
use deedbook_query::Snapshot;
use serde::Serialize;

use super::Progress;
use crate::{Error, Result, open::Folder};

/// A move between two folders, of which at least one is a node of a cluster.
pub struct Migration<'a> {
    from: &'a Folder,
    to: &'a Folder,
    ledger: LedgerId,
}

/// A ledger that was moved and verified.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Migrated {
    /// Always true, as a failure is an error.
    pub ok: bool,
    /// The folder in which it goes on.
    pub dir: String,
    /// The ledger's id.
    pub ledger: String,
    /// How many records it holds.
    pub records: u64,
    /// The root of their tree, in hexadecimal.
    pub root: String,
    /// How many files were copied.
    pub copied_files: usize,
    /// How many an interrupted move had copied already.
    pub kept_files: usize,
}

impl<'a> Migration<'a> {
    /// Checks that there is a ledger to move, and a cluster at one end.
    pub fn prepare(from: &'a Folder, to: &'a Folder) -> Result<Self> {
        let ledger = from.history()?.governance().ledger();
        if !from.is_shared() && !to.is_shared() {
            let message = format!(
                "neither {} nor {} has a cluster.toml",
                from.path().display(),
                to.path().display()
            );
            return Err(Error::invalid(message).then(
                "write one into the node's folder first; to move a folder, stop it and use `mv`",
            ));
        }
        Ok(Self { from, to, ledger })
    }

    /// Stops the old ledger for good, and moves it. After an interruption, run it again.
    pub fn run(self, progress: Progress) -> Result<Migrated> {
        let moved = deedbook_cluster::migrate(self.from, self.to, progress)?;
        Ok(Migrated {
            ok: true,
            dir: self.to.path().display().to_string(),
            ledger: self.ledger.to_string(),
            records: moved.checkpoint.size,
            root: hex::encode(moved.checkpoint.root),
            copied_files: moved.copied_files,
            kept_files: moved.kept_files,
        })
    }
}
