//! The spool of the capture commands, and emptying it into the ledger.
//!
//! It holds signed batches, and the unsigned events of hooks: only the ledger can say which of
//! those an import has stored already. A file leaves the spool only after its receipt.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use bytes::Bytes;
use deedbook_proto::{
    FORMAT_VERSION, HeaderError,
    stream::Draft,
    v1::{Details, Header, Lookup, Role},
};
use itertools::Itertools;
use prost::Message;

use crate::{
    Error, ErrorKind, Result, admin,
    client::{Carrier, Session, Sink, Spool},
    folder::Folder,
    import::{self, Event},
    keys::Identity,
    net::Address,
    redact::Redactor,
};

pub(crate) const EVENTS: &str = ".events";
/// Holds the cause while events wait for something that only a person can mend.
const OBSTACLE: &str = "run/obstacle";
/// Files whose events share one lookup and one commit.
const FILES_AT_ONCE: usize = 64;

/// Where records go.
#[derive(Clone)]
pub struct Target {
    /// Holds the spool and the locks: the ledger's own folder, unless there is a server.
    pub folder: Folder,
    pub server: Option<Address>,
    /// Where a server's checkpoints are remembered.
    pub memory: Option<PathBuf>,
}

/// The events of one hook call.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Spooled {
    /// The path of the key that is to sign them. Empty for the folder's own importer key.
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    pub events: Vec<SpooledEvent>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SpooledEvent {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, required, tag = "2")]
    pub details: Details,
    #[prost(bytes = "vec", repeated, tag = "3")]
    pub attachments: Vec<Vec<u8>>,
}

impl Spooled {
    /// Signing would stamp a newer release's event as one of this format.
    fn parse(bytes: Vec<u8>) -> Result<Self> {
        let file = Self::decode(Bytes::from(bytes)).map_err(Error::invalid)?;
        match file.events.iter().map(|event| event.header.version).max() {
            Some(newer) if newer > FORMAT_VERSION => {
                Err(Error::invalid(HeaderError::Version(newer)))
            }
            _ => Ok(file),
        }
    }
}

impl Target {
    pub fn spool_path(&self) -> PathBuf {
        self.folder.path().join("spool")
    }

    pub fn spool(&self) -> Spool {
        Spool::new(&self.spool_path())
    }

    pub(super) fn sink_by_turns(&self) -> Sink {
        self.server.as_ref().map_or_else(|| Sink::by_turns(&self.folder), Sink::at)
    }

    pub fn session(&self, sink: Sink, key: Identity) -> Session {
        self.memory.iter().fold(Session::new(sink, key), |session, at| session.remembering(at))
    }

    /// The key that a folder makes for itself. It is `local`, so it never attests.
    pub async fn own_key(&self, role: Role, flag: &str) -> Result<Identity> {
        self.key_through(&self.sink_by_turns(), role, flag).await
    }

    async fn key_through(&self, sink: &Sink, role: Role, flag: &str) -> Result<Identity> {
        if self.server.is_some() {
            let role = deedbook_proto::Word::word(role);
            return Err(Error::invalid("writing to a server needs a key")
                .then(format!("name one of the role {role} with {flag} FILE")));
        }
        admin::local_key(&self.folder, sink, role).await
    }

    /// Redacts the events and syncs them to the spool.
    pub fn spool_events(&self, key: Option<&Path>, events: Vec<Event>) -> Result<()> {
        let redactor = Redactor::of_process()?;
        let events = events.into_iter().map(|Event(mut draft)| {
            redactor.draft(&mut draft);
            let Draft { header, details, attachments } = draft;
            SpooledEvent { header, details, attachments }
        });
        let key = key.map(std::path::absolute).transpose()?.unwrap_or_default();
        let spooled = Spooled { key: key.as_os_str().as_bytes().into(), events: events.collect() };
        Ok(self.spool().put(&rand::random::<[u8; 8]>(), EVENTS, &spooled.encode_to_vec())?)
    }

    /// How many files wait in the spool.
    pub fn waiting(&self) -> Result<usize> {
        Ok(self.spool().waiting(&[EVENTS, Spool::BATCH])?.len())
    }

