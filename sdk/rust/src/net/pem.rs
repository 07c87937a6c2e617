//! Reading certificates and keys from PEM files, for either end of a TLS connection.

use std::{path::Path, sync::Arc};

use deedbook_proto::error::{Error, Result};
use tokio_rustls::rustls::{
    self, RootCertStore,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::input;

const PEM_BYTES_MAX: u64 = 4 << 20;

/// The cryptography that TLS uses.
// `ring` builds with only a C compiler. It is deprecated for having no post-quantum key exchange.
#[allow(deprecated)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// Reads a file's certificates, of which there must be at least one.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let text = input::read_text(path, PEM_BYTES_MAX)?;
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(all) if !all.is_empty() => Ok(all),
        _ => Err(Error::invalid("it holds no PEM certificate").at(path.display())),
    }
}

/// Reads a file's first private key.
pub fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(input::read_text(path, PEM_BYTES_MAX)?.as_bytes())
        .map_err(|_| Error::invalid("it holds no PEM private key").at(path.display()))
}

/// Trusts those of the certificates that can be read.
pub fn authorities(certificates: Vec<CertificateDer<'static>>) -> Arc<RootCertStore> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates);
    Arc::new(store)
}

/// Says which file is to blame when a certificate and its key are refused.
pub fn unusable_pair(error: rustls::Error, cert: &Path, key: &Path) -> Error {
    match error {
        rustls::Error::InvalidCertificate(_) => Error::invalid_from(error).at(cert.display()).then(
            "use an X.509 version 3 certificate; `openssl x509` makes one only if given -extfile",
        ),
        _ => Error::invalid_from(error).at(key.display()),
    }
}
