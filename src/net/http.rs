//! A small HTTP/1.1 client that keeps its connection.

use std::{io, time::Duration};

use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode, header};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;

use super::{Address, failover, status};
use crate::{Error, Result};

const ERROR_BYTES_MAX: usize = 1 << 20;

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct HttpClient {
    /// If these are several, `address` is the one in use.
    nodes: Address,
    address: Address,
    authorization: Option<HeaderValue>,
    connection: Option<SendRequest<Full<Bytes>>>,
    pub timeout: Duration,
    pub answer_bytes_max: usize,
}

impl HttpClient {
    /// For short answers, as from a witness.
    pub fn new(address: Address) -> Self {
        let timeout = Duration::from_secs(5);
        Self {
            nodes: address.clone(),
            address,
            authorization: None,
            connection: None,
            timeout,
            answer_bytes_max: 1 << 20,
        }
    }

    pub fn with_token(self, token: &str) -> Result<Self> {
        let value = HeaderValue::from_str(&format!("Bearer {}", token.trim()));
        let value =
            value.map_err(|_| Error::invalid("the token holds a character that no token has"))?;
        Ok(Self { authorization: Some(value), ..self })
    }

    fn request(&self, method: Method, path: &str, body: String) -> Result<Request<Full<Bytes>>> {
        let (authority, prefix) = self.address.authority_and_prefix();
        let mut request = Request::builder().method(method).uri(format!("{prefix}{path}"));
        request = request.header(header::HOST, authority);
        if let Some(value) = &self.authorization {
            request = request.header(header::AUTHORIZATION, value);
        }
        request.body(Full::from(body)).map_err(Error::invalid)
    }

    async fn connect(&self) -> Result<SendRequest<Full<Bytes>>, Failure> {
        let socket = self.address.dial(b"http/1.1").await?;
        let (fresh, driver) = http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(driver);
        Ok(fresh)
    }

    async fn in_time<T>(&self, step: impl Future<Output = Result<T, Failure>>) -> Result<T> {
        let outcome = tokio::time::timeout(self.timeout, step).await;
        outcome
            .unwrap_or_else(|_| Err("timed out".into()))
            .map_err(|it| self.address.unreachable(it))
    }

    /// A GET of any length, sent only once. The timeout is for each wait, not for the whole.
    pub async fn download(
        &mut self,
        path: &str,
        mut keep: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<HeaderMap> {
        self.choose().await;
        let request = self.request(Method::GET, path, String::new())?;
        let mut connection = self.in_time(self.connect()).await?;
        let answer = self.in_time(async { Ok(connection.send_request(request).await?) }).await?;
        let (head, mut body) = answer.into_parts();
        if !head.status.is_success() {
            let body = self.in_time(Limited::new(body, ERROR_BYTES_MAX).collect()).await?;
            return Err(status::from_http(head.status, &body.to_bytes()));
        }
        let broken_off = |error: Error| {
            error.at("the answer was broken off").then("see the server's log, and try again")
        };
        while let Some(frame) =
            self.in_time(async { Ok(body.frame().await.transpose()?) }).await.map_err(broken_off)?
        {
            frame.data_ref().map(|chunk| keep(chunk)).transpose()?;
        }
        Ok(head.headers)
    }

    pub async fn send(
        &mut self,
        method: Method,
        path: &str,
        body: String,
    ) -> Result<(StatusCode, Bytes)> {
        if !self.address.is_several() {
            let answer = self.send_once(method.clone(), path, body.clone()).await;
            let is_served =
                answer.as_ref().is_ok_and(|(status, _)| *status != StatusCode::SERVICE_UNAVAILABLE);
            if is_served || !self.nodes.is_several() {
                return answer;
            }
        }
        self.choose().await;
        self.send_once(method, path, body).await
    }

    async fn choose(&mut self) {
        (self.address, self.connection) = (self.nodes.choose().await, None);
    }

    async fn send_once(
        &mut self,
        method: Method,
        path: &str,
        body: String,
    ) -> Result<(StatusCode, Bytes)> {
        let request = self.request(method, path, body)?;
        let (silence, has_others) =
            (failover::silence(self.address.clone()), self.nodes.is_several());
        let answer = tokio::select! {
            answer = tokio::time::timeout(self.timeout, self.exchange(request)) => answer.ok(),
            () = silence, if has_others => None,
        };
        answer.unwrap_or_else(|| Err("timed out".into())).map_err(|it| self.address.unreachable(it))
    }

    async fn exchange(
        &mut self,
        request: Request<Full<Bytes>>,
    ) -> Result<(StatusCode, Bytes), Failure> {
        // The server may have closed a kept connection. Every request here is safe to repeat.
        if let Some(kept) = self.connection.take()
            && let Ok(answer) = self.exchange_on(kept, request.clone()).await
        {
            return Ok(answer);
        }
        let fresh = self.connect().await?;
        self.exchange_on(fresh, request).await
    }

    async fn exchange_on(
        &mut self,
        mut connection: SendRequest<Full<Bytes>>,
        request: Request<Full<Bytes>>,
    ) -> Result<(StatusCode, Bytes), Failure> {
        connection.ready().await?;
        let (head, body) = connection.send_request(request).await?.into_parts();
        let body = Limited::new(body, self.answer_bytes_max).collect().await?.to_bytes();
        self.connection = Some(connection);
        Ok((head.status, body))
    }
}
