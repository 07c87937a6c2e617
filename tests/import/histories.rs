//! `import` with no path, and the files that it need not read again.

use std::fs;

use serde_json::{Value, json};

use super::{
    agents::{gemini_header, gemini_response},
    call,
    sources::{PLAIN, lines},
    statuses,
};
use crate::support::home::Home;

const TRANSCRIPT: &str = ".claude/projects/-w/s.jsonl";

fn with_transcript() -> Home {
    let home = Home::with_keys(&[]);
    home.write(TRANSCRIPT, call("one", "Bash", json!({"command": "ls"})));
    home
}

/// Whether the one transcript was skipped as unchanged, and whether it gave new records.
fn outcome(home: &Home, command: &str) -> [bool; 2] {
    let report = home.rows(command).remove(0);
    [report["unchanged"] == true, report["new_records"] != 0]
}

const READ_AND_STORED: [bool; 2] = [false, true];
const SKIPPED: [bool; 2] = [true, false];

#[test]
fn every_agents_history_is_found_and_nothing_else() {
    let home = with_transcript();
    let gemini = lines([gemini_header(), gemini_response("r", "hello", Value::Null)]);
    home.write(".gemini/tmp/shop/chats/session.jsonl", &gemini);
    home.write("moved/sessions/2026/rollout.jsonl", PLAIN.codex("r", false));
    home.write("projects/copy.jsonl", &gemini);
    home.write(".gemini/oauth_creds.json", "{}");
    let output = home.command("import --json").env("CODEX_HOME", "moved").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let formats: Vec<_> = rows.map(|row| row.unwrap()["format"].clone()).collect();
    assert_eq!(formats, ["claude-code", "codex", "gemini-cli"]);
    Home::empty().ok("import").says("no transcript was found");
}

#[test]
fn a_file_is_read_again_only_if_it_changed_or_is_named() {
    let home = with_transcript();
    assert_eq!(outcome(&home, "import"), READ_AND_STORED);
    assert_eq!(outcome(&home, "import"), SKIPPED);
    assert_eq!(home.rows("import .claude")[0]["tool_calls"], 1);
    assert_eq!(outcome(&home, &format!("import {TRANSCRIPT}")), [false, false]);

    // A change that keeps both the size and the time of modification.
    let modified = home.path(TRANSCRIPT).metadata().unwrap().modified().unwrap();
    home.write(TRANSCRIPT, call("two", "Bash", json!({"command": "id"})));
    let file = fs::File::options().write(true).open(home.path(TRANSCRIPT)).unwrap();
    file.set_modified(modified).unwrap();
    assert_eq!(outcome(&home, "import"), READ_AND_STORED);
    assert_eq!(statuses(&home).len(), 2);
}

#[test]
fn a_damaged_file_is_reported_every_time() {
    let home = with_transcript();
    home.write(TRANSCRIPT, call("one", "Bash", json!({})) + "{torn\n");
    home.run("import").exits(2).says("line 2");
    home.run("import").exits(2).says("line 2");
}

#[test]
fn no_file_is_skipped_for_a_ledger_that_lacks_it() {
    let home = with_transcript();
    home.ok("backup copy");
    assert_eq!(outcome(&home, "import"), READ_AND_STORED);
    let cache = fs::read(home.path("ledger/run/imported.json")).unwrap();

    home.write("other/run/imported.json", &cache);
    assert_eq!(outcome(&home, "import --dir other"), READ_AND_STORED);

    fs::remove_dir_all(home.path("ledger")).unwrap();
    home.ok("restore copy --nothing-lost --yes");
    home.write("ledger/run/imported.json", &cache);
    assert_eq!(outcome(&home, "import"), READ_AND_STORED);
}

#[test]
fn flags_say_whose_a_file_from_elsewhere_is() {
    let home = Home::empty();
    home.write("sent.jsonl", call("one", "Bash", json!({"command": "ls"})));
    home.ok("import sent.jsonl --person mira --machine kiln");
    let run = home.rows("runs").remove(0);
    assert_eq!([&run["person"], &run["machine"]], ["mira", "kiln"]);
}
