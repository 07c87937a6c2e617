//! Connections, over a Unix socket, TCP or TLS, and the errors that cross them.

mod dial;
mod failover;
mod http;
mod listen;
pub(crate) mod status;
mod tls;

pub use dial::Address;
pub(crate) use http::HttpClient;
pub(crate) use listen::{Accepted, Listener, accept_until, bind};
pub use tls::{ClientTls, ServerTls};
use tokio::io::{AsyncRead, AsyncWrite};

pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}
