//! Reports what a process tree does to files, programs and sockets, as the kernel saw it.
//!
//! A seccomp filter stops only the calls of interest, and a tracer reads their arguments and
//! results through `ptrace`. Neither needs root. The tracer must be a process of its own that
//! outlives the tree, as the filter fails those calls once no tracer answers.
//!
//! The process that starts the program calls [`prepare`], and the tracer calls [`trace`].

#![warn(missing_docs)]

mod event;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[path = "linux/mod.rs"]
mod platform;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[path = "unsupported.rs"]
mod platform;

pub use event::{BlindSpot, Change, Event, Occurrence, Pid, Program, Reads};
pub use platform::{announce, check_support, prepare, trace};
