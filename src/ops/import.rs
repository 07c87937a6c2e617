//! Importing transcripts: finding them, reading each in turn, and following them as they grow.

use std::{
    cell::Cell,
    collections::{BTreeMap, VecDeque},
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use deedbook_capture::import::{
    Bookmarks, Cache, Importer, ReadAhead, Stamp, histories, is_being_written, transcripts_in,
};
use deedbook_capture::machine_name;
pub use deedbook_capture::{
    Origin,
    import::{Doubt, FileReport, OnDoubt, Withheld},
};
use deedbook_proto::{Limits, v1::Role};
use deedbook_sdk::Session;
use foldhash::{HashMap, HashSet};

use super::operator::Operator;
use crate::{
    Error, ErrorKind, Result,
    open::{ClosingLedger, HeldLedger, Location, own_key, yielding_sink},
    runtime::block_on,
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const SPOOL_TIMEOUT: Duration = Duration::from_secs(5);
/// Within the ledger's folder, or the one that this machine keeps for a server.
const CACHE_FILE: &str = "run/imported.json";

/// How many files are read at once, the one that is being stored among them.
const FILES_IN_HAND_MIN: usize = 3;
/// More are while they are small, so that no core is idle while the oldest is read.
const FILES_IN_HAND_MAX: usize = 16;
const BYTES_IN_HAND_MAX: u64 = 32 << 20;

/// The formats that can be imported, for an error's next step.
const FORMATS: &str = "it reads Claude Code, Codex, Gemini CLI, Copilot CLI, OpenCode, Cursor, pi, \
    OpenClaw, Hermes, OpenHands, SWE-agent, ATIF, Obot and OTLP";

/// What to import.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// Files, or folders to search. `-` is standard input. With none, the folders are those in which
    /// this user's agents keep their history.
    pub paths: &'a [PathBuf],
    /// An importer's key file. Without one, a folder's own importer key signs.
    pub key: Option<&'a Path>,
    /// Whose the runs are, where their files do not say.
    pub origin: &'a Origin,
    /// What to do with events that may repeat erased or stored content.
    pub on_doubt: OnDoubt,
    /// If given, what is added to the files is imported too, until this becomes true.
    pub follow_until: Option<&'a AtomicBool>,
}

/// What happens during an import.
#[derive(Debug)]
pub enum Event<'a> {
    /// The paths hold no file to read.
    NothingFound,
    /// There was no ledger in this folder, so one was made.
    LedgerCreated(&'a Path),
    /// A pass over files of this many bytes begins.
    PassStarted(u64),
    /// This many more bytes have been read.
    Advanced(u64),
    /// The pass has ended, well or not.
    PassEnded,
    /// A transcript was read.
    Imported {
        /// What it held that was new.
        report: &'a FileReport,
        /// False if this import has read the file before.
        is_first_reading: bool,
    },
    /// A file that was only found in a folder is in no known format.
    LeftAlone(&'a FileReport),
    /// A file could not be imported. The others still are.
    Refused(&'a Error),
    /// The first pass is over, and the files are now followed.
    Following,
    /// The ledger cannot be reached, and is tried again.
    Outage(&'a Error),
}

/// What an import did, over all files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Totals {
    /// How many transcripts were read, or found unchanged.
    pub transcripts: u64,
    /// How many of them were unchanged since their last import, and so were not read.
    pub unchanged: u64,
    /// How many of them are of each format.
    pub formats: BTreeMap<String, u64>,
    /// How many files were left alone.
    pub foreign_files: u64,
    /// How many files or paths were refused.
    pub refused_files: u64,
    /// How many lines were damaged, and skipped.
    pub skipped_lines: u64,
    /// How many records were left out, as they may repeat erased or stored content.
    pub withheld_records: u64,
    /// How many tool calls the transcripts hold.
    pub calls: u64,
    /// How many of them have no time.
    pub undated_calls: u64,
    /// How many records were stored.
    pub records: u64,
    /// Whether it followed its files until it was stopped.
    pub was_interrupted: bool,
}

struct Import<'a> {
    operator: &'a Operator<'a>,
    request: Request<'a>,
    observe: &'a dyn Fn(Event) -> Result<()>,
    /// How each file was when it was last read.
    stamps: HashMap<PathBuf, Stamp>,
    /// The files whose last line was half written then.
    unfinished: HashSet<PathBuf>,
    bookmarks: Bookmarks,
    totals: Totals,
}

/// A file whose turn is near.
struct Upcoming {
    bytes: u64,
    /// Taken before any reading, so that what is added during it shows as a change.
    stamp: Stamp,
    /// The report of its last import, if it has not changed since.
    unchanged: Option<FileReport>,
    /// The stamp under which the cache may remember this import.
    settled: Option<Stamp>,
    reading: Option<ReadAhead>,
}

impl Upcoming {
    fn prepare(file: &Path, request: Request, cache: Option<&Cache>) -> Self {
        let stamp = Stamp::of(file);
        let bytes = size_of_file(file);
        let cache = cache.filter(|_| !request.names(file));
        let unchanged = cache.and_then(|cache| cache.unchanged(file));
        if unchanged.is_some() {
            return Self { bytes, stamp, unchanged, settled: None, reading: None };
        }
        let settled = cache.and_then(|_| Stamp::before_reading(file));
        // A file that is followed needs its bookmark, which stays on this thread.
        let reading = if request.follow_until.is_none() { ReadAhead::start(file) } else { None };
        Self { bytes, stamp, unchanged, settled, reading }
    }
}

fn size_of_file(file: &Path) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}

/// Whether the reading of another file may start.
fn has_room_for(file: &Path, in_hand: &VecDeque<Upcoming>) -> bool {
    let bytes = size_of_file(file) + in_hand.iter().map(|it| it.bytes).sum::<u64>();
    in_hand.len() < FILES_IN_HAND_MIN || bytes <= BYTES_IN_HAND_MAX
}

/// Imports what is new in the transcripts. An error from `observe` ends the import.
///
/// All is stored when it returns. The ledger may still be closing, and can be read meanwhile.
pub fn import(
    operator: &Operator,
    request: Request,
    observe: &dyn Fn(Event) -> Result<()>,
) -> Result<(Totals, ClosingLedger)> {
    let mut import = Import {
        operator,
        request,
        observe,
        stamps: HashMap::default(),
        unfinished: HashSet::default(),
        bookmarks: Bookmarks::default(),
        totals: Totals::default(),
    };
    let closing = block_on(import.run())?;
    Ok((import.totals, closing))
}

/// The error for an import that found files, but no transcript among them.
pub(crate) fn no_known_format() -> Error {
    Error::invalid("none of these files is in a format that `import` knows").then(FORMATS)
}

/// Says that a file is in no known format, and why if that is known.
pub(crate) fn unknown_format(report: &FileReport) -> String {
    let cause = report.problems.first().map(|problem| format!(" ({problem})"));
    format!("{} is in an unknown format{}", report.path, cause.unwrap_or_default())
}

impl Request<'_> {
    fn is_stopped(&self) -> bool {
        self.follow_until.is_some_and(|stop| stop.load(Relaxed))
    }

    fn files(&self) -> impl Iterator<Item = Result<PathBuf>> {
        let paths = if self.paths.is_empty() { histories() } else { self.paths.to_vec() };
        paths.into_iter().flat_map(|path| transcripts_in(&path))
    }

    /// Whether the user named this very file, and not a folder that holds it.
    fn names(&self, file: &Path) -> bool {
        self.paths.iter().any(|named| named == file)
    }
}

