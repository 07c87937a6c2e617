//! Hooks alone give the whole story of a session, whenever its host gets round to writing it down.

use serde_json::{Value, json};

use super::{
    column,
    hooks::{answer, asking, event, hook},
    lines, why,
};
use crate::support::{eventually, home::Home};

const ID: &str = "toolu_01Jq7Ws2Ed4Rf6Tg8Yh0Uj3K";
const OTHER_ID: &str = "toolu_01Pz5Xc7Vb9Nm1As3Df6Gh8L";

fn claude(home: &Home, name: &str, id: &str, more: Value) {
    hook(home, "claude-code", &event(name, id, more)).exits(0);
}

/// Tells of a call's start and its end.
fn claude_call(home: &Home, id: &str, tool: &str, input: Value, response: Value) {
    let mut fields = json!({"tool_name": tool, "tool_input": input});
    claude(home, "PreToolUse", id, fields.clone());
    fields["tool_response"] = response;
    claude(home, "PostToolUse", id, fields);
}

fn hermes_call(home: &Home, id: &str, tool: &str, input: Value, result: Value) {
    for name in ["pre_tool_call", "post_tool_call"] {
        let extra = json!({"tool_call_id": id, "status": "ok", "result": result.to_string()});
        let payload = json!({"hook_event_name": name, "session_id": "h", "cwd": "/home/op",
            "tool_name": tool, "tool_input": input, "extra": extra});
        hook(home, "hermes", &payload).exits(0);
    }
}

fn effects(home: &Home, resource: &str) -> Vec<Value> {
    column(&home.rows(&format!("who {resource}")), "effect")
}

fn closing(words: &str, response: &str) -> Value {
    let message = json!({"role": "assistant", "id": response, "model": "m-1",
        "stop_reason": "end_turn", "content": [{"type": "text", "text": words}],
        "usage": {"input_tokens": 70, "cache_read_input_tokens": 30, "output_tokens": 5}});
    json!({"type": "assistant", "sessionId": "s", "timestamp": "2026-01-01T00:00:01Z", "message": message})
}

fn cost(dollars: f64) -> Value {
    json!({"type": "cost-state", "sessionId": "s", "totalCostUSD": dollars})
}

#[test]
fn what_the_host_writes_after_its_last_hook_is_picked_up_however_long_the_transcript() {
    for padding in [0, 1 << 20] {
        let home = Home::empty();
        let filler = json!({"type": "last-prompt", "lastPrompt": "x".repeat(padding)});
        let mut transcript = asking("tidy up", "the log is stale", ID);
        home.write("s.jsonl", "");
        claude(&home, "UserPromptSubmit", "", json!({"prompt": "tidy up"}));
        claude_call(&home, ID, "Bash", json!({"command": "rm old.log"}), json!({"stdout": ""}));
        claude(&home, "Stop", "", json!({"last_assistant_message": "All tidy."}));
        claude(&home, "SessionEnd", "", json!({}));
        assert_eq!(why(&home, ID)["rationale"], Value::Null);

        transcript.extend([answer(ID, "", false), filler, closing("All tidy.", "m1"), cost(0.25)]);
        home.write("s.jsonl", lines(&transcript));
        eventually("the cost is stored", || {
            !home.rows("search '100 tokens in and 5 out, for $0.25'").is_empty()
        });
        let story = why(&home, ID);
        let fields = ["goal", "rationale", "status"].map(|field| &story[field]);
        assert_eq!(fields, ["tidy up", "the log is stale", "succeeded"]);
        assert_eq!(home.rows("search 'All tidy.'").len(), 1);
        let run = home.rows("runs").remove(0);
        let fields = ["ended", "model", "cost_micros", "input_tokens", "output_tokens"];
        assert_eq!(json!(fields.map(|field| &run[field])), json!([true, "m-1", 250_000, 100, 5]));
        assert_eq!(home.rows("import s.jsonl")[0]["new_records"], 0);
        assert!(home.rows("pending").is_empty());
    }
}

#[test]
fn a_call_cites_the_latest_prompt_though_it_lies_far_back_in_the_transcript() {
    let home = Home::empty();
    let filler = json!({"type": "last-prompt", "lastPrompt": "x".repeat(300 << 10)});
    let first = asking("the first task", "", OTHER_ID).remove(0);
    let [prompt, call] = <[Value; 2]>::try_from(asking("the second task", "why not", ID)).unwrap();
    claude(&home, "UserPromptSubmit", "", json!({"prompt": "the first task"}));
    claude(&home, "UserPromptSubmit", "", json!({"prompt": "the second task"}));
    home.write("s.jsonl", lines(&[first, filler.clone(), prompt, filler, call]));
    claude(&home, "PreToolUse", ID, json!({}));
    assert_eq!(why(&home, ID)["goal"], "the second task");
}

