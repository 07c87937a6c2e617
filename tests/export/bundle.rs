//! Honest bundles: what they prove, show and answer.

use deedbook_store::{Writer, WriterOptions};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{QUARTER, column, ledger, line, on_record, read, text};
use crate::support::{
    eventually,
    home::Home,
    world::{append, result, signed, stream},
};

#[test]
fn a_bundle_proves_its_filter_with_no_ledger_and_withholds_the_rest() {
    let home = ledger();
    let size = home.size();
    home.save("held", "checkpoint");
    home.ok(&format!("export --format bundle --out q1 {QUARTER}")).says("2 actions");
    let [export] = &on_record(&home)[..] else { panic!("one export is on record") };
    assert_eq!((export.rows, export.checkpoint_size), (2, size));
    assert_eq!(export.digest[..], Sha256::digest(read(&home, "q1"))[..]);
    home.ok("verify");
    home.save("later", "checkpoint");
    std::fs::remove_dir_all(home.path("ledger")).unwrap();

    let verdict = home.rows("verify --bundle q1 --trust trust").remove(0);
    assert_eq!((&verdict["ok"], &verdict["anchored"]), (&json!(true), &json!(false)));
    assert_eq!(verdict["records"], size);
    assert_eq!(verdict["export"]["range"], json!([0, size]));
    assert_eq!(verdict["export"]["complete"], true);
    assert_eq!(verdict["export"]["filter"]["environment"], "prod");
    assert_eq!(
        home.rows("verify --bundle q1 --trust trust --checkpoint held")[0]["anchored"],
        true
    );
    home.run("verify --bundle q1 --trust trust --checkpoint later").exits(1).says("ends at");
    home.run("verify --bundle q1").exits(2).says("--trust");
    home.run("trust --bundle q1").exits(2).says("prove nothing");
    home.run("verify --bundle trust --trust trust").exits(2).says("not a bundle");

    let bytes = text(&home, "q1");
    assert!(bytes.contains("orders are gone") && !bytes.contains("private-"));
    let rows = home.ok("actions --bundle q1 --json").says("is withheld").rows();
    assert_eq!(column(&rows, "content"), ["present", "withheld", "present", "withheld"]);
    home.run("freeze --bundle q1").exits(2).says("needs a ledger");
    home.run("tail --follow --bundle q1").exits(2).says("needs a ledger");
}

#[test]
fn every_question_gets_the_ledgers_answer() {
    let home = ledger();
    let questions = [
        "agents",
        "runs",
        "actions",
        "touched",
        "who k8s://prod",
        "why bad",
        "findings",
        "timeline --run r3",
        "search api-two",
        "tail",
        "impact bad",
        "incident list",
        "key list",
        "policy show",
        "gate history",
        "gate replay",
        "checkpoint",
    ];
    let answers = questions.map(|question| home.rows(question));
    let filtered = ["actions", "findings", "touched"].map(|it| format!("{it} {QUARTER}"));
    let filtered = [&filtered[..], &["why bad".into()]].concat();
    home.ok("export --format bundle --out all");
    home.ok(&format!("export --format bundle --out q1 {QUARTER}"));
    for (question, answer) in questions.iter().zip(answers) {
        assert_eq!(home.rows(&format!("{question} --bundle all")), answer, "{question}");
    }
    for question in filtered {
        let answer = home.rows(&question);
        assert!(!answer.is_empty());
        assert_eq!(home.rows(&format!("{question} --bundle q1")), answer, "{question}");
    }
    assert_eq!(home.run("findings --bundle q1 --json").exits(3).rows(), home.rows("findings"));
    let gate = "gate check --agent deployer --class deploy --environment prod --to autonomous";
    home.run(&format!("{gate} --bundle all")).exits(1);
    home.run(&format!("{gate} --bundle q1")).exits(3).says("withheld");
}

#[test]
fn what_a_bundle_leaves_out_raises_no_finding() {
    let home = ledger();
    home.ok("freeze");
    let today = |fields| {
        let mut line = line("reader/r5/look", "dev", "01-01", fields);
        line["time"] = json!(null);
        line
    };
    let look = json!({"kind": "command", "argv": ["cat", "/etc/motd"]});
    home.record("executor", [look, json!({"kind": "result", "status": "succeeded"})].map(today))
        .exits(0);
    home.ok("export --format bundle --out q1 --run r1 --complete");
    assert_eq!(home.run("findings --bundle q1 --json").exits(3).out, "");
}

#[test]
fn a_filter_on_content_is_not_called_complete() {
    let home = ledger();
    home.ok("export --format bundle --out some --resource k8s://prod/api-one").says("1 action ");
    home.run("verify --bundle some --trust trust").exits(3).says("completeness is NOT proved");
    let verdict = home.run("verify --bundle some --trust trust --json").exits(3).rows().remove(0);
    assert_eq!((&verdict["ok"], &verdict["export"]["complete"]), (&json!(true), &json!(false)));
    assert!(!text(&home, "some").contains("api-two"));
    home.ok("export --format bundle --out none --agent nobody --complete").says("0 actions");
    home.ok("verify --bundle none --trust trust").says("completeness is proved");
}

