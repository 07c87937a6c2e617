//! Reads one file to its end, and stores its events as they gather.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::Duration,
};

use deedbook_proto::{
    error::{Error, ErrorKind, Reason, Result},
    v1::{Lookup, Role},
};
use deedbook_sdk::Session;
use lru::LruCache;
use serde_json::Value;

use super::{
    formats::{self, lookalikes},
    item::{ITEM_BYTES_MAX, Item},
    items::{Bookmark, Items},
    json,
    log::{self, Log},
    reader::Format,
    report::FileReport,
    store::store,
    tools::Tools,
};
use crate::origin::{Origin, Presence};

/// Events are sent once this many, or this much input, have gathered.
const PENDING_EVENTS: usize = 2048;
const PENDING_BYTES: u64 = 16 << 20;
/// A file with no known item among this many is of another format.
const ITEMS_TO_RECOGNISE: u64 = 200;
const BOOKMARKS_MAX: usize = 32;
/// How long a writer may take to finish a line.
const LINE_TIMEOUT: Duration = Duration::from_secs(60);

/// Whether a file was written so lately that its last line may yet be finished. A pipe's never is.
pub fn is_being_written(path: &Path) -> bool {
    let file = path.metadata().ok().filter(|metadata| metadata.is_file());
    let Some(modified) = file.and_then(|metadata| metadata.modified().ok()) else { return false };
    // A time in the future is of another machine's clock.
    modified.elapsed().unwrap_or_else(|ahead| ahead.duration()) < LINE_TIMEOUT
}

/// What has been made of one file so far.
#[derive(Default)]
struct Reading {
    format: Option<Format>,
    /// The agent that wrote the file, if it is one that only resembles a known one.
    lookalike: Option<&'static str>,
    log: Log,
    items: u64,
}

/// Lets files that have only grown be read on from where they ended.
pub struct Bookmarks(LruCache<PathBuf, (Bookmark, Reading)>);

impl Default for Bookmarks {
    fn default() -> Self {
        Self(log::latest(BOOKMARKS_MAX))
    }
}

fn cannot_be_imported(agent: &str) -> String {
    format!("{agent} wrote it, whose files cannot be imported")
}

impl Reading {
    fn read(&mut self, item: &Item, path: &Path, report: &mut FileReport) {
        if item.is_half_written && is_being_written(path) {
            report.unfinished = true;
            return;
        }
        self.items += 1;
        let values = match &item.value {
            Ok(Value::Array(values)) => values,
            Ok(value) => std::slice::from_ref(value),
            Err(error) => return self.skip(&item.place, error, &item.damaged_text, report),
        };
        for value in values {
            match json::unfolded(value).and_then(|value| self.read_value(&value, path)) {
                Ok(matters) => report.ignored_lines += u64::from(!matters),
                Err(error) => self.skip(&item.place, &error, &json::plain(value), report),
            }
        }
    }

    /// Says whether the value mattered.
    fn read_value(&mut self, value: &Value, path: &Path) -> Result<bool> {
        let lookalike = lookalikes::writer_of(value);
        if self.format.is_none() {
            self.lookalike = self.lookalike.or(lookalike);
            if self.lookalike.is_some() {
                return Ok(false);
            }
            self.format = formats::detect(value, path);
        } else if let Some(agent) = lookalike {
            return Err(Error::invalid(cannot_be_imported(agent)));
        }
        if let Some(format) = &mut self.format
            && format.reader.read(value, &mut self.log)?
        {
            return Ok(true);
        }
        match self.other_format(value, path) {
            Some(other) => Err(Error::invalid(format!(
                "it is of the format {other}, which needs a file of its own"
            ))),
            None => Ok(false),
        }
    }

    fn skip(&mut self, place: &str, error: &Error, text: &str, report: &mut FileReport) {
        report.skip(place, error);
        self.log.skip_line(format!("{}, {place}: {error}", report.path), text);
    }

