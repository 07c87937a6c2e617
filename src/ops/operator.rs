//! What every operation needs: to ask the ledger, and to sign records into it.

use std::path::Path;

use deedbook_proto::{stream::Draft, v1::governance::Body};
use deedbook_query::{Query, Question};
use deedbook_sdk::{Session, keys::Identity};

use crate::{
    Error, Result,
    open::{Location, Source},
    runtime::block_on,
};

/// Works on the ledger at one location.
pub struct Operator<'a> {
    location: Location,
    warn: &'a dyn Fn(&str),
}

/// Who signs a governance record, and why.
#[derive(Clone, Copy, Debug, Default)]
pub struct Author<'a> {
    /// A key file. Without one, the folder's admin key signs.
    pub key: Option<&'a Path>,
    /// Stays in the ledger for good.
    pub reason: &'a str,
}

/// What the ledger said of records that it stored.
pub(super) struct Stored {
    /// The first record's index.
    pub index: u64,
    /// The key had expired.
    is_late: bool,
}

/// Signs and stores the drafts as one batch.
pub(super) async fn store(
    session: &mut Session,
    drafts: impl IntoIterator<Item = Draft>,
) -> Result<Stored> {
    for draft in drafts {
        session.push(draft)?;
    }
    let receipt = session.send().await?;
    let first = receipt.indexes.first();
    let index = *first.ok_or_else(|| Error::invalid("there is no record to store"))?;
    Ok(Stored { index, is_late: receipt.late })
}

/// Stores one governance record, and returns its index.
pub async fn govern(session: &mut Session, body: Body, reason: &str) -> Result<u64> {
    Ok(store(session, [Draft::governance(body, reason)]).await?.index)
}

impl<'a> Operator<'a> {
    /// `warn` hears each warning as it arises, as the operation may still fail afterwards.
    pub fn new(location: Location, warn: &'a dyn Fn(&str)) -> Self {
        Self { location, warn }
    }

    /// Where the ledger is.
    pub fn location(&self) -> &Location {
        &self.location
    }

    pub(super) fn warn(&self, warning: &str) {
        (self.warn)(warning);
    }

    /// Passes on what a session has noticed, such as a change of the log key.
    pub(super) fn warn_of_notices(&self, session: &mut Session) {
        for notice in session.take_notices() {
            self.warn(&notice);
        }
    }

    /// Delivers what waits in this machine's spool, or warns that answers will lack it.
    pub fn catch_up(&self) {
        for warning in self.location.catch_up() {
            self.warn(&warning);
        }
    }

    /// Catches up, and opens the ledger for questions.
    pub fn source(&self) -> Result<Source> {
        self.catch_up();
        self.location.source(&|_, _| ())
    }

    /// Every row of an answer.
    pub(super) fn rows<Row: Question>(&self, query: &Query) -> Result<Vec<Row>> {
        Ok(self.source()?.pages::<Row>(query).collect()?.rows)
    }

    /// Reads the key in a file, or with no file the folder's admin key.
    pub fn key(&self, path: Option<&Path>) -> Result<Identity> {
        block_on(self.location.key(path))
    }

    /// Opens the ledger for writing with this key.
    pub async fn session(&self, key: Identity) -> Result<Session> {
        Ok(self.location.session_on(self.location.sink().await?, key))
    }

    /// Signs and stores the drafts as one batch, and returns the first one's index.
    pub fn store(&self, key: Identity, drafts: impl IntoIterator<Item = Draft>) -> Result<u64> {
        block_on(async { self.store_in(&mut self.session(key).await?, drafts).await })
    }

    /// As [`Self::store`], in a session that is open already.
    pub(super) async fn store_in(
        &self,
        session: &mut Session,
        drafts: impl IntoIterator<Item = Draft>,
    ) -> Result<u64> {
        let stored = store(session, drafts).await;
        self.warn_of_notices(session);
        let Stored { index, is_late } = stored?;
        if is_late {
            self.warn("the key has expired, so this can count only against the agent");
        }
        Ok(index)
    }

    /// Stores one governance record, and returns its index.
    pub(super) fn govern(&self, author: Author, body: Body) -> Result<u64> {
        self.store(self.key(author.key)?, [Draft::governance(body, author.reason)])
    }
}
