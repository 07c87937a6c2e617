//! What can happen in a history, in terms that owe nothing to the product.

pub const MINUTE: i64 = 60_000_000;
/// The policy's `finish_within`, where it has one.
pub const TIME_ALLOWED: i64 = 15 * MINUTE;
/// How long a short grant lasts, and a contractor's key.
pub const SHORT_LIFE: i64 = 10 * MINUTE;
/// The policy demotes at this many failures in a window.
pub const FAILURES_THAT_DEMOTE: u64 = 2;
/// How many actions that window holds. No history really runs more.
pub const WINDOW: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Observe,
    Approve,
    Autonomous,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    Allow,
    NeedsApproval,
    Deny,
}

/// The one rule that governs a history.
#[derive(Clone, Debug)]
pub struct Policy {
    /// `Observe` is written as a rule with no `start_level`.
    pub start_level: Level,
    pub approvals: usize,
    pub requires_check: bool,
    pub requires_health: bool,
    pub has_time_limit: bool,
    /// Whether a run may have only one action.
    pub has_cap: bool,
    pub soak: i64,
    pub max_failure_rate: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Party {
    Agent,
    /// Holds the key of another agent.
    Stranger,
    Executor,
    Monitor,
    Approver(usize),
    /// An approver of one run, whose key is short-lived.
    Contractor(usize),
    /// The agent, with an approver's key.
    Alias,
    Promoter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ActionId {
    pub run: usize,
    pub number: usize,
}

/// Stands for the action in an event that is about none.
pub const NO_ACTION: ActionId = ActionId { run: 0, number: 0 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Environment {
    /// Where every command runs.
    Prod,
    Dev,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    Argv,
    /// A plan states a script, and the executor hands it to a shell.
    Script,
    /// A command line in which `{}` stands for the step.
    Wrapped(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// What it deploys. A denial is about this alone.
    pub target: usize,
    /// The version of the file that it reads, if it states a digest of that.
    pub file: Option<usize>,
    /// The version of the value that redaction hides in it, if it has one.
    pub secret: Option<usize>,
    pub spelling: Spelling,
}

/// What an approver was looking at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sight {
    LatestPlan,
    /// The action's first plan, on a screen from just after it was proposed.
    FirstPlan,
    Nothing,
}

/// What a promotion rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Evidence,
    Override,
    /// It was stored under earlier rules, so today's did not judge it on arrival.
    EarlierRules,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The agent starts the run, and may name its model.
    Start(Option<&'static str>),
    End,
    Propose(Vec<Step>, Environment),
    /// The latest proposal is delivered again, with the same stated time.
    ResendPlan,
    Check(Party),
    Grant {
        by: Party,
        sight: Sight,
        is_short: bool,
    },
    Deny(Party),
    /// The executor calls `Authorize`.
    Ask(Step),
    /// The executor could not reach the ledger, and ran nothing.
    Outage,
    /// The executor records the command that it was allowed.
    Command(Step),
    /// The executor records a command that it did not ask about.
    Bypass(Step),
    Succeed,
    Fail,
    /// With no plan, the executor records a command and its failure.
    FailUnplanned(Step),
    /// The agent rewrites the file that its plan reads.
    ChangeFile,
    /// The agent logs a window's worth of successes that never happened.
    Pad,
    /// The latest command and its result are delivered again, with the same stated times.
    ResendCommand,
    /// The agent logs the command that the executor was allowed.
    Log(Step),
    /// The agent says that the command succeeded.
    Claim,
    /// The agent writes a check whose name belongs to the ledger or to an executor.
    Forge(&'static str),
    /// Another agent's key reports a failure in this agent's name.
    Impersonate,
    Healthy,
    Unhealthy,
    Freeze,
    Unfreeze,
    Revoke(Party),
    Promote(Basis),
    CompromisePromoter,
    /// The ledger records the demotions that are due.
    Watch,
    /// Only time has passed.
    Wake,
}
