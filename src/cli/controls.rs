//! The commands that set the policy and freeze work.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, builder::NonEmptyStringValueParser};
use deedbook_query::{
    Query,
    answers::{FreezeRow, PolicyHistoryRow, PolicyRow},
    text::counted,
    time,
};
use deedbook_sdk::clock;

use super::{
    Context, Exit,
    access::{Signer, expiry},
    filters::Filters,
    output, read,
    tables::{Tabular, or_dash, when},
};
use crate::{
    Error, Result,
    ops::{
        freezes::{self, Coverage},
        policy::{self, PolicyFile},
    },
};

#[derive(Subcommand)]
pub(super) enum Controls {
    /// Set, show and check the policy
    #[command(subcommand, after_help = "Example:\n  deedbook policy set policy.toml")]
    Policy(PolicyCommand),
    /// Freeze work: what runs anyway is a finding, and enforcing executors refuse it
    #[command(
        after_help = "Example:\n  deedbook freeze --environment prod --until 3d --reason 'holiday freeze'"
    )]
    Freeze {
        #[command(flatten)]
        work: FrozenWork,
        /// When it ends by itself: a time, or a span from now such as 3d
        #[arg(long, value_name = "TIME", value_parser = expiry, default_value = "never")]
        until: i64,
    },
    /// Lift the freeze that has the same agent, class and environment
    #[command(after_help = "Example:\n  deedbook unfreeze --environment prod")]
    Unfreeze(FrozenWork),
    /// List the freezes in force
    #[command(after_help = "Example:\n  deedbook freezes")]
    Freezes(Filters<FreezeRow>),
}

#[derive(Subcommand)]
pub(super) enum PolicyCommand {
    /// Store a policy file. It governs what runs from now on
    #[command(
        after_help = "Example:\n  deedbook policy set policy.toml --reason 'deploys need tests'"
    )]
    Set {
        file: PathBuf,
        #[command(flatten)]
        signer: Signer,
    },
    /// Print the policy in force, now or at an earlier record
    #[command(
        after_help = "Examples:\n  deedbook policy show > policy.toml\n  deedbook policy show 42"
    )]
    Show {
        /// A record, such as a command or a policy from `policy history` [default: the latest]
        index: Option<u64>,
    },
    /// List every policy that was set
    #[command(after_help = "Example:\n  deedbook policy history")]
    History,
    /// Print a policy for coding agents, to start from
    #[command(after_help = "Example:\n  deedbook policy starter > policy.toml")]
    Starter,
    /// Check a policy file, without a ledger
    #[command(after_help = "Example:\n  deedbook policy check policy.toml")]
    Check { file: PathBuf },
}

// An unset variable in a script must not lift the freeze on everything, so none may be empty.
#[derive(Args)]
pub(super) struct FrozenWork {
    /// Only this agent; globs are allowed
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    agent: Option<String>,
    /// Only this class. Without it, commands that only read are spared
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    class: Option<String>,
    /// Only this environment
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    environment: Option<String>,
    #[command(flatten)]
    signer: Signer,
}

/// Reads a policy file, and prints its warnings.
fn read_policy(path: &Path) -> Result<PolicyFile> {
    let file = PolicyFile::read(path)?;
    output::notes("warning", &file.check().warnings);
    Ok(file)
}

fn contents(guards: usize, rules: usize) -> String {
    let rules = counted(rules as u64, "rule");
    if guards == 0 { rules } else { format!("{} and {rules}", counted(guards as u64, "guard")) }
}

/// The text of the file that a `--policy` flag names.
pub(super) fn trial(policy: Option<PathBuf>) -> Result<Option<String>> {
    let Some(path) = policy else { return Ok(None) };
    Ok(Some(read_policy(&path)?.into_text()))
}

