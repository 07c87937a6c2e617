//! The tool calls in an MCP conversation, in revision 2026-07-28 and in those with a handshake.

mod host_calls;
mod lines;

use std::collections::BTreeMap;

use deedbook_proto::{
    Hash,
    error::{Error, Result},
    hash,
    stream::Draft,
    v1::{
        CommandDetails, ContextDetails, Details, Flag, Header, Kind, Outcome, ResultDetails, Step,
        details::Body,
    },
};
use deedbook_query::marks;
use deedbook_sdk::{
    drafts::draft,
    excerpt::{Excerpt, short},
    redact,
};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde_json::Value;

use self::{host_calls::Placement, lines::messages};
pub use self::{
    host_calls::{HostAction, HostCalls},
    lines::{check_unambiguous, request_ids},
};
use crate::import::Tools;

const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
/// In a call's `_meta`, it names the action, so that the call can carry out a proposal.
const ACTION: &str = "deedbook/action";
const CALL_SPELLINGS: [&[u8]; 2] = [b"tools/call", br"tools\/call"];
const HINTS: [&str; 4] = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];

/// Something from the client that is to be recorded.
pub enum Request {
    Call(Box<ToolCall>),
    /// The result of a call that the client gave up.
    Cancellation(Box<Draft>),
}

pub struct ToolCall {
    pub command: Draft,
    /// The call as it was made: not redacted, and not cut.
    pub step: Step,
    /// Whether the client chose its action's id.
    pub names_action: bool,
    /// The host's action for it. An enforced call is not in that action yet.
    pub of_host: Option<HostAction>,
}

#[derive(Clone)]
struct Call {
    header: Header,
    tool: String,
    /// Of the tool's name and arguments, which a call that is repeated with more input keeps.
    digest: Hash,
}

/// What a request of the client waits for.
enum Awaited {
    Call(Box<Call>),
    Tools,
    TaskStatus(String),
    TaskResult(String),
}

#[derive(Default)]
pub struct Conversation {
    base: Header,
    /// Keeps apart the actions of proxies that share a run.
    prefix: String,
    calls: u64,
    client: String,
    /// For each tool, what the server says of it.
    hints: HashMap<String, BTreeMap<String, String>>,
    /// By the request's id as JSON, so that `1` and `"1"` differ.
    awaited: HashMap<String, Awaited>,
    /// The ids that [`Self::claim_ids`] has given out, and that have no answer yet.
    claimed_ids: HashSet<String>,
    /// Calls that the server answered by asking for input, each with the state that it gave.
    paused: Vec<(Call, Value)>,
    tasks: HashMap<String, Call>,
    /// Tasks that have completed, and whose results the client has yet to fetch.
    completed_tasks: HashSet<String>,
    /// `None` if every call is an action of the proxy's own.
    host_calls: Option<HostCalls>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Gives one text for the ids that a server may answer alike, such as `1`, `1.0` and `"1"`.
fn loose_id(id: &Value) -> String {
    match id.as_f64() {
        Some(number) => number.to_string(),
        None => id.as_str().map_or_else(|| id.to_string(), String::from),
    }
}

impl Conversation {
    pub fn new(base: Header, host_calls: Option<HostCalls>) -> Self {
        Self { base, host_calls, prefix: hex::encode(rand::random::<[u8; 4]>()), ..Self::default() }
    }

    pub fn hear_client(&mut self, line: &[u8]) -> Vec<Request> {
        match messages(line) {
            Some(messages) => messages.iter().filter_map(|one| self.request(one)).collect(),
            // The server's parser may take what this one cannot.
            None if CALL_SPELLINGS.iter().any(|it| memchr::memmem::find(line, it).is_some()) => {
                vec![self.unreadable(line)]
            }
            None => Vec::new(),
        }
    }

