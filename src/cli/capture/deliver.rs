//! Emptying the spool: on demand, in the background, and before any question is answered.

use std::{
    env,
    fs::File,
    io,
    os::{fd::AsFd, unix::process::CommandExt},
    path::PathBuf,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use clap::Args;
use deedbook_capture::{deliver::Target, recorder::Recorder};
use serde_json::json;

use crate::{
    Result,
    cli::{Context, Exit, context::block_on, output},
};

const PATIENCE: Duration = Duration::from_secs(120);
/// Hooks come in bursts, which share one courier and few commits.
const GATHERING: Duration = Duration::from_millis(100);
const LINGERING: Duration = Duration::from_secs(2);
const RETRY_PAUSE_MAX: Duration = Duration::from_secs(5);
const GIVING_UP_AFTER: Duration = Duration::from_secs(600);

/// Send what hooks, `exec` and `mcp-proxy` left in the spool
#[derive(Args)]
#[command(after_help = "Example:\n  deedbook deliver --server https://ledger.example")]
pub(in crate::cli) struct Deliver {
    /// An importer's key, in place of those that the hooks named
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Be the courier, whose lock is standard input
    #[arg(long, hide = true)]
    courier: bool,
}

impl Deliver {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let target = context.target()?;
        if self.courier {
            return be_courier(&target).map(|()| Exit::Yes);
        }
        let waiting = target.waiting()?;
        if waiting > 0 {
            output::notes("warning", &block_on(target.deliver(self.key.as_deref(), PATIENCE))?);
        } else if target.is_local() {
            context.folder()?.require_ledger()?;
        }
        let refused = target.spool().refused()?;
        let sentence =
            format!("{waiting} file(s) waited in the spool; {refused} are set aside as refused.");
        output::either(context.json, json!({"waited": waiting, "refused": refused}), sentence)?;
        Ok(if refused == 0 { Exit::Yes } else { Exit::No })
    }
}

/// Leaves a process behind that empties the spool, unless there is one.
pub(super) fn start_courier(context: &Context, target: &Target) -> Result<()> {
    let Some(lock) = target.try_courier_lock()? else { return Ok(()) };
    let mut command = Command::new(env::current_exe()?);
    command.args(["deliver", "--courier"]).args(context.ledger_flags()?);
    // A host waits for its hook's pipes to close, and may signal its hook's process group.
    command.stdin(lock).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    Ok(command.spawn().map(drop)?)
}

fn be_courier(target: &Target) -> Result<()> {
    let lock = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (mut pause, mut last_success) = (GATHERING, Instant::now());
    while last_success.elapsed() < GIVING_UP_AFTER {
        sleep(pause);
        if target.waiting()? > 0 {
            match block_on(target.deliver(None, PATIENCE)) {
                Ok(_) => (pause, last_success) = (GATHERING, Instant::now()),
                // Whoever next reads the ledger tries again, and hears the cause.
                Err(error) if error.kind().is_refusal() => break,
                Err(_) => pause = RETRY_PAUSE_MAX.min(pause * 2),
            }
        } else if last_success.elapsed() >= LINGERING {
            // A hook that found the lock held had spooled its events by now.
            lock.unlock()?;
            if target.waiting()? == 0 || lock.try_lock().is_err() {
                break;
            }
        }
    }
    Ok(())
}

/// Delivers what a recorder has spooled, or else leaves that to a courier.
pub(super) fn hand_over(context: &Context, target: &Target, recorder: &mut Recorder) {
    let (warnings, cause) = recorder.deliver();
    output::notes("warning", &warnings);
    if let Some(cause) = cause {
        output::note(&format!(
            "warning: records wait in {}: {cause}",
            target.spool_path().display()
        ));
        // Without one, they go with the next command that reads or captures.
        let _ = start_courier(context, target);
    }
}
