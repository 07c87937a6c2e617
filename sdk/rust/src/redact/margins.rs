//! Takes the margins of `grep` and of a diff off lines, so that rules see them as in their file.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::Regex;

use super::lines::{Piece, without_number};

/// `file:12:`, `file-13-`, and the same with no file.
static NUMBERED: LazyLock<Regex> =
    LazyLock::new(|| compile(r"(?-u)^(?:[^\s:+-][^\s:]*(?::\d+:|-\d+-)|\d+[:-])"));
/// `file.yml:` and `file.yml-`.
static PATH: LazyLock<Regex> = LazyLock::new(|| compile(r"(?-u)^(?:[\w./][^\s:]*)?\.\w+[:-]"));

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
    /// Where each line starts: here, and in the source.
    starts: Vec<(usize, usize)>,
}

impl Stripped {
    fn of<'a>(lines: impl Iterator<Item = Piece<'a>>) -> Self {
        let mut stripped = Self::default();
        for line in lines {
            stripped.starts.push((stripped.text.len(), line.start));
            stripped.text.push_str(line.text);
        }
        stripped
    }

    /// Where a range that is not empty lies in the source.
    pub fn source_of(&self, range: &Range<usize>) -> Range<usize> {
        let source = |at: usize| {
            let begun = self.starts.partition_point(|(start, _)| *start <= at);
            let (start, in_source) = self.starts[begun - 1];
            in_source + at - start
        };
        source(range.start)..source(range.end - 1) + 1
    }
}

/// Each line with its line end, which may be escaped, and without its number.
fn whole_lines(text: &str) -> Vec<Piece<'_>> {
    let mut lines = Vec::new();
    let mut start = 0;
    for text in text.split_inclusive('\n').flat_map(|line| line.split_inclusive("\\n")) {
        lines.push(without_number(Piece { start, text }));
        start += text.len();
    }
    lines
}

/// The length of what `grep` put before a line. A path with no number could be a field's name, so
/// it counts only if a line next to it has it too.
fn grep_margin(lines: &[Piece], position: usize) -> usize {
    let path = |position: usize| {
        let line = lines.get(position)?.text;
        PATH.find(line.as_bytes()).map(|found| &line[..found.end() - 1])
    };
    if let Some(found) = NUMBERED.find(lines[position].text.as_bytes()) {
        return found.end();
    }
    let is_shared = |own: &&str| {
        path(position + 1) == Some(*own) || position.checked_sub(1).and_then(path) == Some(*own)
    };
    path(position).filter(is_shared).map_or(0, |own| own.len() + 1)
}

/// Whether the lines are a diff's. A dash here and there is more likely a list's.
fn is_diff(lines: &[Piece]) -> bool {
    let is_of = |side, line: &Piece| sign(line.text).0 == Some(side);
    lines.iter().any(|line| line.text.starts_with("@@") || is_of(Side::New, line))
        || lines.windows(2).any(|pair| pair.iter().all(|line| is_of(Side::Old, line)))
}

/// What `text` shows behind its margins: nothing if it has none, and each side of a diff.
pub(super) fn strip(text: &str) -> Vec<Stripped> {
    let shown = whole_lines(text);
    if shown.len() < 2 && shown.iter().all(|line| sign(line.text).0.is_none()) {
        return Vec::new();
    }
    let lines: Vec<Piece> = (shown.iter().enumerate())
        .map(|(position, line)| line.after(grep_margin(&shown, position)))
        .collect();
    let mut all = Vec::new();
    if lines.iter().zip(&shown).any(|(line, shown)| line.start != shown.start) {
        all.push(Stripped::of(lines.iter().copied()));
    }
    if is_diff(&lines) {
        for wanted in [Side::Old, Side::New] {
            all.push(Stripped::of(lines.iter().filter_map(|line| {
                let (side, length) = sign(line.text);
                side.is_none_or(|side| side == wanted).then(|| line.after(length))
            })));
        }
    }
    all
}
