//! Masked copies, and what answers say once content is erased.

use std::sync::atomic::Ordering::SeqCst;

use deedbook::{
    fault::Rule,
    proto::{
        stream::Draft,
        v1::{Header, Kind, MaskedCopy, Retention, governance::Body},
    },
    query::{Snapshot, erasure::Selector},
};
use deedbook_store::secrets::log_secret;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{NOWHERE, SECRET, batch, erase, in_home, on_disk, plan};
use crate::support::{
    assert_has,
    cast::DAY,
    home::{Home, Ran},
    world::{World, append, draft, line, signed, stream, verify},
};

fn erase_text(home: &Home, text: &str) -> Ran {
    home.feed("erase --text-file - --reason leak --yes", text.as_bytes())
}

/// Record 2 is the command of the action `x`.
fn having_run(script: &str) -> Home {
    let home = Home::with_keys(&["executor"]);
    let command = line("x", json!({"kind": "command", "script": script}));
    let result = line("x", json!({"kind": "result", "status": "succeeded"}));
    home.record("executor", [command, result]).exits(0);
    home
}

fn refs(rows: Vec<Value>) -> Vec<Value> {
    rows.iter().map(|row| row["ref"].clone()).collect()
}

#[test]
fn the_rest_of_a_record_is_still_found_in_a_ledger_and_in_its_bundles() {
    for is_served in [false, true] {
        let home = having_run(&format!("echo {SECRET} wombat-2209 && rm -rf /srv/orders"));
        let other = json!({"kind": "command", "agent": "b", "script": format!("echo {SECRET}")});
        home.record("executor", [line("y", other)]).exits(0);
        let _server = is_served.then(|| home.serve(""));
        erase_text(&home, SECRET).exits(0).says("masked copy");
        erase_text(&home, "wombat-2209").exits(0);
        assert_eq!([in_home(&home, SECRET), in_home(&home, "wombat-2209")].concat(), NOWHERE);
        home.ok("verify");

        home.save("ledger.trust", "trust");
        home.ok("export --format bundle --out all");
        home.ok("export --format bundle --agent a --out own");
        home.ok("verify --bundle all --trust ledger.trust");
        assert_eq!(
            home.run("verify --bundle own --trust ledger.trust --json").rows()[0]["ok"],
            true
        );
        for source in ["", "--bundle all", "--bundle own --agent a"] {
            assert_eq!(refs(home.rows(&format!("who /srv/orders {source}"))), ["a/r/x"]);
            let story = home.rows(&format!("why x {source}")).remove(0);
            let command = &story["commands"][0];
            assert_eq!(command["script"], "echo __erased__ __erased__ && rm -rf /srv/orders");
            assert_eq!(command["content"], "masked");
            assert_eq!(command["erased"].as_array().unwrap().len(), 2);
            assert_eq!(story["commands"].as_array().unwrap().len(), 1);
        }
        home.ok("why x").says("the ledger signed the masked copy #6");
        let copy = home.rows("tail").into_iter().find(|row| row["index"] == 6).unwrap();
        assert_eq!([&copy["kind"], &copy["signer"]], ["masked-copy", "ledger"]);
        assert_eq!(home.run("search orders --json").rows().len(), 1);
        home.ok("export --format csv --out all.csv");
        assert_has(std::fs::read_to_string(home.path("all.csv")).unwrap(), "masked");
    }
}

#[test]
fn no_copy_is_left_that_would_tell_of_more_than_its_original() {
    let home = having_run("rm notes --help");
    assert!(home.rows("touched").is_empty());
    erase_text(&home, "--help").exits(0);
    assert!(home.run("touched --json").exits(3).rows().is_empty());
}

#[test]
fn every_selector_reaches_the_copy() {
    for selector in ["erase --record 2", "erase --run r", "retention apply"] {
        let home = having_run(&format!("echo {SECRET} wombat-2209"));
        erase_text(&home, SECRET).exits(0);
        assert!(!in_home(&home, "wombat-2209").is_empty());
        home.ok("retention set --minimum-days 0 --maximum-days 0");
        home.ok(&format!("{selector} --reason asked --yes"));
        assert_eq!(in_home(&home, "wombat-2209"), NOWHERE);
        assert_eq!(home.rows("why x")[0]["commands"][0]["content"], "erased");
        home.ok("verify");
    }
}

#[test]
fn a_copy_expires_with_its_original() {
    let mut world = World::new(1, 1000);
    world.govern(Body::Retention(Retention { minimum_days: 0, maximum_days: Some(30) })).unwrap();
    world.add([draft("x", json!({"kind": "command", "argv": ["wombat-2209", SECRET]}))]);
    world.clock.fetch_add(31 * DAY, SeqCst);
    erase(&mut world, &Selector::Text(SECRET.into()), "leak").unwrap();
    erase(&mut world, &Selector::ExpiredByClock, "old").unwrap();
    assert_eq!(on_disk(&world.disk, "wombat-2209"), NOWHERE);
}

