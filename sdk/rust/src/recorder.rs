//! One key's records on their way to a ledger, for a program whose calls may block.

use std::{path::Path, sync::Arc, time::Duration};

use bytes::Bytes;
use deedbook_proto::{
    error::{Error, Result},
    stream::Draft,
    v1::{
        Batch, Citations, Details, Enrolment, Flag, Header, Intent, Kind, Lookup, Outcome,
        ProposalDetails, Purpose, ResultDetails, Ruling, Step, details::Body,
    },
};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use crate::{
    binding::Binding,
    clock,
    excerpt::short,
    keys::Identity,
    net::{Address, ClientTls},
    redact::Redactor,
    refusal::Refusal,
    session::{Session, action_id},
    sink::Sink,
    spool::{Delivery, Spool},
};

/// How long spooled records may keep a program from going on.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);
/// The `check` of a record that says that a command was not run.
const NOT_RUN_CHECK: &str = "enforce";

/// Writes to one ledger with one key. [`Recorder::run`] leads to runs and actions.
///
/// What has happened is synced to a spool on disk, so that it outlasts an outage and a crash.
/// Clones share one stream. Calls block, so async code makes them in `spawn_blocking`, or uses a
/// [`Producer`](crate::Producer).
#[derive(Clone)]
pub struct Recorder(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    runtime: Runtime,
}

struct State {
    session: Session,
    spool: Spool,
    /// The streams of the batches that this recorder has spooled.
    spooled_streams: Vec<Bytes>,
    /// What deliveries have to report since [`Recorder::deliver`] was last called.
    unreported: Delivery,
}

/// The hash by which other records cite a stored one, and its place in the ledger.
pub(crate) struct Stored {
    pub hash: Bytes,
    pub index: u64,
}

/// Makes a record of this moment, with the ids in `base`.
pub fn draft(base: &Header, kind: Kind, body: Option<Body>, details: Details) -> Draft {
    let header = Header { kind: kind.into(), time: clock::now(), ..base.clone() };
    Draft { header, details: Details { body, ..details }, attachments: Vec::new() }
}

/// The step of a command record.
pub fn step_of(command: &mut Draft) -> Option<&mut Step> {
    match &mut command.details.body {
        Some(Body::Command(command)) => command.step.as_mut(),
        _ => None,
    }
}

/// Makes a plan of this one command, as an approval is always of a plan.
pub fn proposal_of(command: &Draft) -> Draft {
    let mut plan = ProposalDetails::default();
    if let Some(Body::Command(command)) = &command.details.body {
        plan.steps.extend(command.step.clone());
    }
    let body = Some(Body::Proposal(plan));
    let mut proposal = draft(&command.header, Kind::Proposal, body, Details::default());
    proposal.header.proposal.clear();
    proposal
}

/// Writes an action's ids as `agent/run/action`, as they are stored.
pub(crate) fn reference(ids: &Header) -> String {
    let written = [&ids.agent, &ids.run, &ids.action].map(|id| {
        let mut id = id.clone();
        if let Ok(redactor) = Redactor::of_process() {
            redactor.id(&mut id);
        }
        id.replace('%', "%25").replace('/', "%2F")
    });
    written.join("/")
}

/// Makes the result of a command that is on record, and was then not started.
pub(crate) fn unstarted(ids: &Header, cause: &Error) -> Draft {
    let body = Some(Body::Result(ResultDetails::default()));
    not_run(ids, Kind::Result, body, Outcome::Denied, cause)
}

fn not_run(ids: &Header, kind: Kind, body: Option<Body>, outcome: Outcome, cause: &Error) -> Draft {
    let base = Header {
        agent: ids.agent.clone(),
        run: ids.run.clone(),
        action: ids.action.clone(),
        class: ids.class.clone(),
        environment: ids.environment.clone(),
        check: NOT_RUN_CHECK.to_owned(),
        outcome: outcome.into(),
        ..Header::default()
    };
    let details = Details { note: short(&format!("not run: {cause}")), ..Details::default() };
    draft(&base, kind, body, details)
}

async fn within<T>(timeout: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(timeout, work).await;
    outcome.unwrap_or_else(|_| Err(Error::unavailable("the ledger is slow to answer")))
}

impl Recorder {
    /// Signs with the key in `key_file`, for the server at `url`. It connects on first use.
    ///
    /// Batches that an earlier process left in the folder `spool` are sent too.
    pub fn open(key_file: impl AsRef<Path>, url: &str, spool: impl AsRef<Path>) -> Result<Self> {
        let sink = Sink::at(&Address::parse(url, &ClientTls::default())?);
        let session = Session::new(sink, Identity::load(key_file.as_ref())?);
        Self::new(session.remembering(spool.as_ref()), spool.as_ref())
    }

