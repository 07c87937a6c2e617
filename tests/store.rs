//! Recovery, on the store alone and a disk that fails.

use deedbook::{
    ErrorKind,
    keys::Identity,
    proto::{
        Limits,
        stream::Draft,
        v1::{Kind, Role, Succession, SuccessionCause, governance::Body},
    },
    query::{Snapshot, answers::ActionRow},
};
use deedbook_store::{Admitted, Disk, Halt, Writer};
use serde_json::json;

use crate::support::world::{
    World, all_records, append, ask, result, signed, stream, verify_against,
};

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
fn records_that_follow_a_succession_on_an_unsigned_tail_start_a_segment_if_it_is_full() {
    let mut world = World::new(1, 3);
    let last = world.writer.history().checkpoint().unwrap().claim().clone();
    world.add([result("unsigned")]);
    world.writer.halt(Halt::Backup).unwrap();
    let log = world.disk.open_to_write(&world.disk.names(".log")[0]).unwrap();
    log.truncate(log.size().unwrap() - 1).and_then(|()| log.sync()).unwrap();
    let (key, home) =
        (Identity::generate(world.admin.ledger, "ledger"), tempfile::tempdir().unwrap());
    key.save(&home.path().join("key")).unwrap();
    let file = world.disk.open_to_write(&format!("keys/log-{}.key", key.id())).unwrap();
    file.write_at(0, &std::fs::read(home.path().join("key")).unwrap()).unwrap();
    world.reopen();
    let succession = Body::Succession(Succession {
        cause: SuccessionCause::HistoryLost.into(),
        checkpoint_size: last.size,
        checkpoint_root: last.root.to_vec().into(),
        origin: format!("{}/next", last.origin),
        log_key: key.enrolment(Role::Ledger).public_key,
        ..Succession::default()
    });
    let batches = [
        signed(&mut stream(&world.admin), [Draft::governance(succession, "")]),
        signed(&mut stream(&world.executor), [result("next")]),
    ];
    let governance = world.writer.history().governance().clone();
    let admitted =
        batches.map(|batch| Admitted::check(batch, &governance, &Limits::default()).unwrap());
    world.writer.commit(&admitted).into_iter().for_each(|stored| drop(stored.unwrap()));
    assert_eq!(world.disk.names(".log").len(), 2);
}
