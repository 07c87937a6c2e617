//! Recording in spite of damage in a sealed segment.

use deedbook_proto::{error::ErrorKind, v1::Revocation};

use super::*;

#[test]
fn a_flip_anywhere_in_an_old_log_stops_neither_records_nor_proofs() {
    let sample = Sample::new();
    let name = segment_file(10, "log");
    let sound = fs::read(sample.path(&name)).unwrap();
    let old = sample.history().checkpoint_at(14).unwrap();
    for offset in (0..sound.len()).step_by(29) {
        sample.edit(&name, |log| {
            log.clone_from(&sound);
            log[offset] ^= 4;
        });
        sample.add().unwrap();
        let history = sample.history();
        let proof = history.prove_consistency(14, history.size()).unwrap();
        assert!(history.checkpoint().unwrap().claim().extends(old.claim(), &proof), "at {offset}");
        assert!(sample.fault().is_some(), "at {offset}");
    }
}

#[test]
fn an_old_log_that_is_cut_or_gone_stops_no_records() {
    for first in [6, 10] {
        let sample = Sample::new();
        let name = segment_file(first, "log");
        sample.edit(&name, |log| log.truncate(log.len() / 3));
        sample.add().unwrap();
        fs::remove_file(sample.path(&name)).unwrap();
        assert_eq!(sample.add().unwrap().indexes, [18, 19]);
        assert_eq!(sample.fault().unwrap().index, first);
    }
}

#[test]
fn damage_to_governance_stops_no_records() {
    let sample = Sample::new();
    let name = segment_file(0, "log");
    let sound = fs::read(sample.path(&name)).unwrap();
    for offset in (0..sound.len()).step_by(41) {
        sample.edit(&name, |log| {
            log.clone_from(&sound);
            log[offset] ^= 4;
        });
        sample.add().unwrap();
        assert!(sample.fault().is_some(), "at {offset}");
    }
    sample.edit(&name, |log| log.truncate(100));
    sample.add().unwrap();
    fs::remove_file(sample.path(&name)).unwrap();
    sample.add().unwrap();
    sample.disk().put(&name, &sound).unwrap();
    assert_eq!(sample.fault(), None);
}

#[test]
fn a_revoked_key_does_not_write_because_its_revocation_is_damaged() {
    let sample = Sample::new();
    let key = sample.executor.id().to_bytes();
    sample.govern(Body::Revocation(Revocation { key: key.clone() }));
    sample.seal_and_pack();
    sample.edit(&segment_file(14, "log"), |log| {
        let in_revocation = log.windows(16).rposition(|window| window == key).unwrap();
        log[in_revocation] ^= 4;
    });
    assert_eq!(sample.add().unwrap_err().kind(), ErrorKind::Forbidden);
    fs::remove_file(sample.path(&segment_file(14, "index"))).unwrap();
    assert_eq!(sample.add().unwrap_err().kind(), ErrorKind::Forbidden);
    sample.flip_middle("CARRYOVER");
    assert_eq!(sample.add().unwrap_err().kind(), ErrorKind::Damaged);
}

#[test]
fn a_log_that_is_damaged_or_gone_with_its_index_stops_no_records() {
    for first in [0, 6, 10] {
        let sample = Sample::new();
        let log = segment_file(first, "log");
        let backup = sample.back_up("backup");
        sample.flip_middle(&log);
        sample.flip_middle(&segment_file(first, "index"));
        sample.add().unwrap();
        fs::remove_file(sample.path(&segment_file(first, "index"))).unwrap();
        sample.add().unwrap();
        sample.writer().unwrap().seal().unwrap();
        fs::remove_file(sample.path(&log)).unwrap();
        assert_eq!(sample.add().unwrap().indexes, [20, 21]);
        assert!(sample.fault().is_some());
        sample.put_back(&backup, &log);
        assert_eq!(sample.fault(), None, "{first}");
    }
}

#[test]
fn running_out_of_descriptors_is_not_called_damage() {
    let kind_of = |code| {
        let error =
            crate::disk::local::naming("a.log".as_ref())(std::io::Error::from_raw_os_error(code));
        deedbook_proto::error::Error::from(crate::history::records::unreadable(error)).kind()
    };
    assert_eq!(kind_of(libc::EMFILE), ErrorKind::Unavailable);
    assert_eq!(kind_of(libc::EIO), ErrorKind::Damaged);
}
