//! Threads for reads, in two bounded lanes, so that long questions never hold up short ones.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use tokio::{
    runtime::{Handle, RuntimeFlavor},
    sync::Semaphore,
    time::timeout,
};

use crate::{Error, Result};

const BRIEF_MAX: Duration = Duration::from_millis(2);
const QUEUE_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Workers {
    quick: Arc<Semaphore>,
    long: Arc<Semaphore>,
    /// When a brief read may next run in place.
    brief_from: Mutex<Instant>,
}

impl Workers {
    pub fn new() -> Arc<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let lane = |places| Arc::new(Semaphore::new(places));
        Arc::new(Self {
            quick: lane(cores * 4),
            long: lane(cores),
            brief_from: Mutex::new(Instant::now()),
        })
    }

    pub async fn quick<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        run(&self.quick, work).await
    }

    /// For work that is usually over sooner than another thread could wake. One at a time runs in
    /// place, and after one that was not brief, none does for twenty times as long as it took.
    pub async fn brief<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let started = Instant::now();
        if let Some(mut from) = self.brief_from.try_lock().filter(|from| **from <= started) {
            let outcome = work();
            let took = started.elapsed();
            if took > BRIEF_MAX {
                *from = started + took * 20;
            }
            return outcome;
        }
        self.quick(work).await
    }

    /// For work whose time and memory grow with the ledger.
    pub async fn long<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        run(&self.long, work).await
    }
}

async fn run<T: Send + 'static>(
    lane: &Arc<Semaphore>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let Ok(Ok(place)) = timeout(QUEUE_TIMEOUT, lane.clone().acquire_owned()).await else {
        return Err(
            Error::unavailable("the server is busy with other reads").then("ask again later")
        );
    };
    // The work keeps its place even if its caller hangs up.
    let work = move || (work(), place).0;
    if Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread {
        // Here it is the other tasks that move, so the answer waits for no thread to wake.
        return tokio::task::block_in_place(work);
    }
    tokio::task::spawn_blocking(work).await.map_err(Error::unavailable_from)?
}
