//! The command that records another one, runs it, and records what came of it.

use std::{
    ffi::OsString,
    fs, io,
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{Command, ExitStatus},
    time::Duration,
};

use clap::Args;
use deedbook_capture::{
    child::{Ended, Supervisor, exit_code},
    deliver::Target,
    enforce::Ruled,
    excerpt::Excerpt,
    recorder::{Recorder, check_may_write, draft},
    step,
    watch::Watch,
};
use deedbook_proto::{
    stream::Draft,
    v1::{
        Citations, CommandDetails, Details, Flag, Header, Kind, Outcome, ProposalDetails,
        ResultDetails, Role, RollbackDetails, Step, details::Body,
    },
};
use deedbook_query::{ActionRef, Query, answers::Story, governance::Key, time};
use deedbook_sdk::clock;
use signal_hook::{consts::SIGINT, low_level};

use super::{Actor, Enforcing, deliver, new_id, signer};
use crate::{
    Error, ErrorKind, Result,
    cli::{Context, Exit, output},
};

pub(super) const NOT_RUN: Exit = Exit::Status(125);

/// Record a command, run it, and record its result
#[derive(Args)]
#[command(after_help = "\
Examples:
  deedbook exec --reason 'clear old logs' --watch ./logs -- ./rotate.sh
  deedbook exec --key ci.key --agent deployer --run r1 --action d1 --class deploy \\
    --check 'tests=make test' --health './probe' --rollback './undo' -- ./deploy 1.4
  deedbook exec --key ci.key --class deploy --environment prod --enforce --wait 10m -- ./deploy 1.4

Exit status: the command's own, or 125 if it was not run.")]
pub(in crate::cli) struct Exec {
    #[command(flatten)]
    actor: Actor,
    /// The action, whose proposal and approvals the command cites [default: a new one]
    #[arg(long, value_name = "REF")]
    action: Option<String>,
    /// Why it is run
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Only record the command as the action's proposal, for someone to approve
    #[arg(long, conflicts_with = "enforce")]
    propose: bool,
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
    /// Another file to record the digest of, such as an artifact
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
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "ARGV")]
    argv: Vec<OsString>,
}

/// One action, from the moment that its keys are known to be good.
struct Action<'a> {
    flags: &'a Exec,
    context: &'a Context,
    target: Target,
    base: Header,
    recorder: Recorder,
    monitor: Option<Recorder>,
}

/// A name is in small letters, so `CI=1 make test` is all script.
fn name_and_script<'a>(given: &'a str, unnamed: &'a str) -> (&'a str, &'a str) {
    let is_part = |c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_' | '.');
    let named =
        given.split_once('=').filter(|(name, _)| !name.is_empty() && name.chars().all(is_part));
    named.unwrap_or((unnamed, given))
}

fn output_of(outputs: Vec<Excerpt>, details: &mut Details) -> String {
    let texts = outputs.into_iter().zip(["output", "stderr"]);
    let texts = texts.map(|(excerpt, field)| excerpt.into_text(details, field));
    texts.filter(|text| !text.is_empty()).fold(String::new(), |all, text| {
        let line_end = if all.is_empty() || all.ends_with('\n') { "" } else { "\n" };
        all + line_end + &text
    })
}

impl Exec {
    pub fn run(self, context: &Context) -> Exit {
        self.prepare(context).and_then(Action::carry_out).unwrap_or_else(|error| {
            output::report(&error.at("the command was not run"));
            NOT_RUN
        })
    }

    fn prepare<'a>(&'a self, context: &'a Context) -> Result<Action<'a>> {
        let target = self.actor.target(context)?;
        let open = |named, role| Recorder::new(&target, signer(context, &target, named, role)?);
        let mut recorder = open(&self.actor.key, Role::Executor)?;
        let key = recorder.key()?;
        let mut base = self.actor.header(Some(&key), "exec", "shell");
        base.action = self.action.clone().unwrap_or_else(new_id);
        self.join_action(context, &key, &mut base)?;
        check_may_write(&key, &base, Kind::Command)?;
        self.rollback.iter().try_for_each(|_| check_may_write(&key, &base, Kind::Rollback))?;
        let mut monitor = None;
        if let Some(health) = self.health.as_ref().filter(|_| !self.propose) {
            let key = monitor.insert(open(&self.monitor_key, Role::Monitor)?).key()?;
            let check = name_and_script(health, "health").0.to_owned();
            check_may_write(&key, &Header { check, ..base.clone() }, Kind::Health)?;
        }
        Ok(Action { flags: self, context, target, base, recorder, monitor })
    }

