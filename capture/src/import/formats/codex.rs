//! Codex rollouts: bare items, items wrapped in a `payload`, and the paginated form.

mod code_mode;
mod forks;
mod script;

use std::path::{Path, PathBuf};

use deedbook_proto::{
    error::{Error, Result},
    v1::Outcome,
};
use deedbook_query::resource;
use lru::LruCache;
use serde_json::{Value, json};

use self::code_mode::Scripts;
use super::codex_tools as tools;
use crate::import::{
    call::{Account, Call},
    ending::{Decision, Ending},
    event::Place,
    json::{first, integer, plain, tagged, text, texts, time, unquoted, words},
    log::{Log, latest},
    name::{
        Piece::{Id, Words},
        fingerprint,
    },
    patches,
    reader::{Format, Reader, file_stem},
    usage::Usage,
};

pub(in crate::import) const NAME: &str = "codex";
const WRAPPERS: [&str; 5] =
    ["session_meta", "turn_context", "response_item", "event_msg", "compacted"];
const PROCESSES_MAX: usize = 256;
/// How many forks of forks are followed back.
const ANCESTORS_MAX: usize = 8;
const UUID_BYTES: usize = 36;

pub(in crate::import) struct Rollout {
    at: Place,
    /// The file, by which that of a fork's parent is found.
    path: Option<PathBuf>,
    /// How many forks lie between this rollout and the one that is being imported.
    generation: usize,
    /// The labels of the run's start.
    labels: Vec<(&'static str, String)>,
    /// A fork repeats this session's header after its own.
    ancestor: String,
    /// The latest count of tokens. A fork's goes on from its parent's.
    total: Usage,
    /// What of that was used before this run, once that is known.
    inherited: Option<Usage>,
    /// The next reasoning or call belongs to a new response.
    is_responding: bool,
    scripts: Scripts,
    /// Commands that outlived their calls, by the number that `write_stdin` knows them by.
    processes: LruCache<i64, String>,
    /// Calls of `write_stdin`, with that number.
    polls: LruCache<String, i64>,
}

fn is_bare_header(line: &Value) -> bool {
    line.get("type").is_none()
        && line["id"].is_string()
        && line["timestamp"].is_string()
        && (line.get("instructions").is_some() || line.get("git").is_some())
}

pub(super) fn detect(item: &Value, path: &Path) -> Option<Format> {
    if !recognises(item) {
        return None;
    }
    // A rollout's name ends in its session's id, which serves if the header is damaged.
    let stem = file_stem(path);
    let session = stem.get(stem.len().saturating_sub(UUID_BYTES)..).unwrap_or(&stem);
    Some(Format::new(NAME, Rollout::new(session).in_file(path)))
}

fn recognises(line: &Value) -> bool {
    WRAPPERS.contains(&text(line, "type")) && line["payload"].is_object()
        || is_bare_header(line)
        || line["record_type"] == "state"
}

impl Reader for Rollout {
    fn read(&mut self, line: &Value, log: &mut Log) -> Result<bool> {
        // The oldest form has only the time of its start, which then stands for all.
        self.at.is_time_borrowed = line.get("timestamp").is_none();
        if !self.at.is_time_borrowed {
            self.at.time = time(&line["timestamp"]);
        }
        let payload = &line["payload"];
        match text(line, "type") {
            "session_meta" => self.header(payload, log)?,
            "turn_context" => {
                self.at.model = text(payload, "model").to_owned();
                self.enter(text(payload, "cwd"));
                let sandbox = first(&payload["sandbox_policy"], &["type", "mode"]);
                self.set_policy(&plain(&payload["approval_policy"]), sandbox);
            }
            "compacted" => log.compaction(&self.at, text(payload, "message")),
            "response_item" => return self.item(payload, log),
            "event_msg" => return Ok(self.event(payload, log)),
            _ if is_bare_header(line) => self.header(line, log)?,
            "message" if line["role"] == "user" => self.bare_user_message(line, log),
            _ => return self.item(line, log),
        }
        Ok(true)
    }

