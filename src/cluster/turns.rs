//! Taking turns at writing, learning what others wrote, and committing.
//!
//! A turn is an advisory lock. Commits go over the connection that holds it and name the commit
//! that they follow, so a node that has lost its turn unawares can change nothing.

use std::{
    cell::Cell,
    collections::BTreeSet,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
};

use parking_lot::{Mutex, ReentrantMutex, ReentrantMutexGuard};
use tokio_postgres::Row;

use super::{
    Cluster,
    blocking::off_runtime,
    chunks::Chunk,
    database::{Life, Link, Parameters},
    file::{Body, File},
};

const WRITING: i32 = 1;
const IMPORTING: i32 = 2;
/// Each lasts as long as the session's `lock_timeout`.
const WAITS_MAX: usize = 4;
const GATE_PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);

const LOCK: &str = "select pg_advisory_lock('head'::regclass::oid::int, $1)";
const UNLOCK: &str = "select pg_advisory_unlock('head'::regclass::oid::int, $1)";
const EVICT: &str = "select pg_terminate_backend(pid) from pg_locks
    where locktype = 'advisory' and granted and objsubid = 2 and objid = $1::int::oid
    and classid = 'head'::regclass::oid and pid <> pg_backend_pid()
    and database = (select oid from pg_database where datname = current_database())";
const PULL: &str = "select head.version, stamp, name, id, size, object, hashes
    from head left join files on files.version > $1";
const COMMIT: &str = "with
    moved as (update head set version = version + 1, stamp = $2
        where stamp = $1 and keeper = coalesce($3, keeper) returning version),
    new as (select changed.*, version from moved,
        unnest($4::text[], $5::int8[], $6::int8[], $7::int8[], $8::bytea[])
            changed (name, id, size, object, hashes)),
    littered as (insert into litter (id, is_object)
        select coalesce(old.object, old.id), old.object is not null
        from new, lateral (select * from files where name = new.name limit 1) old
        where old.id is not null and (old.id, old.object) is distinct from (new.id, new.object)
        on conflict do nothing),
    claimed as (delete from litter where id = any (array(select object from new))),
    listed as (insert into files (name, id, size, object, hashes, version) select * from new
        on conflict (name) do update set (id, size, object, hashes, version) =
            (excluded.id, excluded.size, excluded.object, excluded.hashes, excluded.version)),
    added as (insert into chunks
        select chunk.* from moved, unnest($9::int8[], $10::int8[], $11::int4[], $12::bytea[]) chunk)
    select version, case when not $13 then set_config('synchronous_commit', 'off', true) end
    from moved";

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
    importing: Mutex<Option<Link>>,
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

impl Session {
    fn on_link<T>(&mut self, work: impl FnOnce(&mut Link) -> io::Result<T>) -> io::Result<T> {
        work(self.link.as_mut().ok_or_else(lost)?).inspect_err(|_| self.link = None)
    }
}

