//! A C2SP witness: it cosigns a log's checkpoints as long as each extends the one before.

use std::{net::SocketAddr, path::Path, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Path as Route, Request, State},
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use deedbook_proto::{
    SigningKey,
    checkpoint::{Checkpoint, SignedCheckpoint},
    key_file::secret_from_hex,
    note::{KeyUse, NOTE_BYTES_MAX, NoteKey},
    proof::ConsistencyProof,
    tree,
};
use deedbook_sdk::{
    clock,
    net::{Address, ClientTls, HttpClient},
};
use deedbook_store::Disk;
use hyper::body::Incoming;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tower::ServiceExt;

use crate::{
    Error, Result,
    net::{Accepted, HttpResult, ServerTls, accept_until, bind},
    open::{Folder, ServerLock},
};

const KEY_FILE: &str = "witness.key";
const CONNECTIONS_MAX: usize = 128;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// A witness's key, and the folder where it keeps what it last cosigned.
pub(crate) struct Witness {
    folder: Folder,
    secret: SigningKey,
    key: NoteKey,
}

struct Running {
    witness: Witness,
    logs: Vec<NoteKey>,
    /// Comparing with the last checkpoint and storing the next is one step.
    disk: Mutex<Arc<dyn Disk>>,
    _lock: ServerLock,
}

fn origin_hash(origin: &str) -> String {
    hex::encode(Sha256::digest(origin))
}

fn witness_key(name: &str, secret: &SigningKey) -> Result<NoteKey> {
    NoteKey::new(name, KeyUse::Witness, secret.verifying_key()).map_err(Error::invalid_from)
}

impl Witness {
    /// Opens a witness's folder, and makes a key under `name` if it has none.
    pub fn open(path: &Path, name: &str) -> Result<Self> {
        let new_secret = SigningKey::from_bytes(&rand::random());
        // A bad name is refused before anything is made.
        let new_key = witness_key(name, &new_secret)?;
        let folder = Folder::new(path);
        folder.make_private()?;
        let disk = folder.disk();
        let Some(stored) = disk.read(KEY_FILE)? else {
            let _only_maker = folder.server_lock()?;
            let line = format!("{name} {}\n", hex::encode(new_secret.to_bytes()));
            disk.put(KEY_FILE, line.as_bytes())?;
            return Ok(Self { folder, secret: new_secret, key: new_key });
        };
        let stored = String::from_utf8_lossy(&stored);
        let damaged =
            || Error::invalid("it is not a witness's key").at(path.join(KEY_FILE).display());
        let (name, seed) = stored.trim().split_once(' ').ok_or_else(damaged)?;
        let secret = secret_from_hex(seed).ok_or_else(damaged)?;
        Ok(Self { key: witness_key(name, &secret)?, folder, secret })
    }

    /// The public key, for a trust file.
    pub fn key(&self) -> &NoteKey {
        &self.key
    }

    /// Listens for the checkpoints of `logs`. Returns its URL, and a future that serves until `stop` changes.
    pub async fn listen(
        self,
        logs: Vec<NoteKey>,
        address: SocketAddr,
        tls: Option<&ServerTls>,
        insecure: bool,
        stop: watch::Receiver<bool>,
    ) -> Result<(String, impl Future<Output = ()> + use<>)> {
        let lock = self.folder.server_lock()?;
        let disk = Mutex::new(self.folder.disk());
        let (listener, url) = bind(address, tls, insecure).await?;
        let router = Router::new()
            .route("/add-checkpoint", post(add_checkpoint))
            .route("/{origin}/checkpoint", get(last_checkpoint))
            .with_state(Arc::new(Running { witness: self, logs, disk, _lock: lock }));
        Ok((url, accept_until(listener, CONNECTIONS_MAX, stop, move || router.clone())))
    }
}

impl Accepted for Router {
    fn answer(&self, request: Request<Incoming>) -> impl Future<Output = Response> + Send + use<> {
        let call = self.clone().oneshot(request);
        async { call.await.into_response() }
    }
}

