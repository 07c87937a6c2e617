//! A file's bytes as rows of the table `chunks`.
//!
//! Storing a byte costs PostgreSQL more than compressing it costs a node, and the byte then goes
//! to the write-ahead log, to each standby and to each other node.

use std::{borrow::Cow, io};

use tokio_postgres::Row;

const CHUNK_BYTES: usize = 256 << 10;
const COMPRESSED_BYTES_MIN: usize = 16 << 10;
const ZSTD_LEVEL: i32 = 1;

/// One commit's bytes of one file, or a slice of them.
pub(super) struct Chunk<'a> {
    pub file: i64,
    pub start: i64,
    /// Before compression. A chunk whose bytes are this long is not compressed.
    pub size: i32,
    pub bytes: Cow<'a, [u8]>,
}

impl<'a> Chunk<'a> {
    /// Each is compressed only when it is taken.
    pub fn all_of(file: i64, start: u64, bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        let starts = (start as i64..).step_by(CHUNK_BYTES);
        starts.zip(bytes.chunks(CHUNK_BYTES)).map(move |(start, raw)| {
            let compress = || zstd::bulk::compress(raw, ZSTD_LEVEL).ok();
            let compressed = (raw.len() >= COMPRESSED_BYTES_MIN).then(compress).flatten();
            let compressed = compressed.filter(|it| it.len() < raw.len());
            let bytes = compressed.map_or(raw.into(), Cow::Owned);
            Self { file, start, size: raw.len() as i32, bytes }
        })
    }

    /// Whether these many bytes are better sent chunk by chunk than in one statement.
    pub fn are_many(bytes: u64) -> bool {
        bytes > 2 * CHUNK_BYTES as u64
    }
}

/// The bytes of a row, as they were written.
pub(super) fn unpack(row: &Row) -> io::Result<Cow<'_, [u8]>> {
    let (size, bytes): (i32, &[u8]) = (row.get("size"), row.get("bytes"));
    if bytes.len() == size as usize {
        return Ok(bytes.into());
    }
    let damaged = |error| io::Error::other(format!("a chunk in PostgreSQL is damaged: {error}"));
    Ok(zstd::bulk::decompress(bytes, CHUNK_BYTES.min(size as usize)).map_err(damaged)?.into())
}
