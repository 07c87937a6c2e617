//! The command that stands in for an MCP server.

use std::{ffi::OsString, process::Command};

use clap::Args;
use deedbook_capture::{
    child::exit_code,
    excerpt::short,
    proxy::Proxy,
    recorder::{Recorder, check_ids, check_may_write},
};
use deedbook_proto::v1::{Kind, Role};
use deedbook_sdk::redact::Redactor;

use super::{Actor, Enforcing, deliver, signer};
use crate::{
    Result,
    cli::{Context, Exit, output},
};

/// Run an MCP server over stdio, and record each tool call that passes
#[derive(Args)]
#[command(after_help = "Example:\n  deedbook mcp-proxy --agent helper -- my-mcp-server --stdio")]
pub(in crate::cli) struct McpProxy {
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    enforcing: Enforcing,
    /// The server and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "ARGV")]
    argv: Vec<OsString>,
}

impl McpProxy {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let target = self.actor.target(context)?;
        let identity = signer(context, &target, &self.actor.key, Role::Executor)?;
        let new_recorder = || Recorder::new(&target, identity.clone());
        let mut recorder = new_recorder()?;
        // A ledger that is down or busy stops nothing, as the spool waits for it.
        let key = recorder.key_if_at_hand()?;
        let base = self.actor.header(key.as_ref(), "mcp-proxy", "mcp");
        check_ids(&base, Kind::Run)?;
        key.iter().try_for_each(|key| check_may_write(key, &base, Kind::Run))?;

        let mut words: Vec<String> =
            self.argv.iter().map(|word| word.to_string_lossy().into()).collect();
        Redactor::of_process()?.argv(&mut words);
        let proxy = Proxy {
            recorder,
            courier: new_recorder()?,
            owns_run: self.actor.agent_and_run(key.as_ref()).1.is_none(),
            base,
            patience: self.enforcing.patience(),
            server: short(&words.join(" ")),
            warn: |text| output::note(&format!("deedbook: {text}")),
        };
        let mut command = Command::new(&self.argv[0]);
        command.args(&self.argv[1..]);
        let status = proxy.run(command)?;
        deliver::hand_over(context, &target, &mut new_recorder()?);
        Ok(Exit::Status(exit_code(status)))
    }
}
