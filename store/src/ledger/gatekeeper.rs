//! The ledger's own part in the gates: it refuses unearned promotions, records demotions, and
//! records what `Authorize` allows and refuses.

use std::{fs, io::Write, os::unix::fs::OpenOptionsExt, sync::Arc};

use deedbook_proto::{
    StreamId,
    checkpoint::Checkpoint,
    error::{Error, ErrorKind, Result},
    leaf::Standing,
    stream::{Draft, Stream},
    v1::{
        Authorization, AuthorizeRequest, Flag, Header, Intent, Purpose, Ruling, governance::Body,
    },
};
use deedbook_query::{
    Scope, Snapshot, View,
    gate::{self, Watch},
    governance::{Denial, Key},
};
use parking_lot::Mutex;
use prost::Message;

use super::{
    Ledger, closed,
    lookup::{asking_key, not_signed},
};
use crate::{Admitted, History, clock, secrets};

/// Says how far demotions are recorded. Losing it costs only a longer search.
const WATCHED_FILE: &str = "run/watched";
const NONCE_BYTES: usize = 16;

#[derive(Default)]
pub(super) struct Gatekeeper {
    watched: Mutex<Option<Watched>>,
    demoting: Mutex<()>,
    /// Held from reading a grant or a cap to storing its use, so that of two racers one sees the
    /// other.
    spending: Mutex<()>,
}

/// A watch, and the origin of the history that it has searched.
#[derive(Clone)]
struct Watched {
    watch: Arc<Watch>,
    origin: String,
}

impl Watched {
    /// The first line, of the size and the origin, is also for an operator to read.
    fn encode(&self) -> String {
        format!("{} {}\n{}\n", self.watch.size(), self.origin, self.watch.encode())
    }

    fn decode(text: &str) -> Option<Self> {
        let (first_line, watch) = text.split_once('\n')?;
        let (_, origin) = first_line.split_once(' ')?;
        Some(Self { watch: Arc::new(Watch::decode(watch)?), origin: origin.to_owned() })
    }
}

/// Whether a judgement may store a record.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Read,
    Write,
}

fn check_level_change(history: &History, header: &Header) -> Result<()> {
    let Some(Body::Level(change)) = header.governance_body() else { return Ok(()) };
    let origin = history.governance().log_key().name().to_owned();
    let size = change.checkpoint_size;
    let pinned =
        change.checkpoint_root[..].try_into().map(|root| Checkpoint { origin, size, root });
    if !pinned.map_or(Ok(false), |pinned| history.contains(&pinned))? || size == 0 {
        return Err(Error::invalid(
            "the level change names a checkpoint that is not this ledger's",
        ));
    }
    match gate::check_level_change(&View::new(history, &Scope::All), header, change, clock::now())?
    {
        Some(why) => Err(Denial::Forbidden(why).into()),
        None => Ok(()),
    }
}

impl Ledger {
    pub(super) fn check_level_change(&self, header: &Header) -> Result<()> {
        self.catch_up()?;
        check_level_change(&self.history(), header)
    }

