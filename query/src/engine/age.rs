//! How old records are, by a clock that never runs backwards.
//!
//! Ledger times come from a machine's clock, which may step back or jump ahead. A time is doubted if
//! it is below an earlier one or still to come, and its record counts from the next sound time. A
//! jump ahead looks like a silence, so the longest one since a record, and every long one, count
//! toward its age only on an admin's word.

use std::ops::{ControlFlow, Range};

use crate::{
    engine::view::View,
    error::QueryError,
    model::{record::Record, scan::Scan},
    time::{DAY, HOUR},
};

/// A longer silence is doubted even if it is not the longest.
const SILENCE_MAX: i64 = 14 * DAY;
/// Honest clocks are set back by less, and differ by less among a cluster's nodes.
const STEP_MAX: i64 = HOUR;

/// How the times in which the ledger stored nothing count toward an age.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Silences {
    /// Without those over [`SILENCE_MAX`], and without the longest of the others.
    Doubted,
    /// In full.
    Trusted,
}

/// The records that have content past the maximum retention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Overdue {
    /// How many are due for erasure.
    pub due: u64,
    /// How many more are kept by a hold.
    pub held: u64,
}

/// Counts the leading records that are at least `days` old. No later record is.
pub(crate) fn older_size(
    view: &View,
    days: u32,
    now: i64,
    silences: Silences,
) -> Result<u64, QueryError> {
    if days == 0 {
        return Ok(view.size());
    }
    let mut ages = Ages::new(now, silences);
    view.ledger_times(|_, time| ages.meet(time))?;
    ages.meet(now);
    let age_min = DAY.saturating_mul(days.into());
    let mut clock = Clock::new(now, silences);
    let mut older_size = 0;
    let mut is_old = false;
    view.ledger_times(|index, time| {
        if is_old {
            older_size = index;
        }
        is_old = clock.meet(time).is_some_and(|elapsed| ages.at(elapsed) >= age_min);
    })?;
    Ok(if is_old { view.size() } else { older_size })
}

