//! The commands that check and change levels of autonomy.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use deedbook_proto::Word;
use deedbook_query::{
    Answer, Level, Query,
    gate::{GateRow, LevelRow, ReplayRow, StatusRow, Verdict},
};

use super::{
    Context, Exit,
    access::Signer,
    controls::trial,
    filters::{Filters, word},
    gate_screen::{named, render},
    output::{self, confirm},
    read,
    tables::{self, Tabular},
};
use crate::{
    Result,
    ops::levels::{self, NewLevel},
};

#[derive(Subcommand)]
pub(super) enum GateCommand {
    /// List every class with its level, its evidence and what is still needed
    #[command(after_help = "Example:\n  deedbook gate status --agent deployer")]
    Status {
        /// Judge by this policy file instead of the ledger's
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
        #[command(flatten)]
        filters: Filters<StatusRow>,
    },
    /// Say whether a level has been earned. The exit status is 0 only if it has
    #[command(
        after_help = "Example:\n  deedbook gate check --agent deployer --class deploy --environment prod --to autonomous"
    )]
    Check {
        #[command(flatten)]
        step: Step,
        /// Judge by this policy file instead of the ledger's
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
    },
    /// Raise a level by one. The ledger refuses it unless the gate passes
    #[command(
        after_help = "Example:\n  deedbook gate promote --agent deployer --class deploy --environment prod --to autonomous --key lead.key"
    )]
    Promote {
        #[command(flatten)]
        change: Change,
        /// Promote although the gate does not pass. The record is marked for ever
        #[arg(long = "override", requires = "reason")]
        is_override: bool,
    },
    /// Lower a level. A cooldown follows, and evidence starts afresh
    #[command(
        after_help = "Example:\n  deedbook gate demote --agent deployer --class deploy --environment prod --reason 'new runbook'"
    )]
    Demote(Change),
    /// List the promotions and demotions
    #[command(after_help = "Example:\n  deedbook gate history --agent deployer")]
    History(Filters<LevelRow>),
    /// Work level changes out again from the records. The exit status is 1 if one disagrees
    #[command(after_help = "Examples:\n  deedbook gate replay\n  deedbook gate replay 1042")]
    Replay {
        /// Only the change with this record index
        index: Option<u64>,
        #[command(flatten)]
        filters: Filters<ReplayRow>,
    },
}

#[derive(Args)]
pub(super) struct Step {
    /// Whose level
    #[arg(long)]
    agent: String,
    /// For which class of action
    #[arg(long)]
    class: String,
    /// In which environment; '' for actions that name none
    #[arg(long)]
    environment: String,
    /// The new level [default: the next one]
    #[arg(long, value_name = "LEVEL", value_parser = word::<Level>())]
    to: Option<Level>,
}

#[derive(Args)]
pub(super) struct Change {
    #[command(flatten)]
    step: Step,
    #[command(flatten)]
    signer: Signer,
    /// Do not ask
    #[arg(long)]
    yes: bool,
}

impl Step {
    fn judge(&self, context: &Context, policy: Option<String>) -> Result<(GateRow, Exit)> {
        let mut query = Query::default();
        query.agent = Some(self.agent.clone());
        query.class = Some(self.class.clone());
        query.environment = Some(self.environment.clone());
        query.to = self.to;
        query.policy = policy;
        let (gate, answer) = read::one::<GateRow>(&context.source()?, &query)?;
        let exit = match read::conclude(&answer.completeness) {
            Exit::Yes if gate.verdict != Verdict::Eligible => Exit::No,
            exit => exit,
        };
        Ok((gate, exit))
    }
}

fn print(context: &Context, gate: &GateRow) -> Result<()> {
    if context.json { output::json(&[gate]).map(drop) } else { output::lines(render(gate)) }
}

impl Change {
    fn sign(&self, context: &Context, gate: &GateRow, new: NewLevel) -> Result<Exit> {
        let whose = named(&gate.remit);
        let mark = if new.is_override { ", by OVERRIDE of the gate" } else { "" };
        let change = format!("{whose}, from {} to {}{mark}", gate.level.word(), new.to.word());
        let operator = context.operator()?;
        let key = operator.key(self.signer.key.as_deref())?;
        confirm(&format!("Change the level of {change}?"), self.yes)?;
        let changed = levels::change(&operator, key, gate, new)?;
        context.print(&changed, format!("Changed {change}, at index {}.", changed.index))?;
        Ok(Exit::Yes)
    }

    fn promote(self, context: &Context, is_override: bool) -> Result<Exit> {
        let (gate, exit) = self.step.judge(context, None)?;
        if exit != Exit::Yes && !is_override {
            print(context, &gate)?;
            output::note("The gate does not pass, so nothing was changed.");
            return Ok(exit);
        }
        let to = levels::promotion_target(&gate)?;
        for line in render(&gate) {
            output::note(&line);
        }
        let is_override = exit != Exit::Yes;
        self.sign(context, &gate, NewLevel { to, is_override, reason: &self.signer.reason })
    }

    fn demote(self, context: &Context) -> Result<Exit> {
        let (gate, _) = self.step.judge(context, None)?;
        let to = levels::demotion_target(&gate, self.step.to)?;
        self.sign(context, &gate, NewLevel { to, is_override: false, reason: &self.signer.reason })
    }
}

fn replay(context: &Context, query: Query) -> Result<Exit> {
    let Answer { rows, completeness, .. } =
        context.source()?.pages::<ReplayRow>(&query).collect()?;
    match &rows[..] {
        _ if context.json => drop(output::json(&rows)?),
        [] => output::line(completeness.cannot_tell().unwrap_or(ReplayRow::IF_NONE))?,
        _ => output::lines(tables::render(&rows))?,
    }
    let has = |agrees| rows.iter().any(|row| row.agrees == agrees);
    Ok(match read::conclude(&completeness) {
        _ if has(Some(false)) => Exit::No,
        _ if has(None) => Exit::CouldNotTell,
        exit => exit,
    })
}

impl GateCommand {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Status { policy, filters } => {
                let policy = trial(policy)?;
                filters.print(context, |query| query.policy = policy)
            }
            Self::Check { step, policy } => {
                let (gate, exit) = step.judge(context, trial(policy)?)?;
                print(context, &gate).map(|()| exit)
            }
            Self::Promote { change, is_override } => change.promote(context, is_override),
            Self::Demote(change) => change.demote(context),
            Self::History(filters) => filters.list(context),
            Self::Replay { index, filters } => {
                let mut query = filters.query()?;
                query.index = index;
                replay(context, query)
            }
        }
    }
}
