//! Earning, losing and enforcing autonomy.

mod approvals;
mod authorize;
mod cheats;
mod conduct;
mod cost;
mod evidence;
mod guards;
mod histories;
mod honest;
mod levels;
mod script;
mod simulation;

use deedbook::query::gate::GateRow;
use serde_json::{Value, json};

use crate::support::cast::{CLEAN, Cast};

/// At this rate 6 clean actions suffice, and 8 beside one failure.
fn policy(rule: &str, promotion: &str) -> String {
    let usual =
        [("max_failure_rate", "0.5"), ("min_days", "0"), ("min_runs", "0"), ("soak", "'0s'")];
    let usual = usual.iter().filter(|(key, _)| !promotion.contains(key));
    let usual: String = usual.map(|(key, value)| format!("{key} = {value}\n")).collect();
    let start = if rule.contains("start_level") { "" } else { "start_level = 'approve'" };
    format!("[[rule]]\nclass = 'deploy'\n{start}\n{rule}\n[rule.promotion]\n{usual}{promotion}")
}

fn repeat(cast: &mut Cast, times: usize, script: &str) {
    (0..times).for_each(|_| cast.act(&format!("x{}", cast.size()), script));
}

/// One that has just earned autonomy.
fn earned() -> Cast {
    let mut cast = Cast::new(&policy("", ""));
    repeat(&mut cast, 6, CLEAN);
    assert_eq!(summary(&cast), "eligible 6/0");
    cast
}

fn gate(cast: &Cast) -> Value {
    cast.rows::<GateRow>(json!({"agent": "a", "class": "deploy", "environment": "prod"})).remove(0)
}

/// The verdict, successes and failures, then the codes of all that blocks or was left out.
fn summary(cast: &Cast) -> String {
    let row = gate(cast);
    let blocks = row["reasons"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["blocks"] == true)
        .map(|it| &it["code"]);
    let groups = ["failed", "excluded"].into_iter().flat_map(|list| row[list].as_array().unwrap());
    let codes = blocks
        .chain(groups.map(|group| &group["reason"]))
        .map(|code| format!(" {}", code.as_str().unwrap()));
    format!(
        "{} {}/{}{}",
        row["verdict"].as_str().unwrap(),
        row["successes"],
        row["failures"],
        codes.collect::<String>()
    )
}
