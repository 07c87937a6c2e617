//! The one loop for background work, with its pauses, its back-off and its rule for bursts.

use std::{
    io,
    sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError},
    thread::{self, JoinHandle},
    time::Duration,
};

use deedbook_proto::error::Result;
use deedbook_query::Snapshot;

use crate::history::History;

/// Above this rate packing waits, as even at low priority it slows ingest.
const BURST_RECORDS_PER_SECOND: f64 = 10_000.0;
/// It waits no longer once this many segments are raw.
const BACKLOG_SEGMENTS: usize = 32;

/// How often a job runs.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// The pause after a round that left nothing to do.
    pub pause: Duration,
    /// The longest pause after failed rounds.
    pub back_off_max: Duration,
}

impl Schedule {
    /// The pause after this many failures in a row: four usual pauses, doubled each time.
    pub fn back_off(&self, failures: u32) -> Duration {
        (self.pause * (2 << failures.min(16))).min(self.back_off_max)
    }
}

/// How a job's thread competes for the processor.
#[derive(Clone, Copy)]
pub enum Priority {
    /// As any other thread.
    Usual,
    /// It yields to ingest and queries.
    Low,
}

/// What a round of a job left to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    /// Nothing for now, so the next round waits.
    Done,
    /// More, so the next round starts at once.
    HasMore,
}

/// Tells a long round that its job is being stopped.
pub struct StopSignal(Receiver<()>);

impl StopSignal {
    /// Whether the round should end early.
    pub fn is_raised(&self) -> bool {
        self.0.try_recv() != Err(TryRecvError::Empty)
    }

    fn is_raised_within(&self, pause: Duration) -> bool {
        self.0.recv_timeout(pause) != Err(RecvTimeoutError::Timeout)
    }
}

/// Jobs that repeat, each on a thread. Dropping it stops them, after the round in hand.
#[derive(Default)]
pub struct Upkeep {
    /// Dropping a sender raises its job's [`StopSignal`].
    stops: Vec<mpsc::Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

impl Upkeep {
    /// Starts to repeat `round`. The first of a series of failures is logged under `job`.
    pub fn repeat(
        &mut self,
        job: &'static str,
        schedule: Schedule,
        priority: Priority,
        mut round: impl FnMut(&StopSignal) -> Result<Round> + Send + 'static,
    ) -> io::Result<()> {
        let (stop, stopped) = mpsc::channel();
        let run = move || {
            let signal = StopSignal(stopped);
            let mut pause = Duration::ZERO;
            let mut failures: u32 = 0;
            while !signal.is_raised_within(pause) {
                match round(&signal) {
                    Ok(left) => {
                        failures = 0;
                        pause = if left == Round::Done { schedule.pause } else { Duration::ZERO };
                    }
                    Err(error) => {
                        if failures == 0 {
                            tracing::error!(%error, job, "background work is failing");
                        }
                        failures = failures.saturating_add(1);
                        pause = schedule.back_off(failures);
                    }
                }
            }
        };
        self.threads.push(match priority {
            Priority::Usual => thread::Builder::new().name(job.into()).spawn(run)?,
            Priority::Low => run_at_low_priority(job, run)?,
        });
        self.stops.push(stop);
        Ok(())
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

/// Tells from a ledger's growth between two rounds whether packing should wait.
pub struct BurstWatch {
    records_max: u64,
    last_size: u64,
}

impl BurstWatch {
    /// Starts to watch a ledger, for a job on this schedule.
    pub fn new(history: &History, schedule: Schedule) -> Self {
        let records_max = (BURST_RECORDS_PER_SECOND * schedule.pause.as_secs_f64()) as u64;
        Self { records_max, last_size: history.size() }
    }

    /// Whether records are arriving in a burst, and few segments are raw. Call it once a round.
    pub fn should_packing_wait(&mut self, history: &History) -> bool {
        let arrived = history.size().saturating_sub(self.last_size);
        self.last_size = history.size();
        arrived > self.records_max
            && history.unpacked().is_ok_and(|raw| raw.len() < BACKLOG_SEGMENTS)
    }
}

/// Starts a thread that yields the processor to ingest and queries.
pub fn run_at_low_priority(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(|| {
        // Elsewhere the priority is the whole process's.
        if cfg!(target_os = "linux") {
            let _ = rustix::process::nice(19);
        }
        work();
    })
}

#[cfg(test)]
mod tests {
    use deedbook_proto::error::Error;

    use super::*;

    #[test]
    fn the_back_off_doubles_up_to_its_limit() {
        let schedule =
            Schedule { pause: Duration::from_secs(1), back_off_max: Duration::from_secs(30) };
        let seconds = [1, 2, 3, 4, u32::MAX].map(|failures| schedule.back_off(failures).as_secs());
        assert_eq!(seconds, [4, 8, 16, 30, 30]);
    }

    #[test]
    fn a_job_goes_on_while_it_has_more_or_fails_and_stops_in_its_pause() {
        let schedule = Schedule { pause: Duration::from_secs(3600), back_off_max: Duration::ZERO };
        let mut script =
            [Ok(Round::HasMore), Err(Error::unavailable("no")), Ok(Round::Done)].into_iter();
        let (ran, rounds) = mpsc::channel();
        let round = move |_: &StopSignal| {
            ran.send(()).unwrap();
            script.next().unwrap()
        };
        let mut upkeep = Upkeep::default();
        upkeep.repeat("test", schedule, Priority::Usual, round).unwrap();
        assert_eq!(rounds.iter().take(3).count(), 3);
        drop(upkeep);
        assert_eq!(rounds.iter().count(), 0);
    }
}
