//! Creating a ledger.

use deedbook_query::Snapshot;
use serde::Serialize;

use crate::{Result, open::Folder};

/// A folder that holds a ledger.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Initialized {
    /// The folder.
    pub dir: String,
    /// The ledger's id.
    pub ledger: String,
    /// False if the ledger was there already.
    pub created: bool,
}

/// Creates a ledger and its admin key, unless the folder holds a ledger.
pub fn init(folder: &Folder) -> Result<Initialized> {
    let created = folder.create_if_missing()?;
    let ledger = folder.history()?.governance().ledger().to_string();
    Ok(Initialized { dir: folder.path().display().to_string(), ledger, created })
}
