//! The hooks, fed as their hosts feed them.

use std::io::Write;

use serde_json::{Value, json};

use super::{column, lines, spooled, why};
use crate::support::{
    eventually,
    home::{Home, Ran},
    outside_data,
};

pub fn event(name: &str, id: &str, more: Value) -> Value {
    let mut event = json!({"hook_event_name": name, "session_id": "s", "cwd": "/work",
        "transcript_path": "s.jsonl", "tool_name": "Bash", "tool_use_id": id,
        "tool_input": {"command": "rm old.log"}});
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    event
}

/// A host would take any output for a decision.
#[track_caller]
pub fn hook(home: &Home, words: &str, event: &Value) -> Ran {
    let ran = home.feed(&format!("hook {words}"), event.to_string().as_bytes());
    assert_eq!(ran.out, "");
    ran
}

fn turn(role: &str, content: Value) -> Value {
    json!({"type": role, "sessionId": "s", "cwd": "/work", "timestamp": "2026-01-01T00:00:00Z",
        "message": {"role": role, "model": "m-1", "content": content}})
}

pub fn asking(prompt: &str, thinking: &str, id: &str) -> Vec<Value> {
    let call =
        json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": "rm old.log"}});
    let thinking = json!({"type": "thinking", "thinking": thinking});
    vec![turn("user", json!(prompt)), turn("assistant", json!([thinking, call]))]
}

pub fn answer(id: &str, text: &str, is_error: bool) -> Value {
    let result =
        json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error});
    turn("user", json!([result]))
}

fn fifty_at_once(home: &Home, flags: &str) {
    let mut hooks: Vec<_> = (0..50)
        .map(|_| home.command(&format!("hook claude-code {flags}")).spawn().unwrap())
        .collect();
    for (number, hook) in hooks.iter_mut().enumerate() {
        let event = event("PreToolUse", &format!("call-{number}"), json!({}));
        hook.stdin.as_mut().unwrap().write_all(event.to_string().as_bytes()).unwrap();
    }
    hooks.iter_mut().for_each(|hook| drop(hook.stdin.take()));
    for output in hooks.into_iter().map(|hook| hook.wait_with_output().unwrap()) {
        // A long outage may earn a warning.
        let is_quiet = output.stdout.is_empty() || output.stdout.starts_with(b"{\"systemMessage\"");
        assert!(output.status.success() && is_quiet, "{output:?}");
    }
}

#[test]
fn a_call_has_its_reasons_and_a_later_import_doubles_nothing() {
    let (home, mut transcript) = (Home::empty(), asking("tidy up", "the log is stale", "t1"));
    hook(&home, "claude-code", &event("UserPromptSubmit", "", json!({"prompt": "tidy up"})))
        .exits(0);
    home.write("s.jsonl", lines(&transcript));
    hook(&home, "claude-code", &event("PreToolUse", "t1", json!({}))).exits(0);
    let story = why(&home, "t1");
    let fields = ["goal", "rationale", "class", "status", "grade"].map(|field| &story[field]);
    assert_eq!(fields, ["tidy up", "the log is stale", "shell", "unknown", "imported"]);

    let done = event("PostToolUse", "t1", json!({"tool_response": {"stdout": "gone"}}));
    hook(&home, "claude-code", &done).exits(0);
    hook(&home, "claude-code", &done).exits(0);
    transcript.push(answer("t1", "gone", false));
    hook(&home, "claude-code", &event("PreToolUse", "t2", json!({}))).exits(0);
    // No hook fires when the person says no.
    transcript.extend(asking("again", "once more", "t2"));
    transcript.push(answer("t2", "The user doesn't want to proceed with this tool use.", true));
    home.write("s.jsonl", lines(&transcript));
    hook(&home, "claude-code", &event("SessionEnd", "", json!({}))).exits(0);
    assert_eq!(column(&home.rows("actions"), "status"), ["succeeded", "denied"]);
    assert_eq!(home.rows("import s.jsonl")[0]["new_records"], 0);
}

#[test]
fn a_subagent_s_reasons_come_from_its_own_transcript() {
    let (home, mut transcript) = (Home::empty(), asking("look around", "its own idea", "t1"));
    for line in &mut transcript {
        (line["isSidechain"], line["agentId"]) = (true.into(), "sub".into());
    }
    home.write("s.jsonl", lines(&asking("the parent's", "the parent's idea", "t0")));
    home.write("s/subagents/agent-sub.jsonl", lines(&transcript));
    hook(&home, "claude-code", &event("PreToolUse", "t1", json!({"agent_id": "sub"}))).exits(0);
    let story = why(&home, "t1");
    assert_eq!([&story["run"], &story["rationale"]], ["s.sub", "its own idea"]);
}

