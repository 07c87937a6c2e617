//! A server's settings, and the TOML file that can hold them.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use deedbook_proto::Limits;
use deedbook_query::time::parse_span;
use deedbook_sdk::input;
use deedbook_store::ledger::LedgerOptions;
use serde::{Deserialize, Deserializer, de::Error as _};

use crate::{Error, Result, net::ServerTls};

/// Offsets within a segment have 32 bits, and a segment must take a whole commit.
const BATCH_BYTES_MAX: usize = 128 << 20;

/// A server's settings, as its TOML file has them.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerConfig {
    /// The address to listen on. Port 0 picks a free one.
    pub listen: SocketAddr,
    /// Allows listening beyond loopback without TLS.
    pub insecure: bool,
    /// The server's certificate and key, if it speaks TLS.
    pub tls: Option<ServerTls>,
    /// A trust file. Its witnesses that have a URL are asked to cosign.
    pub witnesses: Option<PathBuf>,
    /// How often the witnesses are asked.
    #[serde(deserialize_with = "span")]
    pub witness_every: Duration,
    /// How often the whole ledger is verified.
    #[serde(deserialize_with = "span")]
    pub scrub_every: Duration,
    /// The most connections that are open at once.
    pub max_connections: usize,
    /// How many records a segment holds before it is sealed.
    pub segment_records: usize,
    /// The largest header of a record.
    pub header_bytes: usize,
    /// The largest details of a record.
    pub details_bytes: usize,
    /// The largest attachment.
    pub attachment_bytes: usize,
    /// The largest batch.
    pub batch_bytes: usize,
    /// The largest OTLP export, after decompression.
    pub otlp_bytes: usize,
    /// Whether the review console is served.
    pub console: bool,
    /// The names that the console answers to, besides `localhost` and IP addresses.
    #[serde(deserialize_with = "host_names")]
    pub console_hosts: Vec<String>,
}

fn host_names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let names = Vec::<String>::deserialize(deserializer)?;
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    match names.iter().find(|name| name.is_empty() || !name.bytes().all(is_allowed)) {
        Some(name) => Err(D::Error::custom(format!(
            "`{name}` is not a host name such as ledger.example.com, with no scheme or port"
        ))),
        None => Ok(names),
    }
}

fn span<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let span = parse_span(&String::deserialize(deserializer)?).map_err(D::Error::custom)?;
    let span = Duration::try_from(span).ok().filter(|span| !span.is_zero());
    span.ok_or_else(|| D::Error::custom("the span must be longer than zero"))
}

impl Default for ServerConfig {
    fn default() -> Self {
        let LedgerOptions { limits, writer, .. } = LedgerOptions::default();
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7457).into(),
            insecure: false,
            tls: None,
            witnesses: None,
            witness_every: Duration::from_secs(5),
            scrub_every: Duration::from_secs(24 * 3600),
            max_connections: 512,
            segment_records: writer.segment_records,
            header_bytes: limits.header_bytes,
            details_bytes: limits.details_bytes,
            attachment_bytes: limits.attachment_bytes,
            batch_bytes: limits.batch_bytes,
            otlp_bytes: 32 << 20,
            console: true,
            console_hosts: Vec::new(),
        }
    }
}

impl ServerConfig {
    /// Paths in the file start from the file's own folder.
    /// Reads a TOML file of settings.
    pub fn load(path: &Path) -> Result<Self> {
        let mut config: Self = input::read_toml(path)?;
        let of_tls = config
            .tls
            .iter_mut()
            .flat_map(|tls| [&mut tls.cert, &mut tls.key].into_iter().chain(&mut tls.client_ca));
        for named in of_tls.chain(&mut config.witnesses) {
            *named = path.parent().unwrap_or(Path::new("")).join(&*named);
        }
        config.ledger_options().map_err(|error| error.at(path.display()))?;
        Ok(config)
    }

    pub(super) fn ledger_options(&self) -> Result<LedgerOptions> {
        let mut options = LedgerOptions::default();
        for (name, value, allowed) in [
            ("max_connections", self.max_connections, 1..=1 << 20),
            ("segment_records", self.segment_records, 1..=options.writer.segment_records),
            ("batch_bytes", self.batch_bytes, 1024..=BATCH_BYTES_MAX),
            ("otlp_bytes", self.otlp_bytes, 1024..=BATCH_BYTES_MAX),
            ("header_bytes", self.header_bytes, 1024..=BATCH_BYTES_MAX),
            ("details_bytes", self.details_bytes, 1024..=BATCH_BYTES_MAX),
            ("attachment_bytes", self.attachment_bytes, 0..=BATCH_BYTES_MAX),
        ] {
            if !allowed.contains(&value) {
                let (least, most) = allowed.into_inner();
                return Err(Error::invalid(format!("`{name}` must be from {least} to {most}")));
            }
        }
        let Limits { header_bytes, details_bytes, attachment_bytes, batch_bytes, .. } =
            &mut options.limits;
        (*header_bytes, *details_bytes) = (self.header_bytes, self.details_bytes);
        (*attachment_bytes, *batch_bytes) = (self.attachment_bytes, self.batch_bytes);
        options.writer.segment_records = self.segment_records;
        Ok(options)
    }
}
