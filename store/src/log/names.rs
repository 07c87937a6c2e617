//! The names of a ledger's files.

use std::io;

use crate::disk::Disk;

/// The folder of logs and content files.
pub(crate) const SEGMENTS: &str = "segments";
/// The folder of index files.
pub(crate) const INDEXES: &str = "index";
/// The folder to which recovery moves torn writes.
pub(crate) const ASIDE: &str = "aside";
pub(crate) const ASIDE_SUFFIX: &str = ".torn";
pub(crate) const CARRYOVER_FILE: &str = "CARRYOVER";
pub(crate) const FORMAT_FILE: &str = "FORMAT";
pub(crate) const FORMAT_LINE: &str = "deedbook ledger 1\n";

/// The name of a segment's log. A segment is named after the index of its first record.
pub(crate) fn log_name(first: u64) -> String {
    format!("{SEGMENTS}/{first:020}.log")
}

pub(crate) fn raw_name(first: u64) -> String {
    format!("{SEGMENTS}/{first:020}.content")
}

pub(crate) fn packed_name(first: u64) -> String {
    format!("{SEGMENTS}/{first:020}.packed")
}

pub(crate) fn index_name(first: u64) -> String {
    format!("{INDEXES}/{first:020}.index")
}

/// The segments that have a file with this suffix, in order.
pub(crate) fn numbered(disk: &dyn Disk, folder: &str, suffix: &str) -> io::Result<Vec<u64>> {
    let number = |name: &String| {
        let digits = name.strip_suffix(suffix).filter(|digits| digits.len() == 20)?;
        digits.parse::<u64>().ok().filter(|first| *first < 1 << 63)
    };
    let mut firsts: Vec<u64> = disk.list(folder)?.iter().filter_map(number).collect();
    firsts.sort_unstable();
    Ok(firsts)
}
