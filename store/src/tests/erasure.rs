//! Erased content, and files that are put back from before its erasure.

use super::*;

#[test]
fn content_that_is_put_back_fails_verification_until_it_is_erased_again() {
    let sample = Sample::new();
    let backup = sample.back_up("backup");
    sample.erase(7);
    assert!(!sample.holds_note(7));

    sample.put_back(&backup, &segment_file(6, "packed"));
    assert!(sample.holds_note(7));
    assert!(sample.history().has_unfinished_erasure().unwrap());
    assert_eq!(sample.history().part(7, 0).unwrap(), Part::Absent);
    assert_eq!(sample.fault().unwrap().index, 7);

    sample.writer().unwrap().finish_erasures().unwrap();
    assert!(!sample.holds_note(7));
    assert!(sample.holds_note(8));
    assert_eq!(sample.fault(), None);
}

#[test]
fn a_short_raw_file_that_is_put_back_never_replaces_the_packed_one() {
    let sample = Sample::new();
    let backup = sample.back_up("backup");
    sample.add().unwrap();
    sample.seal_and_pack();
    sample.put_back(&backup, &segment_file(14, "content"));
    assert!(sample.writer().unwrap().history().pack_one().is_err());
    crate::repair(&sample.disk(), &backup, 1, &|_, _| ()).unwrap();
    assert!(sample.holds_note(17));
    assert_eq!(sample.fault(), None);
}
