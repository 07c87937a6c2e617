//! The spool of the capture commands, and emptying it into the ledger.
//!
//! It holds signed batches, and the unsigned events of hooks: only the ledger can say which of
//! those an import has stored already. A file leaves the spool only after its receipt.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use deedbook_proto::{
    FORMAT_VERSION, HeaderError, LedgerId,
    error::{Error, ErrorKind, Reason, Result},
    stream::Draft,
    v1::{Details, Header, Kind, Lookup, Role},
};
use deedbook_query::governance::Key;
use deedbook_sdk::{
    Delivery, LedgerFolder, Recorder, Session, Sink, clock, files, keys::Identity, net::Address,
    redact::Redactor, spool::Spool,
};
use futures_util::future::BoxFuture;
use itertools::Itertools;
use prost::Message;

use crate::{
    actor::{check_may_write, new_id},
    import::{self, Event, hooks},
};

/// How long a delivery that nothing hurries waits for another writer.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(120);
/// The suffix of a file that holds a hook's events.
pub const EVENTS: &str = ".events";
/// Holds the cause while events wait for something that only a person can mend.
const OBSTACLE: &str = "run/obstacle";
/// Holds the cause while the ledger cannot be reached. It is as old as the outage.
const OUTAGE: &str = "run/outage";
/// As old as the last warning that a hook gave in the middle of a turn.
const WARNED: &str = "run/warned";
/// A restart of the server is over by then, and needs no warning.
const OUTAGE_GRACE: Duration = Duration::from_secs(5);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
/// Files whose events share one lookup and one commit.
const FILES_AT_ONCE: usize = 64;

/// Held by whoever empties the spool, so that its files go in order.
const DELIVERY_LOCK: &str = "run/delivery.lock";
const COURIER_LOCK: &str = "run/courier.lock";

/// A ledger on this machine, which makes keys for itself. The `deedbook` crate implements it.
pub trait OwnLedger: LedgerFolder {
    /// Fails if the ledger is of a later format.
    fn check_format(&self) -> Result<()>;

    /// The ledger's own key of this role, which is made and enrolled through `sink` on first use.
    fn own_key<'a>(&'a self, sink: &'a Sink, role: Role) -> BoxFuture<'a, Result<Identity>>;
}

/// The ledger that records go to.
#[derive(Clone)]
pub enum Destination {
    /// One on this machine.
    Folder(Arc<dyn OwnLedger>),
    /// One that is reached over the network.
    Server {
        /// Where it listens.
        address: Address,
        /// The folder in which its checkpoints are remembered.
        checkpoints: Option<PathBuf>,
    },
}

/// Where records go, and where they wait until then.
#[derive(Clone)]
pub struct Target {
    /// Holds the spool and the locks: the ledger's own folder, unless there is a server.
    pub home: PathBuf,
    /// The ledger.
    pub destination: Destination,
    /// Where a hook's events wait while the spool cannot take them, if there is such a place.
    pub reserve: Option<PathBuf>,
}

/// Why records are not reaching the ledger. A courier has no one to tell, so hooks pass it on.
pub enum Holdup {
    /// The ledger cannot be reached, and waiting may mend that.
    Outage(String),
    /// Something that only a person can mend.
    Obstacle(String),
    /// So many files are set aside as refused.
    Refused(usize),
}

/// The events of one hook call.
#[derive(Clone, PartialEq, Message)]
pub struct Spooled {
    /// The path of the key that is to sign them. Empty for the folder's own importer key.
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    /// In the order in which they are to be stored.
    #[prost(message, repeated, tag = "2")]
    pub events: Vec<SpooledEvent>,
}

/// A record that is redacted, and not yet signed.
#[derive(Clone, PartialEq, Message)]
pub struct SpooledEvent {
    /// It cites other events by their source digests.
    #[prost(message, required, tag = "1")]
    pub header: Header,
    /// Its content.
    #[prost(message, required, tag = "2")]
    pub details: Details,
    /// The bytes of its attachments.
    #[prost(bytes = "vec", repeated, tag = "3")]
    pub attachments: Vec<Vec<u8>>,
}

