//! A ledger that is open for writing: many callers admit batches, and one thread commits them.
//!
//! A batch goes through `admission` on its caller's thread, waits in the `queue`, and is stored,
//! published and acknowledged by the `sequencer`.

mod admission;
mod allowance;
mod catalog;
mod coordination;
mod despite_damage;
mod gatekeeper;
mod jobs;
mod lookup;
mod queue;
mod sequencer;
mod shared;
mod tags;

use std::sync::Arc;

use allowance::Allowances;
use deedbook_proto::{
    Limits,
    error::{Error, Result},
};
use gatekeeper::Gatekeeper;
use queue::{Message, Queue, SequencerCell};
use sequencer::{PendingHalt, Sequencer};
use shared::Shared;

use crate::{
    folder::{Folder, WriterLock},
    halt::Halt,
    history::History,
    metrics::Metrics,
    writer::{Writer, WriterOptions},
};

/// How a [`Ledger`] is opened.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct LedgerOptions {
    /// The largest batch and record that it admits.
    pub limits: Limits,
    /// Its clock, and the sizes of its files.
    pub writer: WriterOptions,
}

/// A ledger that this process writes to. Any number of threads may use it at once.
pub struct Ledger {
    folder: Folder,
    limits: Limits,
    shared: Arc<Shared>,
    queue: Queue,
    sequencer: Arc<SequencerCell>,
    gatekeeper: Gatekeeper,
    allowances: Allowances,
}

fn closed() -> Error {
    Error::unavailable("the ledger is shutting down")
}

impl Ledger {
    /// Opens the folder's ledger, and recovers it from a crash if there was one. A ledger that
    /// cannot be written to still opens for reading: see [`Ledger::obstacle`].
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
        let shared = Arc::new(Shared::new(history, coordinator.clone()));
        let sequencer = Sequencer::new(folder, lock, options.writer, writer, shared.clone());
        let sequencer = Arc::new(SequencerCell::new(Some(sequencer)));
        Ok(Self {
            folder: folder.clone(),
            limits: options.limits,
            shared,
            queue: Queue::start(sequencer.clone(), coordinator)?,
            sequencer,
            gatekeeper: Gatekeeper::default(),
            allowances: Allowances::default(),
        })
    }

    /// The ledger with every record that has been acknowledged.
    pub fn history(&self) -> Arc<History> {
        self.shared.history.read().clone()
    }

    /// Why batches are not being stored, if they are not.
    pub fn obstacle(&self) -> Option<Error> {
        self.shared.obstacle.lock().clone()
    }

    /// The folder that it was opened from.
    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// The largest batch and record that it admits.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// What it has counted since it was opened.
    pub fn metrics(&self) -> &Metrics {
        &self.shared.metrics
    }

    /// Stops signing under `origin`, for all that is queued from now until a succession. Returns
    /// the error to answer with.
    pub fn halt(&self, origin: &str, halt: Halt) -> Error {
        let error = halt.to_error();
        self.queue.send(Message::Halt(PendingHalt { origin: origin.to_owned(), halt }));
        self.shared.set_obstacle(Some(error.clone()));
        error
    }

    /// Does the part of closing that lets readers open the folder quickly: it seals a long tail.
    pub fn seal_if_long(&self) {
        if let Some(sequencer) = &mut *self.sequencer.lock() {
            sequencer.seal_if_long();
        }
    }

    /// Stores what is queued and the demotions that are due, then lets go of the folder.
    pub fn close(&self) {
        if self.queue.is_open() {
            self.demote();
        }
        self.queue.close();
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.close();
    }
}
