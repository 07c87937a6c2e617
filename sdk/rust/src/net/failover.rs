//! Choosing among the nodes of a cluster.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use hyper::Request;
use tokio::time::{sleep, timeout};

use super::{endpoint::Endpoint, pool::ConnectionPool};

/// A node that is paused still accepts connections, so only an answer counts.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// How long each node is asked before the next.
const HEAD_START: Duration = Duration::from_millis(100);

#[derive(PartialEq)]
enum Readiness {
    Ready,
    /// It answers, but stores no batches.
    NotReady,
    Silent,
}

async fn probe(node: &Endpoint) -> Readiness {
    let Ok(request) = Request::get(node.url_of("/readyz")).body(Bytes::new()) else {
        return Readiness::Silent;
    };
    match timeout(PROBE_TIMEOUT, ConnectionPool::to(node).send(request)).await {
        Ok(Ok(answer)) if answer.status().is_success() => Readiness::Ready,
        Ok(Ok(_)) => Readiness::NotReady,
        _ => Readiness::Silent,
    }
}

/// Returns once a node has stopped answering. A long answer alone is no sign of that.
pub(super) async fn until_silent(node: &Endpoint) {
    loop {
        sleep(PROBE_TIMEOUT).await;
        if probe(node).await == Readiness::Silent {
            return;
        }
    }
}

/// The position of the first node that is storing batches, or else of one that answers at all, or
/// else 0.
pub(super) async fn choose(nodes: &[Endpoint]) -> usize {
    let mut probes = FuturesUnordered::new();
    for (position, node) in nodes.iter().enumerate() {
        probes.push(async move {
            sleep(HEAD_START * position as u32).await;
            (position, probe(node).await)
        });
    }
    let mut answering = None;
    while let Some((position, readiness)) = probes.next().await {
        match readiness {
            Readiness::Ready => return position,
            Readiness::NotReady => answering = answering.or(Some(position)),
            Readiness::Silent => {}
        }
    }
    answering.unwrap_or(0)
}
