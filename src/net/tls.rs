//! A server's TLS settings.

use std::{path::PathBuf, sync::Arc};

use deedbook_sdk::net::pem;
use serde::Deserialize;
use tokio_rustls::rustls::{ServerConfig, server::WebPkiClientVerifier};

use crate::{Error, Result};

/// How a server proves who it is, and whom it admits. Each path names a PEM file.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerTls {
    /// The server's certificate, followed by any intermediate ones.
    pub cert: PathBuf,
    /// That certificate's private key.
    pub key: PathBuf,
    /// If set, each client must show a certificate from this authority.
    pub client_ca: Option<PathBuf>,
}

impl ServerTls {
    pub(super) fn config(&self) -> Result<Arc<ServerConfig>> {
        let verifier = match &self.client_ca {
            Some(path) => {
                let authorities = pem::authorities(pem::certificates(path)?);
                WebPkiClientVerifier::builder_with_provider(authorities, pem::provider())
                    .build()
                    .map_err(|error| Error::invalid_from(error).at(path.display()))?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()
            .map_err(Error::invalid_from)?
            .with_client_cert_verifier(verifier)
            .with_single_cert(pem::certificates(&self.cert)?, pem::private_key(&self.key)?)
            .map_err(|error| pem::unusable_pair(error, &self.cert, &self.key))?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }
}
