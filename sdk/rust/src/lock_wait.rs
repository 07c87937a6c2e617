//! Saying for whom a process waits. Whoever takes a lock writes its process id into the lock's file.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::OnceLock,
    time::{Duration, Instant},
};

/// A shorter wait is usual, and not worth a word.
const NOTICE_AFTER: Duration = Duration::from_secs(1);

static LISTENER: OnceLock<fn(&str)> = OnceLock::new();

/// Has `listener` told of each long wait for a lock in this process. Only the first call counts.
pub fn report_waits_to(listener: fn(&str)) {
    let _ = LISTENER.set(listener);
}

/// One wait for the lock on a file.
pub struct LockWait {
    path: PathBuf,
    started: Instant,
    is_announced: bool,
}

impl LockWait {
    /// Starts to time a wait.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), started: Instant::now(), is_announced: false }
    }

    /// Says whom the wait is for, the first time that it is called once the wait is long.
    pub fn notice(&mut self) -> Option<String> {
        if self.is_announced || self.started.elapsed() < NOTICE_AFTER {
            return None;
        }
        self.is_announced = true;
        Some(format!("waiting for {}, which holds {}", holder_of(&self.path), self.path.display()))
    }

    /// Gives the [notice](Self::notice), if one is due, to the listener of [`report_waits_to`].
    pub fn report(&mut self) {
        if let Some(notice) = self.notice()
            && let Some(listener) = LISTENER.get()
        {
            listener(&notice);
        }
    }

    /// Whether the notice has been given.
    pub fn is_announced(&self) -> bool {
        self.is_announced
    }
}

/// Names the holder of a lock, such as `process 12 (deedbook import, suspended)`.
pub fn holder_of(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap_or_default();
    let Ok(id) = text.trim().parse::<u32>() else { return "another process".into() };
    if !cfg!(target_os = "linux") {
        return format!("process {id}");
    }
    // If it has ended, the holder is a program that wrote no id, or one in another container.
    describe(id).map_or("another process".into(), |what| format!("process {id} ({what})"))
}

/// Whether the holder of a lock is known to be suspended, as by Ctrl-Z.
pub fn is_holder_suspended(path: &Path) -> bool {
    holder_of(path).ends_with(", suspended)")
}

fn describe(id: u32) -> Option<String> {
    let command_line = fs::read_to_string(format!("/proc/{id}/cmdline")).ok()?;
    let mut words = command_line.split('\0');
    let mut what = Path::new(words.next()?).file_name()?.to_str()?.escape_debug().to_string();
    // Only a subcommand, as other arguments may be secret.
    let is_subcommand = |word: &&str| {
        (1..=12).contains(&word.len()) && word.bytes().all(|it| it.is_ascii_lowercase())
    };
    if let Some(subcommand) = words.next().filter(is_subcommand) {
        what = format!("{what} {subcommand}");
    }
    if fs::read_to_string(format!("/proc/{id}/status")).ok()?.contains("\nState:\tT") {
        what += ", suspended";
    }
    Some(what)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_is_named_only_if_its_id_is_known() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("a.lock");
        assert_eq!(holder_of(&path), "another process");
        let _held = crate::files::lock(&path).unwrap();
        assert!(holder_of(&path).starts_with(&format!("process {}", std::process::id())));
    }
}
