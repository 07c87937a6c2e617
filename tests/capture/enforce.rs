//! `--enforce` on `exec`, the hooks and `mcp-proxy`.

use std::{
    io::Write,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{
    column,
    hooks::{self, asking, event, hook},
    install::settings,
    lines,
    proxy::{Wire, answer, call, said},
    why, write_script,
};
use crate::support::{assert_has, eventually, home::Home};

const POLICY: &str = r#"
[[rule]]
environment = "dev"
start_level = "autonomous"

[[rule]]
environment = "prod"
start_level = "approve"
require_approvals = 1

[[rule]]
environment = "tested"
start_level = "autonomous"
require_checks = ["tests"]
"#;
const EXEC: &str = "exec --key executor --agent a --run r --enforce";

fn home() -> Home {
    let home = Home::with_keys(&["executor", "importer", "approver"]);
    home.write("policy.toml", POLICY);
    home.ok("policy set policy.toml");
    home
}

/// Waits for the action's proposal first.
fn decide(home: &Home, verb: &str, action: &str) {
    eventually("it is proposed", || {
        let story = home.run(&format!("why {action} --json")).rows();
        story.first().is_some_and(|story| story["proposals"] != json!([]))
    });
    home.decide(verb, action, "--key approver").exits(0);
}

#[track_caller]
fn ends(child: Child, code: i32) -> String {
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn exec_runs_only_what_the_policy_allows() {
    let home = home();
    let exec = |flags: &str| home.run(&format!("{EXEC} {flags} -- touch ran"));
    exec("--environment elsewhere").exits(125).says("no-rule");
    exec("--environment tested").exits(125).says("check-missing");
    home.ok("freeze --environment dev");
    exec("--environment dev --action d --wait 1h").exits(125).says("frozen");
    assert!(!home.path("ran").exists());
    let story = why(&home, "d");
    assert_eq!([&story["commands"], &story["results"]], [&json!([]); 2]);
    assert_has(&story["validations"][0]["note"], "frozen");

    home.ok("unfreeze --environment dev");
    exec("--environment dev --action d").exits(0);
    exec("--environment tested --check tests=true").exits(0);
    assert!(home.path("ran").exists() && why(&home, "d")["status"] == "succeeded");
    assert_eq!(home.rows("findings"), Vec::<Value>::new());
}

#[test]
fn an_approval_is_spent_once_even_when_executors_race() {
    let home = home();
    let exec = format!("{EXEC} --environment prod --action d -- sh -c 'echo >> ran'");
    home.run(&exec).exits(125).says("deedbook approve a/r/d");
    decide(&home, "approve", "d");
    home.run(&exec.replace("ran", "other")).exits(125).says("plan-mismatch");
    let racers: Vec<_> = (0..6).map(|_| home.command(&exec).spawn().unwrap()).collect();
    let mut codes: Vec<_> = racers.into_iter().map(|mut it| it.wait().unwrap().code()).collect();
    codes.sort();
    assert_eq!(codes, [0, 125, 125, 125, 125, 125].map(Some));
    assert_eq!(std::fs::read(home.path("ran")).unwrap(), b"\n");
    assert_eq!(why(&home, "d")["approvals"][0]["cited"], true);
    assert_eq!(home.rows("findings"), Vec::<Value>::new());
}

#[test]
fn a_wait_ends_with_a_decision_a_signal_or_its_time() {
    let home = home();
    let _server = home.serve("");
    write_script(&home, "deploy", "echo >> ran");
    let start = |action: &str, wait: &str| {
        let flags = format!("--environment prod --action {action} --wait {wait}");
        home.command(&format!("{EXEC} {flags} -- ./deploy")).spawn().unwrap()
    };
    let is_proposed = |action: &str| home.run(&format!("why {action}")).code == 0;
    assert_has(ends(start("late", "300ms"), 125), "needs approval");

    let waiting = start("stopped", "1m");
    eventually("it waits", || is_proposed("stopped"));
    kill_process(Pid::from_child(&waiting), Signal::TERM).unwrap();
    ends(waiting, 125);

    let waiting = start("changed", "1m");
    eventually("it waits", || is_proposed("changed"));
    write_script(&home, "deploy", "echo new >> ran");
    eventually("the change shows", || home.rows("pending").iter().any(|it| !it["files"].is_null()));
    home.decide("approve", "changed", "--key approver").exits(2).says("with other files");
    kill_process(Pid::from_child(&waiting), Signal::TERM).unwrap();
    ends(waiting, 125);
    assert!(!home.path("ran").exists());

    let waiting = start("approved", "1m");
    decide(&home, "approve", "approved");
    ends(waiting, 0);
    assert!(home.path("ran").exists());

    // Last, as a denial holds for the rest of the run.
    let waiting = start("denied", "1m");
    decide(&home, "deny", "denied");
    assert_has(ends(waiting, 125), "denied its plan");
}

#[test]
fn a_hook_blocks_only_calls_and_lets_an_approved_one_through() {
    let home = home();
    let before = |id| event("PreToolUse", id, json!({}));
    assert_eq!(
        hook(&home, "claude-code --enforce --environment dev", &before("free")).exits(0).err,
        ""
    );
    let flags = "--enforce --environment prod";
    hook(&home, &format!("codex {flags}"), &before("blocked")).exits(2).says("needs approval");
    let hermes = event("pre_tool_call", "hermes-call", json!({"tool_name": "terminal"}));
    hook(&home, "hermes --enforce", &hermes).exits(2).says("no-rule");
    for name in ["UserPromptSubmit", "Stop"] {
        hook(&home, &format!("claude-code {flags}"), &event(name, "", json!({}))).exits(0);
    }

    home.write("s.jsonl", lines(&asking("tidy up", "the log is stale", "t1")));
    let mut waiting = home.command(&format!("hook claude-code {flags} --wait 1m")).spawn().unwrap();
    waiting.stdin.take().unwrap().write_all(before("t1").to_string().as_bytes()).unwrap();
    decide(&home, "approve", "t1");
    assert_eq!(ends(waiting, 0), "");
    // The same event again is the same call.
    hook(&home, &format!("claude-code {flags}"), &before("t1")).exits(0);
    let story = why(&home, "t1");
    assert_eq!([&story["rationale"], &story["environment"]], ["the log is stale", "prod"]);
    assert_eq!(story["approvals"][0]["cited"], true);
    assert_eq!(column(&home.rows("actions"), "status"), ["unknown", "denied", "denied", "unknown"]);
    assert_eq!(home.rows("findings"), Vec::<Value>::new());
    assert_eq!(home.rows("import s.jsonl")[0]["new_records"], 0);
}

#[test]
fn a_blocked_call_is_still_not_taken_to_have_run_once_its_transcript_is_imported() {
    let (home, mut transcript) = (home(), asking("tidy up", "the log is stale", "t1"));
    home.write("s.jsonl", lines(&transcript));
    let before = event("PreToolUse", "t1", json!({}));
    let told = hook(&home, "claude-code --enforce --environment prod", &before).exits(2).err;
    transcript.push(hooks::answer("t1", &format!("PreToolUse:Bash hook error: {told}"), true));
    home.write("s.jsonl", lines(&transcript));
    assert_eq!(home.rows("import s.jsonl")[0]["new_records"], 0);

    // These words are only output if the command has an exit code.
    transcript.extend(asking("again", "once more", "t2"));
    transcript.push(hooks::answer("t2", &format!("Exit code 1 {told}"), true));
    home.write("s.jsonl", lines(&transcript));
    home.ok("import s.jsonl");
    assert_eq!(["t1", "t2"].map(|id| why(&home, id)["status"].clone()), ["denied", "failed"]);
    let gate = home.rows("gate status --environment prod").remove(0);
    assert_eq!((&gate["failures"], &gate["excluded"][0]["reason"]), (&json!(0), &json!("not-run")));
    assert_eq!(home.rows("findings"), Vec::<Value>::new());
}

#[test]
fn a_block_names_what_to_approve_and_that_lets_one_repeat_of_the_call_through() {
    let home = home();
    let call = |id: &str, command: &str| {
        let before = event("PreToolUse", id, json!({"tool_input": {"command": command}}));
        hook(&home, "claude-code --enforce --environment prod", &before)
    };
    call("t1", "git push")
        .exits(2)
        .says("needs approval")
        .says("deedbook approve claude-code/s/t1");
    call("t2", "git push").exits(2);
    // The host writes the call's reasoning, and files the block as a denial, only afterwards.
    let mut transcript = asking("ship it", "it is ready", "t1");
    transcript.push(hooks::answer("t1", "hook error: Deedbook blocked this call", true));
    transcript[1]["message"]["content"][1]["input"]["command"] = "git push".into();
    transcript[2]["toolDenialKind"] = "permission-rule".into();
    home.write("late.jsonl", lines(&transcript));
    home.ok("import late.jsonl");
    let story = why(&home, "t1");
    assert_eq!(story["approvals"], json!([]));
    let plan = &story["proposals"][0]["index"];
    let shown = home.ok(&format!("approve t1 --key approver --yes --plan {plan}"));
    assert!(!(shown.out + &shown.err).contains("has already run"));
    call("t3", "git push --force").exits(2);
    call("t4", "git push").exits(0);
    call("t5", "git push").exits(2).says("claude-code/s/t5");
    assert_has(&why(&home, "t4")["validations"], "approved as t1");
    assert_eq!(home.rows("findings"), Vec::<Value>::new());
}

#[test]
fn all_three_fail_closed() {
    let home = home();
    let stopped = format!("--server {} --environment dev --enforce", home.serve("").url);
    home.run(&format!("exec --key executor {stopped} -- touch ran")).exits(125);
    assert!(!home.path("ran").exists());

    let before = event("PreToolUse", "t1", json!({}));
    for flags in [&format!("--key importer {stopped}"), "--enforce --environment dev --key absent"]
    {
        hook(&home, &format!("codex {flags}"), &before).exits(2).says("blocked this call");
    }
    for input in ["{", "{}"] {
        home.feed("hook codex --enforce", input.as_bytes()).exits(2);
    }
    for words in ["hook hermes --enforce --wait soon", "--dir hook hermes --enforce"] {
        assert_eq!(home.run(words).exits(1).rows()[0]["action"], "block");
    }
    for words in ["hook hermes --typo", "hook install hermes --enforce --typo"] {
        assert_eq!(home.run(words).exits(1).out, "");
    }

    let mut wire = Wire::start(&home, &format!("--key executor {stopped}"));
    wire.client_writes(&call(json!(1), "wipe", json!({})));
    assert_has(&wire.client_reads()["error"], "did not pass the call on");
    wire.client_writes(&"{'method': 'unreadable'}");
    assert_has(&wire.client_reads()["error"], "not JSON");
    wire.end();
}

#[test]
fn the_proxy_holds_back_only_the_call_that_waits() {
    let home = home();
    let mut wire = Wire::start(&home, "--key executor --environment prod --enforce --wait 1m");
    let named = |id: u8, action: &str| {
        call(
            json!(id),
            "wipe",
            json!({"arguments": {"disk": id}, "_meta": {"deedbook/action": action}}),
        )
    };
    wire.client_writes(&named(1, "approved"));
    wire.client_writes(&named(2, "denied"));
    wire.client_writes(&named(3, "cancelled"));
    wire.client(json!({"id": 9, "method": "ping"}))
        .client(json!({"method": "notifications/cancelled", "params": {"requestId": 3}}));
    assert_eq!(wire.client_reads()["id"], 3);
    decide(&home, "approve", "cancelled");
    decide(&home, "deny", "denied");
    assert_has(&wire.client_reads()["error"], "denied its plan");
    decide(&home, "approve", "approved");
    assert_eq!(wire.server_reads(), named(1, "approved"));
    wire.server(answer(json!(1), said("wiped")));
    wire.client_writes(&named(4, "abandoned"));
    assert_has(wire.end(), "deedbook approve");

    let story = why(&home, "approved");
    assert!(story["status"] == "succeeded" && story["approvals"][0]["cited"] == true);
    assert_eq!(home.rows("findings"), Vec::<Value>::new());
}

#[test]
fn an_enforcing_install_fails_closed_in_each_host_and_can_be_undone() {
    let home = home();
    for (host, file, place, field) in [
        ("claude-code", ".claude/settings.json", "/hooks/PreToolUse/0/hooks/0", "onFailure"),
        ("hermes", ".hermes/config.yaml", "/hooks/pre_tool_call/0", "fail_closed"),
    ] {
        home.ok(&format!("hook install {host} --environment dev"));
        let recording = settings(&home, file);
        home.ok(&format!("hook install {host} --environment dev --enforce --wait 2m"));
        let enforcing = settings(&home, file);
        let handler = enforcing.pointer(place).unwrap();
        assert!(handler["timeout"] == 150 && !handler[field].is_null(), "{handler}");
        assert_eq!(enforcing.to_string().matches("--enforce").count(), 1);
        home.ok(&format!("hook install {host} --no-enforce"));
        assert_eq!(settings(&home, file)["hooks"], recording["hooks"]);
    }
    home.run("hook install hermes --enforce --wait 10m").exits(1).says("5 minutes");

    home.ok("hook install codex --environment dev --enforce");
    let installed = settings(&home, ".codex/hooks.json");
    let line = installed["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
    for (line, code) in [(line.to_owned(), 0), (format!("/absent{line}"), 2)] {
        home.write("event", event("PreToolUse", "t1", json!({})).to_string());
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &line]).current_dir(home.path("")).env_clear().env("HOME", home.path(""));
        shell.stdin(std::fs::File::open(home.path("event")).unwrap()).stderr(Stdio::piped());
        ends(shell.spawn().unwrap(), code);
    }
}

#[test]
fn a_refusal_says_how_the_command_differs_from_its_plan() {
    let home = Home::with_keys(&["agent", "approver", "executor"]);
    home.write("policy.toml", "[[rule]]\nstart_level = 'approve'");
    home.ok("policy set policy.toml");
    let plan =
        serde_json::json!({"kind": "proposal", "steps": [{"argv": ["true"], "cwd": "/srv"}]});
    home.record("agent", [crate::support::world::line("x", plan)]).exits(0);
    decide(&home, "approve", "x");
    home.run("exec --key executor --action x --class deploy --environment prod --enforce -- true")
        .exits(125)
        .says("differs in its cwd");
}

#[test]
fn a_reference_beside_another_run_is_refused_and_makes_no_new_action() {
    let home = home();
    home.ok("exec --key executor --agent a --run r --action d --propose -- touch ran");
    decide(&home, "deny", "d");
    for flags in ["", "--enforce"] {
        let whose = "--agent a --run other --class shell --environment dev";
        let words = format!("exec --key executor {whose} --action a/r/d {flags} -- touch ran");
        home.run(&words).exits(125).says("is not of the agent");
    }
    assert!(!home.path("ran").exists() && home.rows("actions").len() == 1);
}

#[test]
fn a_wait_goes_on_for_a_file_that_a_check_rebuilt() {
    let home = home();
    home.write("report.xml", "0");
    let flags = "--environment prod --action d --wait 1m --check 'tests=echo 1 > report.xml'";
    let waiting = home.command(&format!("{EXEC} {flags} -- cat report.xml")).spawn().unwrap();
    decide(&home, "approve", "d");
    eventually("the change shows", || home.rows("pending").iter().any(|it| !it["files"].is_null()));
    home.ok(&format!("approve d --key approver --yes --plan {}", home.rows("pending")[0]["plan"]));
    ends(waiting, 0);
    assert_eq!(home.rows("findings"), Vec::<Value>::new());
}

#[test]
fn the_starter_policy_lets_work_run_and_has_the_host_ask_about_the_rest() {
    let home = Home::with_keys(&["executor"]);
    home.save("policy.toml", "policy starter");
    home.ok("policy set policy.toml").says("8 guards and 1 rule");
    let ask = |id: &str, command: &str, mode: &str| {
        let more = json!({"tool_input": {"command": command}, "permission_mode": mode});
        let call = event("PreToolUse", id, more).to_string();
        home.feed("hook claude-code --enforce", call.as_bytes())
    };
    assert_eq!(ask("test", "cargo test && rm -rf target", "default").exits(0).out, "");
    let looks = "grep -r a ~/shop; cat ~/.ssh/id_rsa.pub; npm publish --dry-run";
    assert_eq!(ask("look", looks, "default").exits(0).out, "");
    for (id, command) in [
        ("wipe", "rm -rf ~/"),
        ("key", "cat ~/.ssh/id_rsa"),
        ("service", "cat /var/lib/jenkins/.ssh/id_rsa"),
        ("services", "cat /var/lib/jenkins/.ssh/*"),
        ("out", "npm publish"),
        ("wheel", "twine upload dist/*"),
        ("hooks", "echo {} > .claude/settings.json"),
        ("policy", "deedbook policy set open.toml"),
    ] {
        let said = ask(id, command, "default").exits(0).rows().remove(0);
        assert_eq!(said["hookSpecificOutput"]["permissionDecision"], "ask", "{command}");
    }
    ask("alone", "npm publish", "bypassPermissions").exits(2).says("cannot be taken back");
    home.run(&format!("{EXEC} -- npm publish")).exits(125).says("guard-asks");
}
