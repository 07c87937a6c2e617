//! What the store must do on every back end. [`conformance!`] makes each of these a test.

use std::{io::ErrorKind::NotFound, sync::atomic::Ordering::SeqCst};

use deedbook::{
    keys::Identity,
    proto::{
        Limits, tree,
        v1::{Enrolment, Revocation, Role, governance::Body},
    },
    query::{
        Snapshot,
        answers::{ActionRow, Story, WhoRow},
    },
};
use deedbook_store::{Admitted, Disk, History};
use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde_json::json;

use super::{
    assert_has,
    world::{Medium, START, World, append, ask, draft, result, signed, stream, verify},
};

const HOUR: i64 = 3_600_000_000;

macro_rules! conformance {
    ($module:ident: $medium:ty) => {
        mod $module {
            $crate::support::conformance::conformance!($medium => files_hold_what_was_written_and_nothing_else,
                a_retry_gets_its_first_indexes_however_it_is_cut,
                twins_in_one_commit_are_stored_once_and_a_fork_twice,
                clocks_that_jump_lose_no_row_and_leave_nothing_wrong,
                answers_are_alike_from_the_tail_from_sealed_segments_and_from_packed_ones,
                proofs_from_stored_tiles_equal_those_from_all_leaves);
        }
    };
    ($medium:ty => $($test:ident),*) => {
        $(
            #[test]
            fn $test() {
                $crate::support::conformance::$test::<$medium>();
            }
        )*
    };
}
pub(crate) use conformance;

pub fn files_hold_what_was_written_and_nothing_else<D: Medium>() {
    let (medium, mut random) = (D::fresh(), SmallRng::seed_from_u64(1));
    let (disk, mut model) = (medium.shared(), Vec::<u8>::new());
    let read = |disk: &dyn Disk, name: &str, offset: usize| {
        let (file, mut bytes) = (disk.open(name).unwrap(), vec![9; 1 << 20]);
        let length = file.read_at(offset as u64, &mut bytes).unwrap();
        bytes[..length].to_vec()
    };
    let file = disk.open_to_write("aside/a").unwrap();
    for _ in 0..24 {
        let bytes: Vec<u8> = (0..random.random_range(1..9000)).map(|_| random.random()).collect();
        let anywhere = random.random_range(0..model.len() + 100);
        let offset = if random.random() { model.len() } else { anywhere };
        if random.random_ratio(1, 5) {
            model.resize(anywhere, 0);
            file.truncate(anywhere as u64).unwrap();
        } else {
            model.resize(model.len().max(offset + bytes.len()), 0);
            model[offset..offset + bytes.len()].copy_from_slice(&bytes);
            file.write_at(offset as u64, &bytes).unwrap();
        }
        file.sync().unwrap();
        let rest = model.get(anywhere..).unwrap_or_default();
        assert!(read(&*disk, "aside/a", anywhere) == rest);
        assert!(read(&*medium.reader(), "aside/a", 0) == model);
    }
    disk.open_to_write("aside/b").unwrap().write_at(0, b"replaced").unwrap();
    disk.rename("aside/a", "aside/b").unwrap();
    disk.sync_folder("aside").unwrap();
    let reader = medium.reader();
    assert_eq!(reader.list("aside").unwrap(), ["b"]);
    assert!(reader.open("aside/b").unwrap().map().unwrap() == model);
    assert_eq!(reader.size_of("aside/a").unwrap_err().kind(), NotFound);
    assert_eq!(disk.remove("aside/a").unwrap_err().kind(), NotFound);
    disk.remove("aside/b").unwrap();
    disk.sync_folder("aside").unwrap();
    assert!(["aside", "none"].iter().all(|it| medium.reader().list(it).unwrap().is_empty()));
}

pub fn a_retry_gets_its_first_indexes_however_it_is_cut<D: Medium>() {
    let mut world = World::on(D::fresh(), 3);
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

pub fn twins_in_one_commit_are_stored_once_and_a_fork_twice<D: Medium>() {
    let mut world = World::on(D::fresh(), 100);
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

pub fn clocks_that_jump_lose_no_row_and_leave_nothing_wrong<D: Medium>() {
    let mut world = World::on(D::fresh(), 30);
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
    let by_time = (45..90).chain(0..45).chain(90..100).map(|nth| nth.to_string());
    assert_eq!((ids, cursor), (by_time.collect(), None));
    let window = json!({"since": "2027-01-15T07:00:00Z", "until": "2027-01-15T08:00:00Z"});
    assert_eq!(ask::<ActionRow>(world.writer.history(), window).rows.len(), 45);
    assert!(ask::<Story>(world.writer.history(), json!({"ref": "2"})).rows[0].commands[0].late);
    assert!(verify(&world.disk).ok);
}

pub fn answers_are_alike_from_the_tail_from_sealed_segments_and_from_packed_ones<D: Medium>() {
    let answers = |segment_records| {
        let mut world = World::on(D::fresh(), segment_records);
        for nth in 0..40 {
            let resources = json!([{"uri": format!("/srv/{}/{}", ["app", "apple", "app-2"][nth % 3], "n".repeat(nth * 9 + 1)), "verb": "read"}]);
            world.add([draft(&nth.to_string(), json!({"kind": "result", "status": "failed", "output": "o".repeat(nth * 300), "resources": resources}))]);
        }
        while world.writer.history().pack_one().unwrap() {}
        let history = History::open(world.disk.reader()).unwrap();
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

pub fn proofs_from_stored_tiles_equal_those_from_all_leaves<D: Medium>() {
    let mut world = World::on(D::fresh(), 300);
    (0..11).for_each(|commit| drop(world.add((0..97).map(|nth| result(commit * 97 + nth)))));
    let history = History::open(world.disk.reader()).unwrap();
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
