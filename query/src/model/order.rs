//! Which of two records was made first, where their producers' own words settle it.

use crate::model::record::Record;

/// False in both directions for records that nothing orders. Arrival alone never does, and
/// neither do the clocks of two producers.
pub(crate) fn precedes(earlier: &Record, later: &Record) -> bool {
    let (a, b) = (&earlier.header, &later.header);
    if a.key == b.key && a.stream == b.stream {
        a.number < b.number
    } else if a.key == b.key && a.time != 0 && b.time != 0 && a.time != b.time {
        a.time < b.time
    } else {
        (earlier.index + 1..=later.index).contains(&b.seen)
    }
}
