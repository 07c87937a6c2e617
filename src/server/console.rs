//! The console's view of a running server.

use std::sync::Arc;

use axum::{
    extract::{RawQuery, Request, State},
    middleware::Next,
    response::Response,
};
use deedbook_proto::v1::{AppendRequest, Receipt};
use deedbook_query::{Scope, Snapshot};
use deedbook_sdk::clock;
use deedbook_store::ledger::Ledger;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;

use super::{
    access::{Access, Api},
    export::export,
    workers::Workers,
};
use crate::{
    Result,
    console::{Backend, LastVerification, Opened, Records, Work},
    export::Requester,
    net::{HttpError, HttpResult},
};

pub(super) struct Served {
    pub ledger: Arc<Ledger>,
    pub workers: Arc<Workers>,
    pub scrubbed: LastVerification,
}

/// So that a revocation or an erasure on another node counts here at once.
pub(super) async fn freshen(
    State(ledger): State<Arc<Ledger>>,
    request: Request,
    next: Next,
) -> HttpResult<Response> {
    ledger.freshen().await?;
    Ok(next.run(request).await)
}

impl Backend for Served {
    fn scope(&self, token: &str) -> Result<Scope> {
        Ok(self.ledger.history().governance().reader_scope(token, clock::now())?)
    }

    fn how_to_sign_in(&self) -> &'static str {
        "Paste a read token. An admin makes one with `deedbook token new NAME`."
    }

    fn open(&self) -> Result<Opened> {
        let records = Records::Ledger(self.ledger.history(), self.ledger.folder().disk());
        Ok(Opened { records, verification: self.scrubbed.lock().clone() })
    }

    fn append(&self, request: AppendRequest) -> Result<Receipt> {
        Handle::current().block_on(self.ledger.append(request))
    }

    fn signs_exports(&self) -> bool {
        true
    }

    fn export(&self, requester: Requester, parameters: String) -> BoxFuture<'_, Result<Response>> {
        let api = Api { ledger: self.ledger.clone(), workers: self.workers.clone() };
        let Requester { scope, token } = requester;
        let access = Access { history: self.ledger.history(), scope, token };
        let answer = export(State(api), access, RawQuery(Some(parameters)));
        Box::pin(async { answer.await.map_err(|HttpError(error)| error) })
    }

    fn run(&self, is_long: bool, work: Work) -> BoxFuture<'_, Result<Response>> {
        match is_long {
            true => Box::pin(self.workers.long(work)),
            false => Box::pin(self.workers.quick(work)),
        }
    }
}