#[test]
fn a_bundle_spans_a_change_of_log_key() {
    let home = ledger();
    home.ok("succession rotation --reason yearly --yes");
    home.ok("export --format bundle --out all");
    home.run("verify --bundle all --trust trust").exits(1).says("no log key of the trust file");
    home.save("trust", "trust");
    home.ok("verify --bundle all --trust trust");
}

#[test]
fn a_ledger_that_cannot_sign_exports_nothing() {
    let home = ledger();
    std::fs::remove_dir_all(home.path("ledger/keys")).unwrap();
    home.run("export --format bundle --out all").exits(3).says("log key is missing");
    assert!(!home.path("all").exists());
}

#[test]
fn erased_content_is_in_no_export_and_the_findings_stay() {
    let home = ledger();
    home.ok("erase --run r3 --reason asked --yes");
    for format in ["bundle", "csv", "jsonl", "ocsf", "html"] {
        home.ok(&format!("export --format {format} --out {format} {QUARTER}")).says("Wrote");
        let all = text(&home, format);
        assert!(all.contains("plan-mismatch") && !all.contains("api-other"), "{format}");
    }
    home.ok("verify --bundle bundle --trust trust").says("completeness is proved: 2 actions");
    assert_eq!(home.rows("why bad --bundle bundle"), home.rows("why bad"));
}

#[test]
fn packed_segments_retries_and_gaps_come_through_as_they_are() {
    let home = Home::with_keys(&["executor"]);
    let (mut options, key) = (WriterOptions::default(), home.key("executor"));
    options.segment_records = 16;
    let mut writer = Writer::open(home.folder().disk(), options).unwrap();
    let mut sender = stream(&key);
    for round in 0..12 {
        // The first record is sent alone, and then again in a longer batch.
        sender.push(result(format!("first-{round}")), rand::random).unwrap();
        let alone = sender.clone().sign().remove(0);
        let longer = signed(&mut sender, (0..4).map(|nth| result(format!("{round}-{nth}"))));
        for batch in [alone, longer].iter().filter(|_| round != 5) {
            append(&mut writer, batch).unwrap();
        }
    }
    while writer.history().pack_one().unwrap() {}
    drop(writer);
    assert!(home.path("ledger/segments/00000000000000000000.packed").exists());

    home.save("trust", "trust");
    home.ok("export --format bundle --out all").says("55 actions").says("have 1 break");
    home.ok("verify --bundle all --trust trust").says("have 1 break");
    assert_eq!(column(&home.rows("findings --bundle all"), "code"), ["stream-gap"]);
    assert_eq!(home.rows("touched --bundle all"), home.rows("touched"));
    home.ok("export --format jsonl --out all.jsonl");
    assert_eq!(text(&home, "all.jsonl").matches("stream-gap").count(), 2);
}

#[test]
fn cosignatures_travel_in_the_bundle() {
    let home = ledger();
    let key = home.ok("witness --state w --name w --print-key").out;
    let witness = home.start("witness --state w --trust trust --listen 127.0.0.1:0");
    let demand = format!("witness w {} {}\nquorum w", key.trim(), witness.url);
    home.write("quorum", text(&home, "trust").replace("quorum none", &demand));
    home.ok("export --format bundle --out early");
    let server = home.serve("witnesses = 'quorum'\nwitness_every = '50ms'");
    eventually("a cosignature", || home.run("checkpoint --witnessed").code == 0);
    server.stop();
    drop(witness);
    home.ok("export --format bundle --out late");
    home.run("verify --bundle early --trust quorum").exits(1).says("too few");
    assert_eq!(home.rows("verify --bundle late --trust quorum")[0]["anchored"], true);
}

#[test]
fn an_action_whose_labels_lie_before_the_period_and_whose_result_lies_in_it_is_exported() {
    let home = Home::with_keys(&["executor"]);
    for environment in ["prod", "staging"] {
        let ids = json!({"agent": "a", "run": environment, "action": environment});
        let command = json!({"kind": "command", "argv": ["deploy"], "environment": environment, "time": "2025-12-31T23:50:00Z"});
        let result = json!({"kind": "result", "status": "succeeded", "output": format!("done in {environment}"), "time": "2026-01-01T00:10:00Z"});
        let lines = [command, result].map(|mut line| {
            line.as_object_mut().unwrap().extend(ids.as_object().unwrap().clone());
            line
        });
        home.record("executor", lines).exits(0);
    }
    home.save("trust", "trust");
    assert_eq!(column(&home.rows(&format!("actions {QUARTER}")), "action"), ["prod"]);
    home.ok(&format!("export --format csv --out rows {QUARTER}")).says("1 action");
    home.ok(&format!("export --format bundle --out q1 {QUARTER}")).says("1 action");
    home.ok("verify --bundle q1 --trust trust");
    assert!(
        text(&home, "q1").contains("done in prod")
            && !text(&home, "q1").contains("done in staging")
    );
    home.run("touched --bundle q1 --environment staging --since 2026-01-01").exits(3);
}
