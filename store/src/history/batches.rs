//! The ledger's batches as they were signed, in order, for an export.

use std::ops::Range;

use bytes::Bytes;
use deedbook_proto::{
    Hash,
    batch::Envelope,
    error::{Error, Result},
    leaf::Standing,
};

use crate::{
    history::History,
    log::frame::{Commit, Slot},
};

/// One stored batch, with all that its signature covers.
pub struct SignedBatch<'a> {
    /// When it was stored, by the ledger's clock.
    pub ledger_time: i64,
    /// How its key stood then.
    pub standing: Standing,
    /// Everything of it but its records.
    pub envelope: &'a Envelope,
    /// One for each of its records.
    pub entries: Vec<BatchEntry<'a>>,
    history: &'a History,
    /// The index of its first new record.
    index: u64,
    content: Range<u64>,
}

/// One record of a [`SignedBatch`].
pub enum BatchEntry<'a> {
    /// A record that an earlier batch had brought, by the hash of its header.
    StoredEarlier(&'a Hash),
    /// A record that this batch brought.
    New {
        /// Its place in the ledger.
        index: u64,
        /// Its header, as it was signed.
        header: &'a Bytes,
        /// The length of each salted part.
        part_lengths: &'a [u32],
    },
}

impl SignedBatch<'_> {
    /// The parts of its new records end to end, unchecked. It is shorter if content is lost.
    pub fn content(&self) -> Result<Vec<u8>> {
        let (segment, _) = self.history.records.locate(self.index);
        Ok(segment.files.read_content(segment.first, self.content.clone())?)
    }
}

impl History {
    /// Visits the batches of the first `size` records. `size` is that of a checkpoint.
    pub fn visit_batches(
        &self,
        size: u64,
        mut visit: impl FnMut(&SignedBatch) -> Result<()>,
    ) -> Result<()> {
        let mut index = 0;
        while index < size {
            let start = index;
            let Commit { head, batches } = self.commit_of(index)?.0;
            let mut content_end = head.content.start;
            for batch in &batches {
                let first = index;
                let content_start = content_end;
                let mut entries = Vec::new();
                for slot in &batch.slots {
                    entries.push(match slot {
                        Slot::Duplicate(hash) => BatchEntry::StoredEarlier(hash),
                        Slot::New(record) => {
                            let header = &record.header;
                            let part_lengths = &record.part_lengths[..];
                            let entry = BatchEntry::New { index, header, part_lengths };
                            index += 1;
                            content_end += record.content_bytes();
                            entry
                        }
                    });
                }
                visit(&SignedBatch {
                    ledger_time: head.time,
                    standing: batch.standing,
                    envelope: &batch.envelope,
                    entries,
                    history: self,
                    index: first,
                    content: content_start..content_end,
                })?;
            }
            if head.first != start || index == start {
                return Err(Error::damaged(format!("record {start} is lost")));
            }
        }
        Ok(())
    }
}
