//! A batch's way to the sequencer: the checks that run on the caller's thread.

use deedbook_proto::{
    checkpoint::SignedCheckpoint,
    error::{Error, ErrorKind, Result},
    v1::{AppendRequest, Header, Receipt, governance::Body},
};
use deedbook_query::Snapshot;
use tokio::sync::oneshot;

use super::{Ledger, closed, queue::Message, sequencer::Reply};
use crate::{halt::Halt, history::History, writer::admit::Admitted};

fn is_promotion(header: &Header) -> bool {
    matches!(header.governance_body(), Some(Body::Level(change)) if change.to > change.from)
}

/// The lost history may hold the failures, or the demotion, that would forbid a promotion.
fn require_reconciled(history: &History) -> Result<()> {
    if history.governance().unreconciled().is_none() {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Forbidden, "the ledger has lost history, and is not reconciled")
        .then("an admin must run `deedbook reconcile`"))
}

impl Ledger {
    /// Checks the batch on this thread and queues it. Batches are stored in the order of these
    /// calls, and the future gives the receipt once the records are durable.
    pub fn append(&self, request: AppendRequest) -> impl Future<Output = Result<Receipt>> + use<> {
        self.submit(request, Self::enqueue)
    }

    /// As [`Ledger::append`], for a caller that sends nothing more until it has the receipt. While
    /// the ledger is quiet the commit runs on this thread, as waking two threads would take as
    /// long as the sync.
    pub fn append_alone(
        &self,
        request: AppendRequest,
    ) -> impl Future<Output = Result<Receipt>> + use<> {
        self.submit(request, Self::commit_inline_or_enqueue)
    }

    fn submit(
        &self,
        request: AppendRequest,
        hand_over: fn(&Self, Admitted, Reply),
    ) -> impl Future<Output = Result<Receipt>> + use<> {
        let (reply, answer) = oneshot::channel();
        match self.admit(request) {
            Ok(batch) => hand_over(self, batch, reply),
            Err(error) => {
                self.shared.count_refusal(&error);
                let _ = reply.send(Err(error));
            }
        }
        async { answer.await.unwrap_or_else(|_| Err(closed())) }
    }

    fn enqueue(&self, batch: Admitted, reply: Reply) {
        self.queue.send(Message::Append(batch, reply));
    }

    fn commit_inline_or_enqueue(&self, batch: Admitted, reply: Reply) {
        if let Some(mut cell) = self.sequencer.try_lock()
            && let Some(sequencer) = cell.as_mut()
            && sequencer.may_commit_inline()
            && self.queue.is_empty()
        {
            sequencer.commit(&[batch], vec![reply]);
        } else {
            self.enqueue(batch, reply);
        }
    }

    fn admit(&self, request: AppendRequest) -> Result<Admitted> {
        let batch = request.batch.ok_or_else(|| Error::invalid("the request holds no batch"))?;
        self.catch_up_for(&batch, &request.known_checkpoint)?;
        let history = self.history();
        // First, as a ledger that has lost history may not know the key, and must still halt.
        self.check_known(&history, &request.known_checkpoint, "a producer")?;
        let admitted = match Admitted::check(batch, history.governance(), &self.limits) {
            Ok(admitted) => admitted,
            // The key may be enrolled in the part that is lost, so the producer must keep its batch.
            Err(error) if error.kind() == ErrorKind::Unauthenticated => {
                return Err(self.obstacle().unwrap_or(error));
            }
            Err(error) => return Err(error),
        };
        for header in admitted.governance() {
            self.check_level_change(header)?;
            if is_promotion(header) {
                // After the check, which reads the evidence, and so meets any damage in it.
                self.history().require_undamaged()?;
                require_reconciled(&history)?;
            }
        }
        Ok(admitted)
    }

    /// Halts the ledger if `holder` has a checkpoint that the ledger signed and no longer contains.
    pub(super) fn check_known(&self, history: &History, text: &str, holder: &str) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        let known: SignedCheckpoint =
            text.parse().map_err(|error| Error::invalid_from(error).at("known_checkpoint"))?;
        let claim = known.claim();
        if self.shared.known_roots.lock().get(&claim.size) == Some(&claim.root) {
            return Ok(());
        }
        // Only the key of that size counts, so a retired key cannot halt the ledger.
        let governance = history.governance();
        let is_ours = claim.origin == governance.log_key().name()
            && known.verify(governance.log_key_at(claim.size)).is_ok();
        if !is_ours {
            return Ok(());
        }
        match history.contains(claim) {
            Ok(true) => {
                self.shared.known_roots.lock().put(claim.size, claim.root);
                return Ok(());
            }
            Ok(false) => {}
            // The checkpoint lies in a damaged segment, which is no evidence of another history.
            Err(error) if error.kind() == ErrorKind::Damaged => return Ok(()),
            Err(error) => return Err(error),
        }
        let evidence = format!(
            "{holder} holds its checkpoint of {} records, which its {} records do not contain",
            claim.size,
            history.size()
        );
        Err(self.halt(&claim.origin, Halt::HistoryLost { evidence }))
    }
}
