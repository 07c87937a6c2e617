//! The values that redaction hides.

use deedbook_proto::v1::Step;
use deedbook_sdk::drafts::Binding;
use serde_json::{Value, json};

use super::{
    WHOSE, approve, assert_blameless, enforced, home, propose_and_approve, record_and_approve,
};
use crate::{
    capture::column, capture::why, capture::write_script, support::assert_has, support::home::Home,
    support::world::line,
};

/// Runs `./deploy` as a party to which one word of it is a secret, or is not.
fn deploy(home: &Home, flags: &str, knows_secret: bool) -> Option<i32> {
    let mut command = home.command(&format!("exec {flags} {WHOSE} -- ./deploy"));
    let variable = if knows_secret { "K8S_SECRET" } else { "PLAIN" };
    command.env(variable, "payments-prod-v2").output().unwrap().status.code()
}

#[test]
fn a_secret_in_a_file_that_only_one_party_knows_of_changes_nothing() {
    let home = home();
    write_script(&home, "deploy", "true payments-prod-v2");
    for proposer_knows in [false, true] {
        for flag in ["--enforce", ""] {
            let action = format!("d{proposer_knows}{flag}");
            deploy(&home, &format!("--key agent --action {action} --propose"), proposer_knows);
            approve(&home, &action);
            let flags = format!("--key executor --action {action} {flag}");
            assert_eq!(deploy(&home, &flags, !proposer_knows), Some(0), "{action}");
            let shows_digest = why(&home, &action).to_string().contains("sha256:");
            assert_eq!(shows_digest, !proposer_knows, "{action}");
        }
    }
    assert_blameless(&home);
}

#[test]
fn a_script_that_gains_or_loses_a_secret_after_its_approval_is_a_failure_if_it_runs() {
    let home = home();
    let plain = "true";
    let secret = "export DB_PASSWORD=summer2024";
    for (action, approved, run) in [("gains", plain, secret), ("loses", secret, plain)] {
        write_script(&home, "deploy", approved);
        propose_and_approve(&home, action, "./deploy");
        write_script(&home, "deploy", run);
        home.ok(&format!("exec --key executor {WHOSE} --action {action} -- ./deploy"));
    }
    assert_eq!(column(&home.rows("findings"), "code"), ["plan-mismatch"; 2]);
    assert_eq!(home.rows("gate status")[0]["failures"], 2);
}

#[test]
fn a_rotated_secret_is_no_failure_and_is_unresolved_until_a_new_plan_has_run() {
    let home = home();
    home.write("policy.toml", "[[rule]]\nstart_level = 'approve'\nceiling = 'autonomous'");
    home.ok("policy set policy.toml");
    let check = "gate check --agent a --class deploy --environment prod --to autonomous --json";
    let is_unresolved = || home.run(check).out.contains("unresolved");
    propose_and_approve(&home, "d", "echo --token old-secret-123");
    enforced(&home, "d", "echo --token new-secret-123").exits(125).says("secret-changed");
    assert!(is_unresolved());
    assert_eq!(home.rows("pending"), Vec::<Value>::new());

    propose_and_approve(&home, "d", "echo --token new-secret-123");
    enforced(&home, "d", "echo --token new-secret-123").exits(0);
    assert!(!is_unresolved());
    assert_blameless(&home);
}

