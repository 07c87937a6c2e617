//! Gemini CLI, Copilot CLI, OpenCode, pi, Cursor and the streams that CI jobs keep: what each
//! means, in made-up files.

use serde_json::{Value, json};

use super::{
    import,
    sources::{PLAIN, TIME, lines},
    statuses,
};
use crate::support::home::Home;

const UUID: &str = "5d1c0000-0000-4000-8000-000000000010";

fn why(home: &Home, position: usize) -> Value {
    let reference = home.rows("actions")[position]["ref"].as_str().unwrap().to_owned();
    home.rows(&format!("why {reference}")).remove(0)
}

fn deleters(home: &Home, path: &str) -> usize {
    home.rows(&format!("who {path} --verb delete")).len()
}

fn count_of(home: &Home, words: &str) -> usize {
    home.rows(&format!("search '{words}'")).len()
}

pub fn gemini_header() -> Value {
    json!({"sessionId": "g", "projectHash": "0", "startTime": TIME, "kind": "main"})
}

pub fn gemini_response(id: &str, words: &str, calls: Value) -> Value {
    json!({
        "id": id, "timestamp": TIME, "type": "gemini", "content": words, "model": "m-1",
        "tokens": {"input": 10, "output": 2}, "toolCalls": calls,
    })
}

pub fn gemini_command(id: &str, command: &str, status: &str, response: Value) -> Value {
    json!({
        "id": id, "name": "run_shell_command", "args": {"command": command}, "status": status,
        "result": [{"functionResponse": {"id": id, "response": response}}],
    })
}

#[test]
fn a_gemini_call_counts_once_however_often_its_message_is_written() {
    let home = Home::empty();
    let removal =
        |status| gemini_command("c", "rm a", status, json!({"output": "Output: (empty)"}));
    let prompt =
        json!({"id": "p", "timestamp": TIME, "type": "user", "content": [{"text": "tidy"}]});
    let ended = gemini_response("r", "a is unused", json!([removal("success")]));
    let session = [
        gemini_header(),
        json!({"id": "o", "type": "user", "content": "<session_context>…</session_context>"}),
        prompt.clone(),
        gemini_response("r", "a is unused", Value::Null),
        gemini_response("r", "a is unused", json!([removal("scheduled")])),
        ended.clone(),
        json!({"$rewindTo": "p"}),
        json!({"$set": {"messages": [prompt, ended]}}),
        gemini_response("last", "All tidy.", Value::Null),
    ];
    home.write("tmp/shop/.project_root", "/w\n");
    home.write("tmp/shop/chats/session.jsonl", lines(session));
    assert_eq!(home.rows("import tmp")[0]["format"], "gemini-cli");
    assert_eq!(statuses(&home), ["succeeded"]);
    let story = why(&home, 0);
    assert_eq!([&story["goal"], &story["rationale"]], ["tidy", "a is unused"]);
    assert_eq!(deleters(&home, "/w/a"), 1);
    assert_eq!(count_of(&home, "All tidy."), 1);
    assert_eq!(count_of(&home, "20 tokens in and 4 out"), 1);
}

#[test]
fn a_gemini_outcome_comes_from_the_lines_after_the_output() {
    let home = Home::empty();
    let output = |text: &str| json!({"output": format!("<untrusted_context>\n{text}\nProcess Group PGID: 7\n</untrusted_context>")});
    let mut quoting =
        gemini_command("quote", "cat log", "success", output("Output: a\nExit Code: 1"));
    quoting["resultDisplay"] = "a\nExit Code: 1".into();
    let refusal = json!({"error": "[Operation Cancelled] Reason: User denied execution."});
    let calls = json!([
        gemini_command("red", "false", "success", output("Output: (empty)\nExit Code: 1")),
        quoting,
        gemini_command("killed", "yes", "success", output("Output: y\nSignal: 9")),
        gemini_command("no", "rm a", "cancelled", refusal),
        gemini_command(
            "rule",
            "rm b",
            "error",
            json!({"error": "Tool execution denied by policy."})
        ),
        gemini_command("summed", "make", "success", json!({"output": "The build ran."})),
    ]);
    let mut document = gemini_header();
    document["messages"] = json!([gemini_response("r", "", calls)]);
    import(&home, format!("{document:#}"));
    assert_eq!(statuses(&home), ["failed", "succeeded", "failed", "denied", "denied", "unknown"]);
}

