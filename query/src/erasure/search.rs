//! The search for a text through every encoding that may wrap it.

use regex::bytes::Regex;

use super::{
    byte_dumps,
    decoded::{Decoded, Span, merged},
    encodings::{self, Utf16},
    margins::Reading,
    spelling::{other_readings, unescape},
};

/// How many encodings deep a search goes.
pub(super) const DEPTH_MAX: usize = 12;
/// How much one search decompresses, and how much it looks through in all.
const INFLATED_BYTES_MAX: usize = 64 << 20;
const SEARCHED_BYTES_MAX: usize = 1 << 30;

/// Where a search found the text.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Found {
    /// In order, and apart. Where the text is encoded, each covers the lines of base64 or the
    /// compressed data that hold it.
    pub spans: Vec<Span>,
    /// Whether some of the bytes could not be decoded, or not within the limits, and so may hold it.
    pub is_partial: bool,
}

/// What a search needs to know of its text.
#[derive(Clone, Copy)]
pub(super) struct Sought<'a> {
    /// Finds the text in bytes that nothing wraps.
    pub spelled_in: &'a dyn Fn(&[u8]) -> Vec<Span>,
    /// Whether it turns up by chance in what a wrong guess at an encoding gives.
    pub is_short: bool,
    /// Matches bytes that may hold it in UTF-16.
    pub utf16_signs: &'a Regex,
    /// Shorter base64 cannot hold it.
    pub base64_digits_min: usize,
}

impl Sought<'_> {
    /// Finds the text in `bytes`, and in all that they decode to.
    pub fn find(self, bytes: &[u8]) -> Found {
        let mut search = Search::new(self);
        let spans = search.spans(bytes, Layer::default());
        Found { spans, is_partial: search.is_partial }
    }
}

/// Whether the bytes around a span read as text. One character may be cut at each end.
fn lies_in_text(bytes: &[u8], span: &Span) -> bool {
    let around = &bytes[span.start.saturating_sub(8)..bytes.len().min(span.end + 8)];
    let is_odd =
        |c: char| c == char::REPLACEMENT_CHARACTER || (c.is_control() && !c.is_whitespace());
    !String::from_utf8_lossy(around).trim_matches(char::REPLACEMENT_CHARACTER).chars().any(is_odd)
}

/// Where some bytes lie within those that a search began with.
#[derive(Clone, Copy, Default)]
struct Layer {
    /// How many encodings wrap them.
    depth: usize,
    /// Whether they are a guess at base64 or hex, which any word could be, and so mostly noise.
    is_guess: bool,
    /// Whether they rest on a guess at margins. A wrong one damages compressed data that is whole.
    may_be_garbled: bool,
}

impl Layer {
    fn inner(self) -> Self {
        Self { depth: self.depth + 1, is_guess: false, ..self }
    }
}

/// One search, with what is left of its limits.
struct Search<'a> {
    sought: Sought<'a>,
    inflated_left: usize,
    searched_left: usize,
    is_partial: bool,
}

impl<'a> Search<'a> {
    fn new(sought: Sought<'a>) -> Self {
        Self {
            sought,
            inflated_left: INFLATED_BYTES_MAX,
            searched_left: SEARCHED_BYTES_MAX,
            is_partial: false,
        }
    }

    fn spans(&mut self, bytes: &[u8], layer: Layer) -> Vec<Span> {
        if layer.depth > DEPTH_MAX || bytes.len() > self.searched_left {
            self.is_partial = true;
            return Vec::new();
        }
        self.searched_left -= bytes.len();
        let mut spans = self.in_text(bytes, layer);
        spans.extend(self.in_utf16(bytes, layer));
        spans.extend(self.in_compressed(bytes, layer));
        // A span may have been widened to a whole line of base64 that ends the bytes.
        let within = |span: Span| span.start.min(bytes.len())..span.end.min(bytes.len());
        merged(spans.into_iter().map(within).filter(|span| !span.is_empty()).collect())
    }

