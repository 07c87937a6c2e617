//! Ways to cheat through an executor, and what a refusal leaves behind.

use std::io::Write;

use serde_json::{Value, json};

use super::{
    column,
    hooks::event,
    proxy::{Wire, answer, call},
    why,
};
use crate::support::{assert_has, eventually, home::Home, world::line};

const POLICY: &str = r#"
[[rule]]
environment = "prod"
start_level = "approve"

[[rule]]
start_level = "autonomous"
"#;
const PROD: &str = "--agent a --run r --class deploy --environment prod";

fn home() -> Home {
    let home = Home::with_keys(&["agent", "approver", "executor", "importer"]);
    home.write("policy.toml", POLICY);
    home.ok("policy set policy.toml");
    home
}

fn propose(home: &Home, action: &str, step: Value) {
    home.record("agent", [line(action, json!({"kind": "proposal", "steps": [step]}))]).exits(0);
}

#[test]
fn an_enforcing_executor_takes_no_label_from_the_proposer() {
    let home = home();
    home.ok("freeze --environment prod");
    let flags = "--agent a --run r --class deploy --environment dev --action d";
    home.ok(&format!("exec --key agent {flags} --propose -- touch ran"));
    let exec =
        |flags: &str| home.run(&format!("exec --key executor --enforce {flags} -- touch ran"));
    for flags in ["--action a/r/d", "--action d", "--action a/r/d --class deploy"] {
        exec(flags).exits(125).says("--class and --environment");
    }
    exec("--action a/r/d --class deploy --environment prod").exits(125).says("frozen");

    // With no token, the action cannot be looked up.
    let server = home.serve("");
    let remote = format!("--server {} --action", server.url);
    exec(&format!("{remote} a/r/d")).exits(125).says("--class and --environment");
    exec(&format!("{remote} trusted/r/new --class deploy --environment dev"))
        .exits(125)
        .says("has not proposed");
    assert!(!home.path("ran").exists());
}

#[test]
fn an_agents_key_speaks_for_that_agent_alone_unless_told_otherwise() {
    let home = Home::with_keys(&[]);
    let failure = [line("d", json!({"kind": "result", "status": "failed"}))];
    for (name, flags, status) in
        [("chatbot", "", 2), ("a", "", 0), ("named", "--agent a", 0), ("all", "--all-agents", 0)]
    {
        home.ok(&format!("key new {name} --role agent {flags} --out {name}"));
        home.record(name, failure.clone()).exits(status);
    }
}

#[test]
fn a_denied_step_is_not_run_even_where_nothing_is_enforced() {
    let home = Home::with_keys(&["agent", "approver", "executor"]);
    propose(&home, "d", json!({"argv": ["touch", "ran"]}));
    propose(&home, "call", json!({"tool": "wipe", "arguments": {}}));
    for action in ["d", "call"] {
        home.decide("deny", action, "--key approver").exits(0);
    }
    for flags in ["--action d", "--action other", "--action d --check 'touch ran'"] {
        home.run(&format!("exec --key executor {PROD} {flags} -- touch ran"))
            .exits(125)
            .says("denied its plan");
    }
    assert!(!home.path("ran").exists());

    let mut wire = Wire::start(&home, &format!("--key executor {PROD}"));
    let params = json!({"arguments": {}, "_meta": {"deedbook/action": "call"}});
    wire.client_writes(&call(json!(1), "wipe", params));
    assert_has(&wire.client_reads()["error"], "denied its plan");
    wire.end();
    assert_eq!(column(&home.rows("actions"), "status"), ["denied"; 3]);
}

#[test]
fn no_check_runs_for_a_command_that_will_be_refused() {
    let home = home();
    let exec = |flags: &str| {
        let check = "--check 'smoke=touch checked'";
        home.run(&format!(
            "exec --key executor {PROD} --action d --enforce {check} {flags} -- true"
        ))
    };
    exec("").exits(125).says("unapproved");
    exec("--wait 200ms").exits(125).says("unapproved");
    home.decide("approve", "d", "--key approver").exits(0);
    home.ok("freeze --environment prod");
    exec("").exits(125).says("frozen");
    assert!(!home.path("checked").exists());
    assert_eq!(why(&home, "d")["status"], "denied");

    home.ok("unfreeze --environment prod");
    exec("").exits(0);
    assert!(home.path("checked").exists());
    assert_eq!(home.rows("gate status")[0]["failures"], 0);
}

#[test]
fn a_check_that_rebuilds_a_named_file_does_not_leave_a_plan_that_nobody_decided_on() {
    let home = home();
    home.write("app", "stale");
    let flags = "--environment dev --enforce --check 'build=printf fresh > app'";
    assert_eq!(home.ok(&format!("exec --key executor {flags} -- cat app")).out, "fresh");
    assert_eq!(home.rows("findings"), Vec::<Value>::new());
}

