//! The flags that `exec`, `mcp-proxy` and the hooks share.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;
use deedbook_capture::{Actor, deliver::Target};
use deedbook_proto::{Word, v1::Role};
use deedbook_query::time;
use deedbook_sdk::{Refusal, keys::Identity, redact::Redactor};

use crate::{
    Error, Result,
    cli::{Context, context::block_on},
};

/// Who acts, and who vouches for it.
#[derive(Args)]
pub(super) struct ActorFlags {
    /// The key that signs [default: one that the local ledger makes, which never attests]
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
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

impl ActorFlags {
    pub fn actor(&self) -> Actor {
        Actor {
            agent: self.agent.clone(),
            run: self.run.clone(),
            class: self.class.clone(),
            environment: self.environment.clone(),
            model: self.model.clone(),
        }
    }

    /// Opens the target, but makes no new ledger if a key is named. That ledger could not know the
    /// key, and would hide a forgotten --server.
    pub fn target(&self, context: &Context) -> Result<Target> {
        let target = context.target()?;
        if self.key.is_some() && target.is_local() && !context.folder()?.has_ledger()? {
            let next_step = "name the key's ledger with --server or --dir";
            context.folder()?.require_ledger().map_err(|error| error.then(next_step))?;
        }
        open_target(context)
    }

    pub fn executor_key(&self, context: &Context, target: &Target) -> Result<Identity> {
        signer(context, target, self.key.as_deref(), Role::Executor)
    }
}

/// Whether the ledger must allow each action first.
#[derive(Args, Default)]
pub(super) struct Enforcing {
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
    pub fn approval_timeout(&self) -> Option<Duration> {
        self.enforce.then(|| self.wait.unwrap_or_default())
    }

    /// These flags, with `earlier`'s in place of those that were not given.
    pub fn or(&self, earlier: &Self) -> Self {
        Self { enforce: self.enforce || earlier.enforce, wait: self.wait.or(earlier.wait) }
    }
}

/// Says how a command that waits for an approval can get one.
pub(super) fn how_to_approve(refusal: &Refusal) -> String {
    let quoted = shlex::try_quote(&refusal.reference).unwrap_or_default();
    // A grant would be of the plan that is on record, which is for another command.
    if refusal.objections.iter().any(|objection| objection.code == "no-plan") {
        return format!(
            "propose this very command in {quoted}, as `deedbook exec --propose` does, and have \
             that plan approved"
        );
    }
    format!("an approver can run `deedbook approve {quoted} --key FILE`")
}

/// Finds where records go. A local ledger is created on first use.
pub(super) fn open_target(context: &Context) -> Result<Target> {
    Redactor::of_process()?;
    open_spool(context)
}

/// The same for a hook, which keeps an event's ids even if it cannot redact.
pub(super) fn open_spool(context: &Context) -> Result<Target> {
    let target = context.target()?;
    // A node spools while its database is away.
    if target.is_local() {
        let folder = context.folder()?;
        if !folder.is_shared() {
            folder.create_if_missing()?;
        }
    }
    Ok(target)
}

/// Reads the named key, or else takes the one that a local ledger makes for this role.
pub(super) fn signer(
    context: &Context,
    target: &Target,
    named: Option<&Path>,
    role: Role,
) -> Result<Identity> {
    if named.is_some() {
        return block_on(context.key(named));
    }
    let flag = if role == Role::Monitor { "--monitor-key" } else { "--key" };
    block_on(target.own_key(role))?.ok_or_else(|| {
        Error::invalid("writing to a server needs a key")
            .then(format!("name one of the role {} with {flag} FILE", role.word()))
    })
}
