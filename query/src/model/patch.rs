//! One file's change as a unified diff, and the attachment in which a result keeps it.

use std::time::Duration;

use deedbook_proto::v1::Verb;
use similar::TextDiff;

/// The media type of an attachment that holds a [`Patch`].
pub const MEDIA_TYPE: &str = "text/x-diff";
/// A longer file is not compared.
pub const TEXT_BYTES_MAX: usize = 2 << 20;
/// Heads a hunk that no tool may apply, as what the file held is not known.
pub const UNKNOWN_PLACE: &str = "@@ -?,? +?,? @@\n";
/// Starts the attachment of a patch that is not exact.
const NOT_EXACT: &str = "# not exact\n";
const NO_FILE: &str = "/dev/null";
/// After this, the comparison settles for a longer diff.
const COMPARISON_TIME_MAX: Duration = Duration::from_secs(1);

/// What became of one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    /// Its path before, unless it was created.
    pub from: Option<String>,
    /// Its path afterwards, unless it was deleted.
    pub to: Option<String>,
    /// The hunks of a unified diff.
    pub hunks: String,
    /// False if it rests on less than the file's own text.
    pub is_exact: bool,
}

impl Patch {
    /// Compares a file's texts. `None` means that the file did not exist.
    pub fn between(path: &str, before: Option<&str>, after: Option<&str>) -> Self {
        let mut comparison = TextDiff::configure();
        comparison.timeout(COMPARISON_TIME_MAX);
        let [old, new] = [before, after].map(|text| lines(text.unwrap_or_default()));
        let diff = comparison.newline_terminated(true).diff_slices(&old, &new);
        Self {
            from: before.map(|_| path.to_owned()),
            to: after.map(|_| path.to_owned()),
            hunks: diff.unified_diff().to_string(),
            is_exact: true,
        }
    }

    /// Compares two texts of a part of a file, which has this many lines above it.
    pub fn between_parts(path: &str, before: &str, after: &str, lines_above: usize) -> Self {
        let patch = Self::between(path, Some(before), Some(after));
        let moved = |line: &str| match line.strip_prefix("@@ ") {
            Some(ranges) => {
                let ranges = ranges.split(' ').filter_map(|range| moved_range(range, lines_above));
                format!("@@ {} @@\n", ranges.collect::<Vec<_>>().join(" "))
            }
            None => line.to_owned(),
        };
        Self {
            hunks: patch.hunks.split_inclusive('\n').map(moved).collect(),
            is_exact: false,
            ..patch
        }
    }

    /// Whether its last hunk ends with an unchanged line. Git takes one that does not for the end
    /// of the file.
    pub(crate) fn ends_with_context(&self) -> bool {
        self.hunks.lines().next_back().is_some_and(|line| line.starts_with(' '))
    }

    /// The text of the file, if this creates it.
    pub(crate) fn added_text(&self) -> Option<String> {
        let lines = self.hunks.split_inclusive('\n').filter_map(|line| line.strip_prefix('+'));
        self.from.is_none().then(|| lines.collect())
    }

    /// The file's last path.
    pub fn path(&self) -> &str {
        self.to.as_deref().or(self.from.as_deref()).unwrap_or_default()
    }

    pub(crate) fn verb(&self) -> Verb {
        match (&self.from, &self.to) {
            (None, _) => Verb::Create,
            (_, None) => Verb::Delete,
            _ => Verb::Update,
        }
    }

    /// Writes it as a unified diff, with each path as `spell` gives it.
    pub fn to_text(&self, spell: impl Fn(&str, &str) -> String) -> String {
        let name = |side, path: &Option<String>| match path {
            Some(path) => spell(side, path),
            None => NO_FILE.to_owned(),
        };
        format!("--- {}\n+++ {}\n{}", name("a", &self.from), name("b", &self.to), self.hunks)
    }

    /// Writes it for an attachment.
    pub fn to_attachment(&self) -> Vec<u8> {
        let doubt = if self.is_exact { "" } else { NOT_EXACT };
        [doubt, &self.to_text(|_, path| path.replace('\n', " "))].concat().into_bytes()
    }

    pub(crate) fn from_attachment(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok()?;
        let is_exact = !text.starts_with(NOT_EXACT);
        let text = text.trim_start_matches(NOT_EXACT).strip_prefix("--- ")?;
        let (from, rest) = text.split_once("\n+++ ")?;
        let (to, hunks) = rest.split_once('\n')?;
        let path = |path: &str| (path != NO_FILE).then(|| path.to_owned());
        Some(Self { from: path(from), to: path(to), hunks: hunks.to_owned(), is_exact })
    }
}

/// Moves one range of a hunk's header, such as `-3,7`, down the file.
fn moved_range(range: &str, lines: usize) -> Option<String> {
    let (side, range) = range.split_at_checked(1)?;
    let (start, count) = range.split_once(',').unwrap_or((range, "1"));
    Some(format!("{side}{},{count}", start.parse::<usize>().ok()?.saturating_add(lines)))
}

/// Splits at line feeds alone, as git does.
fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}
