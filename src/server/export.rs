//! `/v1/export`. The body is streamed, and ends properly only once the export is on record.

use std::{
    io::{self, Write},
    time::Duration,
};

use axum::{
    body::Body,
    extract::{RawQuery, State},
    http::header,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use deedbook_store::ledger::Ledger;
use futures_util::{StreamExt, stream};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, mpsc},
};

use super::access::{Access, Api, parameters};
use crate::{
    Error, Result,
    export::{ID_HEADER, Job, ManifestRequest, recorded_manifest},
    net::HttpResult,
};

/// Exports go at their readers' pace, so they have places of their own and hold up no question.
static PLACES: Semaphore = Semaphore::const_new(4);
const READER_PATIENCE: Duration = Duration::from_secs(60);
const CHUNKS_QUEUED: usize = 4;

enum Piece {
    Chunk(Bytes),
    End(Result<()>),
}

struct Sending {
    pieces: mpsc::Sender<Piece>,
    runtime: Handle,
    bytes: u64,
}

impl Sending {
    fn send(&self, piece: Piece) -> io::Result<()> {
        let sent =
            self.runtime.block_on(async { self.pieces.send_timeout(piece, READER_PATIENCE).await });
        sent.map_err(|_| io::Error::other("the reader hung up or stalled"))
    }
}

impl Write for Sending {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(Piece::Chunk(Bytes::copy_from_slice(bytes)))?;
        self.bytes += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn run(job: &Job, ledger: &Ledger, mut out: Sending) {
    let runtime = out.runtime.clone();
    let append = |request| runtime.block_on(ledger.append(request));
    let outcome = job.run(&mut out, &|_, _| (), &append).map(drop);
    if let (Err(cause), 1..) = (&outcome, out.bytes) {
        let is_recorded = job.record_broken_off(out.bytes, &append).is_ok();
        tracing::warn!(%cause, is_recorded, "an export was broken off");
    }
    // If even this does not arrive, the body ends in an error.
    let _ = out.send(Piece::End(outcome));
}

/// None at the proper end.
async fn next_chunk(pieces: &mut mpsc::Receiver<Piece>) -> Option<Result<Bytes>> {
    match pieces.recv().await {
        Some(Piece::Chunk(chunk)) => Some(Ok(chunk)),
        Some(Piece::End(outcome)) => outcome.err().map(Err),
        None => Some(Err(Error::unavailable("the export was broken off"))),
    }
}

pub(super) async fn export(
    State(api): State<Api>,
    access: Access,
    text: RawQuery,
) -> HttpResult<Response> {
    let (request, ledger) = (parameters(text)?, api.ledger.clone());
    // What cannot be recorded is not given out.
    ledger.obstacle().map_or(Ok(()), Err)?;
    let place = PLACES.try_acquire().map_err(|_| {
        Error::unavailable("the server is busy with other exports").then("ask again later")
    })?;
    let disk = ledger.folder().disk();
    let prepare = move || Job::prepare((*access.history).clone(), &*disk, access.scope, request);
    let job = api.workers.quick(prepare).await?;
    let ([_, extension, media_type], id) = (job.format.names(), hex::encode(job.id.0));

    let (sender, mut pieces) = mpsc::channel(CHUNKS_QUEUED);
    let out = Sending { pieces: sender, runtime: Handle::current(), bytes: 0 };
    tokio::task::spawn_blocking(move || {
        let _place = place;
        run(&job, &ledger, out);
    });
    // Up to the first chunk, a failure still gets a status and a message.
    let first = next_chunk(&mut pieces).await.transpose()?;
    let rest = stream::unfold(first.is_some().then_some(pieces), async |pieces| {
        let mut pieces = pieces?;
        let chunk = next_chunk(&mut pieces).await?;
        let rest = chunk.is_ok().then_some(pieces);
        Some((chunk, rest))
    });
    let headers = [
        (header::CONTENT_TYPE, media_type.to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"deedbook.{extension}\"")),
        (header::HeaderName::from_static(ID_HEADER), id),
    ];
    Ok((headers, Body::from_stream(stream::iter(first.map(Ok)).chain(rest))).into_response())
}

pub(super) async fn manifest(
    State(api): State<Api>,
    access: Access,
    text: RawQuery,
) -> HttpResult<String> {
    let request: ManifestRequest = parameters(text)?;
    let find = move || recorded_manifest(&access.history, &access.scope, &request);
    Ok(api.workers.quick(find).await?.to_string())
}
