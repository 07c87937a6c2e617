//! What the transcripts of Claude Code, Codex and Hermes mean where they are easy to misread.

use serde_json::{Value, json};

use super::{
    answer, call, import,
    sources::{lines, wrapped},
    statuses, turn,
};
use crate::support::home::Home;

const ID: &str = "toolu_01Jq7Ws2Ed4Rf6Tg8Yh0Uj3K";

fn column(home: &Home, question: &str, field: &str) -> Vec<Value> {
    home.rows(question).iter().map(|row| row[field].clone()).collect()
}

/// Adds fields to a line.
fn with(line: &str, fields: Value) -> String {
    let mut line: Value = serde_json::from_str(line).unwrap();
    line.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    lines([line])
}

fn item(payload: Value) -> Value {
    wrapped("response_item", payload)
}

fn script(id: &str, text: &str) -> Value {
    item(json!({"type": "custom_tool_call", "call_id": id, "name": "exec", "input": text}))
}

fn script_output(id: &str, how: &str, printed: &[&str]) -> Value {
    let header = format!("Script {how}\nWall time 0.1 seconds\nOutput:\n");
    let parts = [&header[..]].into_iter().chain(printed.iter().copied());
    let output = Value::from_iter(parts.map(|text| json!({"type": "input_text", "text": text})));
    item(json!({"type": "custom_tool_call_output", "call_id": id, "output": output}))
}

fn command_item(id: &str, command: &str, folder: &str, code: i32) -> Value {
    let ran = json!({"type": "CommandExecution", "id": id, "command": ["/bin/sh", "-lc", command],
        "cwd": format!("file://{folder}"), "exit_code": code, "aggregated_output": ""});
    wrapped("event_msg", json!({"type": "item_completed", "item": ran}))
}

fn rollout(rest: impl IntoIterator<Item = Value>) -> String {
    lines([wrapped("session_meta", json!({"id": "r", "cwd": "/w"}))].into_iter().chain(rest))
}

#[test]
fn a_call_that_never_ran_touched_nothing() {
    let wordings = [
        ("Permission to use Bash with command rm has been denied.", "denied"),
        ("Permission for this action was denied by the classifier.", "denied"),
        ("PreToolUse:Bash hook error: [guard]: no", "denied"),
        ("User denied tool use", "denied"),
        ("The user doesn't want to take this action right now.", "denied"),
        ("[Request interrupted by user for tool use]", "denied"),
        ("Claude requested permissions to use Bash, but you haven't granted it yet.", "denied"),
        ("This command requires approval", "denied"),
        ("<tool_use_error>Sibling tool call errored</tool_use_error>", "failed"),
        ("<tool_use_error>Blocked: sleep 9</tool_use_error>", "failed"),
    ];
    let home = Home::empty();
    let removal = |id: &str, file: &str, output: &str| {
        call(id, "Bash", json!({"command": format!("rm {file}")})) + &answer(id, output, true)
    };
    let never = wordings
        .iter()
        .enumerate()
        .map(|(number, (output, _))| removal(&format!("c{number}"), "/kept", output));
    let ran = removal("ran", "/gone", "Exit code 1\nUser denied tool use");
    let stopped =
        "The user doesn't want to proceed. Note that this call was stopped while running.";
    let stopped = removal("stopped", "/gone", stopped);
    import(&home, never.collect::<String>() + &ran + &stopped);
    assert_eq!(column(&home, "who /kept", "status"), wordings.map(|(_, status)| status));
    assert_eq!(column(&home, "who /kept", "effect"), ["tried"; 10]);
    assert_eq!(column(&home, "who /gone", "effect"), ["maybe"; 2]);
}

#[test]
fn the_notice_of_a_background_command_is_its_result() {
    let home = Home::empty();
    let started =
        with(&answer("bg", "running", false), json!({"toolUseResult": {"backgroundTaskId": "b"}}));
    let notice = "<task-notification>\n<tool-use-id>bg</tool-use-id>\n<status>failed</status>\n\
        <summary>It failed with exit code 7</summary>\n</task-notification>";
    import(
        &home,
        call("bg", "Bash", json!({"command": "./ship"}))
            + &started
            + &turn("user", "n", json!(notice)),
    );
    assert_eq!(statuses(&home), ["failed"]);
    assert_eq!(home.rows("why bg")[0]["results"][1]["exit_code"], 7);
}

