//! A segment's content: salted parts end to end, raw while it grows and packed once sealed.
//!
//! A packed file is the raw one in zstd blocks that share a dictionary, so a part keeps its offset.

use std::{
    io,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64;
use zstd::zstd_safe::{CParameter, DCtx, DDict};

use crate::disk::DiskFile;

/// Small, because reading one part costs a whole block. The dictionary makes up for it.
const BLOCK_BYTES: u64 = 4 << 10;
const ZSTD_LEVEL: i32 = 3;
const DICTIONARY_BYTES: usize = 64 << 10;
/// How many blocks, spread over the segment, the dictionary is trained on. Zstd advises ten times
/// the dictionary's size, and more gains under a percent.
const SAMPLE_BLOCKS: u64 = 160;
/// The dictionary's size, the raw size, and a checksum of all after the blocks.
const FOOTER_BYTES: u64 = 16;

pub(crate) enum Content {
    Raw(Arc<dyn DiskFile>),
    Packed(Packed),
    /// No file, or a packed one with no readable block table.
    Lost,
}

/// Numbers the packed files as they are opened. An erasure replaces one under the same name.
static OPENED: AtomicU64 = AtomicU64::new(0);

pub(crate) struct Packed {
    number: u64,
    file: Arc<dyn DiskFile>,
    dictionary: DDict<'static>,
    block_ends: Vec<u32>,
    raw_size: u64,
}

/// One reader's decompressor, and the blocks that it last read.
#[derive(Default)]
pub(crate) struct Unpacker {
    context: Option<DCtx<'static>>,
    /// The packed file, and the numbers of the blocks in `bytes`.
    held: (u64, Range<u64>),
    bytes: Vec<u8>,
}

impl Content {
    /// Opens a packed file, which counts as lost if its block table is damaged.
    pub fn packed(file: Arc<dyn DiskFile>) -> io::Result<Self> {
        let Some(footer_start) = file.size()?.checked_sub(FOOTER_BYTES) else {
            return Ok(Self::Lost);
        };
        let mut footer = [0; FOOTER_BYTES as usize];
        file.read_at(footer_start, &mut footer)?;
        let mut footer = &footer[..];
        let dictionary_bytes = footer.get_u32() as usize;
        let raw_size = u64::from(footer.get_u32());
        let index_bytes = dictionary_bytes + raw_size.div_ceil(BLOCK_BYTES) as usize * 4;
        let checked =
            file.read(footer_start.saturating_sub(index_bytes as u64)..footer_start + 8)?;
        if checked.len() != index_bytes + 8 || xxh3_64(&checked) != footer.get_u64() {
            return Ok(Self::Lost);
        }
        let (dictionary, ends) = checked[..index_bytes].split_at(dictionary_bytes);
        let block_ends = ends.as_chunks().0.iter().map(|end| u32::from_be_bytes(*end)).collect();
        let number = OPENED.fetch_add(1, Relaxed);
        let packed =
            |dictionary| Self::Packed(Packed { number, file, dictionary, block_ends, raw_size });
        Ok(DDict::try_create(dictionary).map_or(Self::Lost, packed))
    }

    pub fn size(&self) -> io::Result<u64> {
        match self {
            Self::Raw(file) => file.size(),
            Self::Packed(packed) => Ok(packed.raw_size),
            Self::Lost => Ok(0),
        }
    }

    /// Reads a range, or less if the content ends first. A damaged block reads as zeros, which no
    /// commitment matches, so the parts in other blocks stay readable.
    pub fn read<'a>(&self, range: Range<u64>, unpacker: &'a mut Unpacker) -> io::Result<&'a [u8]> {
        match self {
            Self::Raw(file) => {
                unpacker.held = Default::default();
                file.read_into(range, &mut unpacker.bytes)?;
                Ok(&unpacker.bytes)
            }
            Self::Packed(packed) if range.start < range.end.min(packed.raw_size) => {
                let end = range.end.min(packed.raw_size);
                let blocks = range.start / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES);
                let (held_file, held) = &unpacker.held;
                if *held_file != packed.number || blocks.start < held.start || blocks.end > held.end
                {
                    unpacker.held = Default::default();
                    packed.unpack(blocks.start as usize..blocks.end as usize, unpacker)?;
                    unpacker.held = (packed.number, blocks);
                }
                let base = unpacker.held.1.start * BLOCK_BYTES;
                Ok(&unpacker.bytes[(range.start - base) as usize..(end - base) as usize])
            }
            _ => Ok(&[]),
        }
    }
}

impl Packed {
    fn unpack(&self, blocks: Range<usize>, unpacker: &mut Unpacker) -> io::Result<()> {
        let start =
            |number: usize| number.checked_sub(1).map_or(0, |before| self.block_ends[before]);
        let base = start(blocks.start);
        let packed = self.file.read(base.into()..start(blocks.end).into())?;
        let context = unpacker.context.get_or_insert_with(DCtx::create);
        unpacker.bytes.resize(blocks.len() * BLOCK_BYTES as usize, 0);
        for (number, block) in blocks.zip(unpacker.bytes.chunks_mut(BLOCK_BYTES as usize)) {
            let [from, to] = [number, number + 1].map(|at| start(at).wrapping_sub(base) as usize);
            let frame = packed.get(from..to).unwrap_or_default();
            let filled =
                context.decompress_using_ddict(block, frame, &self.dictionary).unwrap_or(0);
            block[filled..].fill(0);
        }
        Ok(())
    }
}

/// Trains a dictionary, which is empty if there is too little to learn from.
fn train(raw: &(dyn DiskFile + 'static), raw_size: u64) -> io::Result<Vec<u8>> {
    let starts = (0..raw_size).step_by((raw_size / SAMPLE_BLOCKS).max(BLOCK_BYTES) as usize);
    let samples =
        starts.map(|start| raw.read(start..start + BLOCK_BYTES)).collect::<io::Result<Vec<_>>>()?;
    let size = DICTIONARY_BYTES.min(raw_size as usize / 64);
    Ok(zstd::dict::from_samples(&samples, size).unwrap_or_default())
}

/// Writes raw content in its packed form.
pub(crate) fn pack(raw: &(dyn DiskFile + 'static), packed: &dyn DiskFile) -> io::Result<()> {
    const STRIDE_BYTES: u64 = 256 * BLOCK_BYTES;
    let raw_size = raw.size()?;
    let mut written = 0;
    let mut index = train(raw, raw_size)?;
    let dictionary_bytes = index.len() as u32;
    let mut compressor = zstd::bulk::Compressor::with_dictionary(ZSTD_LEVEL, &index)?;
    compressor.set_parameter(CParameter::DictIdFlag(false))?;
    let mut stride = Vec::new();
    let mut blocks = Vec::new();
    for start in (0..raw_size).step_by(STRIDE_BYTES as usize) {
        raw.read_into(start..start + STRIDE_BYTES, &mut stride)?;
        blocks.clear();
        for block in stride.chunks(BLOCK_BYTES as usize) {
            blocks.extend(compressor.compress(block)?);
            index.put_u32((written + blocks.len() as u64) as u32);
        }
        packed.write_at(written, &blocks)?;
        written += blocks.len() as u64;
    }
    index.put_u32(dictionary_bytes);
    index.put_u32(raw_size as u32);
    index.put_u64(xxh3_64(&index));
    packed.write_at(written, &index)
}
