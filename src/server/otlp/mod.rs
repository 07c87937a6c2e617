//! The OTLP receiver, which stores traces and tool decisions as an importer would.

mod grpc;
mod http;
mod signal;
mod weight;

use std::{collections::BTreeSet, sync::Arc};

use axum::http::{HeaderMap, header};
use deedbook_capture::import::{
    self, Event,
    otlp::{Exports, Pieces, Tally},
};
use deedbook_proto::v1::Role;
use deedbook_query::{Scope, Snapshot};
use deedbook_sdk::{Session, clock};
use deedbook_store::ledger::Ledger;
use signal::Rejected;
use tokio::{runtime::Handle, sync::Mutex};

use super::budget::Charge;
use crate::{Error, ErrorKind, Result, open};

/// How many different lists of unknown names the log tells of.
const WARNINGS_MAX: usize = 256;

#[derive(Clone)]
pub(super) struct Receiver {
    ledger: Arc<Ledger>,
    bytes_max: usize,
    /// Exports are read one at a time, as each may name what the next refers to.
    intake: Arc<Mutex<Intake>>,
}

#[derive(Default)]
struct Intake {
    exports: Exports,
    session: Option<Session>,
    /// The lists of unknown names that the log has told of. A sender repeats them every few seconds.
    warned_of: BTreeSet<Vec<String>>,
}

/// Proof of a write token, with the agents that it may tell of.
#[derive(Clone)]
struct WriteAccess(Scope);

impl Receiver {
    pub fn new(ledger: Arc<Ledger>, bytes_max: usize) -> Self {
        Self { ledger, bytes_max, intake: Arc::default() }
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

    /// Stores an export, and returns once it is durable. It goes on if the sender hangs up.
    async fn take(
        &self,
        WriteAccess(scope): WriteAccess,
        charge: Charge,
        decode: impl FnOnce() -> Result<Pieces> + Send + 'static,
    ) -> Result<Rejected> {
        let mut intake = self.intake.clone().lock_owned().await;
        let ledger = self.ledger.clone();
        let work = move || {
            let _held_until_stored = charge;
            let Intake { exports, session, warned_of } = &mut *intake;
            let tally = exports.receive(decode()?, &scope, |events| {
                Handle::current().block_on(store(&ledger, session, events)).map_err(|error| {
                    tracing::warn!(%error, "telemetry was not stored");
                    // Senders drop an export for any other status, and the fault is not theirs.
                    if error.kind() == ErrorKind::TooLarge {
                        error
                    } else {
                        Error::unavailable(error)
                    }
                })
            })?;
            if tally.not_understood > 0
                && warned_of.len() < WARNINGS_MAX
                && warned_of.insert(tally.unknown_names.clone())
            {
                let count = tally.not_understood;
                let names = &tally.unknown_names;
                tracing::warn!(count, ?names, "telemetry was not understood, and is not stored");
            }
            rejected(&tally, &scope)
        };
        tokio::task::spawn_blocking(work).await.map_err(Error::unavailable_from)?
    }
}

/// What to tell the sender of an export's parts that were not stored.
fn rejected(tally: &Tally, scope: &Scope) -> Result<Rejected> {
    let outside = format!("name an agent outside the token's scope ({scope})");
    if tally.taken == 0 && tally.out_of_scope > 0 {
        let cause = format!("all {} {outside}", tally.out_of_scope);
        return Err(Error::new(ErrorKind::Forbidden, cause));
    }
    let unknown = match &tally.unknown_names[..] {
        [] => "were not understood".to_owned(),
        names => format!("were not understood, such as {names:?}"),
    };
    let causes = [
        (tally.out_of_scope, &outside[..]),
        (tally.malformed, "lack a trace id or a span id"),
        (tally.unreadable, "are damaged, or past the limit of values for their size"),
        (tally.not_understood, &unknown),
    ];
    let total: u64 = causes.iter().map(|(count, _)| count).sum();
    let causes: Vec<_> = causes
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, cause)| format!("{count} {cause}"))
        .collect();
    Ok((total > 0).then(|| (total as i64, causes.join("; "))))
}

/// Stores events through `session`, which it opens on first use.
async fn store(
    ledger: &Arc<Ledger>,
    session: &mut Option<Session>,
    events: Vec<Event>,
) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    // After an error it is dropped, so that a key which was revoked meanwhile is replaced.
    let mut open = match session.take() {
        Some(session) => session,
        None => {
            let sink = open::sink_of(ledger.clone());
            let key = open::own_key(ledger.folder(), &sink, Role::Importer).await?;
            Session::new(sink, key).with_limits(*ledger.limits())
        }
    };
    import::store(&mut open, events).await?;
    *session = Some(open);
    Ok(())
}
