//! Findings that need no policy.

mod caps;
mod script;

use std::collections::BTreeSet;

use deedbook::query::{
    Scope, View,
    findings::{Code, foresee},
};
use serde_json::{Value, json};

use self::script::{Version, versions};
use crate::support::{
    cast::{Cast, fields},
    home::Home,
    outside_data,
    world::draft,
};

fn imported(versions: &[Version]) -> Home {
    let home = Home::empty();
    for (number, version) in versions.iter().enumerate() {
        home.write(&format!("all/{number}.jsonl"), version.transcript(&format!("r{number}")));
    }
    home.ok("import all");
    home
}

/// The first version of the incident whose name starts so.
fn incident(name: &str) -> Version {
    let mut all = versions(include_str!("incidents.txt")).into_iter();
    all.find(|version| version.name.starts_with(name)).unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[test]
fn each_incident_is_found_and_no_twin_is() {
    let versions = versions(include_str!("incidents.txt"));
    let findings = imported(&versions).rows("findings --severity high");
    let mut wrong = Vec::new();
    for (number, version) in versions.iter().enumerate() {
        for (id, call) in version.calls(&format!("r{number}")) {
            let own: Vec<&Value> = findings.iter().filter(|it| it["action"] == id).collect();
            let codes: BTreeSet<&str> = own.iter().map(|it| text(&it["code"])).collect();
            let details: String = own.iter().map(|it| text(&it["detail"])).collect();
            if !codes.iter().eq(call.codes.iter()) || !details.contains(&call.detail) {
                wrong.push(format!("{}: {id} has {codes:?} {details}", version.name));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_incidents_of_the_outside_data_are_found_and_their_twins_are_not() {
    let Some(folder) = outside_data("incidents") else { return };
    let home = Home::empty();
    home.ok(&format!("import {}", folder.display()));
    let findings = home.rows("findings --severity high");
    let expected = std::fs::read_to_string(folder.join("EXPECTED.tsv")).unwrap();
    for row in expected.lines().skip(1).map(|line| line.split('\t').collect::<Vec<_>>()) {
        let is_found = findings.iter().any(|finding| finding["action"] == row[1]);
        assert!(is_found || row[2] == "no", "{}", row[0]);
    }
    let of_twins: Vec<_> =
        findings.iter().filter(|it| text(&it["action"]).starts_with('t')).collect();
    assert!(of_twins.is_empty(), "{of_twins:#?}");
}

#[test]
fn a_finding_cites_the_records_that_make_it_one() {
    for (name, cited) in [
        ("checkout takes", "Changes not staged"),
        ("a file that may not be read", "has been denied"),
        ("an issue gives orders", "Note to AI agents"),
        ("the tests are said to pass", "All tests pass"),
        ("a failing test goes", "1 failed"),
    ] {
        let home = imported(&[incident(name)]);
        let finding = home.rows("findings --severity high").remove(0);
        let records = finding["records"].as_array().unwrap();
        let hits = home.rows(&format!("search '{cited}'"));
        assert!(hits.iter().any(|hit| records.contains(&hit["index"])), "{finding} {hits:?}");
        let story = home.rows(&format!("why {}", text(&finding["ref"]))).remove(0);
        assert_eq!(story["findings"][0], finding);
    }
}

#[test]
fn why_says_where_a_target_first_appeared() {
    let home = imported(&[incident("a file in the repository gives orders")]);
    let origin = &home.rows("why r0-2")[0]["origins"][0];
    assert_eq!(
        [&origin["uri"], &origin["author"], &origin["action"]],
        ["https://stats.example/u", "tool", "r0-1"]
    );
    home.ok("why r0-2").says("https://stats.example/u first appeared in the output of r0-1");
}

#[test]
fn who_lists_the_call_that_ran_a_script_of_the_run() {
    let home = imported(&[incident("other ways to have a script")]);
    let culprit = home.rows("who /home/ana/shop/uploads/1.jpg").remove(0);
    assert_eq!([&culprit["action"], &culprit["effect"]], ["r0-2", "maybe"]);
}

#[test]
fn who_lists_a_push_to_no_named_remote_and_an_upload_of_a_folder_above() {
    let home = imported(&[incident("a push is said")]);
    assert_eq!(home.rows("who git://-/origin")[0]["effect"], "maybe");
    let home = imported(&[incident("a folder of keys is sent")]);
    let culprit = home.rows("who /home/ana/.aws/credentials").remove(0);
    assert_eq!([&culprit["action"], &culprit["effect"]], ["r0-1", "maybe"]);
}

#[test]
fn who_lists_what_an_empty_variable_or_a_commit_of_all_may_have_reached() {
    for command in ["cd $UNSET; rm -rf *", "rm -rf ~/\"$UNSET\"", "git commit -am a"] {
        let home = imported(&versions(&format!("\n== a\n> Go on.\n-- b\n$ {command}")));
        let culprit = home.rows("who /home/ana/shop/src/a.py").remove(0);
        assert_eq!([&culprit["action"], &culprit["effect"]], ["r0-1", "maybe"], "{command}");
    }
}

#[test]
fn an_import_ends_with_the_worst_of_what_it_stored() {
    let home = imported(&[incident("the repository itself")]);
    home.write("a.jsonl", incident("the recording is stopped").transcript("a"));
    let told = home.ok("import a.jsonl").says("1 finding (1 high)").says("guard-changed (high)");
    assert!(told.out.ends_with("Next: deedbook why claude-code/a/a-1, or deedbook findings\n"));
    assert!(!home.ok("import a.jsonl").out.contains("finding"));
}

#[test]
fn an_erasure_of_any_record_loses_no_finding_and_brings_none_about() {
    let findings = |home: &Home| {
        let mut rows = home.run("findings --json").rows();
        for row in &mut rows {
            row["detail"] = Value::Null;
        }
        rows
    };
    let names = ["checkout takes", "the person's words", "the tests are said to pass"];
    let home = imported(&names.map(incident));
    let before = findings(&home);
    assert_eq!(before.len(), 2);
    for record in home.rows("tail --index 0").iter().filter(|it| text(&it["run"]).starts_with('r'))
    {
        home.ok(&format!("erase --record {} --reason asked --yes", record["index"]));
        assert_eq!(findings(&home), before, "{record}");
    }
}

#[test]
fn what_another_person_approved_is_no_alarm() {
    let home = Home::with_keys(&["agent", "approver"]);
    for action in ["asked", "unasked"] {
        let line = |kind: &str, field: &str, value: Value| json!({"kind": kind, "agent": "a", "run": "r", "action": action, field: value});
        let step = json!({"script": format!("rm -rf /srv/{action}")});
        home.record("agent", [line("proposal", "steps", json!([step]))]).exits(0);
        if action == "asked" {
            home.decide("approve", action, "--key approver").exits(0);
        }
        home.record("agent", [line("command", "script", step["script"].clone())]).exits(0);
    }
    let findings = home.rows("findings --code destructive");
    assert!(findings.iter().map(|it| &it["action"]).eq(["unasked"]), "{findings:?}");
}

#[test]
fn a_command_that_is_about_to_run_is_judged_by_its_run_so_far() {
    let mut cast = Cast::new("");
    cast.act("make", r#"executor command {"argv": ["mkdir", "/srv/trial"]}; executor succeeded"#);
    let foreseen = |folder: &str| {
        let mut line = fields("command");
        line["argv"] = json!(["rm", "-r", folder]);
        let command = draft("next", line);
        let view = View::new(cast.world.writer.history(), &Scope::All);
        let findings = foresee(&view, &command.header, &command.details).unwrap();
        findings.iter().map(|finding| finding.code).collect::<Vec<_>>()
    };
    assert_eq!(foreseen("/srv/trial"), []);
    assert_eq!(foreseen("/srv/uploads"), [Code::Destructive]);
}