impl Import<'_> {
    async fn run(&mut self) -> Result<ClosingLedger> {
        let request = self.request;
        let mut files = Vec::new();
        for found in request.files() {
            match found {
                Ok(file) => files.push(file),
                Err(error) => self.refuse(&error)?,
            }
        }
        if files.is_empty() && self.totals.refused_files > 0 {
            return Ok(ClosingLedger::default());
        }
        if files.is_empty() && request.follow_until.is_none() {
            (self.observe)(Event::NothingFound)?;
        }
        let closing = self.pass(&files).await?;
        if request.follow_until.is_none() {
            return Ok(closing);
        }
        drop(closing);
        self.follow().await?;
        self.totals.was_interrupted = true;
        Ok(ClosingLedger::default())
    }

    /// Imports changes until it is stopped. The ledger is held only while there is something to
    /// store, so that other writers get to it.
    async fn follow(&mut self) -> Result<()> {
        (self.observe)(Event::Following)?;
        let mut outage = None;
        while !self.request.is_stopped() {
            tokio::time::sleep(POLL_INTERVAL).await;
            let has_changed = |file: &PathBuf| {
                let is_torn = self.unfinished.contains(file) && !is_being_written(file);
                is_torn || self.stamps.get(file) != Some(&Stamp::of(file))
            };
            let changed: Vec<_> = self.request.files().flatten().filter(has_changed).collect();
            if changed.is_empty() {
                continue;
            }
            match self.pass(&changed).await {
                Ok(_) => outage = None,
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    if outage.is_none() {
                        (self.observe)(Event::Outage(&error))?;
                    }
                    outage = Some(error);
                }
                Err(error) => return Err(error),
            }
        }
        outage.map_or(Ok(()), Err)
    }

    async fn open_session(&self, held: &HeldLedger) -> Result<Session> {
        let location = self.operator.location();
        // A hook's account of an event says more, so it goes first if it can.
        if let Ok(target) = location.target()
            && target.waiting().is_ok_and(|files| files > 0)
        {
            let _ = target.deliver(None, SPOOL_TIMEOUT).await;
        }
        if let Location::Server(_) = location {
            let key = location.key(self.request.key).await?;
            return self.operator.session(key).await;
        }
        let folder = location.folder()?;
        if folder.create_on_first_use()? {
            (self.observe)(Event::LedgerCreated(folder.path()))?;
        }
        let sink = yielding_sink(&folder, held).await?;
        let key = match self.request.key {
            Some(path) => location.key(Some(path)).await?,
            None => own_key(&folder, &sink, Role::Importer).await?,
        };
        Ok(location.session_on(sink, key))
    }

    /// Reads each of the files once.
    async fn pass(&mut self, files: &[PathBuf]) -> Result<ClosingLedger> {
        let held = HeldLedger::default();
        let mut session = self.open_session(&held).await?;
        (self.observe)(Event::PassStarted(files.iter().map(|file| size_of_file(file)).sum()))?;
        let mut files = files.iter();
        let mut outcome = self.read_files(&mut session, &mut files).await;
        while let Ok(ControlFlow::Break(())) = outcome {
            // The old stream would have a gap where the refused batch was.
            session = session.with_limits(Limits::default());
            outcome = self.read_files(&mut session, &mut files).await;
        }
        (self.observe)(Event::PassEnded)?;
        self.operator.warn_of_notices(&mut session);
        outcome.map(|_| held.start_closing())
    }

    /// Reads files to their end, or breaks after one of which the ledger refused a batch.
    async fn read_files(
        &mut self,
        session: &mut Session,
        files: &mut std::slice::Iter<'_, PathBuf>,
    ) -> Result<ControlFlow<()>> {
        let request = self.request;
        let observe = self.observe;
        let was_cut_short = Cell::new(false);
        let advance = |bytes| {
            if observe(Event::Advanced(bytes)).is_err() || request.is_stopped() {
                was_cut_short.set(true);
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let mut origin = request.origin.clone();
        if let Ok(target) = self.operator.location().target() {
            origin = machine_name::with_that_of_hooks(origin, &target);
        }
        let mut importer =
            Importer::new(session).await?.with_origin(origin).on_doubt(request.on_doubt);
        let mut cache = self.open_cache(importer.session()).await?;
        let mut flow = ControlFlow::Continue(());
        let mut in_hand = VecDeque::new();
        while !request.is_stopped() {
            for file in files.clone().take(FILES_IN_HAND_MAX).skip(in_hand.len()) {
                if !has_room_for(file, &in_hand) {
                    break;
                }
                in_hand.push_back(Upcoming::prepare(file, request, cache.as_ref()));
            }
            let Some((file, upcoming)) = files.next().zip(in_hand.pop_front()) else { break };
            let Upcoming { bytes, stamp, unchanged, settled, reading } = upcoming;
            let outcome = if let Some(report) = unchanged {
                let _ = advance(bytes);
                Ok(report)
            } else if let Some(reading) = reading {
                importer.import_read(file, reading, |bytes| _ = advance(bytes)).await
            } else {
                let bookmarks = request.follow_until.map(|_| &mut self.bookmarks);
                importer.import(file, bookmarks, advance).await
            };
            if let (Some(cache), Some(settled), Ok(report)) = (&mut cache, settled, &outcome)
                && !was_cut_short.get()
            {
                cache.remember(file, settled, report);
            }
            if outcome.as_ref().is_ok_and(|report| report.unfinished) {
                self.unfinished.insert(file.clone());
            } else {
                self.unfinished.remove(file);
            }
            match outcome {
                Ok(report) => self.count(&report, file)?,
                Err(error) if error.kind() == ErrorKind::Invalid => self.refuse(&error)?,
                Err(error) if error.kind() == ErrorKind::TooLarge => {
                    self.refuse(&error.at(file.display()))?;
                    flow = ControlFlow::Break(());
                }
                Err(error) => return Err(error),
            }
            self.stamps.insert(file.clone(), stamp);
            if flow.is_break() {
                break;
            }
        }
        if let Some(cache) = cache {
            cache.save(importer.session());
        }
        Ok(flow)
    }

    /// The cache serves the first pass alone. Later ones read only what has changed since, and
    /// report only on that part of a file.
    async fn open_cache(&self, session: &mut Session) -> Result<Option<Cache>> {
        match self.operator.location().target() {
            Ok(target) if self.stamps.is_empty() => {
                Ok(Some(Cache::open(target.home.join(CACHE_FILE), session).await?))
            }
            _ => Ok(None),
        }
    }

    /// Adds a file to the totals. One that was named must be a transcript, and one that was only
    /// found in a folder need not be.
    fn count(&mut self, report: &FileReport, file: &Path) -> Result<()> {
        let is_first_reading = !self.stamps.contains_key(file);
        if report.format != FileReport::UNKNOWN {
            self.totals.transcripts += 1;
            self.totals.unchanged += u64::from(report.unchanged);
            *self.totals.formats.entry(report.format.clone()).or_default() += 1;
            self.totals.skipped_lines += report.skipped_lines;
            self.totals.withheld_records += report.withheld.map_or(0, |it| it.records);
            self.totals.calls += report.tool_calls;
            self.totals.undated_calls += report.undated_calls;
            self.totals.records += report.new_records;
            return (self.observe)(Event::Imported { report, is_first_reading });
        }
        if !is_first_reading {
            return Ok(());
        }
        if self.request.names(file) {
            let next_step =
                format!("{FORMATS}; to store records of your own, use `deedbook record`");
            return self.refuse(&Error::invalid(unknown_format(report)).then(next_step));
        }
        self.totals.foreign_files += 1;
        (self.observe)(Event::LeftAlone(report))
    }

    fn refuse(&mut self, error: &Error) -> Result<()> {
        self.totals.refused_files += 1;
        (self.observe)(Event::Refused(error))
    }
}
