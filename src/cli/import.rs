//! The command that imports transcripts.

use std::{
    cell::{Cell, RefCell},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use clap::Args;
use deedbook_query::text::counted;
use indicatif::ProgressBar;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{Context, Exit, import_findings, output};
use crate::{
    Error, Result,
    ops::import::{self, Doubt, Event, FileReport, OnDoubt, Origin, Request, Totals, Withheld},
};

const FOREIGN_FILES_LISTED: u64 = 10;

/// Import agents' transcripts and traces, adding only what is new
#[derive(Args)]
#[command(
    after_help = "Reads Claude Code, Codex, Gemini CLI, Copilot CLI, OpenCode, Cursor, pi, OpenClaw, Hermes, OpenHands, SWE-agent, ATIF, Obot and OTLP, plain or compressed.\n\nExamples:\n  deedbook import\n  deedbook import --follow ~/.codex/sessions"
)]
pub(super) struct Import {
    /// Files, or folders to search; - is standard input [default: every agent's history on this machine]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Go on importing what is added, until interrupted
    #[arg(long, short)]
    follow: bool,
    /// An importer's key [default: one that the local ledger makes for itself]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The person that the agents acted for [default: you, for a file in an agent's own folder]
    #[arg(long, value_name = "NAME")]
    person: Option<String>,
    /// The machine that they ran on [default: this one, for such a file]
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// Store also the records that were withheld, as they may repeat erased or stored content
    #[arg(long, requires = "paths")]
    store_withheld: bool,
}

/// Tells the user what an import does.
struct Reporter<'a> {
    context: &'a Context,
    /// For an import that follows its files, what stops it.
    stop: Option<&'a AtomicBool>,
    bar: RefCell<ProgressBar>,
    foreign_files: Cell<u64>,
}

/// A flag that SIGINT and SIGTERM raise.
fn stop_on_signals() -> Result<Arc<AtomicBool>> {
    let stop = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        // A second signal ends a wait that the first could not.
        signal_hook::flag::register_conditional_default(signal, stop.clone())?;
        signal_hook::flag::register(signal, stop.clone())?;
    }
    Ok(stop)
}

impl Import {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if self.follow && self.paths.iter().any(|path| path == Path::new("-")) {
            return Err(Error::invalid("--follow needs files or folders, and not standard input"));
        }
        let stop = if self.follow { Some(stop_on_signals()?) } else { None };
        let reporter = Reporter {
            context,
            stop: stop.as_deref(),
            bar: RefCell::new(ProgressBar::hidden()),
            foreign_files: Cell::new(0),
        };
        let request = Request {
            paths: &self.paths,
            key: self.key.as_deref(),
            origin: &Origin { person: self.person, machine: self.machine, ..Origin::default() },
            on_doubt: if self.store_withheld { OnDoubt::Store } else { OnDoubt::Withhold },
            follow_until: stop.as_deref(),
        };
        let start = import_findings::next_index(context);
        // The findings are worked out while the ledger closes.
        let (totals, _closing) =
            import::import(&context.operator()?, request, &|event| reporter.tell(event))?;
        if let more @ 1.. = reporter.foreign_files.get().saturating_sub(FOREIGN_FILES_LISTED) {
            output::note(&format!("note: {more} more files in no known format were left alone"));
        }
        if totals.was_interrupted {
            return Ok(Exit::Yes);
        }
        if self.paths.is_empty() {
            note_what_was_found(&totals);
        } else if totals.transcripts == 0 && totals.foreign_files > 0 && totals.refused_files == 0 {
            return Err(import::no_known_format());
        }
        conclude(context, &totals, start)
    }
}

fn note_what_was_found(totals: &Totals) {
    let found: Vec<_> =
        totals.formats.iter().map(|(name, count)| format!("{name} ({count})")).collect();
    if !found.is_empty() {
        output::note(&format!("note: found transcripts of {}", found.join(", ")));
    }
}

