//! The work that one node at a time does for all: packing, uploading, erasing and deleting.
//!
//! The keeper holds a lease. The lease's clock decides only when another node takes over: a commit
//! of a keeper that has been replaced is refused, however late it comes.

use std::{
    io,
    sync::{
        Arc,
        atomic::Ordering::SeqCst,
        mpsc::{self, RecvTimeoutError},
    },
    thread::JoinHandle,
    time::Duration,
};

use bytes::Bytes;
use deedbook_proto::checkpoint::Checkpoint;
use deedbook_query::Snapshot;

use super::{
    Cluster,
    disk::segment_of,
    node::{accounts_for, went_back},
    objects::Object,
};
use crate::{ErrorKind, Result, ledger::Ledger, store::History};

const PAUSE: Duration = Duration::from_millis(500);
/// With more than this arriving in one pause, packing waits, but not past this many raw segments.
const BURST_RECORDS: u64 = 5_000;
const BACKLOG_SEGMENTS: usize = 32;
/// Litter stays this long, for the reads that were under way.
const GRACE_SECONDS: f64 = 3.0;

const CLAIM: &str = "update head set keeper = $1, kept = now()
    where keeper = $1 or $2 or kept < now() - interval '8 s' returning 1";
const RENEW: &str = "update head set kept = now() where keeper = $1";
const RESIGN: &str = "update head set kept = '-infinity' where keeper = $1";
const ANNOUNCE: &str = "insert into litter values ($1, true) on conflict do nothing";
const LITTER: &str = "select id, is_object from litter, head
    where keeper = $1 and since <= now() - make_interval(secs => $2) order by is_object";
const FORGET: &str =
    "with gone as (delete from chunks where file = $1) delete from litter where id = $1";

impl Cluster {
    /// `None` if another node is the keeper, unless this one `insists`.
    fn as_keeper<T>(
        &self,
        token: i64,
        insists: bool,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        if self.database.query(CLAIM, &[&token, &insists])?.is_empty() {
            return Ok(None);
        }
        self.pull()?;
        *self.turns.keeper.lock() = Some((std::thread::current().id(), token));
        let outcome = work();
        *self.turns.keeper.lock() = None;
        outcome.map(Some)
    }

    /// Takes over as the keeper for as long as `work` runs on this thread.
    pub fn keep<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (token, (stop, stopped)) = (rand::random::<i64>(), mpsc::channel::<()>());
        let outcome = std::thread::scope(|scope| {
            scope.spawn(move || {
                while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                    let _ = self.database.query(RENEW, &[&token]);
                }
            });
            let _stop = stop;
            self.as_keeper(token, true, work)
        });
        let _ = self.database.query(RESIGN, &[&token]);
        outcome?.ok_or_else(|| crate::Error::damaged("the table `head` is empty"))
    }

    /// The object is litter until a commit gives it to a file, so a crash leaves nothing behind.
    pub(super) fn upload(&self, bytes: Bytes) -> io::Result<Object> {
        let id: i64 = rand::random();
        self.database.query(ANNOUNCE, &[&id])?;
        let uploaded = self.objects.upload(id, bytes);
        // Again, as the next keeper may have swept while this one stood still.
        self.database.query(ANNOUNCE, &[&id]).and(uploaded)
    }

    /// Moves one sealed log, index or packed file to the object store, and says whether there was
    /// one. Raw content goes there when it is packed. Only a keeper may call this.
    pub fn offload_one(&self, history: &History) -> Result<bool> {
        let is_due = |name: &str| {
            segment_of(name).is_some_and(|first| first < history.tail_start())
                && !name.ends_with(".content")
        };
        let Some(file) = self.in_database().into_iter().find(|file| is_due(&file.name)) else {
            return Ok(false);
        };
        let bytes = Bytes::from(self.read_whole(&file)?);
        if let Some(first) = segment_of(&file.name).filter(|_| file.name.ends_with(".log")) {
            // So the hashes that every cached block is held to are of bytes that the tree has.
            history.check_sealed_log(first, &bytes)?;
        }
        let object = self.upload(bytes)?;
        self.in_turn(|| {
            if self.file(&file.name).is_ok_and(|now| Arc::ptr_eq(&now, &file)) {
                self.moved(&file, object);
                self.note_change(&file.name);
            }
            Ok(())
        })?;
        Ok(true)
    }

    /// Deletes what has been no file's for `seconds`. Only a keeper may call this.
    pub fn sweep(&self, seconds: f64) -> io::Result<()> {
        let litter = || self.database.query(LITTER, &[&self.keeper(), &seconds]);
        if litter()?.is_empty() {
            return Ok(());
        }
        // In a turn, by when a commit whose outcome this node never heard has ended either way.
        for row in self.in_turn(litter)? {
            let id: i64 = row.get(0);
            if row.get(1) {
                self.objects.delete(id)?;
            }
            self.database.query(FORGET, &[&id])?;
        }
        Ok(())
    }
}

/// A server's threads for this work. Dropping it stops them, after the file in hand.
pub(crate) struct Keeper {
    stops: Vec<mpsc::Sender<()>>,
    threads: Vec<JoinHandle<()>>,
    cluster: Arc<Cluster>,
    token: i64,
}

/// Says whether there is more to do.
fn tend(cluster: &Cluster, ledger: &Ledger, is_burst: bool) -> Result<bool> {
    ledger.catch_up()?;
    let history = ledger.history();
    // A halted database may lack commits that still need its litter.
    if ledger.obstacle().is_some() {
        return Ok(false);
    }
    if history.has_unfinished_erasure()? {
        let is_finished = history.purge(&|| ledger.obstacle().is_none());
        // The writer may have been opened again meanwhile, and hold indexes from before.
        cluster.turns.epoch.fetch_add(1, SeqCst);
        return is_finished.and_then(|_| ledger.alone(|| Ok(false)));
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
        keeper.repeat("packing and uploading", move |cluster| {
            let before = std::mem::replace(&mut size, held.history().size());
            let work = || tend(cluster, &held, size.saturating_sub(before) > BURST_RECORDS);
            Ok(cluster.as_keeper(token, false, work)?.unwrap_or(false))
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
        let _ = self.cluster.database.query(RESIGN, &[&self.token]);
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
