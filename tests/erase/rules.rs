//! What the ledger itself refuses, whatever made the erasure record.

use std::sync::atomic::Ordering::SeqCst;

use deedbook::{
    ErrorKind, Result,
    proto::{
        Limits,
        stream::Draft,
        v1::{ErasedParts, ErasedRun, Erasure, Hold, Retention, governance::Body},
    },
    query::{Snapshot, erasure::Selector},
};
use deedbook_store::{Admitted, Stored};
use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde_json::json;

use super::{NOWHERE, erase, on_disk};
use crate::support::{
    assert_has,
    cast::DAY,
    world::{World, all_records, append, draft, result, signed, stream, verify},
};

fn range(index: u64, following: u64) -> Erasure {
    Erasure {
        parts: vec![ErasedParts { index, following, parts: Vec::new() }],
        ..Erasure::default()
    }
}

fn whole_run() -> Erasure {
    Erasure {
        runs: vec![ErasedRun { agent: "a".into(), run: "r".into(), until: 1 }],
        ..Erasure::default()
    }
}

fn send(world: &mut World, erasure: Erasure, reason: &str) -> Result<Stored> {
    let draft = Draft::governance(Body::Erasure(erasure), reason);
    append(&mut world.writer, &signed(&mut stream(&world.admin), [draft]))
}

fn hold(agent: &str, run: &str, held: bool) -> Body {
    Body::Hold(Hold { name: "case".into(), agent: agent.into(), run: run.into(), held })
}

#[test]
fn a_hold_blocks_every_form_of_erasure_until_it_is_released() {
    for (agent, run) in [("", ""), ("a", ""), ("", "r"), ("a", "r")] {
        let mut world = World::new(1, 1000);
        world.add([result(2)]);
        world.govern(hold(agent, run, true)).unwrap();
        assert_has(world.govern(hold("b", "", true)).unwrap_err(), "in force already");
        for erasure in [range(2, 0), range(0, 3), whole_run()] {
            let error = send(&mut world, erasure, "urgent").unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Forbidden);
            assert_has(error, "the hold `case`");
        }
        world.govern(hold("", "", false)).unwrap();
        assert_has(world.govern(hold("", "", false)).unwrap_err(), "no hold named");
        world.govern(hold("a", "other", true)).unwrap();
        send(&mut world, range(2, 0), "urgent")
            .and(send(&mut world, whole_run(), "urgent"))
            .unwrap();
        assert!(verify(&world.disk).ok);
    }
}

#[test]
fn a_hold_wins_against_an_erasure_behind_it_in_the_same_commit() {
    let mut world = World::new(2, 1000);
    world.add([result(2)]);
    let group = [hold("a", "", true), Body::Erasure(range(2, 0))].map(|body| {
        let batch = signed(&mut stream(&world.admin), [Draft::governance(body, "why")]);
        Admitted::check(batch, world.writer.history().governance(), &Limits::default()).unwrap()
    });
    assert!(world.writer.commit(&group).iter().map(Result::is_ok).eq([true, false]));
}

#[test]
fn only_a_stated_reason_overrides_the_minimum_which_goes_by_ledger_time() {
    let mut world = World::new(3, 1000);
    let backdated = json!({"kind": "context", "text": "old", "time": "2001-01-01T00:00:00Z"});
    world.add([draft("", backdated), result(3)]);
    world.clock.fetch_add(183 * DAY - 1, SeqCst);
    assert_has(send(&mut world, range(2, 0), "").unwrap_err(), "minimum retention of 183 days");
    assert_has(send(&mut world, range(2, 0), " \n").unwrap_err(), "blank");
    send(&mut world, range(3, 0), "a court order").unwrap();
    world.clock.fetch_add(1, SeqCst);
    send(&mut world, range(2, 0), "").unwrap();
    assert_has(send(&mut world, whole_run(), "").unwrap_err(), "needs a reason");
    for later in [range(6, 0), range(2, 4), range(2, u64::MAX), range(u64::MAX, 0)] {
        assert_has(send(&mut world, later, "why").unwrap_err(), "from before itself");
    }
    let by_producer = [Draft::governance(Body::Erasure(range(2, 0)), "why")];
    let by_producer = signed(&mut stream(&world.executor), by_producer);
    assert_has(append(&mut world.writer, &by_producer).unwrap_err(), "wrong role");
    assert!(verify(&world.disk).ok);
}

#[test]
fn the_maximum_takes_what_is_old_and_not_held() {
    let mut world = World::new(4, 1000);
    let days =
        |minimum_days, most| Body::Retention(Retention { minimum_days, maximum_days: Some(most) });
    assert_has(world.govern(days(30, 29)).unwrap_err(), "below the minimum");
    world.govern(days(10, 30)).and(world.govern(hold("", "held", true))).unwrap();
    let held = draft("", json!({"kind": "context", "run": "held", "text": "evidence"}));
    let bare = draft("old", json!({"kind": "validation", "name": "tests", "result": "pass"}));
    world.add([result("old"), bare, result("old2"), held, result("old3")]);
    world.clock.fetch_add(DAY, SeqCst);
    world.add([result("new")]);
    world.clock.fetch_add(29 * DAY, SeqCst);
    let done = erase(&mut world, &Selector::ExpiredByClock, "").unwrap();
    assert_eq!((done.records, done.held), (3, 1));
    let ranges = done.bodies().unwrap().remove(0).parts;
    assert!(ranges.iter().map(|it| (it.index, it.following)).eq([(4, 2), (8, 0)]));
    assert_eq!(on_disk(&world.disk, "output of old"), NOWHERE);
    assert!(["output of new", "evidence"].iter().all(|text| on_disk(&world.disk, text).len() == 1));
    assert!(erase(&mut world, &Selector::ExpiredByClock, "").unwrap().is_empty());
}

#[test]
fn overlapping_ranges_erase_their_union_and_the_first_gets_the_credit() {
    for seed in 0..8 {
        let (mut world, mut random) = (World::new(seed, 16), SmallRng::seed_from_u64(seed));
        (0..4).for_each(|round| {
            drop(world.add((0..10).map(|id| result(format!("<{}>", 2 + round * 10 + id)))))
        });
        let mut first = [None; 42];
        for _ in 0..6 {
            let (index, following) = (random.random_range(0..36), random.random_range(0..7));
            let at = send(&mut world, range(index, following), "why").unwrap().indexes[0];
            (index.max(2)..=index + following)
                .for_each(|it| _ = first[it as usize].get_or_insert(at));
            if random.random() {
                world.writer.finish_erasures().unwrap();
            }
        }
        world.writer.finish_erasures().unwrap();
        let history = world.writer.history();
        for (record, first) in all_records(history).iter().zip(first).skip(2) {
            assert_eq!(history.governance().erased_by(record.index, &record.header, 0), first);
            assert_eq!(
                on_disk(&world.disk, format!("of <{}>", record.index)).is_empty(),
                first.is_some()
            );
        }
        assert!(verify(&world.disk).ok);
    }
}
