//! This machine's clock.

/// The time, in microseconds since 1970, as records hold it.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}
