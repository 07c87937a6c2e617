//! The parameters of questions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    error::QueryError,
    model::{
        code::{Code, Severity},
        level::Level,
        origin::{Origin, repository_name},
        policy::Policy,
    },
};

/// The parameters of every question, named as in the HTTP API. A question refuses those that are
/// not among its [`PARAMETERS`](crate::Question::PARAMETERS).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Query {
    /// Only this agent.
    pub agent: Option<String>,
    /// Only this run, by its id or an unambiguous prefix of it.
    pub run: Option<String>,
    /// Only this class of action.
    pub class: Option<String>,
    /// Only this environment.
    pub environment: Option<String>,
    /// Only the runs for this person, in any letter case.
    pub person: Option<String>,
    /// Only the runs on this machine.
    pub machine: Option<String>,
    /// Only the runs in this repository, by its URL or the end of its path.
    pub repository: Option<String>,
    /// Only the runs that began on this branch.
    pub branch: Option<String>,
    /// Take `run` and `ref` as whole ids, and never as prefixes.
    pub exact: Option<bool>,
    /// RFC 3339, a date, or a span before now such as `2h`.
    pub since: Option<String>,
    /// Up to this time, exclusive.
    pub until: Option<String>,
    /// A path, URI or glob, which stands for what it matches and all below that.
    pub resource: Option<String>,
    /// An action's reference, or an unambiguous action id or prefix of one.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// For `why`, in place of `ref`: a git commit's id, or its first 7 digits or more.
    pub commit: Option<String>,
    /// Only actions with a command that could not be read in full.
    pub opaque: Option<bool>,
    /// For `who` and `touched`: only this verb, such as `delete`.
    pub verb: Option<String>,
    /// For `who`: list only what may have reached it without naming it.
    pub indirect: Option<bool>,
    /// For `search`: what to look for, in any letter case.
    pub text: Option<String>,
    /// For `findings`: only this code.
    pub code: Option<Code>,
    /// For `findings`: only this severity or worse.
    pub severity: Option<Severity>,
    /// For `impact`: a path or URI whose readers are wanted.
    pub source: Option<String>,
    /// For `incidents` and `report`: an incident's id.
    pub incident: Option<String>,
    /// For `tail` and `findings`: the first record's index. For `gate/replay`: the level change's.
    pub index: Option<u64>,
    /// For `tail`: start this many records before the end.
    pub last: Option<usize>,
    /// For `gate/check`: the level asked for. Without it, the next one up.
    pub to: Option<Level>,
    /// For `findings` and the gates: a policy's text, to try in place of the ledger's.
    pub policy: Option<String>,
    /// The `next` of the page before, asked with the same other parameters.
    pub cursor: Option<String>,
    /// The most rows in this page. Without it there is one page.
    pub limit: Option<usize>,
}

impl Query {
    /// What it asks of a run's origin.
    pub(crate) fn origin(&self) -> Origin {
        Origin {
            person: self.person.clone(),
            machine: self.machine.clone(),
            repository: self.repository.as_deref().map(repository_name),
            branch: self.branch.clone(),
        }
    }

    /// Whether its ids may be prefixes.
    pub(crate) fn takes_prefixes(&self) -> bool {
        self.exact != Some(true)
    }

    /// The policy to try, if one is given.
    pub(crate) fn trial_policy(&self) -> Result<Option<Policy>, QueryError> {
        let parsed = self.policy.as_deref().map(Policy::parse).transpose();
        parsed.map_err(|error| QueryError::BadQuery(format!("the policy, {error}")))
    }
}

/// A parameter that a question cannot do without.
pub(crate) fn required<'a>(value: &'a Option<String>, need: &str) -> Result<&'a str, QueryError> {
    value.as_deref().filter(|it| !it.is_empty()).ok_or_else(|| QueryError::BadQuery(need.into()))
}
