//! How old records are, by a clock that never runs backwards.
//!
//! Ledger times come from a machine's clock, which may step back or jump ahead. A time is doubted if
//! it is below an earlier one or still to come, and its record counts from the next sound time. So
//! a wrong clock can delay an erasure, and cannot bring one forward.

use std::ops::ControlFlow;

use crate::{
    engine::view::View,
    error::QueryError,
    model::{record::Record, scan::Scan},
    time::DAY,
};

/// A ledger that seems silent for longer than this, and than twice the age that is asked about, has
/// had its clock jump. What came before counts from the end of the silence.
const SILENCE_MAX: i64 = 3000 * DAY;

/// The records that have content past the maximum retention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Overdue {
    /// How many are due for erasure.
    pub due: u64,
    /// How many more are kept by a hold.
    pub held: u64,
}

/// Counts the leading records that are at least `days` old. No later record is.
pub(crate) fn older_size(view: &View, days: u32, now: i64) -> Result<u64, QueryError> {
    if days == 0 {
        return Ok(view.size());
    }
    let mut clock = Clock::new(days, now);
    view.ledger_times(|index, time| clock.meet(index, time))?;
    Ok(clock.older_size(view.size()))
}

/// Counts the records whose content is past the maximum retention, and is not erased.
pub(crate) fn overdue(view: &View, now: i64) -> Result<Overdue, QueryError> {
    let governance = view.governance();
    let mut overdue = Overdue::default();
    let Some(days) = governance.retention().maximum_days else { return Ok(overdue) };
    let expired = Scan { indexes: 0..older_size(view, days, now)?, ..Scan::terms(&[]) };
    view.scan(expired, |record| {
        let header = &record.header;
        if has_content_left(view, &record)? {
            match governance.hold_on(&header.agent, &header.run) {
                Some(_) => overdue.held += 1,
                None => overdue.due += 1,
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(overdue)
}

/// Whether any of a record's content is not erased, or lives on in a masked copy.
fn has_content_left(view: &View, record: &Record) -> Result<bool, QueryError> {
    let has_part_left = |record: &Record| {
        let mut parts = 0..record.header.commitments.len();
        parts.any(|part| !view.governance().is_erased(record.index, &record.header, part))
    };
    for part in 0..record.header.commitments.len() {
        if view.copies(record, part)?.iter().any(has_part_left) {
            return Ok(true);
        }
    }
    Ok(has_part_left(record))
}

/// Follows ledger times in order, to find where the records of some age end.
struct Clock {
    age: i64,
    now: i64,
    /// The latest sound time.
    latest: Option<i64>,
    /// Whether the last time met was sound, and is of that age.
    is_old: bool,
    older_size: u64,
}

impl Clock {
    fn new(days: u32, now: i64) -> Self {
        let age = DAY.saturating_mul(days.into());
        Self { age, now, latest: None, is_old: false, older_size: 0 }
    }

    fn has_jumped_to(&self, time: i64) -> bool {
        let longest = SILENCE_MAX.max(self.age.saturating_mul(2));
        self.latest.is_some_and(|latest| time.saturating_sub(latest) > longest)
    }

    /// Takes the time of the records from `index` on.
    fn meet(&mut self, index: u64, time: i64) {
        if self.is_old {
            self.older_size = index;
        }
        self.is_old = false;
        if time > self.now || self.latest.is_some_and(|latest| time < latest) {
            return;
        }
        if self.has_jumped_to(time) {
            self.older_size = 0;
        }
        self.latest = Some(time);
        self.is_old = self.now.saturating_sub(time) >= self.age;
    }

    fn older_size(self, size: u64) -> u64 {
        if self.has_jumped_to(self.now) {
            0
        } else if self.is_old {
            size
        } else {
            self.older_size
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many records, stored on these days, are 100 days old on day 10,000.
    fn older(days: &[i64]) -> u64 {
        let mut clock = Clock::new(100, 10_000 * DAY);
        for (index, day) in (0..).zip(days) {
            clock.meet(index, day * DAY);
        }
        clock.older_size(days.len() as u64)
    }

    #[test]
    fn records_age_with_a_sound_clock() {
        assert_eq!(older(&[9_000, 9_900, 9_901, 10_000]), 2);
        assert_eq!(older(&[9_000, 9_000]), 2);
        assert_eq!(older(&[9_950]), 0);
    }

    #[test]
    fn a_record_from_a_clock_that_was_behind_counts_from_the_next_sound_one() {
        assert_eq!(older(&[9_990, 500]), 0);
        assert_eq!(older(&[9_000, 500, 9_990]), 1);
        assert_eq!(older(&[9_000, 8_999]), 1);
        assert_eq!(older(&[9_000, 500, 9_001, 9_990]), 3);
    }

    #[test]
    fn a_clock_that_was_once_ahead_does_not_keep_later_records_young() {
        assert_eq!(older(&[9_000, 20_000, 9_001, 9_002, 9_990]), 4);
        assert_eq!(older(&[20_000, 9_000]), 2);
    }

    #[test]
    fn a_jump_of_many_years_ages_nothing() {
        assert_eq!(older(&[0, 1, 9_990]), 0);
        assert_eq!(older(&[0, 1, 9_000, 9_990]), 3);
        assert_eq!(older(&[5_000, 5_001]), 0);
    }
}
