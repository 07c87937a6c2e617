//! Connections to PostgreSQL. One that has failed in any way is never used again.

use std::{
    io,
    sync::mpsc::{self, RecvTimeoutError},
    time::{Duration, Instant},
};

use deedbook_proto::error::Result;
use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio_postgres::{Client, Row, Statement, error::SqlState, types::ToSql};

use super::{
    blocking::{away, failure, wait, within},
    chunks::Chunk,
    config::Config,
    hosts::Hosts,
    platform::Platform,
};

const PATIENCE: Duration = Duration::from_secs(20);
const BEAT: Duration = Duration::from_millis(500);
const IDLE_MAX: usize = 4;
/// The tables are small at first and plans are kept, so a plan must not depend on their size.
const SESSION: &str = "
    set lock_timeout = '5s'; set enable_seqscan = off; set jit = off; set work_mem = '64MB';
    set plan_cache_mode = force_generic_plan; set default_transaction_isolation = 'read committed';
    select set_config('synchronous_commit', 'on', false)
        where current_setting('synchronous_commit') in ('off', 'local')";
const STATE: &str = "select current_setting('fsync') = 'on',
    exists (select from pg_tables where schemaname = $1 and tablename = 'litter'),
    exists (select from pg_namespace where nspname = $1)";

/// A promoted standby has a new timeline, which is how the names of its log's files begin. The
/// keeper is deposed, as what it has in hand may come from commits that this life lacks.
const NOTE_LIFE: &str = "update head set keeper = 0, kept = '-infinity',
    life = present.life, born = case when head.life is null then born else clock_timestamp() end
    from (select extract(epoch from pg_postmaster_start_time())::text
        || '/' || left(pg_walfile_name(pg_current_wal_lsn()), 8)) present (life)
    where head.life is distinct from present.life";
const LIFE: &str = "select life, extract(epoch from
    clock_timestamp() - greatest(born, clock_timestamp() - interval '1 min'))::float8 from head";
/// Nodes catch up, and mark their checkpoint in the object store, twice a second.
const PROBATION: Duration = Duration::from_secs(3);
const LAYOUT: i32 = 1;

/// One run of the database. It may have begun without the last commits of the one before.
#[derive(Clone)]
pub(super) struct Life {
    pub name: String,
    /// By then every node that knows of a lost commit has had time to say so.
    pub probation_ends: Instant,
}

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Database {
    hosts: Hosts,
    schema: String,
    idle: Mutex<Vec<Link>>,
    /// Driven by the server's own runtime, which spares each read two thread switches.
    idle_of_server: Mutex<Vec<Link>>,
}

pub(super) struct Link {
    client: Client,
    driver: tokio::task::AbortHandle,
    statements: HashMap<&'static str, Statement>,
}

fn named(error: io::Error) -> io::Error {
    away(format!("PostgreSQL: {error}"))
}

impl Database {
    pub fn new(config: &Config, platform: &dyn Platform) -> Result<Self> {
        Ok(Self {
            hosts: Hosts::of(config, platform)?,
            schema: config.name.clone(),
            idle: Mutex::default(),
            idle_of_server: Mutex::default(),
        })
    }

    async fn open(&self) -> io::Result<Link> {
        let (client, driver) = self.hosts.connect().await?;
        let link = Link { client, driver, statements: HashMap::default() };
        let (client, schema) = (&link.client, &self.schema);
        let session = format!("set search_path = \"{schema}\"; {SESSION}");
        client.batch_execute(&session).await.map_err(failure)?;
        let state = || async move { client.query_one(STATE, &[schema]).await.map_err(failure) };
        let found = state().await?;
        if !found.get::<_, bool>(0) {
            return Err(io::Error::other("`fsync` is off, so nothing that it stores is durable"));
        }
        if !found.get::<_, bool>(1) {
            let begin = format!("begin; select pg_advisory_xact_lock(hashtext('{schema}'))");
            client.batch_execute(&begin).await.map_err(failure)?;
            let found = state().await?;
            let steps = [
                (!found.get::<_, bool>(2)).then(|| format!("create schema \"{schema}\";")),
                (!found.get::<_, bool>(1)).then(|| include_str!("schema.sql").to_owned()),
                Some("commit".to_owned()),
            ];
            let script: String = steps.into_iter().flatten().collect();
            client.batch_execute(&script).await.map_err(failure)?;
        }
        let layout = client.query_one("select layout from head", &[]).await.map_err(failure)?;
        match layout.get(0) {
            LAYOUT => Ok(link),
            other => Err(io::Error::other(format!(
                "the tables have layout {other}, not {LAYOUT}; use the release that wrote them, or a later one"
            ))),
        }
    }

