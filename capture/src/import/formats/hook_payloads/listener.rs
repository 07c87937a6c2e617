//! Hears a host's payloads one by one, and adds to each what earlier ones told.

use std::{borrow::Cow, path::Path};

use deedbook_proto::v1::{Flag, Outcome};
use serde_json::Value;

use super::{
    gemini_ids,
    notice::{Host, Notice},
    open_calls::{McpCall, OpenCall},
};
use crate::import::{
    call::Call,
    ending::{Decision, Ending},
    event::Place,
    formats::hermes,
    log::Log,
    memory::Memory,
    name::{Name, Piece::Words, has_fingerprint},
};

/// The note of a request for permission that not only the person could answer.
const ANYBODY: &str = "anybody";

/// Who hears a host's payloads.
pub struct Listener {
    /// The program that sends them.
    pub host: Host,
    /// Where the agent acts.
    pub environment: String,
    /// Whether its calls are put to the ledger.
    pub is_enforcing: bool,
    /// Whether something other than the person may answer the host's request for permission.
    pub may_another_answer: bool,
    /// Whether the host will write in its transcript who has answered.
    pub will_say_who_answered: bool,
    /// What earlier payloads told.
    pub memory: Memory,
}

/// A digest of what a call does, leaving out what a host may fill in between one event and the next.
fn deed(call: &Call, at: &Place) -> String {
    let whole = |(name, _): &(String, _)| deedbook_query::resource::normalise(name, &at.cwd);
    let words = match call.class {
        "shell" | "mcp" => call.gist(),
        _ => call.resources.iter().map(whole).collect::<Vec<_>>().join("\n"),
    };
    hex::encode(Name::of(&[Words(&words)]).current)
}

impl Listener {
    /// One that remembers only what it hears itself.
    pub fn new(host: Host) -> Self {
        Self {
            host,
            environment: String::new(),
            is_enforcing: false,
            may_another_answer: false,
            will_say_who_answered: false,
            memory: Memory::default(),
        }
    }

