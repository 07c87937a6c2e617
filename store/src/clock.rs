//! The ledger's clock.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

/// Gives microseconds since 1970. It may step back or jump ahead: nothing is ordered by it.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;

/// The system's time, in microseconds since 1970.
pub(crate) fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
}
