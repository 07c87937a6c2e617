//! An erasure takes all that it selects and nothing else, or says where something stays.

use std::{fs, io::Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use deedbook::{
    keys::Identity,
    proto::{
        hash,
        stream::Draft,
        v1::{ErasedRun, Erasure, Hold, Role, governance::Body},
    },
    query::{
        Snapshot,
        erasure::{Obstacle, Remnant, Selector},
    },
};
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use serde_json::{Value, json};

use super::{NOWHERE, SECRET, commands::recorded, erase, in_home, on_disk, run};
use crate::support::{
    home::Home,
    world::{START, World, append, draft, line, signed, stream, verify},
};

fn output(id: &str, text: &str) -> Value {
    line(id, json!({"kind": "result", "status": "succeeded", "output": text}))
}

fn attached(id: &str, bytes: &[u8]) -> Value {
    let attachments = json!([{"name": "file", "base64": BASE64_STANDARD.encode(bytes)}]);
    line(id, json!({"kind": "result", "status": "succeeded", "attachments": attachments}))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Erases, and returns the cause and the record of each place that stays.
fn stays(home: &Home, selector: &str, status: i32) -> Vec<Value> {
    let ran = home.run(&format!("erase {selector} --reason asked --yes --json")).exits(status);
    let places = ran.rows()[0]["stays"].as_array().unwrap().clone();
    places.iter().map(|place| json!([place["cause"], place["record"]])).collect()
}

#[test]
fn encoded_copies_go_too() {
    let home = Home::with_keys(&["executor"]);
    let encoded = BASE64_STANDARD.encode(format!("user:{SECRET}"));
    let utf16: Vec<u8> = SECRET.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let nested = BASE64_STANDARD.encode(gzip(&utf16.repeat(9)));
    let lines = [
        output("base64", &format!("conn: {encoded}\nkind: Opaque")),
        attached("gzip", &gzip(SECRET.repeat(9).as_bytes())),
        attached("utf16", &utf16),
        output("nested", &nested),
        attached("other", &gzip(b"harmless")),
    ];
    home.record("executor", lines).exits(0);
    let done = home.rows(&format!("erase --text {SECRET} --reason leak --yes")).remove(0);
    assert_eq!(done["indexes"], json!([2, 3, 4, 5]));
    assert_eq!([in_home(&home, &encoded), in_home(&home, &nested)].concat(), NOWHERE);
    assert_eq!(
        home.rows("why base64")[0]["results"][0]["output"],
        "conn: __erased__\nkind: Opaque"
    );
}

#[test]
fn a_person_goes_wherever_they_are_named_and_in_any_unicode_form() {
    let home = Home::with_keys(&["executor", "approver"]);
    let stored = "Jose\u{301} Nu\u{301}n\u{303}ez";
    let theirs = json!({"kind": "run", "run": "own", "goal": "a refund", "on_behalf_of": stored});
    let named = output("x", &format!("{stored}, 4 Elm Row"));
    home.record("executor", [line("", theirs), named]).exits(0);
    let approval = json!({"kind": "approval", "decision": "granted", "person": "JOSÉ NÚÑEZ"});
    home.record("approver", [line("x", approval)]).exits(0);
    assert!(stays(&home, "--person 'José Núñez'", 0).is_empty());
    for gone in [stored, "NÚÑEZ", "a refund"] {
        assert_eq!(in_home(&home, gone), NOWHERE);
    }
    home.ok("why x").says("__erased__, 4 Elm Row").says("granted");
}

#[test]
fn each_place_where_a_text_stays_is_listed_and_the_status_is_3() {
    let home = Home::with_keys(&["executor"]);
    let whole = gzip("harmless ".repeat(99).as_bytes());
    let mut held = output("held", SECRET);
    held["run"] = json!("case");
    let lines = [output(SECRET, "done"), held, attached("cut", &whole[..whole.len() - 9])];
    home.record("executor", lines).exits(0);
    home.ok(&format!("hold place case --run case --reason 'about {SECRET}'"));
    let places = [("id", 2), ("governance", 5), ("hold", 3), ("unsearched", 4)].map(|it| json!(it));
    assert_eq!(stays(&home, &format!("--text {SECRET} --skip-held"), 3), places);
}

#[test]
fn a_digest_that_the_first_release_left_unkeyed_is_a_place_that_stays() {
    let mut world = World::new(1, 1000);
    let importer = Identity::generate(world.admin.ledger, "importer");
    world.govern(Body::Enrolment(importer.enrolment(Role::Importer))).unwrap();
    let mut prompt = draft("", json!({"kind": "context", "text": SECRET}));
    prompt.header.source = hash::source(&["prompt", SECRET]).to_vec().into();
    let mut call = draft("toolu_1", json!({"kind": "command", "argv": [SECRET]}));
    call.header.source = hash::source(&["a", "a", "call", "toolu_1"]).to_vec().into();
    append(&mut world.writer, &signed(&mut stream(&importer), [prompt, call])).unwrap();
    for selector in [Selector::Text(SECRET.into()), run("r")] {
        let done = erase(&mut world, &selector, "asked").unwrap();
        assert_eq!(done.stays, [Remnant::in_record(Obstacle::Digest, 3)]);
    }
}

#[test]
fn an_erased_run_takes_only_what_was_made_before_and_is_not_held() {
    let mut world = World::new(2, 1000);
    let is_kept = |world: &mut World, time: i64, seen: u64| {
        let text = format!("<{}>", world.writer.history().size());
        let mut late = draft("", json!({"kind": "context", "text": text}));
        late.header.time = time;
        late.header.seen = seen;
        world.add([late]);
        !on_disk(&world.disk, text).is_empty()
    };
    let hold = |held| Body::Hold(Hold { name: "case".into(), held, ..Hold::default() });
    assert!(is_kept(&mut world, START, 0));
    erase(&mut world, &run("r"), "asked").unwrap();
    assert!(!is_kept(&mut world, START, 0), "it was on its way");
    assert!(is_kept(&mut world, START + 1, 0) && is_kept(&mut world, 0, 0));
    assert!(is_kept(&mut world, START, 5), "its producer knew of the erasure");
    world.govern(hold(true)).unwrap();
    assert!(is_kept(&mut world, START, 0));
    world.govern(hold(false)).unwrap();
    assert!(!is_kept(&mut world, START, 0));
    assert_eq!(erase(&mut world, &run("r"), "again").unwrap().records, 4);
    assert!(verify(&world.disk).ok);
}

#[test]
fn a_run_that_the_first_release_erased_keeps_what_it_does_afterwards() {
    let home = recorded();
    let runs = vec![ErasedRun { agent: "a".into(), run: "r".into(), until: 0 }];
    let erasure = Draft::governance(Body::Erasure(Erasure { runs, ..Erasure::default() }), "asked");
    let folder = home.folder();
    let batch = signed(&mut stream(&folder.admin_key().unwrap()), [erasure]);
    let mut writer = deedbook_store::Writer::open(folder.disk(), Default::default()).unwrap();
    append(&mut writer, &batch).unwrap();
    let late =
        draft("", json!({"kind": "context", "text": "dropped", "time": "2020-01-01T00:00:00Z"}));
    append(&mut writer, &signed(&mut stream(&home.key("executor")), [late])).unwrap();
    drop(writer);
    home.record("executor", [output("after", "evidence")]).exits(0);
    assert_eq!(in_home(&home, "dropped"), NOWHERE);
    home.ok("why after").says("evidence");
    home.ok("verify");
}

#[test]
fn a_torn_write_goes_only_if_it_holds_the_text_and_never_under_a_hold() {
    let home = recorded();
    home.ok("hold place case --agent b");
    let content = home.path("ledger/segments/00000000000000000000.content");
    let mut content = fs::File::options().append(true).open(content).unwrap();
    write!(content, "wombat-2209 and held evidence").unwrap();

    assert_eq!(stays(&home, "--run other", 3), [json!(["torn-write", 11])]);
    assert_eq!(stays(&home, "--text wombat-2209", 3), [json!(["hold", 11])]);
    assert_eq!(stays(&home, "--record 11", 3), [json!(["hold", 11])]);
    assert_eq!(in_home(&home, "wombat-2209 and held evidence").len(), 1);
    home.ok("hold release case");
    assert!(stays(&home, "--text other-words", 0).is_empty());
    assert_eq!(in_home(&home, "evidence").len(), 1);
    assert!(stays(&home, "--text wombat-2209", 0).is_empty());
    assert_eq!(fs::read_dir(home.path("ledger/aside")).unwrap().count(), 0);
    home.ok("verify");
}

#[test]
fn a_file_of_the_spool_keeps_what_is_not_selected() {
    let home = recorded();
    let command = |word: &str| draft("z", json!({"kind": "command", "argv": [word]}));
    let batch = signed(&mut stream(&home.key("executor")), [command(SECRET), command("evidence")]);
    home.write("ledger/spool/refused/1-a.batch", batch.encode_to_vec());
    home.write("ledger/spool/refused/2-a.batch", format!("{SECRET} cut evidence"));
    home.write("ledger/spool/3-a.batch.tmp", "unrelated evidence");
    home.run(&format!("erase --text {SECRET} --reason leak --yes")).exits(3).says("1-a.batch");
    assert_eq!((in_home(&home, SECRET).len(), in_home(&home, "evidence").len()), (1, 3));
}

#[test]
fn what_is_likely_the_person_is_listed_and_what_surely_is_goes() {
    let home = Home::with_keys(&["executor"]);
    let acting = |run: &str, name: &str| {
        line("", json!({"kind": "run", "run": run, "goal": run, "on_behalf_of": name}))
    };
    let lines = [
        acting("refund", "Núñez, José"),
        acting("other", "Jose Nunez Ortega"),
        output("middle", "José María Núñez"),
        output("prose", "Jose met Nunez"),
        acting("complaint", "jose.nunez@example.com"),
        output("hex", &hex::encode("to José Núñez")),
    ];
    home.record("executor", lines).exits(0);
    let likely = [("likely", 3), ("likely", 4)].map(|it| json!(it));
    assert_eq!(stays(&home, "--person 'Jose Nunez'", 3), likely);
    for (run, goal) in
        [("refund", Value::Null), ("complaint", Value::Null), ("other", json!("other"))]
    {
        assert_eq!(home.run(&format!("runs --run {run} --json")).rows()[0]["goal"], goal);
    }
    assert_eq!(in_home(&home, &hex::encode("José Núñez")), NOWHERE);
    assert!(stays(&home, "--person 'José María Núñez'", 0).is_empty());
    assert_eq!(in_home(&home, "Núñez"), NOWHERE);
}

#[test]
fn a_digest_that_another_run_states_of_erased_content_is_listed() {
    let digest = hex::encode(hash::whole_text(SECRET));
    for selector in ["--run r", "--record 2"] {
        let home = Home::with_keys(&["executor"]);
        let reading =
            json!({"kind": "context", "run": "other", "source": "/notes", "digest": digest});
        home.record("executor", [output("x", SECRET), line("", reading)]).exits(0);
        assert_eq!(stays(&home, selector, 3), [json!(["other-run", 3])]);
        assert!(stays(&home, &format!("--text {digest}"), 0).is_empty());
        assert_eq!(in_home(&home, &digest), NOWHERE);
        assert_eq!(home.run("search /notes --json").rows().len(), 1);
    }
}

#[test]
fn a_hold_covers_an_id_however_it_is_spelled() {
    let home = Home::with_keys(&["executor"]);
    let mut evidence = output("x", SECRET);
    evidence["run"] = json!("café");
    home.record("executor", [evidence]).exits(0);
    for spelling in ["cafe\u{301}", " café"] {
        home.ok(&format!("hold place case --run '{spelling}'"));
        home.run("erase --record 2 --reason asked --yes").exits(2).says("the hold `case`");
        home.ok("hold release case");
        home.write("policy.toml", format!("[[rule]]\nagent = '{spelling}'\n"));
        home.run("policy set policy.toml").exits(2).says("another Unicode form");
    }
}

#[test]
fn the_notes_that_hooks_leave_go_too() {
    let home = Home::with_keys(&[]);
    let call = json!({
        "hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/home/ada.quill",
        "tool_name": "Bash", "tool_use_id": "toolu_1", "tool_input": {"command": "ls"},
    });
    home.feed("hook claude-code", call.to_string().as_bytes()).exits(0);
    assert!(in_home(&home, "ada.quill").iter().any(|file| file.contains("/memory/")));
    assert!(stays(&home, "--person 'Ada Quill'", 0).is_empty());
    assert_eq!(in_home(&home, "ada.quill"), NOWHERE);
}
