//! A segment's log taken apart and put together as `docs/storage.md` describes it, with the right
//! checksums: what a careful forger would do.

use std::ops::Range;

use bytes::{Buf, BufMut};
use prost::encoding::decode_varint;
use xxhash_rust::xxh3::xxh3_64_with_seed as checksum;

pub const COMMIT_HEAD_BYTES: usize = 64;
pub const BATCH_HEAD_BYTES: usize = 139;

#[derive(Clone)]
pub struct Frame {
    pub kind: u8,
    pub body: Vec<u8>,
}

pub fn split(mut log: &[u8]) -> Vec<Frame> {
    let mut frames = Vec::new();
    while !log.is_empty() {
        let (kind, length) = (log.get_u8(), log.get_u32() as usize);
        frames.push(Frame { kind, body: log[4..4 + length].to_vec() });
        log.advance(4 + length + 8);
    }
    frames
}

pub fn join(frames: &[Frame]) -> Vec<u8> {
    let mut log = Vec::new();
    for frame in frames {
        let at = log.len();
        log.put_u8(frame.kind);
        log.put_u32(frame.body.len() as u32);
        log.put_u32(checksum(&log[at..], at as u64) as u32);
        log.put_slice(&frame.body);
        log.put_u64(checksum(&frame.body, at as u64));
    }
    log
}

impl Frame {
    /// Where the slots of a commit's first batch lie in its body, each with its checksum.
    pub fn slots(&self) -> Vec<Range<usize>> {
        let count = (&self.body[COMMIT_HEAD_BYTES + 41..]).get_u16();
        let mut rest = &self.body[COMMIT_HEAD_BYTES + BATCH_HEAD_BYTES..];
        let slot = |_| {
            let start = self.body.len() - rest.len();
            let header = decode_varint(&mut rest).unwrap();
            rest.advance(header as usize);
            (0..decode_varint(&mut rest).unwrap()).for_each(|_| drop(decode_varint(&mut rest)));
            rest.advance(4);
            start..self.body.len() - rest.len()
        };
        (0..count).map(slot).collect()
    }

    pub fn mend_slots(&mut self, slots: &[Range<usize>]) {
        for (slot, index) in slots.iter().zip((&self.body[..]).get_u64() % (1 << 63)..) {
            let check = checksum(&self.body[slot.start..slot.end - 4], index) as u32;
            self.body[slot.end - 4..slot.end].copy_from_slice(&check.to_be_bytes());
        }
    }
}
