//! The commands that create, copy and restore a ledger, and that replace its log key.

use std::path::PathBuf;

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
        backup::{self, Keys, Origin, Restored, Verified},
        succession::{self, Succeeded},
    },
};

#[derive(Args)]
pub(super) struct Backup {
    /// A new folder
    destination: PathBuf,
    /// Leave out the ledger's secret keys, as for an auditor's copy
    #[arg(long)]
    without_keys: bool,
}

#[derive(Args)]
pub(super) struct Restore {
    /// A folder that `backup` made
    backup: PathBuf,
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
        let to = Folder::new(self.destination);
        let keys = if self.without_keys { Keys::LeftOut } else { Keys::Copied };
        let copy = match output::with_progress(|bar| backup::back_up(&from, &to, keys, bar))? {
            Verified::Passed(copy) => copy,
            Verified::Failed(verdict) => return announce_ledger(&verdict, context.json),
        };
        let sentence =
            format!("Copied {} records to {}, and verified the copy.", copy.records, copy.dir);
        context.print(&copy, sentence)?;
        Ok(Exit::Yes)
    }
}

impl Restore {
    fn origin(&self, backup: &Folder) -> Result<Origin> {
        if self.nothing_lost {
            return Ok(Origin::Kept);
        }
        let admin = match &self.signer.key {
            Some(path) => Identity::load(path)?,
            None => backup.admin_key()?,
        };
        Ok(Origin::New { admin: Box::new(admin), reason: self.signer.reason.clone() })
    }

    pub fn run(self, context: &Context) -> Result<Exit> {
        let from = Folder::new(&self.backup);
        let to = context.folder()?;
        from.require_ledger()?;
        let origin = self.origin(&from)?;
        let question = match origin {
            Origin::Kept => "Keep the origin, because the ledger stored nothing after this backup?",
            Origin::New { .. } => {
                "Restore under a new origin, and record that any later history is lost?"
            }
        };
        confirm(question, self.yes)?;
        let restored = match output::with_progress(|bar| backup::restore(&from, &to, origin, bar))?
        {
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
        Ok(Exit::Yes)
    }
}

fn new_log_key(succeeded: &Succeeded) -> String {
    format!(
        "Record {} names the new log key. Give auditors and witnesses the new output of `deedbook trust`.",
        succeeded.index
    )
}
