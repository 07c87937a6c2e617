//! Turning sequenced batches into a commit's bytes, and into leaves and index entries.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use crate::{
    disk::align_like,
    index::{growing::Placement, table::stream_term},
    log::{
        Extent,
        frame::{CommitHead, FrameBuilder},
        tip::Tip,
    },
    segment::Segment,
    writer::sequence::Sequenced,
};

/// Buffers that are kept from one commit to the next.
#[derive(Default)]
pub(crate) struct Encoder {
    frame: Vec<u8>,
    content: Vec<u8>,
}

pub(crate) struct Encoded<'a> {
    pub frame: &'a [u8],
    pub content: &'a [u8],
    batches: &'a [Sequenced<'a>],
    start: Extent,
    time: i64,
    /// Where each new record will lie in the log.
    slots: Vec<Range<u64>>,
}

impl Encoder {
    /// Encodes the commit that will follow `tip`, and lie at `start`.
    pub fn encode<'a>(
        &'a mut self,
        batches: &'a [Sequenced],
        tip: &Tip,
        start: Extent,
        time: i64,
    ) -> Encoded<'a> {
        let most = batches.iter().map(|batch| batch.admitted.bytes()).sum();
        let padding = align_like(&mut self.content, start.content, most);
        for batch in batches {
            for (number, record) in batch.new_records() {
                let start = self.content.len();
                for part in &record.sent.parts {
                    self.content.extend_from_slice(part);
                }
                if batch.blanked(number).is_some() {
                    self.content[start..].fill(0);
                }
            }
        }
        let content = &self.content[padding..];
        let head = CommitHead {
            first: tip.size(),
            time,
            previous: tip.chain,
            content: start.content..start.content + content.len() as u64,
            content_checksum: xxh3_64(content),
        };
        let mut frame = FrameBuilder::commit(&mut self.frame, start.log, &head);
        let mut slots = Vec::new();
        for batch in batches {
            frame.batch(batch.standing, batch.admitted.batch.envelope());
            for (record, index) in batch.admitted.batch.records().iter().zip(&batch.indexes) {
                if *index < batch.first_new {
                    frame.duplicate(&record.hash)
                } else {
                    slots.push(frame.record(*index, &record.sent))
                }
            }
        }
        Encoded { frame: frame.finish(), content, batches, start, time, slots }
    }
}

impl Encoded<'_> {
    /// Adds the commit's leaves to `tip`, and its records to the segment's index. That is safe
    /// before the commit is durable: no reader looks past the size that was last published.
    pub fn derive(&self, tip: &mut Tip, segment: &Segment) {
        let mut slots = self.slots.iter().cloned();
        let mut content_offset = self.start.content;
        segment.grow(|table| table.start_commit(self.start.log, self.time));
        for batch in self.batches {
            let envelope = batch.admitted.batch.envelope();
            let standing = batch.standing;
            let envelope_hash = envelope.hash();
            let stream = stream_term(envelope);
            let mut tiles = Vec::new();
            for (_, record) in batch.new_records() {
                tip.push(self.time, standing, record.hash, envelope_hash, &mut tiles);
            }
            segment.grow(|table| {
                table.tiles.extend(tiles);
                for ((number, record), slot) in batch.new_records().zip(&mut slots) {
                    table.push(
                        Placement { slot, content_offset, stream, number, standing },
                        batch.blanked(number).unwrap_or(&record.kept.entry),
                    );
                    if record.kept.governance.is_some() {
                        table.copy_governance(&record.sent.header);
                    }
                    content_offset += (record.sent.size() - record.sent.header.len()) as u64;
                }
            });
        }
    }
}
