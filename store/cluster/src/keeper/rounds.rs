//! What a server repeats in the background: the keeper's work, and marking its checkpoint.

use std::{
    io,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
};

use deedbook_proto::{checkpoint::Checkpoint, error::Result};
use deedbook_query::Snapshot;
use deedbook_store::{
    ledger::Ledger,
    upkeep::{BurstWatch, Priority, Round, Schedule, Upkeep},
};

use crate::{
    Cluster,
    mark::{accounts_for, went_back},
};

/// The back-off is short, as a database that comes back waits only briefly for the nodes' marks.
const SCHEDULE: Schedule =
    Schedule { pause: Duration::from_millis(500), back_off_max: Duration::from_secs(2) };
const ERASURE_RETRIES: Schedule = Schedule { back_off_max: Duration::from_secs(32), ..SCHEDULE };
/// Litter stays this long, for the reads that were under way.
const GRACE_SECONDS: f64 = 3.0;

/// A server's threads for this work. Dropping it stops them, after the file in hand.
pub struct Keeper {
    upkeep: Upkeep,
    cluster: Arc<Cluster>,
    token: i64,
}

/// Spaces the tries at an erasure that keeps failing, as each opens the ledger again.
#[derive(Default)]
struct Tries {
    erasure: Option<u64>,
    count: u32,
    /// Only a keeper waits, so that each does the other work for a while.
    waiting_since: Option<Instant>,
}

impl Tries {
    fn may_start(&mut self, erasure: Option<u64>) -> bool {
        if self.erasure != erasure {
            *self = Self { erasure, ..Self::default() };
        }
        let wait = ERASURE_RETRIES.back_off(self.count + 1);
        self.count == 0 || self.waiting_since.get_or_insert_with(Instant::now).elapsed() >= wait
    }

    fn note_failure(&mut self) {
        (self.count, self.waiting_since) = (self.count.saturating_add(1), None);
    }
}

fn tend(
    cluster: &Cluster,
    ledger: &Ledger,
    tries: &mut Tries,
    should_packing_wait: bool,
) -> Result<Round> {
    ledger.catch_up()?;
    let history = ledger.history();
    // A halted database may lack commits that still need its litter.
    ledger.obstacle().map_or(Ok(()), Err)?;
    // Between tries the other work goes on, and so deletes what the erasure did replace.
    if tries.may_start(history.governance().last_erasure()) && history.has_unfinished_erasure()? {
        let is_finished = history.purge(&|| ledger.obstacle().is_none());
        // The writer may have been opened again meanwhile, and hold indexes from before.
        cluster.turns.epoch.fetch_add(1, SeqCst);
        is_finished.inspect_err(|_| tries.note_failure())?;
        return ledger.exclusively(|| Ok(Round::Done));
    }
    let swept = cluster.sweep(GRACE_SECONDS);
    if should_packing_wait {
        return Ok(swept.map(|()| Round::Done)?);
    }
    let has_more = history.pack_one()? | cluster.offload_one(&history)?;
    let has_more = cluster.offload_one(&history)? || has_more;
    swept?;
    Ok(if has_more { Round::HasMore } else { Round::Done })
}

/// Every node does this, so that the mark is compared with what each of them knows.
fn mark(cluster: &Cluster, ledger: &Ledger, marked: &mut Option<Checkpoint>) -> Result<Round> {
    if let Some(ahead) = cluster.advance_mark(&ledger.history(), ledger.obstacle(), marked)? {
        ledger.catch_up()?;
        let history = ledger.history();
        if !accounts_for(&history, &ahead)? {
            let origin = history.governance().log_key().name();
            return Err(ledger.halt(origin, went_back(&history, &ahead)));
        }
    }
    Ok(Round::Done)
}

impl Keeper {
    /// Starts the background work of a node's server.
    pub fn start(cluster: &Arc<Cluster>, ledger: &Arc<Ledger>) -> io::Result<Self> {
        let token = rand::random::<i64>();
        let mut keeper = Self { upkeep: Upkeep::default(), cluster: cluster.clone(), token };
        keeper.start_tending(ledger.clone())?;
        keeper.start_marking(ledger.clone())?;
        Ok(keeper)
    }

    fn start_tending(&mut self, ledger: Arc<Ledger>) -> io::Result<()> {
        let cluster = self.cluster.clone();
        let token = self.token;
        let mut bursts = BurstWatch::new(&ledger.history(), SCHEDULE);
        let mut tries = Tries::default();
        self.upkeep.repeat("packing and uploading", SCHEDULE, Priority::Usual, move |_| {
            let should_packing_wait = bursts.should_packing_wait(&ledger.history());
            let work = || tend(&cluster, &ledger, &mut tries, should_packing_wait);
            let outcome = cluster.as_keeper(token, false, work);
            // The fault may be this node's alone. Another takes over in the pause that follows.
            Ok(outcome.inspect_err(|_| cluster.resign(token))?.unwrap_or(Round::Done))
        })
    }

    fn start_marking(&mut self, ledger: Arc<Ledger>) -> io::Result<()> {
        let cluster = self.cluster.clone();
        let mut marked = None;
        self.upkeep.repeat("marking the checkpoint", SCHEDULE, Priority::Usual, move |_| {
            mark(&cluster, &ledger, &mut marked)
        })
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // First, or a round in hand would take the lease again.
        drop(std::mem::take(&mut self.upkeep));
        self.cluster.resign(self.token);
    }
}
