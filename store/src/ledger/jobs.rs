//! A server's background jobs on a ledger that its folder holds: finishing erasures, packing sealed
//! segments, and listing them in the catalog.

use std::{io, sync::Arc, time::Duration};

use deedbook_proto::error::{ErrorKind, Result};

use super::{Ledger, catalog::Catalog};
use crate::upkeep::{BurstWatch, Priority, Round, Schedule, StopSignal, Upkeep};

const SCHEDULE: Schedule =
    Schedule { pause: Duration::from_millis(200), back_off_max: Duration::from_secs(30) };

impl Ledger {
    /// Starts the background jobs, which go on until the result is dropped. A ledger with a
    /// [`Coordinator`](crate::Coordinator) needs that one's jobs instead.
    pub fn start_upkeep(self: &Arc<Self>) -> io::Result<Upkeep> {
        let catalog = Catalog::open(&self.folder.path().join("catalog"));
        if let Some(checkpoint) = catalog.as_ref().and_then(Catalog::last_checkpoint) {
            // The error, if any, is now the ledger's obstacle.
            let _ = self.check_known(&self.history(), &checkpoint, "its catalog");
        }
        let ledger = self.clone();
        let erase = move |stop: &StopSignal| finish_erasures(&ledger, stop);
        let bursts = BurstWatch::new(&self.history(), SCHEDULE);
        let mut packer = Packer { ledger: self.clone(), catalog, bursts, packed_up_to: None };

        let mut upkeep = Upkeep::default();
        // At the usual priority, as someone is waiting for the content to be gone.
        upkeep.repeat("erasing", SCHEDULE, Priority::Usual, erase)?;
        upkeep.repeat("packing", SCHEDULE, Priority::Low, move |_| packer.round())?;
        Ok(upkeep)
    }
}

fn finish_erasures(ledger: &Ledger, stop: &StopSignal) -> Result<Round> {
    if !ledger.history().has_unfinished_erasure()? {
        return Ok(Round::Done);
    }
    let _rewriting = ledger.shared.rewriting.lock();
    // Recovery from a failed write waits for that lock, so this gives way to it.
    let may_go_on = || {
        !stop.is_raised() && ledger.obstacle().is_none_or(|error| error.kind() == ErrorKind::Halted)
    };
    if may_go_on() {
        let purged = ledger.history().purge(&may_go_on);
        purged.map_err(|error| error.at("erased content is hidden, but still in the files"))?;
    }
    Ok(Round::Done)
}

struct Packer {
    ledger: Arc<Ledger>,
    catalog: Option<Catalog>,
    bursts: BurstWatch,
    /// Every segment before this index is packed, and is in the catalog.
    packed_up_to: Option<u64>,
}

impl Packer {
    fn round(&mut self) -> Result<Round> {
        let history = self.ledger.history();
        let should_wait = self.bursts.should_packing_wait(&history);
        if self.ledger.obstacle().is_some() || self.packed_up_to == Some(history.tail_start()) {
            return Ok(Round::Done);
        }
        if let Some(catalog) = &self.catalog
            && let Err(error) = catalog.update(&history)
        {
            tracing::warn!(%error, "could not update the catalog");
        }
        if should_wait {
            return Ok(Round::Done);
        }
        let _rewriting = self.ledger.shared.rewriting.lock();
        // A writer that was reopened meanwhile has other open files.
        let history = self.ledger.history();
        if history.pack_one()? {
            return Ok(Round::HasMore);
        }
        self.packed_up_to = Some(history.tail_start());
        Ok(Round::Done)
    }
}
