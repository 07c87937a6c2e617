//! What a host tells its hooks, as the very events that importing its transcript gives.

use std::{fs::File, os::unix::fs::FileExt, path::Path, time::Duration};

use bytes::Bytes;
use deedbook_proto::{
    error::{Error, Result},
    v1::{Flag, Kind, Outcome, Verb, details::Body},
};
use serde_json::Value;

use super::{
    call::Call,
    ending::{Decision, Ending},
    event::{Event, Place, fingerprint},
    formats::{Reader, claude_code, codex, codex_tools, hermes, hermes_database::Database},
    json::{self, first, plain, text, words},
    log::Log,
};

/// How much of a transcript is read: its start for the goal, and its end for what led to a call.
const HEAD_BYTES: u64 = 64 << 10;
const TAIL_BYTES: u64 = 192 << 10;
const LATEST_MESSAGES: u32 = 24;
const TURN_EDGES: [&str; 3] = ["UserPromptSubmit", "Stop", "SessionEnd"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    ClaudeCode,
    Codex,
    Hermes,
}

/// A file of payloads, one a line.
pub(super) struct Payloads(pub Host);

/// What one payload tells.
enum News {
    Prompt(String),
    Call(Box<Call>, Option<Ending>),
    Decision(Box<Call>, Decision),
    Nothing,
}

impl Host {
    pub(super) fn of(payload: &Value) -> Option<Self> {
        let event = payload["hook_event_name"].as_str()?;
        let is_rollout = text(payload, "transcript_path").contains("rollout-");
        Some(match event.starts_with(char::is_lowercase) {
            true => Self::Hermes,
            false if is_rollout || payload.get("turn_id").is_some() => Self::Codex,
            false => Self::ClaudeCode,
        })
    }

    pub(super) fn payloads_name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code-hooks",
            Self::Codex => "codex-hooks",
            Self::Hermes => "hermes-hooks",
        }
    }

    fn place(self, payload: &Value, time: i64) -> Place {
        let (session, extra) = (text(payload, "session_id"), &payload["extra"]);
        let subagent = Some(text(payload, "agent_id")).filter(|id| !id.is_empty());
        let place = match self {
            Self::ClaudeCode => claude_code::place(session, subagent),
            Self::Codex => Place {
                parent_run: subagent.map_or("", |_| session).to_owned(),
                ..Place::new(codex::NAME, codex::NAME, subagent.unwrap_or(session))
            },
            Self::Hermes => {
                let other = first(extra, &["session_id", "session_key", "task_id"]);
                Place::new(
                    hermes::NAME,
                    hermes::NAME,
                    if session.is_empty() { other } else { session },
                )
            }
        };
        Place {
            model: payload["model"].as_str().unwrap_or(text(extra, "model")).to_owned(),
            cwd: text(payload, "cwd").to_owned(),
            policy: vec![("permission_mode", text(payload, "permission_mode").to_owned())],
            time,
            ..place
        }
    }

    fn call(self, payload: &Value, at: &Place) -> Box<Call> {
        let (tool, input) = (text(payload, "tool_name"), &payload["tool_input"]);
        let id = match payload["tool_use_id"]
            .as_str()
            .unwrap_or(text(&payload["extra"], "tool_call_id"))
        {
            // Old hosts give none. The call and its result must still find each other.
            "" => &fingerprint(&[&at.run, tool, &input.to_string()]),
            id => id,
        };
        Box::new(match self {
            Self::ClaudeCode => claude_code::call(id, tool, input),
            Self::Codex => codex_tools::call(id, tool, input),
            Self::Hermes => Call::new(id, tool, input),
        })
    }

    fn news(self, payload: &Value, at: &Place) -> News {
        let (response, extra) = (&payload["tool_response"], &payload["extra"]);
        let ending = match (text(payload, "hook_event_name"), self) {
            ("UserPromptSubmit", Self::ClaudeCode) => {
                return News::Prompt(claude_code::typed(&payload["prompt"]));
            }
            ("UserPromptSubmit", _) => return News::Prompt(words(&payload["prompt"])),
            ("pre_llm_call", _) => return News::Prompt(words(&extra["user_message"])),
            ("post_approval_response", _) => return hermes_decision(extra),
            ("PreToolUse" | "pre_tool_call", _) => None,
            // The response is the command's own output, with no exit code.
            ("PostToolUse", Self::Codex)
                if payload["tool_name"] == "Bash" && response.is_string() =>
            {
                Some(Ending::new(Outcome::Unspecified, plain(response)))
            }
            ("PostToolUse", Self::Codex) => {
                Some(codex_tools::ending(self.call(payload, at).class, response))
            }
            ("PostToolUse", _) => {
                Some(claude_code::ending(false, claude_output(response), response))
            }
            ("PostToolUseFailure", _) => {
                Some(claude_code::ending(true, plain(&payload["error"]), &Value::Null))
            }
            ("PermissionDenied", _) => {
                let reason = text(payload, "reason");
                Some(Ending::refused(Decision::automatic(Outcome::Denied, reason), reason))
            }
            ("post_tool_call", _) => Some(hermes_ending(extra)),
            _ => return News::Nothing,
        };
        News::Call(self.call(payload, at), ending)
    }
}

