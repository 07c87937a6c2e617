//! The command that mends a ledger from a backup.

use std::path::PathBuf;

use clap::Args;

use super::{Context, Exit, operate::PassphraseFile, output, prove::announce_ledger};
use crate::{Result, open::Folder, ops::repair::repair};

/// Mend damaged files from a backup, keeping later records and erasures
#[derive(Args)]
#[command(after_help = "Example:\n  deedbook repair --from /mnt/backups/monday")]
pub(super) struct Repair {
    /// A folder that `backup` made of this ledger
    #[arg(long, value_name = "BACKUP")]
    from: PathBuf,
    #[command(flatten)]
    passphrase: PassphraseFile,
}

impl Repair {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let ledger = context.folder()?;
        let backup = Folder::new(self.from);
        let repaired =
            output::with_progress(|bar| repair(&ledger, &backup, self.passphrase.path(), bar))?;
        if context.json {
            output::json(&[&repaired])?;
        } else {
            output::lines(repaired.mended.iter().map(|file| format!("Mended {file}.")))?;
            announce_ledger(&repaired.verdict, context.json)?;
        }
        if let Some(halt) = &repaired.halted {
            output::warning(&format!("the ledger signs nothing: {halt}"));
            output::note("to go on, run `deedbook succession history-lost`");
        }
        if !repaired.verdict.ok {
            output::note("the backup does not cover this damage; try a later one");
            if repaired.halted.is_some() {
                output::note(
                    "content that the lost history may have erased is not put back; after the \
                     succession, `reconcile --from` or `erase --record` accounts for it",
                );
            }
            return Ok(Exit::No);
        }
        Ok(if repaired.halted.is_some() { Exit::CouldNotTell } else { Exit::Yes })
    }
}
