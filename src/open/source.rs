//! Where answers come from: a folder's files, a server's HTTP API, or a bundle.

use std::{cell::RefCell, io::Write, path::Path, time::Duration};

use axum::http::Method;
use bytes::Bytes;
use deedbook_proto::{checkpoint::Checkpoint, proof::ConsistencyProof};
use deedbook_query::{
    Answer, Pager, Query, Question, Reader, Scope,
    erasure::{ErasurePlan, ErasureRequest, Selector},
};
use deedbook_sdk::{
    clock,
    net::{Address, HttpClient},
};
use deedbook_store::{History, LogView};
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use tokio::runtime::Runtime;

use super::folder::Folder;
use crate::{
    Error, Result,
    bundle::Bundle,
    export::{ID_HEADER, ManifestRequest, Request},
    manifest::SignedManifest,
    verify::{Anchors, ProofRequest, Verdict},
};

/// Long enough for a server to verify a large ledger.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(900);

const BACKUP_NOTE: &str = "this is a backup, which knows of no later record, revocation or erasure; \
                           `deedbook restore` makes a working ledger from it";

/// Its methods block, so call them outside an asynchronous runtime.
pub struct Source(Backend);

enum Backend {
    Files(Folder, Box<History>),
    Server(Box<Remote>),
    Bundle(Box<Bundle>),
}

struct Remote {
    runtime: Runtime,
    client: RefCell<HttpClient>,
}

impl Remote {
    fn send(&self, method: Method, path: &str, body: String) -> Result<Bytes> {
        let mut client = self.client.borrow_mut();
        self.runtime.block_on(client.ask(method, path, body))
    }

    fn get(&self, route: &str, parameters: &impl Serialize) -> Result<Bytes> {
        let query = serde_urlencoded::to_string(parameters).map_err(Error::invalid_from)?;
        self.send(Method::GET, &format!("/v1/{route}?{query}"), String::new())
    }

    fn json<T: DeserializeOwned>(&self, route: &str, parameters: &impl Serialize) -> Result<T> {
        serde_json::from_slice(&self.get(route, parameters)?).map_err(malformed)
    }
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("the server's answer is malformed: {cause}"))
}

fn needs_ledger(what: &str) -> Error {
    Error::invalid(format!("{what} needs a ledger, and this is a bundle"))
}

impl Source {
    /// Checks that the bundle agrees with itself. That says nothing of whose it is: see
    /// [`crate::verify::verify_bundle`].
    pub fn in_bundle(path: &Path, progress: &dyn Fn(u64, u64)) -> Result<Self> {
        Ok(Self(Backend::Bundle(Box::new(Bundle::open(path, progress)?))))
    }

    /// The ledger as it is now, whether or not a server holds the folder.
    pub fn in_folder(folder: &Folder) -> Result<Self> {
        Ok(Self(Backend::Files(folder.clone(), Box::new(folder.history()?))))
    }

    /// A server, which is asked with this read token.
    pub fn at(address: Address, token: Option<&str>) -> Result<Self> {
        let mut client = HttpClient::new(address).for_long_answers(ANSWER_TIMEOUT);
        if let Some(token) = token {
            client = client.with_token(token)?;
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self(Backend::Server(Box::new(Remote { runtime, client: RefCell::new(client) }))))
    }

    /// Lets the next answer see the records that have arrived since.
    pub fn refresh(&mut self) -> Result<()> {
        match &mut self.0 {
            Backend::Files(folder, history) => **history = folder.history()?,
            Backend::Server(_) => {}
            Backend::Bundle(_) => return Err(needs_ledger("following new records")),
        }
        Ok(())
    }

