//! One key's stream to one sink, and the checkpoint by which it notices a ledger going backwards.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use deedbook_proto::{
    Hash, Limits,
    checkpoint::SignedCheckpoint,
    error::{Error, ErrorKind, Result},
    note::NoteKey,
    stream::{Draft, Stream},
    v1::{ActionId, AppendRequest, Batch, Lookup, LookupRequest, LookupResponse, Receipt},
};

use crate::{files, keys::Identity, redact::Redactor, sink::Sink};

/// A lost answer or a moment of overload should not fail a command.
pub(super) const RETRY_PAUSES: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(250), Duration::from_millis(1000)];

pub struct Session {
    pub(super) sink: Sink,
    key: Identity,
    pub stream: Stream,
    log_key: Option<NoteKey>,
    known: Option<SignedCheckpoint>,
    /// The file in which `known` outlives the process.
    memory: Option<PathBuf>,
    notices: Vec<String>,
}

fn went_backwards(known: &SignedCheckpoint, now: &SignedCheckpoint) -> Error {
    let (then, now) = (known.claim().size, now.claim().size);
    let what = format!(
        "the ledger went backwards: its {now} records do not extend the {then} that it once signed for"
    );
    Error::new(ErrorKind::Halted, what)
        .then("its operator must put them back, or run `deedbook succession history-lost`")
}

impl Session {
    pub fn new(sink: Sink, key: Identity) -> Self {
        let stream = key.new_stream(Limits::default());
        Self { sink, key, stream, log_key: None, known: None, memory: None, notices: Vec::new() }
    }

