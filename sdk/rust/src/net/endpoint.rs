//! One server: opening a connection to it, and saying why that failed.

use std::{error::Error as StdError, fmt, io, iter, path::PathBuf, sync::Arc, time::Duration};

use deedbook_proto::error::{Error, Reason, Result};
use hyper::Uri;
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::{
    TlsConnector,
    rustls::{self, CertificateError, ClientConfig, pki_types::ServerName},
};

use super::{
    socket::{Socket, SocketPath},
    tls::ClientTls,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The names that TLS negotiates for HTTP/1.1, and for HTTP/2, which gRPC runs on.
pub(super) const HTTP_1: &[u8] = b"http/1.1";
pub(super) const HTTP_2: &[u8] = b"h2";

pub(super) type BoxError = Box<dyn StdError + Send + Sync>;

#[derive(Clone)]
pub(super) enum Endpoint {
    Unix(PathBuf),
    Network { uri: Uri, tls: Option<Arc<ClientConfig>> },
}

/// Nothing took the connection, so TLS is not to blame.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NotConnected(io::Error);

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(f, "the server at {}", path.display()),
            Self::Network { uri, .. } => f.write_str(uri.to_string().trim_end_matches('/')),
        }
    }
}

fn is_server_url(uri: &Uri) -> bool {
    let has_host = uri.host().is_some_and(|host| !host.is_empty());
    // A port that cannot be read would otherwise count as the scheme's usual one.
    let has_sound_port =
        uri.port().is_some() || uri.authority().map(|it| it.as_str()) == uri.host();
    matches!(uri.scheme_str(), Some("http" | "https")) && has_host && has_sound_port
}

/// An error and all that caused it, outermost first.
fn chain<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| {
        // The `source` of an `io::Error` skips the error that it wraps.
        match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
            Some(wrapped) => Some(wrapped),
            None => error.source(),
        }
    })
}

impl Endpoint {
    pub fn parse(url: &str, tls: &ClientTls) -> Result<Self> {
        let Some(uri) = url.trim().parse().ok().filter(is_server_url) else {
            return Err(Error::invalid(format!("`{url}` is not a server's URL"))
                .then("write it like http://127.0.0.1:7457"));
        };
        let tls = match uri.scheme_str() {
            Some("https") => Some(Arc::new(tls.config()?)),
            _ => None,
        };
        Ok(Self::Network { uri, tls })
    }

    /// The URL of one of the server's routes, such as `/readyz`.
    pub fn url_of(&self, route: &str) -> String {
        match self {
            Self::Unix(_) => format!("http://localhost{route}"),
            Self::Network { uri, .. } => {
                let scheme = uri.scheme_str().unwrap_or_default();
                let authority = uri.authority().map_or("", |authority| authority.as_str());
                format!("{scheme}://{authority}{}{route}", uri.path().trim_end_matches('/'))
            }
        }
    }

    pub async fn dial(&self, protocol: &[u8]) -> io::Result<Box<dyn Socket>> {
        tokio::time::timeout(CONNECT_TIMEOUT, self.connect(protocol)).await?
    }

    async fn connect(&self, protocol: &[u8]) -> io::Result<Box<dyn Socket>> {
        let (uri, tls) = match self {
            Self::Unix(path) => {
                let socket = SocketPath::new(path)?;
                return Ok(Box::new(UnixStream::connect(socket.path()).await?));
            }
            Self::Network { uri, tls } => (uri, tls),
        };
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let port = uri.port_u16().unwrap_or(if tls.is_some() { 443 } else { 80 });
        let stream = TcpStream::connect((host, port))
            .await
            .map_err(|error| io::Error::new(error.kind(), NotConnected(error)))?;
        stream.set_nodelay(true)?;
        let Some(tls) = tls else { return Ok(Box::new(stream)) };
        let mut config = ClientConfig::clone(tls);
        config.alpn_protocols = vec![protocol.to_vec()];
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(name, stream).await?))
    }

    /// The error for a call that got no answer, with advice that fits its cause.
    pub fn unreachable(&self, cause: BoxError) -> Error {
        let innermost = chain(&*cause).last().unwrap_or(&*cause);
        let error = Error::unavailable(format!("no answer from {self}: {innermost}"));
        let is_silent = chain(&*cause).any(|cause| {
            let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
            cause.is::<NotConnected>() || kind == Some(io::ErrorKind::TimedOut)
        });
        let error = match (innermost.downcast_ref::<rustls::Error>(), self) {
            (Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)), _) => error
                .then("trust the authority that signed the server's certificate")
                .because(Reason::UnknownAuthority),
            (Some(rustls::Error::InvalidCertificate(_)), _) => {
                error.then("use a name that the server's certificate holds, and check its dates")
            }
            (Some(rustls::Error::InvalidMessage(_)), _) => {
                error.then("the server does not speak TLS, so use http://")
            }
            (_, Self::Network { tls: Some(_), .. }) if !is_silent => error
                .then("if the server demands a client certificate, give one")
                .because(Reason::MayNeedClientCertificate),
            (_, Self::Network { tls: None, .. }) if !is_silent => {
                error.then("check the address; a server that has TLS needs https://")
            }
            _ => error.then("check that the server is running, and that the address is right"),
        };
        error.with_source(io::Error::other(cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(url: &str) -> Result<Endpoint> {
        Endpoint::parse(url, &ClientTls::default())
    }

    #[test]
    fn routes_lie_under_the_urls_path() {
        let server = endpoint(" http://ledger.example:81/deedbook/ ").unwrap();
        assert_eq!(server.url_of("/readyz"), "http://ledger.example:81/deedbook/readyz");
    }

    #[test]
    fn a_url_that_would_have_to_be_guessed_at_is_refused() {
        for url in ["ledger.example", "ftp://ledger.example", "http://ledger.example:99999", ""] {
            assert!(endpoint(url).is_err(), "{url}");
        }
    }

    #[test]
    fn advice_follows_the_type_of_the_cause_and_not_its_words() {
        let server = endpoint("http://ledger.example").unwrap();
        let unknown = rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer);
        let words = io::Error::other(unknown.to_string());
        let typed = io::Error::other(unknown);
        assert_eq!(server.unreachable(typed.into()).reason(), Some(Reason::UnknownAuthority));
        assert_eq!(server.unreachable(words.into()).reason(), None);
    }
}
