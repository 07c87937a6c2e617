//! Reading a sealed segment's index in place.

use std::ops::Range;

use bytes::{Buf, Bytes};
use deedbook_proto::{Hash, leaf::Standing, v1::Header};
use deedbook_query::{
    Record,
    index::{Manner, Tag, Term},
    resource,
};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::index::{
    bloom,
    layout::{SUMMARY_BYTES, Section, Summary},
    table::{CommitRow, Posting, Row, Span, Table, spans_holding},
};

const ROW_BYTES: usize = 17;
const COMMIT_BYTES: usize = 14;
const TERM_BYTES: usize = 12;
const RESOURCE_BYTES: usize = 8;
const TOUCH_BYTES: usize = 5;
const SPAN_BYTES: usize = 20;

pub(crate) struct Sealed {
    bytes: Bytes,
    pub summary: Summary,
}

fn u32_at(entry: &[u8], offset: usize) -> usize {
    (&entry[offset..]).get_u32() as usize
}

fn span(entry: &[u8; SPAN_BYTES]) -> Span {
    let mut fields = &entry[..];
    Span {
        stream: Term(fields.get_u64()),
        first: fields.get_u64(),
        ordinal: fields.get_u16(),
        count: fields.get_u16(),
    }
}

impl Sealed {
    /// Opens an index file, unless it is damaged or of another release.
    pub fn open(bytes: Bytes) -> Option<Self> {
        Self::open_under_any_rules(bytes).filter(|sealed| sealed.summary.is_current())
    }

    /// As `open`, for an index of which only the terms that no rules derive will be read.
    pub fn open_under_any_rules(bytes: Bytes) -> Option<Self> {
        let summary = Summary::parse(&bytes).filter(Summary::has_current_layout)?;
        (xxh3_64(&bytes[SUMMARY_BYTES..]) == summary.sections_checksum)
            .then_some(Self { bytes, summary })
    }

    fn section(&self, section: Section) -> &[u8] {
        self.bytes.get(self.summary.section(section)).unwrap_or_default()
    }

    fn entries<const WIDTH: usize>(&self, section: Section) -> &[[u8; WIDTH]] {
        self.section(section).as_chunks().0
    }

    /// The bytes of `runs` from where entry `number - 1` says it ends to where entry `number` does.
    fn run<const WIDTH: usize>(
        &self,
        entries: &[[u8; WIDTH]],
        number: usize,
        field: usize,
        runs: Section,
    ) -> &[u8] {
        let end =
            |number| entries.get(number).map_or(0, |entry: &[u8; WIDTH]| u32_at(entry, field));
        let start = number.checked_sub(1).map_or(0, end);
        self.section(runs).get(start..end(number)).unwrap_or_default()
    }

    fn resource(&self, number: usize) -> &[u8] {
        let resources = self.entries::<RESOURCE_BYTES>(Section::Resources);
        self.run(resources, number, 0, Section::ResourceText)
    }

    /// The number of the first resource that does not sort before `text`.
    fn first_resource_from(&self, text: &[u8]) -> usize {
        let mut range = 0..self.entries::<RESOURCE_BYTES>(Section::Resources).len();
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            if self.resource(middle) < text { range.start = middle + 1 } else { range.end = middle }
        }
        range.start
    }

    pub fn may_hold(&self, term: Term) -> bool {
        let blocks = self.entries(Section::Bloom);
        let block = blocks.get(bloom::block_number(term, blocks.len()));
        block.is_none_or(|block| bloom::may_hold(block, term))
    }

    pub fn span(&self, nth: usize) -> Option<Span> {
        self.entries(Section::Spans).get(nth).map(span)
    }

    /// The segment's governance records, from their copies. `None` if an earlier release built the
    /// index, and made no copies.
    pub fn governance_records(&self) -> Option<Vec<Record>> {
        let mut copies = self.section(Section::Governance);
        let mut records = Vec::new();
        while !copies.is_empty() {
            let ordinal = copies.try_get_u16().ok()?;
            let length = copies.try_get_u32().ok()? as usize;
            let header;
            (header, copies) = copies.split_at_checked(length)?;
            records.push(Record {
                index: self.summary.first + u64::from(ordinal),
                ledger_time: self.commit_of(ordinal.into())?.time,
                standing: self.row(ordinal.into())?.standing,
                encoded: Bytes::copy_from_slice(header),
                header: Header::decode(header).ok()?,
            });
        }
        (records.len() == self.postings(Term::governance()).len()).then_some(records)
    }

    /// The ordinal of a record that the byte at `offset` of this file helps to find.
    pub fn ordinal_at(&self, offset: usize) -> Option<usize> {
        let inside = |section| {
            let range = self.summary.section(section);
            range.contains(&offset).then(|| offset - range.start)
        };
        let posting = |section, at: usize| {
            Some(usize::from(u16::from_be_bytes(*self.entries::<2>(section).get(at / 2)?)))
        };
        if let Some(at) = inside(Section::Rows) {
            Some(at / ROW_BYTES)
        } else if let Some(at) = inside(Section::TermPostings) {
            posting(Section::TermPostings, at)
        } else if let Some(at) = inside(Section::ResourcePostings) {
            posting(Section::ResourcePostings, at)
        } else {
            let touch = inside(Section::Touches)? / TOUCH_BYTES;
            let rows = self.entries::<ROW_BYTES>(Section::Rows);
            rows.partition_point(|row| u32_at(row, 12) <= touch).checked_sub(1)
        }
    }
}