    /// Reserves the ids of a line's requests until they are answered, or fails if one is taken.
    /// Otherwise the answer to a harmless request could pass for that to a call.
    pub fn claim_ids(&mut self, line: &[u8]) -> Result<()> {
        let ids: Vec<String> = request_ids(line).iter().map(loose_id).collect();
        if !ids.iter().all_unique() || ids.iter().any(|id| self.claimed_ids.contains(id)) {
            return Err(Error::invalid("its id is that of a request that is not yet answered"));
        }
        self.claimed_ids.extend(ids);
        Ok(())
    }

    /// Puts a call, and all that comes of it, in another action.
    pub fn move_call(&mut self, command: &mut Draft, to: &Header) {
        for awaited in self.awaited.values_mut() {
            if let Awaited::Call(call) = awaited
                && call.header.action == command.header.action
            {
                call.header = to.clone();
            }
        }
        command.header.agent.clone_from(&to.agent);
        command.header.run.clone_from(&to.run);
        command.header.action.clone_from(&to.action);
    }

    /// Expects no answer to a line's requests, as the server never got them.
    pub fn forget(&mut self, line: &[u8]) {
        for id in request_ids(line) {
            self.awaited.remove(&id.to_string());
            self.claimed_ids.remove(&loose_id(&id));
        }
    }

    pub fn hear_server(&mut self, line: &[u8]) -> Vec<Draft> {
        if self.awaited.is_empty() && self.claimed_ids.is_empty() && self.tasks.is_empty() {
            return Vec::new();
        }
        let hear = |message: Value| match message.get("method").map(text) {
            None => self.answer(&message),
            Some("notifications/tasks" | "notifications/tasks/status") => {
                self.task_status(text(&message["params"]["taskId"]), &message["params"])
            }
            // The server's own requests have ids too, which may equal the client's.
            Some(_) => None,
        };
        messages(line).into_iter().flatten().filter_map(hear).flatten().collect()
    }

    /// Ends the tasks that completed, and whose results nobody fetched.
    pub fn end(&mut self) -> Vec<Draft> {
        let completed = self.completed_tasks.drain().filter_map(|task| self.tasks.remove(&task));
        completed.map(|call| result(&call.header, Outcome::Succeeded, "")).collect()
    }

    fn next_action(&mut self, named: &str) -> Header {
        self.calls += 1;
        let action = match deedbook_proto::check_id("action", named) {
            Ok(()) if !named.is_empty() => named.to_owned(),
            _ => format!("{}-{}", self.prefix, self.calls),
        };
        Header { action, ..self.base.clone() }
    }

    fn unreadable(&mut self, line: &[u8]) -> Request {
        let note = "a message that may be a tool call, and could not be read".into();
        let mut details = Details { note, ..Details::default() };
        let arguments = Excerpt::of(line).into_text(&mut details, "arguments");
        let step = Step { tool: "unknown".into(), arguments, ..Step::default() };
        let command = command(&self.next_action(""), step.clone(), details);
        Request::Call(Box::new(ToolCall { command, step, names_action: false, of_host: None }))
    }

    fn request(&mut self, message: &Value) -> Option<Request> {
        let id = message["id"].to_string();
        let params = &message["params"];
        if let Some(client) = params.get("clientInfo").or(params["_meta"].get(CLIENT_INFO)) {
            self.client =
                short(format!("{} {}", text(&client["name"]), text(&client["version"])).trim());
        }
        let awaited = match text(&message["method"]) {
            "tools/call" => return self.call(id, params),
            "tools/list" => Awaited::Tools,
            "tasks/get" => Awaited::TaskStatus(text(&params["taskId"]).to_owned()),
            "tasks/result" => Awaited::TaskResult(text(&params["taskId"]).to_owned()),
            // The tool may have run, and an answer may still come.
            "notifications/cancelled" => {
                let Awaited::Call(call) = self.awaited.get(&params["requestId"].to_string())?
                else {
                    return None;
                };
                let mut cancelled =
                    result(&call.header, Outcome::Unspecified, text(&params["reason"]));
                cancelled.details.note = "the client cancelled the call".into();
                return Some(Request::Cancellation(Box::new(cancelled)));
            }
            _ => return None,
        };
        self.awaited.insert(id, awaited);
        None
    }

