//! The lines of a text as tools show it: perhaps numbered, or escaped inside a JSON string.

use std::ops::Range;

use itertools::Either;

/// A part of a text that knows its place there.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub start: usize,
    pub text: &'a str,
}

impl<'a> Piece<'a> {
    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub fn slice(self, range: Range<usize>) -> Self {
        Self { start: self.start + range.start, text: &self.text[range] }
    }

    pub fn after(self, bytes: usize) -> Self {
        self.slice(bytes..self.text.len())
    }

    /// Takes any of `edges` off both ends.
    pub fn trim(self, edges: &[char]) -> Self {
        let rest = self.text.trim_start_matches(edges);
        let start = self.start + self.text.len() - rest.len();
        Self { start, text: rest.trim_end_matches(edges) }
    }

    pub fn split(self, separator: &'a str) -> impl Iterator<Item = Self> {
        let mut rest = Some(self);
        std::iter::from_fn(move || {
            let piece = rest.take()?;
            let Some(end) = position(piece.text, separator) else { return Some(piece) };
            rest = Some(piece.after(end + separator.len()));
            Some(piece.slice(0..end))
        })
    }
}

/// Where a separator first is. `str::find` takes longer to prepare a search than a line takes to read.
pub(super) fn position(text: &str, separator: &str) -> Option<usize> {
    let (first, rest) = separator.as_bytes().split_first()?;
    let bytes = text.as_bytes();
    let is_followed = |at: &usize| bytes[at + 1..].iter().take(rest.len()).eq(rest);
    memchr::memchr_iter(*first, bytes).find(is_followed)
}

/// Each line, without its number and its line end.
pub(super) fn lines(text: &str) -> impl Iterator<Item = Piece<'_>> {
    let real_lines = Piece { start: 0, text }.split("\n");
    let all = real_lines.flat_map(|line| match position(line.text, "\\n").is_some() {
        true => Either::Left(line.split("\"").flat_map(|string| string.split("\\n"))),
        false => Either::Right(std::iter::once(line)),
    });
    all.map(|line| {
        let text = line.text.trim_end_matches(['\r', '\\']);
        let text = text.strip_suffix("\\r").unwrap_or(text);
        without_number(Piece { text, ..line })
    })
}

/// Takes off `  12→`, or the padded number and tab of `cat -n`.
pub(super) fn without_number(line: Piece<'_>) -> Piece<'_> {
    let number = &line.text[line.text.bytes().take_while(|byte| *byte == b' ').count()..];
    let rest = &number[number.bytes().take_while(u8::is_ascii_digit).count()..];
    let is_padded = number.len() < line.text.len();
    let content = rest.strip_prefix('→').or(rest.strip_prefix('\t').filter(|_| is_padded));
    match content {
        Some(content) if rest.len() < number.len() => line.after(line.text.len() - content.len()),
        _ => line,
    }
}
