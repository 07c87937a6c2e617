//! The evidence report: one page, with no script and nothing to fetch.

use std::{borrow::Cow, fmt::Display, io::Write, time::Duration};

use askama::Template;
use deedbook_proto::{Word, checkpoint::SignedCheckpoint};
use deedbook_query::{
    export::{Criteria, Evidence, Observation, PolicyChange},
    text::inert,
    time,
};
use jiff::Timestamp;
use similar::TextDiff;

use crate::Result;

const STYLE: &str = include_str!("report.css");
/// After this long, a diff settles for more lines than it needs.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Template)]
#[template(path = "report.html", config = "src/export/askama.toml")]
pub(super) struct Report<'a> {
    pub evidence: &'a Evidence,
    pub criteria: &'a Criteria,
    pub checkpoint: &'a SignedCheckpoint,
    /// Whether a signed manifest comes with it.
    pub is_signed: bool,
    pub notes: &'a [String],
    pub now: i64,
}

impl Report<'_> {
    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        Ok(Template::write_into(self, out)?)
    }

    /// Spells out the characters that reorder or hide text. The template escapes markup.
    fn shown(&self, text: impl Display) -> String {
        inert(&text.to_string()).into_owned()
    }

    fn stated<'a>(&self, text: &'a Option<String>) -> Cow<'a, str> {
        inert(text.as_deref().unwrap_or("—"))
    }

    /// A class or an environment in the census.
    fn label<'a>(&self, label: &'a Option<String>) -> Cow<'a, str> {
        match label.as_deref() {
            None => "(any other)".into(),
            Some("") => "(none)".into(),
            Some(label) => inert(label),
        }
    }

    fn lines(&self, text: &str) -> Vec<String> {
        text.lines().map(|line| self.shown(line)).collect()
    }

    /// The lines in which a policy differs from the one before, with those around them.
    fn difference(&self, change: &PolicyChange) -> Vec<String> {
        let Some(replaced) = &change.replaced else { return self.lines(&change.policy.toml) };
        let diff =
            TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(replaced, &change.policy.toml);
        match diff.unified_diff().context_radius(5).missing_newline_hint(false).to_string() {
            text if text.is_empty() => vec!["(the same text)".into()],
            text => self.lines(&text),
        }
    }

    fn when(&self, time: &Timestamp) -> String {
        time.strftime("%Y-%m-%d %H:%M:%S").to_string()
    }

    fn made(&self) -> String {
        self.when(&time::timestamp(self.now))
    }

    fn indexes(&self, indexes: &[u64]) -> String {
        itertools::join(indexes, ", ")
    }

    fn total(&self, observations: &[Observation]) -> u64 {
        observations.iter().map(|seen| seen.count).sum()
    }

    fn examples(&self, seen: &Observation) -> String {
        let listed = self.shown(seen.examples.join(", "));
        match seen.count - seen.examples.len() as u64 {
            0 => listed,
            more => format!("{listed}, and {more} more"),
        }
    }
}
