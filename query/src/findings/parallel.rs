//! Checking many actions on several threads, with the outcome that one thread would have.
//!
//! The caller's thread walks the ledger, and deals the actions out in rounds. All of a run's go to
//! one worker, which then reads that run once. What the workers find is passed on in the walk's order.

use std::{
    cell::RefCell,
    hash::BuildHasher,
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
    thread::{self, Scope},
};

use foldhash::{HashMap, fast::FixedState};

use super::{Checker, Finding};
use crate::{
    engine::{action::Action, chronology::Moment, echoes::Echoes, filter::Filter, view::Absences},
    error::QueryError,
    model::scan::Visit,
};

/// One thread walks the ledger for all of them, and cannot keep many more busy.
const WORKERS_MAX: usize = 4;
/// A round ends once its actions have this many records. A shorter walk starts no thread.
const ROUND_RECORDS: usize = 512;
/// How many rounds the walk may be ahead of what has been passed on. It must span several runs.
const ROUNDS_AHEAD_MAX: usize = 16;
/// The checks for harm go back to what their run read and printed.
const DETAILS_CACHE_BYTES: usize = 4 << 20;
/// Forgetting which worker has a run costs only reading the run again.
const RUNS_REMEMBERED_MAX: usize = 1 << 16;
/// As much as a main thread has, since parsers recurse.
const STACK_BYTES: usize = 8 << 20;

type Actions = Vec<(Moment, Action)>;

/// What a worker made of one action.
struct Checked {
    moment: Moment,
    findings: Result<Vec<Finding>, QueryError>,
    absences: Absences,
    unread: u64,
    imported: u64,
}

/// A thread with a checker of its own. It ends when this is dropped.
struct Worker {
    shares: Sender<Actions>,
    results: Receiver<Vec<Checked>>,
    /// How many actions it has been dealt, and has yet to check.
    backlog: Arc<AtomicUsize>,
}

struct Pool<'scope, 'env, V> {
    scope: &'scope Scope<'scope, 'env>,
    checker: &'env Checker<'env>,
    visit: V,
    /// They are started for the first full round. With none, the caller's thread checks.
    workers: Option<Vec<Worker>>,
    /// For the hash of an agent and a run, the position of their worker.
    owners: HashMap<u64, usize>,
    /// The round that is being gathered, and how many records it has.
    round: Actions,
    round_records: usize,
    rounds_dealt: usize,
    rounds_passed_on: usize,
}

impl Checker<'_> {
    /// Visits the findings of each action that passes, in the order of time, from `start` on.
    ///
    /// This checker and its view then know what could not be read for the actions that were
    /// visited, and for no others.
    pub fn check_in_time(
        &self,
        filter: &Filter,
        start: Moment,
        mut visit: impl FnMut(Moment, Vec<Finding>) -> ControlFlow<()>,
    ) -> Result<(), QueryError> {
        // The walk runs ahead of the page, so what it cannot read must not count against that.
        let ahead = self.view.fork(0)();
        let echoes = Echoes::new(&ahead);
        // By the index of an echo's moment, the findings of its original.
        let of_originals: RefCell<HashMap<u64, Vec<Finding>>> = RefCell::default();
        let visit = |moment: Moment, mut findings: Vec<Finding>| {
            let of_original = of_originals.borrow_mut().remove(&moment.index).unwrap_or_default();
            findings.retain(|finding| !finding.repeats_harm(&of_original));
            visit(moment, findings)
        };
        thread::scope(|scope| {
            let mut pool = Pool {
                scope,
                checker: self,
                visit,
                workers: None,
                owners: HashMap::default(),
                round: Vec::new(),
                round_records: 0,
                rounds_dealt: 0,
                rounds_passed_on: 0,
            };
            let mut flow = ControlFlow::Continue(());
            filter.walk_in_time(self.view, start, |moment, action| {
                if let Some(original) = echoes.original(&action)?
                    && filter.lists(&ahead, &original)?
                {
                    let findings = Checker::new(&ahead, self.now).check(&original)?;
                    of_originals.borrow_mut().insert(moment.index, findings);
                }
                flow = pool.add(moment, action)?;
                Ok(flow)
            })?;
            if flow.is_break() { Ok(()) } else { pool.finish() }
        })
    }

    /// Lists an action's findings, and leaves it out of this checker's notes.
    pub fn check_aside(&self, action: &Action) -> Result<Vec<Finding>, QueryError> {
        Checker::new(self.view, self.now).check(action)
    }

    fn check_for_another(&self, moment: Moment, action: &Action) -> Checked {
        let findings = self.check(action);
        Checked {
            moment,
            findings,
            absences: self.view.take_absences(),
            unread: self.unread.take(),
            imported: self.imported.take(),
        }
    }

    /// Takes over what a worker could not read, and returns what it found.
    fn adopt(&self, checked: Checked) -> Result<Vec<Finding>, QueryError> {
        self.view.add_absences(checked.absences);
        self.unread.set(self.unread.get() + checked.unread);
        self.imported.set(self.imported.get() + checked.imported);
        checked.findings
    }
}

