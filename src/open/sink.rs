//! Writing to a folder: through its server if it has one, and otherwise in this process.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use deedbook_proto::v1::{
    AppendRequest, Authorization, AuthorizeRequest, LookupRequest, LookupResponse, Receipt,
};
use deedbook_sdk::{
    InProcessLedger, LedgerFolder, Sink,
    lock_wait::{LockWait, holder_of, is_holder_suspended},
    net::Address,
};
use deedbook_store::ledger::{Ledger, LedgerOptions};
use futures_util::future::BoxFuture;

use super::{folder::Folder, waiters::announce_waiting};
use crate::{Error, Result};

struct OpenLedger(Arc<Ledger>);

/// The sink of a ledger that this process holds open.
pub(crate) fn sink_of(ledger: Arc<Ledger>) -> Sink {
    Sink::in_process(Arc::new(OpenLedger(ledger)))
}

impl InProcessLedger for OpenLedger {
    fn append(&self, request: AppendRequest) -> BoxFuture<'_, Result<Receipt>> {
        Box::pin(self.0.append(request))
    }

    fn lookup(&self, request: LookupRequest) -> Result<LookupResponse> {
        self.0.lookup(request)
    }

    fn authorize(&self, request: AuthorizeRequest) -> Result<Authorization> {
        self.0.authorize(request)
    }
}

/// How a folder is written to.
#[derive(Clone)]
pub(super) enum Connection {
    InProcess(Arc<Ledger>),
    Server(Sink),
}

impl Connection {
    pub fn into_sink(self) -> Sink {
        match self {
            Self::InProcess(ledger) => sink_of(ledger),
            Self::Server(sink) => sink,
        }
    }
}

impl LedgerFolder for Folder {
    fn connect(&self, timeout: Duration) -> BoxFuture<'_, Result<Sink>> {
        Box::pin(async move { connect(self, timeout).await.map(Connection::into_sink) })
    }
}

/// Opens the ledger, or connects to its server. Waits up to `timeout` for any other writer.
pub(super) async fn connect(folder: &Folder, timeout: Duration) -> Result<Connection> {
    folder.require_ledger()?;
    let server = Address::of_socket(&folder.socket_path());
    let started = Instant::now();
    let mut waiting = None;
    let mut wait = LockWait::new(folder.writer_lock_path());
    while started.elapsed() < timeout {
        if let Some(lock) = folder.try_writer_lock()? {
            let ledger = Ledger::open(folder, lock, LedgerOptions::default())?;
            return Ok(Connection::InProcess(Arc::new(ledger)));
        }
        // A suspended server still takes connections, and would then keep them waiting in silence.
        if !is_holder_suspended(&folder.writer_lock_path()) && server.is_listening().await {
            return Ok(Connection::Server(Sink::at(&server)));
        }
        if waiting.is_none() {
            waiting = Some(announce_waiting(folder)?);
        }
        wait.report();
        tokio::time::sleep(Duration::from_millis(rand::random_range(1..10))).await;
    }
    let place = folder.path().display();
    let holder = holder_of(&folder.writer_lock_path());
    Err(Error::unavailable(format!("{holder} is still writing to {place}")).then(
        "try again when it has ended, or run `deedbook serve` so that writers share the folder",
    ))
}
