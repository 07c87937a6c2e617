//! What a call is about to do. It is read before the call, which may remove what its names mean.

use std::{io, path::PathBuf};

use super::{
    calls::{Call, Follows, Name, OpenFlags, WRITING},
    opened::Stamp,
    sockets::Address,
    task::{Place, Task},
};
use crate::event::{BlindSpot, Change};

const ANNOUNCEMENT_BYTES_MAX: u64 = 4 << 20;
/// The size of the kernel's `mmsghdr`, and the most that it takes of them in one call.
const MESSAGE_HEADER_BYTES: u64 = 64;
const MESSAGES_MAX: u64 = 1024;

pub(super) enum Attempt {
    /// Which file it opens shows afterwards, in its descriptor.
    Open {
        flags: i32,
        before: Option<Stamp>,
    },
    Change(Change, PathBuf),
    Rename {
        from: PathBuf,
        to: PathBuf,
        replaces: bool,
        exchanges: bool,
    },
    Bind(Address),
    Listen {
        descriptor: i32,
    },
    Reach {
        descriptor: i32,
        addresses: Vec<Address>,
    },
    /// If it succeeds, something goes unseen.
    Hide(BlindSpot),
    /// These two count whatever the call returns.
    Announce(Vec<u8>),
    Debug,
}

/// A call at which a task has stopped.
pub(super) struct Stopped {
    pub task: Task,
    pub arguments: [u64; 6],
}

impl Stopped {
    /// Returns `None` if the call can do nothing of interest.
    pub fn attempt(&self, call: Call) -> Option<Attempt> {
        self.read(call).unwrap_or_else(|error| {
            // Most often a name leads nowhere, and the call is about to fail as well.
            Some(Attempt::Hide(blind_spot_of(&error)))
        })
    }

    fn read(&self, call: Call) -> io::Result<Option<Attempt>> {
        let Self { task, arguments } = *self;
        let descriptor = arguments[0] as i32;
        let change = |change, place| match place {
            Place::At(path) => Some(Attempt::Change(change, path)),
            Place::Nowhere => None,
        };
        let reach = |addresses: Vec<Address>| {
            (!addresses.is_empty()).then_some(Attempt::Reach { descriptor, addresses })
        };
        Ok(match call {
            Call::Open(name, flags) => Some(self.open(name, flags)?),
            Call::Create(name) => change(Change::Created, self.place_of(name)?),
            Call::Delete(name) => change(Change::Deleted, self.place_of(name)?),
            Call::Rename { from, to, flags } => self.rename(from, to, flags)?,
            Call::Update(name, follows) => change(Change::Updated, self.target_of(name, follows)?),
            Call::UpdateOpen => {
                change(Change::Updated, task.locate_open(&task.descriptor(descriptor))?)
            }
            Call::Bind => Address::read(task, arguments[1], arguments[2])?.map(Attempt::Bind),
            Call::Listen => Some(Attempt::Listen { descriptor }),
            Call::Connect => {
                reach(Vec::from_iter(Address::read(task, arguments[1], arguments[2])?))
            }
            Call::SendTo => reach(Vec::from_iter(Address::read(task, arguments[4], arguments[5])?)),
            Call::SendMessage => reach(self.recipients(1)?),
            Call::SendMessages => reach(self.recipients(arguments[2].min(MESSAGES_MAX))?),
            Call::Announce => {
                let length = arguments[2].min(ANNOUNCEMENT_BYTES_MAX) as usize;
                Some(Attempt::Announce(task.bytes(arguments[1], length)?))
            }
            Call::Debug => Some(Attempt::Debug),
            Call::Supervise => Some(Attempt::Hide(BlindSpot::OwnSupervisor)),
            Call::OpenByHandle => Some(Attempt::Hide(BlindSpot::UnknownFile)),
        })
    }

    fn folder_of(&self, name: Name) -> i32 {
        name.folder.map_or(libc::AT_FDCWD, |argument| self.arguments[argument] as i32)
    }

    fn route(&self, name: Name) -> io::Result<PathBuf> {
        Ok(self.task.route(self.folder_of(name), &self.task.path(self.arguments[name.path])?))
    }

    fn place_of(&self, name: Name) -> io::Result<Place> {
        self.task.locate_name(&self.route(name)?)
    }

    fn target_of(&self, name: Name, follows: Follows) -> io::Result<Place> {
        let route = self.route(name)?;
        let is_followed = match follows {
            Follows::Yes => true,
            Follows::No => false,
            Follows::ByFlags(flags) => {
                self.arguments[flags] as i32 & libc::AT_SYMLINK_NOFOLLOW == 0
            }
        };
        // With an empty path, the call is about the descriptor itself.
        if is_followed || route == self.task.descriptor(self.folder_of(name)) {
            self.task.locate(&route)
        } else {
            self.task.locate_name(&route)
        }
    }

    fn open(&self, name: Name, flags: OpenFlags) -> io::Result<Attempt> {
        let flags = match flags {
            OpenFlags::In(argument) => self.arguments[argument] as i32,
            OpenFlags::Behind(argument) => self.task.word(self.arguments[argument])? as i32,
            #[cfg(target_arch = "x86_64")]
            OpenFlags::OfCreat => libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC,
        };
        let exclusive = libc::O_CREAT | libc::O_EXCL;
        let mut before = None;
        if flags & WRITING != 0 && flags & exclusive != exclusive {
            before = self.route(name)?.metadata().ok().map(|file| Stamp::of(&file));
        }
        Ok(Attempt::Open { flags, before })
    }

    fn rename(&self, from: Name, to: Name, flags: Option<usize>) -> io::Result<Option<Attempt>> {
        let (Place::At(from), Place::At(to)) = (self.place_of(from)?, self.place_of(to)?) else {
            return Ok(None);
        };
        let replaces = to.symlink_metadata().is_ok();
        let flags = flags.map_or(0, |argument| self.arguments[argument] as u32);
        let exchanges = flags & libc::RENAME_EXCHANGE != 0;
        Ok(Some(Attempt::Rename { from, to, replaces, exchanges }))
    }

    /// Reads the address with which each of so many message headers starts.
    fn recipients(&self, count: u64) -> io::Result<Vec<Address>> {
        let mut addresses = Vec::new();
        for position in 0..count {
            let header = self.arguments[1].wrapping_add(position * MESSAGE_HEADER_BYTES);
            let pointer = self.task.word(header)?;
            let length = self.task.word(header.wrapping_add(8))?;
            addresses.extend(Address::read(self.task, pointer, length)?);
        }
        Ok(addresses)
    }
}

/// Says what it means that a task could not be looked into.
pub(super) fn blind_spot_of(error: &io::Error) -> BlindSpot {
    match error.kind() {
        io::ErrorKind::PermissionDenied => BlindSpot::Uninspectable,
        _ => BlindSpot::UnknownFile,
    }
}
