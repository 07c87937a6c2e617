//! A segment's content: salted parts end to end, raw while it grows and packed once sealed.
//!
//! A packed file is the raw one in zstd blocks, so a part keeps its offset.

use std::{io, ops::Range, sync::Arc};

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64;

use super::disk::DiskFile;

/// Small, because reading one part costs a whole block.
const BLOCK_BYTES: u64 = 16 << 10;
const ZSTD_LEVEL: i32 = 1;
/// The raw size and the block table's checksum.
const FOOTER_BYTES: u64 = 16;

pub(super) enum Content {
    Raw(Arc<dyn DiskFile>),
    Packed {
        file: Arc<dyn DiskFile>,
        block_ends: Vec<u32>,
        raw_size: u64,
    },
    /// No file, or a packed one with no readable block table.
    Lost,
}

/// One reader's decompressor, and the block that it last read.
#[derive(Default)]
pub(super) struct Unpacker {
    decompressor: Option<zstd::bulk::Decompressor<'static>>,
    /// The segment and block number of `block`.
    held: Option<(u64, usize)>,
    block: Vec<u8>,
}

impl Content {
    pub fn packed(file: Arc<dyn DiskFile>) -> io::Result<Self> {
        let Some(table_end) = file.size()?.checked_sub(FOOTER_BYTES) else {
            return Ok(Self::Lost);
        };
        let mut footer = [0; FOOTER_BYTES as usize];
        file.read_at(table_end, &mut footer)?;
        let raw_size = (&footer[..]).get_u64();
        let table_start = table_end.saturating_sub(raw_size.div_ceil(BLOCK_BYTES) * 4);
        let table = file.read(table_start..table_end + 8)?;
        if xxh3_64(&table) != (&footer[8..]).get_u64() {
            return Ok(Self::Lost);
        }
        let ends = table[..table.len().saturating_sub(8)].as_chunks().0;
        let block_ends = ends.iter().map(|end| u32::from_be_bytes(*end)).collect();
        Ok(Self::Packed { file, block_ends, raw_size })
    }

    pub fn size(&self) -> io::Result<u64> {
        match self {
            Self::Raw(file) => file.size(),
            Self::Packed { raw_size, .. } => Ok(*raw_size),
            Self::Lost => Ok(0),
        }
    }

    /// Shorter than asked for if the content ends first. A damaged block reads as zeros, which no
    /// commitment matches, so the parts in other blocks stay readable.
    pub fn read(
        &self,
        segment: u64,
        range: Range<u64>,
        unpacker: &mut Unpacker,
    ) -> io::Result<Vec<u8>> {
        let (file, block_ends, end) = match self {
            Self::Raw(file) => return file.read(range),
            Self::Packed { file, block_ends, raw_size } => {
                (file, block_ends, range.end.min(*raw_size))
            }
            Self::Lost => return Ok(Vec::new()),
        };
        let mut bytes = Vec::with_capacity(end.saturating_sub(range.start).min(1 << 26) as usize);
        let mut at = range.start;
        while at < end {
            let number = (at / BLOCK_BYTES) as usize;
            let Some(block_end) = block_ends.get(number) else { break };
            if unpacker.held != Some((segment, number)) {
                let start = number.checked_sub(1).map_or(0, |before| block_ends[before]);
                unpacker.unpack(&file.read(start.into()..(*block_end).into())?)?;
                unpacker.held = Some((segment, number));
            }
            let from = (at % BLOCK_BYTES) as usize;
            let taken = (BLOCK_BYTES as usize - from).min((end - at) as usize);
            bytes.extend_from_slice(&unpacker.block[from..from + taken]);
            at += taken as u64;
        }
        Ok(bytes)
    }
}

impl Unpacker {
    fn unpack(&mut self, packed: &[u8]) -> io::Result<()> {
        let decompressor = match &mut self.decompressor {
            Some(decompressor) => decompressor,
            none => none.insert(zstd::bulk::Decompressor::new()?),
        };
        self.block.resize(BLOCK_BYTES as usize, 0);
        let filled = decompressor.decompress_to_buffer(packed, &mut self.block[..]).unwrap_or(0);
        self.block[filled..].fill(0);
        Ok(())
    }
}

pub(super) fn pack(raw: &(dyn DiskFile + 'static), packed: &dyn DiskFile) -> io::Result<()> {
    const STRIDE_BYTES: u64 = 64 * BLOCK_BYTES;
    let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
    let (raw_size, mut written, mut table) = (raw.size()?, 0, Vec::new());
    for start in (0..raw_size).step_by(STRIDE_BYTES as usize) {
        let mut blocks = Vec::new();
        for block in raw.read(start..start + STRIDE_BYTES)?.chunks(BLOCK_BYTES as usize) {
            blocks.extend(compressor.compress(block)?);
            table.put_u32((written + blocks.len() as u64) as u32);
        }
        packed.write_at(written, &blocks)?;
        written += blocks.len() as u64;
    }
    table.put_u64(raw_size);
    table.put_u64(xxh3_64(&table));
    packed.write_at(written, &table)
}
