//! Codex's log records.

use deedbook_proto::{Hash, v1::Outcome};
use lru::LruCache;

use super::{REMEMBERED_MAX, Report};
use crate::import::{
    call::Call,
    ending::{Decision, Ending},
    formats::{codex_tools, tools::mcp_name},
    json::plain,
    log::{Log, latest},
};

pub(super) const EVENTS: [&str; 3] = ["user_prompt", "tool_decision", "tool_result"];
/// The tool that runs a script of code mode, and the start of the id of each call in a script.
const SCRIPT: &str = "exec";
const IN_SCRIPT: &str = "exec-";

pub(super) struct Memory {
    /// For each run, when a call in a script was last reported.
    latest_inner_calls: LruCache<Hash, i64>,
}

impl Default for Memory {
    fn default() -> Self {
        Self { latest_inner_calls: latest(REMEMBERED_MAX) }
    }
}

fn call(report: &Report) -> Call {
    let signal = report.signal;
    let tool = signal.get(&["tool_name"]);
    let tool = match signal.get(&["tool_namespace"]).strip_prefix("mcp__") {
        Some(server) => &mcp_name(server.trim_end_matches('_'), tool),
        None => tool,
    };
    let id = report.call_id(&["call_id"]);
    report.account(codex_tools::call(&id, tool, signal.any(&["arguments"])))
}

fn decision(report: &Report) -> Option<Decision> {
    let word = report.signal.get(&["decision"]).to_lowercase();
    let source = report.signal.get(&["source"]).to_lowercase();
    let note = format!("{word} ({source})");
    let outcome = match &word[..] {
        // Nobody answered, whoever was asked.
        "timed_out" => return Some(Decision::automatic(Outcome::Denied, &note)),
        _ if word == "abort" || word.starts_with("denied") => Outcome::Denied,
        _ if !word.starts_with("approved") => return None,
        // A standing rule let it through, and nobody looked at this call.
        _ if source == "config" => Outcome::Waived,
        _ => Outcome::Granted,
    };
    Some(match source.starts_with("user") {
        true => Decision::by_person(outcome, &note),
        false => Decision::automatic(outcome, &note),
    })
}

fn ending(report: &Report, class: &str) -> Ending {
    let mut ending = codex_tools::ending(class, report.signal.any(&["output", "error"]));
    // Codex also says `true` of a command that exited with an error, or is still running.
    ending.outcome = match (&plain(&report.signal.attributes["success"])[..], ending.outcome) {
        ("false", Outcome::Denied) => Outcome::Denied,
        ("false", _) => Outcome::Failed,
        ("true", Outcome::Unspecified) => Outcome::Succeeded,
        (_, outcome) => outcome,
    };
    ending
}

impl Memory {
    pub fn read(&mut self, report: &Report, log: &mut Log) {
        if report.event == "user_prompt" {
            return report.prompt(log);
        }
        let call = call(report);
        let run = report.key(&[]);
        if call.id.starts_with(IN_SCRIPT) {
            let latest = self.latest_inner_calls.get_or_insert_mut(run, || 0);
            *latest = report.at.time.max(*latest);
        }
        // The calls in a script are the actions, and the script is none.
        let has_inner_calls =
            self.latest_inner_calls.get(&run).is_some_and(|latest| *latest >= report.started());
        if report.event == "tool_decision" {
            if let Some(decision) = decision(report) {
                log.decide(&report.at, &call, &decision);
            }
        } else if !(call.tool == SCRIPT && has_inner_calls) {
            report.finished_call(&call, ending(report, call.class), log);
        }
    }
}
