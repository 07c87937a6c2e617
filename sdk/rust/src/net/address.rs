//! Where a ledger is served: by one server, or by any of a cluster's nodes.

use std::{fmt, path::Path, sync::Arc, time::Duration};

use deedbook_proto::{
    error::{Error, Result},
    v1::sink_client::SinkClient,
};
use hyper_util::rt::TokioIo;
use tonic::transport::Channel;

use super::{
    endpoint::{BoxError, Endpoint, HTTP_2},
    failover,
    pool::ConnectionPool,
    tls::ClientTls,
};

const PING_EVERY: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

/// A server, or the nodes of a cluster, of which any will do.
#[derive(Clone)]
pub struct Address {
    /// Never empty.
    nodes: Arc<[Endpoint]>,
    /// The position of the node in use, once one has been chosen.
    chosen: Option<usize>,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.chosen {
            Some(_) => self.endpoint().fmt(f),
            None => f.write_str(&itertools::join(self.nodes.iter(), ",")),
        }
    }
}

impl Address {
    /// Reads an `http://` or `https://` URL, or those of a cluster's nodes with commas between them.
    pub fn parse(url: &str, tls: &ClientTls) -> Result<Self> {
        let nodes = url.split(',').map(|url| Endpoint::parse(url, tls));
        Ok(Self { nodes: nodes.collect::<Result<_>>()?, chosen: None })
    }

    /// The server that listens on a Unix socket.
    pub fn of_socket(path: &Path) -> Self {
        Self { nodes: Arc::new([Endpoint::Unix(path.to_owned())]), chosen: None }
    }

    /// Whether a server accepts connections here now.
    pub async fn is_listening(&self) -> bool {
        self.choose().await.endpoint().dial(HTTP_2).await.is_ok()
    }

    /// A plain gRPC client. It connects on first use, and again after a break. Call it inside a
    /// Tokio runtime.
    pub fn grpc(&self) -> SinkClient<Channel> {
        let address = self.clone();
        let connector = tower::service_fn(move |_| {
            let address = address.clone();
            async move { address.choose().await.endpoint().dial(HTTP_2).await.map(TokioIo::new) }
        });
        let mut channel = Channel::from_static("http://localhost");
        if let Endpoint::Network { uri, .. } = self.endpoint() {
            channel = channel.origin(uri.clone());
        }
        // With other nodes to turn to, a call should fail soon after its own stops answering.
        if self.is_cluster() {
            channel =
                channel.http2_keep_alive_interval(PING_EVERY).keep_alive_timeout(PING_TIMEOUT);
        }
        SinkClient::new(channel.connect_with_connector_lazy(connector))
    }

    /// A plain HTTP client for the server, or for the first of several.
    pub fn connection_pool(&self) -> ConnectionPool {
        ConnectionPool::to(self.endpoint())
    }

    pub(crate) fn is_cluster(&self) -> bool {
        self.nodes.len() > 1
    }

    /// Settles on a node that works now, unless one has been chosen.
    pub(crate) async fn choose(&self) -> Self {
        if self.chosen.is_some() || !self.is_cluster() {
            return self.clone();
        }
        Self { nodes: self.nodes.clone(), chosen: Some(failover::choose(&self.nodes).await) }
    }

    pub(crate) fn unreachable(&self, cause: BoxError) -> Error {
        self.endpoint().unreachable(cause)
    }

    pub(super) fn endpoint(&self) -> &Endpoint {
        &self.nodes[self.chosen.unwrap_or(0)]
    }
}
