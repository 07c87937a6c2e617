//! The commands around erasure: holds, retention, and the list of erasures.

use clap::{Subcommand, builder::NonEmptyStringValueParser};
use deedbook_proto::v1::{Hold, Retention, governance::Body};
use deedbook_query::{
    Query,
    answers::RunRow,
    erasure::{ErasureRow, HoldRow, RetentionRow, Selector},
    text::counted,
};
use serde_json::json;

use super::{
    Context, Exit,
    access::Signer,
    erase::{Erase, Going},
    output, read,
    tables::{Tabular, or_dash, when},
};
use crate::{Error, Result};

#[derive(Subcommand)]
pub(super) enum Erasing {
    Erase(Erase),
    /// List what was erased, when and why
    #[command(after_help = "Example:\n  deedbook erasures")]
    Erasures,
    /// Place, release and list the holds that block erasure
    #[command(
        subcommand,
        after_help = "Example:\n  deedbook hold place case-17 --agent deployer --reason 'litigation'"
    )]
    Hold(HoldCommand),
    /// Set, show and apply how long content is kept
    #[command(subcommand, after_help = "Example:\n  deedbook retention set --maximum-days 730")]
    Retention(RetentionCommand),
}

#[derive(Subcommand)]
pub(super) enum HoldCommand {
    /// Block the erasure of an agent's or a run's content, or of all
    #[command(
        after_help = "Example:\n  deedbook hold place case-17 --agent deployer --reason 'litigation'"
    )]
    Place {
        /// An id, which is permanent: no person's name
        name: String,
        /// Only this agent
        #[arg(long, value_parser = NonEmptyStringValueParser::new())]
        agent: Option<String>,
        /// Only this run
        #[arg(long, value_parser = NonEmptyStringValueParser::new())]
        run: Option<String>,
        #[command(flatten)]
        signer: Signer,
    },
    /// Lift a hold
    #[command(after_help = "Example:\n  deedbook hold release case-17 --reason 'settled'")]
    Release {
        name: String,
        #[command(flatten)]
        signer: Signer,
    },
    /// List the holds in force
    #[command(after_help = "Example:\n  deedbook hold list")]
    List,
}

#[derive(Subcommand)]
pub(super) enum RetentionCommand {
    /// Change the minimum, the maximum or both. This erases nothing
    #[command(
        group = clap::ArgGroup::new("days").required(true).multiple(true),
        after_help = "Example:\n  deedbook retention set --minimum-days 365 --maximum-days 730"
    )]
    Set {
        /// Younger content is erased only with a stated reason
        #[arg(long, value_name = "DAYS", group = "days")]
        minimum_days: Option<u32>,
        /// Older content is erased by `retention apply`
        #[arg(long, value_name = "DAYS", group = "days")]
        maximum_days: Option<u32>,
        /// Take the maximum away
        #[arg(long, group = "days", conflicts_with = "maximum_days")]
        no_maximum: bool,
        #[command(flatten)]
        signer: Signer,
    },
    /// Print the minimum and the maximum
    #[command(after_help = "Example:\n  deedbook retention show")]
    Show,
    /// Erase the content that is older than the maximum, except what a hold covers
    #[command(after_help = "Example:\n  deedbook retention apply --yes")]
    Apply(Going),
}

/// A mistyped id would protect nothing. A hold may also come before its run, so it is only a warning.
fn warn_if_idle(context: &Context, agent: &Option<String>, run: &Option<String>) {
    let mut query = Query::default();
    (query.agent, query.run, query.limit) = (agent.clone(), run.clone(), Some(1));
    let answer =
        (agent.is_some() || run.is_some()).then(|| context.source()?.ask::<RunRow>(&query));
    if answer.is_some_and(|answer| answer.is_ok_and(|answer| answer.rows.is_empty())) {
        output::note("warning: this hold covers no record yet; check its agent and run");
    }
}

impl HoldCommand {
    fn run(self, context: &Context) -> Result<Exit> {
        let (hold, signer) = match self {
            Self::Place { name, agent, run, signer } => {
                warn_if_idle(context, &agent, &run);
                let (agent, run) = (agent.unwrap_or_default(), run.unwrap_or_default());
                (Hold { name, agent, run, held: true }, signer)
            }
            Self::Release { name, signer } => (Hold { name, ..Hold::default() }, signer),
            Self::List => return read::Filters::default().list::<HoldRow>(context),
        };
        let (name, held) = (hold.name.clone(), hold.held);
        let index = signer.sign(context, Body::Hold(hold))?;
        let done = if held { "Placed" } else { "Released" };
        let sentence = format!("{done} the hold `{name}`, at index {index}.");
        output::either(context.json, json!({"index": index, "name": name, "held": held}), sentence)
            .map(|()| Exit::Yes)
    }
}

