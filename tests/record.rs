//! `record`, and the answers that its input leads to.

use serde_json::{Value, json};

use crate::support::{home::Home, world::line};

const RUN: &str =
    r#"{"kind":"run","agent":"a","run":"r","goal":"ship ü","owner":"platform","model":"m-1"}"#;

#[test]
fn four_parties_tell_one_story_with_or_without_a_server() {
    let told = |has_server: bool| {
        let home = Home::with_keys(&["agent", "monitor", "approver", "executor"]);
        let _server = has_server.then(|| home.serve(""));
        let api = json!([{"uri": "k8s://prod/api", "verb": "update"}]);
        home.feed("record --key agent -", RUN.as_bytes()).exits(0).says("index 5");
        for (key, mut fields) in [
            ("agent", json!({"kind": "context", "source": "https://wiki.example/runbook"})),
            (
                "agent",
                json!({"kind": "proposal", "rationale": "fixes the leak", "confidence": 0.8, "steps": [{"argv": ["deploy", "1.4"]}], "resources": api}),
            ),
            ("monitor", json!({"kind": "validation", "name": "tests", "result": "pass"})),
            ("approver", json!({"kind": "approval", "decision": "granted"})),
            ("executor", json!({"kind": "command", "argv": ["deploy", "1.4"]})),
            (
                "executor",
                json!({"kind": "result", "status": "succeeded", "exit_code": 0, "output": "done", "resources": api}),
            ),
            ("monitor", json!({"kind": "health", "probe": "http", "status": "healthy"})),
        ] {
            fields["time"] = "2026-03-01T10:00:00Z".into();
            home.record(key, [line("d1", fields)]).exits(0);
        }
        let story = home.rows("why a/r/d1").remove(0);
        assert_eq!(
            (&story["goal"], &story["rationale"]),
            (&json!("ship ü"), &json!("fixes the leak"))
        );
        assert_eq!(
            (&story["approvals"][0]["proposal"], &story["approvals"][0]["cited"]),
            (&json!(7), &json!(true))
        );
        assert!(home.rows("touched").iter().map(|row| &row["basis"]).eq(["declared", "observed"]));
        assert_eq!([home.rows("who k8s://prod").len(), home.rows("who k8s://pro").len()], [1, 0]);
        assert_eq!(
            [
                home.rows("actions --until 2026-03-01T10:00:00Z").len(),
                home.rows("actions --since 2026-03-01").len()
            ],
            [0, 1]
        );
        home.ok("why d1").out
    };
    let expected = "\
a/r/d1
succeeded, deploy in prod, 2026-03-01 10:00:00 UTC, no findings, its command is opaque

Goal      #5 agent (claimed)  run started, owner platform, model m-1
          │ ship ü
Had read  #6 agent (claimed)  https://wiki.example/runbook
Plan      #7 agent (claimed)  confidence 0.8
          │ fixes the leak
          │ step: deploy 1.4
          │ to update k8s://prod/api
Checks    #8 monitor (attested)  tests: pass
Approval  #9 approver (attested)  granted by approver, for plan #7
Ran       #10 executor (attested)  place not recorded
          │ deploy 1.4
Result    #11 executor (attested)  succeeded, exit code 0
          │ effect: update k8s://prod/api
          │ done
Health    #12 monitor (attested)  http: healthy
";
    assert_eq!([told(false), told(true)], [expected; 2]);
}

#[test]
fn what_was_not_recorded_is_said_and_never_assumed() {
    let home = Home::with_keys(&["executor", "approver"]);
    home.record("executor", [line("x", json!({"kind": "command", "tool": "Edit", "resources": [{"uri": "/f", "verb": "update"}]}))]).exits(0);
    assert_eq!(home.ok("why x").out.matches("  not recorded").count(), 7);
    assert_eq!(
        (&home.rows("actions")[0]["status"], &home.rows("touched")[0]["succeeded"]),
        (&json!("unknown"), &json!(false))
    );
    home.record("approver", [line("x", json!({"kind": "approval", "decision": "granted"}))])
        .exits(0);
    home.ok("why x").says("NOT cited by the command");
    home.record("executor", [line("x", json!({"kind": "command", "run": "r2", "argv": ["ls"]}))])
        .exits(0);
    home.run("why x").exits(2).says("a/r2/x");
    home.ok("why x --run r2");
}