impl Table for Sealed {
    fn row(&self, ordinal: usize) -> Option<Row> {
        let entry = self.entries::<ROW_BYTES>(Section::Rows).get(ordinal)?;
        let mut fields = &entry[..];
        Some(Row {
            slot_offset: fields.get_u32(),
            slot_length: fields.get_u32(),
            content_offset: fields.get_u32(),
            first_touch: fields.get_u32(),
            tag: Tag(fields[0] & 63),
            standing: Standing::from_byte(fields[0] >> 6)?,
        })
    }

    fn commit_of(&self, ordinal: usize) -> Option<CommitRow> {
        let commits = self.entries::<COMMIT_BYTES>(Section::Commits);
        let after = commits.partition_point(|entry| usize::from((&entry[..]).get_u16()) <= ordinal);
        let mut fields = &commits.get(after.checked_sub(1)?)?[..];
        Some(CommitRow {
            first_ordinal: fields.get_u16(),
            offset: fields.get_u32(),
            time: fields.get_i64(),
        })
    }

    fn postings(&self, term: Term) -> &[Posting] {
        let terms = self.entries::<TERM_BYTES>(Section::Terms);
        let key = |entry: &[u8; TERM_BYTES]| (&entry[..]).get_u64();
        // Terms are hashes, so a term's value says nearly where it lies, and few cache lines are read.
        let guess = bloom::block_number(term, terms.len());
        let mut reach = 16;
        let near = loop {
            let near = guess.saturating_sub(reach)..terms.len().min(guess + reach);
            let starts_below = near.start == 0 || key(&terms[near.start]) <= term.0;
            if starts_below && terms.get(near.end).is_none_or(|next| key(next) > term.0) {
                break near;
            }
            reach *= 4;
        };
        match terms[near.clone()].binary_search_by_key(&term.0, key) {
            Ok(found) => {
                self.run(terms, near.start + found, 8, Section::TermPostings).as_chunks().0
            }
            Err(_) => &[],
        }
    }

    fn within(&self, ancestor: &str, visit: &mut dyn FnMut(&[Posting])) {
        let resources = self.entries::<RESOURCE_BYTES>(Section::Resources);
        for number in self.first_resource_from(ancestor.as_bytes())..resources.len() {
            let uri = self.resource(number);
            if !uri.starts_with(ancestor.as_bytes()) {
                break;
            }
            if str::from_utf8(uri).is_ok_and(|uri| resource::is_within(uri, ancestor)) {
                visit(self.run(resources, number, 4, Section::ResourcePostings).as_chunks().0);
            }
        }
    }

    fn touches(&self, ordinal: usize, visit: &mut dyn FnMut(&str, Manner)) {
        let touches = self.entries::<TOUCH_BYTES>(Section::Touches);
        let start =
            |ordinal| self.row(ordinal).map_or(touches.len(), |row| row.first_touch as usize);
        for touch in
            touches.get(start(ordinal)..start(ordinal.saturating_add(1))).unwrap_or_default()
        {
            visit(&String::from_utf8_lossy(self.resource(u32_at(touch, 0))), Manner(touch[4]));
        }
    }

    fn spans(&self, stream: Term, numbers: &Range<u64>) -> Vec<Span> {
        spans_holding(self.entries(Section::Spans), span, stream, numbers)
    }

    fn tile(&self, nth: usize) -> Option<Hash> {
        self.entries(Section::Tiles).get(nth).copied()
    }
}
