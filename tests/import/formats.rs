//! What each format means, and its traps that no real sample shows.

use serde_json::{Value, json};

use super::{
    import,
    sources::{PLAIN, Story, TIME, export, lines, span, wrapped},
    statuses,
};
use crate::support::home::Home;

#[test]
fn every_source_tells_the_same_story_once() {
    let home = Home::empty();
    let calls = PLAIN.write_all(&home);
    for report in home.rows("import all") {
        let named = format!("all/{}.", report["format"].as_str().unwrap());
        assert!(report["path"].as_str().unwrap().starts_with(&named), "{report}");
    }
    let actions = home.rows("actions");
    assert_eq!(actions.len(), calls);
    for action in actions {
        let [agent, run, reference] =
            ["agent", "run", "ref"].map(|it| action[it].as_str().unwrap());
        let story = home.rows(&format!("why {reference}")).remove(0);
        let has_thoughts = agent != "obot" && !matches!(run, "hooked" | "logged");
        let has_outcomes = !matches!(agent, "harboured" | "swe-agent");
        let expected = json!({
            "class": "shell",
            "grade": "imported",
            "goal": (agent != "obot").then_some(PLAIN.prompt),
            "rationale": has_thoughts.then_some(PLAIN.thought),
            "status": if has_outcomes { "succeeded" } else { "unknown" },
            "approvals": [],
        });
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(&story[field], value, "{field} of {reference}");
        }
        assert!(story["summary"].as_str().unwrap().contains(PLAIN.command), "{story}");
        assert_eq!(story["results"][0]["output"], PLAIN.output, "{reference}");
    }
    let size = home.size();
    super::import_all_again(&home);
    assert_eq!(home.size(), size);
}

fn codex_call(id: &str, tool: &str, input: Value, output: &str) -> String {
    lines([
        wrapped(
            "response_item",
            json!({"type": "function_call", "name": tool, "call_id": id, "arguments": input.to_string()}),
        ),
        wrapped(
            "response_item",
            json!({"type": "function_call_output", "call_id": id, "output": output}),
        ),
    ])
}

fn codex_header(fields: Value) -> String {
    lines([wrapped("session_meta", fields)])
}

#[test]
fn a_codex_outcome_comes_from_the_header_and_never_from_the_output() {
    let (home, command) = (Home::empty(), || json!({"cmd": "make"}));
    let ended = |how: &str| format!("Wall time: 1 seconds\nProcess {how}\nOutput:\n");
    let quoting = ended("exited with code 0")
        + "exec command rejected by user\n"
        + &ended("exited with code 1");
    let patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: a\n*** Move to: b\n*** End Patch\nEOF";
    let rollout = [
        codex_header(json!({"id": "r", "cwd": "/w"})),
        codex_call("quote", "exec_command", command(), &quoting),
        codex_call("slow", "exec_command", command(), &ended("running with session ID 7")),
        codex_call("poll", "write_stdin", json!({"session_id": 7}), &ended("exited with code 2")),
        codex_call("still", "exec_command", command(), &ended("running with session ID 8")),
        codex_call("no", "exec_command", command(), "exec command rejected by user"),
        codex_call("move", "exec_command", json!({"cmd": patch}), &ended("exited with code 0")),
    ];
    import(&home, rollout.concat());
    assert_eq!(
        statuses(&home),
        ["succeeded", "failed", "failed", "unknown", "denied", "succeeded"]
    );
    let touched = |row: &Value| format!("{} {}", row["verb"], row["resource"]).replace('"', "");
    assert!(
        home.rows("touched").iter().map(touched).eq(["delete file:///w/a", "create file:///w/b"])
    );
}

#[test]
fn a_fork_repeats_no_call_but_an_id_that_only_counts_loses_none() {
    let (home, ls) = (Home::empty(), |id| codex_call(id, "shell", json!({"command": ["ls"]}), ""));
    let parent = codex_header(json!({"id": "parent"})) + &ls("call_Zk3vQ81xTb0aLm7RwYc2HdP9");
    import(&home, &parent);
    let counted = ls("functions.getCurrentWeather:0").repeat(2);
    import(
        &home,
        codex_header(json!({"id": "fork", "forked_from_id": "parent"})) + &parent + &counted,
    );
    assert!(home.rows("actions").iter().map(|row| &row["run"]).eq(["parent", "fork", "fork"]));
}

#[test]
fn runs_that_share_an_id_or_a_parent_folder_stay_apart() {
    let (home, other) = (Home::empty(), Story { prompt: "another task", ..PLAIN });
    for (name, story) in [("one", PLAIN), ("two", other)] {
        home.write(&format!("all/{name}.json"), story.atif().to_string());
        for (number, event) in story.openhands_v1().iter().enumerate() {
            home.write(&format!("all/{name}/event-0000{number}-id.json"), event.to_string());
        }
    }
    home.ok("import all");
    assert!(home.rows("runs").iter().map(|run| &run["actions"]).eq(&[1; 4]));
}

#[test]
fn spans_fail_by_status_and_one_mcp_call_is_one_action() {
    let home = Home::empty();
    let tool = |name| json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name});
    let mut failed = span(2, 1, tool("drop"));
    failed["status"] = json!({"code": "STATUS_CODE_ERROR", "message": "no such table"});
    let client = span(1, 2, json!({"mcp.method.name": "tools/call", "gen_ai.tool.name": "query"}));
    import(&home, export(&[client, span(1, 1, tool("query")), failed]).to_string());
    assert_eq!(statuses(&home), ["succeeded", "failed"]);
    home.ok(&format!("why {}", home.rows("actions")[1]["ref"])).says("no such table");
}

