//! The server: the gRPC sink and the HTTP API, on one port and on the folder's own socket.

mod access;
mod api;
mod background;
mod budget;
mod config;
mod connection;
mod console;
mod cosigning;
mod export;
mod openapi;
mod otlp;
mod questions;
mod sink;
mod tiles;
mod workers;

use std::{
    fs::Permissions, os::unix::fs::PermissionsExt, path::PathBuf, sync::Arc, time::Duration,
};

use connection::Services;
use deedbook_sdk::{
    files::{self, naming},
    lock_wait::LockWait,
    net::SocketPath,
};
use deedbook_store::{folder::WriterLock, ledger::Ledger};
use tokio::{net::UnixListener, sync::watch, task::JoinSet};

use crate::{
    Error, Result,
    net::{Listener, accept_counting_shed, bind},
    open::{Folder, ServerLock, start_upkeep},
    verify::load_trust,
};

pub use config::ServerConfig;

/// A running server: the gRPC sink, the HTTP API and the console, on one port.
pub struct Server {
    url: String,
    ledger: Arc<Ledger>,
    stop: watch::Sender<bool>,
    listeners: JoinSet<()>,
    background: JoinSet<()>,
    upkeep: Box<dyn Send + Sync>,
    _lock: ServerLock,
    socket: PathBuf,
}

impl Server {
    /// Creates the ledger if a plain folder has none, and returns once connections are being accepted.
    pub async fn start(folder: &Folder, config: &ServerConfig) -> Result<Self> {
        let options = config.ledger_options()?;
        let witnesses =
            config.witnesses.as_deref().map(load_trust).transpose()?.unwrap_or_default();
        // A second server should hear of the first, and not only that its port is taken.
        let lock = folder.has_ledger()?.then(|| folder.server_lock()).transpose()?;
        let (network, url) = bind(config.listen, config.tls.as_ref(), config.insecure).await?;
        folder.create_on_first_use()?;
        let lock = lock.map_or_else(|| folder.server_lock(), Ok)?;
        let writer_lock = wait_for_writer_lock(folder).await?;
        let ledger = Arc::new(Ledger::open(folder, writer_lock, options)?);
        let upkeep = start_upkeep(&ledger)?;

        let (stop, stopped) = watch::channel(false);
        let scrubbed = crate::console::LastVerification::default();
        let (services, health) = Services::new(&ledger, config, &scrubbed, stopped.clone())?;
        let mut background = JoinSet::new();
        background::start_cosigning(&mut background, &ledger, &witnesses, config.witness_every)
            .await?;
        background::report_health(&ledger, &health).await;
        background.spawn(background::follow_health(ledger.clone(), health));
        background.spawn(background::follow_damage(ledger.clone()));
        background.spawn(background::demote(ledger.clone()));
        background.spawn(background::scrub(ledger.clone(), config.scrub_every, scrubbed));

        let mut listeners = JoinSet::new();
        for (listener, is_owners) in [(network, false), (bind_socket(folder)?, true)] {
            let services = services.clone();
            let accepted = move || services.connection(is_owners);
            listeners.spawn(accept_counting_shed(
                listener,
                config.max_connections,
                ledger.metrics().shed_connections.clone(),
                stopped.clone(),
                accepted,
            ));
        }
        Ok(Self {
            url,
            ledger,
            stop,
            listeners,
            background,
            upkeep,
            _lock: lock,
            socket: folder.socket_path(),
        })
    }

    /// Where it listens.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub(crate) fn ledger(&self) -> &Arc<Ledger> {
        &self.ledger
    }

    /// Takes no more requests, answers those in hand, and lets go of the folder.
    pub async fn stop(mut self) -> Result<()> {
        let _ = self.stop.send(true);
        self.listeners.join_all().await;
        self.background.shutdown().await;
        let ledger = self.ledger;
        let upkeep = self.upkeep;
        let close = move || {
            drop(upkeep);
            // A socket that stays is harmless, but trips up tools that copy the folder.
            let _ = files::remove(&self.socket);
            ledger.close();
        };
        tokio::task::spawn_blocking(close).await.map_err(Error::unavailable_from)
    }
}

/// Waits for as long as a command writes to the folder. Dropping the future ends the wait.
async fn wait_for_writer_lock(folder: &Folder) -> Result<WriterLock> {
    let mut wait = LockWait::new(folder.writer_lock_path());
    loop {
        if let Some(lock) = folder.try_writer_lock()? {
            return Ok(lock);
        }
        if let Some(notice) = wait.notice() {
            tracing::warn!("{notice}");
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

fn bind_socket(folder: &Folder) -> Result<Listener> {
    let path = folder.socket_path();
    files::remove(&path)?;
    let listener = UnixListener::bind(SocketPath::new(&path)?.path()).map_err(naming(&path))?;
    std::fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    Ok(Listener::Socket(listener))
}