fn claude_output(response: &Value) -> String {
    let parts = [
        &response["stdout"],
        &response["stderr"],
        &response["file"]["content"],
        &response["content"],
        response,
    ];
    let said: Vec<String> = parts.map(words).into_iter().filter(|part| !part.is_empty()).collect();
    if said.is_empty() && response.get("stdout").is_none() {
        plain(response)
    } else {
        said.join("\n")
    }
}

fn hermes_ending(extra: &Value) -> Ending {
    let mut ending = hermes::ending(&extra["result"]);
    if ending.output.is_empty() {
        ending.output = plain(&extra["error_message"]);
    }
    // `ok` is also said of a command that exited with an error.
    ending.outcome = match (text(extra, "status"), ending.outcome) {
        ("blocked", _) | (_, Outcome::Denied) => Outcome::Denied,
        ("error" | "cancelled", _) => Outcome::Failed,
        ("ok", Outcome::Unspecified) if !ending.output.contains("approval") => Outcome::Succeeded,
        (_, outcome) => outcome,
    };
    ending
}

fn hermes_decision(extra: &Value) -> News {
    let (choice, reason) = (text(extra, "choice"), text(extra, "description"));
    let note = format!("{choice}: {reason}");
    let decision = match choice {
        "once" | "session" | "always" => Decision::by_person(Outcome::Granted, &note),
        "deny" => Decision::by_person(Outcome::Denied, &note),
        "smart_approve" => Decision::automatic(Outcome::Granted, &note),
        "timeout" | "smart_deny" => Decision::automatic(Outcome::Denied, &note),
        _ => return News::Nothing,
    };
    let input = serde_json::json!({"command": extra["command"]});
    News::Decision(Box::new(Call::new(text(extra, "tool_call_id"), "terminal", &input)), decision)
}

impl News {
    fn tell(self, at: &Place, log: &mut Log) {
        match self {
            Self::Prompt(words) => log.prompt(at, &words),
            Self::Call(call, ending) => {
                // A call's end repeats it, in case its start was never heard of.
                if ending.is_none() || log.header_of(&call.id).is_none() {
                    log.call(at, &call);
                }
                ending.into_iter().for_each(|ending| log.result(at, &call.id, ending));
            }
            // With no call named, it is no approval of any one action.
            Self::Decision(call, decision) if call.id.is_empty() => {
                let words = format!("{}\n{}", decision.note, call.script);
                log.instruct(at, Flag::Trusted, "the answer to a request for approval", &words);
            }
            Self::Decision(call, decision) => log.decide(at, &call, &decision),
            Self::Nothing => {}
        }
    }
}

impl Reader for Payloads {
    fn read(&mut self, payload: &Value, log: &mut Log) -> Result<bool> {
        let (at, before) = (place_of(self.0, payload, 0)?, log.events.len());
        self.0.news(payload, &at).tell(&at, log);
        Ok(log.events.len() > before)
    }
}

fn place_of(host: Host, payload: &Value, time: i64) -> Result<Place> {
    let at = host.place(payload, time);
    match text(payload, "hook_event_name").is_empty() || at.run.is_empty() {
        true => Err(Error::invalid("the payload lacks its `hook_event_name` or its `session_id`")),
        false => Ok(at),
    }
}

