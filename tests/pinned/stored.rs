//! What the first release stored opens whole. `answers.rs` pins what it says.

use std::{collections::BTreeSet, fs};

use prost::Message;
use prost_types::FileDescriptorSet;
use serde_json::{Value, json};

use super::{contents, copy, format_1};
use crate::support::{
    files::copy_folder,
    home::Home,
    world::{all_records, line},
};

const ANCHORS: &str = "--trust ledger.trust --checkpoint last.checkpoint";

fn pinned_size() -> u64 {
    let note = fs::read_to_string(format_1().join("last.checkpoint")).unwrap();
    note.lines().nth(1).unwrap().parse().unwrap()
}

/// Returns the number of records, of which all the pinned ones must be anchored.
#[track_caller]
fn verified(home: &Home, flags: &str) -> Value {
    let verdict = home.rows(&format!("verify {ANCHORS} {flags}")).remove(0);
    assert_eq!(
        (&verdict["ok"], &verdict["anchored_records"]),
        (&json!(true), &json!(pinned_size()))
    );
    verdict["records"].clone()
}

#[test]
fn it_holds_every_kind_and_every_governance_body_of_its_schema() {
    let schema = fs::read(format_1().join("descriptors.bin")).unwrap();
    let files = FileDescriptorSet::decode(&schema[..]).unwrap().file;
    let kind = files.iter().flat_map(|file| &file.enum_type).find(|it| it.name() == "Kind");
    let kinds = kind.unwrap().value.iter().map(|value| value.number()).filter(|kind| *kind != 0);
    let mut messages = files.iter().flat_map(|file| &file.message_type);
    let bodies = &messages.find(|it| it.name() == "Governance").unwrap().field;

    let records = all_records(&copy().folder().history().unwrap());
    let stored_kinds: BTreeSet<i32> = records.iter().map(|record| record.header.kind).collect();
    let governance = records.iter().filter_map(|record| record.header.governance.as_ref());
    let field_number =
        |body: Vec<u8>| prost::encoding::decode_key(&mut &body[..]).unwrap().0 as i32;
    let stored_bodies: BTreeSet<i32> =
        governance.map(|it| field_number(it.encode_to_vec())).collect();
    assert_eq!(stored_kinds, kinds.collect());
    assert_eq!(stored_bodies, bodies.iter().map(|field| field.number()).collect());
}

#[test]
fn it_verifies_against_its_anchors_and_readers_change_nothing() {
    let home = copy();
    let before = contents(&home.path("ledger"));
    assert_eq!(verified(&home, ""), pinned_size());
    home.ok("verify --trust ledger.trust --checkpoint early.checkpoint");
    home.ok("why migrate-1.7").says("DROP TABLE orders'");
    assert!(before == contents(&home.path("ledger")));
}

#[test]
fn it_has_a_packed_segment_a_rotated_key_and_a_tail_that_needs_its_journal() {
    let home = copy();
    assert!(home.path("ledger/segments/00000000000000000000.packed").exists());
    assert_eq!(home.rows("trust")[0]["logs"].as_array().unwrap().len(), 2);
    assert_eq!(home.rows("erasures").len(), 2);
    fs::remove_file(home.path("ledger/segments/journal")).unwrap();
    home.run(&format!("verify {ANCHORS}")).exits(1);
}

/// A question's rows. Its erased run may have touched more, so that list is not conclusive.
pub(super) fn answer(home: &Home, question: &str) -> Vec<Value> {
    let status = if question.starts_with("touched") { 3 } else { 0 };
    home.run(&format!("{question} --json")).exits(status).rows()
}

#[test]
fn its_answers_are_the_same_without_its_indexes() {
    let home = copy();
    let answers = || ["actions", "touched", "findings", "why read-1"].map(|it| answer(&home, it));
    let before = answers();
    fs::remove_dir_all(home.path("ledger/index")).unwrap();
    assert_eq!(answers(), before);
}

#[test]
fn it_takes_more_records_from_a_command_a_server_and_its_spool() {
    let result = |id| [line(id, json!({"kind": "result", "status": "succeeded"}))];
    for is_served in [false, true] {
        let home = copy();
        let server = is_served.then(|| home.serve(""));
        let stored = home.record("throwaway-executor.key", result("new")).exits(0).rows();
        assert_eq!(stored[0]["index"], pinned_size());
        assert_eq!(verified(&home, ""), pinned_size() + 1);

        assert_eq!(home.rows("import session.jsonl")[0]["new_records"], 0);
        copy_folder(&home.path("spool"), &home.path("ledger/spool"));
        assert_eq!(home.rows("deliver"), [json!({"waited": 1, "refused": 0})]);
        assert_eq!(home.rows("why spooled-call")[0]["commands"][0]["script"], "ls");

        // What an erased run does afterwards is kept, and a packed segment can be rewritten.
        let late =
            json!({"kind": "context", "agent": "deployer", "run": "leak", "text": "late text"});
        home.record("throwaway-executor.key", [late]).exits(0);
        assert_eq!(home.run("search 'late text' --json").exits(3).rows().len(), 1);
        home.ok("erase --run release-1.7 --reason asked --yes");
        server.into_iter().for_each(|server| server.stop());
        verified(&home, "");
    }
}

#[test]
fn its_bundle_holds_every_record_and_answers_as_the_ledger_does() {
    let home = copy();
    let questions =
        ["actions", "touched", "findings", "why migrate-1.7", "why read-1", "gate history"];
    let from_ledger = questions.map(|question| answer(&home, question));
    fs::remove_dir_all(home.path("ledger")).unwrap();
    assert_eq!(verified(&home, "--bundle all.bundle"), pinned_size());
    assert_eq!(
        questions.map(|it| answer(&home, &format!("{it} --bundle all.bundle"))),
        from_ledger
    );
}
