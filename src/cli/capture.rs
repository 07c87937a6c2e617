//! The commands that record an action at the moment that it happens.

mod deliver;
mod exec;
mod flags;
mod follow;
mod hook;
mod proxy;

use std::env;

use clap::{CommandFactory, Subcommand};

use super::{Arguments, Context, Exit};
use crate::Result;

#[derive(Subcommand)]
pub(super) enum Capture {
    Exec(Box<exec::Exec>),
    #[command(subcommand)]
    Hook(hook::Hook),
    McpProxy(Box<proxy::McpProxy>),
    Deliver(deliver::Deliver),
}

impl Capture {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Exec(exec) => Ok(exec.run(context)),
            Self::Hook(hook) => Ok(hook.run(context)),
            Self::McpProxy(proxy) => proxy.run(context),
            Self::Deliver(deliver) => deliver.run(context),
        }
    }
}

/// Prints help or a usage error. To a host, a hook's 2 would mean "block the call", and to a
/// script, `exec`'s 2 would look like its child's.
pub(super) fn refuse_usage(error: &clap::Error) -> Exit {
    let _ = error.print();
    let all = Arguments::command();
    let mut words = env::args_os().skip(1);
    while let Some(word) = words.next().filter(|_| error.use_stderr()) {
        let flag = word.to_str().and_then(|word| word.strip_prefix("--"));
        let mut flags = all.get_arguments().filter(|known| known.get_action().takes_values());
        match word.to_str() {
            Some("hook") => return hook::refuse_usage(words),
            Some("exec") => return exec::NOT_RUN,
            _ if all.find_subcommand(&word).is_some() => break,
            // Unless the value is missing, as when a variable in the host's settings is empty.
            _ if flag.is_some() && flags.any(|known| known.get_long() == flag) => {
                match words.next().as_ref().and_then(|value| value.to_str()) {
                    Some("hook") => return hook::refuse_usage(words),
                    Some("exec") => return exec::NOT_RUN,
                    _ => {}
                }
            }
            _ => {}
        }
    }
    Exit::Status(error.exit_code() as u8)
}
