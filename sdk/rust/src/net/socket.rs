//! A connection of any kind, and the path of a Unix socket.

use std::{
    fs::File,
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

use tokio::io::{AsyncRead, AsyncWrite};

use crate::files::naming;

/// What fits in a socket address on every system.
const ADDRESS_BYTES_MAX: usize = 100;

/// A connection over a Unix socket, TCP or TLS.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// A path to a Unix socket that fits a socket address, however long its folder's own path is.
pub struct SocketPath {
    path: PathBuf,
    /// The descriptor that a shortened path goes through.
    _folder: Option<File>,
}

impl SocketPath {
    /// Shortens `path` if it needs that, and the system can.
    pub fn new(path: &Path) -> io::Result<Self> {
        let needs_shortening =
            path.as_os_str().len() > ADDRESS_BYTES_MAX && cfg!(target_os = "linux");
        match path.parent().zip(path.file_name()) {
            Some((folder, name)) if needs_shortening => {
                let folder = File::open(folder).map_err(naming(folder))?;
                let path =
                    PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name);
                Ok(Self { path, _folder: Some(folder) })
            }
            _ => Ok(Self { path: path.to_owned(), _folder: None }),
        }
    }

    /// The path to bind or connect to, for as long as this value lives.
    pub fn path(&self) -> &Path {
        &self.path
    }
}
