//! Reaching a server, over a Unix socket, TCP or TLS.

mod address;
mod endpoint;
mod failover;
mod http;
pub mod pem;
mod pool;
mod socket;
mod tls;

pub use address::Address;
pub use http::HttpClient;
pub use pool::ConnectionPool;
pub use socket::{Socket, SocketPath};
pub use tls::ClientTls;
