//! A server's background work on sealed segments: packing them, finishing erasures, and listing
//! them in the catalog.

use std::{
    io,
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, TryRecvError},
    },
    thread::JoinHandle,
    time::Duration,
};

use deedbook_proto::error::ErrorKind;
use deedbook_query::Snapshot;

use super::{Ledger, catalog::Catalog};

const PAUSE: Duration = Duration::from_millis(200);
/// With more than this arriving in one pause, packing waits: even at low priority it slows ingest.
const BURST_RECORDS: u64 = 2_000;
/// It waits no longer once this many segments are raw.
const BACKLOG_SEGMENTS: usize = 32;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

/// Dropping it stops the work, after the segment in hand.
pub struct Upkeep {
    /// Each thread stops once its sender is gone.
    stops: Vec<mpsc::Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

/// Starts a thread that yields the processor to ingest and queries.
pub fn run_at_low_priority(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    std::thread::Builder::new().name(name.into()).spawn(|| {
        // Elsewhere the priority is the whole process's.
        if cfg!(target_os = "linux") {
            let _ = rustix::process::nice(19);
        }
        work();
    })
}

/// At the usual priority, as someone is waiting for the content to be gone.
fn finish_erasures(ledger: &Ledger, stopped: &Receiver<()>) {
    let (mut pause, mut finished) = (Duration::ZERO, None);
    while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        pause = PAUSE;
        if ledger.history().governance().last_erasure() == finished {
            continue;
        }
        let _alone = ledger.shared.rewriting.lock();
        // Recovery from a failed write waits for the lock, so this gives way to it.
        let may_go_on = || {
            let has_failed =
                |error: deedbook_proto::error::Error| error.kind() != ErrorKind::Halted;
            stopped.try_recv() == Err(TryRecvError::Empty)
                && !ledger.obstacle().is_some_and(has_failed)
        };
        let history = ledger.history();
        match may_go_on().then(|| history.purge(&may_go_on)) {
            Some(Ok(true)) => finished = history.governance().last_erasure(),
            Some(Err(error)) => {
                tracing::error!(%error, "erased content is hidden, but still in the files");
                pause = PAUSE_AFTER_FAILURE;
            }
            _ => {}
        }
    }
}

impl Upkeep {
    pub fn start(ledger: Arc<Ledger>) -> io::Result<Self> {
        let catalog = Catalog::open(&ledger.folder().path().join("catalog"));
        if let Some(checkpoint) = catalog.as_ref().and_then(Catalog::last_checkpoint) {
            // The error, if any, is now the ledger's obstacle.
            let _ = ledger.check_known(&ledger.history(), &checkpoint, "its catalog");
        }
        let ((stop_erasing, stopped), held) = (mpsc::channel(), ledger.clone());
        let eraser = std::thread::Builder::new().name("eraser".into());
        let eraser = eraser.spawn(move || finish_erasures(&held, &stopped))?;
        let (stop, stopped) = mpsc::channel();
        let thread = run_at_low_priority("upkeep", move || {
            let (mut pause, mut listed, mut size) = (Duration::ZERO, None, ledger.history().size());
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                pause = PAUSE;
                let history = ledger.history();
                let is_burst =
                    history.size() - std::mem::replace(&mut size, history.size()) > BURST_RECORDS;
                if ledger.obstacle().is_some() || listed == Some(history.tail_start()) {
                    continue;
                }
                if let Some(Err(error)) = catalog.as_ref().map(|catalog| catalog.update(&history)) {
                    tracing::warn!(%error, "could not update the catalog");
                }
                if is_burst
                    && history.unpacked().is_ok_and(|waiting| waiting.len() < BACKLOG_SEGMENTS)
                {
                    continue;
                }
                let _alone = ledger.shared.rewriting.lock();
                // A writer that was reopened meanwhile has other open files.
                let history = ledger.history();
                match history.pack_one() {
                    Ok(true) => pause = Duration::ZERO,
                    Ok(false) => listed = Some(history.tail_start()),
                    Err(error) => {
                        tracing::warn!(%error, "could not pack a segment");
                        pause = PAUSE_AFTER_FAILURE;
                    }
                }
            }
        })?;
        Ok(Self { stops: vec![stop, stop_erasing], threads: vec![thread, eraser] })
    }
}

impl Drop for Upkeep {
    fn drop(&mut self) {
        self.stops.clear();
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}
