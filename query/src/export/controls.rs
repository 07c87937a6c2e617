//! The controls that a report gives evidence for, and what counts toward each.
//! The wording of `asks` is a summary: the standards' own texts are what an audit applies.

use Sign::*;

use crate::model::code::Code;

macro_rules! signs {
    ($($name:ident $sentence:literal,)+) => {
        /// Something that a report counts.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(super) enum Sign {
            $($name,)+
            Found(Code),
        }

        impl Sign {
            /// None for a finding, which has its own.
            pub fn sentence(self) -> Option<&'static str> {
                match self {
                    $($name => Some($sentence),)+
                    Found(_) => None,
                }
            }
        }
    };
}

signs! {
    Action "Actions recorded",
    Ran "Actions that ran",
    Approved "Ran under an independent approval or waiver",
    ApprovedByPerson "Ran under a person's approval",
    Tested "Ran with a check that passed",
    Probed "Ran, with a health probe recorded",
    Refused "Actions that were denied",
    Attested "Actions attested by a party other than the agent",
    AnyFinding "Findings raised by the ledger's checks",
    GraveFinding "Actions with a high or critical finding",
    Incident "Incidents",
    ClosedIncident "Incidents closed",
    Undone "Actions rolled back",
    PolicyChange "Changes of the policy",
    KeyChange "Changes of keys",
    Promotion "Promotions",
    Demotion "Demotions",
    Freeze "Freezes ordered, in the whole ledger",
    Record "Signed records behind these actions",
    Erasure "Erasures on record, in the whole ledger",
    Hold "Holds placed, in the whole ledger",
    Export "Earlier exports on record, in the whole ledger",
    Cosigned "Witnesses' signatures on checkpoints",
    OpenIncident "Incidents still open",
    FailedRollback "Actions with a rollback that failed",
    Override "Promotions made though the gate did not pass",
    ShortRetention "The retention setting lets content go before 183 days",
    Overdue "Records with content past the maximum retention and under no hold, in the whole ledger",
    ErasedEarly "Actions under 183 days old with content erased",
    LostHistory "The ledger declared part of its history lost",
    LeftOut "Actions in the period that the filter left out",
    NoRule "Actions in the period that no rule of the policy covers",
    NoPlan "Ran with no plan on record",
    NoApproval "Ran with no independent approval of what ran",
    NoPersonsApproval "Ran with no person's approval of what ran",
    NoCheck "Ran with no passed check on record",
    NoProbe "Ran with no health probe on record",
    NoResult "Ran with no outcome on record",
    NoOwner "Actions whose run names neither an owner nor a person acted for",
    NoModel "Actions whose model is not named",
    NoPlace "Actions that name no environment",
    Claimed "Actions known only on the agent's own word",
    Imported "Actions imported from logs that nobody signed at the time",
    Erased "Actions with content erased",
    Opaque "Actions with a command whose effects could not be read in full",
    Unreviewed "Actions with a high or critical finding, and no incident to show a review",
    NoSeverity "Incidents with no severity",
    NoResolution "Incidents closed with no account of how",
    NoPolicy "No policy is set, so nothing says which approvals, checks or probes were required",
    NoRetention "No retention period was chosen, so the default minimum of 183 days applies",
    Young "The ledger is under 183 days old, so it cannot yet show six months of keeping",
    NoWitness "No witness has cosigned, so only a checkpoint kept elsewhere shows a rewrite by the operator",
    Scoped "The token is limited to some agents, so policies, keys, retention, holds, freezes and erasures are not shown",
}

pub(super) struct Mapping {
    pub framework: &'static str,
    pub id: &'static str,
    pub title: &'static str,
    pub asks: &'static str,
    pub population: &'static [Sign],
    pub exceptions: &'static [Sign],
    pub gaps: &'static [Sign],
    pub beyond: &'static str,
}

/// A count, with the first of the things counted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Observation {
    /// What is counted.
    pub sentence: String,
    /// How many there are.
    pub count: u64,
    /// The names of the first few.
    pub examples: Vec<String>,
}

