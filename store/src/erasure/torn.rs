//! Erasing from the torn writes in `aside/`. Only what an erasure names goes.

use std::io;

use deedbook_proto::v1::ErasedTornWrite;

use crate::{
    disk::found,
    fault::{Fault, Rule},
    history::History,
    log::names::ASIDE,
};

/// What an erasure still has to do to a torn write.
enum Due {
    Delete,
    /// Replace it with these bytes.
    Rewrite(Vec<u8>),
}

fn blanked(mut bytes: Vec<u8>, erased: &ErasedTornWrite) -> Vec<u8> {
    let length = bytes.len() as u64;
    for bounds in erased.bounds.chunks_exact(2) {
        let range = bounds[0].min(length) as usize..bounds[1].min(length) as usize;
        bytes.get_mut(range).unwrap_or_default().fill(0);
    }
    bytes
}

impl History {
    /// Visits each torn write that still holds what an erasure took, with that erasure's index.
    fn visit_due(&self, mut visit: impl FnMut(u64, &str, Due) -> io::Result<()>) -> io::Result<()> {
        let disk = &self.files().disk;
        // Going by the listing, no name in a record can lead out of the folder.
        let present = disk.list(ASIDE)?;
        for erasure in self.governance.erasures() {
            for erased in erasure.body.torn_writes.iter().filter(|it| present.contains(&it.file)) {
                let name = format!("{ASIDE}/{}", erased.file);
                let Some(stored) = disk.read(&name)? else { continue };
                let clean = blanked(stored.clone(), erased);
                if erased.bounds.is_empty() {
                    visit(erasure.index, &name, Due::Delete)?;
                } else if clean != stored {
                    visit(erasure.index, &name, Due::Rewrite(clean))?;
                }
            }
        }
        Ok(())
    }

    /// Does to the torn writes what the erasures say.
    pub(super) fn purge_torn_writes(&self) -> io::Result<()> {
        let disk = &self.files().disk;
        self.visit_due(|_, name, due| match due {
            Due::Delete => found(disk.remove(name)).map(drop),
            Due::Rewrite(clean) => disk.put(name, &clean),
        })
    }

    /// Finds a torn write that holds again what an erasure up to `finished` took.
    pub(super) fn find_returned_torn_write(&self, finished: u64) -> io::Result<Option<Fault>> {
        let mut fault = None;
        self.visit_due(|erasure, name, _| {
            if erasure <= finished {
                let what = format!("what it erased is in {name} again; resume the erasure");
                fault.get_or_insert(Fault::new(erasure, Rule::Content, what));
            }
            Ok(())
        })?;
        Ok(fault)
    }
}
