//! Taking erased content out of the files. Its erasure record comes first, and has hidden it.
//!
//! Erased bytes become zeros, so every other part keeps its offset. Each step can be done again,
//! and a marker, written last, says which erasures are finished.

mod marker;
mod torn;

use std::{collections::BTreeMap, io, ops::Range, sync::Arc};

use deedbook_proto::error::{Error, Result};
use deedbook_query::{Record, Scan, Snapshot, Visit, governance::Named};

use self::marker::Sizes;
use crate::{
    disk::{DiskFile, found},
    fault::{Fault, Rule},
    history::{History, records::unreadable},
    index::layout,
    log::{
        content::{self, Content},
        names::{ASIDE, INDEXES, SEGMENTS, index_name, packed_name, raw_name},
    },
    segment::{
        Segment,
        files::Files,
        replay::{Bounds, Replayed, Unaudited, is_zeros, replay},
    },
};

pub use marker::{MARKER, recheck_erasures};

const STRIDE_BYTES: u64 = 1 << 20;

/// A segment's content as it reads with some ranges, sorted and apart, made zeros.
struct Blanked {
    files: Arc<Files>,
    first: u64,
    blanks: Vec<Range<u64>>,
}

impl DiskFile for Blanked {
    fn size(&self) -> io::Result<u64> {
        self.files.content(self.first)?.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.files.read_content(self.first, offset..offset + buffer.len() as u64)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        let end = offset + bytes.len() as u64;
        let from = self.blanks.partition_point(|blank| blank.end <= offset);
        for blank in self.blanks[from..].iter().take_while(|blank| blank.start < end) {
            let inside = blank.start.max(offset) - offset..blank.end.min(end) - offset;
            buffer[inside.start as usize..inside.end as usize].fill(0);
        }
        Ok(bytes.len())
    }
}

