//! What is derived from one segment, and how a scan picks records from it.

use std::ops::Range;

use deedbook_proto::{Hash, batch::Envelope, leaf::Standing};
use deedbook_query::{
    Scan,
    index::{Manner, Tag, Term},
};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// So that a record's ordinal, its place in its segment, fits 16 bits.
pub(crate) const SEGMENT_RECORDS_MAX: usize = 1 << 16;

/// Bounds how far back a search for a number must look.
pub(crate) const SPAN_RECORDS_MAX: u16 = 1024;

/// An ordinal, big-endian, so that bytes sort as numbers do.
pub(crate) type Posting = [u8; 2];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub slot_offset: u32,
    /// Zero for a record that damage has taken.
    pub slot_length: u32,
    pub content_offset: u32,
    pub first_touch: u32,
    pub tag: Tag,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct CommitRow {
    pub first_ordinal: u16,
    pub offset: u32,
    pub time: i64,
}

/// Consecutive numbers of one stream at consecutive ordinals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    pub stream: Term,
    pub first: u64,
    pub ordinal: u16,
    pub count: u16,
}

impl Span {
    pub fn end(&self) -> u64 {
        self.first.saturating_add(self.count.into())
    }
}

/// The spans of `stream` that hold any of `numbers`, among entries sorted by stream and number.
pub(crate) fn spans_holding<T>(
    entries: &[T],
    span: impl Fn(&T) -> Span,
    stream: Term,
    numbers: &Range<u64>,
) -> Vec<Span> {
    let from = (stream, numbers.start.saturating_sub(SPAN_RECORDS_MAX.into()));
    let start = entries.partition_point(|entry| (span(entry).stream, span(entry).first) < from);
    let near = entries[start..].iter().map(span);
    near.take_while(|span| span.stream == stream && span.first < numbers.end)
        .filter(|span| span.end() > numbers.start)
        .collect()
}

/// Two streams may share a term. That costs a comparison of hashes, never a wrong answer.
pub(crate) fn stream_term(envelope: &Envelope) -> Term {
    stream_term_of(&envelope.key.0, &envelope.stream.0)
}

pub(crate) fn stream_term_of(key: &[u8], stream: &[u8]) -> Term {
    let id: smallvec::SmallVec<[u8; 32]> = key.iter().chain(stream).copied().collect();
    Term(xxh3_64_with_seed(&id, 0))
}

/// A segment's filter has a term for each stretch of this many numbers of a stream that it holds.
pub(crate) const STRETCH_NUMBERS: u64 = 1024;

/// A segment that holds any of these numbers has one of these terms. The stream's own term stands
/// for its first stretch, so a short stream costs no second one.
pub(crate) fn stretch_terms(
    stream: Term,
    numbers: &Range<u64>,
) -> impl Iterator<Item = Term> + use<> {
    let stretches = numbers.start / STRETCH_NUMBERS..numbers.end.div_ceil(STRETCH_NUMBERS);
    stretches.map(move |stretch| match stretch {
        0 => stream,
        _ => Term(xxh3_64_with_seed(&stretch.to_be_bytes(), stream.0)),
    })
}

/// Both forms of a segment's index: growing in memory, and sealed in a file.
pub(crate) trait Table {
    fn row(&self, ordinal: usize) -> Option<Row>;

    /// The commit that holds a record.
    fn commit_of(&self, ordinal: usize) -> Option<CommitRow>;

    fn postings(&self, term: Term) -> &[Posting];

    /// Visits the postings of each resource at or below `ancestor`.
    fn within(&self, ancestor: &str, visit: &mut dyn FnMut(&[Posting]));

    fn touches(&self, ordinal: usize, visit: &mut dyn FnMut(&str, Manner));

    /// The stream's spans that hold any of these numbers.
    fn spans(&self, stream: Term, numbers: &Range<u64>) -> Vec<Span>;

    /// The root of the `nth` tile that was filled in this segment.
    fn tile(&self, nth: usize) -> Option<Hash>;

    /// The commits that hold the first `count` records, in order.
    fn commits(&self, count: usize) -> Vec<CommitRow> {
        let before = |ordinal: usize| self.commit_of(ordinal.checked_sub(1)?);
        let earlier = |commit: &CommitRow| before(commit.first_ordinal.into());
        let mut commits: Vec<_> = std::iter::successors(before(count), earlier).collect();
        commits.reverse();
        commits
    }

    /// The records among `ordinals` that a scan must visit, in order.
    fn select(&self, scan: &Scan, ordinals: Range<usize>) -> Vec<u16> {
        let below = scan.within.map(|ancestor| self.postings_within(ancestor));
        let mut lists: SmallVec<[&[Posting]; 5]> =
            scan.terms.iter().map(|term| self.postings(*term)).chain(below.as_deref()).collect();
        lists.sort_unstable_by_key(|list| list.len());
        let is_wanted = |ordinal: &u16| {
            let row = self.row(usize::from(*ordinal));
            row.is_some_and(|row| row.slot_length > 0 && scan.tags.contains(row.tag))
        };
        let Some((shortest, others)) = lists.split_first() else {
            return ordinals.map(|ordinal| ordinal as u16).filter(is_wanted).collect();
        };
        let in_all = shortest
            .iter()
            .filter(|posting| others.iter().all(|list| list.binary_search(posting).is_ok()));
        in_all
            .map(|posting| u16::from_be_bytes(*posting))
            .filter(|ordinal| ordinals.contains(&usize::from(*ordinal)) && is_wanted(ordinal))
            .collect()
    }

    fn postings_within(&self, ancestor: &str) -> Vec<Posting> {
        let mut bits = [0_u64; SEGMENT_RECORDS_MAX / 64];
        self.within(ancestor, &mut |postings| {
            for ordinal in postings.iter().map(|posting| u16::from_be_bytes(*posting)) {
                bits[usize::from(ordinal / 64)] |= 1 << (ordinal % 64);
            }
        });
        let mut postings = Vec::new();
        for (word, mut set) in (0_u16..).zip(bits) {
            while set != 0 {
                postings.push((word * 64 + set.trailing_zeros() as u16).to_be_bytes());
                set &= set - 1;
            }
        }
        postings
    }
}