    /// For a sink that is configured with other limits. Call it before the first record.
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { stream: self.key.new_stream(limits), ..self }
    }

    /// Keeps the latest checkpoint in `folder`, and starts from the one that is there.
    pub fn remembering(self, folder: &Path) -> Self {
        let memory = folder.join(format!("{}.checkpoint", self.key.ledger));
        let stored = files::read(&memory).ok().flatten();
        let known = stored.and_then(|bytes| String::from_utf8(bytes).ok()?.parse().ok());
        Self { known, memory: Some(memory), ..self }
    }

    pub fn key(&self) -> &Identity {
        &self.key
    }

    /// The latest checkpoint that the ledger gave.
    pub fn checkpoint(&self) -> Option<&SignedCheckpoint> {
        self.known.as_ref()
    }

    /// What the program's user should hear, since the last call.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Redacts a record, adds it to the stream, and returns the hash to cite it by. Nothing is
    /// sent yet.
    pub fn push(&mut self, draft: Draft) -> Result<Hash> {
        Ok(self.stream.push(self.stamped(draft)?, rand::random)?)
    }

    pub fn stamped(&self, mut draft: Draft) -> Result<Draft> {
        Redactor::of_process()?.draft(&mut draft);
        let known = self.known.as_ref().map_or(0, |known| known.claim().size);
        draft.header.seen = draft.header.seen.max(known);
        Ok(draft)
    }

    pub fn sign(&mut self) -> Vec<Batch> {
        self.stream.sign()
    }

    /// Sends the records pushed since the last call, with no spool, and returns one receipt for
    /// them all. After an error, the batches before the one that failed are stored.
    pub async fn send(&mut self) -> Result<Receipt> {
        let mut all = Receipt::default();
        for batch in self.sign() {
            let mut pauses =
                RETRY_PAUSES.into_iter().take(if self.sink.is_remote() { usize::MAX } else { 0 });
            let receipt = loop {
                match (self.send_batch(batch.clone()).await, pauses.next()) {
                    (Err(error), Some(pause)) if error.kind() == ErrorKind::Unavailable => {
                        tokio::time::sleep(pause).await;
                    }
                    (Err(error), _) if !all.indexes.is_empty() => {
                        return Err(
                            error.at(format!("after {} records were stored", all.indexes.len()))
                        );
                    }
                    (outcome, _) => break outcome?,
                }
            };
            all.indexes.extend(receipt.indexes);
            all.new_records += receipt.new_records;
            all.late |= receipt.late;
            all.checkpoint = receipt.checkpoint;
        }
        self.remember();
        Ok(all)
    }

    /// Takes over another session's checkpoint, if that is the later one.
    pub fn learn_from(&mut self, other: &Self) {
        let size = |session: &Self| session.known.as_ref().map(|known| known.claim().size);
        if size(other) > size(self) {
            self.known.clone_from(&other.known);
        }
    }

    fn known_text(&self) -> String {
        self.known.as_ref().map(ToString::to_string).unwrap_or_default()
    }

    pub async fn send_batch(&mut self, batch: Batch) -> Result<Receipt> {
        let count = batch.records.len();
        let request = AppendRequest { batch: Some(batch), known_checkpoint: self.known_text() };
        let receipt = self.sink.append(request).await?;
        let checkpoint = receipt.checkpoint.parse::<SignedCheckpoint>().ok().filter(|checkpoint| {
            let is_covered = |index: &u64| *index < checkpoint.claim().size;
            receipt.indexes.len() == count && receipt.indexes.iter().all(is_covered)
        });
        let checkpoint =
            checkpoint.ok_or_else(|| Error::unavailable("the receipt does not cover the batch"))?;
        if self.log_key.as_ref().is_some_and(|key| checkpoint.verify(key).is_ok()) {
            self.advance(checkpoint, None)?;
        } else if let Err(error) = self.lookup(Lookup::default()).await
            && error.kind() == ErrorKind::Halted
        {
            // Any other failure leaves the batch stored, and only the checkpoint unchecked.
            return Err(error);
        }
        Ok(receipt)
    }

    /// Also checks, by proof, that the ledger still contains the checkpoint that it last gave.
    pub async fn lookup(&mut self, mut lookup: Lookup) -> Result<LookupResponse> {
        for ActionId { agent, run, action } in &mut lookup.actions {
            let redactor = Redactor::of_process()?;
            [agent, run, action].into_iter().for_each(|id| redactor.id(id));
        }
        let asked = (lookup.actions.len(), lookup.sources.len());
        let lookup = Lookup { known_checkpoint: self.known_text(), ..lookup };
        let response = self.sink.lookup(LookupRequest::sign(&lookup, &self.key.secret)).await?;
        if response.ledger[..] != self.key.ledger.0 {
            return Err(Error::invalid(format!(
                "the key `{}` was made for another ledger",
                self.key.name
            )));
        }
        let checked = || {
            let (key, checkpoint) = (
                response.log_key.parse().ok()?,
                response.checkpoint.parse::<SignedCheckpoint>().ok()?,
            );
            let proof = response.consistency.iter().map(|hash| hash[..].try_into().ok());
            let is_whole = (response.actions.len(), response.sources.len()) == asked;
            (is_whole && checkpoint.verify(&key).is_ok()).then_some((
                key,
                checkpoint,
                proof.collect::<Option<Vec<Hash>>>()?,
            ))
        };
        let (key, checkpoint, proof) =
            checked().ok_or_else(|| Error::unavailable("the sink's answer is malformed"))?;
        self.advance(checkpoint, Some(&proof))?;
        self.log_key = Some(key);
        Ok(response)
    }

    fn advance(&mut self, next: SignedCheckpoint, proof: Option<&[Hash]>) -> Result<()> {
        match &self.known {
            Some(known) if known.claim() == next.claim() => return Ok(()),
            Some(known) if known.claim().origin != next.claim().origin => self.notices.push(format!(
                "the ledger lost history and goes on under a new origin; some of its first {} records may be gone",
                known.claim().size
            )),
            Some(known) => {
                let (old, new) = (known.claim(), next.claim());
                if !proof.map_or(new.size > old.size, |proof| new.extends(old, proof)) {
                    return Err(went_backwards(known, &next));
                }
            }
            None => {}
        }
        self.known = Some(next);
        Ok(())
    }

    /// Stores the latest checkpoint, if there is a folder for it.
    pub(super) fn remember(&self) {
        if let (Some(memory), Some(known)) = (&self.memory, &self.known) {
            // An older checkpoint still shows most losses, so a failure here stops nothing.
            let _ = files::replace(memory, known.to_string().as_bytes());
        }
    }
}
