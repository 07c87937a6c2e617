//! The command that empties the spool, on demand or in the background.

use std::{env, path::PathBuf, process::Command};

use clap::Args;
use deedbook_capture::{
    courier,
    deliver::{LOCK_TIMEOUT, Target},
};
use serde::Serialize;

use crate::{
    Result,
    cli::{Context, Exit, context::block_on, output},
};

/// Send what hooks, `exec` and `mcp-proxy` left in the spool
#[derive(Args)]
#[command(after_help = "Example:\n  deedbook deliver --server https://ledger.example")]
pub(in crate::cli) struct Deliver {
    /// An importer's key, in place of those that the hooks named
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Be the courier, whose lock is standard input
    #[arg(long, hide = true)]
    courier: bool,
}

#[derive(Serialize)]
struct Delivered {
    waited: usize,
    refused: usize,
}

impl Deliver {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let target = context.target()?;
        if self.courier {
            return block_on(courier::run(&target)).map(|()| Exit::Yes);
        }
        let waited = target.waiting()?;
        if waited > 0 {
            output::notes("warning", &block_on(target.deliver(self.key.as_deref(), LOCK_TIMEOUT))?);
        } else if target.is_local() {
            context.folder()?.require_ledger()?;
        }
        let refused = target.spool().refused()?;
        let sentence =
            format!("{waited} file(s) waited in the spool; {refused} are set aside as refused.");
        context.print(&Delivered { waited, refused }, sentence)?;
        Ok(if refused == 0 { Exit::Yes } else { Exit::No })
    }
}

/// Leaves a process behind that empties the spool, unless there is one.
pub(super) fn start_courier(context: &Context, target: &Target) -> Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["deliver", "--courier"]).args(context.ledger_flags()?);
    courier::start(target, command)
}

/// Starts a courier if records still wait.
pub(super) fn finish_in_background(context: &Context, target: &Target) {
    if target.waiting().is_ok_and(|waiting| waiting > 0) {
        // Without one, they go with the next command that reads or captures.
        let _ = start_courier(context, target);
    }
}
