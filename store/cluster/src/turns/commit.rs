//! Storing what a turn has changed.
//!
//! A commit goes over the connection that holds the turn and names the commit that it follows, so a
//! node that has lost its turn unawares can change nothing.

use std::io;

use super::{Session, UNLOCK, WRITING, lost};
use crate::{
    Cluster,
    chunks::{Chunk, are_many, compress_beside},
    database::Parameters,
    file::Body,
};

const COMMIT: &str = "with
    moved as (update head set version = version + 1, stamp = $2
        where stamp = $1 and keeper = coalesce($3, keeper) returning version),
    new as (select changed.*, version from moved,
        unnest($4::text[], $5::int8[], $6::int8[], $7::int8[], $8::bytea[])
            changed (name, id, size, object, hashes)),
    littered as (insert into litter (id, is_object)
        select coalesce(old.object, old.id), old.object is not null
        from new, lateral (select * from files where name = new.name limit 1) old
        where old.id is not null and (old.id, old.object) is distinct from (new.id, new.object)
        on conflict do nothing),
    claimed as (delete from litter where id = any (array(select object from new))),
    listed as (insert into files (name, id, size, object, hashes, version) select * from new
        on conflict (name) do update set (id, size, object, hashes, version) =
            (excluded.id, excluded.size, excluded.object, excluded.hashes, excluded.version)),
    added as (insert into chunks
        select chunk.* from moved, unnest($9::int8[], $10::int8[], $11::int4[], $12::bytea[]) chunk)
    select version, case when not $13 then set_config('synchronous_commit', 'off', true) end
    from moved";

impl Cluster {
    pub(crate) fn note_change(&self, name: &str) {
        let changed = &mut self.turns.session.lock().changed;
        if !changed.contains(name) {
            changed.insert(name.to_owned());
        }
    }

    /// Makes every change so far durable.
    pub(crate) fn sync(&self) -> io::Result<()> {
        let mut session = self.turns.session.lock();
        if !self.is_turn_taken() || session.link.is_none() {
            return Err(lost());
        }
        // What another node left unsigned may be visible here and not yet on a standby.
        session.owes_sync |= !session.has_synced || !session.changed.is_empty();
        self.commit(&mut session, false)
    }

    /// As `sync`, but together with the turn's next commit.
    pub(crate) fn sync_later(&self) {
        let mut session = self.turns.session.lock();
        session.owes_sync |= !session.changed.is_empty();
    }

    pub(super) fn commit(&self, session: &mut Session, unlocks: bool) -> io::Result<()> {
        if session.changed.is_empty() && !session.owes_sync {
            return match unlocks {
                true => session.on_link(|link| link.query(UNLOCK, &[&WRITING])).map(drop),
                false => Ok(()),
            };
        }
        let names: Vec<String> = std::mem::take(&mut session.changed).into_iter().collect();
        let files: Vec<_> = names.iter().map(|name| self.names.lock().get(name).cloned()).collect();
        let bodies: Vec<_> = files.iter().map(|file| Some(file.as_ref()?.body.read())).collect();
        let column = |of: fn(&Body) -> Option<i64>| -> Vec<_> {
            bodies.iter().map(|body| of(body.as_deref()?)).collect()
        };
        let (ids, objects) = (column(|it| Some(it.id)), column(|it| Some(it.object.as_ref()?.id)));
        let sizes: Vec<i64> =
            bodies.iter().map(|body| body.as_ref().map_or(0, |it| it.size() as i64)).collect();
        let hashes: Vec<_> =
            bodies.iter().map(|body| Some(&body.as_ref()?.object.as_ref()?.hashes[..])).collect();
        let new =
            bodies.iter().flatten().flat_map(|it| Chunk::all_of(it.id, it.stored, it.unstored()));
        let mut chunks: Vec<Chunk> = new.collect();
        let is_large = are_many(&chunks);
        if is_large {
            let all = std::mem::take(&mut chunks);
            session.on_link(|link| compress_beside(all, |chunks| link.begin_with(chunks)))?;
        }
        let chunks: Vec<Chunk> = chunks.into_iter().map(Chunk::compressed).collect();
        let (owners, starts): (Vec<i64>, Vec<i64>) =
            chunks.iter().map(|it| (it.file, it.start)).unzip();
        let (lengths, bytes): (Vec<i32>, Vec<&[u8]>) =
            chunks.iter().map(|it| (it.size, &it.bytes[..])).unzip();
        let (last, stamp, keeper) = (session.stamp, rand::random::<i64>(), self.keeper());
        let is_durable = session.owes_sync;
        let parameters: Parameters = &[
            &last,
            &stamp,
            &keeper,
            &names,
            &ids,
            &sizes,
            &objects,
            &hashes,
            &owners,
            &starts,
            &lengths,
            &bytes,
            &is_durable,
        ];
        session.version = session.on_link(|link| {
            let (rows, unlocks) = match unlocks && !is_large {
                true => (link.query_both((COMMIT, parameters), (UNLOCK, &[&WRITING]))?.0, false),
                false => (link.query(COMMIT, parameters)?, unlocks),
            };
            // After an error the link is dropped, and an open transaction with it.
            let version = rows.first().map(|row| row.get(0)).ok_or_else(lost)?;
            is_large.then(|| link.query("commit", &[])).transpose()?;
            unlocks.then(|| link.query(UNLOCK, &[&WRITING])).transpose()?;
            Ok(version)
        })?;
        (session.stamp, session.owes_sync) = (stamp, false);
        session.has_synced |= is_durable;
        drop(chunks);
        drop(bodies);
        for (file, size) in files.iter().zip(sizes) {
            file.iter().for_each(|file| file.body.write().stored = size as u64);
        }
        Ok(())
    }
}
