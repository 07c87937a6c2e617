//! Taking turns at writing. A turn is an advisory lock.

mod commit;
mod pull;

use std::{
    cell::Cell,
    collections::BTreeSet,
    io,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
};

use parking_lot::{Mutex, ReentrantMutex, ReentrantMutexGuard};
use pull::PULL;

use super::{
    Cluster,
    blocking::off_runtime,
    database::{Life, Link},
};

const WRITING: i32 = 1;
/// Each lasts as long as the session's `lock_timeout`.
const WAITS_MAX: usize = 4;
const GATE_PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);

const LOCK: &str = "select pg_advisory_lock('head'::regclass::oid::int, $1)";
const UNLOCK: &str = "select pg_advisory_unlock('head'::regclass::oid::int, $1)";
/// With `$2`, a holder that says it is busy is spared.
const EVICT: &str = "select pg_terminate_backend(pid) from pg_locks
    where locktype = 'advisory' and granted and objsubid = 2 and objid = $1::int::oid
    and classid = 'head'::regclass::oid and pid <> pg_backend_pid()
    and database = (select oid from pg_database where datname = current_database())
    and not ($2 and (select busy from head) > now() - interval '3 s')";
const STILL_BUSY: &str = "update head set busy = now()";

#[derive(Default)]
pub(super) struct Turns {
    /// Lets one thread of this process at a time pull or have the turn. It counts nested turns.
    gate: ReentrantMutex<Cell<usize>>,
    is_taken: AtomicBool,
    session: Mutex<Session>,
    /// Rises when files have changed in a way that only opening the ledger again can follow.
    pub epoch: AtomicU64,
    /// Rises when a content file has gone or been replaced.
    pub contents: AtomicU64,
    /// The thread that is doing a keeper's work, and its token.
    pub keeper: Mutex<Option<(std::thread::ThreadId, i64)>>,
}

#[derive(Default)]
struct Session {
    /// With none, nothing that is known of the database holds: it may be another one by now.
    link: Option<Link>,
    life: Option<Life>,
    version: i64,
    stamp: i64,
    changed: BTreeSet<String>,
    /// Whether the turn has made a durable commit, and whether it still owes one.
    has_synced: bool,
    owes_sync: bool,
}

/// The right to change the ledger's files. Unless it is ended, what was not synced is lost.
pub struct Turn<'a> {
    cluster: &'a Cluster,
    depth: ReentrantMutexGuard<'a, Cell<usize>>,
}

pub(crate) struct Gate<'a>(ReentrantMutexGuard<'a, Cell<usize>>);

fn lost() -> io::Error {
    io::Error::other("this node has lost its turn at writing")
}

/// Whether the turn was never had, and so nothing has changed.
pub(super) fn is_kept_waiting(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::TimedOut
}

impl Session {
    fn on_link<T>(&mut self, work: impl FnOnce(&mut Link) -> io::Result<T>) -> io::Result<T> {
        work(self.link.as_mut().ok_or_else(lost)?).inspect_err(|_| self.link = None)
    }
}

impl Cluster {
    /// Take this before any lock that is held during a turn.
    pub(crate) fn gate(&self) -> Gate<'_> {
        let gate = &self.turns.gate;
        Gate(gate.try_lock().unwrap_or_else(|| off_runtime(|| gate.lock())))
    }

    pub(super) fn is_turn_taken(&self) -> bool {
        self.turns.is_taken.load(SeqCst)
    }

    pub(super) fn has_turn(&self) -> bool {
        self.turns.gate.is_owned_by_current_thread() && self.is_turn_taken()
    }

    /// The token under which this thread works as the keeper, if it does.
    pub(super) fn keeper(&self) -> Option<i64> {
        self.turns.keeper.lock().filter(|it| it.0 == std::thread::current().id()).map(|it| it.1)
    }

    pub(super) fn is_keeper(&self) -> bool {
        self.keeper().is_some()
    }

    /// Whether the next commit starts a segment.
    pub(super) fn is_sealing(&self) -> bool {
        let is_empty = |name: &str| self.file(name).is_ok_and(|file| file.body.read().size() == 0);
        self.turns
            .session
            .lock()
            .changed
            .iter()
            .any(|name| name.ends_with(".log") && is_empty(name))
    }

    pub(crate) async fn latest_stamp(&self) -> io::Result<Option<i64>> {
        self.database.stamp().await
    }

    /// Of the last commit that this node knows.
    pub(super) fn stamp(&self) -> i64 {
        self.turns.session.lock().stamp
    }

    /// Of the database that this node last connected to.
    pub(super) fn life(&self) -> io::Result<Life> {
        self.turns.session.lock().life.clone().ok_or_else(lost)
    }

    /// Waits for the turn, and pulls. A node that holds it and stores nothing is cut off.
    pub fn turn(&self) -> io::Result<Turn<'_>> {
        let Gate(depth) = self.gate();
        if depth.get() == 0 {
            self.lock(&mut self.turns.session.lock())?;
            self.turns.is_taken.store(true, SeqCst);
        }
        depth.set(depth.get() + 1);
        Ok(Turn { cluster: self, depth })
    }

    /// For long work in a turn that stores nothing: the node is not cut off while it is at it.
    pub fn keeping_turn<T>(
        &self,
        work: impl FnOnce() -> deedbook_proto::error::Result<T>,
    ) -> deedbook_proto::error::Result<T> {
        self.database.beating(STILL_BUSY, &[], work)
    }

    fn lock(&self, session: &mut Session) -> io::Result<()> {
        (session.has_synced, session.owes_sync) = (false, false);
        let pull =
            |link: &mut Link, after: i64| link.query_both((LOCK, &[&WRITING]), (PULL, &[&after]));
        for _ in 0..WAITS_MAX {
            let stamp = session.stamp;
            if !self.pull_with(session, pull)?.is_empty() {
                return Ok(());
            }
            if session.stamp == stamp
                && !session.on_link(|link| link.query(EVICT, &[&WRITING, &true]))?.is_empty()
            {
                tracing::warn!("cut off a node that had the turn and stored nothing");
            }
        }
        let what = "other nodes have kept the turn at writing for too long";
        Err(io::Error::new(io::ErrorKind::TimedOut, what))
    }

    pub(super) fn in_turn<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        if self.has_turn() {
            return work();
        }
        // The caller may hold a segment's lock that the gate's holder is waiting for.
        let gate = off_runtime(|| self.turns.gate.try_lock_for(GATE_PATIENCE));
        let _gate = gate.ok_or_else(|| io::Error::other("this node's writer is busy"))?;
        let turn = self.turn()?;
        let outcome = work();
        self.sync_later();
        turn.end().and(outcome)
    }
}

impl Turn<'_> {
    /// Lets every node see all that was written, of which only what was synced outlives a crash.
    pub fn end(self) -> io::Result<()> {
        let (turns, is_last) = (&self.cluster.turns, self.depth.get() == 1);
        turns.is_taken.store(!is_last, SeqCst);
        self.cluster.commit(&mut turns.session.lock(), is_last)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let turns = &self.cluster.turns;
        self.depth.set(self.depth.get() - 1);
        if self.depth.get() == 0 && turns.is_taken.swap(false, SeqCst) {
            let mut session = turns.session.lock();
            if !session.changed.is_empty() || self.cluster.commit(&mut session, true).is_err() {
                session.link = None;
            }
        }
    }
}
