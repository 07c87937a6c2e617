//! What an erasure leaves in the files, also across a crash.

use deedbook::{
    fault::Rule,
    proto::{Limits, stream::Draft},
    query::{
        Query, QueryError, Question, Reader, Scope, Snapshot,
        answers::{Story, TouchedRow},
        erasure::{ErasureRow, Selector},
    },
};
use deedbook_store::{Admitted, Disk, History, Writer};
use serde_json::json;

use super::{NOWHERE, SECRET, batch, erase, on_disk, plan, run};
use crate::support::{
    assert_has,
    world::{START, World, append, ask, draft, result, signed, stream, verify, verify_against},
};

/// The secret is in its output, a resource's name and an attachment, all in the run `leaky`.
fn leak(id: impl ToString) -> Draft {
    let resources = json!([{"uri": format!("/home/{SECRET}/notes"), "verb": "update"}]);
    let attachments = json!([{"name": "log", "text": format!("login {SECRET}")}]);
    let fields = json!({"kind": "result", "status": "succeeded", "run": "leaky",
        "output": format!("got {SECRET}"), "resources": resources, "attachments": attachments});
    draft(&id.to_string(), fields)
}

/// With the secret in a packed segment, a raw one, the tail, the journal and a torn write.
fn leaky_world(seed: u64) -> World {
    let mut world = World::new(seed, 1000);
    world.options.journal_bytes = 32 << 10;
    for segment in 0..2 {
        world.add([result(segment), leak(format!("x{segment}")), result(segment + 10)]);
        world.writer.seal().unwrap();
    }
    assert!(world.writer.history().pack_one().unwrap());
    let tail = world.disk.open_to_write(world.disk.names(".content").last().unwrap()).unwrap();
    tail.write_at(0, SECRET.as_bytes()).and_then(|()| tail.sync()).unwrap();
    world.reopen();
    (0..10).for_each(|id| drop(world.add([leak(format!("t{id}"))])));
    world.add([result("last")]);
    let holders = on_disk(&world.disk, SECRET).join(" ");
    for sort in [".packed", ".content", ".index", "journal", ".torn"] {
        assert!(holders.contains(sort), "no {sort} among {holders}");
    }
    world
}

#[test]
fn erased_text_is_in_no_file_and_old_checkpoints_and_proofs_hold() {
    for selector in [run("leaky"), Selector::Text(SECRET.to_uppercase())] {
        let mut world = leaky_world(1);
        let (anchors, logs) = (world.anchors(), world.disk.names(".log"));
        let old_logs: Vec<_> = logs.iter().map(|name| world.disk.bytes(name)).collect();
        let done = erase(&mut world, &selector, "leak").unwrap();
        assert_eq!(done.records, 12);
        // Nothing tells whose run a torn write is of, so it goes only if it is named.
        let torn: Vec<u64> = done.stays.iter().filter_map(|place| place.record).collect();
        assert_eq!(torn.len(), usize::from(done.masked == 0));
        erase(&mut world, &Selector::Records(torn), "leak").unwrap();
        assert_eq!(on_disk(&world.disk, SECRET), NOWHERE);
        assert!(
            logs.iter().zip(old_logs).all(|(name, old)| world.disk.bytes(name).starts_with(&old))
        );
        let verdict = verify_against(&world.disk, &anchors);
        assert!(verdict.ok && verdict.anchored, "{verdict:?}");

        for history in [world.writer.history().clone(), History::open(world.disk.shared()).unwrap()]
        {
            let touched = ask::<TouchedRow>(&history, json!({}));
            let masked = usize::from(done.masked > 0);
            assert_eq!((touched.rows.len(), touched.completeness.damage().len()), (5 + masked, 0));
            let kept = ask::<Story>(&history, json!({"ref": "10"})).rows.remove(0);
            assert_eq!(kept.results[0].output.as_deref(), Some("output of 10"));
        }
        // Indexes are rebuilt from what is left, and stored again.
        let indexes = world.disk.names(".index");
        let stored: Vec<_> = indexes.iter().map(|name| world.disk.bytes(name)).collect();
        indexes.iter().for_each(|name| world.disk.remove(name).unwrap());
        world.reopen();
        assert!(indexes.iter().map(|name| world.disk.bytes(name)).eq(stored));
    }
}

#[test]
fn the_same_bytes_gone_without_the_record_fail_verification() {
    let mut world = leaky_world(2);
    let (before, packed) = (world.disk.copy(), world.disk.names(".packed").remove(0));
    erase(&mut world, &run("leaky"), "leak").unwrap();
    let removed = before.with(&packed, |bytes| *bytes = world.disk.bytes(&packed));
    let fault = verify(&removed).fault.unwrap();
    assert_eq!((fault.index, fault.rule), (3, Rule::Content));
    assert!(verify(&world.disk).ok);
}

