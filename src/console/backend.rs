//! What the console needs of a server, a folder or a bundle.

use std::sync::Arc;

use axum::response::Response;
use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use deedbook_proto::v1::{AppendRequest, Receipt};
use deedbook_query::{Answer, Query, Question, Reader, Scope, Snapshot};
use deedbook_sdk::clock;
use deedbook_store::{Disk, History, LogView};
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::{
    Error, Result,
    bundle::Bundle,
    export::{Attester, Requester},
    verify::ProofRequest,
};

pub(crate) type Work = Box<dyn FnOnce() -> Result<Response> + Send>;

pub(crate) trait Backend: Send + Sync {
    /// The agents that the bearer may see.
    fn scope(&self, token: &str) -> Result<Scope>;

    /// What a reader without a token should do.
    fn how_to_sign_in(&self) -> &'static str;

    /// The token that the code of a sign-in link stands for. A ledger's own tokens stay out of URLs.
    fn redeem(&self, _code: &str) -> Option<String> {
        None
    }

    /// The records as they are now.
    fn open(&self) -> Result<Opened>;

    /// Stores the record of a download, and waits for its receipt. Only [`Work`] may call it.
    fn append(&self, request: AppendRequest) -> Result<Receipt>;

    /// Whether [`Backend::export`] can work.
    fn signs_exports(&self) -> bool {
        false
    }

    /// A signed export, which the ledger records. The parameters are those of `/v1/export`.
    fn export(
        &self,
        _requester: Requester,
        _parameters: String,
    ) -> BoxFuture<'_, Result<Response>> {
        let refusal = Error::invalid("only a server's console signs exports");
        Box::pin(async { Err(refusal.then("run `deedbook export`")) })
    }

    /// Runs work that blocks.
    fn run(&self, is_long: bool, work: Work) -> BoxFuture<'_, Result<Response>>;
}

pub(crate) struct Opened {
    pub records: Records,
    pub verification: Option<Verification>,
}

pub(crate) enum Records {
    Ledger(Arc<History>, Arc<dyn Disk>),
    /// It answers one question at a time.
    Bundle(Arc<Mutex<Bundle>>),
}

/// The outcome of recomputing every signature and hash.
#[derive(Clone)]
pub(crate) struct Verification {
    pub time: Timestamp,
    pub records: u64,
    pub fault: Option<String>,
}

pub(crate) type LastVerification = Arc<Mutex<Option<Verification>>>;

pub(crate) struct Cosignature {
    pub witness: String,
    pub records: u64,
    pub time: Timestamp,
}

pub(crate) struct Integrity {
    pub records: u64,
    pub verification: Option<Verification>,
    /// As the ledger keeps them. Only a trust file can say whose they are.
    pub cosignatures: Vec<Cosignature>,
    pub notes: Vec<String>,
}

impl Verification {
    /// From a count of records and the first fault, or else from why nothing could be read.
    pub fn now(outcome: Result<(u64, Option<impl ToString>)>) -> Self {
        let (records, fault) = match outcome {
            Ok((records, fault)) => (records, fault.map(|fault| fault.to_string())),
            Err(error) => (0, Some(error.to_string())),
        };
        Self { time: Timestamp::now(), records, fault }
    }
}

/// A witness's line holds a key id, a time in seconds and a signature. The log's own has no time.
fn cosignature(line: &str, records: u64) -> Option<Cosignature> {
    let mut words = line.split_whitespace().skip(1);
    let witness = words.next()?.to_owned();
    let bytes = BASE64.decode(words.next()?).ok()?;
    let seconds = bytes.get(4..bytes.len().checked_sub(64)?)?.try_into().ok()?;
    let time = Timestamp::from_second(i64::from_be_bytes(seconds)).ok()?;
    Some(Cosignature { witness, records, time })
}

impl Opened {
    pub(super) fn ask<Q: Question>(&self, scope: &Scope, query: &Query) -> Result<Answer<Q>> {
        match &self.records {
            Records::Ledger(history, _) => {
                Ok(Q::answer(Reader { snapshot: &**history, scope, now: clock::now() }, query)?)
            }
            Records::Bundle(bundle) if scope.is_all() => bundle.lock().ask(query),
            Records::Bundle(_) => Err(Error::invalid("a bundle cannot be limited to some agents")),
        }
    }

    pub(super) fn is_bundle(&self) -> bool {
        matches!(self.records, Records::Bundle(_))
    }

    /// What signs and records a download. A bundle is its holder's own copy, and has nothing that could.
    pub(super) fn attester(&self, requester: &Requester) -> Result<Option<Attester>> {
        let Records::Ledger(history, disk) = &self.records else { return Ok(None) };
        Attester::new((**history).clone(), &**disk, requester.clone()).map(Some)
    }

    pub(super) fn prove(&self, index: u64) -> Result<String> {
        let Records::Ledger(history, disk) = &self.records else {
            return Err(Error::invalid("a bundle is its own proof")
                .then("check it with `deedbook verify --bundle FILE --trust FILE`"));
        };
        ProofRequest { index: Some(index), ..Default::default() }.prove(history, &**disk)
    }

    pub(super) fn integrity(&self) -> Result<Integrity> {
        let (log, records) = match &self.records {
            Records::Ledger(history, disk) => (LogView::of(history, &**disk)?, history.size()),
            Records::Bundle(bundle) => {
                let bundle = bundle.lock();
                (bundle.log(), bundle.size())
            }
        };
        let mut cosignatures = Vec::new();
        for checkpoint in log.cosigned() {
            let lines = checkpoint.note().signatures().iter();
            let size = checkpoint.claim().size;
            cosignatures.extend(lines.filter_map(|line| cosignature(&line.to_string(), size)));
        }
        let lost = |index| format!("Record {index} declares that history was lost.");
        Ok(Integrity {
            records,
            verification: self.verification.clone(),
            cosignatures,
            notes: log.history_lost_at.iter().map(lost).collect(),
        })
    }
}
