//! What a server does unasked: gathering cosignatures, demoting, scrubbing, and reporting its health.

use std::{sync::Arc, time::Duration};

use deedbook_proto::{trust::Trust, v1::sink_server::SERVICE_NAME};
use deedbook_query::Snapshot;
use deedbook_store as store;
use deedbook_store::{ledger::Ledger, upkeep::run_at_low_priority};
use futures_util::future::join_all;
use tokio::{
    sync::oneshot,
    task::JoinSet,
    time::{sleep, timeout},
};
use tonic_health::{ServingStatus, server::HealthReporter};

use super::cosigning::Cosigner;
use crate::{
    ErrorKind, Result,
    console::{LastVerification, Verification},
};

/// How long a start waits to hear whether a witness is ahead.
const FIRST_ROUND_TIMEOUT: Duration = Duration::from_secs(2);
const DEMOTE_AFTER_FAILURE: Duration = Duration::from_secs(5);
const DEMOTE_EVERY: Duration = Duration::from_millis(50);
const HEALTH_CHECKED_EVERY: Duration = Duration::from_millis(250);
/// So that a server that restarts daily still scrubs.
const FIRST_SCRUB_WITHIN: Duration = Duration::from_secs(600);

pub(super) async fn start_cosigning(
    tasks: &mut JoinSet<()>,
    ledger: &Arc<Ledger>,
    trust: &Trust,
    every: Duration,
) -> Result<()> {
    let mut first_rounds = Vec::new();
    for witness in trust.witnesses() {
        let Some(url) = &witness.url else { continue };
        let mut cosigner = Cosigner::new(ledger, witness, url)?;
        let (done, first_round) = oneshot::channel();
        first_rounds.push(first_round);
        tasks.spawn(async move {
            cosigner.round().await;
            let _ = done.send(());
            loop {
                sleep(every).await;
                cosigner.round().await;
            }
        });
    }
    let _ = timeout(FIRST_ROUND_TIMEOUT, join_all(first_rounds)).await;
    Ok(())
}

pub(super) async fn demote(ledger: Arc<Ledger>) {
    loop {
        let started = std::time::Instant::now();
        let ledger = ledger.clone();
        if ledger.has_unwatched()
            && !tokio::task::spawn_blocking(move || ledger.demote()).await.unwrap_or(false)
        {
            sleep(DEMOTE_AFTER_FAILURE).await;
        }
        // Leaves ingest at least half of this core.
        sleep(started.elapsed().max(DEMOTE_EVERY)).await;
    }
}

pub(super) async fn scrub(ledger: Arc<Ledger>, every: Duration, last: LastVerification) {
    sleep(every.min(FIRST_SCRUB_WITHIN)).await;
    loop {
        let disk = ledger.folder().disk();
        let (done, checked) = oneshot::channel();
        let last = last.clone();
        let started = run_at_low_priority("scrub", move || {
            let outcome = store::verify(disk, 1, &|_, _| ())
                .map(|it| (it.history.as_ref().map_or(0, Snapshot::size), it.fault));
            *last.lock() = Some(Verification::now(outcome.clone()));
            drop(done.send(outcome.map(|(_, fault)| fault)));
        });
        match (started, checked.await) {
            (Ok(_), Ok(Ok(fault))) => {
                ledger.metrics().scrubs.inc();
                let is_damaged = fault.is_some() || ledger.history().first_damage().is_some();
                ledger.metrics().damaged.set(is_damaged.into());
                if let Some(fault) = fault {
                    tracing::error!(index = fault.index, rule = ?fault.rule, "a scrub found damage; run `deedbook verify`");
                }
            }
            (_, outcome) => {
                let error = outcome.ok().and_then(Result::err);
                // Running out of descriptors or memory says nothing of the files.
                if error.as_ref().is_some_and(|error| error.kind() == ErrorKind::Damaged) {
                    ledger.metrics().damaged.set(1);
                }
                let error = error.map(|error| error.to_string());
                tracing::error!(error, "a scrub could not read the ledger");
            }
        }
        sleep(every).await;
    }
}

/// Logs the first damage that any read meets, and shows it in the metrics.
pub(super) async fn follow_damage(ledger: Arc<Ledger>) {
    loop {
        let history = ledger.history();
        if let Ok(Some(fault)) = tokio::task::spawn_blocking(move || history.first_damage()).await {
            ledger.metrics().damaged.set(1);
            tracing::error!(index = fault.index, rule = ?fault.rule, "a read met damage; run `deedbook verify`");
            return;
        }
        sleep(HEALTH_CHECKED_EVERY).await;
    }
}

pub(super) async fn report_health(ledger: &Ledger, reporter: &HealthReporter) {
    let status = match ledger.obstacle() {
        None => ServingStatus::Serving,
        Some(_) => ServingStatus::NotServing,
    };
    for service in ["", SERVICE_NAME] {
        reporter.set_service_status(service, status).await;
    }
}

pub(super) async fn follow_health(ledger: Arc<Ledger>, reporter: HealthReporter) {
    let mut was_serving = None;
    loop {
        let is_serving = Some(ledger.obstacle().is_none());
        if was_serving != is_serving {
            was_serving = is_serving;
            report_health(&ledger, &reporter).await;
        }
        sleep(HEALTH_CHECKED_EVERY).await;
    }
}
