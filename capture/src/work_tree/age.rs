//! Whether a file has changed since some time.

use std::{os::unix::fs::MetadataExt, path::Path};

/// A file's times lag behind the clock by up to one tick of the kernel.
const TICK_MICROS_MAX: i64 = 10_000;

/// Whether a file is there, and surely last changed before `time`, in microseconds since 1970.
pub(super) fn is_older(path: &Path, time: i64) -> bool {
    let Ok(file) = path.symlink_metadata() else { return false };
    file.ctime() * 1_000_000 + file.ctime_nsec() / 1000 + TICK_MICROS_MAX < time
}
