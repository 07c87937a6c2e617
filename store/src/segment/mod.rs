//! One segment: its index in whichever form it has, and its records by ordinal.

pub(crate) mod files;
pub(crate) mod replay;

use std::{
    io,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering},
    },
};

use bytes::Bytes;
use deedbook_query::{Record, index::Term};
use parking_lot::{Mutex, RwLock};

use crate::{
    disk::found,
    fault::Fault,
    index::{
        bloom,
        growing::Growing,
        layout::{self, Ending, Section, Summary},
        sealed::Sealed,
        table::{Span, Table},
    },
    log::{
        frame::{self, CHECKPOINT_FRAME_BYTES, Frame, Seal},
        names::index_name,
        tip::Tip,
    },
    segment::{
        files::{Access, Files},
        replay::{Bounds, Flaws, Replayed, Unaudited, replay},
    },
};

/// Loading an index costs about as much as this many reads of its filter.
const PROBES_BEFORE_LOADING: u32 = 64;

enum State {
    /// The tail, or a sealed segment too damaged to be given an index file.
    Growing(Box<Growing>),
    Unloaded(Box<Summary>),
    Sealed(Arc<Sealed>),
}

pub(crate) struct Segment {
    pub first: u64,
    /// The tip before its first record, unless damage hides it.
    pub(crate) start: Option<Tip>,
    pub(crate) files: Arc<Files>,
    pub(crate) flaws: Mutex<Flaws>,
    state: RwLock<State>,
    probes: AtomicU32,
    /// A smaller snapshot lacks an erasure for which this process has rewritten the segment.
    current_from: AtomicU64,
    /// Whether its index was loaded from other bytes than were there on opening.
    has_changed: AtomicBool,
}

impl Segment {
    fn new(files: &Arc<Files>, first: u64, start: Option<Tip>, state: State) -> Arc<Self> {
        Arc::new(Self {
            first,
            start,
            files: files.clone(),
            flaws: Mutex::default(),
            state: RwLock::new(state),
            probes: AtomicU32::new(0),
            current_from: AtomicU64::new(0),
            has_changed: AtomicBool::new(false),
        })
    }

    pub(crate) fn unloaded(files: &Arc<Files>, start: Option<Tip>, summary: Summary) -> Arc<Self> {
        Self::new(files, summary.first, start, State::Unloaded(Box::new(summary)))
    }

    pub(crate) fn growing(
        files: &Arc<Files>,
        first: u64,
        start: Option<Tip>,
        table: Growing,
    ) -> Arc<Self> {
        Self::new(files, first, start, State::Growing(Box::new(table)))
    }

    pub(crate) fn rebuilt(
        files: &Arc<Files>,
        first: u64,
        start: Option<Tip>,
        replayed: Replayed,
    ) -> Arc<Self> {
        let segment = Self::growing(files, first, start, Growing::default());
        segment.replace(replayed);
        segment
    }

    pub(crate) fn replace(&self, replayed: Replayed) {
        let state = self.state_from(replayed);
        *self.state.write() = state;
    }

    pub(crate) fn outdate_before(&self, size: u64) {
        self.current_from.fetch_max(size, Ordering::SeqCst);
    }

    pub(crate) fn is_outdated_at(&self, size: u64) -> bool {
        size < self.current_from.load(Ordering::SeqCst)
    }

    pub(crate) fn has_changed(&self) -> bool {
        self.has_changed.load(Ordering::SeqCst)
    }

    fn state_from(&self, replayed: Replayed) -> State {
        // An index without the touches of lost content would later hide that loss.
        let is_whole = replayed.flaws.missing.is_empty();
        let built = replayed.ending().map(|end| layout::build(self.first, &replayed.table, &end));
        let sealed = match built {
            Some(built) if is_whole => self.store_index(built),
            Some(built) => Sealed::open(built.into()).map(Arc::new),
            None => None,
        };
        *self.flaws.lock() = replayed.flaws;
        sealed.map_or(State::Growing(Box::new(replayed.table)), State::Sealed)
    }

    /// Opens an index that was just built, from its file if this process may store it.
    fn store_index(&self, built: Vec<u8>) -> Option<Arc<Sealed>> {
        let mut stored = None;
        if self.files.access == Access::Writer {
            let disk = &self.files.disk;
            let name = index_name(self.first);
            match disk.put(&name, &built).and_then(|()| disk.open(&name)?.map()) {
                Ok(mapped) => stored = Sealed::open(mapped),
                // The index is derived, so one kept in memory serves as well.
                Err(error) => tracing::warn!(%error, "could not store an index"),
            }
        }
        stored.or_else(|| Sealed::open(built.into())).map(Arc::new)
    }

    /// Turns the tail into a sealed segment.
    pub(crate) fn seal(&self, ending: &Ending) {
        self.seal_with(ending, |built| self.store_index(built));
    }

    /// As [`Self::seal`], but stores no index, as one that lacks damaged content would hide that.
    pub(crate) fn seal_in_memory(&self, ending: &Ending) {
        self.seal_with(ending, |built| Sealed::open(built.into()).map(Arc::new));
    }

    fn seal_with(&self, ending: &Ending, open: impl FnOnce(Vec<u8>) -> Option<Arc<Sealed>>) {
        let sealed = match &*self.state.read() {
            State::Growing(table) => open(layout::build(self.first, table, ending)),
            _ => None,
        };
        if let Some(sealed) = sealed {
            let _freed_outside_the_lock =
                std::mem::replace(&mut *self.state.write(), State::Sealed(sealed));
        }
    }

