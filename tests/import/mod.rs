//! Importing, first of all Claude Code transcripts.

mod agents;
mod damage;
mod deletions;
mod diffs;
mod echoes;
mod follow;
mod formats;
mod histories;
mod hooked;
mod hosts;
mod once;
mod pairing;
mod receiver;
mod samples;
mod saved;
mod secrets;
mod sources;
mod telemetry;

use serde_json::{Value, json};

use crate::support::home::Home;

fn turn(role: &str, uuid: &str, content: Value) -> String {
    let message =
        json!({"role": role, "id": format!("m-{uuid}"), "model": "m-1", "content": content});
    let line = json!({"type": role, "uuid": uuid, "parentUuid": null, "sessionId": "s", "cwd": "/w", "timestamp": "2026-01-02T03:04:05.678Z", "message": message});
    format!("{line}\n")
}

fn call(id: &str, tool: &str, input: Value) -> String {
    let blocks = json!([{"type": "thinking", "thinking": format!("why {id}")}, {"type": "tool_use", "id": id, "name": tool, "input": input}]);
    turn("assistant", id, blocks)
}

fn answer(id: &str, output: &str, is_error: bool) -> String {
    turn(
        "user",
        &format!("{id}-result"),
        json!([{"type": "tool_result", "tool_use_id": id, "content": output, "is_error": is_error}]),
    )
}

fn session() -> [String; 7] {
    [
        turn("user", "p", json!("fix the bug")),
        call("read", "Read", json!({"file_path": "a.rs"})),
        answer("read", "fn main() {}", false),
        call("edit", "Edit", json!({"file_path": "a.rs"})),
        answer("edit", "done", false),
        call("test", "Bash", json!({"command": "cargo test"})),
        answer("test", "Exit code 101\nfailed", true),
    ]
}

fn import(home: &Home, text: impl AsRef<[u8]>) -> Value {
    home.write("t.jsonl", text);
    home.rows("import t.jsonl").remove(0)
}

/// Imports the folder `all` as if none of its files had been read before.
fn import_all_again(home: &Home) -> Vec<Value> {
    let _ = std::fs::remove_file(home.path("ledger/run/imported.json"));
    home.rows("import all")
}

fn statuses(home: &Home) -> Vec<Value> {
    home.rows("actions").iter().map(|row| row["status"].clone()).collect()
}

#[test]
fn a_call_has_the_prompt_reasoning_and_reads_that_led_to_it() {
    let home = Home::empty();
    import(&home, session().concat());
    let story = home.rows("why edit").remove(0);
    assert_eq!(
        [&story["goal"], &story["rationale"], &story["grade"]],
        ["fix the bug", "why edit", "imported"]
    );
    assert_eq!(
        (&story["context"][1]["source"], &story["approvals"]),
        (&json!("Read /w/a.rs"), &json!([]))
    );
    assert_eq!(home.rows("why test")[0]["results"][0]["exit_code"], 101);
    home.ok("touched").says("1 action ran opaque commands");
}

#[test]
fn a_file_that_grows_by_any_steps_ends_as_one_imported_whole() {
    let (whole, text) = (Home::empty(), session().concat());
    let expected = import(&whole, &text)["new_records"].as_u64().unwrap();
    let (home, mut records) = (Home::empty(), 0);
    for length in (0..text.len()).step_by(97).chain([text.len() - 1, text.len()]) {
        let report = import(&home, &text[..length]);
        assert_eq!(report["skipped_lines"], 0);
        records += report["new_records"].as_u64().unwrap();
    }
    assert_eq!((records, home.rows("actions")), (expected, whole.rows("actions")));
    // A fork repeats the calls under another session.
    import(&home, text.replace("\"s\"", "\"fork\""));
    assert_eq!(statuses(&home), ["succeeded", "succeeded", "failed"]);
}

#[test]
fn a_damaged_line_is_named_and_the_rest_is_imported() {
    let (home, mut lines) = (Home::empty(), session().map(String::into_bytes));
    lines[2] = b"{\"type\": \xff\n".to_vec();
    lines[5] = [&lines[5][..40], b"\n"].concat();
    home.write("t.jsonl", lines.concat());
    assert_eq!(home.run("import t.jsonl --json").exits(2).rows()[0]["skipped_lines"], 2);
    home.run("import t.jsonl").says("t.jsonl, line 3").says("t.jsonl, line 6");
    assert_eq!(statuses(&home), ["unknown", "succeeded", "failed"]);
}