#[test]
fn fifty_at_once_on_first_use_all_arrive_with_nobody_asking() {
    let home = Home::empty();
    fifty_at_once(&home, "");
    eventually("the spool is empty", || spooled(&home).is_empty());
    assert_eq!(home.rows("actions").len(), 50);
    // The genesis, the importer's key and one run.
    assert_eq!(home.rows("verify")[0]["records"], 53);
}

#[test]
fn events_wait_while_the_sink_is_down_and_arrive_once() {
    let home = Home::with_keys(&["importer"]);
    let (token, server) = (home.token("reader"), home.serve(""));
    let (url, host) = (server.url.clone(), server.host().to_owned());
    server.stop();
    fifty_at_once(&home, &format!("--server {url} --key importer"));
    assert_eq!(spooled(&home).len(), 50);
    home.run(&format!("deliver --server {url}")).exits(3);

    let size = home.size();
    let _server = home.start(&format!("serve --listen {host}"));
    assert_eq!(home.rows(&format!("actions --server {url} --token {token}")).len(), 50);
    assert_eq!(home.size(), size + 51);
}

#[test]
fn a_hook_waits_for_no_writer() {
    let home = Home::with_keys(&[]);
    let lock = home.folder().try_writer_lock().unwrap().unwrap();
    hook(&home, "claude-code", &event("PreToolUse", "t1", json!({}))).exits(0);
    assert_eq!(spooled(&home).len(), 1);
    drop(lock);
    assert_eq!(home.rows("actions").len(), 1);
}

#[test]
fn no_mistake_blocks_the_agent() {
    let (home, call) = (Home::with_keys(&["importer"]), event("PreToolUse", "t1", json!({})));
    home.write("file", "");
    for words in
        ["", "cursor", "codex --typo", "codex --dir", "codex --dir file", "codex --server ::"]
    {
        assert_ne!(hook(&home, words, &call).exits(1).err, "");
    }
    for words in ["--dir ledger hook codex --typo", "--typo hook codex", "--dir hook codex"] {
        home.feed(words, call.to_string().as_bytes()).exits(1);
    }
    for input in [&b""[..], b"{", b"[]", b"3", b"{}", b"\xff", br#"{"hook_event_name": 1}"#] {
        home.feed("hook claude-code", input).exits(1).says("error");
    }
    hook(&home, "claude-code", &event("SomethingNew", "", json!({}))).exits(0);
    assert_eq!(home.rows("actions").len(), 0);

    hook(&home, "claude-code --key absent", &call).exits(1).says("waits in the spool");
    home.ok("actions").says("leaves out records");
    home.ok("deliver --key importer");
    assert_eq!(home.rows("actions").len(), 1);
}

#[test]
fn a_key_that_the_ledger_refuses_does_not_go_unnoticed() {
    let (home, call) =
        (Home::with_keys(&["agent", "importer"]), event("PreToolUse", "t1", json!({})));
    let complains = || hook(&home, "claude-code --key agent", &call).err.contains("wrong role");
    eventually("the hook complains", complains);
    home.ok("deliver --key importer");
    hook(&home, "claude-code --key importer", &call).exits(0);
    assert_eq!(home.rows("actions").len(), 1);
}

