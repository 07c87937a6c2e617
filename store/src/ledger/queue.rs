//! The queue before the sequencer, and the thread that empties it: all batches that arrive during
//! one commit share the next.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::Mutex;

use super::sequencer::{PendingHalt, RECOVERY_PAUSE, Reply, Sequencer};
use crate::{coordinator::Coordinator, writer::admit::Admitted};

/// After a commit of more than a few batches, the next waits about as long as checking that many
/// signatures takes. Otherwise syncs and checkpoints take the time that the checks need.
const GATHERING_PER_BATCH: Duration = Duration::from_micros(25);
const FEW_BATCHES: usize = 4;
const GATHERED_BATCHES_MAX: usize = 64;

/// Holds the sequencer until the ledger is closed.
pub(super) type SequencerCell = Mutex<Option<Sequencer>>;

pub(super) enum Message {
    Append(Admitted, Reply),
    Halt(PendingHalt),
    Close,
}

pub(super) struct Queue {
    sender: mpsc::Sender<Message>,
    /// How many messages were sent and are not yet dealt with.
    outstanding: Arc<AtomicUsize>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Queue {
    /// Starts the sequencer's thread.
    pub fn start(
        sequencer: Arc<SequencerCell>,
        coordinator: Option<Arc<dyn Coordinator>>,
    ) -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel();
        let outstanding = Arc::new(AtomicUsize::new(0));
        let counter = outstanding.clone();
        let run = move || run(&sequencer, coordinator.as_deref(), &receiver, &counter);
        let thread = thread::Builder::new().name("sequencer".into()).spawn(run)?;
        Ok(Self { sender, outstanding, thread: Mutex::new(Some(thread)) })
    }

    /// Queues a message. After a close it is dropped, and its reply with it.
    pub fn send(&self, message: Message) {
        self.outstanding.fetch_add(1, SeqCst);
        let _ = self.sender.send(message);
    }

    /// Whether every message has been dealt with.
    pub fn is_empty(&self) -> bool {
        self.outstanding.load(SeqCst) == 0
    }

    pub fn is_open(&self) -> bool {
        self.thread.lock().is_some()
    }

    /// Returns once all that is queued is stored, and the sequencer is closed.
    pub fn close(&self) {
        self.send(Message::Close);
        if let Some(thread) = self.thread.lock().take() {
            let _ = thread.join();
        }
    }
}

fn run(
    cell: &SequencerCell,
    coordinator: Option<&dyn Coordinator>,
    receiver: &Receiver<Message>,
    outstanding: &AtomicUsize,
) {
    let mut is_closing = false;
    let mut gathering = Duration::ZERO;
    while !is_closing {
        thread::sleep(gathering);
        // With a timeout, so that an idle ledger also recovers and catches up.
        let first = receiver.recv_timeout(RECOVERY_PAUSE);
        is_closing = matches!(first, Err(RecvTimeoutError::Disconnected));
        let _local = coordinator.map(Coordinator::lock_locally);
        let Some(sequencer) = &mut *cell.lock() else { return };

        let mut batches = Vec::new();
        let mut replies = Vec::new();
        let mut taken = 0;
        for message in first.into_iter().chain(receiver.try_iter()) {
            taken += 1;
            match message {
                Message::Append(batch, reply) => {
                    batches.push(batch);
                    replies.push(reply);
                }
                Message::Halt(halt) => sequencer.request_halt(halt),
                Message::Close => is_closing = true,
            }
        }

        sequencer.recover();
        if batches.is_empty() {
            // A failure is published as the ledger's obstacle.
            let _ = sequencer.catch_up();
        } else {
            sequencer.commit(&batches, replies);
        }
        outstanding.fetch_sub(taken, SeqCst);
        sequencer.flush_if_idle();

        let many = batches.len().saturating_sub(FEW_BATCHES).min(GATHERED_BATCHES_MAX);
        gathering = GATHERING_PER_BATCH * many as u32;
    }
    let sequencer = cell.lock().take();
    if let Some(sequencer) = sequencer {
        sequencer.close();
    }
}
