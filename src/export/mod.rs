//! Exports: files for an auditor, each with a signed manifest and a record in the ledger.

mod job;
pub(crate) mod json;
mod manifest;
mod output_file;
mod pipe;
mod report;
mod rows;

use deedbook_query::Query;
pub(crate) use job::{Job, recorded_manifest};
pub(crate) use manifest::manifest_path;
pub use manifest::{Manifest, SignedManifest};
pub(crate) use output_file::OutputFile;
use serde::{Deserialize, Serialize};

/// The response header that names an export, so that its manifest can be asked for.
pub(crate) const ID_HEADER: &str = "deedbook-export-id";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// Every header and the selected content, which prove offline that no row is missing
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
    /// Its name, its files' extension and its media type.
    pub(crate) fn names(self) -> [&'static str; 3] {
        match self {
            Self::Bundle => ["bundle", "bundle", "application/octet-stream"],
            Self::Csv => ["csv", "csv", "text/csv; charset=utf-8"],
            Self::Jsonl => ["jsonl", "jsonl", "application/x-ndjson"],
            Self::Ocsf => ["ocsf", "ocsf.jsonl", "application/x-ndjson"],
            Self::Html => ["html", "html", "text/html; charset=utf-8"],
        }
    }

    pub(crate) fn word(self) -> &'static str {
        self.names()[0]
    }

    /// What its manifest counts.
    pub(crate) fn row_noun(self) -> &'static str {
        if self == Self::Ocsf { "event" } else { "action" }
    }
}

/// The parameters of `/v1/export`. Those of [`Query`] that an export would ignore are refused.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Request {
    pub format: Format,
    agent: Option<String>,
    run: Option<String>,
    class: Option<String>,
    environment: Option<String>,
    since: Option<String>,
    until: Option<String>,
    resource: Option<String>,
    #[serde(default)]
    opaque: bool,
}

impl Request {
    pub fn new(format: Format, query: Query) -> Self {
        let Query { agent, run, class, environment, since, until, resource, opaque, .. } = query;
        let opaque = opaque == Some(true);
        Self { format, agent, run, class, environment, since, until, resource, opaque }
    }

    fn query(self) -> Query {
        let mut query = Query::default();
        (query.agent, query.run, query.class) = (self.agent, self.run, self.class);
        (query.environment, query.since, query.until) = (self.environment, self.since, self.until);
        (query.resource, query.opaque) = (self.resource, Some(self.opaque));
        query
    }
}

/// The parameters of `/v1/export/manifest`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ManifestRequest {
    /// Of the whole file, in hex.
    pub sha256: String,
    /// Tells apart exports that gave the same bytes. Without it, the latest is meant.
    pub id: Option<String>,
}
