//! Claude Code transcripts.

mod forks;
mod messages;
mod results;

use std::path::Path;

use deedbook_proto::{
    error::{Error, Result},
    v1::{ContextDetails, Details, Flag, Header, Kind, NestedCall, Outcome, Verb, details::Body},
};
use serde_json::{Value, json};

use self::{
    messages::tell_prompt,
    results::{ending_in, ending_of_call, grant_in, persons_word},
};
pub(super) use self::{
    messages::{end_of_task, machine_behind, notifications, typed},
    results::ending,
};
use crate::import::{
    call::{Account, Call, Naming},
    ending::Ending,
    event::{self, Event, Place},
    json::{blocks, first, plain, tagged, text, texts, time, words},
    log::Log,
    name::{
        Name,
        Piece::{Id, Words},
        fingerprint,
    },
    reader::{Format, Reader},
    usage::Usage,
};

pub(in crate::import) const NAME: &str = "claude-code";
/// Lines that only Claude Code writes, and that may be all that a young file holds.
const BOOKKEEPING: [&str; 4] =
    ["file-history-snapshot", "queue-operation", "permission-mode", "last-prompt"];
/// Side conversations that start with a copy of the session's, and can call no tool themselves.
const ASIDES: [&str; 2] = ["aside_question", "acompact"];
const INPUT_TOKENS: [&str; 3] =
    ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
/// The first release that is known to say who allowed each call.
const NAMES_WHO_ALLOWS: [u32; 3] = [2, 1, 358];
const INTERRUPTION: &str = "[Request interrupted by user";
const UUID_BYTES: usize = 36;
const ECHOES_WAITING_MAX: usize = 64;

#[derive(Default)]
pub(in crate::import) struct Transcript {
    /// The release that wrote the latest message says with each result who allowed its call.
    pub names_who_allows: bool,
    permission_mode: String,
    /// Serves the lines that have no time.
    latest_time: i64,
    /// The latest call that leaves that mode if it succeeds.
    mode_change: String,
    /// Echoed calls that have no result yet, by id.
    echoes: Vec<(String, Event)>,
    /// The id of a command of the person's, whose output is the next message.
    persons_command: Option<String>,
    /// The prompts of an aside since its last call. They are the session's if a call follows.
    copied_prompts: Vec<String>,
    fork: forks::Fork,
}

fn is_aside(line: &Value) -> bool {
    line["isSidechain"] == true && ASIDES.iter().any(|it| text(line, "agentId").starts_with(it))
}

fn printed_for_person(message: &str) -> Option<String> {
    let parts = ["bash-stdout", "bash-stderr"].map(|tag| tagged(message, tag).unwrap_or_default());
    message.starts_with("<bash-std").then(|| parts.concat())
}

fn is_conversation(line: &Value) -> bool {
    let kind = text(line, "type");
    let is_turn = matches!(kind, "user" | "assistant") && line["message"]["role"] == kind;
    !text(line, "sessionId").is_empty() && (is_turn || line.get("parentUuid").is_some())
}

pub(super) fn detect(item: &Value, _: &Path) -> Option<Format> {
    recognises(item).then(|| Format::new(NAME, Transcript::default()))
}

fn recognises(line: &Value) -> bool {
    is_conversation(line)
        || BOOKKEEPING.contains(&text(line, "type"))
        || line["leafUuid"].is_string()
}

/// A subagent is a run of its own.
pub(super) fn place(session: &str, subagent: Option<&str>) -> Place {
    match subagent {
        None => Place::new(NAME, NAME, session),
        Some(subagent) => Place {
            parent_run: session.to_owned(),
            ..Place::new(NAME, NAME, &format!("{session}.{subagent}"))
        },
    }
}

pub(super) fn call(id: &str, tool: &str, input: &Value) -> Call {
    Call { naming: Naming::NeverReused, account: Account::Full, ..Call::new(id, tool, input) }
}

fn call_in(block: &Value) -> Call {
    call(text(block, "id"), text(block, "name"), &block["input"])
}

