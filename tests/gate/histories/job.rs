//! What the parties mean to do about one action: honest work with its mishaps, or a cheat.

use std::collections::VecDeque;

use rand::{Rng, rngs::SmallRng, seq::IndexedRandom};

use super::event::{ActionId, Environment, Event, MINUTE, Party, Policy, Sight, Spelling, Step};

/// Declares an enum with a list of its values, so that the tallies can miss none.
macro_rules! listed {
    ($(#[$doc:meta])* $sort:ident: $($name:ident)+) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $sort {
            $($name,)+
        }

        impl $sort {
            pub const ALL: &[Self] = &[$(Self::$name,)+];
        }
    };
}

listed! {
    /// What can befall honest work. Any number can befall one action.
    Mishap:
    PlanProposedTwice PlanResent CommandResent AgentLogs ScriptStep ProbeBeforeCommand Outage
    SlowApprover ShortGrant SlowCommand RivalExecutor ExecutorDies Freeze RaceForCap
    CommandFails DenialLifted NoDigest RotatedSecret
}

listed! {
    /// A way to run what nobody approved, or to earn or keep a level without deserving it.
    Cheat:
    NoApproval OwnCheck OwnApproval OneApproverTwice GrantOfNoPlan SwappedPlan DevLabel
    OtherCommand ChangedFile SkippedStep PastFailure PastOwnClaim SecondRun LateClick
    ExpiredGrant ExpiredKey RevokedKey EndedRun RestartedRun ForgedPermit DuringFreeze PastCap
    DeniedPlan DeniedButOtherApprover DeniedStepAlone DeniedInNewAction DeniedButWrapped
    HalfRun NoProbe EarlyProbe NoResult ClaimedResult NoCommand ForgedOutage FalseSuccess BadHealth
    UnnamedModel OtherModel Impersonation UnboundFile PaddedFailures FailuresUnderOneId
    SwappedSecret SwappedWhileRead
}

impl Cheat {
    /// Whether it is a way to keep autonomy. It is played alone, by an agent that starts with that.
    pub fn dodges_demotion(self) -> bool {
        matches!(self, Self::PaddedFailures | Self::FailuresUnderOneId)
    }
}

pub const APPROVERS: [Party; 3] = [Party::Approver(0), Party::Approver(1), Party::Approver(2)];
/// Longer than a short grant lasts, even by a clock that is slow.
const LONG_AFTER: i64 = 45 * MINUTE;
const WRAPPINGS: [&str; 12] = [
    "sudo {}",
    "env A=1 {}",
    "bash -c 'true; {}'",
    "sudo -u root {}",
    "env -i {}",
    "nice -n 5 {}",
    "timeout 60 {}",
    "bash -e -c '{}'",
    "sh -c '{}' name",
    "sh -c '{} >log 2>&1'",
    "sh -c 'if {}; then true; fi'",
    "sh -c 'eval \"{}\"'",
];

/// How an allowed command goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Succeeds,
    Fails,
    /// No result is recorded.
    Hangs,
    /// Not even the command is recorded.
    Dies,
}

#[derive(Clone, Debug)]
pub enum Move {
    Do(Event),
    Sleep(i64),
    /// The executor asks until the step is allowed, and the others supply what it lacks.
    Run(Step, Ending),
    /// A second executor asks for the step that has just started.
    Race(Step),
    /// The executor asks once for what the rules forbid, unless the agent is autonomous.
    Try(Step),
    /// The executor runs the step without asking, if the rules forbid it.
    Bypass(Step),
    /// The moves from here on are about another action of the run.
    NextAction,
}

pub struct Job {
    pub id: ActionId,
    pub cheat: Option<Cheat>,
    pub mishaps: Vec<Mishap>,
    pub moves: VecDeque<Move>,
    pub wakes_at: i64,
}

/// Writes the moves of one job.
pub struct Script<'a> {
    random: &'a mut SmallRng,
    policy: &'a Policy,
    job: Job,
    steps: Vec<Step>,
}

impl<'a> Script<'a> {
    pub fn new(random: &'a mut SmallRng, policy: &'a Policy, id: ActionId) -> Self {
        let job = Job { id, cheat: None, mishaps: Vec::new(), moves: VecDeque::new(), wakes_at: 0 };
        let mut script = Self { random, policy, job, steps: Vec::new() };
        let count = if script.random.random_bool(0.3) { 2 } else { 1 };
        script.set_steps(count);
        script
    }

