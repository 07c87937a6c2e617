//! Which agents a key, a token or a reader covers.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The agents that a key may write about, or that a reader may see.
///
/// Records and JSON hold it as a list of ids, in which the empty list means all agents. Only
/// [`Scope::from_list`] and [`Scope::list`] know that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub enum Scope {
    /// Every agent, including those that have yet to appear.
    All,
    /// Only these agents.
    Agents(Agents),
}

/// The ids of at least one agent. An empty list would be stored as [`Scope::All`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agents(Vec<String>);

impl Agents {
    /// The ids, in the order in which they were given.
    pub fn ids(&self) -> &[String] {
        &self.0
    }
}

impl Scope {
    /// Reads the list that a record or a command line holds.
    pub fn from_list(agents: &[String]) -> Self {
        if agents.is_empty() { Self::All } else { Self::Agents(Agents(agents.to_vec())) }
    }

    /// The list to store in a record.
    pub fn list(&self) -> Vec<String> {
        match self {
            Self::All => Vec::new(),
            Self::Agents(agents) => agents.0.clone(),
        }
    }

    /// Whether it covers every agent.
    pub fn is_all(&self) -> bool {
        *self == Self::All
    }

    /// Whether it covers this agent.
    pub fn covers(&self, agent: &str) -> bool {
        match self {
            Self::All => true,
            Self::Agents(agents) => agents.0.iter().any(|id| id == agent),
        }
    }

    /// Whether it covers every agent that `other` covers.
    pub fn contains(&self, other: &Self) -> bool {
        match other {
            Self::All => self.is_all(),
            Self::Agents(agents) => agents.0.iter().all(|id| self.covers(id)),
        }
    }
}

impl From<Vec<String>> for Scope {
    fn from(agents: Vec<String>) -> Self {
        Self::from_list(&agents)
    }
}

impl From<Scope> for Vec<String> {
    fn from(scope: Scope) -> Self {
        scope.list()
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::Agents(agents) => f.write_str(&agents.0.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(ids: &[&str]) -> Scope {
        Scope::from_list(&ids.iter().map(ToString::to_string).collect::<Vec<_>>())
    }

    #[test]
    fn it_is_stored_as_a_list_that_is_empty_for_all_agents() {
        for (scope, json) in [(Scope::All, "[]"), (scope(&["b", "a"]), r#"["b","a"]"#)] {
            assert_eq!(serde_json::to_string(&scope).unwrap(), json);
            assert_eq!(serde_json::from_str::<Scope>(json).unwrap(), scope);
        }
    }

    #[test]
    fn named_agents_never_contain_all() {
        let both = scope(&["a", "b"]);
        assert!(both.covers("a") && !both.covers("c") && !both.covers(""));
        assert!(both.contains(&scope(&["b"])) && Scope::All.contains(&both));
        assert!(!both.contains(&scope(&["b", "c"])) && !both.contains(&Scope::All));
    }
}
