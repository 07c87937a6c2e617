//! What a span's attributes say, in the GenAI conventions, OpenInference and their dialects.

use deedbook_proto::v1::Outcome;
use deedbook_query::marks;
use itertools::Itertools;
use serde_json::{Value, json};

use super::signal::{NAME, Signal};
use crate::import::{
    call::{Call, Naming},
    ending::Ending,
    json::{blocks, first, plain, text, unquoted, words},
    name::Name,
};

pub(super) const AGENT: [&str; 3] = ["gen_ai.agent.name", "agent.name", "gen_ai.agent.id"];
pub(super) const RUN: [&str; 2] = ["gen_ai.conversation.id", "session.id"];
pub(super) const MODEL: [&str; 3] =
    ["gen_ai.response.model", "gen_ai.request.model", "llm.model_name"];
const TOOL: [&str; 3] = ["gen_ai.tool.name", "tool.name", "traceloop.entity.name"];
const ARGUMENTS: [&str; 4] = [
    "gen_ai.tool.call.arguments",
    "gcp.vertex.agent.tool_call_args",
    "input.value",
    "traceloop.entity.input",
];
const RESULT: [&str; 4] = [
    "gen_ai.tool.call.result",
    "gcp.vertex.agent.tool_response",
    "output.value",
    "traceloop.entity.output",
];
/// How many numbered messages, parts or documents of one span are looked for.
const NUMBERED_MAX: usize = 4096;
/// How many of a response's requests for tools are looked at, and the longest name that is kept.
const REQUESTS_MAX: usize = 64;
const NAME_BYTES_MAX: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Tool,
    Model,
    Agent,
    Retrieval,
}

/// Instrumentation that is told to leave content out may put a mark in its place.
pub(super) fn is_withheld(text: &str) -> bool {
    matches!(text, "<REDACTED>" | "__REDACTED__" | "[REDACTED]")
}

/// LangChain wraps a tool's result in a message, which has a status.
fn langchain_ending(result: &Value) -> Option<Ending> {
    let wrapped = unquoted(result);
    let message = wrapped.get("data").filter(|_| wrapped["type"] == "tool")?;
    let mut ending = Ending::of_fields(message.get("content")?);
    if message["status"] == "error" {
        ending.outcome = Outcome::Failed;
    }
    Some(ending)
}

impl Signal {
    pub fn role(&self) -> Option<Role> {
        let kinds = [
            "gen_ai.operation.name",
            "openinference.span.kind",
            "mcp.method.name",
            "traceloop.span.kind",
            "llm.request.type",
        ];
        kinds.iter().find_map(|kind| match &self.get(&[kind]).to_ascii_lowercase()[..] {
            "execute_tool" | "tool" | "tools/call" => Some(Role::Tool),
            "chat" | "text_completion" | "generate_content" | "completion" | "llm" => {
                Some(Role::Model)
            }
            "invoke_agent" | "invoke_workflow" | "agent" => Some(Role::Agent),
            "retrieval" | "retriever" => Some(Role::Retrieval),
            _ => None,
        })
    }

    /// Whether it is of a kind that the conventions know, and that tells of no action.
    pub fn is_routine(&self) -> bool {
        let kinds = ["openinference.span.kind", "traceloop.span.kind", "mcp.method.name"];
        !self.is_log && !self.get(&kinds).is_empty()
            || matches!(self.get(&["gen_ai.operation.name"]), "embeddings" | "create_agent")
            || self.name == "gen_ai.client.inference.operation.details"
    }

    /// Each tool that a model's response asks for with a single argument, and that argument's name.
    pub fn sole_arguments(&self) -> Vec<(String, String)> {
        let request = |number: usize| {
            let start = format!("llm.output_messages.0.message.tool_calls.{number}.tool_call");
            let field = |name: &str| &self.attributes[format!("{start}.function.{name}")];
            Some((field("name").as_str()?, unquoted(field("arguments"))))
        };
        let sole = (0..REQUESTS_MAX).map_while(request).filter_map(|(tool, arguments)| {
            let name = arguments.as_object()?.keys().exactly_one().ok()?;
            (tool.len().max(name.len()) <= NAME_BYTES_MAX).then(|| (tool.to_owned(), name.clone()))
        });
        sole.collect()
    }

    pub fn tool(&self) -> &str {
        Some(self.get(&TOOL))
            .filter(|tool| !tool.is_empty())
            .unwrap_or(self.name.trim_start_matches("execute_tool "))
    }

    pub fn is_mcp(&self) -> bool {
        !self.get(&["mcp.method.name"]).is_empty()
    }

