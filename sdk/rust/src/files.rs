//! Files that only their owner can read, and that survive a crash once they are written.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt},
    path::Path,
    time::Duration,
};

use crate::lock_wait::LockWait;

/// Returns a function that adds `path` to an error, which the operating system leaves out.
pub fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Turns "no such file" into `None`.
pub fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// How long ago a file was written. `None` if there is none, or it is dated in the future.
pub fn age(path: &Path) -> Option<std::time::Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}

/// The folder that holds `path`, which is `.` for a bare name.
fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the creation, renaming or removal of `path` durable.
pub fn sync_name(path: &Path) -> io::Result<()> {
    let folder = folder_of(path);
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(naming(folder))
}

/// Creates the folder that is to hold `path`, and those above it, unless they exist.
pub fn create_folder_for(path: &Path) -> io::Result<()> {
    let folder = folder_of(path);
    if folder.is_dir() || folder == path {
        return Ok(());
    }
    create_folder_for(folder)?;
    // Recursive, as then another process may create it first.
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(naming(folder))?;
    sync_name(folder)
}

fn open_private(path: &Path) -> io::Result<File> {
    create_folder_for(path)?;
    OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
        .map_err(naming(path))
}

/// Writes a file, so that after a crash it is whole or as it was before.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let unfinished = path.with_added_extension("tmp");
    let mut file = open_private(&unfinished)?;
    let written =
        file.set_len(0).and_then(|()| file.write_all(bytes)).and_then(|()| file.sync_data());
    if let Err(error) = written {
        // On a full disk, the space matters more than a second error.
        let _ = fs::remove_file(&unfinished);
        return Err(naming(&unfinished)(error));
    }
    fs::rename(&unfinished, path).map_err(naming(path))?;
    sync_name(path)
}

/// Reads a whole file. `None` if there is none.
pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    found(fs::read(path)).map_err(naming(path))
}

/// Removes a file, unless another process has done so.
pub fn remove(path: &Path) -> io::Result<()> {
    found(fs::remove_file(path)).map(drop).map_err(naming(path))
}

/// The names in a folder, in order. A missing folder is empty.
pub fn list(folder: &Path) -> io::Result<Vec<String>> {
    let Some(entries) = found(fs::read_dir(folder)).map_err(naming(folder))? else {
        return Ok(Vec::new());
    };
    let mut names = Vec::new();
    for entry in entries {
        let name = entry.map_err(naming(folder))?.file_name();
        names.push(name.to_string_lossy().into_owned());
    }
    names.sort_unstable();
    Ok(names)
}

/// Takes a lock, unless another process has it. It lasts until the file and its copies are closed.
///
/// The file must hold nothing else, as the holder's process id is written into it.
pub fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = open_private(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(naming_holder(file))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(naming(path)(error)),
    }
}

/// Takes a lock, and waits for it if another process has it. A long wait is
/// [reported](crate::lock_wait::report_waits_to).
pub fn lock(path: &Path) -> io::Result<File> {
    let mut wait = LockWait::new(path);
    while !wait.is_announced() {
        if let Some(file) = try_lock(path)? {
            return Ok(file);
        }
        std::thread::sleep(Duration::from_millis(1));
        wait.report();
    }
    let file = open_private(path)?;
    file.lock().map_err(naming(path))?;
    Ok(naming_holder(file))
}

/// Writes this process's id into the file of a lock that it has taken.
fn naming_holder(file: File) -> File {
    // Only a courtesy to those who wait, so a full disk does not stop this process.
    let _ = file.write_all_at(format!("{:<10}\n", std::process::id()).as_bytes(), 0);
    file
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_replaced_file_and_its_new_folders_are_private() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("a/b/file");
        replace(&path, b"a longer text").unwrap();
        replace(&path, b"short").unwrap();
        assert_eq!(read(&path).unwrap().unwrap(), b"short");
        assert_eq!(list(&home.path().join("a/b")).unwrap(), ["file"]);
        for name in ["a", "a/b", "a/b/file"] {
            let mode = home.path().join(name).metadata().unwrap().permissions().mode();
            assert_eq!(mode & 0o077, 0, "{name}");
        }
    }

    #[test]
    fn a_lock_has_one_holder_at_a_time() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("run/a.lock");
        let held = lock(&path).unwrap();
        assert!(try_lock(&path).unwrap().is_none());
        held.unlock().unwrap();
        assert!(try_lock(&path).unwrap().is_some());
    }
}
