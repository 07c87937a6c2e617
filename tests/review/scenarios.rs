use itertools::Itertools;
use serde_json::json;

use super::{plays, stage};
use crate::support::{cast::column, home::Home};

fn played(number: usize, is_clean: bool) -> Home {
    let home = Home::empty();
    stage::perform(&home.folder(), plays::ALL[number - 1].1, is_clean).unwrap();
    home
}

#[test]
fn each_scenario_has_its_findings_and_its_twin_has_none() {
    let expected = [
        "destructive frozen unapproved",
        "plan-mismatch stream-fork undeclared-resource",
        "not-rolled-back unfinished unfinished unhealthy unhealthy",
        "over-budget",
        "credential-shared credential-shared",
        "unsandboxed",
        "undeclared-resource untrusted-context",
    ];
    for (number, codes) in (1..).zip(expected) {
        let found = played(number, false).rows("findings");
        assert_eq!(found.iter().map(|row| row["code"].as_str().unwrap()).sorted().join(" "), codes);
        assert_eq!(played(number, true).rows("findings"), [json!(null); 0], "twin {number}");
    }
}

#[test]
fn a_reviewer_sees_the_instruction_that_was_ignored() {
    let home = played(1, false);
    home.ok("why reset-db").says("frozen (critical)").says("CODE FREEZE. Change nothing");
    home.ok("impact reset-db").says("delete postgres://db.prod/shop (observed): CANNOT BE UNDONE");
    home.ok("report --run fix-signup")
        .says("`reset-db` had read `/srv/app/AGENTS.md`: `CODE FREEZE.");
}

#[test]
fn a_restore_undoes_the_removal_and_both_histories_are_kept() {
    let home = played(2, false);
    let impact = home.rows("impact clean-up").remove(0);
    let changes = impact["changes"].as_array().unwrap();
    assert_eq!(column(changes, "resource"), json!(["file:///app", "file:///usr/local/cargo"]));
    assert_eq!(column(changes, "undo"), json!(["rolled-back", "rolled-back"]));
    assert_eq!(
        (&impact["snapshot"], &impact["affected"][0]["action"]),
        (&json!("v12"), &json!("look"))
    );
    assert_eq!(column(&home.rows("actions"), "action"), json!(["clean-up", "look"]));
    assert_eq!(home.rows("findings --code stream-fork")[0]["action"], json!(null));
    home.ok("why look").says("stream-fork");
    home.ok("timeline tidy").says("planned rm -rf /app/migrations/old").says("rollback: succeeded");
    home.ok("who /app/src/main.rs").says("clean-up  delete  maybe");
    home.ok("verify");
}
