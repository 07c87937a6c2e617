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

pub struct SignedBatch<'a> {
    pub ledger_time: i64,
    pub standing: Standing,
    pub envelope: &'a Envelope,
    pub entries: Vec<BatchEntry<'a>>,
    history: &'a History,
    /// Of its first new record.
    index: u64,
    content: Range<u64>,
}

pub enum BatchEntry<'a> {
    StoredEarlier(&'a Hash),
    New { index: u64, header: &'a Bytes, part_lengths: &'a [u32] },
}

impl SignedBatch<'_> {
    /// The parts of its new records end to end, unchecked. It is shorter if content is lost.
    pub fn content(&self) -> Result<Vec<u8>> {
        let (segment, _) = self.history.records.locate(self.index);
        Ok(segment.files.read_content(segment.first, self.content.clone())?)
    }
}

impl History {
    /// `size` is that of a checkpoint.
    pub fn visit_batches(
        &self,
        size: u64,
        mut visit: impl FnMut(&SignedBatch) -> Result<()>,
    ) -> Result<()> {
        let mut index = 0;
        while index < size {
            let (start, Commit { head, batches }) = (index, self.commit_of(index)?.0);
            let mut content_end = head.content.start;
            for batch in &batches {
                let (first, content_start, mut entries) = (index, content_end, Vec::new());
                for slot in &batch.slots {
                    entries.push(match slot {
                        Slot::Duplicate(hash) => BatchEntry::StoredEarlier(hash),
                        Slot::New(record) => {
                            let (header, part_lengths) = (&record.header, &record.part_lengths[..]);
                            (index, content_end) =
                                (index + 1, content_end + record.content_bytes());
                            BatchEntry::New { index: index - 1, header, part_lengths }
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
