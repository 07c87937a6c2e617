//! What `claude -p --output-format stream-json` prints. Its lines are a transcript's under other
//! names, so the two give the same actions.

use std::path::Path;

use deedbook_proto::{error::Result, v1::Step};
use deedbook_query::shell;
use lru::LruCache;
use serde_json::{Value, json};

use super::claude_code::{self, Transcript};
use crate::import::{
    event::Place,
    json::{blocks, text, time, words},
    log::{Log, latest},
    reader::{Format, Reader},
    usage::Usage,
};

const NAME: &str = "claude-code-stream";
const CALLS_MAX: usize = 256;
/// What Claude Code adds to the output of a command that left the project's folders.
const FOLDER_RESET: &str = "Shell cwd was reset to ";

struct Stream {
    transcript: Transcript,
    /// What the opening line says, and a transcript says on every line.
    settings: Value,
    model: String,
    /// A subagent, a compaction or a search has used tokens that the turns' own counts leave out.
    has_side_requests: bool,
    /// The id of the subagent that each call started.
    subagents: LruCache<String, String>,
    /// The commands that are running, by the ids of their calls.
    scripts: LruCache<String, String>,
    /// The latest time on any line.
    time: i64,
}

pub(super) fn detect(item: &Value, _: &Path) -> Option<Format> {
    let is_own = match text(item, "type") {
        "system" => item["subtype"] == "init" && item["tools"].is_array(),
        "assistant" | "user" => item.get("parent_tool_use_id").is_some(),
        _ => false,
    };
    (is_own && item["session_id"].is_string()).then(|| {
        let stream = Stream {
            transcript: Transcript::default(),
            settings: json!({}),
            model: String::new(),
            has_side_requests: false,
            subagents: latest(CALLS_MAX),
            scripts: latest(CALLS_MAX),
            time: 0,
        };
        Format::new(NAME, stream)
    })
}

impl Reader for Stream {
    fn read(&mut self, line: &Value, log: &mut Log) -> Result<bool> {
        log.is_of_stream = true;
        self.time = self.time.max(time(&line["timestamp"]));
        match (text(line, "type"), text(line, "subtype")) {
            ("system", "init") => {
                log.start_without_goal(&claude_code::place(text(line, "session_id"), None));
                text(line, "model").clone_into(&mut self.model);
                self.settings = json!({
                    "cwd": line["cwd"], "permissionMode": line["permissionMode"],
                    "version": line["claude_code_version"],
                });
            }
            ("system", "task_started") => {
                let call = text(line, "tool_use_id").to_owned();
                self.subagents.put(call, text(line, "task_id").to_owned());
            }
            ("system", "task_notification") => {
                let at =
                    Place { time: self.time, ..claude_code::place(text(line, "session_id"), None) };
                let summary = text(line, "summary");
                if let Some(ending) =
                    claude_code::end_of_task(text(line, "status"), summary, summary)
                {
                    log.late_result(&at, text(line, "tool_use_id"), ending);
                }
            }
            ("user" | "assistant", _) | ("system", "compact_boundary") => {
                self.has_side_requests |= line["subtype"] == "compact_boundary";
                let renamed = self.renamed_for_transcript(line);
                if line["parent_tool_use_id"].is_null() {
                    self.follow_shell(&line["message"]);
                }
                return self.transcript.read(&renamed, log);
            }
            ("result", _) => {
                self.transcript.pause(log);
                self.result(line, log);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn pause(&mut self, log: &mut Log) {
        self.transcript.pause(log);
    }
}

impl Stream {
    fn renamed_for_transcript(&mut self, line: &Value) -> Value {
        let mut renamed = self.settings.clone();
        for (own, name) in [
            ("type", "type"),
            ("subtype", "subtype"),
            ("uuid", "uuid"),
            ("timestamp", "timestamp"),
            ("message", "message"),
            ("session_id", "sessionId"),
            ("tool_use_result", "toolUseResult"),
            ("isSynthetic", "isMeta"),
        ] {
            renamed[name] = line[own].clone();
        }
        renamed["parentUuid"] = Value::Null;
        if let Some(call) = line["parent_tool_use_id"].as_str() {
            let started = self.subagents.get(call).map_or(call, String::as_str);
            renamed["isSidechain"] = true.into();
            self.has_side_requests = true;
            renamed["agentId"] = line["agent_id"].as_str().unwrap_or(started).into();
        }
        renamed
    }

    /// The shell keeps its folder from call to call, and the stream names only the first.
    fn follow_shell(&mut self, message: &Value) {
        for block in blocks(&message["content"]) {
            let input = &block["input"];
            if block["name"] == "Bash" && input["run_in_background"] != true {
                self.scripts.put(text(block, "id").to_owned(), text(input, "command").to_owned());
            }
            let script = self.scripts.pop(text(block, "tool_use_id"));
            let Some(script) = script.filter(|_| block["is_error"] != true) else { continue };
            let mut names = script.split(|c: char| !c.is_alphanumeric() && c != '_');
            if !names.any(|name| matches!(name, "cd" | "pushd" | "popd")) {
                continue;
            }
            let output = words(&block["content"]);
            let reset = output.lines().next_back().and_then(|it| it.strip_prefix(FOLDER_RESET));
            let step = Step { script, ..Step::default() };
            let moved = || shell::folder_after(&step, text(&self.settings, "cwd"));
            let folder = reset.map(String::from).or_else(moved);
            self.settings["cwd"] = folder.unwrap_or_default().into();
        }
    }

    fn result(&self, line: &Value, log: &mut Log) {
        let at = Place { time: self.time, ..claude_code::place(text(line, "session_id"), None) };
        let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        let of_turn = Usage::of(&line["usage"], &inputs);
        log.spent_in_all(&at, of_turn.costing(&line["total_cost_usd"]));
        // This count and the cost also cover earlier runs of the session, and a fork's parent.
        let of_session = &line["modelUsage"][&self.model];
        let has_searched = of_session["webSearchRequests"].as_u64().is_some_and(|count| count > 0);
        if of_session.is_object() && !self.has_side_requests && !has_searched {
            let inputs = ["inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens"];
            let of_session = Usage::summed(of_session, &inputs, &["outputTokens"]);
            log.spent_in_all(&at, of_session);
            log.spent_in_turn(&at, of_turn, of_session);
        }
        log.close(&at, text(line, "result"));
        log.end_run(&at);
    }
}