    fn pause(&mut self, log: &mut Log) {
        self.scripts.record_the_rest(log);
    }
}

impl Rollout {
    /// `run` serves until a header names one.
    pub fn new(run: &str) -> Self {
        Self {
            at: Place::new(NAME, NAME, run),
            path: None,
            generation: 0,
            labels: Vec::new(),
            ancestor: String::new(),
            total: Usage::default(),
            inherited: None,
            is_responding: false,
            scripts: Scripts::default(),
            processes: latest(PROCESSES_MAX),
            polls: latest(PROCESSES_MAX),
        }
    }

    /// Lets it read the parent's rollout, if this is a fork's.
    pub fn in_file(self, path: &Path) -> Self {
        Self { path: Some(path.to_owned()), ..self }
    }

    /// Adds to a hook's call what the script that is making it says, if the rollout shows one.
    pub fn complete(&mut self, call: &mut Call) {
        if let Some(shown) = self.scripts.claim(call)
            && call.account == Account::FolderGuessed
        {
            call.cwd.clone_from(&shown.cwd);
            call.account = Account::FolderKnown;
        }
    }

    /// Reads what the parent did before this fork, so that the copies which follow count as such.
    fn read_parent(&mut self, id: &str, log: &mut Log) {
        let own = self.path.as_deref().filter(|_| self.generation < ANCESTORS_MAX);
        let Some(path) = own.and_then(|own| forks::find_rollout(id, own)) else {
            self.at.may_be_copy |= self.path.is_some();
            return;
        };
        let mut parent = Self { generation: self.generation + 1, ..Self::new(id).in_file(&path) };
        for line in forks::lines_of(&path).take_while(|it| time(&it["timestamp"]) <= self.at.time) {
            // What is wrong with that file is said when it is imported.
            let _ = parent.read(&line, log);
        }
        parent.end_turn(log);
        self.inherited = self.inherited.or(Some(parent.total));
    }

    fn announce(&self, log: &mut Log) {
        let labels = self.labels.iter().map(|(name, value)| (*name, &value[..]));
        log.announce(&self.at, &Vec::from_iter(labels));
    }

    fn end_turn(&mut self, log: &mut Log) {
        self.is_responding = false;
        self.scripts.record_the_rest(log);
        log.end_turns();
    }

    fn header(&mut self, header: &Value, log: &mut Log) -> Result<()> {
        let id = text(header, "id");
        let forked_from = text(header, "forked_from_id");
        if id.is_empty() {
            return Err(Error::invalid("the session's header has no `id`"));
        }
        if std::mem::replace(&mut self.ancestor, forked_from.to_owned()) == id {
            self.read_parent(id, log);
            self.announce(log);
            return Ok(());
        }
        let spawn = &header["source"]["subagent"]["thread_spawn"];
        self.at = Place {
            parent_run: text(spawn, "parent_thread_id").to_owned(),
            cwd: text(header, "cwd").to_owned(),
            time: self.at.time,
            is_fork: !forked_from.is_empty(),
            ..Place::new(NAME, NAME, id)
        };
        self.is_responding = false;
        self.inherited = forked_from.is_empty().then(Usage::default);
        self.scripts.has_items = header["history_mode"] == "paginated";
        let labels = [
            ("version", text(header, "cli_version")),
            ("branch", text(&header["git"], "branch")),
            ("commit", text(&header["git"], "commit_hash")),
            ("repository", text(&header["git"], "repository_url")),
            ("forked_from", forked_from),
        ];
        self.labels = labels.map(|(name, value)| (name, value.to_owned())).into();
        self.announce(log);
        Ok(())
    }

    fn enter(&mut self, cwd: &str) {
        if !cwd.is_empty() {
            cwd.clone_into(&mut self.at.cwd);
        }
    }

    fn set_policy(&mut self, approvals: &str, sandbox: &str) {
        self.at.policy =
            vec![("approval_policy", approvals.into()), ("sandbox_policy", sandbox.into())];
    }

    /// The oldest form has no events, so its prompts stand among the instructions that Codex adds.
    fn bare_user_message(&mut self, item: &Value, log: &mut Log) {
        for part in texts(&item["content"]).map(str::trim) {
            if part.starts_with("<environment_context>") {
                let field = |tag| tagged(part, tag).unwrap_or_default();
                self.enter(field("cwd"));
                self.set_policy(field("approval_policy"), field("sandbox_mode"));
            } else if !part.starts_with("<user_instructions>") {
                log.prompt(&self.at, part);
            }
        }
    }