    /// Adds to the index, if this is the tail.
    pub(crate) fn grow(&self, add: impl FnOnce(&mut Growing)) {
        if let State::Growing(table) = &mut *self.state.write() {
            add(table);
        }
    }

    fn stored_index(&self, summary: &Summary) -> io::Result<Option<Sealed>> {
        let Some(file) = found(self.files.disk.open(&index_name(self.first)))? else {
            return Ok(None);
        };
        // Ending in the same checkpoint ties the index to this history of the segment.
        let at = summary.log_bytes.saturating_sub(CHECKPOINT_FRAME_BYTES as u64);
        let last = Bytes::from(self.files.log(self.first)?.read(at..summary.log_bytes)?);
        let Ok((Frame::Checkpoint(seal), _)) = frame::parse(&last, at) else { return Ok(None) };
        Ok(Sealed::open(file.map()?).filter(|sealed| sealed.summary.seal() == Some(seal)))
    }

    /// Loads the index from its file, or rebuilds it if that is missing, stale or damaged.
    pub(crate) fn load(&self) -> io::Result<()> {
        let mut state = self.state.write();
        if let State::Unloaded(summary) = &*state {
            let stored = self.stored_index(summary)?;
            let is_same = stored.as_ref().is_some_and(|sealed| sealed.summary == **summary);
            self.has_changed.store(!is_same, Ordering::SeqCst);
            *state = match stored {
                Some(sealed) => State::Sealed(Arc::new(sealed)),
                None => {
                    let bounds = Bounds::whole(self.first, Some(summary.end), self.start.clone());
                    self.state_from(replay(&self.files, bounds, &mut Unaudited)?)
                }
            };
        }
        Ok(())
    }

    pub(crate) fn with_table<T>(&self, read: impl FnOnce(&dyn Table) -> T) -> io::Result<T> {
        loop {
            match &*self.state.read() {
                State::Growing(table) => return Ok(read(&**table)),
                State::Sealed(table) => return Ok(read(&**table)),
                State::Unloaded(_) => {}
            }
            self.load()?;
        }
    }

    /// The checkpoint that ends the segment, unless it is the tail.
    pub(crate) fn last_seal(&self) -> Option<Seal> {
        match &*self.state.read() {
            State::Growing(_) => None,
            State::Unloaded(summary) => summary.seal(),
            State::Sealed(sealed) => sealed.summary.seal(),
        }
    }

    /// Its spans, by stream and then by number.
    pub(crate) fn sorted_spans(&self) -> io::Result<Box<dyn Iterator<Item = Span>>> {
        self.load()?;
        Ok(match &*self.state.read() {
            State::Sealed(sealed) => {
                let sealed = sealed.clone();
                Box::new((0..).map_while(move |nth| sealed.span(nth)))
            }
            State::Growing(table) => Box::new(table.sorted_spans().into_iter()),
            State::Unloaded(_) => Box::new(std::iter::empty()),
        })
    }

    /// Whether a record here may have all of `terms` and a time in `time`. Only a no is certain.
    pub(crate) fn may_hold(&self, terms: &[Term], time: &Range<i64>) -> bool {
        let overlaps =
            |summary: &Summary| summary.earliest < time.end && summary.latest >= time.start;
        match &*self.state.read() {
            State::Growing(_) => true,
            State::Sealed(sealed) => {
                overlaps(&sealed.summary) && terms.iter().all(|term| sealed.may_hold(*term))
            }
            State::Unloaded(summary) if terms == [Term::governance()] => summary.has_governance,
            State::Unloaded(summary) => {
                overlaps(summary)
                    && (self.probes.fetch_add(1, Ordering::Relaxed) >= PROBES_BEFORE_LOADING
                        || self.probe(summary, terms).unwrap_or(true))
            }
        }
    }

    /// Asks the stored filter for `terms`, without loading the index. `None` if it cannot tell.
    fn probe(&self, summary: &Summary, terms: &[Term]) -> Option<bool> {
        let index = self.files.index(self.first).ok()?;
        // An erasure may have replaced the file since, with a filter of another size.
        if index.summary.as_ref()?.sections_checksum != summary.sections_checksum {
            return None;
        }
        let file = &index.file;
        let filter = summary.section(Section::Bloom);
        for term in terms {
            let number = bloom::block_number(*term, filter.len() / bloom::BLOCK_BYTES);
            let mut block = [0; bloom::BLOCK_BYTES];
            file.read_at((filter.start + number * bloom::BLOCK_BYTES) as u64, &mut block).ok()?;
            if !bloom::is_intact(&block, number) {
                return None;
            }
            if !bloom::may_hold(&block, *term) {
                return Some(false);
            }
        }
        Some(true)
    }

    /// The copies of its governance records in its stored index, if that ends at `end` and has them.
    pub(crate) fn governance_copies(&self, end: u64) -> io::Result<Option<Vec<Record>>> {
        let Some(index) = found(self.files.index(self.first))? else { return Ok(None) };
        let stored = Sealed::open_under_any_rules(index.file.map()?);
        let stored = stored.filter(|it| it.summary.first == self.first && it.summary.end == end);
        Ok(stored.and_then(|stored| stored.governance_records()))
    }

    /// Notes damage that was met while reading.
    pub(crate) fn report(&self, fault: Fault) {
        self.flaws.lock().fault.get_or_insert(fault);
    }
}
