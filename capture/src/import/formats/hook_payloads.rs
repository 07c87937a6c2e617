//! What Claude Code, Codex and Hermes give their hooks, live or saved one a line.

use std::path::Path;

use deedbook_proto::{
    error::{Error, Result},
    v1::{Flag, Outcome},
};
use serde_json::Value;

use super::{claude_code, codex, codex_tools, hermes};
use crate::import::{
    call::Call,
    ending::{Decision, Ending},
    event::Place,
    json::{first, plain, text, words},
    log::Log,
    name::{
        Piece::{Id, Words},
        fingerprint,
    },
    reader::{Format, Reader},
};

/// An agent program that runs hooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    /// Claude Code.
    ClaudeCode,
    /// Codex.
    Codex,
    /// Hermes Agent.
    Hermes,
}

/// A file of payloads, one a line.
struct Payloads(Host);

/// What one payload tells.
pub(in crate::import) enum Notice {
    Prompt(String),
    Call(Box<Call>, Option<Ending>),
    Decision(Box<Call>, Decision),
    Nothing,
}

pub(super) fn detect(item: &Value, _: &Path) -> Option<Format> {
    Host::of(item).map(|host| Format::new(host.payloads_name(), Payloads(host)))
}

impl Host {
    fn of(payload: &Value) -> Option<Self> {
        let event = payload["hook_event_name"].as_str()?;
        let is_rollout = text(payload, "transcript_path").contains("rollout-");
        Some(match event.starts_with(char::is_lowercase) {
            true => Self::Hermes,
            false if is_rollout || payload.get("turn_id").is_some() => Self::Codex,
            false => Self::ClaudeCode,
        })
    }

    fn payloads_name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code-hooks",
            Self::Codex => "codex-hooks",
            Self::Hermes => "hermes-hooks",
        }
    }

    fn place(self, payload: &Value, time: i64) -> Place {
        let session = text(payload, "session_id");
        let extra = &payload["extra"];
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
        let tool = text(payload, "tool_name");
        let input = &payload["tool_input"];
        let id = match payload["tool_use_id"]
            .as_str()
            .unwrap_or(text(&payload["extra"], "tool_call_id"))
        {
            // Old hosts give none. The call and its result must still find each other.
            "" => &fingerprint(&[Id(&at.run), Id(tool), Words(&input.to_string())]),
            id => id,
        };
        Box::new(match self {
            Self::ClaudeCode => claude_code::call(id, tool, input),
            Self::Codex => codex_tools::call(id, tool, input),
            Self::Hermes => Call::new(id, tool, input),
        })
    }

    pub(in crate::import) fn notice(self, payload: &Value, at: &Place) -> Notice {
        let response = &payload["tool_response"];
        let extra = &payload["extra"];
        let ending = match (text(payload, "hook_event_name"), self) {
            ("UserPromptSubmit", Self::ClaudeCode) => {
                return Notice::Prompt(claude_code::typed(&payload["prompt"]));
            }
            ("UserPromptSubmit", _) => return Notice::Prompt(words(&payload["prompt"])),
            ("pre_llm_call", _) => return Notice::Prompt(words(&extra["user_message"])),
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
            _ => return Notice::Nothing,
        };
        Notice::Call(self.call(payload, at), ending)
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

fn hermes_decision(extra: &Value) -> Notice {
    let choice = text(extra, "choice");
    let reason = text(extra, "description");
    let note = format!("{choice}: {reason}");
    let decision = match choice {
        "once" | "session" | "always" => Decision::by_person(Outcome::Granted, &note),
        "deny" => Decision::by_person(Outcome::Denied, &note),
        "smart_approve" => Decision::automatic(Outcome::Granted, &note),
        "timeout" | "smart_deny" => Decision::automatic(Outcome::Denied, &note),
        _ => return Notice::Nothing,
    };
    let input = serde_json::json!({"command": extra["command"]});
    Notice::Decision(Box::new(Call::new(text(extra, "tool_call_id"), "terminal", &input)), decision)
}

impl Notice {
    pub fn tell(self, at: &Place, log: &mut Log) {
        match self {
            Self::Prompt(words) => log.prompt(at, &words),
            Self::Call(call, ending) => {
                // A call's end repeats it, in case its start was never heard of.
                if ending.is_none() || log.header_of(&call.id).is_none() {
                    log.call(at, &call);
                }
                if let Some(ending) = ending {
                    log.result(at, &call.id, ending);
                }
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
        let at = place_of(self.0, payload, 0)?;
        let before = log.events.len();
        self.0.notice(payload, &at).tell(&at, log);
        Ok(log.events.len() > before)
    }
}

pub(in crate::import) fn place_of(host: Host, payload: &Value, time: i64) -> Result<Place> {
    let at = host.place(payload, time);
    match text(payload, "hook_event_name").is_empty() || at.run.is_empty() {
        true => Err(Error::invalid("the payload lacks its `hook_event_name` or its `session_id`")),
        false => Ok(at),
    }
}