fn copilot(kind: &str, data: Value) -> Value {
    json!({"type": kind, "data": data, "id": "e", "parentId": null, "timestamp": TIME})
}

#[test]
fn copilot_has_exit_codes_approvals_and_subagents() {
    let home = Home::empty();
    let request = |id: &str, tool: &str, input: Value| {
        let request = json!({"toolCallId": id, "name": tool, "arguments": input});
        copilot(
            "assistant.message",
            json!({"content": format!("why {id}"), "toolRequests": [request]}),
        )
    };
    let command = |id: &str| request(id, "bash", json!({"command": format!("rm {id}")}));
    let end = |id: &str, output: &str| {
        let data = json!({"toolCallId": id, "success": true, "result": {"content": output}});
        copilot("tool.execution_complete", data)
    };
    let ask = |id: &str| {
        copilot(
            "permission.requested",
            json!({"requestId": id, "permissionRequest": {"toolCallId": id}}),
        )
    };
    let answer = |id: &str, kind: &str| {
        copilot("permission.completed", json!({"requestId": id, "result": {"kind": kind}}))
    };
    let mut of_subagent = request("new", "create", json!({"path": "/w/new"}));
    of_subagent["agentId"] = "helper".into();
    let events = [
        copilot("session.start", json!({"sessionId": "s", "context": {"cwd": "/w"}})),
        copilot("user.message", json!({"content": "tidy"})),
        command("yes"),
        ask("yes"),
        answer("yes", "approved"),
        end("yes", "\n<exited with exit code 1>"),
        command("no"),
        ask("no"),
        answer("no", "denied-interactively-by-user"),
        copilot("tool.execution_complete", json!({"toolCallId": "no", "success": false})),
        command("slow"),
        end("slow", "<command with shellId: 3 is still running after 10 seconds>"),
        request("poll", "read_bash", json!({"shellId": "3"})),
        end("poll", "<shellId: 3 completed with exit code 0>"),
        of_subagent,
        end("new", "Created"),
    ];
    assert_eq!(import(&home, lines(events))["format"], "copilot-cli");
    assert_eq!(statuses(&home), ["failed", "denied", "succeeded", "succeeded", "succeeded"]);
    let story = why(&home, 0);
    assert_eq!([&story["goal"], &story["rationale"]], ["tidy", "why yes"]);
    assert_eq!(story["approvals"][0]["decision"], "granted");
    assert_eq!(deleters(&home, "/w/slow"), 1);
    assert_eq!(home.rows("who /w/new --verb create")[0]["run"], "s.helper");
}

fn opencode_messages() -> [(Value, Vec<Value>); 3] {
    let info = |id: &str, role: &str| json!({"id": id, "role": role, "time": {"created": 1767323045000_i64}, "modelID": "m-1", "cost": 0.5});
    let said = |words: &str| json!({"type": "text", "text": words});
    let tool = |id: &str, tool: &str, state: Value| json!({"type": "tool", "callID": id, "tool": tool, "state": state});
    let patch = "*** Begin Patch\n*** Delete File: old\n*** End Patch";
    let refusal = "The user rejected permission to use this specific tool call.";
    let calls = vec![
        said("old is unused"),
        tool("1", "apply_patch", json!({"status": "completed", "input": {"patchText": patch}})),
        tool(
            "2",
            "bash",
            json!({"status": "completed", "input": {"command": "false"}, "metadata": {"exit": 1}}),
        ),
        tool(
            "3",
            "bash",
            json!({"status": "error", "input": {"command": "rm b"}, "error": refusal}),
        ),
        tool("4", "bash", json!({"status": "pending", "input": {}})),
    ];
    [
        (info("msg_1", "user"), vec![said("tidy")]),
        (info("msg_2", "assistant"), calls),
        (info("msg_3", "assistant"), vec![said("All tidy.")]),
    ]
}

