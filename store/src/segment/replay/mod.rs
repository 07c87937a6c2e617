//! Reading one segment from its start: the one path of opening, rebuilding and verifying.

pub(crate) mod resume;

use std::{io, sync::Arc};

use bytes::Bytes;
use deedbook_proto::{
    Hash,
    v1::{Details, Header},
};
use deedbook_query::index::IndexEntry;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    disk::found,
    fault::{Fault, Rule},
    index::{
        growing::{Growing, Placement},
        layout::Ending,
        table::{SEGMENT_RECORDS_MAX, stream_term},
    },
    log::{
        Reach,
        content::{Content, Unpacker},
        frame::{self, BadFrame, Commit, CommitHead, Frame, Seal, Slot, StoredBatch},
        names::log_name,
        tip::Tip,
    },
    segment::files::Files,
};

/// The unit in which a disk loses unsynced writes.
const SECTOR_BYTES: usize = 512;

/// Whether content parts are compared with their commitments.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Parts {
    ToBeChecked,
    Trusted,
}

/// The checks that only verification makes.
pub(crate) trait Audit {
    /// If not, content whose checksum is right is taken to match its commitments.
    const CHECKS_COMMITMENTS: bool = true;

    /// `index` is that of the batch's first new record. `hashes` has one for each slot.
    fn batch(
        &mut self,
        index: u64,
        time: i64,
        batch: &StoredBatch,
        hashes: &[Hash],
    ) -> Result<(), Fault>;

    fn record(&mut self, index: u64, time: i64, header: &Header) -> Result<(), Fault>;

    fn checkpoint(&mut self, seal: &Seal) -> Result<(), String>;
}

pub(crate) struct Unaudited;

impl Audit for Unaudited {
    const CHECKS_COMMITMENTS: bool = false;

    fn batch(&mut self, _: u64, _: i64, _: &StoredBatch, _: &[Hash]) -> Result<(), Fault> {
        Ok(())
    }

    fn record(&mut self, _: u64, _: i64, _: &Header) -> Result<(), Fault> {
        Ok(())
    }

    fn checkpoint(&mut self, _: &Seal) -> Result<(), String> {
        Ok(())
    }
}

#[derive(Clone, Default)]
pub(crate) struct Flaws {
    /// The first fault. Records that it took are left out of every scan.
    pub fault: Option<Fault>,
    /// For each record with parts that are gone, its index and their numbers. Governance tells
    /// whether they were erased.
    pub missing: Vec<(u64, Vec<usize>)>,
}

#[derive(Default)]
pub(crate) struct Replayed {
    pub table: Growing,
    /// `None` once damage has broken the chain.
    pub tip: Option<Tip>,
    pub seal: Option<Seal>,
    pub reach: Reach,
    pub flaws: Flaws,
}

impl Replayed {
    /// How the segment ends, if it is whole and ends with a checkpoint.
    pub fn ending(&self) -> Option<Ending> {
        let tip = self.tip.clone()?;
        let seal = self.seal.clone()?;
        (self.flaws.fault.is_none() && seal.size == tip.size()).then_some(Ending {
            tip,
            seal,
            log_bytes: self.reach.end.log,
        })
    }
}

/// Which segment to replay.
pub(crate) struct Bounds {
    pub first: u64,
    /// Where the next segment starts. The last has none, and only it may end in a torn write.
    pub end: Option<u64>,
    pub start: Option<Tip>,
    /// How much of the log to read.
    pub log_bytes: u64,
}

impl Bounds {
    pub fn whole(first: u64, end: Option<u64>, start: Option<Tip>) -> Self {
        Self { first, end, start, log_bytes: u32::MAX.into() }
    }
}

pub(crate) fn replay(
    files: &Files,
    bounds: Bounds,
    audit: &mut impl Audit,
) -> io::Result<Replayed> {
    // The log first: a writer adds content before the frame that names it.
    let Some(log) = found(files.log(bounds.first))? else {
        let what = format!("{} is missing", log_name(bounds.first));
        let fault = Some(Fault::new(bounds.first, Rule::Order, what));
        return Ok(Replayed { flaws: Flaws { fault, ..Flaws::default() }, ..Replayed::default() });
    };
    let log = Bytes::from(log.read(0..bounds.log_bytes)?);
    let mut replay = Replay {
        content: files.content(bounds.first)?,
        done: Replayed { tip: bounds.start.clone(), ..Replayed::default() },
        bounds,
        log,
        audit,
    };
    replay.frames()?;
    replay.finish()
}

struct Replay<'a, A> {
    bounds: Bounds,
    log: Bytes,
    content: Arc<Content>,
    audit: &'a mut A,
    done: Replayed,
}

/// One commit's content while its records are read.
struct CommitContent<'a> {
    bytes: &'a [u8],
    start: u64,
    taken: u64,
    is_trusted: bool,
}

