//! Moving a ledger into a cluster, and out of one.

use std::path::PathBuf;

use clap::Args;
use deedbook_query::Snapshot;
use serde_json::json;

use super::{
    Context, Exit,
    output::{self, confirm},
};
use crate::{Error, Result, open::Folder};

#[derive(Args)]
pub(super) struct Migrate {
    /// A node's folder, which holds a cluster.toml, or a new folder
    destination: PathBuf,
    /// Do not ask
    #[arg(long)]
    yes: bool,
}

impl Migrate {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (from, to) = (context.folder()?, Folder::new(self.destination));
        let (ledger, place) = (from.history()?.governance().ledger(), to.path().display());
        let source = from.path().display();
        if !from.is_shared() && !to.is_shared() {
            return Err(Error::invalid(format!("neither {source} nor {place} has a cluster.toml"))
                .then("write one into the node's folder first; to move a folder, stop it and use `mv`"));
        }
        let sort = if to.is_shared() { "the cluster of" } else { "the folder" };
        let question =
            format!("Stop the ledger in {source} for good, and go on in {sort} {place}?");
        confirm(&question, self.yes)?;
        let moved =
            output::with_progress(|progress| deedbook_cluster::migrate(&from, &to, progress))?;
        let (records, root) = (moved.checkpoint.size, hex::encode(moved.checkpoint.root));
        let object = json!({"ok": true, "dir": place.to_string(), "ledger": ledger.to_string(),
            "records": records, "root": root, "copied_files": moved.copied_files, "kept_files": moved.kept_files});
        let sentence = format!(
            "Moved {records} records to {sort} {place}, and verified them. Erasures will not reach what is left in {source}, so delete that."
        );
        output::either(context.json, object, sentence).map(|()| Exit::Yes)
    }
}
