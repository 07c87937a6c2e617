//! Compressing the content of sealed segments, which can wait until the machine is idle.

use deedbook_proto::error::{Error, Result};

use crate::{
    history::History,
    log::{
        content,
        names::{SEGMENTS, numbered, packed_name, raw_name},
    },
};

impl History {
    /// The sealed segments that are still raw, oldest first.
    pub fn unpacked(&self) -> Result<Vec<u64>> {
        let mut raw = numbered(&*self.files().disk, SEGMENTS, ".content")?;
        raw.retain(|first| *first < self.tail_start());
        Ok(raw)
    }

    /// Packs the oldest sealed segment that is still raw, and says whether there was one. Only
    /// the holder of the ledger's writer may call this.
    pub fn pack_one(&self) -> Result<bool> {
        let Some(&first) = self.unpacked()?.first() else { return Ok(false) };
        let files = self.files();
        let disk = &files.disk;
        if files.is_raw_shorter_than_packed(first)? {
            let what = format!("{} is shorter than its packed file", raw_name(first));
            return Err(Error::damaged(what).then("delete it, or run `deedbook repair`"));
        }
        let raw = disk.open(&raw_name(first))?;
        disk.put_with(&packed_name(first), |packed| content::pack(&*raw, packed))?;
        disk.remove(&raw_name(first))?;
        files.close_content(first);
        Ok(true)
    }
}
