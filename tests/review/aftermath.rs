//! What is left of an action that was cut short or rolled back.

use deedbook::query::{answers::Impact, findings::Finding};
use serde_json::{Value, json};

use crate::support::{
    cast::{Cast, DAY, column, fields},
    home::Home,
    world::line,
};

#[test]
fn an_executor_that_is_killed_leaves_a_finding() {
    let home = Home::with_keys(&["executor"]);
    let mut exec = home.command("exec --key executor --action x -- /bin/sh -c 'kill -9 $PPID'");
    assert_eq!(exec.output().unwrap().status.code(), None);
    // This stream has ended, and another may bring the result.
    home.record("executor", [line("y", fields("command"))]).exits(0);
    home.ok("exec --key executor -- /bin/true");
    let findings = home.rows("findings");
    assert_eq!(column(&findings, "code"), json!(["recording-stopped"]));
    assert_eq!(column(&findings, "action"), json!(["x"]));
}

#[test]
fn a_command_whose_stream_ended_in_order_is_a_finding_after_a_day_with_no_result() {
    let codes = |cast: &Cast| column(&cast.rows::<Finding>(json!({})), "code");
    let mut cast = Cast::new("");
    cast.act("x", "executor command");
    assert_eq!(codes(&cast), json!([]));
    cast.wait(2 * DAY);
    assert_eq!(codes(&cast), json!(["recording-stopped"]));
    cast.act("x", "executor succeeded");
    assert_eq!(codes(&cast), json!([]));
}

#[test]
fn a_stopped_stream_grows_graver_with_silence_and_is_settled_by_a_result() {
    let severities = |cast: &Cast| column(&cast.rows::<Finding>(json!({})), "severity");
    let mut cast = Cast::new("");
    cast.leaves_streams_open = true;
    cast.act("x", "executor command");
    assert_eq!(severities(&cast), json!(["low"]));
    cast.world.writer.seal().unwrap();
    cast.act("y", "executor command; executor succeeded");
    assert_eq!(severities(&cast), json!([]));
    cast.wait(DAY);
    assert_eq!(severities(&cast), json!(["medium"]));
    cast.act("x", "executor failed");
    assert_eq!(severities(&cast), json!([]));
}

#[test]
fn a_command_that_fails_or_is_killed_may_have_had_its_effect() {
    let home = Home::with_keys(&["executor"]);
    for (file, ending) in [("failed", "exit 1"), ("killed", "kill -9 $$")] {
        let script = format!("rm /nowhere/{file}; {ending}");
        assert_ne!(home.run(&format!("exec --key executor -- /bin/sh -c '{script}'")).code, 0);
        let rows = home.rows(&format!("who /nowhere/{file}"));
        assert_eq!(column(&rows, "effect"), json!(["maybe"]), "{file}");
    }
}

/// What undoes the changes of a file and of a table, in that order, after these further turns.
fn undo_after(command: &str, turns: &str) -> Value {
    let changes = r#"[{"uri": "/w/f", "verb": "delete"}, {"uri": "pg://db/t", "verb": "delete"}]"#;
    let mut cast = Cast::new("");
    cast.act("x", &format!(r#"{command}; executor succeeded {{"resources": {changes}}}; {turns}"#));
    column(cast.rows::<Impact>(json!({"ref": "x"}))[0]["changes"].as_array().unwrap(), "undo")
}

#[test]
fn a_rollback_undoes_only_what_it_names_or_its_snapshot_holds() {
    let plain = "executor command";
    let saved = r#"executor command {"snapshot": "before"}"#;
    let naming = |verb| {
        format!(r#"executor rollback {{"resources": [{{"uri": "pg://db", "verb": "{verb}"}}]}}"#)
    };
    let restoring = |name| format!(r#"executor rollback {{"snapshot": "{name}"}}"#);
    for (command, turns, expected) in [
        (plain, "executor rollback".to_owned(), ["irreversible", "irreversible"]),
        (plain, naming("update"), ["irreversible", "rolled-back"]),
        (plain, naming("read"), ["irreversible", "irreversible"]),
        (saved, restoring("before"), ["rolled-back", "irreversible"]),
        (saved, restoring("other"), ["snapshot", "irreversible"]),
        (
            saved,
            restoring("before") + "; executor command; executor succeeded",
            ["snapshot", "irreversible"],
        ),
    ] {
        assert_eq!(undo_after(command, &turns), json!(expected), "{turns}");
    }
}

#[test]
fn a_cut_output_shows_in_a_search_and_in_an_export() {
    let home = Home::with_keys(&["executor"]);
    home.ok("exec --key executor -- /bin/sh -c 'seq 200000'");
    home.ok("search 100000").says("what was cut");
    home.ok("export --format csv --out rows.csv").says("what was cut");
}
