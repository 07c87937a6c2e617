//! The hooks of Gemini CLI and OpenCode give the actions that their transcripts give.

use serde_json::{Value, json};

use super::{
    agents::{gemini_command, gemini_header, gemini_response, opencode_database},
    sources::lines,
    statuses,
};
use crate::support::{eventually, home::Home};

const TRANSCRIPT: &str = ".gemini/tmp/w/chats/session-g.jsonl";

fn hook(home: &Home, host: &str, payload: Value) {
    home.feed(&format!("hook {host}"), payload.to_string().as_bytes()).exits(0);
}

/// Tells the hook of the start and the end of `rm a`, whose result has this last line.
fn run_gemini_removal(home: &Home, trailer: &str) {
    let mut payload = json!({
        "hook_event_name": "BeforeTool", "session_id": "g", "cwd": "/w",
        "transcript_path": home.path(TRANSCRIPT),
        "tool_name": "run_shell_command", "tool_input": {"command": "rm a"},
    });
    hook(home, "gemini", payload.clone());
    payload["hook_event_name"] = "AfterTool".into();
    payload["tool_response"] = json!({"llmContent": format!("Output: (empty)\n{trailer}")});
    hook(home, "gemini", payload);
}

fn ended(id: &str, trailer: &str) -> Value {
    gemini_command(id, "rm a", "success", json!({"output": format!("Output: (empty)\n{trailer}")}))
}

#[test]
fn a_gemini_hook_takes_each_calls_id_from_the_transcript() {
    let home = Home::with_keys(&[]);
    let waiting = |id| gemini_command(id, "rm a", "scheduled", Value::Null);
    let response = |calls| gemini_response("r", "a is unused", calls);
    home.write(TRANSCRIPT, lines([gemini_header(), response(json!([waiting("1"), waiting("2")]))]));
    run_gemini_removal(&home, "");
    run_gemini_removal(&home, "Exit Code: 1");
    assert_eq!(statuses(&home), ["succeeded", "failed"]);
    assert_eq!(home.rows("why 2")[0]["rationale"], "a is unused");

    let calls = json!([ended("1", ""), ended("2", "Exit Code: 1")]);
    home.write("whole.jsonl", lines([gemini_header(), response(calls)]));
    home.ok("import whole.jsonl");
    assert_eq!(statuses(&home), ["succeeded", "failed"]);
}

#[test]
fn a_gemini_call_that_is_written_only_at_its_end_is_still_one_action() {
    let home = Home::with_keys(&[]);
    home.write(TRANSCRIPT, lines([gemini_header(), gemini_response("r", "unused", Value::Null)]));
    run_gemini_removal(&home, "Exit Code: 1");
    let response = gemini_response("r", "unused", json!([ended("1", "Exit Code: 1")]));
    home.write("whole.jsonl", lines([gemini_header(), response]));
    home.ok("import whole.jsonl");
    assert_eq!(statuses(&home), ["failed"]);
    assert_eq!(home.rows("who /w/a").len(), 1);
}

#[test]
fn with_no_transcript_a_repeated_gemini_call_is_another_action() {
    let home = Home::with_keys(&[]);
    run_gemini_removal(&home, "");
    run_gemini_removal(&home, "Exit Code: 1");
    assert_eq!(statuses(&home), ["succeeded", "failed"]);
}

#[test]
fn an_opencode_hook_reads_the_rest_of_the_story_from_the_database() {
    let home = Home::with_keys(&[]);
    opencode_database(&home, ".local/share/opencode/opencode.db");
    let mut payload = json!({
        "hook_event_name": "tool.execute.before", "session_id": "ses_1", "cwd": "/w",
        "tool_name": "bash", "tool_use_id": "2", "tool_input": {"command": "false"},
    });
    hook(&home, "opencode", payload.clone());
    payload["hook_event_name"] = "tool.execute.after".into();
    payload["tool_response"] = json!({"status": "completed", "metadata": {"exit": 1}});
    hook(&home, "opencode", payload);
    let story = home.rows("why 2").remove(0);
    let told = ["goal", "rationale", "status"].map(|field| &story[field]);
    assert_eq!(told, ["tidy", "old is unused", "failed"]);

    hook(&home, "opencode", json!({"hook_event_name": "session.idle", "session_id": "ses_1"}));
    eventually("the closing message", || home.rows("search 'All tidy.'").len() == 1);
    assert_eq!(statuses(&home).len(), 3);
    assert_eq!(home.rows("import")[0]["new_records"], 0);
}

#[test]
fn a_yes_at_opencodes_prompt_is_the_persons_unless_it_came_at_once() {
    let home = Home::empty();
    for (id, permission, expected) in [
        ("a", json!({"reply": "once", "waited_ms": 3000}), json!(["granted", false])),
        ("b", json!({"reply": "always", "waited_ms": 9}), json!(["granted", false])),
        ("c", json!({"reply": "once", "waited_ms": 9}), json!(["granted", true])),
        (
            "d",
            json!({"reply": "once", "waited_ms": 3000, "is_automatic_mode": true}),
            json!(["granted", true]),
        ),
        ("e", json!({"reply": "always", "by_saved_rule": true}), json!(["waived", true])),
        ("f", Value::Null, json!([null, null])),
    ] {
        let payload = json!({
            "hook_event_name": "tool.execute.after", "session_id": "ses_1", "tool_name": "bash", "tool_use_id": id,
            "tool_input": {"command": "ls"}, "tool_response": {"status": "completed"}, "permission": permission,
        });
        hook(&home, "opencode", payload);
        let approval = &home.rows(&format!("why {id}"))[0]["approvals"][0];
        assert_eq!(json!([approval["decision"], approval["automatic"]]), expected, "{id}");
    }
}
