//! A cap on a run's cost, for agents whose hooks enforce.

use serde_json::{Value, json};

use crate::support::home::{Home, Ran};

const TIME: &str = "2026-01-01T00:00:00Z";

fn capped(prices: &str) -> Home {
    let home = Home::with_keys(&[]);
    let rule = "[[rule]]\nstart_level = 'autonomous'\nmax_run_cost_usd = 1";
    home.write("policy.toml", format!("{rule}\n{prices}"));
    home.ok("policy set policy.toml");
    home
}

/// Asks for a call in the middle of a turn.
fn ask_after(home: &Home, host: &str, transcript: &[Value]) -> Ran {
    let lines: String = transcript.iter().map(|line| format!("{line}\n")).collect();
    home.write("s.jsonl", lines);
    let call = json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/w",
        "transcript_path": home.path("s.jsonl"), "tool_name": "Bash", "tool_use_id": "t",
        "tool_input": {"command": "ls"}});
    home.feed(&format!("hook {host} --enforce"), call.to_string().as_bytes())
}

fn claude_code(usage: Value, cost: Value) -> Vec<Value> {
    let line = |role: &str, message: Value| json!({"type": role, "sessionId": "s", "cwd": "/w", "timestamp": TIME, "message": message});
    let words = json!([{"type": "text", "text": "I will look."}]);
    let message =
        json!({"role": "assistant", "id": "r", "model": "m-1", "content": words, "usage": usage});
    let mut response = line("assistant", message);
    response["costUSD"] = cost;
    vec![line("user", json!({"role": "user", "content": "tidy up"})), response]
}

#[test]
fn a_cost_that_the_host_states_counts_as_it_is() {
    let usage = json!({"input_tokens": 900_000, "output_tokens": 5});
    ask_after(&capped(""), "claude-code", &claude_code(usage.clone(), json!(0.5))).exits(0);
    let home = capped("");
    let refusal = ask_after(&home, "claude-code", &claude_code(usage, json!(2.25)));
    refusal.exits(2).says("would reach $2.25, against a cap of $1");
    home.ok("runs").says("$2.25");
}

#[test]
fn tokens_of_no_stated_cost_count_at_the_rules_prices() {
    let codex = |cached: u64| {
        let line = |kind: &str, payload: Value| json!({"timestamp": TIME, "type": kind, "payload": payload});
        let usage =
            json!({"input_tokens": 400_000, "cached_input_tokens": cached, "output_tokens": 0});
        let count = json!({"type": "token_count", "info": {"total_token_usage": usage}});
        [
            line("session_meta", json!({"id": "s", "cwd": "/w"})),
            line("event_msg", json!({"type": "user_message", "message": "tidy up"})),
            line("event_msg", count),
        ]
    };
    ask_after(&capped(""), "codex", &codex(0)).exits(2).says("would reach $6").says("`prices`");
    ask_after(&capped(""), "codex", &codex(400_000)).exits(0);
    ask_after(&capped("prices.input = 2"), "codex", &codex(0)).exits(0);
}

#[test]
fn a_cost_that_nobody_states_is_unknown_and_a_cap_says_what_it_cannot_count() {
    let home = capped("");
    home.ok("policy check policy.toml").says("cannot be enforced on a run that states neither");
    let usage = json!({"input_tokens": 1_200, "output_tokens": 34});
    let transcript = claude_code(usage, Value::Null);
    home.write("s.jsonl", transcript.iter().map(|line| format!("{line}\n")).collect::<String>());
    home.ok("import s.jsonl");
    home.ok("runs").says("1234").says("unknown");
    assert_eq!(home.rows("runs")[0]["cost_micros"], Value::Null);
}

#[test]
fn a_call_that_ran_past_the_cap_is_a_finding() {
    let home = capped("");
    let mut transcript = claude_code(json!({"output_tokens": 20_000}), Value::Null);
    let call = json!({"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls"}});
    transcript[1]["message"]["content"] = json!([call]);
    home.write("s.jsonl", transcript.iter().map(|line| format!("{line}\n")).collect::<String>());
    home.ok("import s.jsonl");
    home.ok("findings --policy policy.toml --code over-budget --json").says("reached $1.5");
}
