//! The commands of an incident review.

use std::{path::PathBuf, time::Duration};

use clap::{ArgGroup, Subcommand};
use deedbook_query::{
    Query,
    answers::{PendingRow, RecordRow, Report, SearchRow, TimelineRow},
    findings::Finding,
};

use super::{
    Context, Exit, controls::trial, diff::DiffCommand, filters::Filters, impact::ImpactCommand,
    output, read, review_tables::arrival,
};
use crate::Result;

const TAIL_ROWS: usize = 20;

const FOLLOW_PAUSE: Duration = Duration::from_millis(250);

#[derive(Subcommand)]
pub(super) enum Review {
    /// List what went wrong: parts of an action that disagree, and breaches of the policy
    #[command(
        after_help = "Examples:\n  deedbook findings --since 24h\n  deedbook findings --severity critical --environment prod"
    )]
    Findings {
        /// Judge by this policy file instead of the ledger's
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
        #[command(flatten)]
        filters: Filters<Finding>,
    },
    /// Show a run step by step, with its subagents and findings
    #[command(after_help = "Example:\n  deedbook timeline release-1.7")]
    Timeline {
        /// The run; the same as --run
        #[arg(value_name = "RUN", conflicts_with = "run")]
        id: Option<String>,
        #[command(flatten)]
        filters: Filters<TimelineRow>,
    },
    /// Find a text, in any letter case, in commands, rationale, context and output
    #[command(
        after_help = "Examples:\n  deedbook search 'drop table' --since 7d\n  deedbook search -- --force"
    )]
    Search {
        text: String,
        #[command(flatten)]
        filters: Filters<SearchRow>,
    },
    /// Show the latest records: 20, or --limit; with --json alone, all
    #[command(after_help = "Example:\n  deedbook tail --follow --agent deployer")]
    Tail {
        /// Go on showing records as they arrive
        #[arg(long, short)]
        follow: bool,
        #[command(flatten)]
        filters: Filters<RecordRow>,
    },
    /// Show what an action changed, who met that afterwards, and what would undo it
    #[command(
        after_help = "Examples:\n  deedbook impact migrate-1.7\n  deedbook impact --source https://tracker.example/tickets/881"
    )]
    Impact(ImpactCommand),
    /// Show the edits of an action or a run as unified diffs
    #[command(
        after_help = "Examples:\n  deedbook diff toolu_01GQWTSB\n  deedbook diff --run 491e126e | git apply -R"
    )]
    Diff(DiffCommand),
    /// Print a Markdown draft of a post-mortem
    #[command(
        after_help = "Example:\n  deedbook report --incident inc-88 > inc-88.md",
        group = ArgGroup::new("subject").required(true)
    )]
    Report {
        /// On this run and its subagents
        #[arg(long, group = "subject")]
        run: Option<String>,
        /// On this incident and its runs
        #[arg(long, group = "subject")]
        incident: Option<String>,
        /// Look for the run only under this agent
        #[arg(long, conflicts_with = "incident")]
        agent: Option<String>,
        /// Take the run's id as whole, and never as a prefix
        #[arg(long)]
        exact: bool,
    },
    /// List the plans that wait for an approval
    #[command(after_help = "Example:\n  deedbook pending --environment prod")]
    Pending(Filters<PendingRow>),
}

impl Review {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Findings { policy, filters } => {
                let policy = trial(policy)?;
                filters.print(context, |query| query.policy = policy)
            }
            Self::Timeline { id, filters } => {
                filters.print(context, |query| query.run = id.or(query.run.take()))
            }
            Self::Search { text, filters } => {
                filters.print(context, |query| query.text = Some(text))
            }
            Self::Tail { follow, filters } => tail(context, &filters, follow),
            Self::Impact(impact) => impact.run(context),
            Self::Diff(diff) => diff.run(context),
            Self::Report { run, incident, agent, exact } => {
                let mut query = Query::default();
                query.run = run;
                query.incident = incident;
                query.agent = agent;
                query.exact = exact.then_some(true);
                let (report, answer) = read::one::<Report>(&context.source()?, &query)?;
                if context.json {
                    output::json(&[report])?;
                } else {
                    output::document(&report.markdown)?;
                }
                Ok(read::conclude(&answer.completeness))
            }
            Self::Pending(filters) => filters.list(context),
        }
    }
}

fn tail(context: &Context, filters: &Filters<RecordRow>, follows: bool) -> Result<Exit> {
    let mut query = filters.query()?;
    if query.index.is_none() {
        let usual = (follows || !context.json).then_some(TAIL_ROWS);
        query.last = query.limit.take().or(usual);
    }
    let mut source = context.source()?;
    loop {
        let mut pager = source.pages::<RecordRow>(&query);
        let mut is_read = true;
        while is_read && let Some(rows) = pager.next_page()? {
            is_read = if context.json {
                output::json(&rows)?
            } else {
                output::lines_while_read(rows.iter().map(arrival))?
            };
        }
        if !follows || !is_read || !pager.completeness().is_conclusive() {
            return Ok(read::conclude(pager.completeness()));
        }
        query.last = None;
        query.limit = None;
        query.index = Some(pager.ledger_size());
        drop(pager);
        std::thread::sleep(FOLLOW_PAUSE);
        source.refresh()?;
    }
}
