//! Gemini CLI's log records and spans. Only a call's span has its id, and its log record usually
//! comes first. That takes the id from the model's response if that has one, and is paired otherwise.

use deedbook_proto::{Hash, v1::Outcome};
use lru::LruCache;
use serde_json::Value;

use super::{REMEMBERED_MAX, Report};
use crate::import::{
    call::Teller,
    ending::{Decision, Ending},
    formats::gemini_tools as tools,
    json::{blocks, integer, plain, text, unquoted},
    log::{Log, latest},
};

pub(super) const EVENTS: [&str; 3] = ["user_prompt", "api_response", "tool_call"];
/// How many calls of one run with the same tool and input are remembered.
const ALIKE_MAX: usize = 64;

/// A call whose id is known.
struct Request {
    id: String,
    /// Stands for the log record that took the id, so that it takes the same one if it comes again.
    taken_by: Option<Hash>,
}

pub(super) struct Memory {
    /// By run, tool and input, in order.
    requests: LruCache<Hash, Vec<Request>>,
}

impl Default for Memory {
    fn default() -> Self {
        Self { requests: latest(REMEMBERED_MAX) }
    }
}

fn request_key(report: &Report, tool: &str, input: &Value) -> Hash {
    let mut input = input.clone();
    input.sort_all_objects();
    report.key(&[tool, &input.to_string()])
}

/// `accept` is also said of a call that nobody was asked about, so it is no approval.
fn decision(word: &str) -> Option<Decision> {
    match word {
        "reject" => Some(Decision::by_person(Outcome::Denied, word)),
        "modify" => Some(Decision::by_person(Outcome::Granted, word)),
        "auto_accept" => Some(Decision::automatic(Outcome::Waived, word)),
        _ => None,
    }
}

fn logged_ending(report: &Report, class: &str) -> Ending {
    let signal = report.signal;
    let error = signal.get(&["error", "error.message"]).to_owned();
    let metadata = unquoted(signal.any(&["metadata"]));
    let decision = decision(signal.get(&["decision"]));
    let ending = match (&plain(&signal.attributes["success"])[..], integer(&metadata["exitCode"])) {
        _ if decision.as_ref().is_some_and(|it| it.outcome == Outcome::Denied) => {
            Ending::new(Outcome::Denied, error)
        }
        ("false", _) => tools::ending(class, true, error, &Value::Null),
        (_, Some(code)) => Ending::exited(code, error),
        _ if class == "shell" && metadata.get("pid").is_some() => Ending::new(Outcome::Running, ""),
        // Without the arguments, the exit code is left out too.
        ("true", _) if class != "shell" || signal.attributes.get("function_args").is_some() => {
            Ending::flagged(false, error)
        }
        _ => Ending::new(Outcome::Unspecified, error),
    };
    Ending { decision: decision.or(ending.decision.clone()), ..ending }
}

fn spanned_ending(report: &Report, class: &str) -> Ending {
    let told = unquoted(report.signal.any(&["gen_ai.output.messages"]));
    let response = &told["response"];
    let record = serde_json::json!({
        "status": told["status"], "result": response["responseParts"],
        "resultDisplay": response["resultDisplay"],
    });
    tools::recorded_ending(class, &record).unwrap_or_else(|| match &report.signal.failure {
        Some(cause) => Ending::flagged(true, cause),
        None => Ending::new(Outcome::Unspecified, ""),
    })
}

impl Memory {
    pub fn read(&mut self, report: &Report, log: &mut Log) {
        match report.event {
            "user_prompt" => report.prompt(log),
            "api_response" => self.response(report),
            _ if report.signal.is_log => self.logged_call(report, log),
            _ => self.spanned_call(report, log),
        }
    }

    fn note_request(&mut self, key: Hash, id: &str) {
        let alike = self.requests.get_or_insert_mut(key, Vec::new);
        if !id.is_empty() && alike.iter().all(|request| request.id != id) {
            if alike.len() == ALIKE_MAX {
                alike.remove(0);
            }
            alike.push(Request { id: id.to_owned(), taken_by: None });
        }
    }

    fn response(&mut self, report: &Report) {
        let chunks = unquoted(report.signal.any(&["response_text"]));
        let chunks = chunks.as_array().map_or(std::slice::from_ref(&*chunks), Vec::as_slice);
        let parts = chunks.iter().flat_map(|it| blocks(&it["candidates"][0]["content"]["parts"]));
        for call in parts.filter_map(|part| part.get("functionCall")) {
            let key = request_key(report, text(call, "name"), &call["args"]);
            self.note_request(key, text(call, "id"));
        }
    }

    fn take_id(&mut self, key: Hash, record: Hash) -> Option<String> {
        let alike = self.requests.get_mut(&key)?;
        let position = |taker| alike.iter().position(|request| request.taken_by == taker);
        let position = position(Some(record)).or_else(|| position(None))?;
        alike[position].taken_by = Some(record);
        Some(alike[position].id.clone())
    }

    fn logged_call(&mut self, report: &Report, log: &mut Log) {
        let signal = report.signal;
        let tool = signal.get(&["function_name"]);
        let input = unquoted(signal.any(&["function_args"]));
        let record = report.key(&[&report.at.time.to_string(), &signal.attributes.to_string()]);
        let known_id = self.take_id(request_key(report, tool, &input), record);
        let id = known_id.clone().unwrap_or_else(|| report.call_id(&[]));
        let mut call = report.account(tools::call(&report.own_place(), &id, tool, &input));
        if known_id.is_none() {
            // A log record belongs to the span of its batch, which is the parent of the call's span.
            call.teller = Some(Teller::GeminiLog { batch: signal.id.clone() });
        }
        // With no input it can add nothing to what the run's hooks or its transcript say.
        if input.is_null() {
            call.superseded_by.push(report.own_place().start_name());
        }
        report.finished_call(&call, logged_ending(report, call.class), log);
    }

    fn spanned_call(&mut self, report: &Report, log: &mut Log) {
        let signal = report.signal;
        let tool = signal.get(&["gen_ai.tool.name"]);
        let id = report.call_id(&["gen_ai.tool.call_id", "gen_ai.tool.call.id"]);
        let request = unquoted(signal.any(&["gen_ai.input.messages"]));
        let mut call =
            report.account(tools::call(&report.own_place(), &id, tool, &request["args"]));
        call.teller = Some(Teller::GeminiSpan { batch: signal.parent.clone() });
        if signal.parent.is_empty() {
            self.note_request(request_key(report, tool, &request["args"]), &id);
        }
        report.finished_call(&call, spanned_ending(report, call.class), log);
    }
}
