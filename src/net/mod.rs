//! Where a server is, and the TLS settings of both ends.

mod http_error;
mod listen;
mod places;
mod tls;

pub use deedbook_sdk::net::{Address, ClientTls};
pub(crate) use http_error::{HttpError, HttpResult};
pub(crate) use listen::{Accepted, Listener, accept_counting_shed, accept_until, bind};
pub use tls::ServerTls;
