//! Several people's machines, recording to one ledger.

use deedbook::query::{Query, Question, Reader, Scope, findings::Finding};
use serde_json::{Value, json};

use super::{
    column,
    hooks::{answer, asking, event, hook},
    lines,
};
use crate::support::{
    assert_has,
    home::{Home, Ran},
};

const REMOTE: &str = "[remote \"origin\"]\n\turl = https://ada:hunter2@github.com/acme/shop.git\n";

fn origin(run: &Value) -> Value {
    json!(["person", "machine", "repository", "branch"].map(|field| &run[field]))
}

/// Makes a checkout in `shop`, and a second working tree of it in `fix`.
fn check_out(home: &Home) {
    home.write(".gitconfig", "[user]\n\tname = Ada\n\temail = \"ada@example.test\" # work\n");
    home.write("shop/.git/config", REMOTE);
    home.write("shop/.git/HEAD", "ref: refs/heads/main\n");
    home.write("shop/src/lib.rs", "");
    home.write("shop/.git/worktrees/fix/HEAD", "ref: refs/heads/fix/leak\n");
    home.write("shop/.git/worktrees/fix/commondir", "../..\n");
    home.write("fix/.git", "gitdir: ../shop/.git/worktrees/fix\n");
}

fn call_in(home: &Home, session: &str, folder: &str) -> Value {
    event(
        "PreToolUse",
        &format!("{session}-1"),
        json!({"session_id": session, "cwd": home.path(folder)}),
    )
}

