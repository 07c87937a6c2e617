//! Recording through a spool on disk, so that neither an outage nor a crash loses a record.

use std::{collections::VecDeque, path::Path};

use deedbook_proto::{Hash, error::Result, stream::Draft, v1::Batch};

use crate::{
    session::Session,
    spool::{Delivery, Spool},
};

/// Records through a spool on disk, which outlasts an outage and a crash.
pub struct Producer {
    session: Session,
    spool: Spool,
    /// Signed, but the spool could not take them yet.
    unspooled: VecDeque<Batch>,
}

impl Producer {
    /// Spools in `folder`, which serves one ledger. Batches that an earlier process left there are
    /// sent too.
    pub fn new(session: Session, folder: &Path) -> Self {
        Self {
            session: session.remembering(folder),
            spool: Spool::new(folder),
            unspooled: VecDeque::new(),
        }
    }

    /// The session that signs and sends.
    pub fn session(&mut self) -> &mut Session {
        &mut self.session
    }

    /// Adds a record, and returns the hash to cite it by. It is safe only after the next flush.
    pub fn push(&mut self, draft: Draft) -> Result<Hash> {
        self.session.push(draft)
    }

    /// Syncs the pushed records to the spool, then sends all that waits there. An error means that
    /// the spool itself failed: the records are kept in memory for the next flush.
    pub async fn flush(&mut self) -> Result<Delivery> {
        self.unspooled.extend(self.session.sign());
        while let Some(batch) = self.unspooled.front() {
            self.spool.add(batch)?;
            self.unspooled.pop_front();
        }
        self.spool.drain_through(&mut self.session).await
    }
}
