//! Observing on Linux.

mod attempt;
mod calls;
mod filter;
mod kernel;
mod opened;
mod sockets;
mod task;
mod tracer;

use std::{
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    process::{Command, Stdio},
};

use crate::event::{Event, Pid, Reads};

/// Fails, with the cause, unless this process could trace another. It runs nothing but `/bin/sh`.
pub fn check_support() -> io::Result<()> {
    let explained = |need: &str, error: io::Error| io::Error::other(format!("{need} ({error})"));
    kernel::check_filters().map_err(|error| explained("seccomp is not available", error))?;
    let mut waiting = Command::new("/bin/sh").stdin(Stdio::piped()).spawn()?;
    let pid = waiting.id().cast_signed();
    let outcome = kernel::seize(pid)
        .map_err(|error| explained("ptrace is not allowed here, or is in use already", error))
        .and_then(|()| {
            kernel::check_call_info(pid).map_err(|error| explained("it needs Linux 5.3", error))
        })
        .and_then(|()| {
            let lineage = task::Task(pid).lineage();
            lineage.map(drop).ok_or_else(|| io::Error::other("/proc does not show its processes"))
        });
    waiting.kill()?;
    waiting.wait()?;
    outcome
}

/// Arranges that `command` is observed by the process `tracer`, which is to call [`trace`] with the
/// other end of `link`. If that fails, the command does not start.
pub fn prepare(
    command: &mut Command,
    link: &UnixStream,
    tracer: Pid,
    reads: Reads,
) -> io::Result<()> {
    kernel::filter_before_exec(command, link.try_clone()?, tracer, filter::program(reads));
    Ok(())
}

/// Traces the command that was [prepared](prepare), until the last process of its tree has ended.
/// If this process dies first, the kernel kills them all.
pub fn trace(mut link: &UnixStream, report: impl FnMut(Event)) -> io::Result<()> {
    let mut root = [0; size_of::<Pid>()];
    link.read_exact(&mut root)?;
    let root = Pid::from_ne_bytes(root);
    let seized = kernel::seize(root);
    link.write_all(&[seized.is_ok().into()])?;
    seized?;
    tracer::Tracer::new(root, report).run()
}

/// Tells the tracer of this process something, in order with all else that it sees. Where there is
/// no tracer, it costs one system call that fails.
pub fn announce(message: &[u8]) {
    kernel::announce(calls::ANNOUNCEMENT, message);
}
