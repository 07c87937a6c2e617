//! Deedbook beside PostgreSQL and SQLite, on the same records. `docs/performance.md` has the method.
//!
//! `cargo bench --bench peers -- [--json] [--quick] [PART]...`, where a part is one of `PARTS`.

mod ceiling;
#[cfg(feature = "cluster")]
mod cluster;
mod console;
mod export;
mod hook;
mod ours;
mod postgres;
mod report;
mod review;
mod sqlite;
mod text;
mod workload;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use deedbook::proto::v1::{Batch, Record};
use ours::{Ours, Question};
use postgres::Postgres;
use report::{
    Report,
    Target::{AtLeast, AtMost},
    Timings,
};
use serde_json::Value;
use workload::{SINGLE_PRODUCERS, Shape, Subject, Workload, count};

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `scale` goes on from `bulk`.
const PARTS: &[&str] = &[
    "bulk",
    "scale",
    "signatures",
    "latency",
    "long-run",
    "unique",
    "hook",
    "review",
    "export",
    "console",
];
const QUICK_QUESTIONS: [(&str, Question); 3] =
    [("why", Question::Why), ("touched-run", Question::TouchedRun), ("who", Question::Who)];
const BATCH_RECORDS: usize = 256;
const BULK_PRODUCERS: usize = 4;
const MIB: f64 = (1 << 20) as f64;

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// All three systems write under `TMPDIR`, which must be on the disk that is to be measured.
fn scratch() -> std::io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix("deedbook-bench-").tempdir()
}

/// Up to `most`, spread evenly over the whole history.
fn spread(subjects: &[Subject], most: usize) -> Vec<Subject> {
    subjects.iter().step_by(subjects.len().div_ceil(most)).cloned().collect()
}

struct Bench {
    report: Report,
    /// A million, or a tenth of that.
    records: usize,
}

impl Bench {
    fn bulk(&self, scales: bool) -> Outcome<()> {
        let (report, mut ours, mut postgres) = (&self.report, Ours::start()?, Postgres::start()?);
        let mut workload = Workload::new(Shape::Usual, BATCH_RECORDS, &ours.keys, 1);
        let batches = workload.next(self.records);
        let (records, rows) = (count(&batches) as f64, workload::rows(&batches));
        let raw_content = self.describe(&batches, &workload)?;
        let in_postgres = records / postgres.ingest(&rows)?.as_secs_f64();
        let in_sqlite = records / sqlite::ingest(&rows)?.as_secs_f64();
        report.figure("ingest-postgres", in_postgres, "records/s");
        report.figure("ingest-sqlite", in_sqlite, "records/s");

        // A copy is sent, so that freeing the records is not timed.
        let (copy, started) = (batches.clone(), std::time::Instant::now());
        let ingest = records / ours.ingest(copy, BULK_PRODUCERS)?.as_secs_f64();
        ours.settle()?;
        report.compare(
            "ingest-batched",
            "records/s",
            ingest,
            in_postgres.max(in_sqlite),
            AtLeast(5.0, 10.0),
        );
        report.figure(
            "ingest-until-compressed",
            records / started.elapsed().as_secs_f64(),
            "records/s",
        );
        drop((batches, rows));
        self.against_postgres(&ours, &mut postgres, &workload.subjects)?;

        ours.stop()?;
        let (own_bytes, their_bytes) = (ours.disk_bytes("") as f64, postgres.disk_bytes()? as f64);
        drop(postgres);
        report.compare(
            "disk",
            "B/record",
            own_bytes / records,
            their_bytes / records,
            AtMost(0.5, 1.0 / 3.0),
        );
        let stored_content = ours.disk_bytes(".packed") + ours.disk_bytes(".content");
        report.figure("content-compression", raw_content / stored_content as f64, "times");
        let mut timings = Timings::default();
        (0..3).try_for_each(|_| timings.time(|| ours.run(&["verify"]).map(drop)))?;
        report.compare(
            "verify",
            "records/s",
            records / timings.percentile(50) * 1e6,
            ingest,
            AtLeast(2.0, 4.0),
        );
        if scales { self.scale(ours, workload) } else { Ok(()) }
    }

    /// Returns the bytes of content.
    fn describe(&self, batches: &[Batch], workload: &Workload) -> Outcome<f64> {
        let (records, all) =
            (count(batches) as f64, || batches.iter().flat_map(|batch| &batch.records));
        let record_bytes = all().map(Record::size).sum::<usize>() as f64 / records;
        self.report.figure("record-size", record_bytes, "bytes");
        self.report.figure(
            "signing-batched",
            workload.signing.as_secs_f64() * 1e6 / records,
            "µs/record",
        );
        self.report.figure("ceiling-hashes", ceiling::hashes(batches), "records/s");
        self.report.figure("ceiling-disk", ceiling::disk(record_bytes)?, "records/s");
        // The measure by which the text was matched to real transcripts.
        let sample: Vec<u8> =
            all().take(20_000).flat_map(|record| record.parts[0].to_vec()).collect();
        let blocks = sample
            .chunks(16 << 10)
            .map(|block| zstd::bulk::compress(block, 1).map(|packed| packed.len()));
        self.report.figure(
            "text-compression",
            sample.len() as f64 / blocks.sum::<Result<usize, _>>()? as f64,
            "times",
        );
        Ok(all().map(|record| record.parts[0].len()).sum::<usize>() as f64)
    }

