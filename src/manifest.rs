//! The log key's signed statement of what an export holds.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use deedbook_proto::{
    SigningKey,
    checkpoint::SignedCheckpoint,
    note::{Note, NoteKey},
};
use deedbook_query::{
    Scope,
    export::{Census, Criteria},
};
use ed25519_dalek::Signer;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, json};

/// No origin has a space, so a manifest's signature never passes for a checkpoint's.
const FIRST_LINE: &str = "deedbook export 1\n";

/// The kinds of export.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// Signed records that can be verified and questioned with no ledger
    Bundle,
    /// One row for each action, for a spreadsheet
    Csv,
    /// Each action in full, one JSON object a line
    Jsonl,
    /// OCSF 1.8.0 events for actions and findings, one a line
    Ocsf,
    /// A printable report of evidence for SOC 2, EU AI Act, ISO 42001 and NIST controls
    Html,
}

impl Format {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Bundle => "bundle",
            Self::Csv => "csv",
            Self::Jsonl => "jsonl",
            Self::Ocsf => "ocsf",
            Self::Html => "html",
        }
    }

    pub(crate) fn extension(self) -> &'static str {
        if self == Self::Ocsf { "ocsf.jsonl" } else { self.word() }
    }

    pub(crate) fn media_type(self) -> &'static str {
        match self {
            Self::Bundle => "application/octet-stream",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Jsonl | Self::Ocsf => "application/x-ndjson",
            Self::Html => "text/html; charset=utf-8",
        }
    }

    /// What its manifest counts.
    pub(crate) fn row_noun(self) -> &'static str {
        if self == Self::Ocsf { "event" } else { "action" }
    }
}

/// What an export holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// What kind of file it is.
    pub format: Format,
    /// What was selected.
    pub filter: Criteria,
    /// The agents that the reader could see.
    pub agents: Scope,
    /// Actions, or for OCSF events.
    pub rows: u64,
    /// The length of the file, or in a bundle of all that precedes the manifest.
    pub bytes: u64,
    /// The SHA-256 of those bytes, in hexadecimal.
    pub sha256: String,
    /// When it was made, in microseconds since 1970. Findings are judged as of then.
    pub time: i64,
    /// The signed checkpoint that it was made from.
    pub checkpoint: String,
    /// The witnesses' latest cosigned checkpoints.
    pub witnessed: Vec<String>,
    /// What the export cannot show.
    pub notes: Vec<String>,
    /// What the filter selected and left out. The first release did not count that.
    #[serde(default)]
    pub census: Census,
    /// The name of the token that asked for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// For a list from the console, the question and parameters whose rows it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// Whether it is a bundle that has only hashes of the records of other agents and runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub excerpt: bool,
    /// Whether its token reads only one person's runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub one_person: bool,
}

/// A manifest whose signature has not been checked.
#[derive(Clone, Debug)]
pub struct SignedManifest {
    claim: Manifest,
    checkpoint: SignedCheckpoint,
    note: Note,
}

/// Where the manifest of any export but a bundle lies.
pub(crate) fn manifest_path(export: &Path) -> PathBuf {
    export.with_added_extension("manifest")
}

impl Manifest {
    /// Signs it with a log key.
    pub fn sign(&self, key: &NoteKey, secret: &SigningKey) -> Result<SignedManifest> {
        let mut text = Vec::from(FIRST_LINE);
        json::write_line(&mut text, self)?;
        let signature = key.line(&secret.sign(&text).to_bytes());
        Note::new(String::from_utf8_lossy(&text).into_owned(), signature).to_string().parse()
    }
}

impl SignedManifest {
    /// What it says, which anyone could have written.
    pub fn claim(&self) -> &Manifest {
        &self.claim
    }

    /// The checkpoint that it names, whose signature has not been checked either.
    pub fn checkpoint(&self) -> &SignedCheckpoint {
        &self.checkpoint
    }

    /// Whether this log key signed both the manifest and its checkpoint.
    pub fn is_signed_by(&self, log: &NoteKey) -> bool {
        self.checkpoint.verify(log).is_ok() && self.note.verify(log).is_ok()
    }
}

fn malformed(cause: impl fmt::Display) -> Error {
    Error::invalid(format!("the manifest is malformed: {cause}"))
}

impl FromStr for SignedManifest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let first = text.lines().next().unwrap_or_default();
        let known = FIRST_LINE.trim();
        if first.strip_prefix("deedbook export ").is_some_and(|it| it.parse::<u32>().is_ok())
            && first != known
        {
            return Err(Error::other_format("manifest", first, known));
        }
        let note: Note = text.parse().map_err(malformed)?;
        let body = note.text().strip_prefix(FIRST_LINE);
        let body = body.ok_or_else(|| malformed("it does not start with `deedbook export 1`"))?;
        let claim: Manifest = serde_json::from_str(body).map_err(malformed)?;
        Ok(Self { checkpoint: claim.checkpoint.parse().map_err(malformed)?, claim, note })
    }
}

impl fmt::Display for SignedManifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.note.fmt(f)
    }
}