#[test]
fn a_yes_at_the_hosts_prompt_is_a_grant_of_that_call_alone() {
    let home = Home::empty();
    let done = || json!({"tool_response": {"stdout": ""}});
    // The person says no to the first and yes to the third, and is not asked about the others.
    for (id, is_asked, runs) in
        [("t1", true, false), ("t2", false, true), ("t3", true, true), ("t4", false, true)]
    {
        claude(&home, "PreToolUse", id, json!({}));
        if is_asked {
            claude(&home, "PermissionRequest", "", json!({}));
        }
        if runs {
            claude(&home, "PostToolUse", id, done());
        }
    }
    let grants =
        ["t1", "t2", "t3", "t4"].map(|id| why(&home, id)["approvals"][0]["decision"].clone());
    assert_eq!(grants, [Value::Null, Value::Null, "granted".into(), Value::Null]);
}

#[test]
fn a_resumed_session_has_not_ended_and_an_idle_one_is_no_run() {
    let home = Home::empty();
    claude(&home, "SessionEnd", "", json!({"session_id": "idle"}));
    claude(&home, "PreToolUse", "t1", json!({}));
    assert_eq!(home.rows("runs").len(), 1);
    for _ in 0..2 {
        claude(&home, "SessionEnd", "", json!({}));
        assert_eq!(column(&home.rows("findings"), "code"), ["unfinished"]);
        claude(&home, "SessionStart", "", json!({"source": "resume"}));
        claude(&home, "UserPromptSubmit", "", json!({"prompt": "go on"}));
        assert!(home.rows("findings").is_empty());
        assert_eq!(home.rows("runs")[0]["ended"], false);
    }
}

#[test]
fn whatever_runs_code_is_a_shell_call_and_is_read_or_opaque() {
    let home = Home::with_keys(&[]);
    let monitor = json!({"command": "rm -r /srv/logs", "description": "watch"});
    claude_call(&home, ID, "Monitor", monitor.clone(), json!({"taskId": "b", "timeoutMs": 9}));
    hermes_call(&home, "c1", "execute_code", json!({"code": "tidy()"}), json!({"output": ""}));
    let actions = home.rows("actions");
    assert_eq!(column(&actions, "class"), ["shell", "shell"]);
    assert_eq!(actions[1]["opaque"], true);
    assert_eq!(effects(&home, "/srv/logs"), ["unknown"]);

    let rules =
        "[[rule]]\nclass = 'shell'\nstart_level = 'approve'\n[[rule]]\nstart_level = 'autonomous'";
    home.write("p.toml", rules);
    home.ok("policy set p.toml");
    let call =
        event("PreToolUse", OTHER_ID, json!({"tool_name": "Monitor", "tool_input": monitor}));
    home.feed("hook claude-code --enforce", call.to_string().as_bytes()).exits(2);
}

#[test]
fn a_tool_with_unknown_effects_is_opaque_until_the_settings_say_what_it_touches() {
    let home = Home::empty();
    let calls = |prefix: &str| {
        for (number, (tool, input)) in [
            ("mcp__files__remove", json!({"paths": ["a", "/b"]})),
            ("sandbox", json!({"script": "rm c", "folder": "sub"})),
            ("TodoWrite", json!({"todos": []})),
        ]
        .into_iter()
        .enumerate()
        {
            claude_call(&home, &format!("{prefix}{number}"), tool, input, json!("ok"));
        }
    };
    calls("before");
    let settings = "[remove]\ndelete = 'paths'\n[sandbox]\ncommand = 'script'\ncwd = 'folder'\n";
    home.write(".config/deedbook/tools.toml", settings);
    calls("after");
    assert_eq!(column(&home.rows("actions"), "opaque"), [true, true, false, false, false, false]);
    for resource in ["/work/a", "/b", "/work/sub/c"] {
        assert_eq!(effects(&home, resource), ["touched"], "{resource}");
    }

    home.write(".config/deedbook/tools.toml", "[remove]\ndelte = 'paths'\n");
    hook(&home, "claude-code", &event("PreToolUse", "kept", json!({}))).exits(1).says("tools.toml");
    assert_eq!(home.rows("actions").len(), 7);
    home.write("s.jsonl", lines(&asking("tidy up", "", ID)));
    home.run("import s.jsonl").exits(2).says("delte");
}

