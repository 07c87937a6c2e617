//! Order, duplicates, clocks and recovery, on the store alone.

use std::sync::atomic::Ordering::SeqCst;

use deedbook::{
    ErrorKind,
    keys::Identity,
    proto::{
        Limits, tree,
        v1::{Enrolment, Kind, Revocation, Role, governance::Body},
    },
    query::{
        Snapshot,
        answers::{ActionRow, Story, WhoRow},
    },
    store::{Admitted, Disk, History, Writer},
};
use serde_json::json;

use crate::support::{
    assert_has,
    world::{
        START, World, all_records, append, ask, draft, result, signed, stream, verify,
        verify_against,
    },
};

const HOUR: i64 = 3_600_000_000;

#[test]
fn a_retry_gets_its_first_indexes_however_it_is_cut() {
    let mut world = World::new(0, 3);
    let (mut whole, salt) = (stream(&world.executor), || [7; 16]);
    let mut in_halves = whole.clone();
    (0..4).for_each(|nth| drop(whole.push(result(nth), salt)));
    let halves = [0..2, 2..4].map(|half| {
        half.for_each(|nth| drop(in_halves.push(result(nth), salt)));
        in_halves.sign().remove(0)
    });
    assert_eq!(append(&mut world.writer, &halves[1]).unwrap().indexes, [2, 3]);
    world.add([result("between")]);
    world.reopen();
    let stored = append(&mut world.writer, &whole.sign()[0]).unwrap();
    assert_eq!((stored.indexes, stored.new_records), (vec![5, 6, 2, 3], 2));
    world.govern(Body::Revocation(Revocation { key: world.executor.id().to_bytes() })).unwrap();
    assert_eq!(append(&mut world.writer, &halves[0]).unwrap().indexes, [5, 6]);
    assert_has(
        append(&mut world.writer, &signed(&mut whole, [result("new")])).unwrap_err(),
        "revoked",
    );
    assert!(verify(&world.disk).ok);
}

#[test]
fn twins_in_one_commit_are_stored_once_and_a_fork_twice() {
    let mut world = World::new(0, 100);
    let mut original = stream(&world.executor);
    let mut restored = original.clone();
    let (batch, fork) =
        (signed(&mut original, [result("x")]), signed(&mut restored, [result("y")]));
    let governance = world.writer.history().governance();
    let group = [&batch, &fork, &batch]
        .map(|batch| Admitted::check(batch.clone(), governance, &Limits::default()).unwrap());
    let indexes: Vec<u64> = world
        .writer
        .commit(&group)
        .into_iter()
        .flat_map(|stored| stored.unwrap().indexes)
        .collect();
    assert_eq!(indexes, [2, 3, 2]);
    assert!(verify(&world.disk).ok);
}

#[test]
fn the_last_commit_may_be_cut_at_any_byte() {
    let mut world = World::new(0, 100);
    world.add([result("kept")]);
    let (held, before) = (world.anchors(), world.disk.copy());
    let batch = signed(&mut stream(&world.executor), [result("cut"), result("too")]);
    append(&mut world.writer, &batch).unwrap();
    let [log, content] = [".log", ".content"].map(|suffix| world.disk.names(suffix).remove(0));
    // A short content file goes with a commit that was never synced, and so has no checkpoint.
    let unsigned = world.disk.with(&log, |log| log.truncate(log.len() - 121));
    for (disk, name) in [(&world.disk, &log), (&unsigned, &content)] {
        for length in before.bytes(name).len()..disk.bytes(name).len() {
            let cut = disk.with(name, |bytes| bytes.truncate(length));
            let mut writer = Writer::open(cut.shared(), world.options.clone()).unwrap();
            append(&mut writer, &batch).unwrap();
            let actions = ask::<ActionRow>(writer.history(), json!({})).rows;
            assert!(actions.iter().map(|row| &row.action).eq(["kept", "cut", "too"]));
            let recoveries = all_records(writer.history())
                .into_iter()
                .filter(|record| record.header.kind() == Kind::Recovery);
            assert_eq!(recoveries.count(), cut.names(".torn").len());
            assert_eq!(writer.history().size(), 5 + cut.names(".torn").len() as u64);
            assert!(verify_against(&cut, &held).anchored, "{name} cut to {length}");
        }
    }
}

#[test]
fn a_failed_writer_never_writes_again() {
    let mut world = World::new(0, 100);
    let batch = signed(&mut stream(&world.executor), [result("x")]);
    // The two writes pass, and the first sync fails.
    world.disk.state().fails_after = Some(2);
    for _ in 0..2 {
        assert_eq!(append(&mut world.writer, &batch).unwrap_err().kind(), ErrorKind::Unavailable);
    }
    assert_eq!((world.writer.history().size(), world.disk.state().failures), (2, 1));
}

