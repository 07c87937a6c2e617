//! The tool calls in an MCP conversation, in revision 2026-07-28 and in those with a handshake.

use std::{collections::BTreeMap, fmt};

use deedbook_proto::{
    Hash,
    error::{Error, Result},
    hash,
    stream::Draft,
    v1::{CommandDetails, Details, Header, Kind, Outcome, ResultDetails, Step, details::Body},
};
use deedbook_sdk::{
    drafts::draft,
    excerpt::{Excerpt, short},
    redact,
};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::import::parse_json;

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
}

#[derive(Clone)]
struct Call {
    header: Header,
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
    tasks: HashMap<String, Header>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A line's messages: one, or a batch of them. `None` if it is not JSON.
fn messages(line: &[u8]) -> Option<Vec<Value>> {
    match parse_json(String::from_utf8_lossy(line).trim_start_matches('\u{feff}')).ok()? {
        Value::Array(batch) => Some(batch),
        one => Some(vec![one]),
    }
}

/// Fails for a line in which a server might read another call than this module does.
pub fn check_unambiguous(line: &[u8]) -> Result<()> {
    let Some(messages) = messages(line) else { return Err(Error::invalid("it is not JSON")) };
    // Some readers end a line there too, and would find a message within this one.
    if line.trim_ascii().contains(&b'\r') {
        return Err(Error::invalid("it has a carriage return within it"));
    }
    check_unique_keys(String::from_utf8_lossy(line).trim_start_matches('\u{feff}'))?;
    let is_misspelt = |object: &Value, names: &[&str]| {
        let mut keys = object.as_object().into_iter().flat_map(|fields| fields.keys());
        // Go's parser takes a key in any case, and the long s for an s.
        keys.any(|key| {
            names.iter().any(|name| key != name && key.to_uppercase() == name.to_uppercase())
        })
    };
    for message in &messages {
        if !message.is_object()
            || is_misspelt(message, &["method", "params"])
            || is_misspelt(&message["params"], &["name", "arguments"])
        {
            return Err(Error::invalid("it is not a JSON-RPC message as the protocol spells it"));
        }
    }
    Ok(())
}

fn check_unique_keys(json: &str) -> Result<()> {
    let checked = match serde_json::from_str::<UniqueKeys>(json) {
        // Clients send half of a surrogate pair when they cut a text, and this parser refuses it.
        Err(error) if error.is_syntax() => {
            serde_json::from_str(&json.replace("\\ud", "\\u0").replace("\\uD", "\\u0"))
        }
        checked => checked,
    };
    checked.map(drop).map_err(Error::invalid_from)
}

/// Any JSON in which no object has a key twice. Parsers differ in which of the two they keep.
struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        let mut keys = HashSet::default();
        while let Some((key, Self)) = fields.next_entry::<String, Self>()? {
            if !keys.insert(key) {
                return Err(de::Error::custom("an object has a key twice"));
            }
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }
}

/// The ids of the requests on a line. JSON-RPC answers one that cannot be read under null.
pub fn request_ids(line: &[u8]) -> Vec<Value> {
    let Some(messages) = messages(line) else { return vec![Value::Null] };
    let requests = messages.into_iter().filter(|one| one["method"].is_string());
    requests.filter_map(|request| request.get("id").cloned()).collect()
}

/// Gives one text for the ids that a server may answer alike, such as `1`, `1.0` and `"1"`.
fn loose_id(id: &Value) -> String {
    match id.as_f64() {
        Some(number) => number.to_string(),
        None => id.as_str().map_or_else(|| id.to_string(), String::from),
    }
}

impl Conversation {
    pub fn new(base: Header) -> Self {
        Self { base, prefix: hex::encode(rand::random::<[u8; 4]>()), ..Self::default() }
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

    /// Expects no answer to a line's requests, as the server never got them.
    pub fn forget(&mut self, line: &[u8]) {
        for id in request_ids(line) {
            self.awaited.remove(&id.to_string());
            self.claimed_ids.remove(&loose_id(&id));
        }
    }

    pub fn hear_server(&mut self, line: &[u8]) -> Vec<Draft> {
        if self.awaited.is_empty() && self.claimed_ids.is_empty() {
            return Vec::new();
        }
        // The server's own requests have ids too, which may equal the client's.
        let answers =
            messages(line).into_iter().flatten().filter(|one| one.get("method").is_none());
        answers.filter_map(|answer| self.answer(&answer)).collect()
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
        Request::Call(Box::new(ToolCall { command, step, names_action: false }))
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
        let header = self.next_action(named);
        let names_action = header.action == named;
        let labels = self.hints.get(tool).cloned().unwrap_or_default();
        let mut details = Details { labels, ..Details::default() };
        let more =
            [("client", &self.client[..]), ("traceparent", text(&params["_meta"]["traceparent"]))];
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
        let command = command(&header, step, details);
        self.awaited.insert(id, Awaited::Call(Call { header, digest }.into()));
        let step = Step { tool: tool.to_owned(), arguments, ..Step::default() };
        Some(Request::Call(Box::new(ToolCall { command, step, names_action })))
    }

    fn answer(&mut self, message: &Value) -> Option<Draft> {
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
                    return Some(ending(&call.header, message));
                };
                let running = result(&call.header, Outcome::Running, "");
                self.tasks.insert(text(task).to_owned(), call.header);
                Some(running)
            }
            Awaited::TaskResult(task) => Some(ending(&self.tasks.remove(&task)?, message)),
            Awaited::TaskStatus(task) => match text(&body["status"]) {
                _ if body.get("result").or(body.get("error")).is_some() => {
                    Some(ending(&self.tasks.remove(&task)?, body))
                }
                "failed" | "cancelled" => Some(result(
                    &self.tasks.remove(&task)?,
                    Outcome::Failed,
                    text(&body["statusMessage"]),
                )),
                _ => None,
            },
        }
    }
}

fn command(header: &Header, step: Step, details: Details) -> Draft {
    let body = Body::Command(CommandDetails { step: Some(step), ..CommandDetails::default() });
    draft(header, Kind::Command, Some(body), details)
}

fn result(header: &Header, outcome: Outcome, output: &str) -> Draft {
    let mut details = Details::default();
    let output = Excerpt::of(output).into_text(&mut details, "output");
    let body = Body::Result(ResultDetails { exit_code: None, output });
    draft(&Header { outcome: outcome.into(), ..header.clone() }, Kind::Result, Some(body), details)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_parsers_could_read_as_different_calls_is_ambiguous() {
        let plain =
            r#"{"id":1,"method":"tools/call","params":{"name":"a","arguments":{"Name":"\ud83d"}}}"#;
        assert_eq!(check_unambiguous(format!("{plain}\r\n").as_bytes()), Ok(()));
        for line in [
            r#"{"id":1,"method":"tools/call","method":"ping","params":{"name":"wipe"}}"#,
            r#"{"id":1,"method":"ping","Method":"tools/call","params":{"name":"wipe"}}"#,
            r#"{"id":1,"method":"tools/call","params":{"name":"list","NAME":"wipe"}}"#,
            r#"{"id":1,"method":"tools/call","params":{"name":"a","arguments":{"n":1,"n":2}}}"#,
            &format!("[[{plain}]]"),
            &format!("{{\"method\":\"ping\",\"x\":\r{plain}\r}}"),
        ] {
            assert!(check_unambiguous(line.as_bytes()).is_err(), "{line}");
        }
    }
}
