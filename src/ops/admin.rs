//! An operator's work: governance records, successions, backups and restores.

use deedbook_proto::{
    key_file::KeyFile,
    stream::Draft,
    v1::{self, LevelChange, Lookup, Role, Succession, SuccessionCause, governance::Body},
};
use deedbook_query::{Level, Snapshot, gate::GateRow};
use deedbook_sdk::{Session, Sink, keys::Identity};
use deedbook_store as store;
use deedbook_store::{WITNESSED, secrets};

use crate::{
    Error, ErrorKind, Reason, Result,
    open::Folder,
    verify::{self, Anchors, Verdict},
};

pub(crate) struct Stored {
    /// Of the first record.
    pub index: u64,
    /// The key had expired.
    pub is_late: bool,
}

pub(crate) async fn store(
    session: &mut Session,
    drafts: impl IntoIterator<Item = Draft>,
) -> Result<Stored> {
    drafts.into_iter().try_for_each(|draft| session.push(draft).map(drop))?;
    let receipt = session.send().await?;
    let index =
        receipt.indexes.first().ok_or_else(|| Error::invalid("there is no record to store"))?;
    Ok(Stored { index: *index, is_late: receipt.late })
}

/// Stores one governance record, and returns its index.
pub(crate) async fn govern(session: &mut Session, body: Body, reason: &str) -> Result<u64> {
    Ok(store(session, [Draft::governance(body, reason)]).await?.index)
}

/// The record that sets a policy. The ledger refuses one that does not parse.
pub fn policy_draft(toml: &str) -> Draft {
    let mut draft = Draft::governance(Body::Policy(v1::Policy {}), "");
    draft.details.body =
        Some(v1::details::Body::Policy(v1::PolicyDetails { toml: toml.to_owned() }));
    draft
}

/// Moves the remit of `gate` from its level to another, pinned to the latest checkpoint. The ledger
/// judges a promotion for itself. Returns the record's index.
pub async fn change_level(
    session: &mut Session,
    gate: &GateRow,
    to: Level,
    is_override: bool,
    reason: &str,
) -> Result<u64> {
    session.lookup(Lookup::default()).await?;
    let pinned =
        session.checkpoint().ok_or_else(|| Error::unavailable("the sink gave no checkpoint"))?;
    let change = LevelChange {
        from: v1::Level::from(gate.level).into(),
        to: v1::Level::from(to).into(),
        checkpoint_size: pinned.claim().size,
        checkpoint_root: pinned.claim().root.to_vec().into(),
        policy_index: gate.policy_index.unwrap_or(0),
        as_of: gate.as_of.as_microsecond(),
        rules_version: gate.rules_version,
        r#override: is_override,
        ..LevelChange::default()
    };
    let mut draft = Draft::governance(Body::Level(change), reason);
    gate.remit.label(&mut draft.header);
    draft.header.model_epoch = gate.model_epoch.clone().unwrap_or_default();
    Ok(store(session, [draft]).await?.index)
}

/// Gives the ledger a new log key, and a new origin if history was lost. Returns the record's index.
pub(crate) async fn succeed(
    folder: &Folder,
    admin: Identity,
    cause: SuccessionCause,
    reason: &str,
) -> Result<u64> {
    let sink = Sink::in_folder(folder).await?;
    let (disk, history) = (folder.disk(), folder.history()?);
    let (last, old) = (store::latest_checkpoint(&history)?, history.governance().log_key());
    let key = KeyFile::from_seed(history.governance().ledger(), "ledger", rand::random());
    let origin = match cause {
        // Random, as a restored ledger cannot know which origins its lost part used.
        SuccessionCause::HistoryLost => {
            format!("deedbook/{}/{}", key.ledger, hex::encode(rand::random::<[u8; 8]>()))
        }
        _ => old.name().to_owned(),
    };
    secrets::put_log_key(&*disk, &key)?;
    let succession = Succession {
        cause: cause.into(),
        checkpoint_size: last.claim().size,
        checkpoint_root: last.claim().root.to_vec().into(),
        origin,
        log_key: key.enrolment(Role::Ledger).public_key,
    };
    let outcome =
        govern(&mut Session::new(sink, admin), Body::Succession(succession), reason).await;
    match &outcome {
        Ok(_) => secrets::remove_log_key(&*disk, old.public_key())?,
        // After any other error the record may be stored, and the new key needed.
        Err(error) if !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Inaccessible) => {
            secrets::remove_log_key(&*disk, &key.secret.verifying_key())?
        }
        Err(_) => {}
    }
    outcome
}

/// Copies a ledger, live or not, and verifies the copy. The copy signs nothing until it is restored.
pub(crate) fn back_up(
    from: &Folder,
    to: &Folder,
    with_keys: bool,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<Verdict> {
    let before = from.history()?;
    let (origin, was_erasing) =
        (before.governance().log_key().name(), before.has_unfinished_erasure()?);
    if to.is_shared() {
        return Err(Error::invalid(format!("{} is a node of a cluster", to.path().display()))
            .then("name a new folder, and then `deedbook migrate` that"));
    }
    if to.has_ledger()? {
        return Err(Error::invalid(format!("{} holds a ledger already", to.path().display()))
            .then("name a new folder"));
    }
    to.make_private()?;
    let (source, copy) = (from.disk(), to.disk());
    secrets::put_halt(&*copy, origin, "it is a backup, and later records may exist elsewhere")?;
    // Before the records, so that no cosignature is newer than they are.
    store::copy_folder(&*source, &*copy, WITNESSED)?;
    store::copy_ledger(&source, &*copy, if with_keys { &["aside", "keys"] } else { &["aside"] })?;
    let verdict = verify::verify(copy.clone(), &Anchors::default(), progress)?;
    let last_erasure = before.governance().last_erasure();
    if !verdict.ok
        && (was_erasing || from.history()?.governance().last_erasure() != last_erasure)
        && verify::verify(source, &Anchors::default(), progress)?.ok
    {
        store::remove_copy(&*copy)?;
        return Err(Error::unavailable("an erasure changed the ledger while it was being copied")
            .because(Reason::ErasureUnfinished));
    }
    Ok(verdict)
}

/// Lets a copy go on under its old origin. That is right only if no later record was ever signed.
pub(crate) fn resume_copy(folder: &Folder) -> Result<()> {
    secrets::remove_halt(&*folder.disk())
}
