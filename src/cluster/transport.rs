//! HTTP for the object store, over the connections and the TLS that every other client here has.
//!
//! It dials only the configured endpoint: no proxy, no redirect and no metadata service.

use std::{fmt, sync::Arc};

use axum::http::{HeaderValue, header};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use object_store::{
    ClientOptions,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
        HttpResponse, HttpService,
    },
};
use parking_lot::Mutex;

use crate::net::Address;

const IDLE_MAX: usize = 8;

#[derive(Clone)]
pub(super) struct Transport {
    endpoint: Address,
    idle: Arc<Mutex<Vec<SendRequest<HttpRequestBody>>>>,
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.endpoint, f)
    }
}

/// Of the kind that `object_store` always retries. Every request here is safe to repeat.
fn broken(error: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Request, error)
}

impl Transport {
    pub fn to(endpoint: Address) -> Self {
        Self { endpoint, idle: Arc::default() }
    }

    async fn connection(&self) -> Result<SendRequest<HttpRequestBody>, HttpError> {
        let kept = std::iter::from_fn(|| self.idle.lock().pop()).find(|kept| !kept.is_closed());
        if let Some(kept) = kept {
            return Ok(kept);
        }
        let socket = self.endpoint.dial(b"http/1.1").await.map_err(broken)?;
        let (fresh, driver) = http1::handshake(TokioIo::new(socket)).await.map_err(broken)?;
        tokio::spawn(driver);
        Ok(fresh)
    }
}

#[tonic::async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let uri = std::mem::take(request.uri_mut());
        if let Some(host) = uri.authority() {
            let host = HeaderValue::from_str(host.as_str()).map_err(broken)?;
            request.headers_mut().entry(header::HOST).or_insert(host);
        }
        *request.uri_mut() = uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
        let mut connection = self.connection().await?;
        connection.ready().await.map_err(broken)?;
        let (head, body) = connection.send_request(request).await.map_err(broken)?.into_parts();
        let body = body.collect().await.map_err(broken)?.to_bytes();
        let mut idle = self.idle.lock();
        if idle.len() < IDLE_MAX {
            idle.push(connection);
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
