//! The owner of the writer: it commits batches, publishes the new history, and sends the receipts.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use deedbook_proto::{
    error::{Error, ErrorKind, Result},
    v1::Receipt,
};
use deedbook_query::Snapshot;
use tokio::sync::oneshot;

use super::shared::Shared;
use crate::{
    coordinator::Version,
    folder::{Folder, WriterLock},
    halt::Halt,
    writer::{Writer, WriterOptions, admit::Admitted, sequence::Stored},
};

/// How long to wait between attempts to recover from a failed write.
pub(super) const RECOVERY_PAUSE: Duration = Duration::from_millis(500);
/// After this long with no commit, the journal is removed.
const IDLE_AFTER: Duration = Duration::from_secs(5);
/// A commit of one batch that takes less than this lets the next run on its caller's thread.
const QUICK_COMMIT: Duration = Duration::from_millis(1);
/// A tail of this many records is sealed on closing, so that the next command opens quickly.
const SEALED_ON_CLOSE: usize = 4096;
/// Bounds the packing and erasing on closing. The next writer goes on with what is left.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(2);

/// Where the answer to one batch goes.
pub(super) type Reply = oneshot::Sender<Result<Receipt>>;

/// A halt that was asked for and is not on disk yet.
pub(super) struct PendingHalt {
    /// The origin to halt. A succession to another voids the halt.
    pub origin: String,
    pub halt: Halt,
}

