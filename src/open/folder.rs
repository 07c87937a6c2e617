//! A folder on this machine: a ledger's own, or that of one node of a cluster.

use std::{
    fs::{self, File},
    io::Write,
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
};

#[cfg(feature = "cluster")]
use deedbook_cluster::cluster_of;
use deedbook_sdk::{files, keys::Identity};
use deedbook_store::{Coordinator, Writer, WriterOptions, folder::WriterLock, ledger::Ledger};

use crate::{Error, Reason, Result};

/// A folder that holds this file is a node of a cluster, which holds the ledger.
const CLUSTER_FILE: &str = "cluster.toml";

const OWN_NAMES: [&str; 12] = [
    "FORMAT",
    "PEPPER",
    "HALTED",
    CLUSTER_FILE,
    "aside",
    "catalog",
    "index",
    "keys",
    "run",
    "segments",
    "spool",
    "witnessed",
];

/// A ledger's folder, whether it holds the ledger or is a node of the cluster that does.
#[derive(Clone, Debug)]
pub struct Folder(deedbook_store::folder::Folder);

impl Deref for Folder {
    type Target = deedbook_store::folder::Folder;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// The right to be a folder's one server. It ends when it is dropped, or its process ends.
pub(crate) struct ServerLock {
    _file: File,
}

#[cfg(feature = "cluster")]
fn join_cluster(folder: &Path) -> Result<Arc<dyn Coordinator>> {
    super::cluster::join(folder, &folder.join(CLUSTER_FILE))
}

#[cfg(not(feature = "cluster"))]
fn join_cluster(folder: &Path) -> Result<Arc<dyn Coordinator>> {
    let place = folder.display();
    Err(Error::invalid(format!("{place} is a node of a cluster, and this build has no clusters"))
        .then("build Deedbook with `--features cluster`"))
}

impl Folder {
    /// The folder at `path`, which need not exist yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        if path.join(CLUSTER_FILE).symlink_metadata().is_ok() {
            return Self(deedbook_store::folder::Folder::shared(path, join_cluster));
        }
        Self(deedbook_store::folder::Folder::local(path))
    }

    /// Creates the ledger unless there is one, and says whether it did.
    pub fn create_if_missing(&self) -> Result<bool> {
        #[cfg(feature = "cluster")]
        if let Some(cluster) = cluster_of(self)?
            && !self.has_ledger()?
        {
            return cluster.create(jiff::Timestamp::now().as_microsecond());
        }
        self.create_on_first_use()
    }

    /// Removes erased content from the ledger's files, and says whether it finished.
    pub(crate) fn finish_erasures(&self, _held: &WriterLock) -> Result<bool> {
        #[cfg(feature = "cluster")]
        if let Some(cluster) = cluster_of(self)? {
            return cluster.finish_erasures();
        }
        Writer::open(self.disk(), WriterOptions::default())?.finish_erasures()?;
        Ok(true)
    }

    /// The admin key that was made with the ledger.
    pub fn admin_key(&self) -> Result<Identity> {
        self.admin_key_file().map(Identity::from)
    }

    /// Whether a canonical path is one of the ledger's own files, or lies in one of its folders.
    pub(crate) fn owns(&self, path: &Path) -> Result<bool> {
        let root = self.path().canonicalize()?;
        Ok(OWN_NAMES.iter().any(|name| path.starts_with(root.join(name))))
    }

    /// Where the folder's server listens for this machine's own commands.
    pub(crate) fn socket_path(&self) -> PathBuf {
        self.path().join("run/serve.sock")
    }

    /// Takes the right to be the folder's one server, or says which process has it.
    pub(crate) fn server_lock(&self) -> Result<ServerLock> {
        let path = self.path().join("run/server.lock");
        let Some(mut file) = files::try_lock(&path)? else {
            let holder = fs::read_to_string(&path).unwrap_or_default();
            let place = self.path().display();
            let message = format!("another server (process {}) holds {place}", holder.trim());
            return Err(Error::invalid(message).because(Reason::FolderAlreadyServed));
        };
        // Only a courtesy to the next server, so a full disk does not stop this one.
        let _ = file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id()));
        Ok(ServerLock { _file: file })
    }
}

/// Starts a server's background work on its ledger, which goes on until the result is dropped.
pub(crate) fn start_upkeep(ledger: &Arc<Ledger>) -> Result<Box<dyn Send + Sync>> {
    #[cfg(feature = "cluster")]
    if let Some(cluster) = cluster_of(ledger.folder())? {
        return Ok(Box::new(deedbook_cluster::Keeper::start(cluster, ledger)?));
    }
    Ok(Box::new(ledger.start_upkeep()?))
}
