//! Asking a Deedbook server or a witness over HTTP, with timeouts and failover.

use std::{io, time::Duration};

use bytes::Bytes;
use deedbook_proto::error::{Error, ErrorBody, Result};
use http_body_util::{BodyExt, Limited};
use hyper::{HeaderMap, Method, Request, StatusCode, header, header::HeaderValue};

use super::{address::Address, endpoint::BoxError, failover, pool::ConnectionPool};

const SHORT_ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const SHORT_ANSWER_BYTES_MAX: usize = 1 << 20;

/// A client for requests that are safe to repeat.
pub struct HttpClient {
    address: Address,
    server: Option<Server>,
    authorization: Option<HeaderValue>,
    timeout: Duration,
    answer_bytes_max: usize,
}

/// The server in use.
#[derive(Clone)]
struct Server {
    address: Address,
    connections: ConnectionPool,
}

/// The error that a Deedbook server means by an answer that is no success.
fn error_in(status: StatusCode, body: &[u8]) -> Error {
    match serde_json::from_slice::<ErrorBody>(body) {
        Ok(body) => body.into(),
        Err(_) => {
            Error::unavailable(format!("the server answered {status}, and not as Deedbook does"))
        }
    }
}

impl HttpClient {
    /// A client for short answers, as from a witness.
    pub fn new(address: Address) -> Self {
        Self {
            address,
            server: None,
            authorization: None,
            timeout: SHORT_ANSWER_TIMEOUT,
            answer_bytes_max: SHORT_ANSWER_BYTES_MAX,
        }
    }

    /// Takes answers of any length, and waits up to `timeout` for each.
    pub fn for_long_answers(self, timeout: Duration) -> Self {
        Self { timeout, answer_bytes_max: usize::MAX, ..self }
    }

    /// Sends a bearer token with each request.
    pub fn with_token(self, token: &str) -> Result<Self> {
        let value = HeaderValue::from_str(&format!("Bearer {}", token.trim()))
            .map_err(|_| Error::invalid("the token holds a character that no token has"))?;
        Ok(Self { authorization: Some(value), ..self })
    }

    /// Returns the body of a successful answer, or the error that a Deedbook server sent.
    pub async fn ask(&mut self, method: Method, route: &str, body: String) -> Result<Bytes> {
        let (status, body) = self.send(method, route, body).await?;
        if status.is_success() { Ok(body) } else { Err(error_in(status, &body)) }
    }

    /// Returns an answer of any status. If one node of a cluster cannot serve it, another is tried.
    pub async fn send(
        &mut self,
        method: Method,
        route: &str,
        body: String,
    ) -> Result<(StatusCode, Bytes)> {
        let body = Bytes::from(body);
        if let Some(server) = &self.server {
            let answer = self.exchange(server, method.clone(), route, body.clone()).await;
            let is_served =
                matches!(answer, Ok((status, _)) if status != StatusCode::SERVICE_UNAVAILABLE);
            if is_served || !self.address.is_cluster() {
                return answer;
            }
        }
        let server = self.choose_server().await;
        self.exchange(&server, method, route, body).await
    }

    /// Hands a GET's answer to `keep` piece by piece, and returns its headers. The request is sent
    /// only once. The timeout is for each wait, not for the whole.
    pub async fn download(
        &mut self,
        route: &str,
        mut keep: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<HeaderMap> {
        let server = self.choose_server().await;
        let request = self.request(&server, Method::GET, route, Bytes::new())?;
        let answer = self.in_time(&server, server.connections.send(request)).await?;
        let (head, mut body) = answer.into_parts();
        if !head.status.is_success() {
            let body = Limited::new(body, SHORT_ANSWER_BYTES_MAX).collect();
            return Err(error_in(head.status, &self.in_time(&server, body).await?.to_bytes()));
        }
        loop {
            let next_frame = async { Ok(body.frame().await.transpose()?) };
            let frame = self.in_time(&server, next_frame).await.map_err(|error| {
                Error::unavailable_from(error)
                    .at("the answer was broken off")
                    .then("see the server's log, and try again")
            })?;
            let Some(frame) = frame else { return Ok(head.headers) };
            if let Some(piece) = frame.data_ref() {
                keep(piece)?;
            }
        }
    }

    async fn choose_server(&mut self) -> Server {
        let address = self.address.choose().await;
        let server = Server { connections: address.connection_pool(), address };
        self.server.insert(server).clone()
    }

    fn request(
        &self,
        server: &Server,
        method: Method,
        route: &str,
        body: Bytes,
    ) -> Result<Request<Bytes>> {
        let url = server.address.endpoint().url_of(route);
        let mut request = Request::builder().method(method).uri(url);
        if let Some(value) = &self.authorization {
            request = request.header(header::AUTHORIZATION, value);
        }
        request.body(body).map_err(Error::invalid_from)
    }

    async fn exchange(
        &self,
        server: &Server,
        method: Method,
        route: &str,
        body: Bytes,
    ) -> Result<(StatusCode, Bytes)> {
        let request = self.request(server, method, route, body)?;
        let answer = async {
            let answer = match server.connections.send(request.clone()).await {
                Ok(answer) => answer,
                // The server may have closed a kept connection just as the request went out.
                Err(_) => server.connections.send(request).await?,
            };
            let status = answer.status();
            let body = Limited::new(answer.into_body(), self.answer_bytes_max).collect().await?;
            Ok((status, body.to_bytes()))
        };
        tokio::select! {
            answer = self.in_time(server, answer) => answer,
            () = failover::until_silent(server.address.endpoint()), if self.address.is_cluster() => {
                Err(server.address.unreachable(io::Error::from(io::ErrorKind::TimedOut).into()))
            }
        }
    }

    async fn in_time<T>(
        &self,
        server: &Server,
        step: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T> {
        let outcome = match tokio::time::timeout(self.timeout, step).await {
            Ok(outcome) => outcome,
            Err(elapsed) => Err(io::Error::from(elapsed).into()),
        };
        outcome.map_err(|cause| server.address.unreachable(cause))
    }
}
