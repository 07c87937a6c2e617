//! A node of a cluster beside a folder, and beside the plain table on the same PostgreSQL server.

use std::time::{Duration, Instant};

use crate::{
    BATCH_RECORDS, BULK_PRODUCERS, Bench, Outcome, QUICK_QUESTIONS,
    ours::Ours,
    postgres::Postgres,
    report::{
        Target::{AtLeast, AtMost},
        Timings,
    },
    spread,
    workload::{self, Shape, Workload, count},
};

const UNSETTLED: &str = "select count(*) - 2 from bench.files
    where id is not null and object is null and name ~ '/[0-9]{20}'";
const SEALED_RECORDS: &str =
    "select max(substring(name from '[0-9]{20}')::bigint) from bench.files where id is not null";
const WAL_BYTES: &str = "select (pg_current_wal_lsn() - '0/0')::bigint";

/// The object store that `.ci/cluster` started, and the benchmark's own database.
fn settings(postgres: &Postgres) -> Outcome<String> {
    let engines = std::env::var("CLUSTER_ENGINES").map_err(|_| "run `.ci/cluster bench`")?;
    let shared = std::fs::read_to_string(format!("{engines}/cluster.toml"))?;
    let of_s3: Vec<&str> = shared.lines().filter(|line| line.starts_with("s3_")).collect();
    Ok(format!("name = 'bench'\npostgres = '{}'\n{}", postgres.address(), of_s3.join("\n")))
}

impl Bench {
    pub fn cluster(&self) -> Outcome<()> {
        let (report, mut postgres) = (&self.report, Postgres::start()?);
        let (mut node, mut folder) = (Ours::start_as(Some(&settings(&postgres)?))?, Ours::start()?);
        let [mut workload, mut twin] =
            [&node, &folder].map(|ours| Workload::new(Shape::Usual, BATCH_RECORDS, &ours.keys, 1));
        folder.ingest(twin.next(self.records), BULK_PRODUCERS)?;
        folder.settle()?;
        let batches = workload.next(self.records);
        let records = count(&batches) as f64;
        let in_table = records / postgres.ingest(&workload::rows(&batches))?.as_secs_f64();

        let (copy, wal, started) = (batches.clone(), postgres.number(WAL_BYTES)?, Instant::now());
        let ingest = records / node.ingest(copy, BULK_PRODUCERS)?.as_secs_f64();
        report.compare("cluster-ingest", "records/s", ingest, in_table, AtLeast(2.0, 3.0));
        while postgres.number(UNSETTLED)? > 0 {
            if started.elapsed() > Duration::from_secs(900) {
                return Err("the node did not finish uploading".into());
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        let until_uploaded = records / started.elapsed().as_secs_f64();
        report.figure("cluster-ingest-until-uploaded", until_uploaded, "records/s");
        let wal = (postgres.number(WAL_BYTES)? - wal) as f64;
        report.figure("cluster-write-ahead-log", wal / records, "B/record");
        for (name, suffix) in [("objects", ""), ("indexes", ".index")] {
            let bytes = postgres.number(&format!(
                "select sum(size)::bigint from bench.files
                where object is not null and name like '%{suffix}'"
            ))?;
            let sealed = postgres.number(SEALED_RECORDS)?;
            report.figure(&format!("cluster-{name}"), bytes as f64 / sealed as f64, "B/record");
        }
        drop(batches);

        // Until the last deletions are done, which would fall on the first question alone.
        while postgres.number("select count(*) from bench.litter where since <= now()")? > 0 {
            std::thread::sleep(Duration::from_millis(50));
        }
        for (name, question) in QUICK_QUESTIONS {
            let mut sides = [
                (node.asker()?, spread(&workload.subjects, 1000), Timings::default()),
                (folder.asker()?, spread(&twin.subjects, 1000), Timings::default()),
            ];
            for (asker, subjects, _) in &mut sides {
                subjects.iter().try_for_each(|subject| asker.ask(question, subject).map(drop))?;
            }
            // The two take turns, so that a change in the machine's speed falls on both.
            for round in 0..20 {
                for (asker, subjects, timings) in &mut sides {
                    for subject in subjects.iter().skip(round * 50).take(50) {
                        timings.time(|| asker.ask(question, subject))?;
                    }
                }
            }
            let [on_node, in_folder] = sides.map(|(.., mut timings)| timings.percentile(50));
            report.compare(&format!("cluster-{name}"), "µs", on_node, in_folder, AtMost(2.0, 1.5));
        }

        let (mut append, mut timings) = (node.appender()?, Timings::default());
        for batch in Workload::new(Shape::Usual, 1, &node.keys, 3).next(self.records / 500) {
            timings.time(|| append(batch))?;
        }
        report.figure("cluster-receipt-p50", timings.percentile(50), "µs");
        node.run(&["verify"]).map(drop)
    }
}