impl Reader for Transcript {
    fn read(&mut self, line: &Value, log: &mut Log) -> Result<bool> {
        if is_conversation(line) && line["isSidechain"] != true {
            if self.fork.holds(line) {
                return Ok(line["type"] == "user");
            }
            self.read_held_lines(log);
        }
        self.read_line(line, log)
    }

    fn pause(&mut self, log: &mut Log) {
        self.fork.pause();
        self.read_held_lines(log);
    }
}

impl Transcript {
    fn read_held_lines(&mut self, log: &mut Log) {
        for line in self.fork.release() {
            // A line that can be at fault is not held.
            let _ = self.read_line(&line, log);
        }
    }

    fn read_line(&mut self, line: &Value, log: &mut Log) -> Result<bool> {
        let kind = text(line, "type");
        let is_turn = matches!(kind, "user" | "assistant");
        if let Some(mode) = line["permissionMode"].as_str() {
            self.permission_mode = event::id(mode);
        }
        if is_turn && !(is_conversation(line) && line["message"].is_object()) {
            return Err(Error::invalid(format!(
                "this {kind} line lacks its `sessionId` or its `message`"
            )));
        }
        // A fork's figure goes on from its parent's, and does not say from where.
        if kind == "cost-state" && !text(line, "sessionId").is_empty() && !self.fork.has_copies() {
            self.pause(log);
            let at = Place { time: self.latest_time, ..place(text(line, "sessionId"), None) };
            log.cost_in_all(&at, &line["totalCostUSD"]);
            return Ok(true);
        }
        if !is_conversation(line) {
            return Ok(false);
        }
        // A line copied by a fork belongs to the run it came from.
        let session = &self.fork.session_of(line);
        let subagent = line["agentId"].as_str().unwrap_or("sidechain");
        let has_results =
            || blocks(&line["message"]["content"]).iter().any(|it| it["type"] == "tool_result");
        let is_copy = is_aside(line) && (kind == "assistant" || has_results());
        let mut at = place(session, (line["isSidechain"] == true && !is_copy).then_some(subagent));
        at.time = time(&line["timestamp"]);
        self.latest_time = self.latest_time.max(at.time);
        at.cwd = text(line, "cwd").to_owned();
        at.is_fork = self.fork.has_copies() && line["sessionId"] == *session;
        at.policy = vec![("permission_mode", self.permission_mode.clone())];
        let before = log.events.len();
        let attachment = &line["attachment"];
        if is_turn {
            let release = text(line, "version").split('.').map_while(|it| it.parse::<u32>().ok());
            self.names_who_allows = release.ge(NAMES_WHO_ALLOWS);
            log.start(
                &at,
                &[("branch", text(line, "gitBranch")), ("version", text(line, "version"))],
            );
        }
        match (kind, text(attachment, "type")) {
            ("user", _) => self.user(line, &at, log),
            ("assistant", _) => self.assistant(line, at, log)?,
            ("attachment", "queued_command") => {
                self.prompt(line, attachment, &attachment["prompt"], &at, log)
            }
            ("attachment", "file" | "nested_memory") => {
                log.retrieved(&at, first(attachment, &["filename", "path"]), "")
            }
            ("progress", _) if line["data"]["type"] == "agent_progress" => {
                self.echo(line, &at, log)
            }
            ("system", _) if line["subtype"] == "compact_boundary" => log.compaction(&at, ""),
            _ => {}
        }
        Ok(is_turn || log.events.len() > before)
    }

    /// `holder` is the part of the line that has the message, and says who sent it.
    fn prompt(&mut self, line: &Value, holder: &Value, content: &Value, at: &Place, log: &mut Log) {
        let uuid = text(line, "uuid");
        let words = typed(content);
        // A replay repeats a line under its old id.
        if !uuid.is_empty() && log.count(at.digest(&["line", uuid, &words])) > 0 {
            return;
        }
        if uuid.len() == UUID_BYTES && !words.is_empty() && !is_aside(line) {
            log.identify_turn(at, Name::of(&[Id(NAME), Id("turn"), Id(uuid), Words(&words)]));
        }
        if texts(content).any(|text| text.starts_with(INTERRUPTION)) {
            log.interrupt(at);
        }
        for (id, ending) in notifications(content) {
            log.late_result(at, &id, ending);
        }
        match tagged(&words, "bash-input").filter(|_| words.starts_with("<bash-input>")) {
            Some(command) => self.persons_command(uuid, command, at, log),
            None => tell_prompt(holder, &words, at, log),
        }
        if is_aside(line) {
            self.copied_prompts.push(words);
        }
    }