#[test]
fn dictionaries_and_hashed_terms_lose_it_too() {
    let mut world = World::new(3, 4096);
    let command = |id: u32| {
        let argv = json!(["curl", format!("https://{SECRET}.example/{}", id * 7919)]);
        draft(&id.to_string(), json!({"kind": "command", "argv": argv, "credential": SECRET}))
    };
    (0..3).for_each(|round| drop(world.add((0..1000).map(|id| command(round * 1000 + id)))));
    world.writer.seal().unwrap();
    world.writer.history().pack_one().unwrap();
    let term = xxhash_rust::xxh3::xxh3_64_with_seed(SECRET.as_bytes(), b'y'.into()).to_be_bytes();
    let packed = world.disk.bytes(&world.disk.names(".packed")[0]);
    assert!(memchr::memmem::find(&packed, SECRET.as_bytes()).is_some(), "not in the dictionary");
    assert_eq!(on_disk(&world.disk, term).len(), 1);
    erase(&mut world, &Selector::Text(SECRET.into()), "leak").unwrap();
    assert_eq!([on_disk(&world.disk, SECRET), on_disk(&world.disk, term)].concat(), NOWHERE);
}

#[test]
fn a_failure_or_a_power_cut_at_every_write_is_resumed() {
    let text = Selector::Text(SECRET.into());
    let of_run = plan(&leaky_world(0), &run("leaky"));
    let torn = of_run.stays.iter().filter_map(|place| place.record);
    let records = Selector::Records(torn.chain(of_run.indexes.clone()).collect());
    for (seed, dies, selector, left) in [
        (1, true, &text, Some("got __erased__".to_owned())),
        (2, true, &records, None),
        (3, false, &records, None),
    ] {
        let (mut hidden_but_stored, mut writes) = (0, 0);
        loop {
            let mut world = leaky_world(seed * 1000 + u64::from(writes));
            let anchors = world.anchors();
            let erasure = batch(&world, &plan(&world, selector), "leak");
            let disk = world.disk.clone();
            disk.state().fails_after = Some(writes);
            disk.state().dies = dies;
            let stored = append(&mut world.writer, &erasure);
            let _ = world.writer.finish_erasures();
            if disk.state().failures == 0 {
                break;
            }
            disk.state().heal();
            if dies {
                disk.state().cut_power();
            }

            let verdict = verify_against(&disk, &anchors);
            assert!(verdict.ok && verdict.anchored, "write {writes}: {verdict:?}");
            let history = History::open(disk.shared()).unwrap();
            let is_on_record = history.governance().has_erasures();
            assert!(is_on_record || stored.is_err());
            let story = ask::<Story>(&history, json!({"ref": "x0"}));
            let output = if is_on_record { left.clone() } else { Some(format!("got {SECRET}")) };
            assert_eq!(story.rows[0].results[0].output, output);
            assert_eq!(story.completeness.damage(), NOWHERE);
            if is_on_record && !on_disk(&disk, SECRET).is_empty() {
                hidden_but_stored += 1;
                assert_eq!(ask::<ErasureRow>(&history, json!({})).rows[0].finished, Some(false));
            }

            world.reopen();
            append(&mut world.writer, &erasure).unwrap();
            world.writer.finish_erasures().unwrap();
            assert!(!History::open(disk.shared()).unwrap().has_unfinished_erasure().unwrap());
            disk.state().cut_power();
            assert_eq!(on_disk(&disk, SECRET), NOWHERE, "write {writes}");
            assert!(verify_against(&disk, &anchors).anchored, "write {writes}");
            writes += 1;
        }
        assert!(writes > 40 && hidden_but_stored > 30, "{writes} writes, {hidden_but_stored}");
    }
}