#[test]
fn one_bad_line_stores_nothing_and_is_named() {
    let home = Home::with_keys(&["executor"]);
    let about = |fields| line("x", fields).to_string();
    let deep = (0..70).fold(Value::Null, |inner, _| json!([inner]));
    for (bad, cause) in [
        ("{\"kind\":".to_owned(), "not JSON"),
        ("[1]".to_owned(), "not a JSON object"),
        (about(json!({"kind": "genesis"})), "`kind` must be one of run, context"),
        (about(json!({"kind": "result"})), "`status` must be one of succeeded"),
        (about(json!({"kind": "result", "status": "failed", "exit_code": "1"})), "`exit_code`"),
        (
            about(json!({"kind": "result", "status": "failed", "ouptut": "x"})),
            "`ouptut` is not a field",
        ),
        (
            about(json!({"kind": "result", "status": "failed", "action": null})),
            "`action` is missing",
        ),
        (about(json!({"kind": "proposal", "confidence": 80})), "from 0 to 1"),
        (
            about(json!({"kind": "proposal", "resources": [{"uri": "/f", "verb": "eat"}]})),
            "`resources[0]`",
        ),
        (about(json!({"kind": "command"})), "`argv`, `script` or `tool`"),
        (about(json!({"kind": "context", "time": "noon"})), "`time`"),
        (about(json!({"kind": "context", "agent": "a\nb"})), "control character"),
        (about(json!({"kind": "context", "text": "x".repeat(1 << 20)})), "limit of 1048576"),
        (about(json!({"kind": "command", "tool": "t", "arguments": deep})), "limit of 64"),
        (about(json!({"kind": "approval", "decision": "granted"})), "wrong role"),
    ] {
        // More than one batch of good lines comes first.
        let input = format!("{}\n{bad}\n", format!("{RUN}\n").repeat(1100));
        home.feed("record --key executor -", input.as_bytes())
            .exits(2)
            .says("line 1102")
            .says(cause);
    }
    assert_eq!(home.size(), 2);
}

#[test]
fn a_file_reads_alike_however_it_was_saved() {
    let home = Home::with_keys(&["agent"]);
    let text = format!("\u{feff}{RUN}\r\n\r\n  {RUN}");
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    for saved in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert!(
            home.feed("record --json --key agent -", &saved)
                .exits(0)
                .rows()
                .iter()
                .map(|row| &row["line"])
                .eq([&json!(1), &json!(3)])
        );
    }
    assert_eq!(home.rows("runs")[0]["goal"], "ship ü");
    home.feed("record --key agent -", b"{\"goal\":\"\xfc\"}")
        .exits(2)
        .says("line 1: it is not UTF-8");
}

#[test]
fn fifty_writers_with_no_server_take_turns() {
    let home = Home::with_keys(&["agent"]);
    home.write("input", RUN);
    let writers: Vec<_> =
        (0..50).map(|_| home.command("record --key agent input").spawn().unwrap()).collect();
    assert!(writers.into_iter().all(|writer| writer.wait_with_output().unwrap().status.success()));
    assert_eq!(home.rows("verify")[0]["records"], 52);
}

#[test]
fn an_agents_word_neither_hides_nor_poses_as_an_attested_fact() {
    let home = Home::with_keys(&["agent", "executor"]);
    let deleted = |id: &str| {
        line(
            id,
            json!({"kind": "result", "status": "succeeded", "resources": [{"uri": format!("/{id}"), "verb": "delete"}]}),
        )
    };
    let command = |id, dry_run: bool| {
        line(id, json!({"kind": "command", "argv": ["true"], "dry_run": dry_run}))
    };
    home.record("executor", [deleted("a"), command("b", false), command("c", true), deleted("c")])
        .exits(0);
    home.record("agent", [command("a", true), deleted("b")]).exits(0);
    let pairs = |question, fields: [&str; 2]| {
        json!(
            home.rows(question)
                .iter()
                .map(|row| fields.map(|field| row[field].clone()))
                .collect::<Vec<_>>()
        )
    };
    let expected = json!([[true, "attested"], [true, "claimed"], [false, "attested"]]);
    assert_eq!(pairs("touched", ["succeeded", "grade"]), expected);
    assert_eq!(
        pairs("who /", ["touched", "touched_grade"]),
        json!([expected[0], expected[2], expected[1]])
    );
    assert_eq!(
        pairs("actions", ["action", "grade"]),
        json!([["a", "claimed"], ["b", "claimed"], ["c", "attested"]])
    );
}

#[test]
fn a_window_holds_an_action_that_ended_in_it() {
    let home = Home::with_keys(&["executor"]);
    let started = json!({"kind": "command", "argv": ["rm"], "time": "2026-01-01T10:00:00Z"});
    let ended = json!({"kind": "result", "status": "succeeded", "time": "2026-01-01T12:00:00Z", "resources": [{"uri": "/late", "verb": "delete"}]});
    home.record("executor", [line("x", started), line("x", ended)]).exits(0);
    for question in ["actions", "touched", "who /late"] {
        let rows = |hour| home.rows(&format!("{question} --since 2026-01-01T{hour}:00:00Z")).len();
        assert_eq!([10, 11, 13].map(rows), [1, 1, 0], "{question}");
    }
    home.ok("who late.example --run x").says("tcp://HOST").says("`deedbook runs`");
}