    fn respond(&mut self, log: &mut Log) {
        if !std::mem::replace(&mut self.is_responding, true) {
            log.respond(&self.at);
        }
    }

    fn item(&mut self, item: &Value, log: &mut Log) -> Result<bool> {
        let id = first(item, &["call_id", "id"]);
        match text(item, "type") {
            "reasoning" | "message" if item["role"] == "assistant" || item["role"].is_null() => {
                self.respond(log);
                for thought in texts(&item["summary"]).chain(texts(&item["content"])) {
                    log.think(&self.at, thought);
                }
                if item["type"] == "message" && item["phase"] != "commentary" {
                    log.say(&self.at, &words(&item["content"]));
                }
            }
            "function_call" | "custom_tool_call" | "local_shell_call" if id.is_empty() => {
                return Err(Error::invalid("a tool call has no `call_id`"));
            }
            "custom_tool_call" | "function_call"
                if item["name"] == "exec" && item["input"].is_string() =>
            {
                self.respond(log);
                self.scripts.begin(id, text(item, "input"), &self.at, log);
            }
            "function_call" | "custom_tool_call" => {
                let input = item.get("arguments").unwrap_or(&item["input"]);
                let tool = match text(item, "namespace").trim_end_matches('_') {
                    server if server.starts_with("mcp__") => {
                        format!("{server}__{}", text(item, "name"))
                    }
                    _ => text(item, "name").to_owned(),
                };
                self.call(&tools::call(id, &tool, input), log);
            }
            "local_shell_call" => self.call(&Call::new(id, "local_shell", &item["action"]), log),
            "tool_search_call" => self.call(&Call::new(id, "tool_search", &item["arguments"]), log),
            // The provider runs it, so the item is its own result.
            "web_search_call" => {
                let made_up = fingerprint(&[
                    Id(&self.at.run),
                    Id(&self.at.time.to_string()),
                    Words(&item.to_string()),
                ]);
                let id = if id.is_empty() { &made_up } else { id };
                self.call(&Call::new(id, "web_search", &item["action"]), log);
                log.result(&self.at, id, Ending::new(tools::status(item), ""));
            }
            "function_call_output" | "custom_tool_call_output" => self.output(id, item, log),
            "tool_search_output" => log.result(&self.at, id, Ending::new(tools::status(item), "")),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn call(&mut self, call: &Call, log: &mut Log) {
        self.respond(log);
        if let ("write_stdin", Some(process)) =
            (&call.tool[..], integer(&call.arguments["session_id"]))
        {
            self.polls.put(call.id.clone(), process);
        }
        tools::record(call, &self.at, log);
    }

    fn output(&mut self, id: &str, item: &Value, log: &mut Log) {
        self.is_responding = false;
        if self.scripts.end(id, &item["output"], &self.at, log) {
            return;
        }
        let ending = tools::ending(log.class_of(id), &item["output"]);
        match (self.polls.pop(id), tools::running_process(&ending.output)) {
            (None, Some(process)) => drop(self.processes.put(process, id.to_owned())),
            (Some(process), None) if ending.exit_code.is_some() => {
                if let Some(command) = self.processes.pop(&process) {
                    log.result(&self.at, &command, ending.clone());
                }
            }
            _ => {}
        }
        log.result(&self.at, id, ending);
    }

    fn count_tokens(&mut self, counts: &Value, log: &mut Log) {
        let [total, last] = ["total_token_usage", "last_token_usage"]
            .map(|name| Usage::of(&counts[name], &["input_tokens"]));
        if total == Usage::default() {
            return;
        }
        self.total = total;
        let before = if last == Usage::default() { last } else { total.since(last) };
        log.spent_in_all(&self.at, total.since(*self.inherited.get_or_insert(before)));
    }

    /// Says whether the event mattered. Most repeat an item.
    fn event(&mut self, event: &Value, log: &mut Log) -> bool {
        let (item, id) = match &event["item"] {
            item if event["type"] == "item_completed" => (item, text(item, "id")),
            _ => (event, text(event, "call_id")),
        };
        let (tool, input, ending) = match text(item, "type") {
            "user_message" | "UserMessage" => {
                self.is_responding = false;
                log.prompt(&self.at, &words(item.get("message").unwrap_or(&item["content"])));
                return true;
            }
            "token_count" => {
                self.count_tokens(&item["info"], log);
                return false;
            }
            "task_complete" | "turn_complete" | "turn_aborted" => {
                self.scripts.record_the_rest(log);
                if let Some(words) = item["last_agent_message"].as_str() {
                    log.close(&self.at, words);
                }
                self.end_turn(log);
                if item["type"] == "turn_aborted" {
                    log.interrupt(&self.at);
                }
                return true;
            }
            "exec_command_end" | "CommandExecution" => {
                let output = text(item, "aggregated_output");
                let ending = match (tools::status(item), integer(&item["exit_code"])) {
                    (Outcome::Denied, _) => Ending::new(Outcome::Denied, output),
                    (_, Some(code)) => Ending::exited(code, output),
                    (outcome, None) => Ending::new(outcome, output),
                };
                let cwd = text(item, "cwd");
                let cwd =
                    if cwd.starts_with("file:") { resource::display(cwd) } else { cwd.into() };
                ("exec_command".into(), json!({"command": item["command"], "cwd": cwd}), ending)
            }
            "patch_apply_end" | "FileChange" => {
                let output = [text(item, "stdout"), text(item, "stderr")].concat();
                let ending = match (tools::status(item), item["success"].as_bool()) {
                    (Outcome::Unspecified, Some(is_success)) => {
                        Ending::flagged(!is_success, output)
                    }
                    (outcome, _) => Ending::new(outcome, output),
                };
                ("apply_patch".into(), tools::patch_naming(&item["changes"]).into(), ending)
            }
            "mcp_tool_call_end" | "McpToolCall" => {
                let asked = item.get("invocation").unwrap_or(item);
                let result = &item["result"];
                let mut ending = Ending::of_fields(result.get("Ok").unwrap_or(result));
                if ending.outcome != Outcome::Failed {
                    ending.outcome = match (result.get("Ok"), result.get("Err")) {
                        (Some(_), _) => Outcome::Succeeded,
                        (_, Some(_)) => Outcome::Failed,
                        _ => tools::status(item),
                    };
                }
                let tool = format!("mcp__{}__{}", text(asked, "server"), text(asked, "tool"));
                (tool, unquoted(&asked["arguments"]).into_owned(), ending)
            }
            _ => return false,
        };
        let is_declined = ending.outcome == Outcome::Denied;
        let refusal = tools::refusal(&ending.output)
            .unwrap_or_else(|| Decision::if_asked(Outcome::Denied, &self.at, id));
        let decision = Some(refusal).filter(|_| is_declined);
        let patches = match ending.outcome {
            Outcome::Succeeded => patches::of_codex(&item["changes"]),
            _ => Vec::new(),
        };
        let ending = Ending { decision, patches, ..ending };
        if id.is_empty() {
            return false;
        }
        if log.header_of(id).is_none() {
            self.call_of_item(tools::call(id, &tool, &input), event, log);
        }
        log.result(&self.at, id, ending);
        true
    }

    /// Records a call that only its item tells of, as one that a script or the person made.
    fn call_of_item(&mut self, mut call: Call, event: &Value, log: &mut Log) {
        call.unwrap_shell();
        call.is_persons = event.get("item").unwrap_or(event)["source"] == "user_shell";
        if !call.is_persons
            && let Some(shown) = self.scripts.claim(&mut call)
        {
            // An item names a patch's files, and only the script has its text.
            if shown.class == "edit" {
                call.arguments.clone_from(&shown.arguments);
            }
            call.note.clone_from(&shown.note);
        }
        self.scripts.has_items |= call.caller.is_some();
        let started = integer::<i64>(&event["started_at_ms"]).and_then(|ms| ms.checked_mul(1000));
        let at = Place { time: started.unwrap_or(self.at.time), ..self.at.clone() };
        tools::record(&call, &at, log);
    }
}
