//! Bytes that were decoded or normalised, and the way back to where each came from.

use std::ops::Range;

/// Offsets in bytes.
pub type Span = Range<usize>;

/// A stretch of the source that became one of another length. No input comes near 4 GiB.
struct Edit {
    source: Range<u32>,
    output: Range<u32>,
}

/// The output of a decoder. Between its edits, output and source go byte for byte.
#[derive(Default)]
pub(super) struct Decoded {
    pub bytes: Vec<u8>,
    edits: Vec<Edit>,
}

fn narrow(span: Span) -> Range<u32> {
    span.start as u32..span.end as u32
}

impl Decoded {
    /// Appends what `source` became.
    pub fn push(&mut self, source: Span, output: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(output);
        if source.len() != output.len() {
            self.note(source, start..self.bytes.len());
        }
    }

    /// Notes that `output` came from `source` as a whole. Call it in the order of both.
    pub fn note(&mut self, source: Span, output: Span) {
        self.edits.push(Edit { source: narrow(source), output: narrow(output) });
    }

    /// Whether any stretch changed its length.
    pub fn has_edits(&self) -> bool {
        !self.edits.is_empty()
    }

    /// The source's offset for one that follows the first `edits` edits, and lies in none.
    fn unedited(&self, edits: usize, offset: usize) -> usize {
        match self.edits[..edits].last() {
            Some(last) => last.source.end as usize + offset - last.output.end as usize,
            None => offset,
        }
    }

    /// The span of the source that a span of the output came from, with each edit in it whole.
    pub fn source_of(&self, span: &Span) -> Span {
        let ended = self.edits.partition_point(|edit| edit.output.end as usize <= span.start);
        let start = match self.edits.get(ended) {
            Some(edit) if edit.output.start as usize <= span.start => edit.source.start as usize,
            _ => self.unedited(ended, span.start),
        };
        let begun = self.edits.partition_point(|edit| (edit.output.start as usize) < span.end);
        let end = match self.edits[..begun].last() {
            Some(edit) if edit.output.end as usize >= span.end => edit.source.end as usize,
            _ => self.unedited(begun, span.end),
        };
        start.min(end)..end
    }
}

/// Sorts spans, and joins those that overlap or touch.
pub(super) fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let joins = next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
    spans
}
