//! A node's `cluster.toml`, and the credentials that never go into it.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::{Error, Result, folder::CLUSTER_FILE, input, net::ClientTls};

pub(super) const CLUSTER_SECRET: &str = "DEEDBOOK_CLUSTER_SECRET";
const CREDENTIAL_BYTES_MAX: u64 = 64 << 10;
const CACHE_BYTES_MIN: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Config {
    /// The PostgreSQL schema, and the folder within the bucket.
    #[serde(default = "usual_name")]
    pub name: String,
    pub postgres: String,
    pub postgres_ca: Option<PathBuf>,
    pub s3_endpoint: String,
    pub s3_bucket: String,
    #[serde(default = "usual_region")]
    pub s3_region: String,
    pub s3_ca: Option<PathBuf>,
    /// Allows reaching either engine beyond loopback without TLS.
    #[serde(default)]
    pub insecure: bool,
    #[serde(default = "usual_cache_bytes")]
    pub cache_bytes: usize,
    #[serde(default = "usual_index_bytes")]
    pub index_bytes: u64,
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
    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(CLUSTER_FILE);
        let mut config: Self = input::read_toml(&path)?;
        for named in config.postgres_ca.iter_mut().chain(&mut config.s3_ca) {
            *named = folder.join(&*named);
        }
        let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        let fault = if !(1..=63).contains(&config.name.len()) || !config.name.bytes().all(is_plain)
        {
            "`name` must be 1 to 63 of a-z, 0-9 and _".to_owned()
        } else if config.cache_bytes < CACHE_BYTES_MIN {
            format!("`cache_bytes` must be at least {CACHE_BYTES_MIN}")
        } else {
            return Ok(config);
        };
        Err(Error::invalid(fault).at(path.display()))
    }

    pub fn allow_plain_text(&self, setting: &str, host: &str) -> Result<()> {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        if self.insecure || host == "localhost" || address.is_ok_and(|it| it.is_loopback()) {
            return Ok(());
        }
        Err(refuse(setting, format!("would reach {host} without TLS"))
            .then("use TLS, or set `insecure = true`"))
    }
}

pub(super) fn refuse(setting: &str, why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("`{setting}` {why}")).at(CLUSTER_FILE)
}

pub(super) fn trusting(ca: &Option<PathBuf>) -> ClientTls {
    ClientTls { ca: ca.clone(), identity: None }
}

/// From the variable `name`, or from the file that `name`_FILE names, without space around it.
pub(super) fn optional_credential(name: &str) -> Result<Option<String>> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
    let text = match (variable(name), variable(&format!("{name}_FILE"))) {
        (Some(_), Some(_)) => {
            return Err(Error::invalid(format!("both {name} and {name}_FILE are set")));
        }
        (Some(value), None) => {
            value.into_string().map_err(|_| Error::invalid(format!("{name} is not UTF-8")))?
        }
        (None, Some(path)) => input::read_text(Path::new(&path), CREDENTIAL_BYTES_MAX)?,
        (None, None) => return Ok(None),
    };
    Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
}

pub(super) fn credential(name: &str) -> Result<String> {
    optional_credential(name)?.ok_or_else(|| {
        Error::invalid(format!("a node of a cluster needs {name}"))
            .then(format!("set it, or name a file that holds it in {name}_FILE"))
    })
}