/// The events of one payload, received at `time`. If the transcript can be read, a call comes with
/// its reasoning and with the prompt and context that it cites. For Hermes that is its `state.db`.
pub fn events(
    host: Host,
    payload: &Value,
    time: i64,
    transcript: Option<&Path>,
) -> Result<Vec<Event>> {
    let (mut at, mut log) = (place_of(host, payload, time)?, Log::default());
    let mut news = host.news(payload, &at);
    let News::Call(call, ending) = &mut news else {
        let is_between_turns = TURN_EDGES.contains(&text(payload, "hook_event_name"));
        let refusals =
            transcript.filter(|_| is_between_turns).map(|path| refusals(host, path, &at));
        news.tell(&at, &mut log);
        return Ok(refusals.into_iter().flatten().chain(log.events).collect());
    };
    if let ("Write", [(file, verb)], None) = (&call.tool[..], &mut call.resources[..], &ending) {
        let is_there = Path::new(&at.cwd).join(file).exists();
        *verb = if is_there { Verb::Update } else { Verb::Create };
    }
    let (mut events, written) = lead_up(host, transcript, &at, call);
    if let Some(Event(written)) = &written {
        at.model = Some(&written.header.model_epoch)
            .filter(|model| !model.is_empty())
            .unwrap_or(&at.model)
            .clone();
        // Only a rollout says in which folder a command runs.
        if let (Host::Codex, Some(Body::Command(command))) = (host, &written.details.body) {
            call.cwd = command.step.as_ref().map(|step| step.cwd.clone()).unwrap_or_default();
        }
    }
    // The call itself is the hook's, as another hook may have rewritten what the model asked for.
    news.tell(&at, &mut log);
    for Event(mut draft) in log.events {
        if let (Some(Event(written)), Kind::Command) = (&written, draft.header.kind()) {
            draft.header.context.clone_from(&written.header.context);
            draft.header.proposal.clone_from(&written.header.proposal);
        }
        if events.iter().all(|Event(known)| known.header.source != draft.header.source) {
            events.push(Event(draft));
        }
    }
    Ok(events)
}

/// No hook fires when the person refuses a call, so that is taken from the transcript.
fn refusals(host: Host, transcript: &Path, at: &Place) -> Vec<Event> {
    let mut log = Log::default();
    read_transcript(host, transcript, at, &mut log);
    let denied = log.events.iter().filter(|Event(draft)| draft.header.outcome() == Outcome::Denied);
    let denied: Vec<String> = denied.map(|Event(draft)| draft.header.action.clone()).collect();
    log.events.retain(|Event(draft)| denied.contains(&draft.header.action));
    log.events
}

/// The run's start and what the call cites, and the call's command as the transcript would give it.
fn lead_up(
    host: Host,
    transcript: Option<&Path>,
    at: &Place,
    call: &Call,
) -> (Vec<Event>, Option<Event>) {
    let mut log = Log::default();
    // A transcript that cannot be read costs only the reasons.
    if transcript.and_then(|path| read_transcript(host, path, at, &mut log)).is_none() {
        return (Vec::new(), None);
    }
    let source = call.source(at);
    if log.events.iter().all(|Event(draft)| draft.header.source != source[..]) {
        // The transcript lags behind. Its prompt holds, but its reasoning may be for another call.
        log.respond(at);
        log.call(at, call);
    }
    let command = log.events.iter().find(|Event(draft)| draft.header.source == source[..]).cloned();
    let mut wanted = vec![Bytes::copy_from_slice(&at.digest(&["run"]))];
    if let Some(Event(command)) = &command {
        wanted.extend(command.header.context.iter().chain([&command.header.proposal]).cloned());
    }
    // Earlier calls are cited if the ledger has them, but are not this payload's to store.
    log.events.retain(|Event(draft)| {
        draft.header.kind() != Kind::Command && wanted.contains(&draft.header.source)
    });
    (log.events, command)
}

fn read_transcript(host: Host, path: &Path, at: &Place, log: &mut Log) -> Option<()> {
    // Opening a pipe would wait for its writer.
    let size = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
    let mut reader: Box<dyn Reader> = match host {
        Host::ClaudeCode => Box::new(claude_code::Transcript::default()),
        Host::Codex => Box::new(codex::Rollout::new(&at.run)),
        Host::Hermes => {
            let database = Database::open(path, Duration::ZERO).ok()??;
            let [head, tail] = database.ends_of(&at.run, LATEST_MESSAGES).ok()?;
            let mut reader = hermes::Messages::new("");
            reader.read(&head, log).ok()?;
            if json::blocks(&tail["messages"]).len() == LATEST_MESSAGES as usize {
                log.skip();
            }
            return reader.read(&tail, log).ok().map(drop);
        }
    };
    let file = File::open(path).ok()?;
    let parts = match size <= HEAD_BYTES + TAIL_BYTES {
        true => [(0, 0), (0, size)],
        false => [(0, HEAD_BYTES), (size - TAIL_BYTES, TAIL_BYTES)],
    };
    for (from, length) in parts {
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, from).ok()?;
        log.skip();
        // A line that is cut at either end is no JSON.
        for line in
            String::from_utf8_lossy(&bytes).lines().filter_map(|line| json::parse(line).ok())
        {
            let _ = reader.read(&line, log);
        }
    }
    Some(())
}
