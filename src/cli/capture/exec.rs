//! The command that records another one, runs it, and records what came of it.

use std::{ffi::OsString, path::PathBuf};

use clap::Args;
use deedbook_capture::{
    deliver::Target,
    exec::{self, Conclusion, Notice, Probe, Script},
    observe::{self, Observing, Reads},
};
use deedbook_proto::v1::Role;
use deedbook_query::{Query, answers::Story, time};
use deedbook_sdk::{Deadline, Invocation, Refusal, clock};
use serde::Serialize;

use super::{
    deliver,
    flags::{ActorFlags, Enforcing, how_to_approve, signer},
};
use crate::{
    Error, Result,
    cli::{Context, Exit, output},
};

pub(super) const NOT_RUN: Exit = Exit::Status(125);
/// The command succeeded, but that must not turn a job green.
const NOT_WELL: Exit = Exit::Status(123);

/// Record a command, run it, and record its result
#[derive(Args)]
#[command(after_help = "\
Examples:
  deedbook exec --reason 'clear old logs' --watch ./logs -- ./rotate.sh
  deedbook exec --observe -- make clean
  deedbook exec --key ci.key --agent deployer --run r1 --action d1 --class deploy \\
    --check 'tests=make test' --health './probe' --rollback './undo' -- ./deploy 1.4
  deedbook exec --key ci.key --class deploy --environment prod --enforce --wait 10m -- ./deploy 1.4

Exit status: the command's own; 125 if it was not run; 123 if it succeeded, but its probe
failed or the ledger does not have its records yet.")]
pub(in crate::cli) struct Exec {
    #[command(flatten)]
    actor: ActorFlags,
    /// The action, whose proposal and approvals the command cites [default: a new one]
    #[arg(long, value_name = "REF")]
    action: Option<String>,
    /// Why it is run
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Only record the command as the action's proposal, for someone to approve
    #[arg(long, conflicts_with = "enforce")]
    propose: bool,
    /// Make the proposal hold only in this working folder [default: in any]
    #[arg(long)]
    bind_cwd: bool,
    #[command(flatten)]
    enforcing: Enforcing,
    /// The sandbox that it runs in
    #[arg(long, value_name = "ID", env = "DEEDBOOK_SANDBOX")]
    sandbox: Option<String>,
    /// The snapshot that would undo it
    #[arg(long, value_name = "ID")]
    snapshot: Option<String>,
    /// The name of the credential that it uses, never its value
    #[arg(long, value_name = "ID")]
    credential: Option<String>,
    /// What that credential allows
    #[arg(long, value_name = "TEXT", requires = "credential")]
    credential_scope: Option<String>,
    /// When it should have finished: a time, or a span such as 15m. It is not stopped then
    #[arg(long, value_name = "TIME")]
    deadline: Option<String>,
    /// A file that the command depends on and does not name, such as an artifact
    #[arg(long, value_name = "FILE")]
    digest: Vec<PathBuf>,
    /// A shell script that must succeed first
    #[arg(long, value_name = "[NAME=]SCRIPT")]
    check: Vec<String>,
    /// A shell script that says afterwards, by succeeding, that all is well
    #[arg(long, value_name = "[NAME=]SCRIPT")]
    health: Option<String>,
    /// The key that signs the probe's verdict [default: one that the local ledger makes]
    #[arg(long, value_name = "FILE", requires = "health")]
    monitor_key: Option<PathBuf>,
    /// A shell script to run if the probe fails
    #[arg(long, value_name = "SCRIPT", requires = "health")]
    rollback: Option<String>,
    /// A folder in which to look for files that the command changes
    #[arg(long, value_name = "DIR")]
    watch: Vec<PathBuf>,
    /// Record what its processes really do to files, and what they run and connect to. It needs Linux
    #[arg(long, conflicts_with = "propose")]
    observe: bool,
    /// With --observe, also record the files that they only read
    #[arg(long, requires = "observe")]
    reads: bool,
    /// Be the observer of another `exec`, whose link is standard input
    #[arg(long, hide = true)]
    observer: bool,
    /// The command and its arguments
    #[arg(required_unless_present = "observer", trailing_var_arg = true, value_name = "ARGV")]
    argv: Vec<OsString>,
}

#[derive(Serialize)]
struct Proposed {
    #[serde(rename = "ref")]
    reference: String,
    /// What `approve --plan` takes.
    plan: u64,
}

/// Reads `[NAME=]SCRIPT`. A name is in small letters, so `CI=1 make test` is all script.
fn named_script(given: &str, default_name: &str) -> Script {
    let is_part = |c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_' | '.');
    let named =
        given.split_once('=').filter(|(name, _)| !name.is_empty() && name.chars().all(is_part));
    let (name, text) = named.unwrap_or((default_name, given));
    Script { name: name.to_owned(), text: text.to_owned() }
}

