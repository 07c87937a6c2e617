//! Reads a file on a thread of its own, while the files before it are stored.

use std::{
    cell::Cell,
    ops::ControlFlow,
    path::Path,
    sync::mpsc::{self, Receiver, SendError, SyncSender},
    thread,
};

use deedbook_proto::error::{Error, Result};

use super::{
    reading::{FileEnd, FileReader},
    store::Events,
};

/// A larger file waits for its turn, so that memory holds the long lines of only one.
const FILE_BYTES_MAX: u64 = 32 << 20;
/// As much as a main thread has, since parsers recurse.
const STACK_BYTES: usize = 8 << 20;

/// What the thread hands over.
pub(super) enum Part {
    /// Events, and how many bytes they were read from.
    Batch(Events, u64),
    End(FileEnd),
}

/// A file that is being read. The thread holds one batch at most, and ends when this is dropped.
pub struct ReadAhead(Receiver<Result<Part>>);

impl ReadAhead {
    /// Starts to read a file, unless it is large or no plain file.
    pub fn start(path: &Path) -> Option<Self> {
        path.metadata().ok().filter(|it| it.is_file() && it.len() <= FILE_BYTES_MAX)?;
        let (sender, receiver) = mpsc::sync_channel(0);
        let path = path.to_owned();
        let builder = thread::Builder::new().name("reader".into()).stack_size(STACK_BYTES);
        builder.spawn(move || read(&path, &sender).is_ok()).ok()?;
        Some(Self(receiver))
    }

    pub(super) fn next_part(&self) -> Result<Part> {
        self.0.recv().map_err(|_| Error::unavailable("the thread that reads a file has stopped"))?
    }
}

fn read(path: &Path, parts: &SyncSender<Result<Part>>) -> Result<(), SendError<()>> {
    let send = |part| parts.send(part).map_err(|_| SendError(()));
    let mut reader = match FileReader::open(path, None) {
        Ok(reader) => reader,
        Err(error) => return send(Err(error)),
    };
    let bytes = Cell::new(0);
    let count = |more| {
        bytes.set(bytes.get() + more);
        ControlFlow::Continue(())
    };
    while let Some(events) = reader.next_batch(count) {
        send(Events::redacted_early(events).map(|events| Part::Batch(events, bytes.take())))?;
    }
    send(Ok(Part::End(reader.finish(None))))
}
