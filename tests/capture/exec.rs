//! `exec`, away from a terminal.

use std::{
    ffi::OsStr,
    io::{BufRead, BufReader, Read, Write},
    os::unix::ffi::OsStrExt,
    process::Child,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{column, spooled, why, write_script};
use crate::support::{assert_has, home::Home, world::line};

const DEEDBOOK: &str = env!("CARGO_BIN_EXE_deedbook");

/// Returns once the command has printed its first line.
fn started(home: &Home, words: &str) -> Child {
    let mut child = home.command(words).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

#[test]
fn input_output_and_status_pass_through_and_are_recorded() {
    let home = Home::empty();
    let ran = home.feed("exec --action a -- sh -c 'cat; echo oh >&2; exit 7'", b"in\r\n").exits(7);
    assert_eq!([ran.out, ran.err], ["in\r\n", "oh\n"]);
    let story = why(&home, "a");
    assert_eq!(
        [&story["status"], &story["class"], &story["grade"]],
        ["failed", "shell", "claimed"]
    );
    assert_eq!(story["commands"][0]["argv"], json!(["sh", "-c", "cat; echo oh >&2; exit 7"]));
    assert_eq!(story["results"][0]["exit_code"], 7);
    assert_eq!(story["results"][0]["output"], "in\r\noh\n");

    let odd = OsStr::from_bytes(b"\xff\xfe--json");
    assert_eq!(home.command("exec printf %s").arg(odd).output().unwrap().stdout, odd.as_bytes());
    assert_eq!(home.ok("exec echo --json --dir").out, "--json --dir\n");
    home.run("exec --action absent -- ./absent").exits(127);
    assert_eq!(why(&home, "absent")["status"], "failed");
    home.run("exec -- ./ledger").exits(126);
    assert!(spooled(&home).is_empty());
    home.ok("verify");
}

#[test]
fn the_command_is_stored_before_it_runs_and_no_lock_is_held_while_it_does() {
    let home = Home::empty();
    let seen = home.ok(&format!("exec --action outer -- {DEEDBOOK} why outer --json")).rows();
    assert_eq!(seen[0]["commands"][0]["argv"][1], "why");
    assert_eq!(seen[0]["status"], "unknown");
    home.ok(&format!("exec -- {DEEDBOOK} exec -- true"));
    assert_eq!(column(&home.rows("actions"), "status"), ["succeeded"; 3]);
}

#[test]
fn what_cannot_be_recorded_is_not_run() {
    let home = Home::with_keys(&["executor", "approver"]);
    home.ok("key new narrow --role executor --agent other --out narrow");
    home.ok("key new old --role executor --out old");
    home.ok("key revoke old");
    let stopped = home.serve("").url.clone();
    home.write("file", "");
    let size = home.size();
    for (flags, cause) in [
        ("--key absent", "absent"),
        ("--key approver", "role"),
        ("--key old", "revoked"),
        ("--key narrow --agent a", "scope"),
        (&format!("--key executor --server {stopped}"), &stopped[7..]),
        (&format!("--server {stopped}"), "--key"),
        ("--dir file", "not a folder"),
        ("--no-such-flag", "--no-such-flag"),
        ("--watch absent", "absent"),
        ("--digest absent", "absent"),
        ("--deadline soon", "soon"),
        ("--agent 'a\nb'", "agent"),
        ("--health true --monitor-key approver", "role"),
    ] {
        home.run(&format!("exec {flags} -- touch ran")).exits(125).says(cause);
        assert!(!home.path("ran").exists(), "{flags}");
    }
    assert_eq!(home.size(), size + 1, "only the local executor's key is new");
}

#[test]
fn every_flag_reaches_the_story() {
    let home = Home::with_keys(&["executor", "monitor"]);
    write_script(&home, "deploy", "echo deployed");
    home.write("artifact", "abc");
    let ran = home.ok("exec --key executor --agent a --run r --action d --class deploy \
        --environment prod --model m-1 --reason 'fix the leak' --sandbox box --snapshot v3 \
        --credential ci --credential-scope read --deadline 15m --digest artifact \
        --check 'tests=echo checked' --check 'CI=1 true' --health 'http=true' \
        --monitor-key monitor --rollback 'touch undone' -- ./deploy");
    assert_eq!([ran.out, ran.err], ["deployed\n", "checked\n"]);
    let story = why(&home, "a/r/d");
    let fields = ["class", "environment", "rationale", "grade"].map(|field| &story[field]);
    assert_eq!(fields, ["deploy", "prod", "fix the leak", "attested"]);
    let command = &story["commands"][0];
    let fields = ["sandbox", "snapshot", "credential", "credential_scope", "model"];
    assert_eq!(fields.map(|field| &command[field]), ["box", "v3", "ci", "read", "m-1"]);
    assert_has(&command["digests"]["artifact"], "sha256:ba7816bf8f01cfea414140de5dae2223");
    assert_has(&command["digests"]["./deploy"], "sha256:");
    let checks = story["validations"].as_array().unwrap();
    assert_eq!(column(checks, "name"), ["tests", "check"]);
    assert_eq!(column(checks, "result"), ["pass", "pass"]);
    let health = ["probe", "status", "signer"].map(|field| &story["health"][0][field]);
    assert_eq!(health, ["http", "healthy", "monitor"]);
    assert!(!home.path("undone").exists());
}

#[test]
fn a_failed_check_stops_it_and_a_failed_probe_rolls_it_back() {
    let home = Home::empty();
    home.run("exec --action a --check 'tests=echo red; false' -- touch ran")
        .exits(125)
        .says("tests");
    let story = why(&home, "a");
    assert_eq!(["result", "note"].map(|field| &story["validations"][0][field]), ["fail", "red\n"]);
    assert!(story["commands"] == json!([]) && !home.path("ran").exists());
    assert_eq!(story["status"], "denied");

    home.run("exec --action b --snapshot v1 --health false --rollback 'rm ran' -- touch ran")
        .exits(123)
        .says("rolled back");
    let story = why(&home, "b");
    assert_eq!(story["health"][0]["status"], "unhealthy");
    let rollback = ["status", "snapshot", "automatic"].map(|it| &story["rollbacks"][0][it]);
    assert_eq!(json!(rollback), json!(["succeeded", "v1", true]));
    assert!(!home.path("ran").exists());
    home.run("exec --action c --health false --rollback false -- true")
        .exits(123)
        .says("rollback failed");
    home.run("exec --health false -- sh -c 'exit 4'").exits(4);
    assert_eq!(why(&home, "c")["rollbacks"][0]["status"], "failed");
}

#[test]
fn a_watch_names_only_what_really_changed() {
    let home = Home::empty();
    ["same", "edited", "gone", "sub/mode"].iter().for_each(|name| home.write(name, "1"));
    let script = "touch same; printf 2 > edited; rm gone; chmod +x sub/mode; echo > sub/new";
    home.ok(&format!("exec --action a --watch . -- sh -c '{script}'"));
    let (story, root) = (why(&home, "a"), home.path("").canonicalize().unwrap());
    let changes =
        [("edited", "update"), ("gone", "delete"), ("sub/mode", "update"), ("sub/new", "create")];
    let changes = changes.map(
        |(name, verb)| json!({"uri": format!("file://{}/{name}", root.display()), "verb": verb}),
    );
    assert_eq!(story["results"][0]["resources"], json!(changes));
}

#[test]
fn it_joins_a_proposed_action_and_cites_its_approval() {
    let home = Home::with_keys(&["agent", "approver", "executor"]);
    let proposal =
        json!({"kind": "proposal", "rationale": "theirs", "steps": [{"argv": ["true"]}]});
    home.record("agent", [line("d", proposal)]).exits(0);
    home.record("approver", [line("d", json!({"kind": "approval", "decision": "granted"}))])
        .exits(0);
    home.ok("exec --key executor --action d --reason mine -- true");
    home.ok("exec --key executor --action a/r/d -- true");
    let story = why(&home, "d");
    assert_eq!(["ref", "class", "rationale"].map(|it| &story[it]), ["a/r/d", "deploy", "theirs"]);
    assert_eq!(story["approvals"][0]["cited"], true);
    assert_eq!(story["commands"].as_array().unwrap().len(), 2);

    let reference = home.ok("exec --propose --run other --action d -- touch ran").out;
    assert_eq!(reference, "exec/other/d\n");
    home.run("exec --action d -- touch ran").exits(125).says("--run");
    assert!(!home.path("ran").exists());
}

#[test]
fn signals_reach_the_child_and_its_end_is_recorded() {
    let home = Home::empty();
    let trapping = r#"sh -c 'trap "exit 9" TERM; echo up; while :; do sleep 0.05; done'"#;
    for (action, command, signal, code) in [
        ("trapped", trapping, Signal::TERM, 9),
        ("killed", "sh -c 'echo up; exec sleep 60'", Signal::HUP, 129),
    ] {
        let mut child =
            started(&home, &format!("exec --action {action} --health true -- {command}"));
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(code));
        let story = why(&home, action);
        assert_eq!(story["results"][0]["exit_code"], code);
        assert_eq!(story["health"], json!([]));
    }
    assert_eq!(why(&home, "killed")["results"][0]["labels"]["signal"], "SIGHUP");

    let mut child = started(&home, "exec --action lost -- sh -c 'echo up; cat'");
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(why(&home, "lost")["status"], "unknown");
}

#[test]
fn a_reader_that_leaves_or_a_child_that_stays_behind_holds_nothing_up() {
    let home = Home::empty();
    let mut child = started(&home, "exec -- yes");
    drop(child.stdout.take());
    assert_eq!(child.wait().unwrap().code(), Some(141));

    let mut child = started(&home, "exec -- sh -c 'exec 3<&0; (read it <&3; echo $it) & echo up'");
    let (mut input, mut late) = (child.stdin.take().unwrap(), String::new());
    assert!(child.wait().unwrap().success());
    input.write_all(b"late\n").unwrap();
    child.stdout.take().unwrap().read_to_string(&mut late).unwrap();
    assert_eq!(late, "late\n");
}

#[test]
fn long_output_and_arguments_pass_whole_and_are_cut_in_the_record() {
    let home = Home::empty();
    let mut command = home.command("exec --action a -- sh -c 'seq 1000000'");
    let out = command.args(vec!["x".repeat(100_000); 12]).output().unwrap().stdout;
    assert_eq!(out.len(), 6_888_896);
    let story = why(&home, "a");
    let (result, argv) = (&story["results"][0], &story["commands"][0]["cut"]["argv"]);
    let kept = result["output"].as_str().unwrap();
    assert!(kept.starts_with("1\n2\n") && kept.ends_with("\n1000000\n") && kept.len() < 200_000);
    assert!(result["cut"]["output"] == out.len() && argv.as_u64() > Some(1_200_000));
}

#[test]
fn a_result_outlasts_an_outage_that_starts_while_the_command_runs() {
    let home = Home::with_keys(&["executor"]);
    let server = home.serve("");
    let (url, host) = (server.url.clone(), server.host().to_owned());
    let flags = format!("--server {url} --key executor --agent a --run r --action d");
    let mut child = started(&home, &format!("exec {flags} -- sh -c 'echo up; cat; exit 4'"));
    server.stop();
    drop(child.stdin.take());
    let ended = child.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(4));
    assert_has(String::from_utf8_lossy(&ended.stderr), "records wait in");
    assert_eq!(why(&home, "d")["results"], Value::Array(Vec::new()));

    let _server = home.start(&format!("serve --listen {host}"));
    home.ok(&format!("deliver --server {url}"));
    assert_eq!(column(why(&home, "d")["results"].as_array().unwrap(), "exit_code"), [4]);
}

