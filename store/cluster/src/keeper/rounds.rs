//! What a server repeats in the background: the keeper's work, and marking its checkpoint.

use std::{
    io,
    sync::{
        Arc,
        atomic::Ordering::SeqCst,
        mpsc::{self, RecvTimeoutError},
    },
    thread::JoinHandle,
    time::{Duration, Instant},
};

use deedbook_proto::{
    checkpoint::Checkpoint,
    error::{ErrorKind, Result},
};
use deedbook_query::Snapshot;
use deedbook_store::{History, ledger::Ledger};

use super::RENEW;
use crate::{
    Cluster,
    mark::{accounts_for, went_back},
};

const PAUSE: Duration = Duration::from_millis(500);
/// With more than this arriving in one pause, packing waits, but not past this many raw segments.
const BURST_RECORDS: u64 = 5_000;
const BACKLOG_SEGMENTS: usize = 32;
/// Litter stays this long, for the reads that were under way.
const GRACE_SECONDS: f64 = 3.0;

/// A server's threads for this work. Dropping it stops them, after the file in hand.
pub(crate) struct Keeper {
    stops: Vec<mpsc::Sender<()>>,
    threads: Vec<JoinHandle<()>>,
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
        let wait = PAUSE * (4 << self.count.min(4));
        self.count == 0 || self.waiting_since.get_or_insert_with(Instant::now).elapsed() >= wait
    }

    fn note_failure(&mut self) {
        (self.count, self.waiting_since) = (self.count.saturating_add(1), None);
    }
}

/// Says whether there is more to do.
fn tend(cluster: &Cluster, ledger: &Ledger, tries: &mut Tries, is_burst: bool) -> Result<bool> {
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
        return ledger.alone(|| Ok(false));
    }
    let swept = cluster.sweep(GRACE_SECONDS);
    if is_burst && history.unpacked()?.len() < BACKLOG_SEGMENTS {
        return Ok(swept.map(|()| false)?);
    }
    let has_more = history.pack_one()? | cluster.offload_one(&history)?;
    let has_more = cluster.offload_one(&history)? || has_more;
    Ok(swept.map(|()| has_more)?)
}

/// Every node does this, so that the mark is compared with what each of them knows. `marked` is
/// set only by reading it back, as another node's older mark may land after this one's.
fn mark(cluster: &Cluster, ledger: &Ledger, marked: &mut Option<Checkpoint>) -> Result<()> {
    let latest = |history: &History| history.checkpoint().map(|signed| signed.claim().clone());
    let history = ledger.history();
    let is_halted = ledger.obstacle().is_some_and(|error| error.kind() != ErrorKind::Unavailable);
    if latest(&history) == *marked || is_halted {
        return Ok(());
    }
    match cluster.mark()? {
        mark if mark == latest(&history) => *marked = mark,
        Some(mark) if !accounts_for(&history, &mark)? => {
            ledger.catch_up()?;
            let history = ledger.history();
            if !accounts_for(&history, &mark)? {
                let origin = history.governance().log_key().name();
                return Err(ledger.halt(origin, &went_back(&history, &mark)));
            }
        }
        // This asks nothing of the database, as it matters most when that has just gone.
        _ => cluster.put_mark(&history)?,
    }
    Ok(())
}

impl Keeper {
    pub fn start(cluster: &Arc<Cluster>, ledger: &Arc<Ledger>) -> io::Result<Self> {
        let token = rand::random::<i64>();
        let (stops, threads) = Default::default();
        let mut keeper = Self { stops, threads, cluster: cluster.clone(), token };

        let (held, mut size) = (ledger.clone(), ledger.history().size());
        let mut tries = Tries::default();
        keeper.repeat("packing and uploading", move |cluster| {
            let before = std::mem::replace(&mut size, held.history().size());
            let is_burst = size.saturating_sub(before) > BURST_RECORDS;
            let work = || tend(cluster, &held, &mut tries, is_burst);
            let outcome = cluster.as_keeper(token, false, work);
            // The fault may be this node's alone. Another takes over in the pause that follows.
            Ok(outcome.inspect_err(|_| cluster.resign(token))?.unwrap_or(false))
        })?;
        keeper.repeat("renewing the lease", move |cluster| {
            Ok(cluster.database.query(RENEW, &[&token]).map(|_| false)?)
        })?;
        let (held, mut marked) = (ledger.clone(), None);
        keeper.repeat("marking the checkpoint", move |cluster| {
            mark(cluster, &held, &mut marked).map(|()| false)
        })?;
        Ok(keeper)
    }

    /// `work` says whether to go on without a pause.
    fn repeat(
        &mut self,
        job: &'static str,
        mut work: impl FnMut(&Cluster) -> Result<bool> + Send + 'static,
    ) -> io::Result<()> {
        let ((stop, stopped), cluster) = (mpsc::channel(), self.cluster.clone());
        self.threads.push(std::thread::Builder::new().name("keeper".into()).spawn(move || {
            let (mut pause, mut is_failing) = (Duration::ZERO, false);
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let outcome = work(&cluster);
                if let (Err(error), false) = (&outcome, is_failing) {
                    tracing::warn!(%error, job, "background work is failing");
                }
                is_failing = outcome.is_err();
                pause = outcome.map_or(PAUSE * 4, |has_more| PAUSE * u32::from(!has_more));
            }
        })?);
        self.stops.push(stop);
        Ok(())
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.stops.clear();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
        self.cluster.resign(self.token);
    }
}

impl Cluster {
    /// For a writer that is closing, as its last commits may be in no mark yet.
    pub(crate) fn mark_on_closing(&self, ledger: &Ledger) {
        if let Err(error) = mark(self, ledger, &mut None) {
            tracing::warn!(%error, "could not put the last checkpoint in the object store");
        }
    }
}
