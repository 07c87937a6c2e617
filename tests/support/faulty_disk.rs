//! A disk in memory that loses, tears and refuses writes as real ones do.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
};

use bytes::Bytes;
use deedbook_store::{Disk, DiskFile};
use parking_lot::{Mutex, MutexGuard};
use rand::{Rng, SeedableRng, rngs::SmallRng};

const SECTOR: usize = 512;

#[derive(Clone, Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    dirty: BTreeSet<usize>,
}

#[derive(Clone)]
pub struct State {
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    random: SmallRng,
    /// This many more changes succeed, and then one fails.
    pub fails_after: Option<u32>,
    /// After that failure nothing works, as when the power went at that moment.
    pub dies: bool,
    is_dead: bool,
    pub is_full: bool,
    pub failures: u32,
}

#[derive(Clone)]
pub struct FaultyDisk(Arc<Mutex<State>>);

struct Handle(FaultyDisk, usize);

impl Inode {
    fn persist(&mut self, sector: usize) {
        let range = sector * SECTOR..self.cached.len().min((sector + 1) * SECTOR);
        if range.start < range.end {
            self.durable.resize(self.durable.len().max(range.end), 0);
            self.durable[range.clone()].copy_from_slice(&self.cached[range]);
        }
    }

    /// Each dirty sector arrives or not, and none is dirty afterwards.
    fn persist_some(&mut self, random: &mut SmallRng) {
        let chance = [0.0, 0.5, 1.0][random.random_range(0..3)];
        for sector in std::mem::take(&mut self.dirty) {
            if random.random_bool(chance) {
                self.persist(sector);
            }
        }
        if random.random() {
            self.durable.resize(self.cached.len(), 0);
        }
    }
}

impl State {
    fn change(&mut self) -> io::Result<()> {
        match &mut self.fails_after {
            _ if self.is_dead => {}
            None => return Ok(()),
            Some(0) => (self.fails_after, self.is_dead) = (None, self.dies),
            Some(left) => {
                *left -= 1;
                return Ok(());
            }
        }
        self.failures += 1;
        Err(io::Error::other("injected fault"))
    }

    pub fn heal(&mut self) {
        (self.fails_after, self.dies, self.is_full) = (None, false, false);
    }

    pub fn is_dead(&self) -> bool {
        self.is_dead
    }

    /// The cache forgets what a failed sync did not write.
    pub fn evict(&mut self) {
        for inode in &mut self.inodes {
            for (at, byte) in inode.cached.iter_mut().enumerate() {
                if !inode.dirty.contains(&(at / SECTOR)) {
                    *byte = inode.durable.get(at).copied().unwrap_or(0);
                }
            }
        }
    }

    pub fn cut_power(&mut self) {
        for inode in &mut self.inodes {
            inode.persist_some(&mut self.random);
            inode.cached.clone_from(&inode.durable);
        }
        let all: BTreeSet<String> =
            self.names.keys().chain(self.durable_names.keys()).cloned().collect();
        for name in all {
            if self.random.random() {
                self.persist_name(&name);
            }
        }
        self.names.clone_from(&self.durable_names);
        self.is_dead = false;
    }

    fn persist_name(&mut self, name: &str) {
        match self.names.get(name) {
            Some(inode) => self.durable_names.insert(name.to_owned(), *inode),
            None => self.durable_names.remove(name),
        };
    }

    fn inode(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, name))
    }
}