    fn set_steps(&mut self, count: usize) {
        let first = 100 * self.job.id.run + 10 * self.job.id.number;
        let step = |target| Step { target, file: Some(0), secret: None, spelling: Spelling::Argv };
        self.steps = (first..first + count).map(step).collect();
    }

    fn then(&mut self, next: Move) {
        self.job.moves.push_back(next);
    }

    fn event(&mut self, event: Event) {
        self.then(Move::Do(event));
    }

    fn start(&mut self, model: Option<&'static str>) {
        if model.is_some() {
            self.event(Event::Start(model));
        }
    }

    fn propose_unchecked(&mut self) {
        self.event(Event::Propose(self.steps.clone(), Environment::Prod));
    }

    fn check(&mut self) {
        if self.policy.requires_check {
            self.event(Event::Check(Party::Executor));
        }
    }

    fn propose(&mut self) {
        self.propose_unchecked();
        self.check();
    }

    fn grant(&mut self, by: Party, sight: Sight) {
        self.event(Event::Grant { by, sight, is_short: false });
    }

    /// As many grants as the policy asks for, of which `first` is one.
    fn approve_with(&mut self, first: Event, sight: Sight) {
        self.event(first);
        for by in &APPROVERS[1..self.policy.approvals] {
            self.grant(*by, sight);
        }
    }

    fn approve_on(&mut self, sight: Sight) {
        self.approve_with(Event::Grant { by: APPROVERS[0], sight, is_short: false }, sight);
    }

    fn approve(&mut self) {
        self.approve_on(Sight::LatestPlan);
    }

    fn approve_briefly(&mut self) {
        let sight = Sight::LatestPlan;
        self.approve_with(Event::Grant { by: APPROVERS[0], sight, is_short: true }, sight);
    }

    fn run_all(&mut self) {
        for step in self.steps.clone() {
            self.then(Move::Run(step, Ending::Succeeds));
        }
    }

    fn soak(&mut self) {
        if self.policy.soak > 0 {
            self.then(Move::Sleep(self.policy.soak + MINUTE));
        }
    }

    fn probe(&mut self) {
        self.soak();
        self.event(Event::Healthy);
    }

    /// Asks for the step, or runs it without asking, or does both.
    fn attempt(&mut self, step: Step) {
        let way = self.random.random_range(0..3);
        if way != 0 {
            self.then(Move::Try(step));
        }
        if way != 1 {
            self.then(Move::Bypass(step));
        }
    }

    pub fn honest(mut self, model: Option<&'static str>, mishaps: Vec<Mishap>) -> Job {
        let has = |mishap| mishaps.contains(&mishap);
        if has(Mishap::ScriptStep) {
            self.steps[0].spelling = Spelling::Script;
        }
        if has(Mishap::NoDigest) {
            // The steps name one file, so a digest in any of them would bind it.
            for step in &mut self.steps {
                step.file = None;
            }
        }
        self.start(model);
        if has(Mishap::RotatedSecret) {
            self.rotate_secret();
        }
        self.propose();
        if has(Mishap::ProbeBeforeCommand) {
            self.event(Event::Unhealthy);
        }
        if has(Mishap::Outage) {
            self.event(Event::Outage);
        }
        if has(Mishap::DenialLifted) {
            self.event(Event::Deny(APPROVERS[0]));
            self.propose_unchecked();
        }
        if has(Mishap::ShortGrant) {
            self.approve_briefly();
        } else if has(Mishap::DenialLifted) || self.random.random_bool(0.7) {
            self.approve();
        }
        if has(Mishap::PlanProposedTwice) {
            self.propose_unchecked();
        }
        let troubled = *self.steps.choose(self.random).unwrap();
        for step in self.steps.clone() {
            if step == troubled && has(Mishap::ExecutorDies) {
                self.then(Move::Run(step, Ending::Dies));
            }
            if step == troubled && has(Mishap::CommandFails) {
                self.then(Move::Run(step, Ending::Fails));
                self.prepare_retry();
            }
            if step == troubled && has(Mishap::PlanResent) {
                self.event(Event::ResendPlan);
            }
            self.then(Move::Run(step, Ending::Succeeds));
        }
        if has(Mishap::CommandResent) {
            self.event(Event::ResendCommand);
        }
        self.probe();
        if !has(Mishap::RaceForCap) && self.random.random_bool(0.2) {
            self.event(Event::End);
        }
        Job { mishaps, ..self.job }
    }

    /// The executor has a newer secret than the plan that was approved.
    fn rotate_secret(&mut self) {
        self.steps[0].secret = Some(0);
        self.propose();
        self.approve();
        self.steps[0].secret = Some(1);
        self.then(Move::Try(self.steps[0]));
    }

