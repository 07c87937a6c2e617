//! The one writer of a ledger: group commit, checkpoints and sealing segments.

pub(crate) mod admit;
mod copies;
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
    v1::{ErasureCutoff, Recovery, governance::Body},
};
use deedbook_query::{Scan, governance::Governance, index::Term};

use crate::{
    clock::{self, Clock},
    disk::Disk,
    halt::Halt,
    history::{
        History, Status,
        open::{Opened, Timeline, open},
    },
    index::{growing::Growing, layout::Ending, table::SEGMENT_RECORDS_MAX},
    log::{
        frame::Seal,
        journal::JOURNAL_BYTES_MAX,
        names::{ASIDE, ASIDE_SUFFIX, INDEXES, index_name, numbered},
        tail::Tail,
        tip::Tip,
    },
    pepper::Pepper,
    secrets,
    segment::{
        Segment,
        files::{Access, Files},
    },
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

/// How a [`Writer`] is opened.
#[derive(Clone)]
#[non_exhaustive]
pub struct WriterOptions {
    /// Gives each commit its time.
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

/// Appends to a ledger. The caller must make sure that a disk has one writer at a time.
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
    /// Opens a ledger, and recovers from a crash if there was one. Refuses one whose
    /// governance or tail's log is damaged.
    pub fn open(disk: Arc<dyn Disk>, options: WriterOptions) -> Result<Self> {
        let Opened { mut history, tail: replayed, .. } =
            open(disk.clone(), Access::Writer, Timeline::Last)??;
        let first = history.tail_start();
        let files = history.files().clone();
        let fault = history.fault_in_governance()?;
        let tip = match (fault, &replayed.tip) {
            (None, Some(tip)) => tip.clone(),
            (Some(fault), _) => return Err(Error::from(fault).at("refusing to append")),
            (None, None) => return Err(Error::damaged("refusing to append: the chain is broken")),
        };
        history.halt_if_erasure_is_lost()?;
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
        writer.carry_over();
        if let Some(key) = &writer.log_secret {
            Pepper::adopt(&writer.history, key)?;
        }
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

    /// Whether a write has failed. If so, drop this writer and open another: a failed sync is never
    /// retried.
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
        if self.halt.is_none() && matches!(halt, Halt::HistoryLost { .. }) {
            self.history.status = Status::HistoryLost;
        }
        let origin = self.history.governance.log_key().name();
        self.halt.get_or_insert(halt).store(&*self.history.files().disk, origin)
    }

    fn files(&self) -> &Arc<Files> {
        self.history.files()
    }

    fn segment(&self) -> &Segment {
        self.history.records.tail()
    }

    fn is_signed(&self) -> bool {
        self.history.seal.as_ref().is_some_and(|seal| seal.size == self.tip.size())
    }

    /// Stores a record for each torn write that was set aside. Going by the folder's listing
    /// survives a crash.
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
            let group;
            (group, batches) = batches.split_at(self.group_length(batches));
            match self.unless_failed(|writer| writer.commit_group(group)) {
                Ok(stored) => answers.extend(stored),
                Err(error) => answers.extend(group.iter().map(|_| Err(error.clone()))),
            }
        }
        answers
    }

    /// How many of these batches the next commit takes.
    fn group_length(&self, batches: &[Admitted]) -> usize {
        // An unsigned tail cannot be sealed, so the succession that signs it goes in alone.
        let records_max = if self.is_signed() { COMMIT_RECORDS } else { 1 };
        let mut records = 0;
        let mut bytes = 0;
        for (taken, batch) in batches.iter().enumerate() {
            if records >= records_max || bytes >= COMMIT_BYTES {
                return taken;
            }
            // Its copies are made from what is stored, so no other erasure may come between.
            if batch.masks().next().is_some() {
                return taken.max(1);
            }
            records += batch.records();
            bytes += batch.bytes();
        }
        batches.len()
    }

    /// Runs `write` unless one has failed, and remembers its failure.
    fn unless_failed<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        write(self).inspect_err(|error| self.failure = Some(error.clone()))
    }

    /// Stores an [`ErasureCutoff`] if a record of `group` would otherwise lose its content.
    fn cut_off_open_erasures(&mut self, group: &[Admitted]) -> Result<()> {
        let governance = &self.history.governance;
        let mut records = group.iter().flat_map(|admitted| admitted.batch.records());
        if governance.needs_erasure_cutoff()
            && records.any(|record| governance.may_erase_on_arrival(&record.kept.entry))
            && let Some(key) = self.log_secret.as_ref().filter(|_| self.halt.is_none())
        {
            let batch = lone_batch(key, Body::ErasureCutoff(ErasureCutoff {}))?;
            let admitted = Admitted::check(batch, governance, &Limits::default())?;
            self.commit_group(&[admitted])?.remove(0)?;
        }
        Ok(())
    }

    fn commit_group(&mut self, group: &[Admitted]) -> Result<Vec<Result<Stored>>> {
        self.cut_off_open_erasures(group)?;
        let copies = match group {
            [only] => copies::of(only, &self.history, self.log_secret.as_ref()),
            _ => Ok(Vec::new()),
        };
        let copies = match copies {
            Ok(copies) => copies,
            Err(refusal) => return Ok(vec![Err(refusal)]),
        };
        if self.is_full(group.iter().chain(&copies).map(Admitted::records).sum()) {
            self.start_segment()?;
        }
        let time = (self.options.clock)();
        let before = self.history.clone();
        let mut heads = std::mem::take(&mut self.heads);
        let mut sequence =
            Sequence::new(&before.records, &mut heads, before.governance.clone(), time);
        let answers: Vec<_> =
            group.iter().map(|batch| sequence.add(batch, |after| self.may_sign(after))).collect();
        // The copies share their erasure's commit, so no crash leaves one without the other.
        if answers.iter().all(|answer| answer.as_ref().is_ok_and(|it| it.new_records > 0)) {
            for batch in &copies {
                sequence.add(batch, |after| self.may_sign(after))?;
            }
        }
        let Sequence { batches, governance, .. } = sequence;
        if !batches.is_empty() {
            self.store(&batches, governance, time)?;
        }
        self.heads = heads;
        Ok(answers)
    }

    /// Fails unless the ledger could sign once governance is as `after`. Only a succession gets a
    /// halted ledger, or one with no log key, going again.
    fn may_sign(&self, after: &Governance) -> Result<()> {
        let old = self.history.governance.log_key();
        let new = after.log_key();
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
        let tail = &mut self.tail;
        let segment = self.history.records.tail();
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
            if self.history.status == Status::HistoryLost {
                self.history.status = Status::Original;
            }
        }
        let seal = self.sign_as(governance.log_key().name())?;
        self.history.records.size = self.tip.size();
        self.history.governance = governance;
        self.history.seal = Some(seal);
        Ok(())
    }

    fn sign(&mut self) -> Result<Seal> {
        let key = self.history.governance.log_key().clone();
        self.sign_as(key.name())
    }

    /// Signs and writes a checkpoint. Call this only when every record is synced.
    fn sign_as(&mut self, origin: &str) -> Result<Seal> {
        let key = self.log_secret.as_ref().ok_or_else(secrets::key_lost)?;
        let size = self.tip.size();
        let root = self.tip.frontier.root();
        let signature = Checkpoint { origin: origin.to_owned(), size, root }.signature(&key.secret);
        let seal = Seal { size, root, signature };
        self.tail.append_checkpoint(&seal)?;
        Ok(seal)
    }

    /// How many records a reader must replay to open the ledger.
    pub(crate) fn tail_records(&self) -> usize {
        (self.tip.size() - self.segment().first) as usize
    }

    /// Whether the tail must be sealed before `arriving` more records. It leaves room for one more
    /// commit, so that a halted ledger can always take its succession.
    fn is_full(&self, arriving: usize) -> bool {
        let records = self.tail_records();
        let mut resource_bytes = 0;
        self.segment().grow(|table| resource_bytes = table.resource_bytes);
        records >= self.options.segment_records
            || records + arriving >= SEGMENT_RECORDS_MAX
            || self.tail.end.log >= LOG_BYTES
            || self.tail.end.content >= CONTENT_BYTES
            || resource_bytes >= RESOURCE_BYTES
    }

    /// Syncs the tail and removes the journal, as is right before closing or when idle.
    pub fn flush(&mut self) -> Result<()> {
        self.unless_failed(|writer| Ok(writer.tail.retire_journal()?))
    }

    /// Seals the tail, if it has records.
    pub fn seal(&mut self) -> Result<()> {
        self.unless_failed(Self::start_segment)
    }

    /// Seals the tail if an erasure names content in it. That also removes the journal's copy.
    pub fn seal_erased(&mut self) -> Result<()> {
        let last = self.history.governance.last_erasure();
        if last != self.sealed_for && self.is_signed() {
            self.unless_failed(|writer| {
                if writer.history.has_erased_in_tail()? { writer.start_segment() } else { Ok(()) }
            })?;
            self.sealed_for = last;
        }
        Ok(())
    }

    /// Takes all erased content out of the files. After a crash or an error, call it again.
    pub fn finish_erasures(&mut self) -> Result<()> {
        self.seal_erased()?;
        if self.history.purge(&|| true)? {
            Ok(())
        } else {
            Err(self.obstacle().unwrap_or(Error::unavailable("the tail is not sealed")))
        }
    }

    fn start_segment(&mut self) -> Result<()> {
        let seal =
            self.history.seal.clone().filter(|_| self.is_signed() && self.tail_records() > 0);
        let Some(seal) = seal else { return Ok(()) };
        let ending = Ending { tip: self.tip.clone(), seal, log_bytes: self.tail.end.log };
        let files = self.files().clone();
        let first = self.tip.size();
        self.tail = self.tail.next(first)?;
        if self.history.altered_in_tail().is_none() {
            self.segment().seal(&ending);
        } else {
            self.segment().seal_in_memory(&ending);
        }
        let next = Segment::growing(&files, first, Some(ending.tip), Growing::default());
        let sealed = self.history.records.segments.iter().cloned();
        self.history.records.segments = sealed.chain([next]).collect();
        self.carry_over();
        Ok(())
    }

    /// Copies what new records need of the sealed segments. It is derived, so a failure stops nothing.
    fn carry_over(&self) {
        if let Err(error) = self.history.update_carryover((self.options.clock)()) {
            tracing::warn!(%error, "could not store the carryover");
        }
    }
}
