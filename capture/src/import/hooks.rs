//! Turns a live hook's payload into the very events that importing its transcript gives.

mod ends;
mod late;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use deedbook_proto::{
    error::Result,
    v1::{Flag, Kind, Outcome, ProposalDetails, Verb, details::Body},
};
use deedbook_query::marks;
use serde_json::Value;

use self::ends::{Ends, Extent, Transcript};
pub(crate) use self::late::{Follower, Turn};
pub use super::formats::hook_payloads::{Host, Listener};
pub(crate) use super::formats::hook_payloads::{McpCall, OpenCall};
use super::{
    call::{Account, Call},
    event::{Event, Place},
    formats::hook_payloads::{Notice, place_of},
    log::Log,
    name::Name,
    skipped,
    source::Source,
};

/// What a hook makes of one payload.
pub struct Heard {
    /// In the order in which they are to be stored.
    pub events: Vec<Event>,
    /// The id of the payload's run.
    pub run: String,
    /// That run's own transcript, if the host may yet write more about what the payload tells.
    pub to_follow: Option<PathBuf>,
}

/// How the turn stands after a payload that the transcript lags behind.
fn turn_after(notice: &Notice) -> Option<Turn> {
    match notice {
        Notice::Closing(_) | Notice::End(_) => Some(Turn::Over),
        Notice::Prompt(_)
        | Notice::MachinePrompt { .. }
        | Notice::LateResults(_)
        | Notice::Call(..) => Some(Turn::Running),
        Notice::Asked(_) | Notice::Decision(..) | Notice::Resumed | Notice::Nothing => None,
    }
}

impl Listener {
    /// Reads one payload, received at `time`. If the transcript can be read, a call comes with its
    /// reasoning and with the prompt and context that it cites. For Hermes and OpenCode that is
    /// a database.
    pub fn hear(&mut self, payload: &Value, time: i64, transcript: Option<&Path>) -> Result<Heard> {
        let payload = &*self.completed(payload, transcript);
        let of_subagent = payload["agent_transcript_path"].as_str().map(Path::new);
        let transcript = of_subagent.or(transcript);
        let mut at = place_of(self.host, payload, time)?;
        let mut notice = self.host.notice(payload, &at);
        self.place(&notice, &mut at);
        // A subagent's events may name its parent's transcript, whose turn goes on.
        let own = transcript.filter(|path| {
            let is_own = at.parent_run.is_empty() || self.host == Host::OpenCode;
            path.is_file() && (is_own || is_subagents(path, payload))
        });
        let turn = turn_after(&notice);
        if let Some(turn) = own.and(turn) {
            turn.note(&mut self.memory, &at);
        }
        if let (Notice::Asked(_), Some(path)) = (&notice, transcript) {
            self.will_say_who_answered = self.names_who_allows(path, &at);
        }
        let is_start = matches!(notice, Notice::Call(_, None));
        let (mut events, written) = match (&mut notice, own.zip(turn)) {
            (Notice::Call(call, ending), _) => {
                if ending.is_none() {
                    tell_create_from_update(call, &at);
                }
                self.lead_up(transcript, &mut at, call).unwrap_or_default()
            }
            (_, Some((path, turn))) => (self.late_events(path, &at, turn), None),
            _ => (Vec::new(), None),
        };
        // A result follows its command.
        let results: Vec<Event> = match written {
            Some(_) => {
                events.extract_if(.., |Event(it)| it.header.kind() == Kind::Result).collect()
            }
            None => Vec::new(),
        };
        let mut log = Log::default();
        // The call itself is the hook's, as another hook may have rewritten what the model asked for.
        self.tell(notice, &at, &mut log);
        if !results.is_empty() {
            log.events.retain(|Event(draft)| draft.header.kind() != Kind::Result);
            log.events.extend(results);
        }
        for Event(mut draft) in log.events {
            if let (Some(Event(written)), Kind::Command) = (&written, draft.header.kind()) {
                draft.header.context.clone_from(&written.header.context);
                draft.header.proposal.clone_from(&written.header.proposal);
            }
            let name = draft.header.source.first_chunk::<32>();
            if events.iter().all(|Event(known)| known.header.source.first_chunk() != name) {
                events.push(Event(draft));
            }
        }
        // Nothing about a call is late before it has ended.
        let to_follow = own.filter(|_| turn.is_some() && !is_start).map(PathBuf::from);
        Ok(Heard { events, run: at.run, to_follow })
    }

    /// Whether the host will write in its transcript who answers a request for permission.
    fn names_who_allows(&self, path: &Path, at: &Place) -> bool {
        let mut transcript = Transcript::new(self.host, &at.run, path);
        transcript.read_ends(path, Ends::OF_OWN_RUN, &at.run, &mut Log::default(), |_, _| ());
        matches!(transcript, Transcript::ClaudeCode(it) if it.names_who_allows)
    }

    /// What the transcript shows and no hook has told, such as a call that the person refused.
    fn late_events(&self, path: &Path, at: &Place, turn: Turn) -> Vec<Event> {
        let mut events = late::at_ends(self.host, path, Ends::OF_OWN_RUN, at, turn, &self.memory);
        if self.host == Host::ClaudeCode {
            for path in late::unread_subagents(path, &self.memory) {
                events.extend(late::at_ends(
                    self.host,
                    &path,
                    Ends::OF_SUBAGENT,
                    at,
                    Turn::Running,
                    &self.memory,
                ));
            }
        }
        events
    }

