//! Waiting for the network from the store's synchronous code, on any thread.

use std::{
    io,
    sync::{Arc, LazyLock},
    task::{Context, Poll, Wake, Waker},
    thread::Thread,
    time::Duration,
};

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

/// Drives the connections. The caller's runtime cannot, as all its threads may be waiting here.
static NETWORK: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("cluster").enable_all().build()
});

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Lets the runtime's other tasks move to another thread meanwhile, if it has one.
pub(super) fn off_runtime<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

pub(super) async fn within<T>(
    patience: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let late = |_| io::Error::other(format!("no answer in {} s", patience.as_secs()));
    tokio::time::timeout(patience, work).await.map_err(late)?
}

pub(super) fn wait<T>(
    patience: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let network = NETWORK.as_ref().map_err(|error| io::Error::other(error.to_string()))?;
    off_runtime(|| {
        let _inside = network.enter();
        // A task that is out of budget would be woken only after it yields, which this never does.
        let mut work = std::pin::pin!(tokio::task::unconstrained(within(patience, work)));
        let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
        loop {
            match work.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(outcome) => return outcome,
                Poll::Pending => std::thread::park(),
            }
        }
    })
}

/// An error with its causes, of a kind that no caller takes for a missing file.
pub(super) fn failure(error: impl std::error::Error) -> io::Error {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    io::Error::other(text)
}

/// Of the kind that a query reports as worth another try, and not as damage.
pub(super) fn away(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::NotConnected, message)
}
