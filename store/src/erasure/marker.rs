//! The marker: a file that says which erasures are finished, and in which files they left a segment.
//!
//! Its first line is the index and the hash of the last finished erasure record. Each further line
//! is a rewritten segment with the sizes of its packed file and its index. A file that is put back
//! from a backup has another size, and so makes every erasure count as unfinished again.

use std::{collections::BTreeMap, io};

use deedbook_proto::error::Result;
use deedbook_query::Snapshot;

use crate::{
    disk::{Disk, found},
    halt::Halt,
    history::{History, Status},
    log::names::{INDEXES, index_name, packed_name, raw_name},
    segment::files::Access,
};

/// The file that says which erasures are finished.
pub const MARKER: &str = "index/erased";

/// The sizes of a segment's files once its erased content was gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sizes {
    packed: u64,
    /// Zero if it had none.
    index: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Marker {
    /// The index of the last erasure record that is finished.
    pub erasure: u64,
    /// That record's hash in hex, which tells a marker of another history.
    hash: String,
    /// By each segment's first index.
    pub segments: BTreeMap<u64, Sizes>,
}

impl Sizes {
    /// Measures a segment's files, unless its content is raw or gone.
    pub fn of(disk: &dyn Disk, first: u64) -> io::Result<Option<Self>> {
        if found(disk.size_of(&raw_name(first)))?.is_some() {
            return Ok(None);
        }
        let Some(packed) = found(disk.size_of(&packed_name(first)))? else { return Ok(None) };
        let index = found(disk.size_of(&index_name(first)))?.unwrap_or(0);
        Ok(Some(Self { packed, index }))
    }
}

impl Marker {
    fn parse(text: &str) -> Option<Self> {
        let mut lines = text.strip_suffix('\n')?.lines();
        let (erasure, hash) = lines.next()?.split_once(' ')?;
        let mut segments = BTreeMap::new();
        for line in lines {
            let mut numbers = line.split(' ').map(|number| number.parse().ok());
            let first = numbers.next()??;
            segments.insert(first, Sizes { packed: numbers.next()??, index: numbers.next()?? });
        }
        Some(Self { erasure: erasure.parse().ok()?, hash: hash.to_owned(), segments })
    }

    fn to_text(&self) -> String {
        let mut text = format!("{} {}\n", self.erasure, self.hash);
        for (first, Sizes { packed, index }) in &self.segments {
            text += &format!("{first} {packed} {index}\n");
        }
        text
    }

    /// Whether each rewritten segment still has its files. An index may be gone, as one that is
    /// rebuilt holds nothing erased.
    fn matches_files(&self, disk: &dyn Disk) -> io::Result<bool> {
        for (first, then) in &self.segments {
            let now = Sizes::of(disk, *first)?;
            if now != Some(*then) && now != Some(Sizes { index: 0, ..*then }) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Makes every erasure count as unfinished, so that the next writer checks each again.
pub fn recheck_erasures(disk: &dyn Disk) -> io::Result<()> {
    if found(disk.remove(MARKER))?.is_some() {
        disk.sync_folder(INDEXES)?;
    }
    Ok(())
}

impl History {
    fn stored_marker(&self) -> io::Result<Option<Marker>> {
        let bytes = self.files().disk.read(MARKER)?.unwrap_or_default();
        Ok(Marker::parse(&String::from_utf8_lossy(&bytes)))
    }

    /// Reads the marker, unless it is of another history.
    pub(super) fn marker(&self) -> io::Result<Option<Marker>> {
        if !self.governance.has_erasures() {
            return Ok(None);
        }
        let Some(marker) = self.stored_marker()? else { return Ok(None) };
        let is_ours = if marker.erasure < self.size() {
            let hash = self.records.header_hash(marker.erasure);
            hash.is_ok_and(|hash| hex::encode(hash) == marker.hash)
        } else {
            // Only a reader can meet a marker of a later erasure.
            self.files().access == Access::Reader
        };
        Ok(is_ours.then_some(marker))
    }

    /// Reads the marker, if it also still describes the files.
    pub(super) fn trusted_marker(&self) -> io::Result<Option<Marker>> {
        let Some(marker) = self.marker()? else { return Ok(None) };
        let files = self.files();
        // Once a process, as every question asks, and many segments may have been rewritten.
        if *files.matched_erasure.lock() != Some(marker.erasure) {
            if !marker.matches_files(&*files.disk)? {
                return Ok(None);
            }
            *files.matched_erasure.lock() = Some(marker.erasure);
        }
        Ok(Some(marker))
    }

    /// Notes that the erasures up to this one are finished.
    pub(super) fn put_marker(
        &self,
        erasure: u64,
        segments: BTreeMap<u64, Sizes>,
    ) -> io::Result<()> {
        let hash = hex::encode(self.records.header_hash(erasure)?);
        self.files().disk.put(MARKER, Marker { erasure, hash, segments }.to_text().as_bytes())
    }

    /// Halts the ledger if the marker names an erasure past its end, which shows that history was
    /// lost. New records would hide that, and a repair would then bring the erased content back.
    ///
    /// It removes that marker, which would tell readers that the next erasures are finished.
    pub(crate) fn halt_if_erasure_is_lost(&mut self) -> Result<()> {
        if self.stored_marker()?.is_none_or(|marker| marker.erasure < self.size()) {
            return Ok(());
        }
        let disk = self.files().disk.clone();
        let origin = self.governance.log_key().name();
        if Halt::read(&*disk, origin)?.is_none() {
            let evidence = "it has lost its end, and with that the record of an erasure".into();
            Halt::HistoryLost { evidence }.store(&*disk, origin)?;
            self.status = Status::HistoryLost;
        }
        Ok(recheck_erasures(&*disk)?)
    }

    /// The index below which all erasures are finished.
    pub(crate) fn finished_size(&self) -> io::Result<u64> {
        Ok(self.trusted_marker()?.map_or(0, |marker| marker.erasure.saturating_add(1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_reads_back_and_one_of_the_first_release_lists_no_segments() {
        let mut marker = Marker::parse("7 abcd\n").unwrap();
        assert_eq!((marker.erasure, marker.segments.len()), (7, 0));
        marker.segments.insert(0, Sizes { packed: 10, index: 20 });
        assert_eq!(Marker::parse(&marker.to_text()), Some(marker));
    }

    #[test]
    fn a_cut_marker_is_none() {
        for text in ["", "7 ab", "7 abcd\n0 10\n", "x abcd\n"] {
            assert_eq!(Marker::parse(text), None, "{text:?}");
        }
    }
}
