//! Exports: files for an auditor, each with a signed manifest and a record in the ledger.

mod job;

mod output_file;
mod pipe;
mod report;
mod rows;

pub use crate::manifest::{Format, Manifest, SignedManifest};
use deedbook_query::Query;
pub(crate) use job::{Job, recorded_manifest};
pub(crate) use output_file::OutputFile;
use serde::{Deserialize, Serialize};

/// The response header that names an export, so that its manifest can be asked for.
pub(crate) const ID_HEADER: &str = "deedbook-export-id";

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