    /// `sole_argument` is the name of the tool's only argument, if the model's request showed it.
    pub fn call(&self, sole_argument: Option<&str>) -> (Call, Ending) {
        let mut input = unquoted(self.any(&ARGUMENTS));
        // LangChain gives a single argument without its name.
        if let Some(name) = sole_argument.filter(|_| input.is_string()) {
            input = std::borrow::Cow::Owned(json!({ name: input }));
        }
        // smolagents wraps a call's arguments.
        let input = input
            .get("kwargs")
            .filter(|_| input["args"].as_array().is_some_and(Vec::is_empty))
            .unwrap_or(&input);
        let id = Some(self.get(&["gen_ai.tool.call.id", "tool.id", "tool_call.id"]))
            .filter(|id| !id.is_empty());
        let mut call = Call::new(id.unwrap_or(&self.id), self.tool(), input);
        if self.is_mcp() && call.class == "tool" {
            call.class = "mcp";
        }
        if self.is_mcp() {
            call.relay_mark =
                Some(if self.is_server { marks::MCP_SERVER } else { marks::MCP_CLIENT });
        }
        call.naming = Naming::Given(Name::of_ids(&[NAME, &self.trace, &self.id, &call.tool]));
        call.labels = vec![
            ("trace", self.trace.clone()),
            ("span", self.id.clone()),
            ("service", self.service.clone()),
        ];
        if self.is_mcp() {
            call.labels.push(("parent_span", self.parent.clone()));
        }
        let result = self.any(&RESULT);
        let mut ending = langchain_ending(result).unwrap_or_else(|| Ending::of_fields(result));
        match &self.failure {
            Some(cause) if ending.output.is_empty() => ending = Ending::flagged(true, cause),
            Some(_) => ending.outcome = Outcome::Failed,
            // A span that ends with no error is the conventions' success.
            None if ending.outcome == Outcome::Unspecified => ending.outcome = Outcome::Succeeded,
            None => {}
        }
        (call, ending)
    }

    /// Each message's role and words, from a list in one attribute or from numbered attributes.
    fn messages(&self, listed: &str, numbered: [&str; 2]) -> Vec<(String, String)> {
        let of_list = |message: &Value| {
            let parts = blocks(&message["parts"])
                .iter()
                .filter(|part| matches!(text(part, "type"), "text" | "reasoning"));
            let said = parts.map(|part| first(part, &["content", "text"])).join("\n")
                + &words(&message["content"]);
            (text(message, "role").to_owned(), said)
        };
        let of_number = |number: usize| {
            let starts =
                [format!("{}.{number}.message", numbered[0]), format!("{}.{number}", numbered[1])];
            starts.iter().find_map(|start| {
                let field = |name: &str| self.attributes[format!("{start}.{name}")].as_str();
                let parts = (0..NUMBERED_MAX).take_while(|part| {
                    field(&format!("contents.{part}.message_content.type")).is_some()
                });
                let parts = parts
                    .filter_map(|part| field(&format!("contents.{part}.message_content.text")));
                Some((
                    field("role")?.to_owned(),
                    field("content").into_iter().chain(parts).join("\n"),
                ))
            })
        };
        let listed = unquoted(&self.attributes[listed]);
        let all = blocks(&listed).iter().map(of_list).chain((0..NUMBERED_MAX).map_while(of_number));
        all.filter(|(_, said)| !said.trim().is_empty() && !is_withheld(said)).collect()
    }

    /// The latest thing that the user said.
    pub fn prompt(&self) -> Option<String> {
        let messages =
            self.messages("gen_ai.input.messages", ["llm.input_messages", "gen_ai.prompt"]);
        let said = messages.into_iter().rfind(|(role, _)| role == "user").map(|(_, said)| said);
        said.or_else(|| {
            let input = unquoted(
                Some(&self.attributes["input.value"])
                    .filter(|_| self.role() == Some(Role::Agent))?,
            );
            let task =
                input.as_str().unwrap_or(first(&input, &["task", "input", "query", "prompt"]));
            (!task.is_empty() && !is_withheld(task)).then(|| task.to_owned())
        })
    }

    pub fn reasoning(&self) -> String {
        let messages =
            self.messages("gen_ai.output.messages", ["llm.output_messages", "gen_ai.completion"]);
        messages.into_iter().map(|(_, said)| said).join("\n\n")
    }

    /// Where each came from, and its text.
    pub fn documents(&self) -> Vec<(String, String)> {
        let described = |id: &Value, metadata: &Value, content: &Value| {
            let names =
                [text(&unquoted(metadata), "source").to_owned(), plain(id), self.name.clone()];
            (names.into_iter().find(|name| !name.is_empty()).unwrap_or_default(), plain(content))
        };
        let numbered = (0..NUMBERED_MAX).map_while(|number| {
            let field =
                |name| &self.attributes[format!("retrieval.documents.{number}.document.{name}")];
            let is_there = !field("content").is_null() || !field("id").is_null();
            is_there.then(|| described(field("id"), field("metadata"), field("content")))
        });
        let listed = unquoted(&self.attributes["gen_ai.retrieval.documents"]);
        blocks(&listed)
            .iter()
            .map(|it| described(&it["id"], &it["metadata"], &it["content"]))
            .chain(numbered)
            .collect()
    }
}
