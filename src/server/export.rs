//! `/v1/export`. The body is streamed, and ends properly only once the export is on record.

use std::{
    io::{self, Write},
    mem,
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
    export::{ID_HEADER, Job, ManifestRequest, Request, Requester, archive, recorded_manifest},
    manifest::Format,
    net::HttpResult,
};

/// Limits how many exports run at once. They go at their readers' pace, so they must not take the
/// threads of questions.
static PERMITS: Semaphore = Semaphore::const_new(4);
const READER_TIMEOUT: Duration = Duration::from_secs(60);
const CHUNKS_QUEUED: usize = 4;
const CHUNK_BYTES_MIN: usize = 64 << 10;

enum Piece {
    Chunk(Bytes),
    End(Result<()>),
}

/// The body of the response.
struct Sending {
    pieces: mpsc::Sender<Piece>,
    runtime: Handle,
    unsent: Vec<u8>,
    /// How many bytes have been sent.
    bytes: u64,
    /// After a failure all is dropped, such as the end that an archive writes by itself.
    has_failed: bool,
}

impl Sending {
    fn send(&self, piece: Piece) -> io::Result<()> {
        let sent =
            self.runtime.block_on(async { self.pieces.send_timeout(piece, READER_TIMEOUT).await });
        sent.map_err(|_| io::Error::other("the reader hung up or stalled"))
    }

    fn send_unsent(&mut self) -> io::Result<()> {
        let chunk = mem::take(&mut self.unsent);
        if self.has_failed || chunk.is_empty() {
            return Ok(());
        }
        let length = chunk.len() as u64;
        self.send(Piece::Chunk(chunk.into())).inspect_err(|_| self.has_failed = true)?;
        self.bytes += length;
        Ok(())
    }
}

impl Write for Sending {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unsent.extend_from_slice(bytes);
        if self.unsent.len() >= CHUNK_BYTES_MIN {
            self.send_unsent()?;
        }
        Ok(bytes.len())
    }

    /// Sends nothing, so that the last bytes leave only once the export is on record.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes the export, if `archived_as` is given under that name in an archive.
fn run(job: &Job, ledger: &Ledger, archived_as: Option<&str>, mut out: Sending) {
    let runtime = out.runtime.clone();
    let append = |request| runtime.block_on(ledger.append(request));
    let write = |out: &mut (dyn Write + Send)| job.run(out, &|_, _| (), &append);
    let written = match archived_as {
        Some(name) => archive::write(&mut out, name, write),
        None => write(&mut out).map(drop),
    };
    if let (Err(cause), 1..) = (&written, out.bytes) {
        let is_recorded = job.record_broken_off(out.bytes, &append).is_ok();
        tracing::warn!(%cause, is_recorded, "an export was broken off");
    }
    let outcome = written.and_then(|()| Ok(out.send_unsent()?));
    // If even this does not arrive, the body ends in an error.
    let _ = out.send(Piece::End(outcome));
}

/// The next chunk of the body, or `None` at its proper end.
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
    let request: Request = parameters(text)?;
    let ledger = api.ledger.clone();
    // What cannot be recorded is not given out.
    ledger.obstacle().map_or(Ok(()), Err)?;
    let permit = PERMITS.try_acquire().map_err(|_| {
        Error::unavailable("the server is busy with other exports").then("ask again later")
    })?;
    let disk = ledger.folder().disk();
    let name = format!("deedbook.{}", request.format.extension());
    // A bundle holds its own manifest.
    let is_archive = request.zip && request.format != Format::Bundle;
    let (saved_as, media_type) = if is_archive {
        (format!("{name}.zip"), archive::MEDIA_TYPE)
    } else {
        (name.clone(), request.format.media_type())
    };
    let requester = Requester { scope: access.scope, token: access.token };
    let prepare = move || Job::prepare((*access.history).clone(), &*disk, requester, &request);
    let job = api.workers.quick(prepare).await?;
    let id = hex::encode(job.attester.id.0);

    let (sender, mut pieces) = mpsc::channel(CHUNKS_QUEUED);
    let runtime = Handle::current();
    let out = Sending { pieces: sender, runtime, unsent: Vec::new(), bytes: 0, has_failed: false };
    tokio::task::spawn_blocking(move || {
        let _permit = permit;
        run(&job, &ledger, is_archive.then_some(&name), out);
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
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{saved_as}\"")),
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
    let requester = Requester { scope: access.scope, token: access.token };
    let find = move || recorded_manifest(&access.history, &requester, &request);
    Ok(api.workers.quick(find).await?.to_string())
}
