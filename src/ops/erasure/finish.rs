//! Seeing that erased content has left the ledger's files.

use std::time::{Duration, Instant};

use deedbook_query::{Query, erasure::ErasureRow};
use deedbook_sdk::lock_wait::LockWait;
use deedbook_store::{Writer, WriterOptions};

use crate::{
    Error, Reason, Result,
    open::{Folder, Location, Source},
    ops::operator::Operator,
};

const TIMEOUT: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Returns once every erasure that is on record now is finished.
pub(super) fn wait(operator: &Operator) -> Result<()> {
    let outcome = match operator.location() {
        Location::Server(_) => wait_for_server(&operator.source()?),
        location => finish_in_folder(&location.folder()?),
    };
    outcome.map_err(|error| {
        error
            .at("the content is hidden, but may still be in the ledger's files")
            .because(Reason::ErasureUnfinished)
    })
}

/// Sets aside the torn write that a crash may have left, so that a plan sees it. A writer that is
/// at work has done so already.
pub fn recover(operator: &Operator) -> Result<()> {
    if matches!(operator.location(), Location::Server(_)) {
        return Ok(());
    }
    let folder = operator.location().folder()?;
    folder.require_ledger()?;
    if !folder.is_shared()
        && let Some(_held) = folder.try_writer_lock()?
    {
        Writer::open(folder.disk(), WriterOptions::default())?;
    }
    Ok(())
}

/// Makes finished erasures unfinished again if a file that was put back holds their content.
pub(super) fn reopen_if_content_returned(operator: &Operator) -> Result<()> {
    if matches!(operator.location(), Location::Server(_)) {
        return Ok(());
    }
    let folder = operator.location().folder()?;
    if !folder.is_shared() && folder.history()?.find_returned_content()?.is_some() {
        deedbook_store::recheck_erasures(&*folder.disk())?;
    }
    Ok(())
}

fn poll(mut is_finished: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !is_finished()? {
        if started.elapsed() > TIMEOUT {
            return Err(Error::unavailable("the server has not finished; see its log"));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

/// Rewrites the folder's files, or waits while a server that holds the folder does.
fn finish_in_folder(folder: &Folder) -> Result<()> {
    let history = folder.history()?;
    let mut wait = LockWait::new(folder.writer_lock_path());
    poll(|| {
        // A cluster's node learns here of what the other nodes have done.
        folder.require_ledger()?;
        if !history.has_unfinished_erasure()? {
            return Ok(true);
        }
        let Some(lock) = folder.try_writer_lock()? else {
            wait.report();
            return Ok(false);
        };
        folder.finish_erasures(&lock)
    })
}

fn wait_for_server(server: &Source) -> Result<()> {
    let mut first_size = None;
    poll(|| {
        let erasures = server.pages::<ErasureRow>(&Query::default()).collect()?;
        let size = *first_size.get_or_insert(erasures.ledger_size);
        Ok(erasures.rows.iter().all(|row| row.index >= size || row.finished != Some(false)))
    })
}
