//! Times as users write them, and as records hold them: microseconds since 1970.

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, civil, tz::TimeZone};

pub(crate) const HOUR: i64 = 3_600_000_000;
pub(crate) const DAY: i64 = 24 * HOUR;

/// A span such as `90s`, `2h` or `7d`. A day is 24 hours.
pub fn parse_span(text: &str) -> Result<SignedDuration, String> {
    let span = text.parse::<Span>().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .filter(|duration| !duration.is_negative())
        .ok_or_else(|| format!("`{text}` is not a span such as 90s, 15m, 2h or 7d"))
}

/// RFC 3339, or a date, which starts at midnight UTC.
pub fn parse_instant(text: &str) -> Result<Timestamp, String> {
    // A time of day without an offset is refused: guessing its zone would shift every answer.
    let date = || text.parse::<civil::Date>().ok().filter(|_| !text.contains(':'));
    text.parse()
        .ok()
        .or_else(|| Some(date()?.to_zoned(TimeZone::UTC).ok()?.timestamp()))
        .ok_or_else(|| {
            format!(
                "`{text}` is not a time such as 2026-03-01T09:30:00Z or a date such as 2026-03-01"
            )
        })
}

/// An instant, or a span before `now`.
pub(crate) fn parse_past(text: &str, now: i64) -> Result<i64, String> {
    parse_relative(text, now, -1)
}

/// An instant, or a span after `now`.
pub fn parse_future(text: &str, now: i64) -> Result<i64, String> {
    parse_relative(text, now, 1)
}

fn parse_relative(text: &str, now: i64, direction: i64) -> Result<i64, String> {
    match (parse_instant(text), parse_span(text)) {
        (Ok(instant), _) => Ok(instant.as_microsecond()),
        (_, Ok(span)) => {
            let micros = i64::try_from(span.as_micros()).unwrap_or(i64::MAX);
            Ok(now.saturating_add(direction * micros))
        }
        (Err(error), _) => Err(format!("{error}, nor a span such as 2h")),
    }
}

/// Readings beyond the calendar's range show as its ends.
pub fn timestamp(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or(if micros < 0 {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    })
}

/// `None` for 0, which records use for "not stated".
pub fn stated(micros: i64) -> Option<Timestamp> {
    (micros != 0).then(|| timestamp(micros))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_times_dates_and_spans() {
        let hour = 3_600_000_000;
        assert_eq!(parse_past("1970-01-01T03:00:00+01:00", 0), Ok(2 * hour));
        assert_eq!(parse_past("1970-01-02", 0), Ok(24 * hour));
        assert_eq!(parse_past("2h", 5 * hour), Ok(3 * hour));
        assert_eq!(parse_future("1w", 0), Ok(168 * hour));
        assert_eq!(parse_future("30m", 0), Ok(hour / 2));
    }

    #[test]
    fn refuses_what_it_would_have_to_guess() {
        for text in ["2026-03-01T09:30", "01/02/2026", "5", "", "1mo", "-2h"] {
            assert!(parse_past(text, 0).is_err(), "{text}");
        }
    }
}
