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
        let mut next = self.start;
        self.text.split(separator).map(move |text| {
            let start = next;
            next += text.len() + separator.len();
            Self { start, text }
        })
    }
}

/// Each line, without its number and its line end.
pub(super) fn lines(text: &str) -> impl Iterator<Item = Piece<'_>> {
    let real_lines = Piece { start: 0, text }.split("\n");
    let all = real_lines.flat_map(|line| match line.text.contains("\\n") {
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
    let number = line.text.trim_start_matches(' ');
    let rest = number.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_padded = number.len() < line.text.len();
    let content = rest.strip_prefix('→').or(rest.strip_prefix('\t').filter(|_| is_padded));
    match content {
        Some(content) if rest.len() < number.len() => line.after(line.text.len() - content.len()),
        _ => line,
    }
}
