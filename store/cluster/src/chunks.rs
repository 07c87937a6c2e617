//! A file's bytes as rows of the table `chunks`.
//!
//! Storing a byte costs PostgreSQL more than compressing it costs a node, and the byte then goes
//! to the write-ahead log, to each standby and to each other node.

use std::{borrow::Cow, io, sync::mpsc, thread};

use parking_lot::Mutex;
use tokio_postgres::Row;

const CHUNK_BYTES: usize = 256 << 10;
const COMPRESSED_BYTES_MIN: usize = 16 << 10;
const THREADS_MAX: usize = 4;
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
    /// Not compressed yet.
    pub fn all_of(file: i64, start: u64, bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        let starts = (start as i64..).step_by(CHUNK_BYTES);
        let chunk = move |(start, raw): (i64, &'a [u8])| Self {
            file,
            start,
            size: raw.len() as i32,
            bytes: raw.into(),
        };
        starts.zip(bytes.chunks(CHUNK_BYTES)).map(chunk)
    }

    pub fn compressed(self) -> Self {
        let compress = || zstd::bulk::compress(&self.bytes, ZSTD_LEVEL).ok();
        match (self.bytes.len() >= COMPRESSED_BYTES_MIN).then(compress).flatten() {
            Some(fewer) if fewer.len() < self.bytes.len() => Self { bytes: fewer.into(), ..self },
            _ => self,
        }
    }
}

/// Whether they are better sent one by one than in one statement.
pub(super) fn are_many(chunks: &[Chunk]) -> bool {
    chunks.iter().map(|chunk| chunk.bytes.len()).sum::<usize>() > 2 * CHUNK_BYTES
}

/// Gives `take` every chunk in any order, as other threads compress them.
pub(super) fn compress_beside<'a, T>(
    chunks: Vec<Chunk<'a>>,
    take: impl FnOnce(mpsc::IntoIter<Chunk<'a>>) -> io::Result<T>,
) -> io::Result<T> {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(THREADS_MAX);
    let (waiting, (done, compressed)) = (&Mutex::new(chunks.into_iter()), mpsc::channel());
    thread::scope(|scope| {
        for done in std::iter::repeat_n(done, threads) {
            let mut own = std::iter::from_fn(|| waiting.lock().next());
            let work = move || drop(own.try_for_each(|chunk| done.send(chunk.compressed())));
            thread::Builder::new().spawn_scoped(scope, work)?;
        }
        take(compressed.into_iter())
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_cover_their_bytes_and_only_large_ones_are_compressed() {
        let bytes = vec![7; CHUNK_BYTES + 10];
        let chunks: Vec<_> = Chunk::all_of(1, 100, &bytes).map(Chunk::compressed).collect();
        let places: Vec<_> =
            chunks.iter().map(|it| (it.start as usize, it.size as usize)).collect();
        assert_eq!(places, [(100, CHUNK_BYTES), (100 + CHUNK_BYTES, 10)]);
        let first = zstd::bulk::decompress(&chunks[0].bytes, CHUNK_BYTES).unwrap();
        assert_eq!([&first[..], &chunks[1].bytes].concat(), bytes);
    }
}