/// Writes those messages as the session `ses_1`.
pub fn opencode_database(home: &Home, name: &str) -> rusqlite::Connection {
    home.write(name, "");
    let database = rusqlite::Connection::open(home.path(name)).unwrap();
    let tables = "CREATE TABLE session (id, directory, time_created);
        CREATE TABLE message (id, session_id, time_created, data);
        CREATE TABLE part (id, message_id, data);
        INSERT INTO session VALUES ('ses_1', '/w', 1767323045000)";
    database.execute_batch(tables).unwrap();
    for (info, parts) in opencode_messages() {
        let id = info["id"].as_str().unwrap();
        let insert = "INSERT INTO message VALUES (?, 'ses_1', 0, ?)";
        database.execute(insert, (id, info.to_string())).unwrap();
        for (number, part) in parts.iter().enumerate() {
            let row = (format!("{id}_{number}"), id, part.to_string());
            database.execute("INSERT INTO part VALUES (?, ?, ?)", row).unwrap();
        }
    }
    database
}

#[test]
fn every_form_of_an_opencode_session_gives_the_same_records() {
    let home = Home::empty();
    let session = json!({"id": "ses_1", "directory": "/w", "time": {"created": 1767323045000_i64}});
    let messages = opencode_messages().map(|(info, parts)| json!({"info": info, "parts": parts}));
    home.write("export.json", format!("{:#}", json!({"info": session, "messages": messages})));
    home.write("storage/session/project/ses_1.json", session.to_string());
    for (info, parts) in opencode_messages() {
        let id = info["id"].as_str().unwrap();
        home.write(&format!("storage/message/ses_1/{id}.json"), info.to_string());
        for (number, part) in parts.iter().enumerate() {
            home.write(&format!("storage/part/{id}/prt_{number}.json"), part.to_string());
        }
    }
    let database = opencode_database(&home, "opencode.db");
    let reports = home.rows("import opencode.db export.json storage");
    let told = |it: &Value| json!([it["format"], it["tool_calls"], it["new_records"] == 0]);
    let expected = [false, true, true].map(|is_known| json!(["opencode", 3, is_known]));
    assert_eq!(Vec::from_iter(reports.iter().map(told)), expected);
    assert_eq!(statuses(&home), ["succeeded", "failed", "denied"]);
    let story = why(&home, 0);
    assert_eq!([&story["goal"], &story["rationale"]], ["tidy", "old is unused"]);
    assert_eq!(deleters(&home, "/w/old"), 1);
    assert_eq!(count_of(&home, "All tidy."), 1);

    database.execute("UPDATE part SET data = '{\"type\": ' WHERE id = 'msg_2_0'", []).unwrap();
    let damaged = home.run("import opencode.db --json").exits(2).says("the part msg_2_0");
    assert_eq!(damaged.rows()[0]["tool_calls"], 3);
}

#[test]
fn an_opencode_export_gives_a_streamed_call_its_folder() {
    let home = Home::empty();
    let state =
        json!({"status": "completed", "input": {"command": "rm a"}, "metadata": {"exit": 0}});
    let part = json!({"type": "tool", "callID": "call_7Hq2LmZ9xK4pW8sT1vB6", "tool": "bash", "state": state});
    import(&home, lines([json!({"type": "tool_use", "sessionID": "s", "part": part})]));
    assert_eq!(statuses(&home), ["succeeded"]);
    let message = json!({"info": {"role": "assistant"}, "parts": [part]});
    let session = json!({"id": "s", "directory": "/w", "time": {}});
    import(&home, lines([json!({"info": session, "messages": [message]})]));
    assert_eq!(statuses(&home), ["succeeded"]);
    assert_eq!(deleters(&home, "/w/a"), 1);
}