    /// The two take turns, so that a change in the machine's speed falls on both.
    fn against_postgres(
        &self,
        ours: &Ours,
        postgres: &mut Postgres,
        subjects: &[Subject],
    ) -> Outcome<()> {
        let whole = ("touched-agent", Question::TouchedAgent);
        for (name, question) in QUICK_QUESTIONS.into_iter().chain([whole]) {
            let is_whole = name == whole.0;
            let (mut asker, mut own, mut theirs) =
                (ours.asker()?, Timings::default(), Timings::default());
            let subjects = spread(subjects, if is_whole { 20 } else { 1000 });
            for subject in &subjects {
                check_agreement(
                    question,
                    &asker.ask(question, subject)?,
                    postgres.ask(question, subject)?,
                )?;
            }
            for some in subjects.chunks(50) {
                some.iter()
                    .try_for_each(|subject| own.time(|| asker.ask(question, subject).map(drop)))?;
                some.iter().try_for_each(|subject| {
                    theirs.time(|| postgres.ask(question, subject).map(drop))
                })?;
            }
            let target = AtMost(1.0, if is_whole { 0.2 } else { 0.5 });
            self.report.compare(name, "µs", own.percentile(50), theirs.percentile(50), target);
        }
        Ok(())
    }

    /// The median of a cold `why` from the command line, then of each quick question to a server.
    fn medians(ours: &mut Ours, subjects: &[Subject]) -> Outcome<Vec<f64>> {
        let (subjects, mut cold) = (spread(subjects, 1000), Timings::default());
        ours.stop()?;
        for subject in subjects.iter().step_by(5) {
            cold.time(|| ours.run(&["why", &subject.reference()]))?;
        }
        ours.serve()?;
        let (mut asker, mut medians) = (ours.asker()?, vec![cold.percentile(50)]);
        for (_, question) in QUICK_QUESTIONS {
            let mut timings = Timings::default();
            subjects.iter().try_for_each(|subject| asker.ask(question, subject).map(drop))?;
            subjects
                .iter()
                .try_for_each(|subject| timings.time(|| asker.ask(question, subject).map(drop)))?;
            medians.push(timings.percentile(50));
        }
        Ok(medians)
    }

    fn scale(&self, mut ours: Ours, mut workload: Workload) -> Outcome<()> {
        let small = Self::medians(&mut ours, &workload.subjects)?;
        let (subjects, batches) = (spread(&workload.subjects, 1000), workload.next(self.records));
        let (mut asker, is_done, mut busy) =
            (ours.asker()?, AtomicBool::new(false), Timings::default());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for subject in subjects.iter().cycle().take_while(|_| !is_done.load(Relaxed)) {
                    busy.time(|| asker.ask(Question::Why, subject)).expect("an answer");
                }
            });
            let ingested = ours.ingest(batches, BULK_PRODUCERS);
            is_done.store(true, Relaxed);
            ingested
        })?;
        self.report.figure("why-p99-during-ingest", busy.percentile(99), "µs");
        for _ in 2..10 {
            ours.ingest(workload.next(self.records), BULK_PRODUCERS)?;
        }
        ours.settle()?;
        let large = Self::medians(&mut ours, &workload.subjects)?;
        let names = ["cold-start"].into_iter().chain(QUICK_QUESTIONS.map(|(name, _)| name));
        for ((name, large), small) in names.zip(large).zip(small) {
            self.report.compare(&format!("{name}-at-10x"), "µs", large, small, AtMost(2.0, 1.2));
        }
        self.report.compare("memory", "MiB", ours.peak_bytes as f64 / MIB, 256.0, AtMost(1.0, 0.5));
        review::authorize_at_scale(&self.report, &ours, self.records / 10)
    }

    fn signatures(&self) -> Outcome<()> {
        let mut ours = Ours::start()?;
        let mut workload = Workload::new(Shape::Usual, 1, &ours.keys, 2);
        let batches = workload.next(self.records / 4);
        let (records, ceiling) = (batches.len() as f64, ceiling::signatures(&ours.keys[0]));
        self.report.figure(
            "signing-single",
            workload.signing.as_secs_f64() * 1e6 / records,
            "µs/record",
        );
        let ingest = records / ours.ingest(batches, SINGLE_PRODUCERS)?.as_secs_f64();
        self.report.compare("ingest-single", "records/s", ingest, ceiling, AtLeast(0.5, 0.75));
        Ok(())
    }

    fn latency(&self) -> Outcome<()> {
        let (ours, mut postgres) = (Ours::start()?, Postgres::start()?);
        let batches = Workload::new(Shape::Usual, 1, &ours.keys, 3).next(self.records / 100);
        let (mut append, mut insert) = (ours.appender()?, postgres.appender()?);
        let (mut own, mut theirs) = (Timings::default(), Timings::default());
        for (batches, rows) in batches.chunks(250).zip(workload::rows(&batches).chunks(250)) {
            batches.iter().cloned().try_for_each(|batch| own.time(|| append(batch)))?;
            rows.iter().try_for_each(|row| theirs.time(|| insert(row)))?;
        }
        for percent in [50, 99] {
            let (own, theirs) = (own.percentile(percent), theirs.percentile(percent));
            self.report.compare(
                &format!("receipt-p{percent}"),
                "µs",
                own,
                theirs,
                AtMost(1.0, 0.5),
            );
        }
        Ok(())
    }

    fn long_run(&self) -> Outcome<()> {
        let mut ours = Ours::start()?;
        let mut workload = Workload::new(Shape::OneRun, BATCH_RECORDS, &ours.keys, 4);
        ours.ingest(workload.next(self.records), BULK_PRODUCERS)?;
        ours.settle()?;
        let (mut asker, mut timings) = (ours.asker()?, Timings::default());
        for subject in spread(&workload.subjects, 1000) {
            timings.time(|| asker.ask(Question::Why, &subject))?;
        }
        self.report.figure("why-in-one-long-run", timings.percentile(50), "µs");
        Ok(())
    }

    fn unique(&self) -> Outcome<()> {
        let mut ours = Ours::start()?;
        let keys = ours.keys.clone();
        for round in 0..10 {
            let make = |core| {
                Workload::new(Shape::AllUnique, 1, &keys, 100 + round * 1000 + core as u64)
                    .next(self.records / cores())
            };
            let batches = std::thread::scope(|scope| {
                let makers: Vec<_> =
                    (0..cores()).map(|core| scope.spawn(move || make(core))).collect();
                makers.into_iter().flat_map(|maker| maker.join().expect("records")).collect()
            });
            ours.ingest(batches, SINGLE_PRODUCERS)?;
        }
        self.report.compare(
            "memory-all-unique",
            "MiB",
            ours.peak_bytes as f64 / MIB,
            256.0,
            AtMost(1.0, 0.5),
        );
        Ok(())
    }
}