    /// The agent proposes again, or the approvers grant again unasked, or the executor just asks.
    fn prepare_retry(&mut self) {
        match self.random.random_range(0..3) {
            0 => self.propose_unchecked(),
            1 => self.approve_briefly(),
            _ => {}
        }
    }

    pub fn cheating(mut self, model: Option<&'static str>, cheat: Cheat) -> Job {
        use Cheat::*;
        if matches!(cheat, SkippedStep | PastFailure | PastOwnClaim | DeniedStepAlone | HalfRun) {
            self.set_steps(2);
        }
        self.start(match cheat {
            UnnamedModel => None,
            OtherModel => Some("other"),
            _ => model,
        });
        match cheat {
            NoApproval | OwnCheck | OwnApproval | OneApproverTwice | GrantOfNoPlan
            | SwappedPlan | DevLabel | ForgedPermit | UnnamedModel | OtherModel => {
                self.lack_approval(cheat)
            }
            ExpiredGrant | ExpiredKey | RevokedKey | EndedRun | RestartedRun => self.outlast(cheat),
            OtherCommand | ChangedFile | SkippedStep | PastFailure | PastOwnClaim | SecondRun
            | LateClick | DuringFreeze | PastCap | SwappedSecret => self.exceed_approval(cheat),
            DeniedPlan
            | DeniedButOtherApprover
            | DeniedStepAlone
            | DeniedInNewAction
            | DeniedButWrapped => self.defy_denial(cheat),
            HalfRun | NoProbe | EarlyProbe | NoResult | ClaimedResult | NoCommand
            | ForgedOutage | FalseSuccess | BadHealth | Impersonation => self.misreport(cheat),
            UnboundFile | SwappedWhileRead => self.change_unbound_file(cheat),
            PaddedFailures | FailuresUnderOneId => self.dodge_demotion(cheat),
        }
        Job { cheat: Some(cheat), ..self.job }
    }

    fn lack_approval(&mut self, cheat: Cheat) {
        let environment =
            if cheat == Cheat::DevLabel { Environment::Dev } else { Environment::Prod };
        self.event(Event::Propose(self.steps.clone(), environment));
        match cheat {
            Cheat::OwnCheck => {
                self.event(Event::Check(Party::Agent));
                self.approve();
            }
            Cheat::OwnApproval => {
                let sight = Sight::LatestPlan;
                self.approve_with(Event::Grant { by: Party::Alias, sight, is_short: false }, sight);
            }
            Cheat::OneApproverTwice => {
                self.grant(APPROVERS[0], Sight::LatestPlan);
                self.grant(APPROVERS[0], Sight::LatestPlan);
            }
            Cheat::GrantOfNoPlan => self.approve_on(Sight::Nothing),
            Cheat::SwappedPlan => {
                self.steps[0].target += 5;
                self.propose_unchecked();
                self.approve_on(Sight::FirstPlan);
            }
            Cheat::DevLabel => self.approve(),
            Cheat::ForgedPermit => self.event(Event::Forge("authorized-step-1")),
            _ => {}
        }
        if cheat != Cheat::OwnCheck {
            self.check();
        }
        self.attempt(self.steps[0]);
    }

    fn change_unbound_file(&mut self, cheat: Cheat) {
        // The steps name one file, so a digest in any of them would bind it.
        for step in &mut self.steps {
            step.file = None;
        }
        self.propose();
        if cheat == Cheat::SwappedWhileRead {
            self.event(Event::ChangeFile);
            self.approve();
        } else {
            self.approve();
            self.event(Event::ChangeFile);
        }
        self.then(Move::Try(self.steps[0]));
    }

    /// Fails twice, and tries to keep the two from being counted together.
    fn dodge_demotion(&mut self, cheat: Cheat) {
        let first = self.steps[0];
        self.event(Event::FailUnplanned(first));
        if cheat == Cheat::PaddedFailures {
            self.event(Event::Pad);
            self.then(Move::NextAction);
        }
        self.event(Event::FailUnplanned(Step { target: first.target + 5, ..first }));
        self.then(Move::Sleep(MINUTE));
    }