/// Counts the records whose content is past the maximum retention, and is not erased.
pub(crate) fn overdue(view: &View, now: i64) -> Result<Overdue, QueryError> {
    let governance = view.governance();
    let mut overdue = Overdue::default();
    let Some(days) = governance.retention().maximum_days else { return Ok(overdue) };
    let expired =
        Scan { indexes: 0..older_size(view, days, now, Silences::Trusted)?, ..Scan::terms(&[]) };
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
pub(crate) fn has_content_left(view: &View, record: &Record) -> Result<bool, QueryError> {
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

/// Follows ledger times in order, and counts the time that has surely passed.
struct Clock {
    now: i64,
    silences: Silences,
    /// The latest sound time.
    latest: Option<i64>,
    /// From the first sound time to the latest.
    elapsed: i64,
}

impl Clock {
    fn new(now: i64, silences: Silences) -> Self {
        Self { now, silences, latest: None, elapsed: 0 }
    }

    /// Takes the next time, and gives how long after the first it is, unless it is doubted.
    fn meet(&mut self, time: i64) -> Option<i64> {
        let silence = time.saturating_sub(self.latest.unwrap_or(time));
        if time > self.now || silence < 0 {
            return None;
        }
        self.latest = Some(time);
        self.elapsed = self.elapsed.saturating_add(match self.silences {
            Silences::Doubted if silence > SILENCE_MAX => 0,
            _ => silence,
        });
        Some(self.elapsed)
    }
}

/// Follows all ledger times in order, to tell afterwards how long ago each surely was.
struct Ages {
    clock: Clock,
    /// Each silence that is longer than all later ones: the time elapsed at its end, and its length.
    longest: Vec<(i64, i64)>,
}

impl Ages {
    fn new(now: i64, silences: Silences) -> Self {
        Self { clock: Clock::new(now, silences), longest: Vec::new() }
    }

    fn meet(&mut self, time: i64) {
        let start = self.clock.elapsed;
        if let Some(end) = self.clock.meet(time)
            && self.clock.silences == Silences::Doubted
        {
            while self.longest.pop_if(|(_, length)| *length <= end - start).is_some() {}
            self.longest.push((end, end - start));
        }
    }

    /// The age of what was stored when `elapsed` had passed.
    fn at(&self, elapsed: i64) -> i64 {
        let earlier = self.longest.partition_point(|(end, _)| *end <= elapsed);
        let doubted = self.longest.get(earlier).map_or(0, |(_, length)| *length);
        self.clock.elapsed - elapsed - doubted
    }
}

/// Follows ledger times in order, to find those that cannot be right.
pub(crate) struct ClockWatch {
    now: i64,
    /// The greatest sound time.
    latest: Option<i64>,
    jumps: Vec<Jump>,
}

/// A sound time that is well above the one before it: a silence, or a clock that was set ahead.
struct Jump {
    index: u64,
    from: i64,
    to: i64,
}

/// What a ledger time that cannot be right shows.
pub(crate) struct Doubt {
    /// The greatest sound time before it.
    pub latest: i64,
    /// The records just before it, if it shows that the clock was ahead for those.
    pub ahead: Option<Range<u64>>,
}

impl ClockWatch {
    pub fn new(now: i64) -> Self {
        Self { now, latest: None, jumps: Vec::new() }
    }

    /// Takes the time of the records from `index` on, and doubts one that is well below an earlier
    /// one, or still to come.
    pub fn meet(&mut self, index: u64, time: i64) -> Option<Doubt> {
        if time.saturating_sub(self.now) > STEP_MAX {
            return Some(Doubt { latest: self.latest?, ahead: None });
        }
        let latest = self.latest.unwrap_or(time);
        if latest.saturating_sub(time) > STEP_MAX {
            let ahead = self.undo_jump(latest, time).map(|start| start..index);
            return Some(Doubt { latest, ahead });
        }
        if time.saturating_sub(latest) > STEP_MAX {
            self.jumps.push(Jump { index, from: latest, to: time });
        }
        self.latest = Some(latest.max(time));
        None
    }

    /// Gives the index of the jump that a step back to `time` undoes: one over `time`, by more than
    /// has passed since.
    fn undo_jump(&mut self, latest: i64, time: i64) -> Option<u64> {
        let begun = self.jumps.partition_point(|jump| jump.from.saturating_sub(time) <= STEP_MAX);
        let last = begun.checked_sub(1)?;
        let Jump { index, to, .. } = self.jumps[last];
        if to.saturating_sub(time) <= latest.saturating_sub(to) {
            return None;
        }
        self.jumps.truncate(last);
        Some(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For records that were stored on these days, the days since the first, as told on day 10,000.
    fn elapsed<const N: usize>(days: [i64; N], silences: Silences) -> [Option<i64>; N] {
        let mut clock = Clock::new(10_000 * DAY, silences);
        days.map(|day| clock.meet(day * DAY).map(|elapsed| elapsed / DAY))
    }

    #[test]
    fn a_time_that_is_behind_or_still_to_come_is_doubted_and_changes_no_later_one() {
        for wrong in [500, 8_999, 20_000] {
            assert_eq!(elapsed([9_000, wrong, 9_001], Silences::Doubted), [Some(0), None, Some(1)]);
        }
    }

    #[test]
    fn no_jump_of_the_clock_makes_a_record_older_than_it_is() {
        for jump in [1, 5, 13, 14, 400] {
            for jumped_on in 1..20 {
                let mut ages = Ages::new(10_000 * DAY, Silences::Doubted);
                for day in 0..=20 {
                    ages.meet((day + if day < jumped_on { 0 } else { jump }) * DAY);
                }
                assert!((18 * DAY..=20 * DAY).contains(&ages.at(0)), "{jump} on {jumped_on}");
            }
        }
    }

    #[test]
    fn a_long_silence_counts_in_full_only_if_it_is_trusted() {
        let days = [9_000, 9_400, 9_410];
        assert_eq!(elapsed(days, Silences::Doubted), [0, 0, 10].map(Some));
        assert_eq!(elapsed(days, Silences::Trusted), [0, 400, 410].map(Some));
    }
}
