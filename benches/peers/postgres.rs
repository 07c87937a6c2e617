//! A PostgreSQL server of its own, with the table that a team would build instead.

use std::{
    fs,
    io::Write,
    net::TcpListener,
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use bytes::BufMut;
use postgres::{Client, NoTls, Statement};
use tempfile::TempDir;

use crate::{
    Outcome,
    ours::{Question, WHO_PAGE},
    workload::{Row, Subject},
};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
pub const ROWS_PER_TRANSACTION: usize = 1024;

const SCHEMA: &str = "
    create table records (idx bigint, time bigint, kind int, outcome int, verb int, agent text, run text,
        action text, class text, environment text, resource text, body bytea);
    create index on records (agent);
    create index on records (run);
    create index on records (resource, idx) where resource is not null;
    create index on records (class);
    create table chained (like records including indexes, hash bytea);
    create table head (idx bigint, hash bytea);
    insert into head values (0, '');
    create function append(bigint, int, int, text, text, text, text, text, bytea) returns bigint as $$
    declare next head;
    begin
        update head set idx = idx + 1, hash = sha256(hash || $9) returning * into next;
        insert into chained values (next.idx, $1, $2, $3, 0, $4, $5, $6, $7, 'prod', $8, $9, next.hash);
        return next.idx;
    end
    $$ language plpgsql;";

/// In the order of [`Question`]. Kinds 3, 6 and 7 are proposal, command and result.
const QUERIES: [&str; 4] = [
    "select * from records where run = $1 and action in ($2, '')",
    "select * from records where run = $1 and kind in (3, 6, 7)",
    "with first as (select distinct run, action from
        (select run, action from records where resource = $1 order by idx limit $2::bigint * 2) touches limit $2)
     select records.* from first join records using (run, action) where kind in (6, 7)",
    "select resource, verb, kind, bool_or(outcome = 9), array_agg(agent || '/' || run || '/' || action)
     from records where agent = $1 and resource is not null group by 1, 2, 3",
];

pub struct Postgres {
    server: Child,
    port: u16,
    client: Client,
    statements: Vec<Statement>,
    _home: TempDir,
}

fn program(name: &str) -> Outcome<Command> {
    let missing = "PostgreSQL is not installed: apt-get install postgresql";
    let versions = fs::read_dir("/usr/lib/postgresql").map_err(|_| missing)?;
    let newest: Option<PathBuf> = versions.flatten().map(|version| version.path()).max();
    let mut command = Command::new(newest.ok_or(missing)?.join("bin").join(name));
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir("/").stdout(Stdio::null()).stderr(Stdio::null());
    Ok(command)
}

fn connect(port: u16) -> Result<Client, postgres::Error> {
    Client::connect(&format!("host=127.0.0.1 port={port} user=bench dbname=postgres"), NoTls)
}

impl Postgres {
    pub fn start() -> Outcome<Self> {
        let home = crate::scratch()?;
        if rustix::process::geteuid().is_root() {
            chown(home.path(), Some(NOBODY), Some(NOBODY))?;
        }
        let mut init = program("initdb")?;
        if !init
            .args(["-U", "bench", "-A", "trust", "--locale=C", "-E", "UTF8", "-D"])
            .arg(home.path())
            .status()?
            .success()
        {
            return Err("initdb failed".into());
        }
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let settings = "listen_addresses=127.0.0.1 unix_socket_directories= shared_buffers=3GB work_mem=256MB \
            wal_buffers=64MB max_wal_size=8GB checkpoint_timeout=30min random_page_cost=1.1 jit=off \
            fsync=on synchronous_commit=on autovacuum=off";
        let mut command = program("postgres")?;
        command.arg("-D").arg(home.path()).args(["-p", &port.to_string()]);
        let mut server = command
            .args(settings.split_whitespace().flat_map(|setting| ["-c", setting]))
            .spawn()?;
        let waiting = (0..300).find_map(|_| {
            connect(port).inspect_err(|_| std::thread::sleep(Duration::from_millis(100))).ok()
        });
        let Some(client) = waiting else {
            server.kill()?;
            return Err("PostgreSQL did not start".into());
        };
        let mut postgres = Self { server, port, client, statements: Vec::new(), _home: home };
        postgres.client.batch_execute(SCHEMA)?;
        Ok(postgres)
    }