impl<'a> CommitContent<'a> {
    /// The parts of the next batch. One that the file is too short for is empty.
    fn parts(&self, batch: &StoredBatch) -> Vec<&'a [u8]> {
        let mut place = 0..self.taken as usize;
        let part = |length: &u32| {
            place = place.end..place.end + *length as usize;
            self.bytes.get(place.clone()).unwrap_or_default()
        };
        batch.new_records().flat_map(|record| &record.part_lengths).map(part).collect()
    }
}

impl<A: Audit> Replay<'_, A> {
    fn next_index(&self) -> u64 {
        self.bounds.first + self.done.table.rows.len() as u64
    }

    fn first_unsigned(&self) -> u64 {
        self.done.seal.as_ref().map_or(self.bounds.first, |seal| seal.size)
    }

    fn report(&mut self, outcome: Result<(), Fault>) {
        if let Err(fault) = outcome {
            self.done.flaws.fault.get_or_insert(fault);
        }
    }

    fn break_chain(&mut self, index: u64, rule: Rule, what: &str) {
        let place = format!(
            "{what}, at byte {} of {}",
            self.done.reach.end.log,
            log_name(self.bounds.first)
        );
        self.report(Err(Fault::new(index, rule, place)));
        self.done.tip = None;
    }

    fn frames(&mut self) -> io::Result<()> {
        let mut unpacker = Unpacker::default();
        while (self.done.reach.end.log as usize) < self.log.len() {
            let at = self.done.reach.end.log as usize;
            let next = match frame::parse(&self.log.slice(at..), at as u64) {
                Ok((Frame::Checkpoint(seal), length)) => {
                    self.checkpoint(seal);
                    at + length
                }
                Ok((Frame::Commit(commit), length)) => {
                    let content = self.content_of(&commit.head, &mut unpacker)?;
                    if !content.is_trusted && self.may_be_unsynced(at + length) {
                        return Ok(());
                    }
                    self.commit(commit, content);
                    at + length
                }
                Err(bad) if self.is_torn(at, &bad) => return Ok(()),
                Err(bad) => {
                    // The damage may be in the frame's own first index.
                    let possible =
                        self.next_index()..self.bounds.first + SEGMENT_RECORDS_MAX as u64;
                    let named = bad.record.filter(|index| possible.contains(index));
                    let index = named.unwrap_or(self.blamed_for_frame(at));
                    self.break_chain(index, Rule::Checksum, "the log is damaged");
                    self.frame_starts(at + 1).next().unwrap_or(self.log.len())
                }
            };
            self.done.reach.end.log = next as u64;
        }
        Ok(())
    }

    /// The first record that a damaged frame concerns. A checkpoint frame stands for the records
    /// before it, and a commit frame for those in it.
    fn blamed_for_frame(&self, at: usize) -> u64 {
        let signed = self.first_unsigned();
        let is_commit = self.log[at] == frame::COMMIT;
        if is_commit { self.next_index() } else { signed }
    }

    fn frame_starts(&self, from: usize) -> impl Iterator<Item = usize> {
        (from..self.log.len())
            .filter(|at| frame::frame_length(&self.log[*at..], *at as u64).is_some())
    }

    /// Whether the log from this byte on may never have been synced. A checkpoint frame is written
    /// only after all before it is synced.
    fn may_be_unsynced(&self, from: usize) -> bool {
        let is_checkpoint = |at: usize| {
            matches!(frame::parse(&self.log.slice(at..), at as u64), Ok((Frame::Checkpoint(_), _)))
        };
        self.bounds.end.is_none() && !self.frame_starts(from).any(is_checkpoint)
    }

    /// Whether a bad frame is a torn write. A crash leaves a frame short, or with whole sectors
    /// unwritten. Anything else is damage.
    fn is_torn(&self, at: usize, bad: &BadFrame) -> bool {
        let has_hole = |frame: &[u8]| {
            let (lead, rest) = frame.split_at((SECTOR_BYTES - at % SECTOR_BYTES).min(frame.len()));
            [lead].into_iter().chain(rest.chunks(SECTOR_BYTES)).any(is_zeros)
        };
        self.log.get(at..at + bad.length).is_none_or(has_hole) && self.may_be_unsynced(at + 1)
    }

    fn checkpoint(&mut self, seal: Seal) {
        let signed = self.first_unsigned();
        if let Some(tip) = &self.done.tip {
            if (seal.size, seal.root) != (tip.size(), tip.frontier.root()) {
                let what = format!("the records up to {} do not match their checkpoint", seal.size);
                return self.break_chain(signed, Rule::Checkpoint, &what);
            }
            let outcome = self.audit.checkpoint(&seal);
            self.report(outcome.map_err(|detail| Fault::new(signed, Rule::Checkpoint, detail)));
        }
        self.done.seal = Some(seal);
        self.done.reach.synced = self.done.reach.end;
    }

    fn content_of<'a>(
        &self,
        head: &CommitHead,
        unpacker: &'a mut Unpacker,
    ) -> io::Result<CommitContent<'a>> {
        let bytes = self.content.read(head.content.clone(), unpacker)?;
        let is_trusted = xxh3_64(bytes) == head.content_checksum;
        Ok(CommitContent { bytes, start: head.content.start, taken: 0, is_trusted })
    }

    fn commit(&mut self, commit: Commit, mut content: CommitContent) {
        let Commit { head, batches } = commit;
        let count = batches.iter().flat_map(StoredBatch::new_records).count() as u64;
        let limit = self.bounds.first + SEGMENT_RECORDS_MAX as u64;
        let next = self.next_index();
        if head.first != next || count == 0 || head.first + count > limit {
            self.break_chain(next, Rule::Order, &format!("a commit starts at {}", head.first));
            if head.first < next || head.first + count > limit {
                return;
            }
            for _ in next..head.first {
                self.done.table.push_lost();
            }
        }
        if self.done.tip.as_ref().is_some_and(|tip| tip.chain != head.previous) {
            self.break_chain(next, Rule::Chain, "it does not follow from the record before");
        }
        self.done.table.start_commit(self.done.reach.end.log, head.time);
        for batch in &batches {
            self.batch(head.time, batch, &mut content);
        }
        if head.content
            != (self.done.reach.end.content..self.done.reach.end.content + content.taken)
        {
            let fault =
                Fault::new(head.first, Rule::Content, "its commit's content is out of place");
            self.report(Err(fault));
        }
        self.done.reach.end.content = head.content.end;
    }

    fn batch(&mut self, time: i64, batch: &StoredBatch, content: &mut CommitContent) {
        let hashes = batch.header_hashes();
        let parts = content.parts(batch);
        let parts_are = if A::CHECKS_COMMITMENTS || !content.is_trusted {
            Parts::ToBeChecked
        } else {
            Parts::Trusted
        };
        let mut own_parts = 0..0;
        let outcome = self.audit.batch(self.next_index(), time, batch, &hashes);
        self.report(outcome);
        let envelope = &batch.envelope;
        let standing = batch.standing;
        let envelope_hash = envelope.hash();
        let stream = stream_term(envelope);
        for (position, (slot, hash)) in batch.slots.iter().zip(hashes).enumerate() {
            let Slot::New(record) = slot else { continue };
            let index = self.next_index();
            let content_offset = content.start + content.taken;
            own_parts = own_parts.end..own_parts.end + record.part_lengths.len();
            if let Some(tip) = &mut self.done.tip {
                tip.push(time, standing, hash, envelope_hash, &mut self.done.table.tiles);
            }
            match envelope.open_header(position, record.header.clone()) {
                Ok(header) => {
                    let outcome = self.audit.record(index, time, &header);
                    self.report(outcome);

                    let details =
                        self.details(index, &header, &parts[own_parts.clone()], parts_are);
                    let entry = IndexEntry::of(&header, || hash, details.as_ref());
                    let slot = record.place.clone();
                    let number = header.number;
                    let place = Placement { slot, content_offset, stream, number, standing };
                    self.done.table.push(place, &entry);
                    if header.is_governance() {
                        self.done.table.copy_governance(&record.header);
                    }
                }
                Err(error) => {
                    self.report(Err(Fault::new(index, Rule::Header, error)));
                    self.done.table.push_lost();
                }
            }
            content.taken += record.content_bytes();
        }
    }

    /// Decodes a record's details, and notes its missing parts.
    fn details(
        &mut self,
        index: u64,
        header: &Header,
        parts: &[&[u8]],
        parts_are: Parts,
    ) -> Option<Details> {
        let is_missing = |number: &usize| match parts.get(*number) {
            Some(part) => parts_are == Parts::ToBeChecked && !header.commits_to(*number, part),
            None => true,
        };
        let missing: Vec<usize> =
            (0..header.commitments.len().max(parts.len())).filter(is_missing).collect();
        let details = parts.first().filter(|_| !missing.contains(&0));
        if !missing.is_empty() {
            self.done.flaws.missing.push((index, missing));
        }
        Details::from_salted(details?).ok()
    }

    fn finish(mut self) -> io::Result<Replayed> {
        let next = self.next_index();
        let end = self.done.reach.end;
        let unread = &self.log[end.log as usize..];
        let unread = unread.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        self.done.reach.torn_bytes =
            unread as u64 + self.content.size()?.saturating_sub(end.content);
        let Some(expected) = self.bounds.end else { return Ok(self.done) };
        if next != expected {
            let what = format!("the next segment starts at {expected}");
            self.break_chain(next.min(expected), Rule::Order, &what);
        } else if self.done.seal.as_ref().is_none_or(|seal| seal.size != expected) {
            let signed = self.first_unsigned();
            self.break_chain(signed, Rule::Checkpoint, "the segment has no final checkpoint");
        } else if self.done.reach.torn_bytes > 0 {
            let what = "content that no record accounts for follows it";
            self.report(Err(Fault::new(next.saturating_sub(1), Rule::Content, what)));
        }
        Ok(self.done)
    }
}

pub(crate) fn is_zeros(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0)
}
