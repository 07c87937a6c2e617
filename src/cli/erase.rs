//! The command that erases content, and its preview.

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
};

use clap::{ArgGroup, Args};
use deedbook_query::{
    erasure::{ErasurePlan, Obstacle, Remnant, Selector, TEXT_BYTES_MAX},
    text::counted,
};
use deedbook_sdk::input;

use super::{Context, Exit, access::Signer, output, read};
use crate::{
    Error, Result,
    ops::erasure::{self, Erased, Erasure, OnHold, Request, named_holds},
};

const RUNS_SHOWN: usize = 20;
const INDEXES_SHOWN: usize = 12;
const OUT_OF_REACH: &str =
    "earlier exports and backups, source transcripts and other machines' spools are out of reach";

/// Erase content for good. Headers, proofs and findings stay
#[derive(Args)]
#[command(
    group = ArgGroup::new("selector").required(true),
    after_help = "\
Examples:
  deedbook erase --run r1 --dry-run
  deedbook erase --person 'Ada Park' --reason 'request PRIV-212'
  deedbook erase --text-file leaked.txt --reason 'key rotated, SEC-88' --yes
  deedbook erase --record 42 --attachment dump.sql --reason 'customer data'"
)]
pub(super) struct Erase {
    /// All content of this run
    #[arg(long, group = "selector")]
    run: Option<String>,
    /// With --run: only this agent's run of that id
    #[arg(long, requires = "run", conflicts_with_all = ["records", "person", "text_file", "text", "resume"])]
    agent: Option<String>,
    /// The record with this index; may be repeated
    #[arg(long = "record", value_name = "INDEX", group = "selector")]
    records: Vec<u64>,
    /// With one --record: only its attachment of this name, or number from 1
    #[arg(long, value_name = "NAME", requires = "records", conflicts_with_all = ["run", "person", "text_file", "text", "resume"])]
    attachment: Option<String>,
    /// The runs that act for this person, those that they started, and the name wherever else it is
    #[arg(long, value_name = "NAME", group = "selector")]
    person: Option<String>,
    /// The text in this file, in any encoding; `-` reads standard input, or asks without echo
    #[arg(long, value_name = "FILE", group = "selector")]
    text_file: Option<PathBuf>,
    /// The same, but your shell's history and the process list see it
    #[arg(long, group = "selector", allow_hyphen_values = true)]
    text: Option<String>,
    /// Erase nothing new; finish what a crash cut short
    #[arg(long, group = "selector")]
    resume: bool,
    /// Leave what a hold covers, and erase the rest
    #[arg(long)]
    skip_held: bool,
    #[command(flatten)]
    consent: Consent,
}

/// Whether an erasure goes ahead, and on whose word.
#[derive(Args)]
pub(super) struct Consent {
    /// Show the preview, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    pub signer: Signer,
}

fn read_secret(path: &Path) -> Result<String> {
    if path.as_os_str() == "-" && std::io::stdin().is_terminal() {
        return Ok(rpassword::prompt_password("Text to erase: ")?);
    }
    // An editor or `echo` adds a line end that is no part of the text.
    Ok(input::read_text(path, TEXT_BYTES_MAX as u64)?.trim().to_owned())
}

impl Erase {
    fn selector(&self) -> Result<Selector> {
        if let Some(name) = self.attachment.clone() {
            let [record] = self.records[..] else {
                return Err(Error::invalid("--attachment needs exactly one --record"));
            };
            return Ok(Selector::Attachment { record, name });
        }
        Ok(if let Some(run) = self.run.clone() {
            Selector::Run { agent: self.agent.clone(), run }
        } else if let Some(name) = self.person.clone() {
            Selector::Person(name)
        } else if let Some(path) = &self.text_file {
            Selector::Text(read_secret(path)?)
        } else if let Some(text) = self.text.clone() {
            output::warning("your shell's history may keep the text; --text-file avoids that");
            Selector::Text(text)
        } else if self.resume {
            Selector::Nothing
        } else {
            Selector::Records(self.records.clone())
        })
    }

    pub fn run(self, context: &Context) -> Result<Exit> {
        let request = Request {
            selector: self.selector()?,
            reason: self.consent.signer.reason.clone(),
            on_hold: if self.skip_held { OnHold::Skip } else { OnHold::Refuse },
        };
        self.consent.erase(context, request)
    }
}

fn preview(plan: &ErasurePlan) -> Vec<String> {
    let mut lines = Vec::new();
    if plan.records > 0 {
        let parts = counted(plan.parts, "part");
        let records = counted(plan.records, "record");
        let runs = counted(plan.runs.len() as u64, "run");
        lines.push(format!("This erases {parts} of {records}, in {runs}:"));
        for share in plan.runs.iter().take(RUNS_SHOWN) {
            let records = counted(share.records, "record");
            lines.push(format!("  {}/{}  {records}", share.id.agent, share.id.run));
        }
        if plan.runs.len() > RUNS_SHOWN {
            lines.push("  … (--json lists all)".into());
        }
        let indexes: Vec<_> = plan.indexes.iter().take(INDEXES_SHOWN).map(u64::to_string).collect();
        let more = if plan.records > INDEXES_SHOWN as u64 { ", …" } else { "" };
        lines.push(format!("Indexes: {}{more}", indexes.join(", ")));
    } else if !plan.is_empty() {
        lines.push("No record holds such content now, but the erasure is still recorded.".into());
    }
    let mut tell = |label: &str, count, noun| {
        if count > 0 {
            lines.push(format!("{label}: {}", counted(count, noun)));
        }
    };
    tell("Kept as a masked copy", plan.masked, "part");
    tell("Erased from too", plan.torn_writes, "torn write");
    tell("Kept without particulars", plan.kept_findings, "finding");
    let days = plan.minimum_days;
    tell(&format!("Within the minimum retention of {days} days"), plan.young, "record");
    tell(&format!("Left in place, under {}", named_holds(plan)), plan.held, "record");
    lines
}

