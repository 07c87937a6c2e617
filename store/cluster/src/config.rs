//! A node's `cluster.toml`, and the credentials that never go into it.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
};

use deedbook_proto::error::{Error, Result};
use serde::Deserialize;

pub(super) const CLUSTER_SECRET: &str = "DEEDBOOK_CLUSTER_SECRET";

const CACHE_BYTES_MIN: usize = 1 << 20;

/// A node's `cluster.toml`. `docs/operations.md` describes each setting.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The PostgreSQL schema, and the folder within the bucket.
    #[serde(default = "usual_name")]
    pub(crate) name: String,
    pub(crate) postgres: String,
    pub(crate) postgres_ca: Option<PathBuf>,
    pub(crate) s3_endpoint: String,
    pub(crate) s3_bucket: String,
    #[serde(default = "usual_region")]
    pub(crate) s3_region: String,
    pub(crate) s3_ca: Option<PathBuf>,
    /// Allows reaching either engine beyond loopback without TLS.
    #[serde(default)]
    pub(crate) insecure: bool,
    #[serde(default = "usual_cache_bytes")]
    pub(crate) cache_bytes: usize,
    #[serde(default = "usual_index_bytes")]
    pub(crate) index_bytes: u64,
}

fn usual_name() -> String {
    "deedbook".into()
}

fn usual_region() -> String {
    "us-east-1".into()
}

fn usual_cache_bytes() -> usize {
    1 << 30
}

fn usual_index_bytes() -> u64 {
    16 << 30
}

impl Config {
    /// Refuses a name or a size that a node cannot work with.
    pub fn check(&self) -> Result<()> {
        let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        if !(1..=63).contains(&self.name.len()) || !self.name.bytes().all(is_plain) {
            return Err(Error::invalid("`name` must be 1 to 63 of a-z, 0-9 and _"));
        }
        if self.cache_bytes < CACHE_BYTES_MIN {
            return Err(Error::invalid(format!(
                "`cache_bytes` must be at least {CACHE_BYTES_MIN}"
            )));
        }
        Ok(())
    }

    /// Makes the paths in the settings start from the node's folder.
    pub fn relative_to(mut self, folder: &Path) -> Self {
        for path in self.postgres_ca.iter_mut().chain(&mut self.s3_ca) {
            *path = folder.join(&*path);
        }
        self
    }

    pub(crate) fn allow_plain_text(&self, setting: &str, host: &str) -> Result<()> {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        if self.insecure || host == "localhost" || address.is_ok_and(|it| it.is_loopback()) {
            return Ok(());
        }
        Err(refuse(setting, format!("would reach {host} without TLS"))
            .then("use TLS, or set `insecure = true`"))
    }
}

pub(super) fn refuse(setting: &str, why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("`{setting}` {why}")).at("cluster.toml")
}
