//! The OTLP receiver, which stores traces and tool decisions as an importer would.

mod grpc;
mod http;
mod signal;
mod weight;

use std::sync::Arc;

use axum::http::{HeaderMap, header};
use deedbook_capture::import::{self, Event, otlp::Exports};
use deedbook_query::{Scope, Snapshot};
use deedbook_sdk::{Session, clock};
use deedbook_store::ledger::Ledger;
use serde_json::Value;
use tokio::{runtime::Handle, sync::Mutex};

use super::budget::Charge;
use crate::{
    Error, ErrorKind, Result,
    open::{self, as_only_importer},
};

#[derive(Clone)]
pub(super) struct Receiver {
    ledger: Arc<Ledger>,
    bytes_max: usize,
    /// Exports take turns, or a retry could pass its first attempt and both be stored.
    turn: Arc<Mutex<Intake>>,
}

#[derive(Default)]
struct Intake {
    exports: Exports,
    session: Option<Session>,
}

/// Proof of a write token, with the agents that it may tell of.
#[derive(Clone)]
struct WriteAccess(Scope);

/// How many spans or log records will never be taken, and why.
type Rejected = Option<(i64, String)>;

impl Receiver {
    pub fn new(ledger: Arc<Ledger>, bytes_max: usize) -> Self {
        Self { ledger, bytes_max, turn: Arc::default() }
    }

    async fn scope(&self, headers: &HeaderMap) -> Result<WriteAccess> {
        self.ledger.freshen().await?;
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = given.and_then(|value| value.split_once(' '));
        let history = self.ledger.history();
        let scope = match bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, token)) => {
                history.governance().writer_scope(token.trim(), clock::now()).map_err(Error::from)
            }
            None => Err(Error::new(ErrorKind::Unauthenticated, "telemetry needs a write token")),
        };
        let next_step = "make one with `deedbook token new NAME --write`, and send it as `Authorization: Bearer`";
        scope.map(WriteAccess).map_err(|error| error.then(next_step))
    }

    /// Returns once the export is durable. It goes on if the sender hangs up, and keeps its turn.
    async fn take<I: Iterator<Item = Value>>(
        &self,
        WriteAccess(scope): WriteAccess,
        charge: Charge,
        decode: impl FnOnce() -> Result<I> + Send + 'static,
    ) -> Result<Rejected> {
        let mut intake = self.turn.clone().lock_owned().await;
        let ledger = self.ledger.clone();
        let work = move || {
            let _held_until_stored = charge;
            let (events, tally) = intake.exports.events(decode()?, &scope);
            let outside = format!("name an agent outside the token's scope ({scope})");
            if tally.taken == 0 && tally.out_of_scope > 0 {
                return Err(Error::new(
                    ErrorKind::Forbidden,
                    format!("all {} {outside}", tally.out_of_scope),
                ));
            }
            let store = || Handle::current().block_on(intake.store(ledger.clone(), events));
            as_only_importer(&ledger, store).map_err(|error| {
                tracing::warn!(%error, "telemetry was not stored");
                // Senders drop an export for any other status, and the fault is not theirs.
                if error.kind() == ErrorKind::TooLarge { error } else { Error::unavailable(error) }
            })?;
            let causes = [
                (tally.out_of_scope, &outside[..]),
                (tally.malformed, "lack a trace id or a span id"),
            ];
            let causes: Vec<_> = causes
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, cause)| format!("{count} {cause}"))
                .collect();
            Ok((!causes.is_empty())
                .then(|| ((tally.out_of_scope + tally.malformed) as i64, causes.join("; "))))
        };
        tokio::task::spawn_blocking(work).await.map_err(Error::unavailable_from)?
    }
}

impl Intake {
    async fn store(&mut self, ledger: Arc<Ledger>, events: Vec<Event>) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        // After an error the session is dropped, so that its stream has no gap.
        let mut session = match self.session.take() {
            Some(session) => session,
            None => {
                let sink = open::sink_of(ledger.clone());
                let key = open::own_key(ledger.folder(), &sink, deedbook_proto::v1::Role::Importer)
                    .await?;
                Session::new(sink, key).with_limits(*ledger.limits())
            }
        };
        import::store(&mut session, events).await?;
        self.session = Some(session);
        Ok(())
    }
}
