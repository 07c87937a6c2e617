//! Where a server is, and opening a connection to it.

use std::{fmt, io, sync::Arc, time::Duration};

use axum::http::Uri;
use deedbook_proto::v1::sink_client::SinkClient;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::{
    TlsConnector,
    rustls::{ClientConfig, pki_types::ServerName},
};
use tonic::transport::{Channel, Endpoint};

use super::{ClientTls, Socket};
use crate::{Error, Result, folder::Folder};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PING_EVERY: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Address(Way);

#[derive(Clone)]
enum Way {
    /// The server that holds a folder.
    Socket(Folder),
    Network {
        uri: Uri,
        tls: Option<Arc<ClientConfig>>,
    },
    /// The nodes of a cluster, of which any will do.
    Several(Arc<[Address]>),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Way::Socket(folder) => write!(f, "the server of {}", folder.path().display()),
            Way::Network { uri, .. } => f.write_str(uri.to_string().trim_end_matches('/')),
            Way::Several(nodes) => f.write_str(&itertools::join(nodes.iter(), ",")),
        }
    }
}

impl Address {
    /// An `http://` or `https://` URL, or those of a cluster's nodes with commas between them.
    pub fn parse(url: &str, tls: &ClientTls) -> Result<Self> {
        if url.contains(',') {
            let nodes = url.split(',').map(|url| Self::parse(url, tls));
            return Ok(Self(Way::Several(nodes.collect::<Result<_>>()?)));
        }
        let uri = url.trim().parse::<Uri>().ok().filter(|uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.host().is_some_and(|host| !host.is_empty())
                // A port that cannot be read would otherwise count as the scheme's usual one.
                && (uri.port().is_some() || uri.authority().map(|it| it.as_str()) == uri.host())
        });
        let uri = uri.ok_or_else(|| {
            Error::invalid(format!("`{url}` is not a server's URL"))
                .then("write it like http://127.0.0.1:7457")
        })?;
        let tls =
            (uri.scheme_str() == Some("https")).then(|| tls.config().map(Arc::new)).transpose()?;
        Ok(Self(Way::Network { uri, tls }))
    }

    pub(crate) fn of_folder(folder: &Folder) -> Self {
        Self(Way::Socket(folder.clone()))
    }

    pub(crate) fn is_several(&self) -> bool {
        matches!(self.0, Way::Several(_))
    }

    /// Of several nodes, one that works now.
    pub(crate) async fn choose(&self) -> Self {
        match &self.0 {
            Way::Several(nodes) => super::failover::choose(nodes).await,
            _ => self.clone(),
        }
    }

    fn first(&self) -> &Way {
        match &self.0 {
            Way::Several(nodes) => nodes[0].first(),
            one => one,
        }
    }

    /// The host and port, and the path that all routes lie under.
    pub(super) fn authority_and_prefix(&self) -> (&str, &str) {
        match self.first() {
            Way::Socket(_) | Way::Several(_) => ("localhost", ""),
            Way::Network { uri, .. } => (
                uri.authority().map_or("", |authority| authority.as_str()),
                uri.path().trim_end_matches('/'),
            ),
        }
    }

    pub(crate) async fn dial(&self, protocol: &[u8]) -> io::Result<Box<dyn Socket>> {
        tokio::time::timeout(CONNECT_TIMEOUT, self.connect(protocol)).await?
    }

    async fn connect(&self, protocol: &[u8]) -> io::Result<Box<dyn Socket>> {
        let (uri, tls) = match &self.0 {
            Way::Socket(folder) => {
                return Ok(Box::new(UnixStream::connect(&folder.socket()?.path).await?));
            }
            Way::Network { uri, tls } => (uri, tls),
            Way::Several(_) => return Err(io::Error::other("one node must be chosen first")),
        };
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let port = uri.port_u16().unwrap_or(if tls.is_some() { 443 } else { 80 });
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        let Some(tls) = tls else { return Ok(Box::new(stream)) };
        let mut config = ClientConfig::clone(tls);
        config.alpn_protocols = vec![protocol.to_vec()];
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(name, stream).await?))
    }

    pub(crate) async fn is_listening(&self) -> bool {
        self.choose().await.dial(b"h2").await.is_ok()
    }

    /// A plain gRPC client. It connects on first use, and again after a break.
    #[doc(hidden)]
    pub fn grpc(&self) -> SinkClient<Channel> {
        self.channel(self.is_several())
    }

    /// With `pings`, a call fails soon after its server stops answering.
    pub(crate) fn channel(&self, pings: bool) -> SinkClient<Channel> {
        let address = self.clone();
        let connector = tower::service_fn(move |_| {
            let address = address.clone();
            async move { address.choose().await.dial(b"h2").await.map(TokioIo::new) }
        });
        let mut endpoint = Endpoint::from_static("http://localhost");
        if let Way::Network { uri, .. } = self.first() {
            endpoint = endpoint.origin(uri.clone());
        }
        if pings {
            endpoint =
                endpoint.http2_keep_alive_interval(PING_EVERY).keep_alive_timeout(PING_TIMEOUT);
        }
        SinkClient::new(endpoint.connect_with_connector_lazy(connector))
    }

    pub(crate) fn unreachable(&self, cause: impl fmt::Display) -> Error {
        let (cause, is_tls) =
            (cause.to_string(), matches!(self.first(), Way::Network { tls: Some(_), .. }));
        let says = |words: &[&str]| words.iter().any(|word| cause.contains(word));
        // Both transports give rustls's errors only as text.
        let next_step = if says(&["UnknownIssuer"]) {
            "name the authority that signed the server's certificate with --ca"
        } else if says(&["invalid peer certificate"]) {
            "use a name that the server's certificate holds, and check its dates"
        } else if says(&["corrupt message"]) {
            "the server does not speak TLS, so use http://"
        } else if says(&["refused", "timed out", "lookup"]) || matches!(self.0, Way::Socket(_)) {
            "check that the server is running, and that the address is right"
        } else if is_tls {
            "if the server demands a client certificate, give --client-cert and --client-key"
        } else {
            "check the address; a server that has TLS needs https://"
        };
        Error::unavailable(format!("no answer from {self}: {cause}")).then(next_step)
    }
}