#[test]
fn a_retry_or_a_late_record_brings_nothing_back() {
    let mut world = World::new(4, 1000);
    let mut producer = stream(&world.executor);
    let made_before = |id| {
        let mut draft = leak(id);
        draft.header.time = START - 1;
        draft
    };
    let [first, racing, late] =
        [0, 1, 2].map(|id| signed(&mut producer, [made_before(id), result(format!("kept{id}"))]));
    let indexes = append(&mut world.writer, &first).unwrap().indexes;
    // Admitted before the erasure, and sequenced after it in the same commit.
    let governance = world.writer.history().governance().clone();
    let group = [batch(&world, &plan(&world, &run("leaky")), "leak"), racing]
        .map(|batch| Admitted::check(batch, &governance, &Limits::default()).unwrap());
    assert!(world.writer.commit(&group).iter().all(Result::is_ok));
    world.writer.finish_erasures().unwrap();

    assert_eq!(append(&mut world.writer, &first).unwrap().indexes, indexes);
    assert_eq!(append(&mut world.writer, &late).unwrap().new_records, 2);
    assert_eq!(on_disk(&world.disk, SECRET), NOWHERE);
    let history = History::open(world.disk.shared()).unwrap();
    assert_eq!(ask::<TouchedRow>(&history, json!({})).rows.len(), 3);
    assert_eq!(
        ask::<Story>(&history, json!({"ref": "2"})).rows[0].results[0].erased[0].parts,
        [0, 1]
    );
    world.writer.seal().unwrap();
    assert!(verify(&world.disk).ok);
    assert_eq!(on_disk(&world.disk, SECRET), NOWHERE);
    Writer::open(world.disk.shared(), world.options.clone()).unwrap();
}

#[test]
fn a_snapshot_from_before_asks_to_be_read_again_and_reports_no_damage() {
    let mut world = leaky_world(5);
    let snapshots = [world.writer.history().clone(), History::open(world.disk.shared()).unwrap()];
    erase(&mut world, &run("leaky"), "leak").unwrap();
    for snapshot in &snapshots {
        let reader = Reader { snapshot, scope: &Scope::All, now: 0 };
        let query: Query = serde_json::from_value(json!({"ref": "x0"})).unwrap();
        assert_eq!(Story::answer(reader, &query).err(), Some(QueryError::Outdated));
        assert_eq!(TouchedRow::answer(reader, &Query::default()).err(), Some(QueryError::Outdated));
    }
}

#[test]
fn an_old_summary_is_not_used_to_read_the_filter_of_a_new_index() {
    let mut world = World::new(8, 1000);
    // Segments with governance are loaded on opening.
    world.writer.seal().unwrap();
    let resources = (0..100).map(|nth| json!({"uri": format!("/{nth}/x"), "verb": "read"}));
    let fields = json!({"kind": "result", "status": "succeeded", "run": "leaky", "resources": resources.collect::<Vec<_>>()});
    world.add((0..400).map(result).chain([draft("wide", fields)]));
    // More segments than a reader keeps open.
    for nth in 0..205 {
        world.writer.seal().unwrap();
        world.add([result(format!("later{nth}"))]);
    }
    // One for each question, as a snapshot reads no filter once it has loaded the index.
    let snapshots = [(); 10].map(|()| History::open(world.disk.shared()).unwrap());
    erase(&mut world, &run("leaky"), "leak").unwrap();
    for (nth, snapshot) in snapshots.iter().enumerate() {
        let reader = Reader { snapshot, scope: &Scope::All, now: 0 };
        let query: Query = serde_json::from_value(json!({"ref": nth.to_string()})).unwrap();
        let error = Story::answer(reader, &query).err();
        assert!(matches!(error, None | Some(QueryError::Outdated)), "{error:?}");
    }
}

#[test]
fn an_erasure_too_large_for_a_header_is_several_records_in_one_batch() {
    let mut world = World::new(6, 2048);
    let small = |id: u32| {
        let text = if id.is_multiple_of(2) { SECRET } else { "harmless" };
        draft("", json!({"kind": "context", "text": text}))
    };
    (0..8).for_each(|_| drop(world.add((0..1000).map(small))));
    let done = erase(&mut world, &Selector::Text(SECRET.into()), "leak").unwrap();
    assert_eq!(done.records, 4000);
    let rows = ask::<ErasureRow>(world.writer.history(), json!({})).rows;
    assert!(rows.len() > 2 && rows.iter().all(|row| row.finished == Some(true)));
    assert_eq!(on_disk(&world.disk, SECRET), NOWHERE);
    assert_eq!(plan(&world, &Selector::Text("harmless".into())).records, 4000);
    assert_eq!(rows.iter().map(|row| row.masked).sum::<u64>(), 4000);
    assert!(verify(&world.disk).ok);
}

