//! A ledger that is open for writing: many callers admit batches, and one thread commits them.

mod catalog;
mod coordination;
mod gatekeeper;
mod lookup;
mod sequencer;

mod upkeep;

use std::{
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc,
    },
    thread::JoinHandle,
};

use deedbook_proto::{
    Hash, Limits,
    checkpoint::SignedCheckpoint,
    error::{Error, ErrorKind, Result},
    v1::{AppendRequest, Receipt},
};
use deedbook_query::Snapshot;
use lru::LruCache;
use parking_lot::{Mutex, RwLock};
use sequencer::{Job, Sequencer, Slot};
use tokio::sync::oneshot;

use crate::{
    Admitted, History, Writer, WriterOptions,
    coordinator::Coordinator,
    folder::{Folder, WriterLock},
    metrics::Metrics,
    secrets,
};

pub use upkeep::{Upkeep, run_at_low_priority};

const KNOWN_ROOTS_MAX: NonZeroUsize = NonZeroUsize::new(4096).expect("not zero");

#[derive(Clone, Default)]
#[non_exhaustive]
pub struct LedgerOptions {
    pub limits: Limits,
    pub writer: WriterOptions,
}

/// What the sequencer publishes.
struct Shared {
    coordinator: Option<Arc<dyn Coordinator>>,
    /// The coordinator's commit that `history` has caught up with.
    commit_seen: Mutex<Option<i64>>,
    history: RwLock<Arc<History>>,
    obstacle: Mutex<Option<Error>>,
    /// Recent checkpoints, so that the one that a producer sends back costs no reads.
    known_roots: Mutex<LruCache<u64, Hash>>,
    metrics: Metrics,
    /// Held to pack a segment, to finish an erasure, or to reopen the writer: each stores files
    /// from what it has read of a sealed segment.
    rewriting: Mutex<()>,
}

pub struct Ledger {
    folder: Folder,
    limits: Limits,
    shared: Arc<Shared>,
    jobs: mpsc::Sender<Job>,
    queued: Arc<AtomicUsize>,
    sequencer: Arc<Slot>,
    thread: Mutex<Option<JoinHandle<()>>>,
    gatekeeper: gatekeeper::Gatekeeper,
}

fn closed() -> Error {
    Error::unavailable("the ledger is shutting down")
}

impl Ledger {
    /// A ledger that cannot be written to still opens for reading: see [`Ledger::obstacle`].
    pub fn open(folder: &Folder, lock: WriterLock, options: LedgerOptions) -> Result<Self> {
        folder.require_ledger()?;
        let coordinator = folder.coordinator()?.cloned();
        let writer = match &coordinator {
            Some(coordinator) => coordinator.open_writer(&options.writer)?,
            None => Writer::open(folder.disk(), options.writer.clone()),
        };
        let history = match &writer {
            Ok(writer) => writer.history().clone(),
            Err(_) => folder.history()?,
        };
        let shared = Arc::new(Shared {
            coordinator,
            commit_seen: Mutex::default(),
            history: RwLock::new(Arc::new(history)),
            obstacle: Mutex::new(None),
            known_roots: Mutex::new(LruCache::new(KNOWN_ROOTS_MAX)),
            metrics: Metrics::default(),
            rewriting: Mutex::default(),
        });
        let (jobs, queue) = mpsc::channel();
        let sequencer = Sequencer::new(folder, lock, options.writer, writer, shared.clone());
        let (sequencer, queued) = (Arc::new(Slot::new(Some(sequencer))), Arc::default());
        let (slot, count) = (sequencer.clone(), Arc::clone(&queued));
        let thread = std::thread::Builder::new().name("sequencer".into());
        let thread = Mutex::new(Some(thread.spawn(move || Sequencer::run(&slot, &queue, &count))?));
        Ok(Self {
            folder: folder.clone(),
            limits: options.limits,
            shared,
            jobs,
            queued,
            sequencer,
            thread,
            gatekeeper: Default::default(),
        })
    }

    /// After a close the job is dropped, and its reply with it.
    fn send(&self, job: Job) {
        self.queued.fetch_add(1, SeqCst);
        let _ = self.jobs.send(job);
    }

    /// The ledger with every record that has been acknowledged.
    pub fn history(&self) -> Arc<History> {
        self.shared.history.read().clone()
    }

