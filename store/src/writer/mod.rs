//! The one writer of a ledger: group commit, checkpoints and the turn to a new segment.

pub(crate) mod admit;
pub(crate) mod create;
mod encode;
pub(crate) mod follow;
pub(crate) mod sequence;

use std::{ops::ControlFlow, sync::Arc};

use deedbook_proto::{
    Limits,
    checkpoint::Checkpoint,
    error::{Error, Result},
    key_file::KeyFile,
    v1::{Recovery, governance::Body},
};
use deedbook_query::{Scan, governance::Governance, index::Term};

use crate::{
    clock::{self, Clock},
    disk::Disk,
    halt::Halt,
    history::{
        History,
        open::{Opened, open},
    },
    index::{growing::Growing, layout::Ending, table::SEGMENT_RECORDS_MAX},
    log::{
        frame::Seal,
        journal::JOURNAL_BYTES_MAX,
        names::{ASIDE, ASIDE_SUFFIX, INDEXES, index_name, numbered},
        tail::Tail,
        tip::Tip,
    },
    secrets,
    segment::{Segment, files::Files},
    writer::{
        admit::Admitted,
        create::lone_batch,
        encode::Encoder,
        sequence::{Sequence, Sequenced, Stored, StreamHeads},
    },
};

/// A commit takes batches until it reaches one of these.
const COMMIT_RECORDS: usize = 8192;
const COMMIT_BYTES: usize = 16 << 20;
/// From about this size on, hashing and indexing a commit during its sync is worth a thread.
const OVERLAPPED_FRAME_BYTES: usize = 48 << 10;
/// A segment is sealed once it reaches one of these, which keep offsets within 32 bits and the
/// tail's index small.
const LOG_BYTES: u64 = 32 << 20;
const CONTENT_BYTES: u64 = 256 << 20;
const RESOURCE_BYTES: usize = 16 << 20;

#[derive(Clone)]
#[non_exhaustive]
pub struct WriterOptions {
    pub clock: Clock,
    /// A segment is sealed once it holds this many records, and holds at most 65,536.
    pub segment_records: usize,
    /// The size of the journal for small commits, at most 1 MiB. Zero means none.
    pub journal_bytes: usize,
}

impl Default for WriterOptions {
    fn default() -> Self {
        Self {
            clock: Arc::new(clock::now),
            segment_records: SEGMENT_RECORDS_MAX,
            journal_bytes: JOURNAL_BYTES_MAX,
        }
    }
}

/// The caller must make sure that a disk has one writer at a time.
pub struct Writer {
    options: WriterOptions,
    history: History,
    tip: Tip,
    tail: Tail,
    heads: StreamHeads,
    log_secret: Option<KeyFile>,
    halt: Option<Halt>,
    /// Set by a failed write or sync, after which only the disk knows what is stored.
    failure: Option<Error>,
    encoder: Encoder,
    /// The last erasure that is known to name nothing in the tail.
    sealed_for: Option<u64>,
}

impl Writer {
    /// Recovers from a crash if there was one. Refuses a ledger whose history is damaged.
    pub fn open(disk: Arc<dyn Disk>, options: WriterOptions) -> Result<Self> {
        let Opened { history, tail: replayed, .. } =
            open(Files::new(disk.clone(), true), false)?.map_err(Error::damaged)?;
        let (first, files) = (history.tail_start(), history.files().clone());
        let tip = match (history.fault_under_new_records(), &replayed.tip) {
            (None, Some(tip)) => tip.clone(),
            (Some(fault), _) => return Err(Error::damaged(fault).at("refusing to append")),
            (None, None) => return Err(Error::damaged("refusing to append: the chain is broken")),
        };
        history.remove_later_marker()?;
        for stale in numbered(&*disk, INDEXES, ".index")?.into_iter().filter(|at| *at >= first) {
            disk.remove(&index_name(stale))?;
        }
        let key = history.governance.log_key();
        let mut writer = Self {
            tail: Tail::recover(
                &disk,
                first,
                replayed.reach,
                tip.size(),
                options.journal_bytes.min(JOURNAL_BYTES_MAX),
            )?,
            log_secret: secrets::log_secret(&*disk, key)?,
            halt: Halt::read(&*disk, key.name())?,
            heads: StreamHeads::default(),
            failure: None,
            encoder: Encoder::default(),
            sealed_for: None,
            options,
            history,
            tip,
        };
        files.close_content(first);
        writer.history.store_erased_indexes()?;
        if writer.obstacle().is_none() {
            if !writer.is_signed() {
                writer.history.seal = Some(writer.sign()?);
            }
            writer.record_torn_writes()?;
        }
        Ok(writer)
    }