    /// Records through a session, which may have any sink and any TLS settings.
    pub fn new(session: Session, spool: &Path) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let state = State {
            session,
            spool: Spool::new(spool),
            spooled_streams: Vec::new(),
            unreported: Delivery::default(),
        };
        Ok(Self(Arc::new(Shared { state: Mutex::new(state), runtime })))
    }

    fn block_on<T>(&self, work: impl AsyncFnOnce(&mut State) -> T) -> T {
        self.0.runtime.block_on(work(&mut self.0.state.lock()))
    }

    /// Asks how the ledger knows the key, and waits up to `timeout` for the answer.
    pub fn enrolment(&self, timeout: Duration) -> Result<Enrolment> {
        let answer = self
            .block_on(async |state| within(timeout, state.session.lookup(Lookup::default())).await);
        Ok(answer?.enrolment.unwrap_or_default())
    }

    /// Asks for the latest proposal of the action in `ids`, and the decisions on it.
    pub fn citations(&self, ids: &Header) -> Result<Citations> {
        let lookup = Lookup { actions: vec![action_id(ids)], ..Lookup::default() };
        let mut answer = self.block_on(async |state| state.session.lookup(lookup).await)?;
        Ok(answer.actions.pop().unwrap_or_default())
    }

    /// Asks whether the ledger has any record of the run in `ids`.
    pub fn has_run(&self, ids: &Header) -> Result<bool> {
        let lookup = Lookup { runs: vec![action_id(ids)], ..Lookup::default() };
        let answer = self.block_on(async |state| state.session.lookup(lookup).await)?;
        Ok(answer.has_runs.contains(&true))
    }

    /// Adds a binding's entries to the step of a command record.
    pub fn bind(&self, command: &mut Draft, binding: &Binding) -> Result<()> {
        let ids = command.header.clone();
        let Some(step) = step_of(command) else { return Ok(()) };
        self.block_on(async |state| state.session.bind(&ids, step, binding).await)
    }

    /// Asks whether a bound command may run now, and returns it with the approvals that this spent.
    ///
    /// Any error means no. [`Refusal::behind`] tells the ledger's ruling from a failure to ask.
    pub fn authorize(&self, command: Draft, binding: &Binding) -> Result<Draft> {
        self.ask(command, binding, Intent::default())
    }

    /// Fails unless the ledger would allow a bound command. It spends nothing, and lets nothing run.
    pub fn preview(&self, command: Draft, binding: &Binding) -> Result<()> {
        let intent = Intent { purpose: Purpose::Preview.into(), ..Intent::default() };
        self.ask(command, binding, intent).map(drop)
    }

    /// Fails if a person's denial stands against a command. It needs no policy, and spends nothing.
    pub fn check_denials(&self, command: &Draft) -> Result<()> {
        const DENIALS: [&str; 2] = ["denied", "like-denied"];
        let intent = Intent { purpose: Purpose::Denials.into(), ..Intent::default() };
        let Err(error) = self.ask(command.clone(), &Binding::default(), intent) else {
            return Ok(());
        };
        match Refusal::behind(&error) {
            // A server from before this question was added answers by its policy.
            Some(refusal)
                if refusal.objections.iter().all(|it| !DENIALS.contains(&it.code.as_str())) =>
            {
                Ok(())
            }
            _ => Err(error),
        }
    }

    pub(crate) fn ask(
        &self,
        mut command: Draft,
        binding: &Binding,
        intent: Intent,
    ) -> Result<Draft> {
        let inputs = step_of(&mut command).map(|step| binding.inputs_of(step)).unwrap_or_default();
        let answer = self.block_on(async |state| {
            // The ledger judges by what it has, such as the result of the step before.
            state.drain().await?;
            command.header.time = clock::now();
            state.session.ask(&mut command, Intent { inputs, ..intent }).await
        })?;
        if answer.ruling() != Ruling::Allow {
            return Err(Refusal::new(reference(&command.header), answer).into());
        }
        command.header.time = clock::now();
        Ok(command)
    }

    /// Stores a record now or never. It is for what has not happened yet, such as a plan.
    pub(crate) fn send(&self, record: Draft) -> Result<Stored> {
        self.block_on(async |state| {
            state.drain().await?;
            let hash = state.session.push(record)?.to_vec().into();
            let receipt = state.session.send().await?;
            Ok(Stored { hash, index: receipt.indexes.first().copied().unwrap_or_default() })
        })
    }

    /// Stores a command, which may run only if this succeeds.
    pub(crate) fn send_command(&self, command: Draft) -> Result<()> {
        let ids = command.header.clone();
        self.block_on(async |state| {
            state.session.push(command)?;
            for batch in state.session.sign() {
                let Err(error) = state.session.send_with_retries(&batch).await else { continue };
                // It may be stored although no receipt came, and must not read as having run.
                if error.kind().is_refusal() || state.add_to_spool(&batch).is_err() {
                    state.session.start_new_stream();
                } else {
                    let _ = state.keep(unstarted(&ids, &error)).await;
                }
                return Err(error);
            }
            state.session.remember();
            Ok(())
        })
    }

    /// Syncs a record of what has happened to the spool, and returns the hash to cite it by.
    /// If the spool fails, the record is sent at once.
    pub fn keep(&self, record: Draft) -> Result<Bytes> {
        self.block_on(async |state| state.keep(record).await)
    }

    /// Keeps a record that the action in `ids` was stopped by `cause`, so that it reads as denied.
    /// A [`Refusal`] needs none, as the ledger records those itself.
    pub fn keep_not_run(&self, ids: &Header, cause: &Error) -> Result<()> {
        if Refusal::behind(cause).is_some() {
            return Ok(());
        }
        // Unlike a result, a skipped check does not stand in the way of a second try.
        self.keep(not_run(ids, Kind::Validation, None, Outcome::Skipped, cause)).map(drop)
    }

    /// Sends the batches in the spool, whoever left them there.
    pub fn deliver(&self) -> Delivery {
        self.block_on(async |state| {
            let held_up_by = state.drain().await.err();
            Delivery { held_up_by, ..std::mem::take(&mut state.unreported) }
        })
    }

    /// Whether every record that this recorder spooled has reached the ledger.
    pub fn is_delivered(&self) -> bool {
        let state = self.0.state.lock();
        state.spooled_streams.iter().all(|stream| state.spool.holds(stream).is_ok_and(|held| !held))
    }

    /// Takes over another recorder's checkpoint, so that later records are known to follow its own.
    pub fn learn_from(&self, other: &Self) {
        let checkpoint = other.0.state.lock().session.checkpoint().cloned();
        if let Some(checkpoint) = checkpoint {
            self.0.state.lock().session.learn(checkpoint);
        }
    }
}

