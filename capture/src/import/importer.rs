//! Stores the events of a file as they are read.

use std::{ops::ControlFlow, path::Path};

use deedbook_proto::{
    error::{Error, ErrorKind, Reason, Result},
    v1::{Lookup, Role},
};
use deedbook_sdk::Session;

use super::{
    read_ahead::{Part, ReadAhead},
    reading::{Bookmarks, FileEnd, FileReader},
    report::FileReport,
    store::{Events, OnDoubt, Precedents, store_with},
    tools::Tools,
};
use crate::origin::{Origin, Presence};

/// Imports files through a session whose key is an importer's.
pub struct Importer<'a> {
    session: &'a mut Session,
    origin: Origin,
    on_doubt: OnDoubt,
}

impl<'a> Importer<'a> {
    /// Checks the session's key. Any other role would pass unsigned events off as its own word.
    pub async fn new(session: &'a mut Session) -> Result<Self> {
        Tools::of_process()?;
        if session.lookup(Lookup::default()).await?.enrolment.unwrap_or_default().role()
            != Role::Importer
        {
            return Err(Error::new(
                ErrorKind::Forbidden,
                "wrong role: importing needs a key with the role importer",
            )
            .because(Reason::NeedsImporterKey));
        }
        Ok(Self { session, origin: Origin::default(), on_doubt: OnDoubt::default() })
    }

    /// Says whose the runs are, where their files do not.
    pub fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// Says what to do with events that may repeat erased or stored content.
    pub fn on_doubt(self, on_doubt: OnDoubt) -> Self {
        Self { on_doubt, ..self }
    }

    /// The session that it stores through.
    pub fn session(&mut self) -> &mut Session {
        self.session
    }

    /// Stores what is new in one file. `progress` hears how many more bytes have been read.
    ///
    /// An error of the kind `Invalid` is the file's own, and what came before the fault has been stored.
    pub async fn import(
        &mut self,
        path: &Path,
        mut bookmarks: Option<&mut Bookmarks>,
        progress: impl Fn(u64) -> ControlFlow<()>,
    ) -> Result<FileReport> {
        let mut reader = FileReader::open(path, bookmarks.as_deref_mut())?;
        let mut precedents = Precedents::of_file(self.on_doubt);
        let mut stored = 0;
        while let Some(events) = reader.next_batch(&progress) {
            stored += self.send(events.into(), path, &mut precedents).await?;
        }
        outcome(reader.finish(bookmarks), stored, &precedents)
    }

    /// Does the same for a file whose reading has begun.
    pub async fn import_read(
        &mut self,
        path: &Path,
        reading: ReadAhead,
        progress: impl Fn(u64),
    ) -> Result<FileReport> {
        let mut precedents = Precedents::of_file(self.on_doubt);
        let mut stored = 0;
        loop {
            match reading.next_part()? {
                Part::Batch(events, bytes) => {
                    progress(bytes);
                    stored += self.send(events, path, &mut precedents).await?;
                }
                Part::End(end) => return outcome(end, stored, &precedents),
            }
        }
    }

    async fn send(
        &mut self,
        mut events: Events,
        path: &Path,
        precedents: &mut Precedents,
    ) -> Result<u64> {
        let presence = Presence::of_file(path);
        for draft in events.of_runs() {
            self.origin.stamp(draft, presence);
        }
        store_with(self.session, events, precedents).await
    }
}

fn outcome(end: FileEnd, stored: u64, precedents: &Precedents) -> Result<FileReport> {
    match end.fault {
        None => {
            Ok(FileReport { new_records: stored, withheld: precedents.withheld(), ..end.report })
        }
        Some(fault) if stored == 0 => Err(fault),
        Some(fault) => Err(fault.then(format!(
            "the {stored} records before that are stored; import it again when it is whole"
        ))),
    }
}
