//! Moving a ledger into a cluster, and out of one.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{
    Context, Exit,
    output::{self, confirm},
};
use crate::{Result, cluster, folder::Folder, query::Snapshot};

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
        confirm(&format!("Stop the ledger in {source} for good, and go on in {place}?"), self.yes)?;
        let moved = output::with_progress(|progress| cluster::migrate(&from, &to, progress))?;
        let (records, root) = (moved.checkpoint.size, hex::encode(moved.checkpoint.root));
        let object = json!({"ok": true, "dir": place.to_string(), "ledger": ledger.to_string(),
            "records": records, "root": root, "copied_files": moved.copied_files, "kept_files": moved.kept_files});
        let sentence = format!(
            "Moved {records} records to {place}, and verified them. Erasures will not reach what is left in {source}, so delete that."
        );
        output::either(context.json, object, sentence).map(|()| Exit::Yes)
    }
}
