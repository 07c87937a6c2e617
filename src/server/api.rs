//! The HTTP routes. See `docs/api.md`.

use axum::{
    Json, Router,
    extract::{RawQuery, State},
    http::{StatusCode, Uri, header},
    response::IntoResponse,
    routing::get,
};
use deedbook_query::{
    Snapshot,
    erasure::{ErasurePlan, ErasureRequest},
};
use deedbook_store::{LogView, latest_checkpoint};

use super::{
    access::{Access, Api, parameters},
    openapi, questions, tiles,
};
use crate::{
    Error, ErrorKind,
    net::{HttpError, HttpResult},
    verify::{self, Anchors, ProofRequest, Verdict},
};

pub(super) fn routes(api: Api) -> Router {
    let document = Json(openapi::document());
    questions::routes()
        .route("/v1/openapi.json", get(async move || document.clone()))
        .route("/v1/erasures/plan", axum::routing::post(plan_erasure))
        .route("/v1/checkpoint", get(checkpoint))
        .route("/v1/trust", get(trust))
        .route("/v1/log", get(log))
        .route("/v1/prove", get(prove))
        .route("/v1/verify", get(verify))
        .route("/v1/export", get(super::export::export))
        .route("/v1/export/manifest", get(super::export::manifest))
        .route("/checkpoint", get(checkpoint))
        .route("/tile/{*path}", get(tiles::tile))
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .method_not_allowed_fallback(async || {
            (
                StatusCode::METHOD_NOT_ALLOWED,
                HttpError(Error::invalid("wrong method: most routes take only GET")),
            )
        })
        .fallback(async |uri: Uri| {
            HttpError(Error::new(ErrorKind::NotFound, format!("there is no route {}", uri.path())))
        })
        .with_state(api)
}

/// It changes nothing. Only an admin's signed records erase.
async fn plan_erasure(
    State(api): State<Api>,
    access: Access,
    body: bytes::Bytes,
) -> HttpResult<Json<ErasurePlan>> {
    // The parser's own message could repeat the text.
    let request: ErasureRequest = serde_json::from_slice(&body)
        .map_err(|_| Error::invalid("the body is not a selector; docs/erasure.md lists them"))?;
    let plan = move || Ok(Json(ErasurePlan::make(access.reader(), &request.selector)?));
    Ok(api.workers.long(plan).await?)
}

async fn checkpoint(access: Access) -> HttpResult<String> {
    Ok(latest_checkpoint(&access.history)?.to_string())
}

async fn log(State(api): State<Api>, access: Access) -> HttpResult<Json<LogView>> {
    let disk = api.ledger.folder().disk();
    Ok(api.workers.quick(move || Ok(Json(LogView::of(&access.history, &*disk)?))).await?)
}

async fn trust(api: State<Api>, access: Access) -> HttpResult<String> {
    Ok(log(api, access).await?.trust_file())
}

async fn prove(State(api): State<Api>, access: Access, text: RawQuery) -> HttpResult<String> {
    let request: ProofRequest = parameters(text)?;
    if request.index.is_some() {
        access.require_all_agents()?;
    }
    let disk = api.ledger.folder().disk();
    Ok(api.workers.quick(move || request.prove(&access.history, &*disk)).await?)
}

async fn verify(State(api): State<Api>, access: Access) -> HttpResult<Json<Verdict>> {
    access.require_all_agents()?;
    let disk = api.ledger.folder().disk();
    Ok(api
        .workers
        .long(move || verify::verify(disk, &Anchors::default(), &|_, _| ()).map(Json))
        .await?)
}

async fn metrics(State(api): State<Api>, access: Access) -> HttpResult<impl IntoResponse> {
    access.require_all_agents()?;
    let metrics = api.ledger.metrics();
    metrics.records.set(access.history.size() as i64);
    let is_damaged = api.ledger.obstacle().is_some_and(|error| error.kind() == ErrorKind::Damaged);
    if is_damaged || !access.history.faults().is_empty() {
        metrics.damaged.set(1);
    }
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, format)], metrics.render()))
}

/// Anyone may ask, so the answer names no path and no record.
async fn ready(State(api): State<Api>) -> HttpResult<&'static str> {
    match api.ledger.obstacle() {
        Some(_) => Err(Error::unavailable("batches are not being stored")
            .then("see the server's log")
            .into()),
        None => Ok("ready\n"),
    }
}
