//! The layout of a sealed segment's index file, and building one.
//!
//! The file is a summary, then sections of fixed-width big-endian entries. The same segment always
//! gives the same bytes, so verification can rebuild and compare.

use std::ops::Range;

use bytes::{Buf, BufMut};
use deedbook_query::{
    index::{RULES_VERSION, Term},
    resource,
};
use foldhash::HashSet;
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    index::{bloom, growing::Growing, table::stretch_terms},
    log::{frame::Seal, tip::Tip},
};

/// Raise this with any change to the layout, other than a new last section. Either has stored
/// indexes rebuilt.
const LAYOUT_VERSION: u32 = 2;
/// The summary, its length and its checksum always fit in this.
pub(crate) const SUMMARY_BYTES: usize = 2560;

#[derive(Clone, Copy)]
pub(crate) enum Section {
    Bloom,
    /// Slot offset, slot length, content offset, first touch, then tag and standing in one byte.
    Rows,
    /// First ordinal, log offset, ledger time.
    Commits,
    /// Term and the end of its postings, sorted.
    Terms,
    TermPostings,
    /// The ends of its text and of its postings, sorted by text.
    Resources,
    ResourceText,
    ResourcePostings,
    /// Resource number and manner.
    Touches,
    /// Stream, first number, ordinal and count, sorted.
    Spans,
    Tiles,
    /// Ordinal, length and header of each governance record, to stand in for a damaged log.
    Governance,
}

const SECTIONS: usize = Section::Governance as usize + 1;

/// What opening a ledger needs to know of a segment.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Summary {
    #[prost(uint32, tag = "1")]
    layout_version: u32,
    #[prost(uint32, tag = "2")]
    rules_version: u32,
    #[prost(uint64, tag = "3")]
    pub first: u64,
    #[prost(uint64, tag = "4")]
    pub end: u64,
    #[prost(uint64, tag = "5")]
    pub log_bytes: u64,
    #[prost(bytes = "vec", tag = "6")]
    chain: Vec<u8>,
    #[prost(bytes = "vec", tag = "7")]
    frontier: Vec<u8>,
    /// Of the checkpoint at `end`.
    #[prost(bytes = "vec", tag = "8")]
    pub signature: Vec<u8>,
    #[prost(sint64, tag = "9")]
    pub earliest: i64,
    #[prost(sint64, tag = "10")]
    pub latest: i64,
    #[prost(bool, tag = "11")]
    pub has_governance: bool,
    #[prost(uint32, repeated, tag = "12")]
    section_ends: Vec<u32>,
    #[prost(fixed64, tag = "13")]
    pub sections_checksum: u64,
}

impl Summary {
    /// Reads the start of an index file, unless it is damaged.
    pub fn parse(file: &[u8]) -> Option<Self> {
        let (checked, mut checksum) = file.get(..SUMMARY_BYTES)?.split_at(SUMMARY_BYTES - 8);
        if xxh3_64(checked) != checksum.get_u64() {
            return None;
        }
        Self::decode_length_delimited(checked).ok()
    }

    /// Whether this release's layout and rules built the index.
    pub fn is_current(&self) -> bool {
        (self.layout_version, self.rules_version) == (LAYOUT_VERSION, RULES_VERSION)
            && self.section_ends.len() == SECTIONS
    }

    /// Whether this release can read the index, by whichever rules it was built.
    pub fn has_current_layout(&self) -> bool {
        self.layout_version == LAYOUT_VERSION
    }

    pub fn section(&self, section: Section) -> Range<usize> {
        let end = |number| self.section_ends.get(number).map_or(0, |end: &u32| *end as usize);
        let start = (section as usize).checked_sub(1).map_or(0, end);
        SUMMARY_BYTES + start..SUMMARY_BYTES + end(section as usize)
    }

    pub fn tip(&self) -> Option<Tip> {
        Tip::from_parts(self.end, &self.frontier, &self.chain)
    }

    pub fn seal(&self) -> Option<Seal> {
        self.tip()?.seal(&self.signature)
    }
}

/// The filter's term for a folder. The filter leaves long ancestors out, as hashing all of a long
/// URI's takes quadratic time.
pub(crate) fn ancestor_term(ancestor: &str) -> Option<Term> {
    (ancestor.len() <= 256).then(|| Term::within(ancestor))
}

/// How a finished segment ends.
#[derive(Clone)]
pub(crate) struct Ending {
    pub tip: Tip,
    pub seal: Seal,
    pub log_bytes: u64,
}

#[derive(Default)]
struct Sections([Vec<u8>; SECTIONS]);

impl Sections {
    fn of(&mut self, section: Section) -> &mut Vec<u8> {
        &mut self.0[section as usize]
    }

