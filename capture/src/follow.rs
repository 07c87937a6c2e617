//! The background process that reads a session's transcript, so that no hook waits for its host to
//! write, or reads more than the transcript's ends.
//!
//! It is started by a hook, and so redacts the secrets of the same environment.

use std::{
    fs::File,
    io,
    os::{fd::AsFd, unix::process::CommandExt},
    path::PathBuf,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use deedbook_proto::error::{Error, Result};
use deedbook_sdk::{files, redact::Redactor};
use serde::{Deserialize, Serialize};

use crate::import::{
    Event, Memory,
    hooks::{Follower, Host, Turn},
};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long after a turn's end a host may still be writing about it.
const FLUSH_DELAY: Duration = Duration::from_millis(300);
/// How long a follower stays with no news. Each new one reads the whole transcript again.
const IDLE_TIMEOUT_IN_TURN: Duration = Duration::from_secs(60);
const IDLE_TIMEOUT_AFTER_TURN: Duration = Duration::from_secs(5);

/// A transcript to follow.
#[derive(Clone, Serialize, Deserialize)]
pub struct Followed {
    pub(crate) path: PathBuf,
    pub(crate) run: String,
}

impl Followed {
    /// Reads the last argument of the command that [`Self::start`] runs.
    pub fn parse(argument: &str) -> Result<Self> {
        serde_json::from_str(argument).map_err(Error::invalid_from)
    }

    /// Leaves a follower behind, unless the transcript has one. `command` gets one more argument,
    /// and must lead to [`Self::run`].
    pub fn start(&self, memory: &Memory, mut command: Command) -> Result<()> {
        let Some(path) = memory.lock_path(&["follower", &self.run]) else { return Ok(()) };
        let Some(lock) = files::try_lock(&path)? else { return Ok(()) };
        command.arg(serde_json::to_string(self).map_err(Error::invalid_from)?);
        // A host waits for its hook's pipes to close, and may signal its hook's process group.
        command.stdin(lock).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Ok(command.spawn().map(drop)?)
    }

    /// Gives `keep` the transcript's events until it has been quiet for a while, or is gone.
    ///
    /// Standard input is the lock that [`Self::start`] took.
    pub fn run(
        &self,
        host: Host,
        mut memory: Memory,
        mut keep: impl FnMut(Vec<Event>) -> Result<()>,
    ) -> Result<()> {
        // Without the user's patterns, the spool would keep only ids.
        Redactor::of_process()?;
        let lock = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        memory.forget_old();
        let mut follower = Follower::new(host, &self.path, &self.run, &memory);
        let mut last_note = String::new();
        let mut last_news = Instant::now();
        let mut is_settled = false;
        while self.path.is_file() {
            let (turn, note) = Turn::noted(&memory, &self.run);
            if follower.read_on(&mut memory, &mut keep)? || note != last_note {
                last_news = Instant::now();
                is_settled = false;
            }
            last_note = note;
            let is_over = turn == Turn::Over;
            if is_over && !is_settled && last_news.elapsed() >= FLUSH_DELAY {
                follower.end_turn(&mut memory, &mut keep)?;
                is_settled = true;
            }
            let timeout = if is_over { IDLE_TIMEOUT_AFTER_TURN } else { IDLE_TIMEOUT_IN_TURN };
            if last_news.elapsed() >= timeout {
                // A hook that found the lock held had left its note by now.
                lock.unlock()?;
                if Turn::noted(&memory, &self.run).1 == last_note || lock.try_lock().is_err() {
                    break;
                }
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }
}
