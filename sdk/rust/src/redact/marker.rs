//! Puts a marker, such as `[REDACTED:password]`, in the place of each secret.

use std::{borrow::Cow, ops::Range};

pub(super) const MARKER_START: &str = "[REDACTED:";

/// A secret's place in a text.
#[derive(Clone)]
pub(super) struct Span<'a> {
    pub range: Range<usize>,
    /// What its marker says.
    pub kind: &'a str,
}

/// Replaces each span with a marker. Spans that overlap become one, of the kind of the first. What
/// already lies in a marker stays.
pub(super) fn replace<'a>(text: &'a str, mut spans: Vec<Span<'_>>) -> Cow<'a, str> {
    if !spans.is_empty() {
        let markers = markers_in(text);
        spans.retain(|span| !span.range.is_empty() && !lies_in(&markers, &span.range));
    }
    if spans.is_empty() {
        return text.into();
    }
    spans.sort_by_key(|span| span.range.start);
    let mut redacted = String::with_capacity(text.len());
    let mut done = 0;
    for Span { range, kind } in spans {
        if range.start >= done {
            redacted.extend([&text[done..range.start], MARKER_START, kind, "]"]);
        }
        done = done.max(range.end);
    }
    (redacted + &text[done..]).into()
}

/// Whether a marker's kind may hold this character.
pub(super) fn is_kind_part(c: char) -> bool {
    matches!(c, 'a'..='z' | '0'..='9' | '-' | '_')
}

fn lies_in(markers: &[Range<usize>], range: &Range<usize>) -> bool {
    let next = markers.partition_point(|marker| marker.start <= range.start);
    markers[..next].last().is_some_and(|marker| range.end <= marker.end)
}

fn markers_in(text: &str) -> Vec<Range<usize>> {
    let marker = |(start, _)| {
        let after = text[start + MARKER_START.len()..].trim_start_matches(is_kind_part);
        Some(start..text.len() - after.strip_prefix(']')?.len())
    };
    text.match_indices(MARKER_START).filter_map(marker).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_spans_become_one_marker_and_markers_stay() {
        let span = |range, kind| Span { range, kind };
        assert_eq!(replace("abcdef", vec![span(2..5, "y"), span(1..3, "x")]), "a[REDACTED:x]f");
        assert_eq!(replace("[REDACTED:x]", vec![span(1..9, "y")]), "[REDACTED:x]");
    }
}
