//! The gRPC service `deedbook.v1.Sink`.

use std::{pin::Pin, sync::Arc};

use deedbook_proto::v1::{
    AppendRequest, AppendResponse, Authorization, AuthorizeRequest, LookupRequest, LookupResponse,
    Receipt, Refusal, append_response::Answer, sink_server,
};
use deedbook_store::ledger::Ledger;
use futures_util::{
    FutureExt, Stream, StreamExt,
    future::BoxFuture,
    stream::{self, FuturesOrdered},
};
use prost::Message;
use tokio::sync::watch;
use tonic::{Request, Response, Status, Streaming};

use super::{budget::Budget, workers::Workers};
use crate::{Error, Result};

/// A larger batch is checked on another thread, as it would hold up this one's connections.
const INLINE_BYTES_MAX: usize = 1 << 20;
/// A connection's limit on streams bounds what requests this small can hold.
const SMALL_BYTES_MAX: usize = 4 << 10;
/// A stream whose next message is always ready gives up the thread after about half a millisecond.
const RECORDS_PER_TURN: usize = 200;
const SIGNATURE_AS_RECORDS: usize = 12;
/// How many batches of one stream may await their receipts.
const PIPELINE_DEPTH: usize = 256;

#[derive(Clone)]
pub(super) struct Sink {
    pub ledger: Arc<Ledger>,
    pub workers: Arc<Workers>,
    pub stop: watch::Receiver<bool>,
}

fn budget_of<T>(request: &Request<T>) -> Result<Arc<Budget>, Status> {
    request
        .extensions()
        .get()
        .cloned()
        .ok_or_else(|| Status::internal("the connection has no budget"))
}

impl Sink {
    /// Resolves once the batch is queued, to a future of its receipt.
    async fn queue(
        &self,
        request: AppendRequest,
        budget: &Arc<Budget>,
    ) -> BoxFuture<'static, Result<Receipt>> {
        let bytes = request.encoded_len();
        let charge = budget.charge(bytes);
        let receipt = if bytes <= INLINE_BYTES_MAX {
            Ok(self.ledger.append(request))
        } else {
            let ledger = self.ledger.clone();
            tokio::task::spawn_blocking(move || ledger.append(request)).await
        };
        async move {
            let _held_until_stored = charge;
            receipt.map_err(Error::unavailable_from)?.await
        }
        .boxed()
    }
}

/// One streaming call: batches are checked in order while earlier ones are being synced.
struct Pipeline {
    sink: Sink,
    budget: Arc<Budget>,
    requests: Option<Streaming<AppendRequest>>,
    receipts: FuturesOrdered<BoxFuture<'static, Result<Receipt>>>,
    /// The work done since this stream last let others have the thread.
    turn_records: usize,
    /// Sent after the last receipt.
    ending: Option<Status>,
}

impl Pipeline {
    async fn next(&mut self) -> Option<Result<AppendResponse, Status>> {
        while let Some(requests) = &mut self.requests {
            let has_room = self.receipts.is_empty()
                || (self.receipts.len() < PIPELINE_DEPTH && !self.budget.is_tight());
            let request = tokio::select! {
                biased;
                Some(receipt) = self.receipts.next() => return Some(Ok(response(receipt))),
                _ = self.sink.stop.changed() => Err(Status::unavailable("the sink is shutting down")),
                request = requests.message(), if has_room => request,
            };
            match request {
                Ok(Some(request)) => {
                    self.turn_records += SIGNATURE_AS_RECORDS
                        + request.batch.as_ref().map_or(0, |batch| batch.records.len());
                    self.receipts.push_back(self.sink.queue(request, &self.budget).await);
                    if self.turn_records >= RECORDS_PER_TURN {
                        self.turn_records = 0;
                        tokio::task::yield_now().await;
                    }
                }
                ended => (self.requests, self.ending) = (None, ended.err()),
            }
        }
        match self.receipts.next().await {
            Some(receipt) => Some(Ok(response(receipt))),
            None => self.ending.take().map(Err),
        }
    }
}

fn response(receipt: Result<Receipt>) -> AppendResponse {
    let answer = receipt.map_err(Status::from).map_or_else(
        |status| {
            Answer::Refusal(Refusal {
                code: status.code().into(),
                message: status.message().into(),
            })
        },
        Answer::Receipt,
    );
    AppendResponse { answer: Some(answer) }
}

#[tonic::async_trait]
impl sink_server::Sink for Sink {
    type AppendStreamStream = Pin<Box<dyn Stream<Item = Result<AppendResponse, Status>> + Send>>;

    async fn append(&self, request: Request<AppendRequest>) -> Result<Response<Receipt>, Status> {
        let budget = budget_of(&request)?;
        let request = request.into_inner();
        if request.encoded_len() <= SMALL_BYTES_MAX {
            return Ok(Response::new(self.ledger.append_alone(request).await?));
        }
        Ok(Response::new(self.queue(request, &budget).await.await?))
    }

    async fn append_stream(
        &self,
        request: Request<Streaming<AppendRequest>>,
    ) -> Result<Response<Self::AppendStreamStream>, Status> {
        let pipeline = Pipeline {
            sink: self.clone(),
            budget: budget_of(&request)?,
            requests: Some(request.into_inner()),
            receipts: FuturesOrdered::new(),
            turn_records: 0,
            ending: None,
        };
        let responses = stream::unfold(pipeline, |mut pipeline| async move {
            pipeline.next().await.map(|response| (response, pipeline))
        });
        Ok(Response::new(responses.boxed()))
    }

    async fn authorize(
        &self,
        request: Request<AuthorizeRequest>,
    ) -> Result<Response<Authorization>, Status> {
        let _held = budget_of(&request)?.charge(request.get_ref().encoded_len());
        let ledger = self.ledger.clone();
        Ok(Response::new(self.workers.quick(move || ledger.authorize(request.into_inner())).await?))
    }

    async fn lookup(
        &self,
        request: Request<LookupRequest>,
    ) -> Result<Response<LookupResponse>, Status> {
        let _held = budget_of(&request)?.charge(request.get_ref().encoded_len());
        let ledger = self.ledger.clone();
        Ok(Response::new(self.workers.quick(move || ledger.lookup(request.into_inner())).await?))
    }
}