fn in_force(context: &Context) -> Result<RetentionRow> {
    Ok(read::one::<RetentionRow>(&context.source()?, &Query::default())?.0)
}

fn terms(minimum: u32, maximum: Option<u32>) -> String {
    let maximum = maximum.map_or("no maximum".into(), |days| {
        format!("at most {}, once `deedbook retention apply` runs", counted(days.into(), "day"))
    });
    format!("Content is kept for at least {}, and {maximum}.", counted(minimum.into(), "day"))
}

impl RetentionCommand {
    fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Set { minimum_days, maximum_days, no_maximum, signer } => {
                let old = in_force(context)?;
                let minimum_days = minimum_days.unwrap_or(old.minimum_days);
                let maximum_days = maximum_days.or(old.maximum_days).filter(|_| !no_maximum);
                let index = signer
                    .sign(context, Body::Retention(Retention { minimum_days, maximum_days }))?;
                let row = json!({"index": index, "minimum_days": minimum_days, "maximum_days": maximum_days});
                output::either(context.json, row, terms(minimum_days, maximum_days))?;
            }
            Self::Show => {
                let (row, answer) =
                    read::one::<RetentionRow>(&context.source()?, &Query::default())?;
                let sentence = terms(row.minimum_days, row.maximum_days);
                let row = serde_json::to_value(row).map_err(Error::unavailable_from)?;
                output::either(context.json, row, sentence)?;
                return Ok(read::conclude(&answer.completeness));
            }
            Self::Apply(mut going) => {
                if let ("", Some(days)) =
                    (going.signer.reason.trim(), in_force(context)?.maximum_days)
                {
                    going.signer.reason = format!("past the maximum retention of {days} days");
                }
                return going.erase(context, &Selector::Expired, true);
            }
        }
        Ok(Exit::Yes)
    }
}

impl Erasing {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Erase(erase) => erase.run(context),
            Self::Erasures => read::Filters::default().list::<ErasureRow>(context),
            Self::Hold(hold) => hold.run(context),
            Self::Retention(retention) => retention.run(context),
        }
    }
}

impl Tabular for ErasureRow {
    const HEADINGS: &[&str] = &["INDEX", "TIME (UTC)", "SIGNER", "BY", "WHAT", "STATE", "REASON"];
    const ENDS_IN_PROSE: bool = true;
    const IF_NONE: &str = "Nothing has been erased.";

    fn cells(&self) -> Vec<String> {
        let records = self.records.iter().map(|[first, last]| last - first + 1).sum();
        let what = match (&self.runs[..], &self.records[..]) {
            ([], []) if self.kept_findings == 0 => "no record".into(),
            ([], []) => format!("keeps {}", counted(self.kept_findings, "finding")),
            ([only], []) => format!("{}/{}", only.agent, only.run),
            ([], [[first, last]]) if first == last => format!("record {first}"),
            ([], _) => counted(records, "record"),
            (runs, []) => counted(runs.len() as u64, "run"),
            (runs, _) => {
                format!("{}, {}", counted(runs.len() as u64, "run"), counted(records, "record"))
            }
        };
        vec![
            self.index.to_string(),
            when(self.time),
            self.signer.clone(),
            or_dash(self.selector.as_deref()),
            what,
            or_dash(self.finished.map(|is_so| if is_so { "finished" } else { "UNFINISHED" })),
            or_dash(self.reason.as_deref()),
        ]
    }
}

impl Tabular for HoldRow {
    const HEADINGS: &[&str] = &["NAME", "AGENT", "RUN", "SINCE (UTC)", "SIGNER", "REASON"];
    const ENDS_IN_PROSE: bool = true;
    const IF_NONE: &str = "No hold is in force.";

    fn cells(&self) -> Vec<String> {
        let [agent, run] =
            [&self.agent, &self.run].map(|id| id.as_deref().unwrap_or("(all)").into());
        let reason = or_dash(self.reason.as_deref());
        vec![self.name.clone(), agent, run, when(self.time), self.signer.clone(), reason]
    }
}