impl Worker {
    /// Starts a worker that judges as `checker` does, unless the system refuses another thread.
    fn start<'scope, 'env>(
        scope: &'scope Scope<'scope, 'env>,
        checker: &'env Checker<'env>,
    ) -> Option<Self> {
        let (shares, dealt) = mpsc::channel::<Actions>();
        let (done, results) = mpsc::channel();
        let backlog = Arc::new(AtomicUsize::new(0));
        let left = backlog.clone();
        let open_view = checker.view.fork(DETAILS_CACHE_BYTES);
        let Checker { now, trial_policy, .. } = *checker;
        let work = move || {
            let view = open_view();
            let checker = Checker { trial_policy, ..Checker::new(&view, now) };
            for share in dealt {
                let checked =
                    share.iter().map(|(at, action)| checker.check_for_another(*at, action));
                if done.send(checked.collect()).is_err() {
                    return;
                }
                left.fetch_sub(share.len(), Relaxed);
            }
        };
        let builder = thread::Builder::new().name("checker".into()).stack_size(STACK_BYTES);
        builder.spawn_scoped(scope, work).ok()?;
        Some(Self { shares, results, backlog })
    }
}

fn stopped<E>(_: E) -> QueryError {
    QueryError::Unreadable("a thread that checks actions has stopped".into())
}

impl<V: FnMut(Moment, Vec<Finding>) -> ControlFlow<()>> Pool<'_, '_, V> {
    fn add(&mut self, moment: Moment, action: Action) -> Visit {
        self.round_records += action.records.len();
        self.round.push((moment, action));
        if self.round_records < ROUND_RECORDS {
            return Ok(ControlFlow::Continue(()));
        }
        if self.workers.is_none() {
            self.workers = Some(self.start_workers());
        }
        // The lead grows with what has been passed on, so that a short page wastes little.
        self.end_round(ROUNDS_AHEAD_MAX.min(1 + 2 * self.rounds_passed_on))
    }

    fn finish(mut self) -> Result<(), QueryError> {
        self.end_round(0).map(drop)
    }