    /// The ledger with every record that [`Writer::commit`] has acknowledged.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// If so, drop this writer and open another. A failed sync is never retried.
    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Why batches are not being stored, if they are not.
    pub fn obstacle(&self) -> Option<Error> {
        if let Some(failure) = &self.failure {
            Some(failure.clone())
        } else if let Some(halt) = &self.halt {
            Some(halt.to_error())
        } else {
            self.log_secret.is_none().then(secrets::key_lost)
        }
    }

    /// Why the ledger has stopped signing, if it has.
    pub fn halted(&self) -> Option<&Halt> {
        self.halt.as_ref()
    }

    /// Signs nothing more under this origin, now or after a restart. An earlier halt stays.
    pub fn halt(&mut self, halt: Halt) -> Result<()> {
        let origin = self.history.governance.log_key().name();
        self.halt.get_or_insert(halt).store(&*self.history.files().disk, origin)
    }

    fn files(&self) -> &Arc<Files> {
        self.history.files()
    }

    fn segment(&self) -> &Segment {
        self.history.records.locate(u64::MAX).0
    }

    fn is_signed(&self) -> bool {
        self.history.seal.as_ref().is_some_and(|seal| seal.size == self.tip.size())
    }

    /// Each set-aside file gets a record. Doing it from the folder's listing survives a crash.
    fn record_torn_writes(&mut self) -> Result<()> {
        let disk = self.files().disk.clone();
        let mut unrecorded = disk.list(ASIDE)?;
        unrecorded.retain(|name| name.ends_with(ASIDE_SUFFIX));
        let Some(key) = self.log_secret.clone().filter(|_| !unrecorded.is_empty()) else {
            return Ok(());
        };
        self.history.records.scan(&Scan::terms(&[Term::governance()]), &mut |record| {
            if let Some(Body::Recovery(recovery)) = record.header.governance_body() {
                unrecorded.retain(|name| *name != recovery.file);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        unrecorded.sort();
        for file in unrecorded {
            let bytes = disk.size_of(&format!("{ASIDE}/{file}"))?;
            tracing::warn!(file, bytes, "set aside a write that was never acknowledged");
            let batch = lone_batch(&key, Body::Recovery(Recovery { file, bytes }))?;
            let admitted = Admitted::check(batch, &self.history.governance, &Limits::default())?;
            self.commit(&[admitted]).remove(0)?;
        }
        Ok(())
    }

    /// Stores the batches with as few syncs as it can, and answers for each in order.
    pub fn commit(&mut self, mut batches: &[Admitted]) -> Vec<Result<Stored>> {
        let mut answers = Vec::with_capacity(batches.len());
        while !batches.is_empty() {
            // An unsigned tail cannot be sealed, so the succession that signs it goes in alone.
            let (most, mut records, mut bytes) =
                (if self.is_signed() { COMMIT_RECORDS } else { 1 }, 0, 0);
            let fits = |batch: &&Admitted| {
                let had_room = records < most && bytes < COMMIT_BYTES;
                (records, bytes) = (records + batch.records(), bytes + batch.bytes());
                had_room
            };
            let group;
            (group, batches) = batches.split_at(batches.iter().take_while(fits).count());
            match self.guarded(|writer| writer.commit_group(group)) {
                Ok(stored) => answers.extend(stored),
                Err(error) => answers.extend(group.iter().map(|_| Err(error.clone()))),
            }
        }
        answers
    }

    fn guarded<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        write(self).inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn commit_group(&mut self, group: &[Admitted]) -> Result<Vec<Result<Stored>>> {
        if self.is_full(group.iter().map(Admitted::records).sum()) {
            self.start_segment()?;
        }
        let (time, before) = ((self.options.clock)(), self.history.clone());
        let mut heads = std::mem::take(&mut self.heads);
        let mut sequence =
            Sequence::new(&before.records, &mut heads, before.governance.clone(), time);
        let answers: Vec<_> =
            group.iter().map(|batch| sequence.add(batch, |after| self.may_sign(after))).collect();
        let Sequence { batches, governance, .. } = sequence;
        if !batches.is_empty() {
            self.store(&batches, governance, time)?;
        }
        self.heads = heads;
        Ok(answers)
    }

    /// Only a succession gets a halted ledger, or one with no log key, going again.
    fn may_sign(&self, after: &Governance) -> Result<()> {
        let (old, new) = (self.history.governance.log_key(), after.log_key());
        match &self.halt {
            Some(halt) if old.name() == new.name() => Err(halt.to_error()),
            _ if old == new && self.log_secret.is_none() => Err(secrets::key_lost()),
            _ if old != new && secrets::log_secret(&*self.files().disk, new)?.is_none() => {
                Err(Error::invalid("the succession's new log key is not in the ledger's keys/"))
            }
            _ => Ok(()),
        }
    }

    fn store(&mut self, batches: &[Sequenced], governance: Governance, time: i64) -> Result<()> {
        let commit = self.encoder.encode(batches, &self.tip, self.tail.end, time);
        let (tail, segment) = (&mut self.tail, self.history.records.locate(u64::MAX).0);
        let mut write = || tail.append(commit.frame, commit.content);
        if commit.frame.len() < OVERLAPPED_FRAME_BYTES {
            write()?;
            commit.derive(&mut self.tip, segment);
        } else {
            std::thread::scope(|scope| {
                let writing = std::thread::Builder::new().spawn_scoped(scope, write)?;
                commit.derive(&mut self.tip, segment);
                writing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })?;
        }

        // The commit point has passed: the records are durable.
        if governance.log_key() != self.history.governance.log_key() {
            self.log_secret = secrets::log_secret(&*self.files().disk, governance.log_key())?;
            self.halt = None;
        }
        let seal = self.sign_as(governance.log_key().name())?;
        self.history.records.size = self.tip.size();
        (self.history.governance, self.history.seal) = (governance, Some(seal));
        Ok(())
    }

    fn sign(&mut self) -> Result<Seal> {
        let key = self.history.governance.log_key().clone();
        self.sign_as(key.name())
    }

    /// Call this only when every record is synced.
    fn sign_as(&mut self, origin: &str) -> Result<Seal> {
        let key = self.log_secret.as_ref().ok_or_else(secrets::key_lost)?;
        let (size, root) = (self.tip.size(), self.tip.frontier.root());
        let signature = Checkpoint { origin: origin.to_owned(), size, root }.signature(&key.secret);
        let seal = Seal { size, root, signature };
        self.tail.append_checkpoint(&seal)?;
        Ok(seal)
    }

    /// How many records a reader must replay to open the ledger.
    pub(crate) fn tail_records(&self) -> usize {
        (self.tip.size() - self.segment().first) as usize
    }

    /// Leaves room for one more commit, so that a halted ledger can always take its succession.
    fn is_full(&self, arriving: usize) -> bool {
        let (records, mut resource_bytes) = (self.tail_records(), 0);
        self.segment().grow(|table| resource_bytes = table.resource_bytes);
        records >= self.options.segment_records
            || records + arriving >= SEGMENT_RECORDS_MAX
            || self.tail.end.log >= LOG_BYTES
            || self.tail.end.content >= CONTENT_BYTES
            || resource_bytes >= RESOURCE_BYTES
    }

    /// Syncs the tail and removes the journal, as is right before closing or when idle.
    pub fn flush(&mut self) -> Result<()> {
        self.guarded(|writer| Ok(writer.tail.retire_journal()?))
    }

    /// Seals the tail, if it has records.
    pub fn seal(&mut self) -> Result<()> {
        self.guarded(Self::start_segment)
    }

    /// Seals the tail if an erasure names content in it. That also removes the journal's copy.
    pub fn seal_erased(&mut self) -> Result<()> {
        let last = self.history.governance.last_erasure();
        if last != self.sealed_for && self.is_signed() {
            self.guarded(|writer| match writer.history.has_erased_in_tail()? {
                true => writer.start_segment(),
                false => Ok(()),
            })?;
            self.sealed_for = last;
        }
        Ok(())
    }

    /// Takes all erased content out of the files. After a crash or an error, call it again.
    pub fn finish_erasures(&mut self) -> Result<()> {
        self.seal_erased()?;
        match self.history.purge(&|| true)? {
            true => Ok(()),
            false => Err(self.obstacle().unwrap_or(Error::unavailable("the tail is not sealed"))),
        }
    }

    fn start_segment(&mut self) -> Result<()> {
        let seal =
            self.history.seal.clone().filter(|_| self.is_signed() && self.tail_records() > 0);
        let Some(seal) = seal else { return Ok(()) };
        let ending = Ending { tip: self.tip.clone(), seal, log_bytes: self.tail.end.log };
        let (files, first) = (self.files().clone(), self.tip.size());
        self.tail = self.tail.next(first)?;
        self.segment().seal(&ending);
        let next = Segment::growing(&files, first, Some(ending.tip), Growing::default());
        let sealed = self.history.records.segments.iter().cloned();
        self.history.records.segments = sealed.chain([next]).collect();
        Ok(())
    }
}