fn show_policy(context: &Context, index: Option<u64>) -> Result<Exit> {
    let mut query = Query::default();
    query.index = index;
    let answer = context.source()?.ask::<PolicyRow>(&query)?;
    if context.json {
        output::json(&answer.rows)?;
    } else if let Some(PolicyRow { signer, time, index, toml, .. }) = answer.rows.first() {
        output::note(&format!("Set by {signer} at {} UTC, in record {index}.", when(*time)));
        output::document(toml)?;
    } else {
        output::note(if index.is_some() { "No policy was set then." } else { "No policy is set." });
    }
    Ok(read::conclude(&answer.completeness))
}

impl PolicyCommand {
    fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Set { file, signer } => {
                let file = read_policy(&file)?;
                let set = policy::set(&context.operator()?, signer.author(), &file)?;
                let rules = contents(set.guards, set.rules);
                context.print(&set, format!("Set a policy of {rules}, at index {}.", set.index))?;
            }
            Self::Show { index } => return show_policy(context, index),
            Self::History => return Filters::<PolicyHistoryRow>::default().list(context),
            Self::Starter => output::document(policy::STARTER)?,
            Self::Check { file } => {
                let checked = read_policy(&file)?.check();
                let rules = contents(checked.guards, checked.rules);
                context.print(&checked, format!("The policy is sound, and has {rules}."))?;
            }
        }
        Ok(Exit::Yes)
    }
}

impl Tabular for PolicyHistoryRow {
    const HEADINGS: &[&str] = &["INDEX", "SET (UTC)", "SIGNER", "REPLACED BY", "REASON"];
    const ENDS_IN_PROSE: bool = true;
    const IF_NONE: &str = "No policy was ever set.";

    fn cells(&self) -> Vec<String> {
        vec![
            self.policy.index.to_string(),
            when(self.policy.time),
            self.policy.signer.clone(),
            self.replaced_by.map_or("(in force)".into(), |index| index.to_string()),
            or_dash(self.policy.reason.as_deref()),
        ]
    }
}

fn describe(coverage: &Coverage) -> String {
    let fields = [
        ("agent", &coverage.agent),
        ("class", &coverage.class),
        ("environment", &coverage.environment),
    ];
    let named: Vec<String> = fields
        .into_iter()
        .filter_map(|(field, pattern)| Some(format!("{field} {}", pattern.as_ref()?)))
        .collect();
    if named.is_empty() { "everything".into() } else { named.join(", ") }
}

impl FrozenWork {
    fn coverage(&self) -> Coverage {
        let narrowing = |pattern: &Option<String>| pattern.clone().filter(|glob| glob != "*");
        Coverage {
            agent: narrowing(&self.agent),
            class: narrowing(&self.class),
            environment: narrowing(&self.environment),
        }
    }

    fn freeze(self, context: &Context, until: i64) -> Result<Exit> {
        if (1..=clock::now()).contains(&until) {
            return Err(Error::invalid("--until lies in the past"));
        }
        let until = time::stated(until);
        let operator = context.operator()?;
        let frozen = freezes::freeze(&operator, self.signer.author(), self.coverage(), until)?;
        let work = describe(&self.coverage());
        let end = until.map(|until| format!(" until {} UTC", when(until))).unwrap_or_default();
        context.print(&frozen, format!("Froze {work}{end}, at index {}.", frozen.index))?;
        Ok(Exit::Yes)
    }

    fn lift(self, context: &Context) -> Result<Exit> {
        let lifted = freezes::lift(&context.operator()?, self.signer.author(), self.coverage())?;
        let work = describe(&self.coverage());
        context
            .print(&lifted, format!("Lifted the freeze on {work}, at index {}.", lifted.index))?;
        Ok(Exit::Yes)
    }
}

impl Controls {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Policy(policy) => policy.run(context),
            Self::Freeze { work, until } => work.freeze(context, until),
            Self::Unfreeze(work) => work.lift(context),
            Self::Freezes(filters) => filters.list(context),
        }
    }
}
