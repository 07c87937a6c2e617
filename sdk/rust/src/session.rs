//! One key's stream to one sink, and the checkpoint by which it notices a ledger going backwards.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use deedbook_proto::{
    FORMAT_VERSION, Hash, Limits,
    checkpoint::SignedCheckpoint,
    error::{Error, ErrorKind, Result},
    lookup::LOOKUP_ITEMS_MAX,
    note::NoteKey,
    stream::{Draft, Stream},
    v1::{
        ActionId, AppendRequest, Authorization, AuthorizeRequest, Batch, Header, Hidden, Intent,
        Lookup, LookupRequest, LookupResponse, Receipt, Ruling, Step,
    },
};

use crate::{binding::Binding, files, keys::Identity, redact::Redactor, sink::Sink};

/// A lost answer or a moment of overload should not fail a command.
const RETRY_PAUSES: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(250), Duration::from_millis(1000)];

/// Redacts and signs one key's records, and sends them to one sink. It keeps nothing on disk.
pub struct Session {
    sink: Sink,
    key: Identity,
    limits: Limits,
    stream: Stream,
    log_key: Option<NoteKey>,
    known: Option<SignedCheckpoint>,
    /// The file in which `known` outlives the process.
    memory: Option<PathBuf>,
    notices: Vec<String>,
}

