//! Asking git about a work tree, without changing anything in it.

use std::{
    io::{Read, Write},
    path::{Path, PathBuf},
    process::{Child, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use deedbook_sdk::git;

/// A hook gives up on a work tree for which git takes longer.
const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Git {
    pub top: PathBuf,
}

/// The paths that are not as the latest commit has them.
#[derive(Default)]
pub(super) struct Status {
    /// That commit, unless there is none yet.
    pub head: Option<String>,
    pub changed: Vec<String>,
    pub untracked: Vec<String>,
    /// A folder among these ends in a slash, and what it holds is not listed.
    pub ignored: Vec<String>,
}

/// The files that git looks for beyond those that it tracks.
#[derive(Clone, Copy)]
pub(super) enum Search {
    None,
    Untracked,
}

/// A file in a commit.
pub(super) struct Blob {
    id: String,
    pub bytes: usize,
}

fn entries(output: &[u8]) -> impl Iterator<Item = &str> {
    output.split(|byte| *byte == 0).flat_map(str::from_utf8).filter(|entry| !entry.is_empty())
}

/// A git that has been started, and may wait for its input. Dropping it stops it.
struct Running(Child);

impl Running {
    fn finish(mut self, input: String) -> Option<Vec<u8>> {
        let mut stdin = self.0.stdin.take()?;
        let mut stdout = self.0.stdout.take()?;
        let (sender, receiver) = mpsc::channel();
        if !input.is_empty() {
            thread::spawn(move || stdin.write_all(input.as_bytes()));
        }
        thread::spawn(move || {
            let mut output = Vec::new();
            stdout.read_to_end(&mut output).map(|_| sender.send(output))
        });
        let output = receiver.recv_timeout(TIMEOUT).ok()?;
        self.0.wait().ok()?.success().then_some(output)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Git {
    pub fn around(folder: &Path) -> Option<Self> {
        Some(Self { top: git::work_tree(folder)?.to_owned() })
    }

    fn start(&self, arguments: &str) -> Option<Running> {
        let mut git = git::command(&self.top, arguments);
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok().map(Running)
    }

    fn run(&self, arguments: &str) -> Option<Vec<u8>> {
        self.start(arguments)?.finish(String::new())
    }

    pub fn start_status(&self, search: Search) -> Option<StatusReader> {
        let search = match search {
            Search::None => "--untracked-files=no",
            Search::Untracked => "--untracked-files=all --ignored=matching",
        };
        let arguments = "status --porcelain=v2 -z --branch --no-ahead-behind --no-renames --ignore-submodules=all";
        self.start(&format!("{arguments} {search}")).map(StatusReader)
    }

    /// The user's own list of what to ignore, if the settings name one.
    pub fn excludes_file(&self) -> Option<PathBuf> {
        let output = self.run("config -z --path core.excludesFile")?;
        entries(&output).next().map(|path| self.top.join(path))
    }

    /// Lists the paths in which two commits differ.
    pub fn changed_between(&self, old: &str, new: &str) -> Option<Vec<String>> {
        let arguments =
            format!("diff-tree -r -z --name-only --no-renames --ignore-submodules {old} {new}");
        Some(entries(&self.run(&arguments)?).map(str::to_owned).collect())
    }

    /// Starts the two programs that read a commit, so that they are ready when they are needed.
    pub fn readers(&self) -> Option<(BlobFinder, BlobReader)> {
        let finder = BlobFinder(self.start("cat-file --batch-check")?);
        Some((finder, BlobReader(self.start("cat-file --batch")?)))
    }
}

pub(super) struct StatusReader(Running);

impl StatusReader {
    pub fn status(self) -> Option<Status> {
        let mut status = Status::default();
        for entry in entries(&self.0.finish(String::new())?) {
            let after =
                |fields: usize| entry.splitn(fields + 1, ' ').nth(fields).map(str::to_owned);
            match entry.as_bytes() {
                [b'1', ..] => status.changed.extend(after(8)),
                [b'u', ..] => status.changed.extend(after(10)),
                [b'?', ..] => status.untracked.extend(after(1)),
                [b'!', ..] => status.ignored.extend(after(1)),
                _ if entry.starts_with("# branch.oid ") => {
                    status.head = after(2).filter(|id| id != "(initial)");
                }
                _ => {}
            }
        }
        Some(status)
    }
}

pub(super) struct BlobFinder(Running);

impl BlobFinder {
    /// Finds each of some paths in a commit.
    pub fn blobs(self, commit: &str, paths: &[&str]) -> Option<Vec<Option<Blob>>> {
        if paths.is_empty() {
            return Some(Vec::new());
        }
        // A name with a line break must not ask two questions.
        let asked = paths.iter().map(|path| format!("{commit}:{}\n", path.replace('\n', " ")));
        let output = self.0.finish(asked.collect())?;
        let blob = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [id, "blob", bytes] => Some(Blob { id: id.to_owned(), bytes: bytes.parse().ok()? }),
            _ => None,
        };
        Some(String::from_utf8_lossy(&output).lines().map(blob).collect())
    }
}

pub(super) struct BlobReader(Running);

impl BlobReader {
    /// Reads what each of some blobs holds.
    pub fn contents(self, blobs: &[&Blob]) -> Option<Vec<Vec<u8>>> {
        if blobs.is_empty() {
            return Some(Vec::new());
        }
        let asked = blobs.iter().map(|blob| format!("{}\n", blob.id));
        let output = self.0.finish(asked.collect())?;
        let mut rest = &output[..];
        let mut contents = Vec::new();
        for blob in blobs {
            let start = memchr::memchr(b'\n', rest)? + 1;
            contents.push(rest.get(start..start + blob.bytes)?.to_vec());
            rest = rest.get(start + blob.bytes + 1..)?;
        }
        Some(contents)
    }
}
