//! The command that moves a ledger into a cluster, and out of one.

use std::path::PathBuf;

use clap::Args;

use super::{Context, Exit, output};
use crate::{Result, open::Folder, ops::migration::Migration};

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
        let from = context.folder()?;
        let to = Folder::new(self.destination);
        let migration = Migration::prepare(&from, &to)?;
        let source = from.path().display();
        let sort = if to.is_shared() { "the cluster of" } else { "the folder" };
        let place = format!("{sort} {}", to.path().display());
        let question = format!("Stop the ledger in {source} for good, and go on in {place}?");
        output::confirm(&question, self.yes)?;
        let moved = output::with_progress(|progress| migration.run(progress))?;
        let sentence = format!(
            "Moved {} records to {place}, and verified them. Erasures will not reach what is left in {source}, so delete that.",
            moved.records
        );
        context.print(&moved, sentence)?;
        Ok(Exit::Yes)
    }
}
