//! What Claude Code's tool calls and their results mean.

use deedbook_proto::{
    Hash, hash,
    v1::{Details, Outcome, Resource, ResultDetails, Step, Verb, details::Body},
};
use itertools::Itertools;
use serde_json::Value;

use super::{
    event,
    json::{text, texts},
};

pub(super) struct Call<'a> {
    pub id: &'a str,
    pub tool: &'a str,
    input: &'a Value,
}

impl<'a> Call<'a> {
    pub fn of(block: &'a Value) -> Self {
        Self { id: text(block, "id"), tool: text(block, "name"), input: &block["input"] }
    }

    /// Forks and replays repeat a call under new line and session ids, so those are left out.
    pub fn source(&self) -> Hash {
        hash::source(&["claude-code call", self.id, self.tool, &self.input.to_string()])
    }

    pub fn class(&self) -> &'static str {
        match self.tool {
            "Bash" | "PowerShell" => "shell",
            "Read" | "NotebookRead" => "read",
            "Glob" | "Grep" | "LS" => "search",
            "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => "edit",
            "WebFetch" | "WebSearch" => "web",
            "Task" | "Agent" => "subagent",
            tool if tool.starts_with("mcp__") => "mcp",
            _ => "tool",
        }
    }

    /// Whether its result tells the agent something about the world.
    pub fn informs(&self) -> bool {
        matches!(self.class(), "read" | "search" | "web" | "subagent" | "mcp" | "shell")
    }

    pub fn resource(&self) -> Option<(&'a str, Verb)> {
        let first = |fields: &[&str]| {
            fields.iter().map(|field| text(self.input, field)).find(|name| !name.is_empty())
        };
        let file = || first(&["file_path", "notebook_path"]);
        match self.class() {
            "read" => Some((file()?, Verb::Read)),
            "search" => Some((first(&["path"]).unwrap_or("."), Verb::Read)),
            "edit" => Some((file()?, Verb::Update)),
            "web" => Some((first(&["url"])?, Verb::Connect)),
            _ => None,
        }
    }

    /// The step, and details that hold all else about the call.
    pub fn describe(&self, cwd: &str) -> (Step, Details) {
        let (mut details, mut arguments) = (Details::default(), self.input.clone());
        let mut step =
            Step { tool: event::name(&mut details, "tool", self.tool), ..Step::default() };
        step.cwd = event::name(&mut details, "cwd", cwd);
        if let (Some(script), "shell") = (self.input["command"].as_str(), self.class()) {
            step.script = event::text(&mut details, "script", script);
            arguments.as_object_mut().map(|arguments| arguments.shift_remove("command"));
        }
        step.arguments = event::text(&mut details, "arguments", &arguments.to_string());
        let remark = match (self.class(), self.resource()) {
            ("search", Some((path, _))) => format!("{} in {path}", text(self.input, "pattern")),
            _ => ["description", "query", "subject"]
                .map(|field| text(self.input, field))
                .into_iter()
                .find(|remark| !remark.is_empty())
                .unwrap_or_default()
                .to_owned(),
        };
        details.note = event::name(&mut details, "note", remark.trim());
        if let Some((name, verb)) = self.resource() {
            let uri = event::name(&mut details, "resource", name);
            details.resources.push(Resource { uri, verb: verb.into() });
            details.cwd.clone_from(&step.cwd);
        }
        (step, details)
    }
}

/// How a call ended. `line` is the line that holds the `tool_result` block.
pub(super) fn outcome(block: &Value, line: &Value) -> Outcome {
    let (structured, output) =
        (&line["toolUseResult"], texts(&block["content"]).next().unwrap_or_default());
    let is_refusal = output.starts_with("The user doesn't want to proceed")
        || structured == "User rejected tool use"
        || line["toolDenialKind"].is_string();
    match block["is_error"] == true {
        true if is_refusal => Outcome::Denied,
        true => Outcome::Failed,
        false if structured["interrupted"] == true => Outcome::Failed,
        false
            if structured["backgroundTaskId"].is_string()
                || structured["status"] == "async_launched" =>
        {
            Outcome::Running
        }
        false => Outcome::Succeeded,
    }
}

pub(super) fn result(block: &Value, line: &Value) -> Details {
    let (mut details, output) = (Details::default(), texts(&block["content"]).join("\n"));
    // Only a failure states its code, and the output of a success could start with anything.
    let stated = output.strip_prefix("Exit code ").filter(|_| block["is_error"] == true);
    let exit_code = stated.and_then(|rest| rest.split_whitespace().next()?.parse().ok());
    let output = event::text(&mut details, "output", &output);
    if let Some(subagent) = line["toolUseResult"]["agentId"].as_str() {
        details.labels.insert("subagent".into(), event::id(subagent));
    }
    Details { body: Some(Body::Result(ResultDetails { exit_code, output })), ..details }
}

pub(super) fn written_as(line: &Value) -> Option<Verb> {
    match text(&line["toolUseResult"], "type") {
        "create" => Some(Verb::Create),
        "update" => Some(Verb::Update),
        _ => None,
    }
}

/// Names the person's decision, if the result is one. It concerns a plan or a question, so it is
/// no approval of any one action.
pub(super) fn decision(block: &Value, line: &Value) -> Option<&'static str> {
    // Only Claude Code writes the structured result, where any tool could print such words.
    let structured = &line["toolUseResult"];
    let is_plan = structured.get("plan").is_some()
        && texts(&block["content"])
            .next()
            .is_some_and(|text| text.starts_with("User has approved"));
    match block["is_error"] == true {
        false if is_plan => Some("the person approved the plan"),
        false if structured["answers"].is_object() && structured["questions"].is_array() => {
            Some("the person's answers")
        }
        _ => None,
    }
}
