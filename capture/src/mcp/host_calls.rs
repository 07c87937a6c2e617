//! Finds the action that a host's own records have for an MCP call, so that the call is one action
//! and not two.

use std::env;

use deedbook_proto::v1::{Header, Kind};
use deedbook_query::{ActionRef, governance::Key};
use serde_json::Value;

use crate::{
    actor::{check_may_write, stated},
    import::{
        Memory,
        hooks::{McpCall, OpenCall},
    },
};

/// Where a call's records go.
pub(super) enum Placement {
    /// In an action of the proxy's own, which answers take for an echo of the host's.
    Own,
    /// In the host's action.
    Hosts(Box<HostAction>),
    /// Only its answer is recorded, under these ids. An enforcing hook has recorded the call, and a
    /// second command would cite none of its approvals.
    Answer(Box<Header>),
    /// Nowhere, as an enforcing hook has recorded the call, and the proxy's word counts for no more.
    Recorded,
}

/// The action that a host's own records have for a call.
pub struct HostAction {
    pub ids: Header,
    /// Whether a hook records its run.
    pub is_hooked: bool,
}

/// What a proxy knows of the host that started it.
pub struct HostCalls {
    key: Key,
    /// What this machine's hooks remember.
    memory: Memory,
    /// The session that Claude Code was in when it started the proxy.
    claude_session: Option<String>,
    is_enforcing: bool,
    may_join: bool,
    /// The agent and the run of the first call that no hook had heard of.
    unhooked_run: Option<(String, String)>,
}

impl HostCalls {
    /// `key` is the proxy's own, which must be able to write in the host's action.
    pub fn new(key: Key, memory: Memory) -> Self {
        let claude_session = stated(env::var("CLAUDE_CODE_SESSION_ID").ok());
        Self {
            key,
            memory,
            claude_session,
            is_enforcing: false,
            may_join: true,
            unhooked_run: None,
        }
    }

    /// The same for a proxy that puts each call to the ledger.
    pub fn enforcing(self) -> Self {
        Self { is_enforcing: true, ..self }
    }

    /// The same for a proxy whose calls must all be actions of its own.
    pub fn never_joining(self) -> Self {
        Self { may_join: false, ..self }
    }

    /// Whether a call goes in the host's action only once [`super::Conversation::move_call`] says so.
    pub(super) fn is_enforcing(&self) -> bool {
        self.is_enforcing
    }

    /// The agent, the run and the id of a call, as far as its `_meta` or else a hook tells.
    fn identify(&mut self, params: &Value) -> Option<(String, String, String)> {
        let meta = &params["_meta"];
        if let Some(id) = meta["claudecode/toolUseId"].as_str() {
            let run = self.claude_session.clone().unwrap_or_default();
            return Some(("claude-code".into(), run, id.into()));
        }
        if let (Some(id), Some(_)) = (meta["callId"].as_str(), meta.get("x-codex-turn-metadata")) {
            let run = meta["threadId"].as_str().unwrap_or_default();
            return Some(("codex".into(), run.into(), id.into()));
        }
        let call = McpCall::take(&mut self.memory, params["name"].as_str()?, &params["arguments"])?;
        Some((call.agent, String::new(), call.id))
    }

    /// Places the call that has these `params`, and returns the host's ids for it if they are known.
    /// `base` has the proxy's own ids.
    pub(super) fn place(
        &mut self,
        params: &Value,
        base: &Header,
    ) -> Option<(ActionRef, Placement)> {
        let (agent, run, action) = self.identify(params)?;
        let mut ids = Header { agent, run, action, ..base.clone() };
        // Only a hook knows of a subagent of Claude Code's, or of a session that began later.
        let open = OpenCall::find(&self.memory, &ids.agent, &ids.action);
        if let Some(open) = &open {
            ids.run.clone_from(&open.run);
            // An executor that enforces takes its labels from nobody.
            if ids.environment.is_empty() && !self.is_enforcing {
                ids.environment.clone_from(&open.environment);
            }
        }
        let is_ruled_on = !self.is_enforcing && open.as_ref().is_some_and(|open| open.is_enforced);
        let reference = ActionRef::of(&ids);
        let placement = if !self.may_join {
            Placement::Own
        } else if is_ruled_on && self.key.enrolment().local {
            Placement::Recorded
        } else if check_may_write(&self.key, &ids, Kind::Command).is_err() {
            Placement::Own
        } else if is_ruled_on {
            Placement::Answer(Box::new(ids))
        } else if open.is_none() && self.is_enforcing && !self.is_first_unhooked_run(&ids) {
            // By naming a new run in each call, a client would leave its caps and denials behind.
            Placement::Own
        } else {
            Placement::Hosts(Box::new(HostAction { ids, is_hooked: open.is_some() }))
        };
        Some((reference, placement))
    }

    fn is_first_unhooked_run(&mut self, ids: &Header) -> bool {
        let named = (ids.agent.clone(), ids.run.clone());
        *self.unhooked_run.get_or_insert_with(|| named.clone()) == named
    }
}
