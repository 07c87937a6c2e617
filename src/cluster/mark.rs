//! The mark: a recent checkpoint, kept in the object store so that it outlives the database's memory.

use std::io;

use deedbook_proto::checkpoint::{Checkpoint, SignedCheckpoint};
use deedbook_query::Snapshot;

use super::{Cluster, objects::MARK};
use crate::{Error, Result, store::History};

const IS_MARKED: &str = "select from head where is_marked";
const NOTE_MARKED: &str = "update head set is_marked = true";

/// Whether `known`, which the ledger signed, is in its history or was declared lost.
pub(super) fn accounts_for(history: &History, known: &Checkpoint) -> Result<bool> {
    let governance = history.governance();
    match known.origin == governance.log_key().name() {
        true => history.contains(known),
        false => Ok(governance.log_epochs().any(|epoch| epoch.key.name() == known.origin)),
    }
}

pub(super) fn went_back(history: &History, known: &Checkpoint) -> String {
    let (held, signed) = (history.size(), known.size);
    format!("the database went back in time: its {held} records lack a checkpoint of {signed}")
}

impl Cluster {
    pub(super) fn mark(&self) -> io::Result<Option<Checkpoint>> {
        let Some(bytes) = self.objects.mark()? else { return Ok(None) };
        let text = self.vault.open(MARK, bytes.into())?;
        let signed = String::from_utf8_lossy(&text).parse::<SignedCheckpoint>();
        Ok(Some(signed.map_err(io::Error::other)?.claim().clone()))
    }

    pub(super) fn put_mark(&self, history: &History) -> io::Result<()> {
        let Some(checkpoint) = history.checkpoint() else { return Ok(()) };
        self.objects.put_mark(self.vault.close(MARK, checkpoint.to_string().into())?)
    }

    pub(super) fn put_first_mark(&self, history: &History) -> io::Result<()> {
        self.put_mark(history)?;
        self.database.query(NOTE_MARKED, &[]).map(drop)
    }

    /// A keeper with the wrong bucket would upload files to where no other node finds them.
    pub(super) fn require_own_store(&self, history: &History) -> Result<()> {
        let is_marked = !self.database.query(IS_MARKED, &[])?.is_empty();
        // A succession that the database has lost has an origin below the first.
        let is_ours = |mark: &Checkpoint| {
            history.governance().log_epochs().any(|it| mark.origin.starts_with(it.key.name()))
        };
        let what = match self.mark()? {
            Some(mark) if is_ours(&mark) => return Ok(()),
            Some(mark) => format!("has another one, {}", mark.origin),
            // The ledger's creation was cut short.
            None if !is_marked => return Ok(self.put_first_mark(history)?),
            // Opening the ledger has read those.
            None if self.has_uploaded_indexes() => return Ok(()),
            None => "has nothing of it".into(),
        };
        Err(Error::invalid(format!("the database has a ledger, and the object store {what}"))
            .then("check `s3_endpoint` and `s3_bucket` against the other nodes'"))
    }
}