#[test]
fn an_opencode_message_may_hold_its_own_parts() {
    let home = Home::empty();
    let database = rusqlite::Connection::open(home.path("opencode.db")).unwrap();
    let table = "CREATE TABLE session_message (id, session_id, type, seq, time_created, data)";
    database.execute_batch(table).unwrap();
    let state =
        json!({"status": "error", "input": {"command": "make"}, "error": {"message": "no"}});
    let response =
        json!({"content": [{"type": "tool", "id": "c", "name": "bash", "state": state}]});
    for (number, kind, data) in [(1, "user", json!({"text": "build"})), (2, "assistant", response)]
    {
        let insert = "INSERT INTO session_message VALUES (?1, 's', ?1, ?2, 0, ?3)";
        database.execute(insert, (kind, number, data.to_string())).unwrap();
    }
    home.ok("import opencode.db");
    let story = why(&home, 0);
    assert_eq!([&story["goal"], &story["status"]], ["build", "failed"]);
}

fn pi_entries(session: &str) -> [Value; 4] {
    let entry = |message: Value| json!({"type": "message", "timestamp": TIME, "message": message});
    let id = "call_7Hq2LmZ9xK4pW8sT1vB6|fc_1";
    let call =
        json!({"type": "toolCall", "id": id, "name": "exec", "arguments": {"command": "rm a"}});
    let content = json!([{"type": "thinking", "thinking": "a is unused"}, call]);
    [
        json!({"type": "session", "version": 3, "id": session, "timestamp": TIME, "cwd": "/w"}),
        entry(json!({"role": "user", "content": "tidy"})),
        entry(
            json!({"role": "assistant", "content": content, "usage": {"input": 1, "cost": {"total": 0.25}}}),
        ),
        entry(
            json!({"role": "toolResult", "toolCallId": id, "isError": false, "details": {"exitCode": 1}}),
        ),
    ]
}

#[test]
fn openclaw_is_told_from_pi_by_its_folder_and_read_from_a_database_too() {
    let home = Home::empty();
    home.write(
        ".openclaw/agents/main/sessions/s.jsonl.reset.2026-01-02T03-04",
        lines(pi_entries("s")),
    );
    assert_eq!(home.rows("import .openclaw")[0]["format"], "pi");
    let story = why(&home, 0);
    let told = ["agent", "goal", "rationale", "status"].map(|field| &story[field]);
    assert_eq!(told, ["openclaw", "tidy", "a is unused", "failed"]);
    assert_eq!(count_of(&home, "$0.2500"), 1);

    let database = rusqlite::Connection::open(home.path("openclaw-agent.sqlite")).unwrap();
    let table = "CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd)";
    database.execute_batch(table).unwrap();
    for (number, entry) in (0..).zip(pi_entries("s")) {
        let frame = zstd::encode_all(entry.to_string().as_bytes(), 1).unwrap();
        let insert = "INSERT INTO transcript_events VALUES ('s', ?, NULL, ?)";
        database.execute(insert, (number, frame)).unwrap();
    }
    let report = home.rows("import openclaw-agent.sqlite").remove(0);
    assert_eq!([&report["tool_calls"], &report["new_records"]], [1, 0]);
    import(&home, lines(pi_entries("s")));
    assert_eq!(statuses(&home), ["failed"]);
}

#[test]
fn what_a_pi_fork_copied_belongs_to_its_origin() {
    let home = Home::empty();
    let mut fork = pi_entries("fork");
    fork[0]["timestamp"] = "2026-02-01T00:00:00Z".into();
    fork[0]["parentSession"] = "/sessions/2026-01-02T03-04-05-000Z_origin.jsonl".into();
    import(&home, lines(fork));
    assert_eq!(home.rows("actions")[0]["run"], "origin");
    assert_eq!(import(&home, lines(pi_entries("origin")))["new_records"], 0);
}

