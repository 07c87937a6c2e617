//! A pseudo-terminal that stands between a child and the real one.

use std::{
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::Command,
};

use rustix::{
    fs::{Mode, OFlags},
    process,
    pty::{self, OpenptFlags},
    stdio,
    termios::{self, OptionalActions, OutputModes, Termios},
};

pub struct Pseudo {
    pub master: OwnedFd,
    real: BorrowedFd<'static>,
}

/// While it lives, every key goes to the child, Ctrl-C included.
pub struct RawInput(Termios);

/// Whether a person could be typing to this process and reading what it prints.
pub fn is_interactive() -> bool {
    let is_foreground = |fd| termios::tcgetpgrp(fd).is_ok_and(|group| group == process::getpgrp());
    // In a pipeline, another program may be using the terminal too.
    is_foreground(stdio::stdin()) && is_foreground(stdio::stdout())
}

impl Pseudo {
    /// Returns the child's end too. Unless the real terminal is to be raw, it alone turns line
    /// ends into CRLF.
    pub fn like(real: BorrowedFd<'static>, will_be_raw: bool) -> io::Result<(Self, OwnedFd)> {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let end = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
        let mut modes = termios::tcgetattr(real)?;
        if !will_be_raw {
            modes.output_modes.remove(OutputModes::OPOST);
        }
        termios::tcsetattr(&end, OptionalActions::Now, &modes)?;
        let pseudo = Self { master, real };
        pseudo.follow_size();
        Ok((pseudo, end))
    }

    pub fn follow_size(&self) {
        // A terminal that has gone has no size to follow.
        let _ = termios::tcgetwinsize(self.real)
            .and_then(|size| termios::tcsetwinsize(self.master.as_fd(), size));
    }
}

/// Makes the child's standard input its controlling terminal, so that `/dev/tty` is that too.
#[allow(unsafe_code)]
pub fn control_from_input(command: &mut Command) {
    let take = || {
        process::setsid()?;
        Ok(process::ioctl_tiocsctty(stdio::stdin())?)
    };
    // SAFETY: between fork and exec it makes two system calls, and allocates nothing.
    unsafe { command.pre_exec(take) };
}

impl RawInput {
    pub fn start() -> io::Result<Self> {
        let usual = termios::tcgetattr(stdio::stdin())?;
        let mut raw = usual.clone();
        raw.make_raw();
        termios::tcsetattr(stdio::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(usual))
    }
}

impl Drop for RawInput {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(stdio::stdin(), OptionalActions::Now, &self.0);
    }
}
