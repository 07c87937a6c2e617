//! Mending a damaged ledger in place from a backup.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use deedbook_query::Snapshot;
use deedbook_sdk::lock_wait::{LockWait, holder_of};
use deedbook_store::{self as store, Halt, folder::WriterLock};
use serde::Serialize;

use super::{Progress, backup::Secrets};
use crate::{
    Error, Result,
    open::Folder,
    verify::{self, Anchors, Verdict},
};

/// Long enough for a command to end. A server does not end by itself.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

/// What a repair did, and how it left the ledger.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Repaired {
    /// The files that were replaced or rebuilt, from the ledger's folder.
    pub mended: Vec<String>,
    /// Why the ledger signs nothing, if it is halted.
    pub halted: Option<String>,
    /// The ledger's verification afterwards, which fails if the backup did not cover all damage.
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// Mends the ledger from `backup`, erases again what was erased, and verifies the result. Records
/// that came after the backup stay. The backup's passphrase is needed only for a lost pepper.
pub fn repair(
    ledger: &Folder,
    backup: &Folder,
    passphrase_file: Option<&Path>,
    progress: Progress,
) -> Result<Repaired> {
    if ledger.is_shared() {
        return Err(Error::invalid(format!("{} is a node of a cluster", ledger.path().display()))
            .then("restore the objects from the bucket's own backups"));
    }
    ledger.require_ledger()?;
    backup.require_ledger()?;
    let _writing = writer_lock(ledger)?;
    let disk = ledger.disk();
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let mut mended = store::repair(&disk, &backup.disk(), threads, progress)?;
    if store::has_lost_pepper(&ledger.history()?)?
        && Secrets::of_backup(backup, passphrase_file)?.put_pepper(ledger)?
    {
        mended.push(store::PEPPER_FILE.to_owned());
    }
    let verdict = verify::verify(disk.clone(), &Anchors::default(), progress)?;
    let history = ledger.history()?;
    let halt = Halt::read(&*disk, history.governance().log_key().name())?;
    Ok(Repaired { mended, halted: halt.map(|halt| halt.to_string()), verdict })
}

fn writer_lock(ledger: &Folder) -> Result<WriterLock> {
    let started = Instant::now();
    let mut wait = LockWait::new(ledger.writer_lock_path());
    while started.elapsed() < LOCK_TIMEOUT {
        if let Some(lock) = ledger.try_writer_lock()? {
            return Ok(lock);
        }
        wait.report();
        std::thread::sleep(Duration::from_millis(5));
    }
    let holder = holder_of(&ledger.writer_lock_path());
    Err(Error::unavailable(format!("{holder} is writing to {}", ledger.path().display()))
        .then("stop it for the repair; producers keep their records meanwhile"))
}