    /// Adds to a payload the ids that its host leaves out.
    pub(in crate::import) fn completed<'a>(
        &mut self,
        payload: &'a Value,
        transcript: Option<&Path>,
    ) -> Cow<'a, Value> {
        match self.host {
            Host::Gemini => Cow::Owned(gemini_ids::complete(payload, transcript, &mut self.memory)),
            _ => Cow::Borrowed(payload),
        }
    }

    /// Gives a call the folder in which it runs. A payload has that of the host's own process, or
    /// the one in which the call ended.
    pub(in crate::import) fn place(&self, notice: &Notice, at: &mut Place) {
        let Notice::Call(call, ending) = notice else { return };
        let open = ending.as_ref().and_then(|_| self.open_call(call, at));
        let of_terminal = || self.memory.read(&["folder", &at.agent, &at.run]);
        if let Some(folder) = open.map(|open| open.cwd).or_else(of_terminal) {
            at.cwd = folder;
        }
    }

    /// What a hook noted of a call at its start.
    pub(in crate::import) fn open_call(&self, call: &Call, at: &Place) -> Option<OpenCall> {
        OpenCall::find(&self.memory, &at.agent, &call.id).filter(|open| open.run == at.run)
    }

    /// The name of the run's latest prompt, as a hook heard it.
    pub(in crate::import) fn latest_prompt(&self, at: &Place) -> Option<Vec<u8>> {
        hex::decode(self.memory.read(&["prompt", &at.agent, &at.run])?).ok()
    }

    /// Tells `log` what a payload says.
    pub(in crate::import) fn tell(&mut self, notice: Notice, at: &Place, log: &mut Log) {
        match notice {
            Notice::Prompt(words) => self.prompt(None, &words, at, log),
            Notice::MachinePrompt { sender, words } => self.prompt(Some(&sender), &words, at, log),
            Notice::LateResults(results) => {
                for (id, ending) in results {
                    log.late_result(at, &id, ending);
                }
            }
            Notice::Call(call, None) => self.start(&call, at, log),
            Notice::Call(call, Some(ending)) => self.end(&call, ending, at, log),
            Notice::Asked(call) => self.ask(&call, at, log),
            Notice::Decision(call, decision) => decide(&call, &decision, at, log),
            Notice::Closing(words) if words.trim().is_empty() => {}
            Notice::Closing(words) => log.close(at, &words),
            Notice::End(words) => {
                if !words.trim().is_empty() {
                    log.close(at, &words);
                }
                let resumption = self.memory.read(&["resumed", &at.agent, &at.run]);
                log.end_resumed_run(at, &resumption.unwrap_or_default());
                for note in ["prompt", "folder"] {
                    self.memory.take(&[note, &at.agent, &at.run]);
                }
                self.memory.write(&["ended", &at.agent, &at.run], "");
            }
            // A session in which nothing more happens stays ended.
            Notice::Resumed => self.memory.write(&["ended", &at.agent, &at.run], ""),
            Notice::Nothing => {}
        }
    }

    fn ask(&mut self, call: &Call, at: &Place, log: &mut Log) {
        let deed = deed(call, at);
        if !self.will_say_who_answered {
            let whom = if self.may_another_answer { ANYBODY } else { "" };
            self.memory.write(&["asked", &at.run, &call.tool, &deed], whom);
        }
        // No hook runs after a no, or for a call that is broken off. The transcript tells of those.
        let id = self.memory.read(&["started", &at.run, &call.tool, &deed]);
        if let Some(id) = id.filter(|_| !self.may_another_answer) {
            log.mark(at, at.request_name(&id));
        }
    }

    fn resume_if_ended(&mut self, at: &Place, log: &mut Log) {
        if self.memory.take(&["ended", &at.agent, &at.run]).is_none() {
            return;
        }
        let key = ["resumed", &at.agent, &at.run];
        let last: i64 = self.memory.read(&key).and_then(|it| it.parse().ok()).unwrap_or(0);
        // Saved payloads have no time.
        let resumption = at.time.max(last.saturating_add(1)).to_string();
        self.memory.write(&key, &resumption);
        log.resume_run(at, &resumption);
    }

    fn prompt(&mut self, sender: Option<&str>, words: &str, at: &Place, log: &mut Log) {
        self.resume_if_ended(at, log);
        match sender {
            Some(sender) => log.machine_prompt(at, sender, words),
            None => log.prompt(at, words),
        }
        if let Some(name) = log.latest_prompt(at) {
            self.memory.write(&["prompt", &at.agent, &at.run], &hex::encode(name.to_bytes()));
        }
    }

    fn start(&mut self, call: &Call, at: &Place, log: &mut Log) {
        self.resume_if_ended(at, log);
        let deed = deed(call, at);
        // An earlier request for the same was refused, and says nothing of this call.
        self.memory.take(&["asked", &at.run, &call.tool, &deed]);
        self.memory.write(&["started", &at.run, &call.tool, &deed], &call.id);
        // Claude Code and Codex name each call to the server.
        let is_named = matches!(self.host, Host::ClaudeCode | Host::Codex);
        if call.class == "mcp" && !is_named && !has_fingerprint(&call.id) {
            McpCall::note(&mut self.memory, &at.agent, call);
        }
        let open = OpenCall {
            run: at.run.clone(),
            environment: self.environment.clone(),
            is_enforced: self.is_enforcing,
            cwd: at.cwd.clone(),
            deed,
        };
        if let Ok(note) = serde_json::to_string(&open) {
            self.memory.write(&["call", &at.agent, &call.id], &note);
        }
        log.call(at, call);
    }

    fn end(&mut self, call: &Call, mut ending: Ending, at: &Place, log: &mut Log) {
        // A call's end repeats it, in case its start was never heard of.
        if log.header_of(&call.id).is_none() {
            log.call(at, call);
        }
        let deed = deed(call, at);
        let has_run = ending.outcome != Outcome::Denied;
        if let Some(open) = self.open_call(call, at) {
            self.memory.take(&["call", &at.agent, &call.id]);
            if has_run && open.deed != deed {
                log.ran_instead(at, call);
            }
        }
        self.memory.take(&["started", &at.run, &call.tool, &deed]);
        let asked = self.memory.take(&["asked", &at.run, &call.tool, &deed]);
        if let Some(whom) = asked.filter(|_| has_run && ending.decision.is_none()) {
            ending.decision = Some(match &whom[..] {
                ANYBODY => Decision::automatic(
                    Outcome::Granted,
                    "the host asked, and another hook may have answered",
                ),
                _ => Decision::by_person(Outcome::Granted, "at the host's prompt"),
            });
        }
        if self.host == Host::Hermes
            && let Some(folder) = hermes::folder_after(call, &ending, &at.cwd)
        {
            self.memory.write(&["folder", &at.agent, &at.run], &folder);
        }
        log.result(at, &call.id, ending);
    }
}

fn decide(call: &Call, decision: &Decision, at: &Place, log: &mut Log) {
    if !call.id.is_empty() {
        return log.decide(at, call, decision);
    }
    // With no call named, it is no approval of any one action.
    let words = format!("{}\n{}", decision.note, call.script);
    log.instruct(at, Flag::Trusted, "the answer to a request for approval", &words);
}
