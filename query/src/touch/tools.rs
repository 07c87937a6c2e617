//! Which tool calls have effects that their records do not show.

use deedbook_proto::v1::Step;

/// Classes of call that change nothing themselves. A subagent's calls are actions of their own.
const HARMLESS_CLASSES: [&str; 4] = ["read", "search", "web", "subagent"];

/// Agents' tools that only plan, ask, wait or look, in lower case.
const HARMLESS_TOOLS: &str = "agentoutputtool askuserquestion bashoutput clarify cronlist \
    enterplanmode exitplanmode finish list_agents list_mcp_resource_templates list_mcp_resources \
    listmcpresourcestool request_user_input session_search skill skill_view skills_list \
    structuredoutput submit task_tracker taskcreate taskget tasklist taskoutput taskupdate think \
    todo todoread todowrite tool_search toolsearch update_plan wait wait_agent web_search websearch \
    write_todos";

/// Whether a tool call that names no resource may have touched some all the same.
pub(crate) fn has_unknown_effects(step: &Step, class: &str) -> bool {
    let is_tool_call = !step.tool.is_empty() && step.argv.is_empty() && step.script.is_empty();
    let is_harmless = || {
        HARMLESS_CLASSES.contains(&class)
            || HARMLESS_TOOLS.split(' ').any(|tool| tool.eq_ignore_ascii_case(&step.tool))
            || is_poll(step)
    };
    is_tool_call && !is_harmless()
}

/// Whether Codex only asks a running command for more output.
fn is_poll(step: &Step) -> bool {
    step.tool == "write_stdin"
        && (step.arguments.contains(r#""chars":"""#) || !step.arguments.contains(r#""chars""#))
}
