//! Which files in a folder may be transcripts.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

use deedbook_proto::error::{Error, Result};

use super::formats::opencode::folder as opencode;

/// OpenClaw adds these, and a time, to the name of a session that it sets aside.
const SET_ASIDE: [&str; 2] = [".jsonl.reset.", ".jsonl.deleted."];
const EXTENSIONS: [&str; 11] = [
    "jsonl", "ndjson", "json", "traj", "db", "sqlite", "sqlite3", "pb", "binpb", "protobuf", "otlp",
];

fn may_be_transcript(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let name = [".gz", ".zst"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_set_aside = SET_ASIDE.iter().any(|mark| name.contains(mark));
    (EXTENSIONS.contains(&extension) || is_set_aside) && path.is_file()
}

/// OpenHands keeps each event in a file: `event-00007-<id>.json`, or earlier `events/7.json`.
fn event_number(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str()?.strip_suffix(".json")?;
    match name.strip_prefix("event-") {
        Some(rest) => rest.split_once('-')?.0.parse().ok(),
        None => name
            .parse()
            .ok()
            .filter(|_| path.parent().is_some_and(|folder| folder.ends_with("events"))),
    }
}

/// In the order of their numbers.
pub(super) fn event_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files =
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| event_number(file).is_some());
    files.sort_by_cached_key(|file| event_number(file));
    Ok(files)
}

/// The other file whose change is a change to this transcript: a database's log, or the latest of
/// a folder's files, which may have been empty when the folder last changed.
pub(super) fn companion_of(transcript: &Path) -> PathBuf {
    let mut latest = None;
    if transcript.is_dir() {
        latest = opencode::latest_file(transcript).or_else(|| event_files(transcript).ok()?.pop());
    }
    latest.unwrap_or_else(|| OsString::from_iter([transcript.as_os_str(), "-wal".as_ref()]).into())
}

/// The file itself, or what may be transcripts anywhere in a folder, in a steady order. A folder of
/// event files, or of one OpenCode session's messages, is one transcript. An error stands for a place that cannot be read.
pub fn transcripts_in(path: &Path) -> Vec<Result<PathBuf>> {
    match path.metadata() {
        _ if path == Path::new("-") => return vec![Ok(path.to_owned())],
        Err(error) => return vec![Err(Error::invalid(Error::of_named_path(path, error)))],
        Ok(metadata) if !metadata.is_dir() => return vec![Ok(path.to_owned())],
        Ok(_) => {}
    }
    let mut found = Vec::new();
    let mut entries = walkdir::WalkDir::new(path).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next() {
        match entry.map(walkdir::DirEntry::into_path) {
            Ok(folder) if opencode::storage_of(&folder).is_some() => {
                entries.skip_current_dir();
                found.push(Ok(folder));
            }
            Ok(folder) if opencode::is_read_with_messages(&folder) => entries.skip_current_dir(),
            Ok(file) if event_number(&file).is_some() => {
                found.extend(file.parent().map(|folder| Ok(folder.to_owned())))
            }
            Ok(file) if may_be_transcript(&file) => found.push(Ok(file)),
            Ok(_) => {}
            Err(error) => found.push(Err(Error::invalid_from(error))),
        }
    }
    found.dedup();
    found
}