    /// Why batches are not being stored, if they are not.
    pub fn obstacle(&self) -> Option<Error> {
        self.shared.obstacle.lock().clone()
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn metrics(&self) -> &Metrics {
        &self.shared.metrics
    }

    /// Checks the batch on this thread and queues it. Batches are stored in the order of these
    /// calls, and the future gives the receipt once the records are durable.
    pub fn append(&self, request: AppendRequest) -> impl Future<Output = Result<Receipt>> + use<> {
        self.submit(request, false)
    }

    /// For a caller that sends nothing more until it has the receipt. While the ledger is calm, the
    /// commit runs on this thread, as waking two threads would take as long as the sync.
    pub fn append_alone(
        &self,
        request: AppendRequest,
    ) -> impl Future<Output = Result<Receipt>> + use<> {
        self.submit(request, true)
    }

    fn submit(
        &self,
        request: AppendRequest,
        may_commit: bool,
    ) -> impl Future<Output = Result<Receipt>> + use<> {
        let (reply, receipt) = oneshot::channel();
        match self.admit(request) {
            Ok(admitted) => {
                let mut slot = may_commit.then(|| self.sequencer.try_lock()).flatten();
                match slot.as_deref_mut().and_then(Option::as_mut) {
                    Some(idle) if idle.is_calm() && self.queued.load(SeqCst) == 0 => {
                        idle.commit(&[admitted], vec![reply])
                    }
                    _ => self.send(Job::Append(admitted, reply)),
                }
            }
            Err(error) => drop(reply.send(Err(self.shared.count_refusal(error)))),
        }
        async { receipt.await.unwrap_or_else(|_| Err(closed())) }
    }

    fn admit(&self, request: AppendRequest) -> Result<Admitted> {
        let batch = request.batch.ok_or_else(|| Error::invalid("the request holds no batch"))?;
        self.catch_up_for(&batch, &request.known_checkpoint)?;
        let history = self.history();
        // A ledger that went back may not know the key, and should still learn that it went back.
        self.check_known(&history, &request.known_checkpoint, "a producer")?;
        let admitted =
            Admitted::check(batch, history.governance(), &self.limits).map_err(|error| {
                // The key may be enrolled in the part that is lost, so the producer must keep its batch.
                let is_unknown = error.kind() == ErrorKind::Unauthenticated;
                self.obstacle().filter(|_| is_unknown).unwrap_or(error)
            })?;
        admitted.governance().try_for_each(|header| self.check_level_change(header))?;
        Ok(admitted)
    }

    /// Stops the ledger if `holder` has a checkpoint that it signed and no longer contains.
    fn check_known(&self, history: &History, text: &str, holder: &str) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        let known: SignedCheckpoint =
            text.parse().map_err(|error| Error::invalid(format!("known_checkpoint: {error}")))?;
        let (claim, governance) = (known.claim(), history.governance());
        if self.shared.known_roots.lock().get(&claim.size) == Some(&claim.root) {
            return Ok(());
        }
        // Only the key of that size counts, so a retired key cannot stop the ledger.
        let is_ours = claim.origin == governance.log_key().name()
            && known.verify(governance.log_key_at(claim.size)).is_ok();
        if !is_ours {
            return Ok(());
        }
        if history.contains(claim)? {
            self.shared.known_roots.lock().put(claim.size, claim.root);
            return Ok(());
        }
        let (size, held) = (claim.size, history.size());
        Err(self.halt(&claim.origin, &format!(
            "{holder} holds its checkpoint of {size} records, which its {held} records do not contain"
        )))
    }

    /// Signs nothing that is queued after this, until a succession. Returns the error to give.
    pub fn halt(&self, origin: &str, reason: &str) -> Error {
        self.send(Job::Halt { origin: origin.to_owned(), reason: reason.to_owned() });
        let error = secrets::history_lost(reason);
        *self.shared.obstacle.lock() = Some(error.clone());
        error
    }

    /// Stores what is queued and the demotions that are due, then lets go of the folder.
    pub fn close(&self) {
        if self.thread.lock().is_some() {
            self.demote();
            if let Some(coordinator) = &self.shared.coordinator {
                coordinator.before_closing(self);
            }
        }
        self.send(Job::Close);
        if let Some(thread) = self.thread.lock().take() {
            let _ = thread.join();
        }
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn count_refusal(&self, error: Error) -> Error {
        let cause = format!("{:?}", error.kind()).to_lowercase();
        self.metrics.refused.get_or_create(&[("cause", cause)]).inc();
        error
    }
}
