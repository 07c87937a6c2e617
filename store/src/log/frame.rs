//! The bytes of a segment's log: commit frames, each followed by a checkpoint frame once synced.
//!
//! Checksums are seeded with their place, so a frame or slot is valid only where it was written.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};
use deedbook_proto::{
    Hash, KeyId, StreamId, batch::Envelope, hash, leaf::Standing, v1::Record as SentRecord,
};
use prost::encoding::{decode_varint, encode_varint};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed as checksum;

pub(crate) const HEAD_BYTES: usize = 9;
const TRAILER_BYTES: usize = 8;
pub(crate) const COMMIT: u8 = b'C';
const CHECKPOINT: u8 = b'K';
pub(crate) const CHECKPOINT_FRAME_BYTES: usize = HEAD_BYTES + 104 + TRAILER_BYTES;

/// A checkpoint as the log holds it. Governance supplies the origin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Seal {
    pub size: u64,
    pub root: Hash,
    pub signature: [u8; 64],
}

/// What a commit says before its batches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CommitHead {
    pub first: u64,
    pub time: i64,
    /// The chain value of the leaf before `first`.
    pub previous: Hash,
    pub content: Range<u64>,
    pub content_checksum: u64,
}

pub(crate) struct Commit {
    pub head: CommitHead,
    pub batches: Vec<StoredBatch>,
}

pub(crate) struct StoredBatch {
    pub standing: Standing,
    pub envelope: Envelope,
    pub slots: Vec<Slot>,
}

pub(crate) enum Slot {
    /// A record that was stored earlier. Its hash lets the batch's signature be checked.
    Duplicate(Hash),
    New(StoredRecord),
}

pub(crate) struct StoredRecord {
    /// Where the slot lies in the log.
    pub place: Range<u64>,
    pub header: Bytes,
    pub part_lengths: SmallVec<[u32; 4]>,
}

pub(crate) enum Frame {
    Commit(Commit),
    Checkpoint(Seal),
}

pub(crate) struct BadFrame {
    /// How far it is known to reach.
    pub length: usize,
    /// The record whose slot is bad, if the fault lies in one.
    pub record: Option<u64>,
}

impl StoredBatch {
    pub fn new_records(&self) -> impl Iterator<Item = &StoredRecord> {
        self.slots.iter().filter_map(|slot| match slot {
            Slot::New(record) => Some(record),
            Slot::Duplicate(_) => None,
        })
    }

    /// One for each slot.
    pub fn header_hashes(&self) -> Vec<Hash> {
        let hash = |slot: &Slot| match slot {
            Slot::Duplicate(hash) => *hash,
            Slot::New(record) => hash::header(&record.header),
        };
        self.slots.iter().map(hash).collect()
    }
}

impl StoredRecord {
    /// Takes the slot of record `index`, which lies at `offset`, off the front of `bytes`.
    pub fn take(bytes: &mut Bytes, offset: u64, index: u64) -> Option<Self> {
        let mut rest = &bytes[..];
        let header_length = usize::try_from(decode_varint(&mut rest).ok()?).ok()?;
        let header_start = bytes.len() - rest.len();
        rest = rest.get(header_length..)?;
        let mut part_lengths = SmallVec::new();
        for _ in 0..decode_varint(&mut rest).ok()? {
            part_lengths.push(u32::try_from(decode_varint(&mut rest).ok()?).ok()?);
        }
        let checked = bytes.len() - rest.len();
        if rest.try_get_u32().ok()? != checksum(&bytes[..checked], index) as u32 {
            return None;
        }
        let header = bytes.slice(header_start..header_start + header_length);
        bytes.advance(checked + 4);
        Some(Self { place: offset..offset + checked as u64 + 4, header, part_lengths })
    }

    pub fn content_bytes(&self) -> u64 {
        self.part_lengths.iter().map(|length| u64::from(*length)).sum()
    }
}

/// The whole length of the frame whose head is at the start of `bytes`.
pub(crate) fn frame_length(bytes: &[u8], offset: u64) -> Option<usize> {
    let (head, mut rest) = bytes.split_first_chunk::<5>()?;
    let is_head = matches!(head[0], COMMIT | CHECKPOINT)
        && rest.try_get_u32().ok()? == checksum(head, offset) as u32;
    is_head.then(|| HEAD_BYTES + (&head[1..]).get_u32() as usize + TRAILER_BYTES)
}

/// Reads the frame at the start of `bytes`, which lies at `offset`, and gives its length.
pub(crate) fn parse(bytes: &Bytes, offset: u64) -> Result<(Frame, usize), BadFrame> {
    let length =
        frame_length(bytes, offset).ok_or(BadFrame { length: HEAD_BYTES, record: None })?;
    let bad = |record| BadFrame { length, record };
    let mut trailer = bytes.get(length - TRAILER_BYTES..length).ok_or(bad(None))?;
    let mut body = bytes.slice(HEAD_BYTES..length - TRAILER_BYTES);
    let is_intact = trailer.get_u64() == checksum(&body, offset);
    let frame = match bytes[0] {
        COMMIT => {
            let body_end = offset + (length - TRAILER_BYTES) as u64;
            Frame::Commit(take_commit(&mut body, body_end).map_err(bad)?)
        }
        _ => Frame::Checkpoint(take_seal(&mut body).ok_or(bad(None))?),
    };
    if is_intact && body.is_empty() { Ok((frame, length)) } else { Err(bad(None)) }
}