impl Blanked {
    fn new(segment: &Segment, mut ranges: Vec<Range<u64>>) -> Self {
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let joins = next.start <= kept.end;
            kept.end = if joins { kept.end.max(next.end) } else { kept.end };
            joins
        });
        Self { files: segment.files.clone(), first: segment.first, blanks: ranges }
    }

    fn is_stored(&self) -> io::Result<bool> {
        for blank in &self.blanks {
            for start in blank.clone().step_by(STRIDE_BYTES as usize) {
                let stride = start..blank.end.min(start + STRIDE_BYTES);
                if !is_zeros(&self.files.read_content(self.first, stride)?) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

impl History {
    /// Whether any erased content may still be in the files.
    pub fn has_unfinished_erasure(&self) -> Result<bool> {
        Ok(self.governance.last_erasure() >= Some(self.finished_size()?))
    }

    /// Visits each record among `indexes` that an unfinished erasure names, with its parts.
    fn visit_unfinished(&self, indexes: Range<u64>, visit: Named) -> Result<()> {
        let erasures = self.finished_size()?.max(indexes.start)..u64::MAX;
        self.visit_erased(erasures, indexes, visit)
    }

    /// Visits each record among `indexes` that one of `erasures` names, with its parts.
    fn visit_erased(&self, erasures: Range<u64>, indexes: Range<u64>, visit: Named) -> Result<()> {
        let scanner = |scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit| {
            let mut scan = scan.clone();
            scan.indexes = scan.indexes.start.max(indexes.start)..scan.indexes.end.min(indexes.end);
            self.records.scan(&scan, visit)
        };
        for erasure in self.governance.erasures().rev().take_while(|it| it.index >= erasures.start)
        {
            if erasure.index < erasures.end {
                erasure.visit(&scanner, visit)?;
            }
        }
        Ok(())
    }

    /// Finds content that is in the files although its erasure was finished, as happens when a file
    /// is put back from a backup.
    pub fn find_returned_content(&self) -> Result<Option<Fault>> {
        let Some(marker) = self.marker()? else { return Ok(None) };
        let mut earliest = None;
        let finished = 0..marker.erasure.saturating_add(1);
        self.visit_erased(finished, 0..self.size(), &mut |record, parts| {
            let (segment, _) = self.records.locate(record.index);
            for (part, place) in (0..).zip(self.records.places(record.index).map_err(unreadable)?) {
                let is_erased = parts.is_empty() || parts.contains(&part);
                if is_erased && earliest.is_none_or(|earliest| record.index < earliest) {
                    let bytes = segment.files.read_content(segment.first, place);
                    if !is_zeros(&bytes.map_err(unreadable)?) {
                        earliest = Some(record.index);
                    }
                }
            }
            Ok(())
        })?;
        let Some(index) = earliest else {
            return Ok(self.find_returned_torn_write(marker.erasure)?);
        };
        let what = "its content was erased, and is in the files again; resume the erasure";
        Ok(Some(Fault::new(index, Rule::Content, what)))
    }

    /// Whether an unfinished erasure names content in the tail. The tail is never rewritten, so it
    /// must be sealed first.
    pub(crate) fn has_erased_in_tail(&self) -> Result<bool> {
        let mut is_so = false;
        self.visit_unfinished(self.tail_start()..self.size(), &mut |_, _| {
            is_so = true;
            Ok(())
        })?;
        Ok(is_so)
    }

    /// Finishes the erasures for as long as `may_go_on` says, and tells whether all are. Only the
    /// holder of the writer may call this, and never beside [`History::pack_one`].
    pub fn purge(&self, may_go_on: &dyn Fn() -> bool) -> Result<bool> {
        let last = match self.governance.last_erasure() {
            Some(last) if self.has_unfinished_erasure()? => last,
            _ => return Ok(true),
        };
        if self.has_erased_in_tail()? {
            return Ok(false);
        }
        let mut failure = None;
        let mut rewritten =
            self.trusted_marker()?.map(|marker| marker.segments).unwrap_or_default();
        for (first, ranges) in self.erased_ranges()? {
            if !may_go_on() {
                return Ok(false);
            }
            // Damage in one segment must not keep content in the others.
            if let Err(error) = self.purge_segment(first, ranges, last) {
                failure.get_or_insert(error);
            } else if let Some(sizes) = Sizes::of(&*self.files().disk, first)? {
                rewritten.insert(first, sizes);
            }
        }
        self.purge_torn_writes()?;
        let disk = &self.files().disk;
        for folder in [ASIDE, SEGMENTS, INDEXES] {
            found(disk.sync_folder(folder))?;
        }
        // A record that cannot be read was not visited, and its content may be among the erased.
        let unread = self.records.segments.iter().find_map(|it| it.flaws.lock().fault.clone());
        if let Some(error) = failure.or(unread.map(Error::from)) {
            return Err(error);
        }
        self.put_marker(last, rewritten)?;
        Ok(true)
    }

    /// Where the erased parts lie, by segment.
    fn erased_ranges(&self) -> Result<BTreeMap<u64, Vec<Range<u64>>>> {
        let mut ranges: BTreeMap<u64, Vec<Range<u64>>> = BTreeMap::new();
        self.visit_unfinished(0..self.size(), &mut |record, parts| {
            let places = self.records.places(record.index);
            let places = places.map_err(unreadable)?;
            let first = self.records.locate(record.index).0.first;
            for (part, place) in (0..).zip(places) {
                if parts.is_empty() || parts.contains(&part) {
                    ranges.entry(first).or_default().push(place);
                }
            }
            Ok(())
        })?;
        Ok(ranges)
    }

    fn purge_segment(&self, first: u64, ranges: Vec<Range<u64>>, erasure: u64) -> Result<()> {
        let segment = self.records.locate(first).0;
        let files = self.files();
        let disk = &files.disk;
        let index = index_name(first);
        let blanked = Blanked::new(segment, ranges);
        files.close_content(first);
        if matches!(*files.content(first)?, Content::Lost) {
            return Err(Error::damaged(format!("{} cannot be read", packed_name(first))));
        }
        // Loaded now, so that no query stores another index from the old content.
        segment.load()?;
        if !blanked.is_stored()? {
            // No index could be stored for the new content, and every writer would meet the damage.
            if let Some(fault) = self.lost_to_an_index(&self.replayed(segment)?.flaws.missing) {
                return Err(Error::from(fault).then("repair that content, or erase it too"));
            }
            segment.outdate_before(erasure + 1);
            disk.put_with(&packed_name(first), |packed| {
                // Packing anew also trains a new dictionary, as the old holds pieces of the content.
                content::pack(&blanked, packed)?;
                // The index goes before the new content comes, so one that lies beside blanked
                // content was built from that. No sooner, as unreadable content could not rebuild it.
                found(disk.remove(&index))?;
                found(disk.remove(&format!("{index}.tmp")))?;
                found(disk.sync_folder(INDEXES))?;
                files.close_index(first);
                Ok(())
            })?;
            found(disk.remove(&raw_name(first)))?;
            disk.sync_folder(SEGMENTS)?;
            files.close_content(first);
        }
        match disk.read(&index)? {
            None => self.index_again(segment)?,
            Some(stored) => self.replace_if_stale(segment, &stored)?,
        }
        Ok(())
    }

    /// Replaces an index that was put back from before an erasure, and so still holds what that took.
    fn replace_if_stale(&self, segment: &Segment, stored: &[u8]) -> io::Result<()> {
        let replayed = self.replayed(segment)?;
        let Some(ending) = replayed.ending() else { return Ok(()) };
        if self.lost_to_an_index(&replayed.flaws.missing).is_none()
            && stored != layout::build(segment.first, &replayed.table, &ending)
        {
            self.index_again(segment)?;
            segment.files.close_index(segment.first);
        }
        Ok(())
    }

    /// The first missing part that was not erased, and that an index would need. Governance cannot
    /// be erased to get past its damage, and an index has nothing of its content.
    fn lost_to_an_index(&self, missing: &[(u64, Vec<usize>)]) -> Option<Fault> {
        let is_governance =
            |index| matches!(self.records.header(index), Ok(Some(it)) if it.is_governance());
        let of_agents = missing.iter().filter(|(index, _)| !is_governance(*index));
        self.unexplained(&of_agents.cloned().collect::<Vec<_>>())
    }

    fn replayed(&self, segment: &Segment) -> io::Result<Replayed> {
        let end = self.records.ranges().find(|(it, _)| it.first == segment.first);
        let end = end.map(|(_, held)| held.end);
        let bounds = Bounds::whole(segment.first, end, segment.start.clone());
        replay(&segment.files, bounds, &mut Unaudited)
    }

    fn index_again(&self, segment: &Segment) -> io::Result<()> {
        let mut replayed = self.replayed(segment)?;
        if self.lost_to_an_index(&replayed.flaws.missing).is_none() {
            replayed.flaws.missing.clear();
        }
        segment.replace(replayed);
        Ok(())
    }

    /// An index that was rebuilt is not stored while content is gone. This stores those where
    /// governance shows it to have been erased.
    pub fn store_erased_indexes(&self) -> io::Result<()> {
        for segment in self.records.segments.iter().rev().skip(1) {
            let missing = segment.flaws.lock().missing.clone();
            if !missing.is_empty() && self.unexplained(&missing).is_none() {
                self.index_again(segment)?;
            }
        }
        Ok(())
    }
}
