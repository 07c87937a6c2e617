//! The system calls that are stopped, and what their arguments mean. Arguments count from 0.

use libc::c_long;

/// An option of `prctl` that the kernel does not know: "Deed" in ASCII.
pub(super) const ANNOUNCEMENT: u32 = 0x4465_6564;

#[cfg(target_arch = "x86_64")]
pub(super) const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub(super) const ARCHITECTURE: u32 = 0xc000_00b7;
/// From this number on, calls are those of x32.
pub(super) const FOREIGN_NUMBERS_START: u32 = 0x4000_0000;

/// The flags of `open` with which it may change a file.
pub(super) const WRITING: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

// Calls that are newer than the `libc` crate's lists. They have one number on every architecture.
const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_FILE_SETATTR: c_long = 469;

/// The arguments that name a file: a path, and the descriptor of the folder from which it starts.
#[derive(Clone, Copy)]
pub(super) struct Name {
    pub folder: Option<usize>,
    pub path: usize,
}

const fn at(folder: usize, path: usize) -> Name {
    Name { folder: Some(folder), path }
}

const fn plain(path: usize) -> Name {
    Name { folder: None, path }
}

/// Whether a call on a link is about the file that the link leads to.
#[derive(Clone, Copy)]
pub(super) enum Follows {
    Yes,
    No,
    /// Unless this argument has `AT_SYMLINK_NOFOLLOW`.
    ByFlags(usize),
}

/// Where an `open` has its flags.
#[derive(Clone, Copy)]
pub(super) enum OpenFlags {
    In(usize),
    /// At the start of what this argument points to.
    Behind(usize),
    /// Those that `creat` stands for.
    #[cfg(target_arch = "x86_64")]
    OfCreat,
}

/// What a call does if it succeeds.
#[derive(Clone, Copy)]
pub(super) enum Call {
    Open(Name, OpenFlags),
    Create(Name),
    Delete(Name),
    Rename {
        from: Name,
        to: Name,
        flags: Option<usize>,
    },
    /// It changes a file's length or attributes.
    Update(Name, Follows),
    /// The same, for the descriptor in its first argument.
    UpdateOpen,
    Bind,
    Listen,
    Connect,
    SendTo,
    SendMessage,
    SendMessages,
    Announce,
    Debug,
    Supervise,
    OpenByHandle,
}

const COMMON: &[(c_long, Call)] = &[
    (libc::SYS_openat, Call::Open(at(0, 1), OpenFlags::In(2))),
    (libc::SYS_openat2, Call::Open(at(0, 1), OpenFlags::Behind(2))),
    (libc::SYS_mkdirat, Call::Create(at(0, 1))),
    (libc::SYS_mknodat, Call::Create(at(0, 1))),
    (libc::SYS_symlinkat, Call::Create(at(1, 2))),
    (libc::SYS_linkat, Call::Create(at(2, 3))),
    (libc::SYS_unlinkat, Call::Delete(at(0, 1))),
    (libc::SYS_renameat, Call::Rename { from: at(0, 1), to: at(2, 3), flags: None }),
    (libc::SYS_renameat2, Call::Rename { from: at(0, 1), to: at(2, 3), flags: Some(4) }),
    (libc::SYS_truncate, Call::Update(plain(0), Follows::Yes)),
    (libc::SYS_fchmodat, Call::Update(at(0, 1), Follows::Yes)),
    (SYS_FCHMODAT2, Call::Update(at(0, 1), Follows::ByFlags(3))),
    (libc::SYS_fchownat, Call::Update(at(0, 1), Follows::ByFlags(4))),
    (libc::SYS_utimensat, Call::Update(at(0, 1), Follows::ByFlags(3))),
    (libc::SYS_setxattr, Call::Update(plain(0), Follows::Yes)),
    (libc::SYS_lsetxattr, Call::Update(plain(0), Follows::No)),
    (libc::SYS_removexattr, Call::Update(plain(0), Follows::Yes)),
    (libc::SYS_lremovexattr, Call::Update(plain(0), Follows::No)),
    (SYS_SETXATTRAT, Call::Update(at(0, 1), Follows::ByFlags(2))),
    (SYS_REMOVEXATTRAT, Call::Update(at(0, 1), Follows::ByFlags(2))),
    (SYS_FILE_SETATTR, Call::Update(at(0, 1), Follows::ByFlags(4))),
    (libc::SYS_fchmod, Call::UpdateOpen),
    (libc::SYS_fchown, Call::UpdateOpen),
    (libc::SYS_fsetxattr, Call::UpdateOpen),
    (libc::SYS_fremovexattr, Call::UpdateOpen),
    (libc::SYS_bind, Call::Bind),
    (libc::SYS_listen, Call::Listen),
    (libc::SYS_connect, Call::Connect),
    (libc::SYS_sendto, Call::SendTo),
    (libc::SYS_sendmsg, Call::SendMessage),
    (libc::SYS_sendmmsg, Call::SendMessages),
    (libc::SYS_prctl, Call::Announce),
    (libc::SYS_ptrace, Call::Debug),
    (libc::SYS_process_vm_writev, Call::Debug),
    (libc::SYS_pidfd_getfd, Call::Debug),
    (libc::SYS_seccomp, Call::Supervise),
    (libc::SYS_open_by_handle_at, Call::OpenByHandle),
];

#[cfg(target_arch = "x86_64")]
const OLDER: &[(c_long, Call)] = &[
    (libc::SYS_open, Call::Open(plain(0), OpenFlags::In(1))),
    (libc::SYS_creat, Call::Open(plain(0), OpenFlags::OfCreat)),
    (libc::SYS_mkdir, Call::Create(plain(0))),
    (libc::SYS_mknod, Call::Create(plain(0))),
    (libc::SYS_symlink, Call::Create(plain(1))),
    (libc::SYS_link, Call::Create(plain(1))),
    (libc::SYS_unlink, Call::Delete(plain(0))),
    (libc::SYS_rmdir, Call::Delete(plain(0))),
    (libc::SYS_rename, Call::Rename { from: plain(0), to: plain(1), flags: None }),
    (libc::SYS_chmod, Call::Update(plain(0), Follows::Yes)),
    (libc::SYS_chown, Call::Update(plain(0), Follows::Yes)),
    (libc::SYS_lchown, Call::Update(plain(0), Follows::No)),
    (libc::SYS_utime, Call::Update(plain(0), Follows::Yes)),
    (libc::SYS_utimes, Call::Update(plain(0), Follows::Yes)),
    (libc::SYS_futimesat, Call::Update(at(0, 1), Follows::Yes)),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER: &[(c_long, Call)] = &[];

/// No tracer sees what goes through io_uring. These fail as on a kernel without it, so programs
/// fall back to ordinary calls.
pub(super) const REFUSED: [c_long; 3] =
    [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];

pub(super) fn all() -> impl Iterator<Item = (c_long, Call)> {
    COMMON.iter().chain(OLDER).copied()
}