/// The pauses that are left before further tries of one call.
struct Retries(std::slice::Iter<'static, Duration>);

impl Retries {
    fn to(sink: &Sink) -> Self {
        Self(if sink.is_remote() { RETRY_PAUSES.iter() } else { [].iter() })
    }

    /// Pauses if another try may go better, and otherwise returns the error.
    async fn after(&mut self, error: Error) -> Result<()> {
        match self.0.next() {
            Some(pause) if error.kind() == ErrorKind::Unavailable => {
                tokio::time::sleep(*pause).await;
                Ok(())
            }
            _ => Err(error),
        }
    }
}

fn went_backwards(known: &SignedCheckpoint, latest: &SignedCheckpoint) -> Error {
    let what = format!(
        "the ledger went backwards: its {} records do not extend the {} that it once signed for",
        latest.claim().size,
        known.claim().size
    );
    Error::new(ErrorKind::Halted, what)
        .then("its operator must put them back, or run `deedbook succession history-lost`")
}

/// Returns a lookup's log key, its checkpoint if that key signed it, and its consistency proof.
fn signed_state(response: &LookupResponse) -> Option<(NoteKey, SignedCheckpoint, Vec<Hash>)> {
    let key = response.log_key.parse().ok()?;
    let checkpoint = response.checkpoint.parse::<SignedCheckpoint>().ok()?;
    checkpoint.verify(&key).ok()?;
    let proof = response.consistency.iter().map(|hash| hash[..].try_into().ok());
    Some((key, checkpoint, proof.collect::<Option<_>>()?))
}

/// The action that a header belongs to.
pub(crate) fn action_id(header: &Header) -> ActionId {
    ActionId { agent: header.agent.clone(), run: header.run.clone(), action: header.action.clone() }
}

impl Session {
    /// Starts a new stream. Nothing is sent yet.
    pub fn new(sink: Sink, key: Identity) -> Self {
        let limits = Limits::default();
        Self {
            stream: key.new_stream(limits),
            sink,
            key,
            limits,
            log_key: None,
            known: None,
            memory: None,
            notices: Vec::new(),
        }
    }

    /// Signs within other limits, for a sink that has them. Call it before the first record.
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { stream: self.key.new_stream(limits), limits, ..self }
    }

    /// Keeps the latest checkpoint in `folder`, and starts from the one that is there.
    pub fn remembering(self, folder: &Path) -> Self {
        let memory = folder.join(format!("{}.checkpoint", self.key.ledger));
        let stored = files::read(&memory).ok().flatten();
        let known = stored.and_then(|bytes| String::from_utf8(bytes).ok()?.parse().ok());
        Self { known, memory: Some(memory), ..self }
    }

    /// The key that signs.
    pub fn key(&self) -> &Identity {
        &self.key
    }

    /// The latest checkpoint that the ledger gave.
    pub fn checkpoint(&self) -> Option<&SignedCheckpoint> {
        self.known.as_ref()
    }

    /// Takes the warnings for the program's user that have gathered since the last call.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Redacts a record, adds it to the stream, and returns the hash to cite it by. Nothing is
    /// sent yet.
    pub fn push(&mut self, draft: Draft) -> Result<Hash> {
        let draft = self.stamped(draft)?;
        Ok(self.stream.push(draft, rand::random)?)
    }

    /// As [`Self::push`], for a record that [`Redactor::content`] of this process has been through.
    pub fn push_with_redacted_content(&mut self, mut draft: Draft) -> Result<Hash> {
        Redactor::of_process()?.header(&mut draft.header);
        self.note_seen(&mut draft);
        Ok(self.stream.push(draft, rand::random)?)
    }

    /// Runs `work`, and forgets the records that it pushed if it fails.
    pub fn all_or_none<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.stream.clone();
        work(self).inspect_err(|_| self.stream = before)
    }

    /// Redacts a record, and notes in it how much of the ledger its producer has seen.
    fn stamped(&self, mut draft: Draft) -> Result<Draft> {
        Redactor::of_process()?.draft(&mut draft);
        self.note_seen(&mut draft);
        Ok(draft)
    }

    fn note_seen(&self, draft: &mut Draft) {
        let known = self.known.as_ref().map_or(0, |known| known.claim().size);
        draft.header.seen = draft.header.seen.max(known);
    }

    pub(crate) fn sign(&mut self) -> Vec<Batch> {
        self.stream.sign()
    }

    /// Goes on in a new stream, so that a batch which was given up leaves no gap.
    pub(crate) fn start_new_stream(&mut self) {
        self.stream = self.key.new_stream(self.limits);
    }

    /// Sends the records pushed since the last call, with no spool, and returns one receipt for
    /// them all. After an error, the batches before the one that failed are stored.
    pub async fn send(&mut self) -> Result<Receipt> {
        let mut all = Receipt::default();
        for batch in self.sign() {
            let receipt = self.send_with_retries(&batch).await.map_err(|error| {
                self.start_new_stream();
                match all.indexes.len() {
                    0 => error,
                    stored => error.at(format!("after {stored} records were stored")),
                }
            })?;
            all.indexes.extend(receipt.indexes);
            all.new_records += receipt.new_records;
            all.late |= receipt.late;
            all.checkpoint = receipt.checkpoint;
        }
        self.remember();
        Ok(all)
    }

    /// Takes over a checkpoint that another session got, if it is the later one.
    pub(crate) fn learn(&mut self, checkpoint: SignedCheckpoint) {
        if self.known.as_ref().is_none_or(|known| known.claim().size < checkpoint.claim().size) {
            self.known = Some(checkpoint);
        }
    }

    fn known_text(&self) -> String {
        self.known.as_ref().map(ToString::to_string).unwrap_or_default()
    }

    pub(crate) async fn send_with_retries(&mut self, batch: &Batch) -> Result<Receipt> {
        let mut retries = Retries::to(&self.sink);
        loop {
            match self.send_batch(batch.clone()).await {
                Ok(receipt) => return Ok(receipt),
                Err(error) => retries.after(error).await?,
            }
        }
    }

    pub(crate) async fn send_batch(&mut self, batch: Batch) -> Result<Receipt> {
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

    /// Asks for what the key needs in order to write. It also checks, by proof, that the ledger
    /// still contains the checkpoint that it last gave.
    pub async fn lookup(&mut self, mut lookup: Lookup) -> Result<LookupResponse> {
        let of_hidden = lookup.hidden.iter_mut().filter_map(|hidden| hidden.action.as_mut());
        for ActionId { agent, run, action } in lookup.actions.iter_mut().chain(of_hidden) {
            let redactor = Redactor::of_process()?;
            [agent, run, action].into_iter().for_each(|id| redactor.id(id));
        }
        lookup.known_checkpoint = self.known_text();
        let response = self.sink.lookup(LookupRequest::sign(&lookup, &self.key.secret)).await?;
        if response.ledger[..] != self.key.ledger.0 {
            return Err(Error::invalid(format!(
                "the key `{}` was made for another ledger",
                self.key.name
            )));
        }
        let is_whole = response.actions.len() == lookup.actions.len()
            && response.sources.len() == lookup.sources.len();
        let Some((key, checkpoint, proof)) = signed_state(&response).filter(|_| is_whole) else {
            return Err(Error::unavailable("the sink's answer is malformed"));
        };
        self.advance(checkpoint, Some(&proof))?;
        self.log_key = Some(key);
        Ok(response)
    }

    /// Adds a binding's entries to the digests of a step, where the step does not state them.
    /// The ledger gives the tags among them, which hold only for the action in `ids`.
    pub async fn bind(&mut self, ids: &Header, step: &mut Step, binding: &Binding) -> Result<()> {
        let mut entries = binding.plain_digests().clone();
        for some in binding.questions().chunks(LOOKUP_ITEMS_MAX) {
            let action = Some(action_id(ids));
            let asked = some.iter().map(|(_, it)| Hidden { action: action.clone(), ..it.clone() });
            let answer =
                self.lookup(Lookup { hidden: asked.collect(), ..Lookup::default() }).await?;
            for ((name, _), text) in some.iter().zip(answer.tags) {
                if !text.is_empty() {
                    entries.insert(name.to_string(), text);
                }
            }
        }
        for (name, digest) in entries {
            step.digests.entry(name).or_insert(digest);
        }
        Ok(())
    }

    /// Asks about a command record before it is pushed. Run the command only on [`Ruling::Allow`]:
    /// its approvals are then spent, and `command` cites them. Any error means no.
    ///
    /// An [`Action`](crate::Action) does this too, and also checks the files that the command names.
    pub async fn authorize(&self, command: &mut Draft) -> Result<Authorization> {
        self.ask(command, Intent::default()).await
    }

    /// Sends `intent` with the command in it. If that is allowed, the command cites what allows it.
    pub(crate) async fn ask(
        &self,
        command: &mut Draft,
        mut intent: Intent,
    ) -> Result<Authorization> {
        let Draft { header, details, .. } = self.stamped(command.clone())?;
        intent.ledger = self.key.ledger.to_bytes();
        intent.nonce = rand::random::<[u8; 16]>().to_vec().into();
        intent.header = Some(Header { version: FORMAT_VERSION, ..header });
        intent.details = Some(details);
        for input in &mut intent.inputs {
            Redactor::of_process()?.key(&mut input.name);
        }
        let request = AuthorizeRequest::sign(&intent, &self.key.secret);
        let mut retries = Retries::to(&self.sink);
        let answer = loop {
            match self.sink.authorize(request.clone()).await {
                Ok(answer) => break answer,
                Err(error) => retries.after(error).await?,
            }
        };
        if answer.ruling() == Ruling::Allow
            && let Some(cited) = &answer.citations
        {
            command.header.proposal.clone_from(&cited.proposal);
            command.header.approvals.clone_from(&cited.approvals);
            command.header.seen = answer.ledger_size;
        }
        Ok(answer)
    }

    fn advance(&mut self, next: SignedCheckpoint, proof: Option<&[Hash]>) -> Result<()> {
        match &self.known {
            Some(known) if known.claim() == next.claim() => return Ok(()),
            Some(known) if known.claim().origin != next.claim().origin => self.notices.push(format!(
                "the ledger lost history and goes on under a new origin; some of its first {} records may be gone",
                known.claim().size
            )),
            Some(known) => {
                let has_grown = match proof {
                    Some(proof) => next.claim().extends(known.claim(), proof),
                    None => next.claim().size > known.claim().size,
                };
                if !has_grown {
                    return Err(went_backwards(known, &next));
                }
            }
            None => {}
        }
        self.known = Some(next);
        Ok(())
    }

    /// Stores the latest checkpoint, if there is a folder for it.
    pub(crate) fn remember(&self) {
        if let (Some(memory), Some(known)) = (&self.memory, &self.known) {
            // An older checkpoint still shows most losses, so a failure here stops nothing.
            let _ = files::replace(memory, known.to_string().as_bytes());
        }
    }
}
