//! The side of `exec`: starting the observer, and hearing what came of it.

use std::{
    ffi::OsString,
    io::{self, Write},
    net::Shutdown,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Command, Stdio},
};

use deedbook_observe::{Pid, Reads};
use deedbook_proto::{
    error::{Error, Result},
    v1::Header,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::announcement::Ids;

/// How a command is to be observed.
pub struct Observing {
    /// The arguments with which this very program comes to call [`serve`](super::serve), for the
    /// same ledger and key.
    pub arguments: Vec<OsString>,
    /// Whether files that it only reads are recorded.
    pub reads: Reads,
}

/// What the observer is told at its start. It answers with the cause if it cannot observe.
#[derive(Serialize, Deserialize)]
pub(super) struct Assignment {
    pub ids: Ids,
    pub reports_reads: bool,
}

/// What the observer says once the command's own process has ended.
#[derive(Serialize, Deserialize)]
pub(crate) struct Debrief {
    pub warnings: Vec<String>,
    /// Whether the ledger has all that was observed so far.
    pub is_recorded: bool,
}

pub(super) fn send(mut link: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    link.write_all(&serde_json::to_vec(message)?)
}

/// Reads one JSON object, and no byte past it.
pub(super) fn receive<T: DeserializeOwned>(link: &UnixStream) -> io::Result<T> {
    Ok(T::deserialize(&mut serde_json::Deserializer::from_reader(link))?)
}

/// An observer that is ready for one command.
pub(crate) struct Observer {
    link: UnixStream,
    pid: Pid,
    reads: Reads,
}

impl Observer {
    /// Fails, with the cause, where nothing can be observed.
    pub fn start(observing: &Observing, ids: &Header) -> Result<Self> {
        let (link, other_end) = UnixStream::pair()?;
        // It must hold no pipe of the caller's open, and get no signal from the terminal.
        let process = Command::new(std::env::current_exe()?)
            .args(&observing.arguments)
            .stdin(OwnedFd::from(other_end))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let reads = observing.reads;
        let assignment = Assignment { ids: Ids::of(ids), reports_reads: reads == Reads::Reported };
        let readiness = send(&link, &assignment).and_then(|()| receive(&link));
        let readiness = readiness.unwrap_or_else(|_| Err("the observer did not start".to_owned()));
        match readiness {
            Ok(()) => Ok(Self { link, pid: process.id().cast_signed(), reads }),
            Err(cause) => Err(Error::unavailable(cause).at("it cannot be observed")),
        }
    }

    /// Has the command observed once it is started.
    pub fn attend(&self, command: &mut Command) -> io::Result<()> {
        deedbook_observe::prepare(command, &self.link, self.pid, self.reads)
    }

    /// Waits until all that the command has done is recorded. Call it when the command has ended.
    pub fn finish(self) -> Debrief {
        // If the command was never started, this ends the observer's wait for it.
        let debrief = self.link.shutdown(Shutdown::Write).and_then(|()| receive(&self.link));
        debrief.unwrap_or_else(|_| Debrief {
            warnings: vec!["the observer stopped early, so effects may be missing".to_owned()],
            is_recorded: false,
        })
    }
}
