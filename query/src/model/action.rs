//! What names an action, and how it ended.

use std::fmt;

use deedbook_proto::{Word, v1::Header};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Names an action. It is written `agent/run/action`, with `/` and `%` in the ids escaped.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ActionRef {
    /// The agent's id.
    pub agent: String,
    /// The run's id.
    pub run: String,
    /// The action's id within its run.
    pub action: String,
}

impl ActionRef {
    /// The action that a record belongs to.
    pub fn of(header: &Header) -> Self {
        Self { agent: header.agent.clone(), run: header.run.clone(), action: header.action.clone() }
    }

    pub(crate) fn shares_run(&self, header: &Header) -> bool {
        self.run == header.run && self.agent == header.agent
    }

    pub(crate) fn names(&self, header: &Header) -> bool {
        self.action == header.action && self.run == header.run && self.agent == header.agent
    }

    /// Reads the written form.
    pub fn parse(text: &str) -> Option<Self> {
        let mut ids =
            text.split('/').map(|id| Some(percent_decode_str(id).decode_utf8().ok()?.into_owned()));
        let parsed = Self { agent: ids.next()??, run: ids.next()??, action: ids.next()?? };
        ids.next().is_none().then_some(parsed)
    }

    /// Appends the written form of the action that `header` belongs to.
    pub(crate) fn write(header: &Header, text: &mut String) {
        write_ids([&header.agent, &header.run, &header.action], text);
    }
}

fn write_ids(ids: [&str; 3], text: &mut String) {
    for (position, id) in ids.into_iter().enumerate() {
        if position > 0 {
            text.push('/');
        }
        if id.bytes().any(|byte| byte == b'%' || byte == b'/') {
            text.push_str(&id.replace('%', "%25").replace('/', "%2F"))
        } else {
            text.push_str(id)
        }
    }
}

impl fmt::Display for ActionRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        write_ids([&self.agent, &self.run, &self.action], &mut text);
        f.write_str(&text)
    }
}

/// How an action ended: it `succeeded`, `failed` or was `denied`, or that is `unknown`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "a doc comment on a plain value changes the published schema")]
pub enum Status {
    Succeeded,
    Failed,
    Denied,
    /// No result says how it ended.
    Unknown,
}

impl Word for Status {
    const WORDS: &'static [(Self, &'static str)] = &[
        (Self::Succeeded, "succeeded"),
        (Self::Failed, "failed"),
        (Self::Denied, "denied"),
        (Self::Unknown, "unknown"),
    ];
}
