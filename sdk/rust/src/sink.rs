//! Where batches go: to a server, or straight into a ledger that this process opens.

use std::{error::Error as _, sync::Arc, time::Duration};

use deedbook_proto::{
    error::Result,
    v1::{
        AppendRequest, Authorization, AuthorizeRequest, LookupRequest, LookupResponse, Receipt,
        sink_client::SinkClient,
    },
};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tonic::{Response, Status, transport::Channel};

use crate::net::Address;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a writer waits for another process to let go of a folder.
const FOLDER_TIMEOUT: Duration = Duration::from_secs(120);
const ANSWER_BYTES_MAX: usize = 64 << 20;

/// A ledger that is open in this process. The `deedbook` crate implements it.
pub trait InProcessLedger: Send + Sync {
    /// Stores a batch. The receipt comes once it is durable.
    fn append(&self, request: AppendRequest) -> BoxFuture<'_, Result<Receipt>>;

    /// Tells a key's holder what it needs in order to write.
    fn lookup(&self, request: LookupRequest) -> Result<LookupResponse>;

    /// Says whether a command may run.
    fn authorize(&self, request: AuthorizeRequest) -> Result<Authorization>;
}

/// A ledger's folder on this machine. The `deedbook` crate implements it.
pub trait LedgerFolder: Send + Sync {
    /// Opens the ledger, or connects to the server that holds it open. Waits up to `timeout` for
    /// any other writer.
    fn connect(&self, timeout: Duration) -> BoxFuture<'_, Result<Sink>>;
}

/// The three calls of the service `deedbook.v1.Sink`, wherever the ledger is.
#[derive(Clone)]
pub struct Sink(Transport);

#[derive(Clone)]
enum Transport {
    Grpc(Arc<Grpc>),
    InProcess(Arc<dyn InProcessLedger>),
    PerCall(Arc<dyn LedgerFolder>),
}

struct Grpc {
    address: Address,
    /// The server in use. Of a cluster's nodes, another is chosen after this one fails.
    chosen: Mutex<Option<(Address, SinkClient<Channel>)>>,
}

impl Sink {
    /// A server's sink. It connects on first use.
    pub fn at(address: &Address) -> Self {
        Self(Transport::Grpc(Arc::new(Grpc { address: address.clone(), chosen: Mutex::default() })))
    }

    /// A folder's sink. It goes through the folder's server if there is one. Otherwise it waits for
    /// the folder's lock, and holds it until the sink and its clones are dropped.
    pub async fn in_folder(folder: &impl LedgerFolder) -> Result<Self> {
        folder.connect(FOLDER_TIMEOUT).await
    }

    /// A folder's sink that connects for each call, and so holds no lock between them.
    pub fn per_call(folder: Arc<dyn LedgerFolder>) -> Self {
        Self(Transport::PerCall(folder))
    }

    /// The sink of a ledger that this process holds open.
    pub fn in_process(ledger: Arc<dyn InProcessLedger>) -> Self {
        Self(Transport::InProcess(ledger))
    }

    /// Stores a batch. The receipt comes once it is durable.
    pub async fn append(&self, request: AppendRequest) -> Result<Receipt> {
        match &self.0 {
            Transport::Grpc(grpc) => {
                grpc.call(|mut client| async move { client.append(request).await }).await
            }
            Transport::InProcess(ledger) => ledger.append(request).await,
            Transport::PerCall(folder) => {
                Box::pin(folder.connect(FOLDER_TIMEOUT).await?.append(request)).await
            }
        }
    }

    /// Tells a key's holder what it needs in order to write.
    pub async fn lookup(&self, request: LookupRequest) -> Result<LookupResponse> {
        match &self.0 {
            Transport::Grpc(grpc) => {
                grpc.call(|mut client| async move { client.lookup(request).await }).await
            }
            Transport::InProcess(ledger) => ledger.lookup(request),
            Transport::PerCall(folder) => {
                Box::pin(folder.connect(FOLDER_TIMEOUT).await?.lookup(request)).await
            }
        }
    }

    /// Says whether a command may run.
    pub async fn authorize(&self, request: AuthorizeRequest) -> Result<Authorization> {
        match &self.0 {
            Transport::Grpc(grpc) => {
                grpc.call(|mut client| async move { client.authorize(request).await }).await
            }
            Transport::InProcess(ledger) => ledger.authorize(request),
            Transport::PerCall(folder) => {
                Box::pin(folder.connect(FOLDER_TIMEOUT).await?.authorize(request)).await
            }
        }
    }

    /// Whether calls cross a network, so that one that failed may go better in a moment.
    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.0, Transport::Grpc(_))
    }
}

impl Grpc {
    async fn server(&self) -> (Address, SinkClient<Channel>) {
        if let Some(chosen) = self.chosen.lock().clone() {
            return chosen;
        }
        let server = self.address.choose().await;
        let client = server.grpc().max_decoding_message_size(ANSWER_BYTES_MAX);
        self.chosen.lock().insert((server, client)).clone()
    }

    async fn call<T, F>(&self, call: impl FnOnce(SinkClient<Channel>) -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let (server, client) = self.server().await;
        let error = match tokio::time::timeout(CALL_TIMEOUT, call(client)).await {
            Ok(Ok(response)) => return Ok(response.into_inner()),
            // Only a status made on this side has a source, and it says nothing of the batch.
            Ok(Err(status)) if status.source().is_some() => server.unreachable(status.into()),
            Ok(Err(status)) => status.into(),
            Err(elapsed) => server.unreachable(std::io::Error::from(elapsed).into()),
        };
        if self.address.is_cluster() && !error.kind().is_refusal() {
            *self.chosen.lock() = None;
        }
        Err(error)
    }
}
