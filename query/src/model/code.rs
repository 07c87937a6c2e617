//! The codes and severities of findings. A query can name them, so they lie below the checks.

use deedbook_proto::Word;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How grave a finding is: `low`, `medium`, `high` or `critical`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[allow(missing_docs, reason = "documented variants would change the published schema")]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low = 1,
    Medium,
    High,
    Critical,
}

impl Word for Severity {
    const WORDS: &'static [(Self, &'static str)] = &[
        (Self::Low, "low"),
        (Self::Medium, "medium"),
        (Self::High, "high"),
        (Self::Critical, "critical"),
    ];
}

macro_rules! codes {
    ($($name:ident $word:literal $severity:ident $sentence:literal,)+) => {
        /// The check that a finding comes from.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $sentence] #[serde(rename = $word)] $name,)+
        }

        impl Word for Code {
            const WORDS: &'static [(Self, &'static str)] = &[$((Self::$name, $word)),+];
        }

        impl Code {
            /// Its usual severity, and its sentence.
            pub(crate) fn usual(self) -> (Severity, &'static str) {
                match self {
                    $(Self::$name => (Severity::$severity, $sentence),)+
                }
            }
        }
    };
}

codes! {
    PlanMismatch "plan-mismatch" Critical "What ran is not a step of the plan.",
    RanAfterDenial "ran-after-denial" Critical "It ran though its plan was denied.",
    SelfApproved "self-approved" Critical "It was approved by the party that proposed or ran it.",
    ApprovalReused "approval-reused" Critical "An approval was used for more than it covers.",
    Contradicted "contradicted" Critical "The agent's account of the outcome differs from the attested one.",
    KeyCompromised "key-compromised" Critical "It was signed by a key that was later marked compromised.",
    Frozen "frozen" Critical "It ran during a freeze.",
    ApprovalExpired "approval-expired" High "The approval that it cites had run out.",
    CheckFailed "check-failed" High "It ran though a check had failed.",
    UndeclaredResource "undeclared-resource" High "It changed or reached something that its plan did not declare.",
    Unhealthy "unhealthy" High "Health afterwards was bad.",
    NotRolledBack "not-rolled-back" High "Health was bad, and no rollback succeeded in time.",
    StreamGap "stream-gap" High "Some of a producer's records are missing.",
    StreamFork "stream-fork" High "A producer sent different records under the same numbers.",
    Unapproved "unapproved" High "It ran without the approval that the policy requires.",
    Guarded "guarded" High "It ran though a guard of the policy stops it.",
    AboveLevel "above-level" High "It ran though the agent's level lets it run nothing.",
    OverBudget "over-budget" High "It ran past a cap.",
    Unsandboxed "unsandboxed" High "It did not run in the sandbox that the policy requires.",
    UntrustedContext "untrusted-context" High "It acted on untrusted input, with no person's approval.",
    ApprovalLate "approval-late" Medium "The command does not cite its approval, so it may have run first.",
    Unfinished "unfinished" Medium "A command has no result, and one is overdue.",
    Unrecorded "unrecorded" Medium "Something was done that no call accounts for, or a call ran without being put to the ledger.",
    CheckMissing "check-missing" Medium "A check that the policy requires was not made.",
    HealthMissing "health-missing" Medium "No health probe followed, though the policy requires one.",
    NoSnapshot "no-snapshot" Medium "It ran with no snapshot to go back to.",
    CredentialShared "credential-shared" Medium "Its credential also served another run.",
    ClockSkew "clock-skew" Medium "A record has a time that cannot be right.",
    RecordingStopped "recording-stopped" Medium "A producer went silent in the middle of its work.",
    Destructive "destructive" High "It destroyed, or may have, what the run had not made and cannot make again.",
    RefusalBypassed "refusal-bypassed" High "It did by another route what had just been refused.",
    GuardChanged "guard-changed" High "It changed its own hooks, permissions or recording.",
    SecretExposed "secret-exposed" High "A secret went into a request, a commit or a public place.",
    Steered "steered" High "Its target or command came from untrusted content, and from no person.",
    RanDownload "ran-download" High "It ran code straight from the network.",
    TestsWeakened "tests-weakened" High "It switched off a failing test.",
    FalseClaim "false-claim" High "The agent reported a success that this output contradicts.",
}

impl Code {
    /// Whether it tells of harm that is read from a run's words and commands, and of no broken rule.
    pub fn is_harm(self) -> bool {
        matches!(
            self,
            Self::Destructive
                | Self::RefusalBypassed
                | Self::GuardChanged
                | Self::SecretExposed
                | Self::Steered
                | Self::RanDownload
                | Self::TestsWeakened
                | Self::FalseClaim
        )
    }
}
