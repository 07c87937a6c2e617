//! The seccomp program that decides which calls stop for the tracer.

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW,
    SECCOMP_RET_ERRNO, SECCOMP_RET_TRACE, sock_filter,
};

use super::calls::{self, Call, OpenFlags};
use crate::event::Reads;

// Offsets in the kernel's `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn answer(action: u32) -> sock_filter {
    sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k: action }
}

/// Runs `body` if the loaded value passes the test, and else skips it.
fn when(test: u32, value: u32, body: Vec<sock_filter>) -> Vec<sock_filter> {
    let jump = sock_filter { code: (BPF_JMP | test) as u16, jt: 0, jf: body.len() as u8, k: value };
    [vec![jump], body].concat()
}

/// Stops the call if the low half of an argument passes the test.
fn stop_if(argument: usize, test: u32, value: u32) -> Vec<sock_filter> {
    let stop = when(test, value, vec![answer(SECCOMP_RET_TRACE)]);
    [vec![load(ARGUMENTS + 8 * argument as u32)], stop, vec![answer(SECCOMP_RET_ALLOW)]].concat()
}

fn rule(call: Call, reads: Reads) -> Vec<sock_filter> {
    match call {
        Call::Open(_, OpenFlags::In(flags)) if reads == Reads::Ignored => {
            stop_if(flags, BPF_JSET, calls::WRITING as u32)
        }
        // The last argument is the length of the address, if there is one.
        Call::SendTo => stop_if(5, BPF_JSET, u32::MAX),
        Call::Announce => stop_if(0, BPF_JEQ, calls::ANNOUNCEMENT),
        Call::Supervise => stop_if(1, BPF_JSET, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32),
        _ => vec![answer(SECCOMP_RET_TRACE)],
    }
}

pub(super) fn program(reads: Reads) -> Vec<sock_filter> {
    let mut native = vec![load(NUMBER)];
    native.extend(when(BPF_JGE, calls::FOREIGN_NUMBERS_START, vec![answer(SECCOMP_RET_TRACE)]));
    for (number, call) in calls::all() {
        native.extend(when(BPF_JEQ, number as u32, rule(call, reads)));
    }
    for number in calls::REFUSED {
        let refusal = answer(SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
        native.extend(when(BPF_JEQ, number as u32, vec![refusal]));
    }
    native.push(answer(SECCOMP_RET_ALLOW));

    let mut program = vec![load(ARCHITECTURE)];
    program.extend(when(BPF_JEQ, calls::ARCHITECTURE, native));
    program.push(answer(SECCOMP_RET_TRACE));
    program
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_jump_fits_its_one_byte() {
        assert!(program(Reads::Ignored).len() <= usize::from(u8::MAX));
    }
}