fn deadline(text: &str) -> Result<Deadline> {
    match time::parse_span(text) {
        Ok(span) => Ok(Deadline::After(span.unsigned_abs())),
        Err(_) => time::parse_future(text, clock::now()).map(Deadline::At).map_err(Error::invalid),
    }
}

fn show(notice: Notice) {
    match notice {
        Notice::Waiting(refusal) => {
            let advice = how_to_approve(refusal);
            output::note(&format!("note: waiting, as {refusal}: {advice}"));
        }
        Notice::Warning(text) => output::note(&format!("warning: {text}")),
        Notice::Failure(error) => output::report(error),
    }
}

fn with_advice(error: Error) -> Error {
    match Refusal::behind(&error) {
        Some(refusal) if refusal.needs_approval => {
            let advice = how_to_approve(refusal);
            error.then(format!("{advice}; then give that reference to --action"))
        }
        _ => error,
    }
}

fn exit_of(conclusion: &Conclusion) -> Exit {
    match conclusion.exit_code {
        0 if !conclusion.is_healthy || !conclusion.is_recorded => NOT_WELL,
        code => Exit::Status(code),
    }
}

impl Exec {
    pub fn run(self, context: &Context) -> Exit {
        self.try_run(context).unwrap_or_else(|error| {
            output::report(&with_advice(error).at("the command was not run"));
            NOT_RUN
        })
    }

    fn try_run(&self, context: &Context) -> Result<Exit> {
        let invocation = self.invocation()?;
        let target = self.actor.target(context)?;
        if self.observer {
            observe::serve(&target, self.actor.executor_key(context, &target)?)?;
            deliver::finish_in_background(context, &target);
            return Ok(Exit::Yes);
        }
        let find_action = |query: &Query| {
            let stories = context.source()?.ask::<Story>(query)?.rows;
            Ok(stories.into_iter().next().map(|story| story.action))
        };
        let exec = exec::Exec {
            target: &target,
            key: self.actor.executor_key(context, &target)?,
            actor: self.actor.actor(),
            action: self.action.clone(),
            find_action: &find_action,
            argv: &self.argv,
            invocation,
            reason: self.reason.clone(),
            approval_timeout: self.enforcing.approval_timeout(),
            checks: self.check.iter().map(|given| named_script(given, "check")).collect(),
            probe: self.probe(context, &target)?,
            watched: &self.watch,
            observing: self.observing(context)?,
            notify: &show,
        };
        if self.propose {
            let proposal = exec.propose()?;
            let proposed = Proposed { reference: proposal.reference, plan: proposal.index };
            context.print(&proposed, &proposed.reference)?;
            return Ok(Exit::Yes);
        }
        let outcome = exec.run();
        deliver::finish_in_background(context, &target);
        let conclusion = outcome?;
        conclusion.pass_on_interrupt();
        Ok(exit_of(&conclusion))
    }

    fn observing(&self, context: &Context) -> Result<Option<Observing>> {
        if !self.observe {
            return Ok(None);
        }
        let mut arguments: Vec<OsString> = vec!["exec".into(), "--observer".into()];
        arguments.extend(context.ledger_flags()?);
        if let Some(key) = &self.actor.key {
            arguments.extend(["--key".into(), key.into()]);
        }
        let reads = if self.reads { Reads::Reported } else { Reads::Ignored };
        Ok(Some(Observing { arguments, reads }))
    }

    fn invocation(&self) -> Result<Invocation> {
        let mut invocation = Invocation::argv(&self.argv);
        invocation.binds_cwd = self.bind_cwd;
        invocation.artifacts.clone_from(&self.digest);
        invocation.sandbox = self.sandbox.clone().unwrap_or_default();
        invocation.snapshot = self.snapshot.clone().unwrap_or_default();
        invocation.credential = self.credential.clone().unwrap_or_default();
        invocation.credential_scope = self.credential_scope.clone().unwrap_or_default();
        if let Some(text) = &self.deadline {
            invocation.deadline = Some(deadline(text)?);
        }
        Ok(invocation)
    }

    fn probe(&self, context: &Context, target: &Target) -> Result<Option<Probe>> {
        let Some(given) = self.health.as_ref().filter(|_| !self.propose) else { return Ok(None) };
        Ok(Some(Probe {
            script: named_script(given, "health"),
            key: signer(context, target, self.monitor_key.as_deref(), Role::Monitor)?,
            rollback: self.rollback.clone(),
        }))
    }
}
