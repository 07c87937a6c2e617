//! Looking into a stopped task: its memory, its program, and the files that its names stand for.

use std::{
    ffi::OsString,
    fs::{self, Metadata},
    io,
    os::{
        fd::AsRawFd,
        unix::{
            ffi::{OsStrExt, OsStringExt},
            fs::MetadataExt,
        },
    },
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};

use super::kernel;
use crate::event::{Pid, Program};

const PATH_BYTES_MAX: usize = 4096;
/// Memory is mapped in whole pages, of at least this size.
const PAGE_BYTES: u64 = 4096;
const DELETED_ENDING: &[u8] = b" (deleted)";
/// These mean another thing in each process, so the tracer must not follow them as they are.
const OWN_FOLDERS: [(&str, &str); 3] =
    [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")];

/// A thread, by its id.
#[derive(Clone, Copy)]
pub(super) struct Task(pub Pid);

/// The process that a task is a thread of, and that one's parent.
pub(super) struct Lineage {
    pub process: Pid,
    pub parent: Pid,
}

/// Where a file is, for the tracer.
pub(super) enum Place {
    At(PathBuf),
    /// It is no file of this machine, such as a pipe or what a sandbox keeps in its own memory.
    Nowhere,
}

impl Task {
    fn entry(self, name: &str) -> PathBuf {
        PathBuf::from(format!("/proc/{}/{name}", self.0))
    }

    /// A path that leads to the file behind a descriptor.
    pub fn descriptor(self, number: i32) -> PathBuf {
        if number == libc::AT_FDCWD {
            self.entry("cwd")
        } else {
            self.entry(&format!("fd/{number}"))
        }
    }

    /// Returns `None` unless the task exists and is traced.
    pub fn lineage(self) -> Option<Lineage> {
        // A program's name need not be UTF-8.
        let status = String::from_utf8_lossy(&fs::read(self.entry("status")).ok()?).into_owned();
        let field = |name: &str| {
            status.lines().find_map(|line| line.strip_prefix(name))?.trim().parse::<Pid>().ok()
        };
        field("TracerPid:").filter(|tracer| *tracer != 0)?;
        Some(Lineage { process: field("Tgid:")?, parent: field("PPid:")? })
    }

    pub fn bytes(self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let read = kernel::read_memory(self.0, address, &mut bytes)?;
        if read < length { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(bytes) }
    }

    pub fn word(self, address: u64) -> io::Result<u64> {
        let mut word = [0; 8];
        kernel::read_memory(self.0, address, &mut word)?;
        Ok(u64::from_ne_bytes(word))
    }

    /// Reads a path that ends in a zero byte. A null pointer gives an empty one.
    pub fn path(self, mut address: u64) -> io::Result<PathBuf> {
        let mut path = Vec::new();
        while address != 0 && path.len() < PATH_BYTES_MAX {
            let rest_of_page = PAGE_BYTES - address % PAGE_BYTES;
            let piece = self.bytes(address, rest_of_page as usize)?;
            let end = piece.iter().position(|byte| *byte == 0);
            path.extend(&piece[..end.unwrap_or(piece.len())]);
            address = if end.is_some() { 0 } else { address.wrapping_add(rest_of_page) };
        }
        Ok(OsString::from_vec(path).into())
    }

    /// A path by which the tracer reaches what `path` means to the task, from the descriptor `folder`.
    pub fn route(self, folder: i32, path: &Path) -> PathBuf {
        for (own, entry) in OWN_FOLDERS {
            if let Ok(rest) = path.strip_prefix(own) {
                return joined(self.entry(entry), rest);
            }
        }
        match path.strip_prefix("/") {
            Ok(rest) => joined(self.entry("root"), rest),
            Err(_) => joined(self.descriptor(folder), path),
        }
    }

    /// Finds the file that a route leads to, through every link.
    pub fn locate(self, route: &Path) -> io::Result<Place> {
        let handle = rustix::fs::open(route, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        self.locate_open(Path::new(&format!("/proc/self/fd/{}", handle.as_raw_fd())))
    }

    /// Finds the name with which a route ends. It need not exist, and is not followed if it is a link.
    pub fn locate_name(self, route: &Path) -> io::Result<Place> {
        let Some((folder, name)) = route.parent().zip(route.file_name()) else {
            return self.locate(route);
        };
        Ok(match self.locate(folder)? {
            Place::At(folder) => Place::At(folder.join(name)),
            Place::Nowhere => Place::Nowhere,
        })
    }

    /// Finds the file behind a link in `/proc` that stands for a descriptor.
    pub fn locate_open(self, link: &Path) -> io::Result<Place> {
        let mut path = fs::read_link(link)?;
        if let Some(name) = path.as_os_str().as_bytes().strip_suffix(DELETED_ENDING)
            && !path.exists()
        {
            // No name leads to a file that never had one: it is in memory, or of `O_TMPFILE`.
            let last = name.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
            if name.starts_with(b"/memfd:") || last.starts_with(b"#") {
                return Ok(Place::Nowhere);
            }
            path = OsString::from_vec(name.to_vec()).into();
        }
        if !path.is_absolute() {
            return Ok(Place::Nowhere);
        }
        if fs::read_link(self.entry("ns/mnt"))? == fs::read_link("/proc/self/ns/mnt")? {
            return Ok(Place::At(path));
        }
        outside_sandbox(link, &path)
    }

    pub fn program(self) -> io::Result<Program> {
        let binary = fs::read_link(self.entry("exe"))?;
        let words = fs::read(self.entry("cmdline"))?;
        let words = words.strip_suffix(b"\0").unwrap_or(&words).split(|byte| *byte == 0);
        let argv = words.map(|word| String::from_utf8_lossy(word).into_owned()).collect();
        let script = self.file_given_to_exec().filter(|given| *given != binary);
        Ok(Program { binary, script, argv })
    }

    /// The kernel leaves its name in the new program's auxiliary vector.
    fn file_given_to_exec(self) -> Option<PathBuf> {
        let vector = fs::read(self.entry("auxv")).ok()?;
        let (words, _) = vector.as_chunks::<8>();
        let (pairs, _) = words.as_chunks::<2>();
        let [_, address] =
            pairs.iter().find(|[key, _]| u64::from_ne_bytes(*key) == libc::AT_EXECFN)?;
        let given = self.path(u64::from_ne_bytes(*address)).ok()?;
        match self.locate(&self.route(libc::AT_FDCWD, &given)).ok()? {
            Place::At(path) => Some(path),
            Place::Nowhere => None,
        }
    }

    /// Whether its binary asks for privileges that the filter withholds from anyone but root.
    pub fn lacks_privileges(self) -> bool {
        let binary = self.entry("exe");
        let is_setuid = |file: Metadata| file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0;
        !rustix::process::geteuid().is_root()
            && (binary.metadata().is_ok_and(is_setuid)
                || rustix::fs::getxattr(&binary, "security.capability", &mut [0; 64]).is_ok())
    }
}

/// Unlike `join`, it adds no slash for an empty path, which would make a folder of a descriptor.
fn joined(start: PathBuf, rest: &Path) -> PathBuf {
    if rest.as_os_str().is_empty() { start } else { start.join(rest) }
}

/// Finds the tracer's name for a file that a task with mounts of its own knows as `path`.
///
/// Sandboxes mount folders under their own names, at most below a new root such as `/newroot`.
fn outside_sandbox(link: &Path, path: &Path) -> io::Result<Place> {
    let file = link.metadata()?;
    let is_same = |other: Metadata| (other.dev(), other.ino()) == (file.dev(), file.ino());
    for skipped in 1..=path.components().count() {
        let name = Path::new("/").join(path.components().skip(skipped).collect::<PathBuf>());
        if name.symlink_metadata().is_ok_and(is_same) {
            return Ok(Place::At(name));
        }
    }
    let device = format!("{}:{}", rustix::fs::major(file.dev()), rustix::fs::minor(file.dev()));
    let mounts = String::from_utf8_lossy(&fs::read("/proc/self/mountinfo")?).into_owned();
    let is_mounted_here = mounts.lines().any(|mount| mount.split(' ').nth(2) == Some(&device));
    let is_in_memory = [libc::TMPFS_MAGIC, libc::PROC_SUPER_MAGIC]
        .contains(&(rustix::fs::statfs(link)?.f_type as _));
    if is_in_memory && !is_mounted_here {
        Ok(Place::Nowhere)
    } else {
        Err(io::ErrorKind::NotFound.into())
    }
}