#[test]
fn a_denial_holds_where_only_one_party_redacts_a_word() {
    let home = home();
    let exec = |action: &str, flag: &str, variable: &str| {
        let words = format!("exec --key executor {WHOSE} --action {action} {flag} -- echo drop");
        let mut command = home.command(&format!("{words} payments-prod-{}", &action[..1]));
        let output = command.env(variable, format!("payments-prod-{}", &action[..1])).output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    for (action, proposer, executor) in [("1", "A_SECRET", "PLAIN"), ("2", "PLAIN", "A_SECRET")] {
        exec(action, "--propose", proposer);
        home.decide("deny", action, "--key approver --reason no").exits(0);
        let told = exec(&format!("{action}-again"), "", executor);
        assert!(told.contains("denied"), "{told}");
    }
}

#[test]
fn a_word_that_only_the_executor_redacts_is_no_fault_and_has_a_way_forward() {
    let home = home();
    let command = "echo payments-prod-v2";
    let exec = |flag: &str| {
        let words = format!("exec --key executor {WHOSE} --action d {flag} -- {command}");
        home.command(&words).env("K8S_SECRET", "payments-prod-v2").output().unwrap()
    };
    propose_and_approve(&home, "d", command);
    let told = String::from_utf8(exec("--enforce").stderr).unwrap();
    assert!(told.contains("plan-outdated") && !told.contains("approv"), "{told}");
    assert_eq!(home.rows("pending"), Vec::<Value>::new());
    exec("--propose");
    approve(&home, "d");
    assert!(exec("--enforce").status.success());
    assert_blameless(&home);
}

#[test]
fn an_approval_covers_only_the_hidden_value_that_was_proposed() {
    let home = home();
    let delete = |secret: &str| format!("echo --secret {secret}");
    propose_and_approve(&home, "by-exec", &delete("old-staging-db1"));
    record_and_approve(&home, "by-record", json!([{"script": delete("old-staging-db1")}]));
    record_and_approve(
        &home,
        "blank",
        json!([{"argv": ["echo", "--secret", "[REDACTED:secret]"]}]),
    );

    enforced(&home, "blank", &delete("live-prod-db1")).exits(125);
    enforced(&home, "by-exec", &delete("live-prod-db1")).exits(125).says("secret-changed");
    enforced(&home, "by-exec", &delete("old-staging-db1")).exits(0);
    let in_shell = |secret| format!("sh -c '{}'", delete(secret));
    enforced(&home, "by-record", &in_shell("live-prod-db1")).exits(125).says("secret-changed");
    enforced(&home, "by-record", &in_shell("old-staging-db1")).exits(0);
}

#[tokio::test]
async fn a_plan_that_does_not_bind_its_hidden_value_allows_none() {
    let home = home();
    let server = home.serve("");
    let mut session = server.session(&home.key("agent"));
    let steps = json!([{"argv": ["echo", "--secret", "old-staging-db1"]}]);
    session
        .push(crate::support::world::draft("d", json!({"kind": "proposal", "steps": steps})))
        .unwrap();
    session.send().await.unwrap();
    approve(&home, "d");
    enforced(&home, "d", "echo --secret live-prod-db1").exits(125).says("propose it again");
    assert_blameless(&home);
}

#[test]
fn what_binds_a_secret_is_the_same_only_within_one_action_of_one_ledger() {
    let digests = |home: &Home, action: &str| {
        home.write("pin", "1234");
        let command = "login --password hunter22 --token-file pin";
        home.ok(&format!("exec --key agent {WHOSE} --action {action} --propose -- {command}"));
        let story = why(home, action);
        story["proposals"].as_array().unwrap().last().unwrap()["steps"][0]["digests"].clone()
    };
    let home = home();
    let first = digests(&home, "d");
    assert_eq!(first, digests(&home, "d"));
    let others = [digests(&home, "e"), digests(&super::home(), "d")];
    for name in ["(redacted)", "pin"] {
        assert_has(&first[name], "mac:");
        assert!(others.iter().all(|other| other[name] != first[name]), "{name}");
    }
}

#[test]
fn a_script_or_a_stated_file_that_holds_a_secret_gets_no_plain_digest() {
    let home = home();
    write_script(&home, "deploy", "export DB_PASSWORD=summer2024");
    home.write("db.conf", "password=summer2024");
    home.ok(&format!("exec --key executor {WHOSE} --action d --digest db.conf -- ./deploy"));
    home.write("big.yaml", "a: 1\n".repeat(30_000) + "password: summer2024");
    home.write("db-pw", "summer2024");
    propose_and_approve(&home, "e", "sh -c 'PGPASSWORD=$(cat db-pw) true big.yaml'");
    assert!(!why(&home, "e").to_string().contains("sha256:"));
    let story = why(&home, "d").to_string();
    assert!(story.contains(r#""./deploy":"mac:"#), "{story}");
    assert!(story.contains(r#""db.conf":"mac:"#) && !story.contains("sha256:"), "{story}");
}

#[tokio::test]
async fn a_key_cannot_go_on_guessing_at_a_hidden_value_without_recording_its_guesses() {
    let home = home();
    let server = home.serve("");
    let mut session = server.session(&home.key("executor"));
    let ids = crate::support::world::draft("d", json!({"kind": "command", "argv": ["x"]})).header;
    let mut answered = 0;
    for guess in 0..100 {
        let argv = ["login", "--password", &format!("hunter{guess:02}")].map(String::from);
        let mut step = Step { argv: argv.into(), ..Step::default() };
        let binding = Binding::of_hidden_values(&step).unwrap();
        answered += usize::from(session.bind(&ids, &mut step, &binding).await.is_ok());
    }
    assert_eq!(answered, 64);

    for secret in 0..70 {
        let command =
            json!({"kind": "command", "script": format!("login --password hunter{secret:02}")});
        home.record("executor", [line("honest", command)]).exits(0);
    }
}

#[test]
fn a_new_log_key_outdates_a_plan_with_a_secret_and_blames_nobody() {
    let home = home();
    let command = "echo --password hunter22";
    propose_and_approve(&home, "d", command);
    home.ok("succession rotation --yes");
    enforced(&home, "d", command).exits(125).says("propose it again");
    propose_and_approve(&home, "d", command);
    enforced(&home, "d", command).exits(0);
    assert_blameless(&home);
}

#[test]
fn input_that_is_recorded_twice_with_a_secret_is_one_approved_run() {
    let home = home();
    let argv = json!(["ship", "--password", "hunter22"]);
    record_and_approve(&home, "d", json!([{"argv": argv}]));
    let time = jiff::Timestamp::now().to_string();
    let lines = [
        line("d", json!({"kind": "proposal", "steps": [{"argv": argv}], "time": time})),
        line("d", json!({"kind": "command", "argv": argv, "time": time})),
        line("d", json!({"kind": "result", "status": "succeeded", "time": time})),
    ];
    home.record("agent", lines[..1].to_vec()).exits(0);
    for _ in 0..2 {
        home.record("executor", lines.clone()).exits(0);
    }
    assert_blameless(&home);
}
