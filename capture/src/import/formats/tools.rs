//! What several formats need to read their tool calls.

use deedbook_proto::v1::Verb;
use serde_json::Value;

use crate::import::call::Call;

/// Reads a call of a tool that creates or deletes the file it names.
pub(super) fn file_call(id: &str, tool: &str, verb: Verb, input: &Value) -> Call {
    let mut call = Call::of_class(id, tool, "edit", input);
    for (_, assumed) in &mut call.resources {
        *assumed = verb;
    }
    call
}

/// What every format calls a tool of an MCP server.
pub(super) fn mcp_name(server: &str, tool: &str) -> String {
    format!("mcp__{server}__{tool}")
}