impl FaultyDisk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            inodes: Vec::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            random: SmallRng::seed_from_u64(seed),
            fails_after: None,
            dies: false,
            is_dead: false,
            is_full: false,
            failures: 0,
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub fn shared(&self) -> Arc<dyn Disk> {
        Arc::new(self.clone())
    }

    pub fn copy(&self) -> Self {
        Self(Arc::new(Mutex::new(self.state().clone())))
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        let state = self.state();
        state.inodes[state.inode(name).unwrap()].cached.clone()
    }

    /// A copy of the disk in which one file is changed.
    pub fn with(&self, name: &str, change: impl FnOnce(&mut Vec<u8>)) -> Self {
        let copy = self.copy();
        let mut state = copy.state();
        let inode = state.inode(name).unwrap();
        change(&mut state.inodes[inode].cached);
        drop(state);
        copy
    }

    /// Whole names, in order.
    pub fn names(&self, suffix: &str) -> Vec<String> {
        self.state().names.keys().filter(|name| name.ends_with(suffix)).cloned().collect()
    }
}

fn in_folder<'a>(name: &'a str, folder: &str) -> Option<&'a str> {
    let (own, file) = name.rsplit_once('/').unwrap_or(("", name));
    (own == folder).then_some(file)
}

impl Disk for FaultyDisk {
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(Handle(self.clone(), self.state().inode(name)?)))
    }

    fn open_to_write(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let mut state = self.state();
        if state.inode(name).is_err() {
            state.change()?;
            let inode = state.inodes.len();
            state.inodes.push(Inode::default());
            state.names.insert(name.to_owned(), inode);
        }
        Ok(Arc::new(Handle(self.clone(), state.inode(name)?)))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        Ok(self
            .state()
            .names
            .keys()
            .filter_map(|name| in_folder(name, folder))
            .map(String::from)
            .collect())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.state();
        let inode = state.inode(from)?;
        state.change()?;
        state.names.remove(from);
        state.names.insert(to.to_owned(), inode);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.state();
        state.inode(name)?;
        state.change()?;
        state.names.remove(name);
        Ok(())
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        let mut state = self.state();
        state.change()?;
        let all = state.names.keys().chain(state.durable_names.keys());
        let inside: Vec<String> =
            all.filter(|name| in_folder(name, folder).is_some()).cloned().collect();
        inside.iter().for_each(|name| state.persist_name(name));
        Ok(())
    }
}

impl DiskFile for Handle {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.state().inodes[self.1].cached.len() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let state = self.0.state();
        io::Read::read(
            &mut state.inodes[self.1].cached.get(offset as usize..).unwrap_or_default(),
            buffer,
        )
    }

    fn map(&self) -> io::Result<Bytes> {
        Ok(self.0.state().inodes[self.1].cached.clone().into())
    }

    fn write_at(&self, offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        let (state, start) = (&mut *self.0.state(), offset as usize);
        if bytes.is_empty() {
            return Ok(());
        }
        let was_dead = state.is_dead;
        let mut outcome = state.change();
        let inode = &mut state.inodes[self.1];
        if state.is_full && start + bytes.len() > inode.cached.len() {
            (outcome, state.failures) =
                (Err(io::ErrorKind::StorageFull.into()), state.failures + 1);
        }
        if outcome.is_err() {
            bytes = &bytes[..if was_dead { 0 } else { state.random.random_range(0..bytes.len()) }];
        }
        if !bytes.is_empty() {
            let end = start + bytes.len();
            inode.cached.resize(inode.cached.len().max(end), 0);
            inode.cached[start..end].copy_from_slice(bytes);
            inode.dirty.extend(start / SECTOR..end.div_ceil(SECTOR));
            if state.random.random_ratio(1, 4) {
                inode.persist(state.random.random_range(start..end) / SECTOR);
            }
        }
        outcome
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.0.state();
        let outcome = state.change();
        let inode = &mut state.inodes[self.1];
        if outcome.is_ok() {
            std::mem::take(&mut inode.dirty).into_iter().for_each(|sector| inode.persist(sector));
            inode.durable.resize(inode.cached.len(), 0);
        } else {
            inode.persist_some(&mut state.random);
        }
        outcome
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let mut state = self.0.state();
        state.change()?;
        let inode = &mut state.inodes[self.1];
        inode.cached.resize(size as usize, 0);
        inode.dirty.insert(size as usize / SECTOR);
        Ok(())
    }
}
