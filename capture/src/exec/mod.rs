//! Running a program as an [`Action`]: its checks, the program itself, its probe and its rollback.

mod ids;

use std::{
    ffi::OsString, io, os::unix::process::ExitStatusExt, path::PathBuf, process::Command,
    time::Duration,
};

use deedbook_proto::{
    error::{Error, Result},
    v1::{Header, Kind, Outcome},
};
use deedbook_query::{Query, answers::ActionRow, governance::Key};
use deedbook_sdk::{
    Action, Invocation, Proposal, Recorder, Refusal, Report, Wait, excerpt::Excerpt, keys::Identity,
};
use signal_hook::{consts::SIGINT, low_level};

use crate::{
    actor::{Actor, check_may_write},
    child::{Ended, Supervisor, exit_code},
    deliver::{LOCK_TIMEOUT, Target},
    machine_name,
    observe::{Observer, Observing},
    origin::{self, Origin},
    watch::Watch,
};

/// A program to record and run, and all that surrounds it.
pub struct Exec<'a> {
    /// Where the records go.
    pub target: &'a Target,
    /// The key that signs all but the probe.
    pub key: Identity,
    /// Who acts, and where.
    pub actor: Actor,
    /// An action's id or reference. Without one, the action is new.
    pub action: Option<String>,
    /// Finds the action that a query names. It may fail, as reading can need a token.
    pub find_action: &'a dyn Fn(&Query) -> Result<Option<ActionRow>>,
    /// The program and its arguments.
    pub argv: &'a [OsString],
    /// The same as the ledger is told of it.
    pub invocation: Invocation,
    /// Why it is run.
    pub reason: Option<String>,
    /// If the policy is enforced, how long to wait for an approval.
    pub approval_timeout: Option<Duration>,
    /// Scripts that must succeed first.
    pub checks: Vec<Script>,
    /// What says afterwards whether all is well.
    pub probe: Option<Probe>,
    /// Folders in which to look for files that the program changes.
    pub watched: &'a [PathBuf],
    /// How to observe what the program does, if at all.
    pub observing: Option<Observing>,
    /// Tells the user what happens on the way.
    pub notify: &'a dyn Fn(Notice),
}

/// A shell script, and the name that its record has.
pub struct Script {
    /// The name that a policy knows it by.
    pub name: String,
    /// What `/bin/sh` runs.
    pub text: String,
}

/// A script that says, by succeeding, that all is well after the program.
pub struct Probe {
    /// The script.
    pub script: Script,
    /// The monitor's key, which signs its verdict.
    pub key: Identity,
    /// A shell script to run if it fails.
    pub rollback: Option<String>,
}

