//! Remembers which files a ledger holds in full, so that an import need not read them again.
//!
//! It is only a shortcut: without it an import reads every file, and stores nothing twice. It holds
//! digests and counts, and no path.

use std::{
    collections::BTreeMap,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use deedbook_proto::{error::Result, v1::Lookup};
use deedbook_sdk::{Session, files};
use serde::{Deserialize, Serialize};

use super::{find::companion_of, report::FileReport};

/// The longest that file times stand still, where they have fractions of a second and where not.
const FINE_TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_secs(2);

/// A digest of a transcript's metadata, which any change to the transcript changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(String);

/// The files that one ledger is known to hold.
pub struct Cache {
    file: PathBuf,
    content: Content,
    has_changed: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Content {
    /// A digest of the ledger's secret, its origin and this program. A restore that loses records
    /// changes the origin, and another release may read more out of the same files.
    holder: String,
    /// How many records the ledger had when this was saved.
    records: u64,
    /// By the digests of their paths.
    files: BTreeMap<String, (Stamp, FileReport)>,
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(&blake3::hash(bytes).as_bytes()[..16])
}

fn key_of(path: &Path) -> String {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    digest(whole.as_os_str().as_bytes())
}

impl Stamp {
    /// Stamps a transcript without opening it.
    pub fn of(transcript: &Path) -> Self {
        // No program can set a file's change time back, as it can the time of modification.
        let own =
            transcript.metadata().ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
        // Merely reading a database may leave an empty log, or touch its change time.
        let companion = companion_of(transcript).metadata().ok().filter(|it| it.len() > 0);
        let companion = companion.map(|it| (it.len(), it.mtime(), it.mtime_nsec()));
        Self(digest(format!("{own:?} {companion:?}").as_bytes()))
    }

    /// Stamps a transcript that is about to be read. There is no stamp if a change during the
    /// reading might leave the file's times as they are.
    pub fn before_reading(transcript: &Path) -> Option<Self> {
        let stamp = Self::of(transcript);
        let own = transcript.metadata().ok().filter(|it| it.is_file() || it.is_dir())?;
        let companion = companion_of(transcript).metadata().ok();
        let changed =
            Duration::new(own.ctime().try_into().ok()?, own.ctime_nsec().try_into().ok()?);
        let changed = SystemTime::UNIX_EPOCH.checked_add(changed)?;
        let changed =
            companion.and_then(|it| it.modified().ok()).map_or(changed, |it| it.max(changed));
        let tick = if own.ctime_nsec() == 0 { COARSE_TICK } else { FINE_TICK };
        let wait = tick.saturating_sub(changed.elapsed().ok()?);
        if wait > FINE_TICK {
            return None;
        }
        std::thread::sleep(wait);
        Some(stamp)
    }
}

async fn holder(session: &mut Session) -> Result<String> {
    // What the ledger makes of any digest stands for the secret that names its events.
    let sources = vec![Bytes::from_static(&[0; 32])];
    let keyed = session.lookup(Lookup { sources, ..Lookup::default() }).await?.keyed_sources;
    let origin = session.checkpoint().map(|checkpoint| &checkpoint.claim().origin);
    let program = std::env::current_exe().map(|program| Stamp::of(&program)).ok();
    Ok(digest(format!("{keyed:?} {origin:?} {program:?}").as_bytes()))
}

fn records(session: &Session) -> u64 {
    session.checkpoint().map_or(0, |checkpoint| checkpoint.claim().size)
}

impl Cache {
    /// Reads `file`, and keeps what it says only if that holds for the ledger as it is now.
    pub async fn open(file: PathBuf, session: &mut Session) -> Result<Self> {
        let holder = holder(session).await?;
        let saved = files::read(&file).ok().flatten();
        let saved = saved.and_then(|bytes| serde_json::from_slice::<Content>(&bytes).ok());
        let valid = saved.filter(|it| it.holder == holder && it.records <= records(session));
        let content = valid.unwrap_or(Content { holder, ..Content::default() });
        Ok(Self { file, content, has_changed: false })
    }

    /// What reading the transcript would report, if it has not changed since it was imported.
    pub fn unchanged(&self, transcript: &Path) -> Option<FileReport> {
        let (stamp, report) = self.content.files.get(&key_of(transcript))?;
        let path = transcript.display().to_string();
        (*stamp == Stamp::of(transcript)).then(|| FileReport { path, ..report.clone() })
    }

    /// Notes an import, unless the next would have something to report or to try again.
    pub fn remember(&mut self, transcript: &Path, stamp: Stamp, report: &FileReport) {
        let is_foreign = report.format == FileReport::UNKNOWN;
        let is_whole = report.skipped_lines == 0 && report.stray_results == 0 && !report.unfinished;
        if is_foreign || is_whole && report.withheld.is_none() {
            let report = FileReport {
                path: String::new(),
                new_records: 0,
                unchanged: true,
                problems: Vec::new(),
                ..report.clone()
            };
            self.content.files.insert(key_of(transcript), (stamp, report));
            self.has_changed = true;
        }
    }

    /// Writes the file. If that fails, the next import only reads more.
    pub fn save(mut self, session: &Session) {
        self.content.records = records(session);
        if self.has_changed
            && let Ok(bytes) = serde_json::to_vec(&self.content)
        {
            let _ = files::create_folder_for(&self.file)
                .and_then(|()| files::replace(&self.file, &bytes));
        }
    }
}
