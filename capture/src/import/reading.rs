//! Reads one file to its end, and gives its events in batches.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::Duration,
};

use deedbook_proto::error::{Error, Result};
use lru::LruCache;
use serde_json::Value;

use super::{
    event::Event,
    formats::{self, lookalikes},
    item::{ITEM_BYTES_MAX, Item},
    items::{Bookmark, Items},
    json,
    log::{self, Log},
    reader::Format,
    report::FileReport,
};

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

/// One reading of a file, from its start or from a bookmark.
pub(super) struct FileReader<'a> {
    path: &'a Path,
    items: Items<'a>,
    reading: Reading,
    end: FileEnd,
    has_ended: bool,
}

/// How the reading of a file ended.
pub(super) struct FileEnd {
    pub report: FileReport,
    /// What kept the rest of it from being read.
    pub fault: Option<Error>,
}

impl<'a> FileReader<'a> {
    pub fn open(path: &'a Path, bookmarks: Option<&mut Bookmarks>) -> Result<Self> {
        let known = bookmarks.and_then(|bookmarks| bookmarks.0.pop(path));
        let (items, reading) = match known
            .and_then(|(bookmark, reading)| Some((Items::resume(path, &bookmark)?, reading)))
        {
            Some(resumed) => resumed,
            None => {
                let lookalike = lookalikes::owner_of(path);
                (Items::open(path)?, Reading { lookalike, ..Reading::default() })
            }
        };
        let report = FileReport { path: path.display().to_string(), ..FileReport::default() };
        Ok(Self { path, items, reading, end: FileEnd { report, fault: None }, has_ended: false })
    }

    /// Reads until enough events have gathered. `progress` hears how many more bytes have been read.
    pub fn next_batch(&mut self, progress: impl Fn(u64) -> ControlFlow<()>) -> Option<Vec<Event>> {
        if self.has_ended {
            return None;
        }
        let reading = &mut self.reading;
        let mut pending_bytes = 0;
        self.end.fault = loop {
            let item = match self.items.next_item() {
                Ok(Some(item)) => item,
                ended => break ended.err(),
            };
            reading.read(&item, self.path, &mut self.end.report);
            let is_foreign = reading.format.is_none()
                && (reading.lookalike.is_some()
                    || reading.items >= ITEMS_TO_RECOGNISE
                    || item.bytes > ITEM_BYTES_MAX);
            if progress(item.bytes).is_break() || is_foreign {
                break None;
            }
            pending_bytes += item.bytes;
            if reading.log.events.len() >= PENDING_EVENTS || pending_bytes >= PENDING_BYTES {
                return Some(std::mem::take(&mut reading.log.events));
            }
        };
        if let Some(fault) = &self.end.fault {
            reading.log.skip_line(fault.to_string(), "");
        }
        reading.pause(&self.items, &mut self.end.report);
        self.has_ended = true;
        Some(std::mem::take(&mut reading.log.events))
    }

    /// Ends the reading once every batch is stored, and notes where a later one can go on.
    pub fn finish(self, bookmarks: Option<&mut Bookmarks>) -> FileEnd {
        if self.end.fault.is_none()
            && let Some((bookmarks, bookmark)) = bookmarks.zip(self.items.bookmark())
        {
            bookmarks.0.put(self.path.to_owned(), (bookmark, self.reading));
        }
        self.end
    }
}
