//! The command that erases content, and its preview.

use std::{io::IsTerminal, path::PathBuf};

use clap::{ArgGroup, Args};
use deedbook_query::{
    erasure::{ErasurePlan, Selector, TEXT_BYTES_MAX},
    text::counted,
};
use deedbook_sdk::{input, keys::Identity};
use serde_json::{Value, json};

use super::{
    Context, Exit,
    access::Signer,
    context::block_on,
    output::{self, confirm},
    read,
};
use crate::{
    Error, ErrorKind, Result,
    ops::erasure::{self, Swept},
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
    /// All content of this run, also what arrives later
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
    /// The runs that act for this person, and the runs that those started
    #[arg(long, value_name = "NAME", group = "selector")]
    person: Option<String>,
    /// Each part that holds the text in this file; `-` reads standard input, or asks without echo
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
    going: Going,
}

/// How an erasure goes ahead.
#[derive(Args)]
pub(super) struct Going {
    /// Show the preview, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    pub signer: Signer,
}

fn read_secret(path: &std::path::Path) -> Result<String> {
    if path.as_os_str() == "-" && std::io::stdin().is_terminal() {
        return Ok(rpassword::prompt_password("Text to erase: ")?);
    }
    // An editor or `echo` adds a line end that is no part of the text.
    Ok(input::read_text(path, TEXT_BYTES_MAX as u64)?.trim().to_owned())
}

impl Erase {
    fn selector(&mut self) -> Result<Selector> {
        if let Some(name) = self.attachment.take() {
            let [record] = self.records[..] else {
                return Err(Error::invalid("--attachment needs exactly one --record"));
            };
            return Ok(Selector::Attachment { record, name });
        }
        if self.text.is_some() {
            output::note(
                "warning: your shell's history may keep the text; --text-file avoids that",
            );
        }
        let text = self.text_file.as_deref().map(read_secret).transpose()?.or(self.text.take());
        Ok(match (self.run.take(), self.person.take(), text) {
            (Some(run), ..) => Selector::Run { agent: self.agent.take(), run },
            (_, Some(name), _) => Selector::Person(name),
            (.., Some(text)) => Selector::Text(text),
            _ if self.resume => Selector::Nothing,
            _ => Selector::Records(std::mem::take(&mut self.records)),
        })
    }

    pub fn run(mut self, context: &Context) -> Result<Exit> {
        let selector = self.selector()?;
        self.going.erase(context, &selector, self.skip_held)
    }
}

fn holds(plan: &ErasurePlan) -> String {
    format!("the hold `{}`", plan.holds.join("`, the hold `"))
}

fn preview(plan: &ErasurePlan) -> Vec<String> {
    let mut lines = Vec::new();
    if plan.records > 0 {
        let (records, parts) = (counted(plan.records, "record"), counted(plan.parts, "part"));
        let runs = counted(plan.runs.len() as u64, "run");
        lines.push(format!("This erases {parts} of {records}, in {runs}:"));
        let shares = plan.runs.iter().take(RUNS_SHOWN);
        lines.extend(shares.map(|it| {
            format!("  {}/{}  {}", it.id.agent, it.id.run, counted(it.records, "record"))
        }));
        lines.extend((plan.runs.len() > RUNS_SHOWN).then(|| "  … (--json lists all)".to_owned()));
        let indexes: Vec<_> = plan.indexes.iter().take(INDEXES_SHOWN).map(u64::to_string).collect();
        let more = if plan.records > INDEXES_SHOWN as u64 { ", …" } else { "" };
        lines.push(format!("Indexes: {}{more}", indexes.join(", ")));
    } else if !plan.is_empty() {
        lines.push("No record holds such content now, but the erasure is still recorded.".into());
    }
    let counts = [
        (plan.torn_writes, "torn write", "Deleted too, as never acknowledged".to_owned()),
        (plan.kept_findings, "finding", "Kept without particulars".to_owned()),
        (
            plan.young,
            "record",
            format!("Within the minimum retention of {} days", plan.minimum_days),
        ),
        (plan.held, "record", format!("Left in place, under {}", holds(plan))),
    ];
    let told = counts.into_iter().filter(|(count, ..)| *count > 0);
    lines.extend(told.map(|(count, noun, label)| format!("{label}: {}", counted(count, noun))));
    lines
}

/// What was done, over all rounds.
#[derive(Default)]
struct Done {
    records: u64,
    parts: u64,
    kept_findings: u64,
    first_index: Option<u64>,
}

