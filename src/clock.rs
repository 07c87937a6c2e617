//! The time, in microseconds since 1970.

use std::sync::Arc;

/// A ledger's clock. It may step back or jump ahead: nothing is ordered by it.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;

pub fn now() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}
