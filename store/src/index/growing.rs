//! The index of a segment that is still being written or replayed.

use std::{ops::Range, sync::Arc};

use deedbook_proto::{Hash, leaf::Standing};
use deedbook_query::{
    index::{IndexEntry, Manner, Tag, Term},
    resource,
};
use foldhash::HashMap;
use smallvec::SmallVec;

use crate::index::table::{CommitRow, Posting, Row, SPAN_RECORDS_MAX, Span, Table, spans_holding};

pub(crate) type Postings = SmallVec<[Posting; 8]>;

#[derive(Default)]
pub(crate) struct Growing {
    pub rows: Vec<Row>,
    pub commits: Vec<CommitRow>,
    pub terms: HashMap<Term, Postings>,
    /// In order of first mention, which numbers them.
    pub resources: Vec<(Arc<str>, Postings)>,
    resource_numbers: HashMap<Arc<str>, u32>,
    /// Resource numbers.
    pub touches: Vec<(u32, Manner)>,
    pub spans: HashMap<Term, SmallVec<[Span; 1]>>,
    pub tiles: Vec<Hash>,
    /// A copy of each governance record: its ordinal and its header as it was signed.
    pub governance: Vec<(u16, Box<[u8]>)>,
    /// The earliest and the latest record time.
    pub times: Option<(i64, i64)>,
    /// Roughly the memory that resources take, which nothing else bounds.
    pub resource_bytes: usize,
}

/// Where a record lies, and what its batch and commit say about it.
pub(crate) struct Placement {
    pub slot: Range<u64>,
    pub content_offset: u64,
    pub stream: Term,
    pub number: u64,
    pub standing: Standing,
}

impl Growing {
    pub fn start_commit(&mut self, offset: u64, time: i64) {
        let first_ordinal = self.rows.len() as u16;
        self.commits.push(CommitRow { first_ordinal, offset: offset as u32, time });
    }

    pub fn push(&mut self, place: Placement, entry: &IndexEntry) {
        let ordinal = self.rows.len() as u16;
        self.rows.push(Row {
            slot_offset: place.slot.start as u32,
            slot_length: (place.slot.end - place.slot.start) as u32,
            content_offset: place.content_offset as u32,
            first_touch: self.touches.len() as u32,
            tag: entry.tag,
            standing: place.standing,
        });
        for term in &entry.terms {
            post(self.terms.entry(*term).or_default(), ordinal);
        }
        for touch in &entry.touches {
            let number = self.resource_number(&touch.resource);
            post(&mut self.resources[number as usize].1, ordinal);
            self.touches.push((number, touch.manner));
            self.resource_bytes += 10;
        }
        let ledger_time = self.commits.last().map_or(0, |commit| commit.time);
        let time = if entry.time == 0 { ledger_time } else { entry.time };
        let (earliest, latest) = self.times.unwrap_or((time, time));
        self.times = Some((earliest.min(time), latest.max(time)));
        self.extend_span(place.stream, place.number, ordinal);
    }

    /// Keeps a copy of the header of the record that was pushed last, which is governance.
    pub fn copy_governance(&mut self, header: &[u8]) {
        self.governance.push(((self.rows.len() - 1) as u16, header.into()));
    }

    /// Holds the place of a record that cannot be read.
    pub fn push_lost(&mut self) {
        self.rows.push(Row {
            slot_offset: 0,
            slot_length: 0,
            content_offset: 0,
            first_touch: self.touches.len() as u32,
            tag: Tag(0),
            standing: Standing::Late,
        });
    }

    pub fn sorted_spans(&self) -> Vec<Span> {
        let mut spans: Vec<Span> = self.spans.values().flatten().copied().collect();
        spans.sort_unstable();
        spans
    }

    fn resource_number(&mut self, resource: &str) -> u32 {
        if let Some(number) = self.resource_numbers.get(resource) {
            return *number;
        }
        let number = self.resources.len() as u32;
        let name = Arc::<str>::from(resource);
        self.resource_numbers.insert(name.clone(), number);
        self.resources.push((name, Postings::new()));
        self.resource_bytes += resource.len() + 96;
        number
    }

    fn extend_span(&mut self, stream: Term, number: u64, ordinal: u16) {
        let spans = self.spans.entry(stream).or_default();
        // Sorted by number. Batches seldom arrive out of order, so this is nearly always the end.
        let after = match spans.last() {
            Some(last) if last.first > number => spans.partition_point(|span| span.first <= number),
            _ => spans.len(),
        };
        match spans[..after].last_mut() {
            Some(span)
                if span.end() == number
                    && span.count < SPAN_RECORDS_MAX
                    && span.ordinal.checked_add(span.count) == Some(ordinal) =>
            {
                span.count += 1;
            }
            _ => spans.insert(after, Span { stream, first: number, ordinal, count: 1 }),
        }
    }
}

fn post(postings: &mut Postings, ordinal: u16) {
    if postings.last() != Some(&ordinal.to_be_bytes()) {
        postings.push(ordinal.to_be_bytes());
    }
}

impl Table for Growing {
    fn row(&self, ordinal: usize) -> Option<Row> {
        self.rows.get(ordinal).copied()
    }

    fn commit_of(&self, ordinal: usize) -> Option<CommitRow> {
        let after = self.commits.partition_point(|row| usize::from(row.first_ordinal) <= ordinal);
        self.commits.get(after.checked_sub(1)?).copied()
    }

    fn postings(&self, term: Term) -> &[Posting] {
        self.terms.get(&term).map_or(&[], |postings| postings)
    }

    fn within(&self, ancestor: &str, visit: &mut dyn FnMut(&[Posting])) {
        let below = self.resources.iter().filter(|(uri, _)| resource::is_within(uri, ancestor));
        for (_, postings) in below {
            visit(postings);
        }
    }

    fn touches(&self, ordinal: usize, visit: &mut dyn FnMut(&str, Manner)) {
        let start =
            |ordinal| self.row(ordinal).map_or(self.touches.len(), |row| row.first_touch as usize);
        for (number, manner) in &self.touches[start(ordinal)..start(ordinal.saturating_add(1))] {
            visit(&self.resources[*number as usize].0, *manner);
        }
    }

    fn spans(&self, stream: Term, numbers: &Range<u64>) -> Vec<Span> {
        let spans = self.spans.get(&stream).map_or(&[][..], |spans| spans);
        spans_holding(spans, |span| *span, stream, numbers)
    }

    fn tile(&self, nth: usize) -> Option<Hash> {
        self.tiles.get(nth).copied()
    }
}