fn is_content(name: &str) -> bool {
    name.ends_with(".content") || name.ends_with(".packed")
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

    /// Runs `pull` with the version after which it must list the files.
    fn pull_with<T>(
        &self,
        session: &mut Session,
        pull: impl Fn(&mut Link, i64) -> io::Result<(T, Vec<Row>)>,
    ) -> io::Result<T> {
        let (known, stamp) = (session.version, session.stamp);
        if session.link.as_ref().is_some_and(Link::is_open) {
            let (outcome, rows) = session.on_link(|link| pull(link, known))?;
            let follows =
                |head: &Row| head.get::<_, i64>(0) > known || head.get::<_, i64>(1) == stamp;
            if rows.first().is_some_and(follows) {
                return self.apply(session, &rows, false).map(|()| outcome);
            }
        }
        session.link = None;
        let mut link = self.database.connect()?;
        session.life = Some(link.life()?);
        let (outcome, rows) = pull(&mut link, -1)?;
        self.apply(session, &rows, true)?;
        session.link = Some(link);
        Ok(outcome)
    }

    fn apply(&self, session: &mut Session, rows: &[Row], is_whole: bool) -> io::Result<()> {
        let head = rows.first().ok_or_else(|| io::Error::other("the table `head` is empty"))?;
        (session.version, session.stamp) = (head.get(0), head.get(1));
        session.changed.clear();
        let (mut names, mut moved) = (self.names.lock(), Vec::new());
        let mut before = if is_whole { std::mem::take(&mut *names) } else { Default::default() };
        let mut must_reopen = is_whole;
        let mut rows: Vec<(&str, &Row)> = rows
            .iter()
            .filter_map(|row| Some((row.get::<_, Option<&str>>("name")?, row)))
            .collect();
        // A content file sorts before its log, and so grows first, as readers expect.
        rows.sort_unstable_by_key(|(name, _)| *name);
        for (name, row) in rows {
            let (old, new) =
                (before.remove(name).or_else(|| names.remove(name)), Body::listed(row));
            // After a break an image may hold bytes that were never stored. An object is checked.
            let is_same = |old: &Arc<File>, new: &Body| {
                old.body.read().id == new.id && (!is_whole || new.object.is_some())
            };
            match (old, new) {
                (Some(old), Some(new)) if is_same(&old, &new) => {
                    old.body.write().stored = new.stored;
                    moved.extend(new.object.map(|object| (old.clone(), object)));
                    names.insert(name.to_owned(), old);
                }
                (old, new) => {
                    let is_sealing = old.is_none() && super::disk::is_of_segment(name);
                    let is_packing = name.ends_with(".content") && new.is_none();
                    must_reopen |= !(is_sealing || is_packing || name.starts_with("witnessed/"));
                    old.iter().for_each(|old| self.retire(old));
                    names.extend(new.map(|new| (name.to_owned(), File::new(name, new))));
                }
            }
        }
        drop(names);
        before.values().for_each(|old| self.retire(old));
        moved.into_iter().for_each(|(file, object)| self.moved(&file, object));
        self.turns.epoch.fetch_add(must_reopen.into(), SeqCst);
        Ok(())
    }

    /// For a file that has lost its name. Those who have it open keep what is in memory.
    pub(super) fn retire(&self, file: &File) {
        let mut body = file.body.write();
        body.pins += 1;
        body.object.iter().for_each(|object| self.objects.forget(object));
        self.turns.contents.fetch_add(is_content(&file.name).into(), SeqCst);
    }

    /// Learns of every commit that has been acknowledged.
    pub fn pull(&self) -> io::Result<()> {
        let gate = self.gate();
        if gate.0.get() > 0 {
            return Ok(());
        }
        let pull = |link: &mut Link, after: i64| Ok(((), link.query(PULL, &[&after])?));
        self.pull_with(&mut self.turns.session.lock(), pull)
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

    fn lock(&self, session: &mut Session) -> io::Result<()> {
        (session.has_synced, session.owes_sync) = (false, false);
        let pull =
            |link: &mut Link, after: i64| link.query_both((LOCK, &[&WRITING]), (PULL, &[&after]));
        for _ in 0..WAITS_MAX {
            let stamp = session.stamp;
            if !self.pull_with(session, pull)?.is_empty() {
                return Ok(());
            }
            if session.stamp == stamp {
                tracing::warn!("cutting off a node that has the turn and stores nothing");
                session.on_link(|link| link.query(EVICT, &[&WRITING]))?;
            }
        }
        Err(io::Error::other("other nodes have kept the turn at writing for too long"))
    }

    pub(super) fn note_change(&self, name: &str) {
        let changed = &mut self.turns.session.lock().changed;
        if !changed.contains(name) {
            changed.insert(name.to_owned());
        }
    }

    /// Makes every change so far durable.
    pub(super) fn sync(&self) -> io::Result<()> {
        let mut session = self.turns.session.lock();
        if !self.is_turn_taken() || session.link.is_none() {
            return Err(lost());
        }
        // What another node left unsigned may be visible here and not yet on a standby.
        session.owes_sync |= !session.has_synced || !session.changed.is_empty();
        self.commit(&mut session, false)
    }

    /// As `sync`, but together with the turn's next commit.
    pub(super) fn sync_later(&self) {
        let mut session = self.turns.session.lock();
        session.owes_sync |= !session.changed.is_empty();
    }

    fn commit(&self, session: &mut Session, unlocks: bool) -> io::Result<()> {
        if session.changed.is_empty() && !session.owes_sync {
            return match unlocks {
                true => session.on_link(|link| link.query(UNLOCK, &[&WRITING])).map(drop),
                false => Ok(()),
            };
        }
        let names: Vec<String> = std::mem::take(&mut session.changed).into_iter().collect();
        let files: Vec<_> = names.iter().map(|name| self.names.lock().get(name).cloned()).collect();
        let bodies: Vec<_> = files.iter().map(|file| Some(file.as_ref()?.body.read())).collect();
        let column = |of: fn(&Body) -> Option<i64>| -> Vec<_> {
            bodies.iter().map(|body| of(body.as_deref()?)).collect()
        };
        let (ids, objects) = (column(|it| Some(it.id)), column(|it| Some(it.object.as_ref()?.id)));
        let sizes: Vec<i64> =
            bodies.iter().map(|body| body.as_ref().map_or(0, |it| it.size() as i64)).collect();
        let hashes: Vec<_> =
            bodies.iter().map(|body| Some(&body.as_ref()?.object.as_ref()?.hashes[..])).collect();
        let new = || bodies.iter().flatten().map(|body| (body.id, body.stored, body.unstored()));
        let mut chunks = new().flat_map(|(file, start, bytes)| Chunk::all_of(file, start, bytes));
        let is_large = Chunk::are_many(new().map(|(.., bytes)| bytes.len() as u64).sum());
        if is_large {
            session.on_link(|link| link.begin_with(&mut chunks))?;
        }
        let chunks: Vec<Chunk> = chunks.collect();
        let (owners, starts, lengths, bytes): (Vec<i64>, Vec<i64>, Vec<i32>, Vec<&[u8]>) =
            chunks.iter().map(|it| (it.file, it.start, it.size, &it.bytes[..])).collect();
        let (last, stamp, keeper) = (session.stamp, rand::random::<i64>(), self.keeper());
        let is_durable = session.owes_sync;
        let parameters: Parameters = &[
            &last,
            &stamp,
            &keeper,
            &names,
            &ids,
            &sizes,
            &objects,
            &hashes,
            &owners,
            &starts,
            &lengths,
            &bytes,
            &is_durable,
        ];
        session.version = session.on_link(|link| {
            let (rows, unlocks) = match unlocks && !is_large {
                true => (link.query_both((COMMIT, parameters), (UNLOCK, &[&WRITING]))?.0, false),
                false => (link.query(COMMIT, parameters)?, unlocks),
            };
            // After an error the link is dropped, and an open transaction with it.
            let version = rows.first().map(|row| row.get(0)).ok_or_else(lost)?;
            is_large.then(|| link.query("commit", &[])).transpose()?;
            unlocks.then(|| link.query(UNLOCK, &[&WRITING])).transpose()?;
            Ok(version)
        })?;
        (session.stamp, session.owes_sync) = (stamp, false);
        session.has_synced |= is_durable;
        drop(chunks);
        drop(bodies);
        for (file, size) in files.iter().zip(sizes) {
            file.iter().for_each(|file| file.body.write().stored = size as u64);
        }
        Ok(())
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

    /// Runs `work` while no other node imports, unless one has been at it for twenty seconds.
    pub(crate) fn importing<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        let mut kept = self.turns.importing.lock();
        let mut link =
            kept.take().filter(Link::is_open).map_or_else(|| self.database.connect(), Ok)?;
        for waited in 1_usize.. {
            if !link.query_both((LOCK, &[&IMPORTING]), ("select", &[]))?.0.is_empty() {
                break;
            }
            if waited.is_multiple_of(WAITS_MAX) {
                link.query(EVICT, &[&IMPORTING])?;
            }
        }
        let outcome = work();
        *kept = link.query(UNLOCK, &[&IMPORTING]).ok().map(|_| link);
        Ok(outcome)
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
