//! The one place that picks a folder, a cluster, a server or a bundle.
//!
//! [`OpenOptions`] is what a user named, and gives a [`Location`]. From there, answers come from a
//! [`Source`] and records go to a sink. A [`Folder`] is a ledger's own, or a node's of a cluster.

#[cfg(feature = "cluster")]
mod cluster;
mod folder;
mod location;
mod own_keys;
mod sink;
mod source;
mod waiters;
mod yielding;

use std::{env, ffi::OsString, path::PathBuf};

use deedbook_sdk::net::ClientTls;
pub use folder::Folder;
pub(crate) use folder::{ServerLock, start_upkeep};
pub use location::{Location, RemoteLedger};
pub(crate) use own_keys::own_key;
pub(crate) use sink::sink_of;
pub use source::Source;

use crate::{Error, Reason, Result};

/// What a user said about where the ledger is. The environment fills in what is left unsaid.
#[derive(Clone, Default)]
pub struct OpenOptions {
    /// A folder. The default is `DEEDBOOK_DIR`, or else `deedbook` in the user's data folder.
    pub dir: Option<PathBuf>,
    /// A server's URL, or several with commas between them. The default is `DEEDBOOK_SERVER`.
    pub server: Option<String>,
    /// An exported bundle.
    pub bundle: Option<PathBuf>,
    /// A token for reading from the server. The default is `DEEDBOOK_TOKEN`.
    pub token: Option<String>,
    /// How to connect over TLS. The default authority is `DEEDBOOK_CA`.
    pub tls: ClientTls,
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn text_variable(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_string_lossy().into_owned())
}

impl OpenOptions {
    /// Picks the ledger. A bundle comes first. Otherwise what was named beats the environment, and
    /// of two alike the server wins.
    pub fn location(&self) -> Result<Location> {
        if let Some(path) = &self.bundle {
            return Ok(Location::Bundle(path.clone()));
        }
        let url = match (&self.server, &self.dir) {
            (Some(url), _) => Some(url.clone()),
            (None, Some(_)) => None,
            (None, None) => text_variable("DEEDBOOK_SERVER"),
        };
        let Some(url) = url else {
            return Ok(Location::Folder(self.folder_path()?));
        };
        let token = self.token.clone().or_else(|| text_variable("DEEDBOOK_TOKEN"));
        Ok(Location::Server(RemoteLedger { url, tls: self.tls(), token }))
    }

    /// Picks the folder for work that only its own machine can do, such as a backup.
    ///
    /// `DEEDBOOK_SERVER` is ignored, as it is often set on the server's machine too.
    pub fn folder(&self) -> Result<Folder> {
        if self.bundle.is_some() {
            return Err(location::needs_ledger());
        }
        if self.server.is_some() {
            return Err(location::needs_folder());
        }
        Ok(Folder::new(self.folder_path()?))
    }

    /// How to connect to servers and witnesses.
    pub fn tls(&self) -> ClientTls {
        let mut tls = self.tls.clone();
        tls.ca = tls.ca.or_else(|| variable("DEEDBOOK_CA").map(PathBuf::from));
        tls
    }

    fn folder_path(&self) -> Result<PathBuf> {
        let named = self.dir.clone().or_else(|| variable("DEEDBOOK_DIR").map(PathBuf::from));
        named
            .or_else(|| dirs::data_dir().map(|data| data.join("deedbook")))
            .ok_or_else(|| Error::invalid("there is no home folder").because(Reason::NoHomeFolder))
    }
}
pub use yielding::ClosingLedger;
pub(crate) use yielding::{HeldLedger, yielding_sink};