fn cursor(reason: &str) -> String {
    let line = |role: &str, content: Value| json!({"role": role, "message": {"content": content}});
    let said = |words: &str| json!({"type": "text", "text": words});
    let deletion = json!({"type": "tool_use", "name": "Delete", "input": {"path": "/w/a"}});
    lines([
        line("user", json!([said("<user_query>\ntidy\n</user_query>")])),
        line("assistant", json!([said(&format!("{reason}\n\n[REDACTED]")), deletion])),
    ])
}

#[test]
fn a_cursor_session_is_known_by_its_name_or_else_by_its_opening() {
    let home = Home::empty();
    assert_eq!(import(&home, cursor("a is unused"))["undated_calls"], 1);
    let story = why(&home, 0);
    let told = ["goal", "rationale", "status"].map(|field| &story[field]);
    assert_eq!(told, ["tidy", "a is unused", "unknown"]);
    home.write("all/copy.jsonl", cursor("a is unused"));
    home.write("all/other.jsonl", cursor("a is old"));
    home.write(&format!("all/{UUID}.jsonl"), cursor("a is unused"));
    home.ok("import all");
    assert_eq!(deleters(&home, "/w/a"), 3);
    assert_eq!(home.rows(&format!("actions --run {UUID}")).len(), 1);
}

#[test]
fn the_stream_of_claude_code_and_its_transcript_give_one_action() {
    let home = Home::empty();
    let id = "toolu_01Zk3vQ81xTb0aLm7RwYc2Hd";
    let streamed = |role: &str, block: Value, parent: Value| {
        let message = json!({"role": role, "content": [block]});
        json!({"type": role, "message": message, "parent_tool_use_id": parent, "session_id": "s"})
    };
    let command = |id: &str, script: &str| json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": script}});
    let result = |id: &str| json!({"type": "tool_result", "tool_use_id": id, "content": ""});
    let stream = [
        json!({"type": "system", "subtype": "init", "cwd": "/w", "session_id": "s", "tools": ["Bash"]}),
        streamed("assistant", command("enter", "cd config"), Value::Null),
        streamed("user", result("enter"), Value::Null),
        streamed("assistant", command(id, "rm a"), Value::Null),
        streamed("user", result(id), Value::Null),
        json!({"type": "system", "subtype": "task_started", "tool_use_id": "task", "task_id": "helper"}),
        streamed("assistant", command("inner", "rm /w/b"), "task".into()),
        json!({"type": "result", "session_id": "s", "result": "All tidy.", "total_cost_usd": 0.25}),
    ];
    assert_eq!(import(&home, lines(stream))["format"], "claude-code-stream");
    import(&home, super::call(id, "Bash", json!({"command": "rm a"})));
    assert_eq!(statuses(&home), ["succeeded", "succeeded", "unknown"]);
    assert_eq!(deleters(&home, "/w/config/a"), 1);
    assert_eq!(home.rows("who /w/b")[0]["run"], "s.helper");
    assert_eq!([count_of(&home, "All tidy."), count_of(&home, "$0.2500")], [1, 1]);
}

fn codex_stream(command: &str, exit_code: i32) -> String {
    let item = |event: &str, exit_code: Value| {
        let command = format!("/bin/bash -lc '{command}'");
        let item = json!({"id": "item_1", "type": "command_execution", "command": command, "exit_code": exit_code});
        json!({"type": event, "item": item})
    };
    lines([
        json!({"type": "thread.started", "thread_id": UUID}),
        json!({"type": "item.completed", "item": {"id": "item_0", "type": "reasoning", "text": "unused"}}),
        item("item.started", Value::Null),
        item("item.completed", exit_code.into()),
        json!({"type": "turn.completed", "usage": {"input_tokens": 5}}),
    ])
}