#[test]
fn no_odd_or_oversized_event_is_lost() {
    let home = Home::empty();
    assert!(
        std::process::Command::new("mkfifo").arg(home.path("s.jsonl")).status().unwrap().success()
    );
    let with = |id, input: &str| {
        event("PreToolUse", id, json!({"tool_name": "T", "tool_input": "@"}))
            .to_string()
            .replace("\"@\"", input)
    };
    let utf16 = format!("\u{feff}{}\r\n", with("utf16", "{}"));
    for input in [
        with("surrogate", r#"{"text": "\ud83d"}"#).into_bytes(),
        with("python", "[NaN, -Infinity]").into_bytes(),
        with("deep", &format!("{}\"]\\\"\"{}", "[".repeat(5000), "]".repeat(5000))).into_bytes(),
        with("huge", &format!(r#"{{"text": "{}"}}"#, "x".repeat(3 << 20))).into_bytes(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        home.feed("hook claude-code", &input).exits(0);
    }
    assert_eq!(
        column(&home.rows("actions"), "action"),
        ["surrogate", "python", "deep", "huge", "utf16"]
    );
    assert!(why(&home, "huge")["commands"][0]["cut"]["arguments"].as_u64() > Some(3 << 20));
}

#[test]
fn a_damaged_spool_file_is_set_aside_and_every_answer_says_so() {
    let home = Home::with_keys(&[]);
    home.write("ledger/spool/0-0.events", b"\xff");
    hook(&home, "claude-code", &event("PreToolUse", "t1", json!({}))).exits(0);
    assert_eq!(home.ok("actions --json").says("refused").rows().len(), 1);
    home.run("deliver").exits(1);
}

#[test]
fn hermes_calls_take_their_reasons_from_its_database() {
    let home = Home::empty();
    home.write(".hermes/config.yaml", "");
    let database = rusqlite::Connection::open(home.path(".hermes/state.db")).unwrap();
    database.execute_batch(r#"
        CREATE TABLE sessions (id, model);
        CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, reasoning, tool_calls, tool_call_id);
        INSERT INTO sessions VALUES ('h', 'm-1');
        INSERT INTO messages VALUES (1, 'h', 'user', 'tidy up', NULL, NULL, NULL),
            (2, 'h', 'assistant', '', 'it is stale', '[{"id": "c1", "function": {"name": "terminal", "arguments": "{\"command\": \"rm x\"}"}}]', NULL),
            (3, 'h', 'tool', '{"output": "no such file", "exit_code": 1}', NULL, NULL, 'c1');"#).unwrap();
    for (name, mut extra) in [
        ("pre_tool_call", json!({})),
        ("post_approval_response", json!({"command": "rm x", "choice": "once"})),
        (
            "post_tool_call",
            json!({"status": "ok", "result": r#"{"output": "no such file", "exit_code": 1}"#}),
        ),
    ] {
        extra["tool_call_id"] = "c1".into();
        let event = json!({"hook_event_name": name, "session_id": "h", "cwd": "/work",
            "tool_name": "terminal", "tool_input": {"command": "rm x"}, "extra": extra});
        hook(&home, "hermes", &event).exits(0);
    }
    let story = why(&home, "hermes/h/c1");
    assert_eq!(
        ["goal", "rationale", "status"].map(|it| &story[it]),
        ["tidy up", "it is stale", "failed"]
    );
    assert_eq!(story["approvals"][0]["decision"], "granted");
    assert_eq!(home.rows("import .hermes/state.db")[0]["new_records"], 0);
}

#[test]
fn real_codex_events_give_what_importing_them_gives() {
    let Some(path) = outside_data("traces/codex/hook-payloads.jsonl") else { return };
    let (hooked, imported) = (Home::empty(), Home::empty());
    for line in std::fs::read_to_string(&path).unwrap().lines() {
        hook(&hooked, "codex", &serde_json::from_str(line).unwrap()).exits(0);
    }
    let import = format!("import {}", path.display());
    imported.ok(&import);
    let [hooked_rows, imported_rows] = [&hooked, &imported].map(|home| home.rows("actions"));
    assert!(hooked_rows.len() > 1);
    for field in ["ref", "status", "summary"] {
        assert_eq!(column(&hooked_rows, field), column(&imported_rows, field));
    }
    assert_eq!(hooked.rows(&import)[0]["new_records"], 0);
}

#[test]
fn a_hook_keeps_its_event_while_the_ledger_cannot_be_used() {
    for (file, broken) in [("ledger/FORMAT", "deedbook ledger 2\n"), ("ledger/spool", "no folder")]
    {
        let home = Home::with_keys(&[]);
        let sound = std::fs::read(home.path(file));
        home.write(file, broken);
        hook(&home, "claude-code", &event("PreToolUse", "t1", json!({}))).exits(1).says("waits in");
        match sound {
            Ok(sound) => home.write(file, sound),
            Err(_) => std::fs::remove_file(home.path(file)).unwrap(),
        }
        assert_eq!(home.rows("who /work/old.log").len(), 1, "{file}");
    }
}

#[test]
fn a_call_that_is_blocked_for_a_newer_ledger_is_recorded_as_denied() {
    let home = Home::with_keys(&[]);
    let sound = std::fs::read(home.path("ledger/FORMAT")).unwrap();
    home.write("ledger/FORMAT", "deedbook ledger 2\n");
    hook(&home, "claude-code --enforce", &event("PreToolUse", "t1", json!({}))).exits(2);
    home.write("ledger/FORMAT", sound);
    assert_eq!(why(&home, "t1")["status"], "denied");
}

#[test]
fn a_hook_that_cannot_redact_or_parse_keeps_the_ids_and_an_import_adds_the_rest() {
    let home = Home::with_keys(&[]);
    home.write(".config/deedbook/redact.toml", "ours = '('");
    hook(&home, "claude-code", &event("PreToolUse", "t1", json!({}))).exits(1).says("ids are kept");
    home.run("deliver").says("redact.toml");
    home.write(".config/deedbook/redact.toml", "");
    let torn = event("PreToolUse", "t2", json!({})).to_string().replace("old.log", "old.log\"");
    home.feed("hook claude-code", torn.as_bytes()).exits(1);

    assert!(home.rows("actions").iter().map(|row| &row["action"]).eq(["t1", "t2"]));
    assert!(home.rows("search old.log").is_empty());
    home.ok("who /work/old.log").says("could not be recorded");
    home.write("s.jsonl", lines(&asking("tidy up", "the log is stale", "t1")));
    home.ok("import s.jsonl");
    assert_eq!(home.rows("who /work/old.log").len(), 1);
}