    /// The run's start and what the call cites, and the call's command as the transcript would give
    /// it. A transcript that cannot be read costs only the reasons.
    fn lead_up(
        &self,
        path: Option<&Path>,
        at: &mut Place,
        call: &mut Call,
    ) -> Option<(Vec<Event>, Option<Event>)> {
        let mut log = Log::default();
        let path = path?;
        let mut transcript = Transcript::new(self.host, &at.run, path);
        // Each line of Claude Code's says where it belongs. Other hosts say that only at the start.
        let ends = match self.host {
            Host::ClaudeCode if self.open_call(call, at).is_some() => Ends::AFTER_CALL,
            Host::ClaudeCode if self.latest_prompt(at).is_some() => Ends::BEFORE_CALL,
            _ => Ends::OF_OWN_RUN,
        };
        let extent = transcript.read_ends(path, ends, &at.run, &mut log, |_, _| ())?;
        // A cap should meet this very call. Tokens are counted from the start of the transcript.
        let usage = log.events.iter().rfind(|Event(it)| marks::is_usage(&it.header));
        let usage = usage.filter(|_| extent == Extent::Whole).cloned();
        let name = call.source(at);
        let written = log.events.iter().find(|Event(it)| name.is_in(&it.header.source));
        let is_behind = written.is_none();
        let mut command = match written {
            Some(written) => {
                take_folder(call, written);
                written.clone()
            }
            None => {
                transcript.complete(call);
                // The transcript lags behind, so its reasoning may be for another call.
                log.respond(at);
                log.call(at, call);
                log.events.iter().rfind(|Event(it)| it.header.kind() == Kind::Command)?.clone()
            }
        };
        let header = &mut command.0.header;
        if !header.model_epoch.is_empty() {
            at.model.clone_from(&header.model_epoch);
        }
        let start = at.start_name().to_bytes();
        let wanted = || [&start, &header.proposal].into_iter().chain(&header.context);
        log.events.retain(|Event(draft)| {
            let source = draft.header.source.first_chunk::<32>();
            // Only a rollout has a command's exit code.
            let is_its_result = self.host == Host::Codex
                && draft.header.kind() == Kind::Result
                && draft.header.check != marks::COPY
                && draft.header.action == header.action
                && call.class == "shell";
            // Earlier calls are cited if the ledger has them, but are not this payload's to store.
            let is_of_earlier_call =
                !draft.header.action.is_empty() && draft.header.kind() != Kind::Proposal;
            is_its_result || !is_of_earlier_call && wanted().any(|it| it.first_chunk() == source)
        });
        log.events.extend(usage);
        // The latest prompt may be too far back in the transcript, or not written yet.
        let has_prompt = log.events.iter().any(|Event(draft)| draft.header.has(Flag::Prompt));
        if (is_behind || !has_prompt)
            && let Some(prompt) = self.latest_prompt(at).map(Bytes::from)
            && !header.context.contains(&prompt)
        {
            header.context.push(prompt);
        }
        Some((log.events, Some(command)))
    }
}

/// Whether a transcript is that of the subagent which a payload is about.
fn is_subagents(path: &Path, payload: &Value) -> bool {
    payload["agent_id"].as_str().is_some_and(|id| super::reader::file_name(path).contains(id))
}

fn tell_create_from_update(call: &mut Call, at: &Place) {
    if let ("Write", [(file, verb)]) = (&call.tool[..], &mut call.resources[..]) {
        let is_there = Path::new(&at.cwd).join(file).exists();
        *verb = if is_there { Verb::Update } else { Verb::Create };
    }
}

/// Replaces a hook's guess at a command's folder with what the transcript says.
fn take_folder(call: &mut Call, Event(written): &Event) {
    if let (Account::FolderGuessed, Some(Body::Command(command))) =
        (call.account, &written.details.body)
    {
        call.cwd = command.step.as_ref().map(|step| step.cwd.clone()).unwrap_or_default();
        call.account = Account::FolderKnown;
    }
}

/// Reduces a payload's events to one that holds only ids, for when their content cannot be stored.
///
/// For a call it is a proposal, under a name of its own, so that importing the transcript later
/// still adds the command.
pub(crate) fn ids_only(events: &[Event], cause: &str) -> Option<Event> {
    let command = events.iter().rfind(|Event(draft)| draft.header.kind() == Kind::Command);
    let Event(draft) = command.or(events.last())?;
    let own = Source::from_bytes(&draft.header.source)?.own;
    let name = Name { current: own, former: own }.derived(&["ids only"]);
    let mut header = draft.header.clone();
    header.context.clear();
    header.proposal.clear();
    header.flags = 0;
    header.set_outcome(Outcome::Unspecified);
    let note = format!("a hook kept only this event's ids, as {cause}");
    let Event(mut kept) = skipped::record(name, &header, &note, "");
    if command.is_some() {
        kept.header.set_kind(Kind::Proposal);
        kept.details.body = Some(Body::Proposal(ProposalDetails::default()));
        kept.details.note = note;
    }
    Some(Event(kept))
}

/// Reads the ids of a payload that cannot be parsed.
pub(crate) fn ids_in(payload: &str) -> Value {
    const FIELDS: [&str; 6] =
        ["hook_event_name", "session_id", "agent_id", "tool_name", "tool_use_id", "tool_call_id"];
    let value_of = |field: &str| {
        let (_, rest) = payload.split_once(&format!("\"{field}\""))?;
        let rest = rest.trim_start().strip_prefix(':')?;
        serde_json::Deserializer::from_str(rest).into_iter::<String>().next()?.ok()
    };
    let mut ids: Value =
        FIELDS.iter().filter_map(|field| Some((*field, value_of(field)?))).collect();
    ids["extra"] = serde_json::json!({"tool_call_id": ids["tool_call_id"]});
    ids
}
