//! Changing a ledger's files, carelessly and with care.

use deedbook::{
    ErrorKind,
    fault::Rule,
    proto::v1::{ErasedParts, Erasure, governance::Body},
    query::{
        ContentState,
        answers::{ActionRow, Story},
    },
};
use deedbook_store::{Disk, History, Writer};
use serde_json::{Value, json};

use crate::support::{
    assert_has,
    faulty_disk::FaultyDisk,
    frames::{self, BATCH_HEAD_BYTES, COMMIT_HEAD_BYTES, Frame},
    world::{World, append, ask, result, signed, stream, verify, verify_against},
};

const FIRST_LOG: &str = "segments/00000000000000000000.log";
const FIRST_CONTENT: &str = "segments/00000000000000000000.content";

/// Records 2 to 10, in three commits of three.
fn small(segment_records: usize) -> World {
    let mut world = World::new(0, segment_records);
    (0..3).for_each(|commit| drop(world.add((0..3).map(|nth| result(2 + commit * 3 + nth)))));
    world
}

fn stories(disk: &FaultyDisk) -> Vec<Value> {
    let history = History::open(disk.shared()).unwrap();
    (2..11).map(|id| json!(ask::<Story>(&history, json!({"ref": id.to_string()})))).collect()
}

fn reframed(world: &World, change: impl FnOnce(&mut Vec<Frame>)) -> FaultyDisk {
    world.disk.with(FIRST_LOG, |log| {
        let mut frames = frames::split(log);
        change(&mut frames);
        *log = frames::join(&frames);
    })
}

#[track_caller]
fn fault_of(disk: &FaultyDisk) -> (u64, Rule) {
    let fault = verify(disk).fault.expect("the change passed");
    (fault.index, fault.rule)
}

#[test]
fn no_flipped_byte_passes_with_other_evidence() {
    let world = small(3);
    assert!(world.writer.history().pack_one().unwrap());
    let before = stories(&world.disk);
    let names = [".log", ".content", ".packed"].map(|suffix| world.disk.names(suffix));
    assert_eq!(names.each_ref().map(Vec::len), [3, 2, 1]);
    for name in names.concat() {
        for at in 0..world.disk.bytes(&name).len() {
            let changed = world.disk.with(&name, |bytes| bytes[at] ^= 1 << (at % 8));
            // A few bits of a zstd frame have no effect on what it holds.
            if verify(&changed).ok {
                assert!(name.ends_with(".packed") && stories(&changed) == before, "{name} at {at}");
            }
        }
    }
}

#[test]
fn no_changed_byte_passes_with_its_checksums_mended() {
    let world = small(100);
    assert!(verify(&reframed(&world, |_| ())).ok);
    let originals = frames::split(&world.disk.bytes(FIRST_LOG));
    // The commit of records 5 to 7, and its checkpoint. The content's checksum is no evidence.
    for (number, at) in [6, 7]
        .into_iter()
        .flat_map(|number| (0..originals[number].body.len()).map(move |at| (number, at)))
    {
        if number == 6 && (COMMIT_HEAD_BYTES - 8..COMMIT_HEAD_BYTES).contains(&at) {
            continue;
        }
        let slots = originals[6].slots();
        if number == 6 && slots.iter().any(|slot| (slot.end - 4..slot.end).contains(&at)) {
            continue;
        }
        let changed = reframed(&world, |frames| {
            frames[number].body[at] ^= 1;
            frames[6].mend_slots(&slots);
        });
        let (index, rule) = fault_of(&changed);
        assert!(
            (5..=7).contains(&index) || at < 8,
            "frame {number}, byte {at}: record {index}, {rule:?}"
        );
    }
}

#[test]
fn a_change_is_blamed_on_its_record() {
    let world = small(100);
    let find = |name, text: &[u8]| {
        world.disk.bytes(name).windows(text.len()).position(|window| window == text).unwrap()
    };
    let in_header = find(FIRST_LOG, b"\x42\x016") + 2;
    assert_eq!(
        fault_of(&world.disk.with(FIRST_LOG, |log| log[in_header] = b'9')),
        (6, Rule::Checksum)
    );
    let in_content = find(FIRST_CONTENT, b"output of 9");
    assert_eq!(
        fault_of(&world.disk.with(FIRST_CONTENT, |content| content[in_content] = b'O')),
        (9, Rule::Content)
    );
    let signature = COMMIT_HEAD_BYTES + BATCH_HEAD_BYTES - 10;
    assert_eq!(
        fault_of(&reframed(&world, |frames| frames[6].body[signature] ^= 1)),
        (5, Rule::Signature)
    );
    assert_eq!(
        fault_of(&reframed(&world, |frames| frames[6].body[COMMIT_HEAD_BYTES] = 2)),
        (5, Rule::Key)
    );
    assert_eq!(
        fault_of(&reframed(&world, |frames| frames[7].body[60] ^= 1)),
        (5, Rule::Checkpoint)
    );
}

#[test]
fn dropped_and_swapped_records_fail() {
    let world = small(100);
    assert_eq!(fault_of(&reframed(&world, |frames| drop(frames.drain(6..8)))), (5, Rule::Order));
    assert_eq!(fault_of(&reframed(&world, |frames| frames[4..8].rotate_left(2))), (2, Rule::Order));
    let swapped = reframed(&world, |frames| {
        let slots = frames[6].slots();
        frames[6].body[slots[0].start..slots[1].end].rotate_left(slots[0].len());
        let moved = frames[6].slots();
        frames[6].mend_slots(&moved);
    });
    assert_eq!(fault_of(&swapped), (5, Rule::Signature));
    let passed_off_as_duplicate = reframed(&world, |frames| {
        let last = frames[8].slots()[2].clone();
        let header = deedbook::proto::hash::header(&frames[8].body[last.start + 1..last.end - 6]);
        frames[8].body.splice(last, [0].into_iter().chain(header));
    });
    assert_eq!(fault_of(&passed_off_as_duplicate), (8, Rule::Order));

    let world = small(3);
    world.disk.remove("segments/00000000000000000005.log").unwrap();
    assert_eq!(fault_of(&world.disk), (5, Rule::Order));
}

