//! The commands that record an action at the moment that it happens.

mod deliver;
mod exec;
mod guard;
mod hook;
mod proxy;

use std::{env, path::PathBuf, time::Duration};

use clap::{Args, CommandFactory, Subcommand};
use deedbook_capture::deliver::Target;
use deedbook_proto::{
    Word,
    v1::{Header, Role},
};
use deedbook_query::{governance::Key, time};
use deedbook_sdk::{keys::Identity, redact::Redactor};
use itertools::Itertools;

use super::{Arguments, Context, Exit, context::block_on};
use crate::{Error, Result};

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

/// Who acts, and who vouches for it.
#[derive(Args)]
struct Actor {
    /// The key that signs [default: one that the local ledger makes, which never attests]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The agent that acts [default: the key's only agent, or this command's name]
    #[arg(long, env = "DEEDBOOK_AGENT")]
    agent: Option<String>,
    /// The run that this belongs to [default: the key's only run, or a new one]
    #[arg(long, env = "DEEDBOOK_RUN")]
    run: Option<String>,
    /// The class of action, such as deploy [default: shell, or mcp]
    #[arg(long)]
    class: Option<String>,
    /// Where it acts, such as prod
    #[arg(long)]
    environment: Option<String>,
    /// The model and version that decided on it
    #[arg(long)]
    model: Option<String>,
}

impl Actor {
    /// Those that the flags name, or that the key is limited to. `key` is `None` while the ledger
    /// cannot be asked about it.
    fn agent_and_run(&self, key: Option<&Key>) -> (Option<String>, Option<String>) {
        let scope = key.map(Key::enrolment);
        let only_agent = scope.and_then(|scope| scope.agents.iter().exactly_one().ok());
        let first = |ids: [Option<&String>; 2]| {
            ids.into_iter().flatten().find(|id| !id.is_empty()).cloned()
        };
        (
            first([self.agent.as_ref(), only_agent]),
            first([self.run.as_ref(), scope.map(|it| &it.run)]),
        )
    }

    fn header(&self, key: Option<&Key>, command: &str, class: &str) -> Header {
        let (agent, run) = self.agent_and_run(key);
        Header {
            agent: agent.unwrap_or_else(|| command.to_owned()),
            run: run.unwrap_or_else(|| format!("{command}-{}", new_id())),
            class: self.class.clone().unwrap_or_else(|| class.to_owned()),
            environment: self.environment.clone().unwrap_or_default(),
            model_epoch: self.model.clone().unwrap_or_default(),
            ..Header::default()
        }
    }
}

/// Whether the ledger must allow each action first.
#[derive(Args)]
struct Enforcing {
    /// Go ahead only if the ledger's policy allows it, and not if the ledger cannot be asked
    #[arg(long)]
    enforce: bool,
    /// How long to wait for an approval, such as 10m [default: not at all]
    #[arg(long, value_name = "SPAN", requires = "enforce", value_parser = span)]
    wait: Option<Duration>,
}

fn span(text: &str) -> Result<Duration, String> {
    time::parse_span(text).map(|span| span.unsigned_abs())
}

impl Enforcing {
    /// How long to wait for an approval. `None` if nothing is enforced.
    fn patience(&self) -> Option<Duration> {
        self.enforce.then(|| self.wait.unwrap_or_default())
    }
}

fn new_id() -> String {
    hex::encode(rand::random::<[u8; 6]>())
}

/// Where records go. A local ledger is created on first use.
fn open_target(context: &Context) -> Result<Target> {
    let target = context.target()?;
    Redactor::of_process()?;
    // A node spools while its database is away.
    if target.is_local() {
        let folder = context.folder()?;
        if !folder.is_shared() {
            folder.create_if_missing()?;
        }
    }
    Ok(target)
}

impl Actor {
    /// A new ledger could not know a key that was named, and would hide a forgotten --server.
    fn target(&self, context: &Context) -> Result<Target> {
        let target = context.target()?;
        if self.key.is_some() && target.is_local() && !context.folder()?.has_ledger()? {
            let next_step = "name the key's ledger with --server or --dir";
            context.folder()?.require_ledger().map_err(|error| error.then(next_step))?;
        }
        open_target(context)
    }
}

fn signer(
    context: &Context,
    target: &Target,
    named: &Option<PathBuf>,
    role: Role,
) -> Result<Identity> {
    let flag = if role == Role::Monitor { "--monitor-key" } else { "--key" };
    match named {
        Some(path) => block_on(context.key(Some(path))),
        None => block_on(target.own_key(role))?.ok_or_else(|| {
            Error::invalid("writing to a server needs a key")
                .then(format!("name one of the role {} with {flag} FILE", role.word()))
        }),
    }
}

/// Prints help or a usage error. To a host, a hook's 2 would mean "block the call", and to a
/// script, `exec`'s 2 would look like its child's.
pub(super) fn refuse_usage(error: &clap::Error) -> Exit {
    let _ = error.print();
    let (all, mut words) = (Arguments::command(), env::args_os().skip(1));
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
