//! An event is stored once, and its name tells a reader nothing.

use std::{io::Write, ops::ControlFlow};

use deedbook::{
    ErrorKind,
    proto::{hash, stream::Draft, v1::Kind},
    query::{Record, Scan, Snapshot},
};
use serde_json::{Value, json};

use super::{
    answer, call, import,
    sources::{PLAIN, Story},
    turn,
};
use crate::support::{
    eventually,
    files::{copy_folder, in_repository},
    home::Home,
};

const PATTERNS: &str = ".config/deedbook/redact.toml";
const WITH_TICKET: Story =
    Story { prompt: "Ada Park is pregnant, case TCK-991", command: "close TCK-991", ..PLAIN };

fn new_records(rows: &[Value]) -> u64 {
    rows.iter().map(|row| row["new_records"].as_u64().unwrap()).sum()
}

#[test]
fn other_redaction_rules_store_nothing_again_and_bring_nothing_erased_back() {
    for rules in [["", "ticket = 'TCK-\\d+'"], ["ticket = 'TCK-\\d+'", "name = 'Ada|close'"]] {
        let home = Home::empty();
        WITH_TICKET.write_all(&home);
        home.write(PATTERNS, rules[0]);
        home.ok("import all");
        home.write("word", "pregnant");
        home.ok("erase --text-file word --reason request --yes");
        home.write(PATTERNS, rules[1]);
        assert_eq!(new_records(&super::import_all_again(&home)), 0, "{rules:?}");
        assert!(home.run("search pregnant --json").exits(3).rows().is_empty());
    }
}

#[test]
fn a_restored_backup_knows_its_events() {
    let home = Home::empty();
    PLAIN.write_all(&home);
    home.ok("import all");
    home.ok("backup copy");
    std::fs::remove_file(home.path("ledger/PEPPER")).unwrap();
    home.run("import all").exits(3).says("PEPPER");
    home.ok("repair --from copy");
    assert_eq!(new_records(&super::import_all_again(&home)), 0);
}

/// Whoever guesses the transcript rightly and imports it gets other digests and other ids.
#[test]
fn no_source_digest_or_made_up_id_is_the_same_in_two_ledgers() {
    let [one, other] = [(); 2].map(|()| {
        let home = Home::empty();
        PLAIN.write_all(&home);
        home.ok("import all");
        let mut headers = Vec::new();
        let mut keep = |record: Record| {
            headers.push(record.header);
            Ok(ControlFlow::Continue(()))
        };
        home.folder().history().unwrap().scan(&Scan::terms(&[]), &mut keep).unwrap();
        headers.retain(|header| !header.source.is_empty());
        headers
    });
    let mut made_up_runs = 0;
    for header in &one {
        assert!(other.iter().all(|theirs| theirs.source != header.source));
        if ["swe-agent", "harboured", "openhands"].contains(&&header.agent[..]) {
            assert!(other.iter().all(|theirs| theirs.run != header.run), "{}", header.run);
            made_up_runs += u32::from(header.kind() == Kind::Run);
        }
    }
    assert_eq!(made_up_runs, 4);
}

#[test]
fn two_machines_that_import_one_transcript_at_once_store_it_once() {
    let home = Home::with_keys(&["importer"]);
    let server = home.serve("");
    let calls = (0..600).flat_map(|number| {
        let id = format!("c{number}");
        [call(&id, "Bash", json!({"command": "ls"})), answer(&id, "", false)]
    });
    home.write("t.jsonl", calls.collect::<String>());
    let before = home.size();
    let words = format!("import t.jsonl --json --server {} --key importer", server.url);
    let imports = ["a", "b", "c"]
        .map(|machine| home.command(&words).env("HOME", home.path(machine)).spawn().unwrap());
    let reports = imports.map(|import| {
        let output = import.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    });
    assert_eq!(new_records(&reports), 1801);
    assert_eq!(home.size() - before, 1801);
}

#[tokio::test]
async fn the_ledger_refuses_a_second_record_of_one_source() {
    let home = Home::with_keys(&["importer"]);
    let server = home.serve("");
    let mut session = server.session(&home.key("importer"));
    let mut send = async |agent: &str, copies| {
        let mut draft = Draft::default();
        draft.header.set_kind(Kind::Context);
        draft.header.agent = agent.into();
        draft.header.run = "r".into();
        draft.header.source = hash::source(&["event"]).to_vec().into();
        for _ in 0..copies {
            session.push(draft.clone()).unwrap();
        }
        session.send().await.map(|receipt| receipt.new_records).map_err(|error| error.kind())
    };
    assert_eq!(send("a", 2).await, Err(ErrorKind::Invalid));
    assert_eq!(send("a", 1).await, Ok(1));
    assert_eq!(send("a", 1).await, Err(ErrorKind::Invalid));
    // An importer that is limited to one agent must not keep out the events of another.
    assert_eq!(send("b", 1).await, Ok(1));
}

