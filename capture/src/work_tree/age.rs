//! Whether a file has changed since some time.

use std::{os::unix::fs::MetadataExt, path::Path};

/// A file's times lag behind the clock by up to one tick of the kernel.
const TICK_MICROS_MAX: i64 = 10_000;

/// Whether a file is there, and surely last changed before `time`, in microseconds since 1970.
pub(super) fn is_older(path: &Path, time: i64) -> bool {
    let Ok(file) = path.symlink_metadata() else { return false };
    file.ctime() * 1_000_000 + file.ctime_nsec() / 1000 + TICK_MICROS_MAX < time
}

/// As [`is_older`], for a file below `top` that surely had its name then too. A folder that is moved
/// changes, as does the one above it, while what it holds does not.
pub(super) fn was_in_place(top: &Path, name: &str, time: i64) -> bool {
    let path = top.join(name);
    let folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
    let are_older: Vec<bool> = folders.map(|folder| is_older(folder, time)).collect();
    is_older(&path, time) && are_older.windows(2).all(|pair| pair[0] || pair[1])
}
