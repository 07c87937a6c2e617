//! The command that exports.

use std::{num::NonZeroUsize, path::PathBuf, sync::OnceLock};

use clap::Args;
use deedbook_query::{Parameter, Query, text::counted};
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    Context, Exit,
    filters::{Filtered, Filters, resource_here},
    output, read,
};
use crate::{
    Result,
    manifest::Format,
    ops::export::{self, Existing, Exported, Request, Sample, Step},
};

/// Which actions are meant.
struct Choice;

impl Filtered for Choice {
    fn parameters() -> impl Iterator<Item = Parameter> {
        use Parameter::{Agent, Class, Environment, Run, Since, Until};
        [Agent, Run, Class, Environment, Since, Until].into_iter()
    }
}

/// Write the chosen actions to a signed file for an auditor, and record that in the ledger
#[derive(Args)]
#[command(after_help = "\
Examples:
  deedbook export --format bundle --environment prod --since 2026-01-01 --until 2026-04-01 --out q1.bundle
  deedbook export --format csv --class deploy --out changes.csv
  deedbook export --bundle q1.bundle --format csv --sample 25 --seed 2026-04-07 --out sample.csv")]
pub(super) struct Export {
    /// The file to write. Except for a bundle, FILE.manifest is written beside it
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// What kind of file to write
    #[arg(long, value_enum)]
    format: Format,
    #[command(flatten)]
    choice: Filters<Choice>,
    /// Only actions that concerned this path, URI or glob. A bundle cannot prove that complete
    #[arg(long)]
    resource: Option<String>,
    /// Only actions with a command that could not be read in full. Nor can it prove that
    #[arg(long)]
    opaque: bool,
    /// Give a bundle for an agent or a run the headers of all others, which prove it complete
    #[arg(long)]
    complete: bool,
    /// With --bundle: only this many of the chosen actions, drawn by the seed
    #[arg(long, value_name = "ACTIONS")]
    sample: Option<NonZeroUsize>,
    /// Any text. The same seed draws the same sample [default: a random one, which is printed]
    #[arg(long, value_name = "TEXT", requires = "sample")]
    seed: Option<String>,
    /// Replace FILE and its manifest if they exist
    #[arg(long)]
    force: bool,
}

fn bar_for(step: Step) -> ProgressBar {
    match step {
        Step::Records { .. } => output::progress_bar("{human_pos} of {human_len} records"),
        Step::Downloaded(_) => {
            let style = ProgressStyle::with_template("{spinner} {bytes}, {bytes_per_sec}");
            ProgressBar::no_length()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        }
    }
}

/// Runs `work` under a bar that counts records, or the bytes of a download.
fn with_progress<T>(work: impl FnOnce(&(dyn Fn(Step) + Sync)) -> T) -> T {
    let bar = OnceLock::new();
    let outcome = work(&|step| {
        let bar = bar.get_or_init(|| bar_for(step));
        match step {
            Step::Records { done, all } => {
                bar.set_length(all);
                bar.set_position(done);
            }
            Step::Downloaded(bytes) => bar.set_position(bytes),
        }
    });
    if let Some(bar) = bar.get() {
        bar.finish_and_clear();
    }
    outcome
}

fn sentence(exported: &Exported) -> String {
    let Exported { filter, records, path, .. } = exported;
    let rows = counted(exported.rows, exported.format.row_noun());
    let manifest = exported.manifest.as_ref().map(|path| format!(", and its manifest to {path}"));
    let manifest = manifest.unwrap_or_default();
    format!("Wrote {rows} ({filter}), from a ledger of {records} records, to {path}{manifest}.")
}

impl Export {
    fn query(&self, context: &Context) -> Result<Query> {
        let mut query = self.choice.query()?;
        read::complete_run(context, &mut query)?;
        if let Some(resource) = &self.resource {
            query.resource = Some(resource_here(resource)?);
        }
        query.opaque = Some(self.opaque);
        Ok(query)
    }

    fn sample(&self) -> Option<Sample> {
        let size = self.sample?.get();
        let random = || hex::encode(rand::random::<[u8; 8]>());
        Some(Sample { size, seed: self.seed.clone().unwrap_or_else(random) })
    }

    pub fn run(self, context: &Context) -> Result<Exit> {
        let request = Request {
            format: self.format,
            query: self.query(context)?,
            path: &self.out,
            existing: if self.force { Existing::Replaced } else { Existing::Kept },
            complete: self.complete,
            sample: self.sample(),
        };
        let operator = context.operator()?;
        let exported = with_progress(|progress| export::write(&operator, &request, progress))?;
        context.print(&exported, sentence(&exported))?;
        if exported.rows == 0 && !exported.partial {
            output::warning("the filter selects no action");
            // The export is made, so a failure to explain it must not fail it.
            let unknown = operator
                .source()
                .and_then(|source| export::unknown_names(&source, &exported.filter));
            output::notes("warning", &unknown.unwrap_or_default());
        }
        output::notes("note", &exported.notes);
        if exported.excerpt {
            output::note(
                "note: this bundle shows nothing of other agents or runs, so it cannot prove that no action is missing; --complete adds their ids, times and outcomes, which can",
            );
        } else if self.format == Format::Bundle && exported.filter != Default::default() {
            output::note(
                "note: a bundle also shows the ids, times and outcomes of every record that the filter does not select",
            );
        }
        Ok(if exported.partial { Exit::CouldNotTell } else { Exit::Yes })
    }
}
