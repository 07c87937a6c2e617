//! One consequential thing that an agent does: proposed, authorized, run, probed and rolled back.

use bytes::Bytes;
use deedbook_proto::{
    error::{Error, ErrorKind, Result},
    stream::Draft,
    v1::{
        Citations, Details, Flag, Header, Intent, Kind, Outcome, ProposalDetails, Purpose,
        ResultDetails, RollbackDetails, Step, details::Body,
    },
};

use crate::{
    binding::Binding,
    excerpt::Excerpt,
    invocation::Invocation,
    recorder::{Recorder, draft, reference, step_of, unstarted},
    refusal::Wait,
    report::Report,
};

/// One consequential thing that an agent does. It comes from [`Run::action`](crate::Run::action).
///
/// Its command runs only if the ledger allows it, and only once the ledger has its record.
pub struct Action {
    recorder: Recorder,
    ids: Header,
    /// The run's context records, which proposals and commands cite.
    context: Vec<Bytes>,
    invocation: Invocation,
    rationale: Option<String>,
    is_enforced: bool,
    /// The plan that this action proposed because it had none: its hash, and its step.
    implied_plan: Option<(Bytes, Step)>,
    /// The files as they were when the ledger let the checks run. What git ignores is taken from
    /// here, as checks leave reports and caches there, and would void every approval.
    before_checks: Option<Binding>,
}

/// A plan that is in the ledger.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proposal {
    /// The action, as an approver names it.
    pub reference: String,
    /// The proposal's index in the ledger, by which an approver names the plan.
    pub index: u64,
}

/// A command that is on record, and may run now.
#[must_use = "without a result, nobody knows how the command ended"]
pub struct Running<'a>(&'a Action);

/// A command record, with the files and hidden values that it had when it was described.
struct Described {
    command: Draft,
    binding: Binding,
}

impl Action {
    pub(crate) fn new(
        recorder: Recorder,
        ids: Header,
        context: Vec<Bytes>,
        invocation: Invocation,
    ) -> Self {
        Self {
            recorder,
            ids,
            context,
            invocation,
            rationale: None,
            is_enforced: true,
            implied_plan: None,
            before_checks: None,
        }
    }

    /// Says why it is done. That goes in its proposal, and in its command's note.
    pub fn because(self, rationale: impl Into<String>) -> Self {
        Self { rationale: Some(rationale.into()), ..self }
    }

    /// Lets the command run whatever the policy says. A person's denial still stops it.
    pub fn unenforced(self) -> Self {
        Self { is_enforced: false, ..self }
    }

    /// The action as `agent/run/action`, which `deedbook why` and `deedbook approve` take.
    pub fn reference(&self) -> String {
        reference(&self.ids)
    }

    /// Stores the command as the action's plan, for someone to approve.
    ///
    /// The plan binds the files that the command names, and the values that redaction hides.
    pub fn propose(&mut self) -> Result<Proposal> {
        let described = self.describe()?;
        let stored = self.recorder.send(self.proposal_of(described.command))?;
        self.implied_plan = None;
        Ok(Proposal { reference: self.reference(), index: stored.index })
    }

    /// Waits until the ledger would allow the command once the named `checks` have passed.
    ///
    /// Call it before any check runs, so that none runs for a command that will be refused. It
    /// spends no approval. An action that has no plan gets one.
    pub fn authorize(&mut self, checks: &[&str], wait: Wait) -> Result<()> {
        let outcome = self.prepare().and_then(|prepared| {
            if !self.is_enforced {
                return self.recorder.check_denials(&prepared.command);
            }
            let intent = Intent {
                purpose: Purpose::Preview.into(),
                checks: checks.iter().map(|name| name.to_string()).collect(),
                ..Intent::default()
            };
            let mut first = Some(prepared);
            let allowed = wait.retry(|| {
                // A file may change during the wait.
                let Described { command, binding } =
                    first.take().map_or_else(|| self.describe(), Ok)?;
                self.recorder.ask(command, &binding, intent.clone()).map(|_| binding)
            })?;
            if !checks.is_empty() {
                self.before_checks = Some(allowed);
            }
            Ok(())
        });
        self.noting_outage(outcome)
    }

