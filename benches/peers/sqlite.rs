//! The same table in SQLite, inside this process.

use std::time::{Duration, Instant};

use rusqlite::{Connection, params};

use crate::{Outcome, postgres::ROWS_PER_TRANSACTION, workload::Row};

const SCHEMA: &str = "
    pragma journal_mode = wal; pragma synchronous = full; pragma cache_size = -2000000;
    pragma wal_autocheckpoint = 16000;
    create table records (idx integer primary key, time, kind, outcome, verb, agent, run, action,
        class, environment, resource, body);
    create index by_agent on records (agent);
    create index by_run on records (run);
    create index by_resource on records (resource) where resource is not null;
    create index by_class on records (class);";

pub fn ingest(rows: &[Row]) -> Outcome<Duration> {
    let home = crate::scratch()?;
    let mut database = Connection::open(home.path().join("records.db"))?;
    database.execute_batch(SCHEMA)?;
    let started = Instant::now();
    for some in rows.chunks(ROWS_PER_TRANSACTION) {
        let transaction = database.transaction()?;
        let mut insert =
            transaction.prepare_cached("insert into records values (?,?,?,?,?,?,?,?,?,?,?,?)")?;
        for Row { index, header: h, resource, body } in some {
            let (uri, verb) =
                resource.as_ref().map(|resource| (&resource.uri, resource.verb)).unzip();
            insert.execute(params![
                index,
                h.time,
                h.kind,
                h.outcome,
                verb,
                h.agent,
                h.run,
                h.action,
                h.class,
                h.environment,
                uri,
                &body[..]
            ])?;
        }
        drop(insert);
        transaction.commit()?;
    }
    Ok(started.elapsed())
}
