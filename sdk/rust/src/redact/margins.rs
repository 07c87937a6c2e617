//! Takes colour codes and the margins of `grep` and of a diff off lines, so that rules see them as
//! in their file.

use std::{iter::once, ops::Range, sync::LazyLock};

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

/// Each line with its line end, which may be escaped, and without its number.
fn whole_lines(text: &str) -> impl Iterator<Item = Piece<'_>> {
    let mut end = 0;
    let lines = text.split_inclusive('\n').flat_map(|line| line.split_inclusive("\\n"));
    lines.map(move |text| {
        let start = end;
        end += text.len();
        without_number(Piece { start, text })
    })
}

/// Each line without what `grep` put before it. A path with no number could be a field's name, so
/// it counts only if a line next to it has it too.
///
/// The lines are read anew for each pass, as a list of short ones takes many times their size.
fn ungrepped_lines(text: &str) -> impl Iterator<Item = Piece<'_>> {
    fn path(line: Piece<'_>) -> Option<&str> {
        PATH.find(line.text.as_bytes()).map(|found| &line.text[..found.end() - 1])
    }
    let none = (Piece { start: 0, text: "" }, None);
    let lines = whole_lines(text).map(|line| (line, path(line)));
    once(none).chain(lines).chain(once(none)).tuple_windows().map(|(last, (line, own), next)| {
        let shared = own.filter(|_| own == last.1 || own == next.1);
        let numbered = NUMBERED.find(line.text.as_bytes()).map(|found| found.end());
        line.after(numbered.or(shared.map(|path| path.len() + 1)).unwrap_or(0))
    })
}

/// What `text` shows behind its margins: nothing if it has none, and each side of a diff.
pub(super) fn strip(text: &str) -> impl Iterator<Item = Stripped> {
    let has_sign = |line: Piece| sign(line.text).0.is_some();
    let mut has_margins = false;
    let mut is_diff = false;
    if whole_lines(text).nth(1).is_some() || whole_lines(text).any(has_sign) {
        for (line, shown) in ungrepped_lines(text).zip(whole_lines(text)) {
            has_margins |= line.start != shown.start;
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
