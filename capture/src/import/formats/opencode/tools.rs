//! What OpenCode's tool calls and their states mean. A command that exits with an error is still
//! `completed`.

use deedbook_proto::v1::{Outcome, Verb};
use serde_json::Value;

use crate::import::{
    call::{Account, Call},
    ending::{Decision, Ending},
    json::{integer, plain, text, words},
    patch,
};

/// No person reads a prompt and answers it sooner.
const PERSONS_DELAY_MS_MIN: u64 = 500;

pub(in crate::import) fn call(id: &str, tool: &str, input: &Value) -> Call {
    let mut call = match tool {
        "list" => Call::of_class(id, tool, "search", input),
        "codesearch" => Call::of_class(id, tool, "web", input),
        "subagent" => Call::of_class(id, tool, "subagent", input),
        "apply_patch" | "plan_enter" | "plan_exit" => Call::new(id, tool, input),
        // A server's tool is named `<server>_<tool>`, and nothing else marks it.
        _ if tool.contains('_') => Call::of_class(id, tool, "mcp", input),
        _ => Call::new(id, tool, input),
    };
    call.account = Account::Full;
    if call.class == "edit" && call.resources.is_empty() {
        call.resources = patch::files(text(input, "patchText"));
    }
    call
}

/// Adds the yes that the plugin saw at OpenCode's prompt. OpenCode does not say who gave it, but
/// its automatic mode answers at once, and only ever for one call.
pub(in crate::import) fn with_grant(ending: Ending, permission: &Value) -> Ending {
    let reply = text(permission, "reply");
    if ending.outcome == Outcome::Denied || !matches!(reply, "once" | "always") {
        return ending;
    }
    let is_at_once =
        integer(&permission["waited_ms"]).is_some_and(|ms: u64| ms < PERSONS_DELAY_MS_MIN);
    let decision = if permission["by_saved_rule"] == true {
        Decision::automatic(Outcome::Waived, "by a rule that was saved for another call")
    } else if reply == "once" && (is_at_once || permission["is_automatic_mode"] == true) {
        Decision::automatic(Outcome::Granted, "by OpenCode's automatic mode, or a plugin")
    } else {
        Decision::by_person(Outcome::Granted, &format!("{reply}, at the host's prompt"))
    };
    Ending { decision: Some(decision), ..ending }
}

/// How the call ended, if it has.
pub(in crate::import) fn ending(class: &str, state: &Value) -> Option<Ending> {
    let metadata = &state["metadata"];
    let error = plain(state["error"].get("message").unwrap_or(&state["error"]));
    let said = [plain(&state["output"]), words(&state["content"]), error];
    let output =
        said.iter().filter(|text| !text.is_empty()).cloned().collect::<Vec<_>>().join("\n");
    let is_error = match text(state, "status") {
        "completed" => false,
        "error" => true,
        _ => return None,
    };
    let exit = metadata.get("exit").filter(|_| class == "shell");
    let ending = match exit.and_then(integer) {
        _ if is_error && output.starts_with("The user rejected permission") => {
            Ending::refused(Decision::by_person(Outcome::Denied, ""), output)
        }
        _ if is_error && output.starts_with("The user has specified a rule") => {
            Ending::refused(Decision::automatic(Outcome::Denied, "a permission rule"), output)
        }
        Some(code) if code != 0 || !is_error => Ending::exited(code, output),
        // A command that was killed, as at its time limit, has null for its code.
        _ if is_error || exit.is_some_and(Value::is_null) => Ending::flagged(true, output),
        _ if class == "shell" => Ending::new(Outcome::Unspecified, output),
        _ => Ending::flagged(false, output),
    };
    let verb = (class == "edit" && metadata["exists"] == false).then_some(Verb::Create);
    let labels = vec![("subagent", text(metadata, "sessionId").to_owned())];
    Some(Ending { verb, labels, ..ending })
}
