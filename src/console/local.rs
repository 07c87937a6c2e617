//! The console on loopback for the one person who started it. It records only downloads.

use std::{net::SocketAddr, path::Path, sync::Arc};

use axum::{Router, body::Body, extract::Request, response::Response};
use deedbook_proto::v1::{AppendRequest, Receipt};
use deedbook_query::{Scope, Snapshot};
use deedbook_sdk::Sink;
use deedbook_store::upkeep::run_at_low_priority;
use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::watch;
use tower::ServiceExt;

use super::{Backend, Console, LastVerification, Opened, Records, Verification, Work, link::Link};
use crate::{
    Error, ErrorKind, Result,
    bundle::Bundle,
    net::{Accepted, accept_until, bind},
    open::Folder,
    runtime::block_on,
    verify::{Anchors, verify},
};

const CONNECTIONS_MAX: usize = 64;

pub(crate) struct Local {
    open: Box<dyn Fn() -> Result<Opened> + Send + Sync>,
    /// Where downloads are recorded. A bundle has none.
    folder: Option<Folder>,
    /// Other users of the machine reach loopback too. This lasts as long as the process.
    token: String,
    /// For starting a browser, whose arguments other users can read.
    single_use_code: Mutex<Option<String>>,
}

/// Links that sign a browser in.
pub(crate) struct Entrances {
    pub lasting: String,
    pub single_use: String,
}

fn secret() -> String {
    hex::encode(rand::random::<[u8; 24]>())
}

/// Hashes compare in constant time.
fn is_same(a: &str, b: &str) -> bool {
    blake3::hash(a.as_bytes()) == blake3::hash(b.as_bytes())
}

impl Local {
    fn new(open: impl Fn() -> Result<Opened> + Send + Sync + 'static) -> Self {
        Self {
            open: Box::new(open),
            folder: None,
            token: secret(),
            single_use_code: Mutex::new(None),
        }
    }

    /// Each page reads the folder afresh. It is verified once, in the background.
    pub fn on_folder(folder: Folder) -> Result<Self> {
        folder.history()?;
        let last = LastVerification::default();
        let disk = folder.disk();
        let outcome = last.clone();
        run_at_low_priority("verify", move || {
            let verdict = verify(disk, &Anchors::default(), &|_, _| ());
            *outcome.lock() = Some(Verification::now(verdict.map(|it| (it.records, it.fault))));
        })?;
        let read = folder.clone();
        let local = Self::new(move || {
            let records = Records::Ledger(Arc::new(read.history()?), read.disk());
            Ok(Opened { records, verification: last.lock().clone() })
        });
        Ok(Self { folder: Some(folder), ..local })
    }

    /// A bundle that fails its checks is refused.
    pub fn on_bundle(path: &Path, progress: &dyn Fn(u64, u64)) -> Result<Self> {
        let bundle = Bundle::open(path, progress)?;
        let verification = Some(Verification::now(Ok((bundle.size(), None::<String>))));
        let bundle = Arc::new(Mutex::new(bundle));
        Ok(Self::new(move || {
            Ok(Opened {
                records: Records::Bundle(bundle.clone()),
                verification: verification.clone(),
            })
        }))
    }

    /// The future serves until `stop` changes.
    pub async fn listen(
        self,
        address: SocketAddr,
        stop: watch::Receiver<bool>,
    ) -> Result<(Entrances, impl Future<Output = ()>)> {
        let (listener, url) = bind(address, None, false).await?;
        let code = secret();
        let entrance = |code: &str| format!("{url}{}", Link::to("sign-in").with("code", code));
        let entrances = Entrances { lasting: entrance(&self.token), single_use: entrance(&code) };
        *self.single_use_code.lock() = Some(code);
        let routes = Console { backend: Arc::new(self), hosts: Vec::new(), is_tls: false }.routes();
        let accepted = move || Browser(routes.clone());
        Ok((entrances, accept_until(listener, CONNECTIONS_MAX, stop, accepted)))
    }
}

impl Backend for Local {
    fn scope(&self, token: &str) -> Result<Scope> {
        if is_same(token, &self.token) {
            Ok(Scope::All)
        } else {
            Err(Error::new(ErrorKind::Unauthenticated, "that sign-in is not valid here"))
        }
    }

    fn how_to_sign_in(&self) -> &'static str {
        "Open the link that `deedbook ui` printed, or paste the code at its end."
    }

    fn redeem(&self, code: &str) -> Option<String> {
        let is_first_use = self.single_use_code.lock().take_if(|own| is_same(own, code)).is_some();
        (is_first_use || is_same(code, &self.token)).then(|| self.token.clone())
    }

    fn open(&self) -> Result<Opened> {
        (self.open)()
    }

    fn append(&self, request: AppendRequest) -> Result<Receipt> {
        let folder =
            self.folder.as_ref().ok_or_else(|| Error::invalid("a bundle takes no records"))?;
        block_on(async { Sink::in_folder(folder).await?.append(request).await })
    }

    fn run(&self, _: bool, work: Work) -> BoxFuture<'_, Result<Response>> {
        Box::pin(async {
            tokio::task::spawn_blocking(work).await.map_err(Error::unavailable_from)?
        })
    }
}

struct Browser(Router);

impl Accepted for Browser {
    fn answer(&self, request: Request<Incoming>) -> impl Future<Output = Response> + Send + use<> {
        let call = self.0.clone().oneshot(request.map(Body::new));
        async move {
            let Ok(response) = call.await;
            response
        }
    }
}