#[test]
fn a_text_is_found_in_the_forms_that_recording_gives_it() {
    let text = "pa/ss \"wörd\"\nnext";
    let mut world = World::new(7, 1000);
    let output =
        |text: &str| draft("o", json!({"kind": "result", "status": "failed", "output": text}));
    let escaped = json!(text).to_string();
    let found = world.add([
        output(&text.to_uppercase().replace('\n', "\r\n")),
        output(&escaped),
        output(&json!(escaped).to_string()),
        output(r#"pa\/ss \"w\u00f6rd\"\nnext"#),
        output("pa%2Fss%20%22w%C3%B6rd%22%0Anext"),
        draft("c", json!({"kind": "command", "argv": ["echo", "pa/ss", "\"wörd\"\nnext"]})),
    ]);
    world.add([output("pa/ss word next")]);
    assert_eq!(plan(&world, &Selector::Text(text.into())).indexes, found);

    // Only the index holds this path whole.
    let resources = json!([{"uri": "park/cv.pdf", "verb": "read"}]);
    world.add([draft(
        "p",
        json!({"kind": "result", "status": "failed", "cwd": "/ada", "resources": resources}),
    )]);
    world.writer.seal().unwrap();
    assert_eq!(on_disk(&world.disk, "ada/park").len(), 1);
    erase(&mut world, &Selector::Text("ada/park".into()), "request").unwrap();
    assert_eq!(on_disk(&world.disk, "ada/park"), NOWHERE);
    assert!(plan(&world, &Selector::Text("é\"/ ".repeat(800))).is_empty());
}

#[test]
fn a_text_that_only_a_torn_write_holds_goes_too() {
    let mut world = World::new(8, 1000);
    let tail = world.disk.open_to_write(&world.disk.names(".content")[0]).unwrap();
    tail.write_at(tail.size().unwrap(), format!("evidence {SECRET}").as_bytes()).unwrap();
    world.reopen();
    let name = on_disk(&world.disk, SECRET).remove(0);
    assert!(name.ends_with(".torn"));
    let selector = Selector::Text(SECRET.into());
    let done = erase(&mut world, &selector, "leak").unwrap();
    assert_eq!((done.records, done.torn_writes), (0, 1));
    assert_eq!(on_disk(&world.disk, SECRET), NOWHERE);
    assert!(plan(&world, &selector).is_empty() && verify(&world.disk).ok);
    assert!(done.bodies().unwrap()[0].torn_writes[0].bounds.is_empty(), "they tell its length");

    let put_back = world.disk.copy();
    put_back.shared().put(&name, format!("evidence {SECRET}").as_bytes()).unwrap();
    assert_eq!(verify(&put_back).fault.unwrap().rule, Rule::Content);
}

#[test]
fn damaged_content_beside_erased_content_stops_no_append_and_can_be_erased_too() {
    let mut world = World::new(9, 1000);
    let damaged = world.add([result("damaged"), leak("x")])[0];
    world.writer.seal().unwrap();
    let name = &world.disk.names(".content")[0];
    let at = memchr::memmem::find(&world.disk.bytes(name), b"output of damaged").unwrap();
    let file = world.disk.open_to_write(name).unwrap();
    file.write_at(at as u64, b"X").and_then(|()| file.sync()).unwrap();
    let refusal = erase(&mut world, &run("leaky"), "leak").unwrap_err();
    assert_has(refusal, &format!("record {damaged}"));
    assert!(world.writer.history().faults().is_empty());

    // As after an upgrade, which builds the indexes anew.
    world.disk.remove(&world.disk.names(".index")[0]).unwrap();
    world.reopen();
    world.add([result("next")]);
    erase(&mut world, &Selector::Records(vec![damaged]), "lost").unwrap();
    assert_eq!(on_disk(&world.disk, SECRET), NOWHERE);
    assert!(verify(&world.disk).ok);
}

#[test]
fn a_marker_from_lost_history_halts_the_ledger_and_finishes_no_erasure() {
    let mut world = World::new(10, 1000);
    let marker = world.disk.open_to_write("index/erased").unwrap();
    marker.write_at(0, b"5000 00\n").unwrap();
    world.reopen();
    assert!(world.writer.halted().is_some());
    assert_eq!(world.disk.names("erased"), NOWHERE);
}

#[test]
fn a_damaged_policy_keeps_no_erased_content_in_its_segment() {
    let mut world = World::new(11, 1000);
    for text in ["# superseded", ""] {
        let policy = signed(&mut stream(&world.admin), [deedbook::ops::policy::draft(text)]);
        append(&mut world.writer, &policy).unwrap();
    }
    world.add([leak("x")]);
    world.writer.seal().unwrap();
    let name = &world.disk.names(".content")[0];
    let at = memchr::memmem::find(&world.disk.bytes(name), b"superseded").unwrap();
    let file = world.disk.open_to_write(name).unwrap();
    file.write_at(at as u64, b"X").and_then(|()| file.sync()).unwrap();
    erase(&mut world, &run("leaky"), "leak").unwrap();
    assert_eq!(on_disk(&world.disk, SECRET), NOWHERE);
    assert!(!verify(&world.disk).ok);
}
