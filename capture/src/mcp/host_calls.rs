//! Finds the action that a host's own records have for an MCP call, so that the call is one action
//! and not two.

use std::env;

use deedbook_proto::v1::{Header, Kind};
use deedbook_query::governance::Key;
use serde_json::Value;

use crate::{
    actor::{check_may_write, stated},
    import::{Memory, hooks::OpenCall},
};

/// Where a call's records go.
pub(super) enum Placement {
    /// In an action of the proxy's own.
    Own,
    /// In the host's action, whose ids these are.
    Hosts(Box<Header>),
    /// Nowhere. An enforcing hook has recorded the call, with the ledger's ruling on it.
    Recorded,
}

/// What a proxy knows of the host that started it.
pub struct HostCalls {
    key: Key,
    /// What this machine's hooks remember.
    memory: Memory,
    /// The session that Claude Code was in when it started the proxy.
    claude_session: Option<String>,
}

impl HostCalls {
    /// `key` is the proxy's own, which must be able to write in the host's action.
    pub fn new(key: Key, memory: Memory) -> Self {
        Self { key, memory, claude_session: stated(env::var("CLAUDE_CODE_SESSION_ID").ok()) }
    }

    /// Places a call by the `_meta` that it came with. `base` has the proxy's own ids.
    pub(super) fn place(&self, meta: &Value, base: &Header) -> Placement {
        let (agent, id, run) =
            match (meta["claudecode/toolUseId"].as_str(), meta["callId"].as_str()) {
                (Some(id), _) => ("claude-code", id, self.claude_session.as_deref()),
                (_, Some(id)) if meta.get("x-codex-turn-metadata").is_some() => {
                    ("codex", id, meta["threadId"].as_str())
                }
                _ => return Placement::Own,
            };
        let mut header = Header { agent: agent.into(), action: id.into(), ..base.clone() };
        // Only a hook knows of a subagent of Claude Code's, or of a session that began later.
        match OpenCall::find(&self.memory, agent, id) {
            // A second command in that action would cite none of its approvals.
            Some(open) if open.is_enforced && self.key.enrolment().local => {
                return Placement::Recorded;
            }
            Some(open) if open.is_enforced => return Placement::Own,
            Some(open) => {
                header.run = open.run;
                if header.environment.is_empty() {
                    header.environment = open.environment;
                }
            }
            None => header.run = run.unwrap_or_default().into(),
        }
        match check_may_write(&self.key, &header, Kind::Command) {
            Ok(()) => Placement::Hosts(Box::new(header)),
            Err(_) => Placement::Own,
        }
    }
}
