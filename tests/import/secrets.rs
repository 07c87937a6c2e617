//! Secrets and hostile text, planted in every source.

use deedbook::query::{Part, Snapshot};
use serde_json::json;

use super::sources::{PLAIN, Story};
use crate::support::{eventually, home::Home};

/// Every file of the ledger as it lies, the server's log, and every record's details unpacked.
fn all_that_is_stored(home: &Home) -> String {
    let files = walkdir::WalkDir::new(home.path("ledger")).into_iter().flatten();
    let files = files.map(walkdir::DirEntry::into_path).chain([home.path("server.log")]);
    let mut stored: Vec<u8> = files.flat_map(std::fs::read).flatten().collect();
    let history = home.folder().history().unwrap();
    for index in 0..history.size() {
        if let Part::Salted(part) = history.part(index, 0).unwrap() {
            stored.extend(part);
        }
    }
    String::from_utf8_lossy(&stored).into_owned()
}

#[test]
fn canaries_in_any_source_reach_no_disk_and_no_output() {
    let token = ["gh", "p_Canary1c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7"].concat();
    let key = ["-----BEGIN ", "PRIVATE KEY-----\nMIICanary2AQEFAASC\n-----END PRIVATE KEY-----"];
    let story = Story {
        prompt: &format!("deploy with {token} and TCK-Canary3"),
        thought: "I will set DB_PASSWORD=Canary4x9 first",
        command: "curl -H 'Authorization: Bearer Canary5abcdef' https://me:Canary6pw@h.example/",
        extra: &json!({"config": {"api_key": "Canary7abc123"}, "argv": ["--token", "Canary8abc1"]}),
        output: &format!(
            "kept-output\n{}\n{{\"password\": \"Canary9z1\"}} Canary0FromEnv",
            key.concat()
        ),
    };
    let home = Home::empty();
    let calls = story.write_all(&home);
    home.write("all/damaged.jsonl", format!("{}{{\"t\": {token}\n", story.codex("torn", false)));
    home.write(".config/deedbook/redact.toml", "ticket = 'TCK-\\w+'");
    let with_secret = |words| {
        let mut command = home.command(words);
        command.env("DEPLOY_TOKEN", "Canary0FromEnv").output().unwrap()
    };
    let (server, writer) = (home.serve("segment_records = 10"), home.token("otel --write"));
    let imported = with_secret("import all");
    // The receiver does not know the importer's environment.
    let story = Story { output: &story.output.replace("Canary0FromEnv", ""), ..story };
    for (path, export) in [("/v1/traces", story.gen_ai(5)), ("/v1/logs", story.otlp_logs("sent"))] {
        assert_eq!(super::receiver::post(&server, path, &writer, &export).0, 200);
    }
    eventually("packing", || home.path("ledger/segments/00000000000000000000.packed").exists());
    server.stop();

    assert_eq!(home.rows("actions").len(), calls + 3);
    let stored = all_that_is_stored(&home);
    assert!(stored.matches("kept-output").count() >= calls + 3);
    let printed = String::from_utf8([imported.stdout, imported.stderr].concat()).unwrap();
    assert!(printed.contains("damaged.jsonl, line 7"), "{printed}");
    for text in [stored, printed] {
        let found: Vec<_> = text.split("Canary").skip(1).map(|rest| rest.chars().next()).collect();
        assert_eq!(found, []);
    }
}

#[test]
fn a_secret_across_the_cut_of_a_long_text_is_removed() {
    let home = Home::empty();
    let output =
        format!("{} https://me:CanaryAcrossTheCut@h.example/", "x".repeat((256 << 10) - 20));
    home.write("t.jsonl", Story { output: &output, ..PLAIN }.codex("long", false));
    home.ok("import t.jsonl");
    let stored = all_that_is_stored(&home);
    assert!(stored.contains("https://me:[RED") && !stored.contains("Canary"));
}

/// Not even one who can import learns whether a guess at a well-known sort of secret is right.
#[test]
fn no_name_of_an_event_depends_on_a_secret_in_it() {
    let home = Home::empty();
    let import = |secret: &str| {
        let text = format!("use https://me:{secret}@h.example/");
        for (name, text) in (Story { prompt: &text, command: &text, ..PLAIN }).texts() {
            home.write(&format!("all/{name}"), text);
        }
        home.ok("import all");
        home.size()
    };
    let size = import("hunter2x");
    assert!(home.rows("actions").len() >= PLAIN.texts().len());
    assert_eq!(import("hunter3y"), size);
}

#[test]
fn hostile_text_stays_inert_in_a_terminal() {
    let (home, hostile) = (Home::empty(), "=1+1\n\u{1b}[2J\u{202e}<script>");
    let story =
        Story { prompt: hostile, thought: hostile, command: hostile, output: hostile, ..PLAIN };
    story.write_all(&home);
    home.write("all/\u{1b}[2J.jsonl", story.codex(hostile, false) + "\u{1b}[2J\n");
    for command in ["import all", "runs", "actions", "why codex/wrapped/c --full"] {
        let ran =
            home.run(command).exits(if command == "import all" { 2 } else { 0 }).says("\\u{1b}[2J");
        assert!(!(ran.out + &ran.err).contains(['\u{1b}', '\u{202e}']), "{command}");
    }
}
