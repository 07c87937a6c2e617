//! The HTTP/1.1 client that every request goes through: hyper's, over this crate's connections.

use std::{
    io,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::Full;
use hyper::{Request, Response, Uri, body::Incoming};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{Connected, Connection},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};

use super::{
    endpoint::{BoxError, Endpoint, HTTP_1},
    socket::Socket,
};

/// Shorter than a Deedbook server keeps an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const IDLE_CONNECTIONS_MAX: usize = 8;

/// Connections to one server, which are kept between requests.
///
/// It dials only that server, whatever a request's URL names: no proxy and no redirect.
#[derive(Clone)]
pub struct ConnectionPool(Client<Connector, Full<Bytes>>);

#[derive(Clone)]
struct Connector(Endpoint);

impl Connection for Box<dyn Socket> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl tower::Service<Uri> for Connector {
    type Response = TokioIo<Box<dyn Socket>>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let endpoint = self.0.clone();
        Box::pin(async move { endpoint.dial(HTTP_1).await.map(TokioIo::new) })
    }
}

impl ConnectionPool {
    pub(super) fn to(endpoint: &Endpoint) -> Self {
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(IDLE_CONNECTIONS_MAX)
            .build(Connector(endpoint.clone()));
        Self(client)
    }

    /// Sends a request, and returns once the answer's head has come.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>, BoxError> {
        Ok(self.0.request(request.map(Full::new)).await?)
    }
}