fn report(plan: &ErasurePlan, more: Value) -> Value {
    let mut row = json!({
        "records": plan.records, "parts": plan.parts, "indexes": plan.indexes, "runs": plan.runs,
        "young": plan.young, "held": plan.held, "holds": plan.holds, "permanent": plan.permanent,
        "kept_findings": plan.kept_findings,
    });
    more.as_object().into_iter().flatten().for_each(|(name, value)| row[name] = value.clone());
    row
}

impl Going {
    /// The ledger checks these too. Here they come before the question, and name the way out.
    fn check(&self, plan: &ErasurePlan, skips_held: bool) -> Result<()> {
        let refused = |why: String| Error::new(ErrorKind::Forbidden, why).at("nothing was erased");
        if !plan.holds.is_empty() && !skips_held {
            return Err(refused(format!("it is blocked by {}", holds(plan))).then(
                "`deedbook hold release NAME` lifts a hold, and --skip-held erases the rest",
            ));
        }
        if plan.young > 0 && self.signer.reason.trim().is_empty() {
            let (young, days) = (counted(plan.young, "record"), plan.minimum_days);
            return Err(refused(format!("the minimum retention of {days} days covers {young}"))
                .then("state why it must go sooner, with --reason TEXT"));
        }
        Ok(())
    }

    /// Returns the last plan.
    fn store(
        &self,
        context: &Context,
        key: &Identity,
        (selector, skips_held): (&Selector, bool),
        mut plan: ErasurePlan,
        done: &mut Done,
    ) -> Result<ErasurePlan> {
        while !plan.is_empty() {
            self.check(&plan, skips_held)?;
            let drafts = erasure::drafts(&plan, &self.signer.reason)?;
            let index = context.store_as(key.clone(), drafts)?;
            done.first_index.get_or_insert(index);
            done.records += plan.records;
            done.parts += plan.parts;
            done.kept_findings += plan.kept_findings;
            if !plan.is_partial {
                break;
            }
            plan = context.source()?.plan_erasure(selector)?;
        }
        Ok(plan)
    }

    pub fn erase(&self, context: &Context, selector: &Selector, skips_held: bool) -> Result<Exit> {
        erasure::check_reason(selector, &self.signer.reason)?;
        let mut plan = context.source()?.plan_erasure(selector)?;
        if self.dry_run {
            match context.json {
                true => drop(output::json(&[report(&plan, json!({"erased": false}))])?),
                false if plan.is_empty() && plan.held == 0 => output::line("Nothing matches.")?,
                false => output::lines(preview(&plan))?,
            }
            return Ok(read::conclude(&plan.completeness()));
        }
        if !(context.json && self.yes) {
            preview(&plan).iter().for_each(|line| output::note(line));
        }
        let mut exit = read::conclude(&plan.completeness());
        self.check(&plan, skips_held)?;
        let mut done = Done::default();
        if !plan.is_empty() {
            let key = block_on(context.key(self.signer.key.as_deref()))?;
            if !self.yes {
                confirm("This cannot be undone. Erase it?", false)?;
                // Records and findings may have come while the question stood.
                plan = context.source()?.plan_erasure(selector)?;
            }
            plan = self.store(context, &key, (selector, skips_held), plan, &mut done)?;
        }
        let spool = context.target()?.spool_path();
        let Swept { cleared, left } = erasure::sweep_spool(&spool, selector, &plan)?;
        match context.server()? {
            Some(_) => erasure::wait_for(&context.source()?)?,
            None => erasure::finish_in(&context.folder()?)?,
        }

        for name in &cleared {
            output::note(&format!("note: cleared from the spool: {}", spool.join(name).display()));
        }
        for name in &left {
            output::note(&format!(
                "warning: {} still holds some of it; deliver it or release its hold, and erase again",
                spool.join(name).display()
            ));
            exit = Exit::CouldNotTell;
        }
        let sentence = match done.first_index {
            Some(index) => format!(
                "Erased {} of {}, on record at index {index}.",
                counted(done.parts, "part"),
                counted(done.records, "record")
            ),
            None if matches!(selector, Selector::Nothing) => "Every erasure is finished.".into(),
            None => "Nothing in the ledger is left to erase.".into(),
        };
        let more = json!({
            "erased": done.first_index.is_some(), "index": done.first_index, "records": done.records,
            "parts": done.parts, "kept_findings": done.kept_findings, "spool_files": cleared.len(),
        });
        output::either(context.json, report(&plan, more), sentence)?;
        output::notes("note", &Vec::from_iter(done.first_index.map(|_| OUT_OF_REACH.to_owned())));
        Ok(exit)
    }
}
