//! The commands around erasure: holds, retention, and the list of erasures.

use clap::{Subcommand, builder::NonEmptyStringValueParser};
use deedbook_query::{
    Query,
    erasure::{ErasureRow, HoldRow, RetentionRow, Selector},
    text::counted,
};

use super::{
    Context, Exit,
    access::Signer,
    erase::{Consent, Erase},
    filters::Filters,
    read,
    tables::{Tabular, or_dash, when},
};
use crate::{
    Result,
    ops::{
        holds::{self, NewHold},
        retention::{self, Maximum},
    },
};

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
    /// Print the minimum, the maximum, and how much content is past that
    #[command(after_help = "Example:\n  deedbook retention show")]
    Show,
    /// Erase the content that is older than the maximum, except what a hold covers
    #[command(after_help = "Example:\n  deedbook retention apply --yes")]
    Apply {
        /// Count in full the times in which the ledger stored nothing, as the clock made no jump
        #[arg(long)]
        trust_clock: bool,
        #[command(flatten)]
        consent: Consent,
    },
}

impl HoldCommand {
    fn run(self, context: &Context) -> Result<Exit> {
        let hold = match self {
            Self::Place { name, agent, run, signer } => {
                holds::place(&context.operator()?, signer.author(), NewHold { name, agent, run })?
            }
            Self::Release { name, signer } => {
                holds::release(&context.operator()?, signer.author(), name)?
            }
            Self::List => return Filters::<HoldRow>::default().list(context),
        };
        let done = if hold.held { "Placed" } else { "Released" };
        context
            .print(&hold, format!("{done} the hold `{}`, at index {}.", hold.name, hold.index))?;
        Ok(Exit::Yes)
    }
}

fn terms(minimum: u32, maximum: Option<u32>) -> String {
    let maximum = maximum.map_or("no maximum".into(), |days| {
        format!("at most {}, once `deedbook retention apply` runs", counted(days.into(), "day"))
    });
    format!("Content is kept for at least {}, and {maximum}.", counted(minimum.into(), "day"))
}

/// The sentences on content that is past the maximum, each after a space.
fn overdue(row: &RetentionRow) -> String {
    let mut text = String::new();
    if row.overdue > 0 {
        let records = counted(row.overdue, "record");
        text += &format!(" The content of {records} is past the maximum, and overdue for erasure.");
    }
    if row.overdue_held > 0 {
        let records = counted(row.overdue_held, "record");
        text += &format!(" Holds keep the content of {records} past the maximum.");
    }
    text
}

impl RetentionCommand {
    fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Set { minimum_days, maximum_days, no_maximum, signer } => {
                let maximum = match maximum_days {
                    Some(days) => Maximum::Days(days),
                    None if no_maximum => Maximum::Removed,
                    None => Maximum::Unchanged,
                };
                let operator = context.operator()?;
                let set = retention::set(&operator, signer.author(), minimum_days, maximum)?;
                context.print(&set, terms(set.minimum_days, set.maximum_days))?;
                Ok(Exit::Yes)
            }
            Self::Show => {
                let (row, answer) =
                    read::one::<RetentionRow>(&context.source()?, &Query::default())?;
                let terms = terms(row.minimum_days, row.maximum_days);
                context.print(&row, terms + &overdue(&row))?;
                Ok(read::conclude(&answer.completeness))
            }
            Self::Apply { trust_clock, consent } => {
                let mut request = retention::expiry(&context.operator()?, &consent.signer.reason)?;
                if trust_clock {
                    request.selector = Selector::ExpiredByClock;
                }
                consent.erase(context, request)
            }
        }
    }
}

impl Erasing {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Erase(erase) => erase.run(context),
            Self::Erasures => Filters::<ErasureRow>::default().list(context),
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
