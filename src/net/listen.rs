//! Accepting connections, within limits, and draining them.

use std::{
    collections::HashMap,
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use axum::{body::Body, extract::Request, response::Response};
use deedbook_sdk::net::Socket;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
use prometheus_client::metrics::counter::Counter;
use tokio::{
    net::{TcpListener, UnixListener},
    sync::watch,
    task::{self, AbortHandle, JoinError, JoinSet},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::{
    ServerTls,
    places::{Activity, Client, OpenRequest, give_way},
};
use crate::{Error, Reason, Result};

/// For a handshake, a connection's first request, and each HTTP/1.1 request's head.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// So that a flood of connections does not flood the log.
const SHEDDING_LOGGED_EVERY: Duration = Duration::from_secs(10);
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

struct Arrival {
    socket: Box<dyn Socket>,
    tls: Option<TlsAcceptor>,
    client: Client,
}

impl Listener {
    async fn accept(&self) -> io::Result<Arrival> {
        match self {
            Self::Socket(listener) => {
                let (stream, _) = listener.accept().await?;
                Ok(Arrival { socket: Box::new(stream), tls: None, client: Client::Local })
            }
            Self::Network(listener, tls) => {
                let (stream, peer) = listener.accept().await?;
                stream.set_nodelay(true)?;
                let client = Client::at(peer.ip());
                Ok(Arrival { socket: Box::new(stream), tls: tls.clone(), client })
            }
        }
    }
}

/// The connections that a listener holds.
struct Connections {
    tasks: JoinSet<()>,
    held: HashMap<task::Id, Held>,
    limit: usize,
    logged_shedding_at: Option<Instant>,
}

struct Held {
    client: Client,
    activity: Arc<Activity>,
    task: AbortHandle,
}

impl Connections {
    /// Closes the connection that must give way to `newcomer`, and says whether there was one.
    fn make_room_for(&mut self, newcomer: Client) -> bool {
        let now = Instant::now();
        let held = self.held.iter().map(|(id, held)| (*id, held.client, &*held.activity));
        let closed = give_way(held, newcomer, now).and_then(|id| self.held.remove(&id));
        if self.logged_shedding_at.is_none_or(|then| now - then >= SHEDDING_LOGGED_EVERY) {
            self.logged_shedding_at = Some(now);
            let client = closed.as_ref().map_or(newcomer, |closed| closed.client);
            tracing::warn!(%client, limit = self.limit, "shedding connections, as all are in use");
        }
        let Some(closed) = closed else { return false };
        closed.task.abort();
        true
    }

    fn forget(&mut self, ended: Result<(task::Id, ()), JoinError>) {
        self.held.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
    }
}

/// Serves until `stop` changes, then lets requests in hand finish.
pub(crate) async fn accept_until<A: Accepted>(
    listener: Listener,
    connections_max: usize,
    stop: watch::Receiver<bool>,
    accepted: impl Fn() -> A,
) {
    accept_counting_shed(listener, connections_max, Counter::default(), stop, accepted).await;
}

/// As [`accept_until`]. `shed` counts the connections that are closed for lack of room.
pub(crate) async fn accept_counting_shed<A: Accepted>(
    listener: Listener,
    limit: usize,
    shed: Counter,
    mut stop: watch::Receiver<bool>,
    accepted: impl Fn() -> A,
) {
    let mut connections = Connections {
        tasks: JoinSet::new(),
        held: HashMap::new(),
        limit,
        logged_shedding_at: None,
    };
    let stop_for_connections = stop.clone();
    loop {
        let arrival = tokio::select! {
            // In this order, so that the place of a connection that has ended is free.
            biased;
            _ = stop.changed() => break,
            Some(ended) = connections.tasks.join_next_with_id() => {
                connections.forget(ended);
                continue;
            }
            arrival = listener.accept() => arrival,
        };
        let arrival = match arrival {
            Ok(arrival) => arrival,
            Err(error) => {
                tracing::warn!(%error, "could not accept a connection");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let client = arrival.client;
        if connections.held.len() >= limit {
            shed.inc();
            if !connections.make_room_for(client) {
                // Closing at once tells the client to try again. Waiting would tell it nothing.
                continue;
            }
        }
        let activity = Activity::new(Instant::now());
        let serving = serve(arrival, accepted(), activity.clone(), stop_for_connections.clone());
        let task = connections.tasks.spawn(serving);
        connections.held.insert(task.id(), Held { client, activity, task });
    }
    drop(listener);
    let drain = async { while connections.tasks.join_next().await.is_some() {} };
    let _ = timeout(DRAIN_TIMEOUT, drain).await;
}

async fn serve(
    arrival: Arrival,
    accepted: impl Accepted,
    activity: Arc<Activity>,
    mut stop: watch::Receiver<bool>,
) {
    let Arrival { mut socket, tls, .. } = arrival;
    if let Some(tls) = tls {
        let Ok(Ok(secured)) = timeout(GREETING_TIMEOUT, tls.accept(socket)).await else { return };
        socket = Box::new(secured);
    }
    let has_asked = Arc::new(AtomicBool::new(false));
    let asking = has_asked.clone();
    let service = hyper::service::service_fn(move |request| {
        asking.store(true, Relaxed);
        let open = activity.start_request();
        let answer = accepted.answer(request);
        async { Ok::<_, Infallible>(answer.await.map(|body| open_while_sending(body, open))) }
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

/// Keeps a request open until its answer's body is sent, which for a stream may take long.
fn open_while_sending(body: Body, open: OpenRequest) -> Body {
    // Unlike `map_frame`, this keeps the body's length known.
    Body::new(body.map_err(move |error| {
        let _held_by_this_closure = &open;
        error
    }))
}
