//! What every reading route starts from: the ledger, the sender's scope, and the parameters.

use std::sync::Arc;

use axum::{
    extract::{FromRequestParts, RawQuery},
    http::{header, request::Parts},
};
use deedbook_proto::{Hash, hash};
use deedbook_query::{QueryError, Reader, Scope, Snapshot};
use deedbook_sdk::clock;
use deedbook_store::{History, ledger::Ledger};
use serde::de::DeserializeOwned;

use super::workers::Workers;
use crate::{
    Error, ErrorKind, Reason, Result,
    net::{HttpError, HttpResult},
};

/// The state that the routes share.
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
    /// The agents that the sender may see.
    pub scope: Scope,
    /// The digest of the sender's token. The folder's owner needs none.
    pub token: Option<Hash>,
}

impl Access {
    pub fn reader(&self) -> Reader<'_> {
        Reader { snapshot: &*self.history, scope: &self.scope, now: clock::now() }
    }

    pub fn require_all_agents(&self) -> Result<()> {
        if self.scope.is_all() { Ok(()) } else { Err(QueryError::OutOfScope.into()) }
    }
}

impl FromRequestParts<Api> for Access {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> HttpResult<Self> {
        api.ledger.freshen().await?;
        let history = api.ledger.history();
        if parts.extensions.get::<FromOwner>().is_some() {
            return Ok(Self { history, scope: Scope::All, token: None });
        }
        let given = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = given.and_then(|value| value.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let token = bearer.map(|(_, token)| token.trim());
        let scope = match token {
            Some(token) => {
                history.governance().reader_scope(token, clock::now()).map_err(Error::from)
            }
            None => Err(Error::new(ErrorKind::Unauthenticated, "reading needs a token")),
        };
        let next_step =
            "make one with `deedbook token new NAME`, and send it as `Authorization: Bearer`";
        let scope = scope.map_err(|error| error.then(next_step).because(Reason::NeedsReadToken))?;
        Ok(Self { history, scope, token: token.map(hash::token) })
    }
}

/// Parses a query string. An error names the parameter.
pub(super) fn parameters<T: DeserializeOwned>(RawQuery(text): RawQuery) -> Result<T> {
    let text = text.unwrap_or_default();
    let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(text.as_bytes()));
    serde_path_to_error::deserialize(pairs)
        .map_err(|error| Error::invalid(format!("bad parameter {error}")))
}
