//! What an auditor is told when a bundle cannot answer, or did not arrive whole.

use serde_json::json;

use super::{QUARTER, ledger, line, read, text};
use crate::support::home::{Home, Ran};

const VERIFY: &str = "verify --trust trust --bundle";

/// Standard output alone, with its wrapped lines joined.
fn shown(ran: Ran) -> String {
    ran.out.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn shows(ran: Ran, present: &[&str], absent: &[&str]) {
    let shown = shown(ran);
    present.iter().for_each(|part| assert!(shown.contains(part), "no {part:?} in {shown}"));
    absent.iter().for_each(|part| assert!(!shown.contains(part), "{part:?} in {shown}"));
}

fn with_bundle(filter: &str) -> Home {
    let home = ledger();
    home.ok(&format!("export --format bundle --out some --force --complete {filter}"));
    home
}

#[test]
fn a_report_says_in_its_text_what_was_withheld() {
    let home = with_bundle("--agent tester");
    let wrong = ["No change is known", "not recorded, or erased", "None.", "Only what no party"];
    for subject in ["--run r3", "--incident inc-1"] {
        shows(
            home.run(&format!("report {subject} --bundle some")).exits(3),
            &["**This draft is incomplete.**", "agent `tester`", "Goal: withheld", "Cannot tell"],
            &wrong,
        );
    }
    shows(
        home.ok("report --run r2 --bundle some"),
        &["Goal: `ship private-one`", "has content only for agent `tester`"],
        &["incomplete", "Cannot tell"],
    );
    home.ok("export --format bundle --out all");
    shows(home.ok("report --run r3 --bundle all"), &["plan-mismatch"], &["withheld"]);
}

#[test]
fn an_empty_answer_about_withheld_content_is_no_answer() {
    let home = with_bundle("--agent tester");
    for question in [
        "findings --code plan-mismatch",
        "findings --severity critical --environment prod",
        "who k8s://prod",
        "touched k8s://prod",
        "touched --run r3",
        "search api-two",
        "actions --opaque --agent deployer",
        "impact bad",
        "impact staged",
        "impact --source k8s://prod/api-two",
        "why bad",
    ] {
        let question = format!("{question} --bundle some");
        let denials = ["No findings", "no findings", "Nothing matches", "nothing that", "none is"];
        shows(home.run(&question).exits(3), &["annot tell"], &denials);
        home.run(&format!("{question} --json")).exits(3).says("cannot tell");
    }
    home.run("touched --bundle some").exits(3).says("this answer may be partial");
}

#[test]
fn an_empty_answer_inside_the_filter_or_from_headers_stands() {
    let home = ledger();
    for (filter, question) in [
        ("--agent tester", "findings --code plan-mismatch --agent tester"),
        ("--agent tester", "findings --code plan-mismatch --environment staging"),
        ("--agent tester", "who k8s://prod --run r2"),
        ("--agent tester", "actions --environment nowhere"),
        ("--agent tester", "pending"),
        (QUARTER, &format!("search private {QUARTER}")),
        ("--resource k8s://prod", "touched k8s://prod/unused"),
        ("--opaque", "actions --opaque --class none"),
        ("", "who k8s://elsewhere"),
    ] {
        home.ok(&format!("export --format bundle --out some --force --complete {filter}"));
        let ran = home.ok(&format!("{question} --bundle some --json"));
        assert!(ran.out.is_empty() && !ran.err.contains("cannot tell"), "{question}: {ran:?}");
    }
    home.ok("export --format bundle --out some --force --complete --agent deployer");
    home.ok("impact late --bundle some").says("nothing that the records show");
}

#[test]
fn a_bundle_by_resource_cannot_tell_of_a_wider_question_or_a_loose_request() {
    let home = with_bundle("--resource k8s://prod --since 2026-04-01 --until 2026-06-01");
    home.ok("touched k8s://prod/api-one --since 2026-04-02 --until 2026-06-01 --bundle some");
    home.run("touched k8s://prod/api-one --bundle some").exits(3);
    home.ok("export --format bundle --out some --force --complete --resource k8s://prod/api-one");
    home.run("who k8s://prod/api-one --bundle some").exits(3);

    let request = json!({"kind": "egress", "host": "pay.example", "verdict": "allowed"});
    home.record("executor", [line("tester/r2", "staging", "02-03", request)]).exits(0);
    home.ok("export --format bundle --out some --force --complete --resource tcp://pay.example");
    home.run("touched tcp://pay.example --bundle some").exits(3).says("Cannot tell");
}

#[test]
fn a_snapshot_named_outside_the_filter_is_not_denied() {
    let home = Home::with_keys(&["executor"]);
    let first = json!({"kind": "command", "argv": ["true"], "snapshot": "before"});
    let second = json!({"kind": "command", "argv": ["rm", "/srv/data"]});
    let lines =
        [line("a/r/first", "prod", "01-01", first), line("a/r/second", "prod", "02-01", second)];
    home.record("executor", lines).exits(0);
    home.ok("impact second").says("before, from");
    home.ok("export --format bundle --out some --force --complete --since 2026-01-15 --until 2026-03-01");
    shows(home.run("impact second --bundle some").exits(3), &["carries"], &["none is recorded"]);
}

#[test]
fn verify_counts_erasures() {
    let home = with_bundle("");
    shows(home.ok(&format!("{VERIFY} some")), &[], &["erasure"]);
    home.ok("erase --run r3 --reason asked --yes");
    home.ok("erase --run r4 --reason asked --yes");
    home.ok("export --format bundle --out some --force");
    let (server, token) = (home.serve(""), home.token("reader"));
    let remote = format!("verify --server {} --token {token}", server.url);
    for command in ["verify", &format!("{VERIFY} some"), &remote] {
        shows(home.ok(command), &["2 erasures", "`deedbook erasures`"], &[]);
        assert_eq!(home.rows(command)[0]["erasures"], 2);
    }
    assert_eq!(home.rows("erasures --bundle some").len(), 2);
}

#[test]
fn the_headline_says_when_completeness_is_not_proved() {
    let home = with_bundle("--resource k8s://prod/api-one");
    home.ok("export --format csv --out rows");
    // No file but a bundle could ever prove it, so for the others that is no doubt.
    for (command, status) in
        [(&*format!("{VERIFY} some"), 3), ("verify --trust trust --export rows", 0)]
    {
        let said = home.run(command).exits(status).out;
        assert!(said.starts_with("INTACT, but completeness is NOT proved"));
    }
}

#[test]
fn verify_says_what_rests_on_the_held_checkpoint() {
    let home = ledger();
    let size = home.size();
    home.save("held", "checkpoint");
    home.ok("export --format bundle --out same");
    home.ok("export --format bundle --out later");
    let matches = format!("The checkpoint that you hold matches: the first {size} records");
    let against = |name| home.ok(&format!("{VERIFY} {name} --checkpoint held"));
    shows(against("same"), &[&matches], &["signature alone", "anchor"]);
    shows(against("later"), &[&matches, "1 record", "signature alone"], &["anchor"]);
    shows(home.ok(&format!("{VERIFY} same")), &["signature alone"], &["that you hold"]);
}

#[test]
fn a_file_that_was_harmed_on_its_way_is_told_from_a_bad_record() {
    let home = with_bundle("");
    let honest = read(&home, "some");
    let crlf = honest.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
    let half = &honest[..honest.len() / 2];
    for (bytes, code, why) in [
        (&crlf[..], 2, "its line ends were changed"),
        (&honest[..9], 2, "cut short"),
        (&[], 2, "cut short"),
        (half, 1, "cut short"),
        (&honest[..honest.len() - 1], 1, "cut short"),
        (&[&honest[..], b"\n"].concat(), 1, "1 byte more after its end"),
        (&[&honest[..], b"\r\n"].concat(), 1, "2 bytes more after its end"),
    ] {
        home.write("got", bytes);
        let asked = home.run("actions --bundle got").exits(if code == 1 { 3 } else { 2 });
        for ran in [home.run(&format!("{VERIFY} got")).exits(code), asked] {
            let ran = ran.says(why).says("get it again as binary");
            assert!(!format!("{ran:?}").contains("record 0"), "{ran:?}");
        }
    }
    home.ok("export --format csv --out rows");
    home.write("rows", text(&home, "rows").replace("\r\n", "\n"));
    let ran = home.run("verify --export rows --trust trust").exits(1);
    shows(ran, &["is shorter than", "get it again as binary"], &["record 0"]);
}

#[test]
fn another_ledgers_trust_file_or_checkpoint_is_named_as_the_cause() {
    let (home, other) = (with_bundle(""), Home::with_keys(&[]));
    home.write("wrong.trust", other.ok("trust").out);
    home.write("wrong.checkpoint", other.ok("checkpoint").out);
    for subject in ["", "--bundle some"] {
        for (flags, step) in [
            ("--trust wrong.trust", "Next: check that the trust file"),
            ("--trust trust --checkpoint wrong.checkpoint", "Next: check that the checkpoint"),
        ] {
            let command = format!("verify {subject} {flags}");
            shows(home.run(&command).exits(1), &["FAILED: ", step], &["record 0"]);
            assert!(home.run(&format!("{command} --json")).rows()[0]["next_step"].is_string());
        }
    }
}

#[test]
fn a_reader_with_no_ledger_hears_of_bundles() {
    let home = Home::empty();
    home.write("q1", "");
    for command in ["findings", "verify", "ui --no-open", "findings --dir q1"] {
        home.run(command).exits(2).says("--bundle FILE");
    }
    assert!(!home.run("freeze").exits(2).err.contains("--bundle"));
}

#[test]
fn an_export_of_nothing_warns_and_names_what_there_is() {
    let home = ledger();
    for format in ["csv", "bundle"] {
        home.ok(&format!("export --format {format} --out none --force --environment production"))
            .says("warning: the filter selects no action")
            .says("no action has the environment `production`; the ledger has `prod`, `staging`");
    }
    shows(home.ok(&format!("{VERIFY} none")), &["the filter selects no action"], &[]);
    let apart = home.ok("export --format csv --out none --force --agent tester --environment prod");
    assert!(!apart.says("selects no action").err.contains("no action has"));
    assert!(!home.ok("export --format csv --out some --environment prod").err.contains("warning"));
}
