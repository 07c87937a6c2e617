//! Finds the id of a Gemini CLI call, which its hooks are not told.
//!
//! Gemini CLI writes a call to its transcript before it runs the hook. Older releases write only the
//! response that asks for it, so there the call is named after that response. The oldest write one
//! JSON document, which is not searched: their calls are paired by what they do.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::import::{
    formats::{gemini, gemini_tools},
    json::{self, blocks, text},
    memory::Memory,
    name::{
        Piece::{Id, Words},
        fingerprint,
    },
    reader::file_stem,
};

/// How much of a transcript's end is searched. It grows while no response is found, as a call that
/// writes a large file is on a long line.
const TAIL_BYTES: [u64; 2] = [64 << 10, 8 << 20];
/// How many subagents' transcripts are searched, the latest first.
const SUBAGENTS_MAX: usize = 4;

/// Returns the payload with the fields that Claude Code's would have: `tool_use_id`, and for a
/// subagent's call `agent_id` and `agent_transcript_path`. `response_id` stands in for an id.
pub(super) fn complete(payload: &Value, transcript: Option<&Path>, memory: &mut Memory) -> Value {
    let mut payload = payload.clone();
    let transcript = transcript.filter(|path| path.is_file());
    if !payload.is_object() {
        return payload;
    }
    // It is all that the agent said in the turn. The transcript has the closing message alone.
    if transcript.is_some() {
        payload["prompt_response"] = Value::Null;
    }
    if payload["tool_name"].is_string() {
        let transcript = transcript.filter(|path| !gemini::is_document(path));
        for (field, value) in
            identity(&payload, transcript, memory).as_object().into_iter().flatten()
        {
            payload[field] = value.clone();
        }
    }
    payload
}

/// The fields that identify a call. Those of its start are remembered for its end.
fn identity(payload: &Value, transcript: Option<&Path>, memory: &mut Memory) -> Value {
    let session = text(payload, "session_id");
    let tool = text(payload, "tool_name");
    let input = fingerprint(&[Words(&payload["tool_input"].to_string())]);
    let key = ["gemini call", session, tool, &input];
    let noted = memory.read(&key).and_then(|note| json::parse(&note).ok()).unwrap_or_default();
    let is_start = payload["hook_event_name"] == "BeforeTool";
    if noted.is_object()
        && (!is_start || noted["heard_at"] == payload["timestamp"] && noted["heard_at"].is_string())
    {
        return noted;
    }
    let earlier = text(&noted, "tool_use_id");
    let mut found = transcript.and_then(|path| search(path, payload, earlier)).unwrap_or_default();
    if found["tool_use_id"].is_null() {
        // The earlier id tells a repeat of the call from the first.
        let moment = text(payload, "timestamp");
        let pieces = [Id(session), Id(earlier), Id(moment), Id(tool), Id(&input)];
        found["tool_use_id"] = fingerprint(&pieces).into();
    }
    found["heard_at"] = payload["timestamp"].clone();
    memory.write(&key, &found.to_string());
    found
}

fn search(transcript: &Path, payload: &Value, earlier: &str) -> Option<Value> {
    let response = latest_response(transcript);
    if let Some(id) = response.as_ref().and_then(|it| waiting_call(it, payload, earlier)) {
        return Some(serde_json::json!({"tool_use_id": id}));
    }
    for path in subagents(transcript, text(payload, "session_id")) {
        if let Some(id) = latest_response(&path).and_then(|it| waiting_call(&it, payload, earlier))
        {
            return Some(serde_json::json!({
                "tool_use_id": id, "agent_id": file_stem(&path), "agent_transcript_path": path.to_str(),
            }));
        }
    }
    Some(serde_json::json!({"response_id": response?["id"]}))
}

/// The id of the response's call that a payload is about. `earlier` is that of the last one like it.
fn waiting_call(response: &Value, payload: &Value, earlier: &str) -> Option<String> {
    let is_waiting = |call: &&Value| {
        call["name"] == payload["tool_name"] && gemini_tools::recorded_ending("", call).is_none()
    };
    let waiting: Vec<&Value> = blocks(&response["toolCalls"]).iter().filter(is_waiting).collect();
    let alike = waiting.iter().filter(|call| call["args"] == payload["tool_input"]);
    let ids: Vec<&str> = alike.map(|call| text(call, "id")).collect();
    let next = ids.iter().position(|id| *id == earlier).map_or(0, |position| position + 1);
    match (ids.get(next).or(ids.last()), &waiting[..]) {
        (Some(id), _) => Some((*id).to_owned()),
        // Gemini CLI or another hook has changed the arguments.
        (None, [only]) => Some(text(only, "id").to_owned()),
        (None, _) => None,
    }
}

/// The last response in a transcript, as it was last written.
fn latest_response(path: &Path) -> Option<Value> {
    let size = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
    let file = File::open(path).ok()?;
    TAIL_BYTES.into_iter().find_map(|most| {
        let mut tail = vec![0; size.min(most) as usize];
        file.read_exact_at(&mut tail, size.saturating_sub(most)).ok()?;
        let lines = tail.rsplit(|byte| *byte == b'\n');
        let mut messages =
            lines.filter_map(|line| json::parse(&String::from_utf8_lossy(line)).ok());
        messages.find(|message| message["type"] == "gemini")
    })
}

fn subagents(transcript: &Path, session: &str) -> Vec<PathBuf> {
    let entries =
        std::fs::read_dir(transcript.with_file_name(session)).into_iter().flatten().flatten();
    let mut files: Vec<_> =
        entries.filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path()))).collect();
    files.sort_unstable();
    files.into_iter().rev().take(SUBAGENTS_MAX).map(|(_, path)| path).collect()
}
