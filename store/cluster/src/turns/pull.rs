//! Learning what other nodes have written.

use std::{
    io,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use tokio_postgres::Row;

use super::Session;
use crate::{
    Cluster,
    database::Link,
    disk::segment_of,
    file::{Body, File},
};

pub(super) const PULL: &str = "select head.version, stamp, name, id, size, object, hashes
    from head left join files on files.version > $1";

fn is_content(name: &str) -> bool {
    name.ends_with(".content") || name.ends_with(".packed")
}

impl Cluster {
    /// Runs `pull` with the version after which it must list the files.
    pub(super) fn pull_with<T>(
        &self,
        session: &mut Session,
        pull: impl Fn(&mut Link, i64) -> io::Result<(T, Vec<Row>)>,
    ) -> io::Result<T> {
        let (known, stamp) = (session.version, session.stamp);
        if session.link.as_ref().is_some_and(Link::is_open) {
            let (outcome, rows) = session.on_link(|link| pull(link, known))?;
            let follows =
                |head: &Row| head.get::<_, i64>(0) > known || head.get::<_, i64>(1) == stamp;
            if rows.first().is_some_and(follows) {
                return self.apply(session, &rows, false).map(|()| outcome);
            }
        }
        session.link = None;
        let mut link = self.database.connect()?;
        session.life = Some(link.life()?);
        let (outcome, rows) = pull(&mut link, -1)?;
        self.apply(session, &rows, true)?;
        session.link = Some(link);
        Ok(outcome)
    }

    fn apply(&self, session: &mut Session, rows: &[Row], is_whole: bool) -> io::Result<()> {
        let head = rows.first().ok_or_else(|| io::Error::other("the table `head` is empty"))?;
        (session.version, session.stamp) = (head.get(0), head.get(1));
        session.changed.clear();
        let (mut names, mut moved) = (self.names.lock(), Vec::new());
        let mut before = if is_whole { std::mem::take(&mut *names) } else { Default::default() };
        let mut must_reopen = is_whole;
        let mut rows: Vec<(&str, &Row)> = rows
            .iter()
            .filter_map(|row| Some((row.get::<_, Option<&str>>("name")?, row)))
            .collect();
        // A content file sorts before its log, and so grows first, as readers expect.
        rows.sort_unstable_by_key(|(name, _)| *name);
        for (name, row) in rows {
            let (old, new) =
                (before.remove(name).or_else(|| names.remove(name)), Body::listed(row));
            // After a break an image may hold bytes that were never stored. An object is checked.
            let is_same = |old: &Arc<File>, new: &Body| {
                old.body.read().id == new.id && (!is_whole || new.object.is_some())
            };
            match (old, new) {
                (Some(old), Some(new)) if is_same(&old, &new) => {
                    old.body.write().stored = new.stored;
                    moved.extend(new.object.map(|object| (old.clone(), object)));
                    names.insert(name.to_owned(), old);
                }
                (old, new) => {
                    let is_sealing = old.is_none() && segment_of(name).is_some();
                    let is_packing = name.ends_with(".content") && new.is_none();
                    must_reopen |= !(is_sealing || is_packing || name.starts_with("witnessed/"));
                    old.iter().for_each(|old| self.retire(old));
                    names.extend(new.map(|new| (name.to_owned(), File::new(name, new))));
                }
            }
        }
        drop(names);
        before.values().for_each(|old| self.retire(old));
        moved.into_iter().for_each(|(file, object)| self.moved(&file, object));
        self.turns.epoch.fetch_add(must_reopen.into(), SeqCst);
        Ok(())
    }

    /// For a file that has lost its name. Those who have it open keep what is in memory.
    pub(crate) fn retire(&self, file: &File) {
        let mut body = file.body.write();
        body.pins += 1;
        body.object.iter().for_each(|object| self.objects.forget(object));
        self.turns.contents.fetch_add(is_content(&file.name).into(), SeqCst);
    }

    /// Learns of every commit that has been acknowledged.
    pub fn pull(&self) -> io::Result<()> {
        let gate = self.gate();
        if gate.0.get() > 0 {
            return Ok(());
        }
        let pull = |link: &mut Link, after: i64| Ok(((), link.query(PULL, &[&after])?));
        self.pull_with(&mut self.turns.session.lock(), pull)
    }
}