/// The evidence for one control.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Control {
    /// The standard or law that sets the control.
    pub framework: &'static str,
    /// The control's number there.
    pub id: &'static str,
    /// Its title.
    pub title: &'static str,
    /// A summary of what it asks for.
    pub asks: &'static str,
    /// The first is the whole population, and the others are parts of it or stand beside it.
    pub population: Vec<Observation>,
    /// What goes against it.
    pub exceptions: Vec<Observation>,
    /// What the records leave unshown.
    pub gaps: Vec<Observation>,
    /// What the control also needs, and no ledger shows.
    pub beyond: &'static str,
}

const GAP: Sign = Found(Code::StreamGap);
const FORK: Sign = Found(Code::StreamFork);
const STOPPED: Sign = Found(Code::RecordingStopped);
const COMPROMISE: Sign = Found(Code::KeyCompromised);

const fn keeping(framework: &'static str, id: &'static str, title: &'static str) -> Mapping {
    Mapping {
        framework,
        id,
        title,
        asks: "",
        population: &[Action, Record, Erasure, Hold],
        exceptions: &[ShortRetention, Overdue, ErasedEarly, LostHistory],
        gaps: &[Erased, NoRetention, Young, Scoped],
        beyond: "Whether the period suits the system's purpose and other law, and how backups are kept.",
    }
}

