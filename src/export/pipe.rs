//! Hashing and writing on a second thread, while the first reads and formats.

use std::{
    io::{self, Write},
    mem,
    sync::mpsc::{SyncSender, sync_channel},
};

use sha2::{Digest, Sha256};

use crate::{Error, Result};

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_QUEUED: usize = 8;

/// Hands what is written to the second thread, a chunk at a time.
pub(super) struct Pipe {
    chunk: Vec<u8>,
    chunks: SyncSender<Vec<u8>>,
}

/// What went through a pipe.
#[derive(Default)]
pub(super) struct Passed {
    pub bytes: u64,
    pub hasher: Sha256,
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(CHUNK_BYTES - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..taken]);
        if self.chunk.len() == CHUNK_BYTES {
            self.flush()?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        let full = mem::replace(&mut self.chunk, Vec::with_capacity(CHUNK_BYTES));
        self.chunks.send(full).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

/// Runs `produce`, and copies what it writes to `out` while hashing it.
pub(super) fn through<T>(
    out: &mut (dyn Write + Send),
    produce: impl FnOnce(&mut Pipe) -> Result<T>,
) -> Result<(T, Passed)> {
    let (chunks, queue) = sync_channel::<Vec<u8>>(CHUNKS_QUEUED);
    std::thread::scope(|scope| {
        let consumer = scope.spawn(move || -> io::Result<Passed> {
            let mut passed = Passed::default();
            for chunk in queue {
                passed.bytes += chunk.len() as u64;
                passed.hasher.update(&chunk);
                out.write_all(&chunk)?;
            }
            Ok(passed)
        });
        let mut pipe = Pipe { chunk: Vec::new(), chunks };
        let produced = produce(&mut pipe).and_then(|value| Ok(pipe.flush().map(|()| value)?));
        drop(pipe);
        // A failed write comes first, as it is also why the producer stopped.
        let passed =
            consumer.join().map_err(|_| Error::unavailable("the export's writer failed"))??;
        Ok((produced?, passed))
    })
}
