//! Asking the ledger whether a command may run.

use deedbook_proto::{
    FORMAT_VERSION,
    error::{ErrorKind, Result},
    stream::Draft,
    v1::{Authorization, AuthorizeRequest, Header, Intent, Ruling},
};

use crate::session::{RETRY_PAUSES, Session};

impl Session {
    /// Asks about a command record before it is pushed. Run the command only on [`Ruling::Allow`]:
    /// its approvals are then spent, and `command` cites them. Any error means no.
    pub async fn authorize(&self, command: &mut Draft) -> Result<Authorization> {
        let Draft { header, details, .. } = self.stamped(command.clone())?;
        let intent = Intent {
            ledger: self.key().ledger.to_bytes(),
            nonce: rand::random::<[u8; 16]>().to_vec().into(),
            header: Some(Header { version: FORMAT_VERSION, ..header }),
            details: Some(details),
            ..Intent::default()
        };
        let request = AuthorizeRequest::sign(&intent, &self.key().secret);
        let mut pauses = RETRY_PAUSES.into_iter().filter(|_| self.sink.is_remote());
        let answer = loop {
            match (self.sink.authorize(request.clone()).await, pauses.next()) {
                (Err(error), Some(pause)) if error.kind() == ErrorKind::Unavailable => {
                    tokio::time::sleep(pause).await;
                }
                (answer, _) => break answer?,
            }
        };
        if let Some(cited) = answer.citations.clone().filter(|_| answer.ruling() == Ruling::Allow) {
            let header = &mut command.header;
            (header.proposal, header.approvals) = (cited.proposal, cited.approvals);
            header.seen = answer.ledger_size;
        }
        Ok(answer)
    }
}
