//! The flags that every command shares, and the ledger that they point to.

use std::{
    ffi::OsString,
    path::{self, Path, PathBuf},
};

use clap::Args;
use deedbook_capture::deliver::Target;
use deedbook_sdk::{
    Session,
    keys::Identity,
    net::{Address, ClientTls},
};
use serde::Serialize;

use super::output;
pub(super) use crate::runtime::block_on;
use crate::{
    Result,
    open::{Folder, Location, OpenOptions, Source},
    ops::Operator,
};

#[derive(Args, Default)]
pub(super) struct Context {
    /// A local ledger's folder [env: DEEDBOOK_DIR] [default: deedbook in your data folder]
    #[arg(long, global = true, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// A remote ledger, or a cluster's nodes with commas between them [env: DEEDBOOK_SERVER]
    #[arg(long, global = true, value_name = "URL")]
    server: Option<String>,
    /// Ask an exported bundle, with no ledger
    #[arg(long, global = true, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// A token for reading from a server [env: DEEDBOOK_TOKEN]
    #[arg(long, global = true)]
    token: Option<String>,
    /// Trust this authority for TLS, and not the system's [env: DEEDBOOK_CA]
    #[arg(long, global = true, value_name = "PEM")]
    ca: Option<PathBuf>,
    /// A certificate for a server that demands mutual TLS
    #[arg(long, global = true, value_name = "PEM", requires = "client_key")]
    client_cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, global = true, value_name = "PEM", requires = "client_cert")]
    client_key: Option<PathBuf>,
    /// Print JSON Lines, with every row
    #[arg(long, global = true)]
    pub json: bool,
}

impl Context {
    /// What the flags say about where the ledger is.
    pub fn options(&self) -> OpenOptions {
        let mut tls = ClientTls::default();
        tls.ca = self.ca.clone();
        tls.identity = self.client_cert.clone().zip(self.client_key.clone());
        OpenOptions {
            dir: self.dir.clone(),
            server: self.server.clone(),
            bundle: self.bundle.clone(),
            token: self.token.clone(),
            tls,
        }
    }

    pub fn location(&self) -> Result<Location> {
        self.options().location()
    }

    /// An operator on the ledger, whose warnings go to standard error.
    pub fn operator(&self) -> Result<Operator<'static>> {
        Ok(Operator::new(self.location()?, &output::warning))
    }

    /// The folder, for a command that works on nothing else.
    pub fn folder(&self) -> Result<Folder> {
        self.options().folder()
    }

    /// The server's address, unless the ledger is on this machine.
    pub fn server(&self) -> Result<Option<Address>> {
        match self.location()? {
            Location::Server(server) => server.address().map(Some),
            Location::Folder(_) | Location::Bundle(_) => Ok(None),
        }
    }

    /// Where captured records go.
    pub fn target(&self) -> Result<Target> {
        self.location()?.target()
    }

    /// Opens the ledger for questions, once this machine's spool has been delivered.
    pub fn source(&self) -> Result<Source> {
        let operator = self.operator()?;
        operator.catch_up();
        output::with_progress(|progress| operator.location().source(progress))
    }

    /// The named key, or else the folder's admin key.
    pub async fn key(&self, path: Option<&Path>) -> Result<Identity> {
        self.location()?.key(path).await
    }

    /// Opens the ledger for writing with the named key, or else the folder's admin key.
    pub async fn session(&self, key: Option<&Path>) -> Result<Session> {
        self.operator()?.session(self.key(key).await?).await
    }

    /// The flags that lead another process, in any working folder, to the same ledger.
    pub fn ledger_flags(&self) -> Result<Vec<OsString>> {
        let mut flags = Vec::new();
        let mut paths = Vec::new();
        match self.location()? {
            Location::Server(server) => {
                flags.extend(["--server".into(), server.url.into()]);
                paths.extend(server.tls.ca.map(|ca| ("--ca", ca)));
                if let Some((certificate, key)) = server.tls.identity {
                    paths.extend([("--client-cert", certificate), ("--client-key", key)]);
                }
            }
            location => paths.push(("--dir", location.folder()?.path().to_owned())),
        }
        for (flag, path) in paths {
            flags.extend([flag.into(), path::absolute(path)?.into()]);
        }
        Ok(flags)
    }

    /// Whether a flag names a ledger.
    pub fn names_ledger(&self) -> bool {
        self.dir.is_some() || self.server.is_some()
    }

    /// The ledger that these flags name, with `earlier`'s flags in place of those that were not given.
    pub fn or(&self, earlier: &Self) -> Self {
        let place = if self.names_ledger() { self } else { earlier };
        let identity = if self.client_cert.is_some() { self } else { earlier };
        Self {
            dir: place.dir.clone(),
            server: place.server.clone(),
            bundle: self.bundle.clone(),
            token: self.token.clone(),
            ca: self.ca.clone().or(earlier.ca.clone()),
            client_cert: identity.client_cert.clone(),
            client_key: identity.client_key.clone(),
            json: self.json,
        }
    }

    /// Prints a command's result: one JSON object for scripts, or a sentence for people.
    pub fn print(&self, result: &impl Serialize, sentence: impl AsRef<str>) -> Result<()> {
        if self.json { output::json(&[result]).map(drop) } else { output::line(sentence) }
    }
}