    /// Follows the pages of an answer, up to the query's `limit` of rows in all.
    pub fn pages<Q: Question>(&self, query: &Query) -> Pager<'_, Q, Error> {
        Pager::new(query, |query| self.ask(query))
    }

    /// Asks for one page. A server cuts pages to its own limit, so [`Source::pages`] is the way to
    /// get every row.
    pub fn ask<Q: Question>(&self, query: &Query) -> Result<Answer<Q>> {
        match &self.0 {
            Backend::Files(_, history) => {
                let reader = Reader { snapshot: &**history, scope: &Scope::All, now: clock::now() };
                let mut answer = Q::answer(reader, query)?;
                if history.is_backup() {
                    answer.completeness.hint(BACKUP_NOTE);
                }
                Ok(answer)
            }
            Backend::Server(remote) => remote.json(Q::NAME, query),
            Backend::Bundle(bundle) => bundle.ask(query),
        }
    }

    /// What an erasure would do. The selector travels in a body, as URLs get logged.
    pub fn plan_erasure(&self, selector: &Selector) -> Result<ErasurePlan> {
        match &self.0 {
            Backend::Bundle(_) => Err(needs_ledger("an erasure")),
            Backend::Files(_, history) => {
                let reader = Reader { snapshot: &**history, scope: &Scope::All, now: clock::now() };
                Ok(ErasurePlan::make(reader, selector)?)
            }
            Backend::Server(remote) => {
                let request = ErasureRequest { selector: selector.clone() };
                let request = serde_json::to_string(&request).map_err(Error::invalid_from)?;
                let plan = remote.send(Method::POST, "/v1/erasures/plan", request)?;
                serde_json::from_slice(&plan).map_err(malformed)
            }
        }
    }

    pub(crate) fn log(&self) -> Result<LogView> {
        match &self.0 {
            Backend::Files(folder, history) => Ok(LogView::of(history, &*folder.disk())?),
            Backend::Server(remote) => remote.json("log", &()),
            Backend::Bundle(bundle) => Ok(bundle.log()),
        }
    }

    pub(crate) fn prove(&self, request: ProofRequest) -> Result<String> {
        match &self.0 {
            Backend::Files(folder, history) => request.prove(history, &*folder.disk()),
            Backend::Server(remote) => {
                String::from_utf8(remote.get("prove", &request)?.into()).map_err(malformed)
            }
            Backend::Bundle(_) => Err(needs_ledger("making a proof")),
        }
    }

    /// Has a server make an export. A manifest is found only if the bytes are those it recorded.
    pub(crate) fn download(
        &self,
        request: &Request,
        out: &mut dyn Write,
    ) -> Result<SignedManifest> {
        let Backend::Server(remote) = &self.0 else {
            return Err(Error::invalid("only a server's exports are downloaded"));
        };
        let query = serde_urlencoded::to_string(request).map_err(Error::invalid_from)?;
        let mut hasher = Sha256::new();
        let keep = |chunk: &[u8]| {
            hasher.update(chunk);
            out.write_all(chunk)
        };
        let path = format!("/v1/export?{query}");
        let headers = remote.runtime.block_on(remote.client.borrow_mut().download(&path, keep))?;
        let id = headers.get(ID_HEADER).and_then(|id| id.to_str().ok()).map(String::from);
        let wanted = ManifestRequest { sha256: hex::encode(hasher.finalize()), id };
        let text = remote.get("export/manifest", &wanted)?;
        String::from_utf8_lossy(&text).parse().map_err(malformed)
    }

    /// The damage met so far in a folder's files.
    pub(crate) fn damage(&self) -> Vec<String> {
        match &self.0 {
            Backend::Files(_, history) => deedbook_query::Snapshot::damage(&**history),
            Backend::Server(_) | Backend::Bundle(_) => Vec::new(),
        }
    }

    /// A server checks its own records. The anchors are checked here, by consistency proofs.
    pub fn verify(
        &self,
        anchors: &Anchors,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Result<Verdict> {
        let remote = match &self.0 {
            Backend::Files(folder, _) => {
                return crate::verify::verify(folder.disk(), anchors, progress);
            }
            Backend::Server(remote) => remote,
            Backend::Bundle(_) => return Err(needs_ledger("this check")),
        };
        let mut verdict: Verdict = remote.json("verify", &())?;
        if !verdict.ok {
            return Ok(verdict);
        }
        verdict.notes = vec![
            "the server checked its own records; to rely on no one, verify a copy of its folder"
                .into(),
        ];
        let log = self.log()?;
        let latest = log.latest().ok_or_else(|| malformed("it has no checkpoint"))?;
        let latest = latest.verify_any(&log.keys()).map_err(malformed)?;
        let contains = |old: &Checkpoint| {
            if old.size > latest.size {
                return Ok(false);
            }
            let request = ProofRequest { from: Some(old.size), to: Some(latest.size), index: None };
            let proof: ConsistencyProof = self.prove(request)?.parse().map_err(malformed)?;
            Ok(latest.extends(old, &proof.hashes))
        };
        verdict.records = latest.size;
        anchors.judge(&mut verdict, &log, &contains)?;
        Ok(verdict)
    }
}
