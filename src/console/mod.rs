//! The read-only review console. It shows the answers to questions, and decides nothing itself.
//! See `docs/console.md`.

mod backend;
mod charts;
mod download;
mod frame;
mod guard;
mod link;
mod local;
mod pages;
mod request;
mod respond;
mod sheet;
mod table;
mod text;

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::{RawQuery, State},
    http::{HeaderMap, header},
    middleware,
    response::{Redirect, Response},
    routing::{get, post},
};
pub(crate) use backend::{
    Backend, Integrity, LastVerification, Opened, Records, Verification, Work,
};
use link::{Link, ROOT};
pub(crate) use local::Local;
use pages::Page;

use crate::{Error, ErrorKind};

const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

pub(crate) struct Console {
    pub backend: Arc<dyn Backend>,
    /// The names that it answers to, besides `localhost` and IP addresses.
    pub hosts: Vec<String>,
    pub is_tls: bool,
}

impl Console {
    pub fn routes(self) -> Router {
        let console = Arc::new(self);
        let mut router = Router::new();
        for page in pages::ALL.iter().chain([&pages::NO_SUCH_PAGE]) {
            let show = move |console, headers, text| show(page, console, headers, text);
            router = router.route(&format!("{ROOT}/{}", page.name), get(show));
        }
        for (name, media_type, content) in ASSETS {
            let asset = async move || ([(header::CONTENT_TYPE, media_type)], content);
            router = router.route(&format!("{ROOT}/{name}"), get(asset));
        }
        let home = get(async || Redirect::to(&Link::to("").to_string()));
        router
            .route("/", home.clone())
            .route(ROOT, home)
            .route(&format!("{ROOT}/sign-in"), get(guard::follow_link).post(guard::sign_in))
            .route(&format!("{ROOT}/sign-out"), post(guard::sign_out))
            .route(&format!("{ROOT}/export"), post(export))
            .route_layer(middleware::from_fn_with_state(console.clone(), guard::protect))
            .with_state(console)
    }
}

async fn show(
    page: &'static Page,
    State(console): State<Arc<Console>>,
    headers: HeaderMap,
    RawQuery(text): RawQuery,
) -> Response {
    let here = Link::parse(page.name, &text.unwrap_or_default());
    let requester = match guard::requester(&console, &headers) {
        Ok(requester) => requester,
        Err(refusal) => return guard::sign_in_form(&console, &here.to_string(), refusal.as_ref()),
    };
    let backend = console.backend.clone();
    let is_download = here.get("format").is_some();
    if is_download && guard::is_linked_from_elsewhere(&headers) {
        let refusal = "the ledger records a download, so a link from another site cannot start one";
        return frame::bare_failure(&Error::new(ErrorKind::Forbidden, refusal));
    }
    let is_long = page.is_long || is_download;
    let work = move || Ok(respond::respond(page, &*backend, &requester, here));
    let answer = console.backend.run(is_long, Box::new(work)).await;
    answer.unwrap_or_else(|error| frame::bare_failure(&error))
}

/// A POST, since the ledger records it and a link from elsewhere must not cause that.
async fn export(State(console): State<Arc<Console>>, headers: HeaderMap, body: Body) -> Response {
    let requester = match guard::requester(&console, &headers) {
        Ok(requester) => requester,
        Err(refusal) => return guard::sign_in_form(&console, "", refusal.as_ref()),
    };
    let file =
        async { console.backend.export(requester, guard::form(body).await?.encoded()).await };
    file.await.unwrap_or_else(|error| frame::bare_failure(&error))
}

fn not_found(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::NotFound, what)
}
