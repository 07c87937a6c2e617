//! Where batches go: to a server, or straight into a folder that no server holds.

use std::{
    error::Error as _,
    sync::Arc,
    time::{Duration, Instant},
};

use deedbook_proto::v1::{
    AppendRequest, Authorization, AuthorizeRequest, LookupRequest, LookupResponse, Receipt,
    sink_client::SinkClient,
};
use tokio::time::{sleep, timeout};
use tonic::{Response, Status, transport::Channel};

use crate::{
    Error, Result,
    folder::Folder,
    ledger::{Ledger, LedgerOptions},
    net::Address,
};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a writer waits for its turn at a folder.
const TURN_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Sink(Access);

#[derive(Clone)]
enum Access {
    Kept(Way),
    ByTurns(Folder),
    /// A cluster's nodes, and the one in use until it fails.
    Several(Address, Arc<parking_lot::Mutex<Option<Way>>>),
}

#[derive(Clone)]
enum Way {
    Direct(Arc<Ledger>),
    Grpc(Address, Box<SinkClient<Channel>>),
}

impl Way {
    fn at(address: &Address) -> Self {
        Self::Grpc(address.clone(), Box::new(address.grpc()))
    }

    async fn in_folder(folder: &Folder, patience: Duration) -> Result<Self> {
        folder.require_ledger()?;
        let (started, server) = (Instant::now(), Address::of_folder(folder));
        while started.elapsed() < patience {
            if let Some(lock) = folder.try_writer_lock()? {
                let ledger = Ledger::open(folder, lock, LedgerOptions::default())?;
                return Ok(Self::Direct(Arc::new(ledger)));
            }
            if server.is_listening().await {
                return Ok(Self::at(&server));
            }
            sleep(Duration::from_millis(rand::random_range(1..10))).await;
        }
        Err(Error::unavailable(format!(
            "another process is still writing to {}",
            folder.path().display()
        ))
        .then(
            "try again when it has ended, or run `deedbook serve` so that writers share the folder",
        ))
    }
}

impl Sink {
    /// Connects on first use. Call it inside a Tokio runtime.
    pub fn at(address: &Address) -> Self {
        match address.is_several() {
            true => Self(Access::Several(address.clone(), Arc::default())),
            false => Self(Access::Kept(Way::at(address))),
        }
    }

    /// For the process that holds the ledger open.
    pub(crate) fn direct(ledger: Arc<Ledger>) -> Self {
        Self(Access::Kept(Way::Direct(ledger)))
    }

    /// Goes through the folder's server if it has one. Otherwise it waits for the folder's lock,
    /// and holds it until the sink and its clones are dropped.
    pub async fn in_folder(folder: &Folder) -> Result<Self> {
        Self::in_folder_within(folder, TURN_TIMEOUT).await
    }

    pub(crate) async fn in_folder_within(folder: &Folder, patience: Duration) -> Result<Self> {
        Ok(Self(Access::Kept(Way::in_folder(folder, patience).await?)))
    }

    /// Takes a turn at the folder for each call, and holds nothing between them.
    pub(crate) fn by_turns(folder: &Folder) -> Self {
        Self(Access::ByTurns(folder.clone()))
    }

    async fn way(&self) -> Result<Way> {
        match &self.0 {
            Access::Kept(way) => Ok(way.clone()),
            Access::ByTurns(folder) => Way::in_folder(folder, TURN_TIMEOUT).await,
            Access::Several(nodes, chosen) => {
                if let Some(way) = chosen.lock().clone() {
                    return Ok(way);
                }
                let node = nodes.choose().await;
                let client = Box::new(node.channel(true));
                Ok(chosen.lock().insert(Way::Grpc(node, client)).clone())
            }
        }
    }

    /// After a node has failed, the next call chooses again.
    async fn answer<T>(
        &self,
        address: &Address,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Result<T> {
        answer(address, call).await.inspect_err(|error| {
            if let (Access::Several(_, chosen), false) = (&self.0, error.kind().is_refusal()) {
                *chosen.lock() = None;
            }
        })
    }

    pub async fn append(&self, request: AppendRequest) -> Result<Receipt> {
        match self.way().await? {
            Way::Direct(ledger) => ledger.append(request).await,
            Way::Grpc(address, mut client) => self.answer(&address, client.append(request)).await,
        }
    }

    pub async fn lookup(&self, request: LookupRequest) -> Result<LookupResponse> {
        match self.way().await? {
            Way::Direct(ledger) => ledger.lookup(request),
            Way::Grpc(address, client) => {
                let mut client = client.max_decoding_message_size(64 << 20);
                self.answer(&address, client.lookup(request)).await
            }
        }
    }

    pub async fn authorize(&self, request: AuthorizeRequest) -> Result<Authorization> {
        match self.way().await? {
            Way::Direct(ledger) => ledger.authorize(request),
            Way::Grpc(address, mut client) => {
                self.answer(&address, client.authorize(request)).await
            }
        }
    }

    /// Whether an attempt that failed may go better in a moment.
    pub(super) fn is_remote(&self) -> bool {
        matches!(self.0, Access::Kept(Way::Grpc(..)) | Access::Several(..))
    }
}

async fn answer<T>(
    address: &Address,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T> {
    match timeout(CALL_TIMEOUT, call).await {
        Ok(Ok(response)) => Ok(response.into_inner()),
        // Only a status made on this side has a cause, and it says nothing of the batch.
        Ok(Err(status)) => {
            match std::iter::successors(status.source(), |cause| (*cause).source()).last() {
                Some(cause) => Err(address.unreachable(cause)),
                None => Err(status.into()),
            }
        }
        Err(_) => Err(address.unreachable("timed out")),
    }
}
