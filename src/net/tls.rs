//! TLS settings, from PEM files.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;
use tokio_rustls::rustls::{
    self, ClientConfig, RootCertStore, ServerConfig,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};

use crate::{Error, Result, input};

const PEM_BYTES_MAX: u64 = 4 << 20;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerTls {
    pub cert: PathBuf,
    pub key: PathBuf,
    /// If set, each client must show a certificate from this authority.
    pub client_ca: Option<PathBuf>,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ClientTls {
    /// Trusted instead of the system's authorities.
    pub ca: Option<PathBuf>,
    /// A certificate and its key, for a server that demands one.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// `ring` builds with only a C compiler. It is deprecated for having no post-quantum key exchange.
#[allow(deprecated)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let text = input::read_text(path, PEM_BYTES_MAX)?;
    let all = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
    all.filter(|all| !all.is_empty())
        .ok_or_else(|| Error::invalid("it holds no PEM certificate").at(path.display()))
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(input::read_text(path, PEM_BYTES_MAX)?.as_bytes())
        .map_err(|_| Error::invalid("it holds no PEM private key").at(path.display()))
}

fn unusable(error: rustls::Error, cert: &Path, key: &Path) -> Error {
    match error {
        rustls::Error::InvalidCertificate(_) => Error::invalid(error).at(cert.display()).then(
            "use an X.509 version 3 certificate; `openssl x509` makes one only if given -extfile",
        ),
        _ => Error::invalid(error).at(key.display()),
    }
}

fn authorities(certificates: Vec<CertificateDer<'static>>) -> Arc<RootCertStore> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates);
    Arc::new(store)
}

impl ServerTls {
    pub(super) fn config(&self) -> Result<Arc<ServerConfig>> {
        let verifier = match &self.client_ca {
            Some(path) => WebPkiClientVerifier::builder_with_provider(
                authorities(certificates(path)?),
                provider(),
            )
            .build()
            .map_err(|error| Error::invalid(error).at(path.display()))?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(Error::invalid)?
            .with_client_cert_verifier(verifier)
            .with_single_cert(certificates(&self.cert)?, private_key(&self.key)?)
            .map_err(|error| unusable(error, &self.cert, &self.key))?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }
}

impl ClientTls {
    pub(crate) fn config(&self) -> Result<ClientConfig> {
        let trusted = match &self.ca {
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(Error::invalid)?
            .with_root_certificates(authorities(trusted));
        match &self.identity {
            Some((cert, key)) => builder
                .with_client_auth_cert(certificates(cert)?, private_key(key)?)
                .map_err(|error| unusable(error, cert, key)),
            None => Ok(builder.with_no_client_auth()),
        }
    }
}
