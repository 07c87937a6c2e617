//! The server's catalog in sled: the directory of sealed segments, each with its last checkpoint.
//!
//! No answer depends on it. Its use is to notice that whole segments have gone from the end.

use std::{panic::catch_unwind, path::Path};

use deedbook_proto::checkpoint::SignedCheckpoint;

use crate::{History, create_private_folder};

pub(super) struct Catalog(sled::Db);

impl Catalog {
    /// A catalog that cannot be read is started afresh.
    pub fn open(path: &Path) -> Option<Self> {
        let open = || {
            create_private_folder(path).ok()?;
            let config =
                sled::Config::new().path(path).cache_capacity(1 << 20).flush_every_ms(None);
            // sled panics on some damaged files.
            catch_unwind(std::panic::AssertUnwindSafe(|| config.open())).ok()?.ok()
        };
        let database = open().or_else(|| std::fs::remove_dir_all(path).ok().and_then(|()| open()));
        if database.is_none() {
            tracing::warn!("going on without a catalog, as none could be opened");
        }
        database.map(Self)
    }

    pub fn last_checkpoint(&self) -> Option<String> {
        String::from_utf8(self.0.last().ok()??.1.to_vec()).ok()
    }

    /// Makes the directory match the history.
    pub fn update(&self, history: &History) -> sled::Result<()> {
        let sealed: Vec<(u64, SignedCheckpoint)> = history.sealed_segments();
        let after = sealed.last().map_or(0, |(first, _)| first + 1);
        for stale in self.0.range(after.to_be_bytes()..).keys() {
            self.0.remove(stale?)?;
        }
        for (first, checkpoint) in sealed.iter().rev() {
            let text = checkpoint.to_string();
            if self.0.insert(first.to_be_bytes(), text.as_bytes())?.is_some_and(|old| old == text) {
                break;
            }
        }
        self.0.flush().map(drop)
    }
}