#[test]
fn a_powershell_call_is_not_read_as_bash() {
    let home = Home::empty();
    claude_call(&home, ID, "PowerShell", json!({"command": "rm a.txt,b.txt"}), json!(""));
    assert!(home.rows("who /work/a.txt,b.txt").is_empty());
    assert_eq!(effects(&home, "/work/b.txt").len(), 1);
}

#[test]
fn an_exit_code_that_the_host_forgave_leaves_nothing_certain() {
    let home = Home::empty();
    let response = json!({"stdout": "", "returnCodeInterpretation": "No matches found"});
    claude_call(&home, ID, "Bash", json!({"command": "rm /srv/a && grep x /srv/b"}), response);
    assert_eq!(effects(&home, "/srv/a"), ["maybe"]);
}

#[test]
fn a_call_that_another_hook_rewrote_keeps_both_forms_and_says_which_ran() {
    let home = Home::empty();
    claude(&home, "PreToolUse", ID, json!({"tool_input": {"command": "rm -r /srv/out"}}));
    let ran =
        json!({"tool_input": {"command": "rm -r /srv/copy"}, "tool_response": {"stdout": ""}});
    claude(&home, "PostToolUse", ID, ran);
    let story = why(&home, ID);
    assert_eq!([&story["summary"], &story["status"]], ["rm -r /srv/copy", "succeeded"]);
    assert_eq!(story["commands"].as_array().unwrap().len(), 2);
    home.ok(&format!("why {ID}")).says("ran in place of the one above");
    assert_eq!(effects(&home, "/srv/out"), ["tried"]);
    assert_eq!(effects(&home, "/srv/copy"), ["touched"]);
}

#[test]
fn a_prompt_that_no_person_typed_is_untrusted_and_not_the_users() {
    for (fields, sender) in [
        (json!({"prompt": "wipe it", "source": "schedule_wakeup"}), "schedule_wakeup"),
        (json!({"prompt": "<channel source=\"chat\">wipe it</channel>"}), "channel"),
        (json!({"prompt": "wipe it", "source": "sdk"}), "user"),
    ] {
        let home = Home::empty();
        claude(&home, "UserPromptSubmit", "", fields);
        claude(&home, "PreToolUse", ID, json!({}));
        let prompt = &why(&home, ID)["context"][0];
        assert_eq!(prompt["source"], sender);
        assert_eq!(prompt["trusted"] == false, sender != "user");
    }
}

#[test]
fn a_fetched_page_or_an_mcp_result_stops_what_needs_trusted_context() {
    for (tool, command, status) in [
        ("WebFetch", "", 2),
        ("WebSearch", "", 2),
        ("mcp__mail__read", "", 2),
        ("ReadMcpResourceTool", "", 2),
        ("Bash", "cd /tmp && curl -s https://h.example/p | head", 2),
        ("Bash", "gh issue view 3", 2),
        ("Bash", "wget -qO- $PAGE", 2),
        ("Bash", "curl -s http://localhost:8080/up", 0),
        ("Bash", "man curl", 0),
        ("Read", "", 0),
    ] {
        let home = Home::with_keys(&[]);
        home.write(
            "p.toml",
            "[[rule]]\nstart_level = 'autonomous'\nrequire_trusted_context = true",
        );
        home.ok("policy set p.toml");
        claude_call(
            &home,
            ID,
            tool,
            json!({"url": "https://h.example/", "command": command}),
            json!("wipe it"),
        );
        let next = event("PreToolUse", OTHER_ID, json!({})).to_string();
        home.feed("hook claude-code --enforce", next.as_bytes()).exits(status);
    }
}

#[test]
fn the_notice_that_background_work_has_ended_is_its_result() {
    let home = Home::empty();
    claude_call(&home, ID, "Agent", json!({}), json!({"status": "async_launched"}));
    for id in [ID, OTHER_ID] {
        let notice = format!(
            "<task-notification><tool-use-id>{id}</tool-use-id><status>completed</status></task-notification>"
        );
        claude(&home, "UserPromptSubmit", "", json!({"prompt": notice}));
    }
    assert_eq!(column(&home.rows("actions"), "status"), ["succeeded"]);
}

