//! `ui`: the console, on a local ledger or a bundle.

use std::{
    io::IsTerminal,
    net::Ipv4Addr,
    process::{Command, Stdio},
};

use clap::Args;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};

use super::{Context, Exit, output};
use crate::{Error, Result, console::Local, open::Location};

/// Review a local ledger or a bundle in the browser
#[derive(Args)]
#[command(
    after_help = "Examples:\n  deedbook ui\n  deedbook ui --bundle q1.bundle\n  deedbook ui --dir ./ledger --port 8080 --no-open"
)]
pub(super) struct Ui {
    /// A port on 127.0.0.1 [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the link, and start no browser
    #[arg(long)]
    no_open: bool,
}

fn start_browser(url: &str) {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut command = Command::new(opener);
    command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    std::thread::spawn(move || {
        if !command.status().is_ok_and(|status| status.success()) {
            output::note("no browser could be started, so open that link yourself");
        }
    });
}

impl Ui {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let operator = context.operator()?;
        let local = match operator.location() {
            Location::Server(server) => {
                let address = server.address()?;
                return Err(Error::invalid("a server has a console of its own")
                    .then(format!("open {address} in a browser, or name a folder with --dir")));
            }
            Location::Bundle(path) => {
                output::with_progress(|progress| Local::on_bundle(path, progress))?
            }
            location @ Location::Folder(_) => {
                operator.catch_up();
                location.read_folder(|folder| Local::on_folder(folder.clone()))?
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(self.serve(local));
        // A long read that nobody waits for must not keep the process.
        runtime.shutdown_background();
        outcome.map(|()| Exit::Yes)
    }

    async fn serve(&self, local: Local) -> Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let (_running, stop) = watch::channel(false);
        let address = (Ipv4Addr::LOCALHOST, self.port.unwrap_or(0)).into();
        let listening = local.listen(address, stop).await;
        let (entrances, serving) = listening.map_err(|it| it.then("choose another --port"))?;
        output::line(format!("listening on {}", entrances.lasting))?;
        output::note(
            "Anyone on this machine who has that link can read the ledger. Ctrl-C stops it.",
        );
        if !self.no_open && std::io::stdout().is_terminal() {
            start_browser(&entrances.single_use);
        }
        tokio::select! { () = serving => {}, _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        Ok(())
    }
}