    /// Looks at the bytes as text: as they stand, with their escapes undone, and as base64 or hex.
    fn in_text(&mut self, bytes: &[u8], layer: Layer) -> Vec<Span> {
        let sought = self.sought;
        let mut spans = (sought.spelled_in)(bytes);
        for plain in other_readings(bytes) {
            spans.extend((sought.spelled_in)(&plain.bytes).iter().map(|it| plain.source_of(it)));
        }
        if sought.is_short && layer.is_guess {
            spans.retain(|span| lies_in_text(bytes, span));
        }
        // Before any escape is undone, as `od -c` has escapes of its own.
        for decoded in byte_dumps::readings(bytes) {
            spans.extend(self.within(&decoded, Layer { is_guess: true, ..layer.inner() }));
        }
        match unescape(bytes) {
            Some(_) if layer.depth >= DEPTH_MAX => self.is_partial = true,
            Some(plain) => {
                let inner = Layer { depth: layer.depth + 1, ..layer };
                let mut found = self.in_text(&plain.bytes, inner);
                found.extend(self.in_utf16(&plain.bytes, inner));
                // In binary data, what only looked like an escape has just been damaged.
                if str::from_utf8(bytes).is_ok() {
                    found.extend(self.in_compressed(&plain.bytes, inner));
                }
                spans.extend(found.iter().map(|span| plain.source_of(span)));
            }
            // Only now, as an escaped line end would break up wrapped base64.
            None => {
                let runs = encodings::base64_runs(bytes, sought.base64_digits_min);
                spans.extend(self.in_base64(bytes, &runs, layer));
                if runs.iter().any(|lines| encodings::has_full_line(lines)) {
                    spans.extend(self.behind_margins(bytes, layer));
                }
                for decoded in encodings::hex(bytes) {
                    spans.extend(self.within(&decoded, Layer { is_guess: true, ..layer.inner() }));
                }
            }
        }
        spans
    }

    fn in_base64(&mut self, bytes: &[u8], runs: &[Vec<Span>], layer: Layer) -> Vec<Span> {
        let mut spans = Vec::new();
        let guess = Layer { is_guess: true, ..layer.inner() };
        for skipped in (0..4).filter(|_| !runs.is_empty()) {
            spans.extend(self.within(&encodings::base64(bytes, runs, skipped), guess));
        }
        spans
    }

    /// Looks for wrapped base64 whose lines a tool has numbered, or shown as a diff.
    fn behind_margins(&mut self, bytes: &[u8], layer: Layer) -> Vec<Span> {
        let mut spans = Vec::new();
        for plain in Reading::ALL.into_iter().filter_map(|reading| reading.strip(bytes)) {
            let mut runs = encodings::base64_runs(&plain.bytes, self.sought.base64_digits_min);
            runs.retain(|lines| lines.len() > 1 && encodings::has_full_line(lines));
            let found =
                self.in_base64(&plain.bytes, &runs, Layer { may_be_garbled: true, ..layer });
            spans.extend(found.iter().map(|span| plain.source_of(span)));
        }
        spans
    }

    fn within(&mut self, decoded: &Decoded, layer: Layer) -> Vec<Span> {
        self.spans(&decoded.bytes, layer).iter().map(|span| decoded.source_of(span)).collect()
    }

    fn in_utf16(&mut self, bytes: &[u8], layer: Layer) -> Vec<Span> {
        let mut spans = Vec::new();
        if self.sought.utf16_signs.is_match(bytes) {
            for reading in Utf16::ALL {
                let text = reading.decode(bytes);
                let found = self.spans(text.as_bytes(), layer.inner());
                spans.extend(found.iter().map(|span| reading.source_of(&text, span)));
            }
        }
        spans
    }

    fn in_compressed(&mut self, bytes: &[u8], layer: Layer) -> Vec<Span> {
        let mut spans = Vec::new();
        // The members of a gzip file are one text, which may be cut anywhere.
        let mut joined = Decoded::default();
        let mut from = 0;
        while let Some(inflated) = encodings::inflate(bytes, from, self.inflated_left.max(1)) {
            self.inflated_left = self.inflated_left.saturating_sub(inflated.bytes.len());
            // Data that is really damaged is so with its margins too, and has been noted there.
            let may_be_whole = layer.may_be_garbled && self.inflated_left > 0;
            self.is_partial |= inflated.is_partial && !may_be_whole;
            from = if inflated.bytes.is_empty() {
                inflated.source.start + 1
            } else {
                inflated.source.end
            };
            if !inflated.bytes.is_empty() {
                let start = joined.bytes.len();
                joined.note(inflated.source, start..start + inflated.bytes.len());
                joined.bytes.extend(inflated.bytes);
            }
        }
        if joined.has_edits() {
            spans.extend(self.within(&joined, layer.inner()));
        }
        spans
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::{Compression, write::GzEncoder};

    use super::*;

    #[test]
    fn data_that_inflates_past_the_limit_is_partial() {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all("harmless ".repeat(99).as_bytes()).unwrap();
        let utf16_signs = &Regex::new("never").unwrap();
        let sought = Sought {
            spelled_in: &|_| Vec::new(),
            is_short: false,
            utf16_signs,
            base64_digits_min: 8,
        };
        let mut search = Search { inflated_left: 100, ..Search::new(sought) };
        search.spans(&encoder.finish().unwrap(), Layer::default());
        assert!(search.is_partial);
    }
}