    /// Binary `COPY`, encoded beforehand, on one connection for each core.
    pub fn ingest(&mut self, rows: &[Row]) -> Outcome<Duration> {
        let copies: Vec<Vec<u8>> = rows.chunks(ROWS_PER_TRANSACTION).map(copy_data).collect();
        let clients =
            (0..crate::cores()).map(|_| connect(self.port)).collect::<Result<Vec<_>, _>>()?;
        let (started, copies) = (Instant::now(), &copies);
        std::thread::scope(|scope| {
            for (first, mut client) in clients.into_iter().enumerate() {
                scope.spawn(move || {
                    let statement =
                        client.prepare("copy records from stdin binary").expect("prepare");
                    for data in copies.iter().skip(first).step_by(crate::cores()) {
                        let mut copy = client.copy_in(&statement).expect("copy");
                        copy.write_all(data).expect("write");
                        copy.finish().expect("commit");
                    }
                });
            }
        });
        let elapsed = started.elapsed();
        self.client.batch_execute("vacuum analyze records")?;
        self.client.batch_execute("checkpoint")?;
        self.statements =
            QUERIES.iter().map(|query| self.client.prepare(query)).collect::<Result<_, _>>()?;
        Ok(elapsed)
    }

    #[cfg(feature = "cluster")]
    pub fn address(&self) -> String {
        format!("postgres://bench@127.0.0.1:{}/postgres", self.port)
    }

    pub fn number(&mut self, query: &str) -> Outcome<i64> {
        Ok(self.client.query_one(query, &[])?.get(0))
    }

    /// The table and its indexes. The write-ahead log is left out.
    pub fn disk_bytes(&mut self) -> Outcome<u64> {
        Ok(self.number("select pg_total_relation_size('records')")? as u64)
    }

    /// A call that chains one row and waits for its commit.
    pub fn appender(&mut self) -> Outcome<impl FnMut(&Row) -> Outcome<()>> {
        let statement = self.client.prepare("select append($1, $2, $3, $4, $5, $6, $7, $8, $9)")?;
        Ok(move |Row { header, resource, body, .. }: &Row| {
            let (uri, body) = (resource.as_ref().map(|resource| &resource.uri), &body[..]);
            let (agent, run, action, class) =
                (&header.agent, &header.run, &header.action, &header.class);
            self.client.query_one(
                &statement,
                &[
                    &header.time,
                    &header.kind,
                    &header.outcome,
                    agent,
                    run,
                    action,
                    class,
                    &uri,
                    &body,
                ],
            )?;
            Ok(())
        })
    }

    /// Returns the number of rows.
    pub fn ask(&mut self, question: Question, subject: &Subject) -> Outcome<usize> {
        let statement = &self.statements[question as usize];
        let rows = match question {
            Question::Why => self.client.query(statement, &[&subject.run, &subject.action]),
            Question::TouchedRun => self.client.query(statement, &[&subject.run]),
            Question::Who => self.client.query(statement, &[&subject.resource, &WHO_PAGE]),
            Question::TouchedAgent => self.client.query(statement, &[&subject.agent]),
        };
        Ok(rows?.len())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.server),
            rustix::process::Signal::QUIT,
        );
        let _ = self.server.wait();
    }
}

fn copy_data(rows: &[Row]) -> Vec<u8> {
    let mut data = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0".to_vec();
    for Row { index, header, resource, body } in rows {
        let verb = resource.as_ref().map_or(0, |resource| resource.verb);
        let (wide, narrow) = (
            [*index, header.time].map(i64::to_be_bytes),
            [header.kind, header.outcome, verb].map(i32::to_be_bytes),
        );
        let texts =
            [&header.agent, &header.run, &header.action, &header.class, &header.environment];
        let fields = (wide
            .iter()
            .map(|bytes| &bytes[..])
            .chain(narrow.iter().map(|bytes| &bytes[..])))
        .chain(texts.map(String::as_bytes))
        .map(Some)
        .chain([resource.as_ref().map(|resource| resource.uri.as_bytes()), Some(&body[..])]);
        data.put_i16(12);
        for field in fields {
            data.put_i32(field.map_or(-1, |bytes| bytes.len() as i32));
            data.put_slice(field.unwrap_or_default());
        }
    }
    data.put_i16(-1);
    data
}
