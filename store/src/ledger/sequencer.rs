//! The thread that owns the writer: all that queued during one sync shares the next.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use deedbook_proto::{
    error::{ErrorKind, Result},
    v1::Receipt,
};
use deedbook_query::Snapshot;
use tokio::sync::oneshot;

use super::Shared;
use crate::{
    Admitted, Stored, Writer, WriterOptions,
    folder::{Folder, WriterLock},
};

/// How long to wait between attempts to recover from a failed write.
const RECOVERY_PAUSE: Duration = Duration::from_millis(500);
/// A tail this long is sealed on closing, so that the next command opens quickly.
const SEALED_ON_CLOSE: usize = 4096;

const IDLE_AFTER: Duration = Duration::from_secs(5);
/// After a commit of more than a few batches, the next waits about as long as checking that many
/// signatures takes. Otherwise syncs and checkpoints take the time that the checks need.
const GATHERING_PER_BATCH: Duration = Duration::from_micros(25);
const FEW_BATCHES: usize = 4;
const QUICK_COMMIT: Duration = Duration::from_millis(1);

/// Empty once the ledger is closed.
pub(super) type Slot = parking_lot::Mutex<Option<Sequencer>>;
type Reply = oneshot::Sender<Result<Receipt>>;

pub(super) enum Job {
    Append(Admitted, Reply),
    Halt { origin: String, reason: String },
    Close,
}

pub(super) struct Sequencer {
    folder: Folder,
    options: WriterOptions,
    writer: Result<Writer>,
    opened: Instant,
    committed: Instant,
    is_calm: bool,
    /// An origin and a reason that the disk has yet to take.
    halt: Option<(String, String)>,
    shared: Arc<Shared>,

    _lock: WriterLock,
}

impl Sequencer {
    pub fn new(
        folder: &Folder,
        lock: WriterLock,
        options: WriterOptions,
        writer: Result<Writer>,
        shared: Arc<Shared>,
    ) -> Self {
        let (folder, opened) = (folder.clone(), Instant::now());
        let sequencer = Self {
            folder,
            options,
            writer,
            opened,
            committed: opened,
            is_calm: false,
            halt: None,
            shared,
            _lock: lock,
        };
        sequencer.publish();
        sequencer
    }

    /// `queued` counts the jobs that were sent and are not done.
    pub fn run(slot: &Slot, queue: &Receiver<Job>, queued: &AtomicUsize) {
        let (mut is_closing, mut gathering) = (false, Duration::ZERO);
        let coordinator =
            slot.lock().as_ref().and_then(|sequencer| sequencer.shared.coordinator.clone());
        while !is_closing {
            std::thread::sleep(gathering);
            let first = queue.recv_timeout(RECOVERY_PAUSE);
            is_closing = matches!(first, Err(RecvTimeoutError::Disconnected));
            let _local = coordinator.as_ref().map(|coordinator| coordinator.lock_locally());
            let Some(sequencer) = &mut *slot.lock() else { return };
            let (mut batches, mut replies, mut jobs) = (Vec::new(), Vec::new(), 0);
            for job in first.into_iter().chain(queue.try_iter()) {
                jobs += 1;
                match job {
                    Job::Append(batch, reply) => {
                        batches.push(batch);
                        replies.push(reply);
                    }
                    Job::Halt { origin, reason } => sequencer.halt = Some((origin, reason)),
                    Job::Close => is_closing = true,
                }
            }
            sequencer.recover();
            sequencer.apply_halt();
            sequencer.commit(&batches, replies);
            gathering =
                GATHERING_PER_BATCH * batches.len().saturating_sub(FEW_BATCHES).min(64) as u32;
            queued.fetch_sub(jobs, SeqCst);
            if let (Ok(writer), true) =
                (&mut sequencer.writer, sequencer.committed.elapsed() > IDLE_AFTER)
            {
                // A failure is now the writer's, and is recovered from like any other.
                let _ = writer.rest();
            }
        }
        slot.lock().take().iter_mut().for_each(Self::tidy);
    }

    /// Whether commits come one at a time, and the disk is quick.
    pub fn is_calm(&self) -> bool {
        self.is_calm && self.halt.is_none() && !self.is_shared()
    }

    fn is_shared(&self) -> bool {
        self.shared.coordinator.is_some()
    }

    pub fn catch_up(&mut self) -> Result<()> {
        (self.write(true, |_| ()), self.publish()).0
    }

    /// Catches up, and does what another node left undone: signing a commit, or sealing for an erasure.
    pub fn commit_nothing(&mut self) -> Result<()> {
        (self.write(false, |writer| drop(writer.seal_erased())), self.publish()).0
    }