impl Spooled {
    /// Refuses a newer release's events, as signing would stamp them as of this format.
    fn parse(bytes: Vec<u8>) -> Result<Self> {
        let file = Self::decode(Bytes::from(bytes)).map_err(Error::invalid_from)?;
        match file.events.iter().map(|event| event.header.version).max() {
            Some(newer) if newer > FORMAT_VERSION => {
                Err(Error::invalid(HeaderError::Version(newer)))
            }
            _ => Ok(file),
        }
    }
}

/// Redacts a hook's events, and syncs them to the spool in `folder`. While the user's patterns cannot
/// be read, it keeps only their ids.
pub fn spool_events(folder: &Path, key: Option<&Path>, mut events: Vec<Event>) -> Result<()> {
    let built_in = Redactor::default();
    let redactor = Redactor::of_process().unwrap_or_else(|_| {
        events = Vec::from_iter(hooks::ids_only(&events, "the redaction patterns cannot be read"));
        &built_in
    });
    let events = events.into_iter().map(|Event(mut draft)| {
        redactor.draft(&mut draft);
        let Draft { header, details, attachments } = draft;
        SpooledEvent { header, details, attachments }
    });
    let key = match key {
        Some(path) => std::path::absolute(path)?,
        None => PathBuf::new(),
    };
    let spooled = Spooled { key: key.as_os_str().as_bytes().into(), events: events.collect() };
    Ok(Spool::new(folder).put(&rand::random::<[u8; 8]>(), EVENTS, &spooled.encode_to_vec())?)
}

impl Target {
    /// The folder of the spool.
    pub fn spool_path(&self) -> PathBuf {
        self.home.join("spool")
    }

    /// The spool.
    pub fn spool(&self) -> Spool {
        Spool::new(&self.spool_path())
    }

    /// Whether the ledger is on this machine.
    pub fn is_local(&self) -> bool {
        matches!(self.destination, Destination::Folder(_))
    }

    pub(crate) fn sink_per_call(&self) -> Sink {
        match &self.destination {
            Destination::Folder(folder) => Sink::per_call(folder.clone()),
            Destination::Server { address, .. } => Sink::at(address),
        }
    }

    /// A session that remembers a server's checkpoints.
    pub(crate) fn session(&self, sink: Sink, key: Identity) -> Session {
        let session = Session::new(sink, key);
        match &self.destination {
            Destination::Server { checkpoints: Some(folder), .. } => session.remembering(folder),
            _ => session,
        }
    }

    /// A recorder that uses this spool, and holds no lock on the ledger between its calls.
    pub(crate) fn recorder(&self, key: Identity) -> Result<Recorder> {
        Recorder::new(self.session(self.sink_per_call(), key), &self.spool_path())
    }

    /// The importer's key in the named file, or else the folder's own.
    pub(crate) async fn importer_key(&self, path: Option<&Path>) -> Result<Identity> {
        self.importer(&self.sink_per_call(), path).await
    }

    /// The key that a folder makes for itself. It is `local`, so it never attests. A server has none.
    pub async fn own_key(&self, role: Role) -> Result<Option<Identity>> {
        self.own_key_through(&self.sink_per_call(), role).await
    }

    async fn own_key_through(&self, sink: &Sink, role: Role) -> Result<Option<Identity>> {
        match &self.destination {
            Destination::Folder(folder) => folder.own_key(sink, role).await.map(Some),
            Destination::Server { .. } => Ok(None),
        }
    }