#[test]
fn a_hook_says_whose_a_run_is_and_every_list_can_be_filtered_by_that() {
    let home = Home::empty();
    check_out(&home);
    hook(&home, "claude-code --machine ada-1", &call_in(&home, "one", "shop/src")).exits(0);
    hook(&home, "claude-code --machine bo-1 --person Bo", &call_in(&home, "two", "fix")).exits(0);
    hook(&home, "codex", &call_in(&home, "three", "")).exits(0);
    let runs = home.rows("runs");
    assert_eq!(
        origin(&runs[0]),
        json!(["ada@example.test", "ada-1", "github.com/acme/shop", "main"])
    );
    assert_eq!(origin(&runs[1]), json!(["Bo", "bo-1", "github.com/acme/shop", "fix/leak"]));
    assert!(runs[2]["machine"].is_string() && runs[2]["repository"].is_null());
    assert!(home.rows("search hunter2").is_empty());

    for (filter, wanted) in [
        ("--person bo", &["two"][..]),
        ("--machine ada-1", &["one"]),
        ("--repository git@github.com:acme/shop.git", &["one", "two"]),
        ("--repository shop --branch main", &["one"]),
        ("--repository hop", &[]),
    ] {
        for question in ["runs", "actions", "who /", "search old.log"] {
            let mut runs = column(&home.rows(&format!("{question} {filter}")), "run");
            runs.dedup();
            assert_eq!(runs, wanted, "{question} {filter}");
        }
    }
    assert_has(&home.rows("touched --person bo")[0]["resource"], "/fix/old.log");

    let machine = home.rows("machines --person bo").remove(0);
    assert_eq!([&machine["machine"], &machine["agent"]], ["bo-1", "claude-code"]);
    let later = event("PreToolUse", "two-2", json!({"session_id": "two"}));
    hook(&home, "claude-code --machine bo-1", &later).exits(0);
    let heard =
        |row: &Value| row["last_heard"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(heard(&home.rows("machines --machine bo-1")[0]) > heard(&machine));

    home.ok("erase --person bo --reason asked --yes");
    assert_eq!(origin(&home.rows("runs --run two")[0]), json!([null, null, null, null]));
    assert!(home.run("runs --machine bo-1 --json").says("leaves out 1 run").rows().is_empty());
}

#[test]
fn an_import_names_this_person_and_machine_only_for_this_user_s_own_history() {
    let home = Home::empty();
    check_out(&home);
    for (session, file) in [("own", ".claude/projects/shop/own.jsonl"), ("sent", "mail/sent.jsonl")]
    {
        let mut transcript = asking("tidy up", "it is stale", session);
        for line in &mut transcript {
            line["sessionId"] = session.into();
            line["cwd"] = json!(home.path("shop"));
            line["gitBranch"] = "back-then".into();
        }
        home.write(file, lines(&transcript));
        home.ok(&format!("import {file}"));
    }
    let own = home.rows("runs --run own").remove(0);
    let machine = own["machine"].as_str().unwrap();
    assert_eq!(
        origin(&own),
        json!(["ada@example.test", machine, "github.com/acme/shop", "back-then"])
    );
    assert_eq!(origin(&home.rows("runs --run sent")[0]), json!([null, null, null, "back-then"]));
}

/// A ledger in which the agent is autonomous.
fn autonomous() -> Home {
    let home = Home::with_keys(&["importer", "approver"]);
    home.write("policy.toml", "[[rule]]\nstart_level = 'autonomous'");
    home.ok("policy set policy.toml");
    home
}

/// Sends one event of a call from a machine, whose session has the machine's name.
fn send(home: &Home, machine: &str, name: &str, id: &str, mut more: Value) -> Ran {
    more["session_id"] = machine.into();
    more["tool_input"] = json!({"command": format!("make {id}")});
    let mode = if name == "PreToolUse" { "--enforce" } else { "--expect-enforcement" };
    hook(
        home,
        &format!("claude-code --key importer --machine {machine} {mode}"),
        &event(name, id, more),
    )
}

fn ask(home: &Home, machine: &str, id: &str) -> Ran {
    send(home, machine, "PreToolUse", id, json!({}))
}

#[test]
fn failing_commands_and_the_host_s_own_refusals_are_ordinary_work_that_earns_nothing() {
    let home = autonomous();
    for number in 0..4 {
        let (failed, refused) = (format!("f{number}"), format!("r{number}"));
        ask(&home, "one", &failed).exits(0);
        send(&home, "one", "PostToolUseFailure", &failed, json!({"error": "Exit code 1"})).exits(0);
        ask(&home, "one", &refused).exits(0);
        send(&home, "one", "PermissionDenied", &refused, json!({"reason": "a rule"})).exits(0);
    }
    ask(&home, "one", "next").exits(0);
    assert_eq!(home.rows("gate history"), Vec::<Value>::new());
    assert_eq!(home.rows("gate status")[0]["failures"], 0);

    home.write("policy.toml", "[[rule]]\nstart_level = 'approve'\nceiling = 'autonomous'");
    home.ok("policy set policy.toml");
    let status = home.ok("gate status").says("cannot be earned").says("can earn nothing").out;
    assert!(!status.contains("successes needed"), "{status}");
}

#[test]
fn one_machine_s_record_holds_back_that_machine_and_no_other() {
    let home = autonomous();
    for id in ["a", "b", "c"] {
        ask(&home, "one", id).exits(0);
        home.decide("deny", &format!("claude-code/one/{id}"), "--key approver").exits(0);
    }
    ask(&home, "two", "x").exits(0);
    assert_eq!(home.rows("gate status")[0]["level"], "autonomous");

    let flags = "claude-code --key importer --machine one --enforce --wait 1m";
    let mut waiting = home.command(&format!("hook {flags}")).spawn().unwrap();
    let call = event("PreToolUse", "held", json!({"session_id": "later"})).to_string();
    std::io::Write::write_all(&mut waiting.stdin.take().unwrap(), call.as_bytes()).unwrap();
    crate::support::eventually("it waits", || column(&home.rows("pending"), "action") == ["held"]);
    home.decide("deny", "held", "--key approver --reason 'not on a Friday'").exits(0);
    let told = waiting.wait_with_output().unwrap();
    for part in ["not on a Friday", "claude-code/later/held"] {
        assert_has(String::from_utf8_lossy(&told.stderr), part);
    }
    ask(&home, "one", "d").exits(2).says("this machine is held back");
    ask(&home, "two", "y").exits(0);
}

#[test]
fn a_call_that_ran_without_asking_where_hooks_enforce_is_unrecorded() {
    let home = autonomous();
    let done = || json!({"tool_response": {"stdout": "ok"}});
    ask(&home, "one", "asked").exits(0);
    send(&home, "one", "PostToolUse", "asked", done()).exits(0);
    send(&home, "one", "PostToolUse", "skipped", done()).exits(0);
    hook(&home, "claude-code --machine two", &event("PostToolUse", "watched", done())).exits(0);
    let unrecorded = || column(&home.rows("findings --code unrecorded"), "action");
    assert_eq!(unrecorded(), ["skipped"]);

    // On this machine, one session from before its hooks enforced, and one from after.
    hook(&home, "claude-code --enforce", &call_in(&home, "here", "")).exits(0);
    home.ok("deliver");
    for (id, time) in
        [("before", "2026-01-01T00:00:00Z".into()), ("after", jiff::Timestamp::now().to_string())]
    {
        let mut transcript = asking("tidy up", "it is stale", id);
        transcript.push(answer(id, "gone", false));
        for line in &mut transcript {
            line["sessionId"] = id.into();
            line["timestamp"] = json!(time);
        }
        home.write(".claude/projects/p/s.jsonl", lines(&transcript));
        home.ok("import .claude/projects/p/s.jsonl");
    }
    assert_eq!(unrecorded(), ["skipped", "after"]);
}

#[test]
fn a_run_that_goes_silent_in_the_middle_of_a_turn_has_stopped_recording() {
    let home = Home::empty();
    let done = json!({"tool_response": {"stdout": "ok"}});
    for (session, last) in [("silent", None), ("idle", Some("Stop")), ("ended", Some("SessionEnd"))]
    {
        let mut events = vec![event("PostToolUse", session, done.clone())];
        events.extend(last.map(|name| event(name, "", json!({"last_assistant_message": "Done."}))));
        for mut event in events {
            event["session_id"] = session.into();
            hook(&home, "claude-code", &event).exits(0);
        }
    }
    home.write(
        "old.jsonl",
        lines(&asking("tidy up", "it is stale", "t1")) + &lines(&[answer("t1", "", false)]),
    );
    home.ok("import old.jsonl");
    // The person breaks a turn off, and no hook hears of that.
    hook(&home, "claude-code", &event("PostToolUse", "broken", done)).exits(0);
    home.ok("deliver");
    let mut interruption = asking("[Request interrupted by user]", "", "").remove(0);
    interruption["timestamp"] = jiff::Timestamp::now().to_string().into();
    home.write("late.jsonl", lines(&[interruption]));
    home.ok("import late.jsonl");
    assert_eq!(home.rows("actions").len(), 5);
    assert!(home.rows("findings --code recording-stopped").is_empty());

    let history = deedbook_store::History::open(home.folder().disk()).unwrap();
    let now = deedbook_sdk::clock::now() + 2 * 3_600_000_000;
    let reader = Reader { snapshot: &history, scope: &Scope::All, now };
    let query: Query = serde_json::from_value(json!({"code": "recording-stopped"})).unwrap();
    let found = Finding::answer(reader, &query).unwrap().rows;
    assert_eq!(Vec::from_iter(found.iter().map(|it| &it.run)), ["silent"]);
}

#[test]
fn a_run_is_its_hooks_persons_though_its_telemetry_came_first() {
    let home = Home::with_keys(&["importer"]);
    let attributes = json!({"event.name": "claude_code.tool_result", "session.id": "s", "tool_use_id": "t0", "user.email": "account"});
    home.write(
        "logs.json",
        json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [{"attributes": attributes}]}]}]})
            .to_string(),
    );
    home.ok("import logs.json");
    hook(&home, "claude-code --key importer --person ada", &event("PreToolUse", "t1", json!({})))
        .exits(0);
    assert_eq!(column(&home.rows("machines"), "key"), ["importer"]);
    let token = home.token("own --person ada");
    let server = home.serve("");
    assert_eq!(home.rows(&format!("actions --server {} --token {token}", server.url)).len(), 2);
}
