//! The command that imports transcripts.

use std::{
    fs::File,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use clap::Args;
use deedbook_capture::import::{Bookmarks, FileReport, Importer, companion_of, transcripts_in};
use deedbook_proto::{Limits, v1::Role};
use deedbook_query::text::counted;
use deedbook_sdk::Session;
use foldhash::HashMap;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{Context, Exit, context::block_on, output};
use crate::{Error, ErrorKind, Result, open::own_key};

const FORMATS: &str =
    "it reads Claude Code, Codex, OTLP, SWE-agent, OpenHands, ATIF, Hermes and Obot";
const LOOK_EVERY: Duration = Duration::from_millis(500);
const SPOOL_PATIENCE: Duration = Duration::from_secs(5);
const FOREIGN_FILES_LISTED: u64 = 10;

/// Import agents' transcripts and traces, adding only what is new
#[derive(Args)]
#[command(
    after_help = "Reads Claude Code, Codex, OTLP, SWE-agent, OpenHands, ATIF, Hermes and Obot, plain or compressed.\n\nExamples:\n  deedbook import ~/.claude/projects\n  deedbook import --follow ~/.codex/sessions"
)]
pub(super) struct Import {
    /// Files, or folders to search; - is standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Go on importing what is added, until interrupted
    #[arg(long, short)]
    follow: bool,
    /// An importer's key [default: one that the local ledger makes for itself]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

/// The size and time of a file, and of its companion.
type Stamp = [Option<(u64, SystemTime)>; 2];

#[derive(Default)]
struct Progress {
    /// How each file was when it was last read.
    stamps: HashMap<PathBuf, Stamp>,
    bookmarks: Bookmarks,
    is_stopped: Arc<AtomicBool>,
    has_bad_input: bool,
    transcripts: u64,
    foreign_files: u64,
    calls: u64,
    undated_calls: u64,
    records: u64,
}

fn stamp(path: &Path) -> Stamp {
    [path, &companion_of(path)].map(|path| {
        let metadata = path.metadata().ok()?;
        Some((metadata.len(), metadata.modified().ok()?))
    })
}

impl Import {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (mut progress, mut files) = (Progress::default(), Vec::new());
        if self.follow {
            if self.paths.iter().any(|path| path == Path::new("-")) {
                return Err(Error::invalid(
                    "--follow needs files or folders, and not standard input",
                ));
            }
            for signal in [SIGINT, SIGTERM] {
                // A second signal ends a wait that the first could not.
                signal_hook::flag::register_conditional_default(
                    signal,
                    progress.is_stopped.clone(),
                )?;
                signal_hook::flag::register(signal, progress.is_stopped.clone())?;
            }
        }
        for found in self.paths.iter().flat_map(|path| transcripts_in(path)) {
            found.map_or_else(|error| progress.refuse(&error), |file| files.push(file));
        }
        if files.is_empty() && progress.has_bad_input {
            return Ok(Exit::BadInput);
        } else if files.is_empty() && !self.follow {
            output::note("note: no transcript was found");
        }
        block_on(async {
            self.import_all(context, &files, &mut progress).await?;
            if self.follow {
                self.follow(context, &mut progress).await?;
            }
            Ok(())
        })?;
        let Progress { transcripts, foreign_files, calls, records, has_bad_input, .. } = progress;
        if let more @ 1.. = foreign_files.saturating_sub(FOREIGN_FILES_LISTED) {
            output::note(&format!("note: {more} more files in no known format were left alone"));
        }
        if progress.undated_calls > 0 && !self.follow {
            let calls = counted(progress.undated_calls, "call");
            output::note(&format!(
                "note: no time is given for {calls}, so answers and filters use another time in \
                 the file, or else that of the import"
            ));
        }
        if transcripts == 0 && foreign_files > 0 && !has_bad_input && !self.follow {
            return Err(Error::invalid("none of these files is in a format that `import` knows")
                .then(FORMATS));
        }
        if !context.json && transcripts > 0 && !self.follow {
            output::line(format!(
                "Read {transcripts} transcript(s) with {calls} tool calls, and stored {records} new records."
            ))?;
            output::line("Next: deedbook runs")?;
        }
        Ok(if has_bad_input && !self.follow { Exit::BadInput } else { Exit::Yes })
    }

