//! The commands that listen until they are stopped: a ledger's server, and a witness.

use std::{io::IsTerminal, net::SocketAddr, path::PathBuf};

use clap::{Args, ValueEnum};
use deedbook_query::Snapshot;
use tokio::signal::unix::{SignalKind, signal};

use super::{Context, Exit, output};
use crate::{
    Error, Result,
    net::ServerTls,
    server::{Server, ServerConfig},
    verify::load_trust,
    witness,
};

#[derive(Args)]
struct Listening {
    /// The server's certificate chain
    #[arg(long, value_name = "PEM", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "PEM", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Demand client certificates from this authority
    #[arg(long, value_name = "PEM", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
    /// Allow listening beyond loopback without TLS
    #[arg(long)]
    insecure: bool,
    /// The form of the log on standard error [default: text on a terminal, else json]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub(super) struct Serve {
    /// Port 0 picks a free one [default: 127.0.0.1:7457]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// A TOML file of settings. Flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A trust file. Its witnesses that have a URL are asked to cosign
    #[arg(long, value_name = "FILE")]
    witnesses: Option<PathBuf>,
    #[command(flatten)]
    listening: Listening,
}

#[derive(Args)]
pub(super) struct Witness {
    /// The folder for its key and for what it has cosigned
    #[arg(long, value_name = "DIR")]
    state: PathBuf,
    /// The name of its key, when that is first made
    #[arg(long, default_value = "witness")]
    name: String,
    /// Print its public key, for a trust file's `witness` line, and stop
    #[arg(long)]
    print_key: bool,
    /// A trust file whose `log` lines are the logs to cosign
    #[arg(long, value_name = "FILE", required_unless_present = "print_key")]
    trust: Option<PathBuf>,
    /// Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7458", value_parser = address)]
    listen: SocketAddr,
    #[command(flatten)]
    listening: Listening,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text =
        text.strip_prefix("localhost:").map_or(text.to_owned(), |port| format!("127.0.0.1:{port}"));
    text.parse().map_err(|_| "write an IP address and a port, such as 127.0.0.1:7457")
}

impl Listening {
    fn tls(&self) -> Option<ServerTls> {
        let (cert, key) = self.tls_cert.clone().zip(self.tls_key.clone())?;
        Some(ServerTls { cert, key, client_ca: self.tls_client_ca.clone() })
    }

    /// Sets up the log and a runtime, and runs `serve`. That gets a future which ends on SIGTERM or
    /// SIGINT.
    fn run(
        &self,
        serve: impl AsyncFnOnce(std::pin::Pin<&mut dyn Future<Output = ()>>) -> Result<()>,
    ) -> Result<Exit> {
        let log = tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        let default_format =
            if std::io::stderr().is_terminal() { LogFormat::Text } else { LogFormat::Json };
        match self.log_format.unwrap_or(default_format) {
            LogFormat::Json => log.json().flatten_event(true).init(),
            LogFormat::Text => log.init(),
        }
        raise_descriptor_limit();
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let outcome = runtime.block_on(async {
            let mut terminate = signal(SignalKind::terminate())?;
            let mut interrupt = signal(SignalKind::interrupt())?;
            let stopped = async {
                tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
                tracing::info!("draining");
            };
            serve(std::pin::pin!(stopped)).await
        });
        // A long read that nobody waits for must not keep the process.
        runtime.shutdown_background();
        outcome.map(|()| Exit::Yes)
    }
}

/// Lets the process open as many files as it may.
///
/// The usual soft limit of 1,024 is less than the connections and the open segments together.
fn raise_descriptor_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

impl Serve {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut config = match &self.config {
            Some(path) => ServerConfig::load(path)?,
            None => ServerConfig::default(),
        };
        config.listen = self.listen.unwrap_or(config.listen);
        config.tls = self.listening.tls().or(config.tls);
        config.witnesses = self.witnesses.or(config.witnesses);
        config.insecure |= self.listening.insecure;
        let folder = context.folder()?;
        self.listening.run(async |mut stopped| {
            let server = tokio::select! {
                // A start that is ready comes first, so that its ledger is closed in good order.
                biased;
                server = Server::start(&folder, &config) => server?,
                () = &mut stopped => return Ok(()),
            };
            tracing::info!(
                url = server.url(),
                records = server.ledger().history().size(),
                "serving"
            );
            output::line(format!("listening on {}", server.url()))?;
            stopped.await;
            server.stop().await
        })
    }
}

impl Witness {
    pub fn run(self) -> Result<Exit> {
        let trust = match &self.trust {
            Some(path) if !self.print_key => Some(load_trust(path)?),
            _ => None,
        };
        let witness = witness::Witness::open(&self.state, &self.name)?;
        let Some(trust) = trust else {
            return output::line(witness.key().to_string()).map(|()| Exit::Yes);
        };
        if trust.logs().is_empty() {
            return Err(Error::invalid("the trust file lists no log")
                .then("add the output of `deedbook trust`"));
        }
        self.listening.run(async |stopped| {
            let (stop, stopping) = tokio::sync::watch::channel(false);
            let logs = trust.logs().to_vec();
            let tls = self.listening.tls();
            let (url, serving) = witness
                .listen(logs, self.listen, tls.as_ref(), self.listening.insecure, stopping)
                .await?;
            output::line(format!("listening on {url}"))?;
            tokio::join!(serving, async {
                stopped.await;
                drop(stop);
            });
            Ok(())
        })
    }
}