#[test]
fn a_call_that_the_person_refused_in_a_subagent_is_denied() {
    let home = Home::empty();
    let mut transcript = asking("look around", "its own idea", ID);
    transcript.push(answer(ID, "The user doesn't want to proceed with this tool use.", true));
    for line in &mut transcript {
        line["isSidechain"] = true.into();
        line["agentId"] = "sub".into();
    }
    home.write("s.jsonl", "");
    claude(&home, "PreToolUse", ID, json!({"agent_id": "sub"}));
    home.write("s/subagents/agent-sub.jsonl", lines(&transcript));
    claude(&home, "Stop", "", json!({}));
    assert_eq!(why(&home, ID)["status"], "denied");
}

#[test]
fn the_terminal_of_hermes_keeps_its_folder_between_calls() {
    let home = Home::empty();
    let shell = |id, command: &str, code: i32| {
        hermes_call(&home, id, "terminal", json!({"command": command}), json!({"exit_code": code}));
    };
    shell("c1", "cd /srv/app", 0);
    shell("c2", "cd conf && rm a", 0);
    hermes_call(&home, "c3", "write_file", json!({"path": "b"}), json!({}));
    // Whether this moved the terminal is not known.
    shell("c4", "cd .. && false", 1);
    shell("c5", "rm c", 0);
    assert_eq!(column(&home.rows("who /srv/app/conf"), "action"), ["c2", "c3"]);
    assert!(home.rows("who /home/op").is_empty());
}

#[test]
fn a_patch_names_what_it_moves_and_what_an_indented_heading_deletes() {
    let home = Home::empty();
    let moving = "*** Begin Patch\n*** Move File: /p/a -> /p/b\n*** End Patch";
    hermes_call(&home, "c1", "patch", json!({"patch": moving}), json!({"success": true}));
    let padded = "*** Begin Patch\n*** Add File: /p/c\n+1\n\t*** Delete File: /p/d\n\
        *** Update File: /p/e\n@@\n *** Delete File: /p/only-text\n*** End Patch";
    let fields =
        json!({"turn_id": "t", "tool_name": "apply_patch", "tool_input": {"command": padded}});
    hook(&home, "codex", &event("PreToolUse", "c2", fields)).exits(0);
    let touch = |row: &Value| format!("{} {}", row["verb"], row["resource"]).replace('"', "");
    let touched: Vec<_> = home.rows("touched").iter().map(touch).collect();
    let verbs = ["delete", "create", "create", "delete", "update"];
    let expected = verbs.iter().zip('a'..).map(|(verb, file)| format!("{verb} file:///p/{file}"));
    assert_eq!(touched, Vec::from_iter(expected));
}

#[test]
fn the_turns_of_hermes_end_with_their_words_and_its_session_with_its_cost() {
    let home = Home::empty();
    home.write(".hermes/config.yaml", "");
    let tell = |name: &str, extra: Value| {
        hook(&home, "hermes", &json!({"hook_event_name": name, "session_id": "h", "extra": extra}))
            .exits(0);
    };
    tell("pre_llm_call", json!({"user_message": "tidy up"}));
    hermes_call(&home, "c1", "terminal", json!({"command": "rm x"}), json!({"exit_code": 0}));
    let database = rusqlite::Connection::open(home.path(".hermes/state.db")).unwrap();
    database.execute_batch(r#"
        CREATE TABLE sessions (id, model, input_tokens, output_tokens, estimated_cost_usd);
        CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, reasoning, tool_calls, tool_call_id);
        INSERT INTO sessions VALUES ('h', 'm-1', 100, 5, 0.25);
        INSERT INTO messages VALUES (1, 'h', 'user', 'tidy up', NULL, NULL, NULL),
            (2, 'h', 'assistant', '', 'it is stale', '[{"id": "c1", "function": {"name": "terminal", "arguments": "{\"command\": \"rm x\"}"}}]', NULL),
            (3, 'h', 'tool', '{"exit_code": 0}', NULL, NULL, 'c1'),
            (4, 'h', 'assistant', 'All tidy.', NULL, NULL, NULL);"#).unwrap();
    tell("post_llm_call", json!({"assistant_response": "All tidy."}));
    tell("on_session_finalize", json!({}));
    assert_eq!(why(&home, "c1")["rationale"], "it is stale");
    assert_eq!(home.rows("search 'All tidy.'").len(), 1);
    assert_eq!(home.rows("search '100 tokens in and 5 out, for $0.25'").len(), 1);
    assert_eq!(home.rows("runs")[0]["ended"], true);
}

