//! Choosing among the nodes of a cluster.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Address;

/// A node that is paused still accepts connections, so only an answer counts.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// How long each node is asked before the next.
const HEAD_START: Duration = Duration::from_millis(100);

async fn is_ready(node: &Address) -> std::io::Result<bool> {
    let (host, prefix) = node.authority_and_prefix();
    let (mut socket, mut status) = (node.dial(b"http/1.1").await?, [0; 12]);
    let request = format!("GET {prefix}/readyz HTTP/1.1\r\nHost: {host}\r\n\r\n");
    socket.write_all(request.as_bytes()).await?;
    socket.flush().await?;
    socket.read_exact(&mut status).await?;
    Ok(status.ends_with(b" 200"))
}

/// Resolves once a node has stopped answering. A long answer alone is no sign of that.
pub(super) async fn silence(node: Address) {
    loop {
        tokio::time::sleep(PROBE_TIMEOUT).await;
        if !matches!(tokio::time::timeout(PROBE_TIMEOUT, is_ready(&node)).await, Ok(Ok(_))) {
            return;
        }
    }
}

/// The first that is storing batches, or else one that answers at all, or else the first.
pub(super) async fn choose(nodes: &[Address]) -> Address {
    let probe = |position: usize| async move {
        tokio::time::sleep(HEAD_START * position as u32).await;
        (position, tokio::time::timeout(PROBE_TIMEOUT, is_ready(&nodes[position])).await)
    };
    let (mut probes, mut answering) =
        ((0..nodes.len()).map(probe).collect::<FuturesUnordered<_>>(), None);
    while let Some((position, answer)) = probes.next().await {
        match answer {
            Ok(Ok(true)) => return nodes[position].clone(),
            Ok(Ok(false)) => answering = answering.or(Some(position)),
            _ => {}
        }
    }
    nodes[answering.unwrap_or(0)].clone()
}
