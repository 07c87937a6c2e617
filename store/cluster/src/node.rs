//! Keeping one node's writer level with the cluster, and noticing a database that went back.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
};

use deedbook_proto::{
    checkpoint::Checkpoint,
    error::{Error, ErrorKind, Result},
};
use deedbook_store as store;
use deedbook_store::{Disk, Followed, Halt, History, Writer, WriterOptions};

use super::{
    Cluster,
    blocking::off_runtime,
    database::Life,
    mark::{accounts_for, went_back},
    turns::is_kept_waiting,
};

/// What seemed damaged may have been a failed read, or be replaced by a sound node's upload.
const PAUSE_AFTER_DAMAGE: Duration = Duration::from_secs(10);

pub(crate) struct Node {
    cluster: Arc<Cluster>,
    options: WriterOptions,
    epoch: Option<u64>,
    contents: u64,
    /// The latest checkpoint that the cluster is known to have given out.
    known: Option<Checkpoint>,
    /// The database's life in which the mark was read, and that mark until it is compared.
    vetted: String,
    mark: Option<Checkpoint>,
    /// The commit that the writer is level with.
    stamp: Option<i64>,
    /// The commit that the node's readers see, which outlasts a writer that met damage.
    shown: Option<i64>,
    opened: Instant,
}

fn halt_unless_accounted(writer: &mut Writer, known: Option<&Checkpoint>) -> Result<()> {
    match known {
        Some(known) if !accounts_for(writer.history(), known)? => {
            writer.halt(went_back(writer.history(), known))
        }
        _ => Ok(()),
    }
}

impl Cluster {
    /// Creates the ledger unless there is one, and says whether it did.
    pub fn create(&self, time: i64) -> Result<bool> {
        let (mark, turn) = (self.mark()?, self.turn()?);
        if store::exists(self)? {
            return Ok(false);
        }
        if let Some(Checkpoint { origin, size, .. }) = mark {
            let what = format!(
                "the database has no ledger, but the object store has one of {size} records, {origin}"
            );
            return Err(Error::new(ErrorKind::Halted, what)
                .then("restore the database, or give the new ledger another `name`"));
        }
        if self.list("")?.iter().any(|name| name == Halt::FILE) {
            return Err(Error::invalid("a migration into this cluster is unfinished")
                .then("run the same `deedbook migrate` again"));
        }
        store::create(self, time)?;
        // A mark with no ledger would pass for a database that was lost.
        self.sync()?;
        self.put_first_mark(&History::open(self.shared())?)?;
        turn.end()?;
        Ok(true)
    }

    /// Removes erased content for a node with no server, and says whether it finished. It takes
    /// over as the keeper meanwhile.
    pub fn finish_erasures(&self) -> Result<bool> {
        let (mut node, mut writer) = Node::join(&self.shared(), &WriterOptions::default())?;
        self.keep(|| {
            node.write(&mut writer, Writer::seal_erased)??;
            let writer = writer?;
            // A halted database may lack commits that still need what this would delete.
            writer.obstacle().map_or(Ok(()), Err)?;
            writer.history().purge(&|| true)
        })
    }
}

impl Node {
    /// The inner error leaves the ledger open for reading.
    pub fn join(cluster: &Arc<Cluster>, options: &WriterOptions) -> Result<(Self, Result<Writer>)> {
        let mut options = options.clone();
        options.journal_bytes = 0;
        cluster.pull()?;
        // Fills the cache, so that opening holds the turn for less long.
        cluster.require_own_store(&History::open(cluster.clone())?)?;
        let mut node = Self {
            cluster: cluster.clone(),
            options,
            epoch: None,
            contents: 0,
            known: None,
            vetted: String::new(),
            mark: None,
            stamp: None,
            shown: None,
            opened: Instant::now(),
        };
        node.vet(cluster.life()?)?;
        let mut writer = Err(Error::unavailable("the ledger is not open"));
        match node.write(&mut writer, |_| ()) {
            Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
            _ => Ok((Self { shown: Some(cluster.stamp()), ..node }, writer)),
        }
    }

    pub fn stamp(&self) -> Option<i64> {
        self.stamp
    }

    /// Marks the checkpoint of a writer that is closing, as its last commits may be in no mark yet.
    pub fn mark_on_closing(
        &mut self,
        writer: &mut Result<Writer>,
        history: &History,
    ) -> Result<()> {
        let obstacle = match writer {
            Ok(writer) => writer.obstacle(),
            Err(error) => Some(error.clone()),
        };
        if let Some(ahead) = self.cluster.advance_mark(history, obstacle, &mut None)? {
            // The next write catches up, and halts the ledger if it still lacks this checkpoint.
            self.mark = Some(ahead);
            self.write(writer, |_| ())?;
        }
        Ok(())
    }

    /// Leaves the other nodes time to show that the database has lost commits.
    fn vet(&mut self, life: Life) -> Result<()> {
        let left = life.probation_ends.saturating_duration_since(Instant::now());
        off_runtime(|| std::thread::sleep(left));
        (self.mark, self.vetted) = (self.cluster.mark()?, life.name);
        Ok(())
    }

