//! The commands that open and close incidents.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};
use deedbook_proto::v1::Severity;
use deedbook_query::{answers::IncidentRow, text::counted};

use super::{
    Context, Exit,
    filters::{Filters, word},
};
use crate::{
    Result,
    ops::{
        Author,
        incidents::{self, NewIncident},
    },
};

#[derive(Subcommand)]
pub(super) enum IncidentCommand {
    /// Open an incident on some actions, or on a whole run. It blocks promotion, and may demote
    #[command(
        after_help = "Examples:\n  deedbook incident open migrate-1.7 --id inc-88 --reason 'orders is gone'\n  deedbook incident open --run release-1.7 --severity critical",
        group = ArgGroup::new("subject").required(true).multiple(true)
    )]
    Open {
        /// Refs (agent/run/action), or action ids that are unambiguous
        #[arg(value_name = "REF", group = "subject")]
        references: Vec<String>,
        /// The whole run, or the run to look for the ids in
        #[arg(long, group = "subject")]
        run: Option<String>,
        /// Look only under this agent
        #[arg(long)]
        agent: Option<String>,
        /// The incident's id. Give it again to add to the incident [default: a new one]
        #[arg(long)]
        id: Option<String>,
        /// How bad it is
        #[arg(long, value_parser = word::<Severity>(), default_value = "high")]
        severity: Severity,
        #[command(flatten)]
        reporter: Reporter,
    },
    /// Close an incident. Its actions still count against the agent
    #[command(
        after_help = "Example:\n  deedbook incident close inc-88 --reason 'restored from backup'"
    )]
    Close {
        id: String,
        #[command(flatten)]
        reporter: Reporter,
    },
    /// List the incidents
    #[command(after_help = "Example:\n  deedbook incident list --since 30d")]
    List(Filters<IncidentRow>),
}

#[derive(Args)]
pub(super) struct Reporter {
    /// What happened, or how it was resolved
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
    /// An approver's or a monitor's key [default: one that the local ledger makes, which never attests]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

impl Reporter {
    fn author(&self) -> Author<'_> {
        Author { key: self.key.as_deref(), reason: &self.reason }
    }
}

impl IncidentCommand {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Open { references, run, agent, id, severity, reporter } => {
                let about = match references.len() {
                    0 => counted(1, "run"),
                    actions => counted(actions as u64, "action"),
                };
                let new = NewIncident { id, severity, references, agent, run };
                let opened = incidents::open(&context.operator()?, reporter.author(), new)?;
                let sentence = format!(
                    "Opened the incident {} on {about}, at index {}.",
                    opened.incident, opened.index
                );
                context.print(&opened, sentence)?;
            }
            Self::Close { id, reporter } => {
                let closed = incidents::close(&context.operator()?, reporter.author(), &id)?;
                let sentence = format!("Closed the incident {id}, at index {}.", closed.index);
                context.print(&closed, sentence)?;
            }
            Self::List(filters) => return filters.list(context),
        }
        Ok(Exit::Yes)
    }
}
