//! What a cluster takes from the program that runs it: credentials, TLS and an HTTP client.

use std::{io, path::Path, sync::Arc};

use bytes::Bytes;
use deedbook_proto::error::{Error, Result};
use futures_util::future::BoxFuture;
use http::{Request, Response};

/// Sends one request to the object store, and reads the whole answer.
pub type SendRequest =
    Arc<dyn Fn(Request<Bytes>) -> BoxFuture<'static, io::Result<Response<Bytes>>> + Send + Sync>;

/// The program's own ways to read secrets and to connect, so that a cluster needs no second set.
pub trait Platform {
    /// The credential called `name`, such as `DEEDBOOK_S3_ACCESS_KEY`, if it was given.
    fn credential(&self, name: &str) -> Result<Option<String>>;

    /// TLS settings that trust the authority in the PEM file `ca`, or else the system's.
    fn tls(&self, ca: Option<&Path>) -> Result<rustls::ClientConfig>;

    /// A client that dials only `endpoint`: no proxy, no redirect and no metadata service.
    fn http_client(&self, endpoint: &str, ca: Option<&Path>) -> Result<SendRequest>;
}

pub(crate) fn required_credential(platform: &dyn Platform, name: &str) -> Result<String> {
    platform.credential(name)?.ok_or_else(|| {
        Error::invalid(format!("a node of a cluster needs {name}"))
            .then(format!("set it, or name a file that holds it in {name}_FILE"))
    })
}