    /// `None` if the ledger must be opened again.
    fn follow(&mut self, writer: &mut Result<Writer>) -> Option<Followed> {
        let turns = &self.cluster.turns;
        let writer = writer.as_mut().ok().filter(|writer| !writer.has_failed())?;
        if self.epoch != Some(turns.epoch.load(SeqCst)) {
            return None;
        }
        let contents = turns.contents.load(SeqCst);
        if std::mem::replace(&mut self.contents, contents) != contents {
            writer.close_contents();
        }
        let followed = writer.follow().inspect_err(|error| {
            tracing::warn!(%error, "could not follow the other nodes");
        });
        let followed = followed.ok().filter(|followed| *followed != Followed::MustReopen);
        // Asked again, a writer that has followed a succession would seem level, with the old key.
        turns.epoch.fetch_add(followed.is_none().into(), SeqCst);
        followed
    }

    fn reopen(&mut self) -> Result<Writer> {
        let turns = &self.cluster.turns;
        (self.epoch, self.contents) = (Some(turns.epoch.load(SeqCst)), turns.contents.load(SeqCst));
        self.cluster.mapped_bytes.store(0, SeqCst);
        // At most this signs a whole commit that was stored, as any later history began with it.
        let open = || Writer::open(self.cluster.clone(), self.options.clone());
        let writer = self.cluster.keeping_turn(open);
        self.opened = Instant::now();
        let mut writer = writer?;
        halt_unless_accounted(&mut writer, self.known.as_ref())?;
        Ok(writer)
    }

    /// After an error the writer is of no use, as its memory may be ahead of the cluster.
    fn conclude<T>(&mut self, writer: &mut Result<Writer>, outcome: Result<T>) -> Result<T> {
        match (&outcome, &*writer) {
            (Ok(_), Ok(writer)) => {
                self.known = writer.history().checkpoint().map(|signed| signed.claim().clone());
                self.stamp = Some(self.cluster.stamp());
                self.shown = self.stamp;
            }
            (Ok(_), Err(_)) => {}
            (Err(error), _) => (*writer, self.stamp) = (Err(error.clone()), None),
        }
        outcome
    }

    /// Runs `work` in this node's turn. Once this returns, every node sees what it wrote.
    pub fn write<T>(
        &mut self,
        writer: &mut Result<Writer>,
        work: impl FnOnce(&mut Writer) -> T,
    ) -> Result<T> {
        let cluster = self.cluster.clone();
        let _gate = cluster.gate();
        let mut is_untouched = false;
        let write = || loop {
            let turn = cluster.turn().inspect_err(|error| is_untouched = is_kept_waiting(error))?;
            if self.follow(writer) != Some(Followed::CaughtUp) {
                *writer = self.reopen();
            }
            let writer = writer.as_mut().map_err(|error| error.clone())?;
            halt_unless_accounted(writer, self.mark.as_ref())?;
            let life = cluster.life()?;
            if life.name != self.vetted && writer.obstacle().is_none() {
                turn.end()?;
                // Another node could not halt the ledger while this one waited in a turn.
                if cluster.has_turn() {
                    return Err(Error::unavailable("the database has just started again"));
                }
                self.vet(life)?;
                continue;
            }
            let outcome = work(writer);
            if let Some(failure) = writer.obstacle().filter(|_| writer.has_failed()) {
                return Err(failure);
            }
            turn.end()?;
            self.mark = None;
            return Ok(outcome);
        };
        let outcome = write();
        // Opening a sound writer again would keep the others waiting in their turn.
        if is_untouched { outcome } else { self.conclude(writer, outcome) }
    }

    /// Adds to the writer's history all that any node has acknowledged. Reads of a damaged ledger
    /// go on only while nobody adds to it: a node that has not met the damage may revoke a token.
    pub fn catch_up(&mut self, writer: &mut Result<Writer>) -> Result<()> {
        let cluster = self.cluster.clone();
        let _gate = cluster.gate();
        match self.try_to_catch_up(writer) {
            Err(error) if error.kind() != ErrorKind::Damaged => Err(error),
            Err(error) if self.shown != Some(cluster.stamp()) => {
                Err(Error::unavailable(format!("this node cannot follow the others: {error}")))
            }
            _ => Ok(()),
        }
    }

    fn try_to_catch_up(&mut self, writer: &mut Result<Writer>) -> Result<()> {
        let cluster = self.cluster.clone();
        if let Err(error) = cluster.pull() {
            return self.conclude(writer, Err(error.into()));
        }
        if let Err(error) = writer
            && error.kind() == ErrorKind::Damaged
            && self.epoch == Some(cluster.turns.epoch.load(SeqCst))
            && self.opened.elapsed() < PAUSE_AFTER_DAMAGE
        {
            return Err(error.clone());
        }
        let has_room = cluster.mapped_bytes.load(SeqCst) <= cluster.mapped_bytes_max;
        cluster.turns.epoch.fetch_add((!has_room).into(), SeqCst);
        match self.follow(writer) {
            Some(_) => self.conclude(writer, Ok(())),
            None => self.write(writer, |_| ()),
        }
    }
}