/// The checkpoint that was last cosigned for an origin.
fn stored(disk: &(dyn Disk + 'static), origin_hash: &str) -> Result<Option<SignedCheckpoint>> {
    let Some(bytes) = disk.read(&format!("cosigned/{origin_hash}"))? else { return Ok(None) };
    String::from_utf8_lossy(&bytes).parse().map(Some).map_err(Error::unavailable_from)
}

impl Running {
    /// Cosigns the request's checkpoint if it extends the last one, or answers why not.
    fn add(&self, request: &ConsistencyProof) -> Result<Response> {
        let refuse = |status, why: &str| Ok((status, format!("{why}\n")).into_response());
        let claim = request.checkpoint.claim();
        let mut keys = self.logs.iter().filter(|log| log.name() == claim.origin).peekable();
        if keys.peek().is_none() {
            return refuse(StatusCode::NOT_FOUND, "this origin is not known here");
        } else if request.checkpoint.verify_any(keys).is_err() {
            return refuse(StatusCode::FORBIDDEN, "no key of this log signed the checkpoint");
        } else if request.old_size > claim.size {
            return refuse(StatusCode::BAD_REQUEST, "the old size is larger than the checkpoint");
        }
        let disk = self.disk.lock();
        let hash = origin_hash(&claim.origin);
        let empty = Checkpoint { origin: claim.origin.clone(), size: 0, root: tree::empty_root() };
        let last = stored(&**disk, &hash)?.map_or(empty, |last| last.claim().clone());
        if request.old_size != last.size {
            let size = ([(header::CONTENT_TYPE, "text/x.tlog.size")], format!("{}\n", last.size));
            return Ok((StatusCode::CONFLICT, size).into_response());
        } else if !request.follows(&last) || (claim.size == 0 && claim.root != last.root) {
            tracing::error!(
                origin = claim.origin,
                size = claim.size,
                "refused an inconsistent checkpoint"
            );
            return refuse(
                StatusCode::UNPROCESSABLE_ENTITY,
                "the checkpoint does not extend the last one",
            );
        }
        let Witness { key, secret, .. } = &self.witness;
        let mut cosigned = request.checkpoint.clone();
        let line = key.cosign(secret, cosigned.note().text(), (clock::now() / 1_000_000) as u64);
        // Lines from strangers could crowd out this one, or pose as it.
        cosigned.keep_signatures_of(&self.logs);
        cosigned.add(line.clone());
        disk.put(&format!("cosigned/{hash}"), cosigned.to_string().as_bytes())?;
        Ok(line.to_string().into_response())
    }
}

async fn add_checkpoint(State(running): State<Arc<Running>>, body: Body) -> HttpResult<Response> {
    let Ok(Ok(body)) = tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, NOTE_BYTES_MAX)).await
    else {
        return Err(Error::invalid("the request is too large, or too slow").into());
    };
    let request =
        str::from_utf8(&body).map_err(Error::invalid_from)?.parse().map_err(Error::invalid_from)?;
    let added = tokio::task::spawn_blocking(move || running.add(&request)).await;
    Ok(added.map_err(Error::unavailable_from)??)
}

async fn last_checkpoint(
    State(running): State<Arc<Running>>,
    Route(hash): Route<String>,
) -> HttpResult<Response> {
    let is_known = running.logs.iter().any(|log| origin_hash(log.name()) == hash);
    let last = if is_known { stored(&*running.witness.folder.disk(), &hash)? } else { None };
    Ok(last.map_or(StatusCode::NOT_FOUND.into_response(), |last| last.to_string().into_response()))
}

/// Asks the witness at `url` for the checkpoint that it last cosigned for `origin`.
pub(crate) async fn ask_last(url: &str, origin: &str, tls: &ClientTls) -> Option<SignedCheckpoint> {
    let mut client = HttpClient::new(Address::parse(url, tls).ok()?);
    let path = format!("/{}/checkpoint", origin_hash(origin));
    let (_, body) = client.send(Method::GET, &path, String::new()).await.ok()?;
    str::from_utf8(&body).ok()?.parse().ok()
}
