//! The log records in which Claude Code and Codex report their tool decisions and results.

use deedbook_proto::v1::Outcome;

use super::{
    conventions::is_withheld,
    signal::{NAME, Signal},
};
use crate::import::{
    ending::{Decision, Ending},
    event::Place,
    formats::{claude_code, codex, codex_tools},
    json::{integer, plain, time},
    log::Log,
    name::{
        Piece::{Id, Words},
        fingerprint,
    },
};

/// The agent and the kind of event, if the record is one of those that are kept.
pub(super) fn subject(record: &Signal) -> Option<(&'static str, &str)> {
    let (host, event) = record.name.split_once('.')?;
    let agent = if host == "codex" { codex::NAME } else { claude_code::NAME };
    matches!(event, "tool_decision" | "tool_result" | "user_prompt").then_some((agent, event))
}

fn decision(record: &Signal) -> Option<Decision> {
    let word = record.get(&["decision"]).to_lowercase();
    let source = record.get(&["source"]).to_lowercase();
    let note = format!("{word} ({source})");
    let is_persons = source.starts_with("user");
    let outcome = match &word[..] {
        "reject" | "denied" | "abort" => Outcome::Denied,
        _ if word != "accept" && !word.starts_with("approved") => return None,
        // A standing rule let it through, and nobody looked at this call.
        _ if source == "config" => Outcome::Waived,
        _ => Outcome::Granted,
    };
    Some(if is_persons {
        Decision::by_person(outcome, &note)
    } else {
        Decision::automatic(outcome, &note)
    })
}

pub(super) fn read(record: &Signal, log: &mut Log) {
    let Some((agent, event)) = subject(record) else { return };
    let at = Place {
        model: record.get(&["model"]).to_owned(),
        time: Some(time(&record.attributes["event.timestamp"]))
            .filter(|time| *time > 0)
            .unwrap_or(record.start),
        ..Place::new(NAME, agent, record.get(&["session.id", "conversation.id"]))
    };
    let tool = record.get(&["tool_name"]);
    let moment = at.time.to_string();
    let id = match record.get(&["tool_use_id", "call_id"]) {
        "" => fingerprint(&[Id(&at.run), Id(&moment), Words(&record.attributes.to_string())]),
        id => id.to_owned(),
    };
    let input = record.any(&["tool_input", "arguments", "tool_parameters"]);
    let mut call = if agent == codex::NAME {
        codex_tools::call(&id, tool, input)
    } else {
        claude_code::call(&id, tool, input)
    };
    if call.class == "shell" && call.script.is_empty() {
        call.script = plain(&call.arguments["full_command"]);
    }
    call.name_as_telemetry(agent, &at);
    match event {
        "user_prompt" => {
            let words = record.get(&["prompt"]);
            if !is_withheld(words) {
                log.prompt_named(
                    at.digest(&["prompt", &moment, &fingerprint(&[Words(words)])]),
                    &at,
                    words,
                );
            }
        }
        "tool_decision" => match decision(record) {
            // Claude Code reports no result for a call that it did not run.
            Some(refusal) if refusal.outcome == Outcome::Denied && agent == claude_code::NAME => {
                log.finished_call(&at, &call, at.time, Ending::refused(refusal, ""))
            }
            Some(decision) => log.decide(&at, &call, &decision),
            None => {}
        },
        _ => {
            let mut ending = codex_tools::ending(call.class, record.any(&["output", "error"]));
            // Codex also says `true` of a command that exited with an error, or is still running.
            ending.outcome = match (&plain(&record.attributes["success"])[..], ending.outcome) {
                ("false", Outcome::Denied) => Outcome::Denied,
                ("false", _) if record.get(&["decision_type", "decision"]) == "reject" => {
                    Outcome::Denied
                }
                ("false", _) => Outcome::Failed,
                ("true", Outcome::Unspecified) => Outcome::Succeeded,
                (_, outcome) => outcome,
            };
            let took = integer::<u32>(&record.attributes["duration_ms"])
                .map_or(0, |ms| i64::from(ms) * 1000);
            log.finished_call(
                &Place { time: (at.time - took).max(0), ..at.clone() },
                &call,
                at.time,
                ending,
            );
        }
    }
}
