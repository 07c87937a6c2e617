use deedbook::query::{
    Question,
    answers::{
        ActionRow, Impact, PendingRow, RecordRow, RunRow, SearchRow, TimelineRow, TouchedRow,
        WhoRow,
    },
    findings::Finding,
};
use serde_json::{Value, json};

use crate::support::{
    assert_has,
    cast::{CLEAN, Cast, SECOND, column},
};

fn shell(cast: &mut Cast, id: &str, script: &str, status: &str) {
    let command =
        json!({"argv": [], "script": script, "cwd": "/srv"}).to_string().replace("; ", ";");
    cast.act(id, &format!("executor command {command}; executor {status}"));
}

/// Asks in pages of every small size, and expects the same rows as in one.
fn paged<Q: Question>(cast: &Cast, query: Value) -> Vec<Value> {
    let whole = cast.rows::<Q>(query.clone());
    for limit in 1..4 {
        let (mut query, mut rows) = (query.clone(), Vec::new());
        query["limit"] = limit.into();
        loop {
            let page = cast.answer::<Q>(query.clone());
            assert!(page["rows"].as_array().unwrap().len() <= limit);
            rows.extend(page["rows"].as_array().unwrap().clone());
            query["cursor"] = page["next"].clone();
            if page["next"].is_null() {
                break;
            }
        }
        assert_eq!(rows, whole, "{} by {limit}", Q::NAME);
    }
    whole
}

#[test]
fn shell_commands_name_their_resources_and_tried_stays_apart() {
    let mut cast = Cast::new("");
    shell(&mut cast, "done", "cd logs && sudo rm a.log", "succeeded");
    shell(&mut cast, "tried", "rm logs/b.log", "failed");
    shell(&mut cast, "perhaps", "test -e x || rm logs/c.txt", "succeeded");
    shell(&mut cast, "anywhere", "dropdb shop", "succeeded");
    assert_has(
        &cast.answer::<WhoRow>(json!({"resource": "postgres://prod"}))["notes"],
        "`who postgres://-` lists them",
    );
    shell(&mut cast, "unread", "eval \"$CMD\"", "succeeded");
    let touched = cast.answer::<TouchedRow>(json!({"resource": "/srv/logs"}));
    let rows = touched["rows"].as_array().unwrap();
    assert_eq!(
        json!([column(rows, "succeeded"), column(rows, "certain")]),
        json!([[true, false, true], [true, true, false]])
    );
    assert_has(&touched["notes"], "1 action ran opaque commands");
    let who = cast.answer::<WhoRow>(json!({"resource": "/srv/*/*.log"}));
    assert_eq!(column(who["rows"].as_array().unwrap(), "action"), json!(["done", "tried"]));
    assert_has(&who["notes"], "1 action ran opaque commands");
    assert_eq!(
        column(&cast.rows::<ActionRow>(json!({"opaque": true})), "action"),
        json!(["unread"])
    );
}