#[test]
fn a_success_that_the_ledger_has_not_heard_of_is_not_green() {
    let home = Home::with_keys(&["executor"]);
    let server = home.serve("");
    let host = server.host().to_owned();
    let flags = format!("--server {} --key executor", server.url);
    let mut child = started(&home, &format!("exec {flags} -- sh -c 'echo up; cat'"));
    server.stop();
    drop(child.stdin.take());
    assert_eq!(child.wait().unwrap().code(), Some(123));
    let server = home.start(&format!("serve --listen {host}"));
    home.ok(&format!("deliver --server {}", server.url));

    home.run(&format!("exec --key executor -- {DEEDBOOK} key revoke executor"))
        .exits(123)
        .says("was refused");
    // Another's refused records are not this command's.
    home.ok("exec -- true");
}

#[test]
fn a_whole_reference_names_its_action_or_is_refused() {
    let home = Home::with_keys(&["agent", "executor"]);
    home.record("agent", [line("x", json!({"kind": "proposal"}))]).exits(0);
    let reference = home.rows("actions")[0]["ref"].as_str().unwrap().to_owned();
    let exec = |flags: &str| home.run(&format!("exec --key executor {flags} -- true"));
    exec(&format!("--action {reference}y")).exits(125).says("`deedbook actions` lists");
    // With no token it cannot be looked up.
    let server = home.serve("");
    exec(&format!("--action {reference} --server {}", server.url))
        .exits(0)
        .says("cannot be looked");
    let actions = home.rows("actions");
    assert_eq!((actions.len(), &actions[0]["status"]), (1, &json!("succeeded")));
}

#[test]
fn a_named_key_makes_no_new_ledger() {
    let home = Home::with_keys(&["executor"]);
    for (command, status) in [("exec", 125), ("mcp-proxy", 2)] {
        let ran = home.run(&format!("{command} --key executor --dir other -- true"));
        ran.exits(status).says("--server or --dir");
    }
    assert!(!home.path("other").exists());
}
