//! What `Authorize` can object to, and the records that enforcement leaves.

use deedbook_proto::{
    Word,
    v1::{Header, Kind},
};

/// The `check` of a producer's record of a command that enforcement did not let run.
pub const ENFORCE_CHECK: &str = "enforce";

/// The label in which a permit states that an attesting executor asked for it.
pub(crate) const ASKER_GRADE_LABEL: &str = "asker-grade";

/// The label in which a refusal gives the command that was asked about.
pub(crate) const ASKED_LABEL: &str = "asked";

/// The label in which a hook's question, and then its permit, name the host's tool call.
pub const CALL_LABEL: &str = "call";

/// Starts each label in which a refusal gives the digest of a file that is not as its plan states.
pub(crate) const FILE_LABEL_PREFIX: &str = "file:";

/// The label in which a grant gives the `plan` that `pending` showed, and so accepts its files.
pub const SHOWN_LABEL: &str = "shown";

/// The code of the objection that only a guard wants a person to say yes.
pub const GUARD_ASKS: &str = "guard-asks";

const PERMIT_CHECK: &str = "authorized";
const STEP_PERMIT_PREFIX: &str = "authorized-step-";
const REFUSAL_PREFIX: &str = "refused-";

/// A reason not to let a command run now, gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Objection {
    Denied,
    PlanMismatch,
    SecretChanged,
    LikeDenied,
    GuardDenies,
    Unreconciled,
    Frozen,
    NoRule,
    AboveLevel,
    RunEnded,
    PlanOutdated,
    StepUnfinished,
    CheckFailed,
    CheckMissing,
    OverBudget,
    Unsandboxed,
    NoSnapshot,
    CredentialShared,
    ApprovalSpent,
    InputChanged,
    UntrustedContext,
    Unapproved,
    GuardAsks,
    NoPlan,
}

impl Word for Objection {
    const WORDS: &'static [(Self, &'static str)] = &[
        (Self::Denied, "denied"),
        (Self::PlanMismatch, "plan-mismatch"),
        (Self::SecretChanged, "secret-changed"),
        (Self::LikeDenied, "like-denied"),
        (Self::Unreconciled, "unreconciled"),
        (Self::GuardDenies, "guard-denies"),
        (Self::Frozen, "frozen"),
        (Self::NoRule, "no-rule"),
        (Self::AboveLevel, "above-level"),
        (Self::RunEnded, "run-ended"),
        (Self::PlanOutdated, "plan-outdated"),
        (Self::StepUnfinished, "step-unfinished"),
        (Self::CheckFailed, "check-failed"),
        (Self::CheckMissing, "check-missing"),
        (Self::OverBudget, "over-budget"),
        (Self::Unsandboxed, "unsandboxed"),
        (Self::NoSnapshot, "no-snapshot"),
        (Self::CredentialShared, "credential-shared"),
        (Self::ApprovalSpent, "approval-spent"),
        (Self::InputChanged, "input-changed"),
        (Self::UntrustedContext, "untrusted-context"),
        (Self::Unapproved, "unapproved"),
        (Self::GuardAsks, GUARD_ASKS),
        (Self::NoPlan, "no-plan"),
    ];
}

impl Objection {
    /// Whether an approval could meet it.
    pub fn is_wait(self) -> bool {
        self >= Self::ApprovalSpent
    }

    /// Whether only a new proposal could meet it.
    pub fn needs_new_plan(self) -> bool {
        matches!(self, Self::PlanOutdated | Self::SecretChanged)
    }

    /// Whether the attempt counts against the agent, although it was stopped.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Denied | Self::PlanMismatch)
    }
}

/// An answer of `Authorize`, as the ledger stores it in the `check` of a validation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answered {
    /// The command may start, at this place in its plan if it has one. Places count from 0.
    Permit { place: Option<usize> },
    /// The command was refused, with this as the gravest objection.
    Refusal(Objection),
}

impl Answered {
    /// Reads the answer that a header states. It means something only if the ledger signed it.
    pub fn stated_by(header: &Header) -> Option<Self> {
        if header.kind() != Kind::Validation {
            return None;
        }
        if let Some(code) = header.check.strip_prefix(REFUSAL_PREFIX) {
            return Objection::from_word(code).map(Self::Refusal);
        }
        if let Some(number) = header.check.strip_prefix(STEP_PERMIT_PREFIX) {
            let place = number.parse::<usize>().ok()?.checked_sub(1)?;
            return Some(Self::Permit { place: Some(place) });
        }
        (header.check == PERMIT_CHECK).then_some(Self::Permit { place: None })
    }

    /// The `check` that states this answer.
    pub fn check(self) -> String {
        match self {
            Self::Permit { place: None } => PERMIT_CHECK.to_owned(),
            Self::Permit { place: Some(place) } => format!("{STEP_PERMIT_PREFIX}{}", place + 1),
            Self::Refusal(objection) => format!("{REFUSAL_PREFIX}{}", objection.word()),
        }
    }
}
