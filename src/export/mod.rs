//! Exports: files for an auditor, each with a signed manifest and a record in the ledger.

pub(crate) mod archive;
mod attest;
mod derive;
mod document;
mod download;
mod job;
mod output_file;
mod pipe;
mod report;

pub(crate) use attest::{Attester, Requester, recorded_manifest};
use deedbook_query::Query;
pub(crate) use derive::derive;
pub(crate) use download::Download;
pub(crate) use job::Job;
pub use output_file::Existing;
pub(crate) use output_file::OutputFile;
use serde::{Deserialize, Serialize};

pub use crate::manifest::{Format, Manifest, SignedManifest};

/// The response header that names an export, so that its manifest can be asked for.
pub(crate) const ID_HEADER: &str = "deedbook-export-id";

/// The parameters of `/v1/export`. Those of [`Query`] that an export would ignore are refused.
///
/// A switch that is off is not sent, so that a server of an earlier release can be asked.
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
    /// Whether a bundle for an agent or a run holds the headers of all others too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub complete: bool,
    /// Whether a file that has its manifest beside it comes in one archive with that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub zip: bool,
}

impl Request {
    pub fn new(format: Format, query: Query) -> Self {
        Self {
            format,
            agent: query.agent,
            run: query.run,
            class: query.class,
            environment: query.environment,
            since: query.since,
            until: query.until,
            resource: query.resource,
            opaque: query.opaque == Some(true),
            complete: false,
            zip: false,
        }
    }

    fn query(&self) -> Query {
        let mut query = Query::default();
        query.agent = self.agent.clone();
        query.run = self.run.clone();
        query.class = self.class.clone();
        query.environment = self.environment.clone();
        query.since = self.since.clone();
        query.until = self.until.clone();
        query.resource = self.resource.clone();
        query.opaque = Some(self.opaque);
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
