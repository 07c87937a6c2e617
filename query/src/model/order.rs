//! Placing records in time, although their producers' clocks differ and their delivery may lag.

use crate::{model::record::Record, time};

/// How far apart two honest clocks may be, in microseconds.
pub(crate) const CLOCK_SKEW_MAX: i64 = time::HOUR / 2;

/// Whether the producers' own words show that `earlier` was made before `later`.
///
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

/// Whether `later` can be taken as a response to `earlier`.
///
/// As [`precedes`], but arrival decides for a producer that does not say what it had seen.
pub(crate) fn responds_to(earlier: &Record, later: &Record) -> bool {
    precedes(earlier, later) || (later.header.seen == 0 && earlier.index < later.index)
}

/// A sort key that follows [`precedes`] for honest producers, whatever the order of arrival.
pub(crate) fn sequence_key(record: &Record) -> impl Ord + use<> {
    let header = &record.header;
    (header.seen, header.time, header.key.clone(), header.number, record.index)
}

/// What to add to a time that a record states, to put it on the ledger's clock.
///
/// A difference beyond [`CLOCK_SKEW_MAX`] is taken for a late delivery, and is not corrected.
pub(crate) fn clock_offset(record: &Record) -> i64 {
    let offset = record.ledger_time.saturating_sub(record.time());
    if (-CLOCK_SKEW_MAX..=CLOCK_SKEW_MAX).contains(&offset) { offset } else { 0 }
}

/// When a record was made, by the ledger's clock as far as that can be told.
///
/// Nothing is made later than it arrives, whatever its own clock says.
pub(crate) fn made_at(record: &Record) -> i64 {
    record.time().saturating_add(clock_offset(record)).min(record.ledger_time)
}
