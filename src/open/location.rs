//! Where a ledger is, and how to read from it and write to it there.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use deedbook_capture::deliver::{Destination, Target};
use deedbook_proto::{
    LedgerId, hash,
    key_file::KeyFile,
    v1::{Lookup, LookupRequest},
};
use deedbook_sdk::{
    Session, Sink, input,
    keys::{Identity, KEY_FILE_BYTES_MAX},
    net::{Address, ClientTls},
};

use super::{folder::Folder, source::Source};
use crate::{
    Error, ErrorKind, Reason, Result,
    runtime::block_on,
    ssh,
    verify::{self, Anchors, Verdict},
};

/// How long a reader waits for the spool to be delivered before it answers without it.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);

/// Where a ledger is. Nothing has been opened yet, so there may be none there.
#[derive(Clone)]
pub enum Location {
    /// A folder on this machine: a ledger's own, or that of one node of a cluster.
    Folder(PathBuf),
    /// A server, or the nodes of a cluster.
    Server(RemoteLedger),
    /// An exported bundle, which answers questions and takes no records.
    Bundle(PathBuf),
}

/// How to reach a server.
#[derive(Clone)]
pub struct RemoteLedger {
    /// One URL, or several with commas between them.
    pub url: String,
    /// Whom to trust, and how to prove who the client is.
    pub tls: ClientTls,
    /// For reading. Writing needs a key instead.
    pub token: Option<String>,
}

impl RemoteLedger {
    /// Parses the URL, and reads the TLS files.
    pub fn address(&self) -> Result<Address> {
        Address::parse(&self.url, &self.tls)
    }
}

pub(super) fn needs_ledger() -> Error {
    Error::invalid("this command needs a ledger, and a bundle only answers questions")
        .because(Reason::NeedsLedger)
}

pub(super) fn needs_folder() -> Error {
    Error::invalid("this command works on a folder, not through a server")
        .because(Reason::NeedsFolder)
}

fn state_folder() -> Option<PathBuf> {
    dirs::state_dir().or_else(dirs::data_local_dir)
}

/// Where the checkpoints of servers are remembered between commands.
fn checkpoint_folder() -> Option<PathBuf> {
    state_folder().map(|state| state.join("deedbook-checkpoints"))
}

impl Location {
    /// The ledger's folder, if it is on this machine.
    pub fn folder(&self) -> Result<Folder> {
        match self {
            Self::Folder(path) => Ok(Folder::new(path)),
            Self::Server(_) => Err(needs_folder()),
            Self::Bundle(_) => Err(needs_ledger()),
        }
    }

    /// Reads the folder for work that a bundle would serve too, whose user may have meant one.
    pub(crate) fn read_folder<T>(&self, read: impl FnOnce(&Folder) -> Result<T>) -> Result<T> {
        let folder = self.folder()?;
        read(&folder).map_err(|error| match error.kind() {
            _ if folder.path().is_file() => error.because(Reason::FolderIsAFile),
            ErrorKind::NotFound if !folder.is_shared() => error.because(Reason::NothingToRead),
            _ => error,
        })
    }

    /// Opens the ledger for questions. A bundle is checked first, which `progress` hears of.
    pub fn source(&self, progress: &dyn Fn(u64, u64)) -> Result<Source> {
        match self {
            Self::Folder(_) => self.read_folder(Source::in_folder),
            Self::Server(server) => Source::at(server.address()?, server.token.as_deref()),
            Self::Bundle(path) => Source::in_bundle(path, progress),
        }
    }