    fn delivery_lock(&self, timeout: Duration) -> Result<File> {
        let started = Instant::now();
        while started.elapsed() < timeout {
            if let Some(lock) = files::try_lock(&self.home.join(DELIVERY_LOCK))? {
                return Ok(lock);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Err(Error::unavailable(format!(
            "another process is still emptying the spool in {}",
            self.home.display()
        )))
    }

    /// Takes the right to empty the spool in the background. A child that inherits the file has it.
    pub(crate) fn try_courier_lock(&self) -> Result<Option<File>> {
        Ok(files::try_lock(&self.home.join(COURIER_LOCK))?)
    }

    /// Redacts the events and syncs them to the spool.
    pub fn spool_events(&self, key: Option<&Path>, events: Vec<Event>) -> Result<()> {
        spool_events(&self.spool_path(), key, events)
    }

    /// How many files wait in the spool.
    pub fn waiting(&self) -> Result<usize> {
        Ok(self.spool().waiting(&[EVENTS, Spool::BATCH])?.len() + self.in_reserve()?.len())
    }

    fn in_reserve(&self) -> Result<Vec<PathBuf>> {
        let Some(reserve) = self.reserve.as_ref().filter(|folder| folder.is_dir()) else {
            return Ok(Vec::new());
        };
        let names = Spool::new(reserve).waiting(&[EVENTS])?;
        Ok(names.iter().map(|name| reserve.join(name)).collect())
    }

    /// Moves the files of the reserve to the spool. Their names keep them in order.
    fn take_from_reserve(&self) -> Result<()> {
        for path in self.in_reserve()? {
            if let (Some(name), Some(bytes)) = (path.file_name(), files::read(&path)?) {
                files::replace(&self.spool_path().join(name), &bytes)?;
                files::remove(&path)?;
            }
        }
        Ok(())
    }

    /// Moves here the events for this server's ledger that wait for another address of it, such as
    /// one that was mistyped or has been retired. Each address has its home beside this one.
    fn take_from_other_addresses(&self, ledger: LedgerId) -> Result<()> {
        let Some(homes) = self.home.parent().filter(|_| !self.is_local()) else { return Ok(()) };
        for entry in std::fs::read_dir(homes)? {
            let folder = entry?.path().join("spool");
            if folder == self.spool_path() || !folder.is_dir() {
                continue;
            }
            let spool = Spool::new(&folder);
            for name in spool.waiting(&[EVENTS])? {
                let Some(bytes) = spool.read(&name)? else { continue };
                let key = Spooled::parse(bytes.clone())
                    .and_then(|file| Identity::load(Path::new(OsStr::from_bytes(&file.key))));
                if key.is_ok_and(|key| key.ledger == ledger) {
                    files::replace(&self.spool_path().join(&name), &bytes)?;
                    spool.remove(&name)?;
                }
            }
        }
        Ok(())
    }

    /// Empties the spool, and waits up to `timeout` for each lock. `key` stands in for the keys
    /// that hooks named. Returns what the user should hear.
    pub async fn deliver(&self, key: Option<&Path>, timeout: Duration) -> Result<Vec<String>> {
        // Not even a lock is made in a ledger of a newer format.
        if let Destination::Folder(folder) = &self.destination {
            folder.check_format()?;
        }
        let _only_deliverer = self.delivery_lock(timeout)?;
        let outcome = match self.waiting()? {
            0 => Ok(Vec::new()),
            _ => self.empty_spool(key, timeout).await,
        };
        // It only feeds a warning, so a failure here stops nothing.
        let _ = self.note_outcome(outcome.as_ref().err());
        outcome
    }

    fn note_outcome(&self, failure: Option<&Error>) -> io::Result<()> {
        let outage = self.home.join(OUTAGE);
        let obstacle = self.home.join(OBSTACLE);
        match failure {
            None => files::remove(&outage).and(files::remove(&obstacle)),
            Some(error) if error.kind() != ErrorKind::Unavailable => {
                files::replace(&obstacle, error.to_string().as_bytes())
            }
            Some(_) if outage.exists() => Ok(()),
            Some(error) => files::replace(&outage, error.to_string().as_bytes()),
        }
    }

    /// What the deliveries so far have left undelivered, if anything.
    pub fn holdup(&self) -> Option<Holdup> {
        let cause = |name| {
            let bytes = files::read(&self.home.join(name)).ok()??;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let refused = || self.spool().refused().ok().filter(|count| *count > 0);
        cause(OBSTACLE)
            .map(Holdup::Obstacle)
            .or_else(|| cause(OUTAGE).map(Holdup::Outage))
            .or_else(|| refused().map(Holdup::Refused))
    }

    /// Whether a warning is due in the middle of a turn. If it is, the next is due a minute later.
    pub fn take_warning(&self) -> bool {
        let is_within =
            |name, span| files::age(&self.home.join(name)).is_some_and(|age| age < span);
        if is_within(OUTAGE, OUTAGE_GRACE) || is_within(WARNED, WARNING_INTERVAL) {
            return false;
        }
        // If this fails, the person is only warned more often.
        let _ = files::replace(&self.home.join(WARNED), b"");
        true
    }

    /// Tries each step that a hook's event about `agent` takes, and stores nothing of its own.
    pub async fn try_path(&self, key: Option<&Path>, agent: &str, timeout: Duration) -> Result<()> {
        let trial = self.spool_path().join(format!("{:016x}.trial", rand::random::<u64>()));
        files::replace(&trial, b"")?;
        files::remove(&trial)?;
        let sink = self.sink_per_call();
        let signer = self.importer(&sink, key).await?;
        let ledger = signer.ledger;
        let answer = self.session(sink, signer).lookup(Lookup::default()).await?;
        let enrolment = answer.enrolment.unwrap_or_default();
        if (1..=clock::now()).contains(&enrolment.expires) {
            let message = format!("the key `{}` has expired", enrolment.name);
            return Err(Error::new(ErrorKind::Forbidden, message));
        }
        let header = Header { agent: agent.to_owned(), run: new_id(), ..Header::default() };
        check_may_write(&Key::new(enrolment)?, &header, Kind::Run)?;
        // If this fails, the events stay where they are.
        let _ = self.take_from_other_addresses(ledger);
        // Events of an earlier install may wait for a key that is gone. This one then sends them.
        let delivery = self.deliver(None, timeout).await;
        if key.is_some() && delivery.is_err_and(|error| error.kind().is_refusal()) {
            // If that fails too, `holdup` tells.
            let _ = self.deliver(key, timeout).await;
        }
        Ok(())
    }

    async fn empty_spool(&self, key: Option<&Path>, timeout: Duration) -> Result<Vec<String>> {
        let sink = match &self.destination {
            Destination::Server { address, .. } => Sink::at(address),
            Destination::Folder(folder) => folder.connect(timeout).await?,
        };
        self.take_from_reserve()?;
        let spool = self.spool();
        let delivery = spool.drain(&sink).await?;
        let Delivery { mut refused, mut held_up_by, .. } = delivery;
        for names in spool.waiting(&[EVENTS])?.chunks(FILES_AT_ONCE) {
            // Signing would fail too, and be taken for a fault of the files.
            Redactor::of_process()?;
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

    /// Says in sentences what the user should hear of a delivery.
    pub(crate) fn warnings_of(&self, delivery: Delivery) -> Vec<String> {
        let mut warnings = self.describe_refusals(delivery.refused);
        warnings.extend(delivery.notices);
        if let Some(cause) = delivery.held_up_by {
            warnings.push(format!("records wait in {}: {cause}", self.spool_path().display()));
        }
        warnings
    }

    fn describe_refusals(&self, refused: Vec<(String, Error)>) -> Vec<String> {
        let describe = |(file, error): (String, Error)| {
            format!("{} was refused: {error}", self.spool_path().join(file).display())
        };
        refused.into_iter().map(describe).collect()
    }

    async fn importer(&self, sink: &Sink, path: Option<&Path>) -> Result<Identity> {
        let key = match path {
            Some(path) => Identity::load(path)?,
            None => self.own_key_through(sink, Role::Importer).await?.ok_or_else(|| {
                Error::invalid("writing to a server needs a key").because(Reason::NeedsImporterKey)
            })?,
        };
        let answer = self.session(sink.clone(), key.clone()).lookup(Lookup::default()).await?;
        match answer.enrolment.unwrap_or_default().role() {
            Role::Importer => Ok(key),
            _ => {
                Err(Error::new(ErrorKind::Forbidden, "wrong role: a hook needs an importer's key")
                    .because(Reason::NeedsImporterKey))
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
        let spool = self.spool();
        let mut refused = Vec::new();
        let mut tries = vec![files];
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
