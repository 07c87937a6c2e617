//! SWE-agent's `.traj` files, which hold no times, ids or exit codes.

use std::path::Path;

use deedbook_proto::{
    error::{Error, Result},
    v1::{Outcome, Verb},
};
use serde_json::Value;

use crate::import::{
    call::Call,
    ending::Ending,
    event::Place,
    json::{elements, text, unquoted, words},
    log::Log,
    name::{Piece::Words, fingerprint},
    reader::{Format, Reader, file_name},
    usage::Usage,
};

const NAME: &str = "swe-agent";

struct Trajectory {
    file: String,
}

pub(super) fn detect(item: &Value, path: &Path) -> Option<Format> {
    recognises(item).then(|| Format::new(NAME, Trajectory { file: file_name(path) }))
}

fn recognises(item: &Value) -> bool {
    item["trajectory"].is_array() && (item.get("history").is_some() || item.get("info").is_some())
}

/// SWE-agent's own commands look like a shell's. `open_file` is what they act on if they name none.
fn call(id: &str, action: &str, open_file: &str) -> Call {
    let line = action.lines().next().unwrap_or_default();
    // A quoted text may go on in later lines, so the words before it are all that can be had.
    let words: Vec<String> = shlex::Shlex::new(line).take(3).collect();
    let word = |position: usize| words.get(position).map_or("", String::as_str);
    let (class, file, verb) = match (word(0), word(1)) {
        ("create", path) => ("edit", path, Verb::Create),
        ("edit" | "insert" | "append", _) => ("edit", open_file, Verb::Update),
        ("open", path) => ("read", path, Verb::Read),
        ("goto" | "scroll_up" | "scroll_down", _) => ("read", open_file, Verb::Read),
        ("search_file", _) if word(2).is_empty() => ("search", open_file, Verb::Read),
        ("find_file" | "search_dir" | "search_file", _) => {
            ("search", if word(2).is_empty() { "." } else { word(2) }, Verb::Read)
        }
        ("str_replace_editor", "view") => ("read", word(2), Verb::Read),
        ("str_replace_editor", "create") => ("edit", word(2), Verb::Create),
        ("str_replace_editor", _) => ("edit", word(2), Verb::Update),
        ("submit" | "skip" | "exit_forfeit" | "exit_cost" | "exit_context", _) => {
            ("tool", "", Verb::Read)
        }
        _ => return Call::new(id, "bash", &serde_json::json!({"command": action})),
    };
    let arguments = serde_json::json!({"command": action});
    let mut call =
        Call { id: id.into(), tool: word(0).into(), class, arguments, ..Call::default() };
    call.names(if file == "n/a" { "" } else { file }, verb);
    call
}

impl Reader for Trajectory {
    fn read(&mut self, item: &Value, log: &mut Log) -> Result<bool> {
        let steps = item["trajectory"]
            .as_array()
            .ok_or_else(|| Error::invalid("it has no `trajectory`"))?;
        let Some(first_step) = steps.first() else { return Ok(false) };
        let config = unquoted(&item["replay_config"]);
        let asked = elements(&item["history"])?
            .find(|message| message["role"] == "user" && message["is_demo"] != true)
            .map(|message| words(&message["content"]));
        let stated = config["problem_statement"]["text"].as_str().map(String::from);
        let task = stated.or(asked).unwrap_or_default();
        // The file is rewritten after each step. Where the first step was timed, it tells attempts apart.
        let own =
            if first_step["execution_time"].is_number() { first_step } else { &item["trajectory"] };
        let problem = config["problem_statement"]["id"].as_str().unwrap_or("task");
        let run = format!("{problem}-{}", fingerprint(&[Words(&task), Words(&own.to_string())]));
        let mut at = Place::new(NAME, NAME, &run);
        at.model = text(&config["agent"]["model"], "name").to_owned();
        log.start(
            &at,
            &[("file", &self.file), ("exit_status", text(&item["info"], "exit_status"))],
        );
        log.prompt(&at, &task);
        for (position, step) in steps.iter().enumerate() {
            let action = text(step, "action").trim();
            if action.is_empty() {
                continue;
            }
            // As a string, the state is that before the step, and as an object, that after it.
            let before =
                if step["state"].is_string() { step } else { &steps[position.saturating_sub(1)] };
            let state = unquoted(&before["state"]);
            at.cwd = text(&state, "working_dir").to_owned();
            let call = call(&format!("step-{}", position + 1), action, text(&state, "open_file"));
            log.respond(&at);
            log.think(&at, text(step, "thought"));
            log.call(&at, &call);
            if let Some(output) = step["observation"].as_str() {
                let ending = match call.class {
                    "edit" | "read" => Ending::of_editor(output),
                    _ => Ending::new(Outcome::Unspecified, output),
                };
                log.result(&at, &call.id, ending);
            }
        }
        let totals = &item["info"]["model_stats"];
        let usage = Usage::summed(totals, &["tokens_sent"], &["tokens_received"]);
        log.spent_in_all(&at, usage.costing(&totals["instance_cost"]));
        Ok(true)
    }
}