pub(super) const MAPPINGS: [Mapping; 14] = [
    Mapping {
        framework: "SOC 2",
        id: "CC8.1",
        title: "Change management",
        asks: "Changes to infrastructure, data and software are authorised, documented, tested and approved.",
        population: &[Ran, Approved, Tested, Refused, PolicyChange, KeyChange, Promotion],
        exceptions: &[
            Found(Code::PlanMismatch),
            Found(Code::RanAfterDenial),
            Found(Code::SelfApproved),
            Found(Code::Unapproved),
            Found(Code::ApprovalLate),
            Found(Code::ApprovalExpired),
            Found(Code::ApprovalReused),
            Found(Code::CheckFailed),
            Found(Code::CheckMissing),
            Found(Code::UndeclaredResource),
            Found(Code::Frozen),
            Found(Code::AboveLevel),
            Found(Code::Guarded),
            Found(Code::Unrecorded),
            Found(Code::ClockSkew),
        ],
        gaps: &[
            LeftOut, NoRule, NoPlan, NoApproval, NoCheck, NoResult, Claimed, Imported, Erased,
            NoPolicy, Scoped, GAP,
        ],
        beyond: "Changes made by people or by agents that do not record here, and how changes were designed.",
    },
    Mapping {
        framework: "SOC 2",
        id: "CC7.2",
        title: "Monitoring for anomalies",
        asks: "Components are watched for signs of malice or error, and anomalies are analysed.",
        population: &[Ran, Probed, AnyFinding],
        exceptions: &[
            Found(Code::HealthMissing),
            Found(Code::Unhealthy),
            Found(Code::Contradicted),
            Found(Code::Unfinished),
            Found(Code::OverBudget),
            Found(Code::Unsandboxed),
            Found(Code::CredentialShared),
            Found(Code::UntrustedContext),
            Found(Code::Destructive),
            Found(Code::SecretExposed),
            Found(Code::Steered),
            Found(Code::RanDownload),
            Found(Code::TestsWeakened),
            Found(Code::FalseClaim),
        ],
        gaps: &[NoProbe, Opaque, NoPolicy, GAP, FORK],
        beyond: "Monitoring of everything but these agents, and who reads the findings.",
    },
    Mapping {
        framework: "SOC 2",
        id: "CC7.3",
        title: "Evaluating security events",
        asks: "Security events are assessed to decide whether they are incidents, and acted on if so.",
        population: &[GraveFinding, Incident],
        exceptions: &[OpenIncident],
        gaps: &[Unreviewed, NoSeverity],
        beyond: "Reviews that were held elsewhere, or that ended in no incident.",
    },
    Mapping {
        framework: "SOC 2",
        id: "CC7.4",
        title: "Responding to incidents",
        asks: "A defined programme is followed to understand, contain, fix and communicate incidents.",
        population: &[Incident, ClosedIncident, Demotion, Freeze],
        exceptions: &[OpenIncident],
        gaps: &[NoSeverity, NoResolution, Scoped],
        beyond: "The response plan, its roles, and what was communicated to whom.",
    },
    Mapping {
        framework: "SOC 2",
        id: "CC7.5",
        title: "Recovering from incidents",
        asks: "Activities to recover from incidents are identified, developed and carried out.",
        population: &[Incident, ClosedIncident, Undone],
        exceptions: &[Found(Code::NotRolledBack), Found(Code::NoSnapshot), FailedRollback],
        gaps: &[NoResolution, NoProbe],
        beyond: "Root-cause analysis, and tests of the recovery plan.",
    },
    Mapping {
        framework: "EU AI Act",
        id: "Article 12",
        title: "Record-keeping",
        asks: "A high-risk system can log events automatically over its lifetime, enough to spot risk and to monitor its operation.",
        population: &[Action, Record, AnyFinding],
        exceptions: &[GAP, FORK, STOPPED, Found(Code::Unfinished), LostHistory],
        gaps: &[NoResult, NoModel, Imported, Erased],
        beyond: "Whether the system is high-risk, and the further logs that biometric identification needs.",
    },
    Mapping {
        framework: "EU AI Act",
        id: "Article 14",
        title: "Human oversight",
        asks: "People can oversee the system in use, in proportion to its risk and autonomy, and can override or stop it.",
        population: &[Ran, ApprovedByPerson, Refused, Undone, Promotion, Demotion, Freeze],
        exceptions: &[
            Found(Code::RanAfterDenial),
            Found(Code::PlanMismatch),
            Found(Code::SelfApproved),
            Found(Code::Unapproved),
            Found(Code::Frozen),
            Found(Code::AboveLevel),
            Found(Code::Guarded),
            Found(Code::UntrustedContext),
            Found(Code::RefusalBypassed),
            Found(Code::GuardChanged),
            Override,
        ],
        gaps: &[NoPersonsApproval, NoPlan, NoOwner, NoPolicy, Scoped],
        beyond: "Whether the overseers understood the system and resisted relying on it too much.",
    },
    Mapping {
        asks: "A provider keeps the logs under its control for a fitting period of at least six months.",
        ..keeping("EU AI Act", "Article 19", "Logs kept by providers")
    },
    Mapping {
        asks: "A deployer keeps the logs under its control for a fitting period of at least six months.",
        ..keeping("EU AI Act", "Article 26(6)", "Logs kept by deployers")
    },
    Mapping {
        framework: "ISO/IEC 42001",
        id: "A.6.2.8",
        title: "Recording of event logs",
        asks: "The organisation decides in which phases an AI system logs events, and logs at least while it is in use.",
        population: &[Action, Record],
        exceptions: &[GAP, STOPPED, Found(Code::Unfinished), LostHistory],
        gaps: &[NoResult, NoModel, Imported],
        beyond: "The decision on which phases to log, and any use that was never recorded.",
    },
    Mapping {
        framework: "NIST SP 800-53",
        id: "AU-3",
        title: "Content of audit records",
        asks: "Records establish what happened, when and where, its source and outcome, and who was involved.",
        population: &[Action, Record],
        exceptions: &[Found(Code::Unfinished), Found(Code::Contradicted), Found(Code::ClockSkew)],
        gaps: &[NoResult, NoPlace, NoOwner, Opaque, Erased],
        beyond: "Whether the producers' clocks were right to the hour.",
    },
    Mapping {
        framework: "NIST SP 800-53",
        id: "AU-9",
        title: "Protection of audit information",
        asks: "Audit information and tools are protected from unauthorised access, change and deletion.",
        population: &[Record, Cosigned, Erasure, Export],
        exceptions: &[GAP, FORK, COMPROMISE, LostHistory],
        gaps: &[NoWitness, Scoped],
        beyond: "Who can reach the ledger's machine and keys, and who is alerted to tampering. This report does not rerun `deedbook verify`.",
    },
    Mapping {
        framework: "NIST SP 800-53",
        id: "AU-10",
        title: "Non-repudiation",
        asks: "There is evidence, which cannot be denied, that a person or a process acting for one did an action.",
        population: &[Action, Attested, ApprovedByPerson],
        exceptions: &[COMPROMISE, FORK, Found(Code::Contradicted), Found(Code::CredentialShared)],
        gaps: &[Claimed, Imported, NoOwner, NoWitness],
        beyond: "That each key was held only by the party it was enrolled for.",
    },
    Mapping {
        asks: "Records are kept for a period that the organisation sets, to support later investigation. Here that is taken as 183 days.",
        ..keeping("NIST SP 800-53", "AU-11", "Audit record retention")
    },
];
