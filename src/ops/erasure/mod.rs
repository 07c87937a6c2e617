//! Carrying out an erasure: its records, then the ledger's files, then this machine's spool.

mod spool;

use std::time::{Duration, Instant};

use deedbook_proto::{stream::Draft, v1::governance::Body};
use deedbook_query::{
    Query,
    erasure::{ErasurePlan, ErasureRow, Selector},
};
use deedbook_sdk::input;
use deedbook_store::{Writer, WriterOptions};

use crate::{
    Error, Reason, Result,
    open::{Folder, Source},
};

pub(crate) use spool::{Swept, sweep_spool};

/// Each of a large erasure's records repeats the reason, and all must fit one batch.
const REASON_BYTES_MAX: usize = 2048;
const PATIENCE: Duration = Duration::from_secs(600);
const PAUSE: Duration = Duration::from_millis(100);

/// A reason is permanent, so it must not hold what is being erased.
pub(crate) fn check_reason(selector: &Selector, reason: &str) -> Result<()> {
    if reason.len() > REASON_BYTES_MAX {
        return Err(input::too_large("reason", REASON_BYTES_MAX as u64));
    }
    match selector.is_repeated_in(reason) {
        true => Err(Error::invalid(
            "the reason repeats what is to be erased, and is itself never erased",
        )
        .then("give a ticket's number instead")),
        false => Ok(()),
    }
}

/// The records that carry out a plan. Send them in one batch, so that all are stored or none.
pub fn drafts(plan: &ErasurePlan, reason: &str) -> Result<Vec<Draft>> {
    let bodies = plan.bodies().ok_or_else(|| Error::unavailable("the plan is malformed"))?;
    Ok(bodies
        .into_iter()
        .map(|body| Draft::governance(Body::Erasure(body), reason.trim()))
        .collect())
}

fn wait_until(mut is_finished: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    let mut wait = || {
        while !is_finished()? {
            if started.elapsed() > PATIENCE {
                return Err(Error::unavailable("the server has not finished; see its log"));
            }
            std::thread::sleep(PAUSE);
        }
        Ok(())
    };
    wait().map_err(|error| {
        error
            .at("the content is hidden, but may still be in the ledger's files")
            .because(Reason::ErasureUnfinished)
    })
}

/// Returns once no erased content is left in the folder's ledger. A server that holds the folder
/// does the work by itself.
pub(crate) fn finish_in(folder: &Folder) -> Result<()> {
    let history = folder.history()?;
    wait_until(|| {
        // A cluster's node learns here of what the keeper has done.
        folder.require_ledger()?;
        if !history.has_unfinished_erasure()? {
            return Ok(true);
        }
        let Some(_lock) = folder.try_writer_lock()? else { return Ok(false) };
        if let Some(coordinator) = folder.coordinator()? {
            return coordinator.finish_erasures();
        }
        Writer::open(folder.disk(), WriterOptions::default())?.finish_erasures().map(|()| true)
    })
}

/// Returns once a server says that it has finished the erasures that it has now.
pub(crate) fn wait_for(server: &Source) -> Result<()> {
    let mut first_size = None;
    wait_until(|| {
        let erasures = server.pages::<ErasureRow>(&Query::default()).collect()?;
        let size = *first_size.get_or_insert(erasures.ledger_size);
        Ok(erasures.rows.iter().all(|row| row.index >= size || row.finished != Some(false)))
    })
}
