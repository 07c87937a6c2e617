//! What an approval covers beyond a command's words: named files, and values that redaction hides.

mod files;
mod hidden;
mod unbound;

use serde_json::{Value, json};

use crate::support::{
    home::{Home, Ran},
    world::line,
};

const WHOSE: &str = "--agent a --run r --class deploy --environment prod";

fn home() -> Home {
    let home = Home::with_keys(&["agent", "approver", "executor"]);
    home.write("policy.toml", "[[rule]]\nstart_level = 'approve'");
    home.ok("policy set policy.toml");
    home
}

/// Approves what `pending` shows of an action.
fn approve(home: &Home, action: &str) -> Ran {
    let row = home.rows("pending").into_iter().find(|row| row["action"] == action).unwrap();
    home.run(&format!("approve {action} --yes --plan {} --key approver", row["plan"])).exits(0)
}

fn propose_and_approve(home: &Home, action: &str, command: &str) {
    home.ok(&format!("exec --key agent {WHOSE} --action {action} --propose -- {command}"));
    approve(home, action);
}

/// The steps are recorded as they are given, so they bind no file.
fn record_and_approve(home: &Home, action: &str, steps: Value) {
    home.record("agent", [line(action, json!({"kind": "proposal", "steps": steps}))]).exits(0);
    approve(home, action);
}

fn enforced(home: &Home, action: &str, command: &str) -> Ran {
    home.run(&format!("exec --key executor {WHOSE} --action {action} --enforce -- {command}"))
}

#[track_caller]
fn assert_blameless(home: &Home) {
    assert_eq!(home.rows("findings"), Vec::<Value>::new());
    assert_eq!(home.rows("gate status")[0]["failures"], 0);
}