pub(super) struct Sequencer {
    folder: Folder,
    options: WriterOptions,
    /// The writer, or why there is none.
    writer: Result<Writer>,
    /// The version of the coordinator's files that the writer has caught up with.
    version: Option<Version>,
    opened_at: Instant,
    committed_at: Instant,
    /// Whether the last commit was of one batch, and was quick.
    was_quick: bool,
    pending_halt: Option<PendingHalt>,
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
        let sequencer = Self {
            folder: folder.clone(),
            options,
            writer,
            version: None,
            opened_at: Instant::now(),
            committed_at: Instant::now(),
            was_quick: false,
            pending_halt: None,
            shared,
            _lock: lock,
        };
        sequencer.publish();
        sequencer
    }

    /// Stores the batches, and answers each. `replies` has one for each batch.
    pub fn commit(&mut self, batches: &[Admitted], replies: Vec<Reply>) {
        let started = Instant::now();

        // 1. Sequence, write, sync and sign. The commit point lies in `Writer::commit`.
        let mut outcomes = Vec::new();
        let written = self.with_writer(|writer| {
            outcomes = writer.commit(batches);
            // A failure is now the writer's, and is recovered from like any other.
            let _ = writer.seal_erased();
        });
        if let Err(error) = written {
            outcomes = vec![Err(error); batches.len()];
        }

        // 2. Publish before any receipt, so that the next query sees an acknowledged record.
        let checkpoint = self.publish();
        let elapsed = started.elapsed();
        self.committed_at = Instant::now();
        self.was_quick = batches.len() == 1 && elapsed < QUICK_COMMIT;
        self.shared.metrics.commit_seconds.observe(elapsed.as_secs_f64());

        // 3. Acknowledge.
        for (outcome, reply) in outcomes.into_iter().zip(replies) {
            let answer = match outcome {
                Ok(Stored { indexes, new_records, late }) => {
                    self.shared.metrics.appended.inc_by(new_records.into());
                    Ok(Receipt { indexes, new_records, late, checkpoint: checkpoint.clone() })
                }
                Err(error) => {
                    self.shared.count_refusal(&error);
                    Err(error)
                }
            };
            // A producer that has gone will send again.
            let _ = reply.send(answer);
        }
    }

    /// Stores a batch of the ledger's own, which waits in no queue.
    pub fn commit_own(&mut self, batch: Admitted) -> Result<Receipt> {
        let (reply, mut answer) = oneshot::channel();
        self.commit(&[batch], vec![reply]);
        answer.try_recv().map_err(Error::unavailable_from)?
    }

    /// Does what an earlier writer may have left undone: signing a commit, or sealing the tail for
    /// an erasure.
    pub fn finish_pending_work(&mut self) -> Result<()> {
        let outcome = self.with_writer(|writer| {
            // A failure is now the writer's, and is recovered from like any other.
            let _ = writer.seal_erased();
        });
        self.publish();
        outcome
    }

    /// Publishes all that any process has acknowledged. It writes only if a halt is pending, or
    /// if no other process could do the pending work.
    pub fn catch_up(&mut self) -> Result<()> {
        let (Some(coordinator), None) = (&self.shared.coordinator, &self.pending_halt) else {
            return self.finish_pending_work();
        };
        let outcome = coordinator.catch_up(&mut self.writer).map(|version| self.version = version);
        self.publish();
        outcome
    }

    /// Runs `work` once while no other process writes, after storing a pending halt.
    fn with_writer(&mut self, mut work: impl FnMut(&mut Writer)) -> Result<()> {
        let mut halt_and_work = |writer: &mut Writer| {
            store_halt(writer, &mut self.pending_halt);
            work(writer);
        };
        match (&self.shared.coordinator, &mut self.writer) {
            (Some(coordinator), writer) => {
                self.version = coordinator.write(writer, &mut halt_and_work)?;
            }
            (None, Ok(writer)) => halt_and_work(writer),
            (None, Err(error)) => return Err(error.clone()),
        }
        Ok(())
    }

    /// Makes the writer's state visible to other threads, and returns its latest checkpoint's text.
    fn publish(&self) -> String {
        let writer = match &self.writer {
            Ok(writer) => writer,
            Err(error) => {
                self.shared.set_obstacle(Some(error.clone()));
                return String::new();
            }
        };
        self.shared.set_obstacle(writer.obstacle());
        *self.shared.history.write() = Arc::new(writer.history().clone());
        // After the history, so that no reader takes an older history for this version.
        *self.shared.version.lock() = self.version;
        let Some(checkpoint) = writer.history().checkpoint() else { return String::new() };
        let claim = checkpoint.claim();
        self.shared.known_roots.lock().put(claim.size, claim.root);
        checkpoint.to_string()
    }

    /// Halts the ledger before the next write.
    pub fn request_halt(&mut self, halt: PendingHalt) {
        self.pending_halt = Some(halt);
    }

    /// Whether a caller may commit on its own thread: batches come one at a time, and the disk is
    /// quick.
    pub fn may_commit_inline(&self) -> bool {
        self.was_quick && self.pending_halt.is_none() && self.shared.coordinator.is_none()
    }

    /// Opens the writer again after a failure that may have passed, such as a full disk. A
    /// coordinator does this for its own writer.
    pub fn recover(&mut self) {
        let has_failed = match &self.writer {
            Ok(writer) => writer.has_failed(),
            Err(error) => matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Inaccessible),
        };
        let is_due = has_failed && self.opened_at.elapsed() >= RECOVERY_PAUSE;
        if !is_due || self.shared.coordinator.is_some() {
            return;
        }
        let Some(_rewriting) = self.shared.rewriting.try_lock() else { return };
        self.writer = Writer::open(self.folder.disk(), self.options.clone());
        self.opened_at = Instant::now();
        self.publish();
    }

    /// Removes the journal if there has been no commit for a while.
    pub fn flush_if_idle(&mut self) {
        if self.committed_at.elapsed() > IDLE_AFTER
            && let Ok(writer) = &mut self.writer
        {
            // A failure is now the writer's, and is recovered from like any other.
            let _ = writer.flush();
        }
    }

    /// Seals a long tail, as closing would. A coordinator does this for its own writer.
    pub fn seal_if_long(&mut self) {
        if let (None, Ok(writer)) = (&self.shared.coordinator, &mut self.writer) {
            // A failure is now the writer's, and is recovered from like any other.
            let _ = seal_if_long(writer);
            self.publish();
        }
    }

    /// Leaves the files in good order, and lets go of the folder.
    pub fn close(mut self) {
        if let Some(coordinator) = &self.shared.coordinator {
            let published = self.shared.history.read().clone();
            let _local = coordinator.lock_locally();
            coordinator.close_writer(&mut self.writer, &published);
        } else if let Ok(writer) = &mut self.writer
            && let Err(error) = seal_erase_and_pack(writer)
        {
            tracing::warn!(%error, "could not seal, pack or erase from a segment");
        }
    }
}

/// Stores the pending halt, if there is one. It stays pending if the disk refuses it.
fn store_halt(writer: &mut Writer, pending: &mut Option<PendingHalt>) {
    let Some(PendingHalt { origin, halt }) = pending else { return };
    let is_void = writer.history().governance().log_key().name() != origin;
    if is_void || writer.halt(halt.clone()).is_ok() {
        *pending = None;
    }
}

fn seal_if_long(writer: &mut Writer) -> Result<()> {
    writer.flush()?;
    if writer.tail_records() >= SEALED_ON_CLOSE {
        writer.seal()?;
    }
    Ok(())
}

/// Does a server's background jobs once, for a ledger that may never have a server.
fn seal_erase_and_pack(writer: &mut Writer) -> Result<()> {
    seal_if_long(writer)?;
    let started = Instant::now();
    let has_time = || started.elapsed() < CLOSING_TIMEOUT;
    writer.seal_erased()?;
    let history = writer.history();
    history.store_erased_indexes()?;
    let purged = history.purge(&has_time);
    // Also after a failed erasure, which must not keep the other segments raw.
    while has_time() && history.pack_one()? {}
    purged?;
    Ok(())
}
