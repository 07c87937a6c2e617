//! What waits on disk for its receipt, one file each, oldest first by name.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use deedbook_proto::{
    error::{Error, Result},
    v1::{AppendRequest, Batch, Receipt},
};
use prost::Message;

use crate::{clock, files, session::Session, sink::Sink};

const REFUSED: &str = "refused";

/// What came of sending a spool.
#[derive(Debug, Default)]
#[must_use = "batches may be waiting, or may have been refused"]
#[non_exhaustive]
pub struct Delivery {
    pub receipts: Vec<Receipt>,
    /// Batches that the sink will never take, each with its file under the spool's folder.
    pub refused: Vec<(String, Error)>,
    /// How many batches stay in the spool for the next flush, and why.
    pub waiting: usize,
    pub held_up_by: Option<Error>,
    /// What the program's user should hear about the ledger.
    pub notices: Vec<String>,
}

/// Several processes may share one: a batch that is sent twice is stored once.
pub struct Spool {
    folder: PathBuf,
    /// Names never go back, even if the clock does.
    last_time: i64,
}

/// A signed batch needs no key to be sent, but only a session checks the ledger's checkpoints.
pub enum Carrier<'a> {
    Session(&'a mut Session),
    Sink(&'a Sink),
}

impl Carrier<'_> {
    async fn send(&mut self, encoded: Vec<u8>) -> Result<Receipt> {
        let batch = Batch::decode(Bytes::from(encoded))
            .map_err(|error| Error::invalid(format!("the spooled batch is damaged: {error}")))?;
        match self {
            Self::Session(session) => session.send_batch(batch).await,
            Self::Sink(sink) => {
                sink.append(AppendRequest { batch: Some(batch), ..AppendRequest::default() }).await
            }
        }
    }
}

impl Spool {
    pub const BATCH: &str = ".batch";

    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), last_time: 0 }
    }

    pub fn add(&mut self, batch: &Batch) -> io::Result<()> {
        self.put(&batch.stream, Self::BATCH, &batch.encode_to_vec())
    }

    /// `writer` keeps apart the names of processes that share the spool.
    pub fn put(&mut self, writer: &[u8], suffix: &str, bytes: &[u8]) -> io::Result<()> {
        self.last_time = clock::now().max(self.last_time + 1);
        let name = format!("{:020}-{}{suffix}", self.last_time, hex::encode(writer));
        files::replace(&self.folder.join(name), bytes)
    }

    pub fn waiting(&self, suffixes: &[&str]) -> io::Result<Vec<String>> {
        let mut names = files::list(&self.folder)?;
        names.retain(|name| suffixes.iter().any(|suffix| name.ends_with(suffix)));

        Ok(names)
    }

    /// `None` if another process has sent it since.
    pub fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        files::read(&self.folder.join(name))
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        files::remove(&self.folder.join(name))
    }

    /// Returns the file's new name. Moving it back sends it again.
    pub fn set_aside(&self, name: &str) -> io::Result<String> {
        let aside = format!("{REFUSED}/{name}");
        let path = self.folder.join(&aside);
        files::create_folder_for(&path)?;
        files::found(fs::rename(self.folder.join(name), &path)).map_err(files::naming(&path))?;
        Ok(aside)
    }

    /// How many files have been set aside.
    pub fn refused(&self) -> io::Result<usize> {
        Ok(files::list(&self.folder.join(REFUSED))?.len())
    }

    /// Sends the batches in order, up to the first that may go better later.
    pub async fn drain(&self, mut carrier: Carrier<'_>) -> Result<Delivery> {
        let (names, mut delivery) = (self.waiting(&[Self::BATCH])?, Delivery::default());
        for (sent, name) in names.iter().enumerate() {
            let Some(encoded) = self.read(name)? else { continue };
            match carrier.send(encoded).await {
                Ok(receipt) => {
                    self.remove(name)?;
                    delivery.receipts.push(receipt);
                }
                Err(error) if error.kind().is_refusal() => {
                    delivery.refused.push((self.set_aside(name)?, error));
                }
                Err(error) => {
                    (delivery.waiting, delivery.held_up_by) = (names.len() - sent, Some(error));
                    break;
                }
            }
        }
        if let Carrier::Session(session) = carrier {
            if !delivery.receipts.is_empty() {
                session.remember();
            }
            delivery.notices = session.take_notices();
        }
        Ok(delivery)
    }
}