#[test]
fn a_timeline_nests_subagents_where_they_began_and_pages_like_findings() {
    let mut cast = Cast::new("[[rule]]\nrequire_approvals = 1\nrequire_sandbox = true");
    let mut say = |run: &str, id: &str, minute: u32, script: &str| {
        cast.common = json!({"run": run, "time": format!("2027-01-15T07:{minute:02}:00Z")});
        cast.act(id, script);
    };
    say("top", "", 0, r#"agent run {"parent_run": "inner"}"#);
    say("top", "first", 1, "executor command");
    say("top", "", 5, r#"agent context {"compaction": true}"#);
    say("top", "last", 6, "executor command");
    say("sub", "", 2, r#"agent run {"parent_run": "top"}"#);
    say("sub", "nested", 3, "executor command");
    say("inner", "", 4, r#"agent run {"parent_run": "sub"}"#);
    say("late", "", 9, r#"agent run {"parent_run": "top"}"#);
    let rows = paged::<TimelineRow>(&cast, json!({"run": "top"}));
    assert_eq!(
        column(&rows, "run"),
        json!(["top", "top", "sub", "sub", "inner", "top", "top", "late"])
    );
    assert_eq!(column(&rows, "depth"), json!([0, 0, 1, 1, 2, 0, 0, 1]));
    assert_eq!(
        (&rows[5]["compaction"], rows[3]["findings"].as_array().unwrap().len()),
        (&json!(true), 2)
    );
    assert_eq!(paged::<Finding>(&cast, json!({})).len(), 6);
    assert_eq!(
        column(&paged::<RecordRow>(&cast, json!({"last": 3})), "run"),
        json!(["sub", "inner", "late"])
    );
}

#[test]
fn search_sees_through_case_arguments_and_escapes() {
    let mut cast = Cast::new("");
    cast.act("argv", r#"executor command {"argv": ["rm", "-rf", "a dir"]}"#);
    cast.act("tool", r#"executor command {"argv": [], "tool": "write", "arguments": {"text": "say \"RM -rf\"\n"}}"#);
    cast.act("plan", r#"agent plan {"rationale": "Größe: rm -rf is quickest"}"#);
    cast.act("log", r#"executor failed {"attachments": [{"name": "log", "text": "ran Rm -RF"}]}"#);
    cast.act("other", r#"executor failed {"output": "rm, then -rf"}"#);
    let found = paged::<SearchRow>(&cast, json!({"text": "rm -rf"}));
    assert_eq!(column(&found, "field"), json!(["command", "command", "rationale", "attachment"]));
    for (text, action) in
        [("-rf a dir", "argv"), ("say \"rm", "tool"), ("GRÖßE", "plan"), (",", "other")]
    {
        assert_eq!(
            column(&cast.rows::<SearchRow>(json!({"text": text})), "action"),
            json!([action]),
            "{text}"
        );
    }
}

#[test]
fn impact_follows_a_change_to_every_agent_and_a_source_to_its_readers() {
    let mut cast = Cast::new("");
    shell(&mut cast, "earlier", "cat conf/app.toml", "succeeded");
    cast.act("saved", r#"executor command {"argv": ["true"], "snapshot": "s1"}"#);
    shell(
        &mut cast,
        "edit",
        "sed -i s/a/b/ conf/app.toml && kubectl -n prod delete pod api",
        "succeeded",
    );
    cast.common = json!({"agent": "b"});
    shell(&mut cast, "read", "cat /srv/conf/app.toml", "succeeded");
    shell(&mut cast, "stopped", "rm conf/app.toml", r#"failed {"status": "denied"}"#);
    shell(&mut cast, "unrelated", "rm conf/other.toml", "succeeded");
    cast.act("", r#"agent context {"source": "/srv/conf/app.toml"}"#);
    shell(&mut cast, "swept", "rm -r conf", "succeeded");
    let impact = cast.rows::<Impact>(json!({"ref": "edit"})).remove(0);
    assert_eq!(
        column(impact["affected"].as_array().unwrap(), "action"),
        json!(["read", null, "swept"])
    );
    assert_eq!(
        column(impact["changes"].as_array().unwrap(), "undo"),
        json!(["snapshot", "irreversible"])
    );
    assert_eq!((&impact["snapshot"], &impact["snapshot_is_earlier"]), (&json!("s1"), &json!(true)));
    let readers = cast.rows::<Impact>(json!({"source": "/srv/conf/app.toml"})).remove(0);
    assert_eq!(
        column(readers["affected"].as_array().unwrap(), "action"),
        json!(["earlier", "read", null])
    );
}

#[test]
fn pending_lists_only_what_a_decision_would_move() {
    let mut cast = Cast::new(
        "[[rule]]\nclass = 'deploy'\nrequire_approvals = 1\n[[rule]]\nstart_level = 'autonomous'",
    );
    cast.act("waits", "agent plan; monitor fail");
    cast.act("granted", "agent plan; approver granted");
    cast.act("denied", r#"agent plan {"steps": [{"argv": ["wipe"]}]}; approver denied"#);
    cast.act(
        "changed",
        r#"agent plan; approver granted; agent plan {"steps": [{"argv": ["ls"]}]}"#,
    );
    cast.act("lapsed", r#"agent plan; approver granted {"time": "2020-01-01", "expires": "1h"}"#);
    cast.act("done", CLEAN);
    cast.act("free", r#"agent plan {"class": "read"}"#);
    cast.act("imported", "importer plan");
    cast.wait(SECOND);
    let rows = paged::<PendingRow>(&cast, json!({}));
    assert_eq!(column(&rows, "action"), json!(["waits", "changed", "lapsed", "imported"]));
    assert_eq!(rows[0]["failed_checks"], json!(["tests"]));
}

#[test]
fn why_says_when_the_executor_names_another_class_than_the_plan() {
    let mut cast = Cast::new("");
    cast.act("x", r#"agent plan; executor command {"class": "misc"}"#);
    let story = cast.answer::<deedbook::query::answers::Story>(json!({"ref": "x"}));
    assert_has(&story["notes"], "says class `deploy` in `prod`, and it is judged as `misc`");
}

#[test]
fn a_filter_on_content_is_never_ignored() {
    let mut cast = Cast::new("");
    cast.act("", r#"agent run {"run": "idle"}"#);
    cast.act(
        "x",
        r#"executor command; executor succeeded {"resources": [{"uri": "/a", "verb": "read"}]}"#,
    );
    assert_eq!(column(&cast.rows::<RunRow>(json!({"opaque": true})), "run"), json!(["r"]));
    let tail = cast.rows::<RecordRow>(json!({"resource": "/a", "last": 5}));
    assert_eq!(column(&tail, "kind"), json!(["result"]));
}
