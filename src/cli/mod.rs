//! The `deedbook` command.

mod access;
mod capture;
mod context;
mod controls;
mod decide;
mod demo;
mod diff;
mod erase;
mod export;
mod filters;
mod gate;
mod gate_screen;
mod help;
mod hints;
mod impact;
mod import;
mod import_findings;
mod incident;
#[cfg(feature = "cluster")]
mod migrate;
mod operate;
mod output;
mod prove;
mod read;
mod reconcile;
mod repair;
mod retention;
mod review;
mod review_tables;
mod serve;
mod short_ids;
mod story;
mod tables;
mod ui;
mod write;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use context::Context;
use filters::Filters;

use deedbook_query::answers::{ActionRow, AgentRow, MachineRow, RunRow};

use crate::Result;

/// An append-only, signed ledger of what AI agents did and why
#[derive(Parser)]
#[command(
    name = "deedbook",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  deedbook demo
  deedbook import ~/.claude/projects && deedbook touched --since 2h

Exit status: 0 yes or done, 1 no, 2 bad usage or input, 3 could not tell."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Ledger and output")]
    context: Context,
}

#[derive(Subcommand)]
enum Command {
    /// Play many good deploys and a bad one into a ledger of its own, and question it
    #[command(after_help = "Example:\n  deedbook demo")]
    Demo,
    /// Create a ledger and its admin key
    #[command(after_help = "Example:\n  deedbook init --dir ./ledger")]
    Init,
    /// Run the gRPC sink, the HTTP API and the console
    #[command(after_help = "Example:\n  deedbook serve --listen 127.0.0.1:7457")]
    Serve(serve::Serve),
    Ui(ui::Ui),
    /// Make, list and revoke the keys that sign records
    #[command(
        subcommand,
        after_help = "Example:\n  deedbook key new ci --role executor --out ci.key"
    )]
    Key(access::KeyCommand),
    /// Make, list and revoke the tokens that read over HTTP
    #[command(subcommand, after_help = "Example:\n  deedbook token new reviewer --expires 30d")]
    Token(access::TokenCommand),
    /// Sign and store records given as JSON Lines
    #[command(after_help = write::RECORD_HELP)]
    Record(write::Record),
    Import(import::Import),
    #[command(flatten)]
    Capture(capture::Capture),
    /// List the agents
    #[command(after_help = "Example:\n  deedbook agents --since 7d")]
    Agents(Filters<AgentRow>),
    /// List the runs and their goals
    #[command(after_help = "Example:\n  deedbook runs --agent deployer")]
    Runs(Filters<RunRow>),
    /// List the machines, and when each was last heard from
    #[command(after_help = "Example:\n  deedbook machines --person ada@example.com")]
    Machines(Filters<MachineRow>),
    /// List the actions and how they ended
    #[command(after_help = "Example:\n  deedbook actions --class shell --since 2h")]
    Actions(Filters<ActionRow>),
    /// List what was touched, and what was only tried
    #[command(after_help = "Example:\n  deedbook touched --agent deployer --since 2h")]
    Touched(read::Touched),
    /// List the actions that concerned a resource, or anything below it
    #[command(
        after_help = "Examples:\n  deedbook who ./src\n  deedbook who postgres://prod/shop\n  deedbook who '/srv/**/*.env'"
    )]
    Who(read::Who),
    /// Tell one action's story
    #[command(after_help = "Example:\n  deedbook why deployer/release-1.7/migrate-1.7")]
    Why(read::Why),
    #[command(flatten)]
    Review(review::Review),
    /// Show a plan, and sign an approval of exactly that
    #[command(
        after_help = "Example:\n  deedbook approve deploy-1.8 --key on-call.key --expires 1h"
    )]
    Approve(decide::Approve),
    /// Show a plan, and sign a denial of exactly that
    #[command(
        after_help = "Example:\n  deedbook deny deploy-1.8 --key on-call.key --reason 'not today'"
    )]
    Deny(decide::Decide),
    /// Open, close and list incidents
    #[command(
        subcommand,
        after_help = "Example:\n  deedbook incident open migrate-1.7 --id inc-88"
    )]
    Incident(incident::IncidentCommand),
    #[command(flatten)]
    Controls(controls::Controls),
    /// Check, grant and take back levels of autonomy
    #[command(subcommand, after_help = "Example:\n  deedbook gate status")]
    Gate(gate::GateCommand),
    #[command(flatten)]
    Erasing(retention::Erasing),
    Export(export::Export),
    /// Print the latest signed checkpoint, to be kept somewhere else
    #[command(after_help = "Example:\n  deedbook checkpoint > today.checkpoint")]
    Checkpoint(prove::Checkpoint),
    /// Print a trust file with this ledger's log keys
    #[command(after_help = "Example:\n  deedbook trust > ledger.trust")]
    Trust,
    /// Print an offline proof of one record, or of consistency with an older checkpoint
    #[command(
        after_help = "Examples:\n  deedbook prove 42 > record.tlog-proof\n  deedbook prove --from old.checkpoint > growth.proof"
    )]
    Prove(prove::Prove),
    /// Recompute every signature, hash and index, or check a proof or an export
    #[command(
        after_help = "Examples:\n  deedbook verify --checkpoint today.checkpoint\n  deedbook verify --proof record.tlog-proof --trust ledger.trust\n  deedbook verify --bundle q1.bundle --trust ledger.trust\n  deedbook verify --export changes.csv --trust ledger.trust"
    )]
    Verify(prove::Verify),
    /// Run a witness, which cosigns other ledgers' checkpoints
    #[command(
        after_help = "Examples:\n  deedbook witness --state ./witness --print-key\n  deedbook witness --state ./witness --trust ledger.trust"
    )]
    Witness(serve::Witness),
    /// Copy a ledger, also a live one, and verify the copy
    #[command(after_help = "Example:\n  deedbook backup /mnt/backups/monday")]
    Backup(operate::Backup),
    /// Make a working ledger from a backup
    #[command(after_help = "Example:\n  deedbook restore /mnt/backups/monday --dir ./ledger --yes")]
    Restore(operate::Restore),
    Reconcile(reconcile::Reconcile),
    Repair(repair::Repair),
    /// Move a ledger from a folder to a cluster, or back. After an interruption, run it again
    #[cfg(feature = "cluster")]
    #[command(after_help = "Example:\n  deedbook migrate ./node --dir ./ledger --yes")]
    Migrate(migrate::Migrate),
    /// Give the ledger a new log key
    #[command(
        after_help = "Example:\n  deedbook succession rotation --reason 'yearly rotation' --yes"
    )]
    Succession(operate::Succession),
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(deedbook completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// How a command that ran to its end answers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Yes,
    No,
    BadInput,
    CouldNotTell,
    /// The status of a program that the command ran, or one that a host defines.
    Status(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Yes => 0,
            Exit::No => 1,
            Exit::BadInput => 2,
            Exit::CouldNotTell => 3,
            Exit::Status(status) => status,
        })
    }
}