    /// Records what the person ran with `!`.
    fn persons_command(&mut self, uuid: &str, command: &str, at: &Place, log: &mut Log) {
        let id = match uuid {
            "" => fingerprint(&[Id(&at.run), Id(&at.time.to_string()), Words(command)]),
            uuid => uuid.to_owned(),
        };
        let own = Call { is_persons: true, ..call(&id, "Bash", &json!({"command": command})) };
        log.unless_run_is_old(at, |log| _ = log.call(at, &own));
        self.persons_command = Some(id);
    }

    fn user(&mut self, line: &Value, at: &Place, log: &mut Log) {
        let content = &line["message"]["content"];
        let results: Vec<_> =
            blocks(content).iter().filter(|block| block["type"] == "tool_result").collect();
        for block in &results {
            self.result(block, line, at, log);
        }
        if line["isCompactSummary"] == true {
            log.retrieved(at, "summary of dropped context", &words(content));
        } else if results.is_empty() {
            self.message(line, content, at, log);
        }
    }

    /// Reads a user line that holds no result.
    fn message(&mut self, line: &Value, content: &Value, at: &Place, log: &mut Log) {
        if line["isMeta"] == true {
            let words = typed(content);
            if machine_behind(line, &words).is_some() {
                return log.unless_run_is_old(at, |log| self.prompt(line, line, content, at, log));
            }
            let from = "instructions that Claude Code added, as for a skill";
            log.instruct(at, Flag::Unspecified, from, &words);
        } else if let Some(id) = self.persons_command.take()
            && let Some(output) = printed_for_person(&words(content))
        {
            // No exit code is written down.
            log.late_result(at, &id, Ending::new(Outcome::Unspecified, output));
        } else {
            self.prompt(line, line, content, at, log);
        }
    }

    fn assistant(&mut self, line: &Value, mut at: Place, log: &mut Log) -> Result<()> {
        let message = &line["message"];
        let mut outcome = Ok(());
        at.model = text(message, "model").replace("<synthetic>", "");
        let has_call = blocks(&message["content"]).iter().any(|block| block["type"] == "tool_use");
        if has_call && !self.copied_prompts.is_empty() {
            let reasoning = log.reasoning(&at);
            for words in self.copied_prompts.drain(..) {
                tell_prompt(&Value::Null, &words, &at, log);
            }
            log.think(&at, &reasoning);
        }
        // A response comes in several lines.
        let response = text(message, "id");
        if response.is_empty() || log.count(at.digest(&["response", response])) == 0 {
            log.respond(&at);
        }
        // An aside's answer is not the session's, and an error in the model's name is not its word.
        let is_own = !is_aside(line) && message["model"] != "<synthetic>";
        let may_close = is_own && message["stop_reason"] != "tool_use";
        if is_own {
            let usage = Usage::of(&message["usage"], &INPUT_TOKENS).costing(&line["costUSD"]);
            log.spend(&at, response, usage);
        }
        let mut has_spoken = false;
        for block in blocks(&message["content"]) {
            match text(block, "type") {
                "thinking" => log.think(&at, text(block, "thinking")),
                "text" => {
                    log.think(&at, text(block, "text"));
                    if may_close {
                        log.say(&at, text(block, "text"));
                        has_spoken = true;
                    }
                }
                kind if kind.ends_with("_tool_result") => served(kind, block, &at, log),
                "tool_use" if text(block, "id").is_empty() => {
                    outcome = Err(Error::invalid("a tool call has no `id`"))
                }
                "tool_use" => {
                    let mut call = call_in(block);
                    // Claude Code overwrites only what it has read. The result may still say otherwise.
                    if let ("Write", [(file, verb)]) = (&call.tool[..], &mut call.resources[..])
                        && !log.knows_file(&at, file)
                    {
                        *verb = Verb::Create;
                    }
                    if call.tool.ends_with("PlanMode") {
                        self.mode_change.clone_from(&call.id);
                    }
                    log.call(&at, &call);
                }
                _ => {}
            }
        }
        if has_spoken && !has_call && message["stop_reason"] == "end_turn" {
            log.end_turn(&at);
        }
        outcome
    }

