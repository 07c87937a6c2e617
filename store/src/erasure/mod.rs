//! Taking erased content out of the files. Its erasure record comes first, and has hidden it.
//!
//! Erased bytes become zeros, so every other part keeps its offset. Each step can be done again,
//! and a marker, written last, says which erasures are finished.

use std::{collections::BTreeMap, io, ops::Range, sync::Arc};

use deedbook_proto::error::{Error, Result};
use deedbook_query::{QueryError, Record, Scan, Snapshot, Visit, governance::Named};

use crate::{
    disk::{DiskFile, found},
    fault::Fault,
    history::History,
    log::{
        content::{self, Content},
        names::{ASIDE, INDEXES, SEGMENTS, index_name, packed_name, raw_name},
    },
    segment::{
        Segment,
        files::{Access, Files},
        replay::{Bounds, Replayed, Unaudited, is_zeros, replay},
    },
};

/// The file that holds the index and the hash of the last erasure record that is finished.
pub const MARKER: &str = "index/erased";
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
    fn marker_text(&self, erasure: u64) -> io::Result<String> {
        Ok(format!("{erasure} {}\n", hex::encode(self.records.header_hash(erasure)?)))
    }

    /// Reads the marker: the index that it names, and its text.
    fn marker(&self) -> io::Result<Option<(u64, String)>> {
        let text = self.files().disk.read(MARKER)?.unwrap_or_default();
        let text = String::from_utf8_lossy(&text).into_owned();
        Ok(text.split(' ').next().and_then(|index| index.parse().ok()).map(|index| (index, text)))
    }

    /// Removes a marker that outlived lost history, as it would tell readers that the next erasures
    /// are finished.
    pub(crate) fn remove_later_marker(&self) -> io::Result<()> {
        if self.marker()?.is_some_and(|(index, _)| index >= self.size()) {
            self.files().disk.remove(MARKER)?;
            self.files().disk.sync_folder(INDEXES)?;
        }
        Ok(())
    }

    /// The erasures below this index are finished.
    pub(crate) fn finished_size(&self) -> io::Result<u64> {
        if !self.governance.has_erasures() {
            return Ok(0);
        }
        let Some((index, marker)) = self.marker()? else { return Ok(0) };
        // The hash tells a marker of another history. Only a reader can meet a later one.
        let is_ours = if index < self.size() {
            self.marker_text(index).is_ok_and(|text| text == marker)
        } else {
            self.files().access == Access::Reader
        };
        Ok(if is_ours { index.saturating_add(1) } else { 0 })
    }

    /// Whether any erased content may still be in the files.
    pub fn has_unfinished_erasure(&self) -> Result<bool> {
        Ok(self.governance.last_erasure() >= Some(self.finished_size()?))
    }

    /// Visits each record among `indexes` that an unfinished erasure names, with its parts.
    fn visit_unfinished(&self, indexes: Range<u64>, visit: Named) -> Result<()> {
        let scanner = |scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit| {
            let mut scan = scan.clone();
            scan.indexes = scan.indexes.start.max(indexes.start)..scan.indexes.end.min(indexes.end);
            self.records.scan(&scan, visit)
        };
        let finished = self.finished_size()?.max(indexes.start);
        let mut unfinished = self.governance.erasures().rev().take_while(|it| it.index >= finished);
        Ok(unfinished.try_for_each(|erasure| erasure.visit(&scanner, visit))?)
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
        for (first, ranges) in self.erased_ranges()? {
            if !may_go_on() {
                return Ok(false);
            }
            // Damage in one segment must not keep content in the others.
            if let Err(error) = self.purge_segment(first, ranges, last) {
                failure.get_or_insert(error);
            }
        }
        // What a torn write holds cannot be told, and none of it was ever acknowledged.
        let disk = &self.files().disk;
        for name in disk.list(ASIDE)? {
            found(disk.remove(&format!("{ASIDE}/{name}")))?;
        }
        for folder in [ASIDE, SEGMENTS, INDEXES] {
            found(disk.sync_folder(folder))?;
        }
        // A record that cannot be read was not visited, and its content may be among the erased.
        let unread = self.records.segments.iter().find_map(|it| it.flaws.lock().fault.clone());
        if let Some(error) = failure.or(unread.map(Error::damaged)) {
            return Err(error);
        }
        disk.put(MARKER, self.marker_text(last)?.as_bytes())?;
        Ok(true)
    }

    /// Where the erased parts lie, by segment.
    fn erased_ranges(&self) -> Result<BTreeMap<u64, Vec<Range<u64>>>> {
        let mut ranges: BTreeMap<u64, Vec<Range<u64>>> = BTreeMap::new();
        self.visit_unfinished(0..self.size(), &mut |record, parts| {
            let places = self.records.places(record.index);
            let places = places.map_err(|error| QueryError::Unreadable(error.to_string()))?;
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
                return Err(Error::damaged(fault).then("restore that content, or erase it too"));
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
        if found(disk.size_of(&index))?.is_none() {
            self.index_again(segment)?;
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
