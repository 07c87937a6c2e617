//! `findings` and `search` against reading the same records, and the cost of `Authorize`.

use std::{hint::black_box, ops::ControlFlow};

use deedbook::{
    client::{Session, Sink},
    folder::Folder,
    proto::v1::{Details, Ruling, Step},
    query::{
        Part, Query, Question, Reader, Scan, Scope, Snapshot, answers::SearchRow,
        findings::Finding, shell,
    },
    record::{Input, parse_line},
};
use serde_json::{Value, json};

use crate::{
    BATCH_RECORDS, BULK_PRODUCERS, MIB, Outcome,
    ours::Ours,
    report::{Report, Target::AtMost, Timings},
    workload::{Shape, Workload},
};

/// The workload names no snapshot, so each of its migrations has a finding.
const POLICY: &str = "
[[rule]]
class = 'migrate'
require_snapshot = true
[[rule]]
class = 'restart'
start_level = 'autonomous'
agent = 'agent-00'
[[rule]]
start_level = 'approve'
require_checks = ['tests']
require_health = true
require_sandbox = true
finish_within = '15m'
";
/// Holds all of the workload's first million records.
const DAY: [&str; 2] = ["2026-09-21T12:00:00Z", "2026-09-22T12:00:00Z"];
const TEXT: &str = "module-7/file-7.rs";
/// The workload's own commands are plain words, which need no parser. These all do.
const SCRIPTS: [&str; 4] = [
    "cd /srv/app && cargo test --workspace 2>&1 | tail -20",
    "grep -rn 'fn main' src --include='*.rs' | head; git status --short",
    "sed -i 's/v1/v2/g' conf/app.toml && kubectl -n prod rollout restart deploy/api",
    "for f in a.log b.log; do gzip -c \"logs/$f\" > \"old/$f.gz\" && rm \"logs/$f\"; done",
];
const REQUESTS: usize = 500;

fn set_policy(ours: &Ours) -> Outcome<()> {
    std::fs::write(ours.path("policy.toml"), POLICY)?;
    ours.run(&["policy", "set", "policy.toml"]).map(drop)
}

/// Each header and its details, checked against the commitment and decoded.
fn read_all(snapshot: &dyn Snapshot) -> Outcome<usize> {
    let mut count = 0;
    snapshot.scan(&Scan::terms(&[]), &mut |record| {
        if let Part::Salted(salted) = snapshot.part(record.index, 0)? {
            count += usize::from(
                record.header.commits_to(0, &salted)
                    && black_box(Details::from_salted(&salted)).is_ok(),
            );
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(count)
}

fn count<Q: Question>(snapshot: &dyn Snapshot) -> Outcome<usize> {
    let mut query = Query::default();
    (query.since, query.until, query.text) =
        (Some(DAY[0].into()), Some(DAY[1].into()), Some(TEXT.into()));
    Ok(Q::answer(Reader { snapshot, scope: &Scope::All, now: deedbook_sdk::clock::now() }, &query)?
        .rows
        .len())
}

fn measure_shell(report: &Report) -> Outcome<()> {
    let mut timings = Timings::default();
    for script in SCRIPTS.iter().cycle().take(4_000) {
        let step = Step { script: (*script).into(), ..Step::default() };
        black_box(timings.time(|| Ok(shell::read(&step, "/srv")))?);
    }
    report.figure("shell-reading", timings.percentile(50), "µs/command");
    Ok(())
}

pub fn measure(report: &Report, records: usize) -> Outcome<()> {
    measure_shell(report)?;
    let mut ours = Ours::start()?;
    set_policy(&ours)?;
    ours.ingest(
        Workload::new(Shape::Usual, BATCH_RECORDS, &ours.keys, 5).next(records),
        BULK_PRODUCERS,
    )?;
    ours.settle()?;
    ours.stop()?;
    let (folder, mut timings) =
        (Folder::new(ours.path("ledger")), [(); 3].map(|()| Timings::default()));
    for _ in 0..3 {
        for (work, timings) in
            [read_all, count::<Finding>, count::<SearchRow>].iter().zip(&mut timings)
        {
            let found = timings.time(|| work(&folder.history()?))?;
            assert!(found > 0, "an empty answer is no result");
        }
    }
    let [reading, findings, search] = timings.map(|mut timings| timings.percentile(50) / 1e3);
    report.compare("findings-for-a-day", "ms", findings, reading, AtMost(2.0, 1.0));
    report.compare("search", "ms", search, reading, AtMost(2.0, 1.0));
    for arguments in [&["findings", "--json"][..], &["search", "e", "--json"]] {
        report.figure(
            &format!("{}-memory", arguments[0]),
            ours.peak_bytes_of(arguments)? as f64 / MIB,
            "MiB",
        );
    }
    Ok(())
}

/// The median in microseconds of a request that spends an approval, and of one at `autonomous`.
pub fn authorize(ours: &Ours) -> Outcome<[f64; 2]> {
    set_policy(ours)?;
    let (runtime, address) =
        (tokio::runtime::Builder::new_current_thread().enable_all().build()?, ours.address()?);
    let session = |role: usize| {
        runtime.block_on(async { Session::new(Sink::at(&address), ours.keys[role].clone()) })
    };
    let [mut agent, mut monitor, mut approver, mut executor] = [0, 1, 2, 3].map(session);
    let mut timings = [Timings::default(), Timings::default()];
    for number in 0..2 * REQUESTS {
        let class = ["deploy", "restart"][number % 2];
        let draft = |mut line: Value| {
            let ids = json!({"agent": "agent-00", "run": format!("asking-{}", number / 20), "action": format!("ask-{number}"), "class": class});
            ids.as_object().into_iter().flatten().for_each(|(field, id)| line[field] = id.clone());
            line["environment"] = "prod".into();
            parse_line(&line.to_string())
        };
        let say = |session: &mut Session, line| {
            runtime.block_on(Input::of([draft(line)?]).record(session))
        };
        if class == "deploy" {
            say(&mut agent, json!({"kind": "proposal", "steps": [{"argv": [class]}]}))?;
            say(&mut monitor, json!({"kind": "validation", "name": "tests", "result": "pass"}))?;
            say(&mut approver, json!({"kind": "approval", "decision": "granted"}))?;
        }
        let mut command = draft(json!({"kind": "command", "argv": [class], "sandbox": "box"}))?;
        let answer =
            timings[number % 2].time(|| Ok(runtime.block_on(executor.authorize(&mut command))?))?;
        assert_eq!(answer.ruling(), Ruling::Allow, "{answer:?}");
        executor.push(command)?;
        executor.push(draft(json!({"kind": "result", "status": "succeeded"}))?)?;
        runtime.block_on(executor.send())?;
    }
    Ok(timings.map(|mut timings| timings.percentile(50)))
}

/// Compares `large` with a ledger of `records`.
pub fn authorize_at_scale(report: &Report, large: &Ours, records: usize) -> Outcome<()> {
    let mut small = Ours::start()?;
    small.ingest(
        Workload::new(Shape::Usual, BATCH_RECORDS, &small.keys, 1).next(records),
        BULK_PRODUCERS,
    )?;
    small.settle()?;
    let rows = ["authorize-at-100x", "authorize-autonomous-at-100x"];
    for ((row, small), large) in rows.into_iter().zip(authorize(&small)?).zip(authorize(large)?) {
        report.compare(row, "µs", large, small, AtMost(2.0, 1.2));
    }
    Ok(())
}
