//! The lower-case words that stand for enum values in JSON, flags and tables.

use crate::v1::{Kind, Outcome, Role, Severity, Verb};

/// An enum whose values each have a word. The zero value is `unknown` and cannot be parsed.
pub trait Word: Copy + PartialEq + 'static {
    /// Each value with its word.
    const WORDS: &'static [(Self, &'static str)];

    /// The word for this value.
    fn word(self) -> &'static str {
        Self::WORDS.iter().find(|(value, _)| *value == self).map_or("unknown", |(_, word)| word)
    }

    /// The value that a word stands for.
    fn from_word(word: &str) -> Option<Self> {
        Self::WORDS.iter().find(|(_, known)| *known == word).map(|(value, _)| *value)
    }
}

macro_rules! words {
    ($name:ident: $($value:ident $word:literal),+) => {
        impl Word for $name {
            const WORDS: &'static [(Self, &'static str)] = &[$((Self::$value, $word)),+];
        }
    };
}

words!(Kind: Run "run", Context "context", Proposal "proposal", Validation "validation",
    Approval "approval", Command "command", Result "result", Egress "egress", Health "health",
    Rollback "rollback", Incident "incident", MaskedCopy "masked-copy",
    Genesis "genesis", Key "key", Token "token",
    Policy "policy", Freeze "freeze", Level "level", Erasure "erasure", Hold "hold",
    Retention "retention", Export "export", Succession "succession", Recovery "recovery");
words!(Outcome: Started "started", Ended "ended", Pass "pass", Fail "fail", Skipped "skipped",
    Granted "granted", Denied "denied", Waived "waived", Succeeded "succeeded", Failed "failed",
    Running "running", Allowed "allowed", Healthy "healthy", Degraded "degraded",
    Unhealthy "unhealthy", Opened "opened", Closed "closed");
words!(Role: Agent "agent", Executor "executor", Sandbox "sandbox", Approver "approver",
    Monitor "monitor", Importer "importer", Issuer "issuer", Admin "admin", Ledger "ledger");
words!(Severity: Low "low", Medium "medium", High "high", Critical "critical");
words!(Verb: Read "read", Create "create", Update "update", Delete "delete",
    Execute "execute", Connect "connect");

impl Kind {
    /// The outcomes that mean something in a record of this kind.
    pub fn outcomes(self) -> &'static [Outcome] {
        use Outcome::*;
        match self {
            Self::Run => &[Started, Ended],
            Self::Validation => &[Pass, Fail, Skipped],
            Self::Approval => &[Granted, Denied, Waived],
            Self::Result => &[Succeeded, Failed, Denied, Running],
            Self::Egress => &[Allowed, Denied],
            Self::Health => &[Healthy, Degraded, Unhealthy],
            Self::Rollback => &[Succeeded, Failed],
            Self::Incident => &[Opened, Closed],
            _ => &[],
        }
    }
}
