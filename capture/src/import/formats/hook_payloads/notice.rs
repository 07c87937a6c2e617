//! What one payload tells by itself.

use deedbook_proto::{
    error::{Error, Result},
    v1::Outcome,
};
use serde_json::Value;

use crate::import::{
    call::{Account, Call, Naming, Teller},
    ending::{Decision, Ending},
    event::Place,
    formats::{claude_code, codex, codex_tools, gemini, gemini_tools, hermes, opencode},
    json::{first, plain, text, words},
    name::{
        Piece::{Id, Words},
        fingerprint, has_fingerprint,
    },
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
    /// Gemini CLI.
    Gemini,
    /// OpenCode, through the plugin that `hook install` writes.
    OpenCode,
}

/// What one payload tells.
pub(in crate::import) enum Notice {
    Prompt(String),
    /// A prompt that no person typed.
    MachinePrompt {
        sender: String,
        words: String,
    },
    /// How work ended that earlier calls left running, by their ids.
    LateResults(Vec<(String, Ending)>),
    /// A call starts, or ends.
    Call(Box<Call>, Option<Ending>),
    /// The host asks the person about a call, and gives no id for it.
    Asked(Box<Call>),
    Decision(Box<Call>, Decision),
    /// A turn ends with this message.
    Closing(String),
    /// The run ends, perhaps with a closing message.
    End(String),
    /// The host has opened a session again that it had ended.
    Resumed,
    Nothing,
}

impl Host {
    pub(super) fn of(payload: &Value) -> Option<Self> {
        let event = payload["hook_event_name"].as_str()?;
        let is_rollout = text(payload, "transcript_path").contains("rollout-");
        let is_geminis = event.starts_with("Before")
            || event.starts_with("After")
            || text(payload, "transcript_path").contains("/chats/session-");
        Some(match event.starts_with(char::is_lowercase) {
            true if event.contains('.') => Self::OpenCode,
            true => Self::Hermes,
            false if is_geminis => Self::Gemini,
            false if is_rollout || payload.get("turn_id").is_some() => Self::Codex,
            false => Self::ClaudeCode,
        })
    }

    pub(super) fn payloads_name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code-hooks",
            Self::Codex => "codex-hooks",
            Self::Hermes => "hermes-hooks",
            Self::Gemini => "gemini-cli-hooks",
            Self::OpenCode => "opencode-hooks",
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
            Self::Gemini => Place {
                parent_run: subagent.map_or("", |_| session).to_owned(),
                ..Place::new(gemini::NAME, gemini::NAME, subagent.unwrap_or(session))
            },
            Self::OpenCode => Place {
                parent_run: text(payload, "parent_session_id").to_owned(),
                ..Place::new(opencode::NAME, opencode::NAME, session)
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
            Self::Codex => {
                let mut call = codex_tools::call(id, tool, input);
                // Codex tells its hooks of no `workdir`.
                if call.account == Account::FolderKnown && call.cwd.is_empty() {
                    call.account = Account::FolderGuessed;
                }
                call
            }
            Self::Hermes => Call::new(id, tool, input),
            Self::Gemini => {
                let mut call = gemini_tools::call(at, id, tool, input);
                if let Some(response) = payload["response_id"].as_str() {
                    call.naming =
                        Naming::Given(gemini_tools::name_in_response(at, response, &call));
                } else if has_fingerprint(id) {
                    call.teller = Some(Teller::GeminiHook);
                }
                call
            }
            Self::OpenCode => opencode::tools::call(id, tool, input),
        })
    }

    pub(in crate::import) fn notice(self, payload: &Value, at: &Place) -> Notice {
        let response = &payload["tool_response"];
        let extra = &payload["extra"];
        let ending = match (text(payload, "hook_event_name"), self) {
            ("UserPromptSubmit", Self::ClaudeCode) => return claude_prompt(payload),
            ("UserPromptSubmit", _) => return Notice::Prompt(words(&payload["prompt"])),
            ("pre_llm_call", _) => return Notice::Prompt(words(&extra["user_message"])),
            ("post_approval_response", _) => return hermes_decision(extra),
            ("BeforeAgent", _) => return gemini_prompt(text(payload, "prompt")),
            ("AfterAgent", _) => return Notice::Closing(words(&payload["prompt_response"])),
            ("Notification", Self::Gemini) => {
                let asked = gemini_tools::asked_about(at, &payload["details"]);
                return asked.map_or(Notice::Nothing, |call| Notice::Asked(Box::new(call)));
            }
            ("AfterTool", _) => {
                Some(gemini_tools::hooked_ending(self.call(payload, at).class, response))
            }
            ("chat.message", _) => return Notice::Prompt(opencode::typed(&payload["parts"])),
            // The database has the closing message.
            ("session.idle", _) => return Notice::Closing(String::new()),
            ("tool.execute.after", _) => {
                let ending = opencode::tools::ending(self.call(payload, at).class, response);
                ending.map(|ending| opencode::tools::with_grant(ending, &payload["permission"]))
            }
            ("PermissionRequest", _) => return Notice::Asked(self.call(payload, at)),
            ("Stop", _) => return Notice::Closing(words(&payload["last_assistant_message"])),
            ("post_llm_call", _) => return Notice::Closing(words(&extra["assistant_response"])),
            // Claude Code's own helpers, which suggest a prompt or the like, have no type.
            ("SubagentStop", _) if !at.parent_run.is_empty() && payload["agent_type"] != "" => {
                return Notice::End(words(&payload["last_assistant_message"]));
            }
            ("SessionEnd" | "on_session_finalize" | "plugin.dispose", _) => {
                return Notice::End(String::new());
            }
            ("SessionStart", _) if payload["source"] == "resume" => return Notice::Resumed,
            ("PreToolUse" | "pre_tool_call" | "BeforeTool" | "tool.execute.before", _) => None,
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

fn claude_prompt(payload: &Value) -> Notice {
    let results = claude_code::notifications(&payload["prompt"]);
    let words = claude_code::typed(&payload["prompt"]);
    match claude_code::machine_behind(payload, &words) {
        _ if words.is_empty() => Notice::LateResults(results),
        Some(sender) => Notice::MachinePrompt { sender: sender.to_owned(), words },
        None => Notice::Prompt(words),
    }
}

fn gemini_prompt(prompt: &str) -> Notice {
    match gemini::is_typed(prompt) {
        true => Notice::Prompt(gemini::typed(prompt).to_owned()),
        false => Notice::MachinePrompt { sender: gemini::SENDER.into(), words: prompt.into() },
    }
}

fn claude_output(response: &Value) -> String {
    let parts = [
        &response["stdout"],
        &response["stderr"],
        &response["file"]["content"],
        &response["content"],
        &response["result"],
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

pub(in crate::import) fn place_of(host: Host, payload: &Value, time: i64) -> Result<Place> {
    let at = host.place(payload, time);
    match text(payload, "hook_event_name").is_empty() || at.run.is_empty() {
        true => Err(Error::invalid("the payload lacks its `hook_event_name` or its `session_id`")),
        false => Ok(at),
    }
}
