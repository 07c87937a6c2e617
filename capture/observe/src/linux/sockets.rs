//! The addresses that a task connects to, and which of them are services outside the tree.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    io,
    net::{IpAddr, SocketAddr, TcpListener},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec},
    process::{PidfdFlags, PidfdGetfdFlags},
};

use super::task::{Place, Task};
use crate::event::Pid;

const ADDRESS_BYTES_MAX: u64 = 128;
const DNS_PORT: u16 = 53;
/// These services only answer questions or take log lines.
const PASSIVE_SERVICES: [&str; 6] = [
    "/dev/log",
    "/run/nscd",
    "/run/systemd/journal",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/var/lib/sss/pipes/nss",
];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Address {
    Internet(SocketAddr),
    File(PathBuf),
    Abstract(String),
}

impl Address {
    /// Reads a `sockaddr`. Returns `None` for one that leads nowhere but to the kernel.
    pub fn read(task: Task, pointer: u64, length: u64) -> io::Result<Option<Self>> {
        if pointer == 0 {
            return Ok(None);
        }
        let length = (length & u64::from(u32::MAX)).min(ADDRESS_BYTES_MAX);
        let bytes = task.bytes(pointer, length as usize)?;
        let Some((family, rest)) = bytes.split_first_chunk() else { return Ok(None) };
        Ok(match (i32::from(u16::from_ne_bytes(*family)), rest) {
            (libc::AF_INET, _) => internet::<4>(rest, 2),
            (libc::AF_INET6, _) => internet::<16>(rest, 6),
            (libc::AF_UNIX, [0, name @ ..]) => {
                Some(Self::Abstract(String::from_utf8_lossy(name).replace('\0', "")))
            }
            (libc::AF_UNIX, [_, ..]) => {
                let name = rest.split(|byte| *byte == 0).next().unwrap_or_default();
                let route = task.route(libc::AT_FDCWD, Path::new(OsStr::from_bytes(name)));
                match task.locate_name(&route)? {
                    Place::At(path) => Some(Self::File(path)),
                    Place::Nowhere => None,
                }
            }
            _ => None,
        })
    }

    /// Names it as the task's socket `descriptor` reaches it.
    pub fn uri(&self, task: Task, descriptor: i32) -> String {
        match self {
            Self::File(path) => format!("unix://{}", path.display()),
            Self::Abstract(name) => format!("unix:///@{name}"),
            Self::Internet(address) => {
                let mut protocol = [0; 32];
                let link = task.descriptor(descriptor);
                let _ = rustix::fs::getxattr(&link, "system.sockprotoname", &mut protocol);
                let scheme = if protocol.starts_with(b"UDP") { "udp" } else { "tcp" };
                format!("{scheme}://{address}")
            }
        }
    }
}

/// Reads a port, and an address of `N` bytes from `offset` on.
fn internet<const N: usize>(bytes: &[u8], offset: usize) -> Option<Address>
where
    IpAddr: From<[u8; N]>,
{
    let port = u16::from_be_bytes(*bytes.first_chunk()?);
    let host = IpAddr::from(*bytes.get(offset..)?.first_chunk::<N>()?);
    Some(Address::Internet(SocketAddr::new(host.to_canonical(), port)))
}

/// A copy of a process's descriptor. It needs Linux 5.6.
fn borrow(process: Pid, descriptor: i32) -> Option<OwnedFd> {
    let process = rustix::process::Pid::from_raw(process)?;
    let handle = rustix::process::pidfd_open(process, PidfdFlags::empty()).ok()?;
    rustix::process::pidfd_getfd(handle, descriptor, PidfdGetfdFlags::empty()).ok()
}

/// Whether a connection that is being made in the background has been refused already.
pub(super) fn has_failed(process: Pid, descriptor: i32) -> bool {
    let Some(socket) = borrow(process, descriptor) else { return false };
    // Reading the error itself would take it from the process.
    let mut polled = [PollFd::new(&socket, PollFlags::OUT)];
    rustix::event::poll(&mut polled, Some(&Timespec::default())).is_ok()
        && polled[0].revents().contains(PollFlags::ERR)
}

/// The addresses at which the tree's own processes listen. What those do is seen.
#[derive(Default)]
pub(super) struct Listeners {
    local: BTreeSet<Address>,
    ports: BTreeSet<u16>,
}

impl Listeners {
    pub fn add_bound(&mut self, address: Address) {
        if !matches!(address, Address::Internet(_)) {
            self.local.insert(address);
        }
    }

    /// Asks the socket for its port, which the kernel may have chosen.
    pub fn add_listening(&mut self, process: Pid, descriptor: i32) {
        let address = borrow(process, descriptor).map(|it| TcpListener::from(it).local_addr());
        if let Some(Ok(address)) = address {
            self.ports.insert(address.port());
        }
    }

    /// Whether an address is that of another service on this machine, which may work for its caller.
    pub fn is_daemon(&self, address: &Address) -> bool {
        match address {
            Address::Internet(address) => {
                let is_local = address.ip().is_loopback() || address.ip().is_unspecified();
                let port = address.port();
                // With port 0, the C library only asks which route it would take.
                is_local && ![0, DNS_PORT].contains(&port) && !self.ports.contains(&port)
            }
            Address::File(path) if PASSIVE_SERVICES.iter().any(|it| path.starts_with(it)) => false,
            local => !self.local.contains(local),
        }
    }
}