    pub fn connect(&self) -> io::Result<Link> {
        wait(PATIENCE, self.open()).map_err(named)
    }

    async fn query_on(
        &self,
        idle: &Mutex<Vec<Link>>,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> io::Result<Vec<Row>> {
        let kept = std::iter::from_fn(|| idle.lock().pop()).find(Link::is_open);
        let mut link = match kept {
            Some(link) => link,
            None => self.open().await?,
        };
        let rows = link.ask(sql, parameters).await?;
        let mut idle = idle.lock();
        if idle.len() < IDLE_MAX {
            idle.push(link);
        }
        Ok(rows)
    }

    /// On any connection.
    pub fn query(&self, sql: &'static str, parameters: Parameters) -> io::Result<Vec<Row>> {
        wait(PATIENCE, self.query_on(&self.idle, sql, parameters)).map_err(named)
    }

    /// Runs `sql` twice a second for as long as `work` takes, to show that this node is alive.
    pub fn beating<T>(
        &self,
        sql: &'static str,
        parameters: Parameters,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let (stop, stopped) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, move || {
                while stopped.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                    let _ = self.query(sql, parameters);
                }
            })?;
            let _stop = stop;
            work()
        })
    }

    /// The stamp of the latest commit.
    pub async fn stamp(&self) -> io::Result<Option<i64>> {
        static PLACES: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(IDLE_MAX);
        let rows = within(PATIENCE, async {
            let _place = PLACES.acquire().await;
            self.query_on(&self.idle_of_server, "select stamp from head", &[]).await
        });
        Ok(rows.await.map_err(named)?.first().map(|row| row.get(0)))
    }
}

impl Link {
    pub fn is_open(&self) -> bool {
        !self.client.is_closed()
    }

    async fn prepared(&mut self, sql: &'static str) -> io::Result<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.client.prepare(sql).await.map_err(failure)?;
        self.statements.insert(sql, statement.clone());
        Ok(statement)
    }

    async fn ask(&mut self, sql: &'static str, parameters: Parameters<'_>) -> io::Result<Vec<Row>> {
        let statement = self.prepared(sql).await?;
        self.client.query(&statement, parameters).await.map_err(failure)
    }

    pub fn query(&mut self, sql: &'static str, parameters: Parameters) -> io::Result<Vec<Row>> {
        wait(PATIENCE, self.ask(sql, parameters)).map_err(named)
    }

    /// Begins a transaction. PostgreSQL stores each chunk while the next are being made.
    pub fn begin_with<'a>(&mut self, chunks: impl Iterator<Item = Chunk<'a>>) -> io::Result<()> {
        const UNDER_WAY: usize = 3;
        let all = async {
            self.ask("begin", &[]).await?;
            let statement = self.prepared("insert into chunks values ($1, $2, $3, $4)").await?;
            let insert = async |Chunk { file, start, size, bytes }: Chunk<'a>| {
                let parameters: Parameters = &[&file, &start, &size, &&bytes[..]];
                self.client.execute(&statement, parameters).await.map(drop).map_err(failure)
            };
            stream::iter(chunks).map(&insert).buffered(UNDER_WAY).try_collect().await
        };
        wait(PATIENCE, all).map_err(named)
    }

    pub fn life(&mut self) -> io::Result<Life> {
        self.query(NOTE_LIFE, &[])?;
        let rows = self.query(LIFE, &[])?;
        let row = rows.first().ok_or_else(|| io::Error::other("the table `head` is empty"))?;
        let age = Duration::try_from_secs_f64(row.get(1)).unwrap_or_default();
        let name = row.get::<_, Option<String>>(0).unwrap_or_default();
        Ok(Life { name, probation_ends: Instant::now() + PROBATION.saturating_sub(age) })
    }

    /// Two transactions in one round trip. The first has no rows if it waited too long for a lock.
    pub fn query_both(
        &mut self,
        first: (&'static str, Parameters),
        second: (&'static str, Parameters),
    ) -> io::Result<(Vec<Row>, Vec<Row>)> {
        let both = async {
            let (one, two) = (self.prepared(first.0).await?, self.prepared(second.0).await?);
            let (one, two) = (self.client.query(&one, first.1), self.client.query(&two, second.1));
            // Requests go out in the order in which they are first polled, which this keeps.
            let (one, two) = futures_util::future::join(one, two).await;
            let one = match one {
                Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => Vec::new(),
                other => other.map_err(failure)?,
            };
            Ok((one, two.map_err(failure)?))
        };
        wait(PATIENCE, both).map_err(named)
    }
}

impl Drop for Link {
    /// The driver would otherwise wait for answers, and the session keep its locks meanwhile.
    fn drop(&mut self) {
        self.driver.abort();
    }
}