    /// Verifies the ledger. A folder is not opened first, so that damage gives a verdict.
    pub fn verify(
        &self,
        anchors: &Anchors,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Result<Verdict> {
        if let Self::Server(_) = self {
            return self.source(progress)?.verify(anchors, progress);
        }
        self.read_folder(|folder| {
            folder.require_ledger()?;
            verify::verify(folder.disk(), anchors, progress)
        })
    }

    /// Opens the ledger for writing.
    pub async fn sink(&self) -> Result<Sink> {
        match self {
            Self::Server(server) => Ok(Sink::at(&server.address()?)),
            _ => Sink::in_folder(&self.folder()?).await,
        }
    }

    /// Starts a session on `sink`. With a server, it checks that no history has been taken back.
    pub fn session_on(&self, sink: Sink, key: Identity) -> Session {
        let session = Session::new(sink, key);
        match (self, checkpoint_folder()) {
            (Self::Server(_), Some(folder)) => session.remembering(&folder),
            _ => session,
        }
    }

    /// Reads the key in a Deedbook or OpenSSH key file, or with no file the folder's admin key.
    pub async fn key(&self, path: Option<&Path>) -> Result<Identity> {
        let Some(path) = path else { return self.admin_key() };
        let text = input::read_text(path, KEY_FILE_BYTES_MAX)?;
        let in_file = |error: Error| error.at(path.display());
        if !ssh::is_private_key(&text) {
            return KeyFile::parse(&text).map(Identity::from).map_err(in_file);
        }
        // An OpenSSH key does not say which ledger it is for, so the ledger is asked.
        let secret = ssh::secret(&text).map_err(in_file)?;
        let request = LookupRequest::sign(&Lookup::default(), &secret);
        let answer = self.sink().await?.lookup(request).await?;
        let ledger = LedgerId::from_slice(&answer.ledger)
            .ok_or_else(|| Error::unavailable("the sink gave no ledger id"))?;
        let name = answer.enrolment.unwrap_or_default().name;
        Ok(KeyFile { ledger, secret, name }.into())
    }

    fn admin_key(&self) -> Result<Identity> {
        if let Self::Server(server) = self {
            server.address()?;
            return Err(Error::invalid("writing to a server needs a key").because(Reason::NeedsKey));
        }
        let folder = self.folder()?;
        folder.require_ledger()?;
        folder.admin_key()
    }

    /// Where captured records go. For a server, the spool is in the user's state folder.
    pub(crate) fn target(&self) -> Result<Target> {
        let Self::Server(server) = self else {
            let folder = self.folder()?;
            let home = folder.path().to_owned();
            return Ok(Target {
                home,
                destination: Destination::Folder(Arc::new(folder)),
                reserve: self.reserve(),
            });
        };
        let address = server.address()?;
        let state =
            state_folder().ok_or_else(|| Error::invalid("there is no home folder for a spool"))?;
        let name = hex::encode(&hash::whole_text(&address.to_string())[..8]);
        let home = state.join("deedbook-servers").join(name);
        let destination = Destination::Server { address, checkpoints: checkpoint_folder() };
        Ok(Target { home, destination, reserve: self.reserve() })
    }

    /// Where a hook's events wait while the spool cannot take them. Finding it opens no file.
    pub(crate) fn reserve(&self) -> Option<PathBuf> {
        let ledger = match self {
            Self::Folder(path) => {
                let whole: PathBuf = std::path::absolute(path).ok()?.components().collect();
                whole.display().to_string()
            }
            Self::Server(server) => server.url.clone(),
            Self::Bundle(_) => return None,
        };
        let name = hex::encode(&hash::whole_text(&ledger)[..8]);
        Some(state_folder()?.join("deedbook-reserve").join(name))
    }

    /// Delivers what waits in this machine's spool. Returns warnings of what an answer still lacks.
    pub(crate) fn catch_up(&self) -> Vec<String> {
        let Ok(target) = self.target() else { return Vec::new() };
        let spool = target.spool_path();
        let delivered = target.waiting().and_then(|waiting| match waiting {
            0 => Ok(Vec::new()),
            _ => block_on(target.deliver(None, CATCH_UP_TIMEOUT)),
        });
        let lacks_ledger = || self.folder().is_ok_and(|folder| folder.require_ledger().is_err());
        let mut warnings = match delivered {
            Ok(warnings) => warnings,
            // Opening the ledger will say more than a warning could.
            Err(_) if lacks_ledger() => Vec::new(),
            Err(cause) => {
                vec![format!("this leaves out records that wait in {}: {cause}", spool.display())]
            }
        };
        if let Ok(refused @ 1..) = target.spool().refused() {
            warnings.push(format!(
                "this leaves out {refused} file(s) of records that the ledger refused, in {}",
                spool.join("refused").display()
            ));
        }
        warnings
    }
}