    fn result(&mut self, block: &Value, line: &Value, at: &Place, log: &mut Log) {
        let id = text(block, "tool_use_id");
        let started = log.header_of(id).map_or(0, |call| call.time);
        let ending = ending_of_call(block, line, started, at);
        if let Some(from) = persons_word(&ending, &line["toolUseResult"]) {
            log.instruct(at, Flag::Trusted, from, &ending.output);
        }
        if id == self.mode_change && ending.outcome == Outcome::Succeeded {
            self.permission_mode.clear();
        }
        // The subagent has ended, so its calls that have no result will get none.
        let unanswered = self.echoes.extract_if(.., |(_, echo)| echo.0.header.action == id);
        log.events.extend(unanswered.map(|(_, echo)| echo));
        if let Some(grant) = grant_in(line) {
            log.unless_run_is_old(at, |log| log.decide_on(at, id, &grant));
        }
        log.result(at, id, ending);
    }

    /// A subagent's call is kept with the action that started the subagent, and is no action itself.
    fn echo(&mut self, line: &Value, at: &Place, log: &mut Log) {
        let Some(parent) = log.header_of(text(line, "parentToolUseID")) else { return };
        let header = Header { time: at.header().time, ..parent.clone() };
        let echoed = &line["data"]["message"];
        for block in blocks(&echoed["message"]["content"]) {
            let waiting = self.echoes.iter().position(|(id, _)| id == text(block, "tool_use_id"));
            if block["type"] == "tool_use" {
                let call = call_in(block);
                let source = call.source(at).derived(&["echo"]);
                if log.count(source) == 0 {
                    let run = format!("{}.{}", at.run, text(&line["data"], "agentId"));
                    let echo = Event::new(source, &header, Kind::Context, nested(&run, &call, at));
                    self.echoes.push((call.id, echo));
                    log.counts.nested += 1;
                }
            } else if let Some((_, mut echo)) = waiting.map(|position| self.echoes.remove(position))
            {
                if let Some(Body::Context(ContextDetails { nested_call: Some(call), .. })) =
                    &mut echo.0.details.body
                {
                    call.set_outcome(ending_in(block, echoed).outcome);
                }
                log.events.push(echo);
            }
        }
        let excess = self.echoes.len().saturating_sub(ECHOES_WAITING_MAX);
        log.events.extend(self.echoes.drain(..excess).map(|(_, echo)| echo));
    }
}

/// Records what a tool of the model's provider answered, such as an advisor or a web search.
fn served(kind: &str, block: &Value, at: &Place, log: &mut Log) {
    let tool = kind.trim_end_matches("_tool_result");
    let content = &block["content"];
    let answer = content["text"].as_str().map_or_else(|| plain(content), String::from);
    let is_outside = tool.starts_with("web_") || tool == "mcp";
    let flag = if is_outside { Flag::Untrusted } else { Flag::Unspecified };
    log.unless_run_is_old(at, |log| log.instruct(at, flag, tool, &answer));
}

fn nested(run: &str, call: &Call, at: &Place) -> Details {
    let (step, details) = call.describe(at);
    let call = NestedCall {
        run: event::id(run),
        action: event::id(&call.id),
        step: Some(step),
        outcome: Outcome::Unspecified.into(),
    };
    let context = ContextDetails { nested_call: Some(Box::new(call)), ..ContextDetails::default() };
    Details { body: Some(Body::Context(context)), ..details }
}
