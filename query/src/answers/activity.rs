//! `activity`: how many actions there were in each stretch of time, and how they ended.

use std::ops::ControlFlow;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        echoes::Echoes,
        page::{Answer, Page, Question},
        parameters::Parameters,
        query::Query,
    },
    error::QueryError,
    model::action::Status,
    time::{self, DAY, HOUR},
};

const STRETCHES_MAX: i64 = 60;
const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const ROUND_WIDTHS: [i64; 11] = [
    SECOND,
    5 * SECOND,
    15 * SECOND,
    MINUTE,
    5 * MINUTE,
    15 * MINUTE,
    HOUR,
    3 * HOUR,
    6 * HOUR,
    12 * HOUR,
    DAY,
];

/// How many actions fell in one stretch of time. The stretches are equally long, and reach from the
/// first action to the last without a gap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ActivityRow {
    /// The start of the stretch.
    pub start: Timestamp,
    /// The end of the stretch, exclusive.
    pub end: Timestamp,
    /// How many of the actions succeeded.
    pub succeeded: u64,
    /// How many of the actions failed.
    pub failed: u64,
    /// How many of the actions were denied.
    pub denied: u64,
    /// How many of the actions have no result.
    pub unknown: u64,
}

fn stretches(actions: &[(i64, Status)]) -> Vec<ActivityRow> {
    let times = || actions.iter().map(|(time, _)| *time);
    let Some((first, last)) = times().min().zip(times().max()) else { return Vec::new() };
    // Rounding the start down can add one stretch.
    let least = (last - first) / (STRETCHES_MAX - 1) + 1;
    let round = ROUND_WIDTHS.into_iter().find(|width| *width >= least);
    let width = round.unwrap_or((least / DAY + 1) * DAY);
    let origin = first - first.rem_euclid(width);
    let empty = |number| ActivityRow {
        start: time::timestamp(origin + number * width),
        end: time::timestamp(origin + (number + 1) * width),
        ..ActivityRow::default()
    };
    let mut rows: Vec<_> = (0..=(last - origin) / width).map(empty).collect();
    for (time, status) in actions {
        let row = &mut rows[((time - origin) / width) as usize];
        *match status {
            Status::Succeeded => &mut row.succeeded,
            Status::Failed => &mut row.failed,
            Status::Denied => &mut row.denied,
            Status::Unknown => &mut row.unknown,
        } += 1;
    }
    rows
}

impl Question for ActivityRow {
    const NAME: &'static str = "activity";
    const SUMMARY: &'static str = "The actions in each stretch of time";
    const PARAMETERS: Parameters = Parameters::CONTENT_FILTERS;
    const IS_AGGREGATE: bool = true;

    fn compute(mut page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        let mut actions = Vec::new();
        let Page { view, filter, .. } = &page;
        let echoes = Echoes::new(view);
        filter.walk(view, 0, |_, action| {
            let Some(action) = echoes.fold(action, |other| filter.lists(view, other))? else {
                return Ok(ControlFlow::Continue(()));
            };
            // Within the calendar's range, no sum of two times overflows.
            let time = time::timestamp(action.summary.time()).as_microsecond();
            actions.push((time, action.status(view)?));
            Ok(ControlFlow::Continue(()))
        })?;
        page.completeness.extend(echoes.gap());
        Ok(page.finish_all(stretches(&actions)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_action_is_counted_once_in_few_stretches_whatever_the_clocks_say() {
        let ends = [i64::MIN, i64::MAX].map(|it| time::timestamp(it).as_microsecond());
        let times = [ends[0], -1, 0, 1, 59 * SECOND, MINUTE, 59 * DAY + 1, 400 * DAY, ends[1]];
        for (first, last) in times.into_iter().flat_map(|a| times.map(|b| (a, b))) {
            let rows = stretches(&[(first, Status::Failed), (last, Status::Succeeded)]);
            assert!(rows.len() <= STRETCHES_MAX as usize, "{first} {last}");
            assert_eq!(rows.iter().map(|row| row.failed + row.succeeded).sum::<u64>(), 2);
            let failed = rows.iter().find(|row| row.failed == 1).expect("a stretch");
            assert!((failed.start..=failed.end).contains(&time::timestamp(first)));
        }
        assert!(stretches(&[]).is_empty());
    }
}
