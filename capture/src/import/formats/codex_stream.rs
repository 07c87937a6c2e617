//! What `codex exec --json` prints. It holds no prompt, model, times or folder.

use std::path::Path;

use deedbook_proto::{
    error::{Error, Result},
    v1::Outcome,
};
use serde_json::{Map, Value, json};

use super::{codex, codex_tools, otlp, tools::mcp_name};
use crate::import::{
    call::{Account, Call, Naming},
    ending::Ending,
    event::Place,
    json::{blocks, first, integer, text, words},
    log::Log,
    name::{
        Piece::{Id, Words},
        fingerprint,
    },
    reader::{Format, Reader, file_stem},
    usage::Usage,
};

const NAME: &str = "codex-stream";

struct Stream {
    at: Place,
    /// The next reasoning belongs to a new response.
    has_acted: bool,
}

pub(super) fn detect(item: &Value, path: &Path) -> Option<Format> {
    let is_own = match text(item, "type") {
        "thread.started" => item["thread_id"].is_string(),
        "item.started" | "item.completed" => text(&item["item"], "id").starts_with("item_"),
        _ => false,
    };
    is_own.then(|| {
        let at = Place::new(NAME, codex::NAME, &file_stem(path));
        Format::new(NAME, Stream { at, has_acted: false })
    })
}

/// The tool and the input of an item that is a call.
fn request(item: &Value) -> Option<(String, Value)> {
    Some(match first(item, &["type", "item_type"]) {
        "command_execution" => {
            // Codex has joined the words of a shell and its script.
            let line = text(item, "command");
            let argv = shlex::split(line)
                .filter(|argv| matches!(&argv[..], [_, flag, _] if flag == "-lc" || flag == "-c"));
            ("shell".into(), json!({"command": argv.map_or(line.into(), Value::from)}))
        }
        "file_change" => {
            let by_path =
                |change: &Value| (text(change, "path").to_owned(), json!({"type": change["kind"]}));
            let changes: Map<_, _> = blocks(&item["changes"]).iter().map(by_path).collect();
            ("apply_patch".into(), codex_tools::patch_naming(&changes.into()).into())
        }
        "mcp_tool_call" => {
            (mcp_name(text(item, "server"), text(item, "tool")), item["arguments"].clone())
        }
        "collab_tool_call" => (text(item, "tool").into(), json!({"message": item["prompt"]})),
        "web_search" => ("web_search".into(), json!({"query": item["query"]})),
        _ => return None,
    })
}

fn ending(item: &Value) -> Ending {
    let said = [
        text(item, "aggregated_output").to_owned(),
        words(&item["result"]["content"]),
        text(&item["error"], "message").to_owned(),
    ];
    let output = said.concat();
    match (codex_tools::status(item), integer(&item["exit_code"])) {
        (Outcome::Denied, _) => Ending::new(Outcome::Denied, output),
        (_, Some(code)) => Ending::exited(code, output),
        (outcome, None) => Ending::new(outcome, output),
    }
}

impl Reader for Stream {
    fn read(&mut self, event: &Value, log: &mut Log) -> Result<bool> {
        match text(event, "type") {
            "thread.started" => {
                text(event, "thread_id").clone_into(&mut self.at.run);
                log.announce(&self.at, &[]);
            }
            "item.started" | "item.completed" => return self.item(event, log),
            "turn.completed" | "turn.failed" => {
                log.spend(&self.at, "", Usage::of(&event["usage"], &["input_tokens"]));
                log.end_turn(&self.at);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Stream {
    fn item(&mut self, event: &Value, log: &mut Log) -> Result<bool> {
        let item = &event["item"];
        let is_complete = event["type"] == "item.completed";
        let kind = first(item, &["type", "item_type"]);
        if matches!(kind, "reasoning" | "agent_message" | "assistant_message") {
            if std::mem::take(&mut self.has_acted) {
                log.respond(&self.at);
            }
            log.think(&self.at, text(item, "text"));
            if kind != "reasoning" {
                log.say(&self.at, text(item, "text"));
            }
            return Ok(true);
        }
        // A search's query is known only at its end.
        let Some((tool, input)) = request(item).filter(|_| is_complete || kind != "web_search")
        else {
            return Ok(false);
        };
        let number = text(item, "id");
        if number.is_empty() {
            return Err(Error::invalid("an item has no `id`"));
        }
        // Each run of a resumed thread counts its items from 0 again.
        let content = fingerprint(&[Id(&self.at.run), Id(&tool), Words(&input.to_string())]);
        let id = format!("{number}.{content}");
        self.has_acted = true;
        if log.header_of(&id).is_none() {
            let mut call = Call::new(&id, &tool, &input);
            let rollout = Place::new(codex::NAME, codex::NAME, &self.at.run);
            let position = codex_tools::next_position(&call, &rollout, log);
            call.naming = Naming::Given(self.at.digest(&["call", &id]));
            let telemetry = Place { format: otlp::NAME, ..rollout.clone() };
            let fuller_runs = [rollout.start_name(), telemetry.start_name()];
            call.account = Account::Stream { fuller_runs, position };
            log.call(&self.at, &call);
        }
        if is_complete {
            log.result(&self.at, &id, ending(item));
        }
        Ok(true)
    }
}
