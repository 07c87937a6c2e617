//! Takes colour codes and the margins of `grep` and of a diff off lines, so that rules see them as
//! in their file.

use std::{
    iter::{from_fn, once},
    ops::Range,
    sync::LazyLock,
};

use itertools::Itertools;
use regex::bytes::Regex;

use super::lines::{Piece, without_number};

/// `file:12:`, `file-13-`, and the same with no file.
static NUMBERED: LazyLock<Regex> =
    LazyLock::new(|| compile(r"(?-u)^(?:[^\s:+-][^\s:]*(?::\d+:|-\d+-)|\d+[:-])"));
/// `file.yml:` and `file.yml-`.
static PATH: LazyLock<Regex> = LazyLock::new(|| compile(r"(?-u)^(?:[\w./][^\s:]*)?\.\w+[:-]"));

/// A terminal's colour code, perhaps escaped as in JSON. `grep` ends each with `ESC[K`.
static COLOUR: LazyLock<Regex> =
    LazyLock::new(|| compile(r"(?-u)(?:\x1b|\\+u001[bB])\[[0-9;]*[mK]"));

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a tested pattern")
}

/// The side of a diff that alone has a line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Old,
    New,
}

/// The side of a line, and the length of its sign.
fn sign(line: &str) -> (Option<Side>, usize) {
    match line.as_bytes() {
        [b'-', b'-', b'-', b'-', ..] => (Some(Side::Old), 1),
        // A line of dashes, and an item of a list.
        [b'-', b'-', b'-', ..] | [b'-', b' ', b'!'..=u8::MAX, ..] => (None, 0),
        [b'-', ..] => (Some(Side::Old), 1),
        [b'+', ..] => (Some(Side::New), 1),
        [b'<', b' ', ..] => (Some(Side::Old), 2),
        [b'>', b' ', ..] => (Some(Side::New), 2),
        [b' ', ..] => (None, 1),
        _ => (None, 0),
    }
}

/// Some lines of a text, without their margins.
#[derive(Default)]
pub(super) struct Stripped {
    pub text: String,
    /// Where each stretch without a gap starts: here, and in the source. No text comes near 4 GiB.
    starts: Vec<(u32, u32)>,
}

impl Stripped {
    fn of<'a>(pieces: impl Iterator<Item = Piece<'a>>) -> Self {
        let mut stripped = Self::default();
        let mut end = None;
        for piece in pieces {
            if end != Some(piece.start) {
                stripped.starts.push((stripped.text.len() as u32, piece.start as u32));
            }
            stripped.text.push_str(piece.text);
            end = Some(piece.range().end);
        }
        stripped
    }

    /// Where a range that is not empty lies in the source.
    pub fn source_of(&self, range: &Range<usize>) -> Range<usize> {
        let source = |at: usize| {
            let begun = self.starts.partition_point(|(start, _)| *start as usize <= at);
            let (start, in_source) = self.starts[begun - 1];
            in_source as usize + at - start as usize
        };
        source(range.start)..source(range.end - 1) + 1
    }
}

/// The text without its colour codes, unless it has none.
pub(super) fn without_colours(text: &str) -> Option<Stripped> {
    // Most texts have none, and a hook then need not compile the pattern.
    if !text.contains('\x1b') && !text.contains("\\u001") {
        return None;
    }
    let codes = COLOUR.find_iter(text.as_bytes()).map(|code| code.range());
    let codes = once(0..0).chain(codes).chain(once(text.len()..text.len()));
    let whole = Piece { start: 0, text };
    let between = codes.tuple_windows().map(|(last, next)| whole.slice(last.end..next.start));
    Some(Stripped::of(between)).filter(|plain| plain.text.len() < text.len())
}

/// The length of the first line with its line end, which may be escaped.
fn first_line_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let end = |at: usize| match bytes[at..] {
        [b'\n', ..] => Some(at + 1),
        [b'\\', b'n', ..] => Some(at + 2),
        _ => None,
    };
    memchr::memchr2_iter(b'\n', b'\\', bytes).find_map(end).unwrap_or(text.len())
}

/// Each line with its line end, and without its number.
fn whole_lines(text: &str) -> impl Iterator<Item = Piece<'_>> {
    let mut rest = Piece { start: 0, text };
    from_fn(move || {
        let line = rest.slice(0..first_line_length(rest.text));
        rest = rest.after(line.text.len());
        (!line.text.is_empty()).then(|| without_number(line))
    })
}

/// What a line starts with that `grep` may have put there.
#[derive(Clone, Copy, Default)]
struct Start<'a> {
    /// The length of a number, with any path before it.
    numbered: Option<usize>,
    path: Option<&'a str>,
}

impl<'a> Start<'a> {
    fn of(line: &'a str) -> Self {
        // Most lines are ruled out by their first word, and a hook then need not compile the patterns.
        let mut first_word = line.bytes().take_while(|byte| !byte.is_ascii_whitespace()).skip(1);
        if line.starts_with(['+', '-']) || !first_word.any(|byte| matches!(byte, b':' | b'-')) {
            return Self::default();
        }
        Self {
            numbered: NUMBERED.find(line.as_bytes()).map(|found| found.end()),
            path: PATH.find(line.as_bytes()).map(|found| &line[..found.end() - 1]),
        }
    }
}

/// Each line, with the length of what `grep` put before it. A path with no number could be a
/// field's name, so it counts only if a line next to it has it too.
///
/// The lines are read anew for each pass, as a list of short ones takes many times their size.
fn grepped_lines(text: &str) -> impl Iterator<Item = (Piece<'_>, usize)> {
    let mut lines = whole_lines(text).map(|line| (line, Start::of(line.text))).peekable();
    let mut last_path = None;
    from_fn(move || {
        let (line, Start { numbered, path }) = lines.next()?;
        let next_path = lines.peek().and_then(|(_, next)| next.path);
        let shared = path.filter(|_| path == last_path || path == next_path);
        last_path = path;
        Some((line, numbered.or(shared.map(|path| path.len() + 1)).unwrap_or(0)))
    })
}

fn ungrepped_lines(text: &str) -> impl Iterator<Item = Piece<'_>> {
    grepped_lines(text).map(|(line, margin)| line.after(margin))
}

/// What `text` shows behind its margins: nothing if it has none, and each side of a diff.
pub(super) fn strip(text: &str) -> impl Iterator<Item = Stripped> {
    let has_sign = |line: Piece| sign(line.text).0.is_some();
    let mut has_margins = false;
    let mut is_diff = false;
    if first_line_length(text) < text.len() || whole_lines(text).any(has_sign) {
        for (line, margin) in grepped_lines(text) {
            let line = line.after(margin);
            has_margins |= margin > 0;
            is_diff |= line.text.starts_with("@@") || has_sign(line);
        }
    }
    let side = move |wanted: Side| {
        Stripped::of(ungrepped_lines(text).filter_map(|line| {
            let (side, length) = sign(line.text);
            side.is_none_or(|side| side == wanted).then(|| line.after(length))
        }))
    };
    let listing = has_margins.then(|| Stripped::of(ungrepped_lines(text)));
    listing.into_iter().chain([Side::Old, Side::New].into_iter().filter(move |_| is_diff).map(side))
}