    /// Runs `judge`, which answers None if it needs to write and may not. In a cluster it is first
    /// tried without writing, so that only a judgement that has to be recorded holds up other nodes.
    fn judged<T>(&self, judge: impl Fn(Access) -> Result<Option<T>>) -> Result<T> {
        if self.is_shared()
            && let Some(judged) = judge(Access::Read)?
        {
            return Ok(judged);
        }
        let judged = self.exclusively(|| judge(Access::Write))?;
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

    /// How far `history` has been searched for demotions.
    fn watch(&self, history: &History) -> Arc<Watch> {
        let stored = || {
            let text = fs::read_to_string(self.folder.path().join(WATCHED_FILE)).ok()?;
            Watched::decode(&text).filter(|stored| stored.watch.size() <= history.size())
        };
        let known = self.gatekeeper.watched.lock().clone().or_else(stored);
        // The origin changes when history is lost, and the old size then means nothing.
        let origin = history.governance().log_key().name();
        known.filter(|known| known.origin == origin).map(|known| known.watch).unwrap_or_default()
    }

    /// Whether a record has come, or a deadline has passed, since the last search for demotions.
    pub fn has_unwatched(&self) -> bool {
        let history = self.history();
        history.governance().has_policy()
            && self.obstacle().is_none()
            && self.watch(&history).is_behind(history.size(), clock::now())
    }

    /// Records the demotions that are due, and says whether it could. After a failure the same
    /// records are looked at again.
    pub fn demote(&self) -> bool {
        let _alone = self.gatekeeper.demoting.lock();
        if !self.has_unwatched() {
            return true;
        }
        let outcome = self.judged(|access| self.try_demote(access));
        if let Err(error) = &outcome {
            tracing::warn!(%error, "could not record the demotions that are due");
        }
        outcome.is_ok()
    }

    fn try_demote(&self, access: Access) -> Result<Option<()>> {
        let history = self.history();
        let checkpoint =
            history.checkpoint().filter(|signed| signed.claim().size == history.size());
        let Some(checkpoint) = checkpoint else { return Ok(Some(())) };
        let look = self.watch(&history).look(&View::new(&*history, &Scope::All), clock::now())?;
        if !look.demotions.is_empty() && access == Access::Read {
            return Ok(None);
        }
        for due in look.demotions {
            self.sign_own(&history, StreamId(rand::random()), due.draft(&checkpoint.claim().root))?;
            tracing::warn!(
                agent = due.remit.agent,
                class = due.remit.class,
                cause = due.cause,
                "demoted"
            );
        }
        let origin = checkpoint.claim().origin.clone();
        let watched = Watched { watch: Arc::new(look.watch), origin };
        let text = watched.encode();
        *self.gatekeeper.watched.lock() = Some(watched);
        let path = self.folder.path().join(WATCHED_FILE);
        let mut options = fs::File::options();
        let mut file = options.write(true).create(true).truncate(true).mode(0o600).open(path)?;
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
            .map_err(|error| Error::invalid_from(error).at("the intent"))?;
        if intent.ledger[..] != history.governance().ledger().0 || intent.nonce.len() != NONCE_BYTES
        {
            return Err(Error::invalid(
                "the intent needs this ledger's id and a nonce of 16 bytes",
            ));
        }
        Ok(intent)
    }

    /// Decides whether a command may run, and stores the permit or the refusal before it answers.
    ///
    /// Reads from disk and may sync, on this thread.
    pub fn authorize(&self, request: AuthorizeRequest) -> Result<Authorization> {
        self.catch_up()?;
        let known = self.history();
        let caller = asking_key(known.governance(), &request.key)?;
        let intent = self.open_intent(&request, caller, &known)?;
        let purpose = Purpose::try_from(intent.purpose)
            .map_err(|_| Error::invalid("the intent's purpose is not known to this ledger"))?;
        let header = intent.header.unwrap_or_default();
        header.check().map_err(|error| Error::invalid_from(error).at("the intent's header"))?;
        caller.may_write(&header)?;
        let digest = blake3::Hasher::new().update(&request.key).update(&request.intent).finalize();
        let permit_stream = StreamId(std::array::from_fn(|at| digest.as_bytes()[at]));
        let question = gate::Request {
            caller,
            header: &header,
            details: &intent.details.unwrap_or_default(),
            purpose,
            checks: &intent.checks,
            inputs: &intent.inputs,
            stream: &permit_stream.0,
        };

        let _alone = self.gatekeeper.spending.lock();
        self.judged(|access| {
            // A command that cannot be recorded must not be allowed.
            self.obstacle().map_or(Ok(()), Err)?;
            // The watch first, so that it is never ahead of the history.
            let watch = self.watch(&known);
            let history = self.history();
            let cleared = gate::authorize(
                &View::new(&*history, &Scope::All),
                question,
                &watch,
                clock::now(),
            )?;
            if purpose == Purpose::Denials {
                // Such a command needs no permission, so other damage must not stop it.
                history.require_denials_undamaged(&header.run)?;
            } else {
                history.require_undamaged()?;
            }
            if let Some(record) = cleared.record {
                if access == Access::Read {
                    return Ok(None);
                }
                // One request may be refused more than once, and then allowed.
                let is_permit = cleared.answer.ruling() == Ruling::Allow;
                let stream = if is_permit { permit_stream } else { StreamId(rand::random()) };
                self.sign_own(&history, stream, record)?;
            }
            Ok(Some(cleared.answer))
        })
    }
}