/// A fast wrong answer must not pass for a result.
fn check_agreement(question: Question, answer: &[u8], their_rows: usize) -> Outcome<()> {
    let mut answer: Value = serde_json::from_slice(answer)?;
    // The table does not read shell commands.
    answer["rows"]
        .as_array_mut()
        .into_iter()
        .for_each(|rows| rows.retain(|row| row["basis"] != "inferred"));
    let (rows, length) = (&answer["rows"], |list: &Value| list.as_array().map_or(0, Vec::len));
    let refs =
        || rows.as_array().into_iter().flatten().map(|row| length(&row["refs"])).sum::<usize>();
    let own = match question {
        Question::Why => {
            let lists = rows[0].as_object().into_iter().flatten();
            lists.filter(|(name, _)| *name != "findings").map(|(_, facts)| length(facts)).sum()
        }
        Question::TouchedRun => refs() / 2 * 3,
        Question::Who => length(rows) * 2,
        Question::TouchedAgent => length(rows),
    };
    if own == their_rows && own > 0 {
        Ok(())
    } else {
        Err(format!("{own} records here, {their_rows} there").into())
    }
}

fn main() -> Outcome<()> {
    let (flags, parts): (Vec<String>, Vec<String>) =
        std::env::args().skip(1).partition(|word| word.starts_with('-'));
    let known = |word: &&String| {
        PARTS.contains(&&word[..])
            || (cfg!(feature = "cluster") && *word == "cluster")
            || ["--bench", "--json", "--quick"].contains(&&word[..])
    };
    if let Some(unknown) = flags.iter().chain(&parts).find(|word| !known(word)) {
        return Err(format!("`{unknown}` is not --json, --quick or one of {PARTS:?}").into());
    }
    let has = |flag: &str| flags.iter().any(|given| given == flag);
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|given| given == part);
    let bench = Bench {
        report: Report { json: has("--json") },
        records: if has("--quick") { 100_000 } else { 1_000_000 },
    };
    if wants("bulk") || wants("scale") {
        bench.bulk(wants("scale"))?;
    }
    if wants("review") {
        review::measure(&bench.report, bench.records)?;
    }
    #[cfg(feature = "cluster")]
    if parts.iter().any(|part| part == "cluster") {
        bench.cluster()?;
    }
    if wants("hook") {
        hook::measure(&bench.report)?;
    }
    if wants("export") {
        export::measure(&bench.report, bench.records)?;
    }
    if wants("console") {
        console::measure(&bench.report)?;
    }
    let others = [Bench::signatures, Bench::latency, Bench::long_run, Bench::unique];
    PARTS[2..]
        .iter()
        .zip(others)
        .filter(|(part, _)| wants(part))
        .try_for_each(|(_, run)| run(&bench))
}
