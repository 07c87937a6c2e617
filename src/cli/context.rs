//! The flags that every command shares, and the ledger that they point to.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use clap::Args;
use deedbook_capture::deliver::{Destination, Target};
use deedbook_proto::{
    LedgerId, hash,
    key_file::KeyFile,
    stream::Draft,
    v1::{Lookup, LookupRequest},
};
use deedbook_sdk::{
    Session, Sink, input,
    keys::{Identity, KEY_FILE_BYTES_MAX},
    net::{Address, ClientTls},
};

use super::output;
use crate::{
    Error, ErrorKind, Result,
    open::{Folder, Source},
    ops::admin::{self, Stored},
    ssh,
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
    pub bundle: Option<PathBuf>,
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

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn text_variable(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_string_lossy().into_owned())
}

fn state_folder() -> Option<PathBuf> {
    dirs::state_dir().or_else(dirs::data_local_dir)
}

pub(super) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// Returns the first record's index.
pub(super) async fn store_in(
    mut session: Session,
    drafts: impl IntoIterator<Item = Draft>,
) -> Result<u64> {
    let stored = admin::store(&mut session, drafts).await;
    output::notes("warning", &session.take_notices());
    let Stored { index, is_late } = stored?;
    if is_late {
        output::note("warning: the key has expired, so this can count only against the agent");
    }
    Ok(index)
}

impl Context {
    /// Signs records with the named key, or else the admin's, and returns the first one's index.
    pub fn store(
        &self,
        key: Option<&Path>,
        drafts: impl IntoIterator<Item = Draft>,
    ) -> Result<u64> {
        self.store_as(block_on(self.key(key))?, drafts)
    }

    /// For a command that asks first, and so reads its key before it does.
    pub fn store_as(&self, key: Identity, drafts: impl IntoIterator<Item = Draft>) -> Result<u64> {
        block_on(async { store_in(self.session_on(self.sink().await?, key), drafts).await })
    }

    pub fn tls(&self) -> ClientTls {
        let ca = self.ca.clone().or_else(|| variable("DEEDBOOK_CA").map(PathBuf::from));
        let mut tls = ClientTls::default();
        tls.ca = ca;
        tls.identity = self.client_cert.clone().zip(self.client_key.clone());
        tls
    }

    /// A flag beats a variable, and of two alike the server wins.
    fn url(&self) -> Option<String> {
        if self.bundle.is_some() {
            return None;
        }
        self.server
            .clone()
            .or_else(|| text_variable("DEEDBOOK_SERVER").filter(|_| self.dir.is_none()))
    }

    pub fn server(&self) -> Result<Option<Address>> {
        self.url().map(|url| Address::parse(&url, &self.tls())).transpose()
    }

    pub fn folder(&self) -> Result<Folder> {
        if self.bundle.is_some() {
            return Err(Error::invalid(
                "this command needs a ledger, and a bundle only answers questions",
            )
            .then("leave out --bundle"));
        }
        if self.server.is_some() {
            return Err(Error::invalid("this command works on a folder, not through a server")
                .then("run it on the server's machine, with --dir"));
        }
        let named = self.dir.clone().or_else(|| variable("DEEDBOOK_DIR").map(PathBuf::from));
        let path = named.or_else(|| dirs::data_dir().map(|data| data.join("deedbook")));
        path.map(Folder::new).ok_or_else(|| {
            Error::invalid("there is no home folder").then("name a folder with --dir")
        })
    }

    /// For a command that a bundle would serve too, whose user may have meant one.
    pub fn read_folder<T>(&self, read: impl FnOnce(&Folder) -> Result<T>) -> Result<T> {
        let folder = self.folder()?;
        read(&folder).map_err(|error| match error.kind() {
            _ if folder.path().is_file() => error.then("name an exported bundle with --bundle FILE"),
            ErrorKind::NotFound if !folder.is_shared() => error.then(
                "start one with `deedbook import PATH` or `deedbook init`, name another folder with --dir, or read an exported bundle with --bundle FILE",
            ),
            _ => error,
        })
    }

