//! Claude Code's log records and spans.

use deedbook_proto::{Hash, v1::Outcome};
use lru::LruCache;
use serde_json::{Value, json};

use super::{REMEMBERED_MAX, Report};
use crate::import::{
    call::Call,
    ending::{Decision, Ending},
    formats::{claude_code, tools::mcp_name},
    json::{plain, text, unquoted},
    log::{Log, latest},
};

pub(super) const EVENTS: [&str; 7] = [
    "user_prompt",
    "tool_decision",
    "tool_result",
    "interaction",
    "tool",
    "tool.blocked_on_user",
    "tool.execution",
];
const CALL_ID: [&str; 2] = ["tool_use_id", "gen_ai.tool.call.id"];

pub(super) struct Memory {
    /// How each call ended, by the id of its span. Only that span's children say so.
    endings: LruCache<Hash, Ending>,
}

impl Default for Memory {
    fn default() -> Self {
        Self { endings: latest(REMEMBERED_MAX) }
    }
}

fn call(report: &Report) -> Call {
    let signal = report.signal;
    let parameters = unquoted(signal.any(&["tool_parameters"]));
    let tool = match text(&parameters, "mcp_server_name") {
        "" => signal.get(&["tool_name"]).to_owned(),
        server => mcp_name(server, text(&parameters, "mcp_tool_name")),
    };
    let mut input = unquoted(signal.any(&["tool_input"])).into_owned();
    if input.is_null() {
        input = parameters.get("description").map_or(json!({}), |it| json!({"description": it}));
    }
    // `tool_input` has its long values cut, and a span has none.
    for (name, field) in [("full_command", "command"), ("file_path", "file_path")] {
        let whole = parameters.get(name).or(signal.attributes.get(name));
        if let (Some(whole), Value::Object(input)) = (whole, &mut input) {
            input.insert(field.to_owned(), whole.clone());
        }
    }
    report.account(claude_code::call(&report.call_id(&CALL_ID), &tool, &input))
}

fn decision(report: &Report) -> Option<Decision> {
    let word = report.signal.get(&["decision"]);
    let source = report.signal.get(&["source"]);
    let note = format!("{word} ({source})");
    // Outside its own terminal, Claude Code also names the person for a later call that the rule
    // they saved lets through.
    let is_saved_rule = match (source, report.signal.get(&["app.entrypoint"])) {
        ("user_permanent", entrypoint) => entrypoint != "cli",
        ("user_temporary", entrypoint) => entrypoint.starts_with("sdk"),
        _ => source == "config",
    };
    let outcome = match word {
        "reject" => Outcome::Denied,
        "accept" if is_saved_rule => return Some(Decision::automatic(Outcome::Waived, &note)),
        "accept" => Outcome::Granted,
        _ => return None,
    };
    Some(match source.starts_with("user") {
        true => Decision::by_person(outcome, &note),
        false => Decision::automatic(outcome, &note),
    })
}

fn ending(report: &Report) -> Ending {
    let signal = report.signal;
    let outcome = match &plain(&signal.attributes["success"])[..] {
        "false" if signal.get(&["decision_type", "decision"]) == "reject" => Outcome::Denied,
        "false" => Outcome::Failed,
        "true" => Outcome::Succeeded,
        _ if signal.failure.is_some() => Outcome::Failed,
        _ => Outcome::Unspecified,
    };
    Ending::new(outcome, plain(signal.any(&["output", "error"])))
}

impl Memory {
    pub fn read(&mut self, report: &Report, log: &mut Log) {
        let signal = report.signal;
        let refusal = decision(report).filter(|decision| decision.outcome == Outcome::Denied);
        match (report.event, refusal) {
            ("user_prompt" | "interaction", _) => report.prompt(log),
            // Claude Code reports no result for a call that it did not run.
            ("tool_decision", Some(refusal)) => {
                report.finished_call(&call(report), Ending::refused(refusal, ""), log)
            }
            ("tool_decision", None) => {
                if let Some(decision) = decision(report) {
                    log.decide(&report.at, &call(report), &decision);
                }
            }
            ("tool_result", _) => report.finished_call(&call(report), ending(report), log),
            ("tool.blocked_on_user", Some(refusal)) => {
                self.endings.put(span_key(report, &signal.parent), Ending::refused(refusal, ""));
            }
            ("tool.execution", _) => {
                self.endings.put(span_key(report, &signal.parent), ending(report));
            }
            ("tool", _) => {
                let told = self.endings.get(&span_key(report, &signal.id)).cloned();
                report.finished_call(&call(report), told.unwrap_or_else(|| ending(report)), log);
            }
            _ => {}
        }
    }
}

/// It leaves out the run, as a subagent's inner spans do not name theirs.
fn span_key(report: &Report, span: &str) -> Hash {
    deedbook_proto::hash::source(&[&report.scope.list().join("\n"), &report.signal.trace, span])
}
