//! Which agents a key, a token or a reader covers, and for a reader also whose runs.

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
    /// Only one person's runs. A list holds just the agents of it, as a name must stay erasable.
    Person {
        /// The person, as their runs name them.
        name: String,
        /// The agents whose runs those may be.
        agents: Box<Scope>,
    },
}

/// Parts a token's random digits from the name, in hex, of the one person whose runs it reads.
const PERSON_SEPARATOR: char = '.';

/// Limits a new token's secret to a person. The ledger keeps a digest of the whole, so the bearer
/// cannot change the name, and no reader of the ledger can learn it.
pub fn personal_token(secret: &str, person: &str) -> String {
    format!("{secret}{PERSON_SEPARATOR}{}", hex::encode(person.trim()))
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

    /// Narrows it to the person that a token names. `None` if it names none.
    pub(crate) fn of_person_in(self, token: &str) -> Option<Self> {
        let (_, name) = token.split_once(PERSON_SEPARATOR)?;
        let name = String::from_utf8(hex::decode(name).ok()?).ok()?;
        Some(Self::Person { name, agents: Box::new(self) })
    }

    /// The one person whose runs it covers, if it is so limited.
    pub fn person(&self) -> Option<&str> {
        match self {
            Self::Person { name, .. } => Some(name),
            Self::All | Self::Agents(_) => None,
        }
    }

    /// The agents that it is limited to, if it is.
    pub fn agents(&self) -> Option<&[String]> {
        match self {
            Self::All => None,
            Self::Agents(agents) => Some(agents.ids()),
            Self::Person { agents, .. } => agents.agents(),
        }
    }

    /// The list to store in a record.
    pub fn list(&self) -> Vec<String> {
        self.agents().unwrap_or_default().to_vec()
    }

    /// Whether it covers every run of every agent.
    pub fn is_all(&self) -> bool {
        *self == Self::All
    }

    /// Whether it covers this agent.
    pub fn covers(&self, agent: &str) -> bool {
        self.agents().is_none_or(|agents| agents.iter().any(|id| id == agent))
    }

    /// Whether it covers all that `other` covers.
    pub fn contains(&self, other: &Self) -> bool {
        let has_agents = match other.agents() {
            None => self.agents().is_none(),
            Some(agents) => agents.iter().all(|id| self.covers(id)),
        };
        has_agents && self.person().is_none_or(|name| other.person() == Some(name))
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
            Self::Person { name, agents } => write!(f, "{agents}, and only their runs for {name}"),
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