    /// Where captured records go. For a server, the spool is in the user's state folder.
    pub fn target(&self) -> Result<Target> {
        let Some(server) = self.server()? else {
            let folder = self.folder()?;
            let home = folder.path().to_owned();
            return Ok(Target { home, destination: Destination::Folder(Arc::new(folder)) });
        };
        let state =
            state_folder().ok_or_else(|| Error::invalid("there is no home folder for a spool"))?;
        let name = hex::encode(&hash::whole_text(&server.to_string())[..8]);
        let home = state.join("deedbook-servers").join(name);
        let destination = Destination::Server { address: server, checkpoints: self.memory() };
        Ok(Target { home, destination })
    }

    /// The flags that lead another process, in any working folder, to the same ledger.
    pub fn ledger_flags(&self) -> Result<Vec<OsString>> {
        let (mut flags, mut paths) = (Vec::new(), Vec::new());
        match self.url() {
            Some(url) => {
                let ClientTls { ca, identity, .. } = self.tls();
                let (certificate, key) = identity.unzip();
                flags.extend(["--server".into(), url.into()]);
                paths.extend([("--ca", ca), ("--client-cert", certificate), ("--client-key", key)]);
            }
            None => paths.push(("--dir", Some(self.folder()?.path().to_owned()))),
        }
        for (flag, path) in paths.into_iter().filter_map(|(flag, path)| Some((flag, path?))) {
            flags.extend([flag.into(), std::path::absolute(path)?.into()]);
        }
        Ok(flags)
    }

    pub fn source(&self) -> Result<Source> {
        if let Some(path) = &self.bundle {
            return output::with_progress(|progress| Source::in_bundle(path, progress));
        }
        self.catch_up();
        match self.server()? {
            Some(address) => Source::at(
                address,
                self.token.clone().or_else(|| text_variable("DEEDBOOK_TOKEN")).as_deref(),
            ),
            None => self.read_folder(Source::in_folder),
        }
    }

    pub async fn sink(&self) -> Result<Sink> {
        match self.server()? {
            Some(address) => Ok(Sink::at(&address)),
            None => Sink::in_folder(&self.folder()?).await,
        }
    }

    /// The named key, or else the folder's admin key.
    pub async fn key(&self, path: Option<&Path>) -> Result<Identity> {
        let Some(path) = path else {
            if self.server()?.is_some() {
                return Err(Error::invalid("writing to a server needs a key")
                    .then("name one with --key FILE, or name the ledger's folder with --dir"));
            }
            let folder = self.folder()?;
            return folder.require_ledger().and_then(|()| folder.admin_key());
        };
        let (text, at) =
            (input::read_text(path, KEY_FILE_BYTES_MAX)?, |error: Error| error.at(path.display()));
        if !ssh::is_private_key(&text) {
            return KeyFile::parse(&text).map(Identity::from).map_err(at);
        }
        // An OpenSSH key does not say which ledger it is for, so the ledger is asked.
        let secret = ssh::secret(&text).map_err(at)?;
        let answer =
            self.sink().await?.lookup(LookupRequest::sign(&Lookup::default(), &secret)).await?;
        let ledger = LedgerId::from_slice(&answer.ledger)
            .ok_or_else(|| Error::unavailable("the sink gave no ledger id"))?;
        Ok(KeyFile { ledger, secret, name: answer.enrolment.unwrap_or_default().name }.into())
    }

    /// A server's checkpoints are remembered between commands. A folder is its own memory.
    fn memory(&self) -> Option<PathBuf> {
        self.url().and_then(|_| state_folder()).map(|state| state.join("deedbook-checkpoints"))
    }

    pub fn session_on(&self, sink: Sink, key: Identity) -> Session {
        self.memory().iter().fold(Session::new(sink, key), |session, at| session.remembering(at))
    }

    pub async fn session(&self, key: Option<&Path>) -> Result<Session> {
        let key = self.key(key).await?;
        Ok(self.session_on(self.sink().await?, key))
    }
}
