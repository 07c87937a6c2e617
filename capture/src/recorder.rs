//! One key's records on their way to a ledger, with no lock held between them.

use std::time::Duration;

use bytes::Bytes;
use deedbook_proto::{
    FORMAT_VERSION,
    error::{Error, Result},
    stream::Draft,
    v1::{ActionId, Citations, Details, Header, Kind, Lookup, details::Body},
};
use deedbook_query::governance::Key;
use deedbook_sdk::{
    Delivery, Session, clock,
    keys::Identity,
    redact::Redactor,
    spool::{Carrier, Spool},
};
use tokio::{runtime::Runtime, time::timeout};

use super::{deliver::Target, enforce::Ruled};

/// How long spooled records may keep a command from ending.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(10);
const ANSWER_PATIENCE: Duration = Duration::from_secs(2);

/// Its methods block.
pub struct Recorder {
    session: Session,
    target: Target,
    spool: Spool,
    runtime: Runtime,
}

/// A record made now, with the ids of `base`.
pub fn draft(base: &Header, kind: Kind, body: Option<Body>, details: Details) -> Draft {
    let header = Header { kind: kind.into(), time: clock::now(), ..base.clone() };
    Draft { header, details: Details { body, ..details }, attachments: Vec::new() }
}

impl Recorder {
    pub fn new(target: &Target, key: Identity) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let session = runtime.block_on(async { target.session(target.sink_per_call(), key) });
        Ok(Self { session, target: target.clone(), spool: target.spool(), runtime })
    }

    /// The key as the ledger knows it.
    pub fn key(&mut self) -> Result<Key> {
        let answer = self.runtime.block_on(self.session.lookup(Lookup::default()))?;
        Ok(Key::new(answer.enrolment.unwrap_or_default())?)
    }

    /// The same, but `None` if the ledger is down or busy.
    pub fn key_if_at_hand(&mut self) -> Result<Option<Key>> {
        match self.runtime.block_on(within(ANSWER_PATIENCE, self.session.lookup(Lookup::default())))
        {
            Ok(answer) => Ok(Some(Key::new(answer.enrolment.unwrap_or_default())?)),
            Err(error) if error.kind().is_refusal() => Err(error),
            Err(_) => Ok(None),
        }
    }

    pub fn citations(&mut self, header: &Header) -> Result<Citations> {
        let Header { agent, run, action, .. } = header.clone();
        let lookup = Lookup { actions: vec![ActionId { agent, run, action }], ..Lookup::default() };
        Ok(self.runtime.block_on(self.session.lookup(lookup))?.actions.pop().unwrap_or_default())
    }

    /// If the command may run, this spends its approvals.
    pub fn authorize(&mut self, mut command: Draft) -> Result<Ruled> {
        let answer = self.runtime.block_on(self.session.authorize(&mut command))?;
        Ok(Ruled::new(command, answer))
    }

    /// Returns the hash to cite it by. Nothing is sent yet.
    pub fn push(&mut self, draft: Draft) -> Result<Bytes> {
        Ok(self.session.push(draft)?.to_vec().into())
    }

    /// For what has not happened yet, and must not reach the ledger later if this fails.
    pub fn send(&mut self) -> Result<()> {
        self.runtime.block_on(self.session.send()).map(drop)
    }

    /// For what has happened. It is synced to the spool, or stored at once if the spool fails.
    pub fn keep(&mut self) -> Result<()> {
        for batch in self.session.sign() {
            if let Err(error) = self.spool.add(&batch) {
                let sent = self.runtime.block_on(self.session.send_batch(batch));
                sent.map_err(|cause| cause.at(format!("the spool failed ({error})")))?;
            }
        }
        Ok(())
    }

    /// Sends the batches in the spool, whoever left them there. Returns what the user should
    /// hear, and the cause if some still wait.
    pub fn deliver(&mut self) -> (Vec<String>, Option<Error>) {
        let drained = self.spool.drain(Carrier::Session(&mut self.session));
        match self.runtime.block_on(within(DELIVERY_PATIENCE, drained)) {
            Ok(Delivery { refused, notices, held_up_by, .. }) => {
                ([self.target.describe_refusals(refused), notices].concat(), held_up_by)
            }
            Err(error) => (Vec::new(), Some(error)),
        }
    }

    /// So that `seen` keeps up when another recorder does the delivering.
    pub fn learn_from(&mut self, other: &Self) {
        self.session.learn_from(&other.session);
    }
}

async fn within<T>(patience: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Err(Error::unavailable("the ledger is slow to answer"));
    timeout(patience, work).await.unwrap_or_else(late)
}

/// Returns the header as it would be stored.
pub fn check_ids(base: &Header, kind: Kind) -> Result<Header> {
    let mut header = Header { version: FORMAT_VERSION, kind: kind.into(), ..base.clone() };
    Redactor::of_process()?.header(&mut header);
    header.check().map(|()| header).map_err(Error::invalid_from)
}

/// Refuses now what the ledger would refuse only after the deed.
pub fn check_may_write(key: &Key, base: &Header, kind: Kind) -> Result<()> {
    Ok(key.may_write(&check_ids(base, kind)?)?)
}