impl State {
    fn add_to_spool(&mut self, batch: &Batch) -> Result<()> {
        self.spool.add(batch)?;
        if !self.spooled_streams.contains(&batch.stream) {
            self.spooled_streams.push(batch.stream.clone());
        }
        Ok(())
    }

    async fn keep(&mut self, record: Draft) -> Result<Bytes> {
        let ends_stream = record.header.has(Flag::Last);
        let hash = self.session.push(record)?;
        let batches = self.session.sign();
        if ends_stream {
            self.session.start_new_stream();
        }
        for batch in batches {
            if let Err(error) = self.add_to_spool(&batch) {
                let sent = self.session.send_batch(batch).await;
                sent.map_err(|cause| cause.at(format!("the spool failed ({error})")))?;
            }
        }
        Ok(hash.to_vec().into())
    }

    /// Empties the spool. An error says why batches still wait.
    async fn drain(&mut self) -> Result<()> {
        let delivery =
            within(DELIVERY_TIMEOUT, self.spool.drain_through(&mut self.session)).await?;
        self.unreported.receipts = delivery.receipts;
        self.unreported.refused.extend(delivery.refused);
        self.unreported.notices.extend(delivery.notices);
        self.unreported.waiting = delivery.waiting;
        delivery.held_up_by.map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_escapes_what_would_split_it() {
        let ids = Header {
            agent: "a/b".into(),
            run: "5%".into(),
            action: "d".into(),
            ..Header::default()
        };
        assert_eq!(reference(&ids), "a%2Fb/5%25/d");
    }

    #[test]
    fn a_record_of_not_running_cites_nothing_that_the_command_did() {
        let command =
            Header { approvals: vec![vec![1; 32].into()], expires: 9, ..Header::default() };
        let header = unstarted(&command, &Error::unavailable("down")).header;
        assert_eq!(header.outcome(), Outcome::Denied);
        assert!(header.approvals.is_empty() && header.expires == 0);
    }
}
