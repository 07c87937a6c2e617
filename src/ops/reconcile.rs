//! Dealing with what a lost history may have held, so that the ledger enforces and answers again.

use std::path::Path;

use deedbook_proto::{
    checkpoint::Checkpoint,
    stream::Draft,
    v1::{Kind, Role},
};
use deedbook_query::{
    Snapshot,
    erasure::Selector,
    governance::Governance,
    reconciliation::{Later, Plan},
};
use deedbook_sdk::{clock, keys::Identity};
use deedbook_store::{self as store, History};
use serde::Serialize;

use super::{
    Progress,
    erasure::{Erasure, OnHold, Request},
    operator::{Author, Operator},
    succession::require_admin,
};
use crate::{
    Error, Result,
    bundle::Bundle,
    open::{Folder, own_key},
    runtime::block_on,
};

/// What a reconciliation takes, or took.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Reconciled {
    /// Its first record, once it is stored. There is none if nothing was to be done.
    pub index: Option<u64>,
    /// What it takes from the later copy, a line for each.
    pub taken: Vec<String>,
    /// What the admin's key cannot put back, a line for each.
    pub left: Vec<String>,
}

/// A reconciliation that has been worked out. Show its plan, then [`store`](Self::store) it.
pub struct Reconciliation<'a> {
    operator: &'a Operator<'a>,
    admin: Identity,
    reason: String,
    copy: Option<LaterCopy>,
    plan: Plan,
}

/// A verified copy of the ledger, from after the records that it was restored with.
enum LaterCopy {
    Backup(Box<History>),
    Bundle(Box<Bundle>),
}

impl LaterCopy {
    fn open(path: &Path, progress: Progress) -> Result<Self> {
        if !path.is_dir() {
            return Ok(Self::Bundle(Box::new(Bundle::open(path, progress)?)));
        }
        let folder = Folder::new(path);
        folder.require_ledger()?;
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let checked = store::verify(folder.disk(), threads, progress)?;
        match (checked.history, checked.fault) {
            (Some(history), None) => Ok(Self::Backup(Box::new(history))),
            (_, fault) => {
                let what = fault.map_or("it fails".to_owned(), |fault| fault.after("it fails"));
                Err(Error::invalid(what).at(path.display()).then("name another copy"))
            }
        }
    }

    fn snapshot(&self) -> &dyn Snapshot {
        match self {
            Self::Backup(history) => &**history,
            Self::Bundle(bundle) => &**bundle,
        }
    }

    fn contains(&self, checkpoint: &Checkpoint) -> Result<bool> {
        match self {
            Self::Backup(history) => history.contains(checkpoint),
            Self::Bundle(bundle) => Ok(bundle.contains(checkpoint)),
        }
    }

    /// Finds where the copy and the ledger part. Fails unless the copy is of a history that was lost.
    fn of_lost_history(&self, ours: &Governance) -> Result<Later<'_>> {
        let snapshot = self.snapshot();
        let theirs = snapshot.governance();
        // An excerpt's records show little, and it rests on the word of its log key.
        let is_excerpt = snapshot.withheld().is_some_and(|withheld| withheld.is_excerpt);
        if is_excerpt && ours.log_epochs().all(|epoch| epoch.key != *theirs.log_key()) {
            return Err(Error::invalid(
                "this ledger does not know the key that signed the excerpt",
            ));
        }
        for loss in ours.losses().rev() {
            let new_key = ours.log_key_at(loss.index + 1);
            let has_same_loss = theirs.log_epochs().any(|epoch| epoch.key == *new_key);
            if !has_same_loss && self.contains(&loss.last_shared)? {
                return Ok(Later { snapshot, shared_size: loss.last_shared.size });
            }
        }
        Err(Error::invalid("it is not a later copy of any history that this ledger has lost")
            .then("name a bundle or a backup from between the restored backup and the loss"))
    }
}

fn make_plan(
    history: &History,
    copy: Option<&LaterCopy>,
    admin: &Identity,
    reason: &str,
) -> Result<Plan> {
    let later = copy.map(|copy| copy.of_lost_history(history.governance())).transpose()?;
    let mut plan = Plan::make(history, later, admin.id(), clock::now())?;
    for draft in plan.drafts.iter_mut().filter(|it| it.header.kind() == Kind::Succession) {
        draft.details.note = reason.to_owned();
    }
    Ok(plan)
}

/// Stores the drafts with the folder's own importer key.
async fn store_as_importer(operator: &Operator<'_>, drafts: Vec<Draft>) -> Result<u64> {
    let location = operator.location();
    let folder = location.folder()?;
    let sink = location.sink().await?;
    let key = own_key(&folder, &sink, Role::Importer).await?;
    operator.store_in(&mut location.session_on(sink, key), drafts).await
}

impl<'a> Reconciliation<'a> {
    /// Works out what to take from the bundle or the backup at `later`, and changes nothing.
    pub fn prepare(
        operator: &'a Operator<'a>,
        author: Author,
        later: Option<&Path>,
        progress: Progress,
    ) -> Result<Self> {
        let folder = operator.location().folder()?;
        let history = folder.history()?;
        if let Some(halt) =
            store::Halt::read(&*folder.disk(), history.governance().log_key().name())?
        {
            return Err(halt.to_error());
        }
        let admin = operator.key(author.key)?;
        require_admin(history.governance(), &admin)?;
        let mut copy = None;
        if let Some(path) = later {
            let opened = LaterCopy::open(path, progress)?;
            opened
                .of_lost_history(history.governance())
                .map_err(|error| error.at(path.display()))?;
            copy = Some(opened);
        }
        let plan = make_plan(&history, copy.as_ref(), &admin, author.reason)?;
        Ok(Self { operator, admin, reason: author.reason.to_owned(), copy, plan })
    }

    /// What it would store.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Stores its records, and waits until the content that they erase has left the files.
    pub fn store(self) -> Result<Reconciled> {
        let Plan { mut drafts, stand_ins, taken, left, .. } = self.plan;
        let mut first_stand_in = None;
        if !stand_ins.is_empty() {
            first_stand_in = Some(block_on(store_as_importer(self.operator, stand_ins))?);
            // Their erasure needs their indexes.
            let history = self.operator.location().folder()?.history()?;
            drafts = make_plan(&history, self.copy.as_ref(), &self.admin, &self.reason)?.drafts;
        }
        if drafts.is_empty() {
            return Ok(Reconciled { index: first_stand_in, taken, left });
        }
        let index = self.operator.store(self.admin, drafts)?;
        let only_finishing =
            Request { selector: Selector::Nothing, reason: String::new(), on_hold: OnHold::Skip };
        Erasure::prepare(self.operator, only_finishing)?.finish()?;
        Ok(Reconciled { index: Some(index), taken, left })
    }
}