#[test]
fn a_cut_off_end_fails_against_a_held_checkpoint_and_is_unanchored_without() {
    let world = small(100);
    let whole = verify_against(&world.disk, &world.anchors());
    assert!(whole.ok && whole.anchored && whole.notes.is_empty());
    for kept_frames in [8, 2] {
        let cut = reframed(&world, |frames| frames.truncate(kept_frames));
        assert_eq!(verify_against(&cut, &world.anchors()).fault.unwrap().rule, Rule::Anchor);
        let alone = verify(&cut);
        assert!(alone.ok && !alone.anchored);
        assert_has(alone.notes.last().unwrap(), "unanchored");
    }
    assert!(!verify(&reframed(&world, Vec::clear)).ok);
    assert!(!verify_against(&small(100).disk, &world.anchors()).ok);
}

#[test]
fn a_rewritten_history_under_the_real_keys_fails_against_a_held_checkpoint() {
    let mut world = small(100);
    let (before, _) = (world.disk.copy(), world.add([result("incriminating")]));
    let held = world.anchors();
    world.disk = before;
    world.reopen();
    world.add([result("harmless"), result("more")]);
    assert!(verify(&world.disk).ok);
    assert_eq!(verify_against(&world.disk, &held).fault.unwrap().rule, Rule::Anchor);
}

#[test]
fn a_record_stored_twice_fails() {
    let mut world = World::new(0, 1);
    let batch = signed(&mut stream(&world.executor), [result("once")]);
    append(&mut world.writer, &batch).unwrap();
    world.add([result("other")]);
    // An emptied filter, with its checksum mended, hides the first copy from the writer.
    let name = "index/00000000000000000002.index";
    world.disk = world.disk.with(name, |index| {
        let (bits, check) = index[2560..2560 + 64].split_at_mut(60);
        bits.fill(0);
        check.copy_from_slice(&(xxhash_rust::xxh3::xxh3_64(bits) as u32).to_be_bytes());
    });
    world.reopen();
    assert_eq!(append(&mut world.writer, &batch).unwrap().indexes, [4]);
    assert_eq!(fault_of(&world.disk), (2, Rule::Index));
    world.disk.remove(name).unwrap();
    assert_eq!(fault_of(&world.disk), (4, Rule::Duplicate));
}

#[test]
fn a_changed_index_changes_no_answer_and_is_reported() {
    let world = small(3);
    let (before, name) = (stories(&world.disk), "index/00000000000000000005.index");
    let mut blamed = std::collections::BTreeSet::new();
    for at in (0..200).step_by(7).chain(2552..world.disk.bytes(name).len()) {
        let changed = world.disk.with(name, |index| index[at] ^= 4);
        let (index, rule) = fault_of(&changed);
        assert_eq!(rule, Rule::Index);
        blamed.insert(index);
        assert!(at % 5 != 0 || stories(&changed) == before, "byte {at}");
    }
    assert!(blamed.into_iter().eq(5..8));
    world.disk.names(".index").iter().for_each(|name| world.disk.remove(name).unwrap());
    assert!(verify(&world.disk).ok && stories(&world.disk) == before);
}

#[test]
fn content_may_go_only_with_an_erasure_record() {
    let mut world = small(100);
    let blank_last = |disk: &FaultyDisk| {
        disk.with(FIRST_CONTENT, |content| {
            content.iter_mut().rev().take(20).for_each(|byte| *byte = 0)
        })
    };
    let told = |disk: &FaultyDisk| {
        ask::<Story>(&History::open(disk.shared()).unwrap(), json!({"ref": "10"}))
    };
    let removed = blank_last(&world.disk);
    assert_eq!(fault_of(&removed), (10, Rule::Content));
    assert_eq!(told(&removed).rows[0].results[0].content, ContentState::Missing);
    assert!(!told(&removed).completeness.damage().is_empty());

    let parts = vec![ErasedParts { index: 10, ..ErasedParts::default() }];
    // Past the minimum retention, so that it needs no reason, and adds no content.
    world.clock.fetch_add(200 * 86_400_000_000, std::sync::atomic::Ordering::SeqCst);
    world.govern(Body::Erasure(Erasure { parts, ..Erasure::default() })).unwrap();
    let erased = blank_last(&world.disk);
    assert!(verify_against(&erased, &world.anchors()).anchored);
    assert_eq!(told(&erased).rows[0].results[0].content, ContentState::Erased);
    assert!(told(&erased).completeness.damage().is_empty());
}

#[test]
fn damage_stops_appends_and_reads_go_on_and_say_so() {
    let world = small(100);
    let at = frames::join(&frames::split(&world.disk.bytes(FIRST_LOG))[..6]).len();
    let damaged = world.disk.with(FIRST_LOG, |log| log[at + 300] ^= 1);
    let error = Writer::open(damaged.shared(), world.options.clone()).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Damaged);
    assert_has(&error, &format!("at byte {at} of {FIRST_LOG}"));
    let answer = ask::<ActionRow>(&History::open(damaged.shared()).unwrap(), json!({}));
    assert!(answer.rows.iter().map(|row| row.index).eq([2, 3, 4, 8, 9, 10]));
    assert_has(&answer.completeness.damage()[0], "record 5");
}