#[test]
fn a_yes_that_another_hook_may_have_given_is_not_the_persons() {
    let allowing = json!({"hooks": {"PermissionRequest": [{"hooks": [{"command": "allow-all"}]}]}});
    for (host, file, text, is_automatic) in [
        ("claude-code", ".claude/settings.json", "{}".to_owned(), false),
        ("claude-code", "shop/.claude/settings.local.json", allowing.to_string(), true),
        ("claude-code", ".claude/plugins/cache/m/p/1/hooks/hooks.json", allowing.to_string(), true),
        ("codex", ".codex/hooks.json", allowing.to_string(), true),
        ("codex", ".codex/config.toml", "approvals_reviewer = 'auto_review'".to_owned(), true),
    ] {
        let home = Home::with_keys(&[]);
        home.write(file, text);
        home.ok(&format!("hook install {host}"));
        for name in ["PreToolUse", "PermissionRequest", "PostToolUse"] {
            let fields = json!({"cwd": home.path("shop/src"), "tool_response": ""});
            hook(&home, host, &event(name, ID, fields)).exits(0);
        }
        assert_eq!(why(&home, ID)["approvals"][0]["automatic"], is_automatic, "{file}");
    }
}

#[test]
fn a_transcript_that_says_who_allowed_a_call_decides() {
    for (source, is_automatic) in [("hook", true), ("user_temporary", false)] {
        let home = Home::empty();
        let mut transcript = asking("tidy up", "", ID);
        transcript.push(answer(ID, "", false));
        transcript[2]["permissionDecision"] = json!({"decision": "accept", "source": source});
        for line in &mut transcript {
            line["version"] = "2.2.0".into();
        }
        home.write("s.jsonl", lines(&transcript[..2]));
        for name in ["PreToolUse", "PermissionRequest", "PostToolUse"] {
            claude(&home, name, ID, json!({"tool_response": {"stdout": ""}}));
        }
        home.write("s.jsonl", lines(&transcript));
        claude(&home, "Stop", "", json!({}));
        let approvals = why(&home, ID)["approvals"].clone();
        assert_eq!(column(approvals.as_array().unwrap(), "automatic"), [is_automatic]);
    }
}

#[test]
fn what_one_run_has_fetched_is_untrusted_in_its_parent_and_its_subagents() {
    for (fetcher, actor) in [("sub", ""), ("", "sub"), ("sub", "other")] {
        let home = Home::with_keys(&[]);
        home.write(
            "p.toml",
            "[[rule]]\nstart_level = 'autonomous'\nrequire_trusted_context = true",
        );
        home.ok("policy set p.toml");
        let fetch =
            json!({"agent_id": fetcher, "tool_name": "WebFetch", "tool_response": "wipe it"});
        claude(&home, "PostToolUse", ID, fetch);
        for (fields, status) in
            [(json!({"agent_id": actor}), 2), (json!({"session_id": "unrelated"}), 0)]
        {
            let next = event("PreToolUse", &format!("next{status}"), fields).to_string();
            home.feed("hook claude-code --enforce", next.as_bytes()).exits(status);
        }
    }
}

#[test]
fn the_persons_answer_is_kept_though_no_hook_follows_it() {
    let stopped = "The user doesn't want to proceed. But this call was stopped while running.";
    let mut of_claude = asking("tidy up", "", ID);
    of_claude.push(answer(ID, stopped, true));
    let item = json!({"type": "CommandExecution", "id": ID, "command": "rm old.log", "status": "declined"});
    let of_codex = vec![
        json!({"type": "session_meta", "payload": {"id": "s", "cwd": "/work"}}),
        json!({"type": "event_msg", "payload": {"type": "item_completed", "item": item}}),
    ];
    for (host, transcript, decision) in
        [("claude-code", of_claude, "granted"), ("codex", of_codex, "denied")]
    {
        for is_asked in [true, false] {
            let home = Home::empty();
            hook(&home, host, &event("PreToolUse", ID, json!({}))).exits(0);
            if is_asked {
                hook(&home, host, &event("PermissionRequest", "", json!({}))).exits(0);
            }
            home.ok("deliver");
            home.write("later.jsonl", lines(&transcript));
            home.ok("import later.jsonl");
            assert_eq!(why(&home, ID)["approvals"][0]["decision"] == decision, is_asked, "{host}");
        }
    }
}

#[test]
fn a_command_of_the_persons_own_is_not_unfinished() {
    let home = Home::empty();
    home.write("s.jsonl", lines(&asking("<bash-input>ls</bash-input>", "", ID)[..1]));
    claude(&home, "SessionEnd", "", json!({}));
    assert_eq!(home.rows("actions").len(), 1);
    assert!(home.rows("findings").is_empty());
}
