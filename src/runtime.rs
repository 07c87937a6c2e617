//! Running asynchronous work from code that blocks.

use crate::Result;

/// Runs `work` to its end on this thread, in a runtime of its own.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