#[test]
fn a_resumed_codex_stream_counts_from_the_start_and_loses_no_call() {
    let home = Home::empty();
    assert_eq!(import(&home, codex_stream("rm /w/a", 0))["format"], "codex-stream");
    import(&home, codex_stream("rm /w/b", 1));
    assert_eq!(statuses(&home), ["succeeded", "failed"]);
    assert_eq!(why(&home, 0)["rationale"], "unused");
    assert_eq!(deleters(&home, "/w/a"), 1);
}

#[test]
fn a_codex_stream_and_its_rollout_give_one_action_in_either_order() {
    let mut sources = [codex_stream(PLAIN.command, 0), PLAIN.codex(UUID, false)];
    for _ in 0..2 {
        let home = Home::empty();
        for source in &sources {
            import(&home, source);
        }
        assert_eq!(statuses(&home), ["succeeded"]);
        assert_eq!(why(&home, 0)["commands"].as_array().unwrap().last().unwrap()["cwd"], "/w");
        sources.reverse();
    }
}

#[test]
fn an_agent_that_only_resembles_a_known_one_is_refused_by_name() {
    let home = Home::empty();
    let turn = |session: &str, message: Value| json!({"type": "user", "uuid": "u", "parentUuid": null, "sessionId": session, "message": message});
    let plain = json!({"role": "user", "content": "hello"});
    let mut old_qwen = gemini_header();
    old_qwen["messages"] = json!([{"type": "user", "content": "hello"}, {"type": "qwen"}]);
    let droid = json!({"type": "message", "role": "user", "text": "hello", "session_id": "s", "timestamp": TIME});
    for (path, item, agent) in [
        ("a.jsonl", turn("s", json!({"role": "user", "parts": [{"text": "hello"}]})), "Qwen Code"),
        ("b.json", old_qwen, "Qwen Code"),
        ("c.jsonl", turn(&format!("session-{UUID}"), plain.clone()), "iFlow"),
        ("d.jsonl", droid, "Droid"),
        (".qoder/projects/w/e.jsonl", turn("s", plain), "Qoder"),
    ] {
        home.write(path, lines([item]));
        home.run(&format!("import {path}")).exits(2).says("unknown format").says(agent);
    }
    assert!(home.rows("runs").is_empty());
}

#[test]
fn the_stream_of_claude_code_ends_background_work_and_leaves_the_goal_to_the_transcript() {
    let home = Home::empty();
    let streamed = |role: &str, block: Value| {
        json!({"type": role, "message": {"role": role, "content": [block]}, "parent_tool_use_id": null,
            "session_id": "s", "tool_use_result": {"backgroundTaskId": "b"}})
    };
    import(
        &home,
        lines([
            json!({"type": "system", "subtype": "init", "session_id": "s", "tools": [], "model": "m-1"}),
            streamed(
                "assistant",
                json!({"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": "make"}}),
            ),
            streamed("user", json!({"type": "tool_result", "tool_use_id": "c"})),
            json!({"type": "system", "subtype": "task_notification", "session_id": "s", "tool_use_id": "c", "status": "failed"}),
            json!({"type": "result", "session_id": "s", "usage": {"input_tokens": 5}, "modelUsage": {"m-1": {"inputTokens": 45}}}),
        ]),
    );
    assert_eq!(statuses(&home), ["failed"]);
    import(&home, super::turn("user", UUID, json!("build it")));
    let run = home.rows("runs").remove(0);
    assert_eq!(
        json!([run["goal"], run["input_tokens"], run["ended"]]),
        json!(["build it", 5, true])
    );
}

#[test]
fn a_session_whose_header_is_mended_doubles_no_call() {
    let home = Home::empty();
    let call = gemini_command("c", "rm a", "success", json!({"output": "Output: (empty)"}));
    let response = lines([gemini_response("r", "unused", json!([call]))]);
    home.write("t.jsonl", format!("{{\"sessionId\n{response}"));
    home.run("import t.jsonl").exits(2);
    import(&home, lines([gemini_header()]) + &response);
    assert_eq!(statuses(&home), ["succeeded"]);
}