    fn call(&mut self, id: String, params: &Value) -> Option<Request> {
        let tool = text(&params["name"]);
        let arguments = params.get("arguments").map(Value::to_string).unwrap_or_default();
        let digest = hash::source(&[tool, &arguments]);
        let is_repeat = params.get("inputResponses").or(params.get("requestState")).is_some();
        let paused = (self.paused.iter())
            .position(|(call, state)| call.digest == digest && *state == params["requestState"]);
        if let Some(position) = paused.filter(|_| is_repeat) {
            self.awaited.insert(id, Awaited::Call(self.paused.remove(position).0.into()));
            return None;
        }
        let named = text(&params["_meta"][ACTION]);
        let is_enforced = self.host_calls.as_ref().is_some_and(HostCalls::is_enforcing);
        let host_calls = self.host_calls.as_mut().filter(|_| named.is_empty());
        let (host_action, placement) =
            host_calls.and_then(|it| it.place(params, &self.base)).unzip();
        let of_host = match placement {
            Some(Placement::Hosts(action)) => Some(*action),
            Some(Placement::Answer(header)) => {
                let call = Call { header: *header, tool: short(tool), digest };
                self.awaited.insert(id, Awaited::Call(call.into()));
                return None;
            }
            Some(Placement::Recorded) => return None,
            Some(Placement::Own) | None => None,
        };
        let header = match &of_host {
            Some(action) if !is_enforced => action.ids.clone(),
            _ => self.next_action(named),
        };
        let names_action = header.action == named;
        let labels = self.hints.get(tool).cloned().unwrap_or_default();
        let mut details = Details { labels, ..Details::default() };
        let host_action = host_action.map(|it| it.to_string()).unwrap_or_default();
        let more = [
            ("client", &self.client[..]),
            ("traceparent", text(&params["_meta"]["traceparent"])),
            (marks::HOST_ACTION_LABEL, &host_action),
        ];
        let more = more.into_iter().filter(|(_, value)| !value.is_empty());
        details.labels.extend(more.map(|(name, value)| (name.to_owned(), short(value))));
        let mut step = Step { tool: short(tool), ..Step::default() };
        step.arguments = redact::json(&arguments).into_owned();
        if step.arguments.len() > Excerpt::WHOLE_BYTES_MAX {
            // Two calls that differ only in the part that is cut must not compare equal.
            let whole = hex::encode(hash::whole_text(&step.arguments));
            step.digests.insert("arguments".into(), format!("blake3:{whole}"));
            step.arguments = Excerpt::of(&step.arguments).into_text(&mut details, "arguments");
        }
        if let Ok(tools) = Tools::of_process() {
            tools.describe(&params["arguments"], &mut step, &mut details);
        }
        let command = command(&header, step, details);
        self.awaited.insert(id, Awaited::Call(Call { header, tool: short(tool), digest }.into()));
        let step = Step { tool: tool.to_owned(), arguments, ..Step::default() };
        Some(Request::Call(Box::new(ToolCall { command, step, names_action, of_host })))
    }