    /// What the flags leave out is taken from the action, if the ledger has it. Else a second try
    /// would be a new action, of no class that a policy knows.
    fn join_action(&self, context: &Context, key: &Key, base: &mut Header) -> Result<()> {
        let Actor { class, environment, .. } = &self.actor;
        let (agent, run) = self.actor.agent_and_run(Some(key));
        let Some(named) = &self.action else { return Ok(()) };
        // With other ids beside it, a name with slashes is only an action's id.
        let fits = |given: &Option<String>, id: &String| given.as_ref().is_none_or(|it| it == id);
        let reference =
            ActionRef::parse(named).filter(|it| fits(&agent, &it.agent) && fits(&run, &it.run));
        if let Some(ActionRef { agent, run, action }) = reference.clone() {
            (base.agent, base.run, base.action) = (agent, run, action);
        } else if [&agent, &run, class, environment].iter().all(|id| id.is_some()) {
            return Ok(());
        }
        let mut query = Query::default();
        (query.agent, query.run, query.reference) = (agent, run, Some(named.clone()));
        let found = match context.source().and_then(|source| source.ask::<Story>(&query)) {
            Ok(answer) => answer.rows.into_iter().next().map(|story| story.action),
            Err(error) if error.kind() == ErrorKind::NotFound && reference.is_none() => None,
            Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::NotFound) => {
                return Err(error);
            }
            Err(_) if reference.is_some() && class.is_some() && environment.is_some() => None,
            Err(error) => {
                let Header { agent, run, class, .. } = base;
                output::note(&format!(
                    "warning: the action cannot be looked up ({error}), so it is taken to be of \
                     the agent `{agent}`, the run `{run}` and the class `{class}`"
                ));
                None
            }
        };
        if let Some(row) = found.filter(|row| [&row.action, &row.reference].contains(&named)) {
            (base.agent, base.run, base.action) = (row.agent, row.run, row.action);
            base.class = class.clone().unwrap_or(row.class);
            base.environment = environment.clone().unwrap_or(row.environment);
        }
        Ok(())
    }
}

