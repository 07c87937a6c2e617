//! The cluster as a [`Disk`].
//!
//! Segments and indexes change only in a turn or in a keeper's chore. Any other change takes a turn
//! of its own. Files whose names end in `.tmp` are one thread's until they are renamed.

use std::{
    io::{self, Write},
    sync::{Arc, atomic::Ordering::SeqCst},
};

use bytes::Bytes;
use deedbook_store::{Disk, DiskFile, LocalDisk, create_private_folder};

use super::{
    Cluster,
    file::{Body, File},
};

const KEYS: &str = "keys/";

struct Handle {
    cluster: Arc<Cluster>,
    file: Arc<File>,
    is_writable: bool,
}

fn is_of_segment(name: &str) -> bool {
    name.starts_with("segments/") || name.starts_with("index/")
}

/// The first index of the segment that a file belongs to.
pub(super) fn segment_of(name: &str) -> Option<u64> {
    let (_, file) = name.split_once('/').filter(|_| is_of_segment(name))?;
    file.split_once('.')?.0.parse().ok()
}

fn is_draft(name: &str) -> bool {
    name.ends_with(".tmp")
}

/// Each thread has its own, as a query may be rebuilding an index that the keeper is replacing.
fn draft_key(name: &str) -> String {
    format!("{name} {:?}", std::thread::current().id())
}

fn missing(name: &str) -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, format!("the cluster has no file {name}"))
}

fn out_of_turn(name: &str) -> io::Error {
    io::Error::other(format!("{name} can be changed only in this node's turn"))
}

impl Cluster {
    /// The node's own disk, for the names that it does not share.
    fn own(&self, name: &str) -> Option<Arc<dyn Disk>> {
        matches!(name.split('/').next(), Some("run" | "spool")).then(|| LocalDisk::at(&self.folder))
    }

    pub(super) fn file(&self, name: &str) -> io::Result<Arc<File>> {
        let file = match is_draft(name) {
            true => self.drafts.lock().get(&draft_key(name)).cloned(),
            false => self.names.lock().get(name).cloned(),
        };
        file.ok_or_else(|| missing(name))
    }

    /// The files whose bytes PostgreSQL holds.
    pub(super) fn in_database(&self) -> Vec<Arc<File>> {
        let names = self.names.lock();
        names.values().filter(|file| file.body.read().object.is_none()).cloned().collect()
    }

    pub(super) fn has_uploaded_indexes(&self) -> bool {
        let names = self.names.lock();
        names
            .values()
            .any(|file| file.name.ends_with(".index") && file.body.read().object.is_some())
    }

    fn handle(&self, file: Arc<File>, is_writable: bool) -> Arc<dyn DiskFile> {
        if is_writable {
            file.body.write().pins += 1;
            self.images.admit(&file);
        }
        Arc::new(Handle { cluster: self.shared(), file, is_writable })
    }

    /// Gives `name` a new file, or none.
    fn replace(&self, name: &str, body: Option<Body>) -> io::Result<()> {
        // An index that any node rebuilt could bring back what the keeper is erasing.
        let is_allowed = || self.has_turn() && (!name.starts_with("index/") || self.is_sealing());
        if is_of_segment(name) && !self.is_keeper() && !is_allowed() {
            return Err(out_of_turn(name));
        }
        self.in_turn(|| {
            let new = body.map(|body| File::new(name, body));
            let old = match &new {
                Some(new) => self.names.lock().insert(name.to_owned(), new.clone()),
                None => Some(self.names.lock().remove(name).ok_or_else(|| missing(name))?),
            };
            old.iter().for_each(|old| self.retire(old));
            new.iter().for_each(|new| self.images.admit(new));
            self.note_change(name);
            Ok(())
        })
    }
}