    fn start_workers(&self) -> Vec<Worker> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        (0..cores.min(WORKERS_MAX)).map_while(|_| Worker::start(self.scope, self.checker)).collect()
    }

    /// Has the gathered round checked, and passes rounds on until at most `rounds_ahead` are left.
    fn end_round(&mut self, rounds_ahead: usize) -> Visit {
        let round = std::mem::take(&mut self.round);
        self.round_records = 0;
        if self.workers.as_ref().is_none_or(Vec::is_empty) {
            return self.check_here(round);
        }
        self.deal(round)?;
        while self.rounds_dealt - self.rounds_passed_on > rounds_ahead {
            if self.pass_on_oldest()?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn check_here(&mut self, round: Actions) -> Visit {
        for (moment, action) in round {
            if (self.visit)(moment, self.checker.check(&action)?).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Sends each worker its share of a round. A new run goes to the one with the least to do.
    fn deal(&mut self, round: Actions) -> Result<(), QueryError> {
        let workers = self.workers.as_deref().unwrap_or_default();
        let backlog = |position: &usize| workers[*position].backlog.load(Relaxed);
        let least_busy = || (0..workers.len()).min_by_key(backlog).unwrap_or(0);
        if self.owners.len() > RUNS_REMEMBERED_MAX {
            self.owners.clear();
        }
        let mut shares: Vec<Actions> = workers.iter().map(|_| Vec::new()).collect();
        for (moment, action) in round {
            let ids = &action.reference;
            let run = FixedState::default().hash_one((&ids.agent, &ids.run));
            let owner = *self.owners.entry(run).or_insert_with(least_busy);
            workers[owner].backlog.fetch_add(1, Relaxed);
            shares[owner].push((moment, action));
        }
        for (worker, share) in workers.iter().zip(shares) {
            worker.shares.send(share).map_err(stopped)?;
        }
        self.rounds_dealt += 1;
        Ok(())
    }

    /// Waits for the oldest round, and visits its findings.
    fn pass_on_oldest(&mut self) -> Visit {
        let mut round = Vec::new();
        for worker in self.workers.iter().flatten() {
            round.extend(worker.results.recv().map_err(stopped)?);
        }
        self.rounds_passed_on += 1;
        round.sort_by_key(|checked| checked.moment);
        for checked in round {
            let moment = checked.moment;
            if (self.visit)(moment, self.checker.adopt(checked)?).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

#[cfg(test)]
mod tests {
    use deedbook_proto::v1::{self, Details, Header, Kind, Outcome, governance::Body};

    use super::*;
    use crate::{
        engine::{snapshot::Snapshot, view::View},
        model::scope,
        testing::{MemoryLedger, header, script},
    };

    const ACTIONS: usize = 40;
    const RECORDS_OF_ACTION: usize = ROUND_RECORDS / 8;

    /// Five runs take turns at doing harm. Of their commands, one is erased and a later one altered.
    fn ledger() -> MemoryLedger {
        let mut ledger = MemoryLedger::new();
        let mut commands = Vec::new();
        for number in 0..ACTIONS {
            let part = |kind, outcome| Header {
                run: format!("r{}", number % 5),
                ..header(&number.to_string(), kind, outcome)
            };
            commands.push(ledger.size());
            ledger.add(part(Kind::Command, Outcome::Unspecified), script("rm -rf ~"));
            ledger.add(part(Kind::Result, Outcome::Succeeded), Details::default());
            for _ in 2..RECORDS_OF_ACTION {
                ledger.add(part(Kind::Context, Outcome::Unspecified), Details::default());
            }
        }
        let parts = vec![v1::ErasedParts { index: commands[12], ..Default::default() }];
        ledger.govern(Body::Erasure(v1::Erasure { parts, ..Default::default() }));
        ledger.alter(commands[33]);
        ledger
    }

    #[test]
    fn threads_find_and_miss_what_one_thread_does_wherever_a_page_ends() {
        let ledger = ledger();
        for wanted in [1, 20, ACTIONS + 1] {
            let keep = |found: &mut Vec<_>, moment, findings| {
                found.push((moment, findings));
                if found.len() < wanted {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            };
            let gaps = |it: &Checker| (it.notes(), it.view.erasures_met(), it.view.damage());

            let view = View::new(&ledger, &scope::Scope::All);
            let alone = Checker::new(&view, 0);
            let mut expected = Vec::new();
            let check = |moment, action| Ok(keep(&mut expected, moment, alone.check(&action)?));
            Filter::all().walk_in_time(&view, Moment::FIRST, check).unwrap();

            let view = View::new(&ledger, &scope::Scope::All);
            let helped = Checker::new(&view, 0);
            let mut found = Vec::new();
            let visit = |moment, findings| keep(&mut found, moment, findings);
            helped.check_in_time(&Filter::all(), Moment::FIRST, visit).unwrap();

            assert_eq!(found.len(), wanted.min(ACTIONS));
            assert_eq!(found, expected);
            assert_eq!(gaps(&helped), gaps(&alone));
            if wanted > ACTIONS {
                let (notes, erasures, damage) = gaps(&helped);
                assert!(notes[0].starts_with("2 actions"), "{notes:?}");
                assert_eq!([erasures.len(), damage.len()], [1, 1]);
                assert!(found[0].1.iter().any(|finding| finding.code.is_harm()));
            }
        }
    }
}
