//! The background process that empties a spool, so that a hook waits for no lock and no server.

use std::{
    fs::File,
    io,
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use deedbook_proto::error::Result;

use crate::deliver::{LOCK_TIMEOUT, Target};

/// Hooks come in bursts, which share one courier and few commits.
const BATCHING_DELAY: Duration = Duration::from_millis(100);
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSE_MAX: Duration = Duration::from_secs(5);
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(600);

/// Leaves a courier behind, unless the spool has one. `command` must lead to [`run`].
pub fn start(target: &Target, mut command: Command) -> Result<()> {
    let Some(lock) = target.try_courier_lock()? else { return Ok(()) };
    // A host waits for its hook's pipes to close, and may signal its hook's process group.
    command.stdin(lock).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    Ok(command.spawn().map(drop)?)
}

/// Empties the spool until it stays empty, or an outage has lasted too long.
///
/// Standard input is the lock that [`start`] took.
pub async fn run(target: &Target) -> Result<()> {
    let lock = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut pause = BATCHING_DELAY;
    let mut last_success = Instant::now();
    while last_success.elapsed() < OUTAGE_TIMEOUT {
        tokio::time::sleep(pause).await;
        if target.waiting()? > 0 {
            match target.deliver(None, LOCK_TIMEOUT).await {
                Ok(_) => {
                    pause = BATCHING_DELAY;
                    last_success = Instant::now();
                }
                // Whoever next reads the ledger tries again, and hears the cause.
                Err(error) if error.kind().is_refusal() => break,
                Err(_) => pause = RETRY_PAUSE_MAX.min(pause * 2),
            }
        } else if last_success.elapsed() >= IDLE_TIMEOUT {
            // A hook that found the lock held had spooled its events by now.
            lock.unlock()?;
            if target.waiting()? == 0 || lock.try_lock().is_err() {
                break;
            }
        }
    }
    Ok(())
}
