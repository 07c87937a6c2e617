//! What an importer makes of a transcript, kept within the ledger's limits.

use deedbook_proto::{
    FORMAT_VERSION, canonical_id, check_id, hash,
    stream::Draft,
    v1::{Cut, Details, Header, Kind},
};
use deedbook_sdk::redact;

use super::{
    name::{Name, Piece},
    source::{Relation, Source},
};

/// A few texts of this size still fit a record's details.
pub(super) const TEXT_BYTES_MAX: usize = 256 << 10;
const NAME_BYTES_MAX: usize = 4 << 10;
/// How many times longer redaction may make a text, as a marker can be longer than its secret.
pub(super) const MARKER_GROWTH: usize = 4;

/// A record that is not signed yet.
///
/// Its header's `source` holds its name, and `context` and `proposal` cite others by their names,
/// as their hashes are not known yet.
#[derive(Clone, Debug)]
pub struct Event(pub Draft);

/// Where and when something happened, as far as its source tells.
#[derive(Clone, Debug, Default)]
pub(super) struct Place {
    /// Keeps the digests of different sources apart.
    pub format: &'static str,
    pub agent: String,
    pub run: String,
    pub parent_run: String,
    pub model: String,
    pub time: i64,
    /// The source gives this no time, so `time` is that of something else in it.
    pub is_time_borrowed: bool,
    pub cwd: String,
    /// The permission settings in force, which label each command.
    pub policy: Vec<(&'static str, String)>,
    /// The run began as a copy of another.
    pub is_fork: bool,
    /// It is in a fork whose parent's file was not found, so it may be a copy from the parent.
    pub may_be_copy: bool,
    /// The person that the agent acts for.
    pub person: String,
    /// The machine, the repository and the branch, as labels of the run's start.
    pub origin: Vec<(&'static str, String)>,
}

impl Place {
    pub fn new(format: &'static str, agent: &str, run: &str) -> Self {
        Self { format, agent: agent.to_owned(), run: run.to_owned(), ..Self::default() }
    }

    /// Names something within this run by ids alone.
    pub fn digest(&self, ids: &[&str]) -> Name {
        Name::of_ids(&[&[self.format, &self.agent, &self.run], ids].concat())
    }

    /// The name of the run's start. The first release stored it as [`Self::run_name`], so the two
    /// tell which release began a run.
    pub fn start_name(&self) -> Name {
        self.digest(&["run", "start"])
    }

    pub fn run_name(&self) -> Name {
        self.digest(&["run"])
    }

    /// The name of the record that the host asked the person about a call.
    pub fn request_name(&self, call: &str) -> Name {
        self.digest(&["asked about", call])
    }

    /// Names something within this run.
    pub fn name(&self, pieces: &[Piece]) -> Name {
        Name::of(&[&[self.format, &self.agent, &self.run].map(Piece::Id), pieces].concat())
    }

    pub fn header(&self) -> Header {
        let or_unknown = |text: &str| id(if text.is_empty() { "unknown" } else { text });
        let mut header = Header {
            version: FORMAT_VERSION,
            kind: Kind::Run.into(),
            agent: or_unknown(&self.agent),
            run: or_unknown(&self.run),
            parent_run: id(&self.parent_run),
            model_epoch: id(&self.model),
            time: self.time,
            ..Header::default()
        };
        // An absurd time is no reason to lose the event.
        if header.check().is_err() {
            header.time = 0;
        }
        header
    }
}

impl Event {
    pub(super) fn new(
        source: impl Into<Source>,
        base: &Header,
        kind: Kind,
        details: Details,
    ) -> Self {
        let source = source.into().to_bytes();
        let header = Header { kind: kind.into(), source, ..base.clone() };
        Self(Draft { header, details, attachments: Vec::new() })
    }

    /// Says what it means for this event if the ledger has another.
    pub(super) fn relate(&mut self, relation: Relation, other: Name) {
        if let Some(mut source) = Source::from_bytes(&self.0.header.source) {
            source.add(relation, other);
            self.0.header.source = source.to_bytes();
        }
    }
}

/// The text itself if it can be an id, and otherwise a digest of it.
pub(super) fn id(text: &str) -> String {
    let canonical = canonical_id(text.trim_ascii());
    let is_lost = canonical.is_empty() && !text.is_empty();
    if is_lost || check_id("id", text.trim_ascii()).and(check_id("id", &canonical)).is_err() {
        return hex::encode(&hash::whole_text(text)[..16]);
    }
    canonical.into_owned()
}

pub(super) fn note_cut(details: &mut Details, field: &str, text: &str) {
    let digest = hash::whole_text(text).to_vec().into();
    details.cuts.push(Cut { field: field.to_owned(), full_bytes: text.len() as u64, digest });
}

fn fitted(details: &mut Details, field: &str, text: &str, most: usize) -> String {
    if text.len() <= most / MARKER_GROWTH {
        return text.to_owned();
    }
    // Half a secret is not recognised, and a digest of one could be checked against guesses.
    let text = if field == "arguments" { redact::json(text) } else { redact::text(text) };
    if text.len() > most {
        note_cut(details, field, &text);
    }
    text[..text.floor_char_boundary(most)].to_owned()
}

/// Cuts an oversized text, and notes its full length and digest in the details.
pub(super) fn text(details: &mut Details, field: &str, text: &str) -> String {
    fitted(details, field, text, TEXT_BYTES_MAX)
}

/// The same for a path, a tool's name or a label.
pub(super) fn name(details: &mut Details, field: &str, text: &str) -> String {
    fitted(details, field, text, NAME_BYTES_MAX)
}

/// Adds those labels that have a value.
pub(super) fn label(details: &mut Details, labels: &[(&str, impl AsRef<str>)]) {
    for (label, value) in labels.iter().filter(|(_, value)| !value.as_ref().is_empty()) {
        let value = name(details, label, value.as_ref());
        details.labels.insert((*label).to_owned(), value);
    }
}
