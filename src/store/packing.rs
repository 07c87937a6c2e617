//! Compressing the content of sealed segments, which can wait until the machine is idle.

use super::{
    content,
    files::{SEGMENTS, numbered, packed_name, raw_name},
    history::History,
};
use crate::Result;

impl History {
    /// Packs the oldest sealed segment that is still raw, and says whether there was one. Only
    /// the holder of the ledger's writer may call this.
    pub fn pack_one(&self) -> Result<bool> {
        let (tail, _) = self.records.locate(u64::MAX);
        let (files, disk) = (&tail.files, &tail.files.disk);
        let oldest = numbered(&**disk, SEGMENTS, ".content")?.first().copied();
        let Some(first) = oldest.filter(|first| *first < tail.first) else { return Ok(false) };
        let raw = disk.open(&raw_name(first))?;
        disk.put_with(&packed_name(first), |packed| content::pack(&*raw, packed))?;
        disk.remove(&raw_name(first))?;
        files.close_content(first);
        Ok(true)
    }
}
