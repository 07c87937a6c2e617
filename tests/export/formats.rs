//! CSV, JSONL, OCSF and HTML, and their manifests.

use deedbook::query::text::is_unsafe;
use serde_json::{Value, json};

use super::{HOSTILE, QUARTER, column, ledger, line, on_record, read, table, text};
use crate::support::{assert_has, home::Home};

fn lines(home: &Home, name: &str) -> Vec<Value> {
    text(home, name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_csv_has_one_row_for_each_change_and_a_manifest_that_binds_it() {
    let home = ledger();
    let made = home.rows(&format!("export --format csv --out q1.csv {QUARTER}")).remove(0);
    assert_eq!((&made["rows"], &made["manifest"]), (&json!(2), &json!("q1.csv.manifest")));
    assert!(text(&home, "q1.csv").starts_with("\u{feff}index,ref,"));
    let [good, bad] = &table(&home, "q1.csv")[..] else { panic!("two rows") };
    for (name, cell) in [
        ("ref", "deployer/r3/bad"),
        ("requester", "Zoë"),
        ("owner", "platform"),
        ("command", "deploy api-other"),
        ("checks", "tests: pass"),
        ("approver", "approver"),
        ("started_at", "2026-03-01T10:00:00.000Z"),
        ("result", "succeeded"),
        ("incidents", "inc-1: open"),
        ("findings", "plan-mismatch"),
    ] {
        assert_eq!(bad[name], cell);
    }
    assert_eq!(good["findings"], "");

    home.ok("verify --export q1.csv --trust trust").says("2 actions for environment `prod`");
    home.write("short.csv", text(&home, "q1.csv").trim_end().rsplit_once('\n').unwrap().0);
    home.run("verify --export short.csv --trust trust").exits(2).says("short.csv.manifest");
    home.run("verify --export short.csv --manifest q1.csv.manifest --trust trust").exits(1);
    let manifest = text(&home, "q1.csv.manifest");
    home.write("q1.csv.manifest", manifest.replace("\"rows\":2", "\"rows\":3"));
    home.run("verify --export q1.csv --trust trust").exits(1).says("no log key");
}

#[test]
fn jsonl_is_what_why_tells_and_ocsf_adds_the_findings() {
    let home = ledger();
    home.ok("export --format jsonl --out all.jsonl");
    let rows = lines(&home, "all.jsonl");
    assert_eq!(column(&rows, "ref"), column(&home.rows("actions"), "ref"));
    assert_eq!(rows[2]["related_incidents"][0]["summary"], "orders are gone");
    for (name, value) in home.rows("why bad")[0].as_object().unwrap() {
        assert_eq!(&rows[2][name], value, "{name}");
    }
    home.ok("export --format ocsf --out all.ocsf");
    let types = lines(&home, "all.ocsf").into_iter().map(|event| event["type_uid"].clone());
    let findings = home.rows("findings").into_iter().map(|_| 200401);
    assert_eq!(Vec::from_iter(types), Vec::from_iter([600303; 4].into_iter().chain(findings)));
}

#[test]
fn the_report_gives_population_exceptions_and_gaps() {
    let home = ledger();
    home.ok(&format!("export --format html --out q1.html {QUARTER}"));
    home.ok("verify --export q1.html --trust trust");
    let page = text(&home, "q1.html");
    let sections: Vec<&str> = page.split("<section").skip(1).collect();
    assert_eq!(sections.len(), 14);
    assert_has(sections[0], "Evidence for SOC 2 CC8.1");
    assert_has(sections[0], ">1</td><td>Ran under an independent approval");
    assert_has(sections[0], ">1</td><td>Ran with no independent approval");
    assert_has(sections[0], ">1</td><td>What ran is not a step of the plan");
    assert_has(sections[1], ">2</td><td>Ran with no health probe");
    assert_has(sections[3], ">1</td><td>Incidents still open");
    assert!(!page.contains("population is empty"));
    home.ok("export --format html --out calm.html --run r1");
    assert_has(text(&home, "calm.html"), "population is empty");
    assert!(!page.to_lowercase().contains("complian") && !page.contains("private-"));
}

#[test]
fn recorded_text_is_inert_in_every_format() {
    let home = Home::with_keys(&["executor"]);
    let command = json!({"kind": "command", "script": HOSTILE});
    home.record("executor", [line("@agent/+run/-1", "<script>", "01-01", command)]).exits(0);
    for format in ["csv", "jsonl", "ocsf", "html"] {
        home.ok(&format!("export --format {format} --out {format} --environment '<script>'"));
        let all = text(&home, format);
        let is_raw = |c| is_unsafe(c) && !"\r\n".contains(c);
        assert!(all.contains("alert(1)"), "{format}");
        assert!(!all.trim_start_matches('\u{feff}').contains(is_raw), "{format}");
    }
    assert!(!text(&home, "html").contains("<script"));
    assert_eq!(text(&home, "csv").lines().count(), 2);
    let row = table(&home, "csv").remove(0);
    assert!(row.values().all(|cell| !cell.starts_with(['=', '+', '-', '@'])));
    assert!(row["command"].starts_with("'=1+1\\n"));
    assert_eq!(lines(&home, "jsonl")[0]["commands"][0]["script"], HOSTILE);
}

#[test]
fn an_export_that_fails_leaves_the_old_file_and_no_other() {
    let home = ledger();
    home.write("out/kept", "earlier");
    for (flags, why) in [
        ("--out out", "ordinary file"),
        ("--out -", "ordinary file"),
        ("--out nowhere/file", "nowhere/file"),
        ("--out ledger/keys/admin.key", "own files"),
        ("--out out/kept --since soon", "since"),
        ("--out out/kept --since 2026-02-01 --until 2026-01-01", "earlier than"),
    ] {
        home.run(&format!("export --format csv --force {flags}")).exits(2).says(why);
    }
    let content = "ledger/segments/00000000000000000000.content";
    let mut bytes = read(&home, content);
    let at = bytes.windows(9).position(|it| it == b"api-other").unwrap();
    bytes[at] ^= 1;
    home.write(content, bytes);
    for format in ["bundle", "csv", "jsonl", "ocsf", "html"] {
        home.run(&format!("export --format {format} --out out/kept --force"))
            .exits(3)
            .says("altered");
    }
    assert_eq!(text(&home, "out/kept"), "earlier");
    assert_eq!(std::fs::read_dir(home.path("out")).unwrap().count(), 1);
    assert!(on_record(&home).is_empty());
}

#[test]
fn an_ocsf_event_keeps_its_uid_until_it_changes() {
    let home = Home::with_keys(&["executor"]);
    let record = |action: &str, mut line: serde_json::Value| {
        let ids = [("agent", "a"), ("run", "r"), ("class", "c"), ("environment", "e")];
        for (field, id) in ids.into_iter().chain([("action", action)]) {
            line[field] = id.into();
        }
        home.record("executor", [line]).exits(0);
    };
    let first_uid = |name: &str| {
        home.ok(&format!("export --format ocsf --out {name}"));
        lines(&home, name)[0]["metadata"]["uid"].as_str().unwrap().to_owned()
    };
    record("x", serde_json::json!({"kind": "command", "argv": ["true"]}));
    let running = first_uid("running");
    record("y", serde_json::json!({"kind": "command", "argv": ["true"]}));
    assert_eq!(first_uid("unchanged"), running);
    record("x", serde_json::json!({"kind": "result", "status": "failed"}));
    assert_ne!(first_uid("failed"), running);
}