#[test]
fn a_ledger_whose_last_segment_is_gone_takes_no_more() {
    let mut world = World::new(0, 3);
    (0..2).for_each(|nth| drop(world.add([result(nth)])));
    assert!(world.writer.history().pack_one().unwrap());
    world.disk.remove("segments/00000000000000000003.log").unwrap();
    assert_has(
        Writer::open(world.disk.shared(), world.options.clone()).err().unwrap(),
        "record 3 is missing",
    );
}

#[test]
fn clocks_that_jump_change_no_order_and_leave_nothing_wrong() {
    let mut world = World::new(0, 30);
    let key = Identity::generate(world.admin.ledger, "short");
    let enrolment =
        Enrolment { expires: START + HOUR, grace_seconds: 3600, ..key.enrolment(Role::Executor) };
    world.govern(Body::Enrolment(enrolment)).unwrap();
    let (mut own, mut ids) = (stream(&key), Vec::new());
    for nth in 0..100 {
        let time =
            ["2027-01-15T08:00:00Z", "2027-01-15T07:00:00Z", "2037-01-15T08:00:00Z"][nth / 45];
        let batch = signed(
            &mut own,
            [draft(&nth.to_string(), json!({"kind": "command", "argv": ["x"], "time": time}))],
        );
        world.clock.store(START + 87_600 * HOUR, SeqCst);
        assert_has(append(&mut world.writer, &batch).unwrap_err(), "expired");
        world.clock.store(START + [0, -HOUR, HOUR * 3 / 2][nth % 3], SeqCst);
        assert_eq!(append(&mut world.writer, &batch).unwrap().late, nth % 3 == 2);
    }
    let mut cursor = None;
    for _ in 0..15 {
        let page = ask::<ActionRow>(world.writer.history(), json!({"limit": 7, "cursor": cursor}));
        ids.extend(page.rows.into_iter().map(|row| row.action));
        cursor = page.next;
    }
    assert!(cursor.is_none() && ids.into_iter().eq((0..100).map(|nth| nth.to_string())));
    let window = json!({"since": "2027-01-15T07:00:00Z", "until": "2027-01-15T08:00:00Z"});
    assert_eq!(ask::<ActionRow>(world.writer.history(), window).rows.len(), 45);
    assert!(ask::<Story>(world.writer.history(), json!({"ref": "2"})).rows[0].commands[0].late);
    assert!(verify(&world.disk).ok);
}

#[test]
fn answers_are_alike_from_the_tail_from_sealed_segments_and_from_packed_ones() {
    let answers = |segment_records| {
        let mut world = World::new(0, segment_records);
        for nth in 0..40 {
            let resources = json!([{"uri": format!("/srv/{}/{}", ["app", "apple", "app-2"][nth % 3], "n".repeat(nth * 9 + 1)), "verb": "read"}]);
            world.add([draft(&nth.to_string(), json!({"kind": "result", "status": "failed", "output": "o".repeat(nth * 300), "resources": resources}))]);
        }
        while world.writer.history().pack_one().unwrap() {}
        let history = History::open(world.disk.shared()).unwrap();
        let long = format!("/srv/app/{}", "n".repeat(39 * 9 + 1));
        let below = ["/", "/srv/app", "/srv/ap", &long]
            .map(|resource| ask::<WhoRow>(&history, json!({"resource": resource})).rows);
        assert_eq!(below.each_ref().map(Vec::len), [40, 14, 0, 1]);
        (
            below,
            (0..40)
                .map(|nth| ask::<Story>(&history, json!({"ref": nth.to_string()})).rows)
                .collect::<Vec<_>>(),
        )
    };
    assert_eq!(answers(1000), answers(7));
}

#[test]
fn proofs_from_stored_tiles_equal_those_from_all_leaves() {
    let mut world = World::new(0, 300);
    (0..11).for_each(|commit| drop(world.add((0..97).map(|nth| result(commit * 97 + nth)))));
    let history = History::open(world.disk.shared()).unwrap();
    let leaves: Vec<_> =
        history.leaves(0..history.size()).unwrap().iter().map(|leaf| leaf.tree_hash()).collect();
    assert_eq!(tree::root_of(&leaves), history.checkpoint().unwrap().claim().root);
    for (old, new) in
        [(1, 1), (2, 255), (256, 257), (255, 512), (390, 1024), (1024, 1069), (1068, 1069)]
    {
        assert_eq!(
            Ok(history.prove_consistency(old, new).unwrap()),
            tree::prove_consistency(&leaves[..], old, new)
        );
        assert_eq!(
            Ok(history.prove_inclusion(old - 1, new).unwrap()),
            tree::prove_inclusion(&leaves[..], old - 1, new)
        );
    }
}
