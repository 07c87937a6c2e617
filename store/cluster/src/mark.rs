//! The mark: a recent checkpoint, kept in the object store so that it outlives the database's memory.

use std::io;

use deedbook_proto::{
    checkpoint::{Checkpoint, SignedCheckpoint},
    error::{Error, ErrorKind, Result},
};
use deedbook_query::Snapshot;
use deedbook_store::{Halt, History};

use super::{Cluster, objects::MARK};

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

pub(super) fn went_back(history: &History, known: &Checkpoint) -> Halt {
    let (held, signed) = (history.size(), known.size);
    let evidence =
        format!("the database went back in time: its {held} records lack a checkpoint of {signed}");
    Halt::HistoryLost { evidence }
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

    /// Moves the mark up to the latest checkpoint of `history`, or returns a mark that `history`
    /// lacks. `marked` is set only by reading it back, as another node's older mark may land later.
    pub(super) fn advance_mark(
        &self,
        history: &History,
        obstacle: Option<Error>,
        marked: &mut Option<Checkpoint>,
    ) -> Result<Option<Checkpoint>> {
        let latest = history.checkpoint().map(|signed| signed.claim().clone());
        let is_halted = obstacle.is_some_and(|error| error.kind() != ErrorKind::Unavailable);
        if latest == *marked || is_halted {
            return Ok(None);
        }
        match self.mark()? {
            mark if mark == latest => *marked = mark,
            Some(mark) if !accounts_for(history, &mark)? => return Ok(Some(mark)),
            // This asks nothing of the database, as it matters most when that has just gone.
            _ => self.put_mark(history)?,
        }
        Ok(None)
    }

    pub(super) fn put_first_mark(&self, history: &History) -> io::Result<()> {
        self.put_mark(history)?;
        self.database.query(NOTE_MARKED, &[]).map(drop)
    }

    /// A creation has the turn until it has put its mark, unless it was cut short.
    fn finish_creation(&self, history: &History) -> Result<()> {
        let _turn = self.turn()?;
        let origin = history.governance().log_key().name();
        match Halt::read(self, origin)? {
            _ if self.is_marked()? => self.require_own_store(history),
            Some(halt @ Halt::Arriving { .. }) => Err(halt.to_error()),
            _ => Ok(self.put_first_mark(history)?),
        }
    }

    fn is_marked(&self) -> io::Result<bool> {
        Ok(!self.database.query(IS_MARKED, &[])?.is_empty())
    }

    /// A keeper with the wrong bucket would upload files to where no other node finds them.
    pub(super) fn require_own_store(&self, history: &History) -> Result<()> {
        let is_marked = self.is_marked()?;
        // A succession that the database has lost has an origin below the first.
        let is_ours = |mark: &Checkpoint| {
            history.governance().log_epochs().any(|it| mark.origin.starts_with(it.key.name()))
        };
        let what = match self.mark()? {
            Some(mark) if is_ours(&mark) && is_marked => return Ok(()),
            Some(mark) if is_ours(&mark) => {
                return Ok(self.database.query(NOTE_MARKED, &[]).map(drop)?);
            }
            Some(mark) => format!("has another one, {}", mark.origin),
            None if !is_marked => return self.finish_creation(history),
            // Opening the ledger has read those.
            None if self.has_uploaded_indexes() => return Ok(()),
            None => "has nothing of it".into(),
        };
        Err(Error::invalid(format!("the database has a ledger, and the object store {what}"))
            .then("check `s3_endpoint` and `s3_bucket` against the other nodes'"))
    }
}
