//! The Agent Trajectory Interchange Format, which has no field for how a call ended.

use std::path::Path;

use deedbook_proto::{
    error::{Error, Result},
    v1::Outcome,
};
use itertools::Itertools;
use serde_json::Value;

use crate::import::{
    call::Call,
    ending::Ending,
    event::Place,
    json::{blocks, elements, first, text, time, words},
    log::Log,
    name::{
        Piece::{Id, Words},
        fingerprint,
    },
    reader::{Format, Reader},
    usage::Usage,
};

struct Trajectory;

pub(super) fn detect(item: &Value, _: &Path) -> Option<Format> {
    recognises(item).then(|| Format::new("atif", Trajectory))
}

fn recognises(item: &Value) -> bool {
    text(item, "schema_version").starts_with("ATIF-v1.")
}

impl Reader for Trajectory {
    fn read(&mut self, item: &Value, log: &mut Log) -> Result<bool> {
        read_run(item, "", log).map(|()| true)
    }
}

fn read_run(trajectory: &Value, parent_run: &str, log: &mut Log) -> Result<()> {
    if !trajectory["steps"].is_array() {
        return Err(Error::invalid("it has no `steps`"));
    }
    let steps = elements(&trajectory["steps"])?;
    let agent = &trajectory["agent"];
    // Subagents, continuations and even strangers share a session id. The opening tells them apart,
    // and stays the same while the file grows.
    let own = steps.clone().filter(|step| step["is_copied_context"] != true);
    let opening = own.clone().take_while_inclusive(|step| step["source"] != "agent");
    let opening = opening
        .map(|step| format!("{}{}{}", step["timestamp"], step["message"], step["tool_calls"]))
        .join("");
    let id = first(trajectory, &["trajectory_id", "session_id"]);
    let run = format!(
        "{id}-{}",
        fingerprint(&[Id(parent_run), Words(text(agent, "name")), Words(&opening)])
    );
    let mut at = Place::new("atif", text(agent, "name"), run.trim_start_matches('-'));
    at.parent_run = parent_run.to_owned();
    at.model = text(agent, "model_name").to_owned();
    at.time = steps.map(|step| time(&step["timestamp"])).find(|time| *time != 0).unwrap_or(0);
    log.start(
        &at,
        &[("version", text(agent, "version")), ("session", text(trajectory, "session_id"))],
    );
    for step in own {
        let step = &*step;
        at.is_time_borrowed = step["timestamp"].is_null();
        if !at.is_time_borrowed {
            at.time = time(&step["timestamp"]);
        }
        let said = words(&step["message"]);
        let results = blocks(&step["observation"]["results"]);
        match text(step, "source") {
            "user" => log.prompt(&at, &said),
            "system" if step["extra"]["context_management"].is_object() => {
                log.compaction(&at, &said)
            }
            "agent" => {
                at.model =
                    step["model_name"].as_str().unwrap_or(text(agent, "model_name")).to_owned();
                log.respond(&at);
                log.think(&at, text(step, "reasoning_content"));
                log.think(&at, &said);
                read_calls(step, results, &at, log);
                let metrics = &step["metrics"];
                let usage = Usage::summed(metrics, &["prompt_tokens"], &["completion_tokens"]);
                log.spend(&at, "", usage.costing(&metrics["cost_usd"]));
            }
            _ => {}
        }
    }
    let totals = &trajectory["final_metrics"];
    let usage = Usage::summed(totals, &["total_prompt_tokens"], &["total_completion_tokens"]);
    log.spent_in_all(&at, usage.costing(&totals["total_cost_usd"]));
    blocks(&trajectory["subagent_trajectories"])
        .iter()
        .try_for_each(|child| read_run(child, &at.run, log))
}

fn read_calls(step: &Value, results: &[Value], at: &Place, log: &mut Log) {
    let calls = blocks(&step["tool_calls"]);
    for (position, asked) in calls.iter().enumerate() {
        let made_up = format!("step-{}-{}", step["step_id"], position + 1);
        let id = Some(text(asked, "tool_call_id")).filter(|id| !id.is_empty()).unwrap_or(&made_up);
        let call = Call::new(id, text(asked, "function_name"), &asked["arguments"]);
        log.call(at, &call);
        let answers = |result: &&Value| match result["source_call_id"].as_str() {
            Some(named) => named == id,
            None => calls.len() == 1,
        };
        if results.iter().any(|result| answers(&result)) {
            let output =
                results.iter().filter(answers).map(|result| words(&result["content"])).join("\n");
            // What a command or a page prints says nothing of how the call ended.
            let ending = match call.class {
                "edit" => Ending::of_editor(&output),
                _ => Ending::new(Outcome::Unspecified, output),
            };
            log.result(at, id, ending);
        }
    }
    let is_unclaimed = |result: &&Value| calls.len() != 1 && result["source_call_id"].is_null();
    for result in results.iter().filter(is_unclaimed) {
        log.retrieved(at, "observation", &words(&result["content"]));
    }
}
