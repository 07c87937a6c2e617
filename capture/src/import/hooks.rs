//! Turns a live hook's payload into the very events that importing its transcript gives.

use std::{fs::File, os::unix::fs::FileExt, path::Path, time::Duration};

use deedbook_proto::{
    error::Result,
    v1::{Kind, Outcome, ProposalDetails, Verb, details::Body},
};
use serde_json::Value;

pub use super::formats::hook_payloads::Host;
use super::{
    call::Call,
    event::{Event, Place},
    formats::{
        claude_code, codex, hermes,
        hermes_database::Database,
        hook_payloads::{Notice, place_of},
    },
    json::{self, text},
    log::Log,
    name::Name,
    reader::Reader,
    skipped,
};

/// How much of a transcript is read: its start for the goal, and its end for what led to a call.
const HEAD_BYTES: u64 = 64 << 10;
const TAIL_BYTES: u64 = 192 << 10;
const LATEST_MESSAGES: u32 = 24;
const TURN_EDGES: [&str; 3] = ["UserPromptSubmit", "Stop", "SessionEnd"];

/// The events of one payload, received at `time`. If the transcript can be read, a call comes with
/// its reasoning and with the prompt and context that it cites. For Hermes that is its `state.db`.
pub fn events(
    host: Host,
    payload: &Value,
    time: i64,
    transcript: Option<&Path>,
) -> Result<Vec<Event>> {
    let mut at = place_of(host, payload, time)?;
    let mut log = Log::default();
    let mut notice = host.notice(payload, &at);
    let Notice::Call(call, ending) = &mut notice else {
        let is_between_turns = TURN_EDGES.contains(&text(payload, "hook_event_name"));
        let refusals =
            transcript.filter(|_| is_between_turns).map(|path| refusals(host, path, &at));
        notice.tell(&at, &mut log);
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
    notice.tell(&at, &mut log);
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

/// Reduces a payload's events to one that holds only ids, for when their content cannot be stored.
///
/// For a call it is a proposal, under a name of its own, so that importing the transcript later
/// still adds the command.
pub(crate) fn ids_only(events: &[Event], cause: &str) -> Option<Event> {
    let command = events.iter().rfind(|Event(draft)| draft.header.kind() == Kind::Command);
    let Event(draft) = command.or(events.last())?;
    let name = Name::from_bytes(&draft.header.source)?.derived(&["ids only"]);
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

/// The events of the calls that the transcript shows as refused, as no hook fires for those.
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
    if log.events.iter().all(|Event(draft)| !source.is_in(&draft.header.source)) {
        // The transcript lags behind. Its prompt holds, but its reasoning may be for another call.
        log.respond(at);
        log.call(at, call);
    }
    let command =
        log.events.iter().find(|Event(draft)| source.is_in(&draft.header.source)).cloned();
    let mut wanted = vec![at.digest(&["run"]).to_bytes()];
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
