//! Mending a ledger from a backup.

use deedbook_proto::error::ErrorKind;

use super::*;

fn repair(sample: &Sample, backup: &Arc<dyn Disk>) -> Result<Vec<String>> {
    crate::repair(&sample.disk(), backup, 1, &|_, _| ())
}

#[test]
fn each_sort_of_damage_is_mended_with_later_records_and_erasures_kept() {
    let flip: fn(&Sample, &str) = Sample::flip_middle;
    let cut = |sample: &Sample, name: &str| sample.edit(name, |it| it.truncate(it.len() / 2));
    let lengthen = |sample: &Sample, name: &str| sample.edit(name, |it| it.push(1));
    let remove = |sample: &Sample, name: &str| fs::remove_file(sample.path(name)).unwrap();
    for (nth, harm) in [flip, cut, lengthen, remove].into_iter().enumerate() {
        for name in
            [0, 6].into_iter().flat_map(|first| ["log", "packed"].map(|it| segment_file(first, it)))
        {
            let sample = Sample::new();
            let backup = sample.back_up("backup");
            sample.add().unwrap();
            sample.erase(7);
            let checkpoint = sample.history().checkpoint();
            harm(&sample, &name);

            let case = format!("harm {nth} to {name}");
            assert!(repair(&sample, &backup).unwrap().contains(&name), "{case}");
            assert_eq!(sample.fault(), None, "{case}");
            assert_eq!(sample.history().checkpoint(), checkpoint, "{case}");
            assert!((2..18).all(|index| sample.holds_note(index) == (index != 7)), "{case}");
            assert_eq!(repair(&sample, &backup).unwrap(), [""; 0], "{case}");
            sample.add().unwrap();
        }
    }
}

#[test]
fn a_segment_that_has_grown_since_the_backup_keeps_its_later_records() {
    for suffix in ["log", "content"] {
        let sample = Sample::new();
        let backup = sample.back_up("backup");
        sample.add().unwrap();
        sample.edit(&segment_file(14, suffix), |bytes| bytes[20] ^= 4);
        assert!(sample.fault().is_some());
        if suffix == "log" {
            assert_eq!(sample.add().unwrap_err().kind(), ErrorKind::Damaged);
        }
        repair(&sample, &backup).unwrap();
        assert_eq!(sample.add().unwrap().indexes, [18, 19]);
        assert_eq!(sample.fault(), None);
    }
}

#[test]
fn a_ledger_that_gets_its_end_from_the_backup_signs_nothing_more() {
    let sample = Sample::new();
    let backup = sample.back_up("backup");
    sample.add().unwrap();
    fs::remove_file(sample.path(&segment_file(14, "log"))).unwrap();
    repair(&sample, &backup).unwrap();
    assert_eq!(sample.history().size(), 16);
    assert_eq!(sample.add().unwrap_err().kind(), ErrorKind::Halted);
}

#[test]
fn a_backup_that_is_foreign_forked_or_damaged_changes_nothing() {
    let sample = Sample::new();
    let other = Sample::new();
    let before_fork = sample.back_up("before");
    sample.add().unwrap();
    let forked = sample.back_up("forked");
    for suffix in ["log", "content"] {
        sample.put_back(&before_fork, &segment_file(14, suffix));
    }
    sample.add().unwrap();
    let damaged = sample.back_up("damaged");
    damaged.remove(&segment_file(0, "packed")).unwrap();

    sample.flip_middle(&segment_file(6, "log"));
    let fault = sample.fault();
    for backup in [other.back_up("foreign"), forked, damaged] {
        assert_eq!(repair(&sample, &backup).unwrap_err().kind(), ErrorKind::Invalid);
        assert_eq!(sample.fault(), fault);
    }
}
