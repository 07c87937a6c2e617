//! The HTTP routes. See `docs/api.md`.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{FromRequestParts, RawQuery, State},
    http::{StatusCode, Uri, header, request::Parts},
    response::{IntoResponse, Response},
    routing::get,
};
use deedbook_query::{
    Query, QueryError, Question, Reader, Snapshot,
    answers::{
        ActionRow, ActivityRow, AgentRow, FreezeRow, Impact, IncidentRow, KeyRow, PendingRow,
        PolicyRow, RecordRow, Report, RunRow, SealedPlan, SearchRow, Story, TimelineRow, TokenRow,
        TouchedRow, WhoRow,
    },
    erasure::{ErasurePlan, ErasureRequest, ErasureRow, HoldRow, RetentionRow},
    findings::Finding,
    gate::{GateRow, LevelRow, ReplayRow, StatusRow},
};
use deedbook_sdk::clock;
use deedbook_store::{History, LogView, latest_checkpoint, ledger::Ledger};
use serde::de::DeserializeOwned;

use super::{openapi::Document, tiles, workers::Workers};
use crate::{
    Error, ErrorKind, Reason, Result,
    net::{HttpError, HttpResult},
    verify::{self, Anchors, ProofRequest, Verdict},
};

const PAGE_ROWS: usize = 1_000;
const PAGE_ROWS_MAX: usize = 10_000;

#[derive(Clone)]
pub(super) struct Api {
    pub ledger: Arc<Ledger>,
    pub workers: Arc<Workers>,
}

/// Marks a request that came over the folder's own socket, which only its owner can reach.
#[derive(Clone, Copy)]
pub(super) struct FromOwner;

/// Proof that the request may read. No route can reach the history without one.
pub(super) struct Access {
    pub history: Arc<History>,
    /// None means all.
    pub agents: Vec<String>,
}

impl Access {
    pub fn require_all_agents(&self) -> Result<()> {
        if self.agents.is_empty() { Ok(()) } else { Err(QueryError::OutOfScope.into()) }
    }
}

impl FromRequestParts<Api> for Access {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> HttpResult<Self> {
        api.ledger.freshen().await?;
        let history = api.ledger.history();
        if parts.extensions.get::<FromOwner>().is_some() {
            return Ok(Self { history, agents: Vec::new() });
        }
        let given = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = given.and_then(|value| value.split_once(' '));
        let scope = match bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, token)) => {
                history.governance().reader_scope(token.trim(), clock::now()).map_err(Error::from)
            }
            None => Err(Error::new(ErrorKind::Unauthenticated, "reading needs a token")),
        };
        let next_step =
            "make one with `deedbook token new NAME`, and send it as `Authorization: Bearer`";
        let agents =
            scope.map_err(|error| error.then(next_step).because(Reason::NeedsReadToken))?.to_vec();
        Ok(Self { history, agents })
    }
}

/// The routes so far, and their description.
struct Routes(Router<Api>, Document);

impl Routes {
    /// A parameter that ends in `!` is required, and `filters` stands for the shared ones.
    fn question<Q: Question>(mut self, summary: &str, parameters: &str) -> Self {
        self.1.add_question::<Q>(summary, parameters);
        Self(self.0.route(&format!("/v1/{}", Q::NAME), get(answer::<Q>)), self.1)
    }
}

pub(super) fn routes(api: Api) -> Router {
    let Routes(router, document) = Routes(Router::new(), Document::new())
        .question::<AgentRow>("The agents", "filters")
        .question::<RunRow>("The runs and their goals", "filters")
        .question::<ActionRow>("The actions and how they ended", "filters resource opaque")
        .question::<ActivityRow>("The actions in each stretch of time", "filters resource")
        .question::<TouchedRow>(
            "What was touched, and what was only tried",
            "filters resource verb",
        )
        .question::<WhoRow>(
            "The actions that concerned a resource",
            "resource! verb indirect filters",
        )
        .question::<Story>("One action's story", "ref! agent run")
        .question::<Finding>("What went wrong", "filters resource code severity policy")
        .question::<TimelineRow>("A run step by step, with its subagents", "filters")
        .question::<SearchRow>("The records that hold a text", "text! filters")
        .question::<RecordRow>("Records in the order of their arrival", "filters index last")
        .question::<Impact>("What an action changed, or who read a source", "ref source filters")
        .question::<Report>("A Markdown draft of a post-mortem", "run incident agent")
        .question::<PendingRow>("The plans that wait for a decision", "filters")
        .question::<SealedPlan>("An action's latest plan, as it was signed", "ref! agent run")
        .question::<IncidentRow>("The incidents", "filters incident")
        .question::<PolicyRow>("The policy in force", "")
        .question::<FreezeRow>("The freezes in force", "")
        .question::<GateRow>(
            "Whether a level has been earned",
            "agent! class environment to policy",
        )
        .question::<StatusRow>("Every class with its level and evidence", "filters policy")
        .question::<LevelRow>("The promotions and demotions", "filters")
        .question::<ReplayRow>("Level changes, worked out again", "filters index")
        .question::<ErasureRow>("What was erased, when and why", "")
        .question::<HoldRow>("The holds in force", "")
        .question::<RetentionRow>("How long content is kept", "")
        .question::<KeyRow>("The keys", "")
        .question::<TokenRow>("The tokens", "");
    let document = Json(document.finish());
    router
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

pub(super) fn parameters<T: DeserializeOwned>(RawQuery(text): RawQuery) -> Result<T> {
    let text = text.unwrap_or_default();
    let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(text.as_bytes()));
    serde_path_to_error::deserialize(pairs)
        .map_err(|error| Error::invalid(format!("bad parameter {error}")))
}

async fn answer<Q: Question>(
    State(api): State<Api>,
    access: Access,
    text: RawQuery,
) -> HttpResult<Response> {
    let mut query: Query = parameters(text)?;
    let most = if Q::IS_AGGREGATE { usize::MAX } else { PAGE_ROWS_MAX };
    query.limit = Some(query.limit.unwrap_or(PAGE_ROWS).min(most));
    let is_long = Q::IS_LONG && query.run.is_none();
    let work = move || {
        let reader =
            Reader { snapshot: &*access.history, agents: &access.agents, now: clock::now() };
        Ok(Json(Q::answer(reader, &query)?).into_response())
    };
    let answered = match Q::NAME {
        name if name == Story::NAME => api.workers.brief(work).await,
        _ if is_long => api.workers.long(work).await,
        _ => api.workers.quick(work).await,
    };
    Ok(answered?)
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
    let plan = move || {
        let reader =
            Reader { snapshot: &*access.history, agents: &access.agents, now: clock::now() };
        Ok(Json(ErasurePlan::make(reader, &request.selector)?))
    };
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
