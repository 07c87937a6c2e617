//! Whose a run is, where it ran, and how it was recorded.

use deedbook_proto::v1::{Details, Header, Kind, details::Body};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::non_empty;

/// The label in which a run's record names its machine.
pub const MACHINE_LABEL: &str = "machine";
/// The label in which a run's record names its repository.
pub const REPOSITORY_LABEL: &str = "repository";
/// The label in which a run's record names the branch that it began on.
pub const BRANCH_LABEL: &str = "branch";

/// The `check` of a hook's record that it put a call to the ledger, which allowed it.
pub const ASKED_CHECK: &str = "ledger-asked";

/// What the hooks that record a run do. The `check` of the run's start says so, and outlasts an erasure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recording {
    /// They only record.
    Watching,
    /// They put each call to the ledger first.
    Enforcing,
}

impl Recording {
    /// The `check` that states it.
    pub fn check(self) -> &'static str {
        match self {
            Self::Watching => "hook",
            Self::Enforcing => "enforcing-hook",
        }
    }

    /// What a run's record states. `None` if no hook made it.
    pub(crate) fn stated_by(header: &Header) -> Option<Self> {
        let is_stated = |it: &Self| header.kind() == Kind::Run && header.check == it.check();
        [Self::Watching, Self::Enforcing].into_iter().find(is_stated)
    }
}

/// Whose a run is, and where it ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Origin {
    /// The person that the agent acts for.
    pub person: Option<String>,
    /// The machine that it ran on.
    pub machine: Option<String>,
    /// The repository that it worked in, such as `github.com/acme/shop`.
    pub repository: Option<String>,
    /// The branch that it began on.
    pub branch: Option<String>,
}

impl Origin {
    /// What one of a run's records says.
    pub(crate) fn stated_by(mut details: Details) -> Self {
        let mut label = |name| details.labels.remove(name).and_then(non_empty);
        Self {
            machine: label(MACHINE_LABEL),
            repository: label(REPOSITORY_LABEL).as_deref().map(repository_name),
            branch: label(BRANCH_LABEL),
            person: match details.body {
                Some(Body::Run(run)) => non_empty(run.on_behalf_of),
                _ => None,
            },
        }
    }

    /// Takes from `other` what is not known yet.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            person: self.person.or(other.person),
            machine: self.machine.or(other.machine),
            repository: self.repository.or(other.repository),
            branch: self.branch.or(other.branch),
        }
    }

    /// Whether it has all that `wanted` states. A repository may be named by the end of its path.
    pub(crate) fn matches(&self, wanted: &Self) -> bool {
        let has =
            |own: &Option<String>, wanted: &Option<String>, is_same: fn(&str, &str) -> bool| {
                wanted
                    .as_ref()
                    .is_none_or(|wanted| own.as_ref().is_some_and(|own| is_same(own, wanted)))
            };
        has(&self.person, &wanted.person, is_same_name)
            && has(&self.machine, &wanted.machine, is_same_name)
            && has(&self.branch, &wanted.branch, |own, wanted| own == wanted)
            && has(&self.repository, &wanted.repository, |own, wanted| {
                own.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
            })
    }
}

/// Whether two names are the same but for their letter case and the space around them.
pub(crate) fn is_same_name(a: &str, b: &str) -> bool {
    a.trim().to_lowercase() == b.trim().to_lowercase()
}

/// Names a repository the same way by whichever URL it was cloned, and without any credential.
pub fn repository_name(url: &str) -> String {
    let url = url.trim();
    let (authority, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
        // The short form of SSH, such as `git@host:path`.
        None => match url.split_once(':').filter(|(host, _)| host.len() > 1 && !host.contains('/'))
        {
            Some(parts) => parts,
            None => return without_git_suffix(url).to_owned(),
        },
    };
    let host = authority.rsplit('@').next().unwrap_or_default();
    let host = host.split(':').next().unwrap_or_default().to_lowercase();
    format!("{host}/{}", without_git_suffix(path.trim_start_matches('/')))
}

fn without_git_suffix(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_has_one_name_however_it_was_cloned() {
        for url in [
            "git@GitHub.com:acme/shop.git",
            "ssh://git@github.com:22/acme/shop",
            "https://ada:secret@github.com/acme/shop.git/",
            "github.com/acme/shop",
        ] {
            assert_eq!(repository_name(url), "github.com/acme/shop");
        }
        for url in ["/srv/shop.git", "file:///srv/shop.git", "/srv/shop/.git", "/srv/shop"] {
            assert_eq!(repository_name(url), "/srv/shop");
        }
    }
}
