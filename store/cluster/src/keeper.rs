//! The work that one node at a time does for all: packing, uploading, erasing and deleting.
//!
//! The keeper holds a lease. The lease's clock decides only when another node takes over: a commit
//! of a keeper that has been replaced is refused, however late it comes.

mod rounds;

use std::{io, sync::Arc};

use bytes::Bytes;
use deedbook_proto::error::Result;
use deedbook_store::History;

use super::{Cluster, disk::segment_of, objects::Object};

pub use rounds::Keeper;

const CLAIM: &str = "update head set keeper = $1, kept = now()
    where keeper = $1 or $2 or kept < now() - interval '8 s' returning 1";
const RENEW: &str = "update head set kept = now() where keeper = $1";
const RESIGN: &str = "update head set keeper = 0, kept = '-infinity' where keeper = $1";
const ANNOUNCE: &str = "insert into litter values ($1, true, now(), now() + interval '1 hour')
    on conflict (id) do update set (since, until) = (excluded.since, excluded.until)";
const LITTER: &str = "select id, is_object from litter, head where keeper = $1
    and ($2::float8 = 0 or since <= now() - make_interval(secs => $2)) order by is_object";
const FORGET: &str = "with
    gone as (delete from chunks where file = $1 and exists (select from litter where id = $1)),
    watched as (update litter set since = now() + interval '1 min' where id = $1 and until > now())
    delete from litter where id = $1 and until <= now()";

impl Cluster {
    /// `None` if another node is the keeper, unless this one `insists`.
    fn as_keeper<T>(
        &self,
        token: i64,
        insists: bool,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        if self.database.query(CLAIM, &[&token, &insists])?.is_empty() {
            return Ok(None);
        }
        let outcome = self.database.beating(RENEW, &[&token], || {
            self.pull()?;
            *self.turns.keeper.lock() = Some((std::thread::current().id(), token));
            work()
        });
        *self.turns.keeper.lock() = None;
        outcome.map(Some)
    }

    /// Takes over as the keeper for as long as `work` runs on this thread.
    pub fn keep<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // First, as noting a new life of the database deposes the keeper.
        self.pull()?;
        let token = rand::random::<i64>();
        let outcome = self.as_keeper(token, true, work);
        self.resign(token);
        outcome?.ok_or_else(|| deedbook_proto::error::Error::damaged("the table `head` is empty"))
    }

    /// If this fails, the lease runs out.
    fn resign(&self, token: i64) {
        let _ = self.database.query(RESIGN, &[&token]);
    }

    /// The object is litter until a commit gives it to a file, so a crash leaves nothing behind.
    pub(super) fn upload(&self, bytes: Bytes) -> io::Result<Object> {
        let id: i64 = rand::random();
        self.database.query(ANNOUNCE, &[&id])?;
        let uploaded = self.objects.upload(id, bytes);
        // Again, as the next keeper may have swept while this one stood still.
        self.database.query(ANNOUNCE, &[&id]).and(uploaded)
    }

    /// Moves one sealed log, index or packed file to the object store, and says whether there was
    /// one. Raw content goes there when it is packed. Only a keeper may call this.
    pub fn offload_one(&self, history: &History) -> Result<bool> {
        let is_due = |name: &str| {
            segment_of(name).is_some_and(|first| first < history.tail_start())
                && !name.ends_with(".content")
        };
        let Some(file) = self.in_database().into_iter().find(|file| is_due(&file.name)) else {
            return Ok(false);
        };
        let bytes = Bytes::from(self.read_whole(&file)?);
        if let Some(first) = segment_of(&file.name).filter(|_| file.name.ends_with(".log")) {
            // So the hashes that every cached block is held to are of bytes that the tree has.
            history.check_sealed_log(first, &bytes)?;
        }
        let object = self.upload(bytes)?;
        self.in_turn(|| {
            if self.file(&file.name).is_ok_and(|now| Arc::ptr_eq(&now, &file)) {
                self.moved(&file, object);
                self.note_change(&file.name);
            }
            Ok(())
        })?;
        Ok(true)
    }

    /// Deletes what has been no file's for `seconds`, or with 0 all of it. Only a keeper may call this.
    pub fn sweep(&self, seconds: f64) -> io::Result<()> {
        let litter = || self.database.query(LITTER, &[&self.keeper(), &seconds]);
        if litter()?.is_empty() {
            return Ok(());
        }
        // In a turn, by when a commit whose outcome this node never heard has ended either way.
        for row in self.in_turn(litter)? {
            let id: i64 = row.get(0);
            if row.get(1) {
                self.objects.delete(id)?;
            }
            self.database.query(FORGET, &[&id])?;
        }
        Ok(())
    }
}