    fn answer(&mut self, message: &Value) -> Option<Vec<Draft>> {
        let body = &message["result"];
        self.claimed_ids.remove(&loose_id(&message["id"]));
        match self.awaited.remove(&message["id"].to_string())? {
            Awaited::Tools => {
                for tool in body["tools"].as_array()? {
                    let hint = |name: &str| {
                        Some((
                            format!("server_claims.{name}"),
                            tool["annotations"][name].as_bool()?.to_string(),
                        ))
                    };
                    let hints = HINTS.into_iter().filter_map(hint).collect();
                    self.hints.insert(text(&tool["name"]).to_owned(), hints);
                }
                None
            }
            Awaited::Call(call) if body["resultType"] == "input_required" => {
                self.paused.push((*call, body["requestState"].clone()));
                None
            }
            Awaited::Call(call) => {
                let own_id = body.get("taskId").filter(|_| body["resultType"] == "task");
                let Some(task) = own_id.or(body["task"].get("taskId")) else {
                    return Some(answered(&call, message));
                };
                let running = result(&call.header, Outcome::Running, "");
                self.tasks.insert(text(task).to_owned(), *call);
                Some(vec![running])
            }
            Awaited::TaskResult(task) => Some(answered(&self.tasks.remove(&task)?, message)),
            Awaited::TaskStatus(task) => self.task_status(&task, body),
        }
    }

    /// Hears how a task stands, from an answer to a poll or from a notification.
    fn task_status(&mut self, task: &str, status: &Value) -> Option<Vec<Draft>> {
        match text(&status["status"]) {
            _ if status.get("result").or(status.get("error")).is_some() => {
                Some(answered(&self.tasks.remove(task)?, status))
            }
            "failed" | "cancelled" => {
                let call = self.tasks.remove(task)?;
                Some(vec![result(&call.header, Outcome::Failed, text(&status["statusMessage"]))])
            }
            "completed" if self.tasks.contains_key(task) => {
                self.completed_tasks.insert(task.to_owned());
                None
            }
            _ => None,
        }
    }
}

fn command(header: &Header, step: Step, details: Details) -> Draft {
    let body = Body::Command(CommandDetails { step: Some(step), ..CommandDetails::default() });
    let header = Header { check: marks::MCP_PROXY.into(), ..header.clone() };
    draft(&header, Kind::Command, Some(body), details)
}

fn result(header: &Header, outcome: Outcome, output: &str) -> Draft {
    let mut details = Details::default();
    let output = Excerpt::of(output).into_text(&mut details, "output");
    let body = Body::Result(ResultDetails { exit_code: None, output });
    draft(&Header { outcome: outcome.into(), ..header.clone() }, Kind::Result, Some(body), details)
}

/// The records of the server's answer: its words as untrusted context, and the call's result.
fn answered(call: &Call, answer: &Value) -> Vec<Draft> {
    let result = ending(&call.header, answer);
    let text = match &result.details.body {
        Some(Body::Result(result)) => result.output.clone(),
        _ => String::new(),
    };
    let context = ContextDetails { source: call.tool.clone(), text, ..ContextDetails::default() };
    let mut read =
        draft(&call.header, Kind::Context, Some(Body::Context(context)), Details::default());
    read.header.set(Flag::Untrusted);
    if !result.details.cuts.is_empty() {
        read.header.set(Flag::Truncated);
    }
    vec![read, result]
}

/// `answer` holds a `result` or an `error`.
fn ending(header: &Header, answer: &Value) -> Draft {
    let body = &answer["result"];
    let error = &answer["error"];
    if !error.is_null() {
        let output = format!("error {}: {}", error["code"], text(&error["message"]));
        return result(header, Outcome::Failed, &output);
    }
    let outcome = match body["resultType"].as_str() {
        _ if body["isError"] == true => Outcome::Failed,
        None | Some("complete") if body.is_object() => Outcome::Succeeded,
        _ => Outcome::Unspecified,
    };
    let mut blocks = body["content"].as_array().into_iter().flatten().map(|block| {
        let said = [&block["text"], &block["resource"]["text"], &block["uri"]];
        let said = said.into_iter().find_map(Value::as_str);
        said.map_or_else(|| format!("[{}]", text(&block["type"])), String::from)
    });
    match (blocks.join("\n"), body.get("structuredContent")) {
        (words, Some(structured)) if words.is_empty() => {
            result(header, outcome, &redact::json(&structured.to_string()))
        }
        (words, _) => result(header, outcome, &words),
    }
}
