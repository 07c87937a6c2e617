//! The telemetry of Claude Code, Codex and Gemini CLI, which have events of their own.
//!
//! A call keeps the run and the id that its hooks and its transcript give it, so that they are all
//! accounts of one action.

mod claude;
mod codex;
mod gemini;

use deedbook_proto::{Hash, hash};
use deedbook_query::Scope;

use super::{
    conventions::is_withheld,
    signal::{NAME, Signal},
};
use crate::import::{
    call::Call,
    ending::Ending,
    event::Place,
    formats,
    json::{integer, time},
    log::Log,
    name::{
        Piece::{Id, Words},
        fingerprint,
    },
};

/// How many calls or sessions are remembered from one export to the next, of each kind.
const REMEMBERED_MAX: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Agent {
    ClaudeCode,
    Codex,
    Gemini,
}

/// What each agent's earlier signals told, and its later ones leave out.
#[derive(Default)]
pub(super) struct Agents {
    claude: claude::Memory,
    codex: codex::Memory,
    gemini: gemini::Memory,
}

/// One span or log record, with where it happened.
struct Report<'a> {
    signal: &'a Signal,
    agent: Agent,
    event: &'a str,
    at: Place,
    scope: &'a Scope,
}

impl Agent {
    /// The agent that sent a signal, and the signal's name without the agent's.
    pub fn of(signal: &Signal) -> Option<(Self, &str)> {
        match signal.name.split_once('.') {
            Some(("claude_code", event)) => Some((Self::ClaudeCode, event)),
            Some(("codex", event)) if signal.is_log => Some((Self::Codex, event)),
            Some(("gemini_cli", event)) => Some((Self::Gemini, event)),
            _ if signal.get(&["gen_ai.agent.name"]) == formats::gemini::NAME && !signal.is_log => {
                Some((Self::Gemini, signal.get(&["gen_ai.operation.name"])))
            }
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => formats::claude_code::NAME,
            Self::Codex => formats::codex::NAME,
            Self::Gemini => formats::gemini::NAME,
        }
    }

    /// Whether events of this name are read. The others tell of requests, settings and the like.
    pub fn reads(self, event: &str) -> bool {
        let events = match self {
            Self::ClaudeCode => &claude::EVENTS[..],
            Self::Codex => &codex::EVENTS,
            Self::Gemini => &gemini::EVENTS,
        };
        events.contains(&event)
    }
}

impl Agents {
    /// `scope` is the sender's.
    pub fn read(&mut self, signal: &Signal, scope: &Scope, log: &mut Log) {
        let Some((agent, event)) = Agent::of(signal) else { return };
        let session = signal.get(&["session.id", "conversation.id", "gen_ai.conversation.id"]);
        let subagent = Some(signal.get(&["agent_id"])).filter(|id| !id.is_empty());
        let place = match agent {
            Agent::ClaudeCode => formats::claude_code::place(session, subagent),
            _ => Place::new(NAME, agent.name(), session),
        };
        let stated = Some(time(&signal.attributes["event.timestamp"])).filter(|time| *time > 0);
        let at = Place {
            format: NAME,
            model: signal.get(&["model"]).to_owned(),
            time: stated.unwrap_or(signal.start),
            ..signal.locate(place)
        };
        let report = Report { signal, agent, event, at, scope };
        match agent {
            Agent::ClaudeCode => self.claude.read(&report, log),
            Agent::Codex => self.codex.read(&report, log),
            Agent::Gemini => self.gemini.read(&report, log),
        }
    }
}

impl Report<'_> {
    /// A key for something of this run to remember. Senders of different scopes share none.
    fn key(&self, parts: &[&str]) -> Hash {
        hash::source(&[&[&self.scope.list().join("\n"), &self.at.run[..]], parts].concat())
    }

    /// The id in one of these attributes, or else one that is made of all that the signal says.
    fn call_id(&self, attributes: &[&str]) -> String {
        match self.signal.get(attributes) {
            "" => {
                let said = self.signal.attributes.to_string();
                fingerprint(&[Id(&self.at.run), Id(&self.at.time.to_string()), Words(&said)])
            }
            id => id.to_owned(),
        }
    }

    /// Where the agent's hooks and transcript place what this tells of.
    fn own_place(&self) -> Place {
        Place::new(self.agent.name(), self.agent.name(), &self.at.run)
    }

    /// Makes a call, read as the agent's transcript would have it, telemetry's account of that.
    fn account(&self, mut call: Call) -> Call {
        call.name_as_telemetry(self.agent.name(), &self.at);
        call
    }

    /// When the call started. A log record is written at its end.
    fn started(&self) -> i64 {
        let milliseconds = integer::<u32>(&self.signal.attributes["duration_ms"]);
        let took = milliseconds.filter(|_| self.signal.is_log).map_or(0, i64::from) * 1000;
        (self.at.time - took).max(0)
    }

    fn finished_call(&self, call: &Call, ending: Ending, log: &mut Log) {
        let started = Place { time: self.started(), ..self.at.clone() };
        // Spans and log records are exported apart, and the prompt may be in the other.
        if !self.signal.is_log {
            log.start_without_goal(&started);
        }
        log.finished_call(&started, call, self.at.time.max(self.signal.end), ending);
    }

    fn prompt(&self, log: &mut Log) {
        let words = self.signal.get(&["prompt", "user_prompt"]);
        // A span and a log record of one prompt share their trace, and not their time.
        let occasion = match &self.signal.trace[..] {
            "" => &self.at.time.to_string(),
            trace => trace,
        };
        if !is_withheld(words) {
            let name = self.at.digest(&["prompt", occasion, &fingerprint(&[Words(words)])]);
            log.prompt_named(name, &self.at, words);
        }
    }
}