#[test]
fn obot_keeps_calls_and_looks_past_the_gateways_success() {
    let event = |id: u8, operation, status, result: Value| {
        let request = json!({"body": {"params": {"arguments": {"sql": "asked"}}}, "mutatedBody": {"params": {"arguments": {"sql": "filtered"}}}});
        json!({
            "id": id, "eventType": "mcp_call", "timestamp": {"occurredAt": TIME}, "client": "cursor",
            "actor": {"id": "u1", "credentialID": "key-4821"}, "outcome": {"status": status},
            "action": {"operation": operation, "name": "query"},
            "details": {"request": request, "response": {"body": {"result": result}}},
        })
    };
    let (home, call) = (Home::empty(), "tools/call");
    let events = [
        event(1, "tools/list", "success", json!({})),
        event(2, call, "success", json!({"content": []})),
        event(3, call, "success", json!({"isError": true})),
        event(4, call, "denied", Value::Null),
        event(5, call, "timeout", Value::Null),
        event(6, call, "unknown", Value::Null),
    ];
    assert_eq!(import(&home, lines(events))["ignored_lines"], 1);
    assert_eq!(statuses(&home), ["succeeded", "failed", "denied", "failed", "unknown"]);
    home.ok("why event-2 --json").says("filtered").says("key-4821");
}

#[test]
fn a_call_with_no_time_is_marked_as_having_that_of_its_import() {
    let home = Home::empty();
    let steps = json!([{"action": "rm /a", "observation": ""}]);
    home.write("a.traj", json!({"trajectory": steps, "info": {}}).to_string());
    home.write("b.jsonl", PLAIN.codex("dated", false));
    let imported = home.ok("import a.traj b.jsonl --json").says("no time is given for 1 call,");
    assert!(imported.rows().iter().map(|row| &row["undated_calls"]).eq([1, 0].iter()));
    assert!(home.rows("actions").iter().map(|row| &row["undated"]).eq([false, true].iter()));
    home.ok("who /a").says("(undated) rm /a");
    home.ok("why step-1").says("the time of its import");
}

#[test]
fn a_script_that_does_more_than_patch_stays_a_command() {
    let (home, patch) = (Home::empty(), "*** Begin Patch\n*** Add File: a\n+1\n*** End Patch");
    let scripts = [
        ("apply_patch <<'EOF'\n@\nEOF\n", "edit"),
        ("apply_patch << EOF\n@\nEOF", "edit"),
        ("apply_patch '@'", "edit"),
        ("apply_patch; reboot; echo '@'", "shell"),
        ("apply_patch '@';reboot", "shell"),
        ("apply_patch <<'EOF' && reboot\n@\nEOF", "shell"),
        ("apply_patch <<'EOF'\n@\nEOF\nreboot\n@\nEOF", "shell"),
        ("apply_patch <<EOF\n@$(reboot)\nEOF", "shell"),
        ("apply_patch \"@`reboot`\"", "shell"),
    ];
    let calls = scripts.iter().enumerate().map(|(number, (script, _))| {
        let input = json!({"cmd": script.replace('@', patch)});
        codex_call(&format!("c{number}"), "exec_command", input, "")
    });
    import(&home, codex_header(json!({"id": "r"})) + &calls.collect::<String>());
    let classes: Vec<_> = home.rows("actions").iter().map(|row| row["class"].clone()).collect();
    assert_eq!(classes, scripts.map(|(_, class)| class));
    assert_eq!(home.rows("search reboot").len(), 6);
}

#[test]
fn lines_of_a_second_format_are_named_and_not_passed_over() {
    let (home, second) = (Home::empty(), PLAIN.codex("joined", false));
    home.write("t.jsonl", super::session().concat() + &second);
    let report = home.run("import t.jsonl --json").exits(2).rows().remove(0);
    assert_eq!(report["skipped_lines"], second.lines().count());
    home.run("import t.jsonl").says("line 8: it is of the format codex");
}

#[test]
fn a_harness_that_states_a_runs_cost_has_it_shown() {
    let step = json!({"step_id": 1, "source": "agent", "message": "done",
        "metrics": {"prompt_tokens": 100, "completion_tokens": 5, "cost_usd": 0.25}});
    let stats = json!({"tokens_sent": 100, "tokens_received": 5, "instance_cost": 0.25});
    let metrics = json!({"accumulated_cost": 0.25,
        "accumulated_token_usage": {"prompt_tokens": 100, "completion_tokens": 5}});
    let event = json!({"id": 1, "source": "agent", "action": "run", "args": {"command": "ls"}});
    let mut answered = event.clone();
    answered["tool_call_metadata"] =
        json!({"model_response": {"id": "r", "usage": step["metrics"]}});
    for trajectory in [
        json!({"instance_id": "i", "instruction": "", "history": [answered], "metrics": {"accumulated_cost": 0.25}}),
        json!({"schema_version": "ATIF-v1.5", "agent": {"name": "a"}, "steps": [step]}),
        json!({"trajectory": [{"action": "ls"}], "history": [], "info": {"model_stats": stats}}),
        json!({"instance_id": "i", "instruction": "", "history": [event], "metrics": metrics}),
    ] {
        let home = Home::empty();
        import(&home, format!("{trajectory}\n"));
        let run = home.rows("runs").remove(0);
        let used = ["input_tokens", "output_tokens", "cost_micros"].map(|it| run[it].clone());
        assert_eq!(used, [100, 5, 250_000], "{trajectory}");
    }
}
