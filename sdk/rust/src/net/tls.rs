//! A client's TLS settings.

use std::path::PathBuf;

use deedbook_proto::error::{Error, Result};
use tokio_rustls::rustls::ClientConfig;

use super::pem;

/// Whom a client trusts, and how it proves who it is. Each path names a PEM file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ClientTls {
    /// Trusted instead of the system's authorities.
    pub ca: Option<PathBuf>,
    /// A certificate and its key, for a server that demands one.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl ClientTls {
    /// Reads the files into rustls's settings.
    pub fn config(&self) -> Result<ClientConfig> {
        let trusted = match &self.ca {
            Some(path) => pem::certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let builder = ClientConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()
            .map_err(Error::invalid_from)?
            .with_root_certificates(pem::authorities(trusted));
        match &self.identity {
            Some((cert, key)) => builder
                .with_client_auth_cert(pem::certificates(cert)?, pem::private_key(key)?)
                .map_err(|error| pem::unusable_pair(error, cert, key)),
            None => Ok(builder.with_no_client_auth()),
        }
    }
}
