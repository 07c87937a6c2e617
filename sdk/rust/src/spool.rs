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
    /// One for each batch that was stored.
    pub receipts: Vec<Receipt>,
    /// Batches that the sink will never take, each with its file under the spool's folder.
    pub refused: Vec<(String, Error)>,
    /// How many batches stay in the spool for the next flush.
    pub waiting: usize,
    /// Why they stay.
    pub held_up_by: Option<Error>,
    /// Warnings about the ledger, for the program's user.
    pub notices: Vec<String>,
}

/// A folder of files that wait to be sent.
///
/// Several processes may share one: a batch that is sent twice is stored once.
pub struct Spool {
    folder: PathBuf,
    /// Names never go back, even if the clock does.
    last_time: i64,
}

impl Spool {
    /// The suffix of a file that holds a signed batch.
    pub const BATCH: &str = ".batch";

    /// Names a spool. Its folder is created with the first file.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), last_time: 0 }
    }

    pub(crate) fn add(&mut self, batch: &Batch) -> io::Result<()> {
        self.put(&batch.stream, Self::BATCH, &batch.encode_to_vec())
    }

    /// Syncs a new file. `writer` keeps apart the names of processes that share the spool.
    pub fn put(&mut self, writer: &[u8], suffix: &str, bytes: &[u8]) -> io::Result<()> {
        self.last_time = clock::now().max(self.last_time + 1);
        let name = format!("{:020}-{}{suffix}", self.last_time, hex::encode(writer));
        files::replace(&self.folder.join(name), bytes)
    }

    /// Lists the waiting files that have one of these suffixes, oldest first.
    pub fn waiting(&self, suffixes: &[&str]) -> io::Result<Vec<String>> {
        let mut names = files::list(&self.folder)?;
        names.retain(|name| suffixes.iter().any(|suffix| name.ends_with(suffix)));
        Ok(names)
    }

    /// Whether a batch of this stream waits, or was refused.
    pub(crate) fn holds(&self, stream: &[u8]) -> io::Result<bool> {
        let suffix = format!("-{}{}", hex::encode(stream), Self::BATCH);
        // In this order, a file that another process sets aside meanwhile is still seen.
        let mut names = files::list(&self.folder)?;
        names.extend(files::list(&self.folder.join(REFUSED))?);
        Ok(names.iter().any(|name| name.ends_with(&suffix)))
    }

    /// Reads a file. Returns `None` if another process has sent it since.
    pub fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        files::read(&self.folder.join(name))
    }

    /// Removes a file that the ledger has.
    pub fn remove(&self, name: &str) -> io::Result<()> {
        files::remove(&self.folder.join(name))
    }

    /// Moves a refused file out of the way, and returns its new name. Moving it back sends it again.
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

    /// Sends the batches in order, up to the first that may go better later. That needs no key.
    pub async fn drain(&self, sink: &Sink) -> Result<Delivery> {
        self.send_each(Sender::Sink(sink)).await
    }

    /// The same through a session, which also checks the ledger's checkpoints.
    pub(crate) async fn drain_through(&self, session: &mut Session) -> Result<Delivery> {
        let mut delivery = self.send_each(Sender::Session(session)).await?;
        if !delivery.receipts.is_empty() {
            session.remember();
        }
        delivery.notices = session.take_notices();
        Ok(delivery)
    }

    async fn send_each(&self, mut sender: Sender<'_>) -> Result<Delivery> {
        let names = self.waiting(&[Self::BATCH])?;
        let mut delivery = Delivery::default();
        for (sent, name) in names.iter().enumerate() {
            let Some(encoded) = self.read(name)? else { continue };
            match sender.send(encoded).await {
                Ok(receipt) => {
                    self.remove(name)?;
                    delivery.receipts.push(receipt);
                }
                Err(error) if error.kind().is_refusal() => {
                    delivery.refused.push((self.set_aside(name)?, error));
                }
                Err(error) => {
                    delivery.waiting = names.len() - sent;
                    delivery.held_up_by = Some(error);
                    break;
                }
            }
        }
        Ok(delivery)
    }
}

enum Sender<'a> {
    Session(&'a mut Session),
    Sink(&'a Sink),
}

impl Sender<'_> {
    async fn send(&mut self, encoded: Vec<u8>) -> Result<Receipt> {
        let batch = Batch::decode(Bytes::from(encoded))
            .map_err(|error| Error::invalid_from(error).at("the spooled batch is damaged"))?;
        match self {
            Self::Session(session) => session.send_batch(batch).await,
            Self::Sink(sink) => {
                sink.append(AppendRequest { batch: Some(batch), ..AppendRequest::default() }).await
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_held_until_it_is_removed_even_if_it_was_refused() {
        let home = tempfile::tempdir().unwrap();
        let mut spool = Spool::new(home.path());
        for stream in [[2; 16], [1; 16]] {
            spool.add(&Batch { stream: stream.to_vec().into(), ..Batch::default() }).unwrap();
        }
        let names = spool.waiting(&[Spool::BATCH]).unwrap();
        spool.remove(&names[0]).unwrap();
        spool.set_aside(&names[1]).unwrap();
        assert!(!spool.holds(&[2; 16]).unwrap());
        assert!(spool.holds(&[1; 16]).unwrap());
        assert!(spool.waiting(&[Spool::BATCH]).unwrap().is_empty());
    }
}