/// Says why content stays in a place, and what can be done about it.
fn explanation(cause: Obstacle) -> &'static str {
    match cause {
        Obstacle::Id => "it is in an id, and ids are never erased",
        Obstacle::Governance => "it is in a reason or a policy, and governance is never erased",
        Obstacle::Hold => "a hold covers it; release that, and erase again",
        Obstacle::Digest => {
            "release 0.1 put a digest of the words in the header, which can confirm a guess at them"
        }
        Obstacle::Unsearched => {
            "this may hold it, and cannot be read or searched; --record erases a record whole"
        }
        Obstacle::TornWrite => {
            "this write was cut short by a crash, and may hold it; --record with its index deletes it"
        }
        Obstacle::Spool => "it cannot go alone; deliver or delete the file, and erase again",
        Obstacle::OtherRun => {
            "this is of another run, and states a digest that confirms a guess at what was erased; --text with that digest takes it out"
        }
        Obstacle::Likely => {
            "this names someone who is likely the same person; look at it, and erase by that spelling, or by --run or --record"
        }
        Obstacle::Clock => {
            "it is past the maximum only if the clock was right while the ledger stored nothing; check the date, and give --trust-clock"
        }
        Obstacle::Echo => {
            "this is of another run, and may be an echo of an erased call; look at it, and erase it by --run or --record"
        }
        _ => "see docs/erasure.md",
    }
}

fn place(remnant: &Remnant) -> String {
    let record = remnant.record.map(|index| format!("record {index}"));
    match (&remnant.file, record) {
        (Some(file), Some(record)) => format!("{file} ({record})"),
        (file, record) => file.clone().or(record).unwrap_or_default(),
    }
}

/// Lists the places where content stays, cause by cause.
fn print_remnants(stays: &[Remnant]) {
    for same in stays.chunk_by(|one, other| one.cause == other.cause) {
        let places: Vec<String> = same.iter().take(INDEXES_SHOWN).map(place).collect();
        let more = if same.len() > INDEXES_SHOWN { ", … (--json lists more)" } else { "" };
        let why = explanation(same[0].cause);
        output::warning(&format!("it STAYS in {}{more}: {why}", places.join(", ")));
    }
}

fn print_dry_run(context: &Context, erasure: &Erasure) -> Result<Exit> {
    let plan = erasure.plan();
    if context.json {
        output::json(&[erasure.summary()])?;
    } else if plan.is_empty() && plan.held == 0 && plan.stays.is_empty() {
        output::line("Nothing matches.")?;
    } else {
        output::lines(preview(plan))?;
    }
    print_remnants(&plan.stays);
    Ok(read::conclude(&plan.completeness()))
}

/// Prints what was done. `if_nothing` is the sentence for an erasure that stored no record.
fn print_erased(context: &Context, erased: &Erased, if_nothing: &str) -> Result<()> {
    for path in &erased.cleared {
        output::note(&format!("note: cleared from the spool: {}", path.display()));
    }
    let Some(index) = erased.index else { return context.print(erased, if_nothing) };
    let parts = counted(erased.summary.parts, "part");
    let records = counted(erased.summary.records, "record");
    context.print(erased, format!("Erased {parts} of {records}, on record at index {index}."))?;
    output::note(&format!("note: {OUT_OF_REACH}"));
    Ok(())
}

impl Consent {
    /// Shows what the request would erase, asks, and erases it.
    pub fn erase(&self, context: &Context, request: Request) -> Result<Exit> {
        let if_nothing = match request.selector {
            Selector::Nothing => "Every erasure is finished.",
            _ => "Nothing in the ledger is left to erase.",
        };
        let operator = context.operator()?;
        if !self.dry_run {
            erasure::recover(&operator)?;
        }
        let mut erasure = Erasure::prepare(&operator, request.clone())?;
        if self.dry_run {
            return print_dry_run(context, &erasure);
        }
        if !(context.json && self.yes) {
            for line in preview(erasure.plan()) {
                output::note(&line);
            }
        }
        let mut exit = read::conclude(&erasure.plan().completeness());
        erasure.check()?;
        if !erasure.plan().is_empty() {
            let admin = operator.key(self.signer.key.as_deref())?;
            output::confirm("This cannot be undone. Erase it?", self.yes)?;
            if !self.yes {
                erasure.replan()?;
            }
            erasure.store(&admin)?;
        }
        let erased = erasure.finish()?;
        if !matches!(exit, Exit::Yes) && matches!(request.selector, Selector::Records(_)) {
            // The damage that the plan met may be just what was given up.
            exit = read::conclude(&Erasure::prepare(&operator, request)?.plan().completeness());
        }
        let stays = &erased.summary.stays;
        let if_nothing = if stays.is_empty() { if_nothing } else { "Nothing more can be erased." };
        print_erased(context, &erased, if_nothing)?;
        print_remnants(stays);
        Ok(if stays.is_empty() { exit } else { Exit::CouldNotTell })
    }
}