fn run(Arguments { command, context }: Arguments) -> Result<Exit> {
    match command {
        Command::Demo => demo::run(&context),
        Command::Init => operate::init(&context),
        Command::Serve(serve) => serve.run(&context),
        Command::Ui(ui) => ui.run(&context),
        Command::Key(key) => key.run(&context),
        Command::Token(token) => token.run(&context),
        Command::Record(record) => record.run(&context),
        Command::Import(import) => import.run(&context),
        Command::Capture(capture) => capture.run(&context),
        Command::Agents(filters) => filters.list(&context),
        Command::Runs(filters) => filters.list(&context),
        Command::Machines(filters) => filters.list(&context),
        Command::Actions(filters) => filters.list(&context),
        Command::Touched(touched) => touched.run(&context),
        Command::Who(who) => who.run(&context),
        Command::Why(why) => why.run(&context),
        Command::Review(review) => review.run(&context),
        Command::Approve(approve) => approve.run(&context),
        Command::Deny(decide) => decide.deny(&context),
        Command::Incident(incident) => incident.run(&context),
        Command::Controls(controls) => controls.run(&context),
        Command::Gate(gate) => gate.run(&context),
        Command::Erasing(erasing) => erasing.run(&context),
        Command::Export(export) => export.run(&context),
        Command::Checkpoint(checkpoint) => checkpoint.run(&context),
        Command::Trust => prove::trust(&context),
        Command::Prove(prove) => prove.run(&context),
        Command::Verify(verify) => verify.run(&context),
        Command::Witness(witness) => witness.run(),
        Command::Backup(backup) => backup.run(&context),
        Command::Restore(restore) => restore.run(&context),
        Command::Reconcile(reconcile) => reconcile.run(&context),
        Command::Repair(repair) => repair.run(&context),
        #[cfg(feature = "cluster")]
        Command::Migrate(migrate) => migrate.run(&context),
        Command::Succession(succession) => succession.run(&context),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "deedbook", &mut script);
            output::document(&String::from_utf8_lossy(&script)).map(|()| Exit::Yes)
        }
    }
}

/// Every command and flag, for the tests that hold them to their promise.
pub fn definition() -> clap::Command {
    Arguments::command()
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => return capture::refuse_usage(&help::by_job(definition(), error)).into(),
    };
    deedbook_sdk::lock_wait::report_waits_to(output::note);
    let exit = run(arguments).unwrap_or_else(|error| {
        output::report(&error);
        if error.kind().is_refusal() { Exit::BadInput } else { Exit::CouldNotTell }
    });
    exit.into()
}