#[test]
fn a_result_without_its_call_is_no_action_but_ends_a_call_from_another_file() {
    let (home, id) = (Home::empty(), "toolu_01Zk3vQ81xTb0aLm7RwYc2Hd");
    assert_eq!(import(&home, answer(id, "Exit code 1", true))["stray_results"], 1);
    assert!(statuses(&home).is_empty());
    home.write("start.jsonl", call(id, "Bash", json!({"command": "false"})));
    home.ok("import start.jsonl t.jsonl").says("t.jsonl has 1 result(s) without their calls");
    assert_eq!(statuses(&home), ["failed"]);
}

#[test]
fn odd_but_real_lines_lose_no_action() {
    let home = Home::empty();
    let lines = [
        answer("early", "ok", false),
        call("early", "Write", json!({"file_path": "/new"})),
        call("half", "Bash", json!({"command": "echo"})),
        answer("half", "cut HALF \\ud83d", false).replace("HALF", "\\ud83d"),
        call("huge", "Bash", json!({"command": "é".repeat(2 << 20)})),
        answer("huge", "The user doesn't want to proceed with this tool use.", true),
        call("id\u{7}", "mcp__db__query", json!("not an object")),
    ];
    assert_eq!(
        import(&home, format!("\u{feff}{}", lines.concat().replace('\n', "\r\n")))["skipped_lines"],
        0
    );
    assert_eq!(statuses(&home), ["succeeded", "succeeded", "denied", "unknown"]);
    let [early, half, huge] =
        ["early", "half", "huge"].map(|id| home.rows(&format!("why {id}")).remove(0));
    assert!(early["results"][0]["index"].as_u64() > early["commands"][0]["index"].as_u64());
    assert_eq!(half["results"][0]["output"], "cut \u{fffd} \\ud83d");
    assert_eq!(huge["commands"][0]["cut"]["script"], 4 << 20);
    home.ok("why huge").says("denied by the agent's user");
}

#[test]
fn a_foreign_file_is_refused_when_named_and_passed_over_in_a_folder() {
    let home = Home::empty();
    home.write("all/other.jsonl", "{\"event\":1}\n");
    home.write("all/deep/er/s.jsonl", session().concat());
    home.run("import all/other.jsonl").exits(2).says("other.jsonl is in an unknown format");
    home.write("none/other.jsonl", "{}\n");
    home.run("import none").exits(2).says("none of these files");
    home.write("mac.jsonl", session().concat().replace('\n', "\r"));
    home.run("import mac.jsonl").exits(2).says("CR alone");
    home.run("import absent").exits(2).says("absent");
    assert!(
        home.rows("import all").iter().map(|row| &row["format"]).eq(["claude-code", "unknown"])
    );
}

#[test]
fn imports_at_once_or_through_a_server_store_each_event_once() {
    let home = Home::empty();
    home.write("t.jsonl", session().concat());
    let imports: Vec<_> = (0..6).map(|_| home.command("import t.jsonl").spawn().unwrap()).collect();
    assert!(imports.into_iter().all(|import| import.wait_with_output().unwrap().status.success()));
    assert_eq!(home.size(), 13);
    let server = home.serve("");
    ["importer", "agent"].iter().for_each(|role| {
        drop(home.ok(&format!("key new {role} --role {role} --all-agents --out {role}")))
    });
    let remote = format!("import t.jsonl --server {} --key", server.url);
    assert_eq!(home.rows(&format!("{remote} importer"))[0]["new_records"], 0);
    home.run(&format!("{remote} agent")).exits(2).says("role importer");
}

#[test]
fn the_persons_decisions_are_context_until_the_next_prompt() {
    let with = |line: String, field: &str| line.replacen('{', &format!("{{{field},"), 1);
    let (home, approved) = (Home::empty(), "User has approved your plan.");
    let lines = [
        turn("user", "p", json!("plan it")),
        with(turn("user", "skill", json!("Steps of a skill")), r#""isMeta":true"#),
        call("echo", "Bash", json!({"command": "echo"})),
        answer("echo", approved, false),
        call("plan", "ExitPlanMode", json!({})),
        with(answer("plan", approved, false), r#""toolUseResult":{"plan":"p"}"#),
        call("edit", "Edit", json!({"file_path": "a.rs"})),
        turn("user", "q", json!("something else")),
        call("later", "Edit", json!({"file_path": "a.rs"})),
    ];
    import(&home, lines.concat());
    let told = home.ok("why edit --full").says("Steps of a skill");
    assert_eq!(home.rows("why edit")[0]["approvals"], json!([]));
    assert_eq!(told.out.matches("the person approved the plan").count(), 1);
    assert!(!home.ok("why later").out.contains("approved the plan"));
}