    /// Appends to a section of variable-length runs, and returns the run's end.
    fn append(&mut self, section: Section, run: &[u8]) -> u32 {
        self.of(section).put_slice(run);
        self.of(section).len() as u32
    }

    fn put_records(&mut self, table: &Growing) {
        let rows = self.of(Section::Rows);
        for row in &table.rows {
            rows.put_u32(row.slot_offset);
            rows.put_u32(row.slot_length);
            rows.put_u32(row.content_offset);
            rows.put_u32(row.first_touch);
            rows.put_u8(row.tag.0 | (row.standing as u8) << 6);
        }
        let commits = self.of(Section::Commits);
        for commit in &table.commits {
            commits.put_u16(commit.first_ordinal);
            commits.put_u32(commit.offset);
            commits.put_i64(commit.time);
        }
        let section = self.of(Section::Spans);
        for span in table.sorted_spans() {
            section.put_u64(span.stream.0);
            section.put_u64(span.first);
            section.put_u16(span.ordinal);
            section.put_u16(span.count);
        }
        self.append(Section::Tiles, table.tiles.as_flattened());
        let copies = self.of(Section::Governance);
        for (ordinal, header) in &table.governance {
            copies.put_u16(*ordinal);
            copies.put_u32(header.len() as u32);
            copies.put_slice(header);
        }
    }

    fn put_terms(&mut self, table: &Growing) {
        let mut terms: Vec<_> = table.terms.iter().map(|(term, list)| (*term, list)).collect();
        terms.sort_unstable_by_key(|(term, _)| *term);
        for (term, postings) in terms {
            let end = self.append(Section::TermPostings, postings.as_flattened());
            self.of(Section::Terms).put_u64(term.0);
            self.of(Section::Terms).put_u32(end);
        }
    }

    fn put_resources(&mut self, table: &Growing) {
        let mut sorted: Vec<_> = table.resources.iter().enumerate().collect();
        sorted.sort_unstable_by_key(|(_, (uri, _))| uri);
        let mut ranks = vec![0; sorted.len()];
        for (rank, (number, (uri, postings))) in (0..).zip(sorted) {
            ranks[number] = rank;
            let text_end = self.append(Section::ResourceText, uri.as_bytes());
            let postings_end = self.append(Section::ResourcePostings, postings.as_flattened());
            self.of(Section::Resources).put_u32(text_end);
            self.of(Section::Resources).put_u32(postings_end);
        }
        let touches = self.of(Section::Touches);
        for (number, manner) in &table.touches {
            touches.put_u32(ranks[*number as usize]);
            touches.put_u8(manner.0);
        }
    }

    fn put_bloom(&mut self, table: &Growing) {
        let ancestors = table.resources.iter().flat_map(|(uri, _)| resource::ancestors(uri));
        let mut derived: HashSet<Term> = ancestors.filter_map(ancestor_term).collect();
        for span in table.spans.values().flatten() {
            let terms = stretch_terms(span.stream, &(span.first..span.end()));
            derived.extend(terms.filter(|term| *term != span.stream));
        }
        let all = table.terms.keys().chain(table.spans.keys()).chain(&derived);
        *self.of(Section::Bloom) = bloom::build(&all.copied().collect::<Vec<_>>());
    }
}

/// Builds the index file of a finished segment.
pub(crate) fn build(first: u64, table: &Growing, ending: &Ending) -> Vec<u8> {
    let mut sections = Sections::default();
    sections.put_records(table);
    sections.put_terms(table);
    sections.put_resources(table);
    sections.put_bloom(table);
    let mut file = vec![0; SUMMARY_BYTES];
    let mut section_ends = Vec::new();
    file.reserve_exact(sections.0.iter().map(Vec::len).sum());
    for section in sections.0 {
        file.put_slice(&section);
        section_ends.push((file.len() - SUMMARY_BYTES) as u32);
    }
    let (earliest, latest) = table.times.unwrap_or_default();
    let summary = Summary {
        layout_version: LAYOUT_VERSION,
        rules_version: RULES_VERSION,
        first,
        end: ending.tip.size(),
        log_bytes: ending.log_bytes,
        chain: ending.tip.chain.to_vec(),
        frontier: ending.tip.frontier.roots().concat(),
        signature: ending.seal.signature.to_vec(),
        earliest,
        latest,
        has_governance: table.terms.contains_key(&Term::governance()),
        section_ends,
        sections_checksum: xxh3_64(&file[SUMMARY_BYTES..]),
    }
    .encode_length_delimited_to_vec();
    file[..summary.len()].copy_from_slice(&summary);
    let checksum = xxh3_64(&file[..SUMMARY_BYTES - 8]);
    file[SUMMARY_BYTES - 8..SUMMARY_BYTES].copy_from_slice(&checksum.to_be_bytes());
    file
}
