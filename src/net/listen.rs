//! Accepting connections, within limits, and draining them.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{extract::Request, response::Response};
use deedbook_sdk::net::Socket;
use hyper::body::Incoming;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
use tokio::{
    net::{TcpListener, UnixListener},
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::ServerTls;
use crate::{Error, Reason, Result};

/// For a handshake, a connection's first request, and each HTTP/1.1 request's head.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const STREAMS_PER_CONNECTION: u32 = 128;

pub(crate) enum Listener {
    Network(TcpListener, Option<TlsAcceptor>),
    Socket(UnixListener),
}

/// Answers the requests of one connection.
pub(crate) trait Accepted: Send + Sync + 'static {
    fn answer(
        &self,
        request: Request<Incoming>,
    ) -> impl Future<Output = Response> + Send + use<Self>;
}

/// Returns the listener and its URL.
pub(crate) async fn bind(
    address: SocketAddr,
    tls: Option<&ServerTls>,
    allows_plain: bool,
) -> Result<(Listener, String)> {
    if tls.is_none() && !allows_plain && !address.ip().to_canonical().is_loopback() {
        return Err(Error::invalid(format!("{address} is beyond loopback, and there is no TLS"))
            .because(Reason::ExposedWithoutTls));
    }
    let acceptor = tls.map(ServerTls::config).transpose()?.map(TlsAcceptor::from);
    let listener = TcpListener::bind(address).await.map_err(|error| {
        Error::unavailable(format!("cannot listen on {address}: {error}"))
            .because(Reason::CannotListen)
            .with_source(error)
    })?;
    let url = format!("http{}://{}", if tls.is_some() { "s" } else { "" }, listener.local_addr()?);
    Ok((Listener::Network(listener, acceptor), url))
}

impl Listener {
    async fn accept(&self) -> io::Result<(Box<dyn Socket>, Option<TlsAcceptor>)> {
        match self {
            Self::Socket(listener) => Ok((Box::new(listener.accept().await?.0), None)),
            Self::Network(listener, tls) => {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                Ok((Box::new(stream), tls.clone()))
            }
        }
    }
}

/// Serves until `stop` changes, then lets requests in hand finish.
pub(crate) async fn accept_until<A: Accepted>(
    listener: Listener,
    connections_max: usize,
    mut stop: watch::Receiver<bool>,
    accepted: impl Fn() -> A,
) {
    let places = Arc::new(Semaphore::new(connections_max));
    let mut connections = JoinSet::new();
    let stop_for_connections = stop.clone();
    loop {
        tokio::select! {
            _ = stop.changed() => break,
            Some(_) = connections.join_next() => {}
            next = listener.accept() => match (next, places.clone().try_acquire_owned()) {
                (Ok((socket, tls)), Ok(place)) => {
                    connections.spawn(serve(socket, tls, accepted(), stop_for_connections.clone(), place));
                }
                // Closing at once tells the client to try again, where waiting would tell it nothing.
                (Ok(_), Err(_)) => {}
                (Err(error), _) => {
                    tracing::warn!(%error, "could not accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            },
        }
    }
    drop(listener);
    let _ =
        timeout(DRAIN_TIMEOUT, async { while connections.join_next().await.is_some() {} }).await;
}

async fn serve(
    mut socket: Box<dyn Socket>,
    tls: Option<TlsAcceptor>,
    accepted: impl Accepted,
    mut stop: watch::Receiver<bool>,
    _place: OwnedSemaphorePermit,
) {
    if let Some(tls) = tls {
        let Ok(Ok(secured)) = timeout(GREETING_TIMEOUT, tls.accept(socket)).await else { return };
        socket = Box::new(secured);
    }
    let has_asked = Arc::new(AtomicBool::new(false));
    let asking = has_asked.clone();
    let service = hyper::service::service_fn(move |request| {
        asking.store(true, Relaxed);
        let answer = accepted.answer(request);
        async { Ok::<_, Infallible>(answer.await) }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(GREETING_TIMEOUT)
        .max_buf_size(1 << 17);
    builder
        .http2()
        .timer(TokioTimer::new())
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .max_frame_size(1 << 18)
        .keep_alive_interval(Duration::from_secs(30));
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(socket), service));
    let silence = async {
        sleep(GREETING_TIMEOUT).await;
        if has_asked.load(Relaxed) {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        _ = connection.as_mut() => {}
        () = silence => {}
        _ = stop.changed() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
