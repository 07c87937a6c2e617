//! A ledger's folder on this machine: its locks, its socket and its own keys.

use std::{
    fs::{self, File, OpenOptions, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use crate::{
    Error, ErrorKind, Result, clock,
    cluster::Cluster,
    input,
    keys::Identity,
    store::{self, Disk, History, LocalDisk, create_private_folder, naming, secrets},
};

/// A folder that holds this file is a node of a cluster, which holds the ledger.
pub(crate) const CLUSTER_FILE: &str = "cluster.toml";

#[derive(Clone)]
pub struct Folder {
    path: PathBuf,
    cluster: Arc<OnceLock<Result<Option<Arc<Cluster>>>>>,
}

impl std::fmt::Debug for Folder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Folder").field(&self.path).finish()
    }
}

/// Held until it is dropped, or its process ends in any way.
#[doc(hidden)]
pub struct Lock(File);

/// A path to the server's socket that fits a socket address, however long the folder's own is.
pub(crate) struct SocketPath {
    pub path: PathBuf,
    _folder: Option<File>,
}

impl Folder {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), cluster: Arc::default() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The cluster that this folder is a node of, if it is one.
    #[doc(hidden)]
    pub fn cluster(&self) -> Result<Option<&Arc<Cluster>>> {
        let open = || self.is_node().then(|| Cluster::of_node(&self.path)).transpose();
        self.cluster.get_or_init(open).as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    pub(crate) fn is_node(&self) -> bool {
        self.path.join(CLUSTER_FILE).symlink_metadata().is_ok()
    }

    /// A cluster's files are as of the last [`Folder::has_ledger`], or later.
    #[doc(hidden)]
    pub fn disk(&self) -> Arc<dyn Disk> {
        if let Ok(Some(cluster)) = self.cluster() {
            return cluster.disk();
        }
        LocalDisk::at(&self.path)
    }

    pub fn has_ledger(&self) -> Result<bool> {
        self.cluster()?.map(|cluster| cluster.pull()).transpose()?;
        let exists = store::exists(&*self.disk()).map_err(|error| match error.kind() {
            io::ErrorKind::NotADirectory => {
                Error::invalid(format!("{} is not a folder", self.path.display()))
            }
            _ => error.into(),
        })?;
        // Every command asks this before it takes a lock or spools, so a newer folder stays as it is.
        store::check_format(&*self.disk()).map(|()| exists)
    }

    pub fn require_ledger(&self) -> Result<()> {
        if self.has_ledger()? {
            return Ok(());
        }
        if self.is_node() {
            let what = format!("the cluster of {} has no ledger", self.path.display());
            return Err(Error::new(ErrorKind::NotFound, what)
                .then("create one with `deedbook init`, or move one in with `deedbook migrate`"));
        }
        Err(Error::new(
            ErrorKind::NotFound,
            format!("there is no ledger in {}", self.path.display()),
        )
        .then(
            "start one with `deedbook import PATH`, or an empty one with `deedbook init`, or name \
             another folder with --dir",
        ))
    }

    /// The ledger as it is now. This needs no lock and no write access.
    #[doc(hidden)]
    pub fn history(&self) -> Result<History> {
        self.require_ledger()?;
        History::open(self.disk())
    }

    /// Creates the ledger unless there is one, and says whether it did.
    pub fn create_if_missing(&self) -> Result<bool> {
        if self.has_ledger()? {
            return Ok(false);
        }
        if let Some(cluster) = self.cluster()? {
            return cluster.create(clock::now());
        }
        self.make_private()?;
        let _creating = self.wait_for_lock("create.lock")?;
        if self.has_ledger()? {
            return Ok(false);
        }
        store::create(&*self.disk(), clock::now())?;
        Ok(true)
    }

    /// As [`Folder::create_if_missing`], but not in a cluster, which may be meant for a migration.
    pub(crate) fn create_on_first_use(&self) -> Result<bool> {
        match self.is_node() {
            true => self.require_ledger().map(|()| false),
            false => self.create_if_missing(),
        }
    }

    /// A folder that holds other things keeps its mode. All that the ledger adds is private.
    pub(crate) fn make_private(&self) -> Result<()> {
        create_private_folder(&self.path).map_err(|error| input::unusable(&self.path, &error))?;
        if fs::read_dir(&self.path).map_err(naming(&self.path))?.next().is_none() {
            // A mounted volume may belong to someone else.
            let _ = fs::set_permissions(&self.path, Permissions::from_mode(0o700));
        }
        Ok(())
    }

    pub fn admin_key(&self) -> Result<Identity> {
        if self.is_node() {
            self.require_ledger()?;
        }
        secrets::read_key(&*self.disk(), secrets::ADMIN_KEY)?.ok_or_else(|| {
            Error::invalid(format!("there is no admin key in {}", self.path.display()))
                .then("name one with --key FILE")
        })
    }

    fn lock_file(&self, name: &str) -> io::Result<File> {
        let path = self.path.join("run").join(name);
        create_private_folder(&self.path.join("run"))?;
        let mut options = OpenOptions::new();
        options.write(true).create(true).mode(0o600).open(&path).map_err(naming(&path))
    }

    fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let file = self.lock_file(name)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(naming(&self.path)(error).into()),
        }
    }

    fn wait_for_lock(&self, name: &str) -> Result<Lock> {
        let file = self.lock_file(name)?;
        file.lock().map_err(naming(&self.path))?;
        Ok(Lock(file))
    }

    /// Imports take turns: two at once would each find the same event new.
    pub(crate) fn wait_for_import_lock(&self) -> Result<Lock> {
        self.wait_for_lock("import.lock")
    }

    pub(crate) fn import_lock_within(&self, patience: Duration) -> Result<Lock> {
        let started = Instant::now();
        while started.elapsed() < patience {
            if let Some(lock) = self.try_lock("import.lock")? {
                return Ok(lock);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Err(Error::unavailable(format!("an import is still writing to {}", self.path.display())))
    }

    /// Held while one of the folder's own keys is made.
    pub(crate) fn wait_for_key_lock(&self, name: &str) -> Result<Lock> {
        self.wait_for_lock(&format!("{name}.lock"))
    }

    /// The right to be the process that empties the spool. A child that inherits the file has it.
    pub(crate) fn try_courier_lock(&self) -> Result<Option<File>> {
        Ok(self.try_lock("courier.lock")?.map(|Lock(file)| file))
    }

    /// The right to write, unless another process has it.
    #[doc(hidden)]
    pub fn try_writer_lock(&self) -> Result<Option<Lock>> {
        self.try_lock("writer.lock")
    }

    /// The right to be the folder's one server.
    pub(crate) fn server_lock(&self) -> Result<Lock> {
        let Some(Lock(mut file)) = self.try_lock("server.lock")? else {
            let holder = fs::read_to_string(self.path.join("run/server.lock")).unwrap_or_default();
            let message =
                format!("another server (process {}) holds {}", holder.trim(), self.path.display());
            return Err(Error::invalid(message).then("stop it, or serve another folder with --dir"));
        };
        // Only a courtesy to the next server, so a full disk does not stop this one.
        let _ = file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id()));
        Ok(Lock(file))
    }

    pub(crate) fn socket(&self) -> io::Result<SocketPath> {
        const ADDRESS_BYTES_MAX: usize = 100;
        let run = self.path.join("run");
        let path = run.join("serve.sock");
        if path.as_os_str().len() <= ADDRESS_BYTES_MAX || !cfg!(target_os = "linux") {
            return Ok(SocketPath { path, _folder: None });
        }
        let folder = File::open(&run).map_err(naming(&run))?;
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(&folder);
        let path = format!("/proc/self/fd/{descriptor}/serve.sock").into();
        Ok(SocketPath { path, _folder: Some(folder) })
    }
}
