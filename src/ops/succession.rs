//! Giving a ledger a new log key.

use deedbook_proto::{
    key_file::KeyFile,
    v1::{Role, Succession, SuccessionCause, governance::Body},
};
use deedbook_query::{Snapshot, governance::Governance};
use deedbook_sdk::{Session, Sink, keys::Identity};
use deedbook_store::{latest_checkpoint, secrets};
use serde::Serialize;

use super::operator::govern;
use crate::{Error, ErrorKind, Result, open::Folder, runtime::block_on};

/// A ledger that has a new log key.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Succeeded {
    /// Always true, as a failure is an error.
    pub ok: bool,
    /// How many records there are, the succession included.
    pub records: u64,
    /// The record that names the new key.
    pub index: u64,
    /// The new key, as a trust file lists it.
    pub log_key: String,
}

/// Fails unless the key is an admin's and in force, for work that must not stop half way.
pub(super) fn require_admin(governance: &Governance, key: &Identity) -> Result<()> {
    let enrolled = governance.key(key.id());
    if enrolled.is_some_and(|it| it.role() == Role::Admin && it.revoked_at().is_none()) {
        return Ok(());
    }
    let fault = format!("the key `{}` is not an admin key in force in this ledger", key.name);
    Err(Error::new(ErrorKind::Forbidden, fault))
}

/// Gives the ledger a new log key. If history was lost it gets a new origin too, and awaits its
/// reconciliation.
pub fn succeed(
    folder: &Folder,
    admin: Identity,
    cause: SuccessionCause,
    reason: &str,
) -> Result<Succeeded> {
    let index = block_on(replace_log_key(folder, admin, cause, reason))?;
    let log_key = folder.history()?.governance().log_key().to_string();
    Ok(Succeeded { ok: true, records: index + 1, index, log_key })
}

async fn replace_log_key(
    folder: &Folder,
    admin: Identity,
    cause: SuccessionCause,
    reason: &str,
) -> Result<u64> {
    let sink = Sink::in_folder(folder).await?;
    let disk = folder.disk();
    let history = folder.history()?;
    let last = latest_checkpoint(&history)?;
    let old_key = history.governance().log_key();
    let new_key = KeyFile::from_seed(history.governance().ledger(), "ledger", rand::random());
    let origin = match cause {
        // Random, as a restored ledger cannot know which origins its lost part used.
        SuccessionCause::HistoryLost => {
            format!("deedbook/{}/{}", new_key.ledger, hex::encode(rand::random::<[u8; 8]>()))
        }
        _ => old_key.name().to_owned(),
    };
    secrets::put_log_key(&*disk, &new_key)?;
    let succession = Succession {
        cause: cause.into(),
        checkpoint_size: last.claim().size,
        checkpoint_root: last.claim().root.to_vec().into(),
        origin,
        log_key: new_key.enrolment(Role::Ledger).public_key,
        needs_reconciliation: cause == SuccessionCause::HistoryLost,
    };
    let mut session = Session::new(sink, admin);
    let outcome = govern(&mut session, Body::Succession(succession), reason).await;
    drop(session);
    match outcome.as_ref().map_err(|error| error.kind()) {
        Ok(_) => secrets::remove_log_key(&*disk, old_key.public_key())?,
        // The record may have been stored all the same, and then the new key is needed.
        Err(ErrorKind::Unavailable | ErrorKind::Inaccessible) => {}
        Err(_) => secrets::remove_log_key(&*disk, &new_key.secret.verifying_key())?,
    }
    outcome
}
