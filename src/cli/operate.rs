//! The commands that create, copy and restore a ledger, and that replace its log key.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use deedbook_proto::v1::SuccessionCause;
use deedbook_query::Snapshot;
use serde_json::json;

use super::{
    Context, Exit,
    access::Signer,
    context::block_on,
    output::{self, confirm},
    prove::announce_ledger,
};
use crate::{Result, open::Folder, ops::admin};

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
    let folder = context.folder()?;
    let (created, path) = (folder.create_if_missing()?, folder.path().display().to_string());
    let object = json!({"dir": path, "ledger": folder.history()?.governance().ledger().to_string(), "created": created});
    let sentence = match created {
        true => format!(
            "Created a ledger in {path}. Next: deedbook key new NAME --role agent --out FILE"
        ),
        false => format!("There is a ledger in {path} already. Nothing was changed."),
    };
    output::either(context.json, object, sentence).map(|()| Exit::Yes)
}

impl Backup {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (from, to) = (context.folder()?, Folder::new(self.destination));
        let verdict = output::with_progress(|progress| {
            admin::back_up(&from, &to, !self.without_keys, progress)
        })?;
        let object = json!({"ok": verdict.ok, "records": verdict.records, "dir": to.path().display().to_string()});
        if !verdict.ok {
            return announce_ledger(&verdict, context.json);
        }
        let sentence = format!(
            "Copied {} records to {}, and verified the copy.",
            verdict.records,
            to.path().display()
        );
        output::either(context.json, object, sentence).map(|()| Exit::Yes)
    }
}

impl Restore {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (backup, folder) = (Folder::new(&self.backup), context.folder()?);
        backup.require_ledger()?;
        let admin = match &self.signer.key {
            _ if self.nothing_lost => None,
            Some(path) => Some(deedbook_sdk::keys::Identity::load(path)?),
            None => Some(backup.admin_key()?),
        };
        let question = match self.nothing_lost {
            true => "Keep the origin, because the ledger stored nothing after this backup?",
            false => "Restore under a new origin, and record that any later history is lost?",
        };
        confirm(question, self.yes)?;
        let verdict =
            output::with_progress(|progress| admin::back_up(&backup, &folder, true, progress))?;
        if !verdict.ok {
            return announce_ledger(&verdict, context.json);
        }
        let Some(admin) = admin else {
            admin::resume_copy(&folder)?;
            let sentence = format!("Restored {} records under their old origin.", verdict.records);
            return output::either(
                context.json,
                json!({"ok": true, "records": verdict.records}),
                sentence,
            )
            .map(|()| Exit::Yes);
        };
        let index = block_on(admin::succeed(
            &folder,
            admin,
            SuccessionCause::HistoryLost,
            &self.signer.reason,
        ))?;
        succeeded(
            context,
            &folder,
            index,
            &format!(
                "Restored {} records under a new origin, with any later ones declared lost. ",
                verdict.records
            ),
        )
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
        let admin = block_on(context.key(self.signer.key.as_deref()))?;
        confirm(question, self.yes)?;
        let index = block_on(admin::succeed(&folder, admin, cause, &self.signer.reason))?;
        succeeded(context, &folder, index, "")
    }
}

fn succeeded(context: &Context, folder: &Folder, index: u64, before: &str) -> Result<Exit> {
    let key = folder.history()?.governance().log_key().to_string();
    let sentence = format!(
        "{before}Record {index} names the new log key. Give auditors and witnesses the new output of `deedbook trust`."
    );
    output::either(
        context.json,
        json!({"ok": true, "records": index + 1, "index": index, "log_key": key}),
        sentence,
    )?;
    Ok(Exit::Yes)
}
