//! The files that really changed in a folder, found by looking before and after.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use deedbook_proto::{
    Hash,
    error::{Error, ErrorKind, Result},
    hash,
    v1::{Cut, Details, Resource, Verb},
};
use itertools::{EitherOrBoth, Itertools};
use walkdir::WalkDir;

const FILES_MAX: usize = 1_000_000;
/// Past this much content in one look, files are compared by size, times and inode.
const HASHED_BYTES_MAX: u64 = 256 << 20;
const LISTED_BYTES_MAX: usize = 384 << 10;

pub struct Watch {
    folders: Vec<PathBuf>,
    /// The device and inode of the ledger's folder, whose changes are not the command's.
    ignored: Option<(u64, u64)>,
    before: Look,
}

#[derive(Default)]
struct Look {
    files: BTreeMap<PathBuf, State>,
    unreadable: Vec<PathBuf>,
}

struct State {
    access: [u32; 3],
    stamp: [i64; 4],
    content: Option<Hash>,
}

impl State {
    fn of(path: &Path, file: &Metadata, budget: &mut u64) -> Self {
        let mut hasher = blake3::Hasher::new();
        let read = match budget.checked_sub(file.len()) {
            _ if file.is_symlink() => {
                Some(fs::read_link(path).map(|to| _ = hasher.update(to.as_os_str().as_bytes())))
            }
            Some(left) if file.is_file() => {
                *budget = left;
                Some(File::open(path).and_then(|file| hasher.update_reader(file).map(drop)))
            }
            _ => None,
        };
        Self {
            access: [file.mode(), file.uid(), file.gid()],
            stamp: [file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()],
            content: matches!(read, Some(Ok(()))).then(|| hasher.finalize().into()),
        }
    }

    fn differs_from(&self, other: &Self) -> bool {
        let contents = self.content.zip(other.content);
        self.access != other.access || contents.map_or(self.stamp != other.stamp, |(a, b)| a != b)
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    let absolute = path.metadata().and_then(|_| std::path::absolute(path));
    absolute.map_err(|error| Error::of_named_path(path, error))
}

impl Watch {
    /// Fails if a folder is not there, without looking into any.
    pub fn check_folders(folders: &[PathBuf]) -> Result<()> {
        folders.iter().try_for_each(|folder| absolute(folder).map(drop))
    }

    /// Takes the first look. Changes within `ledger` are left out.
    pub fn start(folders: &[PathBuf], ledger: &Path) -> Result<Self> {
        let mut watch = Self {
            folders: folders.iter().map(|folder| absolute(folder)).try_collect()?,
            ignored: ledger.metadata().ok().map(|folder| (folder.dev(), folder.ino())),
            before: Look::default(),
        };
        watch.before = watch.look()?;
        Ok(watch)
    }

    fn look(&self) -> Result<Look> {
        let mut look = Look::default();
        let mut budget = HASHED_BYTES_MAX;
        for folder in &self.folders {
            let mut entries = WalkDir::new(folder).sort_by_file_name().into_iter();
            while let Some(entry) = entries.next() {
                match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
                    Ok((file, _)) if file.is_dir() => {
                        if self.ignored == Some((file.dev(), file.ino())) {
                            entries.skip_current_dir();
                        }
                    }
                    Ok((file, path)) => {
                        let state = State::of(&path, &file, &mut budget);
                        look.files.insert(path, state);
                    }
                    Err(error) => {
                        let cause = error.io_error().map(std::io::Error::kind);
                        let is_there = cause != Some(std::io::ErrorKind::NotFound);
                        look.unreadable
                            .extend(error.path().filter(|_| is_there).map(Path::to_owned));
                    }
                }
                if look.files.len() > FILES_MAX {
                    let message = format!("a watch is past the limit of {FILES_MAX} files");
                    return Err(Error::new(ErrorKind::TooLarge, message).at(folder.display()));
                }
            }
        }
        Ok(look)
    }

    /// Puts the changes in `details`. An error says what is missing from them.
    pub fn finish(self, details: &mut Details) -> Result<()> {
        let after = self.look()?;
        let unreadable = [&self.before.unreadable[..], &after.unreadable].concat();
        let pairs = self.before.files.iter().merge_join_by(&after.files, |a, b| a.0.cmp(b.0));
        let changes = pairs.filter_map(|pair| match pair {
            EitherOrBoth::Left((path, _)) => Some((path, Verb::Delete)),
            EitherOrBoth::Right((path, _)) => Some((path, Verb::Create)),
            EitherOrBoth::Both((path, old), (_, new)) => {
                old.differs_from(new).then_some((path, Verb::Update))
            }
        });
        let resource = |(path, verb): (&PathBuf, Verb)| Resource {
            uri: path.to_string_lossy().into_owned(),
            verb: verb.into(),
        };
        let is_known = |path: &Path| !unreadable.iter().any(|hidden| path.starts_with(hidden));
        details.resources = changes.filter(|(path, _)| is_known(path)).map(resource).collect();

        let all = details.resources.len();
        let mut bytes = 0;
        let fitting = details.resources.iter().take_while(|resource| {
            bytes += resource.uri.len() + 8;
            bytes <= LISTED_BYTES_MAX
        });
        let listed = fitting.count();
        if listed < all {
            let names = details.resources.iter().map(|resource| &resource.uri).join("\n");
            let full_bytes = names.len() as u64;
            let digest = hash::whole_text(&names).to_vec().into();
            details.cuts.push(Cut { field: "resources".into(), full_bytes, digest });
            details.resources.truncate(listed);
            details.resources.extend(self.folders.iter().map(|at| resource((at, Verb::Update))));
            return Err(Error::invalid(format!("{all} files changed, and {listed} are listed")));
        }
        unreadable.first().map_or(Ok(()), |path| {
            Err(Error::invalid(format!("changes in {} could not be seen", path.display())))
        })
    }
}