    /// Empties the spool, and waits up to `patience` for each lock. `key` stands in for the keys
    /// that hooks named. Returns what the user should hear.
    pub async fn deliver(&self, key: Option<&Path>, patience: Duration) -> Result<Vec<String>> {
        // Not even a lock is made in a ledger of a newer format.
        self.folder.has_ledger()?;
        // Two at once, or an import, would each find the same event new.
        let _turn = self.folder.import_lock_within(patience)?;
        let outcome = match self.waiting()? {
            0 => Ok(Vec::new()),
            _ => self.empty_spool(key, patience).await,
        };
        // It only feeds a warning, so a failure here stops nothing.
        let _ = match &outcome {
            Ok(_) => self.folder.disk().remove(OBSTACLE),
            Err(error) if error.kind() == ErrorKind::Unavailable => Ok(()),
            Err(error) => self.folder.disk().put(OBSTACLE, error.to_string().as_bytes()),
        };
        outcome
    }

    /// Why the last delivery failed, unless waiting would mend it. A courier has no one to tell.
    pub fn obstacle(&self) -> Option<String> {
        Some(String::from_utf8_lossy(&self.folder.disk().read(OBSTACLE).ok()??).into_owned())
    }

    async fn empty_spool(&self, key: Option<&Path>, patience: Duration) -> Result<Vec<String>> {
        let sink = match &self.server {
            Some(address) => Sink::at(address),
            None => Sink::in_folder_within(&self.folder, patience).await?,
        };
        let spool = self.spool();
        let delivery = spool.drain(Carrier::Sink(&sink)).await?;
        let (mut refused, mut held_up_by) = (delivery.refused, delivery.held_up_by);
        for names in spool.waiting(&[EVENTS])?.chunks(FILES_AT_ONCE) {
            let mut files = Vec::new();
            for name in names {
                match spool.read(name)?.map(Spooled::parse) {
                    Some(Ok(file)) => files.push((file.key.clone(), (&name[..], file))),
                    Some(Err(error)) => refused.push((spool.set_aside(name)?, error)),
                    None => {}
                }
            }
            for (named, files) in files.into_iter().into_group_map() {
                let named =
                    Some(Path::new(OsStr::from_bytes(&named))).filter(|_| !named.is_empty());
                match self.importer(&sink, key.or(named)).await {
                    Ok(key) => refused.extend(self.store(&sink, &key, &files).await?),
                    // One hook's missing key must not hold up the events of others.
                    Err(error) if error.kind().is_refusal() => held_up_by = Some(error),
                    Err(error) => return Err(error),
                }
            }
        }
        held_up_by.map_or(Ok(self.describe_refusals(refused)), Err)
    }

    pub fn describe_refusals(&self, refused: Vec<(String, Error)>) -> Vec<String> {
        let describe = |(file, error): (String, Error)| {
            format!("{} was refused: {error}", self.spool_path().join(file).display())
        };
        refused.into_iter().map(describe).collect()
    }

    async fn importer(&self, sink: &Sink, path: Option<&Path>) -> Result<Identity> {
        let key = match path {
            Some(path) => Identity::load(path)?,
            None => self.key_through(sink, Role::Importer, "`deedbook deliver --key`").await?,
        };
        let answer = self.session(sink.clone(), key.clone()).lookup(Lookup::default()).await?;
        match answer.enrolment.unwrap_or_default().role() {
            Role::Importer => Ok(key),
            _ => {
                Err(Error::new(ErrorKind::Forbidden, "wrong role: a hook needs an importer's key")
                    .then("send its events with `deedbook deliver --key FILE`"))
            }
        }
    }

    /// Returns the files that were refused. Each try has its own stream, so none leaves a gap.
    async fn store(
        &self,
        sink: &Sink,
        key: &Identity,
        files: &[(&str, Spooled)],
    ) -> Result<Vec<(String, Error)>> {
        let (spool, mut refused, mut tries) = (self.spool(), Vec::new(), vec![files]);
        while let Some(files) = tries.pop() {
            let events = files.iter().flat_map(|(_, file)| file.events.iter().cloned());
            let events = events.map(|SpooledEvent { header, details, attachments }| {
                Event(Draft { header, details, attachments })
            });
            let mut session = self.session(sink.clone(), key.clone());
            match (import::store(&mut session, events.collect()).await, files) {
                (Ok(_), _) => files.iter().try_for_each(|(name, _)| spool.remove(name))?,
                (Err(error), _) if !error.kind().is_refusal() => return Err(error),
                (Err(error), [(name, _)]) => refused.push((spool.set_aside(name)?, error)),
                (Err(_), _) => tries.extend(files.chunks(1).rev()),
            }
        }
        Ok(refused)
    }
}
