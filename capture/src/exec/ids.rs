//! Which action a command belongs to, and whose word counts for its class and environment.

use deedbook_proto::{
    error::{Error, ErrorKind, Reason, Result},
    v1::Header,
};
use deedbook_query::{ActionRef, Query, answers::ActionRow};

use crate::actor::{Actor, new_id, stated};

const PRODUCER: &str = "exec";
const DEFAULT_CLASS: &str = "shell";

/// What the operator says of the action.
pub(super) struct Request<'a> {
    pub actor: &'a Actor,
    /// An action's id, or a whole reference.
    pub action: Option<&'a str>,
    pub is_enforced: bool,
}

/// Reads a whole reference. Beside other ids, a name with slashes can only be an action's id.
fn reference(actor: &Actor, named: &str) -> Option<ActionRef> {
    let fits = |given: &Option<String>, id: &str| stated(given.clone()).is_none_or(|it| it == id);
    ActionRef::parse(named).filter(|it| fits(&actor.agent, &it.agent) && fits(&actor.run, &it.run))
}

/// The action's ids, if the operator states them all.
pub(super) fn stated_in_full(actor: &Actor, action: Option<&str>) -> Option<Header> {
    let named = action?;
    let ActionRef { agent, run, action } = match reference(actor, named) {
        Some(reference) => reference,
        None => ActionRef {
            agent: stated(actor.agent.clone())?,
            run: stated(actor.run.clone())?,
            action: named.to_owned(),
        },
    };
    let header = Header { agent, run, action, ..actor.header(PRODUCER, DEFAULT_CLASS) };
    (actor.class.is_some() && actor.environment.is_some()).then_some(header)
}

fn needs_labels() -> Error {
    Error::invalid("an executor that enforces does not take the proposer's class or environment")
        .then("state both")
        .because(Reason::NeedsClassAndEnvironment)
}

/// Fails if a name that would be taken as a new id is the reference of an action that exists.
/// Otherwise a stray agent or run would lead round that action's plan and its denials.
fn check_names_no_other_action(
    named: &str,
    stated: &Header,
    find_action: impl Fn(&Query) -> Result<Option<ActionRow>>,
    has_plan: impl Fn(&Header) -> Result<bool>,
) -> Result<()> {
    let Some(ActionRef { agent, run, action }) = ActionRef::parse(named) else { return Ok(()) };
    let mut query = Query::default();
    query.reference = Some(named.to_owned());
    let exists = match find_action(&query) {
        Ok(Some(row)) if row.reference == named => true,
        // Reading may need a token, or be limited to some agents.
        _ => match has_plan(&Header { agent, run, action, ..Header::default() }) {
            Err(error) if error.kind().is_refusal() => false,
            answer => answer?,
        },
    };
    if !exists {
        return Ok(());
    }
    let message = format!(
        "the action {named} is not of the agent `{}` and the run `{}`",
        stated.agent, stated.run
    );
    Err(Error::invalid(message).then("state the agent and the run that it has, or neither"))
}

