//! A source that lacks a call's id still tells of the same action, and of no other.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    agents::{gemini_command, gemini_header, gemini_response},
    import,
    sources::{export, lines, log_export, span, wrapped},
    statuses,
};
use crate::support::{eventually, home::Home};

const GEMINI_SESSION: &str = ".gemini/tmp/w/chats/session-g.json";
/// A command that fails, and succeeds when it is repeated.
const EXIT_CODES: [i32; 2] = [1, 0];

fn sorted_statuses(home: &Home) -> Vec<String> {
    statuses(home).iter().map(|status| status.to_string().replace('"', "")).sorted().collect()
}

/// The lines of one turn of a session, in which `make` ends with this code.
fn codex_stream(turn: usize, exit_code: i32) -> Vec<Value> {
    let started = json!({"id": "item_0", "type": "command_execution", "command": "make"});
    let mut completed = started.clone();
    completed["exit_code"] = exit_code.into();
    vec![
        json!({"type": "thread.started", "thread_id": "t"}),
        json!({"type": "item.started", "item": started}),
        json!({"type": "item.completed", "item": completed}),
        json!({"type": "turn.completed", "usage": {"input_tokens": turn + 1}}),
    ]
}

fn codex_rollout(exit_codes: &[i32]) -> String {
    let mut all = vec![wrapped("session_meta", json!({"id": "t", "cwd": "/w"}))];
    for (turn, code) in exit_codes.iter().enumerate() {
        let id = format!("call_Aq81hGt5LmN0pQr7StUv2Wx{turn}");
        let output = json!({"metadata": {"exit_code": code}}).to_string();
        all.extend([
            json!({"type": "function_call", "name": "exec_command", "call_id": id, "arguments": r#"{"cmd": "make"}"#}),
            json!({"type": "function_call_output", "call_id": id, "output": output}),
        ].map(|item| wrapped("response_item", item)));
    }
    lines(all)
}

#[test]
fn the_streams_of_a_resumed_session_keep_a_repeated_command_apart() {
    let exit_codes = [1, 0, 0];
    let streams =
        exit_codes.iter().enumerate().map(|(turn, code)| lines(codex_stream(turn, *code)));
    // The rollout was imported before the last turn.
    let sources: Vec<String> = streams.chain([codex_rollout(&exit_codes[..2])]).collect();
    for order in sources.iter().permutations(sources.len()).step_by(2) {
        let home = Home::empty();
        for source in &order {
            import(&home, source);
        }
        assert_eq!(sorted_statuses(&home), ["failed", "succeeded", "succeeded"], "{order:#?}");
        assert_eq!(home.rows("runs")[0]["input_tokens"], exit_codes.len());
        assert_eq!(import(&home, order[0])["new_records"], 0);
        import(&home, codex_rollout(&exit_codes));
        assert_eq!(sorted_statuses(&home), ["failed", "succeeded", "succeeded"], "{order:#?}");
    }
}

#[test]
fn a_turn_that_the_rollout_lacks_is_not_paired_for_a_command_that_it_repeats() {
    let home = Home::empty();
    import(&home, codex_rollout(&[0]));
    let mut stream = codex_stream(1, 0);
    let item =
        json!({"id": "item_9", "type": "command_execution", "command": "ls", "exit_code": 0});
    stream.insert(1, json!({"type": "item.completed", "item": item}));
    import(&home, lines(stream));
    assert_eq!(statuses(&home).len(), 3);
}

#[test]
fn a_stream_that_grows_and_is_then_copied_adds_each_call_once() {
    let home = Home::empty();
    let stream = codex_stream(0, 1);
    for (file, length, status) in [("a", 2, "unknown"), ("a", 4, "failed"), ("b", 4, "failed")] {
        home.write(file, lines(stream[..length].to_vec()));
        home.ok(&format!("import {file}"));
        assert_eq!(statuses(&home), [status]);
    }
    assert_eq!(home.rows("why item_0")[0]["context"], json!([]));
}

const MAY_BE_ONE: &str = "two turns that begin alike may count as one";

#[test]
fn a_stream_that_breaks_off_and_its_whole_copy_at_another_path_are_one() {
    let stream = codex_stream(0, 1);
    for length in [2, 3] {
        let files = [("part", length), ("whole", 4), ("shortest", 2)];
        for order in files.iter().permutations(files.len()) {
            let home = Home::empty();
            for (file, length) in &order {
                home.write(file, lines(stream[..*length].to_vec()));
                home.ok(&format!("import {file}"));
            }
            assert_eq!(statuses(&home), ["failed"], "{order:?}");
            // A turn that was killed looks the same as the start of a copy.
            home.ok("actions").says(MAY_BE_ONE);
            import(&home, lines(codex_stream(1, 0)));
            assert_eq!(sorted_statuses(&home), ["failed", "succeeded"], "{order:?}");
        }
    }
}

#[test]
fn a_killed_turn_is_no_copy_of_one_in_its_own_file_or_with_another_output() {
    let killed = codex_stream(0, 0)[..3].to_vec();
    let home = Home::empty();
    import(&home, lines([killed.clone(), codex_stream(1, 0)].concat()));
    assert_eq!(statuses(&home), ["succeeded"; 2]);

    let mut other = killed;
    other[2]["item"]["aggregated_output"] = "up to date".into();
    home.write("other", lines(other));
    home.ok("import other");
    assert_eq!(statuses(&home), ["succeeded"; 3]);
}

#[test]
fn turns_that_begin_alike_stay_apart_while_their_streams_grow() {
    let home = Home::empty();
    for turn in 0..2 {
        for length in [2, 3, 4] {
            home.write(&format!("turn{turn}"), lines(codex_stream(turn, 0)[..length].to_vec()));
            home.ok(&format!("import turn{turn}"));
        }
        assert_eq!(statuses(&home), vec!["succeeded"; turn + 1]);
        if turn == 0 {
            assert_eq!(home.ok("actions").err, "");
        }
    }
}

#[test]
fn answers_say_when_a_paired_stream_may_be_of_a_turn_that_the_rollout_lacks() {
    let rollout = |turns: usize| {
        let info = json!({"total_token_usage": {"input_tokens": turns}});
        let count = wrapped("event_msg", json!({"type": "token_count", "info": info}));
        codex_rollout(&vec![0; turns]) + &lines([count])
    };
    for order in [rollout(1), lines(codex_stream(1, 0))].iter().permutations(2) {
        let home = Home::empty();
        for source in order {
            import(&home, source);
        }
        home.ok("actions").says(MAY_BE_ONE);
        import(&home, rollout(2));
        assert_eq!(statuses(&home), ["succeeded"; 2]);
        assert_eq!(home.ok("actions").err, "");
    }
}

#[test]
fn a_failed_turn_that_is_paired_stays_in_doubt_whatever_other_streams_count() {
    let rollout = |turns: usize| {
        let info = json!({"total_token_usage": {"input_tokens": turns}});
        let count = wrapped("event_msg", json!({"type": "token_count", "info": info}));
        codex_rollout(&vec![0; turns]) + &lines([count])
    };
    let mut failed = codex_stream(2, 0);
    failed[2]["item"]["aggregated_output"] = "up to date".into();
    failed[3] = json!({"type": "turn.failed"});
    let home = Home::empty();
    import(&home, lines(failed.clone()));
    import(&home, rollout(1));
    assert_eq!(home.ok("actions").err, "");

    let home = Home::empty();
    for source in [rollout(2), lines(failed), lines(codex_stream(0, 0))] {
        import(&home, source);
    }
    home.ok("actions").says(MAY_BE_ONE);
    import(&home, rollout(3));
    assert_eq!(statuses(&home), ["succeeded"; 3]);
    assert_eq!(home.ok("actions").err, "");
}

#[test]
fn a_stream_counts_no_tokens_of_a_forks_parent_unless_it_says_that_it_may() {
    const IN_DOUBT: &str = "known only from streams";
    let claude_stream = |session: &str, own: u64, in_all: u64| {
        lines([
            json!({"type": "system", "subtype": "init", "session_id": session, "tools": [], "model": "m"}),
            json!({"type": "result", "session_id": session, "total_cost_usd": in_all,
                "usage": {"input_tokens": own}, "modelUsage": {"m": {"inputTokens": in_all}}}),
        ])
    };
    let home = Home::empty();
    import(&home, claude_stream("resumed", 3, 10));
    import(&home, claude_stream("resumed", 7, 7));
    import(&home, claude_stream("fork", 2, 12));
    import(&home, lines(codex_stream(0, 0)));
    for (run, tokens, cost, is_in_doubt) in
        [("resumed", 10, Some(10_000_000), false), ("fork", 2, None, true), ("t", 1, None, true)]
    {
        let answer = home.ok(&format!("runs --json --run {run}"));
        let row = &answer.rows()[0];
        assert_eq!([&row["input_tokens"], &row["cost_micros"]], [&json!(tokens), &json!(cost)]);
        assert_eq!(answer.err.contains(IN_DOUBT), is_in_doubt, "{run}");
    }
}

#[derive(Clone, Copy, Debug)]
enum Gemini {
    Logs,
    Spans,
    Session,
    Hooks,
}

fn gemini_session() -> String {
    let response = |(number, code): (usize, &i32)| {
        let output = json!({"output": format!("Output: (empty)\nExit Code: {code}")});
        let call = gemini_command(&format!("c{number}"), "rm /w/a", "success", output);
        gemini_response(&format!("r{number}"), &format!("why {code}"), json!([call]))
    };
    let mut session = gemini_header();
    session["messages"] = EXIT_CODES.iter().enumerate().map(response).collect();
    format!("{session:#}")
}

/// Each call is a batch of its own, as the model asks for one at a time.
fn batch(number: usize) -> String {
    format!("{:016x}", number + 100)
}

fn gemini_logs(has_input: bool) -> String {
    let mut export = log_export(EXIT_CODES.map(|code| {
        let mut record = json!({
            "event.name": "gemini_cli.tool_call", "session.id": "g", "function_name": "run_shell_command",
            "success": "true", "metadata": json!({"exitCode": code}).to_string(),
        });
        if has_input {
            record["function_args"] = r#"{"command": "rm /w/a"}"#.into();
        }
        record
    }));
    for number in 0..EXIT_CODES.len() {
        export["resourceLogs"][0]["scopeLogs"][0]["logRecords"][number]["spanId"] =
            batch(number).into();
    }
    export.to_string()
}

fn gemini_spans() -> String {
    let spans = [0, 1].map(|number| {
        let mut span = span(1, number as u8 + 2, json!({
            "gen_ai.operation.name": "tool_call", "gen_ai.agent.name": "gemini-cli", "gen_ai.conversation.id": "g",
            "gen_ai.tool.name": "run_shell_command", "gen_ai.tool.call_id": format!("c{number}"),
        }));
        span["parentSpanId"] = batch(number).into();
        span["endTimeUnixNano"] = span["startTimeUnixNano"].clone();
        span
    });
    export(&spans).to_string()
}

fn gemini_hook(home: &Home, event: &str, mut payload: Value) {
    payload["hook_event_name"] = event.into();
    payload["session_id"] = "g".into();
    payload["transcript_path"] = home.path(GEMINI_SESSION).to_str().into();
    home.feed("hook gemini", payload.to_string().as_bytes()).exits(0);
}

fn run_gemini_hooks(home: &Home) {
    for code in EXIT_CODES {
        let response = json!({"llmContent": format!("Output: (empty)\nExit Code: {code}")});
        let call = json!({"tool_name": "run_shell_command", "tool_input": {"command": "rm /w/a"}, "tool_response": response});
        gemini_hook(home, "BeforeTool", call.clone());
        gemini_hook(home, "AfterTool", call);
    }
    home.ok("deliver");
}

#[test]
fn geminis_logs_spans_old_sessions_and_hooks_give_the_same_actions_in_any_order() {
    use Gemini::*;
    let mixes: [&[Gemini]; 4] =
        [&[Logs, Spans], &[Logs, Spans, Session], &[Hooks, Session], &[Logs, Hooks, Session]];
    for has_input in [true, false] {
        for order in mixes.iter().flat_map(|mix| mix.iter().permutations(mix.len())) {
            let home = Home::empty();
            for source in &order {
                match source {
                    Logs => drop(import(&home, gemini_logs(has_input))),
                    Spans => drop(import(&home, gemini_spans())),
                    Session => drop(import(&home, gemini_session())),
                    Hooks => run_gemini_hooks(&home),
                }
            }
            assert_eq!(sorted_statuses(&home), ["failed", "succeeded"], "{order:?} {has_input}");
        }
    }
}

#[test]
fn geminis_hooks_get_the_reasoning_from_a_session_that_is_one_document() {
    let home = Home::empty();
    run_gemini_hooks(&home);
    home.write(GEMINI_SESSION, gemini_session());
    gemini_hook(&home, "AfterAgent", json!({}));
    eventually("the reasoning", || !home.rows("search 'why 0'").is_empty());
    let rationale = |row: &Value| {
        home.rows(&format!("why {}", row["ref"].as_str().unwrap()))[0]["rationale"].clone()
    };
    assert_eq!(Vec::from_iter(home.rows("actions").iter().map(rationale)), ["why 1", "why 0"]);
}
