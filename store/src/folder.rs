//! A ledger's folder on this machine: finding or creating the ledger, and the right to write it.

use std::{
    fmt,
    fs::{self, File, OpenOptions, Permissions, TryLockError},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use deedbook_proto::{
    error::{Error, ErrorKind, Reason, Result},
    key_file::KeyFile,
};

use crate::{
    clock,
    coordinator::Coordinator,
    disk::{
        Disk,
        local::{LocalDisk, create_private_folder, naming},
    },
    halt::Halt,
    history::{
        History,
        open::{check_format, exists},
    },
    secrets,
    writer::create::create,
};

const WRITER_LOCK: &str = "run/writer.lock";

/// Makes the coordinator of the folder at a path, from the settings in it.
pub type Connect = fn(&Path) -> Result<Arc<dyn Coordinator>>;

/// A folder that holds a ledger, or only the locks and settings of a process that shares one.
#[derive(Clone)]
pub struct Folder {
    path: PathBuf,
    shared: Option<Arc<LazyCoordinator>>,
}

/// Connects on first use, so that a hook can spool in a folder whose settings it cannot use.
struct LazyCoordinator {
    connect: Connect,
    connected: OnceLock<Result<Arc<dyn Coordinator>>>,
}

/// The right to write to a folder's ledger. It ends when it is dropped, or its process ends.
pub struct WriterLock {
    _file: File,
}

impl fmt::Debug for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Folder").field(&self.path).finish()
    }
}

impl Folder {
    /// A folder that holds the ledger's files itself.
    pub fn local(path: PathBuf) -> Self {
        Self { path, shared: None }
    }

    /// A folder whose ledger a [`Coordinator`] keeps.
    pub fn shared(path: PathBuf, connect: Connect) -> Self {
        let coordinator = LazyCoordinator { connect, connected: OnceLock::new() };
        Self { path, shared: Some(Arc::new(coordinator)) }
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether a [`Coordinator`] keeps the ledger.
    pub fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    /// What keeps the ledger, unless the folder does.
    pub fn coordinator(&self) -> Result<Option<&Arc<dyn Coordinator>>> {
        let Some(lazy) = &self.shared else { return Ok(None) };
        match lazy.connected.get_or_init(|| (lazy.connect)(&self.path)) {
            Ok(coordinator) => Ok(Some(coordinator)),
            Err(error) => Err(error.clone()),
        }
    }

    /// The ledger's files. Shared ones are as of the last [`Folder::has_ledger`], or later.
    pub fn disk(&self) -> Arc<dyn Disk> {
        match self.coordinator() {
            Ok(Some(coordinator)) => coordinator.disk(),
            _ => LocalDisk::at(&self.path),
        }
    }

    /// Whether there is a ledger. One of a later format is an error.
    pub fn has_ledger(&self) -> Result<bool> {
        if let Some(coordinator) = self.coordinator()? {
            coordinator.refresh()?;
        }
        let has_ledger = exists(&*self.disk()).map_err(|error| match error.kind() {
            io::ErrorKind::NotADirectory => {
                Error::invalid(format!("{} is not a folder", self.path.display()))
            }
            _ => error.into(),
        })?;
        // Every command asks this before it takes a lock or spools, so a newer folder stays as it is.
        check_format(&*self.disk())?;
        Ok(has_ledger)
    }

    /// Fails unless there is a ledger.
    pub fn require_ledger(&self) -> Result<()> {
        if self.has_ledger()? {
            return Ok(());
        }
        let place = self.path.display();
        if self.is_shared() {
            let message = format!("the shared storage of {place} has no ledger");
            return Err(Error::new(ErrorKind::NotFound, message)
                .then("create one with `deedbook init`, or move one in with `deedbook migrate`"));
        }
        Err(Error::new(ErrorKind::NotFound, format!("there is no ledger in {place}"))
            .because(Reason::NoLedger))
    }

    /// The ledger as it is now. This needs no lock and no write access.
    pub fn history(&self) -> Result<History> {
        self.require_ledger()?;
        History::open(self.disk())
    }

    /// Creates a ledger in the folder unless there is one, and says whether it did. A shared ledger
    /// is never created here, as its place may be meant for a migration.
    pub fn create_on_first_use(&self) -> Result<bool> {
        if self.is_shared() {
            self.require_ledger()?;
        }
        if self.has_ledger()? {
            return Ok(false);
        }
        self.make_private()?;
        let only_creator = self.lock_file("run/create.lock")?;
        only_creator.lock().map_err(naming(&self.path))?;
        if self.has_ledger()? {
            return Ok(false);
        }
        create(&*self.disk(), clock::now())?;
        Ok(true)
    }

    /// Creates the folder, so that only its owner can read it. One that holds other things keeps
    /// its mode, and all that the ledger adds to it is private.
    pub fn make_private(&self) -> Result<()> {
        create_private_folder(&self.path)
            .map_err(|error| Error::of_named_path(&self.path, error))?;
        if fs::read_dir(&self.path).map_err(naming(&self.path))?.next().is_none() {
            // A mounted volume may belong to someone else.
            let _ = fs::set_permissions(&self.path, Permissions::from_mode(0o700));
        }
        Ok(())
    }

    /// The admin key that was made with the ledger.
    pub fn admin_key_file(&self) -> Result<KeyFile> {
        if self.is_shared() {
            self.require_ledger()?;
        }
        secrets::read_key(&*self.disk(), secrets::ADMIN_KEY)?.ok_or_else(|| {
            if self.history().is_ok_and(|history| history.is_backup()) {
                return Halt::Backup.to_error();
            }
            Error::invalid(format!("there is no admin key in {}", self.path.display()))
                .because(Reason::NoAdminKey)
        })
    }

    /// The file whose lock is the right to write. It holds the id of the last process that took it.
    pub fn writer_lock_path(&self) -> PathBuf {
        self.path.join(WRITER_LOCK)
    }

    /// Takes the right to write, unless another process has it.
    pub fn try_writer_lock(&self) -> Result<Option<WriterLock>> {
        let file = self.lock_file(WRITER_LOCK)?;
        match file.try_lock() {
            Ok(()) => {
                // Only a courtesy to those who wait, so a full disk does not stop this process.
                let _ = file.write_all_at(format!("{:<10}\n", std::process::id()).as_bytes(), 0);
                Ok(Some(WriterLock { _file: file }))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(naming(&self.path)(error).into()),
        }
    }

    fn lock_file(&self, name: &str) -> io::Result<File> {
        create_private_folder(&self.path.join("run"))?;
        let path = self.path.join(name);
        OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&path)
            .map_err(naming(&path))
    }
}
