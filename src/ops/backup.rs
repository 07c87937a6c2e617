//! Copying a ledger, and making a working ledger from a copy.

use deedbook_proto::v1::SuccessionCause;
use deedbook_query::Snapshot;
use deedbook_sdk::keys::Identity;
use deedbook_store::{self as store, Halt, WITNESSED};
use serde::Serialize;

use super::{
    Progress,
    succession::{Succeeded, succeed},
};
use crate::{
    Error, Reason, Result,
    open::Folder,
    verify::{self, Anchors, Verdict},
};

/// Whether a backup holds the ledger's secret keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    /// It does, so that it can be restored by itself.
    Copied,
    /// It does not, as for an auditor's copy.
    LeftOut,
}

/// How a copy fared when it was verified.
#[derive(Debug)]
pub enum Verified<T> {
    /// It is sound.
    Passed(T),
    /// It is not, and stays as it is for inspection.
    Failed(Box<Verdict>),
}

/// A backup that was made and verified.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct BackedUp {
    /// Always true, as a failure is a verdict.
    pub ok: bool,
    /// How many records it holds.
    pub records: u64,
    /// Its folder.
    pub dir: String,
}

/// The origin under which a restored ledger goes on.
pub enum Origin {
    /// The old one. That is right only if no record was signed after the backup.
    Kept,
    /// A new one, with a record that any later history is lost.
    New {
        /// The key that signs that record.
        admin: Box<Identity>,
        /// Stays in the ledger for good.
        reason: String,
    },
}

/// A ledger that was made from a backup.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Restored {
    /// It goes on under its old origin.
    UnderOldOrigin {
        /// Always true, as a failure is a verdict.
        ok: bool,
        /// How many records it holds.
        records: u64,
    },
    /// A succession follows the backup's records.
    UnderNewOrigin(Succeeded),
}

/// Copies a ledger, live or not, and verifies the copy. The copy signs nothing until it is restored.
pub fn back_up(
    from: &Folder,
    to: &Folder,
    keys: Keys,
    progress: Progress,
) -> Result<Verified<BackedUp>> {
    let verdict = copy_and_verify(from, to, keys, progress)?;
    if !verdict.ok {
        return Ok(Verified::Failed(Box::new(verdict)));
    }
    let dir = to.path().display().to_string();
    Ok(Verified::Passed(BackedUp { ok: true, records: verdict.records, dir }))
}

/// Makes a working ledger in a new folder from a backup.
pub fn restore(
    backup: &Folder,
    to: &Folder,
    origin: Origin,
    progress: Progress,
) -> Result<Verified<Restored>> {
    let verdict = copy_and_verify(backup, to, Keys::Copied, progress)?;
    if !verdict.ok {
        return Ok(Verified::Failed(Box::new(verdict)));
    }
    let restored = match origin {
        Origin::Kept => {
            Halt::lift(&*to.disk())?;
            Restored::UnderOldOrigin { ok: true, records: verdict.records }
        }
        Origin::New { admin, reason } => {
            Restored::UnderNewOrigin(succeed(to, *admin, SuccessionCause::HistoryLost, &reason)?)
        }
    };
    Ok(Verified::Passed(restored))
}

fn require_new_folder(folder: &Folder) -> Result<()> {
    let place = folder.path().display();
    if folder.is_shared() {
        return Err(Error::invalid(format!("{place} is a node of a cluster"))
            .then("name a new folder, and then `deedbook migrate` that"));
    }
    if folder.has_ledger()? {
        return Err(
            Error::invalid(format!("{place} holds a ledger already")).then("name a new folder")
        );
    }
    Ok(())
}

fn copy_and_verify(from: &Folder, to: &Folder, keys: Keys, progress: Progress) -> Result<Verdict> {
    let before = from.history()?;
    let was_erasing = before.has_unfinished_erasure()?;
    require_new_folder(to)?;
    to.make_private()?;
    let source = from.disk();
    let copy = to.disk();
    let origin = before.governance().log_key().name();
    Halt::Backup.store(&*copy, origin)?;
    // Before the records, so that no cosignature is newer than they are.
    store::copy_folder(&*source, &*copy, WITNESSED)?;
    let other_folders: &[&str] = match keys {
        Keys::Copied => &["aside", "keys"],
        Keys::LeftOut => &["aside"],
    };
    store::copy_ledger(&source, &*copy, other_folders)?;
    let verdict = verify::verify(copy.clone(), &Anchors::default(), progress)?;
    if verdict.ok {
        return Ok(verdict);
    }
    let has_met_erasure = was_erasing
        || from.history()?.governance().last_erasure() != before.governance().last_erasure();
    if has_met_erasure && verify::verify(source, &Anchors::default(), progress)?.ok {
        store::remove_copy(&*copy)?;
        return Err(Error::unavailable("an erasure changed the ledger while it was being copied")
            .because(Reason::ErasureUnfinished));
    }
    Ok(verdict)
}
