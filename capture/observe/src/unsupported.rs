//! The interface on a system where nothing can be observed.

use std::{io, os::unix::net::UnixStream, process::Command};

use crate::event::{Event, Pid, Reads};

/// Fails, as this is no 64-bit Linux.
pub fn check_support() -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "it needs Linux on x86-64 or AArch64"))
}

/// Fails as [`check_support`] does.
pub fn prepare(_: &mut Command, _: &UnixStream, _: Pid, _: Reads) -> io::Result<()> {
    check_support()
}

/// Fails as [`check_support`] does.
pub fn trace(_: &UnixStream, _: impl FnMut(Event)) -> io::Result<()> {
    check_support()
}

/// Does nothing, as no tracer could hear it.
pub fn announce(_: &[u8]) {}
