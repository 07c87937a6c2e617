//! Mending a damaged ledger in place from a backup.
//!
//! Only what the backup covers is replaced, so later records stay. Each file is replaced whole or
//! not at all, and after a crash the repair can be run again.

mod content;
mod logs;

use std::sync::Arc;

use deedbook_proto::error::{Error, ErrorKind, Result};

use crate::{
    audit::verify,
    disk::Disk,
    erasure::recheck_erasures,
    halt::Halt,
    history::History,
    log::{
        journal,
        names::{SEGMENTS, numbered},
    },
    writer::{Writer, WriterOptions},
};

/// Mends what the backup can mend, finishes every erasure again, and returns the files that it
/// changed. Damage that the backup does not cover stays, so verify the ledger afterwards.
///
/// The caller must hold the right to write. `progress` hears of the backup's verification.
pub fn repair(
    ledger: &Arc<dyn Disk>,
    backup: &Arc<dyn Disk>,
    threads: usize,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<Vec<String>> {
    let checked = verify(backup.clone(), threads, progress)?;
    let saved = match (checked.history, checked.fault) {
        (Some(saved), None) => saved,
        (_, fault) => {
            let what = fault.map_or("fails".to_owned(), |fault| fault.after("fails"));
            return Err(Error::invalid(format!("the backup {what}")).then("name another backup"));
        }
    };
    if let Some(&tail) = numbered(&**ledger, SEGMENTS, ".log")?.last() {
        journal::redo(&**ledger, tail)?;
    }

    let differences = logs::compare(ledger, backup)?;
    let origin = saved.governance.log_key().name();
    if differences.has_lost_its_end && Halt::read(&**ledger, origin)?.is_none() {
        // Or it could sign other records under sizes that it has signed before.
        let evidence = "its end was put back from a backup, and later records may be lost".into();
        Halt::HistoryLost { evidence }.store(&**ledger, origin)?;
    }
    let mut mended = differences.mend(ledger, backup)?;
    let mut history = History::open(ledger.clone())?;
    // An erasure record may be among the lost, and the backup may hold what it erased.
    if history.fault_in_governance()?.is_some() {
        return Ok(mended);
    }
    history.halt_if_erasure_is_lost()?;
    mended.extend(content::mend(&history, saved.files())?);

    recheck_erasures(&**ledger)?;
    let opened = Writer::open(ledger.clone(), WriterOptions::default());
    match opened.and_then(|mut writer| writer.finish_erasures()) {
        Err(error) if error.kind() != ErrorKind::Damaged => Err(error),
        _ => Ok(mended),
    }
}