impl Action<'_> {
    /// An error means that the command did not run.
    fn carry_out(mut self) -> Result<Exit> {
        let flags = self.flags;
        if flags.propose {
            self.propose()?;
            self.recorder.send()?;
            let reference = ActionRef::of(&self.base).to_string();
            output::either(self.context.json, serde_json::json!({"ref": reference}), &reference)?;
            return Ok(Exit::Yes);
        }
        self.deadline()?;
        let mut cited = self.recorder.citations(&self.base)?;
        // A new proposal would take the place of one that may have been approved.
        if (flags.reason.is_some() || flags.enforcing.enforce) && cited.proposal.is_empty() {
            cited.proposal = self.propose()?;
        }
        let mut supervisor = Supervisor::new()?;
        for check in &flags.check {
            self.check(&mut supervisor, check, &cited)?;
            // It may have taken long enough for an approval to come.
            cited = self.recorder.citations(&self.base)?;
        }
        let home = self.target.home.clone();
        let mut watch = Watch::start(&flags.watch, &home)?;
        let command = match flags.enforcing.patience() {
            Some(patience) => self.clear(&mut supervisor, patience)?,
            None => self.command(cited)?,
        };
        if flags.enforcing.wait.is_some() {
            watch = Watch::start(&flags.watch, &home)?;
        }
        if supervisor.stopped_by().is_some() {
            return Err(Error::invalid("a signal came first"));
        }
        self.recorder.push(command)?;
        self.recorder.send()?;

        let mut command = Command::new(&flags.argv[0]);
        command.args(&flags.argv[1..]);
        let ended = match supervisor.stopped_by() {
            Some(_) => Err(io::Error::other("a signal came first")),
            None => supervisor.run(command),
        };
        Ok(self.conclude(&mut supervisor, ended, watch))
    }

    /// Returns the command, if the ledger allows it.
    fn clear(&mut self, supervisor: &mut Supervisor, patience: Duration) -> Result<Draft> {
        self.recorder.send()?;
        // It is described anew each time, as its script may change during the wait.
        let ask = || self.command(Citations::default()).and_then(|it| self.recorder.authorize(it));
        let ruled = Ruled::within(patience, ask, |notice| {
            output::notes("note", notice.as_slice());
            supervisor.stopped_by().is_none()
        })?;
        let cleared = ruled.into_command(|refusal| {
            keep(&mut self.recorder, refusal);
            deliver::hand_over(self.context, &self.target, &mut self.recorder);
        });
        cleared.map_err(|error| match error.next_step().map(String::from) {
            Some(approve) => error.then(format!("{approve}; then give that reference to --action")),
            None => error,
        })
    }

    /// A span starts when the command does.
    fn deadline(&self) -> Result<i64> {
        let deadline = self.flags.deadline.as_ref().map(|it| time::parse_future(it, clock::now()));
        Ok(deadline.transpose().map_err(Error::invalid)?.unwrap_or(0))
    }

    fn step(&self, details: &mut Details) -> Result<Step> {
        step::describe(&self.flags.argv, &self.flags.digest, details)
    }

    fn propose(&mut self) -> Result<bytes::Bytes> {
        let (mut details, reason) = (Details::default(), self.flags.reason.as_deref());
        let proposal = ProposalDetails {
            steps: vec![self.step(&mut details)?],
            rationale: Excerpt::of(reason.unwrap_or_default()).into_text(&mut details, "rationale"),
            ..ProposalDetails::default()
        };
        self.recorder.push(draft(
            &self.base,
            Kind::Proposal,
            Some(Body::Proposal(proposal)),
            details,
        ))
    }

    fn check(&mut self, supervisor: &mut Supervisor, given: &str, cited: &Citations) -> Result<()> {
        let (name, script) = name_and_script(given, "check");
        let verdicts = [Outcome::Pass, Outcome::Fail];
        let (mut record, passed) = self.run_aside(supervisor, Kind::Validation, script, verdicts);
        (record.header.check, record.header.proposal) = (name.to_owned(), cited.proposal.clone());
        self.recorder.push(record)?;
        self.recorder.send()?;
        passed.then_some(()).ok_or_else(|| Error::invalid(format!("the check `{name}` failed")))
    }

    fn command(&self, cited: Citations) -> Result<Draft> {
        let (mut details, flags) = (Details::default(), self.flags);
        let given = |flag: &Option<String>| flag.clone().unwrap_or_default();
        details.note = Excerpt::of(given(&flags.reason)).into_text(&mut details, "note");
        let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let command = CommandDetails {
            step: Some(self.step(&mut details)?),
            sandbox: given(&flags.sandbox),
            boot_id: boot_id.trim().to_owned(),
            credential: given(&flags.credential),
            credential_scope: given(&flags.credential_scope),
            snapshot: given(&flags.snapshot),
        };
        let Citations { proposal, approvals } = cited;
        let header = Header { proposal, approvals, expires: self.deadline()?, ..self.base.clone() };
        Ok(draft(&header, Kind::Command, Some(Body::Command(command)), details))
    }

    /// Runs a script, and returns its record, with the first of `verdicts` if it succeeded.
    fn run_aside(
        &self,
        supervisor: &mut Supervisor,
        kind: Kind,
        script: &str,
        verdicts: [Outcome; 2],
    ) -> (Draft, bool) {
        let mut details = Details::default();
        let (note, succeeded) = match supervisor.run_aside(script) {
            Ok(Ended { status, outputs }) => {
                details.labels.insert("exit_code".into(), exit_code(status).to_string());
                (output_of(outputs, &mut details), status.success())
            }
            Err(error) => (format!("it could not be started: {error}"), false),
        };
        let script = Excerpt::of(script).into_text(&mut details, "script");
        details.labels.insert("script".into(), script);
        let mut record = draft(&self.base, kind, None, Details { note, ..details });
        record.header.set_outcome(verdicts[usize::from(!succeeded)]);
        (record, succeeded)
    }

    /// From here on nothing changes the exit status, which is the command's.
    fn conclude(
        &mut self,
        supervisor: &mut Supervisor,
        ended: io::Result<Ended>,
        watch: Watch,
    ) -> Exit {
        let (mut details, started) =
            (Details::default(), ended.as_ref().ok().map(|ended| ended.status));
        let (code, output) = match ended {
            Ok(Ended { status, outputs }) => (exit_code(status), output_of(outputs, &mut details)),
            Err(error) => {
                let message = format!("{}: {error}", self.flags.argv[0].display());
                output::note(&format!("error: the command could not be started: {message}"));
                // As shells and `env` do.
                let code = match error.kind() {
                    io::ErrorKind::NotFound => 127,
                    io::ErrorKind::PermissionDenied => 126,
                    _ if error.raw_os_error() == Some(libc::ENOEXEC) => 126,
                    _ => 125,
                };
                (code, message)
            }
        };
        let signal = started.as_ref().and_then(ExitStatus::signal);
        if let Some(signal) = signal {
            let name = low_level::signal_name(signal).map_or(signal.to_string(), String::from);
            details.labels.insert("signal".into(), name);
        }
        if let Err(gap) = watch.finish(&mut details) {
            details.note = format!("the watch is incomplete: {gap}");
            output::note(&format!("warning: {}", details.note));
        }
        let body = Body::Result(ResultDetails { exit_code: Some(code.into()), output });
        let mut result = draft(&self.base, Kind::Result, Some(body), details);
        result.header.set_outcome(if code == 0 { Outcome::Succeeded } else { Outcome::Failed });
        let probes = started.is_some() && supervisor.stopped_by().is_none();
        if !probes || self.flags.rollback.is_none() {
            result.header.set(Flag::Last);
        }
        keep(&mut self.recorder, result);
        if let Some((health, monitor)) = self.flags.health.as_ref().zip(self.monitor.take()) {
            match probes {
                true => self.probe(supervisor, health, monitor),
                false => output::note("warning: the health probe was not run"),
            }
        }
        deliver::hand_over(self.context, &self.target, &mut self.recorder);
        if supervisor.was_interrupted && signal == Some(SIGINT) {
            // A shell goes on with its script unless its child dies of the Ctrl-C.
            let _ = low_level::emulate_default_handler(SIGINT);
        }
        Exit::Status(code)
    }

    fn probe(&mut self, supervisor: &mut Supervisor, given: &str, mut monitor: Recorder) {
        let (name, script) = name_and_script(given, "health");
        let verdicts = [Outcome::Healthy, Outcome::Unhealthy];
        let (mut health, is_healthy) = self.run_aside(supervisor, Kind::Health, script, verdicts);
        // A probe that was interrupted says nothing, and must start no rollback.
        if !is_healthy && supervisor.stopped_by().is_some() {
            return output::note("warning: the health probe was interrupted");
        }
        health.header.check = name.to_owned();
        health.header.set(Flag::Last);
        keep(&mut monitor, health);
        if is_healthy {
            return;
        }
        output::note(&format!("warning: the health probe `{name}` failed"));
        let Some(script) = &self.flags.rollback else { return };
        let verdicts = [Outcome::Succeeded, Outcome::Failed];
        let (mut rollback, worked) = self.run_aside(supervisor, Kind::Rollback, script, verdicts);
        let snapshot = self.flags.snapshot.clone().unwrap_or_default();
        rollback.details.body = Some(Body::Rollback(RollbackDetails { snapshot }));
        [Flag::Automatic, Flag::Last].into_iter().for_each(|flag| rollback.header.set(flag));
        keep(&mut self.recorder, rollback);
        output::note(if worked {
            "warning: it was rolled back"
        } else {
            "warning: the rollback failed"
        });
    }
}

fn keep(recorder: &mut Recorder, record: Draft) {
    if let Err(error) = recorder.push(record).and_then(|_| recorder.keep()) {
        output::report(&error.at("a record was lost"));
    }
}