    /// Names the format of a value that is not of the file's own, as when files were joined.
    fn other_format(&self, value: &Value, path: &Path) -> Option<&'static str> {
        let own = self.format.as_ref()?.name;
        let found = formats::detect(value, path)?.name;
        // Not every hook's payload shows which host it is from.
        let are_payloads = [own, found].iter().all(|name| name.ends_with("-hooks"));
        (found != own && !are_payloads).then_some(found)
    }

    fn pause(&mut self, items: &Items, report: &mut FileReport) {
        if let Some(format) = &mut self.format {
            format.reader.pause(&mut self.log);
            self.log.end_turns();
            self.log.store_skipped(format.name);
        }
        // The call of a waiting result may be on the half-written line.
        if !report.unfinished {
            report.stray_results = self.log.store_strays();
        }
        let counts = self.log.counts;
        report.tool_calls = counts.calls;
        report.nested_calls = counts.nested;
        report.unanswered_calls = counts.calls - counts.answered;
        report.undated_calls = counts.undated;
        let unnamed = match items.format() {
            _ if self.lookalike.is_some() => FileReport::UNKNOWN,
            Some(format) => format,
            None if self.items == 0 => "empty",
            None => FileReport::UNKNOWN,
        };
        report.format = self.format.as_ref().map_or(unnamed, |format| format.name).to_owned();
        if let Some(agent) = self.lookalike {
            report.problems = vec![cannot_be_imported(agent)];
            report.skipped_lines = 0;
        }
    }
}

/// Imports files through a session whose key is an importer's.
pub struct Importer<'a> {
    session: &'a mut Session,
    origin: Origin,
}

impl<'a> Importer<'a> {
    /// Checks the session's key. Any other role would pass unsigned events off as its own word.
    pub async fn new(session: &'a mut Session) -> Result<Self> {
        Tools::of_process()?;
        if session.lookup(Lookup::default()).await?.enrolment.unwrap_or_default().role()
            != Role::Importer
        {
            return Err(Error::new(
                ErrorKind::Forbidden,
                "wrong role: importing needs a key with the role importer",
            )
            .because(Reason::NeedsImporterKey));
        }
        Ok(Self { session, origin: Origin::default() })
    }

    /// Says whose the runs are, where their files do not.
    pub fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// The session that it stores through.
    pub fn session(&mut self) -> &mut Session {
        self.session
    }

    /// Stores what is new in one file. `progress` hears how many more bytes have been read.
    ///
    /// An error of the kind `Invalid` is the file's own, and what came before the fault has been stored.
    pub async fn import(
        &mut self,
        path: &Path,
        mut bookmarks: Option<&mut Bookmarks>,
        progress: impl Fn(u64) -> ControlFlow<()>,
    ) -> Result<FileReport> {
        let mut report = FileReport { path: path.display().to_string(), ..FileReport::default() };
        let known = bookmarks.as_mut().and_then(|bookmarks| bookmarks.0.pop(path));
        let (mut items, mut reading) = match known
            .and_then(|(bookmark, reading)| Some((Items::resume(path, &bookmark)?, reading)))
        {
            Some(resumed) => resumed,
            None => {
                let lookalike = lookalikes::owner_of(path);
                (Items::open(path)?, Reading { lookalike, ..Reading::default() })
            }
        };
        let mut pending_bytes = 0;
        let fault = loop {
            let item = match items.next_item() {
                Ok(Some(item)) => item,
                ended => break ended.err(),
            };
            reading.read(&item, path, &mut report);
            let is_foreign = reading.format.is_none()
                && (reading.lookalike.is_some()
                    || reading.items >= ITEMS_TO_RECOGNISE
                    || item.bytes > ITEM_BYTES_MAX);
            if progress(item.bytes).is_break() || is_foreign {
                break None;
            }
            pending_bytes += item.bytes;
            drop(item);
            if reading.log.events.len() >= PENDING_EVENTS || pending_bytes >= PENDING_BYTES {
                report.new_records += self.send(&mut reading.log, path).await?;
                pending_bytes = 0;
            }
        };
        if let Some(fault) = &fault {
            reading.log.skip_line(fault.to_string(), "");
        }
        reading.pause(&items, &mut report);
        report.new_records += self.send(&mut reading.log, path).await?;
        if let Some(fault) = fault {
            return Err(match report.new_records {
                0 => fault,
                stored => fault.then(format!(
                    "the {stored} records before that are stored; import it again when it is whole"
                )),
            });
        }
        if let Some((bookmarks, bookmark)) = bookmarks.zip(items.bookmark()) {
            bookmarks.0.put(path.to_owned(), (bookmark, reading));
        }
        Ok(report)
    }

    async fn send(&mut self, log: &mut Log, path: &Path) -> Result<u64> {
        let presence = Presence::of_file(path);
        for event in &mut log.events {
            self.origin.stamp(&mut event.0, presence);
        }
        store(self.session, std::mem::take(&mut log.events)).await
    }
}