#[test]
fn an_advisor_and_a_peer_are_context_and_a_yes_at_the_prompt_is_a_grant() {
    let home = Home::empty();
    let advice = json!([{"type": "advisor_tool_result", "content": {"text": "Start afresh."}}]);
    let yes = json!({"permissionDecision": {"decision": "accept", "source": "user_temporary"}});
    let transcript = [
        with(
            &turn("user", "p", json!("drop it")),
            json!({"isMeta": true, "origin": {"kind": "peer"}}),
        ),
        turn("assistant", "a", advice),
        call("c", "Bash", json!({"command": "rm -r db"})),
        with(&answer("c", "", false), yes),
    ];
    import(&home, transcript.concat());
    let story = home.rows("why c").remove(0);
    let [prompt, advice] = [0, 1].map(|position| &story["context"][position]);
    assert_eq!([&prompt["source"], &advice["text"]], ["peer", "Start afresh."]);
    assert_eq!(prompt["trusted"], false);
    assert_eq!(story["approvals"][0]["decision"], "granted");
}

#[test]
fn a_command_that_the_person_ran_is_listed_as_theirs() {
    let home = Home::empty();
    let transcript = [
        turn("user", "own", json!("<bash-input>rm prod.toml</bash-input>")),
        turn("user", "out", json!("<bash-stdout></bash-stdout><bash-stderr></bash-stderr>")),
        turn("user", "p", json!("carry on")),
        call("c", "Bash", json!({"command": "touch prod.toml"})),
    ];
    import(&home, transcript.concat());
    assert_eq!(column(&home, "who /w/prod.toml", "by_person"), [true, false]);
    assert_eq!(column(&home, "runs", "goal"), ["carry on"]);
    home.ok("who /w/prod.toml").says("(by the person) rm prod.toml");
}

