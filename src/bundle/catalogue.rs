//! Where a checked bundle's records lie in its file.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt};

use bytes::Bytes;
use deedbook_proto::{leaf::Standing, v1::Header};
use deedbook_query::Record;
use prost::Message;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A record's place in the file. A hidden record has none, and a length of zero.
struct Entry {
    offset: u64,
    length: u32,
    standing: Standing,
    ledger_time: i64,
    /// Shows that the header is still the one that was checked.
    checksum: u64,
    /// Where its parts end in `Catalogue::part_lengths`.
    parts_end: usize,
}

pub(super) struct Catalogue {
    entries: Vec<Entry>,
    part_lengths: Vec<u32>,
    seed: u64,
}

/// The length that precedes each part.
const PREFIX_BYTES: u64 = 4;

fn read(file: &File, place: Range<u64>) -> io::Result<Bytes> {
    let mut bytes = vec![0; (place.end - place.start) as usize];
    file.read_exact_at(&mut bytes, place.start).map(|()| bytes.into())
}

impl Catalogue {
    pub fn new() -> Self {
        Self { entries: Vec::new(), part_lengths: Vec::new(), seed: rand::random() }
    }

    pub fn size(&self) -> u64 {
        self.entries.len() as u64
    }

    /// Adds a record whose header starts at `offset`. Its parts follow that.
    pub fn push(&mut self, record: &Record, offset: u64, parts: &[Vec<u8>]) {
        self.part_lengths.extend(parts.iter().map(|part| part.len() as u32));
        self.entries.push(Entry {
            offset,
            length: record.encoded.len() as u32,
            standing: record.standing,
            ledger_time: record.ledger_time,
            checksum: xxh3_64_with_seed(&record.encoded, self.seed),
            parts_end: self.part_lengths.len(),
        });
    }

    /// Adds a record of which an excerpt has only a hash.
    pub fn push_hidden(&mut self) {
        self.entries.push(Entry {
            offset: 0,
            length: 0,
            standing: Standing::Current,
            ledger_time: 0,
            checksum: 0,
            parts_end: self.part_lengths.len(),
        });
    }

    /// The lengths of a record's parts. Zero for a part that is left out. Empty for an index past the end.
    pub fn part_lengths(&self, index: u64) -> &[u32] {
        let end_of = |index: u64| Some(self.entries.get(index as usize)?.parts_end);
        let start = index.checked_sub(1).and_then(end_of).unwrap_or(0);
        end_of(index).map_or(&[], |end| &self.part_lengths[start..end])
    }

    /// Reads a record's header, unless it is hidden or past the end.
    pub fn record(&self, file: &File, index: u64) -> io::Result<Option<Record>> {
        let entry = self.entries.get(index as usize).filter(|entry| entry.length > 0);
        let Some(&Entry { offset, length, standing, ledger_time, checksum, .. }) = entry else {
            return Ok(None);
        };
        let encoded = read(file, offset..offset + u64::from(length))?;
        if xxh3_64_with_seed(&encoded, self.seed) != checksum {
            return Err(io::Error::other("the bundle changed while it was being read"));
        }
        let header = Header::decode(encoded.clone())?;
        Ok(Some(Record { index, ledger_time, standing, encoded, header }))
    }

    /// Reads a part with its salt, if the bundle carries it.
    pub fn part(&self, file: &File, index: u64, number: usize) -> io::Result<Option<Bytes>> {
        let lengths = self.part_lengths(index);
        let Some(length @ 1..) = lengths.get(number).copied() else { return Ok(None) };
        let entry = &self.entries[index as usize];
        let before: u64 = lengths[..number].iter().map(|it| PREFIX_BYTES + u64::from(*it)).sum();
        let start = entry.offset + u64::from(entry.length) + before + PREFIX_BYTES;
        read(file, start..start + u64::from(length)).map(Some)
    }
}
