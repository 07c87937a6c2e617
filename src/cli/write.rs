//! The command that records JSON Lines.

use std::path::PathBuf;

use clap::Args;
use deedbook_capture::record::Input;

use super::{Context, Exit, context::block_on, output};
use crate::Result;

pub(super) const RECORD_HELP: &str = r#"Each line is one JSON object with `kind`, `agent` and `run`. A line about an
action also has `action`, `class` and `environment`. All input is checked before
any is stored. The other fields, by kind:

  run         event goal owner on_behalf_of model model_version parent_run loop_location
              cost_cap_micros action_cap
  context     source digest text trusted truncated prompt compaction
  proposal    steps rationale alternatives confidence reversible cost_micros resources cwd
  validation  name result model_judged dry_run
  approval    decision person automatic expires
  command     argv|script|tool arguments cwd digests resources sandbox boot_id credential
              credential_scope snapshot dry_run deadline
  result      status exit_code output cost_micros resources cwd
  egress      verdict host method url secret resources
  health      probe status
  rollback    status snapshot automatic resources
  incident    incident event severity person
  any         time note labels attachments model_epoch

Example:
  echo '{"kind":"run","agent":"deployer","run":"r1","goal":"ship 1.4"}' |
    deedbook record --key agent.key -"#;

#[derive(Args)]
pub(super) struct Record {
    /// The key that signs: a file from `key new`, or an enrolled OpenSSH private key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// A file of JSON Lines, or - for standard input
    path: PathBuf,
}

impl Record {
    pub fn run(self, context: &Context) -> Result<Exit> {
        // Read first: a slow pipe must not hold the folder's lock.
        let input = Input::read(&self.path)?.ending_stream();
        let rows = block_on(async {
            let mut session = context.session(Some(&self.key)).await?;
            let rows = input.record(&mut session).await;
            output::notes("warning", &session.take_notices());
            rows
        })?;
        if rows.iter().any(|row| row.late) {
            output::note(
                "warning: the key has expired, so these records can count only against the agent",
            );
        }
        match &rows[..] {
            _ if context.json => drop(output::json(&rows)?),
            [] => output::line("The input has no records.")?,
            [only] => output::line(format!("Stored 1 record, at index {}.", only.index))?,
            [first, .., last] => output::line(format!(
                "Stored {} records, from index {} to {}.",
                rows.len(),
                first.index,
                last.index
            ))?,
        }
        Ok(Exit::Yes)
    }
}
