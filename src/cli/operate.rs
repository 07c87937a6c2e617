//! The commands that create, copy and restore a ledger, and that replace its log key.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use deedbook_proto::v1::SuccessionCause;
use deedbook_sdk::keys::Identity;

use super::{
    Context, Exit,
    access::Signer,
    output::{self, confirm},
    prove::announce_ledger,
};
use crate::{
    Result,
    open::Folder,
    ops::{
        self,
        backup::{self, Keys, Origin, Passphrase, Restored, Verified},
        succession::{self, Succeeded},
    },
};

const UNRECONCILED: &str = "revocations, freezes and erasures may be lost. The ledger records, but \
    allows no enforced command and shows no earlier content until you run `deedbook reconcile`, \
    with --from and any later bundle or backup";

/// Where the passphrase of a backup's keys is.
#[derive(Args)]
pub(super) struct PassphraseFile {
    /// The passphrase of the backup's keys [default: deedbook/backup.passphrase in your config folder]
    #[arg(long, value_name = "FILE", env = "DEEDBOOK_PASSPHRASE_FILE")]
    passphrase_file: Option<PathBuf>,
}

impl PassphraseFile {
    pub fn path(&self) -> Option<&Path> {
        self.passphrase_file.as_deref()
    }
}

#[derive(Args)]
pub(super) struct Backup {
    /// A new folder
    destination: PathBuf,
    /// Leave out the ledger's secrets, as for an auditor's copy
    #[arg(long)]
    without_keys: bool,
    #[command(flatten)]
    passphrase: PassphraseFile,
}

#[derive(Args)]
pub(super) struct Restore {
    /// A folder that `backup` made. It may be the ledger's own folder
    backup: PathBuf,
    #[command(flatten)]
    passphrase: PassphraseFile,
    /// Keep the origin. Right only if the ledger stored nothing after this backup
    #[arg(long, conflicts_with_all = ["key", "reason"])]
    nothing_lost: bool,
    /// Do not ask
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    signer: Signer,
}

#[derive(Args)]
pub(super) struct Succession {
    cause: Cause,
    /// Do not ask
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    signer: Signer,
}

#[derive(Clone, Copy, ValueEnum)]
enum Cause {
    /// The log key is replaced as a matter of course
    Rotation,
    /// The log key is gone
    KeyLost,
    /// Signed records are gone, so the ledger goes on under a new origin
    HistoryLost,
}

pub(super) fn init(context: &Context) -> Result<Exit> {
    let ledger = ops::init::init(&context.folder()?)?;
    let dir = &ledger.dir;
    let sentence = if ledger.created {
        format!("Created a ledger in {dir}. Next: deedbook key new NAME --role agent --out FILE")
    } else {
        format!("There is a ledger in {dir} already. Nothing was changed.")
    };
    context.print(&ledger, sentence)?;
    Ok(Exit::Yes)
}

impl Backup {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let from = context.folder()?;
        from.require_ledger()?;
        let to = Folder::new(self.destination);
        let keys = if self.without_keys {
            Keys::LeftOut
        } else {
            Keys::Encrypted(Passphrase::for_new_backup(self.passphrase.path())?)
        };
        let copy = match output::with_progress(|bar| backup::back_up(&from, &to, &keys, bar))? {
            Verified::Passed(copy) => copy,
            Verified::Failed(verdict) => return announce_ledger(&verdict, context.json),
        };
        let sentence =
            format!("Copied {} records to {}, and verified the copy.", copy.records, copy.dir);
        context.print(&copy, sentence)?;
        output::notes("a restore will need", &copy.needs);
        Ok(Exit::Yes)
    }
}

impl Restore {
    fn origin(&self) -> Result<Origin> {
        if self.nothing_lost {
            return Ok(Origin::Kept);
        }
        let admin = match &self.signer.key {
            Some(path) => Some(Box::new(Identity::load(path)?)),
            None => None,
        };
        Ok(Origin::New { admin, reason: self.signer.reason.clone() })
    }

    pub fn run(self, context: &Context) -> Result<Exit> {
        let from = Folder::new(&self.backup);
        let to = context.folder()?;
        from.require_ledger()?;
        let origin = self.origin()?;
        let question = match origin {
            Origin::Kept => "Keep the origin, because the ledger stored nothing after this backup?",
            Origin::New { .. } => {
                "Restore under a new origin, and record that any later history is lost?"
            }
        };
        confirm(question, self.yes)?;
        let restored = output::with_progress(|bar| {
            backup::restore(&from, &to, origin, self.passphrase.path(), &output::warning, bar)
        });
        let restored = match restored? {
            Verified::Passed(restored) => restored,
            Verified::Failed(verdict) => return announce_ledger(&verdict, context.json),
        };
        let sentence = match &restored {
            Restored::UnderOldOrigin { records, .. } => {
                format!("Restored {records} records under their old origin.")
            }
            Restored::UnderNewOrigin(succeeded) => format!(
                "Restored {} records under a new origin, with any later ones declared lost. {}",
                succeeded.index,
                new_log_key(succeeded)
            ),
        };
        context.print(&restored, sentence)?;
        if let Restored::UnderNewOrigin(_) = restored {
            output::warning(UNRECONCILED);
        }
        Ok(Exit::Yes)
    }
}

impl Succession {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let folder = context.folder()?;
        folder.require_ledger()?;
        let (cause, question) = match self.cause {
            Cause::Rotation => (SuccessionCause::Rotation, "Replace the log key?"),
            Cause::KeyLost => {
                (SuccessionCause::KeyLost, "Record that the log key is lost, and make a new one?")
            }
            Cause::HistoryLost => (
                SuccessionCause::HistoryLost,
                "Record that history is lost, and start a new origin?",
            ),
        };
        let admin = context.operator()?.key(self.signer.key.as_deref())?;
        confirm(question, self.yes)?;
        let succeeded = succession::succeed(&folder, admin, cause, &self.signer.reason)?;
        context.print(&succeeded, new_log_key(&succeeded))?;
        if cause == SuccessionCause::HistoryLost {
            output::warning(UNRECONCILED);
        }
        Ok(Exit::Yes)
    }
}

fn new_log_key(succeeded: &Succeeded) -> String {
    format!(
        "Record {} names the new log key. Give auditors and witnesses the new output of `deedbook trust`.",
        succeeded.index
    )
}