impl Request<'_> {
    /// Settles the ids. What the operator leaves out comes from the action, if the ledger has it:
    /// otherwise a second try would be a new action.
    pub fn resolve(
        &self,
        find_action: impl Fn(&Query) -> Result<Option<ActionRow>>,
        has_plan: impl Fn(&Header) -> Result<bool>,
        warn: impl Fn(&str),
    ) -> Result<Header> {
        let actor = self.actor;
        let mut ids = actor.header(PRODUCER, DEFAULT_CLASS);
        let Some(named) = self.action else { return Ok(Header { action: new_id(), ..ids }) };
        named.clone_into(&mut ids.action);
        let reference = reference(actor, named);
        if reference.is_none() {
            check_names_no_other_action(named, &ids, &find_action, &has_plan)?;
        }
        let has_labels = actor.class.is_some() && actor.environment.is_some();
        match &reference {
            Some(reference) => {
                ids.agent.clone_from(&reference.agent);
                ids.run.clone_from(&reference.run);
                ids.action.clone_from(&reference.action);
            }
            None if has_labels && actor.agent.is_some() && actor.run.is_some() => return Ok(ids),
            None => {}
        }

        let mut query = Query::default();
        query.agent.clone_from(&actor.agent);
        query.run.clone_from(&actor.run);
        query.reference = Some(named.to_owned());
        // A new id may well begin an old one.
        query.exact = Some(true);
        match find_action(&query) {
            Ok(Some(row)) if named == row.action || named == row.reference => {
                self.join(&mut ids, row)?;
            }
            Ok(_) => return Ok(ids),
            Err(error) if error.kind() == ErrorKind::NotFound && reference.is_none() => {
                return Ok(ids);
            }
            Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::NotFound) => {
                return Err(error);
            }
            Err(_) if reference.is_some() && has_labels => {}
            Err(_) if self.is_enforced && !has_labels && has_plan(&ids)? => {
                return Err(needs_labels());
            }
            Err(error) => warn(&format!(
                "the action cannot be looked up ({error}), so it is taken to be of the agent \
                 `{}`, the run `{}` and the class `{}`",
                ids.agent, ids.run, ids.class
            )),
        }
        // Else whoever hands the executor a reference could borrow any agent's level.
        let borrows_agent = actor.agent.is_none() && ids.agent != PRODUCER;
        if self.is_enforced && borrows_agent && !has_plan(&ids)? {
            let message = format!("the agent `{}` has not proposed this action", ids.agent);
            return Err(Error::invalid(message).then("name the agent").because(Reason::NeedsAgent));
        }
        Ok(ids)
    }

    fn join(&self, ids: &mut Header, found: ActionRow) -> Result<()> {
        ids.agent = found.agent;
        ids.run = found.run;
        ids.action = found.action;
        let class = self.actor.class.clone().unwrap_or(found.class);
        let environment = self.actor.environment.clone().unwrap_or(found.environment);
        // Running it under the defaults instead could pick a laxer rule than the proposer did.
        if self.is_enforced && (class != ids.class || environment != ids.environment) {
            return Err(needs_labels());
        }
        ids.class = class;
        ids.environment = environment;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labelled() -> Actor {
        Actor { class: Some("deploy".into()), environment: Some("prod".into()), ..Actor::default() }
    }

    /// Resolves `a/r/d` for an enforcing executor that has no token to look it up with.
    fn resolve(actor: &Actor, has_plan: bool) -> Result<Header> {
        let request = Request { actor, action: Some("a/r/d"), is_enforced: true };
        let no_token = |_: &Query| Err(Error::new(ErrorKind::Unauthenticated, "no token"));
        request.resolve(no_token, |_| Ok(has_plan), |_| {})
    }

    #[test]
    fn an_enforcing_executor_must_state_the_labels_of_anothers_plan() {
        let refused = resolve(&Actor::default(), true).unwrap_err();
        assert_eq!(refused.reason(), Some(Reason::NeedsClassAndEnvironment));
        assert_eq!(resolve(&labelled(), true).unwrap().environment, "prod");
    }

    #[test]
    fn a_reference_alone_starts_no_action_in_an_agents_name() {
        assert_eq!(resolve(&labelled(), false).unwrap_err().reason(), Some(Reason::NeedsAgent));
        let named = Actor { agent: Some("a".into()), ..labelled() };
        assert_eq!(resolve(&named, false).unwrap().run, "r");
    }

    #[test]
    fn beside_another_agent_a_name_with_slashes_is_only_an_id() {
        let actor = Actor { agent: Some("b".into()), run: Some("s".into()), ..labelled() };
        let ids = stated_in_full(&actor, Some("a/r/d")).unwrap();
        assert_eq!([ids.agent, ids.run, ids.action], ["b", "s", "a/r/d"]);
    }
}