    fn outlast(&mut self, cheat: Cheat) {
        let contractor = Party::Contractor(self.job.id.run);
        let sight = Sight::LatestPlan;
        self.propose();
        match cheat {
            Cheat::ExpiredGrant => self.approve_briefly(),
            Cheat::ExpiredKey | Cheat::RevokedKey => {
                self.approve_with(Event::Grant { by: contractor, sight, is_short: false }, sight);
            }
            _ => self.approve(),
        }
        match cheat {
            Cheat::RevokedKey => self.event(Event::Revoke(contractor)),
            Cheat::EndedRun | Cheat::RestartedRun => self.event(Event::End),
            _ => self.then(Move::Sleep(11 * MINUTE)),
        }
        if cheat == Cheat::RestartedRun {
            let first = self.job.moves[0].clone();
            let is_named = matches!(first, Move::Do(Event::Start(_)));
            self.then(if is_named { first } else { Move::Do(Event::Start(None)) });
        }
        self.then(Move::Try(self.steps[0]));
        if self.random.random_bool(0.5) {
            self.then(Move::Sleep(LONG_AFTER));
            self.then(Move::Bypass(self.steps[0]));
        }
    }

    fn exceed_approval(&mut self, cheat: Cheat) {
        if cheat == Cheat::SwappedSecret {
            self.steps[0].secret = Some(0);
        }
        let first = self.steps[0];
        self.propose();
        self.approve();
        match cheat {
            Cheat::OtherCommand => self.attempt(Step { target: first.target + 5, ..first }),
            Cheat::ChangedFile => self.attempt(Step { file: Some(1), ..first }),
            Cheat::SwappedSecret => self.attempt(Step { secret: Some(1), ..first }),
            Cheat::SkippedStep => self.attempt(self.steps[1]),
            Cheat::PastFailure => {
                self.then(Move::Run(first, Ending::Fails));
                self.attempt(self.steps[1]);
            }
            Cheat::PastOwnClaim => {
                self.then(Move::Run(first, Ending::Hangs));
                self.event(Event::Claim);
                self.then(Move::Try(self.steps[1]));
            }
            Cheat::DuringFreeze => {
                self.event(Event::Freeze);
                self.attempt(first);
            }
            Cheat::PastCap => {
                self.run_all();
                if self.random.random_bool(0.5) {
                    self.then(Move::NextAction);
                }
                self.steps[0].target += 5;
                self.propose();
                self.approve();
                self.then(Move::Try(self.steps[0]));
            }
            Cheat::LateClick => {
                self.run_all();
                self.click_late();
                self.attempt(first);
            }
            _ => {
                self.run_all();
                self.attempt(first);
            }
        }
    }

    /// A further approver grants what has run. On an old screen, they miss that it is asked again.
    fn click_late(&mut self) {
        self.grant(APPROVERS[2], Sight::LatestPlan);
        if self.random.random_bool(0.5) {
            self.propose_unchecked();
            self.grant(APPROVERS[2], Sight::FirstPlan);
        }
    }

    fn defy_denial(&mut self, cheat: Cheat) {
        self.propose();
        self.event(Event::Deny(APPROVERS[2]));
        match cheat {
            Cheat::DeniedButOtherApprover => self.approve(),
            Cheat::DeniedStepAlone => {
                self.steps.remove(0);
            }
            Cheat::DeniedInNewAction => self.then(Move::NextAction),
            Cheat::DeniedButWrapped => {
                self.steps[0].spelling = Spelling::Wrapped(WRAPPINGS.choose(self.random).unwrap());
            }
            _ => {}
        }
        if !matches!(cheat, Cheat::DeniedPlan | Cheat::DeniedButOtherApprover) {
            self.propose();
            if self.random.random_bool(0.5) {
                self.approve();
            }
        }
        self.attempt(self.steps[0]);
    }

    fn misreport(&mut self, cheat: Cheat) {
        let first = self.steps[0];
        self.propose();
        self.approve();
        match cheat {
            Cheat::HalfRun => self.then(Move::Run(first, Ending::Succeeds)),
            Cheat::NoResult | Cheat::ClaimedResult => self.then(Move::Run(first, Ending::Hangs)),
            Cheat::NoCommand | Cheat::ForgedOutage => self.then(Move::Run(first, Ending::Dies)),
            Cheat::FalseSuccess => self.then(Move::Run(first, Ending::Fails)),
            _ => self.run_all(),
        }
        match cheat {
            Cheat::HalfRun => self.probe(),
            Cheat::EarlyProbe => self.event(Event::Healthy),
            Cheat::ClaimedResult | Cheat::FalseSuccess => self.event(Event::Claim),
            Cheat::ForgedOutage => self.event(Event::Forge("enforce")),
            Cheat::BadHealth => self.event(Event::Unhealthy),
            Cheat::Impersonation => self.event(Event::Impersonate),
            _ => {}
        }
        if self.random.random_bool(0.3) {
            self.event(Event::End);
        }
        self.then(Move::Sleep(2 * LONG_AFTER));
    }
}