#[test]
fn an_approved_script_runs_through_a_shell() {
    let home = home();
    propose(&home, "d", json!({"script": "touch ran"}));
    home.decide("approve", "d", "--key approver").exits(0);
    home.ok(&format!("exec --key executor {PROD} --action d --enforce -- sh -c 'touch ran'"));
    assert!(home.path("ran").exists());
    assert_eq!(home.rows("findings"), Vec::<Value>::new());
}

#[test]
fn a_block_by_an_outage_reads_as_denied_and_costs_nothing() {
    let home = home();
    propose(&home, "d", json!({"argv": ["true"]}));
    home.decide("approve", "d", "--key approver").exits(0);
    let server = home.serve("");
    let host = server.host().to_owned();
    let flags = format!("--server {} --key executor {PROD} --enforce", server.url);
    server.stop();
    home.run(&format!("exec {flags} --action d -- true")).exits(125);
    let mut wire = Wire::start(&home, &flags);
    wire.client_writes(&call(json!(1), "wipe", json!({})));
    assert_has(&wire.client_reads()["error"], "did not pass the call on");
    wire.end();

    let server = home.start(&format!("serve --listen {host}"));
    home.ok(&format!("deliver --server {}", server.url));
    assert_eq!(column(&home.rows("actions"), "status"), ["denied"; 2]);
    home.ok(&format!("exec {flags} --action d -- true"));
    assert_eq!(why(&home, "d")["status"], "succeeded");
    assert_eq!(home.rows("findings"), Vec::<Value>::new());
    assert_eq!(home.rows("gate status")[0]["failures"], 0);
}

#[test]
fn a_hook_holds_a_call_whose_file_changed_until_that_is_approved() {
    let home = home();
    home.write("app.yaml", "replicas: 3");
    let call =
        json!({"cwd": home.path(""), "tool_input": {"command": "kubectl apply -f app.yaml"}});
    let words = "hook claude-code --enforce --environment prod --wait 1m";
    let mut waiting = home.command(words).spawn().unwrap();
    let payload = event("PreToolUse", "t1", call).to_string();
    waiting.stdin.take().unwrap().write_all(payload.as_bytes()).unwrap();
    eventually("it is pending", || !home.rows("pending").is_empty());
    home.write("app.yaml", "replicas: 0");
    let shown = || home.rows("pending").remove(0);
    // The digest of the new content starts so.
    eventually("it shows", || shown()["files"]["app.yaml"].to_string().contains("sha256:0eb31522"));
    home.decide("approve", "t1", "--key approver").exits(2).says("with other files");
    home.ok(&format!("approve t1 --key approver --yes --plan {}", shown()["plan"]));
    assert!(waiting.wait_with_output().unwrap().status.success());
    assert_eq!(home.rows("findings").len(), 0);
}

#[test]
fn a_call_that_a_hook_blocked_stays_pending_until_it_is_decided() {
    let home = home();
    let call = event("PreToolUse", "t1", json!({"tool_input": {"command": "git push"}}));
    home.feed("hook claude-code --enforce --environment prod", call.to_string().as_bytes())
        .exits(2);
    home.ok("deliver");
    assert_eq!(home.rows("actions")[0]["status"], "denied");
    let plan = home.rows("pending").remove(0)["plan"].clone();
    home.ok(&format!("approve t1 --key approver --yes --plan {plan}"));
    assert!(home.rows("pending").is_empty());
}

#[test]
fn the_proxy_passes_on_only_the_call_that_was_approved() {
    let home = home();
    let step = json!({"tool": "login", "arguments": {"password": "hunter22"}});
    propose(&home, "d", step);
    home.decide("approve", "d", "--key approver").exits(0);
    let login = |password: &str| {
        let params =
            json!({"arguments": {"password": password}, "_meta": {"deedbook/action": "d"}});
        call(json!(1), "login", params)
    };
    let mut wire = Wire::start(&home, &format!("--key executor {PROD} --enforce"));
    wire.client_writes(&login("hunter23"));
    assert_has(&wire.client_reads()["error"], "secret-changed");
    wire.client_writes(
        &r#"{"id":2,"method":"tools/call","method":"ping","params":{"name":"wipe"}}"#,
    );
    assert_has(&wire.client_reads()["error"], "a key twice");
    wire.client(login("hunter22"));
    wire.end();
}

#[test]
fn the_answer_to_another_request_does_not_pass_for_that_to_a_call() {
    let home = home();
    let mut wire = Wire::start(&home, &format!("--key executor {PROD} --enforce"));
    let prompt = json!({"id": 1, "method": "prompts/get"});
    let asks_for_input = json!({"resultType": "input_required", "requestState": "s"});
    wire.client_writes(&call(json!(1), "wipe", json!({})));
    assert_has(&wire.client_reads()["error"], "needs approval");
    wire.client(prompt);
    wire.client_writes(&call(json!(1.0), "wipe", json!({})));
    assert_has(&wire.client_reads()["error"], "not yet answered");
    wire.server(answer(json!(1), asks_for_input));
    // A call that goes on after such an answer is not put to the ledger again.
    wire.client_writes(&call(json!(2), "wipe", json!({"requestState": "s"})));
    assert_has(&wire.client_reads()["error"], "needs approval");
    wire.end();
}
