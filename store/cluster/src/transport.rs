//! Gives `object_store` the HTTP client that the program supplies.

use std::fmt;

use http_body_util::BodyExt;
use object_store::{
    ClientOptions,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    },
};

use crate::platform::SendRequest;

#[derive(Clone)]
pub(super) struct Transport(pub SendRequest);

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        match self.0(http::Request::from_parts(head, body)).await {
            Ok(answer) => Ok(answer.map(Into::into)),
            // The kind that `object_store` always retries. Every request here is safe to repeat.
            Err(error) => Err(HttpError::new(HttpErrorKind::Request, error)),
        }
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