/// The first release imported `transcripts` into that ledger, with the patterns in `redact.toml`.
#[test]
fn importing_into_a_ledger_of_the_first_release_doubles_nothing() {
    let home = Home::empty();
    copy_folder(&in_repository("tests/golden/imported-by-0.1"), &home.path(""));
    home.write(PATTERNS, std::fs::read(home.path("redact.toml")).unwrap());
    let runs = home.rows("runs").len();
    let reports = home.rows("import transcripts");
    assert!(reports.len() == 8 && reports.iter().all(|row| row["format"] != "unknown"));
    assert_eq!(new_records(&reports), 0, "{reports:#?}");

    // A run whose id was made of its content goes on under that id.
    let file = "transcripts/swe-agent.traj";
    let mut grown: Value =
        serde_json::from_slice(&std::fs::read(home.path(file)).unwrap()).unwrap();
    grown["trajectory"].as_array_mut().unwrap().push(json!({"action": "ls"}));
    home.write(file, grown.to_string());
    assert_eq!(new_records(&home.rows("import transcripts")), 1);
    assert_eq!(home.rows("runs").len(), runs);
}

#[test]
fn a_ledger_of_the_first_release_takes_nothing_again_once_a_pattern_is_gone() {
    for is_erased in [false, true] {
        let home = Home::empty();
        copy_folder(&in_repository("tests/golden/imported-by-0.1"), &home.path(""));
        if is_erased {
            home.run("erase --text swordfish --reason request --yes");
        }
        let reports = home.run("import transcripts --json").exits(2).rows();
        assert_eq!(new_records(&reports), 0, "{reports:#?}");
        for report in reports {
            let has_made_up_id = ["atif", "hermes", "openhands", "swe-agent"]
                .iter()
                .any(|it| report["format"] == *it);
            assert_eq!(report["withheld"]["cause"] == "former-run", has_made_up_id, "{report}");
        }

        let file = "transcripts/claude-code.jsonl";
        let more = turn("user", "next", json!("and now TCK-13"));
        home.write(file, std::fs::read_to_string(home.path(file)).unwrap() + &more);
        assert_eq!(new_records(&home.rows(&format!("import {file}"))), 1);
    }
}

/// The first release stored a script as one action, and no closing message or untrusted context.
#[test]
fn what_is_now_stored_in_another_form_is_not_added_to_a_ledger_of_the_first_release() {
    let home = Home::empty();
    copy_folder(&in_repository("tests/golden/scripts-imported-by-0.1"), &home.path(""));
    assert_eq!(new_records(&home.rows("import transcripts")), 0);

    // A call that is new gets all that a call now has.
    let file = "transcripts/claude-code.jsonl";
    let more = call("new", "WebSearch", json!({})) + &answer("new", "hits", false);
    home.write(file, std::fs::read_to_string(home.path(file)).unwrap() + &more);
    home.ok("import transcripts");
    let story = home.rows("why new").remove(0);
    let read = story["context"].as_array().unwrap().last().unwrap();
    assert_eq!([&read["text"], &read["trusted"]], [&json!("hits"), &json!(false)]);
    // The agent had not read it when it made the call.
    assert_eq!(home.ok("why new").out.matches("hits").count(), 1);
}

#[test]
fn an_import_lets_a_hook_have_the_ledger() {
    let home = Home::with_keys(&[]);
    home.write("p.toml", "[[rule]]\nstart_level = \"autonomous\"\n");
    home.ok("policy set p.toml");
    let before = home.size();
    // It has the ledger open, and goes on for as long as its input does.
    let mut import = home.command("import -").spawn().unwrap();
    let mut input = import.stdin.take().unwrap();
    input.write_all(turn("user", "p", json!("tidy")).as_bytes()).unwrap();
    eventually("the importer's key", || home.size() > before);
    let event = json!({"hook_event_name": "PreToolUse", "session_id": "live", "tool_name": "Bash", "tool_use_id": "x", "tool_input": {"command": "ls"}});
    home.feed("hook claude-code --enforce", event.to_string().as_bytes()).exits(0);
    drop(input);
    assert!(import.wait().unwrap().success());
    assert_eq!(home.rows("runs").len(), 2);
}

#[test]
fn an_id_with_spaces_or_in_another_unicode_form_is_the_same_agent() {
    let home = Home::with_keys(&["executor"]);
    for (action, agent) in [("a", "café"), ("b", " café\u{a0}"), ("c", "cafe\u{301}\u{200b}")] {
        let line = json!({"kind": "command", "agent": agent, "run": "r ", "action": action, "argv": ["ls"]});
        home.record("executor", [line]).exits(0);
    }
    import(&home, PLAIN.atif().to_string().replace("harboured", "cafe\u{301} "));
    assert!(home.rows("agents").iter().map(|row| &row["agent"]).eq(["café"]));
    assert_eq!(home.rows("actions --agent cafe\u{301}").len(), 4);
    home.run("freeze --agent cafe\u{301} --reason stop").exits(2).says("Unicode");
    home.run("key new k --role agent --agent cafe\u{301} --out k").exits(2).says("Unicode");
}

#[test]
fn an_answer_says_so_if_the_first_release_stored_its_agent_in_another_unicode_form() {
    let home = Home::empty();
    copy_folder(&in_repository("tests/golden/decomposed-by-0.1"), &home.path(""));
    for question in ["actions", "runs", "touched", "findings", "who /x"] {
        home.ok(&format!("{question} --agent café")).says("another spelling of its id");
    }
    assert_eq!(home.rows("actions").len(), 2);
}