#[test]
fn a_call_stays_in_the_run_that_made_it_whichever_copy_is_imported_first() {
    let session = [
        turn("user", "p", json!("tidy")),
        call(ID, "Bash", json!({"command": "rm a"})),
        answer(ID, "", false),
    ];
    let as_aside =
        |line: &String| with(line, json!({"isSidechain": true, "agentId": "aside_question-7"}));
    let shell = |id: &str, time: &str| {
        let mut line = item(
            json!({"type": "function_call", "name": "shell", "call_id": id, "arguments": r#"{"command": ["ls"]}"#}),
        );
        line["timestamp"] = time.into();
        line
    };
    let header = |fields: Value, time: &str| json!({"timestamp": time, "type": "session_meta", "payload": fields});
    let [monday, friday] = ["2026-03-02T10:00:00Z", "2026-03-06T10:00:00Z"];
    let [old, new] = ["call_Aq81hGt5LmN0pQr7StUv2WxY", "call_Bd42mBv9CxZ1aSd3FgHj6KlP"];
    let parent = [header(json!({"id": "parent"}), monday), shell(old, monday)];
    let fork = [
        header(json!({"id": "fork", "forked_from_id": "parent"}), friday),
        header(json!({"id": "parent"}), friday),
        shell(old, friday),
        shell(new, friday),
    ];
    let [copies_first, originals_first] =
        [["b", "a", "d", "elsewhere/c"], ["a", "b", "elsewhere/c", "d"]].map(|order| {
            let home = Home::empty();
            home.write("a.jsonl", session.concat());
            home.write("b.jsonl", session.iter().map(as_aside).collect::<String>());
            // The fork's import cannot find it there.
            home.write("elsewhere/c.jsonl", lines(parent.clone()));
            home.write("d.jsonl", lines(fork.clone()));
            for file in order {
                home.ok(&format!("import {file}.jsonl"));
            }
            let story = home.rows(&format!("why {ID}")).remove(0);
            [
                column(&home, "actions", "run"),
                column(&home, "actions", "time"),
                column(&home, "runs --agent codex", "actions"),
                column(&home, "touched", "refs"),
                column(&home, &format!("why {old}"), "run"),
                vec![story["goal"].clone(), story["rationale"].clone()],
            ]
        });
    assert_eq!(copies_first, originals_first);
    assert_eq!(copies_first[0], ["s", "parent", "fork"]);
}

#[test]
fn each_command_of_a_script_has_its_own_outcome_with_items_or_without() {
    let text = r#"text(await tools.exec_command({cmd: "rm a"}));
        text(await tools.exec_command({cmd: 'false'}));
        text(await tools.exec_command({cmd: "rm b", workdir: "/w/sub"}));"#;
    let printed = [r#"{"exit_code":0}"#, r#"{"exit_code":1}"#, r#"{"exit_code":0}"#];
    let items = [
        command_item("exec-1", "rm a", "/w", 0),
        command_item("exec-2", "false", "/w", 1),
        command_item("exec-3", "rm b", "/w/sub", 0),
    ];
    for items in [&items[..], &[]] {
        let home = Home::empty();
        let end = script_output("s", "completed", &printed);
        import(&home, rollout([script("s", text)].into_iter().chain(items.to_vec()).chain([end])));
        assert_eq!(statuses(&home), ["succeeded", "failed", "succeeded"]);
        assert_eq!(column(&home, "who /w/sub/b", "effect"), ["touched"]);
    }
}

#[test]
fn commands_that_a_script_works_out_are_taken_from_items_or_are_opaque() {
    let text = r#"await Promise.all(["rm a", "rm b"].map(cmd => tools.exec_command({cmd})));"#;
    let items = [command_item("exec-1", "rm a", "/w", 0), command_item("exec-2", "rm b", "/w", 0)];
    for (items, opaque) in [(&items[..], &[false, false][..]), (&[], &[true])] {
        let home = Home::empty();
        let end = script_output("s", "completed", &[]);
        import(&home, rollout([script("s", text)].into_iter().chain(items.to_vec()).chain([end])));
        assert_eq!(column(&home, "actions", "opaque"), opaque);
    }
}

#[test]
fn a_command_that_outlives_its_script_is_one_action_however_the_rollout_grows() {
    let home = Home::empty();
    let mut so_far =
        vec![script("s", r#"const r = await tools.exec_command({cmd: "make"}); text(r.output);"#)];
    for line in [
        script_output("s", "completed", &[r#"{"exit_code":0}"#]),
        command_item("exec-1", "make", "/w", 2),
    ] {
        import(&home, rollout(so_far.clone()));
        assert_eq!(statuses(&home), ["unknown"]);
        so_far.push(line);
    }
    import(&home, rollout(so_far));
    assert_eq!(statuses(&home), ["failed"]);
}

#[test]
fn what_is_typed_into_a_running_program_is_an_opaque_shell_call() {
    let home = Home::empty();
    let typing = |id: &str, chars: &str| {
        let arguments = json!({"session_id": 7, "chars": chars}).to_string();
        item(
            json!({"type": "function_call", "name": "write_stdin", "call_id": id, "arguments": arguments}),
        )
    };
    import(&home, rollout([typing("c1", "rm -r /srv\n"), typing("c2", "")]));
    assert_eq!(column(&home, "actions", "class"), ["shell", "tool"]);
    assert_eq!(column(&home, "actions", "opaque"), [true, false]);
}

#[test]
fn a_codex_turn_ends_with_its_words_and_its_tokens() {
    let home = Home::empty();
    let event = |payload| wrapped("event_msg", payload);
    let turn = |tokens: u64| {
        let usage = json!({"total_token_usage": {"input_tokens": tokens, "output_tokens": 5}});
        [
            event(json!({"type": "user_message", "message": "again"})),
            event(json!({"type": "token_count", "info": usage})),
            event(json!({"type": "task_complete", "last_agent_message": "All done."})),
        ]
    };
    import(&home, rollout([turn(100), turn(250)].concat()));
    assert_eq!(home.rows("search 'All done.'").len(), 2);
    assert_eq!(home.rows("search '250 tokens in and 5 out'").len(), 1);
}

#[test]
fn a_session_of_hermes_follows_its_terminal() {
    let home = Home::empty();
    let call = |id: &str, command: &str| json!({"id": id, "function": {"name": "terminal", "arguments": {"command": command}}});
    let result =
        |id: &str| json!({"role": "tool", "tool_call_id": id, "content": r#"{"exit_code": 0}"#});
    let messages = json!([
        {"role": "assistant", "tool_calls": [call("c1", "cd /srv"), call("c2", "rm a")]}, result("c1"), result("c2"),
        {"role": "assistant", "tool_calls": [call("c3", "rm b")]}, result("c3"),
    ]);
    import(
        &home,
        json!({"id": "h", "started_at": 1, "cwd": "/home/op", "messages": messages}).to_string(),
    );
    assert_eq!(column(&home, "who /srv --verb delete", "action"), ["c2", "c3"]);
}

#[test]
fn a_fork_of_claude_code_has_only_its_own_calls_tokens_and_goal() {
    let exchange = |uuid: &str, prompt: &str, id: &str| {
        let mut response: Value =
            serde_json::from_str(&call(id, "Bash", json!({"command": "ls"}))).unwrap();
        response["message"]["usage"] = json!({"input_tokens": 10, "output_tokens": 1});
        [turn("user", uuid, json!(prompt)), lines([response]), answer(id, "", false)]
    };
    let cost =
        |session| lines([json!({"type": "cost-state", "sessionId": session, "totalCostUSD": 0.5})]);
    let parent = exchange("p", "first", ID);
    let copies =
        parent.iter().map(|line| with(line, json!({"sessionId": "f", "requestSessionId": "s"})));
    let own = exchange("7c1d2b70-5d3e-4c1a-b2f4-7a6e5d4c3b2a", "second", "own")
        .map(|line| with(&line, json!({"sessionId": "f"})));
    let mut files =
        [parent.concat() + &cost("s"), copies.chain(own).collect::<String>() + &cost("f")];
    for _ in 0..2 {
        let home = Home::empty();
        let sum = json!({"type": "result", "session_id": "f", "total_cost_usd": 0.5, "usage": {"input_tokens": 10, "output_tokens": 1}, "modelUsage": {"m": {"inputTokens": 20}}});
        let message = json!({"role": "assistant", "usage": sum["usage"]});
        let response = json!({"type": "assistant", "session_id": "f", "message": message});
        let opening = json!({"type": "system", "subtype": "init", "session_id": "f", "tools": [], "model": "m"});
        import(&home, lines([opening, response, sum]));
        for file in &files {
            import(&home, file);
        }
        let summary = |run: &Value| {
            json!(
                ["run", "goal", "actions", "input_tokens", "cost_micros"].map(|field| &run[field])
            )
        };
        let runs = Value::from_iter(
            ["s", "f"].map(|run| summary(&home.rows(&format!("runs --run {run}"))[0])),
        );
        assert_eq!(runs, json!([["s", "first", 1, 10, 500_000], ["f", "second", 1, 10, null]]));
        files.reverse();
    }
}

#[test]
fn a_copy_of_an_erased_turn_under_another_session_brings_nothing_back() {
    let home = Home::empty();
    let session = turn("user", "9f1c2b70-5d3e-4c1a-b2f4-7a6e5d4c3b2a", json!("fire Marblewick"))
        + &turn("assistant", "a", json!([{"type": "text", "text": "Marblewick is out."}]));
    import(&home, &session);
    home.ok("erase --run s --reason request --yes");
    import(&home, session.replace(r#""sessionId":"s""#, r#""sessionId":"f""#));
    assert!(home.run("search Marblewick --json").rows().is_empty());
}

#[test]
fn a_fork_of_codex_counts_its_tokens_from_its_own_start() {
    let home = Home::empty();
    let count = |total: u64| {
        let info = json!({"total_token_usage": {"input_tokens": total}, "last_token_usage": {"input_tokens": 10}});
        wrapped("event_msg", json!({"type": "token_count", "info": info}))
    };
    let header = wrapped("session_meta", json!({"id": "f", "forked_from_id": "gone"}));
    import(&home, lines([header, count(110), count(120)]));
    let stream = [
        json!({"type": "thread.started", "thread_id": "f"}),
        json!({"type": "turn.completed", "usage": {"input_tokens": 120}}),
    ];
    import(&home, lines(stream));
    assert_eq!(column(&home, "runs", "input_tokens"), [20]);
}

#[test]
fn a_call_that_is_interrupted_long_after_its_start_may_have_run() {
    let home = Home::empty();
    let interruption = answer(ID, "[Request interrupted by user for tool use]", true);
    let late = with(&interruption, json!({"timestamp": "2026-01-02T03:16:00Z"}));
    import(&home, call(ID, "Bash", json!({"command": "rm a"})) + &late);
    assert_eq!(column(&home, "who /w/a", "effect"), ["maybe"]);
}
