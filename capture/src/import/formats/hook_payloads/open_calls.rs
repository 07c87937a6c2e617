//! What hooks remember of the calls that have started, for each other and for the MCP proxy.

use deedbook_query::marks::HOSTS_OWN_ARGUMENT;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::import::{call::Call, event, memory::Memory};

/// How many calls with the same arguments can be told apart while they run.
const ALIKE_MAX: usize = 16;

/// What is remembered of a call from its start to its end.
#[derive(Serialize, Deserialize)]
pub(crate) struct OpenCall {
    pub run: String,
    pub environment: String,
    pub is_enforced: bool,
    /// The folder in which it starts.
    pub(super) cwd: String,
    /// A digest of what it was asked to do.
    pub(super) deed: String,
}

impl OpenCall {
    /// Finds a call that a hook has heard start, and not yet end.
    pub fn find(memory: &Memory, agent: &str, id: &str) -> Option<Self> {
        serde_json::from_str(&memory.read(&["call", agent, id])?).ok()
    }
}

/// A call of an MCP tool, by which a proxy finds it if the host does not name it to the server.
#[derive(Serialize, Deserialize)]
pub(crate) struct McpCall {
    pub agent: String,
    pub id: String,
    /// The host's name for the tool, which ends in the server's.
    tool: String,
}

fn spelled(arguments: &Value) -> String {
    let mut fields = arguments.as_object().cloned().unwrap_or_default();
    fields.remove(HOSTS_OWN_ARGUMENT);
    let mut arguments = Value::from(fields);
    arguments.sort_all_objects();
    arguments.to_string()
}

/// Hosts put `_` in place of a name's other characters.
fn letters(tool: &str) -> String {
    tool.chars().filter(char::is_ascii_alphanumeric).collect()
}

impl McpCall {
    /// The note under this key, unless its call has ended.
    fn read(memory: &Memory, key: &[&str]) -> Option<Self> {
        let call: Self = serde_json::from_str(&memory.read(key)?).ok()?;
        OpenCall::find(memory, &call.agent, &call.id).map(|_| call)
    }

    pub(super) fn note(memory: &mut Memory, agent: &str, call: &Call) {
        let arguments = spelled(&call.arguments);
        let mut places = (0..ALIKE_MAX).map(|place| place.to_string());
        let free = places.find(|place| Self::read(memory, &["mcp", &arguments, place]).is_none());
        let call =
            Self { agent: agent.to_owned(), id: event::id(&call.id), tool: call.tool.clone() };
        if let (Some(place), Ok(note)) = (free, serde_json::to_string(&call)) {
            memory.write(&["mcp", &arguments, &place], &note);
        }
    }

    /// Finds the latest such call that a hook has heard start, and that no proxy has taken yet. An
    /// earlier one may be one that the person refused, of which no hook hears.
    pub fn take(memory: &mut Memory, tool: &str, arguments: &Value) -> Option<Self> {
        let arguments = spelled(arguments);
        (0..ALIKE_MAX).rev().find_map(|place| {
            let key = ["mcp", &arguments, &place.to_string()];
            let call = Self::read(memory, &key)?;
            let is_it = letters(&call.tool).ends_with(&letters(tool));
            (is_it && memory.take(&key).is_some()).then_some(call)
        })
    }
}
