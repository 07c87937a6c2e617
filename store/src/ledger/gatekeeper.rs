//! The ledger's own part in the gates: it refuses unearned promotions, records demotions, and
//! spends approvals.

use std::{fs, io::Write, os::unix::fs::OpenOptionsExt};

use deedbook_proto::{
    StreamId,
    checkpoint::Checkpoint,
    error::{Error, ErrorKind, Result},
    leaf::Standing,
    stream::{Draft, Stream},
    v1::{Authorization, AuthorizeRequest, Flag, Header, Intent, governance::Body},
};
use deedbook_query::{
    Snapshot, View, gate,
    governance::{Denial, Key},
};
use parking_lot::Mutex;
use prost::Message;

use super::{
    Ledger, closed,
    lookup::{asking_key, not_signed},
};
use crate::{Admitted, History, clock, secrets};

/// Holds the size up to which demotions are recorded. Losing it costs only a longer look.
const WATCHED_FILE: &str = "run/watched";
const NONCE_BYTES: usize = 16;

#[derive(Default)]
pub(super) struct Gatekeeper {
    /// A size, and the origin that it was a size of.
    watched: Mutex<Option<(u64, String)>>,
    demoting: Mutex<()>,
    /// Held from reading an approval to storing its use, so that of two racers one sees the other.
    spending: Mutex<()>,
}

fn check_level_change(history: &History, header: &Header) -> Result<()> {
    let Some(Body::Level(change)) = header.governance_body() else { return Ok(()) };
    let (origin, size) = (history.governance().log_key().name().to_owned(), change.checkpoint_size);
    let pinned =
        change.checkpoint_root[..].try_into().map(|root| Checkpoint { origin, size, root });
    if !pinned.map_or(Ok(false), |pinned| history.contains(&pinned))? || size == 0 {
        return Err(Error::invalid(
            "the level change names a checkpoint that is not this ledger's",
        ));
    }
    match gate::check_level_change(&View::new(history, &[]), header, change, clock::now())? {
        Some(why) => Err(Denial::Forbidden(why).into()),
        None => Ok(()),
    }
}

impl Ledger {
    pub(super) fn check_level_change(&self, header: &Header) -> Result<()> {
        self.catch_up()?;
        check_level_change(&self.history(), header)
    }

    /// Runs `judge`, whose argument says whether it may write. In a cluster it is first tried
    /// without, so that only a judgement that has to be recorded holds up the other nodes.
    fn judged<T>(&self, judge: impl Fn(bool) -> Result<Option<T>>) -> Result<T> {
        let judged = match self.is_shared().then(|| judge(false)).transpose()?.flatten() {
            None => self.alone(|| judge(true))?,
            judged => judged,
        };
        judged.ok_or_else(|| Error::unavailable("the judgement was not recorded"))
    }

    fn sign_own(&self, history: &History, stream: StreamId, mut draft: Draft) -> Result<()> {
        let governance = history.governance();
        let key = secrets::log_secret(&*self.folder.disk(), governance.log_key())?;
        let key = key.ok_or_else(secrets::key_lost)?;
        let mut stream = Stream::new(key.ledger, key.secret, stream, self.limits);
        draft.header.set(Flag::Last);
        stream.push(draft, rand::random)?;
        for batch in stream.sign() {
            let admitted = Admitted::check(batch, governance, &self.limits)?;
            self.sequencer.lock().as_mut().ok_or_else(closed)?.commit_own(admitted)?;
        }
        Ok(())
    }

    fn watched(&self, history: &History) -> u64 {
        let stored = || {
            let text = fs::read_to_string(self.folder.path().join(WATCHED_FILE)).ok()?;
            let (size, origin) = text.split_once(' ')?;
            Some((size.parse().ok().filter(|size| *size <= history.size())?, origin.to_owned()))
        };
        let known = self.gatekeeper.watched.lock().clone().or_else(stored);
        // The origin changes when history is lost, and the old size then means nothing.
        known.filter(|it| it.1 == history.governance().log_key().name()).map_or(0, |it| it.0)
    }

