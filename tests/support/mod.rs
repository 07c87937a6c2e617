pub mod cast;
pub mod conformance;
pub mod faulty_disk;
pub mod files;
pub mod frames;
pub mod home;
pub mod world;

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// Public test data that is not part of the repository. `DEEDBOOK_TEST_DATA` names its folder.
pub fn outside_data(name: &str) -> Option<PathBuf> {
    let beside = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    let path = std::env::var_os("DEEDBOOK_TEST_DATA").map_or(beside, PathBuf::from).join(name);
    if !path.exists() {
        // Past the harness's capture, so that a skip is never silent.
        let _ = writeln!(std::io::stderr(), "SKIPPED: {} is not there", path.display());
    }
    Some(path).filter(|path| path.exists())
}

/// How many rounds a long test makes: `usual`, unless the variable says otherwise.
pub fn rounds(variable: &str, usual: u64) -> u64 {
    std::env::var(variable).map_or(usual, |text| text.parse().unwrap())
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in: {text}");
}