/// Something for the user to hear at once.
pub enum Notice<'a> {
    /// The wait for an approval has begun.
    Waiting(&'a Refusal),
    /// Something is amiss, and the work goes on.
    Warning(&'a str),
    /// Something failed, and the work goes on.
    Failure(&'a Error),
}

/// What came of a program that was allowed to run.
pub struct Conclusion {
    /// Its exit status, as a shell gives it.
    pub exit_code: u8,
    /// False if there is a probe, and it did not say that all is well.
    pub is_healthy: bool,
    /// Whether the ledger has every record of it.
    pub is_recorded: bool,
    was_interrupted: bool,
}

impl Conclusion {
    /// Ends this process with SIGINT, if Ctrl-C ended the program. A shell goes on with its script
    /// unless its child dies that way.
    pub fn pass_on_interrupt(&self) {
        if self.was_interrupted {
            let _ = low_level::emulate_default_handler(SIGINT);
        }
    }
}

impl Exec<'_> {
    /// Records the program as its action's plan, and runs nothing.
    pub fn propose(&self) -> Result<Proposal> {
        let recorder = self.target.recorder(self.key.clone())?;
        let ids = self.checked_ids(&recorder)?;
        start_run_if_new(&recorder, &ids, self.target)?;
        self.action(&recorder, &ids).propose()
    }

    /// Runs the checks, the program and its probe. An error means that the program did not run.
    ///
    /// Whatever the outcome, records may still wait in the spool.
    pub fn run(&self) -> Result<Conclusion> {
        let recorder = self.target.recorder(self.key.clone())?;
        let ids = self.checked_ids(&recorder).inspect_err(|it| self.note_outage(&recorder, it))?;
        let monitor = self.monitor(&ids)?;
        self.check_paths()?;
        let observer = self.observing.as_ref().map(|it| Observer::start(it, &ids)).transpose()?;
        start_run_if_new(&recorder, &ids, self.target)
            .inspect_err(|it| self.note_outage(&recorder, it))?;
        let supervisor = Supervisor::new()?;
        let mut action = self.action(&recorder, &ids);
        let outcome = self.carry_out(&mut action, monitor.as_ref(), observer, &supervisor);
        self.deliver(&recorder);
        let mut conclusion = outcome?;
        conclusion.is_recorded &=
            recorder.is_delivered() && monitor.as_ref().is_none_or(Recorder::is_delivered);
        Ok(conclusion)
    }

    fn warn(&self, text: &str) {
        (self.notify)(Notice::Warning(text));
    }

    /// Settles the action's ids, and checks that the key may write its records.
    fn checked_ids(&self, recorder: &Recorder) -> Result<Header> {
        let key = Key::new(recorder.enrolment(LOCK_TIMEOUT)?)?;
        let request = ids::Request {
            actor: &self.actor.limited_by(&key),
            action: self.action.as_deref(),
            is_enforced: self.approval_timeout.is_some(),
        };
        let has_plan = |ids: &Header| Ok(!recorder.citations(ids)?.proposal.is_empty());
        let ids = request.resolve(self.find_action, has_plan, |text| self.warn(text))?;
        check_may_write(&key, &ids, Kind::Command)?;
        if self.probe.as_ref().is_some_and(|probe| probe.rollback.is_some()) {
            check_may_write(&key, &ids, Kind::Rollback)?;
        }
        Ok(ids)
    }

    /// Refuses a path that is mistyped before anything is recorded.
    fn check_paths(&self) -> Result<()> {
        for path in &self.invocation.artifacts {
            path.metadata().map_err(|error| Error::of_named_path(path, error))?;
        }
        Watch::check_folders(self.watched)
    }

    /// Keeps a record that an outage stopped an enforced action, if that can be named unaided.
    fn note_outage(&self, recorder: &Recorder, error: &Error) {
        let ids = ids::stated_in_full(&self.actor, self.action.as_deref());
        if let Some(ids) = ids.filter(|_| self.approval_timeout.is_some())
            && !error.kind().is_refusal()
        {
            // The user needs the outage more than a second error.
            let _ = recorder.keep_not_run(&ids, error);
        }
    }

    /// Opens the recorder of the probe, and checks that its key may write the verdict.
    fn monitor(&self, ids: &Header) -> Result<Option<Recorder>> {
        let Some(probe) = &self.probe else { return Ok(None) };
        let monitor = self.target.recorder(probe.key.clone())?;
        let key = Key::new(monitor.enrolment(LOCK_TIMEOUT)?)?;
        let header = Header { check: probe.script.name.clone(), ..ids.clone() };
        check_may_write(&key, &header, Kind::Health)?;
        Ok(Some(monitor))
    }

    fn action(&self, recorder: &Recorder, ids: &Header) -> Action {
        let run = recorder.run(&ids.agent, &ids.run);
        let run = run.in_environment(&ids.environment).with_model(&ids.model_epoch);
        let mut action = run.action(&ids.class, &ids.action, self.invocation.clone());
        if let Some(reason) = &self.reason {
            action = action.because(reason);
        }
        if self.approval_timeout.is_some() { action } else { action.unenforced() }
    }

    fn carry_out(
        &self,
        action: &mut Action,
        monitor: Option<&Recorder>,
        observer: Option<Observer>,
        supervisor: &Supervisor,
    ) -> Result<Conclusion> {
        let Some((program, arguments)) = self.argv.split_first() else {
            return Err(Error::invalid("there is no program to run"));
        };
        let mut command = Command::new(program);
        command.args(arguments);
        if let Some(observer) = &observer {
            observer.attend(&mut command)?;
        }
        self.pass_checks(action, supervisor)?;
        let watch = Watch::start(self.watched, &self.target.home)?;
        check_not_stopped(supervisor)?;
        let running = action.start()?;
        if let Err(error) = check_not_stopped(supervisor) {
            running.abandon(&error)?;
            return Err(error);
        }

        let ended = match observer {
            Some(_) => supervisor.run_on_real_terminal(command),
            None => supervisor.run(command),
        };
        let status = ended.as_ref().ok().map(|ended| ended.status);
        let mut conclusion = Conclusion {
            exit_code: ended.as_ref().map_or_else(code_of_failed_start, |it| exit_code(it.status)),
            is_healthy: self.probe.is_none(),
            is_recorded: true,
            was_interrupted: supervisor.was_interrupted()
                && status.is_some_and(|status| status.signal() == Some(SIGINT)),
        };
        if let Some(debrief) = observer.map(Observer::finish) {
            conclusion.is_recorded = debrief.is_recorded;
            for warning in &debrief.warnings {
                self.warn(warning);
            }
        }
        let mut report = self.report_of(ended, watch);
        report.exit_code = Some(conclusion.exit_code.into());
        let may_probe = status.is_some() && !supervisor.is_stopped();
        let may_roll_back = self.probe.as_ref().is_some_and(|probe| probe.rollback.is_some());
        report.is_last = !(may_probe && may_roll_back);
        self.note_loss(running.finish(report), &mut conclusion);
        match self.probe.as_ref().zip(monitor) {
            Some((probe, monitor)) if may_probe => {
                self.run_probe(action, probe, monitor, supervisor, &mut conclusion);
            }
            Some(_) => self.warn("the health probe was not run"),
            None => {}
        }
        Ok(conclusion)
    }

    /// Waits for the ledger's word first, as a check's script has the executor's rights too.
    fn pass_checks(&self, action: &mut Action, supervisor: &Supervisor) -> Result<()> {
        let timeout = self.approval_timeout.unwrap_or_default();
        if self.checks.is_empty() && timeout.is_zero() {
            return Ok(());
        }
        let names: Vec<&str> = self.checks.iter().map(|check| check.name.as_str()).collect();
        let wait = || {
            Wait::up_to(timeout)
                .on_start(|refusal| (self.notify)(Notice::Waiting(refusal)))
                .unless(|| supervisor.is_stopped())
        };
        action.authorize(&names, wait())?;
        for check in &self.checks {
            check_not_stopped(supervisor)?;
            let report = run_script(supervisor, &check.text);
            // A check that was interrupted says nothing.
            if !report.is_success {
                check_not_stopped(supervisor)?;
            }
            action.check(&check.name, report)?;
        }
        // A check may have rebuilt a file, and would do so again on a second try.
        if !self.checks.is_empty() && !timeout.is_zero() {
            action.authorize(&[], wait())?;
        }
        Ok(())
    }

    fn report_of(&self, ended: io::Result<Ended>, watch: Watch) -> Report {
        let mut report = match ended {
            Ok(Ended { status, outputs }) => {
                let is_output_kept = !outputs.is_empty();
                let mut report = Report::of_process(status, outputs);
                if !is_output_kept {
                    report.details.note =
                        "its output went to a terminal, and is not recorded".into();
                }
                if let Some(signal) = status.signal() {
                    let name = low_level::signal_name(signal);
                    let name = name.map_or(signal.to_string(), String::from);
                    report.details.labels.insert("signal".into(), name);
                }
                report
            }
            Err(error) => {
                let error = Error::invalid_from(error).at(self.argv[0].display());
                let report = Report::failure().with_output(error.to_string());
                (self.notify)(Notice::Failure(&error.at("the command could not be started")));
                report
            }
        };
        if let Err(gap) = watch.finish(&mut report.details) {
            report.details.note = format!("the watch is incomplete: {gap}");
            self.warn(&report.details.note);
        }
        report
    }

    fn run_probe(
        &self,
        action: &Action,
        probe: &Probe,
        monitor: &Recorder,
        supervisor: &Supervisor,
        conclusion: &mut Conclusion,
    ) {
        let mut report = run_script(supervisor, &probe.script.text);
        conclusion.is_healthy = report.is_success;
        // A probe that was interrupted says nothing, and must start no rollback.
        if !conclusion.is_healthy && supervisor.is_stopped() {
            return self.warn("the health probe was interrupted");
        }
        report.is_last = true;
        self.note_loss(action.probe(monitor, &probe.script.name, report), conclusion);
        if conclusion.is_healthy {
            return;
        }
        self.warn(&format!("the health probe `{}` failed", probe.script.name));
        let Some(rollback) = &probe.rollback else { return };
        let mut report = run_script(supervisor, rollback);
        report.is_last = true;
        self.warn(if report.is_success { "it was rolled back" } else { "the rollback failed" });
        self.note_loss(action.roll_back(report), conclusion);
    }

    /// Reports a record that could not be kept. That must not stop a probe or a rollback.
    fn note_loss<T>(&self, kept: Result<T>, conclusion: &mut Conclusion) {
        if let Err(error) = kept {
            conclusion.is_recorded = false;
            (self.notify)(Notice::Failure(&error.at("a record was lost")));
        }
    }

    fn deliver(&self, recorder: &Recorder) {
        for warning in self.target.warnings_of(recorder.deliver()) {
            self.warn(&warning);
        }
    }
}

/// Says whose a run is and where it goes on, unless another party has begun it.
fn start_run_if_new(recorder: &Recorder, ids: &Header, target: &Target) -> Result<()> {
    if !recorder.has_run(ids)? {
        let origin = machine_name::with_that_of_hooks(Origin::default(), target);
        recorder.keep(origin::of_run_here(ids, Outcome::Started, &origin))?;
    }
    Ok(())
}

fn check_not_stopped(supervisor: &Supervisor) -> Result<()> {
    if supervisor.is_stopped() { Err(Error::invalid("a signal came first")) } else { Ok(()) }
}

/// The status that shells and `env` give.
fn code_of_failed_start(error: &io::Error) -> u8 {
    match error.kind() {
        io::ErrorKind::NotFound => 127,
        io::ErrorKind::PermissionDenied => 126,
        _ if error.raw_os_error() == Some(libc::ENOEXEC) => 126,
        _ => 125,
    }
}

/// Runs a check, a probe or a rollback, and reports it with its script.
fn run_script(supervisor: &Supervisor, script: &str) -> Report {
    let mut report = match supervisor.run_script(script) {
        Ok(Ended { status, outputs }) => Report::of_process(status, outputs),
        Err(error) => Report::from(Err(error)),
    };
    let script = Excerpt::of(script).into_text(&mut report.details, "script");
    report.details.labels.insert("script".into(), script);
    report
}