    /// Records the outcome of a named check. If it failed, so does this call.
    pub fn check(&mut self, name: &str, report: impl Into<Report>) -> Result<()> {
        let report = report.into();
        let has_passed = report.is_success;
        let outcome = if has_passed { Outcome::Pass } else { Outcome::Fail };
        let mut record = self.verdict(Kind::Validation, outcome, report);
        record.header.check = name.to_owned();
        // In an outage the check is still kept, and the command is then refused.
        record.header.proposal = self.recorder.citations(&self.ids).unwrap_or_default().proposal;
        self.recorder.keep(record)?;
        if has_passed {
            return Ok(());
        }
        let failure = Error::new(ErrorKind::Forbidden, format!("the check `{name}` failed"));
        self.recorder.keep_not_run(&self.ids, &failure)?;
        Err(failure)
    }

    /// Gets the ledger's permission and stores the command, which spends its approvals.
    ///
    /// Run the command only if this succeeds.
    pub fn start(&mut self) -> Result<Running<'_>> {
        let allowed = self.prepare().and_then(|Described { command, binding }| {
            if self.is_enforced {
                return self.recorder.authorize(command, &binding);
            }
            self.recorder.check_denials(&command).map(|()| command)
        });
        self.before_checks = None;
        self.recorder.send_command(self.noting_outage(allowed)?)?;
        Ok(Running(self))
    }

    /// Starts the action, calls `command`, and records its result. Says whether it succeeded.
    pub fn run<R: Into<Report>>(&mut self, command: impl FnOnce() -> R) -> Result<bool> {
        let running = self.start()?;
        let report = command().into();
        let is_success = report.is_success;
        running.finish(report).map(|()| is_success)
    }

    /// Records a probe of health after the command, signed by `monitor`. Says whether all is well.
    pub fn probe(&self, monitor: &Recorder, name: &str, report: impl Into<Report>) -> Result<bool> {
        let report = report.into();
        let is_healthy = report.is_success;
        let outcome = if is_healthy { Outcome::Healthy } else { Outcome::Unhealthy };
        let mut record = self.verdict(Kind::Health, outcome, report);
        record.header.check = name.to_owned();
        monitor.learn_from(&self.recorder);
        monitor.keep(record).map(|_| is_healthy)
    }

    /// Records that this program undid the command, or tried to. Says whether that worked.
    pub fn roll_back(&self, report: impl Into<Report>) -> Result<bool> {
        let report = report.into();
        let has_worked = report.is_success;
        let mut record = self.verdict(Kind::Rollback, outcome_of(&report), report);
        let snapshot = self.invocation.snapshot.clone();
        record.details.body = Some(Body::Rollback(RollbackDetails { snapshot }));
        record.header.set(Flag::Automatic);
        self.recorder.keep(record).map(|_| has_worked)
    }

    /// Describes the command, and proposes it if the action needs a plan and has none.
    fn prepare(&mut self) -> Result<Described> {
        let mut cited = self.recorder.citations(&self.ids)?;
        let needs_plan = self.is_enforced || self.rationale.is_some();
        let mut described = if needs_plan || !cited.proposal.is_empty() {
            self.describe()?
        } else {
            self.describe_with(Binding::default())?
        };
        let step = step_of(&mut described.command).cloned().unwrap_or_default();
        // Any other new proposal would take the place of one that may have been approved.
        if (needs_plan && cited.proposal.is_empty()) || self.has_outgrown_plan(&cited, &step) {
            let stored = self.recorder.send(self.proposal_of(described.command.clone()))?;
            self.implied_plan = Some((stored.hash.clone(), step));
            cited = Citations { proposal: stored.hash, approvals: Vec::new() };
        }
        described.command.header.proposal = cited.proposal;
        described.command.header.approvals = cited.approvals;
        Ok(described)
    }

    /// Whether a check has changed a file since the implied plan, on which nobody has decided.
    fn has_outgrown_plan(&self, cited: &Citations, step: &Step) -> bool {
        self.implied_plan.as_ref().is_some_and(|(hash, planned)| {
            *hash == cited.proposal && cited.approvals.is_empty() && planned != step
        })
    }

    fn describe(&self) -> Result<Described> {
        let step = self.invocation.step()?;
        let binding = Binding::of_hidden_values(&step)?;
        let binding = binding.with_files(&step, &self.invocation.folder()?);
        self.describe_with(match &self.before_checks {
            Some(earlier) => binding.with_ignored_files_of(earlier),
            None => binding,
        })
    }

    fn describe_with(&self, mut binding: Binding) -> Result<Described> {
        self.invocation.add_own_files(&mut binding)?;
        let mut details = Details::default();
        let rationale = self.rationale.as_deref().unwrap_or_default();
        details.note = Excerpt::of(rationale).into_text(&mut details, "note");
        let body = Body::Command(self.invocation.describe(&mut details)?);
        let mut command = draft(&self.ids, Kind::Command, Some(body), details);
        command.header.expires = self.invocation.expiry();
        command.header.context.clone_from(&self.context);
        self.recorder.bind(&mut command, &binding)?;

        Ok(Described { command, binding })
    }

    fn proposal_of(&self, mut command: Draft) -> Draft {
        let mut step = step_of(&mut command).cloned().unwrap_or_default();
        if !self.invocation.binds_cwd {
            step.cwd.clear();
        }
        let mut details = Details { cuts: command.details.cuts, ..Details::default() };
        for cut in details.cuts.iter_mut().filter(|cut| cut.field == "note") {
            cut.field = "rationale".into();
        }
        let rationale = command.details.note;
        let plan = ProposalDetails { steps: vec![step], rationale, ..ProposalDetails::default() };
        let mut proposal = draft(&self.ids, Kind::Proposal, Some(Body::Proposal(plan)), details);
        proposal.header.context.clone_from(&self.context);
        proposal
    }

    /// Passes an outcome on. If the ledger could not be asked, the spool gets a record of that.
    fn noting_outage<T>(&self, outcome: Result<T>) -> Result<T> {
        if let Err(error) = &outcome
            && !error.kind().is_refusal()
        {
            // The caller needs the outage more than a second error.
            let _ = self.recorder.keep_not_run(&self.ids, error);
        }
        outcome
    }

    /// Makes the record of a check, a probe or a rollback, with its output as the note.
    fn verdict(&self, kind: Kind, outcome: Outcome, report: Report) -> Draft {
        let mut details = Details { note: report.output, ..report.details };
        if let Some(code) = report.exit_code {
            details.labels.insert("exit_code".into(), code.to_string());
        }
        let mut record = draft(&self.ids, kind, None, details);
        record.header.set_outcome(outcome);
        if report.is_last {
            record.header.set(Flag::Last);
        }
        record
    }
}

fn outcome_of(report: &Report) -> Outcome {
    if report.is_success { Outcome::Succeeded } else { Outcome::Failed }
}

impl Running<'_> {
    /// Syncs the command's result to the spool.
    pub fn finish(self, report: impl Into<Report>) -> Result<()> {
        let report = report.into();
        let outcome = outcome_of(&report);
        let result = ResultDetails { exit_code: report.exit_code, output: report.output };
        let mut record =
            draft(&self.0.ids, Kind::Result, Some(Body::Result(result)), report.details);
        record.header.set_outcome(outcome);
        if report.is_last {
            record.header.set(Flag::Last);
        }
        self.0.recorder.keep(record).map(drop)
    }

    /// Records that the command was not started after all, and why.
    pub fn abandon(self, cause: &Error) -> Result<()> {
        self.0.recorder.keep(unstarted(&self.0.ids, cause)).map(drop)
    }
}