#[test]
fn an_answer_exits_3_exactly_where_an_erasure_may_hide_a_match() {
    let home = having_run(&format!("rm /hr/{SECRET}.pdf; rm /srv/orders"));
    erase_text(&home, SECRET).exits(0);
    for question in ["who /hr", "who /srv/orders", "who /etc", "touched", "actions", "findings"] {
        home.ok(question);
    }
    home.run("who /hr/ada.pdf").exits(3).says("Cannot tell").says("leak");
    home.run("search anything").exits(3);
    home.run("impact x").exits(3);

    erase_text(&home, "rm /srv/orders").exits(0);
    for question in ["who /srv/orders", "touched", "actions --resource /srv", "timeline --opaque"] {
        home.run(question).exits(3).says("erased");
        home.ok(&format!("{question} --run another"));
    }
    home.run("export --format csv --resource /srv --out some.csv").exits(3).says("erased");
    home.ok("export --format csv --out all.csv");
}

#[test]
fn a_run_keeps_its_origin_unless_that_is_what_was_erased() {
    let home = Home::with_keys(&["executor"]);
    let labels = json!({"machine": "ada-park-laptop", "branch": "main"});
    let start = json!({"kind": "run", "goal": SECRET, "on_behalf_of": "Kim", "labels": labels});
    home.record("executor", [line("", start)]).exits(0);
    erase_text(&home, SECRET).exits(0);
    assert_eq!(home.rows("runs --person kim").len(), 1);
    assert!(home.rows("runs --machine another").is_empty());
    home.ok("erase --person 'Ada Park' --reason asked --yes");
    assert_eq!(home.rows("runs --branch main")[0]["machine"], "__erased__-laptop");
    home.run("runs --machine another").exits(3);
}

#[test]
fn no_digest_that_stays_confirms_a_guess() {
    let file = format!("pin = {SECRET}\n");
    let digest = hex::encode(Sha256::digest(&file));
    for selector in [format!("--text {SECRET}"), "--record 3".into()] {
        let home = Home::with_keys(&["executor"]);
        let digests = json!({"pin.txt": format!("sha256:{digest}")});
        let command = json!({"kind": "command", "argv": ["cat", "pin.txt"], "digests": digests});
        let result = json!({"kind": "result", "status": "succeeded", "output": file});
        home.record("executor", [line("x", command), line("x", result)]).exits(0);
        assert!(!in_home(&home, &digest).is_empty());
        home.ok(&format!("erase {selector} --reason leak --yes"));
        assert_eq!(in_home(&home, &digest), NOWHERE);
        home.ok("why x").says("cat pin.txt");
    }
}

#[test]
fn only_the_ledger_signs_a_copy_and_only_of_what_is_still_there() {
    let mut world = World::new(2, 1000);
    let index =
        world.add([draft("x", json!({"kind": "command", "argv": ["wombat-2209", SECRET]}))])[0];
    let copy_of = MaskedCopy { index, kind: Kind::Command.into(), ..MaskedCopy::default() };
    let mut forged: Draft = draft("x", json!({"kind": "command", "argv": ["ls"]}));
    forged.header = Header {
        kind: Kind::MaskedCopy.into(),
        masked_copy: Some(Box::new(copy_of)),
        ..forged.header
    };
    for key in [&world.executor, &world.admin] {
        let forged = signed(&mut stream(key), [forged.clone()]);
        assert_has(append(&mut world.writer, &forged).unwrap_err(), "wrong role");
    }

    // A plan that another erasure has overtaken copies nothing.
    let stale = batch(&world, &plan(&world, &Selector::Text(SECRET.into())), "leak");
    let whole = batch(&world, &plan(&world, &Selector::Records(vec![index])), "leak");
    append(&mut world.writer, &whole).and(append(&mut world.writer, &stale)).unwrap();
    world.writer.finish_erasures().unwrap();
    assert_eq!(on_disk(&world.disk, "wombat-2209"), NOWHERE);
    assert!(verify(&world.disk).ok);
}

#[test]
fn a_copy_that_no_erasure_asked_for_fails_verification() {
    let mut world = World::new(3, 1000);
    let mut forged = draft("x", json!({"kind": "command", "argv": ["ls"]}));
    let index = world.add([forged.clone()])[0];
    forged.header.set_kind(Kind::MaskedCopy);
    forged.header.masked_copy = Some(Box::new(MaskedCopy { index, ..MaskedCopy::default() }));
    let log_key = world.writer.history().governance().log_key().clone();
    let secret = log_secret(&*world.disk.shared(), &log_key).unwrap().unwrap();
    append(&mut world.writer, &signed(&mut stream(&secret.into()), [forged])).unwrap();
    assert_eq!(verify(&world.disk).fault.unwrap().rule, Rule::Governance);
}
