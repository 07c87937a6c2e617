//! The keys that a folder makes for itself, so that capturing needs no set-up.

use deedbook_capture::deliver::OwnLedger;
use deedbook_proto::{
    Word,
    key_file::KeyFile,
    stream::Draft,
    v1::{Enrolment, Role, governance::Body},
};
use deedbook_query::Snapshot;
use deedbook_sdk::{Session, Sink, files, keys::Identity};
use deedbook_store::{History, folder::Folder, secrets};
use futures_util::future::BoxFuture;

use crate::Result;

impl OwnLedger for super::folder::Folder {
    fn check_format(&self) -> Result<()> {
        self.has_ledger().map(drop)
    }

    fn own_key<'a>(&'a self, sink: &'a Sink, role: Role) -> BoxFuture<'a, Result<Identity>> {
        Box::pin(own_key(self, sink, role))
    }
}

/// The folder's own key of this role, which is made and enrolled on first use. Whoever runs the
/// tool can read it, so it never attests.
pub(crate) async fn own_key(folder: &Folder, sink: &Sink, role: Role) -> Result<Identity> {
    let name = format!("local-{}", role.word());
    let _only_maker = files::lock(&folder.path().join(format!("run/{name}.lock")))?;
    let history = folder.history()?;
    let key = read_or_make(folder, &history, &name, role)?;
    let is_enrolled = |history: &History| history.governance().key(key.id()).is_some();
    if !is_enrolled(&history) {
        let enrolment = Enrolment { local: true, ..key.enrolment(role) };
        let mut admin = Session::new(sink.clone(), folder.admin_key_file()?.into());
        admin.push(Draft::governance(Body::Enrolment(enrolment), ""))?;
        // Another node of a cluster may have enrolled it first.
        if let Err(error) = admin.send().await
            && !is_enrolled(&folder.history()?)
        {
            return Err(error);
        }
    }
    Ok(key.into())
}

fn read_or_make(folder: &Folder, history: &History, name: &str, role: Role) -> Result<KeyFile> {
    let disk = folder.disk();
    let file = format!("keys/{}.key", role.word());
    if let Some(key) = secrets::read_key(&*disk, &file)? {
        return Ok(key);
    }
    // The caller's lock is one machine's, and another node may be making the key too.
    let _writing = match folder.coordinator()? {
        Some(coordinator) => Some(coordinator.lock_for_writing()?),
        None => None,
    };
    if let Some(key) = secrets::read_key(&*disk, &file)? {
        return Ok(key);
    }
    let key = KeyFile::from_seed(history.governance().ledger(), name, rand::random());
    disk.put(&file, key.to_text().as_bytes())?;
    Ok(key)
}