fn note_withheld(path: &str, withheld: Withheld) {
    let why = match withheld.cause {
        Doubt::ErasedLine => {
            "a line of it was erased while it was damaged, and they may bring that back; \
             to have them, give --store-withheld and then erase again"
        }
        Doubt::Damage => {
            "damage hides which events were stored or erased; run `deedbook repair`, \
             or give --store-withheld and then erase again"
        }
        Doubt::FormerRun => {
            "release 0.1 may have stored their run under other redaction rules; \
             import with those rules, or give --store-withheld if the run is new"
        }
    };
    output::note(&format!("withheld: {} of {path}: {why}", counted(withheld.records, "record")));
}

/// Prints the totals of an import that has read all of its files, and returns its exit status.
/// `start` is the size that the ledger had before it.
fn conclude(context: &Context, totals: &Totals, start: u64) -> Result<Exit> {
    let Totals { transcripts, calls, records, .. } = *totals;
    if totals.undated_calls > 0 {
        output::note(&format!(
            "note: no time is given for {}, so answers and filters use another time in the file, \
             or else that of the import",
            counted(totals.undated_calls, "call")
        ));
    }
    if !context.json && transcripts > 0 {
        output::line(format!(
            "Read {transcripts} transcript(s) with {calls} tool calls, and stored {records} new records."
        ))?;
        if totals.unchanged > 0 {
            output::line(format!("{} had not changed since the last import.", totals.unchanged))?;
        }
        import_findings::print(context, start)?;
    }
    let is_whole =
        totals.refused_files == 0 && totals.skipped_lines == 0 && totals.withheld_records == 0;
    Ok(if is_whole { Exit::Yes } else { Exit::BadInput })
}

impl Reporter<'_> {
    fn tell(&self, event: Event) -> Result<()> {
        match event {
            Event::PassStarted(bytes) => {
                let bar = output::progress_bar("{bytes} of {total_bytes}");
                bar.set_length(bytes);
                self.bar.replace(bar);
            }
            Event::Advanced(bytes) => self.bar.borrow().inc(bytes),
            Event::PassEnded => self.bar.borrow().finish_and_clear(),
            Event::NothingFound => output::note("note: no transcript was found"),
            Event::LedgerCreated(path) => {
                output::note(&format!("note: created a ledger in {}", path.display()));
            }
            Event::Following => output::note("following; stop with Ctrl-C"),
            Event::Outage(error) => output::warning(&format!("{error}; trying again")),
            Event::Refused(error) => self.bar.borrow().suspend(|| output::report(error)),
            Event::LeftAlone(report) => self.bar.borrow().suspend(|| self.left_alone(report))?,
            Event::Imported { report, is_first_reading } => self.bar.borrow().suspend(|| {
                self.note_problems(report);
                if is_first_reading && let count @ 1.. = report.stray_results {
                    let path = &report.path;
                    output::note(&format!(
                        "note: {path} has {count} result(s) without their calls"
                    ));
                }
                if is_first_reading || report.new_records > 0 { self.print(report) } else { Ok(()) }
            })?,
        }
        Ok(())
    }

    fn left_alone(&self, report: &FileReport) -> Result<()> {
        if report.unchanged {
            return self.print(report);
        }
        self.foreign_files.set(self.foreign_files.get() + 1);
        if self.foreign_files.get() <= FOREIGN_FILES_LISTED {
            output::note(&format!("note: {}, and was left alone", import::unknown_format(report)));
        }
        self.print(report)
    }

    fn note_problems(&self, report: &FileReport) {
        let path = &report.path;
        for problem in &report.problems {
            output::note(&format!("skipped: {path}, {problem}"));
        }
        if let more @ 1.. = report.skipped_lines - report.problems.len() as u64 {
            output::note(&format!("skipped: {path}, {more} more damaged lines"));
        }
        if let Some(withheld) = report.withheld {
            note_withheld(path, withheld);
        }
        if report.unfinished && self.stop.is_none() {
            output::note(&format!(
                "note: the last line of {path} is half written, and waits for the next import"
            ));
        }
    }

    fn print(&self, report: &FileReport) -> Result<()> {
        if self.context.json {
            let is_read = output::json(&[report])?;
            // A follower whose reader has gone should end too.
            if !is_read && let Some(stop) = self.stop {
                stop.store(true, Relaxed);
            }
        } else if self.stop.is_some() && report.new_records > 0 {
            output::line(format!("{}: {} new records", report.path, report.new_records))?;
        }
        Ok(())
    }
}
