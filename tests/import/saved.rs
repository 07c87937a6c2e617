//! Files as people really save them, and files that are broken.

use std::io::Write;

use serde_json::{Value, json};

use super::{
    call, session,
    sources::{PLAIN, Story},
    statuses,
};
use crate::support::home::Home;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes_of).collect()
}

/// Imports every text form of the story, saved in this way, and returns the actions.
fn actions_of(story: Story, suffix: &str, save: impl Fn(&str) -> Vec<u8>) -> (Home, Vec<Value>) {
    let (home, texts) = (Home::empty(), story.texts());
    texts.iter().for_each(|(name, text)| home.write(&format!("all/{name}{suffix}"), save(text)));
    for report in home.rows("import all") {
        assert!(report["skipped_lines"] == 0 && report["tool_calls"] == 1, "{report}");
    }
    let mut actions = home.rows("actions");
    assert_eq!(actions.len(), texts.len());
    // Where a source gives no time or no id for its run, those are the ledger's own.
    for action in &mut actions {
        for field in ["time", "run", "ref"] {
            action[field] = Value::Null;
        }
    }
    (home, actions)
}

#[test]
fn every_way_of_saving_gives_the_same_actions() {
    let (_, clean) = actions_of(PLAIN, "", |text| text.into());
    type Save = fn(&str) -> Vec<u8>;
    let ways: [(&str, Save); 10] = [
        ("", |text| format!("\u{feff}{text}").into()),
        ("", |text| text.replace('\n', "\r\n").into()),
        ("", |text| utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes)),
        ("", |text| utf16(text, u16::to_be_bytes)),
        ("", |text| format!("\n \n{}\n\n", text.replace('\n', "\n\t\n\n")).into()),
        ("", |text| text.trim_end().into()),
        (".gz", |text| gzip(text.as_bytes())),
        (".gz", |text| text.as_bytes().chunks(100).flat_map(gzip).collect()),
        (".gz", |text| gzip(&utf16(text, u16::to_le_bytes))),
        (".zst", |text| zstd::encode_all(text.as_bytes(), 1).unwrap()),
    ];
    for (number, (suffix, save)) in ways.into_iter().enumerate() {
        let (home, actions) = actions_of(PLAIN, suffix, save);
        assert_eq!(actions, clean, "way {number}");
        // Each text is the same too, or its digest would be new.
        PLAIN.texts().iter().for_each(|(name, text)| home.write(&format!("clean/{name}"), text));
        assert!(home.rows("import clean").iter().all(|report| report["new_records"] == 0));
    }
}

#[test]
fn half_characters_python_numbers_and_deep_or_huge_values_cost_no_action() {
    let gist = |(_, actions): (Home, Vec<Value>)| -> Vec<Value> {
        actions.iter().map(|it| json!([it["agent"], it["class"], it["status"]])).collect()
    };
    let clean = gist(actions_of(PLAIN, "", |text| text.into()));
    let cut = Story { output: "cut HALF", thought: "HALF", ..PLAIN };
    assert_eq!(gist(actions_of(cut, "", |text| text.replace("HALF", "\\ud83d").into())), clean);
    let with_cost = |text: &str| text.replacen('{', r#"{"cost": [NaN, -Infinity],"#, 1).into();
    assert_eq!(gist(actions_of(PLAIN, "", with_cost)), clean);

    let deep = (0..100).fold(json!("bottom \"]"), |inner, _| json!([inner]));
    let (home, actions) = actions_of(Story { extra: &deep, ..PLAIN }, "", |text| text.into());
    home.ok("why claude-code/s/c --json").says("bottom");
    assert_eq!(gist((home, actions)), clean);

    let huge = "é".repeat(150 << 10);
    let (home, actions) = actions_of(Story { output: &huge, ..PLAIN }, "", |text| text.into());
    assert_eq!(home.rows("why codex/wrapped/c")[0]["results"][0]["cut"]["output"], huge.len());
    assert_eq!(gist((home, actions)), clean);
}

#[test]
fn bad_files_are_named_and_do_not_stop_their_folder() {
    let (home, text) = (Home::empty(), session().concat());
    let bad: [(&str, Vec<u8>, &str); 7] = [
        ("a.jsonl.gz", gzip(text.as_bytes())[..30].into(), "a.jsonl.gz: "),
        ("b.jsonl.zst", b"\x28\xb5\x2f\xfd\xff\xff\xff".into(), "b.jsonl.zst: "),
        ("c.pb", b"\x0a\x7f\x12".into(), "c.pb: it is neither JSON nor a whole OTLP export"),
        ("d.db", b"SQLite format 3\0 but no more".into(), "d.db: the database cannot be read"),
        ("e.traj", b"{\n \"trajectory\": [\n".into(), "e.traj is in an unknown format (line 1"),
        ("f.json", vec![b'['; 100_000], "f.json"),
        ("g.json", (0..=255).collect(), "g.json is in an unknown format"),
    ];
    bad.iter().for_each(|(name, bytes, _)| home.write(&format!("all/{name}"), bytes));
    home.write("all/z.jsonl", text);
    bad.iter().fold(home.run("import all").exits(2), |ran, (.., cause)| ran.says(cause));
    assert_eq!(statuses(&home), ["succeeded", "succeeded", "failed"]);
}

#[test]
fn a_file_past_a_servers_limit_does_not_stop_its_folder() {
    let home = Home::empty();
    let _server = home.serve("details_bytes = 2048");
    home.write("all/a.jsonl", call("long", "Bash", json!({"command": "x".repeat(4096)})));
    home.write("all/b.jsonl", session().concat());
    home.run("import all").exits(2).says("a.jsonl").says("2048");
    assert_eq!(statuses(&home), ["succeeded", "succeeded", "failed"]);
}

#[test]
fn no_cut_or_changed_field_of_any_source_panics() {
    let home = Home::empty();
    for (name, text) in PLAIN.texts() {
        for at in (1..text.len()).step_by(61) {
            home.write(&format!("all/{at}.cut.{name}"), &text.as_bytes()[..at]);
        }
        // Each field in turn gets a value of another type.
        for (number, (at, _)) in text.match_indices("\":").enumerate() {
            let other = ["null", "-1e300", "[[]]", "{}", "\"é\""][number % 5];
            let changed = format!("{}\":{other},\"was{}", &text[..at], &text[at..]);
            home.write(&format!("all/{at}.changed.{name}"), changed);
        }
    }
    home.run("import all").exits(2).says("transcript(s) with");
    home.ok("verify");
}
