//! Asking one witness to cosign, over the C2SP witness protocol. No batch ever waits for this.

use std::sync::Arc;

use axum::http::{Method, StatusCode};
use deedbook_proto::{
    checkpoint::SignedCheckpoint, note::SignatureLine, proof::ConsistencyProof, trust::Witness,
};
use deedbook_query::Snapshot;
use deedbook_sdk::net::{Address, ClientTls, HttpClient};
use deedbook_store::{Halt, WITNESSED, latest_checkpoint, ledger::Ledger};

use crate::{Error, Result};

pub(super) struct Cosigner {
    ledger: Arc<Ledger>,
    witness: Witness,
    client: HttpClient,
    /// The origin and size that the witness is believed to hold, and whether it cosigned them.
    held: (String, u64),
    is_cosigned: bool,
    is_failing: bool,
}

impl Cosigner {
    pub fn new(ledger: &Arc<Ledger>, witness: &Witness, url: &str) -> Result<Self> {
        Ok(Self {
            ledger: ledger.clone(),
            witness: witness.clone(),
            client: HttpClient::new(Address::parse(url, &ClientTls::default())?),
            held: (String::new(), 0),
            is_cosigned: false,
            is_failing: false,
        })
    }

    pub async fn round(&mut self) {
        let outcome = self.ask().await;
        let metrics = self.ledger.metrics();
        let witness = &self.witness.name;
        let label = [("witness", witness.replace(['"', '\\'], "_"))];
        match &outcome {
            Ok(()) => drop(metrics.witnessed.get_or_create(&label).set(self.held.1 as i64)),
            Err(_) => drop(metrics.witness_failures.get_or_create(&label).inc()),
        }
        if let (Err(error), false) = (&outcome, self.is_failing) {
            tracing::warn!(witness, %error, "no cosignature");
        }
        self.is_failing = outcome.is_err();
    }

    async fn ask(&mut self) -> Result<()> {
        // The first answer may only tell the witness's size.
        for _ in 0..2 {
            let history = self.ledger.history();
            let checkpoint = latest_checkpoint(&history)?;
            let origin = checkpoint.claim().origin.clone();
            let size = checkpoint.claim().size;
            if self.held.0 != origin {
                self.held = (origin.clone(), 0);
                self.is_cosigned = false;
            }
            let old_size = self.held.1;
            if self.is_cosigned && old_size == size {
                return Ok(());
            }
            let prove = move || history.prove_consistency(old_size, size);
            let hashes =
                tokio::task::spawn_blocking(prove).await.map_err(Error::unavailable_from)??;
            let request = ConsistencyProof { old_size, hashes, checkpoint };
            let (status, body) =
                self.client.send(Method::POST, "/add-checkpoint", request.to_string()).await?;
            let body = String::from_utf8_lossy(&body);
            if status == StatusCode::CONFLICT {
                // The witness may have heard from another node.
                self.ledger.freshen().await?;
            }
            match (status, body.trim().parse::<u64>()) {
                (StatusCode::OK, _) => return self.keep(request.checkpoint, &body).await,
                (StatusCode::CONFLICT, Ok(its)) if its > self.ledger.history().size() => {
                    return Err(
                        self.halt(&format!("has cosigned {its} records, more than there are"))
                    );
                }
                (StatusCode::CONFLICT, Ok(its)) if its != old_size => {
                    (self.held.1, self.is_cosigned) = (its, false)
                }
                (StatusCode::CONFLICT, _) if old_size != size => break,
                (StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY, _) => {
                    return Err(self.halt("has cosigned another history"));
                }
                (StatusCode::NOT_FOUND | StatusCode::FORBIDDEN, _) => {
                    return Err(Error::invalid(
                        "it does not know this log's key; give it the output of `deedbook trust`",
                    ));
                }
                _ => return Err(Error::unavailable(format!("it answered {status}"))),
            }
        }
        Err(Error::unavailable("it did not accept the size that it had named"))
    }

    fn halt(&self, what: &str) -> Error {
        let evidence = format!("witness {} {what}", self.witness.name);
        self.ledger.halt(&self.held.0, Halt::HistoryLost { evidence })
    }

    async fn keep(&mut self, checkpoint: SignedCheckpoint, answer: &str) -> Result<()> {
        let cosigned = |line: SignatureLine| {
            let mut cosigned = checkpoint.clone();
            cosigned.add(line);
            self.witness.key.has_cosigned(&cosigned).then_some(cosigned)
        };
        let cosigned =
            answer.lines().take(100).filter_map(|line| line.parse().ok()).find_map(cosigned);
        let cosigned =
            cosigned.ok_or_else(|| Error::invalid("it sent no cosignature by its listed key"))?;
        let name = format!("{WITNESSED}/{}", self.witness.key.id());
        let disk = self.ledger.folder().disk();
        let store = move || disk.put(&name, cosigned.to_string().as_bytes());
        tokio::task::spawn_blocking(store).await.map_err(Error::unavailable_from)??;
        self.held.1 = checkpoint.claim().size;
        self.is_cosigned = true;
        Ok(())
    }
}