    /// In a cluster, `work` runs in this node's turn. A node that `is_idle` only catches up.
    fn write<T: Default>(
        &mut self,
        is_idle: bool,
        mut work: impl FnMut(&mut Writer) -> T,
    ) -> Result<T> {
        if let Some(coordinator) = &self.shared.coordinator {
            let mut outcome = T::default();
            if is_idle && self.halt.is_none() {
                coordinator.catch_up(&mut self.writer)?;
            } else {
                coordinator.write(&mut self.writer, &mut |writer| {
                    apply_halt(writer, &mut self.halt);
                    outcome = work(writer);
                })?;
            }
            return Ok(outcome);
        }
        self.writer.as_mut().map(work).map_err(|error| error.clone())
    }

    /// Damage does not mend by itself, but a full disk may.
    fn recover(&mut self) {
        let is_broken = match &self.writer {
            Ok(writer) => writer.has_failed(),
            Err(error) => matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Inaccessible),
        };
        if is_broken
            && !self.is_shared()
            && self.opened.elapsed() >= RECOVERY_PAUSE
            && let Some(_alone) = self.shared.rewriting.try_lock()
        {
            self.writer = Writer::open(self.folder.disk(), self.options.clone());
            self.opened = Instant::now();
            self.publish();
        }
    }

    fn apply_halt(&mut self) {
        if let (false, Ok(writer)) = (self.is_shared(), &mut self.writer) {
            apply_halt(writer, &mut self.halt);
        }
    }

    pub fn commit(&mut self, batches: &[Admitted], replies: Vec<Reply>) {
        let started = Instant::now();
        let answers = self.write(batches.is_empty(), |writer| {
            let answers = writer.commit(batches);
            // A failure is now the writer's, and is recovered from like any other.
            let _ = writer.seal_erased();
            answers
        });
        let answers = answers.unwrap_or_else(|error| vec![Err(error); batches.len()]);
        // Before any receipt, so that an acknowledged record is visible to the next query.
        let checkpoint = self.publish();
        if !batches.is_empty() {
            (self.committed, self.is_calm) =
                (Instant::now(), batches.len() == 1 && started.elapsed() < QUICK_COMMIT);
            self.shared.metrics.commit_seconds.observe(started.elapsed().as_secs_f64());
        }
        for (answer, reply) in answers.into_iter().zip(replies) {
            let receipt = answer.map(|Stored { indexes, new_records, late }| {
                self.shared.metrics.appended.inc_by(new_records.into());
                Receipt { indexes, new_records, late, checkpoint: checkpoint.clone() }
            });
            // A producer that has gone will send again.
            let _ = reply.send(receipt.map_err(|error| self.shared.count_refusal(error)));
        }
    }

    /// For the ledger's own records, which wait for no queue.
    pub fn commit_own(&mut self, batch: Admitted) -> Result<Receipt> {
        let (reply, mut receipt) = oneshot::channel();
        self.apply_halt();
        self.commit(&[batch], vec![reply]);
        receipt.try_recv().map_err(deedbook_proto::error::Error::unavailable)?
    }

    /// Returns the latest checkpoint's text.
    fn publish(&self) -> String {
        let shared = &self.shared;
        let obstacle =
            self.writer.as_ref().map_or_else(|error| Some(error.clone()), Writer::obstacle);
        shared.metrics.ready.set(obstacle.is_none().into());
        match (std::mem::replace(&mut *shared.obstacle.lock(), obstacle.clone()), obstacle) {
            (None, Some(error)) => tracing::error!(%error, "batches are not being stored"),
            (Some(_), None) => tracing::info!("batches are being stored again"),
            _ => {}
        }
        let Ok(writer) = &self.writer else { return String::new() };
        *shared.history.write() = Arc::new(writer.history().clone());
        if let Some(coordinator) = &shared.coordinator {
            *shared.commit_seen.lock() = coordinator.commit_seen();
        }
        let checkpoint = writer.history().checkpoint();
        checkpoint.map_or_else(String::new, |checkpoint| {
            shared.known_roots.lock().put(checkpoint.claim().size, checkpoint.claim().root);
            checkpoint.to_string()
        })
    }

    fn tidy(&mut self) {
        // A cluster's keeper does this work.
        let (false, Ok(writer)) = (self.is_shared(), &mut self.writer) else { return };
        let mut tidy = || {
            writer.rest()?;
            if writer.tail_records() >= SEALED_ON_CLOSE {
                writer.seal()?;
            }
            // Bounded, so that a backlog delays no shutdown. The next writer goes on with it.
            let started = Instant::now();
            let has_time = || started.elapsed() < Duration::from_secs(2);
            writer.seal_erased()?;
            writer.history().store_erased_indexes()?;
            let purged = writer.history().purge(&has_time);
            while has_time() && writer.history().pack_one()? {}
            purged?;
            Ok::<_, deedbook_proto::error::Error>(())
        };
        if let Err(error) = tidy() {
            tracing::warn!(%error, "could not seal, pack or erase from a segment");
        }
    }
}

fn apply_halt(writer: &mut Writer, halt: &mut Option<(String, String)>) {
    if let Some((origin, reason)) = halt {
        let is_current = writer.history().governance().log_key().name() == origin;
        if !is_current || writer.halt(reason).is_ok() {
            *halt = None;
        }
    }
}
