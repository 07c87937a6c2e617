//! What the tracer reports.

use std::{fmt, path::PathBuf};

/// A process id, as the tracer's own namespace has it.
pub type Pid = i32;

/// Whether files that are only read are reported. That stops a program far more often.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    /// They are not.
    Ignored,
    /// They are.
    Reported,
}

/// Something that one process did. Its threads count as the process.
#[derive(Debug)]
pub struct Event {
    /// The process.
    pub pid: Pid,
    /// What it did.
    pub occurrence: Occurrence,
}

/// What a process did. A call that failed is not reported.
#[derive(Debug)]
pub enum Occurrence {
    /// It began. The first event of all is this one, for the root of the tree.
    Started {
        /// The process that made it.
        parent: Pid,
    },
    /// It became another program.
    Ran(Program),
    /// It changed a file or a folder. The path is absolute, and its folders are no links.
    Changed(Change, PathBuf),
    /// It opened a file only to read it.
    Read(PathBuf),
    /// It connected or sent to an address, such as `tcp://10.0.0.1:443` or `unix:///run/x.sock`.
    Connected(String),
    /// It did something whose effects cannot be seen.
    Hid(BlindSpot),
    /// It called [`announce`](crate::announce) with these bytes.
    Announced(Vec<u8>),
    /// It ended.
    Ended,
}

/// A program that a process runs.
#[derive(Debug)]
pub struct Program {
    /// The binary, which for a script is its interpreter.
    pub binary: PathBuf,
    /// The script, if the process was told to run one.
    pub script: Option<PathBuf>,
    /// Its arguments, from its own name on.
    pub argv: Vec<String>,
}

/// What happened to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Nothing was there before.
    Created,
    /// Its content or its attributes changed, or another file took its place.
    Updated,
    /// It is gone.
    Deleted,
    /// It is gone from here, and lives on under another name.
    MovedAway,
    /// Nothing was there before, and something that had another name now is.
    MovedHere,
}

/// A reason why the reports may lack an effect.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BlindSpot {
    /// A service on this machine, at this address, may have done work for it.
    Daemon(String),
    /// This program needs privileges that it cannot gain while it is observed.
    Privileged(PathBuf),
    /// It tried to trace another process, or wrote to one's memory.
    Debugger,
    /// It made calls of another architecture, which the tracer cannot read.
    ForeignCalls,
    /// It lets a process other than the tracer decide on calls.
    OwnSupervisor,
    /// It changed a file whose name could not be found out.
    UnknownFile,
    /// It was killed in the middle of a change.
    InterruptedCall,
    /// It may not be inspected, as programs that guard secrets arrange.
    Uninspectable,
}

impl fmt::Display for BlindSpot {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Daemon(address) => write!(out, "the service at {address} may have worked for it"),
            Self::Privileged(program) => {
                write!(out, "{} ran without the privileges that it asks for", program.display())
            }
            Self::Debugger => out.write_str("it acted as a debugger, which observing prevents"),
            Self::ForeignCalls => out.write_str("it ran code of another architecture"),
            Self::OwnSupervisor => out.write_str("it supervises system calls itself"),
            Self::UnknownFile => out.write_str("it changed a file whose name could not be seen"),
            Self::InterruptedCall => out.write_str("it was killed in the middle of a change"),
            Self::Uninspectable => out.write_str("one of its processes may not be inspected"),
        }
    }
}