    pub fn has_unwatched(&self) -> bool {
        let history = self.history();
        history.governance().has_policy()
            && self.obstacle().is_none()
            && self.watched(&history) < history.size()
    }

    /// Records the demotions that are due, and says whether it could. After a failure the same
    /// records are looked at again.
    pub fn demote(&self) -> bool {
        let _alone = self.gatekeeper.demoting.lock();
        let outcome = self
            .has_unwatched()
            .then(|| self.judged(|may_write| self.try_demote(may_write)))
            .transpose();
        outcome
            .inspect_err(
                |error| tracing::warn!(%error, "could not record the demotions that are due"),
            )
            .is_ok()
    }

    fn try_demote(&self, may_write: bool) -> Result<Option<()>> {
        let history = self.history();
        let checkpoint =
            history.checkpoint().filter(|signed| signed.claim().size == history.size());
        let Some(checkpoint) = checkpoint else { return Ok(Some(())) };
        for due in
            gate::due_demotions(&View::new(&*history, &[]), self.watched(&history), clock::now())?
        {
            if !may_write {
                return Ok(None);
            }
            self.sign_own(&history, StreamId(rand::random()), due.draft(&checkpoint.claim().root))?;
            tracing::warn!(
                agent = due.remit.agent,
                class = due.remit.class,
                cause = due.cause,
                "demoted"
            );
        }
        *self.gatekeeper.watched.lock() = Some((history.size(), checkpoint.claim().origin.clone()));
        let path = self.folder.path().join(WATCHED_FILE);
        let mut options = fs::File::options();
        let mut file = options.write(true).create(true).truncate(true).mode(0o600).open(path)?;
        let text = format!("{} {}", history.size(), checkpoint.claim().origin);
        Ok(Some(file.write_all(text.as_bytes())?))
    }

    fn open_intent(
        &self,
        request: &AuthorizeRequest,
        key: &Key,
        history: &History,
    ) -> Result<Intent> {
        let most = self.limits.header_bytes + self.limits.details_bytes;
        if request.intent.len() > most {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("the intent is past the limit of {most} bytes"),
            ));
        }
        if !request.is_signed_by(key.public_key()) {
            return Err(not_signed(key, "intent"));
        }
        if key.standing(clock::now())? == Standing::Late {
            return Err(Denial::Forbidden(format!("the key `{}` has expired", key.name())).into());
        }
        let intent = Intent::decode(request.intent.clone())
            .map_err(|error| Error::invalid(error).at("the intent"))?;
        match intent.ledger[..] == history.governance().ledger().0
            && intent.nonce.len() == NONCE_BYTES
        {
            true => Ok(intent),
            false => {
                Err(Error::invalid("the intent needs this ledger's id and a nonce of 16 bytes"))
            }
        }
    }

    /// Reads from disk and may sync, on this thread.
    pub fn authorize(&self, request: AuthorizeRequest) -> Result<Authorization> {
        self.catch_up()?;
        let known = self.history();
        let key = asking_key(known.governance(), &request.key)?;
        let Intent { header, details, .. } = self.open_intent(&request, key, &known)?;
        let (header, details) = (header.unwrap_or_default(), details.unwrap_or_default());
        header.check().map_err(|error| Error::invalid(error).at("the intent's header"))?;
        key.may_write(&header)?;
        let digest = blake3::Hasher::new().update(&request.key).update(&request.intent).finalize();
        let stream = StreamId(std::array::from_fn(|at| digest.as_bytes()[at]));

        let _alone = self.gatekeeper.spending.lock();
        self.judged(|may_write| {
            // A command that cannot be recorded must not be allowed.
            self.obstacle().map_or(Ok(()), Err)?;
            let (watched, history) = (self.watched(&known), self.history());
            let view = View::new(&*history, &[]);
            let cleared = gate::authorize(
                &view,
                key,
                (&header, &details),
                &stream.0,
                (watched, clock::now()),
            )?;
            history.require_undamaged()?;
            if cleared.spending.is_some() && !may_write {
                return Ok(None);
            }
            cleared.spending.map(|draft| self.sign_own(&history, stream, draft)).transpose()?;
            Ok(Some(cleared.answer))
        })
    }
}