    /// The ledger is held only while there is something to store, so other writers get their turns.
    async fn follow(&self, context: &Context, progress: &mut Progress) -> Result<()> {
        output::note("following; stop with Ctrl-C");
        let mut outage = None;
        while !progress.is_stopped.load(Relaxed) {
            tokio::time::sleep(LOOK_EVERY).await;
            let files = self.paths.iter().flat_map(|path| transcripts_in(path)).flatten();
            let changed: Vec<_> =
                files.filter(|file| progress.stamps.get(file) != Some(&stamp(file))).collect();
            if changed.is_empty() {
                continue;
            }
            match self.import_all(context, &changed, progress).await {
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    if outage.replace(error.clone()).is_none() {
                        output::note(&format!("warning: {error}; trying again"));
                    }
                }
                outcome => outage = outcome.map(|()| None)?,
            }
        }
        outage.map_or(Ok(()), Err)
    }

    async fn session(&self, context: &Context) -> Result<(Option<File>, Session)> {
        // A hook's account of an event says more, so it goes first if it can.
        if let Ok(target) = context.target()
            && target.waiting().is_ok_and(|files| files > 0)
        {
            let _ = target.deliver(None, SPOOL_PATIENCE).await;
        }
        if context.server()?.is_some() {
            // The hooks' courier takes the same lock. With no home folder there is none.
            let turn = context.target().and_then(|it| it.import_lock()).ok();
            return Ok((turn, context.session(self.key.as_deref()).await?));
        }
        let folder = context.folder()?;
        if folder.create_on_first_use()? {
            output::note(&format!("note: created a ledger in {}", folder.path().display()));
        }
        let turn = Some(context.target()?.import_lock()?);
        if self.key.is_some() {
            return Ok((turn, context.session(self.key.as_deref()).await?));
        }
        let sink = context.sink().await?;
        let key = own_key(&folder, &sink, Role::Importer).await?;
        Ok((turn, context.session_on(sink, key)))
    }

    async fn import_all(
        &self,
        context: &Context,
        files: &[PathBuf],
        progress: &mut Progress,
    ) -> Result<()> {
        let (_turn, mut session) = self.session(context).await?;
        let mut importer = Importer::new(&mut session).await?;
        let bar = output::progress_bar("{bytes} of {total_bytes}");
        bar.set_length(
            files.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum(),
        );
        let is_stopped = progress.is_stopped.clone();
        let advance = |bytes| {
            bar.inc(bytes);
            if is_stopped.load(Relaxed) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let mut outcome = Ok(());
        for file in files.iter().take_while(|_| !is_stopped.load(Relaxed)) {
            // Taken first, so that what is added during the reading shows as a change.
            let stamp = stamp(file);
            let bookmarks = self.follow.then_some(&mut progress.bookmarks);
            outcome = match importer.import(file, bookmarks, advance).await {
                Ok(report) => bar.suspend(|| self.tell(report, file, progress, context.json)),
                Err(error) if error.kind() == ErrorKind::Invalid => {
                    bar.suspend(|| progress.refuse(&error));
                    Ok(())
                }
                Err(error) if error.kind() == ErrorKind::TooLarge => {
                    bar.suspend(|| progress.refuse(&error.at(file.display())));
                    // The old stream would have a gap where the refused batch was.
                    session = session.with_limits(Limits::default());
                    importer = Importer::new(&mut session).await?;
                    Ok(())
                }
                Err(error) => Err(error),
            };
            if outcome.is_err() {
                break;
            }
            progress.stamps.insert(file.clone(), stamp);
        }
        bar.finish_and_clear();
        output::notes("warning", &session.take_notices());
        outcome
    }

    /// A file that was named must be a transcript. One that was only found in a folder need not be.
    fn tell(
        &self,
        report: FileReport,
        file: &Path,
        progress: &mut Progress,
        json: bool,
    ) -> Result<()> {
        let (path, is_first_reading) = (&report.path, !progress.stamps.contains_key(file));
        if report.format == "unknown" {
            let cause =
                report.problems.first().map(|problem| format!(" ({problem})")).unwrap_or_default();
            let complaint = format!("{path} is in an unknown format{cause}");
            if !is_first_reading {
                return Ok(());
            } else if self.paths.iter().any(|named| named == file) {
                progress.refuse(&Error::invalid(complaint).then(format!(
                    "{FORMATS}; to store records of your own, use `deedbook record`"
                )));
                return Ok(());
            }
            progress.foreign_files += 1;
            if progress.foreign_files <= FOREIGN_FILES_LISTED {
                output::note(&format!("note: {complaint}, and was left alone"));
            }
        } else {
            progress.transcripts += 1;
            progress.calls += report.tool_calls;
            progress.undated_calls += report.undated_calls;
            progress.records += report.new_records;
            report
                .problems
                .iter()
                .for_each(|problem| output::note(&format!("skipped: {path}, {problem}")));
            if let more @ 1.. = report.skipped_lines - report.problems.len() as u64 {
                output::note(&format!("skipped: {path}, {more} more damaged lines"));
            }
            if let (count @ 1.., true) = (report.stray_results, is_first_reading) {
                output::note(&format!("note: {path} has {count} result(s) without their calls"));
            }
            if report.unfinished && !self.follow {
                output::note(&format!(
                    "note: the last line of {path} is half written, and waits for the next import"
                ));
            }
        }
        match report.new_records {
            0 if !is_first_reading => Ok(()),
            // A follower whose reader has gone should end too.
            _ if json => output::json(&[report])
                .map(|is_read| _ = progress.is_stopped.fetch_or(self.follow && !is_read, Relaxed)),
            count @ 1.. if self.follow => output::line(format!("{path}: {count} new records")),
            _ => Ok(()),
        }
    }
}

impl Progress {
    fn refuse(&mut self, error: &Error) {
        output::report(error);
        self.has_bad_input = true;
    }
}