fn take_array<const N: usize>(bytes: &mut Bytes) -> Option<[u8; N]> {
    let array = *bytes.first_chunk()?;
    bytes.advance(N);
    Some(array)
}

fn take_seal(body: &mut Bytes) -> Option<Seal> {
    Some(Seal {
        size: body.try_get_u64().ok()?,
        root: take_array(body)?,
        signature: take_array(body)?,
    })
}

fn take_commit_head(body: &mut Bytes) -> Option<CommitHead> {
    Some(CommitHead {
        first: body.try_get_u64().ok().filter(|first| *first < 1 << 63)?,
        time: body.try_get_i64().ok()?,
        previous: take_array(body)?,
        content: body.try_get_u32().ok()?.into()..body.try_get_u32().ok()?.into(),
        content_checksum: body.try_get_u64().ok()?,
    })
}

fn take_batch_head(body: &mut Bytes) -> Option<StoredBatch> {
    let standing = Standing::from_byte(body.try_get_u8().ok()?)?;
    let envelope = Envelope {
        key: KeyId(take_array(body)?),
        stream: StreamId(take_array(body)?),
        first: body.try_get_u64().ok()?,
        count: body.try_get_u16().ok()?,
        start_link: take_array(body)?,
        signature: take_array(body)?,
    };
    envelope.check().ok()?;
    Some(StoredBatch { standing, slots: Vec::with_capacity(envelope.count.into()), envelope })
}

fn take_commit(body: &mut Bytes, body_end: u64) -> Result<Commit, Option<u64>> {
    let head = take_commit_head(body).ok_or(None)?;
    let mut batches = Vec::new();
    let mut index = head.first;
    while !body.is_empty() {
        let mut batch = take_batch_head(body).ok_or(Some(index))?;
        let first = index;
        for _ in 0..batch.envelope.count {
            if body.is_empty() {
                return Err(Some(first));
            }
            let slot = if body.first() == Some(&0) {
                body.advance(1);
                take_array(body).map(Slot::Duplicate)
            } else {
                StoredRecord::take(body, body_end - body.len() as u64, index).map(Slot::New)
            };
            index += u64::from(matches!(slot, Some(Slot::New(_))));
            batch.slots.push(slot.ok_or(Some(index))?);
        }
        batches.push(batch);
    }
    Ok(Commit { head, batches })
}

/// Builds the frame that will lie at `offset`.
pub(crate) struct FrameBuilder<'a> {
    bytes: &'a mut Vec<u8>,
    offset: u64,
}

impl<'a> FrameBuilder<'a> {
    fn start(bytes: &'a mut Vec<u8>, offset: u64, kind: u8) -> Self {
        bytes.clear();
        bytes.resize(HEAD_BYTES, kind);
        Self { bytes, offset }
    }

    pub fn commit(bytes: &'a mut Vec<u8>, offset: u64, head: &CommitHead) -> Self {
        let frame = Self::start(bytes, offset, COMMIT);
        frame.bytes.put_u64(head.first);
        frame.bytes.put_i64(head.time);
        frame.bytes.put_slice(&head.previous);
        frame.bytes.put_u32(head.content.start as u32);
        frame.bytes.put_u32(head.content.end as u32);
        frame.bytes.put_u64(head.content_checksum);
        frame
    }

    pub fn checkpoint(bytes: &'a mut Vec<u8>, offset: u64, seal: &Seal) -> Self {
        let frame = Self::start(bytes, offset, CHECKPOINT);
        frame.bytes.put_u64(seal.size);
        frame.bytes.put_slice(&seal.root);
        frame.bytes.put_slice(&seal.signature);
        frame
    }

    pub fn batch(&mut self, standing: Standing, envelope: &Envelope) {
        self.bytes.put_u8(standing as u8);
        self.bytes.put_slice(&envelope.key.0);
        self.bytes.put_slice(&envelope.stream.0);
        self.bytes.put_u64(envelope.first);
        self.bytes.put_u16(envelope.count);
        self.bytes.put_slice(&envelope.start_link);
        self.bytes.put_slice(&envelope.signature);
    }

    pub fn duplicate(&mut self, hash: &Hash) {
        self.bytes.put_u8(0);
        self.bytes.put_slice(hash);
    }

    /// Returns where the slot will lie in the log.
    pub fn record(&mut self, index: u64, record: &SentRecord) -> Range<u64> {
        let start = self.bytes.len();
        encode_varint(record.header.len() as u64, self.bytes);
        self.bytes.put_slice(&record.header);
        encode_varint(record.parts.len() as u64, self.bytes);
        for part in &record.parts {
            encode_varint(part.len() as u64, self.bytes);
        }
        let check = checksum(&self.bytes[start..], index) as u32;
        self.bytes.put_u32(check);
        self.offset + start as u64..self.offset + self.bytes.len() as u64
    }

    pub fn finish(self) -> &'a [u8] {
        let body_length = (self.bytes.len() - HEAD_BYTES) as u32;
        self.bytes[1..5].copy_from_slice(&body_length.to_be_bytes());
        let head_check = checksum(&self.bytes[..5], self.offset) as u32;
        self.bytes[5..HEAD_BYTES].copy_from_slice(&head_check.to_be_bytes());
        let body_check = checksum(&self.bytes[HEAD_BYTES..], self.offset);
        self.bytes.put_u64(body_check);
        self.bytes
    }
}
