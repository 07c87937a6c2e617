//! The command that stands in for an MCP server.

use std::ffi::OsString;

use clap::Args;
use deedbook_capture::proxy::Proxy;

use super::{
    deliver,
    flags::{ActorFlags, Enforcing, how_to_approve},
};
use crate::{
    Result,
    cli::{Context, Exit, output},
};

/// Run an MCP server over stdio, and record each tool call that passes
#[derive(Args)]
#[command(after_help = "Example:\n  deedbook mcp-proxy --agent helper -- my-mcp-server --stdio")]
pub(in crate::cli) struct McpProxy {
    #[command(flatten)]
    actor: ActorFlags,
    #[command(flatten)]
    enforcing: Enforcing,
    /// The server and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "ARGV")]
    argv: Vec<OsString>,
}

impl McpProxy {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let target = self.actor.target(context)?;
        let proxy = Proxy {
            target: &target,
            key: self.actor.executor_key(context, &target)?,
            actor: self.actor.actor(),
            argv: &self.argv,
            approval_timeout: self.enforcing.approval_timeout(),
            warn: |text| output::note(&format!("deedbook: {text}")),
            how_to_approve,
        };
        let status = proxy.run()?;
        deliver::finish_in_background(context, &target);
        Ok(Exit::Status(status))
    }
}
