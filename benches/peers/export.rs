//! Exporting a whole ledger in each format: the exact count, the peak memory and the rate.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{BufRead, BufReader},
    process::Stdio,
    time::{Duration, Instant},
};

use deedbook::proto::v1::{Batch, Header};
use prost::Message;
use serde_json::Value;

use crate::{
    BATCH_RECORDS, BULK_PRODUCERS, MIB, Outcome,
    ours::Ours,
    report::{
        Report,
        Target::{AtLeast, AtMost},
    },
    workload::{Shape, Workload, count},
};

fn count_actions(batches: &[Batch]) -> Outcome<usize> {
    let mut actions = HashSet::new();
    for record in batches.iter().flat_map(|batch| &batch.records) {
        let Header { agent, run, action, .. } = Header::decode(record.header.clone())?;
        actions.extend((!action.is_empty()).then_some((agent, run, action)));
    }
    Ok(actions.len())
}

/// The command's row, its seconds, and the kernel's mark of its peak resident bytes.
fn run_watched(ours: &Ours, arguments: &[&str]) -> Outcome<(Value, f64, f64)> {
    let started = Instant::now();
    let mut child = ours.command(arguments).arg("--json").stdout(Stdio::piped()).spawn()?;
    let mut kibibytes = 0.0;
    while child.try_wait()?.is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        kibibytes =
            peak.and_then(|it| it.split_whitespace().next()?.parse().ok()).unwrap_or(kibibytes);
        std::thread::sleep(Duration::from_millis(10));
    }
    let (seconds, output) = (started.elapsed().as_secs_f64(), child.wait_with_output()?);
    match output.status.success() {
        true => Ok((serde_json::from_slice(&output.stdout)?, seconds, kibibytes * 1024.0)),
        false => Err(format!("deedbook {arguments:?}: {output:?}").into()),
    }
}

pub fn measure(report: &Report, records: usize) -> Outcome<()> {
    let mut ours = Ours::start()?;
    let batches = Workload::new(Shape::Usual, BATCH_RECORDS, &ours.keys, 5).next(records);
    let (records, actions) = (count(&batches) as f64, count_actions(&batches)?);
    let ingest = records / ours.ingest(batches, BULK_PRODUCERS)?.as_secs_f64();
    ours.settle()?;
    ours.stop()?;
    let folder = crate::scratch()?;
    let [out, trust] = ["out", "trust"].map(|it| folder.path().join(it).display().to_string());
    fs::write(&trust, ours.run(&["trust"])?)?;
    for format in ["bundle", "csv", "jsonl", "ocsf", "html"] {
        let (made, seconds, peak) =
            run_watched(&ours, &["export", "--format", format, "--out", &out, "--force"])?;
        let lines = |part: &str| -> Outcome<Value> {
            let lines = BufReader::new(File::open(&out)?).lines().map_while(Result::ok);
            Ok(lines.filter(|line| line.contains(part)).count().into())
        };
        let found = match format {
            "bundle" => {
                let (verdict, seconds, peak) =
                    run_watched(&ours, &["verify", "--bundle", &out, "--trust", &trust])?;
                report.figure("verify-bundle", records / seconds, "records/s");
                report.figure("verify-bundle-memory", peak / MIB, "MiB");
                verdict["export"]["rows"].clone()
            }
            "csv" => lines(",present,")?,
            "jsonl" => lines("")?,
            "ocsf" => lines("\"class_uid\":6003")?,
            _ => made["rows"].clone(),
        };
        if found != actions {
            return Err(format!("the {format} export has {found} of {actions} actions").into());
        }
        let name = format!("export-{format}");
        report.compare(&name, "records/s", records / seconds, ingest, AtLeast(1.0, 2.0));
        report.compare(&format!("{name}-memory"), "MiB", peak / MIB, 256.0, AtMost(1.0, 0.5));
        report.figure(&format!("{name}-size"), fs::metadata(&out)?.len() as f64 / MIB, "MiB");
        fs::remove_file(&out)?;
    }
    Ok(())
}
