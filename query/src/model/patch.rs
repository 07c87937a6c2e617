//! One file's change as a unified diff, and the attachment in which a result keeps it.

use std::time::Duration;

use deedbook_proto::v1::Verb;
use similar::TextDiff;

/// The media type of an attachment that holds a [`Patch`].
pub const MEDIA_TYPE: &str = "text/x-diff";
/// A longer file is not compared.
pub const TEXT_BYTES_MAX: usize = 2 << 20;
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
        }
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
        self.to_text(|_, path| path.replace('\n', " ")).into_bytes()
    }

    pub(crate) fn from_attachment(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok()?.strip_prefix("--- ")?;
        let (from, rest) = text.split_once("\n+++ ")?;
        let (to, hunks) = rest.split_once('\n')?;
        let path = |path: &str| (path != NO_FILE).then(|| path.to_owned());
        Some(Self { from: path(from), to: path(to), hunks: hunks.to_owned() })
    }
}

/// Splits at line feeds alone, as git does.
fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}
