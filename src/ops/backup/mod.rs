//! Copying a ledger, and making a working ledger from a copy.

mod copy;
mod passphrase;
mod secrets;

use std::path::Path;

use copy::{NOTE_FILE, NewCopy};
use deedbook_proto::v1::SuccessionCause;
use deedbook_query::Snapshot;
use deedbook_sdk::keys::Identity;
use deedbook_store as store;
pub use passphrase::Passphrase;
pub(crate) use secrets::Secrets;
use secrets::{ENCRYPTED_FILE, KEYS};
use serde::Serialize;

use super::{
    Progress,
    succession::{Succeeded, require_admin, succeed},
};
use crate::{
    Error, Reason, Result,
    open::Folder,
    verify::{self, Anchors, Verdict},
};

/// Whether a backup holds the ledger's secrets.
pub enum Keys {
    /// It does, and they open only with this passphrase.
    Encrypted(Passphrase),
    /// It does not, as for an auditor's copy.
    LeftOut,
}

/// How a copy fared when it was verified.
#[derive(Debug)]
pub enum Verified<T> {
    /// It is sound.
    Passed(T),
    /// It is not, and nothing of it was kept.
    Failed(Box<Verdict>),
}

/// A backup that was made and verified.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct BackedUp {
    /// Always true, as a failure is a verdict.
    pub ok: bool,
    /// How many records it holds.
    pub records: u64,
    /// Its folder.
    pub dir: String,
    /// What else a restore will need, a sentence for each.
    pub needs: Vec<String>,
}

/// The origin under which a restored ledger goes on.
pub enum Origin {
    /// The old one. That is right only if no record was signed after the backup.
    Kept,
    /// A new one, with a record that any later history is lost.
    New {
        /// The key that signs that record. Without one, the backup's admin key does.
        admin: Option<Box<Identity>>,
        /// Stays in the ledger for good.
        reason: String,
    },
}

/// A ledger that was made from a backup.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Restored {
    /// It goes on under its old origin.
    UnderOldOrigin {
        /// Always true, as a failure is a verdict.
        ok: bool,
        /// How many records it holds.
        records: u64,
    },
    /// A succession follows the backup's records, and the ledger awaits its reconciliation.
    UnderNewOrigin(Succeeded),
}

/// Copies a ledger, live or not, and verifies the copy. The copy signs nothing until it is restored.
pub fn back_up(
    from: &Folder,
    to: &Folder,
    keys: &Keys,
    progress: Progress,
) -> Result<Verified<BackedUp>> {
    from.require_ledger()?;
    copy::require_room(to)?;
    if !Secrets::in_the_clear(to)?.is_empty() {
        let fault = format!("{} holds a ledger's secrets in the clear", to.path().display());
        return Err(Error::invalid(fault).then("name a new folder"));
    }
    let copy = NewCopy::start(to)?;
    let verdict = copy.fill(from, progress)?;
    if !verdict.ok {
        return Ok(Verified::Failed(Box::new(verdict)));
    }
    // After the records, so that every secret which they need is there.
    let needs = vec![
        put_secrets(from, to, keys)?,
        "any later bundle or backup, for the revocations, freezes and erasures since".into(),
    ];
    let note = format!(
        "This is a backup of a Deedbook ledger. `deedbook restore` makes a working ledger from it,\n\
         and `deedbook reconcile` then puts that to work. They need:\n\n- {}\n",
        needs.join("\n- ")
    );
    to.disk().put(NOTE_FILE, note.as_bytes())?;
    copy.finish()?;
    let dir = to.path().display().to_string();
    Ok(Verified::Passed(BackedUp { ok: true, records: verdict.records, dir, needs }))
}

/// Gives a backup the ledger's secrets, if it is to have them. Says what a restore needs for those.
fn put_secrets(from: &Folder, to: &Folder, keys: &Keys) -> Result<String> {
    let Keys::Encrypted(passphrase) = keys else {
        return Ok(format!("the ledger's {KEYS}/ and {}, which are left out", store::PEPPER_FILE));
    };
    if from.history()?.is_backup()
        && let Some(encrypted) = from.disk().read(ENCRYPTED_FILE)?
    {
        to.disk().put(ENCRYPTED_FILE, &encrypted)?;
        return Ok(format!("the passphrase of the backup in {}", from.path().display()));
    }
    let secrets = Secrets::in_the_clear(from)?;
    to.disk().put(ENCRYPTED_FILE, &secrets.encrypt(passphrase)?)?;
    let admin = match secrets.admin_key() {
        Ok(Some(_)) => "",
        _ => "; and an admin key, as the ledger's folder holds none",
    };
    let file = passphrase.file().display();
    Ok(format!(
        "the passphrase in {file}, so keep a copy of it off this machine and apart from the backup{admin}"
    ))
}

/// Makes a working ledger from a backup, in a new folder or in the backup's own.
///
/// Without `passphrase_file`, the user's own passphrase opens the backup's secrets. `warn` hears of
/// secrets that the ledger must do without.
pub fn restore(
    backup: &Folder,
    to: &Folder,
    origin: Origin,
    passphrase_file: Option<&Path>,
    warn: &dyn Fn(&str),
    progress: Progress,
) -> Result<Verified<Restored>> {
    let history = backup.history()?;
    let is_in_place =
        history.is_backup() && to.path().canonicalize().ok() == Some(backup.path().canonicalize()?);
    if !is_in_place {
        copy::require_room(to)?;
    }
    let has_own_admin = matches!(origin, Origin::New { admin: Some(_), .. });
    let mut secrets = match Secrets::of_backup(backup, passphrase_file) {
        Err(error) if has_own_admin && passphrase_file.is_none() => {
            warn(&error.to_string());
            Secrets::default()
        }
        secrets => secrets?,
    };
    secrets.join(to)?;
    let succession = match origin {
        Origin::Kept => None,
        Origin::New { admin: Some(admin), reason } => Some((*admin, reason)),
        Origin::New { admin: None, reason } => {
            let missing =
                || Error::invalid("the backup has no admin key").because(Reason::NoAdminKey);
            Some((secrets.admin_key()?.ok_or_else(missing)?.into(), reason))
        }
    };
    if let Some((admin, _)) = &succession {
        require_admin(history.governance(), admin)?;
    }

    let verdict = if is_in_place {
        verify::verify(to.disk(), &Anchors::default(), progress)?
    } else {
        copy_if_sound(backup, to, progress)?
    };
    if !verdict.ok {
        return Ok(Verified::Failed(Box::new(verdict)));
    }
    if secrets.is_empty() {
        warn(&format!(
            "the ledger lacks its {KEYS}/ and {}; until they are put back, hooks and imports keep their events",
            store::PEPPER_FILE
        ));
    }
    secrets.put(to)?;
    let restored = match succession {
        None => Restored::UnderOldOrigin { ok: true, records: verdict.records },
        Some((admin, reason)) => {
            Restored::UnderNewOrigin(succeed(to, admin, SuccessionCause::HistoryLost, &reason)?)
        }
    };
    store::unmark_backup(&*to.disk())?;
    // If they could not be opened, this may be their only copy.
    if !secrets.is_empty() {
        copy::remove_backups_own_files(to)?;
    }
    Ok(Verified::Passed(restored))
}

fn copy_if_sound(from: &Folder, to: &Folder, progress: Progress) -> Result<Verdict> {
    let copy = NewCopy::start(to)?;
    let verdict = copy.fill(from, progress)?;
    if verdict.ok {
        copy.finish()?;
    }
    Ok(verdict)
}