impl Disk for Cluster {
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        if let Some(own) = self.own(name) {
            return own.open(name);
        }
        let mut file = self.file(name)?;
        if name.starts_with(KEYS) && !is_draft(name) {
            file = File::new(name, Body::holding(self.vault.open(name, self.read_whole(&file)?)?));
        }
        Ok(self.handle(file, false))
    }

    fn open_to_write(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        if let Some(own) = self.own(name) {
            return own.open_to_write(name);
        }
        let empty = || Body::holding(Vec::new());
        if is_draft(name) {
            self.drafts.lock().entry(draft_key(name)).or_insert_with(|| File::new(name, empty()));
        } else if name.starts_with(KEYS) || !(self.has_turn() || self.file(name).is_ok()) {
            return Err(out_of_turn(name));
        } else if self.file(name).is_err() {
            let packed = name.strip_suffix(".content").map(|stem| format!("{stem}.packed"));
            if packed.is_some_and(|packed| self.file(&packed).is_ok()) {
                return Err(io::Error::other(format!("{name} is packed, and cannot start anew")));
            }
            self.replace(name, Some(empty()))?;
        }
        Ok(self.handle(self.file(name)?, true))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        if let Some(own) = self.own(folder) {
            return own.list(folder);
        }
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let names = self.names.lock();
        let below = names.range(prefix.clone()..).map_while(|(name, _)| name.strip_prefix(&prefix));
        Ok(below.filter(|name| !name.contains('/')).map(String::from).collect())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        if let Some(own) = self.own(from) {
            return own.rename(from, to);
        }
        let bytes = self.open(from)?.read(0..u64::MAX)?;
        if !is_draft(from) {
            return self
                .in_turn(|| (self as &dyn Disk).put(to, &bytes).and_then(|()| self.remove(from)));
        }
        self.remove(from)?;
        if to == deedbook_store::ERASED_MARKER {
            // It says that the content is gone, so the files that held it must be deleted first.
            self.sweep(0.0)?;
        }
        let body = if to.starts_with(KEYS) {
            Body::holding(self.vault.close(to, bytes)?)
        } else if segment_of(to).is_some() && self.is_keeper() && !self.has_turn() {
            let object = self.upload(bytes.into())?;
            Body { stored: object.size, object: Some(object), ..Body::holding(Vec::new()) }
        } else {
            Body::holding(bytes)
        };
        self.replace(to, Some(body))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        match self.own(name) {
            Some(own) => own.remove(name),
            None if is_draft(name) => {
                self.drafts.lock().remove(&draft_key(name)).map(drop).ok_or_else(|| missing(name))
            }
            None => self.replace(name, None),
        }
    }

    fn rewrites(&self) -> Option<u64> {
        Some(self.turns.contents.load(SeqCst))
    }

    /// Commits keep their order, and nothing leaves a node before its turn has ended. So a new
    /// segment can wait for the next commit, and other nodes get it together with the last index.
    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        match self.own(folder) {
            Some(own) => return own.sync_folder(folder),
            None if !self.has_turn() => {}
            None if is_of_segment(&format!("{folder}/")) => self.sync_later(),
            None => return self.sync(),
        }
        Ok(())
    }
}

impl Handle {
    /// `change` says whether it changed anything.
    fn write(&self, change: impl FnOnce(&mut Body) -> bool) -> io::Result<()> {
        let (cluster, name) = (&self.cluster, &self.file.name);
        let is_current = || cluster.file(name).is_ok_and(|file| Arc::ptr_eq(&file, &self.file));
        // The writer has a second thread, so any thread will do while the turn is taken.
        if !self.is_writable || !(is_draft(name) || cluster.is_turn_taken()) || !is_current() {
            return Err(out_of_turn(name));
        }
        cluster.load_whole(&self.file)?;
        let is_changed = change(&mut self.file.body.write());
        if is_changed && !is_draft(name) {
            cluster.note_change(name);
        }
        Ok(())
    }
}

impl DiskFile for Handle {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.body.read().size())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.cluster.read_at(&self.file, offset, buffer)
    }

    /// A copy on the node's disk that has no name, and so goes when it is no longer mapped.
    fn map(&self) -> io::Result<Bytes> {
        let (bytes, folder) =
            (self.cluster.read_whole(&self.file)?, self.cluster.folder.join("run"));
        create_private_folder(&folder)?;
        let copy = tempfile::NamedTempFile::new_in(&folder)?;
        let name = copy.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let file = LocalDisk::at(folder).open(&name)?;
        let mut copy = copy.into_file();
        copy.write_all(&bytes)?;
        self.cluster.mapped_bytes.fetch_add(bytes.len() as u64, SeqCst);
        file.map()
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let range = offset as usize..offset as usize + bytes.len();
        self.write(|body| {
            // Recovery writes the last commit again, which a database has no need of.
            if bytes.is_empty() || body.image.get(range.clone()) == Some(bytes) {
                return false;
            }
            if offset < body.stored {
                body.start_over();
            }
            if range.start == body.image.len() {
                body.extend(bytes);
            } else {
                body.image.resize(body.image.len().max(range.end), 0);
                body.image[range].copy_from_slice(bytes);
            }
            true
        })
    }

    fn sync(&self) -> io::Result<()> {
        if is_draft(&self.file.name) { Ok(()) } else { self.cluster.sync() }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.write(|body| {
            if size < body.stored {
                body.start_over();
            }
            body.image.resize(size as usize, 0);
            true
        })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.is_writable {
            self.file.body.write().pins -= 1;
        }
    }
}
