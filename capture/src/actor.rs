//! Who acts, and whether a key may record that.

use deedbook_proto::{
    FORMAT_VERSION,
    error::{Error, Result},
    v1::{Header, Kind},
};
use deedbook_query::governance::Key;
use deedbook_sdk::redact::Redactor;

/// Who acts, and where, as far as the operator says. The key and the defaults give the rest.
#[derive(Clone, Debug, Default)]
pub struct Actor {
    /// The agent that acts.
    pub agent: Option<String>,
    /// The run that this belongs to.
    pub run: Option<String>,
    /// The class of action, such as `deploy`.
    pub class: Option<String>,
    /// Where it acts, such as `prod`.
    pub environment: Option<String>,
    /// The model and version that decided on it.
    pub model: Option<String>,
}

impl Actor {
    /// Fills in the agent and the run that a key is limited to, where none is named.
    pub(crate) fn limited_by(&self, key: &Key) -> Self {
        let enrolment = key.enrolment();
        let only_agent = match &enrolment.agents[..] {
            [only] => Some(only.clone()),
            _ => None,
        };
        Self {
            agent: stated(self.agent.clone()).or(only_agent),
            run: stated(self.run.clone()).or(stated(Some(enrolment.run.clone()))),
            ..self.clone()
        }
    }

    /// Makes the ids that every record has. `producer` names the agent and a new run by default.
    pub(crate) fn header(&self, producer: &str, default_class: &str) -> Header {
        Header {
            agent: stated(self.agent.clone()).unwrap_or_else(|| producer.to_owned()),
            run: stated(self.run.clone()).unwrap_or_else(|| format!("{producer}-{}", new_id())),
            class: self.class.clone().unwrap_or_else(|| default_class.to_owned()),
            environment: self.environment.clone().unwrap_or_default(),
            model_epoch: self.model.clone().unwrap_or_default(),
            ..Header::default()
        }
    }
}

/// An empty id, as from a variable that is set to nothing, names nothing.
pub(crate) fn stated(id: Option<String>) -> Option<String> {
    id.filter(|id| !id.is_empty())
}

pub(crate) fn new_id() -> String {
    hex::encode(rand::random::<[u8; 6]>())
}

/// Checks the ids of a record of this kind, and returns its header as it would be stored.
pub(crate) fn check_ids(base: &Header, kind: Kind) -> Result<Header> {
    let mut header = Header { version: FORMAT_VERSION, kind: kind.into(), ..base.clone() };
    Redactor::of_process()?.header(&mut header);
    header.check().map(|()| header).map_err(Error::invalid_from)
}

/// Refuses now what the ledger would refuse only after the command has run.
pub(crate) fn check_may_write(key: &Key, base: &Header, kind: Kind) -> Result<()> {
    Ok(key.may_write(&check_ids(base, kind)?)?)
}

#[cfg(test)]
mod tests {
    use deedbook_proto::{
        LedgerId,
        v1::{Enrolment, Role},
    };
    use deedbook_sdk::keys::Identity;

    use super::*;

    fn key(agents: &[&str]) -> Key {
        let enrolment = Identity::generate(LedgerId([1; 32]), "ci").enrolment(Role::Executor);
        let agents = agents.iter().map(|agent| agent.to_string()).collect();
        Key::new(Enrolment { agents, ..enrolment }).unwrap()
    }

    #[test]
    fn a_key_names_the_agent_only_if_it_has_one_and_nobody_else_does() {
        let agent = |named: &str, agents| {
            let actor = Actor { agent: Some(named.into()), ..Actor::default() };
            actor.limited_by(&key(agents)).header("exec", "shell").agent
        };
        assert_eq!(agent("", &["deployer"]), "deployer");
        assert_eq!(agent("", &["deployer", "tester"]), "exec");
        assert_eq!(agent("tester", &["deployer"]), "tester");
    }
}
