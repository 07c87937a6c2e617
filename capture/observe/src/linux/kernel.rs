//! The system calls that have no safe wrapper. All of the crate's unsafe code is here.

#![allow(unsafe_code)]

use std::{
    io::{self, Read, Write},
    os::unix::{net::UnixStream, process::CommandExt},
    process::Command,
};

use libc::{c_int, c_long, c_uint, c_ulong, sock_filter};

use crate::event::Pid;

const PTRACE_GET_SYSCALL_INFO: c_uint = 0x420e;

/// The kernel's `ptrace_syscall_info`.
#[derive(Default)]
#[repr(C)]
pub(super) struct CallInfo {
    operation: [u8; 4],
    pub architecture: u32,
    pointers: [u64; 2],
    /// Before a call its number, and after it the result.
    pub number_or_result: i64,
    pub arguments: [u64; 6],
    filter_data: u64,
}

/// How a stopped task goes on.
#[derive(Clone, Copy)]
pub(super) enum Resume {
    /// It runs, and first gets this signal unless that is 0.
    Delivering(c_int),
    /// It runs until its call returns.
    UntilReturn,
    /// It stays stopped until it gets SIGCONT, as it would with no tracer.
    WhenContinued,
}

fn checked(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// # Safety
///
/// If the request writes, `data` must point to as much memory as it writes.
unsafe fn ptrace(request: c_uint, task: Pid, address: usize, data: usize) -> io::Result<()> {
    let request = c_long::from(request);
    // SAFETY: the caller vouches for the only memory that the call may touch.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, request, c_long::from(task), address, data) })
        .map(drop)
}

/// Starts to trace a process and all that it will start, without stopping it.
pub(super) fn seize(process: Pid) -> io::Result<()> {
    let options = libc::PTRACE_O_TRACESECCOMP
        | libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEEXEC
        | libc::PTRACE_O_EXITKILL;
    // SAFETY: the request writes nothing.
    unsafe { ptrace(libc::PTRACE_SEIZE as _, process, 0, options as usize) }
}

pub(super) fn resume(task: Pid, how: Resume) {
    let (request, signal) = match how {
        Resume::Delivering(signal) => (libc::PTRACE_CONT, signal),
        Resume::UntilReturn => (libc::PTRACE_SYSCALL, 0),
        Resume::WhenContinued => (libc::PTRACE_LISTEN, 0),
    };
    // SAFETY: the request writes nothing. It fails only if the task was killed, which `wait` tells.
    let _ = unsafe { ptrace(request as _, task, 0, signal as usize) };
}

pub(super) fn call_info(task: Pid) -> io::Result<CallInfo> {
    let mut info = CallInfo::default();
    // SAFETY: the kernel writes at most the given size, and any bytes are a valid `CallInfo`.
    unsafe {
        ptrace(PTRACE_GET_SYSCALL_INFO, task, size_of::<CallInfo>(), &raw mut info as usize)
    }?;
    Ok(info)
}

/// The task that a stop for a fork or an exec is about.
pub(super) fn other_task(task: Pid) -> io::Result<Pid> {
    let mut message: c_ulong = 0;
    // SAFETY: the kernel writes one `unsigned long`.
    unsafe { ptrace(libc::PTRACE_GETEVENTMSG as _, task, 0, &raw mut message as usize) }?;
    Ok(message as Pid)
}

/// Waits until a task that this thread traces stops or ends. Returns `None` once there is none.
pub(super) fn wait() -> io::Result<Option<(Pid, c_int)>> {
    loop {
        let mut status = 0;
        // SAFETY: the kernel writes one `int`.
        let task = unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) };
        match checked(task.into()) {
            Ok(_) => return Ok(Some((task, status))),
            Err(error) if error.raw_os_error() == Some(libc::ECHILD) => return Ok(None),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// Fills as much of `buffer` as is mapped from `address` on, and returns that length.
pub(super) fn read_memory(task: Pid, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // SAFETY: only `buffer` is written, and the remote address is never used in this process.
    let length = unsafe { libc::process_vm_readv(task, &local, 1, &remote, 1, 0) };
    checked(length as c_long).map(|length| length as usize)
}

pub(super) fn check_filters() -> io::Result<()> {
    let action = libc::SECCOMP_RET_TRACE;
    let operation = c_ulong::from(libc::SECCOMP_GET_ACTION_AVAIL);
    // SAFETY: the kernel reads one `u32`.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, operation, 0usize, &action) }).map(drop)
}

/// Stops a process that has been seized, and asks about its call.
pub(super) fn check_call_info(process: Pid) -> io::Result<()> {
    // SAFETY: the request writes nothing.
    unsafe { ptrace(libc::PTRACE_INTERRUPT as _, process, 0, 0) }?;
    wait()?;
    call_info(process).map(drop)
}

pub(super) fn announce(option: u32, message: &[u8]) {
    // SAFETY: the kernel knows no such option, and only the tracer reads the message.
    unsafe { libc::prctl(option as c_int, message.as_ptr(), message.len(), 0usize, 0usize) };
}

/// Has the command's process wait until `tracer` has seized it, and then install the filter.
pub(super) fn filter_before_exec(
    command: &mut Command,
    mut link: UnixStream,
    tracer: Pid,
    mut filter: Vec<sock_filter>,
) {
    let enter = move || {
        // Under Yama only an ancestor may trace, unless the process names another. Elsewhere it fails.
        // SAFETY: the option takes no pointer.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, tracer as c_ulong, 0usize, 0usize, 0usize) };
        let mut is_seized = [0];
        link.write_all(&rustix::process::getpid().as_raw_pid().to_ne_bytes())?;
        link.read_exact(&mut is_seized)?;
        if is_seized != [1] {
            return Err(io::Error::from_raw_os_error(libc::ENOTSUP));
        }
        install(&mut filter).or_else(|_| {
            // Only an administrator may filter a process that can still gain privileges.
            // SAFETY: the option takes no pointer.
            unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize) };
            install(&mut filter)
        })
    };
    // SAFETY: between fork and exec it makes plain system calls, and allocates nothing.
    unsafe { command.pre_exec(enter) };
}

fn install(filter: &mut [sock_filter]) -> io::Result<()> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let mode = c_ulong::from(libc::SECCOMP_SET_MODE_FILTER);
    // Without the flag, some kernels slow the program down against speculation attacks.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: `program` describes `filter`, which the kernel copies.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) }).map(drop)
}
