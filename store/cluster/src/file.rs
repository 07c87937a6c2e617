//! One of the cluster's files as this node knows it, and the part of it that is in memory.

use std::{
    collections::VecDeque,
    io,
    sync::{Arc, Weak},
};

use parking_lot::{Mutex, RwLock};
use tokio_postgres::Row;

use super::{Cluster, blocking::away, chunks::unpack, objects::Object};

/// Few enough for one answer.
const CHUNKS: &str = "select start, size, bytes from chunks
    where file = $1 and start >= $2 and start < $3 and start < $2 + 33554432 order by start";
const LISTED: &str = "select name, id, size, object, hashes from files where name = $1 and id = $2";

pub(super) struct File {
    pub name: String,
    pub body: RwLock<Body>,
    loading: Mutex<()>,
}

#[derive(Default)]
pub(super) struct Body {
    /// Changes whenever the file changes other than by growing.
    pub id: i64,
    /// How many bytes the cluster has.
    pub stored: u64,
    pub object: Option<Object>,
    /// The start of a file that is in PostgreSQL, or all of it and what is yet to be stored.
    pub image: Vec<u8>,
    /// While it is open for writing, or gone from the cluster, its image cannot be dropped.
    pub pins: usize,
}

impl Body {
    /// From a row of `files`. `None` if the file was removed.
    pub fn listed(row: &Row) -> Option<Self> {
        let stored = row.get::<_, i64>("size") as u64;
        let object = row.get::<_, Option<i64>>("object").map(|id| {
            let hashes = row.get::<_, Option<Vec<u8>>>("hashes").unwrap_or_default().into();
            Object { id, size: stored, hashes }
        });
        Some(Self { id: row.get::<_, Option<i64>>("id")?, stored, object, ..Self::default() })
    }

    pub fn holding(image: Vec<u8>) -> Self {
        Self { id: rand::random(), image, ..Self::default() }
    }

    pub fn size(&self) -> u64 {
        self.stored.max(self.image.len() as u64)
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        /// Room for a usual segment. Each doubling would copy it, and untouched room costs nothing.
        const LARGE_BYTES: usize = 64 << 20;
        let length = self.image.len() + bytes.len();
        if length > self.image.capacity().max(1 << 20) {
            self.image.reserve(LARGE_BYTES.max(length) - self.image.len());
        }
        self.image.extend_from_slice(bytes);
    }

    /// What the next commit must store.
    pub fn unstored(&self) -> &[u8] {
        self.image.get(self.stored as usize..).unwrap_or_default()
    }

    /// Makes the next commit store all of the image anew.
    pub fn start_over(&mut self) {
        (self.id, self.stored, self.object) = (rand::random(), 0, None);
    }
}

impl File {
    pub fn new(name: &str, body: Body) -> Arc<Self> {
        Arc::new(Self { name: name.to_owned(), body: RwLock::new(body), loading: Mutex::new(()) })
    }
}

/// Bounds the memory of files that are in PostgreSQL.
pub(super) struct Images {
    bytes_max: usize,
    /// Oldest first.
    held: Mutex<VecDeque<Weak<File>>>,
}

impl Images {
    pub fn new(bytes_max: usize) -> Self {
        Self { bytes_max, held: Mutex::default() }
    }

    /// Notes that `file` is about to have an image, and drops older ones to make room.
    pub fn admit(&self, file: &Arc<File>) {
        let (mut held, mut bytes) = (self.held.lock(), 0);
        let keeps = |older: &Weak<File>| {
            let Some(older) = older.upgrade().filter(|it| !Arc::ptr_eq(it, file)) else {
                return false;
            };
            let Some(_idle) = older.loading.try_lock() else { return true };
            let mut body = older.body.write();
            bytes += body.image.len();
            let is_needed = body.pins > 0 || body.size() > body.stored;
            if bytes > self.bytes_max && !is_needed {
                body.image = Vec::new();
            }
            is_needed || !body.image.is_empty()
        };
        let mut kept: VecDeque<_> = held.drain(..).rev().filter(keeps).collect();
        kept.make_contiguous().reverse();
        kept.push_back(Arc::downgrade(file));
        *held = kept;
    }
}

fn replaced(file: &File) -> io::Error {
    away(format!("{} has just been replaced; try again", file.name))
}

impl Cluster {
    /// Notes that a file's bytes are now in the object store.
    pub(super) fn moved(&self, file: &File, object: Object) {
        let mut body = file.body.write();
        (body.stored, body.object) = (object.size, Some(object.clone()));
        let image = std::mem::take(&mut body.image);
        drop(body);
        self.objects.keep(&object, 0, &image);
    }

    /// Adds to the image, or learns that the file has moved.
    fn load(&self, file: &Arc<File>, end: u64) -> io::Result<()> {
        let _alone = file.loading.lock();
        let body = file.body.read();
        let (id, from, to) = (body.id, body.image.len() as i64, body.stored as i64);
        if body.object.is_some() || from as u64 >= end {
            return Ok(());
        }
        drop(body);
        if from == 0 {
            self.images.admit(file);
        }
        let chunks = self.database.query(CHUNKS, &[&id, &from, &to])?;
        let mut body = file.body.write();
        for chunk in &chunks {
            if body.object.is_none() && chunk.get::<_, i64>(0) == body.image.len() as i64 {
                body.extend(&unpack(chunk)?);
            }
        }
        if body.object.is_some() || body.image.len() as i64 > from {
            return Ok(());
        }
        drop(body);
        let listed = self.database.query(LISTED, &[&file.name, &id])?;
        let object = listed.first().and_then(Body::listed).and_then(|body| body.object);
        object.map(|object| self.moved(file, object)).ok_or_else(|| replaced(file))
    }

    /// An object that is gone is no damage if its file has been replaced since the last pull.
    fn explain(&self, file: &File, error: io::Error) -> io::Error {
        if error.kind() == io::ErrorKind::NotConnected {
            return error;
        }
        let id = file.body.read().id;
        match self.database.query(LISTED, &[&file.name, &id]) {
            Ok(listed) if listed.is_empty() => replaced(file),
            Ok(_) => error,
            Err(away) => away,
        }
    }

    pub(super) fn read_at(
        &self,
        file: &Arc<File>,
        offset: u64,
        buffer: &mut [u8],
    ) -> io::Result<usize> {
        loop {
            let body = file.body.read();
            if let Some(object) = body.object.clone() {
                drop(body);
                let read = self.objects.read_at(&object, offset, buffer);
                return read.map_err(|error| self.explain(file, error));
            }
            let end = body.size().min(offset.saturating_add(buffer.len() as u64));
            if offset >= end {
                return Ok(0);
            }
            if let Some(bytes) = body.image.get(offset as usize..end as usize) {
                buffer[..bytes.len()].copy_from_slice(bytes);
                return Ok(bytes.len());
            }
            drop(body);
            self.load(file, end)?;
        }
    }

    pub(super) fn read_whole(&self, file: &Arc<File>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; file.body.read().size() as usize];
        self.read_at(file, 0, &mut bytes).map(|_| bytes)
    }

    /// Gives a pinned file its whole image, as a write needs.
    pub(super) fn load_whole(&self, file: &Arc<File>) -> io::Result<()> {
        let size = file.body.read().size();
        self.read_at(file, size.saturating_sub(1), &mut [0])?;
        if file.body.read().object.is_some() {
            let image = self.read_whole(file)?;
            let mut body = file.body.write();
            body.start_over();
            body.image = image;
        }
        Ok(())
    }
}
